"""Models that go wrong while every night succeeds, through the commands that a CronJob runs."""

import json
from datetime import date

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from tests.health.test_verdict import report, status
from tests.projects import customers, day


def test_a_monthly_job_that_predicts_4_percent_where_11_happen_needs_attention(empty, hook):
    rng = np.random.default_rng(0)

    def rows(n, log_odds):
        x = rng.normal(size=n)
        return pd.DataFrame({"id": range(n), "x": x, "label": rng.logistic(size=n) < x + log_odds})

    fit = rows(50_000, -3.6)
    empty.adopt(LogisticRegression().fit(fit[["x"]], fit.label))
    months = [date(2024, month, 1) for month in range(1, 13)]
    empty.write(pd.concat(rows(5000, -2.47).assign(score_date=month) for month in months))
    empty.set(labels="rows.parquet", horizon_days=30, webhook=hook.url, name="loans")

    period = "--from", months[0], "--to", months[-1], "--as-of", "2024-12-02"
    done = empty.cli("run", *period, "--fail-on-alert")

    assert done.returncode == 3
    (opening,) = hook.received
    (event,) = opening["alerts"]
    assert opening["text"].startswith("truerate, loans: The model underestimates")
    assert event["score_date"] <= "2024-04-01"
    assert (round(event["predicted_mean"], 2), round(event["actual_rate"], 1)) == (0.04, 0.1)
    assert status(empty, "2024-12-02") == ("attention", ["rate"])
    assert "No alert is open" not in report(empty, "2024-12-02")


def test_an_auc_that_falls_to_a_half_while_the_mean_holds_needs_attention(watched, hook):
    frames = [customers(2000, seed) for seed in range(16)]
    frames[14:] = [each.assign(label=np.roll(each.label, 1)) for each in frames[14:]]
    watched.set(webhook=hook.url).write_days(frames)

    period = "--from", day(0), "--to", day(15), "--as-of", day(16)
    done = watched.cli("run", *period, "--fail-on-alert")

    assert done.returncode == 3
    assert watched.overall()["auc"].round(1).to_list()[13:] == [0.8, 0.5, 0.5]
    assert [[event["kind"] for event in post["alerts"]] for post in hook.received] == [["ranking"]]
    assert status(watched, day(16)) == ("attention", ["ranking"])
    assert "No alert is open" not in report(watched, day(16))
    assert watched.sql("from alerts").is_empty()


def test_a_feature_that_is_suddenly_100_times_larger_is_posted_the_same_night(watched, hook):
    frames = [customers(3000, seed) for seed in range(3)]
    frames[2]["age"] *= 100
    watched.set(webhook=hook.url).write_days(frames).backfill(2, as_of=day(1))

    done = watched.cli("run", "--date", day(2), "--as-of", day(2), "--fail-on-alert", "--json")

    assert done.returncode == 0
    (post,) = hook.received
    assert "The rows assigned class 1 went from" in post["text"]
    assert "The typical size of age" in post["text"]
    findings = json.loads(done.stdout)["monitored"]["health"]["findings"]
    assert [each["kind"] for each in findings] == ["drift"]
    assert status(watched, day(2)) == ("ok", ["drift"])

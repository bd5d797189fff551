"""The ready queries for downstream readers, against pandas."""

import csv
import inspect
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

import truerate
from tests.outputs import location
from tests.projects import FEATURES, classifier, customers, day
from tests.report.pages import HOSTILE
from truerate.api.insight import ready_queries
from truerate.cli import insight


@pytest.mark.parametrize("kind", ["parquet", "duckdb"])
def test_ties_go_by_the_ids_in_top_and_latest(project, request, kind):
    rows = (
        customers()
        .assign(age=lambda x: x.age // 30 * 30, spend=50.0)
        .sample(frac=1, random_state=0)
    )
    project.write(rows).set(output=location(request, kind), id=["region", "id"]).run()
    rows["p"] = classifier().predict_proba(rows[FEATURES])[:, 1]
    expected = rows.sort_values(["p", "region", "id"], ascending=[False, True, True]).id.tolist()

    latest = truerate.query("latest", project.settings)

    assert latest["id"].to_list() == expected
    assert latest["rank"].to_list() == list(range(1, 601))
    assert latest["decile"].to_list() == np.repeat(range(1, 11), 60).tolist()
    for n in (4, 10):
        assert truerate.query("top", project.settings, n=n)["id"].to_list() == expected[:n]
    assert truerate.query("top", project.settings, date=day(5)).is_empty()
    assert truerate.query("class_shares", project.settings)["n_rows"].sum() == 600


def test_class_shares_count_uncertain_rows_and_missing_segment_values(project):
    rows = customers().assign(segment=lambda x: x.region.where(x.id % 5 > 0))
    project.write(rows).set(segments=["segment"], decision={"thresholds": {"0": 0.8, "1": 0.6}})
    project.adopt()
    project.run()
    scores = project.scores().astype({"predicted_class": float})
    scores = scores.fillna({"segment": "", "predicted_class": -1})
    expected = scores.groupby("segment").predicted_class.value_counts(normalize=True).to_dict()

    found = truerate.query("class_shares", project.settings).drop_nulls("segment")

    keys = zip(
        found["segment_value"].fill_null(""), found["predicted_class"].fill_null(-1), strict=True
    )
    assert ("", -1) in expected
    assert dict(zip(keys, found["share"], strict=True)) == pytest.approx(expected)


def test_lift_pools_matured_dates_that_are_out_of_sample_and_no_query_reads_others(watched):
    frames = [customers(seed=seed) for seed in range(4)]
    watched.write_days(frames).adopt(data=frames[0].assign(score_date=day(0)), method="platt")
    watched.backfill(4, as_of=day(3))
    scores = watched.scores().sort_values(["score_date", "id"])
    outcomes = np.zeros(10)
    for n in (1, 2):
        rows = frames[n].assign(p=scores.probability.to_numpy()[600 * n :][:600])
        rows["shared"] = rows.groupby("p").label.transform("mean")  # among ties
        outcomes += rows.sort_values("p").shared.to_numpy()[::-1].reshape(10, 60).sum(axis=1)

    lift = truerate.query("lift", watched.settings)

    assert_allclose(lift["actual_rate"], outcomes / 120)
    assert_allclose(lift["lift"], outcomes / outcomes.mean())
    assert_allclose(lift["cumulative_share"], outcomes.cumsum() / outcomes.sum())
    for table in ("scores", "deciles"):
        (watched.folder / f"output/{table}/score_date={day(1)}/data.parquet").write_text("damaged")
    assert truerate.query("lift", watched.settings, start=day(2))["n_rows"].sum() == 600
    for name in ("top", "latest", "class_shares"):
        assert set(truerate.query(name, watched.settings)["score_date"]) == {day(3)}


def test_the_help_names_every_ready_query():
    argument = inspect.signature(insight.query).parameters["sql"].annotation.__metadata__[0]

    listed = argument.help.partition("one of ")[2].rstrip(".").replace(" and", ",")

    assert listed.split(", ") == ready_queries()


@pytest.mark.xdist_group("report")
def test_each_ready_query_runs_by_name(history):
    def ask(name, **parameters):
        asked.add(name)
        return truerate.query(name, history.settings, **parameters)

    asked, scores = set(), history.scores()
    assert ask("drift_by_week").filter(**{"class": "b"})["n_rows"].to_list() == [2700, 5400]
    assert ask("drift_by_month")["actual"].sum() == pytest.approx(1)
    assert ask("worst_segments")["class"][0] == HOSTILE
    best = scores[scores.score_date == str(day(9))].nlargest(3, "probability_c").probability_c
    assert ask("top", n=3, by="probability_c")["probability_c"].to_list() == best.tolist()
    assert (
        ask("history", id=7)["margin_b"].to_list()
        == scores[scores.id == 7].sort_values("score_date").margin_b.tolist()
    )
    newest = truerate.load(history.settings).version
    assert ask("compare_versions", a="v1", b=newest)["n_rows"].to_list() == [7200] * 3 + [900] * 3
    assert ask("top")[f"probability_{HOSTILE}"].is_sorted(descending=True)
    assert ask("drift")["n_rows"].to_list() == [9000] * 3
    assert ask("latest")["rank"].to_list() == list(range(1, 901))
    assert ask("class_shares")["share"].is_between(0, 1).all()
    assert ask("lift")["decile"].max() == 10
    assert ask("latest_estimates").is_empty()  # these two need `events`
    assert ask("vintages").is_empty()
    assert asked == set(ready_queries())


@pytest.mark.xdist_group("report")
def test_csv_never_holds_a_formula(history):
    printed = history.cli(
        "query", "select distinct region, -1 as n from scores order by 1", "--csv"
    )

    assert list(csv.reader(io.StringIO(printed.stdout))) == [
        ["region", "n"],
        [HOSTILE, "-1"],
        ["'=1+1", "-1"],
    ]


def test_worst_segments_allows_for_the_base_rate(watched):
    """A gap of 4 points at 3% is surer than one of 6 points at 50%, on as many rows."""
    pool = customers(60_000)
    pool["p"] = classifier().predict_proba(pool[FEATURES])[:, 1]
    middling, rare = pool[pool.p.between(0.4, 0.6)], pool[pool.p < 0.045]

    def shop(name, rows, gap):
        rows = rows.head(457)
        return rows.assign(shop=name, label=np.arange(457) < 457 * (rows.p.mean() + gap))

    shops = [shop(f"shop {n}", middling, 0.06) for n in range(22)] + [shop("rare", rare, 0.04)]
    rows = pd.concat(shops).assign(id=range(23 * 457))
    watched.write(rows).set(segments=["shop"]).run(as_of=day(1))

    found = truerate.query("worst_segments", watched.settings)

    predicted, actual = shops[-1].p.mean(), shops[-1].label.mean()
    ratio = binom.logpmf(actual * 457, 457, actual) - binom.logpmf(actual * 457, 457, predicted)
    assert (len(found), found["segment_value"][0]) == (20, "rare")
    assert found["z"][0] == pytest.approx(np.sqrt(2 * ratio))

"""Episodes, through whole nights."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.base import clone

import truerate
from tests.monitoring.histories import SHIFTS, days, episodes
from tests.projects import DAY, FEATURES, Project, classifier, customers, day


def test_an_episode_opens_once_and_clears_once_whether_replayed_or_run_nightly(watched, tmp_path):
    frames = days()
    frames[3] = None  # a missed night
    watched.set(segments=["region"]).write_days(frames).backfill(len(frames))
    nightly = Project(tmp_path, watched.options | {"output": "nightly"})

    for n in (n for n, frame in enumerate(frames) if frame is not None):
        nightly.run(day(n))
    nightly.monitor(day(len(frames)))

    opened, cleared = episodes(watched)
    assert opened[:3] == (day(6), "opened", "overestimates")
    assert cleared[1] == "cleared"
    assert episodes(nightly, "true") == episodes(watched, "true")
    statuses = watched.overall().filter(status="overestimates")["score_date"].to_list()
    assert statuses == [day(n) for n in range(6, (cleared[0] - DAY).days)]
    assert nightly.overall()["status"].equals(watched.overall()["status"])


def test_a_week_with_a_handful_of_rows_clears_nothing(watched):
    quiet = customers(3).assign(label=0)

    watched.write_days([*days([0] * 4 + [3] * 2), *[None] * 8, quiet]).backfill(15)

    assert [each[1] for each in episodes(watched)] == ["opened"]


def test_a_series_follows_the_model_through_a_new_calibrator(watched):
    watched.write_days(days(SHIFTS[:9])).backfill(7)
    truerate.calibrate(customers(2000, 50), watched.settings, promote=True)

    result = watched.backfill(9)

    assert not result.monitored.events
    assert [event["score_date"] for event in result.monitored.open_alerts] == [day(6)]


def test_a_restatement_clears_as_of_tonight_and_rewrites_no_event(watched):
    watched.write_days(days([0] * 6 + [-2, 0])).backfill(8)
    (opened,) = episodes(watched)
    newest = watched.overall().row(-1, named=True)

    watched.write_days(days([0] * 6 + [0.3, 0])).monitor(day(8))

    assert [each[:2] for each in episodes(watched)] == [opened[:2], (day(7), "cleared")]
    assert watched.overall()["status"].to_list()[-2:] == ["overestimates", "ok"]
    assert watched.overall().row(-1, named=True) == newest | {"status": "ok"}


def test_fail_on_alert_exits_with_3_only_when_asked(watched):
    watched.write_days(days(SHIFTS[:7])).backfill(7)

    assert watched.cli("monitor", "--as-of", day(7)).returncode == 0
    failed = watched.cli("run", "--date", day(6), "--fail-on-alert", "--json")
    assert failed.returncode == 3
    assert len(json.loads(failed.stdout)["monitored"]["open_alerts"]) == 1


def test_the_tolerance_setting_decides_what_is_worth_an_alert(watched):
    watched.set(tolerance=50).write_days(days([0] * 4 + [-3]))

    assert not watched.backfill(5).monitored.events


def test_a_new_model_starts_series_of_its_own(watched):
    watched.write_days(days([0] * 4 + [-3, 0])).backfill(5)
    assert len(watched.monitor(day(5)).open_alerts) == 1
    rows = customers(6000, seed=7)
    watched.adopt(clone(classifier()).fit(rows[FEATURES], rows.label))

    result = watched.run(day(5), as_of=day(6))

    assert (result.monitored.events, result.monitored.open_alerts) == ([], [])


@pytest.mark.parametrize(("horizon_days", "n_events"), [(1, 1), (30, 0)])
def test_outcomes_that_repeat_within_their_horizon_count_once(watched, horizon_days, n_events):
    rows = customers(300)
    p = classifier().predict_proba(rows[FEATURES])[:, 1]
    # Exactly as many outcomes as a shift of 0.4 gives: under three standard errors of one date.
    rows["label"] = np.diff(np.floor(expit(logit(p) + 0.4).cumsum()), prepend=0).astype(int)
    watched.set(horizon_days=horizon_days).write_days([rows] * 28)

    assert len(watched.backfill(28, as_of=day(60)).monitored.events) == n_events

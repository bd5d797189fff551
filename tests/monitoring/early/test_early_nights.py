"""Early estimates through whole nights, against events counted by hand."""

import json

import numpy as np
import pandas as pd
import pytest

import truerate
from tests.outputs import KINDS, location
from tests.projects import Project, classifier, customers, day

HORIZON, N_ROWS = 12, 500


def history(n_days, shift_day=99, first=0):
    """Return new rows for each date. One that has the outcome has it on a random day."""
    frames = []
    for n in range(first, n_days):
        rows = customers(N_ROWS, seed=n + 1000, shift=1.2 * (n >= shift_day))
        ages = np.random.default_rng(n + 1000).integers(1, HORIZON + 1, N_ROWS)
        dates = [
            day(n + int(age)) if hit else None for age, hit in zip(ages, rows.label, strict=True)
        ]
        frames.append(rows.assign(id=rows.id + n * N_ROWS, score_date=day(n), event_date=dates))
    return pd.concat(frames, ignore_index=True).drop(columns="label")


def fed(project, rows, *, has_timing=True):
    """The feed also holds the events of the rows that the model is calibrated on."""
    earlier = history(-20, first=-40)
    project.write(rows).write(pd.concat([earlier, history(0, first=-20), rows]), "events.parquet")
    project.set(events="events.parquet", horizon_days=HORIZON)
    data = {"data": earlier.drop(columns="event_date")} if has_timing else {}
    project.adopt(classifier(), **data)
    return project


def rate_by(rows, n, age):
    own = rows[rows.score_date == day(n)]
    return np.mean([bool(on) and on <= day(n + age) for on in own.event_date])


def kinds(health):
    return [finding.kind for finding in health.findings]


def test_estimates_hold_the_events_so_far_and_bracket_the_end(empty):
    project = fed(empty, rows := history(8))

    project.backfill(8)

    found = project.sql("from estimates order by score_date").to_dicts()
    scored = project.scores().groupby("score_date").probability.mean()
    assert [(row["as_of"], row["age_days"]) for row in found] == [(day(8), 8 - n) for n in range(8)]
    for n, row in enumerate(found):
        assert row["rate_so_far"] == pytest.approx(rate_by(rows, n, 8 - n))
        assert row["predicted_mean"] == pytest.approx(scored.iloc[n])
        steady = row["predicted_mean"] * (8 - n) / HORIZON
        assert row["expected_so_far"] == pytest.approx(steady, rel=0.1)
        assert row["rate_so_far"] < row["estimate_low"] < row["estimate"] < row["estimate_high"]
        assert row["estimate_low"] < rate_by(rows, n, HORIZON) < row["estimate_high"]
    assert project.sql("latest_estimates").to_dicts() == found


def test_events_after_as_of_change_nothing(tmp_path_factory):
    whole, cut = (fed(Project(tmp_path_factory.mktemp("job")), history(15)) for _ in range(2))
    events = pd.read_parquet(cut.folder / "events.parquet").dropna(subset="event_date")
    cut.write(events[events.event_date <= day(15)], "events.parquet")

    for project in whole, cut:
        project.backfill(15)

    for table, stamps in {"estimates": "run_id, model_version", "run_off": "run_id"}.items():
        text = f"select * exclude ({stamps}) from {table} order by score_date, age_days"
        assert whole.sql(text).equals(cut.sql(text))


def test_without_a_timing_there_is_the_rate_so_far_until_dates_mature(empty):
    project = fed(empty, rows := history(3), has_timing=False)

    early = project.backfill(3).monitored
    later = project.monitor(day(HORIZON + 1))

    assert early.estimates[0]["rate_so_far"] == pytest.approx(rate_by(rows, 0, 3))
    assert {row["estimate"] for row in early.estimates} == {None}
    assert any("only the rate so far" in note for note in early.health.notes)
    assert [row["score_date"] for row in later.estimates if row["estimate"]] == [day(2)]
    assert not any("only the rate so far" in note for note in later.health.notes)


def test_a_shift_is_warned_of_before_any_of_its_dates_matures_and_the_exit_code_stays(empty):
    project = fed(empty, history(33, shift_day=22))
    assert "early" not in kinds(project.backfill(22).monitored.health)

    arguments = "--from", day(22), "--to", day(32), "--as-of", day(33)
    assert project.cli("run", *arguments, "--fail-on-alert").returncode == 0
    status = project.cli("status", "--as-of", day(33), "--json")

    (warning,) = (each for each in json.loads(status.stdout)["findings"] if each["kind"] == "early")
    assert status.returncode == 0
    assert "underestimates" in warning["message"]
    assert "early" not in kinds(truerate.status(project.settings, as_of=day(22)))


def test_the_lag_delays_the_estimates(empty):
    project = fed(empty, rows := history(5)).set(event_lag_days=3)

    found = project.backfill(5).monitored.estimates

    assert [(row["as_of"], row["age_days"]) for row in found] == [(day(5), 2), (day(5), 1)]
    assert found[0]["rate_so_far"] == pytest.approx(rate_by(rows, 0, 2))


def test_late_events_are_noticed_with_the_lag_that_would_do_and_raise_no_warning(empty):
    project = fed(empty, history(24))
    project.query_file(
        "events", "from 'events.parquet' where event_date + 3 * (id % 2 != 0)::int <= $as_of"
    )
    project.backfill(18)

    nights = [project.run(day(n)).monitored for n in range(18, 24)]

    assert "Set it to 3." in nights[-1].warnings[0]
    assert nights[-1].warnings[0] in nights[-1].health.notes
    assert not any("early" in kinds(night.health) for night in nights)
    assert not project.set(event_lag_days=3).monitor(day(27)).health.has_alert


def test_a_feed_that_stops_needs_attention_long_before_outcomes_are_overdue(empty):
    project = fed(empty, history(9)).query_file(
        "events", f"from 'events.parquet' where event_date <= '{day(3)}'"
    )

    result = project.backfill(9).monitored

    assert kinds(result.health) == ["labels"]
    assert f"the last is of {day(3)}" in result.health.message
    assert [row["age_days"] for row in result.estimates] == [3, 2, 1]


def test_events_of_other_ids_are_no_rate_of_nothing(empty):
    project = fed(empty, history(9))
    project.query_file("events", "select id + 99999 as id, event_date from 'events.parquet'")

    result = project.backfill(9).monitored

    assert kinds(result.health) == ["labels"]
    assert "same ids" in result.health.message
    assert not result.estimates


def test_only_the_control_group_is_counted(empty):
    rows = history(4).assign(is_control=lambda rows: rows.id % 3 == 0)
    project = fed(empty, rows).set(monitored="is_control")

    first, *_ = project.backfill(4).monitored.estimates

    assert first["rate_so_far"] == pytest.approx(rate_by(rows[rows.is_control], 0, 4))


def test_a_date_that_is_scored_again_is_estimated_again(empty):
    project = fed(empty, rows := history(4))
    project.backfill(4)
    project.write(fewer := rows[rows.id % 5 != 0])

    project.run(day(0), as_of=day(4))

    assert project.sql("latest_estimates")["rate_so_far"][0] == pytest.approx(rate_by(fewer, 0, 4))


def test_vintage_curves_cover_matured_dates_too(empty):
    project = fed(empty, rows := history(14))

    project.backfill(14)

    curve = project.sql("vintages").to_dicts()
    assert [row["n_dates"] for row in curve] == list(range(14, 2, -1))
    for row in curve:
        by_hand = [rate_by(rows, n, row["age_days"]) for n in range(row["n_dates"])]
        assert row["rate_so_far"] == pytest.approx(np.mean(by_hand))
        assert row["expected_so_far"] == pytest.approx(row["rate_so_far"], rel=0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_every_destination_keeps_one_estimate_for_each_night(empty, kind, request):
    project = fed(empty, history(2)).set(output=location(request, kind))

    for as_of in 3, 3, 6:
        project.run(day(0), as_of=day(as_of))

    assert project.sql("from estimates order by as_of")["age_days"].to_list() == [3, 6]
    assert project.sql("from run_off").height == 6

"""The stored events."""

from dataclasses import replace
from pathlib import Path

import duckdb

from tests.projects import DAY, day
from truerate.monitoring.alerts.episodes import (
    Change,
    Episodes,
    Event,
    Kind,
    alert_id,
    read_episodes,
)
from truerate.monitoring.figures import Series
from truerate.monitoring.statuses import Direction
from truerate.project import open_project

OVERALL, NORTH = Series("m", "1", None, None), Series("m", "1", "region", "north")


def event(series, sequence, on):
    """Odd ones open, and even ones clear."""
    return Event(
        kind=Kind.RATE,
        alert_id=alert_id(series, sequence, Kind.RATE),
        series=series,
        sequence=sequence,
        change=Change.OPENED if sequence % 2 else Change.CLEARED,
        direction=Direction.OVERESTIMATES,
        score_date=day(on),
        window_start=DAY,
        window_days=on + 1,
        predicted_mean=0.5,
        actual_rate=0.25,
        message="",
        as_of=day(99),
        notify=False,
    )


def test_an_episode_is_open_from_its_opening_until_the_day_before_its_clearing():
    episodes = Episodes([event(OVERALL, 2, on=4), event(OVERALL, 1, on=2)])

    assert [n for n in range(6) if episodes.open_on(day(n), OVERALL)] == [2, 3]
    assert episodes.open_on(day(3), NORTH) is None


def test_open_alerts_leave_out_segments_other_models_and_what_has_cleared():
    cleared, other = OVERALL._replace(class_name="2"), OVERALL._replace(model_id="old")
    openings = [event(series, 1, on=0) for series in (OVERALL, NORTH, cleared, other)]

    episodes = Episodes(openings).including([event(cleared, 2, on=1)])

    assert episodes.open_overall("m") == openings[:1]


def test_a_night_reads_recent_events_and_each_series_last_before_them(empty):
    stored = [event(OVERALL, n, on=2 * n) for n in range(1, 6)] + [event(NORTH, 1, on=1)]
    with open_project(empty.settings) as project:
        for each in stored:
            project.output.append("alerts", each.score_date, [each.as_row()])

        episodes = read_episodes(project, Kind.RATE, since=day(7))

    assert episodes.latest() == {OVERALL: stored[4], NORTH: stored[5]}
    assert [n for n in range(11) if episodes.open_on(day(n), OVERALL)] == [6, 7, 10]


def test_an_event_in_format_1_reads_whole_and_has_the_key_that_it_would_get_now():
    files = Path(__file__).parents[2] / "format_1/output/alerts/*/*.parquet"
    rows = (
        duckdb.connect()
        .read_parquet(str(files), hive_partitioning=True)
        .to_arrow_table()
        .to_pylist()
    )

    assert rows
    for row in rows:
        read = Event.from_row(row, Kind.RATE)
        key = alert_id(read.series, read.sequence, Kind.RATE)
        assert replace(read, alert_id=key).as_row() == row | {"kind": "rate"}


def test_each_kind_has_keys_and_a_table_of_its_own():
    assert len({alert_id(OVERALL, 1, kind) for kind in Kind}) == 2
    assert [kind.table for kind in Kind] == ["alerts", "ranking_alerts"]

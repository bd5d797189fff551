"""A feed of events: when it counts as silent, and how often its query runs."""

import numpy as np
import pandas as pd
import pytest

from tests.projects import DAY, day
from truerate.warehouse.queries.event_days import EventDay, EventDays
from truerate.warehouse.queries.events import open_events
from truerate.warehouse.session import open_session

WINDOW = "from 'events.parquet' where event_date > $score_date and event_date <= $score_date + 30"
RHYTHMS = {
    "daily": lambda on, rng: rng.poisson(50),
    "weekdays": lambda on, rng: 500 * (on.weekday() < 5),
    "month ends": lambda on, rng: 900 * pd.Timestamp(on).is_month_end,
    "rare": lambda on, rng: rng.poisson(0.1),
}


def counts(rhythm, seed=0):
    rng = np.random.default_rng(seed)
    return {day(n): int(RHYTHMS[rhythm](day(n), rng)) for n in range(-150, 150)}


def counted(by_day):
    return EventDays([EventDay(on, n, 0) for on, n in by_day.items() if n])


def write(project, by_day):
    dates = [on for on, n in by_day.items() for _ in range(n)]
    project.write(pd.DataFrame({"id": range(len(dates)), "event_date": dates}), "events.parquet")
    return project.set(events="events.parquet", horizon_days=30)


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_living_feed_is_never_late(rhythm):
    for seed in range(5):
        days = counted(counts(rhythm, seed))
        assert not any(days.within(day(-150), day(n)).is_late(day(n)) for n in range(150))


@pytest.mark.parametrize(("rhythm", "within"), [("daily", 4), ("weekdays", 6), ("month ends", 38)])
def test_a_feed_that_stops_is_soon_silent(rhythm, within):
    days = counted(counts(rhythm))
    assert all(days.within(day(-150), day(n)).has_stopped(day(n + within)) for n in range(100))


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_living_feed_has_no_holes(rhythm):
    days = counted(counts(rhythm))
    windows = [(day(n), day(n + horizon)) for n in range(-150, 100, 3) for horizon in (1, 30)]
    assert not any(days.has_hole(*window) or days.is_cut(*window) for window in windows)


def test_a_closed_week_spoils_only_the_windows_that_it_is_much_of():
    days = counted(counts("daily") | {day(n): 0 for n in range(1, 8)})
    assert [days.has_hole(DAY, day(horizon)) for horizon in (30, 90)] == [True, False]
    assert not days.has_hole(day(7), day(37))


def test_one_earlier_outage_is_no_usual_pause():
    days = counted(counts("daily") | {day(n): 0 for n in range(20)})
    assert days.has_stopped(day(149 + 4))


@pytest.mark.parametrize("query", [None, WINDOW])
def test_events_after_as_of_do_not_show_a_feed_to_be_alive(empty, query):
    write(empty, counts("daily") | {day(n): 0 for n in range(11, 21)})
    if query:
        empty.query_file("events", query)

    with open_session(empty.settings) as session:
        feed = open_events(session, ["id"], DAY, day(20))
        latest = session.rows(f"select max(event_date) as day from ({feed.select})")

    assert (feed.is_silent, feed.complete_through, latest) == (True, day(10), [{"day": day(10)}])


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_query_of_one_window_is_not_silent_after_that_window(empty, rhythm):
    write(empty, counts(rhythm)).query_file("events", WINDOW)

    with open_session(empty.settings) as session:
        feeds = [open_events(session, ["id"], day(n), day(100)) for n in range(-2, 30, 5)]

    assert {(feed.is_silent, feed.complete_through) for feed in feeds} == {(False, day(100))}


def test_a_query_without_score_date_runs_again_only_for_an_earlier_date(empty):
    by_day = counts("daily")
    write(empty, by_day).query_file("events", "from 'events.parquet'")

    def n_ids(n):
        with session.scope("count"):
            select = open_events(session, ["id"], day(n), day(40)).first_events(day(n), day(n + 1))
            return session.rows(f"select count(id_0) as n from ({select})")[0]["n"]

    with open_session(empty.settings) as session:
        assert [n_ids(5), n_ids(0)] == [by_day[day(6)], by_day[day(1)]]
        (empty.folder / "events.parquet").unlink()
        assert n_ids(9) == by_day[day(10)]

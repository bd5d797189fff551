"""Labels from `events`, against joins written by hand."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pytest

import truerate
from tests.projects import DAY, classifier, customers, day
from truerate import DataError

HORIZON = 10
N_ROWS = 600


def steady(first=-30, last=40, per_day=15):
    """Return events on every date, with many for some ids."""
    rng = np.random.default_rng(0)
    dates = [day(n) for n in range(first, last + 1) for _ in range(per_day)]
    return pd.DataFrame({"id": rng.integers(0, N_ROWS, len(dates)), "event_date": dates})


def by_hand(events, n=0, ids=range(N_ROWS)):
    pairs = zip(events.id, events.event_date, strict=True)
    had_one = {id_ for id_, on in pairs if on and day(n) < on <= day(n + HORIZON)}
    return np.mean([id_ in had_one for id_ in ids])


def first(project):
    return project.overall().to_dicts()[0]


@pytest.fixture
def fed(project):
    project.write(steady(), "events.parquet")
    return project.set(events="events.parquet", horizon_days=HORIZON)


@pytest.mark.parametrize(
    "query",
    [
        None,
        "from 'events.parquet' where event_date <= $as_of",
        "from 'events.parquet' where event_date between $score_date + 1 and $score_date + 10",
        "create table e as from 'events.parquet'; select * replace (id::hugeint as id) from e",
    ],
)
def test_rates_equal_a_join_by_hand(fed, query):
    events = steady().assign(score_date=day(-99))
    events.loc[::7, "event_date"] = None
    fed.write(events, "events.parquet").write_days([customers()] * 3).set(unlabelled=1)
    if query:
        fed.query_file("events", query)

    fed.backfill(3, as_of=day(12))

    rates = [by_hand(events, n) for n in range(3)]
    assert fed.overall()["actual_rate"].to_list() == pytest.approx(rates)
    assert fed.overall()["n_matched"].to_list() == [round(rate * N_ROWS) for rate in rates]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize("form", ["timestamptz", "naive", "text", "csv"])
def test_the_edges_of_the_horizon_are_midnights_in_the_time_zone(fed, zone, form):
    """New York's clocks change inside the window. Each id is a segment, to show its own label."""
    opens, closes = (datetime.combine(day(n), time(), ZoneInfo(zone)) for n in (1, HORIZON + 1))
    minute = timedelta(minutes=1)
    moments = [opens - minute, opens, closes - minute, closes] * 3
    far = [moment.astimezone(ZoneInfo("Pacific/Auckland")) for moment in moments]
    written = {
        "timestamptz": far,
        "naive": [moment.replace(tzinfo=None) for moment in moments],
    }.get(form) or [
        *(moment.isoformat(timespec="minutes") for moment in far[:4]),
        *(f"{moment:%Y-%m-%d %H:%M:%S %z}" for moment in far[4:8]),
        *(f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}" for moment in far[8:]),
    ]
    events = pd.DataFrame({"id": range(12), "event_date": written})
    fed.write(events, "events.parquet").write(customers(12).assign(who=lambda rows: rows.id))
    if form == "csv":
        events.to_csv(fed.folder / "events.csv", index=False)
        fed.set(events="events.csv")

    fed.set(timezone=zone, segments=["who"]).run(as_of=day(12))

    found = fed.sql("from monitoring where segment = 'who' order by segment_value::int")
    assert found["actual_rate"].to_list() == [0, 1, 1, 0] * 3


def test_composite_ids_and_a_control_group(fed):
    rows = customers().assign(is_control=lambda rows: rows.id % 3 == 0)
    events = steady().assign(region="north")
    fed.write(rows).write(events, "events.parquet").set(id=["id", "region"], monitored="is_control")

    fed.run(as_of=day(10))

    control = rows[rows.is_control]
    assert first(fed)["n_labelled"] == 200
    ids = control.id.where(control.region == "north", -1)
    assert first(fed)["actual_rate"] == pytest.approx(by_hand(events, ids=ids))


def test_the_lag_delays_maturity_and_the_finding(fed):
    fed.set(event_lag_days=5).run(as_of=day(14))
    assert first(fed)["status"] == "pending"
    assert "overdue" not in str(truerate.status(fed.settings, as_of=day(14)))

    fed.monitor(day(15))
    assert first(fed)["actual_rate"] == pytest.approx(by_hand(steady()))


def test_only_events_in_its_window_restate_a_date(fed):
    fed.run(as_of=day(10))
    late = pd.DataFrame({"id": range(50)})

    outside = pd.concat([steady(), late.assign(event_date=DAY), late.assign(event_date=day(11))])
    assert not fed.write(outside, "events.parquet").monitor(day(11)).figures

    inside = pd.concat([steady(), late.assign(event_date=day(10))])
    (restated,) = fed.write(inside, "events.parquet").monitor(day(12)).figures
    assert restated["actual_rate"] == pytest.approx(by_hand(inside))


@pytest.mark.parametrize(
    "broken",
    [
        steady(last=4),
        pd.concat([steady(last=3), steady(first=9)]),
        steady()[:0],
        steady(first=7),
        steady().assign(id=-1),
    ],
    ids=["died", "hole", "empty", "only recent days", "other ids"],
)
def test_a_broken_feed_is_unlabelled_until_it_is_back(fed, broken):
    fed.write(broken, "events.parquet").run(as_of=day(10))
    fed.monitor(day(20))

    assert (first(fed)["status"], first(fed)["actual_rate"]) == ("unlabelled", None)
    assert "See that events still arrive" in str(truerate.status(fed.settings, as_of=day(20)))

    fed.write(steady(), "events.parquet").monitor(day(30))
    assert first(fed)["actual_rate"] == pytest.approx(by_hand(steady()))


@pytest.mark.parametrize("name", ["empty.csv", "events/$score_date.parquet"])
def test_an_empty_or_missing_file_is_unlabelled(fed, name):
    (fed.folder / "empty.csv").write_text("id,event_date\n")

    fed.set(events=name).run(as_of=day(10))

    assert first(fed)["status"] == "unlabelled"


def test_an_outage_that_first_passes_for_a_pause_is_not_settled(fed):
    fed.write(steady(last=8, per_day=5), "events.parquet").set(restatement_days=0)
    fed.run(as_of=day(10))
    assert first(fed)["actual_rate"] is not None

    fed.monitor(day(14))
    assert first(fed)["status"] == "unlabelled"

    fed.write(steady(per_day=5), "events.parquet").monitor(day(15))
    assert first(fed)["actual_rate"] == pytest.approx(by_hand(steady(per_day=5)))
    assert not list(fed.folder.glob(f"output/open_dates/score_date={DAY}/*.parquet"))


@pytest.mark.parametrize("oldest", [2, 99])
def test_a_table_that_drops_old_events_lowers_no_stored_rate(fed, oldest):
    fed.run(as_of=day(10))
    fed.write(steady()[steady().event_date >= day(oldest)], "events.parquet")

    with pytest.raises(DataError, match=r"rows with events and now has .* earlier figures stay"):
        fed.monitor(day(11))

    assert first(fed)["actual_rate"] == pytest.approx(by_hand(steady()))


def test_a_shift_opens_an_alert_and_recalibration_mends_it(fed):
    frames = [
        customers(2000, n, shift=1.0).assign(id=np.arange(2000) + 2000 * n) for n in range(12)
    ]
    events = [rows[rows.label == 1].assign(event_date=day(n + 1)) for n, rows in enumerate(frames)]
    fed.write_days(frames).write(pd.concat(events), "events.parquet")

    result = fed.set(horizon_days=1, event_lag_days=2).backfill(12, as_of=day(14))
    refit = truerate.recalibrate(fed.settings, as_of=day(13))

    assert [event["direction"] for event in result.monitored.open_alerts] == ["underestimates"]
    assert refit.judged_on == (day(8), day(10))
    assert refit.new_log_loss < refit.current_log_loss


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("id, event_date as happened", "lacks the column event_date"),
        ("id, '03/04/2024' as event_date", "03/04/2024, which is not clearly one date"),
        ("id, '2024-13-01' as event_date", "2024-13-01, which is not clearly one date"),
        ("id, 1709251200 as event_date", "1709251200, which is not clearly one date"),
        ("id::varchar as id, event_date", "BIGINT in the scores and VARCHAR in the events"),
    ],
)
def test_unusable_events_are_refused(fed, columns, message):
    duckdb.sql(f"select {columns} from '{fed.folder}/events.parquet'").to_parquet(
        str(fed.folder / "unusable.parquet")
    )
    fed.set(events="unusable.parquet")

    with pytest.raises(DataError, match=message):
        fed.run(as_of=day(10))


def test_more_than_two_classes_are_refused_on_the_first_night(empty):
    empty.write(customers()).adopt(classifier(3))
    empty.write(steady(), "events.parquet").set(events="events.parquet", horizon_days=HORIZON)

    with pytest.raises(truerate.InputError, match="two classes"):
        empty.run()

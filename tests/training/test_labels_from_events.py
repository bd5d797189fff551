"""`train`, `calibrate`, `evaluate` and `import` on rows whose labels come from `events`."""

from collections import Counter
from datetime import timedelta

import lightgbm
import numpy as np
import pandas as pd
import pytest

import truerate
from tests.projects import FEATURES, classifier, customers, day
from truerate import DataError
from truerate.bundle.store import Store
from truerate.bundle.timing import Timing

HORIZON = 10
QUICK = {"n_estimators": 10, "learning_rate": 0.3}


def history(seed=0, start=None):
    """Return five snapshots of 300 customers, and events of which an id may have many."""
    start, people = start or day(0), customers(300, seed)
    rng = np.random.default_rng(seed)
    dates = [start + timedelta(4 * n) for n in range(5)]
    rows = pd.concat([people.assign(score_date=each) for each in dates], ignore_index=True)
    who, when = np.nonzero(rng.random((300, 40)) < 0.01 + 0.08 * people.label.to_numpy()[:, None])
    events = pd.DataFrame({"id": who, "event_date": [start + timedelta(int(n)) for n in when]})
    return rows.drop(columns="label"), events


def first_events(rows, events):
    """Return each row's first event in its horizon, or None, by a plain loop."""
    by_id = events.groupby("id").event_date.agg(list)
    return [
        min((e for e in by_id.get(id_, []) if 0 < (e - date).days <= HORIZON), default=None)
        for id_, date in zip(rows.id, rows.score_date, strict=True)
    ]


def by_hand(rows, events):
    return rows.assign(label=[int(each is not None) for each in first_events(rows, events)])


def timing_by_hand(rows, events):
    found = zip(rows.id, rows.score_date, first_events(rows, events), strict=True)
    found = [each for each in found if each[2]]
    waits = Counter((event - date).days for _, date, event in found)
    distinct = {(id_, event) for id_, _, event in found}
    return Timing(len(rows), tuple(waits[n] for n in range(1, HORIZON + 1)), len(distinct))


def with_events(project, events):
    return project.write(events, "events.parquet").set(
        events="events.parquet", horizon_days=HORIZON
    )


def manifest(project):
    return Store(project.settings).load().manifest


def train(project, rows, **options):
    return truerate.train(project.settings, data=rows, promote=True, parameters=QUICK, **options)


@pytest.mark.parametrize("seed", range(3))
def test_training_on_events_equals_training_on_a_join_by_hand(empty, seed):
    rows, events = history(seed)
    with_events(empty, events)

    for each in (rows, by_hand(rows, events)):
        train(empty, each)
        assert manifest(empty).timing == timing_by_hand(rows, events)

    derived, joined = truerate.models(empty.settings)
    assert derived.model_id == joined.model_id


@pytest.mark.parametrize(
    ("classes", "positive"),
    [([0, 1], None), ([False, True], None), (["stay", "churn"], "churn"), ([1, 0], 0)],
)
def test_an_event_is_the_positive_class_whatever_its_name(empty, classes, positive):
    rows, events = history()
    labels = by_hand(rows, events).label
    model = lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1, n_jobs=1)
    model.fit(rows[FEATURES], np.array(classes)[labels])

    with_events(empty, events).set(positive=positive).adopt(model, data=rows)
    imported = truerate.evaluate(rows, empty.settings).after.by_class[1]
    assert manifest(empty).timing == timing_by_hand(rows, events)
    train(empty, rows)
    trained = truerate.evaluate(rows, empty.settings).after.by_class[1]

    assert imported.actual_rate == trained.actual_rate == pytest.approx(labels.mean())
    assert imported.predicted_mean == pytest.approx(labels.mean(), abs=0.005)
    assert manifest(empty).classes[1] == classes[1]


def test_rows_whose_horizon_is_not_over_are_left_out_and_counted(empty):
    today = empty.settings.today()
    rows, events = history(start=today - timedelta(HORIZON + 8 + 2))  # the third date just counts
    with_events(empty, events).set(event_lag_days=2).adopt()

    evaluation = truerate.evaluate(rows, empty.settings)
    made = truerate.calibrate(rows, empty.settings)

    assert evaluation.n_rows == 900
    expected = by_hand(rows[:900], events).label.mean()
    assert evaluation.after.by_class[1].actual_rate == pytest.approx(expected)
    assert evaluation.notes == list(made.notes)
    assert made.notes[0].startswith(f"600 rows dated {rows.score_date[900]} to")


def test_rows_after_the_events_stop_are_not_counted_negative(empty):
    rows, events = history()
    with_events(empty, events[events.event_date <= day(HORIZON + 4)]).adopt()

    assert truerate.evaluate(rows, empty.settings).n_rows == 600


def test_rows_older_than_the_events_are_not_counted_negative(empty):
    rows, events = history()
    with_events(empty, events[events.event_date > day(0)]).adopt()
    older = rows[:300].assign(score_date=day(-200))

    evaluation = truerate.evaluate(pd.concat([older, rows]), empty.settings)

    assert evaluation.n_rows == len(rows)
    assert evaluation.notes[0].startswith(f"300 rows dated {day(-200)} are left out")


def test_an_events_query_of_one_date_is_opened_for_each(empty):
    rows, events = history()
    with_events(empty, events).query_file(
        "events", "from 'events.parquet' where event_date between $score_date and $score_date + 20"
    )

    empty.adopt(data=rows.sample(frac=1, random_state=0))

    assert manifest(empty).timing == timing_by_hand(rows, events)


def test_a_time_column_gives_the_date_in_the_projects_time_zone(empty):
    rows, events = history()
    evening = pd.to_datetime(rows.score_date) + pd.Timedelta(hours=23)
    seen = evening.dt.tz_localize("America/New_York").dt.tz_convert("UTC")
    with_events(empty, events).set(timezone="America/New_York", train={"time_column": "seen"})

    empty.adopt(data=rows.drop(columns="score_date").assign(seen=seen))

    assert manifest(empty).timing == timing_by_hand(rows, events)


def test_the_event_date_is_no_feature_when_one_table_holds_both(empty):
    rows, events = history()
    dates = [each and int(f"{each:%Y%m%d}") for each in first_events(rows, events)]
    rows = rows.assign(Event_Date=pd.array(dates, "Int64"))

    train(with_events(empty, rows).set(training="events.parquet"), None)

    assert {feature.name for feature in manifest(empty).features} == {*FEATURES, "region"}


def test_events_that_cannot_be_read_cost_labelled_rows_only_their_timing(empty):
    rows, events = history()
    with_events(empty, events).adopt(data=rows)
    empty.set(events="absent.parquet")

    made = truerate.calibrate(by_hand(rows, events)[:900], empty.settings, promote=True)

    assert "timing of events" in made.notes[0] and "absent.parquet" in made.notes[0]
    assert manifest(empty).timing == timing_by_hand(rows, events)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.drop(columns="id"), r"needs the id \(id\) and a date"),
        (lambda rows: rows.drop(columns="score_date"), "or set time_column"),
        (lambda rows: rows.assign(id=rows.id.where(rows.id > 0)), "5 rows have no id"),
        (lambda rows: rows.assign(id=rows.id + 1000), "no row with an event"),
        (lambda rows: rows.assign(id=rows.id.astype(str)), "Cast it"),
        (lambda rows: rows.assign(score_date=day(40_000)), "do not cover"),
    ],
)
def test_rows_that_events_cannot_label_are_refused(empty, spoil, message):
    rows, events = history()
    with pytest.raises(DataError, match=message):
        train(with_events(empty, events), spoil(rows))


def test_events_cannot_label_three_classes(empty):
    rows, events = history()
    with pytest.raises(DataError, match="two classes"):
        with_events(empty, events).adopt(classifier(3), data=rows)


def test_rows_that_check_an_import_also_calibrate_it_if_events_can_label_them(empty):
    rows, events = history()
    rows = rows.assign(original=classifier().predict_proba(rows[FEATURES])[:, 1])
    with_events(empty, events)

    dated = empty.adopt(data=rows, expect="original")
    undated = empty.adopt(data=rows.drop(columns="score_date"), expect="original", method="none")

    assert (dated.method, undated.method) == ("beta", "none")

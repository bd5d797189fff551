"""Catching up and backfills follow `schedule`."""

from datetime import UTC, date, datetime, timedelta

import pytest

import truerate
from tests.projects import DAY, day
from truerate import SettingsError
from truerate.schedule import Schedule


@pytest.fixture
def dated(project):
    return project.query_file(
        "features", "select * from 'rows.parquet' where $score_date is not null"
    )


def scored(result):
    return [night.score_date for night in result.nights]


def test_a_weekly_job_catches_up_only_its_own_missed_dates(dated):
    today = dated.settings.today()
    dated.set(schedule=f"30 3 * * {today:%a}", catch_up_days=20)
    truerate.score(dated.settings, date=today - timedelta(14))

    assert scored(truerate.score(dated.settings)) == [today - timedelta(7), today]


def test_a_range_scores_the_scheduled_dates_in_it(dated):
    dated.set(schedule="@monthly")

    assert scored(truerate.score(dated.settings, start=DAY, end=day(70))) == [
        date(2024, month, 1) for month in (3, 4, 5)
    ]
    with pytest.raises(SettingsError, match="No date from 2024-03-02 to 2024-03-09 is due"):
        truerate.score(dated.settings, start=day(1), end=day(8))
    assert scored(truerate.score(dated.settings, date=day(1))) == [day(1)]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * 1-5", [1, 4, 5, 6, 7, 8]),
        ("59 23 * * 7", [3, 10]),
        ("*/5 * 2,9 * *", [2, 9]),
        ("0 3 2 * FRI", [1, 2, 8]),  # as in cron, either field will do
        ("30 2 ? * SUN", [3, 10]),  # on the 10th, New York's clocks skip that hour
    ],
)
def test_the_due_dates_are_those_of_cron(cron, days):
    assert Schedule(cron, "America/New_York").days(DAY, day(9)) == [day(n - 1) for n in days]


def test_the_next_time_is_in_the_projects_zone():
    due = Schedule("30 3 * * 1", "America/New_York").next_due(datetime(2024, 3, 5, tzinfo=UTC))

    assert due == datetime(2024, 3, 11, 7, 30, tzinfo=UTC)


@pytest.mark.parametrize("cron", ["weekly", "0 30 3 * * 1", "0 0 30 2 *", "61 * * * *", "@often"])
def test_a_schedule_that_a_cronjob_would_not_take_is_refused(empty, cron):
    with pytest.raises(SettingsError, match="schedule: give the five fields of a cron line"):
        truerate.Settings.load(folder=empty.folder, schedule=cron)

"""Reading back what earlier nights stored."""

from datetime import date

import pytest

from tests.monitoring.histories import days
from tests.outputs import location
from tests.projects import day
from truerate.monitoring.history import History, last_judged_dates, look_back
from truerate.project import open_project
from truerate.warehouse.output.output import Output


@pytest.mark.parametrize("kind", ["duckdb", "delta", "s3", "postgres"])
def test_stored_figures_and_alerts_are_judged_again_in_any_output(watched, request, kind):
    watched.set(output=location(request, kind)).write_days(days([0, 0, -4, -4])).backfill(4)

    result = watched.write_days(days([0, 0, 4, -4])).monitor(day(4))

    assert [row["score_date"] for row in result.figures] == [day(2)]
    assert [(event["score_date"], event["event"]) for event in result.events] == [
        (day(3), "cleared")
    ]
    assert watched.overall()["status"].to_list() == ["ok", "ok", "overestimates", "ok"]


@pytest.mark.parametrize(
    ("every", "n_dates", "first"), [(1, 500, -127), (7, 99, -245), (30, 99, -1050), (30, 5, -3600)]
)
def test_a_verdict_reads_128_days_or_36_dates_and_no_later_one_matters(every, n_dates, first):
    dates = [day(every * n) for n in range(1 - n_dates, 9)]

    assert look_back(dates, day(0)) == day(first)


def store_dates(project, dates):
    row = {"model_id": "m", "status": "ok", "n_scored": 1, "n_matched": 1}
    for each in dates:
        project.output.replace("monitoring", each, [row])


def test_monthly_dates_are_found_years_back(empty):
    dates = [day(-30 * n) for n in reversed(range(45))]
    with open_project(empty.settings) as project:
        store_dates(project, dates)

        assert sorted(History.for_verdicts_from(project, day(0)).summaries) == dates[-36:]
        assert last_judged_dates(project, "m", last=day(0), count=17) == dates[-17:]


def test_a_daily_job_reads_no_further_back_for_that(empty, monkeypatch):
    firsts, read = [], Output.read

    def spy(self, table, first=date.min, *rest, **options):
        firsts.append(first)
        return read(self, table, first, *rest, **options)

    monkeypatch.setattr(Output, "read", spy)
    with open_project(empty.settings) as project:
        store_dates(project, map(day, range(-140, 1)))
        firsts.clear()

        History.for_verdicts_from(project, day(0))
        assert last_judged_dates(project, "new", last=day(0), count=17) == []

    assert firsts == [day(-127), day(-34), day(-400)]

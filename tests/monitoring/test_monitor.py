"""What a night returns and warns of."""

import pytest

from tests.monitoring.histories import days
from tests.projects import day
from truerate.monitoring.figures import Summary
from truerate.monitoring.monitor import unusual_row_count


def test_results_are_plain_rows_of_the_tables(watched):
    result = watched.write_days(days([0] * 4 + [-3])).backfill(5).monitored

    assert result.figures == watched.overall().to_dicts()
    stored = watched.sql("select *, 'rate' as kind from alerts").to_dicts()
    assert result.events == result.open_alerts == stored
    assert {type(result.figures[0]["status"]), type(result.events[0]["event"])} == {str}


@pytest.mark.parametrize(
    ("earlier", "tonight", "warns"),
    [
        ({1: 100, 2: 200, 14: 300}, 49, True),
        ({1: 100, 2: 200, 14: 300}, 50, False),
        ({1: 100, 2: 200, 14: 300}, 600, False),
        ({1: 100, 2: 200, 14: 300}, 601, True),
        ({1: 100, 2: 200, 15: 300}, 9999, False),
    ],
)
def test_a_row_count_is_unusual_against_three_dates_of_the_last_two_weeks(earlier, tonight, warns):
    summaries = {
        day(-age): Summary("m", n_scored=n, n_matched=0, is_labelled=False, has_evidence=False)
        for age, n in (earlier | {0: tonight}).items()
    }

    assert bool(unusual_row_count(summaries, day(0))) == warns

"""What a night returns."""

from tests.monitoring.histories import days


def test_results_are_plain_rows_of_the_tables(watched):
    result = watched.write_days(days([0] * 4 + [-3])).backfill(5).monitored

    assert result.figures == watched.overall().to_dicts()
    stored = watched.sql("select *, 'rate' as kind from alerts").to_dicts()
    assert result.events == result.open_alerts == stored
    assert {type(result.figures[0]["status"]), type(result.events[0]["event"])} == {str}

"""What the report shows, read from the output tables."""

from dataclasses import dataclass
from datetime import date

from truerate.errors import DataError
from truerate.warehouse.output.drift import drift_start, read_drift
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row
from truerate.warehouse.sql import packaged

_TABLES = ("monitoring", "reliability", "runs")
MOST_FEATURES = 12


@dataclass(frozen=True)
class History:
    daily: list[Row]  # the overall rows of `monitoring`, in order
    events: list[Row]
    classes: list[Row]
    reliability: list[Row]
    segments: list[Row]
    features: list[Row]
    runs: list[Row]


def read_history(output: Output, first: date, last: date) -> History:
    session = output.session
    events = [*output.rows("alerts", first, last), *output.rows("ranking_alerts", first, last)]
    features = read_drift(output, max(first, drift_start(last)), last)

    def read() -> History:
        for table in _TABLES:
            session.define(table, output.read_or_empty(table, first, last), stored=True)
        daily = session.rows("from monitoring where segment is null order by score_date, class")
        if not daily:
            raise DataError(
                f"Nothing is monitored from {first} to {last}. Run `truerate run` first."
            )
        return History(
            daily,
            events,
            session.rows(packaged("report/classes")),
            session.rows(packaged("report/reliability")),
            session.rows(packaged("queries/worst_segments")),
            features[:MOST_FEATURES],
            session.rows(packaged("report/runs")),
        )

    return session.retrying(read, "read the output tables")

"""What moved in a period: its segments, its features and its reliability."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from truerate.calibration.curves import Point, pooled
from truerate.report.history.reading import Reader
from truerate.warehouse.output.drift import read_drift
from truerate.warehouse.session import Row


@dataclass(frozen=True)
class Breakdown:
    first: date
    last: date
    classes: dict[str, Row]  # these four are rows of the queries that `break_down` names
    segments: list[Row]
    features: list[Row]
    deciles: dict[str, list[Row]]
    curves: dict[str, list[Point]]


def break_down(reader: Reader, class_name: str = "") -> Breakdown:
    """Read one class's figures, or those of all."""
    classes, segments, deciles = reader.answers(
        ["report/classes", "queries/worst_segments", "queries/lift"],
        tables=["monitoring", "deciles"],
        class_name=class_name,
    )
    # Deciles spread out even a rare class. Dates that 0.1.0 monitored have only bins.
    groups = deciles[::-1] or reader.rows(
        "report/reliability", tables=["reliability"], class_name=class_name
    )
    return Breakdown(
        reader.first,
        reader.last,
        classes={row["class"]: row for row in classes},
        segments=segments,
        features=read_drift(reader.output, reader.first, reader.last, class_name=class_name),
        deciles=by_class(deciles),
        curves={name: _curve(rows) for name, rows in by_class(groups).items()},
    )


def by_class(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["class"]].append(row)
    return dict(groups)


def _curve(rows: Iterable[Row]) -> list[Point]:
    return pooled(
        Point(row["n_rows"], row["predicted_mean"], row["actual_rate"])
        for row in rows
        if row["n_rows"]
    )

"""Describe the pairs that `pairing` wrote. The queries do not grow in number with the dates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from truerate.challenging.pairing import Paired
from truerate.columns.classes import Classes
from truerate.monitoring.cells import read_cells, steps_for
from truerate.monitoring.statistics import figures
from truerate.warehouse.session import Row, Session
from truerate.warehouse.sql import own_parquet, packaged

BOUNDARY_STEPS = 2048  # in one unit of log-odds, to find a top decile among many rows


@dataclass(frozen=True)
class Agreement:
    """The two versions' probabilities of one class."""

    class_name: str
    published_mean: float
    challenger_mean: float
    mean_absolute_difference: float
    correlation: float | None  # None if either is constant
    top_decile_overlap: float  # the share of each date's published top tenth that stays in it


@dataclass(frozen=True)
class Metrics:
    predicted_mean: float
    log_loss: float
    brier: float
    ece: float
    auc: float | None  # None where all rows had one outcome
    lift: float | None  # of the top decile, over all the dates together


@dataclass(frozen=True)
class Performance:
    """One class against the rest, on the labelled rows: overall, or in one segment."""

    class_name: str
    segment: str | None
    segment_value: str | None
    n_labelled: int
    actual_rate: float
    published: Metrics
    challenger: Metrics


def agreement(session: Session, dates: Sequence[Paired], classes: Classes) -> list[Agreement]:
    steps = max(_steps(dates), BOUNDARY_STEPS)
    select = packaged("challenging/agreement").replace("$steps_per_log_odds", str(steps))
    found = []
    for output, name in enumerate(classes.output_names):
        columns = f"score_date, published_{output} as published, challenger_{output} as challenger"
        session.define("truerate_pairs", f"select {columns} from {_files(dates)}")
        found.append(Agreement(name, **session.rows(select)[0]))
    return found


def performance(
    session: Session, dates: Sequence[Paired], classes: Classes, segments: list[str]
) -> list[Performance]:
    """A segment that some of the dates were scored without is left out."""
    columns: dict[str | None, str] = {
        name: f"segment_{index}"
        for index, name in enumerate(segments)
        if all(name in each.published.details.segments for each in dates)
    }
    found = []
    for output, name in enumerate(classes.output_names):
        for index, (segment, column) in enumerate((columns or {None: "null::varchar"}).items()):
            published, challenger = (
                _measure(session, dates, f"{side}_{output}", classes.outputs[output], column)
                for side in ("published", "challenger")
            )
            found += [
                Performance(
                    name,
                    None if theirs["is_total"] else segment,
                    theirs["segment_value"],
                    theirs["n_labelled"],
                    theirs["actual_rate"],
                    _metrics(theirs),
                    _metrics(ours),
                )
                for theirs, ours in zip(published, challenger, strict=True)
                # Every segment's pass gives the same overall row.
                if (index == 0 if theirs["is_total"] else segment)
            ]
    return found


def _measure(
    session: Session, dates: Sequence[Paired], probability: str, code: int, segment: str
) -> list[Row]:
    """Return monitoring's own figures of one column of probabilities: overall, and by value."""
    outcomes = f"""
        select
            {segment} as segment_value,
            {probability} as probability,
            {probability} as raw_probability,
            label = {code} as happened,
            true as matched,
            true as is_compared
        from {_files(dates)}
        where label is not null
    """
    rows: list[Row] = []
    for cells in read_cells(session, outcomes, steps=_steps(dates), by_segment=True):
        columns = {name: pa.array(x, mask=np.isnan(x)) for name, x in figures(cells).items()}
        found = pa.table(columns | {"segment_value": cells.segment_values}).to_pylist()
        rows += [row | {"is_total": not rows} for row in found]
    return rows


def _metrics(row: Row) -> Metrics:
    return Metrics(**{name: row[name] for name in Metrics.__dataclass_fields__})


def _steps(dates: Sequence[Paired]) -> float:
    return steps_for(sum(each.n_rows for each in dates))


def _files(dates: Sequence[Paired]) -> str:
    return own_parquet(*(each.path for each in dates))

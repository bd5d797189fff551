"""Sum one class's rows into *cells*, from which `statistics.py` derives every figure.

A cell holds the rows that share a *group*, a narrow band of probability and an outcome. A group is
all rows, or those of one segment value. So the cells are few, however many the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.warehouse.session import Session
from truerate.warehouse.sql import packaged

# AUC and KS count scores in one step of log-odds as tied. Up to this many rows, the steps are too
# fine to matter. Above it they are coarse, which bounds the memory.
EXACT_UP_TO = 100_000
EXACT_STEPS, COARSE_STEPS = 1e12, 128  # in one unit of log-odds


@dataclass(frozen=True)
class Cells:
    """The cells of some whole groups: by group, and in each from the highest probability down."""

    segment_values: pa.Array  # of each group
    group: Ints  # this and the rest are of each cell
    bin: Ints  # of probability, 0.05 wide
    step: Floats  # of log-odds
    is_labelled: NDArray[np.bool_]
    is_positive: NDArray[np.bool_]
    n: Floats  # from here on, sums over its rows
    n_compared: Floats
    n_matched: Floats
    predicted: Floats
    predicted_squared: Floats
    raw: Floats  # the probability before calibration
    loss: Floats

    @staticmethod
    def of(rows: pa.RecordBatch) -> Cells:
        values = rows["segment_value"].dictionary_encode(null_encoding="encode")
        columns = (rows[each.name].to_numpy(zero_copy_only=False) for each in fields(Cells)[2:])
        return Cells(values.dictionary, values.indices.to_numpy().astype(np.int64), *columns)

    def by_group(self, values: Floats) -> Floats:
        return np.bincount(self.group, values)


def steps_for(n_rows: int) -> float:
    return EXACT_STEPS if n_rows <= EXACT_UP_TO else COARSE_STEPS


def read_cells(
    session: Session, outcomes: str, *, steps: float, by_segment: bool
) -> Iterator[Cells]:
    """Yield the cells of all rows, and then those of the segment values, a few groups at a time.

    `outcomes` is a query of `segment_value`, `probability`, `raw_probability`, `happened`, which is
    NULL without a label, `matched` and `is_compared`. Each group is whole in one of the pieces.
    """
    select = packaged("monitoring/cells").replace("$steps_per_log_odds", str(steps))
    select = select.replace("$by_segment", str(by_segment))
    waiting: list[pa.RecordBatch] = []  # the cells of the last group, which may go on
    for batch in session.stream(f"with outcomes as ({outcomes}) from ({select})"):
        rows = pa.concat_batches([*waiting, batch])
        n_of_total = rows["is_total"].true_count
        if 0 < n_of_total < len(rows):
            yield Cells.of(rows[:n_of_total])
            rows = rows[n_of_total:]
        group = Cells.of(rows).group
        if start_of_last := int(np.searchsorted(group, group[-1])):
            yield Cells.of(rows[:start_of_last])
        waiting = [rows[start_of_last:]]
    yield from map(Cells.of, waiting)

"""Divide rows 64/16/20: to fit the model, to fit the calibrator and rule, and only to report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from truerate.arrays import Codes, Ints
from truerate.columns.values import as_arrow
from truerate.errors import DataError
from truerate.training.labelled import Times

# The first 64% is cut again: its last eighth stops the boosting and judges the tuning.
ENDS = np.array([0.56, 0.64, 0.80])
SHARES = np.diff(ENDS, prepend=0, append=1)
LEFT_OUT = -1  # in place of a part's number


@dataclass(frozen=True)
class Split:
    """Row numbers."""

    fit: Ints
    stop: Ints
    calibration: Ints
    test: Ints

    @property
    def train(self) -> Ints:
        return np.concatenate([self.fit, self.stop])

    @property
    def n_rows(self) -> int:
        return len(self.fit) + len(self.stop) + len(self.calibration) + len(self.test)


def _as_split(part: Ints, remedy: str) -> Split:
    parts = [np.flatnonzero(part == number) for number in range(len(ENDS) + 1)]
    if not all(map(len, parts)):
        raise DataError(f"The rows cannot be split 64/16/20. {remedy}")
    return Split(*parts)


def by_time(times: Times, horizon_days: int = 0) -> Split:
    """Put earlier rows first. Rows of one moment stay together.

    A row's outcome lies in (time, time + horizon]. If that reached into a later part, one event
    could label a customer in both, and learning customers by heart would look like skill. So each
    part ends at least a horizon before the next begins, and the rows between are left out.
    """
    moments, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = np.cumsum(counts) - counts / 2
    part, gap = np.searchsorted(ENDS, middles / len(times)), np.timedelta64(horizon_days, "D")
    if (np.diff(moments)[np.diff(part) > 0] < gap).any():
        part = _with_gaps(moments, counts, gap)
    return _as_split(part[moment], "Give more dates, or no time column.")


def _with_gaps(moments: Times, counts: Ints, gap: np.timedelta64) -> Ints:
    """Return each moment's part, with shares of the rows that are kept as near SHARES as found."""
    before = np.concatenate([[0], np.cumsum(counts)])  # the rows before each moment
    middles = before[:-1] + counts / 2

    def laid_out(n_kept: float) -> list[slice]:
        """Go back from the last moment: a part, a gap, and so on. What remains is to fit."""
        parts, end = [], len(moments)
        for share in SHARES[:0:-1]:
            start = min(int(np.searchsorted(middles, before[end] - share * n_kept)), end - 1)
            parts.append(slice(start, end))
            if not (end := int(np.searchsorted(moments, moments[start] - gap, side="right"))):
                return []
        return [slice(0, end), *reversed(parts)]

    def unevenness(parts: list[slice]) -> float:
        sizes = np.array([before[each.stop] - before[each.start] for each in parts])
        return float(np.abs(sizes / sizes.sum() - SHARES).sum())

    # How many rows are kept depends on where the gaps fall, so every half percent is tried.
    if not (layouts := list(filter(None, map(laid_out, np.linspace(before[-1], 0, 201))))):
        span = (moments[-1] - moments[0]) // np.timedelta64(1, "D")
        raise DataError(
            f"The rows span {span:,} days, too few to split by time into four parts with "
            f"horizon_days ({gap}) between each and the next. Give more dates. Or split by "
            "customer: set entity in [train] and no time column, and name the date score_date."
        )
    part = np.full(len(moments), LEFT_OUT)
    for number, each in enumerate(min(layouts, key=unevenness)):
        part[each] = number
    return part


def at_random(labels: Codes, entities: Ints, seed: int) -> Split:
    """Keep each entity's rows together, and each class's share alike in every part."""
    sizes, rarity = np.bincount(entities), np.argsort(np.argsort(np.bincount(labels)))
    stratum = np.full(len(sizes), rarity.max())
    np.minimum.at(stratum, entities, rarity[labels])  # an entity counts under its rarest class
    part, rng = np.zeros(len(sizes), np.int64), np.random.default_rng(seed)
    for value in np.unique(stratum):
        members = rng.permutation(np.flatnonzero(stratum == value))
        middles = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
        part[members] = np.searchsorted(ENDS, middles)
    return _as_split(part[entities], "Give more rows, or more entities.")


def number_entities(table: pa.Table, columns: Sequence[str]) -> Ints:
    """Give rows with the same values in these columns one number. With none, each row is apart."""
    if not columns:
        return np.arange(table.num_rows)
    entities = np.zeros(table.num_rows, np.int64)
    for name in columns:
        codes = (
            as_arrow(table[name])
            .dictionary_encode()
            .indices.cast(pa.int64())
            .fill_null(-1)
            .to_numpy()
        )
        entities = np.unique(entities * (codes.max() + 2) + codes + 1, return_inverse=True)[1]
    return entities

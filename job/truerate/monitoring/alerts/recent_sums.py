"""The rule's input: the sums of a model's series, on the dates that a verdict looks back on."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from truerate.arrays import Floats, Ints
from truerate.bundle.details import Details
from truerate.monitoring.alerts.cadence import N_SUMS, Dated
from truerate.monitoring.alerts.noise import MEMORY
from truerate.monitoring.figures import Series


class Piece(NamedTuple):
    """Some series of one date."""

    day: date
    series: list[Series]
    sums: Floats  # quantities by series


def sums_of(rows: pa.Table, *, predicted: str) -> Floats:
    """Return the four sums of each row of a table of means. An empty decile's are zeros."""
    means = [rows[name].to_numpy() for name in (predicted, "predicted_variance", "actual_rate")]
    sums: Floats = np.nan_to_num([np.ones(len(rows)), *means]) * rows["n_labelled"].to_numpy()
    return sums


class _Kept(NamedTuple):
    day: date
    numbers: Ints  # of its series, which take far less memory than their names
    sums: Floats


class RecentSums:
    """A window that slides over the due dates, so that memory does not grow with a backfill."""

    def __init__(self, read: Callable[[date, date], Iterable[Piece]]) -> None:
        self._read = read
        self._numbers: dict[Series, int] = {}  # in the order in which they were first seen
        self._kept: list[_Kept] = []
        self._last_day = date.min

    def advance_to(self, first: date, last: date) -> None:
        first_unread = max(first, self._last_day + timedelta(1))
        self._last_day = last
        self._kept = [each for each in self._kept if each.day >= first]
        for day, series, sums in self._read(first_unread, last):
            numbers = [self._numbers.setdefault(each, len(self._numbers)) for each in series]
            if numbers:
                self._kept.append(_Kept(day, np.array(numbers, np.int64), sums))

    def of_last_day(self) -> tuple[list[Series], Dated]:
        """Return the series that the last day has, overall ones first, and the window's sums."""
        known = list(self._numbers)
        today = [n for k in self._kept if k.day == self._last_day for n in k.numbers.tolist()]
        today.sort(key=lambda number: known[number].segment is not None)
        # Every other series goes to one spare column, which is then dropped.
        column_of = np.full(len(known), len(today))
        column_of[today] = np.arange(len(today))
        days, positions = np.unique([k.day.toordinal() for k in self._kept], return_inverse=True)
        n_quantities = len(self._kept[0].sums) if self._kept else 0
        sums = np.zeros((n_quantities, len(days), len(today) + 1))
        for position, kept in zip(positions, self._kept, strict=True):
            sums[:, position, column_of[kept.numbers]] = kept.sums
        return [known[number] for number in today], Dated(days, sums[:, :, :-1])


class ReferenceSums:
    """The bundle's last `MEMORY` reference dates. They cover all rows together, and no segments."""

    def __init__(self, details: Details) -> None:
        dates = sorted(details.reference_days)[-MEMORY:]
        self._days = np.array([day.toordinal() for day in dates], np.int64)
        self._names = details.classes.output_names
        self._sums = np.zeros((N_SUMS, len(dates), len(self._names)))
        for position, day in enumerate(dates):
            self._sums[:, position] = np.transpose(details.reference_days[day])

    def of(self, series: Sequence[Series]) -> Dated:
        sums = np.zeros((*self._sums.shape[:2], len(series)))
        for column, each in enumerate(series):
            if each.segment is None and each.class_name in self._names:
                sums[:, :, column] = self._sums[:, :, self._names.index(each.class_name)]
        return Dated(self._days, sums)

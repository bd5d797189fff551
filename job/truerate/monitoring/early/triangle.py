"""The run-off triangle: for each scoring date, how many rows had their first event at each age.

An event on the day after scoring has age 1, and column a - 1 holds age a. Young dates have few ages
yet, which makes the table a triangle.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints

RECORD_DAYS = 91
SHARING_DAYS = 56  # the last so many days of events tell whether dates share them


@dataclass(frozen=True)
class RunOff:
    """One date's events, as far as they were counted."""

    day: date
    run_id: str
    model_id: str
    as_of: date  # the night that counted them
    n_rows: int
    predicted_mean: float
    events: Ints  # by age
    tags: Ints  # by age: the least hash among those events' ids, to know them on another date

    @property
    def age(self) -> int:
        return len(self.events)


@dataclass(frozen=True)
class Triangle:
    """Dates in order. Days are as `date.toordinal` counts them."""

    night: int  # the last day whose events are in
    days: Ints
    n_rows: Floats
    predicted_mean: Floats
    ages: Ints  # how far each date was counted
    events: Floats  # dates by ages, and 0 beyond what was counted
    tags: Ints  # likewise

    @classmethod
    def of(cls, run_offs: Collection[RunOff], horizon_days: int, night: date) -> Self:
        run_offs = sorted(run_offs, key=lambda each: each.day)
        events = np.zeros((len(run_offs), horizon_days))
        tags = np.zeros(events.shape, np.int64)
        for row, each in enumerate(run_offs):
            events[row, : each.age], tags[row, : each.age] = each.events, each.tags
        return cls(
            night.toordinal(),
            np.array([each.day.toordinal() for each in run_offs], np.int64),
            np.array([each.n_rows for each in run_offs], float),
            np.array([each.predicted_mean for each in run_offs], float),
            np.array([each.age for each in run_offs], np.int64),
            events,
            tags,
        ).as_of(night.toordinal())

    def take(self, dates: NDArray[np.bool_]) -> Self:
        by_date = ("days", "n_rows", "predicted_mean", "ages", "events", "tags")
        return replace(self, **{name: getattr(self, name)[dates] for name in by_date})

    def as_of(self, night: int) -> Self:
        """Return what was known on an earlier night."""
        ages = np.minimum(self.ages, night - self.days)
        events = self.events * (np.arange(self.horizon) < ages[:, None])
        return replace(self, night=night, ages=ages, events=events).take(ages > 0)

    @property
    def horizon(self) -> int:
        return int(self.events.shape[1])

    @property
    def is_mature(self) -> NDArray[np.bool_]:
        return self.ages == self.horizon

    @property
    def has_record(self) -> bool:
        """Whether the matured dates span enough days to show more than one spell of events."""
        matured = self.days[self.is_mature]
        return bool(len(matured) and matured[-1] - matured[0] >= min(self.horizon, RECORD_DAYS))

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        return np.arange(self.horizon) < self.ages[:, None]

    @cached_property
    def so_far(self) -> Floats:
        total: Floats = self.events.sum(axis=1)
        return total

    @cached_property
    def at_risk(self) -> Floats:
        """The rows that had had no event before each age, and 0 beyond what was counted."""
        before = self.events.cumsum(axis=1) - self.events
        at_risk: Floats = (self.n_rows[:, None] - before) * self.is_counted
        return at_risk

    @cached_property
    def days_ago(self) -> Ints:
        """The day of each cell's events, counted back from `night`. Later ones get 0."""
        return np.maximum(self.night - self.days[:, None] - np.arange(1, self.horizon + 1), 0)

    @cached_property
    def dates_covering(self) -> Floats:
        """For each cell, how many dates were counted on its day."""
        return np.bincount(self.days_ago.ravel(), self.is_counted.ravel())[self.days_ago]

    @cached_property
    def sharing(self) -> float:
        """How much of one date's events on a day are another date's too.

        It is 0 where each date has new rows, and near 1 for a panel, which scores the same ids
        again. Two sets have the same least hash as often as they overlap (MinHash), so this is the
        share of pairs of cells, of one day and with events, that have the same tag. With no such
        pair it is 1, which is the cautious answer.
        """
        chosen = (self.events > 0) & (self.days_ago < SHARING_DAYS)
        day = self.days_ago[chosen]
        _, tag = np.unique(self.tags[chosen], return_inverse=True)
        alike = np.unique_counts(tag * SHARING_DAYS + day).counts
        cells = np.bincount(day)
        n_pairs = cells @ (cells - 1)
        return float(alike @ (alike - 1) / n_pairs) if n_pairs else 1.0

    def copies(self, sharing: float) -> Floats:
        """Return, for each cell, in how many dates one of its events counts."""
        return 1 + sharing * np.maximum(self.dates_covering - 1, 0)

"""Plan: where each date stands, and so what it needs tonight.

    scoring            monitor             monitor, once mature       restatement_days later
    ------> UNMEASURED ------> PENDING -------------------> MEASURED ----------------> SETTLED

A date that is mature when first measured skips PENDING. Scoring it again, or asking for it by
name, takes it back to UNMEASURED. Every date but a settled one has a marker in `open_dates`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto
from typing import Self

from truerate.settings import Settings
from truerate.warehouse.session import Row

WAIT_FOR_LABELS = 90  # days after maturing, for a date that stays unlabelled
WAIT_FOR_EVENTS = 35  # likewise, for a feed to show that it outlived the window: over a month
NO_LABELS = "none"  # the digest of an empty set of labels


class DateState(Enum):
    UNMEASURED = auto()  # a run has published its scores, or was about to
    PENDING = auto()  # measured without labels, which were not due yet
    MEASURED = auto()  # measured against the labels that there were, which may yet change
    SETTLED = auto()  # no night visits it


@dataclass(frozen=True)
class Marker:
    """A date's state, and what its stored figures were measured on."""

    state: DateState
    run_id: str | None = None  # of the scores
    labels_digest: str | None = None  # only when MEASURED

    @classmethod
    def from_row(cls, row: Row) -> Self:
        if row["run_id"] is None:
            return cls(DateState.UNMEASURED)
        if row["labels_hash"] in (None, "pending"):  # the second is how 0.1.0 stores it
            return cls(DateState.PENDING, row["run_id"])
        return cls(DateState.MEASURED, row["run_id"], row["labels_hash"])

    def as_rows(self) -> list[Row]:
        """Return the date's rows of `open_dates`."""
        if self.state is DateState.SETTLED:
            return []
        return [{"run_id": self.run_id, "labels_hash": self.labels_digest}]


@dataclass(frozen=True)
class Calendar:
    """When dates mature and settle, as seen on the night `as_of`."""

    settings: Settings
    as_of: date
    # Measuring adds the dates whose feed of events has been quiet since before their window's end.
    awaiting_events: set[date] = field(default_factory=set, compare=False)

    def is_mature(self, day: date) -> bool:
        return self.settings.has_outcomes and self._days_mature(day) >= 0

    def is_settled(self, day: date, *, is_labelled: bool) -> bool:
        wait = self.settings.restatement_days
        if not is_labelled:
            wait = max(wait, WAIT_FOR_LABELS)
        if day in self.awaiting_events:
            wait = max(wait, WAIT_FOR_EVENTS)
        return self._days_mature(day) >= wait

    def _days_mature(self, day: date) -> int:
        return (self.as_of - day).days - self.settings.days_to_mature


@dataclass(frozen=True)
class Plan:
    """The open dates, each in order."""

    to_visit: dict[date, Marker]
    waiting: dict[date, Marker]  # measured already, and nothing can change until they mature


def plan_dates(markers: Mapping[date, Marker], asked: Iterable[date], calendar: Calendar) -> Plan:
    open_dates = {**markers, **dict.fromkeys(asked, Marker(DateState.UNMEASURED))}
    to_visit, waiting = {}, {}
    for day, marker in sorted(open_dates.items()):
        if marker.state is DateState.UNMEASURED or calendar.is_mature(day):
            to_visit[day] = marker
        else:
            waiting[day] = marker
    return Plan(to_visit, waiting)

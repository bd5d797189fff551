"""Episodes: the events in `alerts` and `ranking_alerts`, which open and clear them.

A series' state is its last recorded event, so replaying history and running night by night give the
same episodes.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from hashlib import sha256
from itertools import chain
from sys import intern
from typing import Self

from truerate.monitoring.figures import Series
from truerate.monitoring.statuses import Direction
from truerate.project import Project
from truerate.warehouse.session import Row
from truerate.warehouse.sql import literal, packaged

_BATCH_ROWS = 4096  # events that are plain rows at one time


class Kind(StrEnum):
    RATE = "rate"  # predicted and actual differ
    RANKING = "ranking"  # the model has stopped telling rows apart

    @property
    def table(self) -> str:
        return "alerts" if self is Kind.RATE else f"{self}_alerts"


class Change(StrEnum):
    OPENED = "opened"
    CLEARED = "cleared"


@dataclass(frozen=True, slots=True)
class Event:
    """A row of its kind's table."""

    kind: Kind
    alert_id: str
    series: Series
    sequence: int  # its place among the series' events, from 1
    change: Change
    direction: Direction
    score_date: date  # the last day of the window that decided it
    window_start: date
    window_days: int
    predicted_mean: float
    actual_rate: float
    message: str
    as_of: date
    notify: bool

    @classmethod
    def from_row(cls, row: Row, kind: Kind) -> Self:
        series = (row[name] for name in ("model_id", "class", "segment", "segment_value"))
        return cls(
            kind=kind,
            alert_id=row["alert_id"],
            series=Series(*(name and intern(name) for name in series)),  # events share the texts
            sequence=row["sequence"],
            change=Change(row["event"]),
            direction=Direction(row["direction"]),
            score_date=row["score_date"],
            window_start=row["window_start"],
            window_days=row["window_days"],
            predicted_mean=row["predicted_mean"],
            actual_rate=row["actual_rate"],
            message=row["message"],
            as_of=row["as_of"],
            notify=row["notify"],
        )

    def as_row(self) -> Row:
        """Return the table's columns and `kind`, which is not stored."""
        return {
            "kind": self.kind.value,
            "score_date": self.score_date,
            "alert_id": self.alert_id,
            "model_id": self.series.model_id,
            "class": self.series.class_name,
            "segment": self.series.segment,
            "segment_value": self.series.segment_value,
            "event": self.change.value,
            "direction": self.direction.value,
            "window_start": self.window_start,
            "window_days": self.window_days,
            "predicted_mean": self.predicted_mean,
            "actual_rate": self.actual_rate,
            "message": self.message,
            "as_of": self.as_of,
            "sequence": self.sequence,
            "notify": self.notify,
        }


def alert_id(series: Series, sequence: int, kind: Kind) -> str:
    """Return an event's key. It is the same in every run, so a repeat is known for one."""
    # Stored keys count from 0 and, for the rate, name no kind. This must give the same ones.
    key = (tuple(series), sequence - 1, *([] if kind is Kind.RATE else [kind.value]))
    return sha256(repr(key).encode()).hexdigest()[:16]


class Episodes:
    """One kind's events, by series. Of two with the same key, the later given counts."""

    def __init__(self, events: Iterable[Event]) -> None:
        by_sequence: dict[Series, dict[int, Event]] = defaultdict(dict)
        for event in events:
            by_sequence[event.series][event.sequence] = event
        self._by_series = {
            series: [found[sequence] for sequence in sorted(found)]
            for series, found in by_sequence.items()
        }

    def including(self, new: Iterable[Event]) -> Episodes:
        return Episodes(chain(*self._by_series.values(), new))

    def latest(self) -> dict[Series, Event]:
        return {series: events[-1] for series, events in self._by_series.items()}

    def open_on(self, day: date, series: Series) -> Direction | None:
        """Return the direction of the episode that a series had open on a date, if any."""
        events = self._by_series.get(series, [])
        n_by_then = bisect_right(events, day, key=lambda event: event.score_date)
        if n_by_then and (last := events[n_by_then - 1]).change is Change.OPENED:
            return last.direction
        return None

    def open_overall(self, model_id: str) -> list[Event]:
        """Return the openings of a model's open episodes, leaving out those of segments."""
        return [
            event
            for series, event in self.latest().items()
            if series.model_id == model_id
            and series.segment is None
            and event.change is Change.OPENED
        ]


def read_episodes(project: Project, kind: Kind, *, since: date) -> Episodes:
    """Read enough to know every series' state from `since` on: later events, and one before."""
    session = project.session

    def read() -> Episodes:
        if not (events := project.output.read(kind.table)):
            return Episodes([])
        select = packaged("monitoring/recent_events").replace("$since", literal(since))
        session.define("truerate_alerts", events)
        batches = session.stream(select, _BATCH_ROWS)
        rows = (row for batch in batches for row in batch.to_pylist())
        return Episodes(Event.from_row(row, kind) for row in rows)

    return session.retrying(read, f"read {kind.table}")

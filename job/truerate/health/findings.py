"""The verdict, as values."""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum


class State(StrEnum):
    OK = "ok"
    WAITING = "waiting"  # nothing is wrong, and the model's outcomes could not be checked
    ATTENTION = "attention"


class Kind(StrEnum):
    FAILED = "failed"
    STALE = "stale"
    LABELS = "labels"
    RATE = "rate"
    RANKING = "ranking"
    EARLY = "early"
    DRIFT = "drift"
    SEGMENT = "segment"


ALERTS = (Kind.LABELS, Kind.RATE, Kind.RANKING)  # for which `--fail-on-alert` exits with 3
NEED_ATTENTION = (Kind.FAILED, Kind.STALE, *ALERTS)  # the other kinds are warnings
EVENT_TABLES = {Kind.RATE: "alerts", Kind.RANKING: "ranking_alerts"}  # of the kinds with episodes


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    key: str = ""  # with `kind`, it stays the same for as long as this is no news


@dataclass(frozen=True)
class Rates:
    """One class, on the latest date that has outcomes."""

    score_date: date
    class_name: str
    predicted_mean: float
    actual_rate: float


@dataclass(frozen=True)
class Health:
    name: str | None
    as_of: date
    state: State
    message: str  # the verdict in one line
    findings: list[Finding]  # the gravest first
    notes: list[str] = field(default_factory=list)  # what could not be checked, and other context
    rates: list[Rates] = field(default_factory=list)

    @property
    def has_alert(self) -> bool:
        return any(finding.kind in ALERTS for finding in self.findings)


def some_dates(days: list[date]) -> str:
    """Name dates, which are in order, in a few words."""
    if len(days) < 4:
        return ", ".join(map(str, days))
    return f"{len(days)} dates from {days[0]} to {days[-1]}"

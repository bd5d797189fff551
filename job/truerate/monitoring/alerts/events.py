"""Run the rule on each due date, and turn its verdicts into events, for any kind of alert."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from truerate.arrays import Floats
from truerate.monitoring.alerts.cadence import Dated
from truerate.monitoring.alerts.episodes import Change, Event, Kind, alert_id
from truerate.monitoring.alerts.evidence import Evidence
from truerate.monitoring.alerts.recent_sums import Piece, RecentSums
from truerate.monitoring.alerts.rule import Rule, State, judge
from truerate.monitoring.figures import Series
from truerate.monitoring.statuses import Direction

SERIES_AT_ONCE = 256  # the rule makes dozens of arrays of dates by series, and these stay small

_SIGNS = {Direction.OVERESTIMATES: -1, Direction.UNDERESTIMATES: 1}  # of actual minus predicted
_DIRECTIONS = {sign: direction for direction, sign in _SIGNS.items()}


@dataclass(frozen=True)
class Finding:
    """An opening or a clearing, and the window that decided it."""

    series: Series
    change: Change
    direction: Direction
    first_day: date
    last_day: date
    sums: Floats  # each quantity, over the window

    @property
    def when(self) -> str:
        start = f"from {self.first_day} to" if self.first_day < self.last_day else "on"
        return f"{start} {self.last_day}"


class Description(NamedTuple):
    """What an event says of a finding."""

    predicted_mean: float
    actual_rate: float
    message: str


@dataclass(frozen=True)
class Alert:
    """A kind of alert, set up for one model."""

    kind: Kind
    rule: Rule
    read: Callable[[date, date], Iterable[Piece]]  # the sums from one date to another
    describe: Callable[[Finding], Description]
    reference: Callable[[Sequence[Series]], Dated] | None = None


def new_events(
    alert: Alert, evidence: Evidence, latest: Mapping[Series, Event], *, as_of: date, notify: bool
) -> list[Event]:
    """Judge the due dates in order, from each series' `latest` event. Return the new events."""
    recent, latest, events = RecentSums(alert.read), dict(latest), []
    for day in evidence.due:
        recent.advance_to(evidence.look_back(day), day)
        for finding in list(_findings(alert, recent, latest)):
            last = latest.get(finding.series)
            if last and last.score_date > day:  # a run judged this far, and crashed before writing
                continue
            sequence = last.sequence + 1 if last else 1
            events.append(_event(alert, finding, sequence=sequence, as_of=as_of, notify=notify))
            latest[finding.series] = events[-1]
    return events


def _findings(
    alert: Alert, recent: RecentSums, latest: Mapping[Series, Event]
) -> Iterator[Finding]:
    """Judge the last day of `recent`. A series that changes direction clears, and then opens."""
    all_series, all_sums = recent.of_last_day()
    # The overall series share one budget of false alarms, and the segments' series another.
    is_overall = np.array([each.segment is None for each in all_series], bool)
    family_size = np.where(is_overall, np.sum(is_overall), np.sum(~is_overall))
    for start in range(0, len(all_series), SERIES_AT_ONCE):
        block = slice(start, start + SERIES_AT_ONCE)
        series, history = all_series[block], all_sums.take(series=block)
        before = _state([latest.get(each) for each in series])
        reference = alert.reference(series) if alert.reference else history.take(dates=slice(0))
        verdict = judge(
            alert.rule, history, before, reference=reference, family_size=family_size[block]
        )
        for i in np.flatnonzero(verdict.opens | verdict.clears).tolist():
            first = verdict.first[i]
            if first == len(history.days):  # the series' last event is later than this date
                continue
            for change, happens, sign in (
                (Change.CLEARED, verdict.clears[i], before.direction[i]),
                (Change.OPENED, verdict.opens[i], verdict.state.direction[i]),
            ):
                if happens:
                    yield Finding(
                        series=series[i],
                        change=change,
                        direction=_DIRECTIONS[sign],
                        first_day=date.fromordinal(history.days[first]),
                        last_day=date.fromordinal(history.days[-1]),
                        sums=history.sums[:, first:, i].sum(axis=1),
                    )


def _state(latest: Sequence[Event | None]) -> State:
    """Return the rule's state of some series, from each one's latest event."""
    state = State.quiet(len(latest))
    for i, event in enumerate(latest):
        if event and event.change is Change.CLEARED:
            state.since[i] = event.score_date.toordinal() + 1
        elif event:
            state.direction[i] = _SIGNS[event.direction]
            state.since[i] = event.window_start.toordinal()
            state.window_days[i] = event.window_days
    return state


def _event(alert: Alert, finding: Finding, *, sequence: int, as_of: date, notify: bool) -> Event:
    description = alert.describe(finding)
    return Event(
        kind=alert.kind,
        alert_id=alert_id(finding.series, sequence, alert.kind),
        series=finding.series,
        sequence=sequence,
        change=finding.change,
        direction=finding.direction,
        score_date=finding.last_day,
        window_start=finding.first_day,
        window_days=(finding.last_day - finding.first_day).days + 1,
        predicted_mean=description.predicted_mean,
        actual_rate=description.actual_rate,
        message=description.message,
        as_of=as_of,
        notify=notify,
    )

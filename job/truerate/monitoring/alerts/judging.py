"""Judge: choose the dates that are due, and put them to each kind of alert.

A kind of alert is a module like `rate.py`, which makes an `Alert` from a model's `Evidence`. Each
kind has an `Episodes` and a table of its own, since an event is known by its series and sequence.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from truerate.monitoring.alerts.episodes import Change, Episodes, Event, Kind
from truerate.monitoring.alerts.events import new_events
from truerate.monitoring.alerts.evidence import Evidence
from truerate.monitoring.alerts.ranking import ranking_alert
from truerate.monitoring.alerts.rate import rate_alert
from truerate.monitoring.date_states import Calendar
from truerate.monitoring.figures import Summary
from truerate.monitoring.history import History
from truerate.monitoring.measuring import Visits
from truerate.monitoring.movers import what_moved
from truerate.monitoring.statuses import Direction
from truerate.project import Project


@dataclass(frozen=True)
class Judgement:
    days: set[date]  # that were judged
    events: list[Event]  # new, by model, then by kind and then by date

    def events_of(self, kind: Kind) -> list[Event]:
        return [event for event in self.events if event.kind is kind]


def judge_dates(
    project: Project,
    history: History,
    visits: Visits,
    episodes: Mapping[Kind, Episodes],
    calendar: Calendar,
) -> Judgement:
    measured = {day: each.summary for day, each in visits.measured.items()}
    days: set[date] = set()
    events: list[Event] = []
    for model_id, details in visits.models.items():
        if not (due := due_dates(model_id, stored=history.summaries, measured=measured)):
            continue
        evidence = Evidence(
            details=details,
            first_day=min(_days_with_evidence(model_id, history.summaries | measured)),
            due=due,
            history=history,
            measured=visits.measured,
        )
        days.update(due)
        found = _events_of_model(evidence, episodes, calendar)
        events += [_explained(project, evidence, event) for event in found]
    return Judgement(days, events)


def _events_of_model(
    evidence: Evidence, episodes: Mapping[Kind, Episodes], calendar: Calendar
) -> list[Event]:
    settings, events = calendar.settings, []
    horizon_days, notify = settings.horizon_days or 0, bool(settings.webhook)
    for alert in (
        rate_alert(evidence, tolerance=settings.tolerance, horizon_days=horizon_days),
        ranking_alert(evidence, horizon_days=horizon_days),
    ):
        latest = episodes[alert.kind].latest()
        events += new_events(alert, evidence, latest, as_of=calendar.as_of, notify=notify)
    return events


def _explained(project: Project, evidence: Evidence, event: Event) -> Event:
    """Add what moved to the message of an overall opening."""
    if event.series.segment is not None or event.change is not Change.OPENED:
        return event
    sign = 1 if event.direction is Direction.UNDERESTIMATES else -1
    window = event.window_start, event.score_date, event.series.class_name
    moved = what_moved(project, evidence, *window, sign if event.kind is Kind.RATE else 0)
    return replace(event, message=f"{event.message} {moved}".rstrip())


def due_dates(
    model_id: str, *, stored: Mapping[date, Summary], measured: Mapping[date, Summary]
) -> list[date]:
    """Return the dates on which to judge a model, in order.

    Dates are judged once each, in order. If only earlier dates have changed, the newest date is
    judged again, so that labels that changed later open or clear an episode, and rewrite no event.
    """
    if not (changed := _days_with_evidence(model_id, measured)):
        return []
    judged_up_to = max(_days_with_evidence(model_id, stored), default=date.min)
    new = sorted(day for day in changed if day > judged_up_to)
    return new or [max(_days_with_evidence(model_id, {**stored, **measured}))]


def _days_with_evidence(model_id: str, summaries: Mapping[date, Summary]) -> list[date]:
    return [
        day for day, each in summaries.items() if each.model_id == model_id and each.has_evidence
    ]

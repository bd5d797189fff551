"""Visit the dates that are due to be counted, and note what that shows of the feed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial

from truerate.bundle.details import Details
from truerate.errors import InputError
from truerate.monitoring.early.ages import is_due
from truerate.monitoring.early.counting import count_events
from truerate.monitoring.early.triangle import RunOff
from truerate.monitoring.labels import Published
from truerate.project import Project
from truerate.warehouse.queries.events import open_events


@dataclass
class Counts:
    run_offs: dict[date, RunOff] = field(default_factory=dict)  # in order
    details: dict[date, Details] = field(default_factory=dict)  # of the dates that were visited
    n_in_feed: dict[date, int] = field(default_factory=dict)  # events of any id, on counted days
    holed: list[date] = field(default_factory=list)  # the feed lacks a part of their window
    last_event: date | None = None  # if the feed is later than it may be; `date.min` for no event
    is_silent: bool = False  # it is later than any holiday explains
    problems: list[str] = field(default_factory=list)


def count_due_dates(
    project: Project,
    run_ids: Mapping[date, str | None],
    stored: Mapping[date, RunOff],
    as_of: date,
    *,
    changed: Collection[date],
) -> Counts:
    """Count the dates that have `changed` or passed a checkpoint. `run_ids` has the open ones."""
    settings, counts = project.settings, Counts()
    horizon, due = settings.horizon_days or 0, as_of - timedelta(settings.event_lag_days)

    def is_wanted(day: date, through: date) -> bool:
        before, age = stored.get(day), min((through - day).days, horizon)
        if day in changed or not before or before.run_id != run_ids[day]:
            return age > 0
        return is_due(counted_age=before.age, age=age, horizon_days=horizon)

    def visit(day: date) -> None:
        if not (published := Published.find(project.output, day)):
            return
        feed = open_events(project.session, published.details.ids, day, as_of)
        counts.details[day] = published.details
        if feed.complete_through < due and (due - day).days < horizon:
            counts.last_event, counts.is_silent = feed.days.last, feed.is_silent
        if feed.has_hole:
            counts.holed.append(day)
        elif is_wanted(day, feed.complete_through):
            age = min((feed.complete_through - day).days, horizon)
            if run_off := count_events(project, published, feed, age=age, as_of=as_of):
                window = feed.days.within(day, day + timedelta(age))
                counts.run_offs[day] = run_off
                counts.n_in_feed[day] = sum(each.n_events for each in window.days)

    # The latest date is always visited, so that every night looks at the feed.
    latest = max(run_ids)
    for day in sorted(day for day in run_ids if day == latest or is_wanted(day, due)):
        try:
            project.session.retrying(partial(visit, day), f"count the events of {day}")
        except InputError as error:
            counts.problems.append(str(error))
            break  # the feed is at fault, and every other date would only repeat it
    return counts

"""Measure: visit the planned dates, and compare each whose scores or labels have changed.

It writes nothing to the output. The rows wait in scratch files, so that a backfill holds one date's
rows at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa

from truerate.bundle.details import Details
from truerate.errors import InputError
from truerate.monitoring.comparison import Comparison, compare
from truerate.monitoring.date_states import NO_LABELS, Calendar, DateState, Marker
from truerate.monitoring.event_labels import EventLabels, require_two_classes
from truerate.monitoring.figures import Figures, Summary
from truerate.monitoring.labels import Published, join_labels, read_labels
from truerate.progress import track
from truerate.project import Project
from truerate.warehouse.session import Session


@dataclass(frozen=True)
class Spilled:
    """A table that waits in a scratch file, until the session's scope ends."""

    path: Path

    @classmethod
    def of(cls, table: pa.Table, session: Session) -> Self:
        path = session.new_file()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_file(str(path), table.schema, options=options) as writer:
            writer.write_table(table)
        return cls(path)

    def load(self) -> pa.Table:
        with pa.OSFile(str(self.path)) as file:
            options = pa.ipc.IpcReadOptions(use_threads=False)
            return pa.ipc.open_file(file, options=options).read_all()


@dataclass(frozen=True)
class Measurement:
    """One date's new figures."""

    marker: Marker  # what they were measured on
    summary: Summary
    n_series: int
    is_in_sample: bool
    monitoring: Spilled
    reliability: Spilled
    deciles: Spilled

    def figures(self) -> Figures:
        is_mature = self.marker.state is DateState.MEASURED
        return Figures(self.monitoring.load(), is_mature=is_mature, is_in_sample=self.is_in_sample)


@dataclass(frozen=True)
class Visits:
    """What the visits found, in order of date."""

    measured: dict[date, Measurement] = field(default_factory=dict)
    kept: dict[date, str] = field(default_factory=dict)  # the stored figures stay; the scores' run
    unpublished: list[date] = field(default_factory=list)  # the attempt to score never published
    models: dict[str, Details] = field(default_factory=dict)  # by id, from its last measured date
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Change:
    marker: Marker
    comparison: Comparison
    may_have_lost_events: bool  # the feed does not reach from one end of the window to the other


def measure_dates(
    project: Project,
    markers: Mapping[date, Marker],
    stored: Mapping[date, Summary],
    calendar: Calendar,
    *,
    replace: bool,
) -> Visits:
    """Visit each date. One date's bad labels hold up no other. `replace` accepts lost labels."""
    session, visits = project.session, Visits()

    def visit(day: date, marker: Marker) -> None:
        if not (published := Published.find(project.output, day)):
            visits.unpublished.append(day)
            return
        if project.settings.events:
            require_two_classes(published.details)  # said on the first night, not a horizon later
        mature = calendar.is_mature(day)
        attempt = partial(_compare_if_changed, project, published, marker, calendar)
        if not (changed := session.retrying(attempt, f"monitor {day}")):
            visits.kept[day] = published.run_id
            return
        measurement = _set_aside(session, changed.marker, changed.comparison)
        before, now = stored.get(day), measurement.summary
        if mature and before and not replace and _lost_labels(before, now, changed):
            visits.kept[day] = published.run_id
            what, source = (
                ("rows with events", "events") if project.settings.events else ("labels",) * 2
            )
            visits.problems.append(
                f"{day} had {before.n_matched:,} {what} and now has {now.n_matched:,}, so its "
                f"earlier figures stay. Mend the {source} or, if they are right, run: "
                f"truerate monitor --date {day} --replace"
            )
            return
        visits.measured[day] = measurement
        visits.models[published.details.model_id] = published.details

    with track("Monitoring", len(markers)) as advance:
        for day, marker in markers.items():
            try:
                visit(day, marker)
            except InputError as error:
                visits.problems.append(str(error))
            advance(1)
    return visits


def _compare_if_changed(
    project: Project, published: Published, before: Marker, calendar: Calendar
) -> _Change | None:
    """Compare a date, unless its scores and labels are those that were measured `before`."""
    if mature := calendar.is_mature(published.day):
        labels = read_labels(project.session, published, calendar.as_of)
        now = Marker(DateState.MEASURED, published.run_id, labels.digest if labels else NO_LABELS)
    else:
        labels, now = None, Marker(DateState.PENDING, published.run_id)
    events = labels if isinstance(labels, EventLabels) else None
    if events and not events.is_confirmed:
        calendar.awaiting_events.add(published.day)
    if now == before:
        return None
    joined = join_labels(project, published, labels, mature=mature)
    comparison = compare(project, published, joined, mature=mature)
    return _Change(now, comparison, bool(events and events.may_have_lost_events))


def _set_aside(session: Session, marker: Marker, comparison: Comparison) -> Measurement:
    figures = comparison.figures
    with session.explaining("write a temporary file"):
        return Measurement(
            marker=marker,
            summary=figures.summary(),
            n_series=len(figures.rows),
            is_in_sample=figures.is_in_sample,
            monitoring=Spilled.of(figures.rows, session),
            reliability=Spilled.of(comparison.reliability, session),
            deciles=Spilled.of(comparison.deciles, session),
        )


def _lost_labels(before: Summary, now: Summary, change: _Change) -> bool:
    """Tell whether most labels are gone, or any events that the table may simply have dropped.

    A table that keeps only recent days would otherwise lower a rate a little every night.
    """
    if change.may_have_lost_events and before.is_labelled and before.n_scored == now.n_scored:
        return now.n_matched < before.n_matched
    return now.n_matched / now.n_scored < before.n_matched / before.n_scored / 2

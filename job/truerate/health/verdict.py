"""Is the job well? Everything here only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial

from truerate.bundle.details import Details
from truerate.errors import TruerateError
from truerate.health.attempts import failures, latest_attempts
from truerate.health.findings import (
    EVENT_TABLES,
    NEED_ATTENTION,
    Finding,
    Health,
    Kind,
    Rates,
    State,
    some_dates,
)
from truerate.health.outcomes import Outcomes, read_outcomes
from truerate.monitoring.early.outlook import Outlook
from truerate.monitoring.labels import Published
from truerate.project import Project
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row
from truerate.warehouse.sql import literal, packaged

MOST_SEGMENTS = 5  # whose alerts are spelled out


@dataclass
class _Draft:
    findings: list[Finding]
    unchecked: list[str] = field(default_factory=list)  # why the model in use has not been judged
    notes: list[str] = field(default_factory=list)
    rates: list[Rates] = field(default_factory=list)

    def concluded(self, name: str | None, as_of: date) -> Health:
        findings = sorted(self.findings, key=lambda finding: list(Kind).index(finding.kind))
        if findings and findings[0].kind in NEED_ATTENTION:
            state, message = State.ATTENTION, findings[0].message
        elif self.unchecked:
            state, message = State.WAITING, self.unchecked[0]
        else:
            state = State.OK
            scope = " overall" if any(each.kind is Kind.SEGMENT for each in findings) else ""
            message = f"No alert is open{scope}, with outcomes up to {self.rates[0].score_date}."
        notes = [note for note in self.unchecked + self.notes if note != message]
        return Health(name, as_of, state, message, findings, notes, self.rates)


def check_health(project: Project, as_of: date) -> Health:
    attempts = latest_attempts(project.output)
    draft = _Draft(list(failures(attempts, as_of)))
    if not (last := _last_scored(project.output, as_of)):
        draft.unchecked.append("No date has scores yet.")
        return draft.concluded(project.settings.name, as_of)

    details = last.details
    draft.findings += _missed_dates(project, last, as_of)
    draft.findings += _open_alerts(project, details.model_id, as_of)
    draft.findings += [Finding(Kind.DRIFT, signal, key=signal) for signal in details.signals]
    if project.settings.has_outcomes:
        _add_outcomes(draft, read_outcomes(project, last.day, as_of), details)
    else:
        draft.unchecked.append("No labels are set, so the scores are not compared with outcomes.")
    if project.settings.events:
        _add_outlook(draft, Outlook.latest(project.output, as_of), details.model_id)
    if "score" not in attempts or not attempts["score"].names_version:
        draft.unchecked += _other_current_model(project, details)
    draft.notes += _missing_shadows(project, last)
    if all(row.psi is None for row in details.drift):
        draft.notes.append("The version was made without --data, so drift is not measured.")
    return draft.concluded(project.settings.name, as_of)


def _add_outcomes(draft: _Draft, outcomes: Outcomes, details: Details) -> None:
    draft.findings += outcomes.overdue()
    draft.rates = outcomes.latest_rates(details.model_id)
    if not draft.rates:
        version = details.model_version
        draft.unchecked.append(f"The model of {version} has no outcomes to be judged on yet.")
    if details.frozen:
        for drift, is_beyond_tolerance in outcomes.first_calibrator(details.model_id):
            if is_beyond_tolerance:
                draft.findings.append(drift)
            else:
                draft.notes.append(drift.message)


def _add_outlook(draft: _Draft, outlook: Outlook | None, model_id: str) -> None:
    if outlook and outlook.feed_fault:
        draft.findings.append(Finding(Kind.LABELS, outlook.feed_fault, key="feed"))
    if not outlook or outlook.model_id != model_id:
        draft.notes.append("There are no early estimates until `truerate monitor` has run.")
        return
    if outlook.warning:
        draft.findings.append(
            Finding(Kind.EARLY, outlook.warning, f"{model_id} {outlook.direction}")
        )
    draft.notes += outlook.notes.splitlines()


def _last_scored(output: Output, as_of: date) -> Published | None:
    if (newest := output.last_date("scores")) and newest > as_of:
        earlier = (Published.find(output, day) for day in reversed(output.attempted(None, as_of)))
        return next(filter(None, earlier), None)
    return Published.find(output, newest) if newest else None


def _missed_dates(project: Project, last: Published, as_of: date) -> Iterator[Finding]:
    """Tonight's date is not missed yet. One before the last counts while it can be caught up."""
    settings, schedule = project.settings, project.settings.due
    missed = schedule.days(last.day + timedelta(1), as_of - timedelta(1))
    first = as_of - timedelta(settings.catch_up_days)
    if last.details.is_dated and first < last.day:
        known = project.output.attempted(first, last.day)
        gaps = [day for day in schedule.days(first, last.day) if day not in known]
        # Before the first of those, the job may not have existed, or may not be a daily one.
        is_older = gaps and settings.schedule and project.output.was_running_before(first)
        missed = [day for day in gaps if is_older or day > known[0]] + missed
    if missed:
        hint = "" if settings.schedule else " If it is not a daily job, set schedule."
        message = f"There are no scores for {some_dates(missed)}. See that the job runs.{hint}"
        yield Finding(Kind.STALE, message)


def _open_alerts(project: Project, model_id: str, as_of: date) -> Iterator[Finding]:
    def read(table: str) -> list[Row]:
        project.session.define("truerate_events", project.output.read_or_empty(table, None, as_of))
        select = packaged("health/open_alerts").replace("$model_id", literal(model_id))
        return project.session.rows(select)

    for kind, table in EVENT_TABLES.items():
        events = project.session.retrying(partial(read, table), f"read {table}")
        overall = [event for event in events if not event["segment"]]
        by_segment = [event for event in events if event["segment"]]
        for event in overall + by_segment[:MOST_SEGMENTS]:
            since = f"For class {event['class']} an alert has been open since {event['score_date']}"
            yield Finding(
                Kind.SEGMENT if event["segment"] else kind, f"{since}. {event['message']}"
            )
        if n_more := len(by_segment[MOST_SEGMENTS:]):
            yield Finding(Kind.SEGMENT, f"{n_more} more alerts are open for segments.")


def _other_current_model(project: Project, scored_by: Details) -> Iterator[str]:
    """One model's outcomes say nothing of the next."""
    try:
        current = project.store.current()
        is_other = current and current != scored_by.model_version
        manifest = project.store.manifest(current) if current and is_other else None
    except TruerateError as error:
        yield f"Which version is current could not be checked. {error}"
        return
    if manifest and manifest.model.id != scored_by.model_id:
        yield f"The current version, {current}, is a new model that has not scored the latest date."


def _missing_shadows(project: Project, last: Published) -> Iterator[str]:
    """A challenger's trouble is only a note: it never changes the state."""
    shadowed = None
    for name in project.settings.challengers:
        try:
            if (version := project.store.resolve(name)) == last.details.model_version:
                continue
            if shadowed is None:
                shadowed = project.output.shadowed(last.day, last.day)
        except TruerateError as error:
            yield f"The challenger {name} could not be checked. {error}"
            continue
        if (last.day, version) not in shadowed:
            yield (
                f"The challenger {version} has no shadow scores for {last.day}. If it was set "
                "then, that night's log says why."
            )

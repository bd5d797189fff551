"""Which dates to score, and with which version. History is never rewritten by accident."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, timedelta

from truerate.bundle.bundle import Bundle
from truerate.columns.keys import key_columns
from truerate.errors import InputError, NoRows, SettingsError, listing
from truerate.progress import track
from truerate.project import Project
from truerate.schedule import Schedule
from truerate.scoring.challengers import Challengers, Stager
from truerate.scoring.night import Night, score_night, stage_here
from truerate.scoring.rewrites import Rerun, undated_refusal
from truerate.scoring.staging import Job
from truerate.settings import Settings
from truerate.warehouse.output.runs import new_run_id
from truerate.warehouse.queries.query import Query
from truerate.warehouse.session import Session

log = logging.getLogger(__name__)

MAX_RANGE_DAYS = 3_660


@dataclass(frozen=True)
class Period:
    """The dates that a command was asked about."""

    first: date
    last: date
    as_of: date
    is_range: bool = False
    is_tonight: bool = False  # no date was given

    def __post_init__(self) -> None:
        if not 0 <= (self.last - self.first).days < MAX_RANGE_DAYS:
            raise SettingsError(
                f"A range runs forward for up to {MAX_RANGE_DAYS:,} days, and this is from "
                f"{self.first} to {self.last}. Correct --from and --to."
            )

    def days(self, schedule: Schedule) -> list[date]:
        """Return the one date that was named, or those of a range that are due."""
        days = schedule.days(self.first, self.last) if self.is_range else [self.first]
        if not days:
            raise SettingsError(
                f"No date from {self.first} to {self.last} is due under the schedule "
                f"{schedule.cron}. Widen the range, or name a date with --date."
            )
        return days


@dataclass
class Scored:
    nights: list[Night] = field(default_factory=list)
    already_scored: list[date] = field(default_factory=list)
    without_rows: list[date] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return sum(night.n_rows for night in self.nights)


@dataclass(frozen=True)
class Plan:
    query: Query
    period: Period
    jobs: list[tuple[Job, str]]  # each with its version
    scored: Scored  # the result so far
    missed: list[date] = field(default_factory=list)  # the dates that are being caught up


DateScorer = Callable[[Project, Job, Bundle, Challengers, Stager], Night]


def score_period(
    project: Project,
    period: Period,
    *,
    model: str | None,
    replace: bool,
    score_date: DateScorer = score_night,
) -> Scored:
    query, scored = Query.of(project.settings, "features"), Scored()
    key_columns(project.settings)  # to refuse wrong ones before any work
    if period.is_range:
        require_dated(project, query, period, instead="use --date")
    missed = _missed(project, query, period) if period.is_tonight else []
    earlier = project.output.versions(period.first, period.last)
    if period.is_range and not replace:
        pruned = project.output.pruned(period.first, period.last, scored=earlier)
        scored.already_scored = sorted({*earlier, *pruned})
    if skipped := scored.already_scored:
        log.info("Skipping %d scored dates. --replace scores them again.", len(skipped))
    days = [*missed, *sorted(set(period.days(project.settings.due)) - set(scored.already_scored))]
    jobs = _plan(project, query, period, days, earlier=earlier, model=model, replace=replace)
    challengers = Challengers.load(project.settings) if jobs else Challengers()
    return score_plan(project, Plan(query, period, jobs, scored, missed), score_date, challengers)


def require_dated(project: Project, query: Query, period: Period, *, instead: str) -> None:
    if not _is_dated(project.session, query, period):
        raise SettingsError(
            f"{query.name} uses neither $score_date nor a score_date column, so this would "
            f"stamp today's rows on past dates. Make it depend on the date, or {instead}."
        )


def score_plan(
    project: Project, plan: Plan, score_date: DateScorer, challengers: Challengers
) -> Scored:
    period, jobs, scored, missed = plan.period, plan.jobs, plan.scored, plan.missed
    with ExitStack() as stack:
        stager: Stager = stage_here
        if project.settings.scheduler and jobs:
            from truerate.scoring.cluster import open_cluster

            stager = stack.enter_context(open_cluster(project, jobs, challengers)).stage
        advance = stack.enter_context(track("Dates", len(jobs))) if len(jobs) > 1 else None
        for job, version in jobs:
            try:
                bundle = _suitable(project.store.load_unchecked(version), project.settings)
                scored.nights.append(score_date(project, job, bundle, challengers, stager))
            except InputError as error:
                if isinstance(error, NoRows) and (period.is_range or job.day in missed):
                    scored.without_rows.append(job.day)
                elif job.day in missed:  # an old night's fault must not cost tonight's scores
                    log.warning("%s was not caught up. %s", job.day, error)
                else:
                    raise
            if advance:
                advance(1)
    if scored.without_rows and not scored.nights and not scored.already_scored:
        raise NoRows(f"{plan.query.name} has no rows from {period.first} to {period.last}.")
    if scored.without_rows:
        log.warning("These dates have no rows: %s.", listing(scored.without_rows))
    return scored


def _plan(
    project: Project,
    query: Query,
    period: Period,
    days: list[date],
    *,
    earlier: dict[date, str],
    model: str | None,
    replace: bool,
) -> list[tuple[Job, str]]:
    """Return a job and a version for each day. `earlier` has the versions of the scored ones."""
    store, stored_types = project.store, project.output.columns("scores") or {}
    needs_version = model or not earlier.keys() >= set(days)
    chosen = store.resolve(model) if needs_version else ""
    plan = []
    for day in days:
        version, rerun = chosen, Rerun(may_replace=replace)
        if day in earlier and not model:
            version = earlier[day]
            log.info("%s keeps version %s, which scored it. --model changes that.", day, version)
        if day in earlier and not replace:
            rerun = _careful_rerun(project, query, period)
        job = Job(project.settings, query, day, period.as_of, new_run_id(), rerun, stored_types)
        plan.append((job, version))
    return plan


def _careful_rerun(project: Project, query: Query, period: Period) -> Rerun:
    """Undated features are today's. They may redo last night, and must leave older dates be.

    A job that runs behind the calendar may still be retried, if that changes none of its scores.
    """
    day, newest = period.first, project.output.last_date("scores") or period.first
    if (max(newest, period.as_of) - day).days <= 1 or _is_dated(project.session, query, period):
        return Rerun()
    if (newest - day).days > 1:
        raise undated_refusal(day)
    return Rerun(must_repeat=True)


def _is_dated(session: Session, query: Query, period: Period) -> bool:
    def is_dated() -> bool:
        return query.uses_date(session) or bool(
            query.open_date(session, period.last, period.as_of).find("score_date")
        )

    try:
        return session.retrying(is_dated, f"read {query.name}")
    except NoRows:  # only dated files can lack a date
        return True


def _missed(project: Project, query: Query, period: Period) -> list[date]:
    """Return the recent scheduled dates without scores, since the first that has any."""
    settings, yesterday = project.settings, period.first - timedelta(1)
    recent = settings.due.days(period.first - timedelta(settings.catch_up_days), yesterday)
    if not recent:
        return []
    scored = project.output.versions(recent[0], yesterday)
    missed = [day for day in recent if day not in scored]
    pruned = project.output.pruned(recent[0], yesterday, scored=scored) if missed else set()
    missed = [day for day in missed if day not in pruned]
    if missed and not project.output.was_running_before(recent[0]):
        missed = [day for day in missed if day > min([*scored, *pruned], default=date.max)]
    if missed and not _is_dated(project.session, query, period):
        log.info("%s cannot be caught up: the features are not dated.", listing(missed))
        return []
    return missed


def _suitable(bundle: Bundle, settings: Settings) -> Bundle:
    if settings.reasons:
        bundle.model.explainer()  # to refuse now, if there is none
    positive, classes = settings.positive, bundle.classes
    if (
        positive is not None
        and classes.is_binary
        and not classes.require(positive, setting="positive")
    ):
        raise SettingsError(
            f"positive is {positive!r}, but {bundle.version} gives the probability of "
            f"{classes[1]!r}. Correct the setting, or import or train the model again."
        )
    return bundle

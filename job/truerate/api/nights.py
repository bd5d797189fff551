"""The nightly commands that monitor."""

import logging
from dataclasses import dataclass
from datetime import date as Date
from typing import Literal, overload

from truerate.api.context import Config, Day, as_date, settings_of
from truerate.api.dry_runs import try_run
from truerate.api.nightly import Nightly, nightly, period_of
from truerate.health.findings import Health
from truerate.health.verdict import check_health
from truerate.monitoring.monitor import Monitored, monitor_dates
from truerate.monitoring.recalibration import FIT_DAYS, Recalibration, TooFewLabels
from truerate.monitoring.recalibration import recalibrate as refit
from truerate.project import Project, open_project
from truerate.scoring.dates import Period, Scored, score_period
from truerate.scoring.dry_runs import DryRun
from truerate.settings import Method
from truerate.warehouse.output.ownership import require_own_tables

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MonitorResult(Monitored):
    health: Health


@dataclass(frozen=True)
class RunResult:
    scored: Scored
    monitored: MonitorResult
    recalibration: Recalibration | None


@overload
def run(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    model: str | None = None,
    replace: bool = False,
    dry_run: Literal[False] = False,
) -> RunResult: ...
@overload
def run(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    model: str | None = None,
    replace: bool = False,
    dry_run: bool,
) -> RunResult | DryRun: ...
def run(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    model: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> RunResult | DryRun:
    """Score a date, or those from `start` to `end`, and then monitor. The default is today.

    `dry_run` reads, scores and checks, and writes and posts nothing.
    """
    settings = settings_of(config)
    period = period_of(settings, date, start, end, as_of)
    if dry_run:
        return try_run(settings, period, model=model, replace=replace)
    with nightly(settings, "run", period, model) as command:
        project = command.project
        scored = score_period(project, period, model=model, replace=replace)
        command.attempt.step = "monitor"
        monitored, recalibration = monitor_dates(project, [], period.last, period.as_of), None
        if settings.recalibrate_nightly:
            try:
                recalibration = refit(project, period.as_of, method=None, promote=True)
            except TooFewLabels as error:
                log.info("No recalibration tonight. %s", error)
        return RunResult(scored, _concluded(command, monitored, scored.n_rows), recalibration)


def monitor(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    replace: bool = False,
) -> MonitorResult:
    """Measure the given dates and all open ones. `replace` accepts a loss of most labels."""
    settings = settings_of(config)
    period = period_of(settings, date, start, end, as_of)
    with nightly(settings, "monitor", period) as command:
        project = command.project
        asked = [] if period.is_tonight else _not_pruned(project, period)
        monitored = monitor_dates(project, asked, period.last, period.as_of, replace=replace)
        return _concluded(command, monitored, n_rows_scored=None)


def _not_pruned(project: Project, period: Period) -> list[Date]:
    """Return the attempted dates but for pruned ones, whose monitoring is all that is left."""
    output, first, last = project.output, period.first, period.last
    pruned = output.pruned(first, last, scored=output.versions(first, last))
    return [day for day in output.attempted(first, last) if day not in pruned]


def _concluded(command: Nightly, monitored: Monitored, n_rows_scored: int | None) -> MonitorResult:
    command.succeed()
    health = command.verdict(n_rows_scored=n_rows_scored)
    monitored.warnings.extend(command.warnings)
    return MonitorResult(**vars(monitored), health=health)


def status(config: Config = None, *, as_of: Day = None) -> Health:
    """Say whether the job is well. It changes nothing."""
    settings = settings_of(config)
    with open_project(settings) as project:
        return health_of(project, as_date(as_of, settings.today()))


def health_of(project: Project, as_of: Date) -> Health:
    """Another project's green is no verdict on this one."""
    require_own_tables(project.output, ())
    return check_health(project, as_of)


def recalibrate(
    config: Config = None,
    *,
    method: Method | None = None,
    days: int = FIT_DAYS,
    as_of: Day = None,
    promote: bool = False,
) -> Recalibration:
    """Refit on stored margins and matured labels. With no `method`, only the intercepts move."""
    settings = settings_of(config)
    with open_project(settings) as project:
        today = as_date(as_of, settings.today())
        return refit(project, today, method=method, days=days, promote=promote)

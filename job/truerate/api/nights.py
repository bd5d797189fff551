"""The nightly commands that monitor."""

import logging
from dataclasses import dataclass
from datetime import date as Date

from truerate.api.context import Config, Day, as_date, settings_of
from truerate.api.nightly import Nightly, nightly, period_of
from truerate.health.findings import Health
from truerate.health.verdict import check_health
from truerate.monitoring.monitor import Monitored, monitor_dates
from truerate.monitoring.recalibration import FIT_DAYS, Recalibration, TooFewLabels
from truerate.monitoring.recalibration import recalibrate as refit
from truerate.project import Project, open_project
from truerate.scoring.dates import Scored, score_period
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


def run(
    config: Config = None,
    *,
    date: Day = None,
    start: Day = None,
    end: Day = None,
    as_of: Day = None,
    model: str | None = None,
    replace: bool = False,
) -> RunResult:
    """Score a date, or those from `start` to `end`, and then monitor. The default is today."""
    settings = settings_of(config)
    period = period_of(settings, date, start, end, as_of)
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
        asked = [] if period.is_tonight else project.output.attempted(period.first, period.last)
        monitored = monitor_dates(project, asked, period.last, period.as_of, replace=replace)
        return _concluded(command, monitored, n_rows_scored=None)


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

"""The monitoring report."""

import logging
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from truerate.api.context import Config, Day, as_date, settings_of
from truerate.errors import DataError, TruerateError
from truerate.report.pages.vega import vega_script
from truerate.schedule import require_in_order
from truerate.settings import Settings

if TYPE_CHECKING:
    from truerate.explaining.importance import Importance

log = logging.getLogger(__name__)


def write_report(
    config: Config = None, *, path: str | Path = "report.html", start: Day = None, end: Day = None
) -> Path:
    """Write one HTML file that works offline.

    By default it covers a year of outcomes and the dates since. Its verdict is that of `status`, as
    of `end` or else of today.
    """
    settings, path = settings_of(config), Path(path).absolute()
    as_of = as_date(end, settings.today())
    if end:
        require_in_order(as_date(start, as_of), as_of)
    vega_script()  # first, so that it is made meanwhile

    from truerate.api.nights import health_of
    from truerate.health.findings import Kind
    from truerate.project import open_project
    from truerate.report.history.history import read_history, read_runs
    from truerate.report.pages.monitoring import monitoring_page
    from truerate.report.pages.rendering import save_page

    with open_project(settings) as project:
        health = health_of(project, as_of)
        newest = project.output.last_date("scores")
        last = min(as_date(end, date.max), newest or as_of)
        first = as_date(start, last - timedelta(365 + settings.days_to_mature))
        history = read_history(project, first, last, as_of)
        has_failed = any(finding.kind is Kind.FAILED for finding in health.findings)
        if not history and not has_failed:
            raise _nothing_monitored(first, last, newest)
        runs = read_runs(project.output, last, max(last, as_of))
    importances = _importances(settings, history.model_version) if history else []
    save_page(monitoring_page(settings, health, history, runs, importances), path)
    return path


def _nothing_monitored(first: date, last: date, newest: date | None) -> DataError:
    if newest is None:
        return DataError("There are no scores to report on. Run `truerate run` first.")
    if first > newest:
        return DataError(f"The scores end on {newest}, before {first}. Give an earlier --from.")
    return DataError(
        f"Nothing is monitored from {first} to {last}, and the scores end on {newest}. Give other "
        "dates, or run `truerate monitor` if these have scores."
    )


def _importances(settings: Settings, version: str) -> list[Importance]:
    from truerate.api.insight import explain

    try:
        return explain(settings, model=version)
    except TruerateError as error:
        log.warning("The report has no importances. %s", error)
        return []

"""Give a verdict to the webhook and to Prometheus. Neither's failure costs a night."""

import logging
from dataclasses import asdict
from datetime import date

from truerate.errors import TruerateError
from truerate.health.attempts import Attempt
from truerate.health.findings import Health, State
from truerate.health.posting import NotSent
from truerate.health.webhook import Notice, read_notices, send_notices, tell_webhook, with_new
from truerate.project import Project
from truerate.settings import Settings
from truerate.warehouse.output.output import apart
from truerate.warehouse.output.tables import UNDATED

log = logging.getLogger(__name__)


def announce(
    project: Project, health: Health, *, is_replay: bool, n_rows_scored: int | None
) -> list[str]:
    """Return a warning for each that could not be told."""
    warnings = _tell_prometheus(project.settings, health, n_rows_scored)
    if project.settings.webhook:
        try:
            tell_webhook(project, health, is_replay=is_replay)
        except NotSent as error:
            warnings.append(f"The webhook failed, and will be tried again next time: {error}")
    for warning in warnings:
        log.warning("%s", warning)
    return warnings


def announce_failure(
    settings: Settings, attempt: Attempt, as_of: date, *, has_output: bool
) -> None:
    """Tell of a failure alone, with little or no help from an output that may be its cause."""
    finding = attempt.as_finding()
    notes = ["Nothing else was checked."]
    health = Health(settings.name, as_of, State.ATTENTION, finding.message, [finding], notes)
    if settings.webhook:
        known = apart(settings, read_notices) if has_output else None
        notices = with_new(known or [], [Notice.of(finding)])
        try:
            send_notices(settings, notices, health.state)
        except TruerateError as error:
            log.warning("The webhook was not told of the failure: %s", error)
        if known is not None:
            rows = list(map(asdict, notices))
            apart(settings, lambda output: output.replace("notices", UNDATED, rows))
    for warning in _tell_prometheus(settings, health, None):
        log.warning("%s", warning)


def _tell_prometheus(settings: Settings, health: Health, n_rows_scored: int | None) -> list[str]:
    if not settings.metrics:
        return []
    from truerate.health.metrics import publish_metrics

    try:
        publish_metrics(settings, health, n_rows_scored=n_rows_scored)
    except TruerateError as error:
        return [f"The metrics were not published: {error}"]
    return []

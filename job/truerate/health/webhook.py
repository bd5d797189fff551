"""Tell a webhook of each thing once. What cannot be sent is tried again by the next command.

An alert's openings and clearings are rows, and `notifications` lists those that were sent. Other
findings are no rows, so `notices` holds those that stand, and any that are still to be sent.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from html import escape
from itertools import groupby

from truerate.errors import SettingsError
from truerate.health.findings import EVENT_TABLES, Finding, Health, Kind
from truerate.health.posting import is_address, post
from truerate.project import Project
from truerate.secrets import expand
from truerate.settings import Settings
from truerate.warehouse.output.output import Output
from truerate.warehouse.output.tables import UNDATED
from truerate.warehouse.session import Row

DIGEST_LINES = 20
RECOVERED = "recovered"

_RECOVERIES: dict[str, str] = {
    Kind.FAILED: "The job has recovered: its latest attempt succeeded.",
    Kind.STALE: "Scores are no longer missing.",
    Kind.LABELS: "Outcomes are no longer overdue.",
}
_IN_DIGEST = (Kind.EARLY, Kind.DRIFT)


@dataclass
class Notice:
    """A row of `notices`."""

    key: str
    kind: str
    message: str
    is_sent: bool = False

    @staticmethod
    def of(finding: Finding) -> Notice:
        return Notice(f"{finding.kind} {finding.key}", finding.kind.value, finding.message)


def tell_webhook(project: Project, health: Health, *, is_replay: bool) -> None:
    """Raises `NotSent`. In a replay of past dates, it is no news that later ones lack scores."""
    output, known = project.output, read_notices(project.output)
    standing = [
        Notice.of(finding)
        for finding in health.findings
        if finding.kind in (*_RECOVERIES, *_IN_DIGEST)
    ]
    told_of = [each for each in standing if not (is_replay and each.kind == Kind.STALE)]
    notices = with_new(known, told_of)
    ended = {each.kind for each in known} - {each.kind for each in standing}
    if recoveries := [text for kind, text in _RECOVERIES.items() if kind in ended]:
        notices = with_new(notices, [Notice(RECOVERED, RECOVERED, " ".join(recoveries))])
    before, keys = list(map(asdict, known)), {each.key for each in standing}
    try:
        send_notices(project.settings, notices, health.state)
    finally:
        kept = [asdict(each) for each in notices if each.key in keys or not each.is_sent]
        if kept != before:
            output.replace("notices", UNDATED, kept)
    _send_events(project, health.state)


def read_notices(output: Output) -> list[Notice]:
    rows = output.rows("notices", UNDATED, UNDATED, "key, kind, message, is_sent")
    return [Notice(**row) for row in rows]


def with_new(known: Sequence[Notice], notices: Iterable[Notice]) -> list[Notice]:
    keys = {each.key for each in known}
    return [*known, *(each for each in notices if each.key not in keys)]


def send_notices(settings: Settings, notices: Sequence[Notice], state: str) -> None:
    """Send those that are unsent, each by itself but the warnings in one digest, and mark them."""
    unsent = sorted(
        (each for each in notices if not each.is_sent), key=lambda n: n.key == RECOVERED
    )
    warnings = [each for each in unsent if each.kind in _IN_DIGEST]
    for group in filter(None, [*([each] for each in unsent if each not in warnings), warnings]):
        findings = [{"kind": each.kind, "message": each.message} for each in group]
        _post(settings, [each.message for each in group], state, findings=findings, alerts=[])
        for each in group:
            each.is_sent = True


def _send_events(project: Project, state: str) -> None:
    """Send each event of an overall series by itself, and all the segments' in one digest."""
    unsent = project.session.retrying(partial(_read_unsent, project), "read alerts")
    by_segment = [event for event in unsent if event["segment"]]
    for events in filter(None, [*([each] for each in unsent if not each["segment"]), by_segment]):
        heading = [f"Changes in segments ({len(events)}):"] if events is by_segment else []
        lines = [*heading, *(event["message"] for event in events)]
        _post(project.settings, lines, state, findings=[], alerts=events)
        for day, alike in groupby(events, key=lambda event: event["score_date"]):
            rows = [{"alert_id": each["alert_id"], "sent_at": datetime.now(UTC)} for each in alike]
            project.output.append("notifications", day, rows)


def _read_unsent(project: Project) -> list[Row]:
    """Return, in order, the events that were recorded while a webhook was set and never sent."""
    read = project.output.read_or_empty
    events = " union all by name ".join(
        f"select *, '{kind}' as kind from ({read(table)})" for kind, table in EVENT_TABLES.items()
    )
    select = f"""
        from ({events})
        anti join ({read("notifications")}) using (alert_id)
        where notify
        order by score_date, sequence, kind, class, segment, segment_value
    """
    return list({row["alert_id"]: row for row in project.session.rows(select)}.values())


def _post(
    settings: Settings, lines: list[str], state: str, *, findings: list[Row], alerts: list[Row]
) -> None:
    if not is_address(url := expand(settings.webhook or "")):
        raise SettingsError("webhook must be an address that starts with https://.")
    if n_more := len(lines[DIGEST_LINES:]):
        lines = [*lines[:DIGEST_LINES], f"And {n_more} more."]
    sender = f"truerate, {settings.name}" if settings.name else "truerate"
    # Slack reads <!channel> and <link|text> in a message unless these three signs are escaped.
    text = escape(f"{sender}: " + "\n".join(lines), quote=False)
    body = {
        "text": text,
        "name": settings.name,
        "state": state,
        "findings": findings,
        "alerts": alerts,
    }
    post(
        settings, url, json.dumps(body, default=str).encode(), {"Content-Type": "application/json"}
    )

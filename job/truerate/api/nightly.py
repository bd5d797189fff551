"""What `run`, `score` and `monitor` share: taking the output, and an end that is never silent."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from truerate.api.context import Day, as_date
from truerate.errors import InputError, SettingsError, TruerateError
from truerate.health.attempts import Attempt, Command
from truerate.health.findings import Health
from truerate.project import Project, open_project, open_to_score
from truerate.scoring.dates import Period
from truerate.scoring.same_project import require_same_project
from truerate.settings import Settings
from truerate.warehouse.faults import was_interrupted
from truerate.warehouse.output.output import apart
from truerate.warehouse.output.ownership import OtherProject, claim, require_own_tables
from truerate.warehouse.output.tables import TABLES

_MONITORING_TABLES = {"monitoring", "reliability", "deciles", "alerts", "ranking_alerts"}
_EVENT_TABLES = {"estimates", "run_off", "outlooks"}
_WEBHOOK_TABLES = {"notifications", "notices"}


@dataclass
class Nightly:
    """One nightly command, on an output that has been proved to be this project's."""

    project: Project
    period: Period
    attempt: Attempt
    is_first: bool  # the output was empty
    warnings: list[str] = field(default_factory=list)

    def succeed(self) -> None:
        if self.is_first or self.attempt.step == "monitor":
            self.project.output.create_missing(self.period.last)
        self.attempt.outcome = "succeeded"
        self.attempt.record(self.project.output)

    def verdict(self, *, n_rows_scored: int | None) -> Health:
        """Check the job's health, and announce it."""
        from truerate.health.verdict import check_health

        health = check_health(self.project, self.period.as_of)
        if has_listeners(self.project.settings):
            from truerate.health.announcing import announce

            self.warnings += announce(
                self.project, health, is_replay=self._is_replay(), n_rows_scored=n_rows_scored
            )
        return health

    def _is_replay(self) -> bool:
        """Tell whether someone is going through past dates, and has just not reached the rest."""
        settings, as_of = self.project.settings, self.period.as_of
        if (as_of - self.period.last).days > 1:
            return True
        newest = self.project.output.last_date("scores") if as_of < settings.today() else None
        return newest is not None and (as_of - newest).days <= settings.catch_up_days


def has_listeners(settings: Settings) -> bool:
    return bool(settings.webhook or settings.metrics)


@contextmanager
def nightly(
    settings: Settings, command: Command, period: Period, model: str | None = None
) -> Iterator[Nightly]:
    """Record the attempt, and on any failure tell whoever listens."""
    attempt = Attempt(
        command,
        step="monitor" if command == "monitor" else "score",
        day=min(period.last, period.as_of),
        started_at=datetime.now(UTC),
        names_version=model not in (None, "current"),
    )
    version = None if command == "monitor" else model or "current"
    is_ours = is_told = False
    try:
        with open_to_score(settings, version) if version else open_project(settings) as project:
            require_own_tables(project.output, tables_used(settings, command))
            this = Nightly(project, period, attempt, is_first=not project.output.columns("runs"))
            is_ours = True
            try:
                require_same_project(project, version=version)
                claim(project.output)
                attempt.record(project.output)
                yield this
                project.output.save_cache()
            except OtherProject:
                is_ours = False
                raise
            except InputError as error:  # the output is well, so it can give the whole verdict
                with suppress(TruerateError):
                    _failed(attempt, error, settings).record(project.output)
                    if has_listeners(settings):
                        this.verdict(n_rows_scored=None)
                    is_told = True
                raise
    except BaseException as error:
        if not is_told:
            _fail_apart(settings, _failed(attempt, error, settings), period, is_ours=is_ours)
        raise


def tables_used(settings: Settings, command: Command) -> list[str]:
    unused = set() if settings.webhook else set(_WEBHOOK_TABLES)
    unused.add("shadow_scores")  # checked when one is written, so that it never costs the night
    if not settings.events:
        unused |= _EVENT_TABLES
    if command == "score" and not has_listeners(settings):
        unused |= _MONITORING_TABLES
    return [table for table in TABLES if table not in unused]


def _failed(attempt: Attempt, error: BaseException, settings: Settings) -> Attempt:
    attempt.outcome = "stopped" if was_interrupted(error) else "failed"
    unexpected = f"This is a fault in truerate ({type(error).__name__}). See the log."
    attempt.error = settings.secrets().redact(
        str(error) if isinstance(error, TruerateError) else unexpected
    )
    return attempt


def _fail_apart(settings: Settings, attempt: Attempt, period: Period, *, is_ours: bool) -> None:
    has_output = is_ours and bool(apart(settings, attempt.record))
    if has_listeners(settings):
        from truerate.health.announcing import announce_failure

        announce_failure(settings, attempt, period.as_of, has_output=has_output)


def period_of(settings: Settings, date: Day, start: Day, end: Day, as_of: Day) -> Period:
    if (date and (start or end)) or (end and not start):
        raise SettingsError("Give --date, or else --from and --to.")
    today = settings.today()
    first, last = as_date(date or start, today), as_date(date or end, today)
    return Period(first, last, as_date(as_of, today), bool(start), is_tonight=not (date or start))

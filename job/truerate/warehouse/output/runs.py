"""The `runs` table: a row for each attempt, from before it starts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from secrets import token_hex

from truerate.errors import InputError, TruerateError
from truerate.warehouse.faults import was_interrupted
from truerate.warehouse.output.output import Output, apart
from truerate.warehouse.session import Row

log = logging.getLogger(__name__)

_NOT_RECORDED = "The failure is not in the runs table."


def _now() -> datetime:
    return datetime.now(UTC)


def new_run_id() -> str:
    return f"{_now():%Y%m%dT%H%M%S}-{token_hex(4)}"


@dataclass
class Run:
    """An attempt, which fills in its own record as it goes."""

    command: str
    run_id: str = field(default_factory=new_run_id)
    started_at: datetime = field(default_factory=_now)
    finished_at: datetime | None = None
    n_rows: int | None = None
    model_version: str | None = None
    scored_by: str | None = None
    query_hash: str | None = None
    outcome: str = "unfinished"  # as it stays if the process is killed
    error: str | None = None
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        log.warning("%s", message)
        self.warnings.append(message)

    def as_row(self) -> Row:
        return asdict(self) | {"warnings": "\n".join(self.warnings) or None}


@contextmanager
def recorded(output: Output, run: Run, day: date) -> Iterator[None]:
    def record(output: Output) -> Run:
        output.append("runs", day, [run.as_row()])
        return run

    record(output)
    try:
        yield
    except BaseException as error:
        run.outcome, run.finished_at = "stopped" if was_interrupted(error) else "failed", _now()
        run.error = output.session.secrets.redact(str(error)) or None
        if isinstance(error, InputError):  # the output is well, and deserves the usual patience
            try:
                record(output)
            except TruerateError as second:
                log.warning("%s %s", _NOT_RECORDED, second)
        elif not apart(output.session.settings, record):
            log.warning("%s", _NOT_RECORDED)
        raise
    run.outcome, run.finished_at = "succeeded", _now()
    record(output)

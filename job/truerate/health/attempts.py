"""The latest attempt of each nightly command.

`runs` is a record by date, and begins once a date is planned. This also knows of a command that
failed sooner, and is read at once however long the history.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Literal, Self

from truerate.health.findings import Finding, Kind
from truerate.warehouse.output.output import Output
from truerate.warehouse.output.tables import UNDATED

Command = Literal["run", "score", "monitor"]
Step = Literal["score", "monitor"]


@dataclass
class Attempt:
    """It fills in its own record as it goes."""

    command: Command
    step: Step  # the last that it began
    day: date
    started_at: datetime
    names_version: bool = False  # it scores with `--model`, and not with the current version
    outcome: str = "unfinished"  # as it stays if the process is killed
    error: str | None = None

    def record(self, output: Output) -> Self:
        attempt = json.dumps(asdict(self), default=str)
        output.append("latest_attempts", UNDATED, [{"command": self.command, "attempt": attempt}])
        return self

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        day, started_at = (
            date.fromisoformat(fields["day"]),
            datetime.fromisoformat(fields["started_at"]),
        )
        return cls(**fields | {"day": day, "started_at": started_at})

    def as_finding(self) -> Finding:
        doing = f"Scoring {self.day}" if self.step == "score" else f"Monitoring on {self.day}"
        if self.outcome == "failed":
            message = f"{doing} failed. {self.error}"
        elif self.outcome == "stopped":
            message = f"{doing} was stopped before it finished. Run it again."
        else:
            message = (
                f"{doing} began at {self.started_at:%Y-%m-%d %H:%M} UTC and has not finished. It "
                "is still running, or it was killed, as happens when memory runs out."
            )
        return Finding(Kind.FAILED, message, key=f"{self.step} {self.day}")


def latest_attempts(output: Output) -> dict[Step, Attempt]:
    """Return the latest attempt that began each step."""
    rows = output.rows("latest_attempts", UNDATED, UNDATED)
    attempts = [Attempt.from_json(row["attempt"]) for row in rows] or list(_from_runs(output))
    latest: dict[Step, Attempt] = {}
    for attempt in sorted(attempts, key=lambda each: each.started_at):
        latest[attempt.step] = attempt
        if attempt.command == "run":
            latest["score"] = attempt
    return latest


def _from_runs(output: Output) -> Iterator[Attempt]:
    """Yield the last date's runs, for an output that only 0.1.0 has written."""
    day = output.last_date("runs")
    for run in output.rows("runs", day, day) if day else ():
        step, outcome = run["command"], {"outcome": run["outcome"], "error": run["error"]}
        yield Attempt(step, step, run["score_date"], run["started_at"], **outcome)


def failures(latest: dict[Step, Attempt], as_of: date) -> Iterator[Finding]:
    for step, attempt in latest.items():
        if attempt.step == step and attempt.outcome != "succeeded" and attempt.day <= as_of:
            yield attempt.as_finding()

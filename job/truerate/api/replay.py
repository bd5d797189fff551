"""The churn example's weekly runs, and what each one's verdict was."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from pydantic import TypeAdapter

from truerate.api import nights
from truerate.warehouse.faults import explained

FIRST_NIGHT, N_WEEKS = date(2025, 1, 6), 32  # Mondays, as in the example's schedule


@dataclass(frozen=True)
class Week:
    as_of: date
    findings: dict[str, str]  # messages, by kind


_WEEKS = TypeAdapter(list[Week])


def replay(folder: Path) -> list[Week]:
    """Run the weeks that have not been run yet, and return them all.

    A verdict is about its own night, and the output keeps no earlier one. So they go in a file.
    """
    path = folder / "verdicts.json"
    is_begun = path.exists() and (folder / "output").exists()
    weeks = _WEEKS.validate_json(path.read_bytes()) if is_begun else []
    for number in range(len(weeks), N_WEEKS):
        day = FIRST_NIGHT + timedelta(weeks=number)
        health = nights.run(folder, date=day, as_of=day).monitored.health
        weeks.append(Week(day, {each.kind.value: each.message for each in health.findings}))
        with explained(f"write to {folder}"):
            path.write_bytes(_WEEKS.dump_json(weeks, indent=2))
    return weeks


def first_with(kind: str, weeks: list[Week]) -> Week | None:
    return next((week for week in weeks if kind in week.findings), None)

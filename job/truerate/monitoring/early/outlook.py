"""What a night's events leave for the verdict to say: a row of `outlooks`."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Self

from truerate.warehouse.output.output import Output


@dataclass(frozen=True)
class Outlook:
    model_id: str  # of the latest date
    direction: str | None  # of the warning
    warning: str | None
    feed_fault: str | None
    notes: str  # one on each line

    @classmethod
    def latest(cls, output: Output, night: date) -> Self | None:
        """Return that of the last night up to this one."""
        if not (newest := output.last_date("outlooks")):
            return None
        rows = output.rows("outlooks", newest if newest <= night else None, min(newest, night))
        return cls(**{k: v for k, v in rows[-1].items() if k != "score_date"}) if rows else None

    def record(self, output: Output, night: date) -> None:
        output.replace("outlooks", night, [asdict(self)])

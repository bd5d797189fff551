"""The record of which version was made current, and when."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from secrets import token_hex

from pydantic import AwareDatetime, TypeAdapter

PROMOTIONS = "promotions"  # a folder beside the versions


@dataclass(frozen=True)
class Promotion:
    promoted_at: AwareDatetime
    version: str
    previous: str | None
    promoted_by: str  # the command: promote, import, train, calibrate or recalibrate

    def to_json(self) -> bytes:
        return _adapter().dump_json(self) + b"\n"

    @staticmethod
    def from_json(content: bytes) -> Promotion:
        return _adapter().validate_json(content)


def new_record_path(moment: datetime) -> str:
    """Each record has a file of its own, since S3 cannot append and two may be written at once."""
    return f"{PROMOTIONS}/{moment:%Y%m%dT%H%M%S.%f}-{token_hex(4)}.json"


@cache
def _adapter() -> TypeAdapter[Promotion]:
    return TypeAdapter(Promotion)

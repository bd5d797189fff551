"""Categories: finding a column's values among a model's levels."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa

from truerate.arrays import Column
from truerate.columns.values import Values, as_arrow, numbers
from truerate.settings import Level

UNSEEN, _SEVERAL = -1, -2


def as_level(value: object) -> Level:
    """Return a value as JSON can hold it. A whole number is an integer, however it was saved."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float | Decimal):
        return int(value) if float(value).is_integer() else float(value)
    return value if isinstance(value, bool | int) else str(value)


class Vocabulary:
    """Finds values among levels by what they mean: 30, 30.0 and '30' are one level."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._numbers = {v: code for code, v in enumerate(levels) if not isinstance(v, str)}
        self._codes: dict[object, float] = {None: np.nan}
        for code, level in enumerate(levels):
            for other in _spellings(level):
                self._codes[other] = code if self._codes.get(other, code) == code else _SEVERAL
        self._codes.update((level, code) for code, level in enumerate(levels))

    def code(self, value: object) -> float:
        """Return a level's position, NaN for a missing value, or `UNSEEN`."""
        if (code := self._codes.get(value)) is not None:
            return code
        if isinstance(value, float) and np.isnan(value):
            return np.nan
        if isinstance(value, str) and self._numbers:  # '007' is the level 7, but not the level '7'
            with suppress(ValueError):
                return self._numbers.get(int(value) if value.isdigit() else float(value), UNSEEN)
        return self._codes.get(float(value) if isinstance(value, Decimal) else str(value), UNSEEN)

    def codes(self, values: Values, *, unseen_code: float = np.nan) -> tuple[Column, int]:
        """Return the codes, with NaN for missing values, and how many were unseen."""
        array = as_arrow(values)
        if pa.types.is_nested(array.type):
            raise ValueError(f"its type is {array.type}")
        if pa.types.is_null(array.type):
            return numbers(array), 0
        encoded = array.dictionary_encode()
        table = np.array([*map(self.code, encoded.dictionary.to_pylist()), np.nan], np.float32)
        if _SEVERAL in table:
            value = encoded.dictionary[int(np.argmax(table == _SEVERAL))]
            raise ValueError(f"{value} could be any of several of its levels; give it as text")
        indices = encoded.indices
        if indices.null_count:
            indices = indices.cast(pa.int64()).fill_null(-1)
        codes: Column = table.take(indices.to_numpy())
        if UNSEEN not in table:
            return codes, 0
        unseen = codes == UNSEEN
        codes[unseen] = unseen_code
        return codes, int(np.count_nonzero(unseen))


def _spellings(level: Level) -> Iterator[object]:
    """Yield what a level becomes in a column of another type."""
    if isinstance(level, bool):
        yield from (str(level), str(level).lower(), str(level).upper(), str(int(level)))
    elif not isinstance(level, str):
        yield str(level)
        yield str(int(level)) if float(level).is_integer() else float(np.float32(level))
    elif level != level.strip():  # from a CSV file with spaces after its commas, or a char(n)
        yield level.strip()
    elif level.lower() in ("true", "false"):
        yield level.lower() == "true"
    elif not (level[:1] == "0" and level[1:2].isdigit()):  # '007' is a code, and not 7
        with suppress(ValueError):
            yield int(level) if level.lstrip("-").isdigit() else float(level)

"""What `--data` shows of a column that the model itself does not describe.

A manifest holds levels and deciles, and never a value that could point to one row.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.columns.categories import as_level
from truerate.columns.features import Form
from truerate.columns.values import is_number, is_text, numbers
from truerate.settings import Level

_FEWEST_REPEATS = 3
_COVERED = 0.9  # levels must cover this share of the rows, or the column is no category


def form_of(values: pa.Array | None) -> Form | None:
    if values is None or values.null_count == len(values) or values.type == pa.bool_():
        return None
    if is_text(values.type):
        return "text"
    if pa.types.is_timestamp(values.type):
        return "instant" if values.type.tz else "timestamp"
    if pa.types.is_date(values.type):
        return "date"
    if pa.types.is_integer(values.type) and not values.null_count:
        return "int64"
    if is_number(values.type):
        return "float32" if values.type == pa.float32() else "float64"
    return None


def levels_in(values: pa.Array | None) -> list[Level]:
    """Return the values that repeat, if nearly all rows have one of them."""
    counts = Counter(map(as_level, [] if values is None else values.drop_null().to_pylist()))
    levels = sorted(level for level, n in counts.items() if n >= _FEWEST_REPEATS)
    return levels if sum(counts[level] for level in levels) >= _COVERED * counts.total() else []


def values_like(values: pa.Array | None) -> list[Any]:
    """Return made-up values: deciles, times to the day, or text with only its shape kept."""
    form = form_of(values)
    if values is None or not form:
        return [True, False] if values is not None and values.type == pa.bool_() else []
    filled = values.drop_null()
    if form == "text":
        return sorted({_shape_of(text) for text in filled.slice(0, 20).to_pylist()})
    if form in ("date", "timestamp", "instant"):
        days = np.quantile(filled.to_numpy(False).astype("M8[D]").astype(int), [0.1, 0.5, 0.9])
        time = {"date": "", "timestamp": " 12:00:00", "instant": " 12:00:00Z"}[form]
        return [f"{day}{time}" for day in days.astype(int).astype("M8[D]")]
    finite = numbers(filled)[np.isfinite(numbers(filled))]
    deciles = np.linspace(0.1, 0.9, 9)
    return np.quantile(finite, deciles, method="lower").tolist() if len(finite) else []


def _shape_of(text: str) -> str:
    """
    >>> _shape_of("Jo@x.org, 2024-03-09")
    'aa@a.aaa, 2011-11-11'
    """
    blanked = re.sub(r"\d", "1", re.sub(r"[^\W\d]", "a", text[:200]))
    return blanked.replace("1111-11", "2011-11")  # so that a date is one that pandas can hold

"""Turn a column into the numbers that a model reads, as its library's DataFrame path would."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Column, Floats

type Values = pa.Array | pa.ChunkedArray | NDArray[Any]

# How spreadsheets, R, pandas and databases write a missing value as text.
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "\\N")
_FLOATS = (pa.float64(), pa.float32())


def is_text(type_: pa.DataType) -> bool:
    if pa.types.is_dictionary(type_):
        return is_text(type_.value_type)
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def is_number(type_: pa.DataType) -> bool:
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    return any(kind(type_) for kind in kinds) or pa.types.is_null(type_)


def as_arrow(values: Values) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values


def numbers(values: Values) -> Column:
    """Return floats with NaN for NULL, without a copy where there is none to make.

    Raises ValueError, with a sample, for values that are not numbers.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return values if values.dtype in (np.float64, np.float32) else values.astype(np.float64)
    array = as_arrow(values)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_decimal128(array.type):
        return _decimals(array)
    if array.type not in _FLOATS:
        if not is_number(array.type) and not is_text(array.type):
            raise ValueError(f"its type is {array.type}")
        through = array.cast(pa.string()) if pa.types.is_decimal(array.type) else array
        if is_text(array.type):
            through = _without_markers(array.cast(pa.string()))
        array = through.cast(pa.float64(), safe=False)
    floats: Column = array.to_numpy(zero_copy_only=False)
    return floats


def _without_markers(texts: pa.Array) -> pa.Array:
    """Turn `NA` and its kin into NULL."""
    import pyarrow.compute as pc  # it is slow to import, and a night does that while DuckDB starts

    return pc.if_else(pc.is_in(texts, pa.array(MISSING)), None, texts)


def _decimals(array: pa.Array) -> Floats:
    """Return each decimal's nearest float. Arrow's cast can land one step away, across a split."""
    words = np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset)
    low, high = words[0::2], words[1::2] + (words[0::2] < 0)
    if array.type.precision <= 15:  # both sides are exact, so the division rounds once
        floats: Floats = low / 10.0**array.type.scale
    else:
        wide = np.longdouble
        exact = (high.astype(wide) * wide(2**64) + low.astype(wide)) / wide(10**array.type.scale)
        slack = 4 * np.finfo(wide).eps
        floats = (exact * (1 - slack)).astype(np.float64)
        if len(close_calls := np.flatnonzero(floats != (exact * (1 + slack)).astype(np.float64))):
            floats[close_calls] = numbers(array.take(close_calls).cast(pa.string()))
    if array.null_count:
        floats[array.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return floats

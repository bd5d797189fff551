"""Take a caller's table as it is: Polars, pandas, Arrow, NumPy, or a path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from truerate.columns.features import Batch
from truerate.columns.values import Values
from truerate.errors import DataError
from truerate.settings import Settings


@dataclass(frozen=True)
class Columns:
    """A batch over a caller's own arrays, with no copy."""

    column_names: list[str]
    arrays: Sequence[Any]
    num_rows: int

    def column(self, position: int, /) -> Values:
        values = self.arrays[position]
        return values if isinstance(values, np.ndarray) else pa.array(values, from_pandas=True)

    def slice(self, offset: int, length: int, /) -> Columns:
        length = min(length, self.num_rows - offset)
        arrays = [getattr(each, "iloc", each)[offset : offset + length] for each in self.arrays]
        return Columns(self.column_names, arrays, length)


def as_batch(data: Any, columns: Sequence[str] | None = None) -> Batch:
    if isinstance(data, pa.Table | pa.RecordBatch):
        batch: Batch = data
        return batch
    if isinstance(data, np.ndarray):
        if data.ndim != 2 or columns is None or len(columns) != data.shape[1]:
            raise DataError("Features match by name. Give a 2-D array's names as columns=[...].")
        return Columns(list(columns), list(data.T), len(data))
    if hasattr(data, "get_columns"):  # Polars
        return as_batch(pa.table(data))
    if isinstance(data, Mapping):
        if len(lengths := {len(values) for values in data.values()}) != 1:
            raise DataError("Give columns that all have the same length.")
        return Columns(list(map(str, data)), list(data.values()), lengths.pop())
    if not hasattr(data, "iloc"):
        raise DataError(f"Give a Polars, pandas or Arrow table, and not a {type(data).__name__}.")
    arrays = [
        s.to_numpy() if isinstance(s.dtype, np.dtype) and s.dtype.kind in "fiub" else s
        for _, s in data.items()
    ]
    return Columns(list(map(str, data.columns)), arrays, len(data))


def as_rows(data: Any, settings: Settings) -> str | pa.Table:
    """Return `--data` as a location, from the caller's own folder, or as an Arrow table."""
    if isinstance(data, str | Path):
        return (
            str(data)
            if "://" in str(data) or data in settings.sources
            else str(Path(data).absolute())
        )
    batch = as_batch(data)
    return pa.table([batch.column(i) for i in range(len(batch.column_names))], batch.column_names)

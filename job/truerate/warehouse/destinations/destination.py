"""What every destination offers, and the pieces that they share."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from truerate.errors import DataError, WarehouseError
from truerate.warehouse.faults import Patience
from truerate.warehouse.location import is_on_s3
from truerate.warehouse.sql import own_parquet
from truerate.warehouse.stores.folders import open_folder


@dataclass(frozen=True)
class StagedFile:
    address: str
    n_rows: int
    n_bytes: int


@dataclass(frozen=True)
class Staged:
    """Finished Parquet files of one schema, on disk or on S3, that nobody can see yet."""

    files: tuple[StagedFile, ...]
    schema: pa.Schema
    scratch: Path  # a local folder for more of them
    patience: Patience
    version: str | None = None  # if given, they replace only the rows of this `model_version`

    def local(self, file: StagedFile) -> Path:
        parent, _, name = file.address.rpartition("/")
        return open_folder(parent, self.patience).get(name, self.scratch / "download.part")

    def select(self) -> str:
        addresses = [file.address for file in self.files]
        return f"from {own_parquet(*addresses)}"

    def batches(self) -> Iterator[pa.RecordBatch]:
        for file in self.files:
            with pq.ParquetFile(self.local(file), pre_buffer=False) as opened:
                for group in range(opened.num_row_groups):
                    yield from opened.read_row_group(group).cast(self.schema).to_batches()


class Destination(Protocol):
    """A place for the output tables. It raises its library's errors as `Fault`s."""

    folder: str | None  # where its files are, if it is made of files

    def column_type(self, type_: pa.DataType) -> pa.DataType:
        """Return the type in which it keeps values of this one."""

    def columns(self, table: str) -> dict[str, str] | None:
        """Return a table's columns in order, with numeric types as DuckDB names them.

        None means that nothing has the name. What has it, and is no table of this kind, has no
        columns.
        """

    def last_date(self, table: str) -> date | None: ...

    def create(self, table: str, day: date, schema: pa.Schema) -> None:
        """Make an empty table, and change none that exists. A folder keeps it under `day`."""

    def write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        """Replace a date's rows at one stroke: all, or those of these keys or this version."""

    def check_write(self, table: str, day: date, staged: Staged) -> bool:
        """Raise what `write` would, and change nothing. Tell if the right to write was checked."""

    def delete(self, table: str, day: date) -> None:
        """Remove a date's rows, if there are any."""

    def read(
        self,
        table: str,
        first: date | None,
        last: date | None,
        *,
        limit: int | None = None,
        needed: Sequence[str] = (),
    ) -> str | None:
        """Return a DuckDB query of these dates with `score_date` first, or None for no table.

        If `needed` names some columns, it may leave out the others.
        """


def parquet_writer(where: Any, schema: pa.Schema) -> pq.ParquetWriter:
    """Open a file as every destination wants it.

    It has no statistics: a reader that overlaps a re-run could apply the old file's to the new
    file's rows, and be silently wrong. Floats don't compress, and integers pack better by bits.
    """

    def columns(*kinds: Callable[[pa.DataType], bool]) -> list[str]:
        return [field.name for field in schema if any(kind(field.type) for kind in kinds)]

    numbers = columns(pa.types.is_floating, pa.types.is_signed_integer)
    return pq.ParquetWriter(
        where,
        schema,
        write_statistics=False,
        store_schema=False,
        use_dictionary=columns(pa.types.is_dictionary),
        column_encoding=dict.fromkeys(columns(pa.types.is_signed_integer), "DELTA_BINARY_PACKED"),
        compression={name: "none" if name in numbers else "snappy" for name in schema.names},
        write_batch_size=16_384,
    )


def plain(schema: pa.Schema) -> pa.Schema:
    """Return a schema as a reader of the file sees it: without dictionaries."""
    return pa.schema(
        (f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type) for f in schema
    )


def signed(type_: pa.DataType) -> pa.DataType:
    """Return a type for stores that have no unsigned integers."""
    if not pa.types.is_unsigned_integer(type_):
        return type_
    return pa.decimal128(20, 0) if type_ == pa.uint64() else pa.int64()


def new_columns(table: str, existing: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    """Return the columns to add to a table. Refuse a change of type, which readers would cast."""
    types = {name.lower(): type_ for name, type_ in existing.items()}
    changes = [
        f"{name} from {types[name.lower()]} to {type_}"
        for name, type_ in given.items()
        if types.get(name.lower(), type_) != type_
    ]
    if changes:
        raise DataError(
            f"This would change the type of a column of {table}: {', '.join(changes)}. "
            "Cast it to its earlier type in the features query, or write to a new output."
        )
    return [name for name in given if name.lower() not in types]


def check_writable(*addresses: str) -> bool:
    """Refuse local paths that cannot be written or made. Only a write would tell on S3."""
    if any(map(is_on_s3, addresses)):
        return False
    for path in map(Path, addresses):
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            raise WarehouseError(
                f"Cannot write in {nearest}. Give this user the right to, or choose another output."
            )
    return True

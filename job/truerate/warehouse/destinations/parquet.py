"""The default destination: `<table>/score_date=YYYY-MM-DD/*.parquet`, on disk or on S3.

A replaced date is one file, because one file can be swapped at a stroke and a folder cannot.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from hashlib import sha256
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from truerate.threads import each_in_order
from truerate.warehouse.destinations.destination import (
    Staged,
    check_writable,
    new_columns,
    parquet_writer,
)
from truerate.warehouse.faults import Passing, Rejected
from truerate.warehouse.location import is_on_s3
from truerate.warehouse.output.tables import SCORE_TABLES
from truerate.warehouse.session import Session
from truerate.warehouse.sources.listing import is_hidden
from truerate.warehouse.sql import own_parquet, parquet_files
from truerate.warehouse.stores import delta
from truerate.warehouse.stores.folders import STAGING, LocalFolder

if TYPE_CHECKING:
    from truerate.warehouse.stores.s3_mirror import S3Mirror

_DATED, _WHOLE, _EMPTY = "score_date=", "data.parquet", f"{0:016}.parquet"
# A whole date, or rows with one set of keys.
_OWN_FILE = re.compile(r"(data|[0-9a-f]{16})\.parquet")


class ParquetFolder:
    def __init__(self, session: Session, address: str) -> None:
        self._session, self.mirror = session, _mirror(session, address)
        session.on_close((held := ExitStack()).close)
        self._files = self.mirror or LocalFolder(address, held)
        self.folder: str | None = self._files.root

    def column_type(self, type_: pa.DataType) -> pa.DataType:
        return type_

    def columns(self, table: str) -> dict[str, str] | None:
        """Go by the last date's files."""
        names = self._files.names(table)
        visible = [name for name in names if not is_hidden(name)]
        if delta.LOG in names or not all(name.startswith(_DATED) for name in visible):
            return {}
        for folder in (f"{table}/{name}" for name in reversed(visible)):
            if files := [name for name in self._files.names(folder) if not is_hidden(name)]:
                if not all(map(_OWN_FILE.fullmatch, files)):
                    return {}
                select = self._select(table, [f"{folder}/{files[0]}"], limit=None)
                return dict(self._session.columns(select)) if select else None
        return None

    def last_date(self, table: str) -> date | None:
        days = (day for day in reversed(self._days(table)) if self._files_of(table, [day]))
        return next(map(date.fromisoformat, days), None)

    def create(self, table: str, day: date, schema: pa.Schema) -> None:
        """Write a file of no rows, since a glob that matches nothing is an error."""
        self._files.write(f"{table}/{_DATED}{day}/{_EMPTY}", _as_parquet(schema.empty_table()))

    def write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        folder = date_folder(table, day)
        if isinstance(rows, Staged):
            file = _one_file(rows)
            self._refuse_new_types(table, day, file, rows.version)
            self._files.put(f"{folder}/{_file_name(rows.version)}", file)
        elif rows.num_rows:
            name = _file_name(key and str(rows[key].to_pylist()))
            self._files.write(f"{folder}/{name}", _as_parquet(rows))
        elif not key:
            self._files.delete_file(whole_date_file(table, day))

    def check_write(self, table: str, day: date, staged: Staged) -> bool:
        self._refuse_new_types(table, day, staged.files[0].address, staged.version)
        root = self._files.root
        return check_writable(f"{root}/{STAGING}", f"{root}/{table}/{_DATED}{day}")

    def delete(self, table: str, day: date) -> None:
        folder = date_folder(table, day)
        for name in filter(_OWN_FILE.fullmatch, self._files.names(folder)):
            self._files.delete_file(f"{folder}/{name}")

    def read(
        self,
        table: str,
        first: date | None,
        last: date | None,
        *,
        limit: int | None = None,
        needed: Sequence[str] = (),
    ) -> str | None:
        if first and first == last:
            days = [str(first)]
        else:
            days = [d for d in self._days(table) if str(first or "") <= d <= str(last or date.max)]
        return self._select(table, self._files_of(table, days), limit)

    def _select(self, table: str, paths: list[str], limit: int | None) -> str | None:
        if self.mirror and table not in SCORE_TABLES:
            return dated_files(self.mirror.copies(paths), limit)
        files = self._addresses(paths)
        if not self.mirror:  # S3 itself refuses to mix two versions of an object
            self._session.enter(_passing_if_replaced(files))
        return dated_files(files, limit)

    def _addresses(self, paths: list[str]) -> list[str]:
        return [f"{self.folder}/{path}" for path in paths]

    def _days(self, table: str) -> list[str]:
        return [name[len(_DATED) :] for name in self._files.names(table) if name.startswith(_DATED)]

    def _files_of(self, table: str, days: list[str]) -> list[str]:
        folders = (date_folder(table, day) for day in days)
        paths = (f"{folder}/{name}" for folder in folders for name in self._files.names(folder))
        return [path for path in paths if path.endswith(".parquet")]

    def _refuse_new_types(self, table: str, day: date, file: str, version: str | None) -> None:
        """Compare with the latest other date and, only for a column that it lacks, with all."""

        def types(files: list[str]) -> dict[str, str]:
            rows = own_parquet(*files)
            return dict(self._session.columns(f"from {rows}")) if files else {}

        others, given = [other for other in self._days(table) if other != str(day)], types([file])
        same_day = self._files_of(table, [str(day)]) if version else []
        other_versions = [each for each in same_day if not each.endswith(_file_name(version))]
        for days in (others[-1:], others):
            files = self._addresses(self._files_of(table, days) + other_versions)
            if not new_columns(table, types(files), given):
                break


def _mirror(session: Session, address: str) -> S3Mirror | None:
    if not is_on_s3(address):
        return None
    session.allow_s3()  # which says so if the extra is missing
    from truerate.warehouse.stores.s3_mirror import S3Mirror

    return S3Mirror(address, session.patience, session.scratch / session.new_name())


def date_folder(table: str, day: date | str) -> str:
    return f"{table}/{_DATED}{day}"


def whole_date_file(table: str, day: date) -> str:
    return f"{date_folder(table, day)}/{_WHOLE}"


@contextmanager
def _passing_if_replaced(files: list[str]) -> Iterator[None]:
    """To a query, a file that another run replaces or deletes meanwhile looks damaged."""

    def versions() -> list[tuple[int, int]] | None:
        with suppress(FileNotFoundError):
            return [(each.st_ino, each.st_mtime_ns) for each in map(os.stat, files)]
        return None

    before = versions()
    try:
        yield
    except duckdb.Error, OSError, Rejected:
        if before is None or versions() != before:
            raise Passing("another run changed the table meanwhile.") from None
        raise


def dated_files(files: list[str], limit: int | None) -> str | None:
    """Return a query of files that each lie in their date's folder."""
    if not files:
        return None
    # Hive partitioning would also take a column from any `name=value` in the output's own path.
    rows = parquet_files(files, ", hive_partitioning = false, filename = 'truerate_file'")
    day = rf"regexp_extract(truerate_file, '{_DATED}([\d-]+)/[^/]*$', 1)::date as score_date"
    return f"select {day}, * exclude (truerate_file) from {rows}" + f" limit {limit}" * bool(limit)


def _file_name(keys: str | None) -> str:
    return f"{sha256(keys.encode()).hexdigest()[:16]}.parquet" if keys else _WHOLE


def _as_parquet(rows: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    with parquet_writer(content, rows.schema) as writer:
        writer.write_table(rows)
    return bytes(content.getvalue().to_pybytes())


def _one_file(staged: Staged) -> str:
    if len(staged.files) == 1:
        return str(staged.local(staged.files[0]))
    joined = staged.scratch / "joined.part"
    with parquet_writer(joined, staged.schema) as writer:
        each_in_order(writer.write_batch, staged.batches(), in_background=True)
    return str(joined)

"""Tables in a DuckDB file. It is attached for each operation, so that others can take its lock."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from uuid import uuid4

import pyarrow as pa

from truerate.warehouse.destinations.destination import Staged, check_writable, new_columns
from truerate.warehouse.session import Session
from truerate.warehouse.sql import between, literal, quote

_READABLE_BY_1X = "storage_version 'v1.0.0'"


class DuckDBFile:
    folder: str | None = None

    def __init__(self, session: Session, path: str) -> None:
        self._session, self._path = session, path

    def column_type(self, type_: pa.DataType) -> pa.DataType:
        return type_

    def columns(self, table: str) -> dict[str, str] | None:
        if not (kind := self._kind(table)):
            return None
        select = f"from {self._session.attach(self._path)}.{table}"
        return dict(self._session.columns(select)) if kind == "BASE TABLE" else {}

    def _kind(self, table: str) -> str | None:
        """Return what has this name in any letter case, if anything does: a table or a view."""
        if not Path(self._path).exists():
            return None
        found = self._session.rows(
            "select table_type from information_schema.tables where table_catalog = $database"
            " and table_schema = 'main' and lower(table_name) = $table",
            database=self._session.attach(self._path),
            table=table,
        )
        return found[0]["table_type"] if found else None

    def last_date(self, table: str) -> date | None:
        if not (rows := self.read(table, None, None)):
            return None
        last: date | None = self._session.rows(f"select max(score_date) as last from ({rows})")[0][
            "last"
        ]
        return last

    def create(self, table: str, day: date, schema: pa.Schema) -> None:
        self.write(table, day, schema.empty_table(), key=schema.names[0])  # no key, so no row goes

    def write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        session, db = self._session, self._session.db
        if not Path(self._path).exists():
            self._create_file()
        source = f"({rows.select()})" if isinstance(rows, Staged) else session.register(rows)
        new = f"select {literal(day)} as score_date, * from {source}"
        target, types = (
            f"{session.attach(self._path, 'read_write')}.{table}",
            dict(session.columns(new)),
        )
        db.begin()
        try:
            db.execute(f"create table if not exists {target} as {new} limit 0")
            for name in new_columns(table, dict(session.columns(f"from {target}")), types):
                db.execute(f"alter table {target} add column {quote(name)} {types[name]}")
            same_keys = f"and {key} in (select {key} from {source})" if key else ""
            if isinstance(rows, Staged) and rows.version:
                same_keys = f"and model_version = {literal(rows.version)}"
            db.execute(f"delete from {target} where score_date = {literal(day)} {same_keys}")
            db.execute(f"insert into {target} by name {new}")
        except BaseException:
            db.rollback()
            raise
        db.commit()

    def check_write(self, table: str, day: date, staged: Staged) -> bool:
        new_columns(table, self.columns(table) or {}, dict(self._session.columns(staged.select())))
        return check_writable(self._path, f"{self._path}.wal")

    def delete(self, table: str, day: date) -> None:
        with self._session.scope(f"read {table}"):  # which ends its read-only attachment
            exists = self._kind(table)
        if exists:
            target = f"{self._session.attach(self._path, 'read_write')}.{table}"
            self._session.db.execute(f"delete from {target} where score_date = {literal(day)}")

    def _create_file(self) -> None:
        """Make the file under another name, because one that is half made cannot be opened."""
        path = Path(self._path)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f".{uuid4().hex}.part")
        try:
            with self._session.scope(f"create {path}"):
                self._session.attach(str(unfinished), f"type duckdb, {_READABLE_BY_1X}")
            path.hardlink_to(unfinished)  # unlike a rename, it never replaces another run's file
        except FileExistsError:
            pass
        finally:
            unfinished.unlink(missing_ok=True)

    def read(
        self,
        table: str,
        first: date | None,
        last: date | None,
        *,
        limit: int | None = None,
        needed: Sequence[str] = (),
    ) -> str | None:
        if not self._kind(table):
            return None
        database = self._session.attach(self._path)
        select = f"select * from {database}.{table} where {between(first, last)}"
        return f"{select} limit {limit}" if limit else select

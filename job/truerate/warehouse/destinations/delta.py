"""One Delta table for each of ours, under a folder on disk or on S3."""

import json
import time
from collections.abc import Sequence
from datetime import date
from typing import Any
from uuid import uuid4

import pyarrow as pa

from truerate.warehouse.destinations.destination import (
    Staged,
    StagedFile,
    check_writable,
    new_columns,
    signed,
)
from truerate.warehouse.destinations.parquet import dated_files
from truerate.warehouse.location import is_on_s3
from truerate.warehouse.session import Session
from truerate.warehouse.sources.listing import is_hidden
from truerate.warehouse.sql import literals
from truerate.warehouse.stores.delta import LOG, DeltaStore
from truerate.warehouse.stores.folders import STAGING, open_folder


class DeltaFolder:
    def __init__(self, session: Session, address: str) -> None:
        self._files = open_folder(address, session.patience)
        self._store = DeltaStore(session.patience)
        self._deltalake, self._options = self._store.library, self._store.options(address)
        self.folder: str | None = self._files.root
        self._opened: dict[str, Any] = {}
        if is_on_s3(address):
            session.allow_s3()

    def column_type(self, type_: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(type_):
            return pa.timestamp("us", "UTC")
        return pa.string() if type_ == pa.uuid() else signed(type_)

    def columns(self, table: str) -> dict[str, str] | None:
        with self._store.classified():
            if opened := self._open(table):
                fields = json.loads(opened.schema().to_json())["fields"]
                return {field["name"]: str(field["type"]).upper() for field in fields}
        if all(map(is_hidden, self._files.names(table))):
            return None
        # Plain files, unless another run has created the table in the meantime.
        with self._store.classified():
            return self.columns(table) if self._open(table) else {}

    def last_date(self, table: str) -> date | None:
        with self._store.classified():
            opened = self._open(table)
            days = [partition["score_date"] for partition in opened.partitions()] if opened else []
        return date.fromisoformat(max(days)) if days else None

    def _open(self, table: str) -> Any:
        """Return the table as it is now. One that was open before reads only the newer commits."""
        if opened := self._opened.pop(table, None):
            opened.update_incremental()
        self._opened[table] = opened or self._store.open(f"{self.folder}/{table}")
        return self._opened[table]

    def _with_columns(
        self, table: str, columns: pa.Schema, partition_by: Sequence[str] = ("score_date",)
    ) -> Any:
        """Return the table, created or extended as these columns need."""
        dated = columns.insert(0, pa.field("score_date", pa.date32()))
        wanted = self._deltalake.Schema.from_arrow(dated)
        opened = self._open(table) or self._deltalake.DeltaTable.create(
            f"{self.folder}/{table}",
            wanted,
            mode="ignore",
            partition_by=list(partition_by),
            storage_options=self._options,
        )
        if added := new_columns(table, _types(opened.schema()), _types(wanted)):
            opened.alter.add_columns([field for field in wanted.fields if field.name in added])
        return opened

    def create(self, table: str, day: date, schema: pa.Schema) -> None:
        with self._store.classified():
            self._with_columns(table, schema)

    def write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        partition = {"score_date": str(day)}
        if isinstance(rows, Staged) and rows.version:
            partition["model_version"] = rows.version
        with self._store.classified():
            opened = self._with_columns(table, rows.schema, list(partition))
            if isinstance(rows, Staged):
                opened.create_write_transaction(
                    [self._add(table, partition, file, rows) for file in rows.files],
                    mode="overwrite",
                    schema=opened.schema(),
                    partition_by=list(partition),
                    partition_filters=[(name, "=", value) for name, value in partition.items()],
                )
                return
            dated = rows.add_column(0, "score_date", pa.array([day] * rows.num_rows, pa.date32()))
            same_keys = f" and {key} in ({literals(rows[key].to_pylist())})" if key else ""
            predicate = f"score_date = '{day}'{same_keys}"
            self._deltalake.write_deltalake(opened, dated, mode="overwrite", predicate=predicate)

    def check_write(self, table: str, day: date, staged: Staged) -> bool:
        with self._store.classified():
            if opened := self._open(table):
                wanted = self._deltalake.Schema.from_arrow(staged.schema)
                new_columns(table, _types(opened.schema()), _types(wanted))
        return check_writable(f"{self.folder}/{STAGING}", f"{self.folder}/{table}/{LOG}")

    def delete(self, table: str, day: date) -> None:
        """The files stay, for Delta's time travel, until the table is vacuumed."""
        with self._store.classified():
            if opened := self._open(table):
                opened.delete(f"score_date = '{day}'")

    def _add(self, table: str, partition: dict[str, str], file: StagedFile, staged: Staged) -> Any:
        """Put a staged file, as it is, where the table can take it."""
        path = f"score_date={partition['score_date']}/{uuid4().hex}.parquet"
        source = file.address if is_on_s3(self._files.root) else str(staged.local(file))
        self._files.put(f"{table}/{path}", source)
        return self._deltalake.transaction.AddAction(
            path,
            file.n_bytes,
            partition,
            modification_time=int(time.time() * 1000),
            data_change=True,
            stats=json.dumps({"numRecords": file.n_rows}),
        )

    def read(
        self,
        table: str,
        first: date | None,
        last: date | None,
        *,
        limit: int | None = None,
        needed: Sequence[str] = (),
    ) -> str | None:
        ends = [
            ("score_date", sign, str(end)) for sign, end in ((">=", first), ("<=", last)) if end
        ]
        with self._store.classified():
            opened = self._open(table)
            uris = opened.file_uris(file_pruning_predicate=ends or None) if opened else []
        # DuckDB reads the live files itself. Through an Arrow dataset it can deadlock on the GIL.
        files = [f"{self.folder}/{table}/{uri[uri.rindex('score_date=') :]}" for uri in uris]
        return dated_files(files, limit)


def _types(schema: Any) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema.fields}

"""Tables in PostgreSQL, in the first schema of the connection's search path."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from truerate.errors import DataError, SettingsError, WarehouseError
from truerate.warehouse.destinations.destination import Staged, new_columns, signed
from truerate.warehouse.session import Session
from truerate.warehouse.sql import between, literal, literals, quote
from truerate.warehouse.stores.postgres_types import Download
from truerate.warehouse.stores.servers import Server, Transaction

LONGEST_NAME = 63  # bytes; PostgreSQL cuts a longer one short without an error
ALTER_WAIT = "2s"  # while a change of columns waits for one reader, all other readers wait for it

_IN_DUCKDB = {"numeric": "DECIMAL(38,0)", "double precision": "DOUBLE"}


class Postgres:
    folder: str | None = None

    def __init__(self, session: Session, uri: str) -> None:
        self._session = session
        self._server = Server(uri, timeout_seconds=session.patience.timeout_seconds)
        session.on_close(self._server.close)

    def column_type(self, type_: pa.DataType) -> pa.DataType:
        return signed(type_)

    def columns(self, table: str) -> dict[str, str] | None:
        found = self._server.transaction(lambda transaction: _Table.find(transaction, table))
        if found.types is None:
            return None
        return {name: _IN_DUCKDB.get(type_, type_) for name, type_ in found.types.items()}

    def last_date(self, table: str) -> date | None:
        def last(transaction: Transaction) -> date | None:
            found = _Table.find(transaction, table)
            return (
                transaction.rows(f"select max(score_date) from {found}")[0][0]
                if found.types
                else None
            )

        return self._server.transaction(last)

    def create(self, table: str, day: date, schema: pa.Schema) -> None:
        self._server.transaction(lambda transaction: _fit(transaction, table, _dated(schema)))

    def write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        schema = _dated(rows.schema)
        batches = rows.batches() if isinstance(rows, Staged) else rows.to_batches()
        dated = (pa.record_batch([pa.repeat(day, len(b)), *b.columns], schema) for b in batches)
        old_rows = f"score_date = {literal(day)}"
        if key and isinstance(rows, pa.Table):
            old_rows += f" and {key} in ({literals(rows[key].to_pylist())})"
        if isinstance(rows, Staged) and rows.version:
            old_rows += f" and model_version = {literal(rows.version)}"

        def replace(transaction: Transaction) -> None:
            _lock(transaction, f"{table} {day}")
            transaction.execute(f"delete from {target} where {old_rows}")
            transaction.ingest(table, schema, dated, mode="append", db_schema_name=target.schema)

        # In two transactions, so that readers wait only for new columns and never for the rows.
        target = self._server.transaction(lambda transaction: _fit(transaction, table, schema))
        self._server.transaction(replace)

    def check_write(self, table: str, day: date, staged: Staged) -> bool:
        def check(transaction: Transaction) -> None:
            given, found = (
                _types(transaction, _dated(staged.schema)),
                _Table.find(transaction, table),
            )
            new_columns(table, found.types or {}, given)
            if found.types is None:
                rights = [f"has_schema_privilege({literal(found.schema)}, 'create')"]
            else:
                name = literal(str(found))
                rights = [f"has_table_privilege({name}, '{to}')" for to in ("insert", "delete")]
            if not transaction.rows(f"select {' and '.join(rights)}")[0][0]:
                raise WarehouseError(
                    f"This user may not write {found}. Grant create on the schema, and insert and "
                    "delete on its tables."
                )

        self._server.transaction(check)
        return True

    def delete(self, table: str, day: date) -> None:
        def delete(transaction: Transaction) -> None:
            if (found := _Table.find(transaction, table)).types:
                _lock(transaction, f"{table} {day}")
                transaction.execute(f"delete from {found} where score_date = {literal(day)}")

        self._server.transaction(delete)

    def read(
        self,
        table: str,
        first: date | None,
        last: date | None,
        *,
        limit: int | None = None,
        needed: Sequence[str] = (),
    ) -> str | None:
        path = self._session.new_file()

        def download(transaction: Transaction) -> Download | None:
            if not (found := _Table.find(transaction, table)).types:
                return None
            select = f"select {quote(*needed) or '*'} from {found} where {between(first, last)}"
            return Download.of(transaction, f"{select} limit {limit or 'all'}", path)

        rows = self._server.transaction(download)
        return rows.select(self._session, is_id=lambda _: True) if rows else None


@dataclass(frozen=True)
class _Table:
    """A name in one schema. Unqualified, it would also find a namesake further along the path."""

    schema: str
    name: str
    types: dict[str, str] | None  # None if nothing has the name, and empty for a view or the like

    def __str__(self) -> str:
        return f"{quote(self.schema)}.{self.name}"

    @staticmethod
    def find(transaction: Transaction, name: str, schema: str = "current_schema()") -> _Table:
        rows = transaction.rows(f"""
            select schema::text, relkind::text, attname::text, format_type(atttypid, atttypmod)
            from (select {schema} as schema) as own
            left join pg_class on pg_class.oid = to_regclass(quote_ident(schema) || '.{name}')
            left join pg_attribute on attrelid = pg_class.oid and attnum > 0 and not attisdropped
            order by attnum
        """)
        own_schema, kind, *_ = rows[0]
        if own_schema is None:
            raise SettingsError("No schema in the output's search_path exists. Create the first.")
        is_table = kind in ("r", "p")  # plain or partitioned
        types = {column: type_ for *_, column, type_ in rows if is_table}
        return _Table(own_schema, name, types if kind else None)


def _dated(schema: pa.Schema) -> pa.Schema:
    if long := [name for name in schema.names if len(name.encode()) > LONGEST_NAME]:
        raise DataError(f"The column name {long[0]} is too long for PostgreSQL. Shorten it.")
    return schema.insert(0, pa.field("score_date", pa.date32()))


def _lock(transaction: Transaction, name: str) -> None:
    """Wait for other writers of the same thing. Without this, both runs' rows would land."""
    transaction.rows(
        f"select pg_advisory_xact_lock(hashtext(current_schema() || {literal(name)}))::text"
    )


def _types(transaction: Transaction, schema: pa.Schema) -> dict[str, str]:
    """Return the types that ADBC would choose. It copies bytes without converting them."""
    transaction.ingest("truerate_new", schema, [], temporary=True)
    given = _Table.find(transaction, "truerate_new", "'pg_temp'::name").types or {}
    transaction.execute("drop table pg_temp.truerate_new")
    return given


def _fit(transaction: Transaction, name: str, schema: pa.Schema) -> _Table:
    """Return the table, created or extended as these columns need."""
    given, table = _types(transaction, schema), _Table.find(transaction, name)
    if not new_columns(name, table.types or {}, given):
        return table
    _lock(transaction, name)
    table = _Table.find(transaction, name)  # another writer may have been first
    added = [f"{quote(each)} {given[each]}" for each in new_columns(name, table.types or {}, given)]
    transaction.execute(f"set local lock_timeout = '{ALTER_WAIT}'")
    if table.types is None:
        transaction.execute(f"create table {table} ({', '.join(added)})")
        transaction.execute(f"create index on {table} (score_date)")
    elif added:
        transaction.execute(f"alter table {table} add {', add '.join(added)}")
    return table

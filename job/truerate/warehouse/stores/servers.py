"""Warehouses that answer through ADBC: PostgreSQL, and any other that has a driver."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from truerate.errors import import_extra
from truerate.warehouse.faults import Passing, Rejected
from truerate.warehouse.waits import Watchdog

CONNECT_SECONDS = 10

# SQLSTATE classes that no retry mends: unsupported, cardinality, data, constraint, login, no such
# database or schema, syntax or privilege, limit, and an error that a function raised.
_WRONG_SQLSTATES = ("0A", "21", "22", "23", "28", "3D", "3F", "42", "54", "P0")
_WRONG_STATUSES = ("NOT_IMPLEMENTED", "NOT_FOUND", "UNAUTHENTICATED", "UNAUTHORIZED")
# While it connects, libpq gives no SQLSTATE. Its words are all that there is to go by.
_WRONG_LOGIN = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|connect: invalid|URI"
)
_ECHO = re.compile(r"\s*(\nLINE \d|\nQUERY:|\bQuery was:)")


class Transaction:
    """A cursor, each of whose answers counts as progress."""

    def __init__(self, cursor: Any, watchdog: Watchdog, *, is_postgres: bool) -> None:
        self._cursor, self._watchdog, self.is_postgres = cursor, watchdog, is_postgres

    def execute(self, statements: str) -> None:
        self._watchdog.progress()
        self._cursor.executescript(statements)

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        self._watchdog.progress()
        self._cursor.execute(select)
        return list(self._cursor.fetchall())

    def describe(self, select: str) -> pa.Schema:
        """Return a query's columns, without running it."""
        self._watchdog.progress()
        return self._cursor.adbc_execute_schema(select)

    def download(self, select: str, path: Path) -> None:
        """Keep a query's rows in a Parquet file.

        A stream could be read only once and not retried, and would hold the server while we score.
        """
        self._watchdog.progress()
        self._cursor.execute(select)
        reader = self._cursor.fetch_record_batch()
        stored = pa.schema((f.name, getattr(f.type, "storage_type", f.type)) for f in reader.schema)
        options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with pq.ParquetWriter(path, stored, **options) as writer:
            for batch in self._counted(reader):
                arrays = [getattr(column, "storage", column) for column in batch.columns]
                writer.write_batch(pa.record_batch(arrays, stored), row_group_size=122_880)

    def ingest(
        self, table: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], **options: Any
    ) -> None:
        self._watchdog.progress()
        reader = pa.RecordBatchReader.from_batches(schema, self._counted(batches))
        self._cursor.adbc_ingest(table, reader, **options)

    def _counted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self._watchdog.progress()
            yield batch


class Server:
    """A connection that is made when it is first needed, and again after any failure.

    Nothing is left on it between transactions, because a pooler such as PgBouncer may give each
    of them to another backend.
    """

    def __init__(
        self,
        uri: str,
        *,
        timeout_seconds: float,
        driver: str | None = None,
        options: Mapping[str, str] | None = None,
    ) -> None:
        self._uri, self._driver, self._options = uri, driver, dict(options or {})
        self._timeout_seconds = timeout_seconds
        self._manager = import_extra("adbc_driver_manager", extra="postgres")
        module = "adbc_driver_manager.dbapi" if driver else "adbc_driver_postgresql.dbapi"
        self._dbapi = import_extra(module, extra="postgres")
        self._idle: _Connection | None = None

    def close(self) -> None:
        if idle := self._idle:
            self._idle = None
            idle.close()

    def transaction[Result](self, work: Callable[[Transaction], Result]) -> Result:
        """Do some work and commit it, or fail once the server has been silent for too long."""
        connection, self._idle = self._idle or _Connection(self._connect), None
        watchdog = Watchdog(self._timeout_seconds)

        def transact() -> Result:
            with self._classified(), connection.cursor() as cursor:
                transaction = Transaction(cursor, watchdog, is_postgres=connection.is_postgres)
                if connection.is_postgres:
                    transaction.execute("begin")
                result = work(transaction)
                if connection.is_postgres:
                    transaction.execute("commit")
                return result

        try:
            result = watchdog.run(transact)
        except BaseException:
            threading.Thread(target=connection.cancel, daemon=True).start()
            raise
        self._idle = connection
        return result

    def _connect(self) -> Any:
        if self._driver:
            options = {"uri": self._uri, **self._options}
            return self._dbapi.connect(driver=self._driver, db_kwargs=options, autocommit=True)
        uri = self._uri
        if "connect_timeout" not in uri:  # so that the next of several hosts gets its turn
            uri += f"{'&' if '?' in uri else '?'}connect_timeout={CONNECT_SECONDS}"
        return self._dbapi.connect(uri, self._options, autocommit=True)

    @contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except self._manager.Error as error:
            cause = _ECHO.split(str(error))[0].strip()
            if sqlstate := getattr(error, "sqlstate", None):
                is_wrong = sqlstate.startswith(_WRONG_SQLSTATES)
            else:
                is_wrong = error.status_code.name in _WRONG_STATUSES or _WRONG_LOGIN.search(cause)
            raise (Rejected if is_wrong else Passing)(cause) from None


class _Connection:
    """A driver's connection, which another thread may cancel while it is in use."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect, self._lock = connect, threading.Lock()
        self._opened: Any = None
        self.is_postgres = False

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        """Yield a cursor. After a failure the connection is closed, which rolls back."""
        try:
            if not self._opened:
                self._opened = self._connect()
                self.is_postgres = self._opened.adbc_get_info().get("vendor_name") == "PostgreSQL"
            with self._opened.cursor() as cursor:
                yield cursor
        except BaseException:
            self.close()
            raise

    def cancel(self) -> None:
        """Ask the server to stop a statement that nobody waits for any more."""
        with self._lock, suppress(Exception):  # the driver may not be able to, and no one is told
            if self._opened:
                self._opened.adbc_cancel()

    def close(self) -> None:
        with self._lock:
            opened, self._opened = self._opened, None
        if opened:
            opened.close()

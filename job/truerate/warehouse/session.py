"""One command's DuckDB connection, with its temporary folder, its retries and its secrets.

Work happens in *scopes*. What is defined, attached or opened in a scope ends with it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa

from truerate.errors import DataError, import_extra
from truerate.settings import Settings
from truerate.warehouse.duckdb_faults import OutOfMemory, classified
from truerate.warehouse.faults import Fault, Patience, explained
from truerate.warehouse.location import Location
from truerate.warehouse.memory import Budget
from truerate.warehouse.sql import literal, quote
from truerate.warehouse.stores.scratch import scratch_folder

Row = dict[str, Any]

log = logging.getLogger(__name__)

# DuckDB caches and reads ahead by default, which would make memory grow with the input.
_HOLD_FEW_ROWS = """
    set enable_external_file_cache = false;
    set disable_parquet_prefetching = true;
    set read_ahead_depth = 0;
"""


@dataclass
class _S3Access:
    """Shared by a session and its isolated copies."""

    reader: Any = None  # made on first use, since boto3 is optional and slow to import


class Session:
    """What a command reads and writes through. Make one with `open_session`."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings, self.scratch = settings, scratch
        self.patience, self.secrets = Patience.of(settings), settings.secrets()
        self.kept: dict[object, Any] = {}  # what was learnt of sources, for every date to use
        self._budget = Budget(settings)
        self.threads = self._budget.threads
        self._scopes, self._numbers = [ExitStack()], count()
        self._s3, self.is_isolated = _S3Access(), False
        self._connect()

    def _connect(self) -> None:
        config: dict[str, Any] = {
            "threads": self._budget.duckdb_threads,
            "memory_limit": self._budget.memory_limit,
            "temp_directory": str(self.scratch / self.new_name()),
            "python_enable_replacements": False,
        }
        with self.explaining("start DuckDB"):
            self.db = duckdb.connect(config=config)
            self.afterwards(self.db.close)
            self.db.execute(_HOLD_FEW_ROWS)
            self.db.execute(
                "set enable_progress_bar = false;"
                f"set timezone = {literal(self.settings.timezone)};"
                f"set file_search_path = {literal(str(self.settings.folder))}"
            )
        self._attached: dict[str, str] = {}
        if self._s3.reader:
            self.allow_s3()

    def isolated(self) -> Self:
        """Return this session on a new database, which is thrown away when the scope ends.

        Whatever a user's statements set or create there, our own queries never see it.
        """
        other = copy(self)
        other.is_isolated = True
        other._connect()
        return other

    def close(self) -> None:
        self._scopes[0].close()

    def locate(self, written: str, *, setting: str) -> Location:
        self.secrets.add_setting(written)
        return Location.parse(written, folder=self.settings.folder, setting=setting)

    @contextmanager
    def scope(self, doing: str) -> Iterator[None]:
        """Explain any failure, and afterwards let go of the files and tables opened meanwhile."""
        # Letting go happens inside `explaining`, so its errors are explained too. The S3 reader is
        # reset last, once `explaining` has read its fault.
        with ExitStack() as last, self.explaining(doing), ExitStack() as stack:
            last.callback(lambda: self._s3.reader and self._s3.reader.invalidate_cache())
            self._scopes.append(stack)
            stack.callback(self._scopes.pop)
            yield

    @contextmanager
    def explaining(self, doing: str) -> Iterator[None]:
        """Turn a library's error into a fault that says what was being done."""
        with explained(doing, self.secrets), classified():
            try:
                yield
            except duckdb.Error, OSError, Fault:
                if self._s3.reader and self._s3.reader.fault:  # DuckDB passes on only its text
                    raise self._s3.reader.fault from None
                raise

    def afterwards(self, action: Callable[[], object]) -> None:
        """Do this when the current scope ends."""
        self._scopes[-1].callback(action)

    def on_close(self, action: Callable[[], object]) -> None:
        """Do this when the whole session ends."""
        self._scopes[0].callback(action)

    def enter[Result](self, context: AbstractContextManager[Result]) -> Result:
        """Stay in this context until the current scope ends."""
        return self._scopes[-1].enter_context(context)

    def retrying[Result](self, action: Callable[[], Result], doing: str) -> Result:
        """Do something that is safe to repeat, each try in a scope of its own."""

        def attempt() -> Result:
            with self.scope(doing):
                return action()

        return self.patience.retrying(lambda: self._with_memory(attempt), doing, self.secrets)

    def _with_memory[Result](self, attempt: Callable[[], Result]) -> Result:
        try:
            return attempt()
        except OutOfMemory:
            if not self._budget.grow():
                raise
        log.info("The query needs more memory, and gets up to %s.", self._budget.memory_limit)
        self.db.execute(f"set memory_limit = {literal(self._budget.memory_limit)}")
        return attempt()

    def set(self, name: str, value: int | bool | str) -> None:
        """Change one of DuckDB's settings for this scope."""
        ((before,),) = self.db.execute(f"select current_setting({literal(name)})").fetchall()
        self.db.execute(f"set {name} = {literal(str(value))}")
        self.afterwards(lambda: self.db.execute(f"set {name} = {literal(str(before))}"))

    def new_name(self) -> str:
        return f"truerate_{next(self._numbers)}"

    def new_file(self) -> Path:
        """Return a path for a temporary file, which is deleted when the current scope ends."""
        path = self.scratch / f"{self.new_name()}.parquet"
        self.afterwards(lambda: path.unlink(missing_ok=True))
        return path

    def define(self, name: str, select: str, *, stored: bool = False) -> None:
        """Name a query for this scope: as a view or, if `stored`, as a table of its rows."""
        kind = "table" if stored else "view"
        self.db.execute(f"create or replace temp {kind} {quote(name)} as {select}")
        self.afterwards(lambda: self.db.execute(f"drop {kind} if exists temp.{quote(name)}"))

    def register(self, data: object) -> str:
        """Return a name, for this scope, for Arrow data."""
        name = self.new_name()
        self.db.register(name, data)
        self.afterwards(lambda: self.db.unregister(name))
        return name

    def attach(self, path: str, options: str = "read_only") -> str:
        """Return a name, for this scope, for a DuckDB file. Its lock lasts no longer."""
        if path not in self._attached:
            if Path(path).exists() and not _is_duckdb_file(Path(path)):
                raise DataError(f"{path} is not a DuckDB file. Check the path.")
            name = self.new_name()
            self.db.execute(f"attach {literal(path)} as {name} ({options})")
            self._attached[path] = name
            self.afterwards(lambda: self.db.execute(f"detach {self._attached.pop(path)}"))
        return self._attached[path]

    def allow_s3(self) -> None:
        if not self._s3.reader:
            s3 = import_extra("truerate.warehouse.stores.s3", extra="s3")
            self._s3.reader = s3.S3Reader(self.patience)
        if not self.db.filesystem_is_registered("s3"):
            self.db.register_filesystem(self._s3.reader)
            self.db.execute("set disable_parquet_prefetching = false")  # it saves requests

    def columns(self, select: str) -> list[tuple[str, str]]:
        """Return the names and DuckDB types that a query gives."""
        relation = self.db.sql(select)
        return list(zip(relation.columns, map(str, relation.types), strict=True))

    def rows(self, select: str, **parameters: object) -> list[Row]:
        result = self.db.execute(select, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def table(self, select: str) -> pa.Table:
        return self.db.sql(select).to_arrow_table()

    def stream(self, select: str, n_rows: int = 65_536) -> pa.RecordBatchReader:
        """Return a query's rows in batches. Until they end, or the scope does, no other can run."""
        reader = self.db.sql(select).to_arrow_reader(n_rows)
        self.afterwards(reader.close)
        return reader


def _is_duckdb_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


@contextmanager
def open_session(settings: Settings) -> Iterator[Session]:
    with ExitStack() as stack:
        with explained("make a temporary folder"):
            session = Session(settings, stack.enter_context(scratch_folder()))
        stack.callback(session.close)
        with session.scope("open the data"):
            yield session

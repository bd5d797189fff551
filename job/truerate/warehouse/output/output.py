"""The output tables, wherever they live."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, assert_never

import pyarrow as pa

from truerate.errors import TruerateError
from truerate.settings import Settings
from truerate.warehouse.destinations.destination import Destination, Staged
from truerate.warehouse.destinations.parquet import ParquetFolder, date_folder, whole_date_file
from truerate.warehouse.location import Kind, Location, is_on_s3
from truerate.warehouse.output.tables import IN_ALL_SCORES, OWNER, SCHEMAS, as_table
from truerate.warehouse.session import Row, Session, open_session
from truerate.warehouse.sql import literal, own_parquet, quote
from truerate.warehouse.stores.folders import STAGING
from truerate.warehouse.stores.scratch import scratch_folder
from truerate.warehouse.waits import CLEAN_UP_SECONDS, Watchdog


class Stamp(NamedTuple):
    run_id: str
    model_version: str


class Output:
    """A destination's operations, retried after passing faults."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.location = session.locate(session.settings.output, setting="output")
        self.destination = _destination(session, self.location)
        self._mirror = (
            self.destination.mirror if isinstance(self.destination, ParquetFolder) else None
        )
        self._columns: dict[str, dict[str, str] | None] = {}
        self._filled: set[str] = set()

    def staging(self) -> AbstractContextManager[Path]:
        """Open a folder for unfinished scores, from which the destination can take them cheaply."""
        folder = self.destination.folder
        return scratch_folder(Path(folder, STAGING) if folder and not is_on_s3(folder) else None)

    def publish(self, table: str, day: date, staged: Staged) -> None:
        """Replace one date of a table with staged files, whole or not at all.

        If they have a `version`, other versions' rows stay.
        """
        self._write(table, day, staged, None)

    def check_publish(self, table: str, day: date, staged: Staged) -> bool:
        """Raise what `publish` would, and change nothing. Tell if the right to was checked."""
        check = partial(self.destination.check_write, table, day, staged)
        return self.session.retrying(check, f"check {table}")

    def delete(self, table: str, day: date) -> None:
        """Remove a date's rows from a table, if it has any."""
        self._columns.pop(table, None)
        delete = partial(self.destination.delete, table, day)
        self.session.retrying(delete, f"delete {table} for {day}")

    def replace(self, table: str, day: date, rows: pa.Table | Iterable[Mapping[str, Any]]) -> None:
        self._write(table, day, as_table(table, rows), None)

    def append(self, table: str, day: date, rows: Iterable[Mapping[str, Any]]) -> None:
        """Add rows. The first column is their key: to append the same keys again updates them."""
        self._write(table, day, as_table(table, rows), SCHEMAS[table].names[0])

    def _write(self, table: str, day: date, rows: Staged | pa.Table, key: str | None) -> None:
        self._columns.pop(table, None)
        if isinstance(rows, Staged) or rows.num_rows:
            self._filled.add(table)
        self.session.retrying(
            lambda: self.destination.write(table, day, rows, key), f"write {table} for {day}"
        )

    def create_missing(self, day: date) -> None:
        """Create, empty, each table that has had no rows yet, so that any query can name it.

        The owner's table is left out, since its absence spares an unnamed project a read.
        """
        for table, schema in SCHEMAS.items():
            if table not in (OWNER, *self._filled) and self.columns(table) is None:
                del self._columns[table]
                create = partial(self.destination.create, table, day, schema)
                self.session.retrying(create, f"create {table}")

    def columns(self, table: str) -> dict[str, str] | None:
        """Return a table's columns and their types, or None if nothing has that name."""
        if table not in self._columns:
            self._columns[table] = self.session.retrying(
                lambda: self.destination.columns(table), f"read {table}"
            )
        return self._columns[table]

    def last_date(self, table: str) -> date | None:
        return self.session.retrying(lambda: self.destination.last_date(table), f"read {table}")

    def read(
        self,
        table: str,
        first: date | None = None,
        last: date | None = None,
        *,
        needed: Sequence[str] = (),
    ) -> str | None:
        """Return a query of a table's dates, for this scope, or None if it has no such rows."""
        with self.session.explaining(f"read {table}"):
            return self.destination.read(table, first, last, needed=needed)

    def read_or_empty(self, table: str, first: date | None = None, last: date | None = None) -> str:
        if select := self.read(table, first, last):
            return select
        schema = SCHEMAS.get(table, IN_ALL_SCORES)
        return (
            f"select null::date as score_date, * from {self.session.register(schema.empty_table())}"
        )

    def rows(
        self, table: str, first: date | None = None, last: date | None = None, columns: str = "*"
    ) -> list[Row]:
        def read() -> list[Row]:
            if not (select := self.read(table, first, last)):
                return []
            return self.session.rows(f"select {columns} from ({select}) order by 1")

        return self.session.retrying(read, f"read {table}")

    def table(self, table: str, day: date) -> pa.Table:
        """Return one date's rows, as `replace` takes them."""

        def read() -> pa.Table:
            return as_table(table, self.session.table(self.read_or_empty(table, day, day)))

        return self.session.retrying(read, f"read {table}")

    def snapshot(self, table: str, *, first: date, columns: Sequence[str]) -> str | None:
        """Copy some columns from `first` on to a scratch file, and return a query of it.

        It lasts for this scope, holds no lock, and stays the same when the table is written.
        """
        path = str(self.session.new_file())

        def copy() -> str | None:
            if not (select := self.read(table, first, needed=columns)):
                return None
            rows = f"select {quote(*columns)} from ({select})"
            self.session.db.execute(f"copy ({rows}) to {literal(path)}")
            return f"from {own_parquet(path)}"

        return self.session.retrying(copy, f"read {table}")

    def attempted(self, first: date | None = None, last: date | None = None) -> list[date]:
        """Return the dates on which a run got as far as publishing. That is cheap to know."""
        days = self.rows("run_details", first, last, "distinct score_date")
        return [row["score_date"] for row in days]

    def was_running_before(self, day: date) -> bool:
        """Tell whether the job has scored this date, or any in the quarter before it."""
        return bool(self.attempted(day - timedelta(100), day))

    def versions(self, first: date, last: date) -> dict[date, str]:
        """Return the version that scored each date that has scores."""
        days = [first] if first == last else self.attempted(first, last)
        return {day: stamp.model_version for day in days if (stamp := self.stamp(day))}

    def stamp(self, day: date) -> Stamp | None:
        """Return the run and the version whose scores stand for a date."""

        def find() -> bytes:
            row = self.first_row("scores", day)
            return json.dumps(row and [row["run_id"], row["model_version"]]).encode()

        def recall() -> bytes:
            mirror = self._mirror
            return mirror.remembered(whole_date_file("scores", day), find) if mirror else find()

        found = json.loads(self.session.retrying(recall, "read scores"))
        return Stamp(*found) if found else None

    def look_again(self, table: str, day: date | None = None) -> None:
        """Have the next read show what another run wrote just now. On S3 it otherwise may not."""
        if self._mirror:
            look = partial(self._mirror.look_again, date_folder(table, day) if day else table)
            self.session.retrying(look, f"read {table}")

    def save_cache(self) -> None:
        """On S3, spare the next night from fetching each small file that this one has read."""
        if self._mirror:
            with self.session.explaining("save the cache"):
                self._mirror.save()

    def pruned(self, first: date, last: date, *, scored: Collection[date]) -> set[date]:
        """Return the dates that were published once, and are not among the `scored` ones now."""
        if not (gone := set(self.attempted(first, last)) - set(scored)):
            return set()
        runs = self.rows("runs", min(gone), max(gone), "score_date, command, outcome")
        published = [r for r in runs if (r["command"], r["outcome"]) == ("score", "succeeded")]
        monitored = self.rows("monitoring", min(gone), max(gone), "distinct score_date")
        return gone & {row["score_date"] for row in published + monitored}

    def shadowed(self, first: date, last: date) -> set[tuple[date, str]]:
        """Return each date and version that has shadow scores."""
        columns = "score_date", "model_version"

        def read() -> list[Row]:
            select = self.read("shadow_scores", first, last, needed=columns)
            return (
                self.session.rows(f"select distinct {quote(*columns)} from ({select})")
                if select
                else []
            )

        rows = self.session.retrying(read, "read shadow_scores")
        return {(row["score_date"], row["model_version"]) for row in rows}

    def first_row(self, table: str, day: date) -> Row | None:
        """Return any one row of a date, without reading the rest."""

        def first() -> Row | None:
            select = self.destination.read(table, day, day, limit=1)
            return next(iter(self.session.rows(select)), None) if select else None

        return self.session.retrying(first, f"read {table}")


def apart[Result](settings: Settings, action: Callable[[Output], Result]) -> Result | None:
    """Try something once and briefly, on a new session. Return None if the output fails.

    It is for cleaning up after a failure: the command's own session may be interrupted, or stuck on
    its server.
    """

    def attempt() -> Result:
        with open_session(settings.model_copy(update={"retries": 0})) as session:
            return action(Output(session))

    try:
        return Watchdog(CLEAN_UP_SECONDS).run(attempt)
    except OSError, TruerateError:
        return None


def _destination(session: Session, location: Location) -> Destination:
    if location.kind is Kind.POSTGRES:
        from truerate.warehouse.destinations.postgres import Postgres

        return Postgres(session, location.address)
    if location.kind is Kind.DELTA:
        from truerate.warehouse.destinations.delta import DeltaFolder

        return DeltaFolder(session, location.address)
    if location.kind is Kind.DUCKDB:
        from truerate.warehouse.destinations.duckdb_file import DuckDBFile

        return DuckDBFile(session, location.address)
    if location.kind is Kind.FILES:
        return ParquetFolder(session, location.address)
    assert_never(location.kind)

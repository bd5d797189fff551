"""An opened query, and finding its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from truerate.columns.names import ColumnNames
from truerate.columns.values import MISSING
from truerate.errors import DataError, listing
from truerate.warehouse.session import Session
from truerate.warehouse.sql import (
    literal,
    literals,
    own_parquet,
    quote,
)


@dataclass(frozen=True)
class Rows:
    """A query that is ready to run on `session`, until the scope ends."""

    session: Session
    name: str  # for messages
    select: str
    columns: list[tuple[str, str]]  # names and DuckDB types
    pruned: Mapping[str, list[str]] = field(default_factory=dict)  # the files read, of each lake

    @staticmethod
    def of(session: Session, name: str, select: str) -> Rows:
        return Rows(session, name, select, session.columns(select))

    @staticmethod
    def of_table(session: Session, table: pa.Table) -> Rows:
        select = f"from {session.register(table)}"
        return Rows.of(session, "The data", select)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.columns]

    def find(self, wanted: str) -> tuple[str, str] | None:
        """Return the name and type of a column, whatever its letter case and spacing."""
        if not (positions := self._names.positions(wanted)):
            return None
        name, type_ = self.columns[positions[0]]
        # SQL cannot tell apart two names that differ only in letter case.
        if (n := max(len(positions), sum(each.lower() == name.lower() for each in self.names))) > 1:
            raise DataError(f"{self.name} has {n} columns named {wanted}. Select it once.")
        return name, type_

    @cached_property
    def _names(self) -> ColumnNames:
        return ColumnNames(self.names)

    def require(self, wanted: str) -> tuple[str, str]:
        if found := self.find(wanted):
            return found
        raise DataError(
            f"{self.name} lacks the column {wanted}. It has: {listing(self.names, 20)}."
        )

    def on(self, session: Session, columns: Sequence[str]) -> str:
        """Return a query of some columns that `session` can run, to join them to its own rows."""
        if session is self.session:
            return f"select {quote(*columns)} from ({self.select})"
        types, path = dict(self.columns), session.new_file()
        # Parquet would round the widest integers, so they travel as text.
        sent = (
            f"{quote(c)}::varchar as {quote(c)}" if "HUGEINT" in types[c] else quote(c)
            for c in columns
        )
        self.session.db.execute(
            f"copy (select {', '.join(sent)} from ({self.select})) to {literal(str(path))}"
        )
        restored = (f"{quote(c)}::{types[c]} as {quote(c)}" for c in columns)
        rows = own_parquet(path)
        return f"select {', '.join(restored)} from {rows}"

    def as_time(self, wanted: str, type_: str = "date") -> str:
        """Return SQL for a column as a date or a timestamp, refusing what would be a guess."""
        name, found = self.require(wanted)
        if found.startswith(("DATE", "TIMESTAMP")):
            return f"{quote(name)}::{type_}"
        text = f"{quote(name)}::varchar"
        return rf"""case
            when regexp_matches({text}, '^\d{{8}}$') then strptime({text}, '%Y%m%d')::{type_}
            when regexp_matches({text}, '^\d{{4}}[-/]') then {text}::{type_}
            when {text} is not null then {_refusal(name)}
        end"""

    def as_local_date(self, wanted: str) -> str:
        """Return SQL for a column's date in `timezone`. A time with no zone is taken as it is."""
        name, found = self.require(wanted)
        zone = literal(self.session.settings.timezone)
        if found == "TIMESTAMP WITH TIME ZONE":
            return f"timezone({zone}, {quote(name)})::date"
        if found.startswith(("DATE", "TIMESTAMP")):
            return self.as_time(wanted)
        text = f"trim({quote(name)}::varchar)"
        # DuckDB reads an offset only straight after the seconds.
        with_seconds = rf"regexp_replace({text}, '([ T]\d\d?:\d\d)([^:\d])', '\1:00\2')"
        moment = rf"try_cast(regexp_replace({with_seconds}, ' +([-+]\d)', '\1') as timestamptz)"
        day = rf"""case
            when regexp_matches({text}, '^\d{{8}}$') then try_strptime({text}, '%Y%m%d')::date
            when not regexp_matches({text}, '^\d{{4}}[-/]') then null
            when regexp_matches({text}, ':[\d.]+ *[-+A-Za-z]') then timezone({zone}, {moment})::date
            else try_cast({text} as date)
        end"""
        is_given = f"{text} not in ({literals(MISSING)})"
        return f"coalesce({day}, case when {is_given} then {_refusal(name)} end)"


def _refusal(name: str) -> str:
    """Return SQL that fails, naming the column's value."""
    problem = (
        f"The column {name} has the value {{}}, which is not clearly one date. "
        "Write dates as 2024-12-31, or convert them with strptime in a query."
    )
    return f"error(replace({literal(problem)}, '{{}}', {quote(name)}::varchar))"

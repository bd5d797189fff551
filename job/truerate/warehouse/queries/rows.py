"""An opened query, and finding its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from truerate.columns.names import ColumnNames
from truerate.errors import DataError, listing
from truerate.warehouse.session import Session
from truerate.warehouse.sql import (
    literal,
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
        problem = (
            f"The column {name} has the value {{}}, which is not clearly one date. "
            "Write dates as 2024-12-31, or convert them with strptime in a query."
        )
        return rf"""case
            when regexp_matches({text}, '^\d{{8}}$') then strptime({text}, '%Y%m%d')::{type_}
            when regexp_matches({text}, '^\d{{4}}[-/]') then {text}::{type_}
            when {text} is not null then error(replace({literal(problem)}, '{{}}', {text}))
        end"""

"""A setting such as `features`, opened as rows: a query file, a source, or data files."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from hashlib import sha256
from typing import Any

import duckdb

from truerate.errors import SettingsError
from truerate.secrets import read_text
from truerate.settings import Settings, SourceSettings
from truerate.warehouse.faults import Rejected
from truerate.warehouse.queries.paths import from_folder
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sources.files import FileSource
from truerate.warehouse.sources.source import Dates, Source, open_source
from truerate.warehouse.sql import (
    literal,
    parameters,
    quote,
    statements,
    strings,
    with_values,
    words,
)


@dataclass(frozen=True)
class Query:
    name: str
    text: str = field(repr=False)  # Dask logs the arguments of a task that fails
    sources: Mapping[str, SourceSettings]  # all that it may name

    @staticmethod
    def of(settings: Settings, setting: str, location: str | None = None) -> Query:
        """Return the query that a setting names, or that `location` does in its place."""
        location = location or getattr(settings, setting)
        if not location:
            raise SettingsError(
                f"The {setting} setting is missing. Add it to truerate.toml, which "
                "`truerate init` writes, or give that file with --config."
            )
        if location.lower().endswith(".sql"):
            return Query(location, read_text(settings.folder / location), settings.sources)
        source = settings.sources.get(location) or SourceSettings(uri=location)
        name = location if location in settings.sources else setting
        shown = f"The {setting} table" if ":" in location or " " in location else location
        return Query(shown, f"select * from {quote(name)}", {name: source})

    @property
    def digest(self) -> str:
        return sha256(self.text.encode()).hexdigest()[:16]

    @property
    def is_plain(self) -> bool:
        """Whether it is all of one source, and nothing more."""
        return any(self.text == f"select * from {quote(name)}" for name in self.sources)

    def named_sources(self, session: Session, *, is_one_date: bool = False) -> dict[str, Source]:
        named, found = tables_named(session, self.text), {}
        for name, settings in self.sources.items():
            if name.lower() in named:
                source = open_source(session, name, settings)
                if is_one_date and self.is_plain and isinstance(source, FileSource):
                    source = replace(source, is_one_date=True)
                found[name] = source
        return found

    def uses_date(self, session: Session) -> bool:
        """Tell whether `$score_date` is in the query, or in a source that it names."""
        sources = self.named_sources(session).values()
        return "score_date" in parameters(self.text) or any(each.uses_date for each in sources)

    def open(
        self,
        session: Session,
        dates: Dates,
        *,
        instead: str | None = None,
        is_one_date: bool = False,
    ) -> Rows:
        """Return all the query's rows. `instead` stands in for its only source."""
        if unknown := parameters(self.text) - dates.keys():
            raise SettingsError(
                f"{self.name} uses ${min(unknown)}. Queries can use $score_date and $as_of."
            )
        session.secrets.add_literals(strings(self.text))
        found = statements(with_values(self.text, dates))
        if not found or not _is_select(session, found[-1]):
            raise SettingsError(f"{self.name} gives no rows. End it with a select statement.")
        # A lone select can set and create nothing, and is spared the time of a new database.
        if len(found) > 1:
            session = session.isolated()
        for name, source in self.named_sources(session, is_one_date=is_one_date).items():
            with session.explaining(f"open the source {name}"):
                session.define(name, instead or source.select(dates))
        *earlier, last = found if self.is_plain else from_folder(session, found)
        try:
            for statement in earlier:
                session.db.execute(statement)
            return Rows(session, self.name, f"from (\n{last}\n)", session.columns(last))
        except duckdb.IOException as error:
            if "No files found" in str(error):  # DuckDB has no type of its own for a wrong path
                raise Rejected(str(error).splitlines()[0]) from None
            raise

    def open_date(
        self, session: Session, day: date, as_of: date, *, instead: str | None = None
    ) -> Rows:
        """Return the rows of one date: all of them, unless they come with a `score_date`."""
        dates = {"score_date": day, "as_of": as_of}
        rows = self.open(session, dates, instead=instead, is_one_date=True)
        if not rows.find("score_date"):
            return rows
        select = f"{rows.select} where {rows.as_time('score_date')} = {literal(day)}"
        return replace(rows, select=select)


def _is_select(session: Session, statement: str) -> bool:
    """DuckDB expands a pivot into several statements, and calls that MULTI."""
    kind = session.db.extract_statements(statement)[0].type
    return kind in (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI)


def tables_named(session: Session, text: str) -> set[str]:
    """Return the tables that a query reads, in lower case; at worst, every word in it."""
    nodes = list(syntax_nodes(session, text))
    return {n["table_name"].lower() for n in nodes if "table_name" in n} or words(text)


def syntax_nodes(session: Session, text: str) -> Iterator[dict[str, Any]]:
    """Yield the parts of a parsed select statement, and nothing for any other SQL."""
    parsed = session.db.execute(f"select json_serialize_sql({literal(text)})").fetchall()[0][0]
    nodes: list[dict[str, Any]] = []
    json.loads(parsed, object_hook=nodes.append)
    return iter(nodes)

"""A setting such as `features`, opened as rows: a query file, a source, or data files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from hashlib import sha256
from operator import attrgetter

import duckdb

from truerate.errors import SettingsError
from truerate.secrets import read_text
from truerate.settings import Settings, SourceSettings
from truerate.warehouse.faults import Rejected
from truerate.warehouse.queries.paths import from_folder
from truerate.warehouse.queries.pruning import needed_files
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.queries.syntax import is_select, tables_named
from truerate.warehouse.session import Session
from truerate.warehouse.sources.files import FileSource
from truerate.warehouse.sources.source import Dates, Source, open_source
from truerate.warehouse.sql import (
    literal,
    parameters,
    parquet_files,
    quote,
    statements,
    strings,
    with_values,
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
        wanted: Callable[[Rows], str] = attrgetter("select"),
    ) -> Rows:
        """Return all the query's rows. `instead` stands in for its only source.

        `wanted` gives the query that the caller will make of them. Partitions that it has no use
        for may be left out.
        """
        if unknown := parameters(self.text) - dates.keys():
            raise SettingsError(
                f"{self.name} uses ${min(unknown)}. Queries can use $score_date and $as_of."
            )
        session.secrets.add_literals(strings(self.text))
        found = statements(with_values(self.text, dates))
        if not found or not is_select(session, found[-1]):
            raise SettingsError(f"{self.name} gives no rows. End it with a select statement.")
        # A lone select can set and create nothing, and is spared the time of a new database.
        if len(found) > 1:
            session = session.isolated()
        *earlier, last = found if self.is_plain else from_folder(session, found)

        def rows() -> Rows:
            return Rows(session, self.name, f"from (\n{last}\n)", session.columns(last))

        sources = self.named_sources(session, is_one_date=is_one_date)
        can_prune = not (earlier or instead)
        files = _define(
            session, sources, dates, instead, (lambda: wanted(rows())) if can_prune else None
        )
        try:
            for statement in earlier:
                session.db.execute(statement)
            return replace(rows(), pruned=files)
        except duckdb.IOException as error:
            if "No files found" in str(error):  # DuckDB has no type of its own for a wrong path
                raise Rejected(str(error).splitlines()[0]) from None
            raise

    def open_date(
        self, session: Session, day: date, as_of: date, *, instead: str | None = None
    ) -> Rows:
        """Return the rows of one date: all of them, unless they come with a `score_date`."""

        def of_the_date(rows: Rows) -> str:
            if not rows.find("score_date"):
                return rows.select
            return f"{rows.select} where {rows.as_time('score_date')} = {literal(day)}"

        dates = {"score_date": day, "as_of": as_of}
        rows = self.open(session, dates, instead=instead, is_one_date=True, wanted=of_the_date)
        return replace(rows, select=of_the_date(rows))


def _define(
    session: Session,
    sources: Mapping[str, Source],
    dates: Dates,
    instead: str | None,
    select: Callable[[], str] | None,
) -> dict[str, list[str]]:
    """Define each source's name. Given the query, return the files to which lakes were pruned."""
    lakes = {}
    for name, source in sources.items():
        with session.explaining(f"open the source {name}"):
            if select and isinstance(source, FileSource) and (lake := source.partitions(dates)):
                lakes[name] = lake
            else:
                session.define(name, instead or source.select(dates))
    pruned = needed_files(session, lakes, select) if select and lakes else {}
    for name in lakes:
        with session.explaining(f"open the source {name}"):
            files = pruned.get(name)
            session.define(
                name, f"from {parquet_files(files)}" if files else sources[name].select(dates)
            )
    return pruned

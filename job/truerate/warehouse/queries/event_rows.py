"""Read the `events` query as ids and dates, and count them by day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from truerate.warehouse.location import is_on_s3
from truerate.warehouse.queries.event_days import EventDay, EventDays
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sources.files import PARQUET, FileSource
from truerate.warehouse.sql import literal, own_parquet, parquet_files, quote

HISTORY = timedelta(190)  # counted before a date, to learn the feed's pauses: two quarters

# Other types are too slow to turn into dates again for every scored date.
_QUICK_TYPES = ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")


def id_aliases(ids: Sequence[str]) -> list[str]:
    return [f"id_{index}" for index in range(len(ids))]


@dataclass(frozen=True)
class EventReader:
    """Its methods return a query of the events in (day, as_of], and counts with `HISTORY` too."""

    session: Session
    query: Query
    ids: Sequence[str]
    as_of: date

    def read(self, day: date) -> tuple[str, EventDays]:
        """Run the query for this date. The rows last until the session's scope ends."""
        select = self._prepared(day, self.session.new_file())
        return self._after(day, select, self._counting(select))

    def read_once(self, day: date) -> tuple[str, EventDays]:
        """Do the same for a query that all dates share. It runs again only for an earlier date."""
        session, kept = self.session, self.session.kept
        since, rows, counts = (
            (part, self.query.text, self.as_of, *self.ids) for part in ("since", "rows", "counts")
        )
        if since not in kept or day < date.fromisoformat(kept[since]):
            table = session.new_name()
            select = self._prepared(day, session.scratch / f"{table}.parquet")
            session.db.execute(f"create temp table {table} as {self._counting(select)}")
            kept |= {since: day.isoformat(), rows: select, counts: f"from {table}"}
        return self._after(day, kept[rows], kept[counts])

    def _after(self, day: date, select: str, counting: str) -> tuple[str, EventDays]:
        counted = self.session.db.execute(f"from ({counting}) order by event_date").fetchall()
        days = EventDays([EventDay(*row) for row in counted]).within(day - HISTORY, self.as_of)
        return f"from ({select}) where event_date > {literal(day)}", days

    def _counting(self, select: str) -> str:
        return f"""
            select event_date, count(*) as n_events, sum(hash({", ".join(id_aliases(self.ids))}))
            from ({select})
            group by event_date
        """

    def _prepared(self, day: date, path: Path) -> str:
        """Return a query that needs no open source: of the user's Parquet, or a copy at `path`."""
        dates = {"score_date": day, "as_of": self.as_of}
        with self.session.scope("read the events"):
            if files := self._local_parquet(dates):
                rows = Rows.of(self.session, self.query.name, f"from {parquet_files(files)}")
                if rows.require("event_date")[1] in _QUICK_TYPES:
                    return self._narrowed(rows, day)
            rows = self.query.open(self.session, dates, wanted=partial(self._narrowed, day=day))
            return self._copied(rows, day, path)

    def _local_parquet(self, dates: dict[str, date]) -> list[str]:
        if not self.query.is_plain:
            return []
        (source,) = self.query.named_sources(self.session).values()
        if not isinstance(source, FileSource) or is_on_s3(source.location.address):
            return []
        if source.partitions(dates):  # many files are slow to read again for every date
            return []
        files = source.files(dates)
        return files.paths if files.format == PARQUET else []

    def _narrowed(self, rows: Rows, day: date) -> str:
        renamed = (
            f"{quote(rows.require(name)[0])} as {alias}"
            for name, alias in zip(self.ids, id_aliases(self.ids), strict=True)
        )
        dated = f"""
            select {", ".join(renamed)}, {rows.as_local_date("event_date")} as event_date
            from ({rows.select})
        """
        return f"""
            from ({dated})
            where event_date > {literal(day - HISTORY)} and event_date <= {literal(self.as_of)}
        """

    def _copied(self, rows: Rows, day: date, path: Path) -> str:
        sent, restored = [], []
        for name, alias in zip(self.ids, id_aliases(self.ids), strict=True):
            # Parquet would round the widest integers, so they travel as text.
            is_wide = "HUGEINT" in (type_ := rows.require(name)[1])
            value = f"{alias}::varchar" if is_wide else alias
            # The history is only counted, and takes no room without its ids.
            sent.append(f"if(event_date > {literal(day)}, {value}, null) as {alias}")
            restored.append(f"{alias}::{type_} as {alias}" if is_wide else alias)
        rows.session.set("preserve_insertion_order", False)
        rows.session.db.execute(
            f"copy (select {', '.join(sent)}, event_date from ({self._narrowed(rows, day)}))"
            f" to {literal(str(path))}"
        )
        return f"select {', '.join(restored)}, event_date from {own_parquet(path)}"

"""The `events` setting, opened: which ids had an event on which dates.

A row that was scored on date d has the outcome if its id has an event in (d, d + horizon_days].
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

from truerate.errors import DataError, NoRows
from truerate.warehouse.faults import Rejected
from truerate.warehouse.queries.event_days import MONTH, EventDays
from truerate.warehouse.queries.event_rows import EventReader, id_aliases
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, quote

__all__ = ["Feed", "id_aliases", "open_events", "same_id"]

_NO_TYPE = "NULL"  # of the ids of a feed without events: an empty or missing file shows none


@dataclass(frozen=True)
class Feed:
    """Events up to `as_of`, until the session's scope ends. Their ids are `id_0` and so on."""

    select: str  # gives the ids and `event_date`
    id_types: list[str]
    complete_through: date  # every event up to this date has arrived, as far as can be told
    is_silent: bool  # it has stopped, and so `complete_through` is the date of its last event
    has_hole: bool = (
        False  # it lacks days at the start or in the middle of the scored date's window
    )
    days: EventDays = field(default_factory=EventDays)  # from some months before that date

    def first_events(self, after: date, through: date) -> str:
        """Return a query of the ids that have an event in (after, through], each with its first."""
        return f"""
            select * exclude (event_date), min(event_date) as event_date
            from ({self.select})
            where event_date > {literal(after)} and event_date <= {literal(through)}
            group by all
        """


def same_id(
    scores: Rows, ids: Sequence[str], id_types: Sequence[str], setting: str = "events"
) -> str:
    """Return the condition that joins `scores` to `labels`, whose ids are `id_0` and so on.

    `setting` names the query that those come from, for messages.
    """
    if _NO_TYPE in id_types:
        return "false"
    conditions = []
    for wanted, alias, theirs in zip(ids, id_aliases(ids), id_types, strict=True):
        name, ours = scores.require(wanted)
        types = {"VARCHAR" if type_.startswith("ENUM") else type_ for type_ in (ours, theirs)}
        if "VARCHAR" in types and not types <= {"VARCHAR", "UUID"}:
            raise DataError(
                f"The id {name} is {ours} in the scores and {theirs} in the {setting}, and 7 "
                f"would match both '007' and '7'. Cast it in the {setting} query."
            )
        cast = "::varchar" if types == {"VARCHAR", "UUID"} else ""
        conditions.append(f"scores.{quote(name)}{cast} = labels.{alias}{cast}")
    return " and ".join(conditions)


def open_events(session: Session, ids: Sequence[str], day: date, as_of: date) -> Feed:
    """Return a feed of the events after `day`. A query with `$score_date` may stop at its horizon.

    Any other query runs once a command, provided that the earliest date is asked for first.
    """
    query = Query.of(session.settings, "events")
    reader = EventReader(session, query, ids, as_of)
    due = as_of - timedelta(session.settings.event_lag_days)
    try:
        if query.uses_date(session):
            return _feed_of_one_date(reader, day, due)
        select, days = reader.read_once(day)
    except NoRows:
        return _no_events(ids, min(day, due), is_silent=True)
    if not days.days:
        return _no_events(ids, min(day, due), is_silent=True)
    end = day + timedelta(session.settings.horizon_days or 0)
    return Feed(
        select,
        _id_types(session, select),
        complete_through=days.last if days.is_late(due) else due,
        is_silent=days.has_stopped(due),
        has_hole=days.is_cut(day, end) or days.has_hole(day, end),
        days=days,
    )


def _feed_of_one_date(reader: EventReader, day: date, due: date) -> Feed:
    """Such a query may show nothing outside the window, so only a clear stop inside it counts."""
    horizon = timedelta(reader.session.settings.horizon_days or 0)
    end = min(due, day + horizon)
    select, own = reader.read(day)
    days = own
    if own.first > day and (own.last < end or own.first > day + timedelta(1)):
        # The window before shows whether such quiet days are usual. Its file need not exist.
        with suppress(NoRows, Rejected):
            earlier = reader.read(day - horizon)[1].within(date.min, day)
            days = EventDays([*earlier.days, *own.days])
    # Rare events may well not happen at all in a short stretch.
    is_long_stretch = (end - (day - horizon)).days > 2 * MONTH
    is_silent = days.has_stopped(end) if days.days else is_long_stretch
    complete_through = max(days.last, day - horizon) if is_silent else due
    if not own.days:
        return replace(_no_events(reader.ids, complete_through, is_silent=is_silent), days=days)
    id_types, has_hole = _id_types(reader.session, select), days.has_hole(day, day + horizon)
    return Feed(select, id_types, complete_through, is_silent, has_hole, days)


def _id_types(session: Session, select: str) -> list[str]:
    return [type_ for _, type_ in session.columns(select)[:-1]]


def _no_events(ids: Sequence[str], complete_through: date, *, is_silent: bool) -> Feed:
    nulls = ", ".join(f"null as {alias}" for alias in id_aliases(ids))
    select = f"select {nulls}, null::date as event_date where false"
    return Feed(select, [_NO_TYPE] * len(ids), complete_through, is_silent)

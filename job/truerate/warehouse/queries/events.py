"""The `events` setting, opened: which ids had an event on which dates.

A row that was scored on date d has the outcome if its id has an event in (d, d + horizon_days].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from truerate.errors import DataError
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sql import literal, quote


@dataclass(frozen=True)
class Feed:
    """Events up to `as_of`, until the session's scope ends. Their ids are `id_0` and so on."""

    select: str  # gives the ids and `event_date`
    id_types: list[str]
    complete_through: date  # every event up to this date has arrived, as far as can be told
    is_silent: bool  # it has stopped, and so `complete_through` is the date of its last event

    def first_events(self, after: date, through: date) -> str:
        """Return a query of the ids that have an event in (after, through], each with its first."""
        return f"""
            select * exclude (event_date), min(event_date) as event_date
            from ({self.select})
            where event_date > {literal(after)} and event_date <= {literal(through)}
            group by all
        """


def id_aliases(ids: Sequence[str]) -> list[str]:
    return [f"id_{index}" for index in range(len(ids))]


def same_id(
    scores: Rows, ids: Sequence[str], id_types: Sequence[str], setting: str = "events"
) -> str:
    """Return the condition that joins `scores` to `labels`, whose ids are `id_0` and so on.

    `setting` names the query that those come from, for messages.
    """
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
    """Return a feed with at least the events that count for the rows of `day`."""
    rows = Query.of(session.settings, "events").open(session, {"score_date": day, "as_of": as_of})
    found = [rows.require(name) for name in ids]
    names = [name for name, _ in found]
    renamed = (f"{quote(n)} as {alias}" for n, alias in zip(names, id_aliases(ids), strict=True))
    dated = f"""
        select {", ".join(renamed)}, {rows.as_time("event_date")} as event_date
        from ({rows.on(session, [*names, rows.require("event_date")[0]])})
    """
    return Feed(
        f"from ({dated}) where event_date <= {literal(as_of)}",
        [type_ for _, type_ in found],
        complete_through=as_of - timedelta(session.settings.event_lag_days),
        is_silent=False,
    )

"""What the `events` setting says of rows to learn from: their labels, and when events came.

A row of date d is positive if its id has an event in (d, d + horizon_days].
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa

from truerate.arrays import Ints
from truerate.bundle.timing import Timing
from truerate.columns.keys import key_columns
from truerate.columns.names import is_among
from truerate.errors import DataError, TruerateError
from truerate.settings import Settings
from truerate.training.dataset import columns_named
from truerate.training.labelled import Labelled, Times
from truerate.training.splits import number_entities
from truerate.warehouse.queries.events import open_events, same_id
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session

NO_EVENT, INCOMPLETE = 0, -1  # in place of the days to a row's first event


def can_match_events(names: Sequence[str], settings: Settings) -> bool:
    """Tell whether there are events, and these columns have the ids and a date to find them by."""
    has_ids = settings.id and all(is_among(name, names) for name in key_columns(settings)[0])
    return bool(settings.events and has_ids and _date_column(names, settings))


def labelled_by_events(session: Session, rows: Labelled) -> Labelled:
    """Return the rows whose horizon is complete, labelled by whether an event came in it."""
    settings = session.settings
    if not can_match_events(rows.table.column_names, settings):
        raise DataError(
            f"{rows.name} has no label, and to take one from the events it needs the id "
            f"({', '.join(key_columns(settings)[0])}) and a date. Select them, and name the date "
            "score_date or set time_column to it."
        )
    days, waits = _days_and_waits(session, rows)
    if not len(complete := np.flatnonzero(waits != INCOMPLETE)):
        raise DataError(
            f"{rows.name} is dated {_span(days)}, and the events do not cover the "
            f"{settings.horizon_days} days after any of its dates. Give earlier rows, or check "
            "that the events are up to date and go back as far."
        )
    if not (waits > 0).any():
        raise DataError(
            f"{rows.name} has no row with an event in the {settings.horizon_days} days after its "
            "date. Check that the events have the same ids, and go back as far."
        )
    notes = []
    if n_open := len(waits) - len(complete):
        notes.append(
            f"{n_open:,} rows dated {_span(days[waits == INCOMPLETE])} are left out, because the "
            f"events do not cover all of their {settings.horizon_days} days."
        )
    labelled = replace(rows, labels=pa.array(waits > 0), notes=tuple(notes))
    return _with_waits(labelled, days, waits).take(complete)


def timed_by_events(session: Session, rows: Labelled) -> Labelled:
    """Add when events came to rows that have their own label, if that can be told."""
    try:
        if not can_match_events(rows.table.column_names, session.settings):
            return rows
        return _with_waits(rows, *_days_and_waits(session, rows))
    except TruerateError as error:
        note = f"The timing of events, for early estimates, is not learnt from these rows. {error}"
        return replace(rows, notes=(note,))


def timing_of(rows: Labelled, settings: Settings) -> Timing | None:
    """Count the rows by the days to their first event. None if they show no event."""
    if rows.waits is None or rows.first_events is None or not (has_event := rows.waits > 0).any():
        return None
    counts = np.bincount(rows.waits[has_event], minlength=(settings.horizon_days or 0) + 1)
    entities = number_entities(rows.table, columns_named(rows.table, key_columns(settings)[0]))
    events = np.column_stack([entities, rows.first_events.astype(np.int64)])[has_event]
    return Timing(
        n_rows=int(np.sum(rows.waits != INCOMPLETE)),
        first_events=tuple(counts[1:].tolist()),
        n_distinct=len(np.unique(events, axis=0)),
    )


def _with_waits(rows: Labelled, days: Times, waits: Ints) -> Labelled:
    return replace(rows, waits=waits, first_events=days + waits.astype("timedelta64[D]"))


def _date_column(names: Sequence[str], settings: Settings) -> str | None:
    wanted = filter(None, ["score_date", settings.train.time_column])
    return next((name for name in wanted if is_among(name, names)), None)


def _days_and_waits(session: Session, rows: Labelled) -> tuple[Times, Ints]:
    """Return each row's date, and the days from it to its first event."""
    settings = session.settings
    ids = rows.table.select(columns_named(rows.table, key_columns(settings)[0]))
    dated = _date_column(rows.table.column_names, settings) or ""
    with session.scope("read the rows' dates"):
        dates = Rows.of_table(session, rows.table.select(columns_named(rows.table, [dated])))
        column = session.table(f"select {dates.as_time(dated)} from ({dates.select})").column(0)
    for name, values in [(dated, column), *zip(ids.column_names, ids.columns, strict=True)]:
        if n_missing := values.is_null(nan_is_null=True).to_numpy().sum():
            raise DataError(f"{n_missing:,} rows have no {name}. Fill it in or drop them.")
    days: Times = column.to_numpy()
    keys = ids.append_column("truerate_day", column)

    today, horizon = settings.today(), np.timedelta64(settings.horizon_days or 0, "D")
    due = np.flatnonzero(days + horizon <= np.datetime64(today))
    with session.scope("read the events"):
        is_by_date = Query.of(settings, "events").uses_date(session)
    groups = [due[days[due] == day] for day in np.unique(days[due])] if is_by_date else [due]
    waits = np.full(len(days), INCOMPLETE)
    for group in filter(len, groups):
        read = partial(_waits, session, keys.take(group), days[group], today)
        waits[group] = session.retrying(read, "read the events")
    return days, waits


def _waits(session: Session, keys: pa.Table, days: Times, today: date) -> Ints:
    """Return the waits of rows that one reading of the events serves."""
    ids, horizon = key_columns(session.settings)[0], session.settings.horizon_days or 0
    dates, date_of_row = np.unique(days, return_inverse=True)
    feeds = {day: open_events(session, ids, day, today) for day in dates.tolist()}
    is_covered = np.array(
        [(f.complete_through - day).days >= horizon and not f.has_hole for day, f in feeds.items()]
    )
    keys = keys.append_column("truerate_row", pa.array(np.arange(len(days))))
    feed, rows = feeds[min(feeds)], Rows.of_table(session, keys)
    waits = np.full(len(days), NO_EVENT)
    if feed.days.last > min(feeds):
        # The as-of join finds each row's next event, however many its id has.
        found = session.table(f"""
            select truerate_row, labels.event_date - truerate_day as truerate_wait
            from ({rows.select}) as scores
            asof join ({feed.select}) as labels
                on {same_id(rows, ids, feed.id_types)} and labels.event_date > scores.truerate_day
            where truerate_wait <= {horizon}
        """)
        waits[found.column(0).to_numpy()] = found.column(1).to_numpy()
    return np.where(is_covered[date_of_row], waits, INCOMPLETE)


def _span(days: Times) -> str:
    first, last = days.min(), days.max()
    return f"{first}" if first == last else f"{first} to {last}"

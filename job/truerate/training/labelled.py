"""Rows with known outcomes, held in memory, to train, calibrate or evaluate on."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from truerate.arrays import Codes, Ints
from truerate.bundle.manifest import Span
from truerate.columns.classes import Classes
from truerate.columns.values import as_arrow
from truerate.errors import DataError
from truerate.settings import Settings
from truerate.warehouse.queries.query import Query
from truerate.warehouse.queries.rows import Rows
from truerate.warehouse.session import Session
from truerate.warehouse.sql import quote

log = logging.getLogger(__name__)

Times = NDArray[np.datetime64]


@dataclass(frozen=True)
class Labelled:
    name: str  # for messages
    table: pa.Table  # every column but the label
    labels: pa.Array
    times: Times | None
    is_from_events: bool = False  # the rows had no label, and `labels` is whether an event came
    waits: Ints | None = None  # the days to each row's first event: see `outcomes`
    first_events: Times | None = None  # its date, where the wait is positive
    notes: tuple[str, ...] = ()

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(
            self,
            table=self.table.take(rows),
            labels=self.labels.take(rows),
            times=None if self.times is None else self.times[rows],
            waits=None if self.waits is None else self.waits[rows],
            first_events=None if self.first_events is None else self.first_events[rows],
        )

    @property
    def days(self) -> Times | None:
        return None if self.times is None else self.times.astype("datetime64[D]")

    @property
    def spans(self) -> tuple[Span, ...]:
        return () if (days := self.days) is None else ((days.min().item(), days.max().item()),)

    def known(self, classes: Classes, settings: Settings) -> tuple[Self, Codes]:
        """Return the rows that have a class, and each one's position among the classes."""
        if self.is_from_events:
            if not classes.is_binary:
                raise DataError(
                    f"Events tell two classes apart, and the model has {len(classes)}. "
                    "Give the rows a column named label."
                )
            # The positive class is the last of the two, whatever its name.
            return self, self.labels.cast(pa.int64()).to_numpy()
        absent = -1
        if settings.unlabelled is not None:
            absent = classes.require(settings.unlabelled, setting="unlabelled")
        encoded = self.labels.dictionary_encode()
        distinct = classes.label_codes(encoded.dictionary.to_pylist(), self.name)
        table = np.array([absent if code is None else code for code in [*distinct, None]])
        codes: Codes = table[encoded.indices.fill_null(-1).to_numpy()]
        if not len(kept := np.flatnonzero(codes >= 0)):
            raise DataError(f"{self.name} has no rows with a label.")
        if len(kept) == len(codes):
            return self, codes
        log.warning("%s rows have no label, and are left out.", f"{len(codes) - len(kept):,}")
        return self.take(kept), codes[kept]


def _open(session: Session, data: str | pa.Table | None) -> Rows:
    if isinstance(data, pa.Table):
        return Rows.of_table(session, data)
    query, today = Query.of(session.settings, "training", data), session.settings.today()
    return query.open(session, {"score_date": today, "as_of": today})


def read_rows(session: Session, data: str | pa.Table) -> pa.Table:
    """Read rows that need have no label."""
    rows = _open(session, data)
    table = rows.session.table(rows.select)
    if not table.num_rows:
        raise DataError(f"{rows.name} has no rows. Check the path or the query.")
    return table.rename_columns(rows.names)


def read_labelled(
    session: Session, data: str | pa.Table | None, *, in_order: bool = False
) -> Labelled:
    """Read a query file, a data file or an Arrow table. None is the `training` setting.

    `in_order` sorts the rows, so that the order in which DuckDB returns them cannot matter.
    With `events` the rows may lack a label, which `outcomes.labelled_by_events` then gives them.
    """
    settings = session.settings
    rows = _open(session, data)
    is_from_events = bool(settings.events) and not rows.find("label")
    label = None if is_from_events else rows.require("label")[0]
    columns = f"* exclude ({quote(label)}), {quote(label)}" if label else "*, null"
    wanted = settings.train.time_column
    dated = next(filter(None, map(rows.find, filter(None, (wanted, "score_date")))), None)
    time = rows.as_time(dated[0], "timestamp") if dated else "null"
    order = "order by all" if in_order else ""
    table = rows.session.table(f"select {columns}, {time} from ({rows.select}) {order}")
    if not table.num_rows:
        raise DataError(f"{rows.name} has no rows. Check the path or the query.")
    n = table.num_columns - 2
    labels, times = as_arrow(table.column(n)), table.column(n + 1)
    if dated and times.null_count:
        raise DataError(f"{times.null_count:,} rows have no {dated[0]}. Fill it in or drop them.")
    if pa.types.is_dictionary(labels.type):
        labels = labels.dictionary_decode()
    features = table.select(range(n)).rename_columns([name for name in rows.names if name != label])
    return Labelled(
        rows.name, features, labels, times.to_numpy() if dated else None, is_from_events
    )

"""Each alert from its opening to its end, with the dates that it is about."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

from truerate.monitoring.alerts.episodes import Kind
from truerate.monitoring.statuses import Direction
from truerate.warehouse.output.output import Output
from truerate.warehouse.session import Row
from truerate.warehouse.sql import packaged


@dataclass(frozen=True)
class Episode:
    """Its period begins with the window that opened it, and ends before the one that cleared it."""

    kind: Kind
    class_name: str
    segment: str | None
    segment_value: str | None
    direction: Direction
    first: date
    last: date
    opened_on: date
    cleared_on: date | None
    is_open: bool  # if it is neither open nor cleared, its model was replaced
    predicted_mean: float  # these two and the message are of the opening window
    actual_rate: float
    message: str


def read_episodes(
    output: Output, first: date, last: date, *, model_ends: Mapping[str, date], model_id: str
) -> list[Episode]:
    """Return the episodes that touch a period: the open ones, and then the newest first.

    `model_ends` has the last date with outcomes of each model that scored in the period.
    `model_id` is the model in use.
    """

    def read(kind: Kind) -> list[Row]:
        output.session.define("truerate_events", output.read_or_empty(kind.table, None, last))
        return output.session.rows(packaged("report/episodes"))

    def episodes_of(kind: Kind) -> Iterator[Episode]:
        for row in output.session.retrying(partial(read, kind), f"read {kind.table}"):
            is_open = not row["cleared_on"] and row["model_id"] == model_id
            if row["cleared_on"]:
                end = row["clearing_window_start"] - timedelta(1)
            else:
                end = model_ends.get(row["model_id"], date.min)
            episode = _episode(row, kind, last=max(end, row["opened_on"]), is_open=is_open)
            if is_open or (episode.cleared_on or episode.last) >= first:
                yield episode

    found = [episode for kind in Kind for episode in episodes_of(kind)]
    return sorted(found, key=lambda each: (each.is_open, each.opened_on), reverse=True)


def _episode(row: Row, kind: Kind, *, last: date, is_open: bool) -> Episode:
    return Episode(
        kind=kind,
        class_name=row["class"],
        segment=row["segment"],
        segment_value=row["segment_value"],
        direction=Direction(row["direction"]),
        first=row["window_start"],
        last=last,
        opened_on=row["opened_on"],
        cleared_on=row["cleared_on"],
        is_open=is_open,
        predicted_mean=row["predicted_mean"],
        actual_rate=row["actual_rate"],
        message=row["message"],
    )

"""The figures of one date, as values: its series, its summary and its rows of `monitoring`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from truerate.monitoring.statuses import Direction, decide_status

# What the alerts read of a judged row.
EVIDENCE = (
    "class", "segment", "segment_value",
    "n_labelled", "predicted_mean_labelled", "predicted_variance", "actual_rate",
)  # fmt: skip


class Series(NamedTuple):
    """What a row of `monitoring` describes, from date to date."""

    model_id: str
    class_name: str
    segment: str | None  # None for all rows together: an *overall* series
    segment_value: str | None


def segment_is(segment: str, value: str | None) -> str:
    """Name a segment's value in a sentence.

    >>> [segment_is("plan", value) for value in ("gold", "", None)]
    ['plan is gold', "plan is ''", 'plan is NULL']
    """
    return f"{segment} is {'NULL' if value is None else value if value.strip() else repr(value)}"


def series_of(rows: pa.Table, model_id: str) -> list[Series]:
    names = (rows[name].to_numpy().tolist() for name in ("class", "segment", "segment_value"))
    return [Series(model_id, *each) for each in zip(*names, strict=True)]


@dataclass(frozen=True)
class Summary:
    """One date. The counts and `is_labelled` are of all its rows together."""

    model_id: str
    n_scored: int
    n_matched: int
    is_labelled: bool
    has_evidence: bool  # whether any of its series is evidence for alerts


@dataclass(frozen=True)
class Figures:
    """One date's rows of `monitoring`, and the facts from which their statuses follow."""

    rows: pa.Table  # a row has a `gap` if, and only if, enough of it is labelled
    is_mature: bool
    is_in_sample: bool

    @property
    def model_id(self) -> str:
        return str(self.rows["model_id"][0].as_py())

    def summary(self) -> Summary:
        overall = overall_rows(self.rows).slice(0, 1).to_pylist()[0]
        return Summary(
            model_id=self.model_id,
            n_scored=overall["n_scored"],
            n_matched=overall["n_matched"],
            is_labelled=overall["gap"] is not None,
            has_evidence=self.evidence().num_rows > 0,
        )

    def evidence(self) -> pa.Table:
        """Return the rows whose status is to be one of `JUDGED`."""
        labelled = self.rows.select(EVIDENCE).filter(self.rows["gap"].is_valid())
        return labelled.slice(0, 0) if self.is_in_sample else labelled

    def with_statuses(self, episode_of: Callable[[Series], Direction | None]) -> pa.Table:
        labelled = self.rows["gap"].is_valid().to_pylist()
        statuses = [
            decide_status(
                is_mature=self.is_mature,
                is_labelled=is_labelled,
                is_in_sample=self.is_in_sample,
                episode=episode_of(series),
            )
            for series, is_labelled in zip(
                series_of(self.rows, self.model_id), labelled, strict=True
            )
        ]
        return with_column(self.rows, "status", statuses)


def overall_rows(rows: pa.Table) -> pa.Table:
    return rows.filter(rows["segment"].is_null())


def with_column(rows: pa.Table, name: str, values: object) -> pa.Table:
    """Return the rows with other values in a column, of the same type."""
    column = pa.array(values, rows[name].type) if isinstance(values, list) else values
    return rows.set_column(rows.schema.get_field_index(name), name, column)

"""The stored rows of `monitoring` and `deciles`, as a night needs them.

Four months of dates can have millions of rows. So they stay in a scratch file, as columns, and only
a summary of each date is a Python value.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from truerate.monitoring.figures import EVIDENCE, Summary
from truerate.monitoring.statuses import JUDGED
from truerate.project import Project
from truerate.warehouse.sql import between, literal, literals

# A verdict reads the last so many days: today, and the 120 pairs of earlier days a week apart from
# which the noise is learned. Where those hold few dates, it reads the last so many dates instead:
# three years of monthly ones.
LOOK_BACK_DAYS, LOOK_BACK_DATES = 128, 36
# Rare dates are looked for in these steps, so that a search reads little more than it needs. The
# last holds `LOOK_BACK_DATES` quarters.
SEARCH_DAYS = (400, 1200, 3600)

_DECILE_COLUMNS = (
    "score_date", "model_id", "class", "decile",
    "n_labelled", "predicted_mean", "predicted_variance", "actual_rate",
)  # fmt: skip
_IS_JUDGED = f"status in ({literals([status.value for status in JUDGED])})"


def look_back(monitored: Sequence[date], day: date) -> date:
    """Return the first day that a verdict on `day` reads, given the monitored dates in order.

    It depends on no later date, so a replay reads what each night read.
    """
    position = bisect_right(monitored, day) - LOOK_BACK_DATES
    by_dates = monitored[position] if position >= 0 else date.min
    by_days = day - timedelta(LOOK_BACK_DAYS - 1)
    return max(min(by_days, by_dates), day - timedelta(SEARCH_DAYS[-1]))


class History:
    """What `monitoring` held from the date `first` on, before tonight."""

    def __init__(self, project: Project, first: date) -> None:
        needed = ("score_date", "model_id", "status", "n_scored", "n_matched", *EVIDENCE)
        self._session, self._output, self._first = project.session, project.output, first
        self._rows = project.output.snapshot("monitoring", first=first, columns=needed)
        self.summaries = self._summarise() if self._rows else {}

    @classmethod
    def for_verdicts_from(cls, project: Project, day: date) -> Self:
        """Return the history that verdicts on `day`, and on later dates, look back on."""
        history = cls(project, first=day - timedelta(LOOK_BACK_DAYS - 1))
        dates = sorted(each for each in history.summaries if each <= day)
        last_unread = history._first - timedelta(1)
        for n_days in SEARCH_DAYS:
            if len(dates) >= LOOK_BACK_DATES:
                break
            first = day - timedelta(n_days)
            dates = [*_monitored_dates(project, first, last_unread), *dates]
            last_unread = first - timedelta(1)
        first = look_back(dates, day)
        has_more = any(first <= each < history._first for each in dates)
        return cls(project, first=first) if has_more else history

    def _summarise(self) -> dict[date, Summary]:
        select = f"""
            select
                score_date,
                any_value(model_id) as model_id,
                max(n_scored) filter (segment is null) as n_scored,
                max(n_matched) filter (segment is null) as n_matched,
                count(actual_rate) filter (segment is null) > 0 as is_labelled,
                bool_or({_IS_JUDGED}) as has_evidence
            from ({self._rows})
            group by score_date
        """
        return {row.pop("score_date"): Summary(**row) for row in self._session.rows(select)}

    def evidence(self, model_id: str, first: date, last: date) -> Iterator[tuple[date, pa.Table]]:
        """Yield a model's judged rows with their date. One date may come in several pieces."""
        if not self._rows:
            return
        select = f"""
            select score_date, {", ".join(EVIDENCE)}
            from ({self._rows})
            where {_IS_JUDGED} and model_id = {literal(model_id)} and {between(first, last)}
        """
        for batch in self._session.stream(select):
            yield from _by_date(pa.table(batch))

    def deciles(self, model_id: str, first: date, last: date) -> Iterator[tuple[date, pa.Table]]:
        """Yield the deciles of a model's judged dates, each date whole. 0.1.0 stored none."""
        if not self._rows or not self._deciles:
            return
        select = f"""
            from ({self._deciles})
            semi join (from ({self._rows}) where {_IS_JUDGED} and segment is null)
                using (score_date, model_id, class)
            where model_id = {literal(model_id)} and {between(first, last)}
        """
        yield from _by_date(self._session.table(select))

    @cached_property
    def _deciles(self) -> str | None:
        """Only a night that judges a date reads these."""
        return self._output.snapshot("deciles", first=self._first, columns=_DECILE_COLUMNS)


def _by_date(rows: pa.Table) -> Iterator[tuple[date, pa.Table]]:
    days = rows["score_date"].to_numpy()
    for day in rows["score_date"].unique().to_pylist():
        yield day, rows.filter(days == np.datetime64(day))


def last_judged_dates(project: Project, model_id: str, *, last: date, count: int) -> list[date]:
    """Return, in order, the last `count` dates on which a model's rows as a whole are evidence."""
    for n_days in (2 * count, *SEARCH_DAYS):  # for daily dates the first nearly always does
        models = _monitored_dates(project, last - timedelta(n_days), last)
        judged = [day for day, judged_model in models.items() if judged_model == model_id]
        # Where dates are many and this model's are few, it is new, and older dates have none.
        is_new = n_days in SEARCH_DAYS and len(models) >= max(count, LOOK_BACK_DATES)
        if len(judged) >= count or is_new:
            break
    return judged[-count:]


def _monitored_dates(project: Project, first: date, last: date) -> dict[date, str | None]:
    """Return the dates in order, each with its model if its rows as a whole are evidence."""

    def read() -> dict[date, str | None]:
        needed = ("score_date", "model_id", "segment", "status")
        if not (rows := project.output.read("monitoring", first, last, needed=needed)):
            return {}
        select = f"""
            select score_date, any_value(model_id) filter ({_IS_JUDGED}) as model_id
            from ({rows})
            where segment is null
            group by score_date
            order by score_date
        """
        return {row["score_date"]: row["model_id"] for row in project.session.rows(select)}

    return project.session.retrying(read, "read monitoring")

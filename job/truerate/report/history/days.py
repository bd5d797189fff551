"""Each class's figures by date. A date that was due and has no scores is there too."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from statistics import median_low

from truerate.health.outcomes import last_overdue
from truerate.monitoring.statuses import Status
from truerate.settings import Settings
from truerate.warehouse.session import Row

RECALIBRATED_BY = 1e-6  # two means of the same probabilities differ by less


class Standing(StrEnum):
    """What is known of a date, in the page's words."""

    CHECKED = "checked"
    IN_SAMPLE = "fitted on, so not judged"
    PENDING = "outcomes pending"
    OVERDUE = "outcomes overdue"
    NO_LABELS = "no labels are set"
    NO_SCORES = "no scores"


@dataclass(frozen=True)
class Day:
    day: date
    standing: Standing
    model_version: str | None = None
    model_id: str | None = None
    n_rows: int | None = None  # with outcomes, if it has them
    predicted: float | None = None
    actual: float | None = None
    first_calibrator: float | None = None  # what it would have predicted, with no recalibration
    auc: float | None = None
    estimate: float | None = None  # of the final rate, while the date is pending
    estimate_low: float | None = None
    estimate_high: float | None = None

    @property
    def was_recalibrated(self) -> bool:
        if self.first_calibrator is None or self.predicted is None:
            return False
        return abs(self.first_calibrator - self.predicted) > RECALIBRATED_BY


@dataclass(frozen=True)
class Calendar:
    """The dates of a report."""

    settings: Settings
    as_of: date
    monitored: Collection[date]
    unmonitored: Collection[date]  # they have scores, and no figures yet

    @cached_property
    def scored(self) -> list[date]:
        return sorted({*self.monitored, *self.unmonitored})

    @property
    def step(self) -> timedelta:
        """The usual time from one date to the next."""
        return median_low([b - a for a, b in pairwise(self.scored)] or [timedelta(1)])

    def days(self, rows: Sequence[Row], estimates: Mapping[date, Row]) -> list[Day]:
        """Lay out one class's rows of `report/days`. Another model's dates may lack the class."""
        days = {day: Day(day, Standing.NO_SCORES) for day in (*self._missed(), *self.monitored)}
        days |= {day: Day(day, self._without_outcomes(day)) for day in self.unmonitored}
        for row in rows:
            days[row["score_date"]] = self._day(row, estimates.get(row["score_date"], {}))
        return [days[day] for day in sorted(days)]

    def _missed(self) -> Iterator[date]:
        """Yield the dates that were due: by `schedule`, or else at the usual step."""
        step = self.step
        for before, after in pairwise(self.scored):
            if self.settings.schedule:
                yield from self.settings.due.days(before + timedelta(1), after - timedelta(1))
            else:
                yield from (before + n * step for n in range(1, round((after - before) / step)))

    def _day(self, row: Row, estimate: Row) -> Day:
        day, has_outcomes = row["score_date"], row["actual"] is not None
        if has_outcomes:
            standing = Standing.IN_SAMPLE if row["status"] == Status.IN_SAMPLE else Standing.CHECKED
        else:
            standing = self._without_outcomes(day)
        return Day(
            day,
            standing,
            model_version=row["model_version"],
            model_id=row["model_id"],
            n_rows=row["n_labelled" if has_outcomes else "n_scored"],
            predicted=row["predicted"],
            actual=row["actual"],
            first_calibrator=row["first_calibrator"],
            auc=row["auc"],
            estimate=estimate.get("estimate"),
            estimate_low=estimate.get("estimate_low"),
            estimate_high=estimate.get("estimate_high"),
        )

    def _without_outcomes(self, day: date) -> Standing:
        """Go by the calendar: a stored `pending` stays so when monitoring fails."""
        if not self.settings.has_outcomes:
            return Standing.NO_LABELS
        is_overdue = day <= last_overdue(self.settings, self.as_of)
        return Standing.OVERDUE if is_overdue else Standing.PENDING


def week_means(days: Sequence[Day], figure: str) -> list[float | None]:
    """Return each date's figure as a mean, by rows, over the seven days around it."""
    known = {
        each.day: (value, each.n_rows)
        for each in days
        if (value := getattr(each, figure)) is not None and each.n_rows
    }

    def mean_around(day: date) -> float:
        week = [known[near] for n in range(-3, 4) if (near := day + timedelta(n)) in known]
        return float(sum(value * n for value, n in week) / sum(n for _, n in week))

    return [mean_around(each.day) if each.day in known else None for each in days]

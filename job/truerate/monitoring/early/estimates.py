"""Each open date's final rate with a 90% interval, and whether events are off the model's pace.

    estimate = (events so far + rows still at risk · (1 - exp(-e^θ · hazard to come))) / rows

The hazard to come is the model's own, and θ is the pace of `pace.py`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.bundle.timing import Timing
from truerate.monitoring.early.pace import PACES, Course, Pace, Weeks, fit_pace
from truerate.monitoring.early.timing import Baseline, cumulative_hazard, learn_baseline
from truerate.monitoring.early.triangle import Triangle

COVERAGE, Z = 0.9, 1.645
REPLAYS = 12  # past nights on which the estimates are tried
# All of these are empirical.
PANEL = 0.5  # where dates share more of their events, their vintages hardly differ
NEIGHBOURS = 28  # dates over which an error in the timing adds up
WEEKDAY_EVENTS = 200  # a weekday's factor is drawn to 1 by so many
PACE_ERROR = 0.05  # as a share of the pace, since hazards are not quite proportional
WANDERINGS = 3  # the pace has strayed from its level now, and will have anew
LINGERING_DAYS = 10  # for which a week's swing lasts
PRIOR_MISS = 0.15  # as a share of the events to come, until there is a record


@dataclass(frozen=True)
class Estimates:
    """By date. A mature one has its final rate three times."""

    expected_so_far: Floats
    rate: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Deviation:
    """That the latest pace is beyond the tolerance, to one side."""

    is_higher: bool
    chance: float
    ratio: float  # of events to those expected
    n_weeks: int  # for how long it has probably been so
    is_of_vintages: bool


class Nowcast:
    """One model's dates on one night."""

    def __init__(self, triangle: Triangle, baseline: Baseline, sharing: float) -> None:
        self.triangle, self.baseline, self._sharing = triangle, baseline, sharing
        self._calendar_week: Ints = triangle.days_ago // 7
        self._vintage_week: Ints = (triangle.night - 1 - triangle.days) // 7
        # An event that several dates share is evidence once. And where the timing is known from
        # few events, its error is the same on every date, which is much like sharing them.
        events_a_date = triangle.n_rows * triangle.predicted_mean
        timing_error = np.minimum(triangle.dates_covering, NEIGHBOURS) / baseline.n_events
        copies = triangle.copies(sharing) + timing_error * events_a_date[:, None]
        self._observed: Floats = triangle.events / copies
        self._expected = self._by_weekday(baseline.expected_events(triangle) / copies)

    @classmethod
    def of(cls, every: Triangle, is_own: NDArray[np.bool_], timing: Timing | None) -> Self | None:
        """Return that of some of the dates, or None if the timing of events is unknown.

        The timing is learnt from every model's dates, and then again given the calendar's pace.
        """
        if not (rough := learn_baseline(every, timing)):
            return None
        own = every.take(is_own)
        calendar, _ = cls(own, rough, every.sharing)._together
        return cls(own, learn_baseline(every, timing, calendar.mean) or rough, every.sharing)

    def _by_weekday(self, expected: Floats) -> Floats:
        """Move expected events between weekdays as the observed lie. A young date has seen few."""
        weekday = self.triangle.days_ago % 7
        sums = Weeks.of(weekday, self._observed, expected)
        overall = (sums.observed.sum() + 1) / (sums.expected.sum() + 1)
        factors = (sums.observed + WEEKDAY_EVENTS) / (overall * sums.expected + WEEKDAY_EVENTS)
        scaled: Floats = expected * factors[weekday]
        return scaled

    def _calendar_pace(self, expected: Floats) -> Pace:
        weeks = Weeks.of(self._calendar_week, self._observed, expected)
        return fit_pace(weeks, self._calendar_swing)

    def _vintage_pace(self, expected: Floats) -> Pace:
        weeks = Weeks.of(self._vintage_week, self._observed.sum(axis=1), expected.sum(axis=1))
        # A young vintage has seen too few calendar weeks for their swings to cancel.
        weeks_seen = np.arange(len(weeks.expected)) + 0.5
        return fit_pace(weeks, weeks.swing_variance() + self._calendar_swing / weeks_seen)

    @cached_property
    def _calendar_swing(self) -> float:
        return Weeks.of(self._calendar_week, self._observed, self._expected).swing_variance()

    @cached_property
    def _each_alone(self) -> tuple[Pace, Pace]:
        return self._calendar_pace(self._expected), self._vintage_pace(self._expected)

    @cached_property
    def _together(self) -> tuple[Pace, Pace]:
        """Whichever explains the events better comes first, and the other gets what that leaves."""
        calendar, vintage = self._each_alone
        if self._sharing > PANEL or calendar.explained > vintage.explained:
            explained = np.exp(calendar.mean)[self._calendar_week]
            return calendar, self._vintage_pace(self._expected * explained)
        explained = np.exp(vintage.mean)[self._vintage_week, None]
        return self._calendar_pace(self._expected * explained), vintage

    @cached_property
    def _course(self) -> Course:
        return self._together[0].weeks.course()

    def events_to_come(self) -> tuple[Floats, Floats]:
        """Return their number for each date, and its variance.

        A date's θ is its vintage's pace plus the calendar's. A pace that wanders tends to come
        back, so the calendar's is taken halfway from its latest to its mean since any break. The
        variance is from sampling and, by the delta method, from the doubt about θ.
        """
        triangle, (calendar, vintage) = self.triangle, self._together
        since_break = calendar.mean[: self._course.break_week]
        pace = vintage.mean[self._vintage_week] + (calendar.mean[0] + since_break.mean()) / 2
        share_left = (1 - self.baseline.share_by(triangle.ages)) * ~triangle.is_mature
        days_left = triangle.horizon - triangle.ages
        doubt = (
            vintage.variance[self._vintage_week]
            + calendar.variance[0]
            + self._calendar_swing * LINGERING_DAYS / np.maximum(days_left, LINGERING_DAYS)
            + WANDERINGS * self._course.wander_variance
            + (PACE_ERROR * pace) ** 2
        )
        hazard = np.exp(pace) * cumulative_hazard(triangle.predicted_mean) * share_left
        at_risk, chance = triangle.n_rows - triangle.so_far, -np.expm1(-hazard)
        slope = at_risk * (1 - chance) * hazard
        return at_risk * chance, at_risk * chance * (1 - chance) + slope**2 * doubt

    @cached_property
    def estimates(self) -> Estimates:
        triangle, (to_come, variance) = self.triangle, self.events_to_come()
        final = triangle.so_far + to_come
        reach = Z * np.sqrt(variance + self._past_miss_variance() * to_come**2)
        bounds = np.clip([final, final - reach, final + reach], triangle.so_far, triangle.n_rows)
        expected = self.baseline.rate_by(triangle.ages, triangle.predicted_mean)
        return Estimates(expected, *(bounds / triangle.n_rows))

    def _past_miss_variance(self) -> float:
        """Return how much wider past nights' intervals had to be, to cover 90% of matured dates.

        Real dates stray in ways that nothing foretold. It is the least x² for which

            miss² ≤ Z² (variance + x² · events to come²)

        Misses across a break are left out: one such change would widen every interval for months.
        """
        triangle, needed = self.triangle, []
        matured, least = triangle.days[triangle.is_mature], 0 if triangle.has_record else PRIOR_MISS
        if not len(matured):
            return least**2
        nights = np.linspace(matured[0], matured[-1] + triangle.horizon, REPLAYS + 2)[1:-1]
        for night in np.unique(np.ceil(nights).astype(int)).tolist():
            then, is_known = triangle.as_of(night), triangle.days < night
            to_come, variance = Nowcast(then, self.baseline, self._sharing).events_to_come()
            miss = triangle.so_far[is_known] - then.so_far - to_come
            is_tried = triangle.is_mature[is_known] & ~then.is_mature
            if (week := self._course.break_week) and night < triangle.night - 7 * (week - 1):
                is_tried &= then.days + then.horizon < triangle.night - 7 * (week + 1)
            needed += ((miss**2 / Z**2 - variance) / (to_come**2 + 1))[is_tried].tolist()
        return max(float(np.quantile(needed or [0], COVERAGE)), least**2)

    def deviations(self, tolerance: float) -> list[Deviation]:
        """Return one for each side, by calendar and by vintage."""
        found, allowed = [], np.log1p(tolerance)
        for pace, is_of_vintages in zip(self._each_alone, (False, True), strict=True):
            latest = int(np.argmax(pace.weeks.expected > 0))
            for sign in (1, -1):
                chance = pace.posterior[latest:] @ (sign * PACES > allowed)
                n_weeks = latest + int(np.argmin(np.append(chance > 0.5, False)))
                ratio = float(np.exp(pace.mean[latest]))
                found.append(Deviation(sign > 0, float(chance[0]), ratio, n_weeks, is_of_vintages))
        return found

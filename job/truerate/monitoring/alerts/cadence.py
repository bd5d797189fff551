"""Sums by scoring date: how far apart the dates are, and how much their outcomes overlap.

`Sums` are quantities by dates by series. The first four quantities are the labelled rows, and their
sums of p, of p(1 - p) and of the outcome. A kind of alert may add more. A series without figures on
a date has zeros there. `rule.py` says what *empirical* means.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints

Sums = Floats
N_SUMS = 4
N_ROWS, PREDICTED, VARIANCE, ACTUAL = range(N_SUMS)
TINY = 1e-12  # keeps 0 / 0 out of dates without rows

CLIP = 3**2  # a squared difference counts up to three standard deviations, by the usual convention
LONGEST_PAUSE = 4  # in median intervals: a long weekend is part of the cadence, and an outage isn't
# Empirical: a panel's rate moves from date to date by less than the first share of what sampling
# predicts, or by less than the second share of what it moves in `FAR_LAG` dates.
PANEL_MOVEMENT, PANEL_SMOOTHNESS = 0.4, 0.3
FAR_LAG = 7  # for daily dates the same weekday, so that a weekly pattern does not look smooth


@dataclass(frozen=True)
class Dated:
    """Some series' sums on each scoring date, oldest first."""

    days: Ints  # as `date.toordinal` counts them
    sums: Sums

    def take(self, *, dates: slice = slice(None), series: slice = slice(None)) -> Self:
        return type(self)(self.days[dates], self.sums[:, dates, series])

    @cached_property
    def interval(self) -> float:
        """The usual days from one date to the next: 1.4 for weekdays, and 1 if nothing is known."""
        intervals = np.diff(self.days)
        if not len(intervals):
            return 1.0
        return float(np.minimum(intervals, LONGEST_PAUSE * np.median(intervals)).mean())


def overlap_days(dated: Dated, horizon_days: int) -> Ints:
    """Return how far apart a series' dates must be to share no outcome, or 1 if none do.

    A *panel* scores the same rows again before their horizon ends, so one event counts on several
    dates. Whether a job does that cannot be told from its settings, only from its outcomes.
    """
    dates_in_horizon = horizon_days / dated.interval
    if dates_in_horizon <= 1:
        return np.ones(dated.sums.shape[2], np.int64)
    return np.where(_is_panel(dated.sums, dates_in_horizon), horizon_days, 1)


def _is_panel(sums: Sums, dates_in_horizon: float) -> NDArray[np.bool_]:
    """Tell whether the actual rate r moves too little from one date to the next for new rows.

    With m dates in a horizon, a panel replaces 1 / m of its outcomes each date. So its squared
    movement is 1 / m of what new rows would give, and either of two signs shows that:

    - It is far less than the r (1 - r) / n of sampling. With no dates to go by this holds, which is
      the cautious answer.
    - It is far less than the movement over `FAR_LAG` dates. That finds a panel so large that day
      effects outweigh sampling.

    For a small m both limits rise to 1 / sqrt(m), the geometric mean of 1 / m and 1.
    """
    n, has_rows = np.maximum(sums[N_ROWS], 1), sums[N_ROWS] > 0
    rate = sums[ACTUAL] / n
    variance = rate * (1 - rate) / n
    by_chance = (variance[1:] + variance[:-1]) * (has_rows[1:] & has_rows[:-1])
    movement = np.minimum(np.diff(rate, axis=0) ** 2, CLIP * by_chance)
    # Each pair is weighed by its rows, or a few tiny dates would decide.
    weight = np.minimum(n[1:], n[:-1]) ** 2
    midway = dates_in_horizon**-0.5
    limit = max(PANEL_MOVEMENT, midway) * (weight * by_chance).sum(axis=0)
    is_still = (weight * movement).sum(axis=0) <= limit

    near, far = (_typical_movement(rate, sums[N_ROWS], lag) for lag in (1, FAR_LAG))
    is_panel: NDArray[np.bool_] = is_still | (near < max(PANEL_SMOOTHNESS, midway) * far)
    return is_panel


def _typical_movement(rate: Floats, n_rows: Floats, lag: int) -> Floats:
    """Return (mean of sqrt |difference|)^4: a mean square that one jump hardly changes."""
    weight = np.minimum(n_rows[lag:], n_rows[:-lag])
    roots = np.sqrt(np.abs(rate[lag:] - rate[:-lag]))
    typical: Floats = ((weight * roots).sum(axis=0) / (weight.sum(axis=0) + TINY)) ** 4
    return typical


def mean_overlap(n_dates: Floats, dates_in_horizon: Floats) -> Floats:
    """Return the variance of a mean of d dates, as a share of one date's.

    With m dates in a horizon, dates k apart share max(1 - k / m, 0) of their outcomes, and that is
    their correlation. This is its mean over all d^2 pairs, exact for whole d and m. It is 1 / d
    where nothing overlaps.

    >>> mean_overlap(np.array([4.0, 2.0]), np.array([1.0, 10.0])).tolist()
    [0.25, 0.95]
    """
    d, m = n_dates, np.maximum(dates_in_horizon, 1)
    return np.where(d <= m, 1 - (d**2 - 1) / (3 * d * m), m / d - (m**2 - 1) / (3 * d**2))

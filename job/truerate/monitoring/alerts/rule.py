"""The rule: when is a gap between predicted and actual more than noise?

Real dates differ by far more than sampling explains: storms, holidays, campaigns. So a date's gap,
as a kind of alert defines it, is taken to be

    gap = lasting shift + day effect + sampling error

and the rule asks whether the shift is beyond what is allowed. `noise.py` estimates the other two.
For each of the windows that end today, with its rows pooled and t the days that it stands for:

    critical z = sqrt((3.5 - 0.25 ln min(t, 56))^2 + 2 ln(family size))
    excess     = (|gap| - allowed) / (critical z * standard error)

Here t is the effective number of dates times their usual interval, and the family size is the
number of series that share one budget of false alarms.

An episode opens when the largest excess is over 1. It clears when a window that ends today has a
gap under `allowed` in the episode's direction. That window is the shortest that is at least a week
and two dates, as long as the opening one, and not too noisy. It leaves out dates before the opening
window, so at first it holds fewer. Clearing has no margin for noise, and that hysteresis keeps an
episode from flickering.

It assumes gaps that are roughly normal, and a noise and a cadence that change slowly.

A constant marked *empirical*, in this package, has no derivation and no published source. What
supports it is simulation: the false episodes and the delays that `benchmarks.alerts` measures. Run
that after changing one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.monitoring.alerts.cadence import N_ROWS, TINY, VARIANCE, Dated, Sums
from truerate.monitoring.alerts.noise import WEEK, Statistic, standard_error

# A window holds the last so many days, or the last so many dates if those are more. Short windows
# see a large shift soon, and whole weeks cancel the weekdays' pattern. The dates are empirical.
WINDOW_DAYS = np.array([1, 2, 7, 14, 28, 56])
WINDOW_DATES = np.array([1, 2, 2, 3, 6, 12])

# Empirical. A normal error passes 3.5 on one day in 2,150. A long window overlaps the last one, and
# rare dates are judged rarely. Both have fewer independent tries in a year, so the critical value
# falls with the logarithm of the days: to 2.5 at 56.
ONE_DAY_CRITICAL_Z = 3.5
CRITICAL_Z_SLOPE = 0.25


@dataclass(frozen=True)
class Rule:
    statistic: Statistic
    allowed: float  # a lasting gap up to this size is no cause for an alert
    horizon_days: int


@dataclass(frozen=True)
class State:
    """All that the rule remembers, by series."""

    direction: Ints  # the sign of the open episode's gap, or 0
    # The first day that counts. Days up to the last clearing are left out, so that they cannot
    # reopen it. So are those before an open episode's window, so that they cannot clear it.
    since: Ints
    window_days: Ints  # from the first to the last date of the window that opened the episode

    @classmethod
    def quiet(cls, n_series: int) -> Self:
        """Return the state of series that have had no episode."""
        direction, since, window_days = np.zeros((3, n_series), np.int64)
        return cls(direction=direction, since=since, window_days=window_days)


@dataclass(frozen=True)
class Verdict:
    """By series. One that changes direction both clears and opens."""

    state: State  # for the next date
    opens: NDArray[np.bool_]
    clears: NDArray[np.bool_]
    first: Ints  # the position of the first date of the window that decided


def judge(
    rule: Rule, history: Dated, state: State, *, reference: Dated, family_size: Ints | int = 1
) -> Verdict:
    """Judge the last date of `history`. A series without rows on it keeps its state.

    `reference` dates, from before the model was in use, only teach the noise. `family_size` is the
    number of series that share one budget of false alarms.
    """
    days, today = history.days, history.days[-1]
    series = np.arange(history.sums.shape[2])
    has_rows_today = history.sums[N_ROWS, -1] > 0
    starts = _window_starts(days)

    # These arrays are windows by series.
    firsts = np.maximum(starts[:, None], np.searchsorted(days, state.since))
    pooled, n_dates = _pool(history.sums, lengths=len(days) - firsts)
    gap, sampling_variance = rule.statistic.gap(pooled)
    error = standard_error(
        rule.statistic,
        history,
        reference,
        horizon_days=rule.horizon_days,
        family_size=family_size,
        sampling_variance=sampling_variance,
        n_dates=n_dates,
    )
    z = critical_z(n_dates * history.interval, family_size=family_size)
    size = np.max([sign * gap for sign in rule.statistic.signs], axis=0)
    excess = (size - rule.allowed) / (error * z)

    strongest = excess.argmax(axis=0)
    direction = np.sign(gap[strongest, series]).astype(np.int64)
    opens = has_rows_today & (excess[strongest, series] > 1) & (direction != state.direction)

    is_steady = sampling_variance < rule.statistic.too_noisy_to_clear
    can_clear = is_steady & _is_long_enough(days, starts, opened_by=state.window_days)
    clearing = np.where(can_clear.any(axis=0), can_clear.argmax(axis=0), len(starts) - 1)
    is_back = state.direction * gap[clearing, series] < rule.allowed
    clears = has_rows_today & (state.direction != 0) & (is_back | opens)

    first = firsts[np.where(opens, strongest, clearing), series]
    first_day = days[np.minimum(first, len(days) - 1)]  # a window is empty just after a clearing
    after = State(
        direction=np.select([opens, clears], [direction, 0], state.direction),
        since=np.select([opens, clears], [first_day, today + 1], state.since),
        window_days=np.where(opens, today + 1 - first_day, state.window_days),
    )
    return Verdict(state=after, opens=opens, clears=clears, first=first)


def critical_z(n_days: Floats, *, family_size: Ints | int) -> Floats:
    """Return how many standard errors beyond what is allowed open an episode.

    A normal tail falls about as exp(-z^2 / 2). So adding 2 ln m to z^2 makes a false alarm about m
    times rarer, which is Bonferroni's correction for m series.

    >>> critical_z(np.array([1.0, 56.0, 365.0]), family_size=1).round(2).tolist()
    [3.5, 2.49, 2.49]
    """
    alone = ONE_DAY_CRITICAL_Z - CRITICAL_Z_SLOPE * np.log(np.minimum(n_days, WINDOW_DAYS[-1]))
    corrected: Floats = np.sqrt(alone**2 + 2 * np.log(family_size))
    return corrected


def _window_starts(days: Ints) -> Ints:
    """Return the position of each window's first date."""
    by_days = np.searchsorted(days, days[-1] + 1 - WINDOW_DAYS)
    starts: Ints = np.minimum(by_days, np.maximum(len(days) - WINDOW_DATES, 0))
    return starts


def _pool(sums: Sums, *, lengths: Ints) -> tuple[Sums, Floats]:
    """Return the sums of the last `lengths` dates, and their effective number.

    That is Kish's (sum of w)^2 / sum of w^2, where a date's weight w is its sum of p(1 - p). Equal
    dates count as one each, and a small or missing date for less.
    """
    newest_first = sums[:, : -WINDOW_DAYS[-1] - 1 : -1]
    squared_weights = newest_first[[VARIANCE]] ** 2
    running = np.concatenate([newest_first, squared_weights]).cumsum(axis=1)
    running = np.pad(running, ((0, 0), (1, 0), (0, 0)))  # a window of no dates sums to zero
    totals = running[:, lengths, np.arange(sums.shape[2])]
    pooled, sum_of_squares = totals[:-1], totals[-1]
    return pooled, np.maximum(pooled[VARIANCE] ** 2 / (sum_of_squares + TINY), 1)


def _is_long_enough(days: Ints, starts: Ints, *, opened_by: Ints) -> NDArray[np.bool_]:
    """Tell, as windows by series, which are at least a week and as long as the opening one."""
    # A window stands for every day after the date before its first.
    n_days = np.where(starts > 0, days[-1] - days[starts - 1], np.inf)
    is_long_enough: NDArray[np.bool_] = (WINDOW_DAYS >= WEEK)[:, None] & (
        n_days[:, None] >= opened_by
    )
    return is_long_enough

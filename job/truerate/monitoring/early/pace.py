"""The pace of events: the log of observed over expected, week by week.

A model goes wrong in one of two ways, and weeks are formed to suit each:

- By *vintage*, the week of scoring: newer rows are riskier than it thinks, and older ones are not.
- By *calendar*, the week of the event: something befell all open rows at once.

Either way the pace is taken to stay the same until it changes, which it seldom does. That is a
hidden Markov model, whose state is the pace on a grid. So a week borrows from its neighbours for as
far as they agree with it, and a pace that chance explains is taken to be 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from truerate.arrays import Floats, Ints

PACES = np.linspace(-2.5, 2.5, 201)

# All of these are empirical.
CHANGE_A_WEEK = 0.01  # the chance that the pace is drawn anew
ON_PACE = 0.8  # the chance that it is then 0
PACE_SD = 0.4  # of any other
# The between-week standard deviation of the pace, beyond sampling: while unknown, and at least.
PRIOR_SWING, LEAST_SWING = 0.15, 0.03
PRIOR_WEEKS = 1  # what that prior is worth
SWING_LAG = 2  # weeks between those that are compared, since a swing lingers
FEWEST_WEEKS = 4  # to tell a step from wandering
CLIP = 4**2  # a squared difference counts up to four standard deviations


def _prior() -> Floats:
    bell = np.exp(-0.5 * (PACES / PACE_SD) ** 2)
    prior: Floats = (1 - ON_PACE) * bell / bell.sum()
    prior[len(PACES) // 2] += ON_PACE
    return prior


PRIOR = _prior()


@dataclass(frozen=True)
class Course:
    """How the pace has moved from month to month, as with the seasons."""

    wander_variance: float = 0
    break_week: int | None = None  # the weeks since one step so large that it is no part of that


@dataclass(frozen=True)
class Weeks:
    """Distinct events by week, the latest first."""

    observed: Floats
    expected: Floats

    @classmethod
    def of(cls, weeks_ago: Ints, observed: Floats, expected: Floats) -> Self:
        return cls(*(np.bincount(weeks_ago.ravel(), each.ravel()) for each in (observed, expected)))

    def _gaps(self) -> tuple[Floats, Floats]:
        """Return ln(O / E) for the weeks with rows, and its sampling variance, 1 / sqrt(O E)."""
        has_rows = self.expected > 0
        observed, expected = self.observed[has_rows] + 0.5, self.expected[has_rows] + 0.5
        return np.log(observed / expected), 1 / np.sqrt(observed * expected)

    def course(self) -> Course:
        """Fit one step, and see if it stands out from the wandering."""
        gap, sampling = self._gaps()
        if len(gap) < FEWEST_WEEKS:
            return Course()
        weight = 1 / (sampling + PRIOR_SWING**2)
        gap = gap - np.average(gap, weights=weight)
        n_since = _weeks_since_step(gap, weight)
        is_since = np.arange(len(gap)) < n_since
        after, before = (np.average(gap[s], weights=weight[s]) for s in (is_since, ~is_since))
        wander = _wander_variance(gap - np.where(is_since, after, before), sampling, weight)
        if (after - before) ** 2 > CLIP * (wander + LEAST_SWING**2):
            return Course(wander, break_week=int(np.flatnonzero(self.expected)[n_since - 1]) + 1)
        return Course(_wander_variance(gap, sampling, weight))

    def swing_variance(self) -> float:
        """Return the between-week variance of ln(O / E), beyond sampling.

        It is learnt from differences between weeks, so only a step in the pace could pass for
        a swing. The differences across the largest step are left out, and the others are clipped.
        """
        gap, sampling = self._gaps()
        if len(gap) < FEWEST_WEEKS:
            return PRIOR_SWING**2
        moved = (gap[SWING_LAG:] - gap[:-SWING_LAG]) ** 2 / 2
        by_chance = (sampling[SWING_LAG:] + sampling[:-SWING_LAG]) / 2
        moved = np.minimum(moved, CLIP * np.median(moved))
        # A pair tells as much as a swing of the prior's size would stand out from its sampling.
        weight = (1 + by_chance / PRIOR_SWING**2) ** -2
        n_since = _weeks_since_step(gap, 1 / (sampling + PRIOR_SWING**2))
        weight[max(n_since - SWING_LAG, 0) : n_since] = 0
        learnt = max(float(weight @ (moved - by_chance)), 0)
        pooled = (learnt + PRIOR_WEEKS * PRIOR_SWING**2) / (float(weight.sum()) + PRIOR_WEEKS)
        return max(pooled, LEAST_SWING**2)


def _weeks_since_step(gap: Floats, weight: Floats) -> int:
    """Return where one step fits best, by weighted least squares: at the highest CUSUM."""
    cusum = (weight * (gap - np.average(gap, weights=weight))).cumsum()[:-1]
    since = weight.cumsum()[:-1]
    return int(np.argmax(cusum**2 / (since * (weight.sum() - since)))) + 1


def _wander_variance(gap: Floats, sampling: Floats, weight: Floats) -> float:
    """Return the covariance of neighbouring weeks, less two standard errors of sampling.

    Neither sampling nor a swing that passes within a week adds to it.
    """
    pairs = weight[1:] * weight[:-1] / (weight[1:] @ weight[:-1])
    standard_error = np.sqrt(pairs**2 @ (sampling[1:] * sampling[:-1]))
    return max(float(pairs @ (gap[1:] * gap[:-1]) - 2 * standard_error), 0)


@dataclass(frozen=True)
class Pace:
    weeks: Weeks
    posterior: Floats  # weeks by `PACES`

    @property
    def mean(self) -> Floats:
        return np.asarray(self.posterior @ PACES)

    @property
    def variance(self) -> Floats:
        return np.asarray(self.posterior @ PACES**2 - self.mean**2)

    @property
    def explained(self) -> float:
        """The Poisson log-likelihood that the mean gains over a pace of 0 throughout."""
        return float(self.weeks.observed @ self.mean - self.weeks.expected @ np.expm1(self.mean))


def fit_pace(weeks: Weeks, swing_variance: Floats | float) -> Pace:
    """Run the forward-backward algorithm.

    A week's count is Poisson, but for its swing s, which makes its variance 1 + s² E times as
    large. So its log-likelihood at the pace θ, against 0, is the quasi-likelihood

        (O θ - E (e^θ - 1)) / (1 + s² E)
    """
    poisson = np.outer(weeks.observed, PACES) - np.outer(weeks.expected, np.expm1(PACES))
    log_likelihood = poisson / (1 + swing_variance * weeks.expected)[:, None]
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    # The chain is the same in both directions, and each pass holds the prior once.
    posterior = _one_way(likelihood) * likelihood * _one_way(likelihood[::-1])[::-1] / PRIOR
    return Pace(weeks, posterior / posterior.sum(axis=1, keepdims=True))


def _one_way(likelihood: Floats) -> Floats:
    """Return the chances of each week's pace, given the weeks that come before it in this order."""
    beliefs, belief = np.empty_like(likelihood), PRIOR
    for week, row in enumerate(likelihood):
        beliefs[week] = belief
        joint = belief * row
        belief = (1 - CHANGE_A_WEEK) / joint.sum() * joint + CHANGE_A_WEEK * PRIOR
    return beliefs

"""When within the horizon events come, and so how many the model expects at each age.

The model gives only a date's final rate p. Under proportional hazards that is a cumulative hazard
of -ln(1 - p), which every date spreads over its ages in the same shares g(a).
"""

from dataclasses import dataclass

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.bundle.timing import Timing
from truerate.monitoring.early.triangle import Triangle

ENOUGH_EVENTS = 5_000  # among matured dates, for the bundle's rows to be left out
FEWEST_EVENTS = 30  # to learn a timing from
BY_CHANCE = 0.347  # a constant hazard stays under this distance nine times in ten


@dataclass(frozen=True)
class Baseline:
    shares: Floats  # g(a), which add up to 1
    n_events: float  # the distinct events that they were learnt from

    def share_by(self, ages: Ints) -> Floats:
        """Return g(1) + ... + g(a), for each age a."""
        return np.minimum(self.shares.cumsum(), 1)[ages - 1]

    def rate_by(self, ages: Ints, final_rate: Floats | float) -> Floats:
        """Return the share of rows that should have had an event by each age."""
        return -np.expm1(-cumulative_hazard(final_rate) * self.share_by(ages))

    def expected_events(self, triangle: Triangle) -> Floats:
        """Return what the model expects in each cell, of the rows that were still at risk."""
        hazard = np.outer(cumulative_hazard(triangle.predicted_mean), self.shares)
        return triangle.at_risk * hazard


def cumulative_hazard(rate: Floats | float) -> Floats:
    return np.asarray(-np.log1p(-np.minimum(rate, 1 - 1e-9)))


def learn_baseline(
    triangle: Triangle, of_bundle: Timing | None, calendar_pace: Floats | None = None
) -> Baseline | None:
    """Learn from the matured dates and, while they are few, from the bundle's rows too.

    This is Breslow's estimator, with each date's own final rate r:

        g(a) ∝ events at age a / sum over dates of (rows at risk at a) · -ln(1 - r)

    A change that befell all open rows would pass for a timing, since it came late in the lives of
    the dates that have matured. So the rows at risk are weighed by `calendar_pace`, by weeks ago.
    """
    matured = triangle.take(triangle.is_mature)
    events, at_risk, n_rows = matured.events, matured.at_risk, matured.n_rows
    if calendar_pace is not None:
        factors = np.exp(calendar_pace.take(matured.days_ago // 7, mode="clip"))
        at_risk = at_risk * factors / factors.mean(axis=1, keepdims=True)
    n_events = float((events / matured.copies(triangle.sharing)).sum())
    if (
        of_bundle
        and len(of_bundle.first_events) == triangle.horizon
        and (n_events < min(of_bundle.n_distinct, ENOUGH_EVENTS) or not triangle.has_record)
    ):
        # Each source weighs by its distinct events.
        weight = of_bundle.n_distinct / sum(of_bundle.first_events)
        weight *= events.sum() / n_events if n_events else 1
        own, n_own = weight * np.array(of_bundle.first_events), weight * of_bundle.n_rows
        events, n_rows = np.vstack([events, own]), np.append(n_rows, n_own)
        at_risk = np.vstack([at_risk, n_own - own.cumsum() + own])
        n_events += of_bundle.n_distinct
    if n_events < FEWEST_EVENTS:
        return None
    exposure = cumulative_hazard(events.sum(axis=1) / n_rows) @ at_risk
    # One more event, spread over all ages, leaves none of them impossible.
    hazard = (events.sum(axis=0) + 1 / triangle.horizon) / (exposure + 1)
    return Baseline(_towards_steady(hazard / hazard.sum(), n_events), n_events)


def _towards_steady(shares: Floats, n_events: float) -> Floats:
    """Draw the shares to a constant hazard, as far as chance could explain the difference.

    A panel's hazard is nearly constant, and its few distinct events would only add noise. The
    distance is the Cramér-von Mises statistic, and the weight that of James and Stein.
    """
    steady = 1 / len(shares)
    distance = n_events * float(np.mean((shares - steady).cumsum() ** 2))
    return steady + (shares - steady) * (1 - BY_CHANCE / max(distance, BY_CHANCE))

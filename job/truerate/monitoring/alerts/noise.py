"""How far a gap strays when the model is right in the long run.

`rule.py` says what *empirical* means.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.monitoring.alerts.cadence import (
    CLIP,
    N_ROWS,
    TINY,
    Dated,
    Sums,
    mean_overlap,
    overlap_days,
)

WEEK = 7
# Empirical: the most dates from which the noise is learned. More would be steadier, and slower to
# adapt.
MEMORY = 120
# Assumed, not learned: the correlation of one date's effect with the next's, at any cadence. It is
# also that of the "lasting" worlds in `benchmarks.alerts`, which therefore test no stronger one.
AUTOCORRELATION = 0.45
# How far apart two dates must be for their effects to have little in common. Daily ones then have a
# correlation of 0.45^3, or 0.09. Rarer ones have 0.2, since they cannot spare more pairs.
SHORT_LAG_DAYS, LEAST_LAG_DATES = 3, 2
# Empirical: the least standard deviation of the day effect that is ever assumed, so that a million
# rows a date do not make every gap significant.
LEAST_SD = 0.03
PRIOR_HALF_LIFE = 4  # empirical: the pairs of dates that halve the prior's variance


@dataclass(frozen=True)
class Statistic:
    """What a kind of alert measures."""

    gap: Callable[[Sums], tuple[Floats, Floats]]  # 0 for a right model, and its sampling variance
    # Roughly that variance, without regard to which way the gap went. It weighs dates.
    usual_variance: Callable[[Sums], Floats]
    prior_sd: float  # of the day effect: what is assumed with no history
    too_noisy_to_clear: float  # a window with this sampling variance is passed over for a longer
    signs: tuple[int, ...]  # of the gaps that are worth an episode


class Pairs(NamedTuple):
    """Each field is pairs of dates by series."""

    half_squared_difference: Floats
    sampling_variance: Floats  # the part of that which sampling explains
    usual_variance: Floats  # the same, by `Statistic.usual_variance`
    unshared: Floats  # the share of their outcomes that the two dates do not have in common
    counts: Floats  # 1 where both dates have rows, else 0


def standard_error(
    statistic: Statistic,
    history: Dated,
    reference: Dated,
    *,
    horizon_days: int,
    family_size: Ints | int,
    sampling_variance: Floats,
    n_dates: Floats,
) -> Floats:
    """Return the standard error of each window's gap, as an estimate of the lasting shift.

    With d the window's effective number of dates:

        variance = sampling variance * d * mean overlap(d)
                   + between-day variance * max(autocorrelation factor(d) / d, mean overlap(d))

    A panel's overlap applies to day effects too, since one storm falls in many dates' horizons.
    """
    overlap = overlap_days(history, horizon_days)
    before_today = history.take(dates=slice(-1))  # so that a shift today does not pass for noise
    sources = (before_today, overlap), (reference, overlap_days(reference, horizon_days))
    own, borrowed = (
        pairs_of(statistic, dated, overlap=days, lags=(SHORT_LAG_DAYS, WEEK))
        for dated, days in sources
    )
    with_weekdays, without_weekdays = (
        between_day_variance(*pairs, prior_sd=statistic.prior_sd, family_size=family_size)
        for pairs in zip(own, borrowed, strict=True)
    )
    # Weekdays differ, but that cancels over a week. A week of unequal days counts as just under 7.
    of_one_date = np.where(n_dates * history.interval < WEEK - 1, with_weekdays, without_weekdays)

    shared = mean_overlap(n_dates, overlap / history.interval)
    from_day_effects = of_one_date * np.maximum(autocorrelation_factor(n_dates) / n_dates, shared)
    error: Floats = np.sqrt(sampling_variance * n_dates * shared + from_day_effects)
    return error


def autocorrelation_factor(n_dates: Floats) -> Floats:
    """Return how many times the variance of a mean of d dates exceeds that of independent ones.

    Day effects are taken to be AR(1), with correlation r^k at k dates apart. This is the closed
    form of 1 + 2 * sum over 0 < k < d of (1 - k / d) r^k.

    >>> autocorrelation_factor(np.array([1.0, 2.0])).round(2).tolist()
    [1.0, 1.45]
    """
    r = AUTOCORRELATION
    return (1 + r) / (1 - r) - 2 * r * (1 - r**n_dates) / (n_dates * (1 - r) ** 2)


def pairs_of(
    statistic: Statistic, dated: Dated, *, overlap: Ints, lags: tuple[int, ...]
) -> list[Pairs]:
    """For each lag, pair every date with the latest that is at least so many days before it."""
    gap, variance = statistic.gap(dated.sums)
    usual = statistic.usual_variance(dated.sums)
    days, has_rows = dated.days, dated.sums[N_ROWS] > 0

    def at(lag: int) -> Pairs:
        partner = np.searchsorted(days, days - lag, side="right") - 1
        partner = np.minimum(partner, np.arange(len(days)) - LEAST_LAG_DATES)
        later = np.flatnonzero(partner >= 0)
        earlier = partner[later]
        unshared = np.minimum((days[later] - days[earlier])[:, None] / overlap, 1)
        return Pairs(
            half_squared_difference=(gap[later] - gap[earlier]) ** 2 / 2,
            sampling_variance=unshared * (variance[later] + variance[earlier]) / 2,
            usual_variance=unshared * (usual[later] + usual[earlier]) / 2,
            unshared=unshared,
            counts=1.0 * (has_rows[later] & has_rows[earlier]),
        )

    return [at(lag) for lag in lags]


def between_day_variance(
    own: Pairs, borrowed: Pairs, *, prior_sd: float, family_size: Ints | int
) -> Floats:
    """Return each series' variance of the day effect, from its own and the reference's pairs.

    It is a moment estimate. If two dates have a share u of their outcomes apart, and their effects
    are otherwise independent,

        E[(gap - earlier gap)^2 / 2] = u * (between-day variance + sampling variance)

    Differences ignore a lasting shift, and clipping them ignores the jump at its start. `learned`
    is the weighted mean of what each pair says. With k the effective number of pairs:

        estimate = learned * (k + 4 + 4 ln(family size)) / (k + 2)
                   + prior_sd^2 / 2^(k / PRIOR_HALF_LIFE) + LEAST_SD^2

    The first factor is empirical. Like Student's t, it widens an estimate from few pairs, and more
    so further out in the tail, where a large family is judged.

    Dividing by a panel's small u also magnifies noise that its dates do not share, such as that of
    the predictions. So the division may raise `learned` as far as prior_sd^2, and no further.
    """
    # The reference days fade out as the series' own pairs fill the memory.
    fading = np.maximum(1 - own.counts.sum(axis=0) / MEMORY, 0)
    borrowed = borrowed._replace(counts=borrowed.counts * fading)
    both = map(np.concatenate, zip(borrowed, own, strict=True))
    observed, sampling, usual, unshared, counts = both
    estimate = np.full(counts.shape[1], prior_sd**2)
    for _ in range(3):  # the weights and the clipping depend on the estimate, so it is refined
        # A square's variance goes as its mean squared. So a date of a few rows, whose sampling
        # variance is large and only roughly known, gets next to no weight.
        weight = counts * (unshared / (unshared * estimate + usual)) ** 2
        weight /= weight.sum(axis=0) + TINY
        n_pairs = weight.sum(axis=0) ** 2 / ((weight**2).sum(axis=0) + TINY)  # Kish's
        clipped = np.minimum(observed, CLIP * (unshared * estimate + sampling))
        beyond_sampling = weight * (clipped - sampling)
        magnified = np.clip((beyond_sampling / unshared).sum(axis=0), 0, prior_sd**2)
        learned = np.maximum(beyond_sampling.sum(axis=0), magnified)
        prior = prior_sd**2 * 0.5 ** (n_pairs / PRIOR_HALF_LIFE) + LEAST_SD**2
        estimate = learned * (n_pairs + 4 + 4 * np.log(family_size)) / (n_pairs + 2) + prior
    return estimate

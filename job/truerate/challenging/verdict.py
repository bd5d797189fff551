"""Whether a challenger's log loss is lower, beyond what the ids and the dates at hand explain.

The estimate is the mean over rows of the challenger's loss minus the published one. Its interval
reaches sqrt(a^2 + max(b, c)^2) each way, where a is `_id_reach`, b is `_date_reach` and c is
`_spell_reach`. `benchmarks/challengers.py` measures how often it is wrong.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Literal

import numpy as np

from truerate.arrays import Codes, Floats, Ints
from truerate.calibration.metrics import LEAST_LIKELY

Verdict = Literal["better", "worse", "unclear"]

N_BUCKETS = 128  # of ids, by their hash
FEWEST_DATES, FEWEST_ROWS = 3, 100
# The ids' part is at 98%. That leaves room, within 5% in all, for skewed losses and for day effects
# that sampling noise hides.
ID_QUANTILE, DATE_QUANTILE = 0.99, 0.975
SHOCK = 0.3  # in log-odds: how far a class's rate is assumed to stray, in 95% of horizons
SWING = 0.2  # likewise for the difference, as a share of the divergence between the two versions
NEGLIGIBLE = 1e-9  # a difference in log loss that rounding can make


@dataclass(frozen=True)
class LossSums:
    """All that the verdict needs of one date. The sums of its chunks add up."""

    n_rows: Floats  # by bucket
    difference: Floats  # by bucket: the challenger's loss minus the published one
    sensitivity: Floats  # by class: the slope of that difference in the class's true log-odds
    divergence: float  # Kullback-Leibler, between the versions: the mean of both directions

    @staticmethod
    def of(published: Floats, challenger: Floats, labels: Codes, buckets: Ints) -> LossSums:
        """The probabilities are all classes by rows."""
        # With d_k = ln(published_k / challenger_k), a row's expected difference is the sum of
        # p_k d_k, and its slope in class k's log-odds is p_k (d_k - that sum).
        by_class = np.log(published.clip(LEAST_LIKELY) / challenger.clip(LEAST_LIKELY))
        p = (published + challenger) / 2
        return LossSums(
            np.bincount(buckets, minlength=N_BUCKETS).astype(float),
            np.bincount(buckets, by_class[labels, np.arange(len(labels))], N_BUCKETS).astype(float),
            (p * (by_class - (p * by_class).sum(axis=0))).sum(axis=1),
            float(((published - challenger) * by_class).sum() / 2),
        )

    def __add__(self, other: LossSums) -> LossSums:
        return LossSums(
            self.n_rows + other.n_rows,
            self.difference + other.difference,
            self.sensitivity + other.sensitivity,
            self.divergence + other.divergence,
        )


@dataclass(frozen=True)
class Difference:
    """The challenger's log loss minus the published one. Too few rows or dates give no interval."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def verdict(self) -> Verdict:
        if self.high is not None and self.high < -NEGLIGIBLE:
            return "better"
        return "worse" if self.low is not None and self.low > NEGLIGIBLE else "unclear"


def paired_difference(by_day: dict[int, LossSums], horizon_days: int) -> Difference:
    """Judge dates that each have labelled rows. The keys count days, from any origin."""
    counts = np.stack([each.n_rows for each in by_day.values()])  # dates by buckets
    sums = np.stack([each.difference for each in by_day.values()])
    n_rows, n_buckets = counts.sum(), np.count_nonzero(counts.sum(axis=0))
    mean = float(sums.sum() / n_rows)
    if len(by_day) < FEWEST_DATES or n_rows < FEWEST_ROWS or n_buckets < 2:
        return Difference(mean)

    rows_a_date = counts.sum(axis=1)
    weights, daily = rows_a_date / n_rows, sums.sum(axis=1) / rows_a_date
    # What each bucket adds to the error of each date's mean, with the small-sample correction.
    errors = (sums - counts * daily[:, None]) / rows_a_date[:, None]
    errors *= np.sqrt(n_buckets / (n_buckets - 1))
    days = np.array(list(by_day))
    overlap = np.maximum(1 - np.abs(days[:, None] - days) / max(horizon_days, 1), 0)
    total = reduce(add, by_day.values())

    of_dates = max(
        _date_reach(daily, errors, weights, overlap),
        _spell_reach(total, weights @ overlap @ weights),
    )
    reach = float(np.hypot(_id_reach(weights @ errors, int(n_buckets)), of_dates))
    return Difference(mean, mean - reach, mean + reach)


def _id_reach(errors: Floats, n_buckets: int) -> float:
    """Allow for which ids were scored: t times the standard error clustered by bucket.

    An id is in the same bucket on every date. So an event that labels many of its rows, or a
    model's lasting mistake about it, counts once.
    """
    return float(_t_quantile(n_buckets - 1, ID_QUANTILE) * np.linalg.norm(errors))


def _date_reach(daily: Floats, errors: Floats, weights: Floats, overlap: Floats) -> float:
    """Allow for day effects, taken to correlate as much as two dates' horizons overlap.

    With effects of variance v and a mean overlap r, their mean has variance v r, and the dates
    spread around it by v (1 - r) plus sampling noise. So v r = (spread - noise) r / (1 - r). The
    degrees of freedom are Satterthwaite's for that spread.
    """
    spread = weights @ (daily - weights @ daily) ** 2
    noise = weights @ ((errors - weights @ errors) ** 2).sum(axis=1)
    shared = weights @ overlap @ weights
    variance = max(spread - noise, 0) * shared / (1 - shared)
    form = (np.diag(weights) - np.outer(weights, weights)) @ overlap
    freedom = np.trace(form) ** 2 / np.sum(form * form.T)
    return float(_t_quantile(freedom, DATE_QUANTILE) * np.sqrt(variance))


def _spell_reach(total: LossSums, mean_overlap: float) -> float:
    """Allow for a spell that all the dates share, so that no spread among them can show it.

    A busy spell favours whichever version predicts higher, and any spell may suit one version where
    the two disagree. `SHOCK` and `SWING` are assumptions about their sizes, not estimates. Both
    shrink with the square root of the number of separate horizons, 1 / `mean_overlap`.
    """
    shift = max(SHOCK * np.abs(total.sensitivity).max(), SWING * total.divergence)
    return float(shift / total.n_rows.sum() * np.sqrt(mean_overlap))


def _t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit  # slow to import, and a report seldom needs it

    return float(stdtrit(freedom, level))

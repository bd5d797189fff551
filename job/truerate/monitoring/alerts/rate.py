"""The rate alert: do the actual odds differ from the predicted ones by more than `tolerance`?

`rule.py` says what *empirical* means.
"""

from collections.abc import Iterator
from datetime import date

import numpy as np

from truerate.arrays import Floats
from truerate.monitoring.alerts.cadence import N_ROWS, TINY, VARIANCE, Sums
from truerate.monitoring.alerts.episodes import Change, Kind
from truerate.monitoring.alerts.events import Alert, Description, Finding
from truerate.monitoring.alerts.evidence import Evidence
from truerate.monitoring.alerts.noise import Statistic
from truerate.monitoring.alerts.recent_sums import Piece, ReferenceSums, sums_of
from truerate.monitoring.alerts.rule import Rule
from truerate.monitoring.figures import segment_is, series_of

LEAST_SENSITIVITY = 0.25  # empirical: a sharp model's gap is scaled up at most four times


def log_odds_gap(sums: Sums) -> tuple[Floats, Floats]:
    """Return the shift in log-odds that would make predicted meet actual, and its variance.

    With n rows, A outcomes, and P and V the sums of p and of p(1 - p):

        gap         = (logit(A / n) - logit(P / n)) / sensitivity
        sensitivity = V / (P (1 - P / n))

    The sensitivity is how far logit(P / n) moves when every row's log-odds move by one. It is 1 if
    all rows have the same p, and less for a sharp model, whose rows are near 0 or 1.

    The variance is from sampling alone, of independent rows. Where A is P it is about 1 / V. Else
    it is the geometric mean of the variances at the actual and at the predicted rate. It is divided
    by the sensitivity and not by its square, since a sharp model's outcomes vary that much less.

    >>> gap, variance = log_odds_gap(np.array([10_000, 5_000, 2_500, 7_311]))
    >>> round(float(gap), 3), round(float(variance), 5)
    (1.0, 0.00045)
    """
    n, predicted, variance, actual = sums
    sensitivity = (variance * n + TINY) / (predicted * (n - predicted) + TINY)
    sensitivity = np.clip(sensitivity, LEAST_SENSITIVITY, 1)
    # Half a row in each cell (the Haldane-Anscombe correction) keeps a count of 0 finite.
    actual_yes, actual_no = actual + 0.5, n - actual + 0.5
    predicted_yes, predicted_no = predicted + 0.5, n - predicted + 0.5
    gap = np.log(actual_yes * predicted_no / (actual_no * predicted_yes))
    sampling_variance = (n + 1) / np.sqrt(actual_yes * actual_no * predicted_yes * predicted_no)
    return gap / sensitivity, sampling_variance / sensitivity


RATE = Statistic(
    gap=log_odds_gap,
    # Not the gap's own variance. That is largest on dates with no outcomes, and to discount those
    # would hide half the noise of a rare class.
    usual_variance=lambda sums: 1 / (sums[VARIANCE] + TINY),
    prior_sd=0.4,  # empirical
    too_noisy_to_clear=0.5,  # empirical: about two outcomes' worth
    signs=(-1, 1),
)


def rate_rule(*, tolerance: float, horizon_days: int) -> Rule:
    """The tolerance is in odds: 0.1 allows odds 1.1 times too high or too low."""
    return Rule(RATE, allowed=float(np.log1p(tolerance)), horizon_days=horizon_days)


def rate_alert(evidence: Evidence, *, tolerance: float, horizon_days: int) -> Alert:
    def read(first: date, last: date) -> Iterator[Piece]:
        for day, rows in evidence.rows(first, last):
            series = series_of(rows, evidence.details.model_id)
            yield Piece(day, series, sums_of(rows, predicted="predicted_mean_labelled"))

    rule = rate_rule(tolerance=tolerance, horizon_days=horizon_days)
    return Alert(Kind.RATE, rule, read, _describe, reference=ReferenceSums(evidence.details).of)


def _describe(finding: Finding) -> Description:
    series = finding.series
    _, predicted, _, actual = (finding.sums / finding.sums[N_ROWS]).tolist()
    where = f" where {segment_is(series.segment, series.segment_value)}" if series.segment else ""
    still = "" if finding.change is Change.OPENED else "no longer "
    message = (
        f"The model {still}{finding.direction} class {series.class_name}{where}: it predicted "
        f"{predicted:.1%} and {actual:.1%} happened, {finding.when}."
    )
    return Description(predicted, actual, message)

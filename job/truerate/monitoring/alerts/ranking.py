"""The ranking alert: does the model tell rows apart as well as its probabilities claim?

A calibrated model's probabilities imply an AUC. This alert compares the AUC that happened with that
one, so a model that is weak and says so raises nothing. `rule.py` says what *empirical* means.
"""

from collections.abc import Iterator
from datetime import date

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.links import sigmoid
from truerate.monitoring.alerts.cadence import ACTUAL, N_ROWS, N_SUMS, PREDICTED, TINY, Sums
from truerate.monitoring.alerts.episodes import Change, Kind
from truerate.monitoring.alerts.events import Alert, Description, Finding
from truerate.monitoring.alerts.evidence import Evidence
from truerate.monitoring.alerts.noise import Statistic
from truerate.monitoring.alerts.recent_sums import Piece, sums_of
from truerate.monitoring.alerts.rule import Rule
from truerate.monitoring.figures import Series
from truerate.monitoring.statistics import N_DECILES

# After the four sums of all rows come three of `ranking_sums`, and the top decile's own four.
CLAIMED, ACHIEVED, ACHIEVED_VARIANCE = range(N_SUMS, N_SUMS + 3)
TOP = slice(N_SUMS + 3, None)

# Empirical: the share of its claim that a model may lose, as from an AUC of 0.77 to one of 0.73.
# A halved slope loses 0.4 there, and about 0.2 for a model as sharp as 0.95.
ALLOWED_LOSS = 0.15
LEAST_CHANCE = 1e-6  # keeps the log-odds of a decile that is sure of itself finite
ONE_OUTCOME = 1 / 12  # the variance of a uniform rank, which is what one outcome at random adds


def ranking_sums(deciles: Floats) -> Sums:
    """Return a date's sums, from the usual four by anything by deciles, the highest first.

    A decile has n rows, a outcomes, a mean probability p and a mid-rank x, from 1/2 at the top to
    -1/2 at the bottom. Its chance q is p, moved by the one shift in log-odds that gives the date's
    actual total. That takes out a day effect or a wrong rate, which are the rate alert's business.

        achieved = sum of x a
        claimed  = sum of x n q

    With N rows and A outcomes, achieved is (AUC - 1/2) A (N - A) / N, where rows of one decile are
    tied. Given the total, its variance is the sum of w (x - weighted mean of x)^2, for independent
    rows. The weight w is the mean of n q (1 - q) and a (1 - a / n): the first alone would overrate
    a few outcomes in deciles where none were expected.
    """
    n, predicted, _, actual = deciles
    n_rows, n_outcomes = n.sum(axis=-1, keepdims=True) + TINY, actual.sum(axis=-1, keepdims=True)
    rank = 0.5 - (n.cumsum(axis=-1) - n / 2) / n_rows
    chance = _shifted_to(n_outcomes / n_rows, predicted / (n + TINY), share=n / n_rows)
    weight = (n * chance * (1 - chance) + actual * (1 - actual / (n + TINY))) / 2
    centre = np.sum(weight * rank, axis=-1) / (weight.sum(axis=-1) + TINY)
    by_decile = [rank * n * chance, rank * actual, weight * (rank - centre[..., None]) ** 2]
    return np.concatenate([deciles.sum(axis=-1), np.sum(by_decile, axis=-1), deciles[..., 0]])


def _shifted_to(rate: Floats, probability: Floats, *, share: Floats) -> Floats:
    """Move the deciles' log-odds together until their mean is `rate`. It is found by bisection."""
    probability = np.clip(probability, LEAST_CHANCE, 1 - LEAST_CHANCE)
    log_odds = np.log(probability / (1 - probability))
    shift = np.zeros_like(rate)
    for step in 16 / 2.0 ** np.arange(20):  # reaches 32 either way, to within 0.00003
        mean = np.sum(share * sigmoid(log_odds + shift), axis=-1, keepdims=True)
        shift += np.where(mean < rate, step, -step)
    return sigmoid(log_odds + shift)


def ranking_gap(sums: Sums) -> tuple[Floats, Floats]:
    """Return achieved / claimed - 1, and its variance from sampling.

    It is 0 for a model that ranks as it claims, and -1 for one that does no better than chance.
    `ONE_OUTCOME` makes a date with no outcomes, or with equal scores, count as knowing nothing.
    """
    claimed = np.maximum(sums[CLAIMED], LEAST_CHANCE)
    gap = (sums[ACHIEVED] - sums[CLAIMED]) / claimed
    return gap, (sums[ACHIEVED_VARIANCE] + ONE_OUTCOME) / claimed**2


RANKING = Statistic(
    gap=ranking_gap,
    usual_variance=lambda sums: ranking_gap(sums)[1],
    prior_sd=0.15,  # empirical: an AUC of 0.77 that strays by 0.04
    too_noisy_to_clear=0.01,  # empirical: a halved slope is then over two errors from clearing
    signs=(-1,),  # to rank better than claimed is no fault
)


def ranking_rule(*, horizon_days: int) -> Rule:
    return Rule(RANKING, allowed=ALLOWED_LOSS, horizon_days=horizon_days)


def ranking_alert(evidence: Evidence, *, horizon_days: int) -> Alert:
    def read(first: date, last: date) -> Iterator[Piece]:
        for day, rows in evidence.deciles(first, last):
            rows = rows.sort_by([("class", "ascending"), ("decile", "ascending")])
            names = rows["class"].to_pylist()[::N_DECILES]
            series = [Series(evidence.details.model_id, name, None, None) for name in names]
            deciles = sums_of(rows, predicted="predicted_mean").reshape(N_SUMS, -1, N_DECILES)
            yield Piece(day, series, ranking_sums(deciles))

    return Alert(Kind.RANKING, ranking_rule(horizon_days=horizon_days), read, _describe)


def _describe(finding: Finding) -> Description:
    """The event's two rates are those of the top tenth."""
    top = finding.sums[TOP]
    (predicted, actual), (rest_predicted, rest_actual) = (
        (sums[[PREDICTED, ACTUAL]] / max(sums[N_ROWS], 1)).tolist()
        for sums in (top, finding.sums[:N_SUMS] - top)
    )
    verdict = (
        "worse than its scores claim"
        if finding.change is Change.OPENED
        else "about as well as its scores claim again"
    )
    message = (
        f"The model tells class {finding.series.class_name} apart {verdict}: for the top tenth of "
        f"rows it predicted {predicted:.1%} and {actual:.1%} happened, and for the rest it "
        f"predicted {rest_predicted:.1%} and {rest_actual:.1%} happened, {finding.when}."
    )
    return Description(predicted, actual, message)

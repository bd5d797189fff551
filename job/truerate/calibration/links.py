"""From margins to a model's own, uncalibrated probabilities.

In this package, arrays are outputs by rows. Two classes have one output, the positive one's.
Sums over outputs run in a fixed order, so that a row's result never depends on its batch.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from truerate.arrays import Codes, Floats


@dataclass(frozen=True)
class Padded:
    """The link of a model that gives probabilities and has no margins of its own, such as a forest.

    Such a model can say 0, whose log-odds are infinite and would ruin a calibrator's fit. So its
    margins are those of `p + padding`, in each class, and the link takes the padding off again.

    >>> link = Padded(0.005)
    >>> link.margins(np.array([[0.0, 0.3]])).round(2).tolist()
    [[-5.3, -0.84]]
    >>> probabilities(link.margins(np.array([[0.0, 0.3]])), link).tolist()
    [[0.0, 0.3]]
    """

    padding: float  # about half of the least probability above 0 that the model can give

    def margins(self, probability: Floats) -> Floats:
        log = _floored_log(probability + self.padding)
        return log - _floored_log(1 - probability + self.padding) if len(log) == 1 else log

    def probabilities(self, margins: Floats) -> Floats:
        padded = sigmoid(margins) if len(margins) == 1 else softmax(margins)
        probability = padded * (1 + max(len(margins), 2) * self.padding) - self.padding
        # The way there and back can change the last bits. But 30 votes of 100 must be 0.3 exactly,
        # to reach a threshold of 0.3.
        rounded = np.abs(probability).round(6)
        return np.where(np.abs(probability - rounded) < 1e-14, rounded, probability)


# The last two names round as XGBoost does, because an imported isotonic calibrator has steps that
# lie exactly on XGBoost's float32 probabilities.
Link = Literal["logistic", "softmax", "logistic32", "softmax32"] | Padded

SUREST = 700.0  # the largest log-odds whose exponential is finite, with room to spare


def total(rows: Iterable[Floats]) -> Floats:
    summed: Floats = reduce(np.add, rows)
    return summed


def sigmoid(log_odds: Floats) -> Floats:
    odds_against: Floats = np.exp(np.minimum(-log_odds, SUREST))
    return 1 / (1 + odds_against)


def log_sigmoid(log_odds: Floats) -> Floats:
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.abs(log_odds)))


def softmax(scores: Floats) -> Floats:
    weights: Floats = np.exp(scores - scores.max(axis=0))
    return weights / total(weights)


def probabilities(margins: Floats, link: Link) -> Floats:
    """Return what the library's `predict_proba` gives for these margins."""
    if isinstance(link, Padded):
        return link.probabilities(margins)
    if link == "logistic":
        return sigmoid(margins)
    if link == "softmax":
        return softmax(margins)
    if link == "logistic32":
        odds_against = np.exp(np.minimum(-margins, 88.7)).astype(np.float32)
        return (1 / (odds_against + 1)).astype(np.float64)
    scores = margins.astype(np.float32)
    weights = np.exp(scores - scores.max(axis=0), dtype=np.float64).astype(np.float32)
    shares: Floats = (weights / total(weights.astype(np.float64)).astype(np.float32)).astype(float)
    return shares


def log_probabilities(margins: Floats, link: Link) -> Floats:
    """Return the log of many classes' probabilities, scaled to sum to one, without underflow."""
    scores = log_sigmoid(margins) if link in ("logistic", "logistic32") else margins
    shifted: Floats = scores - scores.max(axis=0)
    return shifted - np.log(total(np.exp(shifted)))


def margins_of(probability: Floats) -> Floats:
    """Return the log-odds of one output, or the log of several, for a model that has no margin."""
    return Padded(0.0).margins(probability)


def _floored_log(probability: Floats) -> Floats:
    log: Floats = np.log(np.maximum(probability, np.exp(-SUREST)))
    return log


def is_float32(link: Link) -> bool:
    return link in ("logistic32", "softmax32")


def all_classes(probability: Floats) -> Floats:
    """Return a row for every class: for two classes, add the negative one's."""
    return np.concatenate([1 - probability, probability]) if len(probability) == 1 else probability


def outcomes(labels: Codes, n_outputs: int) -> Floats:
    """Return 1 where an output's class happened and 0 elsewhere, as outputs by rows."""
    classes = np.arange(n_outputs) + (n_outputs == 1)
    happened: Floats = (labels == classes[:, None]).astype(np.float64)
    return happened

"""How good probabilities and assigned classes are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Codes, Column, Floats, Ints
from truerate.calibration.curves import FEWEST_ROWS, Point, reliability_curve
from truerate.calibration.links import all_classes, outcomes

N_BINS = 20
LEAST_LIKELY = 1e-15  # keeps the log loss finite

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Bin:
    """The rows whose probability is in [low, high); the last bin includes 1."""

    low: float
    high: float
    count: int
    share: float
    positives: int
    predicted_mean: float
    actual_rate: float
    gap: float  # actual minus predicted


def reliability(probability: Floats, happened: Floats) -> list[Bin]:
    """Return the bins, 0.05 wide, that hold any rows of one class's probabilities.

    >>> [each.low for each in reliability(np.array([0.15, 0.3, 1.0]), np.ones(3))]
    [0.15, 0.3, 0.95]
    """
    # Multiplying is exact at the edges, where stepping by 0.05 is not.
    position = np.minimum((probability * N_BINS).astype(np.int64), N_BINS - 1)
    sums = (np.bincount(position, w).tolist() for w in (None, happened, probability))
    return [
        Bin(i / N_BINS, (i + 1) / N_BINS, n, n / len(position), int(y), p / n, y / n, (y - p) / n)
        for i, (n, y, p) in enumerate(zip(*sums, strict=True))
        if n
    ]


def worst_bin(bins: list[Bin]) -> Bin:
    """Return the bin whose gap goes furthest beyond chance. Thin ones count only if all are."""
    filled = [each for each in bins if each.count >= FEWEST_ROWS] or bins
    return max(filled, key=lambda b: Point(b.count, b.predicted_mean, b.actual_rate).sure_gap)


def ece(bins: list[Bin]) -> float:
    """Return the expected calibration error: the mean size of the gap, over rows."""
    return sum(each.share * abs(each.gap) for each in bins)


def auc_and_ks(score: Floats, happened: Floats) -> tuple[float, float] | tuple[None, None]:
    """Return the area under the ROC curve, and the largest lead of its true over false rate.

    >>> auc_and_ks(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0.0, 0, 1, 1]))
    (0.75, 0.5)
    """
    positive, negative = np.sort(score[happened > 0]), np.sort(score[happened == 0])
    if not len(positive) or not len(negative):
        return None, None
    below, up_to = (np.searchsorted(negative, positive, side) for side in ("left", "right"))
    lead = below / len(negative) - np.searchsorted(positive, positive) / len(positive)
    return float(np.mean(below + up_to) / 2 / len(negative)), float(lead.max())


def log_loss(probability: Floats, labels: Codes) -> float:
    own = all_classes(probability)[labels, np.arange(len(labels))]
    return float(-np.log(np.maximum(own, LEAST_LIKELY)).mean())


def brier(probability: Floats, labels: Codes) -> float:
    """Return the mean squared error: of the positive class, or summed over many classes."""
    return float(((probability - outcomes(labels, len(probability))) ** 2).sum(axis=0).mean())


def confusion(labels: Codes, assigned: Codes, n_classes: int) -> Counts:
    """Count rows by actual class (down) and assigned class (across). Uncertain comes last."""
    width = n_classes + 1
    cells = np.bincount(labels.astype(np.int64) * width + assigned % width, minlength=width**2)
    return cells.reshape(width, width)[:n_classes]


def f1_by_class(table: Counts) -> Floats:
    f1: Floats = 2 * table.diagonal() / np.maximum(table.sum(axis=0)[:-1] + table.sum(axis=1), 1)
    return f1


def log_odds_of(count: float, n_rows: float) -> float:
    """Return the log-odds of a count. Half a row on each side keeps that of 0 finite."""
    return math.log((count + 0.5) / (n_rows - count + 0.5))


def count_into(edges: Iterable[float], values: Column) -> Ints:
    """Count values up to each edge, above the last, and missing, as the engine does."""
    filled = len(values) - np.count_nonzero(np.isnan(values))
    above = np.array([filled, *(np.count_nonzero(values > np.float64(e)) for e in edges), 0])
    return np.append(-np.diff(above), len(values) - filled)


def psi(counts: Counts, reference: Counts) -> float:
    """Return the population stability index: the sum of (a - b) ln(a / b) over bins' shares.

    Under 0.1 is usually read as no change, and over 0.25 as a large one.

    >>> round(psi(np.array([700, 300]), np.array([500, 500])), 2)
    0.17
    """
    now, before = (np.maximum(each / each.sum(), 1e-4) for each in (counts, reference))
    return float(np.sum((now - before) * np.log(now / before)))


def is_large(psi: float, n_rows: int) -> bool:
    """Tell whether a PSI shows a large change. Chance alone gives about bins / rows."""
    return psi > 0.25 + 50 / n_rows


@dataclass(frozen=True)
class ClassScores:
    """One class against the rest."""

    predicted_mean: float
    actual_rate: float
    auc: float | None
    ks: float | None
    ece: float
    precision: float
    recall: float
    f1: float
    bins: list[Bin]
    worst_bin: Bin
    curve: list[Point]


@dataclass(frozen=True)
class Scores:
    """Every metric for one set of probabilities. With many classes, AUC, KS and ECE are means."""

    auc: float | None
    ks: float | None
    brier: float
    log_loss: float
    ece: float
    accuracy: float  # an uncertain row counts as wrong
    micro_f1: float
    macro_f1: float
    uncertain_share: float
    by_class: list[ClassScores]
    confusion: list[list[int]]


def measure(probability: Floats, labels: Codes, assigned: Codes) -> Scores:
    each = all_classes(probability)
    table = confusion(labels, assigned, len(each))
    hits, n_actual, n_assigned = table.diagonal(), table.sum(axis=1), table.sum(axis=0)[:-1]
    f1, by_class = f1_by_class(table), []
    for code, (p, happened) in enumerate(zip(each, outcomes(labels, len(each)), strict=True)):
        bins = reliability(p, happened)
        auc, ks = auc_and_ks(p, happened)
        by_class.append(
            ClassScores(
                predicted_mean=float(p.mean()),
                actual_rate=float(happened.mean()),
                auc=auc,
                ks=ks,
                ece=ece(bins),
                precision=float(hits[code] / max(n_assigned[code], 1)),
                recall=float(hits[code] / max(n_actual[code], 1)),
                f1=float(f1[code]),
                bins=bins,
                worst_bin=worst_bin(bins),
                curve=reliability_curve(p, happened),
            )
        )

    def mean(metric: str) -> float | None:
        values = [getattr(scores, metric) for scores in by_class[-len(probability) :]]
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else None

    return Scores(
        auc=mean("auc"),
        ks=mean("ks"),
        brier=brier(probability, labels),
        log_loss=log_loss(probability, labels),
        ece=mean("ece") or 0.0,
        accuracy=float(hits.sum() / len(labels)),
        micro_f1=float(2 * hits.sum() / (len(labels) + n_assigned.sum())),
        macro_f1=float(f1[n_actual + n_assigned > 0].mean()),
        uncertain_share=float(table[:, -1].sum() / len(labels)),
        by_class=by_class,
        confusion=table.tolist(),
    )

"""Can the calibrated probabilities be used? The answer never goes beyond what the rows can show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.metrics import Scores
from truerate.columns.classes import Classes

Verdict = Literal["usable", "off", "unclear"]

# Gaps are in log-odds, to first order: the difference of two rates over p (1 - p).
SMALL_SHIFT, LARGE_SHIFT = 0.1, 0.25
# In n p (1 - p), which is about the number of outcomes. With fewer, a shift of 0.5 is within three
# standard errors.
FEWEST_OUTCOMES = 36
SMALL_ECE = 0.02  # beyond 2 / sqrt(n), which allows for what sampling alone gives


@dataclass(frozen=True)
class Advice:
    verdict: Verdict
    sentence: str


def rates_differ(a: Floats, b: Floats, n_rows: float) -> Floats:
    """Return above 1 where rates differ by a tenth and by more than chance on so many rows."""
    variance = _variance(a, b)
    least: Floats = np.maximum(SMALL_SHIFT * variance, 3 * np.sqrt(variance / n_rows))
    return np.abs(a - b) / least


def _variance(a: Floats, b: Floats) -> Floats:
    return np.maximum((a + b) / 2 * (1 - (a + b) / 2), 1e-12)


def advise(scores: Scores, *, n_rows: int, classes: Classes, method: str) -> Advice:
    """Check the means, then the bins, and then whether there are rows enough to trust a pass."""
    by_class = scores.by_class
    predicted, actual = np.array([(each.predicted_mean, each.actual_rate) for each in by_class]).T

    def furthest(distance: Floats) -> int:
        return 1 if classes.is_binary else int(distance.argmax())

    def means(code: int) -> str:
        name = classes.names[code]
        return f"class {name} is predicted at {predicted[code]:.1%} and is {actual[code]:.1%}"

    distance = rates_differ(predicted, actual, n_rows)
    if distance.max() > 1:
        return Advice("off", _for_a_wrong_mean(method, means(furthest(distance))))
    if scores.ece > SMALL_ECE + 2 / np.sqrt(n_rows):
        code = furthest(np.array([each.ece for each in by_class]))
        worst = by_class[code].worst_bin
        return Advice(
            "off",
            f"The mean is right, but the probabilities are not: among the rows where class "
            f"{classes.names[code]} is predicted at {worst.predicted_mean:.1%}, it is "
            f"{worst.actual_rate:.1%}. Run `truerate calibrate --method auto` on rows like these.",
        )
    variance = _variance(predicted, actual)
    doubt = np.maximum(
        np.abs(predicted - actual) / variance / LARGE_SHIFT, FEWEST_OUTCOMES / (n_rows * variance)
    )
    if doubt.max() > 1:
        return Advice(
            "unclear",
            f"{n_rows:,} rows are too few to tell whether the probabilities are right: "
            f"{means(furthest(doubt))}. Evaluate on more rows.",
        )
    sentence = f"The probabilities can be used as they are: {means(furthest(distance))}."
    return Advice("usable", sentence)


def _for_a_wrong_mean(method: str, means: str) -> str:
    if method == "none":
        return f"Fit a calibrator with `truerate calibrate --data`: {means}."
    if method == "temperature":
        return (
            f"A temperature cannot undo a shift: {means}. Run `truerate calibrate --method auto`."
        )
    return (
        f"The calibrator does not fit these rows: {means}. Run `truerate calibrate` on recent "
        "rows, or train again if the features have moved."
    )

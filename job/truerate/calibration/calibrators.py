"""Maps from margins to probabilities. Each is a few plain numbers, stored as they stand."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from truerate.arrays import Floats
from truerate.calibration.links import (
    Link,
    all_classes,
    log_probabilities,
    log_sigmoid,
    margins_of,
    probabilities,
    sigmoid,
    softmax,
    total,
)

Numbers = tuple[float, ...]


@dataclass(frozen=True)
class Uncalibrated:
    """The model's own probabilities."""

    method: Literal["none"] = "none"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        return probabilities(margins, link)


@dataclass(frozen=True)
class Beta:
    """sigmoid(c + a log p - b log(1 - p)), after Kull, Silva Filho and Flach (2017)."""

    a: float
    b: float
    c: float
    method: Literal["beta"] = "beta"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        # log(1 - p) is log p minus the margin, so one logarithm serves both terms.
        return sigmoid((self.a - self.b) * log_sigmoid(margins) + self.b * margins + self.c)


@dataclass(frozen=True)
class Temperature:
    """Margins divided by one number. It cannot undo class weights, which shift them."""

    temperature: float
    method: Literal["temperature"] = "temperature"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        if len(margins) == 1:
            return sigmoid(margins / self.temperature)
        return softmax(log_probabilities(margins, link) / self.temperature)


@dataclass(frozen=True)
class Tempered:
    """softmax(power * log p), scikit-learn's temperature for a model that gives it no margins.

    To keep the logarithm finite, its releases either add a little to p or clip it.
    """

    power: float
    added: float
    clipped_at: float
    method: Literal["temperature"] = "temperature"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        p = all_classes(probabilities(margins, link)).clip(self.clipped_at, 1 - self.clipped_at)
        return softmax(self.power * np.log(p + self.added))[-len(margins) :]


@dataclass(frozen=True)
class Matrix:
    """softmax(W log p + b), for many classes."""

    weights: tuple[Numbers, ...]
    bias: Numbers
    method: Literal["matrix"] = "matrix"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        log_p, weights = log_probabilities(margins, link), np.array(self.weights)
        scores = np.empty_like(log_p)
        step = 32_768 // len(log_p) + 1  # rows whose products stay in the cache
        for start in range(0, log_p.shape[1], step):
            rows = slice(start, start + step)
            products = zip(weights.T, log_p[:, rows], strict=True)
            scores[:, rows] = total(column[:, None] * values for column, values in products)
        return softmax(scores + np.array(self.bias)[:, None])


@dataclass(frozen=True)
class Sigmoid:
    slope: float
    intercept: float

    def __call__(self, x: Floats) -> Floats:
        return sigmoid(self.slope * x + self.intercept)


@dataclass(frozen=True)
class LogitSigmoid:
    """sigmoid(a logit(p) + b), as scikit-learn has it from 1.10 on.

    It keeps p off 0 and 1 by the precision of the model's floats, which caps the log-odds.
    """

    a: float
    b: float
    bits: Literal[32, 64]

    def __call__(self, p: Floats) -> Floats:
        eps = float(np.finfo(f"float{self.bits}").eps)
        return sigmoid(self.a * margins_of(np.clip(p, eps, 1 - eps)[None])[0] + self.b)


@dataclass(frozen=True)
class Interpolated:
    """Straight lines through points, and flat beyond the ends."""

    x: Numbers
    y: Numbers

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.x, self.y)


@dataclass(frozen=True)
class Rising:
    """Straight lines in log-odds that keep rising beyond the ends, so that no two scores tie."""

    knots: Numbers
    log_odds: Numbers

    def __call__(self, x: Floats) -> Floats:
        beyond = x - np.clip(x, self.knots[0], self.knots[-1])
        return sigmoid(np.interp(x, self.knots, self.log_odds) + beyond / (1 + np.abs(beyond)))


Scale = Literal["log_odds", "margin", "probability"]


@dataclass(frozen=True)
class Curves:
    """A curve for each class against the rest. With many classes, the results are rescaled."""

    curves: tuple[Sigmoid | Interpolated | Rising | LogitSigmoid, ...]
    on: Scale
    method: Literal["platt", "isotonic"]

    def __call__(self, margins: Floats, link: Link) -> Floats:
        inputs = on_scale(margins, link, self.on)
        each = np.stack([curve(x) for curve, x in zip(self.curves, inputs, strict=True)])
        if len(each) == 1:
            return each
        each += total(each) == 0  # as in scikit-learn, no evidence for any class gives even odds
        return each / total(each)


@dataclass(frozen=True)
class Mirrored:
    """An imported calibrator that was fitted for the class that is not the positive one."""

    base: Calibrator
    method: Literal["mirrored"] = "mirrored"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        return 1 - self.base(-margins, link)


@dataclass(frozen=True)
class Shifted:
    """Another calibrator, with its intercepts moved."""

    base: Calibrator
    shifts: Numbers
    method: Literal["shifted"] = "shifted"

    def __call__(self, margins: Floats, link: Link) -> Floats:
        before = self.base(margins, link)
        weighted: Floats = before * np.exp(self.shifts)[:, None]
        return weighted / (weighted + (1 - before) if len(before) == 1 else total(weighted))


Calibrator = Uncalibrated | Beta | Temperature | Tempered | Matrix | Curves | Mirrored | Shifted


def on_scale(margins: Floats, link: Link, scale: Scale) -> Floats:
    """Return what a curve reads. For two classes, the margin is the log-odds already."""
    if scale == "probability":
        return probabilities(margins, link)
    if scale == "margin" or len(margins) == 1:
        return margins
    shares = np.exp(log_probabilities(margins, link))
    return np.concatenate([margins_of(share[None]) for share in shares])


def method_name(calibrator: Calibrator) -> str:
    if isinstance(calibrator, Shifted):
        return f"{method_name(calibrator.base)}, shifted"
    return method_name(calibrator.base) if isinstance(calibrator, Mirrored) else calibrator.method

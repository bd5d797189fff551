"""What a pipeline does to a number on its way to a linear model, as plain numbers.

Trees need none of this: their thresholds are moved to the raw column instead. Each formula
keeps the precision that it is given, since a quantile transform jumps where many rows tie.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from truerate.arrays import Column, Floats
from truerate.calibration.calibrators import Numbers


@dataclass(frozen=True)
class Cast:
    kind: Literal["float32", "float64"]

    def __call__(self, x: Column) -> Column:
        return x.astype(self.kind, copy=False)


@dataclass(frozen=True)
class Fill:
    missing: float | None  # the value that is replaced; None for NaN
    value: float
    kind: Literal["fill"] = "fill"

    def __call__(self, x: Column) -> Column:
        is_missing = np.isnan(x) if self.missing is None else x == self.missing
        return np.where(is_missing, self.value, x) if is_missing.any() else x


@dataclass(frozen=True)
class Line:
    """(x - origin) / unit * slope + intercept, which rounds as each of the scalers does."""

    origin: float = 0.0
    unit: float = 1.0
    slope: float = 1.0
    intercept: float = 0.0
    kind: Literal["line"] = "line"

    def __call__(self, x: Column) -> Column:
        y = x - self.origin
        if self.unit != 1:
            y /= self.unit
        if self.slope != 1 or self.intercept:
            y *= self.slope
            y += self.intercept
        return y


@dataclass(frozen=True)
class Clip:
    low: float
    high: float
    kind: Literal["clip"] = "clip"

    def __call__(self, x: Column) -> Column:
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True)
class Power:
    """Box and Cox's (x^λ - 1) / λ, or Yeo and Johnson's: that of 1 + |x|, with 2 - λ below zero."""

    exponent: float
    kind: Literal["box-cox", "yeo-johnson"]

    def __call__(self, x: Column) -> Column:
        if self.kind == "box-cox":
            return _box_cox(np.log(np.where(x > 0, x, np.nan)), self.exponent)
        log = np.log1p(np.abs(x))
        return np.where(x < 0, -_box_cox(log, 2 - self.exponent), _box_cox(log, self.exponent))


def _box_cox(log_x: Column, exponent: float) -> Column:
    return np.expm1(exponent * log_x) / exponent if exponent else log_x


@dataclass(frozen=True)
class Quantile:
    """The share of the training values below x, or the normal score of that share."""

    quantiles: Numbers  # at even steps from the least value to the greatest
    kind: Literal["uniform", "normal"]

    @cached_property
    def _knots(self) -> tuple[Floats, Floats]:
        return np.array(self.quantiles), np.linspace(0, 1, len(self.quantiles))

    def __call__(self, x: Column) -> Column:
        values, shares = self._knots
        # A value that many rows share spans several quantiles, and gets the middle of them.
        share = (np.interp(x, values, shares) - np.interp(-x, -values[::-1], -shares[::-1])) / 2
        share = share.astype(x.dtype)
        if self.kind == "uniform":
            return np.where(x == values[0], 0, np.where(x == values[-1], 1, share))
        from scipy.special import ndtri

        near = 1e-7  # scikit-learn's: this close to an end is at it, and no share is more extreme
        share = np.where(x - near < values[0], 0, np.where(x + near > values[-1], 1, share))
        least = near - np.spacing(1)
        score: Column = ndtri(np.clip(share.astype(np.float64), least, 1 - least)).astype(x.dtype)
        return score


Formula = Cast | Fill | Line | Clip | Power | Quantile

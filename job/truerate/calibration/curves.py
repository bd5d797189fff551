"""Reliability curves: the actual rate against the predicted mean, for groups of similar rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from truerate.arrays import Floats

FEWEST_ROWS = 30  # in a group whose rate is worth showing
SAMPLE_ROWS = 50_000  # to find the deciles' edges
Z_95 = 1.96


def wilson_interval(rate: Floats, n_rows: Floats) -> tuple[Floats, Floats]:
    """Return the 95% interval of a rate r, among n independent rows. With k = z² / n, it is

        (r + k / 2 ± sqrt(k r (1 - r) + k² / 4)) / (1 + k)

    >>> np.round(wilson_interval(np.array(0.2), np.array(100)), 3).tolist()
    [0.133, 0.289]
    """
    k = Z_95**2 / n_rows
    centre, reach = rate + k / 2, np.sqrt(k * rate * (1 - rate) + k**2 / 4)
    return (centre - reach) / (1 + k), (centre + reach) / (1 + k)


@dataclass(frozen=True)
class Point:
    """A group of rows."""

    n_rows: int
    predicted_mean: float
    actual_rate: float

    def __add__(self, other: Point) -> Point:
        n_rows = self.n_rows + other.n_rows
        own, theirs = self.n_rows / n_rows, other.n_rows / n_rows
        return Point(
            n_rows,
            own * self.predicted_mean + theirs * other.predicted_mean,
            own * self.actual_rate + theirs * other.actual_rate,
        )

    @property
    def interval(self) -> tuple[float, float]:
        low, high = wilson_interval(np.array(self.actual_rate), np.array(self.n_rows, float))
        return float(low), float(high)

    @property
    def sure_gap(self) -> float:
        """How far the predicted mean lies outside that interval. Inside it, this is negative."""
        low, high = self.interval
        return max(low - self.predicted_mean, self.predicted_mean - high)


def pooled(points: Iterable[Point]) -> list[Point]:
    """Join neighbours until each has `FEWEST_ROWS`, so that a few rows cannot bend the curve.

    >>> [each.n_rows for each in pooled(Point(n, 0.5, 0.5) for n in (5, 40, 50, 1))]
    [45, 51]
    """
    groups: list[Point] = []
    for point in points:
        if groups and groups[-1].n_rows < FEWEST_ROWS:
            groups[-1] += point
        else:
            groups.append(point)
    if len(groups) > 1 and groups[-1].n_rows < FEWEST_ROWS:
        groups[-2:] = [groups[-2] + groups[-1]]
    return groups


def reliability_curve(probability: Floats, happened: Floats) -> list[Point]:
    """Cut one class's rows at their deciles, and the top one at every tenth of probability.

    The deciles spread out a rare class. The tenths show a thin tail of high probabilities.
    """
    sample = probability[:: len(probability) // SAMPLE_ROWS + 1]
    tenths = np.arange(1, 10) / 10
    deciles = np.quantile(sample, tenths)
    edges = np.append(deciles, tenths[tenths > deciles[-1]])
    group = np.searchsorted(edges, probability, "right")
    sums = (np.bincount(group, weights).tolist() for weights in (None, probability, happened))
    return pooled(Point(n, p / n, y / n) for n, p, y in zip(*sums, strict=True) if n)

"""The figures of `monitoring`, `reliability` and `deciles`, from cells. NaN stands for NULL."""

from dataclasses import dataclass

import numpy as np

from truerate.arrays import Floats, Ints
from truerate.calibration.curves import wilson_interval
from truerate.calibration.metrics import N_BINS
from truerate.monitoring.cells import Cells

Columns = dict[str, Floats | Ints]

N_DECILES = 10


@dataclass(frozen=True)
class Ties:
    """The labelled rows of each step of log-odds, in the cells' order."""

    group: Ints
    n: Floats
    positives: Floats
    predicted: Floats
    variance: Floats  # the sum of p (1 - p)

    @staticmethod
    def of(cells: Cells) -> Ties:
        is_new = (np.diff(cells.group, prepend=-1) != 0) | (
            np.diff(cells.step, prepend=np.nan) != 0
        )
        starts = np.flatnonzero(is_new)
        variance = cells.predicted - cells.predicted_squared
        sums = cells.n, cells.n * cells.is_positive, cells.predicted, variance
        return Ties(
            cells.group[starts], *(np.add.reduceat(x * cells.is_labelled, starts) for x in sums)
        )

    def total(self, counts: Floats) -> Floats:
        """Return, for each tie, its whole group's count."""
        return np.bincount(self.group, counts)[self.group]

    def through(self, counts: Floats) -> Floats:
        """Return, for each tie, its own count and those above it in its group."""
        totals = np.bincount(self.group, counts)
        so_far: Floats = counts.cumsum() - (totals.cumsum() - totals)[self.group]
        return so_far

    def in_decile(self, decile: int) -> Floats:
        """Return the share of each tie that is in a decile of its group. Decile 1 is the highest.

        A tie that straddles a boundary is shared out in proportion, which is the mean over every
        way of breaking it.
        """
        last, n_rows = self.through(self.n), self.total(self.n)
        start, end = (np.ceil(k * n_rows / N_DECILES) for k in (decile - 1, decile))
        n_inside = np.minimum(end, last) - np.maximum(start, last - self.n)
        return np.maximum(n_inside, 0) / np.maximum(self.n, 1)


@np.errstate(invalid="ignore")
def figures(cells: Cells) -> Columns:
    """Return a row for each group: predicted against actual, on the rows that have a label."""

    def labelled(values: Floats) -> Floats:
        return cells.by_group(values * cells.is_labelled)

    n_scored, n_labelled = cells.by_group(cells.n), labelled(cells.n)
    positives = cells.n * cells.is_positive
    predicted, actual = labelled(cells.predicted) / n_labelled, labelled(positives) / n_labelled
    low, high = wilson_interval(actual, np.maximum(n_labelled, 1))
    # (p - y)² is p² where y is 0, and p² - 2p + 1 where it is 1.
    squared_error = cells.predicted_squared + positives - 2 * cells.predicted * cells.is_positive
    gap_by_bin = np.bincount(
        cells.group * N_BINS + cells.bin,
        (positives - cells.predicted) * cells.is_labelled,
        minlength=len(n_scored) * N_BINS,
    )
    return {
        "n_scored": n_scored.astype(np.int64),
        "n_compared": cells.by_group(cells.n_compared).astype(np.int64),
        "n_matched": cells.by_group(cells.n_matched).astype(np.int64),
        "n_labelled": n_labelled.astype(np.int64),
        "predicted_mean": cells.by_group(cells.predicted) / n_scored,
        "raw_mean": cells.by_group(cells.raw) / n_scored,
        "predicted_mean_labelled": predicted,
        "predicted_variance": labelled(cells.predicted - cells.predicted_squared) / n_labelled,
        "actual_rate": actual,
        "gap": actual - predicted,
        "gap_low": low - predicted,
        "gap_high": high - predicted,
        "brier": labelled(squared_error) / n_labelled,
        "log_loss": labelled(cells.loss) / n_labelled,
        "ece": np.abs(gap_by_bin).reshape(-1, N_BINS).sum(axis=1) / n_labelled,
        **_ranking(Ties.of(cells)),
    }


def _ranking(ties: Ties) -> Columns:
    """Return the area under the ROC curve, by trapezoids, its greatest lead, and the top lift."""
    group, positives, negatives = ties.group, ties.positives, ties.n - ties.positives
    rise, run = (counts / ties.total(counts) for counts in (positives, negatives))
    true_rate, false_rate = (ties.through(x) / ties.total(x) for x in (positives, negatives))
    in_top = ties.in_decile(1)
    return {
        "auc": np.bincount(group, run * (true_rate - rise / 2)),
        "ks": np.maximum.reduceat(
            true_rate - false_rate, np.flatnonzero(np.diff(group, prepend=-1))
        ),
        "lift": np.bincount(group, in_top * rise)
        / np.bincount(group, in_top * ties.n / ties.total(ties.n)),
    }


def reliability(cells: Cells) -> Columns:
    """Return a row for each bin that holds labelled rows, of one group."""
    sums = cells.n, cells.n * cells.is_positive, cells.predicted, cells.raw
    by_bin = np.array([np.bincount(cells.bin, each * cells.is_labelled) for each in sums])
    filled = np.flatnonzero(by_bin[0])
    count, positives, predicted, raw = by_bin[:, filled]
    return {
        "bin_low": filled / N_BINS,
        "bin_high": (filled + 1) / N_BINS,
        "count": count.astype(np.int64),
        "share": count / count.sum(),
        "positives": positives.astype(np.int64),
        "predicted_mean": predicted / count,
        "raw_mean": raw / count,
        "actual_rate": positives / count,
        "gap": positives / count - predicted / count,
    }


@np.errstate(invalid="ignore")
def deciles(ties: Ties) -> Columns:
    """Return a row for each tenth of one group. With under ten rows, some have no means."""
    numbers = np.arange(1, N_DECILES + 1)
    shares = np.array([ties.in_decile(decile) for decile in numbers.tolist()])
    sums = ties.n, ties.positives, ties.predicted, ties.variance
    n, positives, predicted, variance = ((shares * each).sum(axis=1) for each in sums)
    return {
        "decile": numbers,
        "n_labelled": n.round().astype(np.int64),
        "predicted_mean": predicted / n,
        "predicted_variance": variance / n,
        "actual_rate": positives / n,
    }

"""A sample of a night's rows and a fingerprint of them all, the same in any order or chunks."""

from dataclasses import dataclass, field
from datetime import date
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats
from truerate.bundle.bundle import Prediction
from truerate.columns.features import Inputs

Hashes = NDArray[np.uint64]

ANY_KEY = 2**64 - 1
MOST_VALUES = 1_000_000
FEWEST_ROWS, MOST_ROWS = 256, 4_096
SUMMED_FEATURES = 16  # for the fingerprint. Each is one more pass over the rows.
_ODD = 0x9E3779B97F4A7C15  # multiplying by it scatters 64-bit numbers, and merges no two


def sampling_keys(id_hashes: Hashes, day: date) -> Hashes:
    """Each date samples other ids, so that a period's errors average out."""
    return (id_hashes ^ np.uint64(day.toordinal() * _ODD % 2**64)) * np.uint64(_ODD)


@dataclass
class Sample:
    """The rows with the lowest keys. Those of the whole are among those of its parts."""

    size: int = 0
    keys: list[Hashes] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)  # pieces, as used features by rows
    bound: int = ANY_KEY  # no row with a higher key will be kept

    @staticmethod
    def of(inputs: Inputs, keys: Hashes, bound: int) -> Sample:
        """`bound` is that of the rows so far. It saves copying, and never changes the result."""
        size = min(max(MOST_VALUES // max(len(inputs.columns), 1), FEWEST_ROWS), MOST_ROWS)
        rows = np.flatnonzero(keys <= np.uint64(bound))
        if len(rows) > size:
            rows = rows[np.argpartition(keys[rows], size)[:size]]
        values = np.array([column[rows] for column in inputs.columns.values()], np.float64)
        return Sample(size, [keys[rows]], [values.reshape(len(inputs.columns), len(rows))])

    def add(self, other: Sample) -> None:
        self.size = other.size
        self.keys += other.keys
        self.values += other.values
        if sum(map(len, self.keys)) >= 2 * self.size:
            self.columns()
            self.bound = int(self.keys[0][-1])

    def columns(self) -> Floats:
        """Drop the surplus rows, and return the rest as used features by rows."""
        keys = np.concatenate(self.keys)
        lowest = np.argsort(keys)[: self.size]
        self.keys, self.values = [keys[lowest]], [np.hstack(self.values)[:, lowest]]
        return self.values[0]


def fingerprint(prediction: Prediction, id_hashes: Hashes) -> Hashes:
    """Return sums that wrap around, so that they add up exactly over chunks in any order.

    The sum of a feature's bits changes with any one of its values. The sum of each id's hash times
    the bits of its margin changes when values move from one id to another, or when any other
    feature changes enough to move a score.
    """
    sums = [id_hashes.sum(), id_hashes @ prediction.margins[0].view(np.uint64)]
    for column in islice(prediction.inputs.columns.values(), SUMMED_FEATURES):
        # A float32's sum is quickest in 32 bits. In the upper half, it goes on wrapping as it did.
        bits = column.view(f"u{column.itemsize}")
        sums.append(np.uint64(bits.sum(dtype=bits.dtype)) << np.uint64(64 - 8 * column.itemsize))
    return np.array(sums, np.uint64)

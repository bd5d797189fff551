"""Count features into their drift bins, for the kinds of model that have no engine to do it."""

import numpy as np

from truerate.arrays import Ints
from truerate.calibration.metrics import count_into
from truerate.columns.features import Inputs
from truerate.model.interface import Edges


def count_bins(edges: Edges, inputs: Inputs) -> Ints:
    """Return all the features' counts, end to end."""
    counts = [count_into(each, inputs.columns[index]) for index, each in edges.items()]
    return np.concatenate([np.empty(0, np.int64), *counts])


def as_histograms(edges: Edges, counts: Ints) -> dict[int, Ints]:
    ends = np.cumsum([len(each) + 2 for each in edges.values()], dtype=np.int64)
    return dict(zip(edges, np.split(counts.copy(), ends)[:-1], strict=True))

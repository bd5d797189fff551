"""Restate a forest on the raw columns.

A split's direction is an XOR: of "is above" for each of its cuts, and of "is missing" if missing
values go right. Each of those questions flips at some raw cuts. So the split flips at the raw cuts
of them all, but for any that come twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.engine.forest import Forest
from truerate.importing.folding.asking import MAX_CUTS, Asker
from truerate.importing.folding.steps import NotFoldable
from truerate.importing.folding.tracing import Output


def fold_forest(
    forest: Forest, outputs: Sequence[Output], asker: Asker, feature_of: Mapping[int, int]
) -> Forest:
    """`outputs` are the forest's own features, and `feature_of` numbers the raw columns anew."""
    n_nodes = len(forest.left)
    node_of_cut = np.repeat(np.arange(n_nodes), forest.n_cuts)
    missing_right = _by_feature(forest, forest.splits[forest.nan_right[forest.splits]])
    # Each question that a node asks. A selector can hand the forest one output several times.
    nodes: dict[Output, Ints] = {}
    cuts: dict[Output, Floats] = {}
    for feature, positions in forest.cuts_by_feature.items():
        output, asking = outputs[feature], missing_right[feature]
        nodes[output] = np.concatenate(
            [nodes.get(output, asking[:0]), node_of_cut[positions], asking]
        )
        cuts[output] = np.concatenate(
            [cuts.get(output, []), forest.cuts[positions], np.full(len(asking), np.nan)]
        )
    distinct = {output: np.unique(each, return_inverse=True) for output, each in cuts.items()}
    answers = asker.crossings({output: each for output, (each, _) in distinct.items()})

    lowest_right, null_right = np.zeros(n_nodes, bool), np.zeros(n_nodes, bool)
    flipping, flips, n_flips = [np.empty(0, np.int64)], [np.empty(0)], 0
    for (output, (_, question)), answer in zip(distinct.items(), answers, strict=True):
        np.logical_xor.at(lowest_right, nodes[output], answer.at_lowest[question])
        np.logical_xor.at(null_right, nodes[output], answer.at_null[question])
        counts = np.bincount(answer.cut, minlength=len(answer.at_null))
        if (n_flips := n_flips + int(counts[question].sum())) > MAX_CUTS:
            raise NotFoldable("its trees would be too large with its categories in them")
        flipping.append(np.repeat(nodes[output], counts[question]))
        flips.append(
            answer.raw_cut[_runs((np.cumsum(counts) - counts)[question], counts[question])]
        )

    sources = np.array([feature_of[output.source] for output in outputs], np.int64)
    return _with_flips(
        forest,
        np.concatenate(flipping),
        np.concatenate(flips),
        n_features=len(feature_of),
        feature=sources[np.where(forest.left >= 0, forest.feature, 0)],
        # In a Forest the lowest values go left.
        left=np.where(lowest_right, forest.right, forest.left),
        right=np.where(lowest_right, forest.left, forest.right),
        nan_right=null_right != lowest_right,
    )


def with_zeros_missing(forest: Forest) -> Forest:
    """Send exact zeros the way of missing values, as XGBoost does for a sparse matrix."""
    node_of_cut = np.repeat(np.arange(len(forest.left)), forest.n_cuts)
    zero_right = np.bincount(node_of_cut[forest.cuts < 0], minlength=len(forest.left)) % 2 == 1
    turned = np.flatnonzero((forest.left >= 0) & (zero_right != forest.nan_right))
    around_zero = np.repeat([np.nextafter(0, -1), 0], len(turned))
    nodes = np.concatenate([node_of_cut, turned, turned])
    return _with_flips(forest, nodes, np.append(forest.cuts, around_zero))


def side_by_side(forests: Sequence[Forest]) -> Forest:
    """Join forests of the same features and outputs. Each gets its own run of outputs."""
    if len(forests) == 1:
        return forests[0]

    def joined(name: str, offsets: Sequence[int] = ()) -> NDArray[Any]:
        arrays = [getattr(forest, name) for forest in forests]
        if len(offsets):
            arrays = [np.where(a < 0, a, a + by) for a, by in zip(arrays, offsets, strict=False)]
        return np.concatenate(arrays)

    first_node = np.cumsum([0, *(len(forest.left) for forest in forests)]).tolist()
    first_output = np.cumsum([0, *(len(forest.base) for forest in forests)]).tolist()
    unmoved = ("base", "feature", "nan_right", "n_cuts", "cuts", "value", "cover", "gain")
    return Forest(
        forests[0].n_features,
        outputs=joined("outputs", first_output),
        **{name: joined(name, first_node) for name in ("roots", "left", "right")},
        **{name: joined(name) for name in unmoved},
    )


def _with_flips(forest: Forest, nodes: Ints, cuts: Floats, **changes: Any) -> Forest:
    """Return the forest in which each node flips at its `cuts`. Two at one place cancel."""
    order = np.lexsort((cuts, nodes))
    nodes, cuts = nodes[order], cuts[order]
    is_new = np.append(True, (nodes[1:] != nodes[:-1]) | (cuts[1:] != cuts[:-1]))[: len(nodes)]
    firsts = np.flatnonzero(is_new)
    kept = firsts[np.diff(firsts, append=len(nodes)) % 2 == 1]
    n_cuts = np.bincount(nodes[kept], minlength=len(forest.left))
    return replace(forest, n_cuts=n_cuts, cuts=cuts[kept], **changes)


def _by_feature(forest: Forest, nodes: Ints) -> list[Ints]:
    features = forest.feature[nodes]
    ends = np.cumsum(np.bincount(features, minlength=forest.n_features))
    return np.split(nodes[np.argsort(features)], ends[:-1])


def _runs(starts: Ints, lengths: Ints) -> Ints:
    """Return the ranges of these starts and lengths, end to end.

    >>> _runs(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    before = np.cumsum(lengths) - lengths
    runs: Ints = np.repeat(starts - before, lengths) + np.arange(lengths.sum())
    return runs

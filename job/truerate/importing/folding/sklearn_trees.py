"""scikit-learn's trees, each kind as a `Forest` on the columns that it was fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.engine.forest import Forest
from truerate.model.formats.trees import cut_at, join_cuts

_HASHED = 2  # a `split_kind`; 1 is a set of bits


def averaged_trees(estimator: Any) -> Forest:
    """Read a random forest or one tree. The sums are of the leaves' shares of each class."""
    trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
    shares = np.concatenate([tree.value[:, 0] for tree in trees])
    is_binary = shares.shape[1] == 2
    return _decision_trees(
        trees,
        base=np.zeros(1 if is_binary else shares.shape[1]),
        outputs=np.zeros(len(trees), np.int64),
        value=shares[:, 1] if is_binary else shares,
    )


def gradient_boosting(estimator: Any) -> Forest:
    trees = [each.tree_ for each in estimator.estimators_.ravel()]  # rounds by outputs
    base = estimator._raw_predict_init(np.zeros((1, estimator.n_features_in_), np.float32))[0]
    return _decision_trees(
        trees,
        base=base,
        outputs=np.arange(len(trees)) % len(base),
        value=estimator.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in trees]),
    )


def _decision_trees(trees: Sequence[Any], *, base: Floats, outputs: Ints, value: Floats) -> Forest:
    def column(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(tree, name) for tree in trees])

    roots, root_of_node = _roots([tree.node_count for tree in trees])
    is_split = column("children_left") >= 0
    left, right = (
        np.where(is_split, column(side) + root_of_node, -1)
        for side in ("children_left", "children_right")
    )
    n_cuts, cuts = join_cuts(is_split, cut_at(column("threshold")), _category_cuts(trees))
    cover = column("weighted_n_node_samples")
    impurity = column("impurity") * cover
    return Forest(
        trees[0].n_features,
        base=base,
        roots=roots,
        outputs=outputs,
        left=left,
        right=right,
        feature=column("feature"),
        nan_right=column("missing_go_to_left") == 0,
        n_cuts=n_cuts,
        cuts=cuts,
        value=value,
        cover=cover,
        gain=np.where(is_split, impurity - impurity[left] - impurity[right], 0),
    )


def _category_cuts(trees: Sequence[Any]) -> dict[int, Floats]:
    """Return the cuts of each split on a category, which trees have from scikit-learn 1.10 on."""
    n_categories = np.array(trees[0].__reduce__()[1][3:]).ravel()  # by feature; -1 for a number
    if not (n_categories > 0).any():
        return {}
    nodes, special = np.concatenate([tree.__getstate__()["nodes"] for tree in trees]), {}
    for node in np.flatnonzero(nodes["split_kind"] > 0).tolist():
        words = nodes["left_cat_bitset"][node]
        codes = np.arange(n_categories[nodes["feature"][node]], dtype=np.uint32)
        is_hashed = nodes["split_kind"][node] == _HASHED
        goes_left = _mixed(codes ^ words[0]) & 1 if is_hashed else _bits(words)[: len(codes)]
        special[node] = _cuts_around(goes_left)
    return special


def _mixed(x: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The hash by which a randomised tree splits categories."""
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return x ^ x >> 16


def _bits(words: NDArray[np.uint32]) -> NDArray[np.uint8]:
    return np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")


def _cuts_around(goes_left: NDArray[Any]) -> Floats:
    """Return a cut before each code at which the direction changes. Below them all it is left."""
    cuts: Floats = np.flatnonzero(np.diff(goes_left, prepend=1)).astype(float) - 0.5
    return cuts


def hist_gradient_boosting(estimator: Any) -> Forest:
    """The columns are those of its own `_preprocessor`, which puts the categories' codes first."""
    trees = [tree for one_round in estimator._predictors for tree in one_round]
    nodes = np.concatenate([tree.nodes for tree in trees])
    roots, root_of_node = _roots([len(tree.nodes) for tree in trees])
    is_split, is_set = nodes["is_leaf"] == 0, nodes["is_categorical"] == 1
    special: dict[int, Floats] = {}
    for node in np.flatnonzero(is_split & is_set).tolist():
        tree = trees[np.searchsorted(roots, root_of_node[node])]
        special[node] = _cuts_around(_bits(tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]]))
    n_cuts, cuts = join_cuts(is_split, nodes["num_threshold"], special)
    base = estimator._baseline_prediction.ravel()
    return Forest(
        estimator.n_features_in_,
        base=base,
        roots=roots,
        outputs=np.arange(len(trees)) % len(base),
        left=np.where(is_split, nodes["left"] + root_of_node, -1),
        right=np.where(is_split, nodes["right"] + root_of_node, -1),
        feature=nodes["feature_idx"].astype(np.int64),
        nan_right=nodes["missing_go_to_left"] == 0,
        n_cuts=n_cuts,
        cuts=cuts,
        value=nodes["value"].astype(np.float64),
        cover=nodes["count"].astype(np.float64),
        gain=np.where(is_split, nodes["gain"], 0),
    )


def _roots(sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """Return where each tree starts, by tree and by node."""
    roots = np.cumsum(sizes) - sizes
    return roots, np.repeat(roots, sizes)

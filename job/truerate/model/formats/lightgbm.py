"""Read LightGBM's text format. (`dump_model` would round infinite thresholds.)"""

import json
import re
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from truerate.arrays import Floats, Ints
from truerate.calibration.links import Link
from truerate.engine.forest import Forest
from truerate.model.formats.trees import TreeModel, join_cuts, reading, with_missing
from truerate.settings import Level

Fields = dict[str, str]

_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
    "multiclassova": "logistic",
    "multiclass": "softmax",
}
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of `decision_type`; the next two are the missing type
_NOTHING_MISSING, _ZERO_MISSING = 0, 1
_TINY = float(np.float32(1e-35))
_ZEROS = (float(np.nextafter(-_TINY, -1)), _TINY)  # LightGBM reads the values in (low, high] as 0


def read_lightgbm(content: bytes, *, for_sparse: bool = False) -> TreeModel:
    """`for_sparse` reads it as it scores a sparse matrix, where no tiny value is taken for 0."""
    with reading("LightGBM"):
        body, footer = content.decode().split("\nend of trees\n")
        header, *trees = (_fields(block) for block in body.split("\nTree="))
        sizes = header.get("tree_sizes")  # LightGBM can do without them
        if not trees or (sizes is not None and len(sizes.split()) != len(trees)):
            raise ValueError("its trees are miscounted")
        names, n_outputs = tuple(header["feature_names"].split(" ")), int(header["num_class"])
        if not 0 < n_outputs <= len(trees) or len(trees) % n_outputs:
            raise ValueError("its classes are miscounted")
        objective, *options = header.get("objective", "custom").split()
        scale = float(dict(option.partition(":")[::2] for option in options).get("sigmoid", 1))
        parameters = dict(re.findall(r"^\[(\w+): (.*)\]$", footer, re.MULTILINE))
        linear = any(tree.get("is_linear") == "1" for tree in trees)
        categorical = _categorical(header, parameters)
        stored = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
        levels: list[list[Level]] = (stored and json.loads(stored[1])) or []
        n_rounds, described = len(trees) // n_outputs, header["feature_infos"].split()
        if len(described) != len(names):
            raise ValueError("its features are miscounted")
        return TreeModel(
            names,
            n_outputs,
            objective,
            _LINKS.get(objective),
            None if linear else _forest(trees, len(names), n_outputs, for_sparse),
            fallback_reason="it has linear trees" if linear else "",
            scale=scale / n_rounds if "average_output" in header else scale,
            categorical=frozenset(categorical),
            n_coded=len(levels),
            level_lists=tuple(map(tuple, levels)),
            value_ranges=tuple(map(_value_range, described)),
            n_rounds=n_rounds,
            rounds_used=n_rounds,
            weighting={
                name: value
                for name, neutral in (("is_unbalance", 0), ("scale_pos_weight", 1))
                if (value := float(parameters.get(name, neutral))) != neutral
            },
        )


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _categorical(header: Fields, parameters: Fields) -> list[int]:
    """Find the categorical features. A constant one shows only among the parameters."""
    described = header["feature_infos"].split()
    listed = parameters.get("categorical_feature", "").split(",")
    return [i for i, text in enumerate(described) if text[0] not in "[n" or str(i) in listed]


def _value_range(described: str) -> tuple[float, float] | None:
    """Read one of `feature_infos`: `[low:high]`, a categorical feature's codes, or `none`."""
    if described == "none":
        return None
    values = [float(value) for value in described.strip("[]").split(":")]
    return min(values), max(values)


def _forest(trees: list[Fields], n_features: int, n_outputs: int, for_sparse: bool) -> Forest:
    """Number the nodes with all trees' splits first, then all their leaves."""
    n_leaves = np.array([int(tree["num_leaves"]) for tree in trees], np.int64)
    n_splits = n_leaves - 1
    for index in np.flatnonzero(n_splits == 0):  # up to 4.5, a lone leaf has no count
        trees[index]["leaf_count"] = trees[index].get("leaf_count") or "1"

    def column(key: str, dtype: DTypeLike, sizes: Ints = n_splits) -> NDArray[Any]:
        values = np.fromstring(" ".join(tree[key] for tree in trees).strip(), dtype, sep=" ")
        if len(values) != sizes.sum():
            raise ValueError(f"{key} has the wrong length")
        return values

    kind, cut = column("decision_type", np.int64), column("threshold", np.float64)
    leaf_value = column("leaf_value", np.float64, n_leaves)
    tree = np.repeat(np.arange(len(trees)), n_splits)
    first_split, first_leaf = (
        np.cumsum(n_splits) - n_splits,
        np.cumsum(n_leaves) - n_leaves + len(tree),
    )

    def children(key: str) -> Ints:
        child = column(key, np.int64)
        if ((child >= n_splits[tree]) | (~child >= n_leaves[tree])).any():
            raise ValueError("a child is outside its tree")
        node: Ints = np.where(child < 0, first_leaf[tree] + ~child, first_split[tree] + child)
        return node

    left, right = children("left_child"), children("right_child")
    is_set, missing = kind & _CATEGORICAL > 0, kind >> 2 & 3
    nan_right = np.where(missing == _NOTHING_MISSING, cut < 0, kind & _DEFAULT_LEFT == 0) & ~is_set
    sets = {index: _set_cuts(trees[index]) for index in set(tree[is_set].tolist())}
    special = {node: sets[tree[node]][int(cut[node])] for node in np.flatnonzero(is_set).tolist()}
    if not for_sparse:
        cut = np.where((cut > _ZEROS[0]) & (cut < _ZEROS[1]), np.where(cut < 0, *_ZEROS), cut)
    for node in np.flatnonzero((missing == _ZERO_MISSING) & ~is_set):
        special[int(node)] = with_missing(cut[node : node + 1], _ZEROS, bool(nan_right[node]))
    n_cuts, cuts = join_cuts(np.ones(len(cut), bool), cut, special)

    def with_leaves(values: NDArray[Any], fill: int = 0) -> NDArray[Any]:
        return np.pad(values, (0, len(leaf_value)), constant_values=fill)

    return Forest(
        n_features,
        base=np.zeros(n_outputs),
        roots=np.where(n_splits > 0, first_split, first_leaf),
        outputs=np.arange(len(trees)) % n_outputs,
        # LightGBM sends a set's members left. In a Forest the lowest values go left, so they swap.
        left=with_leaves(np.where(is_set, right, left), -1),
        right=with_leaves(np.where(is_set, left, right), -1),
        feature=with_leaves(column("split_feature", np.int64)),
        nan_right=with_leaves(nan_right),
        n_cuts=with_leaves(n_cuts),
        cuts=cuts,
        value=np.append(np.zeros(len(tree)), leaf_value),
        cover=np.append(column("internal_count", float), column("leaf_count", float, n_leaves)),
        gain=with_leaves(column("split_gain", np.float64)),
    )


def _set_cuts(tree: Fields) -> list[Floats]:
    """Return the cuts around each set of codes. Values are truncated: code 0 is all of (-1, 1)."""
    starts = np.array(tree["cat_boundaries"].split(), np.int64) * 32  # in bits
    words = np.array(tree["cat_threshold"].split(), "<u4")
    is_member = np.unpackbits(words.view(np.uint8), bitorder="little")
    # A clear bit after each set keeps its runs of members apart from those of the next.
    flips = np.flatnonzero(np.diff(np.insert(is_member, starts, 0)))
    starts += np.arange(len(starts))
    owner = np.searchsorted(starts, flips, side="right") - 1
    codes = flips - starts[owner]
    cuts = np.where(codes == 0, -1.0, np.nextafter(codes, -np.inf))
    return [cuts[first:end] for first, end in pairwise(np.searchsorted(flips, starts).tolist())]

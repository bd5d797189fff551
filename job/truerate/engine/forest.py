"""A tree ensemble in one form, whichever library trained it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.errors import ModelError

# Round limits, which bound the time and memory that planning can take.
MAX_DEPTH = 1_000  # the planners loop in Python over the levels
MAX_NODES = 20_000_000


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, leaves included, in flat arrays.

    Every split has one form. The lowest values go left, and the direction flips above each of the
    node's cuts. So a numeric split has one cut, and a set of category codes has two for each run
    of codes. NaN has a direction of its own. In full:

        goes_right = nan_right[node] if isnan(x) else sum(x > cut for cut in its_cuts) % 2 == 1

    A leaf may hold several values. Its tree then adds `value[leaf, k]` to `outputs[tree] + k`.
    """

    n_features: int
    base: NDArray[np.floating[Any]]  # each output's first margin, in the precision of the sums
    roots: Ints  # by tree, in the order of summing
    outputs: Ints  # by tree: the first margin that it adds to
    left: Ints  # by node, as are the rest; -1 at a leaf
    right: Ints
    feature: Ints
    nan_right: NDArray[np.bool_]
    n_cuts: Ints
    cuts: Floats  # all nodes' cuts, end to end
    value: Floats  # what a leaf adds: by node, or nodes by `width`
    cover: Floats  # the weight of the training rows that came here
    gain: Floats

    def __post_init__(self) -> None:
        """Prove every index, because the kernels follow them unchecked."""
        n = len(self.left)
        if n > MAX_NODES:
            raise ModelError(f"The model has {n:,} nodes; the limit is {MAX_NODES:,}.")
        by_node = self.right, self.feature, self.nan_right, self.n_cuts, self.cover, self.gain
        _require(all(a.shape == (n,) for a in by_node), "its arrays differ in length")
        _require(self.value.shape in ((n,), (n, self.width)), "its arrays differ in length")
        _require(self.width > 0, "its leaves have no values")
        _require(self.roots.shape == self.outputs.shape, "its trees are miscounted")
        _require(self.base.dtype in (np.float32, np.float64), "its margins are not floats")
        splits = self.left >= 0
        entered = np.concatenate([self.roots, self.left[splits], self.right[splits]])
        _require(_within(entered, n), "a child is outside its tree")
        _require(np.bincount(entered, minlength=1).max() <= 1, "a node has two parents")
        _require(_within(self.feature[splits], self.n_features), "a split has an unknown feature")
        n_starts = len(self.base) - self.width + 1  # outputs at which a leaf's values can start
        _require(_within(self.outputs, n_starts), "a tree has an unknown class")
        _require(_within(self.n_cuts, len(self.cuts) + 1), "its thresholds are miscounted")
        _require(self.n_cuts.sum() == len(self.cuts), "its thresholds are miscounted")
        _require(not np.isnan(self.cuts).any(), "a threshold is not a number")
        finite = np.isfinite(self.value[self.leaves]).all() and np.isfinite(self.base).all()
        _require(finite, "a leaf value is not finite")
        _require(np.isfinite(self.cover).all(), "a node's weight is not finite")

    @property
    def width(self) -> int:
        """The number of values at each leaf."""
        return int(self.value.shape[1]) if self.value.ndim == 2 else 1

    @property
    def vectors(self) -> Floats:
        """`value` as nodes by `width`, whichever shape it was given in."""
        return self.value.reshape(len(self.left), self.width)

    @cached_property
    def levels(self) -> list[Ints]:
        """The splits at each depth, in all trees. Nodes that a library pruned are in none."""
        levels: list[Ints] = []
        nodes = self.roots
        while len(splits := nodes[self.left[nodes] >= 0]):
            if len(levels) == MAX_DEPTH:
                raise ModelError(f"A tree is deeper than the limit of {MAX_DEPTH:,} levels.")
            levels.append(splits)
            nodes = np.concatenate([self.left[splits], self.right[splits]])
        return levels

    @cached_property
    def splits(self) -> Ints:
        """The nodes that split, parents before children."""
        return np.concatenate([self.roots[:0], *self.levels])

    @cached_property
    def leaves(self) -> Ints:
        nodes = np.concatenate([self.roots, self.left[self.splits], self.right[self.splits]])
        return np.extract(self.left[nodes] < 0, nodes)

    @cached_property
    def tree(self) -> Ints:
        """Each node's tree."""
        tree = np.zeros(len(self.left), np.int64)
        tree[self.roots] = np.arange(len(self.roots))
        for splits in self.levels:
            tree[self.left[splits]] = tree[self.right[splits]] = tree[splits]
        return tree

    @cached_property
    def cuts_by_feature(self) -> dict[int, Ints]:
        """For each feature that a split uses, the positions in `cuts` of its cuts."""
        feature = np.full(len(self.left), -1, np.int32)
        feature[self.splits] = self.feature[self.splits]
        of_cut = np.repeat(feature, self.n_cuts)
        order = np.argsort(of_cut)
        used = np.flatnonzero(np.bincount(self.feature[self.splits]))
        starts, ends = np.searchsorted(of_cut[order], [used, used + 1])
        return {int(f): order[a:b] for f, a, b in zip(used, starts, ends, strict=True)}


def _within(indexes: Ints, size: int) -> bool:
    return indexes.dtype == np.int64 and bool(((indexes >= 0) & (indexes < size)).all())


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ModelError(f"The model is damaged: {problem}. Save it again from its library.")

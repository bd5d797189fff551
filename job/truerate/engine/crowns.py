"""Where large trees are cut in two, and whether that pays.

Masks cost the same for every split, however few rows reach it. A walk costs a row only the splits
on its path, but each of them hundreds of times more. So the masks get a tree's *crown*, the splits
that the most rows reach, and the rest is walked. A crown's leaf is either a real leaf or a *stub*,
a split at which the walk takes over.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.engine.forest import Forest
from truerate.engine.jit import Record
from truerate.engine.leaves import PAGE

# All of these affect speed only.
CROWN_LEAVES = 256  # at most. It cannot exceed `PAGE`, as a leaf number is one byte.
LEAST_REACH = 0.003  # the share of rows for which a split is worth masks: about SLOT_NS / STEP_NS
# Nanoseconds a row, estimated for one core with AVX-512.
SLOT_NS = 0.003  # to take the masks through one split
ADD_NS = 0.25  # to add one value from one page of slots
STUB_NS = 0.15  # to see whether the row is at a stub, in one tree
STEP_NS = 1.0  # to walk through one split, or to add one value at the end of a walk
COPY_NS = 1.0  # to bring one feature into the tile, and from there into the cache


class Crowns(Record):
    forest: Forest  # the crowns alone, in which a stub is a leaf that adds nothing
    nodes: Ints  # by node of that forest: the same node in the whole one
    below: Ints  # the whole forest's splits that are in no crown, in order
    # The numbers of splits and of leaves that a row reaches by walking, over all trees.
    expected_steps: float
    expected_leaves: float


def walk_is_cheaper(forest: Forest, crowns: Crowns) -> bool:
    """Compare the costs that differ between masks for whole trees, and crowns with a walk."""
    n_trees = len(forest.roots)
    n_pages = np.ceil(np.bincount(forest.tree[forest.leaves]) / PAGE).sum()
    saved = SLOT_NS * len(crowns.below) + ADD_NS * forest.width * (n_pages - n_trees)
    steps = crowns.expected_steps + forest.width * crowns.expected_leaves
    n_read = np.count_nonzero(np.bincount(forest.feature[crowns.below]))
    return bool(STUB_NS * n_trees + STEP_NS * steps + COPY_NS * n_read < saved)


def cut_crowns(forest: Forest) -> Crowns:
    reach = _reach(forest)
    in_crown = _most_reached(forest, reach)
    splits = np.flatnonzero(in_crown)
    nodes = np.sort(np.concatenate([forest.roots, forest.left[splits], forest.right[splits]]))
    is_split = in_crown[nodes]
    is_stub = ~is_split & (forest.left[nodes] >= 0)
    below = np.sort(forest.splits[~in_crown[forest.splits]])
    crowns = replace(
        forest,
        roots=np.searchsorted(nodes, forest.roots),
        left=np.where(is_split, np.searchsorted(nodes, forest.left[nodes]), -1),
        right=np.where(is_split, np.searchsorted(nodes, forest.right[nodes]), -1),
        feature=forest.feature[nodes],
        nan_right=forest.nan_right[nodes],
        n_cuts=forest.n_cuts[nodes] * is_split,
        cuts=forest.cuts[np.repeat(in_crown, forest.n_cuts)],
        # Adding -0.0 changes no bit of any number. Adding 0.0 would change -0.0.
        value=np.where(is_stub[:, None], -0.0, forest.vectors[nodes]),
        cover=forest.cover[nodes],
        gain=forest.gain[nodes],
    )
    return Crowns(
        forest=crowns,
        nodes=nodes,
        below=below,
        expected_steps=float(reach[below].sum()),
        expected_leaves=float(reach[nodes[is_stub]].sum()),
    )


def _reach(forest: Forest) -> Floats:
    """Return each node's share of its root's cover, held between 0 and its parent's share."""
    reach = np.zeros(len(forest.left))
    reach[forest.roots] = 1
    for level in forest.levels:
        cover = forest.cover[level].clip(min=0)
        for child in (forest.left[level], forest.right[level]):
            halves = np.full(len(level), 0.5)  # for a split that no training weight reached
            fraction = np.divide(forest.cover[child].clip(0, cover), cover, halves, where=cover > 0)
            reach[child] = reach[level] * fraction
    return reach


def _most_reached(forest: Forest, reach: Floats) -> NDArray[np.bool_]:
    """Return, by node, whether it is one of the splits that make up its tree's crown.

    No child has more reach than its parent, and ties go to the parent. So the chosen splits hang
    together, and are those that growing the crown greedily from the root would take.
    """
    splits = forest.splits[reach[forest.splits] >= LEAST_REACH]
    splits = splits[np.lexsort((-reach[splits], forest.tree[splits]))]  # a stable sort
    tree = forest.tree[splits]
    rank = np.arange(len(splits)) - np.searchsorted(tree, tree)  # within the tree
    chosen = np.zeros(len(forest.left), bool)
    chosen[splits[rank < min(CROWN_LEAVES, PAGE) - 1]] = True
    return chosen

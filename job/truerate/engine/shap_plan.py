"""The tables of the SHAP kernel. `shap` has the formula, and the meaning of z, o and f(t).

Each tree is laid out as a depth-first walk, which visits every split on the way down and again on
the way up. The walk keeps a stack, in which a node has a place: the root has 0, and the children
of a split at depth d have 2 d + 1 and 2 d + 2.

A path may split on one feature several times, and those splits share one factor. So a split has
an anchor, the node at which its feature's z and o were last changed: the one on its path just
below the nearest earlier split on that feature. Failing that, it is the root, where both are 1.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.engine.forest import Forest
from truerate.engine.jit import Arguments, Field, Integer, Memory, Record, Row
from truerate.engine.mask_plan import BLOCK, MaskPlan


class Walk(Row[Field]):
    """One tree's spans of `visits` and of `points`, and where its `values` for one output start."""

    first_visit: Field
    n_visits: Field
    first_point: Field
    n_points: Field
    first_value: Field


class Visit(Row[Field]):
    is_up: Field  # 0 on the way down, 1 on the way up
    cut_mask: Field  # the XOR of these two masks holds the rows that go right
    nan_mask: Field
    place: Field
    left_place: Field  # the right child has the next
    anchor_place: Field
    feature: Field
    left: Field  # the children's nodes
    right: Field


class Weights(Row[Field]):
    """The floating-point half of a `Visit`."""

    z: Field  # of the split's feature, before this split
    left_fraction: Field  # of the split's cover, which goes to this child
    right_fraction: Field


class Point(Row[Field]):
    """A point of a quadrature rule: the integral of g over [0, 1] is the sum of weight * g(t)."""

    t: Field
    weight: Field


class WalkTables(Arguments[Integer, Memory]):
    n_trees: Integer
    walks: Annotated[Memory, np.int64]  # a `Walk` for each tree of one output
    visits: Annotated[Memory, np.int32]  # a `Visit` for each
    weights: Annotated[Memory, np.float64]  # `Weights` for each visit
    points: Annotated[Memory, np.float64]  # a `Point` for each
    values: Annotated[Memory, np.float64]  # `Forest.width` by nodes: a leaf's value, or else 1


class ShapPlan(Record):
    tables: list[WalkTables[int, NDArray[Any]]]  # by output
    expected: Floats  # by output: the margin when no feature is known
    n_places: int  # on the walk's stack
    n_products: int  # numbers on that stack: one for each place, point and row


def plan_shap(forest: Forest, masks: MaskPlan) -> ShapPlan:
    splits, leaves = forest.splits, forest.leaves
    left, right = forest.left[splits], forest.right[splits]
    parent, place, fraction, reach = _descend(forest)
    anchor = _find_anchors(forest, parent)

    z = np.ones(len(parent))  # by node: z of the feature that its parent splits on
    n_distinct = np.zeros(len(parent), np.int64)  # by node: the features on its path
    for level in forest.levels:
        is_new_feature = parent[anchor[level]] < 0  # its anchor is the root
        for child in (forest.left[level], forest.right[level]):
            z[child] = z[anchor[level]] * fraction[child]
            n_distinct[child] = n_distinct[level] + is_new_feature
    # With d features the integrand has degree d - 1, and n points are exact up to degree 2 n - 1.
    n_points = np.zeros(len(forest.roots), np.int64)
    np.maximum.at(n_points, forest.tree[leaves], (n_distinct[leaves] + 1) // 2)
    points, first_point = _quadrature(n_points)

    visit = Visit[NDArray[Any]](
        is_up=np.zeros_like(splits),
        cut_mask=masks.cut_mask[splits],
        nan_mask=masks.nan_mask[splits],
        place=place[splits],
        left_place=place[left],
        anchor_place=place[anchor[splits]],
        feature=forest.feature[splits],
        left=left,
        right=right,
    )
    weights_by_split = Weights(
        z=z[anchor[splits]], left_fraction=fraction[left], right_fraction=fraction[right]
    ).table(np.float64)
    down, up, n_visits = _order_visits(forest)
    visits = np.empty((2 * len(splits), Visit.width()), np.int32)
    weights = np.empty((2 * len(splits), Weights.width()))
    for is_up, turn in enumerate((down[splits], up[splits])):
        visit.is_up[:] = is_up
        visits[turn], weights[turn] = visit.table(np.int32), weights_by_split

    values = np.ones((forest.width, len(parent)))
    values[:, leaves] = forest.vectors[leaves].T
    tables = []
    for output in range(len(forest.base)):
        k = output - forest.outputs  # by tree: which of a leaf's values goes to this output
        walks = Walk(
            first_visit=down[forest.roots],
            n_visits=n_visits,
            first_point=first_point,
            n_points=n_points,
            first_value=k * len(parent),
        ).table(np.int64)[(k >= 0) & (k < forest.width)]
        tables.append(
            WalkTables(
                n_trees=len(walks),
                walks=walks,
                visits=visits,
                weights=weights,
                points=points,
                values=values,
            )
        )
    n_places = 2 * len(forest.levels) + 1
    return ShapPlan(
        tables=tables,
        expected=forest.base + _mean_by_output(forest, reach),
        n_places=n_places,
        n_products=n_places * int(n_points.max(initial=1)) * BLOCK,
    )


def _mean_by_output(forest: Forest, reach: Floats) -> Floats:
    """Return what the trees add to each output, on average over the training weight."""
    leaves, mean = forest.leaves, np.zeros(len(forest.base))
    first_output = forest.outputs[forest.tree[leaves]]
    for k, value in enumerate(forest.vectors.T):
        mean += np.bincount(first_output + k, reach[leaves] * value[leaves], len(mean))
    return mean


def _descend(forest: Forest) -> tuple[Ints, Ints, Floats, Floats]:
    """Return each node's parent, its place, and its fractions of its parent's and root's cover."""
    n = len(forest.left)
    parent, place = np.full(n, -1), np.zeros(n, np.int64)
    fraction, reach = np.ones(n), np.ones(n)
    for depth, level in enumerate(forest.levels):
        cover = forest.cover[level]
        for side, child in enumerate((forest.left[level], forest.right[level])):
            parent[child], place[child] = level, 2 * depth + 1 + side
            halves = np.full_like(cover, 0.5)  # for a split that no training weight reached
            fraction[child] = np.divide(forest.cover[child], cover, out=halves, where=cover > 0)
            reach[child] = reach[level] * fraction[child]
    return parent, place, fraction, reach


def _find_anchors(forest: Forest, parent: Ints) -> Ints:
    """Return each split's anchor, by node. All splits climb their paths together.

    The loop that it stands for, for one split:

        node = split
        while parent[node] >= 0 and feature[parent[node]] != feature[split]:
            node = parent[node]
        anchor[split] = node
    """
    anchor = forest.roots[forest.tree] if len(parent) else parent
    climbing = node = forest.splits
    while (has_parent := parent[node] >= 0).any():
        climbing, node = climbing[has_parent], node[has_parent]
        found = forest.feature[parent[node]] == forest.feature[climbing]
        anchor[climbing[found]] = node[found]
        climbing, node = climbing[~found], parent[node[~found]]
    return anchor


def _order_visits(forest: Forest) -> tuple[Ints, Ints, Ints]:
    """Return, by node, the positions of its two visits, and by tree the number of visits.

    The order is: down through a split, its left subtree, its right subtree, up through the split.
    """
    size = np.zeros(len(forest.left), np.int64)  # visits in the node's subtree; a leaf has none
    for level in reversed(forest.levels):
        size[level] = 2 + size[forest.left[level]] + size[forest.right[level]]
    down = np.zeros_like(size)
    down[forest.roots] = np.cumsum(size[forest.roots]) - size[forest.roots]
    for level in forest.levels:
        down[forest.left[level]] = down[level] + 1
        down[forest.right[level]] = down[level] + 1 + size[forest.left[level]]
    return down, down + size - 1, size[forest.roots]


def _quadrature(n_points: Ints) -> tuple[Floats, Ints]:
    """Return a table of one Gauss-Legendre rule of each size, and where each tree's rule starts."""
    sizes = np.unique(n_points[n_points > 0])
    rules = [np.polynomial.legendre.leggauss(size) for size in sizes]
    x, weight = np.concatenate([np.empty((2, 0)), *rules], axis=1)
    points = Point(t=(x + 1) / 2, weight=weight / 2)  # moved from [-1, 1] to [0, 1]
    starts = np.append(np.cumsum(sizes) - sizes, 0)  # the 0 serves a forest with no split at all
    return points.table(np.float64), starts[np.searchsorted(sizes, n_points)]

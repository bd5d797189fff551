"""Exact path-dependent SHAP values, from the same masks as the margins.

For a leaf of value v, let z be the fraction of training weight that the path's splits on a feature
let through, and o be 1 if the row passes them all. With f(t) = z (1 - t) + o t, feature i gets

    v (o_i - z_i) * integral from 0 to 1 of the product of f_j(t) over the other features j.

z and o are TreeSHAP's "zero fraction" and "one fraction". The integral stands for Shapley's sum
over subsets: among d features, a subset of s others has the weight s! (d - 1 - s)! / d!, which is
the integral of t^s (1 - t)^(d - 1 - s).

The integrand is a polynomial, so Gauss-Legendre quadrature on half as many points as the path has
features is exact. At one point t, let P be v times the product of f over all the path's features.
Feature i's part is then P * credit, where credit = (o_i - z_i) / f_i(t).

Leaves share their ancestors' factors: one walk carries the products down and their sums back up.
The cost is linear in the nodes, and no table grows with the length of a path. `shap_plan` lays
out that walk, and defines its places and anchors.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from truerate.engine.jit import Arguments, Integer, Kernel, Memory, Record, Target
from truerate.engine.mask_plan import ALL_ROWS, BLOCK, WORDS
from truerate.engine.masks import MaskArguments, make_masks, read_mask
from truerate.engine.shap_plan import Point, Visit, Walk, WalkTables, Weights
from truerate.engine.symbolic import Array, Code, Value


class ShapArguments(Arguments[Integer, Memory]):
    masking: MaskArguments[Integer, Memory]
    tables: WalkTables[Integer, Memory]
    # Scratch, by place: the mask of rows with o = 1 for the feature that the parent splits on.
    passing: Annotated[Memory, np.int32]
    # Scratch, places by points by positions: products on the way down, their sums on the way up.
    products: Annotated[Memory, np.float32]
    n_features: Integer
    values: Annotated[Memory, np.float32]  # blocks by features by positions, which are added to


def in_row_order(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn the kernel's blocks by features by positions into features by rows.

    The kernel takes rows as they lie in a mask's words: from the top bit down, a word to a lane.
    So a position counts (byte of the word, bit of the byte, word), the first two backwards, and
    a row counts (bit, word, byte).
    """
    n_blocks, n_features, _ = values.shape
    by_position = values.reshape(n_blocks, n_features, 4, 8, WORDS)[:, :, ::-1, ::-1]
    block, feature, byte, bit, word = range(5)
    by_row = by_position.transpose(feature, block, bit, word, byte)
    return by_row.reshape(n_features, n_blocks * BLOCK)


@cache
def shap_kernel(target: Target) -> Kernel[ShapArguments[int, NDArray[Any]]]:
    return Kernel(_write_kernel, ShapArguments, target)


def _write_kernel(code: Code, args: ShapArguments[Value, Array]) -> None:
    """Write the code that adds every tree's SHAP values, for one output.

    For one row, tree and point, it stands for `walk(root, 1)`, with every z and o at first 1:

        def walk(node, product):
            if is_leaf(node):
                return product * value[node]
            total = 0
            for child in (left[node], right[node]):
                before = z_and_o_of(feature[node])  # from the earlier splits on the path
                after = before.z * fraction[child], before.o and row_goes_to(child)
                child_sum = walk(child, product * f(after) / f(before))
                shap[feature[node]] += weight * child_sum * (credit(after) - credit(before))
                total += child_sum
            return total

    Dividing by f(before) and subtracting credit(before) undo the earlier splits on this feature,
    so each leaf is left with the last split's factor and credit alone.
    """
    n_rows, tables = args.masking.n_rows, args.tables
    with code.loop(0, n_rows, BLOCK) as start:
        make_masks(code, args.masking, start, live=(n_rows - start).at_most(BLOCK))
        args.passing[0] = read_mask(args.masking.masks, ALL_ROWS)
        with code.loop(0, tables.n_trees) as tree:
            walk = Walk[Value].read(tables.walks, tree)
            with code.loop(0, walk.n_points * BLOCK, WORDS) as position:  # the root's products
                args.products[position] = code.constant(1, np.float32).splat(WORDS)
            with code.loop(walk.first_visit, walk.first_visit + walk.n_visits) as index:
                _visit(code, args, walk, index, start)


def _visit(
    code: Code, args: ShapArguments[Value, Array], walk: Walk[Value], index: Value, start: Value
) -> None:
    """Go down or up through one split, at every point, for the block that begins at `start`."""
    masks, passing = args.masking.masks, args.passing
    visit = Visit[Value].read(args.tables.visits, index)
    weights = Weights[Value].read(args.tables.weights, index)
    node_values = args.tables.values + walk.first_value
    left_value, right_value = node_values[visit.left], node_values[visit.right]
    passed = read_mask(passing, visit.anchor_place)
    goes_right = read_mask(masks, visit.cut_mask) ^ read_mask(masks, visit.nan_mask)
    passing[visit.left_place * WORDS] = passed & (goes_right ^ -1)
    passing[(visit.left_place + 1) * WORDS] = passed & goes_right

    with code.loop(0, walk.n_points) as number:
        point = Point[Value].read(args.tables.points, walk.first_point + number)
        own, left, right = (
            args.products + (place * walk.n_points + number) * BLOCK
            for place in (visit.place, visit.left_place, visit.left_place + 1)
        )
        split = _Split(
            code=code,
            passed=passed,
            goes_right=goes_right,
            weights=weights,
            point=point,
            own=own,
            left=left,
            right=right,
        )
        with code.when(visit.is_up < 1):
            split.multiply_down(left_value, right_value)
        with code.when(visit.is_up > 0):
            split.sum_up(args.values + (start * args.n_features + visit.feature * BLOCK))


class _Split(Record):
    """The code for one split at one quadrature point.

    For each child a row is in one of three cases, so the arithmetic is done once for each case
    and the rows only choose. With z' = z * the child's fraction:

        the row                       o before, after   f(after)         credit(after)
        enters the child              1, 1              z' (1 - t) + t   (1 - z') / f(after)
        fails at this split           1, 0              z' (1 - t)       1 / (t - 1)
        failed at an earlier split    0, 0              z' (1 - t)       1 / (t - 1), as before
    """

    code: Code
    passed: Value  # the mask of rows that passed all earlier splits on this feature
    goes_right: Value
    weights: Weights[Value]
    point: Point[Value]
    own: Array  # the products of the split, and of its children
    left: Array
    right: Array

    def multiply_down(self, left_value: Value, right_value: Value) -> None:
        """Give each child `product * f(after) / f(before)`, times its value if it is a leaf."""
        weights, t = self.weights, self.point.t
        before = self._factor(weights.z)

        def cases(fraction: Value, value: Value) -> list[Value]:
            z, scale = weights.z * fraction, value / before
            enters = self._factor(z) * scale
            fails = (z - z * t) * scale
            failed_earlier = fraction * value  # z' (1 - t) / (z (1 - t)) is the fraction
            return [self._splat(factor) for factor in (enters, fails, failed_earlier)]

        enters_left, fails_left, failed_left = cases(weights.left_fraction, left_value)
        enters_right, fails_right, failed_right = cases(weights.right_fraction, right_value)

        def body(at: Value, lanes: int, passed: Value, goes_right: Value) -> None:
            product = self.own.vector(at, lanes)
            to_left = passed.choose(goes_right.choose(fails_left, enters_left), failed_left)
            self.left[at] = product * to_left
            to_right = passed.choose(goes_right.choose(enters_right, fails_right), failed_right)
            self.right[at] = product * to_right

        self._each_vector(body)

    def sum_up(self, values: Array) -> None:
        """Add each child's `weight * sum * (credit(after) - credit(before))`, and pass sums up."""
        weights, t, weight = self.weights, self.point.t, self.point.weight
        before = self._credit(weights.z)
        fails = self._splat((t.like(1) / (t - 1) - before) * weight)
        enters_left, enters_right = (
            self._splat((self._credit(weights.z * fraction) - before) * weight)
            for fraction in (weights.left_fraction, weights.right_fraction)
        )

        def body(at: Value, lanes: int, passed: Value, goes_right: Value) -> None:
            left_sum, right_sum = self.left.vector(at, lanes), self.right.vector(at, lanes)
            self.own[at] = left_sum + right_sum
            change = left_sum * goes_right.choose(fails, enters_left)
            change += right_sum * goes_right.choose(enters_right, fails)
            values[at] = values.vector(at, lanes) + passed.choose(change, 0)

        self._each_vector(body)

    def _factor(self, z: Value) -> Value:
        """Return f(t) for a row with o = 1."""
        return z + (z.like(1) - z) * self.point.t

    def _credit(self, z: Value) -> Value:
        """Return (o - z) / f(t) for a row with o = 1."""
        return (z.like(1) - z) / self._factor(z)

    def _splat(self, number: Value) -> Value:
        return number.to(np.float32).splat(self.code.vector_bytes // 4)

    def _each_vector(self, body: Callable[[Value, int, Value, Value], None]) -> None:
        """Call `body(position, lanes, passed, goes_right)` in a loop over the block's rows.

        Each lane holds one word of a mask. Its sign bit is the condition for one row, and doubling
        the word brings up the next row's bit. `in_row_order` undoes the order that results.
        """
        code, lanes = self.code, self.code.vector_bytes // 4
        both_masks = code.scratch(np.int32, 2 * WORDS)
        both_masks[0], both_masks[WORDS] = self.passed, self.goes_right
        remaining = [code.scratch(np.int32, lanes) for _ in range(2)]  # each mask's unread bits
        with code.loop(0, WORDS, lanes) as part:  # as much of each mask as one register holds
            for index, bits in enumerate(remaining):
                bits[0] = both_masks.vector(part + index * WORDS, lanes)
            with code.loop(part, BLOCK, 2 * WORDS) as position:
                for offset in (0, WORDS):  # two bits in one turn of the loop
                    passed, goes_right = (bits.vector(0, lanes) for bits in remaining)
                    body(position + offset, lanes, passed < 0, goes_right < 0)
                    for bits, words in zip(remaining, (passed, goes_right), strict=True):
                        bits[0] = words + words

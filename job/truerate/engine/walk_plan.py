"""The tables of the walk kernel, which hold what lies below the crowns.

Leaves and steps share one table of int32 words, and a *position* counts words from the first step:

    ... | a leaf's values | a leaf's values | step | step | ...
                                            ^ position 0

So the sign of a position says whether a row has arrived, and one prefetch serves either kind.

A *step* compares a value with one cut, and has three ways on: not above, above, and NaN. A split
with several cuts becomes a binary search among them, with a step for each cut.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Floats, Ints
from truerate.engine.crowns import Crowns
from truerate.engine.forest import Forest
from truerate.engine.jit import Arguments, Field, Integer, Memory, Record, Row, aligned
from truerate.engine.leaves import PAGE
from truerate.engine.margins import MarginsPlan
from truerate.engine.mask_plan import BLOCK
from truerate.errors import ModelError

LANES = 8  # rows that are sorted into lists at once: the int32 in an AVX2 register
# Rows between a tile's columns, which would otherwise share their cache sets. The kernel's lists
# need `LANES` of them too.
TILE_PADDING = 64

# These affect speed only.
TILE_ROWS = 4096  # that walk a tree together. More share its cache misses, but must fit the cache.
TILE_BYTES = 4 << 20  # Many features or trees get fewer rows, down to a block, to stay within this.
STEP_WORDS = 8  # A step needs 6. With 8, none straddles two cache lines.
PLANNED = 1 << 14  # nodes that are laid out at once, which bounds the planner's memory


class Step(Row[Field]):
    cut_low: Field  # the two halves of a float64
    cut_high: Field
    column: Field  # where the feature's values start in the tile
    not_above: Field  # the positions to go on to
    above: Field
    nan: Field


class StepTables(Arguments[Integer, Memory]):
    tile_rows: Integer  # whole blocks
    stride: Integer  # from one of a tile's columns to the next
    n_leaf_words: Integer  # before position 0
    words: Annotated[Memory, np.int32]
    stubs: Annotated[Memory, np.int32]  # by slot of the crowns: a stub's position
    is_stub: Annotated[Memory, np.int32]  # a bit for each slot, `PAGE` for each tree
    packings: Annotated[Memory, np.uint8]  # by set of `LANES` bits: the set lanes, then the others


class WalkPlan(Record):
    features: tuple[int, ...]  # the tile's columns, in order
    tables: StepTables[int, NDArray[Any]]


def plan_walk(forest: Forest, crowns: Crowns, margins: MarginsPlan) -> WalkPlan:
    """Lay out the walk. `margins` is the plan of the crowns."""
    below, n_trees = crowns.below, len(forest.roots)
    features = np.flatnonzero(np.bincount(forest.feature[below]))
    row_bytes = len(features) * np.dtype(np.float64).itemsize + n_trees
    tile_rows = max(min(TILE_ROWS, TILE_BYTES // max(row_bytes, 1)) // BLOCK, 1) * BLOCK
    stride = tile_rows + TILE_PADDING
    column = np.zeros(forest.n_features, np.int64)
    column[features] = np.arange(len(features)) * stride
    words, n_leaf_words, position = _lay_out(forest, below, column)

    leaves = crowns.forest.leaves
    at_stub = leaves[forest.left[crowns.nodes[leaves]] >= 0]
    stubs = np.zeros(margins.tables.n_stored, np.int32)
    tree, slot = crowns.forest.tree[at_stub], margins.slot[at_stub]
    stubs[margins.first_slot[tree] + slot] = position[crowns.nodes[at_stub]]
    is_stub = np.zeros((n_trees, PAGE), bool)
    is_stub[tree, slot] = True

    is_clear = np.arange(1 << LANES)[:, None] >> np.arange(LANES) & 1 == 0
    return WalkPlan(
        features=tuple(features.tolist()),
        tables=StepTables(
            tile_rows=tile_rows,
            stride=stride,
            n_leaf_words=n_leaf_words,
            words=words,
            stubs=stubs,
            is_stub=np.packbits(is_stub, bitorder="little").view(np.int32),
            packings=np.argsort(is_clear, kind="stable").astype(np.uint8),
        ),
    )


def _lay_out(
    forest: Forest, below: Ints, column: Ints
) -> tuple[NDArray[np.int32], int, NDArray[np.int32]]:
    """Return the table, the number of words before position 0, and each node's position.

    Nodes keep the library's order, in which those of a tree lie together.
    """
    end_cut = np.cumsum(forest.n_cuts)[below]
    is_below = np.zeros(len(forest.left), bool)
    is_below[forest.left[below]] = is_below[forest.right[below]] = True
    leaves = np.flatnonzero(is_below & (forest.left < 0)).astype(np.int32)
    leaf_words = forest.width * forest.base.itemsize // 4
    n_leaf_words = -(-len(leaves) * leaf_words // STEP_WORDS) * STEP_WORDS
    n_words = n_leaf_words + int(_count_steps(forest, below).sum()) * STEP_WORDS
    if max(n_words, int(column.max(initial=0))) > np.iinfo(np.int32).max:
        raise ModelError("The model's trees would take more than 8 GiB. Train smaller ones.")

    position = np.zeros(len(forest.left), np.int32)
    position[leaves] = np.arange(len(leaves)) * leaf_words - n_leaf_words
    position[below] = _search_starts(_count_steps(forest, below)) * STEP_WORDS

    words = aligned(np.int32, n_words)
    values = words[: len(leaves) * leaf_words].view(forest.base.dtype).reshape(-1, forest.width)
    for part in _parts(len(leaves)):
        values[part] = forest.vectors[leaves[part]]
    steps, first = words[n_leaf_words:].reshape(-1, STEP_WORDS), 0
    for part in _parts(len(below)):
        table = _steps(forest, below[part], end_cut[part], first, position, column)
        steps[first : first + len(table), : Step.width()] = table
        first += len(table)
    return words, n_leaf_words, position


def _parts(n: int) -> list[slice]:
    return [slice(start, start + PLANNED) for start in range(0, n, PLANNED)]


def _count_steps(forest: Forest, splits: Ints) -> Ints:
    return forest.n_cuts[splits].clip(min=1)


def _search_starts(n_steps: Ints) -> Ints:
    """Return the step at which each split is entered, when their steps lie end to end."""
    return np.cumsum(n_steps) - n_steps + _top_bit(n_steps) - 1


def _steps(
    forest: Forest,
    splits: Ints,
    end_cut: Ints,
    first_step: int,
    position: NDArray[np.int32],
    column: Ints,
) -> NDArray[np.int32]:
    """Return the steps of these splits, which lie end to end from `first_step` on.

    A split's steps are numbered from 1 in the order of their cuts, and the search among them
    follows the numbers' bits. With 6 cuts it starts at 4, and in brackets it ends with that many
    cuts below the value:

                     4
              2             6
           1     3       5    (6)
        (0) (1)(2) (3) (4) (5)
    """
    n_steps = _count_steps(forest, splits)
    split, count = np.repeat(splits, n_steps), np.repeat(n_steps, n_steps)
    index = np.arange(len(split))
    number = index + 1 - np.repeat(np.cumsum(n_steps) - n_steps, n_steps)
    cut: Floats = np.full(len(split), np.inf)  # no number is above this, as if there were no cut
    has_cut = forest.n_cuts[split] > 0
    cut[has_cut] = forest.cuts[(np.repeat(end_cut, n_steps) - count + number - 1)[has_cut]]
    several = np.flatnonzero(count > 1)  # `Forest` does not prove that their cuts are sorted
    cut[several] = cut[several][np.lexsort((cut[several], split[several]))]

    left, right = position[forest.left[split]], position[forest.right[split]]

    def onward(jump: Ints, n_cuts_below: Ints) -> Ints:
        child = np.where(n_cuts_below & 1, right, left)
        return np.where(jump == 0, child, (first_step + index + jump) * STEP_WORDS)

    half = (number & -number) // 2
    cut_low, cut_high = cut.view(np.int32).reshape(-1, 2).T
    return Step[NDArray[Any]](
        cut_low=cut_low,
        cut_high=cut_high,
        column=column[forest.feature[split]],
        not_above=onward(-half, number - 1),
        above=onward(np.minimum(half, _top_bit(count - number)), number),
        nan=np.where(forest.nan_right[split], right, left),
    ).table(np.int32)


def _top_bit(numbers: Ints) -> Ints:
    """Return the greatest power of two in each number.

    >>> _top_bit(np.array([0, 1, 6, 8])).tolist()
    [0, 1, 4, 8]
    """
    return np.left_shift(1, np.frexp(numbers)[1], dtype=np.int64) >> 1

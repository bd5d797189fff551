"""The margins kernel: send a block of rows down each tree at once, and add up the leaves.

A tree has a slot for each leaf, which holds a mask of rows. All rows start in slot 0. Each split
moves the rows that go right to a new slot and leaves the others where they are, so it costs a few
instructions for the whole block, with no branch.

An example, which `tests/engine/test_worked_example.py` runs. The tree has the cuts 1 and 3:

    x > 1 or NaN? -- no --> 10
      | yes
    x > 3? -------- no --> 20
      | yes
      30

    x of five rows                              0.5    2    5  NaN    3

    1. Masks (`masks.make_masks`). Masks 0 and 1 are always "no rows" and "all rows".
       mask 2: has a number                       1    1    1    0    1
       mask 3: x > 1                              0    1    1    0    1
       mask 4: x > 3                              0    0    1    0    0
       mask 5: is NaN                             0    0    0    1    0

    2. Slots (`fill_slots`). The rows that go right are a cut's mask XOR the NaN mask, or XOR
       mask 0 if NaN goes left. So the first split moves the rows in mask 3 ^ mask 5 from slot 0
       to slot 1, and the second those in mask 4 ^ mask 0 from slot 1 to slot 2.
       slot 0: value 10                           1    0    0    0    0
       slot 1: value 20                           0    1    0    1    1
       slot 2: value 30                           0    0    1    0    0

    3. Bit planes (`leaves.find_leaves`). Read downwards, they spell each row's slot in binary.
       plane 1: slots 2 | 3 | 6 | 7 ...           0    0    1    0    0
       plane 0: slots 1 | 3 | 5 | 7 ...           0    1    0    1    1
       leaf number                                0    1    2    1    1

    4. Values (`leaves.add_leaves`).
       added to the margin                       10   20   30   20   20

Step 3 encodes slots in *groups* of 8. For a small tree, step 4 looks their values up in *shuffle
tables* of 16. A tree's slots are padded to fill both.

A leaf number is one byte, so steps 3 and 4 take a larger tree's slots a page of 256 at a time.
A row that is on another page gets the number 0. So such a tree keeps slot 0 of every page empty,
with the value zero.
"""

from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from truerate.arrays import Ints
from truerate.engine.forest import Forest
from truerate.engine.jit import Arguments, Field, Integer, Kernel, Memory, Record, Row, Target
from truerate.engine.leaves import (
    GROUP,
    PAGE,
    PERMUTED_SLOTS,
    TABLE,
    TABLE_COUNTS,
    add_leaves,
    add_leaves_by_permutes,
    add_leaves_by_shuffles,
    as_shuffle_tables,
    find_leaves,
)
from truerate.engine.mask_plan import ALL_ROWS, BLOCK, NO_ROWS, WORDS, MaskPlan
from truerate.engine.masks import CountArguments, MaskArguments, count_rows, make_masks, read_mask
from truerate.engine.symbolic import Array, Code, Value


class Tree(Row[Field]):
    first_slot: Field  # in `moves` and `values`
    n_slots: Field  # padded to whole groups
    output: Field  # the first margin that it adds to


class Move(Row[Field]):
    """How a slot is filled: it takes from slot `source` the rows in `cut_mask ^ nan_mask`.

    Each field is multiplied by `WORDS` in advance, which saves the kernel that step.
    """

    source: Field
    cut_mask: Field
    nan_mask: Field


class TreeTables(Arguments[Integer, Memory]):
    n_trees: Integer
    trees: Annotated[Memory, np.int64]  # a `Tree` for each
    moves: Annotated[Memory, np.int32]  # a `Move` for each slot of each tree
    width: Integer  # values at each leaf
    n_stored: Integer  # slots of all trees, with their padding
    values: Annotated[Memory, np.floating]  # `width` by `n_stored`: each slot's leaf's values
    value_bytes: Annotated[Memory, np.uint8]  # the same values, `as_shuffle_tables`


class MarginsArguments(Arguments[Integer, Memory]):
    masking: MaskArguments[Integer, Memory]
    tables: TreeTables[Integer, Memory]
    slots: Annotated[Memory, np.int32]  # scratch: a mask for each slot of the current tree
    counting: CountArguments[Integer, Memory]
    padded_rows: Integer  # the rows, rounded up to whole blocks
    margins: Annotated[Memory, np.floating]  # outputs by padded rows, which are added to


class MarginsPlan(Record):
    tables: TreeTables[int, NDArray[Any]]
    most_slots: int  # in any one tree
    first_slot: Ints  # by tree
    slot: Ints  # by node, within its tree


def plan_margins(forest: Forest, masks: MaskPlan) -> MarginsPlan:
    """Give each leaf a slot, and each split the move that fills its right child's slot."""
    tree, leaves = forest.tree, forest.leaves
    # A stable sort keeps parents before children, so a slot is filled before it is drawn from.
    splits = forest.splits[np.argsort(tree[forest.splits], kind="stable")]
    n_splits = np.bincount(tree[splits], minlength=len(forest.roots))

    paged = n_splits >= PAGE  # by tree: its n_splits + 1 leaves overflow one page
    slot = _skip_empty_slots(_number_nodes(forest, splits, n_splits), paged[tree])
    last_slot = _skip_empty_slots(n_splits, paged)  # a tree's highest number is n_splits
    n_slots = _round_up(last_slot + 1, GROUP)
    n_stored = _round_up(n_slots, TABLE)  # so that each tree starts a shuffle table
    first_slot = np.cumsum(n_stored) - n_stored
    n_total = n_stored.sum() + PAGE  # shuffles and permutes may read beyond the last tree

    # A slot that is padding, or is kept empty, has a move of zeros: it takes `NO_ROWS`.
    moves = np.zeros((n_total, Move.width()), np.int32)
    by_split = Move(
        source=slot[splits], cut_mask=masks.cut_mask[splits], nan_mask=masks.nan_mask[splits]
    )
    moves[first_slot[tree[splits]] + slot[forest.right[splits]]] = by_split.table(np.int32)
    # A paged tree has its root in slot 1, so its first move empties slot 0.
    moves[first_slot[paged] + 1] = Move(source=0, cut_mask=ALL_ROWS, nan_mask=NO_ROWS).as_list()
    moves *= WORDS

    values = np.zeros((forest.width, n_total), forest.base.dtype)
    values[:, first_slot[tree[leaves]] + slot[leaves]] = forest.vectors[leaves].T
    trees = Tree(first_slot=first_slot, n_slots=n_slots, output=forest.outputs)
    return MarginsPlan(
        tables=TreeTables(
            n_trees=len(forest.roots),
            trees=trees.table(np.int64),
            moves=moves,
            width=forest.width,
            n_stored=int(n_total),
            values=values,
            value_bytes=as_shuffle_tables(values),
        ),
        most_slots=int(n_slots.max(initial=GROUP)),
        first_slot=first_slot,
        slot=slot,
    )


def _number_nodes(forest: Forest, splits: Ints, n_splits: Ints) -> Ints:
    """Number the nodes so that a tree's leaves have 0 to n_splits. `splits` is sorted by tree.

    The loop that it stands for, in each tree:

        number[root] = 0
        for count, split in enumerate(splits, start=1):
            number[left[split]] = number[split]
            number[right[split]] = count
    """
    number = np.zeros(len(forest.left), np.int64)
    in_earlier_trees = np.repeat(np.cumsum(n_splits) - n_splits, n_splits)
    number[forest.right[splits]] = np.arange(1, len(splits) + 1) - in_earlier_trees
    for level in forest.levels:
        number[forest.left[level]] = number[level]
    return number


def _skip_empty_slots(number: Ints, paged: NDArray[np.bool_]) -> Ints:
    """Return each number's slot. Where `paged`, slot 0 of every page is passed over.

    >>> _skip_empty_slots(np.array([0, 254, 255]), paged=np.full(3, True)).tolist()
    [1, 255, 257]
    """
    return number + paged * (number // (PAGE - 1) + 1)


def _round_up(counts: Ints, multiple: int) -> Ints:
    return (counts + (multiple - 1)) // multiple * multiple


@cache
def margins_kernel(
    dtype: np.dtype[Any], target: Target
) -> Kernel[MarginsArguments[int, NDArray[Any]]]:
    """Compile the one kernel that serves every forest whose sums have this precision."""
    return Kernel(_write_kernel, MarginsArguments, target, precision=dtype)


def _write_kernel(code: Code, args: MarginsArguments[Value, Array]) -> None:
    """Write the code that adds every tree's leaf to every row's margin.

    The loop that it stands for, but for the pages:

        for start in range(0, n_rows, BLOCK):
            masks = make_masks(rows[start : start + BLOCK])
            count_rows(masks)
            for tree in trees:
                slots = fill_slots(tree, masks)
                for leaf, rows_in_slot in enumerate(slots):
                    for row in rows_in_slot:
                        for k in range(width):
                            value = values[k, tree.first_slot + leaf]
                            margins[tree.output + k, start + row] += value

    Each row gets its leaves in the library's own order and precision, and so the same bits.
    """
    n_rows, leaves = args.masking.n_rows, code.scratch(np.uint8, BLOCK)
    with code.loop(0, n_rows, BLOCK) as start:
        live = (n_rows - start).at_most(BLOCK)
        make_masks(code, args.masking, start, live)
        count_rows(code, args.counting, args.masking.masks)

        with code.loop(0, args.tables.n_trees) as index:
            tree = Tree[Value].read(args.tables.trees, index)
            fill_slots(code, args, tree)
            with code.loop(0, tree.n_slots, PAGE) as page:  # the page's first slot
                n_slots = (tree.n_slots - page).at_most(PAGE)
                find_leaves(code, args.slots + page * WORDS, n_slots, leaves)
                add_page(code, args, tree, page, leaves, start, live)


def fill_slots(code: Code, args: MarginsArguments[Value, Array], tree: Tree[Value]) -> None:
    """Send the block down one tree, which leaves each row in exactly one slot."""
    masks, slots = args.masking.masks, args.slots
    moves = args.tables.moves + tree.first_slot * Move.width()
    slots[0] = read_mask(masks, ALL_ROWS)
    with code.loop(1, tree.n_slots) as slot:
        move = Move[Value].read(moves, slot)
        rows = slots.vector(move.source, WORDS)
        goes_right = masks.vector(move.cut_mask, WORDS) ^ masks.vector(move.nan_mask, WORDS)
        moved = rows & goes_right
        stayed = rows ^ moved
        slots[move.source] = stayed
        slots[slot * WORDS] = moved


def add_page(
    code: Code,
    args: MarginsArguments[Value, Array],
    tree: Tree[Value],
    page: Value | int,
    leaves: Array,
    start: Value,
    live: Value,
    *,
    permute: bool = False,
) -> None:
    """Add the leaves' values: by the fewest shuffle tables that hold the tree, or else by loads.

    `permute` writes out a further way for float32, which a small model need not wait to compile.
    """
    tables = args.tables
    permute = permute and code.vector_bytes == 64 and args.margins.dtype == np.float32
    with code.loop(0, tables.width) as k:
        margins = args.margins + ((tree.output + k) * args.padded_rows + start)
        first_value = k * tables.n_stored + tree.first_slot + page
        handled = 0  # trees of up to this many slots took an earlier branch
        for n_tables in TABLE_COUNTS if code.has_avx2 else ():
            capacity = n_tables * TABLE
            with code.when((tree.n_slots > handled) & (tree.n_slots < capacity + 1)):
                value_bytes = tables.value_bytes + first_value * margins.dtype.itemsize
                add_leaves_by_shuffles(code, value_bytes, n_tables, leaves, live, margins)
            handled = capacity
        values = tables.values + first_value
        for capacity in PERMUTED_SLOTS if permute else ():
            with code.when((tree.n_slots > handled) & (tree.n_slots < capacity + 1)):
                add_leaves_by_permutes(code, values, capacity, leaves, live, margins)
            handled = capacity
        with code.when(tree.n_slots > handled):
            add_leaves(code, values, leaves, live, margins)

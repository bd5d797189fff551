"""Step two: send a block of rows down each tree at once, and add up the leaves.

A tree has a slot for each leaf, which holds a mask of rows. All rows start in slot 0. Each split
moves the rows that go right to a new slot and leaves the others where they are, so it costs a few
instructions for the whole block, with no branch. The slots' numbers are then turned into a byte a
row, 256 slots to a page, and looked up.
"""

from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.engine import masks as mask_step
from truerate.engine.forest import Forest
from truerate.engine.jit import Array, Code, Kernel, Target, Value
from truerate.engine.masks import ALL_ROWS, BLOCK, MASK_BYTES, WORDS, MaskPlan, read_mask

PAGE = 256  # slots that one byte can tell apart
GROUP = 8  # slots that are encoded together; a tree is padded to whole groups
TABLE = 16  # slots that one byte shuffle can look up
MOST_TABLES = 4  # beyond which single loads are quicker


def plan_margins(forest: Forest, masks: MaskPlan) -> tuple[dict[str, NDArray[Any] | int], int]:
    """Return the kernel's arguments for this forest, and the slots of its largest tree."""
    n_trees, tree = len(forest.roots), forest.tree
    splits = forest.splits[np.argsort(tree[forest.splits], kind="stable")]
    n_splits = np.bincount(tree[splits], minlength=n_trees)

    # A right child gets the next free number in its tree, and a left child keeps its parent's.
    number = np.zeros(len(tree), np.int64)
    earlier = np.cumsum(n_splits) - n_splits
    number[forest.right[splits]] = np.arange(len(splits)) - earlier[tree[splits]] + 1
    for level in forest.levels:
        number[forest.left[level]] = number[level]

    # With several pages, each page's slot 0 stands for "not on this page" and adds zero.
    paged = n_splits >= PAGE
    slot = number + paged[tree] * (number // (PAGE - 1) + 1)
    last_slot = n_splits + paged * (n_splits // (PAGE - 1) + 1)
    n_slots = (last_slot // GROUP + 1) * GROUP
    room = -(-n_slots // TABLE) * TABLE
    first = np.cumsum(room) - room

    moves = np.zeros((room.sum() + MOST_TABLES * TABLE, 3), np.int32)  # padding moves no rows
    moves[first[paged] + 1, 1] = ALL_ROWS
    filled = first[tree[splits]] + slot[forest.right[splits]]
    moves[filled, 0], moves[filled, 1:] = slot[splits], masks.goes_right[splits]
    moves *= WORDS
    values = np.zeros(len(moves), forest.base.dtype)
    values[first[tree[forest.leaves]] + slot[forest.leaves]] = forest.value[forest.leaves]
    counted = np.concatenate([first[:0], *masks.counted.values()])
    return {
        "n_trees": n_trees,
        "trees": np.stack([first, n_slots, forest.outputs], axis=1),
        "moves": moves,
        "values": values,
        "value_bytes": values.view(np.uint8).reshape(-1, TABLE, values.itemsize).mT.copy(),
        "n_counted": len(counted),
        "counted": counted,
    }, int(n_slots.max(initial=GROUP))


@cache
def margins_kernel(dtype: np.dtype[Any], target: Target) -> Kernel:
    """Compile the one kernel that serves every forest whose sums have this precision."""
    parameters = {
        **mask_step.PARAMETERS,
        "n_trees": None,
        "trees": np.int64,  # by tree: first slot, number of slots, output
        "moves": np.int32,  # by slot, as offsets: the slot that its rows come from, and two masks
        "values": dtype,  # by slot
        "value_bytes": np.uint8,  # the same, as tables by byte of the value by slot
        "slots": np.int32,
        "n_counted": None,
        "counted": np.int64,  # masks whose rows are counted
        "counts": np.int64,
        "padded_rows": None,
        "margins": dtype,  # outputs by padded rows
    }
    return Kernel(_write_kernel, parameters, target)


def _write_kernel(code: Code, **given: Any) -> None:
    masks, slots, leaves = given["masks"], given["slots"], code.scratch(np.uint8, BLOCK)
    with code.loop(0, given["n_rows"], BLOCK) as start:
        live = (given["n_rows"] - start).at_most(BLOCK)
        mask_step.write_masks(code, start, live, **given)
        with code.loop(0, given["n_counted"]) as entry:
            words = (masks + given["counted"][entry] * WORDS).view(np.int64)
            for word in range(MASK_BYTES // 8):
                given["counts"][entry] += words[word].count_bits()

        with code.loop(0, given["n_trees"]) as tree:
            first, n_slots, output = given["trees"].record(tree, 3)
            _fill_slots(code, given["moves"] + first * 3, n_slots, masks, slots)
            margins = given["margins"] + (output * given["padded_rows"] + start)
            with code.loop(0, n_slots, PAGE) as page:
                _find_leaves(code, slots + page * WORDS, (n_slots - page).at_most(PAGE), leaves)
                shuffled = 0
                for n_tables in (1, 2, MOST_TABLES) if code.has_avx2 else ():
                    with code.when((n_slots > shuffled) & (n_slots < n_tables * TABLE + 1)):
                        tables = given["value_bytes"] + first * margins.dtype.itemsize
                        _add_by_shuffles(code, tables, n_tables, leaves, live, margins)
                    shuffled = n_tables * TABLE
                with code.when(n_slots > shuffled):
                    _add_leaves(code, given["values"] + (first + page), leaves, live, margins)


def _fill_slots(code: Code, moves: Array, n_slots: Value, masks: Array, slots: Array) -> None:
    slots[0] = read_mask(masks, ALL_ROWS)
    with code.loop(1, n_slots) as slot:
        source, one, other = moves.record(slot, 3)
        rows = slots.vector(source, WORDS)
        moved = rows & (masks.vector(one, WORDS) ^ masks.vector(other, WORDS))
        slots[source], slots[slot * WORDS] = rows ^ moved, moved


def _find_leaves(code: Code, slots: Array, n_slots: Value, leaves: Array) -> None:
    """Write, for each row, the number of the slot that holds it."""
    lanes = code.vector_bytes // 4
    planes = [code.scratch(np.int32, lanes) for _ in range(8)]  # plane b: bit b of that number
    with code.loop(0, WORDS, lanes) as part:
        for plane in planes:
            plane[0] = code.constant(0, np.int32).splat(lanes)
        with code.loop(0, n_slots, GROUP) as first:
            group = slots + (first * WORDS + part)
            rows = [group.vector(slot * WORDS, lanes) for slot in range(GROUP)]
            whole_group, number = reduce(or_, rows), first.to(np.int32).splat(lanes)
            for bit, plane in enumerate(planes):
                if 1 << bit < GROUP:
                    found = reduce(or_, [rows[slot] for slot in range(GROUP) if slot >> bit & 1])
                else:
                    found = (number << (31 - bit) < 0).choose(whole_group, 0)
                plane[0] = plane.vector(0, lanes) | found
        for bit, numbers in enumerate(_transpose([plane.vector(0, lanes) for plane in planes])):
            leaves.view(np.int32)[part + bit * WORDS] = numbers


def _transpose(planes: list[Value]) -> list[Value]:
    """Transpose, at each byte position, the 8 by 8 bits that eight vectors hold there."""
    for distance, low_bits in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        for a in (index for index in range(8) if not index & distance):
            swap = ((planes[a] >> distance) ^ planes[a + distance]) & low_bits
            planes[a], planes[a + distance] = (
                planes[a] ^ swap << distance,
                planes[a + distance] ^ swap,
            )
    return planes


def _add_leaves(code: Code, values: Array, leaves: Array, live: Value, margins: Array) -> None:
    """Add one leaf to each row's margin: the libraries' own order, so the same bits."""
    lanes, unrolled = 16 // values.dtype.itemsize, 16
    with code.loop(0, live, unrolled) as row:
        totals, found = margins + row, leaves + row
        for offset in range(0, unrolled, lanes):
            totals[offset] = totals.vector(offset, lanes) + values.gather(found + offset, lanes)


def _add_by_shuffles(
    code: Code, tables: Array, n_tables: int, leaves: Array, live: Value, margins: Array
) -> None:
    """Do the same for a small tree: look up each byte of 32 rows' values, then interleave them."""
    size, halves = margins.dtype.itemsize, (0, TABLE)
    lanes = 32 // size
    # Interleaving stays within each half of a register, so the rows are dealt to the halves first.
    dealt = np.arange(32).reshape(size, 2, lanes // 2).transpose(1, 0, 2).ravel().tolist()
    with code.loop(0, live, 32) as row:
        found = leaves.vector(row, 32).shuffle(dealt)
        # A row that is in another table gets an index with the top bit set.
        indexes = [(found ^ n * TABLE).add_saturating(128 - TABLE) for n in range(n_tables)]
        parts = []
        for byte in range(size):
            each = (tables.vector((n * size + byte) * TABLE, TABLE) for n in range(n_tables))
            twice = (table.shuffle([*range(TABLE)] * 2) for table in each)
            parts.append(reduce(or_, map(Value.look_up, twice, indexes)))
        for width in (1, 2, 4)[: size.bit_length() - 1]:
            low = [
                half + start + source + byte
                for half in halves
                for start in range(0, 8, width)
                for source in (0, 32)
                for byte in range(width)
            ]
            orders = low, [position + 8 for position in low]
            parts = [
                parts[group + member].shuffle(order, parts[group + member + width])
                for group in range(0, size, 2 * width)
                for member in range(width)
                for order in orders
            ]
        for number, part in enumerate(parts):
            totals = margins + (row + number * lanes)
            totals[0] = totals.vector(0, lanes) + part.view(margins.dtype, lanes)

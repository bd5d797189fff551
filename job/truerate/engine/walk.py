"""The margins kernel for large trees: masks for each tree's crown, and a walk below it.

Rows are taken a *tile* of some thousands at a time. First each block of the tile goes through all
crowns, as in `margins`, which leaves a slot for each tree and row. Then each tree in turn adds its
leaves to the whole tile, so that its steps come into the cache once for all those rows.

The rows at stubs go on a list, and each pass over it takes every one of them a step further. No
row of a pass waits for another and nothing branches on a value, so the processor overlaps their
loads. The step or leaf that a row needs next is fetched a whole pass ahead.

Values are compared as float64. Ranking them would cost more than it saves, as a random forest has
a hundred thousand cuts on a feature.
"""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from truerate.engine.jit import Arguments, Integer, Kernel, Memory, Target
from truerate.engine.leaves import PAGE, find_leaves
from truerate.engine.margins import MarginsArguments, Tree, add_page, fill_slots
from truerate.engine.mask_plan import BLOCK
from truerate.engine.masks import Source, count_rows, make_masks, read_column
from truerate.engine.symbolic import Array, Code, Value
from truerate.engine.walk_plan import LANES, Step, StepTables

STEPPED = 4  # rows in one turn of a pass: 1, 2, 4 or `LANES`. It affects speed only.
N_LISTS = 4  # the positions and the rows of two `_List`s


class WalkArguments(Arguments[Integer, Memory]):
    crowns: MarginsArguments[Integer, Memory]
    tables: StepTables[Integer, Memory]
    n_columns: Integer
    sources: Annotated[Memory, np.int64]  # a `Source` for each of the tile's columns
    # The rest is scratch, in runs of `stride`.
    tile: Annotated[Memory, np.float64]  # columns by rows
    leaves: Annotated[Memory, np.uint8]  # trees by rows: the row's slot in the crown
    lists: Annotated[Memory, np.int32]  # `N_LISTS` runs


class _List:
    """Rows of the tile, each with its position. A write may run `LANES` beyond the end."""

    def __init__(self, code: Code, args: WalkArguments[Value, Array], number: int) -> None:
        stride = args.tables.stride
        self._code, self._packings = code, args.tables.packings
        self.positions = args.lists + stride * (2 * number)
        self.rows = self.positions + stride
        self._length = code.scratch(np.int64, 1)

    @property
    def length(self) -> Value:
        return self._length[0]

    def clear(self) -> None:
        self._length[0] = self._code.constant(0)

    def extend(self, positions: Value, rows: Value, chosen: Value) -> None:
        """Append the lanes whose bits are set in `chosen`."""
        order, end = self._packings.vector(chosen * LANES, LANES).to(np.int32), self.length
        self.positions[end], self.rows[end] = positions.pick(order), rows.pick(order)
        self._length[0] = end + chosen.count_bits()


@cache
def walk_kernel(dtype: np.dtype[Any], target: Target) -> Kernel[WalkArguments[int, NDArray[Any]]]:
    return Kernel(_write_kernel, WalkArguments, target, precision=dtype)


def _write_kernel(code: Code, args: WalkArguments[Value, Array]) -> None:
    """Write the code that adds every tree's leaf to every row's margin.

    The loop that it stands for, with one value at each leaf:

        for tile in tiles:
            leaves = slots_in_crowns(tile)
            for tree in trees:
                for row, slot in enumerate(leaves[tree]):
                    margins[tree.output, row] += values[tree.first_slot + slot]  # -0.0 at a stub
                walking, arrived = rows_at_stubs(tree, leaves[tree]), []
                while walking:
                    walking = [(row, step(position, tile[row])) for row, position in walking]
                    arrived += [(row, position) for row, position in walking if position < 0]
                    walking = [(row, position) for row, position in walking if position >= 0]
                for row, position in arrived:
                    margins[tree.output, row] += value_at(position)

    So a row gets one value from each tree, in the trees' order, as it does from `margins`.
    """
    crowns, tables, n_rows = args.crowns, args.tables, args.crowns.masking.n_rows
    words = tables.words + tables.n_leaf_words
    walking, arrived = _List(code, args, 0), _List(code, args, 1)
    with code.loop(0, n_rows, tables.tile_rows) as start:
        live = (n_rows - start).at_most(tables.tile_rows)
        _fill_tile(code, args, start, live)
        with code.loop(0, crowns.tables.n_trees) as index:
            tree = Tree[Value].read(crowns.tables.trees, index)
            leaves = args.leaves + index * tables.stride
            add_page(code, crowns, tree, 0, leaves, start, live, permute=True)

            _list_stubs(code, tables, index, tree, leaves, live, walking)
            arrived.clear()
            with code.loop_while(lambda: walking.length > 0):
                _step(code, words, args.tile, walking)
                _move_arrived(code, walking, arrived)

            with code.loop(0, crowns.tables.width) as k:
                margins = crowns.margins + ((tree.output + k) * crowns.padded_rows + start)
                kth_values = (words.view(margins.dtype) + k).view(np.int32)
                with code.loop(0, arrived.length) as entry:
                    value = kth_values + arrived.positions.signed(entry)
                    margins[arrived.rows[entry]] += value.view(margins.dtype)[0]


def _fill_tile(code: Code, args: WalkArguments[Value, Array], start: Value, live: Value) -> None:
    """Find each row's slot in each crown, and copy the columns that the walk reads."""
    crowns, stride = args.crowns, args.tables.stride
    with code.loop(0, live, BLOCK) as block:
        make_masks(code, crowns.masking, start + block, (live - block).at_most(BLOCK))
        count_rows(code, crowns.counting, crowns.masking.masks)
        with code.loop(0, crowns.tables.n_trees) as index:
            tree = Tree[Value].read(crowns.tables.trees, index)
            fill_slots(code, crowns, tree)
            find_leaves(code, crowns.slots, tree.n_slots, args.leaves + (index * stride + block))
    with code.loop(0, args.n_columns) as index:
        source = Source[Value].read(args.sources, index)
        read_column(code, source, start, live, args.tile + index * stride)


def _list_stubs(
    code: Code,
    tables: StepTables[Value, Array],
    index: Value,
    tree: Tree[Value],
    leaves: Array,
    live: Value,
    walking: _List,
) -> None:
    """Start the list with the rows that are at one tree's stubs.

    The loop that it stands for:

        walking = [(row, stubs[slot]) for row, slot in enumerate(leaves) if is_stub[slot]]
    """
    n_words = PAGE // 32
    is_stub, rows = tables.is_stub.vector(index * n_words, n_words), code.scratch(np.int32, LANES)
    rows[0] = code.lane_numbers(LANES)

    def list_slots(row: Value, existing: Value | int) -> None:
        slots = leaves.vector(row, LANES).to(np.int32)
        at_stub = is_stub.pick(slots >> 5) << ((slots ^ -1) & 31) < 0  # shifted into the sign
        walking.extend(slots, rows.vector(0, LANES), at_stub.as_bits() & existing)
        rows[0] = rows.vector(0, LANES) + LANES

    walking.clear()
    with code.when(((is_stub < 0) | (is_stub > 0)).as_bits() > 0):  # a small tree may have none
        _each_vector(code, live, list_slots)
    _pad(code, walking)
    stubs = tables.stubs + tree.first_slot
    with code.loop(0, walking.length, STEPPED) as first:
        positions = walking.positions + first
        for entry in range(STEPPED):
            positions[entry] = stubs[positions[entry]]


def _step(code: Code, words: Array, tile: Array, walking: _List) -> None:
    """Take each listed row one step.

    The loop that it stands for:

        for entry, (row, position) in enumerate(walking):
            step = steps[position]
            x = tile[step.column + row]
            positions[entry] = step.nan if isnan(x) else step.above if x > cut else step.not_above
    """
    _pad(code, walking)
    ways = words + Step.column_of("not_above")
    with code.loop(0, walking.length, STEPPED) as first:
        positions, rows = walking.positions + first, walking.rows + first
        for entry in range(STEPPED):
            position = positions[entry]
            x = tile[(words + Step.column_of("column"))[position] + rows[entry]]
            cut = (words + position).view(np.float64)[0]
            # NaN counts twice, and so takes the third way.
            way = cut.is_below_or_nan(x).to(np.int64) + cut.either_is_nan(x).to(np.int64)
            positions[entry] = following = ways.signed(position + way)
            (words + following).prefetch()  # without it, a walk of depth 16 takes 2.7 times as long


def _move_arrived(code: Code, walking: _List, arrived: _List) -> None:
    """Move the rows that are at leaves to `arrived`, and close the gaps that they leave."""

    def sort(entry: Value, existing: Value | int) -> None:
        positions, rows = walking.positions.vector(entry, LANES), walking.rows.vector(entry, LANES)
        at_leaf = (positions < 0).as_bits()
        arrived.extend(positions, rows, at_leaf & existing)
        walking.extend(positions, rows, (at_leaf ^ -1) & existing)

    length = walking.length
    walking.clear()  # it is written again in place, never beyond the lanes that were just read
    _each_vector(code, length, sort)


def _pad(code: Code, walking: _List) -> None:
    """Follow the list with row 0 at position 0, which a loop's last turn can safely read."""
    zeros = code.constant(0, np.int32).splat(LANES)
    walking.positions[walking.length] = walking.rows[walking.length] = zeros


def _each_vector(code: Code, n: Value, body: Callable[[Value, Value | int], None]) -> None:
    """Call `body(first, existing)` over `n` items. `existing` has a bit for each lane below `n`."""
    whole = n & -LANES
    with code.loop(0, whole, LANES) as first:
        body(first, (1 << LANES) - 1)
    with code.when(whole < n):
        body(whole, (code.constant(1) << (n - whole)) - 1)

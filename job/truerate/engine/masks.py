"""The first step of every kernel: make the masks that `mask_plan` lays out, for a block of rows.

Throughout, a rank is held as the number of its mask, `first_mask + rank`, and a NaN's is
`nan_mask`. `live` is the number of rows in the block: `BLOCK`, or fewer in the last one.
"""

from typing import Annotated

import numpy as np

from truerate.engine.jit import Arguments, Field, Integer, Memory, Row
from truerate.engine.mask_plan import (
    ALL_ROWS,
    BLOCK,
    MASK_BYTES,
    NO_ROWS,
    SCANNED,
    WORDS,
    Compound,
    Grid,
    Input,
    MaskTables,
)
from truerate.engine.symbolic import Array, Code, Value

UNROLLED = 8  # rows in one turn of a loop: a cache line of float64
COPIED = 16  # rows copied at once: a cache line of float32


class Source(Row[Field]):
    """Where an input's column lies in the caller's memory."""

    address: Field
    stride: Field  # bytes from one row to the next
    itemsize: Field  # 4 for float32, 8 for float64


class MaskArguments(Arguments[Integer, Memory]):
    n_rows: Integer
    n_inputs: Integer
    sources: Annotated[Memory, np.int64]  # a `Source` for each input
    tables: MaskTables[Integer, Memory]
    masks: Annotated[Memory, np.int32]  # scratch: the current block's masks, `WORDS` each


class CountArguments(Arguments[Integer, Memory]):
    n_counted: Integer
    counted: Annotated[Memory, np.int64]  # the masks whose rows are counted
    counts: Annotated[Memory, np.int64]  # the result for each, which is added to


def read_mask(masks: Array, index: Value | int) -> Value:
    return masks.vector(index * WORDS, WORDS)


def make_masks(code: Code, args: MaskArguments[Value, Array], start: Value, live: Value) -> None:
    """Write the code that fills `args.masks` for `live` rows, from row `start` on.

    With masks as sets of rows, it stands for:

        for each input:
            for row, value in enumerate(column[start : start + live]):
                rank = nan_mask if isnan(value) else first_mask + sum(value > cuts)
                masks[rank].add(row)
            for mask in reversed(range(first_mask, nan_mask - 1)):
                masks[mask] |= masks[mask + 1]  # "this rank" becomes "this rank or more"
        for compound in compounds:
            for term in terms[compound.first_term : compound.end_term]:
                masks[compound.mask] ^= masks[term]

    A rank is found in three stages: the value's cell on a grid gives a lower bound, a binary
    search raises it where cells are crowded, and a scan of the next `SCANNED` cuts finishes it.
    """
    tables, masks = args.tables, args.masks
    values = code.scratch(np.float64, BLOCK + UNROLLED)
    ranks = code.scratch(np.int32, BLOCK)
    running = code.scratch(np.int32, WORDS)  # one mask, which a loop accumulates
    no_rows = code.constant(0, np.int32).splat(WORDS)
    masks[NO_ROWS * WORDS], masks[ALL_ROWS * WORDS] = no_rows, no_rows ^ -1
    # A loop's last turn may run beyond `live`. Those rows read NaN, whose mask is never counted.
    values[live] = code.constant(np.nan, np.float64).splat(UNROLLED)

    with code.loop(0, args.n_inputs) as index:
        feature = Input[Value].read(tables.inputs, index)
        first_mask, nan_mask = feature.first_mask, feature.nan_mask
        read_column(code, Source[Value].read(args.sources, index), start, live, values)
        _find_cells(code, Grid[Value].read(tables.grids, index), live, values, cells=ranks)

        # Each cell is replaced with its lowest rank, while the next column comes into the cache.
        following = Source[Value].read(args.sources, (index + 1).at_most(args.n_inputs - 1))
        with code.loop(0, live, UNROLLED) as row:
            address = following.address + (start + row) * following.stride
            code.memory_at(address, np.uint8).prefetch()
            ranks[row] = (tables.cells + feature.first_cell).gather(ranks + row, UNROLLED)
        _search(code, feature, tables.upper, live, values, ranks)

        with code.loop(first_mask, nan_mask + 1) as mask:
            masks[mask * WORDS] = no_rows
        _scan_and_set_bits(code, tables.upper, live, values, ranks, masks.view(np.uint8))
        running[0] = no_rows
        with code.loop(1, nan_mask - first_mask + 1) as down:
            running[0] = read_mask(running, 0) | read_mask(masks, nan_mask - down)
            masks[(nan_mask - down) * WORDS] = read_mask(running, 0)

    with code.loop(0, tables.n_compounds) as index:
        compound = Compound[Value].read(tables.compounds, index)
        running[0] = no_rows
        with code.loop(compound.first_term, compound.end_term) as term:
            running[0] = read_mask(running, 0) ^ read_mask(masks, tables.terms[term])
        masks[compound.mask * WORDS] = read_mask(running, 0)


def count_rows(code: Code, args: CountArguments[Value, Array], masks: Array) -> None:
    """Write the code for `counts[i] += len(masks[counted[i]])`, which gives the histograms."""
    with code.loop(0, args.n_counted) as entry:
        words = (masks + args.counted[entry] * WORDS).view(np.int64)
        for word in range(MASK_BYTES // words.dtype.itemsize):
            args.counts[entry] += words[word].count_bits()


def read_column(
    code: Code, source: Source[Value], start: Value, live: Value, values: Array
) -> None:
    """Copy a block of a float32 or float64 column, with any stride, into float64 `values`."""
    stride, itemsize = source.stride, source.itemsize
    block = code.memory_at(source.address + start * stride, np.uint8)
    for dtype, matches in ((np.float32, itemsize < 8), (np.float64, itemsize > 4)):
        with code.when(matches):
            contiguous = (stride > itemsize - 1) & (stride < itemsize + 1)  # stride == itemsize
            in_vectors = contiguous.choose(live & -COPIED, 0)  # rounded down to whole vectors
            with code.loop(0, in_vectors, COPIED) as row:
                values[row] = block.view(dtype).vector(row, COPIED)
            with code.loop(in_vectors, live) as row:
                values[row] = (block + row * stride).view(dtype)[0]


def _find_cells(code: Code, grid: Grid[Value], live: Value, values: Array, cells: Array) -> None:
    """Place values on their input's grid. NaN has the cell after the last."""
    origin, scale = grid.origin.splat(UNROLLED), grid.scale.splat(UNROLLED)
    last_cell = grid.last_cell.splat(UNROLLED)
    with code.loop(0, live, UNROLLED) as row:
        value = values.vector(row, UNROLLED)
        cell = ((value - origin) * scale).at_least(0).at_most(last_cell)
        cells[row] = value.is_number().choose(cell, last_cell + 1)


def _search(
    code: Code, feature: Input[Value], upper: Array, live: Value, values: Array, ranks: Array
) -> None:
    """Raise each rank to within `SCANNED` of the true one, by binary search without a branch.

    The loop that it stands for:

        for step in (..., 12, 6, 3):  # `n_halvings` steps, down to SCANNED + 1
            for row in range(live):
                if values[row] > upper[min(ranks[row] + step - 1, nan_mask)]:
                    ranks[row] += step
    """
    with code.loop(0, feature.n_halvings) as done:
        step = code.constant(SCANNED + 1) << (feature.n_halvings - done - 1)
        with code.loop(0, live) as row:
            rank = ranks[row]
            above = values[row] > upper[(rank + step - 1).at_most(feature.nan_mask)]
            ranks[row] = rank + above.to(np.int64) * step


def _scan_and_set_bits(
    code: Code, upper: Array, live: Value, values: Array, ranks: Array, mask_bytes: Array
) -> None:
    """Finish each row's rank by scanning the next cuts, and set the row's bit in that mask.

    The loop that it stands for:

        for row in range(live):
            rank = ranks[row] + sum(values[row] > upper[ranks[row] + n] for n in range(SCANNED))
            mask_bytes[rank, row % 64] |= 1 << (row // 64)
    """
    with code.loop(0, live, MASK_BYTES) as base:
        bit = code.constant(1) << (base >> 6)  # base // 64
        with code.loop(0, (live - base).at_most(MASK_BYTES), UNROLLED) as byte:
            these_values, these_ranks = values + base + byte, ranks + base + byte
            finished = []
            for row in range(UNROLLED):
                value, rank = these_values[row], these_ranks[row]
                above = ((value > (upper + n)[rank]).to(np.int64) for n in range(SCANNED))
                finished.append(sum(above, rank))
            for row, rank in enumerate(finished):
                (mask_bytes + byte + row)[rank * MASK_BYTES] |= bit

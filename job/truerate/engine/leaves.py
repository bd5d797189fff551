"""The margins kernel's last steps: from a mask for each leaf to a leaf for each row, and its value.

`margins` has a worked example. The loops here may run beyond the `live` rows, to the end of a
vector, which is safe because the margins are padded to whole blocks.
"""

from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truerate.engine.mask_plan import WORDS
from truerate.engine.symbolic import Array, Code, Value

BITS = 8  # in a leaf number, which is one byte
PAGE = 1 << BITS  # slots that a leaf number can tell apart
GROUP = 8  # slots that are encoded together, since their numbers differ in the low three bits only
TABLE = 16  # slots that one byte shuffle can look up: the bytes in half an AVX2 register
SHUFFLED = 32  # rows that it serves: the bytes in the whole register
HALF_REGISTER = 16  # bytes; AVX2 shuffles within each half of a register
# The shuffles are written out for trees of this many tables. Their cost grows with the tables and
# that of single loads does not, so larger trees take single loads.
TABLE_COUNTS = 1, 2, 4
PERMUTED = 16  # float32 in an AVX-512 register
PERMUTED_SLOTS = 128, PAGE  # the sizes of tree that permutes are written out for


def find_leaves(code: Code, slots: Array, n_slots: Value, leaves: Array) -> None:
    """Write the code that gives each row the number of the slot that holds it, or else 0.

    Bit plane b is the mask of the rows whose number has bit b set. The loop that it stands for:

        for slot in range(n_slots):
            for bit in range(8):
                if slot >> bit & 1:
                    planes[bit] |= slots[slot]
        for row in range(BLOCK):
            leaves[row] = sum(1 << bit for bit in range(8) if row in planes[bit])
    """
    lanes = code.vector_bytes // 4
    planes = [code.scratch(np.int32, lanes) for _ in range(BITS)]
    with code.loop(0, WORDS, lanes) as part:  # as much of each mask as one register holds
        for plane in planes:
            plane[0] = code.constant(0, np.int32).splat(lanes)
        with code.loop(0, n_slots, GROUP) as first_slot:
            group = slots + (first_slot * WORDS + part)
            rows = [group.vector(slot * WORDS, lanes) for slot in range(GROUP)]
            whole_group = reduce(or_, rows)
            number = first_slot.to(np.int32).splat(lanes)
            for bit, plane in enumerate(planes):
                if 1 << bit < GROUP:  # a low bit: the same members have it in every group
                    found = reduce(or_, [rows[slot] for slot in range(GROUP) if slot >> bit & 1])
                else:  # a high bit: the whole group has it, or none of it
                    has_bit = number << (31 - bit) < 0  # shifted into the sign
                    found = has_bit.choose(whole_group, 0)
                plane[0] = plane.vector(0, lanes) | found
        # Bit k of a mask's byte j is row 64 k + j. So byte j of the kth result is that row's
        # number, and the results lie end to end in row order.
        for k, numbers in enumerate(_transpose([plane.vector(0, lanes) for plane in planes])):
            leaves.view(np.int32)[part + k * WORDS] = numbers


def _transpose(planes: list[Value]) -> list[Value]:
    """Transpose, at each byte position, the 8 by 8 bits that eight vectors hold there.

    Bit k of vector b becomes bit b of vector k. Each round swaps the two off-diagonal quarters of
    every square: the 8 by 8 one, then the 4 by 4 ones, then the 2 by 2. Plain integers work too:

    >>> _transpose([0b11010, 0b00100, 0, 0, 0, 0, 0, 0])
    [0, 1, 2, 1, 1, 0, 0, 0]
    """
    planes = list(planes)
    for distance, low_bits in ((4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        for top in (index for index in range(BITS) if not index & distance):
            bottom = top + distance
            differing = ((planes[top] >> distance) ^ planes[bottom]) & low_bits
            planes[top] ^= differing << distance
            planes[bottom] ^= differing
    return planes


def add_leaves(code: Code, values: Array, leaves: Array, live: Value, margins: Array) -> None:
    """Write the code for `margins[row] += values[leaves[row]]`, with one load for each row."""
    lanes = 16 // values.dtype.itemsize  # a vector of 16 bytes, which every target has
    unrolled = 16  # rows in one turn of the loop, which affects speed only
    with code.loop(0, live, unrolled) as row:
        totals, found = margins + row, leaves + row
        for offset in range(0, unrolled, lanes):
            totals[offset] = totals.vector(offset, lanes) + values.gather(found + offset, lanes)


def add_leaves_by_permutes(
    code: Code, values: Array, n_slots: int, leaves: Array, live: Value, margins: Array
) -> None:
    """Do what `add_leaves` does, with all of a tree's float32 values in AVX-512 registers.

    A leaf number's low five bits pick a value from each pair of registers. Each higher bit then
    halves those candidates.
    """
    registers = [values.vector(slot, PERMUTED) for slot in range(0, n_slots, PERMUTED)]
    with code.loop(0, live, PERMUTED) as row:
        found = leaves.vector(row, PERMUTED).to(np.int32)
        candidates = [low.permute(high, found) for low, high in _pairs(registers)]
        for bit in range(5, n_slots.bit_length() - 1):
            has_bit = found & (1 << bit) > 0
            candidates = [has_bit.choose(high, low) for low, high in _pairs(candidates)]
        margins[row] = margins.vector(row, PERMUTED) + candidates[0]


def _pairs(vectors: list[Value]) -> list[tuple[Value, Value]]:
    return list(zip(vectors[::2], vectors[1::2], strict=True))


def as_shuffle_tables(values: NDArray[np.floating[Any]]) -> NDArray[np.uint8]:
    """Regroup values so that `result[table, byte, i]` is that byte of `values[16 * table + i]`."""
    return values.view(np.uint8).reshape(-1, TABLE, values.itemsize).mT.copy()


def add_leaves_by_shuffles(
    code: Code, value_bytes: Array, n_tables: int, leaves: Array, live: Value, margins: Array
) -> None:
    """Do what `add_leaves` does, for a small tree, with AVX2's lookup of 32 bytes at once.

    That looks up only bytes, so each value is put together from its own:

        for row in range(live):
            table, i = divmod(leaves[row], TABLE)
            parts = [value_bytes[table, byte, i] for byte in range(itemsize)]
            margins[row] += float_from_bytes(parts)
    """
    itemsize = margins.dtype.itemsize
    lanes = SHUFFLED // itemsize
    with code.loop(0, live, SHUFFLED) as row:
        found = leaves.vector(row, SHUFFLED).shuffle(_deal_rows(itemsize))
        # The XOR leaves 0 to 15 for a row whose leaf is in table n, and more for any other. Adding
        # 112 keeps the low four bits, and sets the top bit of the others, which then look up 0.
        indexes = [(found ^ n * TABLE).add_saturating(128 - TABLE) for n in range(n_tables)]
        parts = []
        for byte in range(itemsize):
            looked_up = (
                _look_up(value_bytes, (n * itemsize + byte) * TABLE, indexes[n])
                for n in range(n_tables)
            )
            parts.append(reduce(or_, looked_up))
        for number, values in enumerate(_interleave(parts)):
            totals = margins + (row + number * lanes)
            totals[0] = totals.vector(0, lanes) + values.view(margins.dtype, lanes)


def _look_up(value_bytes: Array, start: int, indexes: Value) -> Value:
    """Look up 32 bytes in the table at `start`. Each half of the register needs its own copy."""
    return value_bytes.vector(start, TABLE).shuffle([*range(TABLE)] * 2).look_up(indexes)


def _deal_rows(itemsize: int) -> list[int]:
    """Return the order in which 32 rows must enter `_interleave` to leave it in their own.

    Interleaving stays within each half of a register, so the rows are dealt to the two halves in
    turn, as many at a time as half a register holds values. The lower half gets, for float32:

    >>> _deal_rows(4)[:16]
    [0, 1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 19, 24, 25, 26, 27]
    """
    at_a_time = HALF_REGISTER // itemsize
    return sorted(range(SHUFFLED), key=lambda row: row // at_a_time % 2)


def _interleave(parts: list[Value]) -> list[Value]:
    """Turn vectors that each hold one byte of 32 values into vectors that hold whole values.

    Each round zips pairs of vectors, and doubles the bytes of a value that lie together.
    """
    itemsize, width = len(parts), 1
    while width < itemsize:
        parts = [
            parts[group + member].shuffle(order, parts[group + member + width])
            for group in range(0, itemsize, 2 * width)
            for member in range(width)
            for order in _zip_orders(width)
        ]
        width *= 2
    return parts


def _zip_orders(width: int) -> tuple[list[int], list[int]]:
    """Return the two shuffles that take `width` bytes from each of two vectors in turn.

    They are AVX2's "unpack low" and "unpack high": in each half of the register, one zips the
    first 8 bytes and the other the last 8. Positions from 32 on are the second vector's.

    >>> _zip_orders(2)[0][:8]
    [0, 1, 32, 33, 2, 3, 34, 35]
    """
    low = [
        half + start + vector + byte
        for half in (0, HALF_REGISTER)
        for start in range(0, HALF_REGISTER // 2, width)
        for vector in (0, SHUFFLED)
        for byte in range(width)
    ]
    return low, [position + HALF_REGISTER // 2 for position in low]

"""The small language that the kernels are written in.

A kernel is a Python function that runs once, on symbolic `Value`s and `Array`s. Each operation on
them computes nothing, and appends an instruction to the kernel's LLVM IR. So Python's `for` and
`if` act while the kernel is written, and `code.loop` and `code.when` act when it runs:

    with code.loop(0, n_rows, 8) as row:  # a loop in the machine code
        for offset in (0, 4):  # unrolled: the next line is written out twice
            out[row + offset] = x.vector(row + offset, 4) * 2  # four lanes at once

A `Value` never changes. What a loop carries from one turn to the next lives in `code.scratch`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from truerate.engine.values import INT32, Value, call, scalar_type

__all__ = ["CACHE_LINE", "INT64", "POINTER", "Array", "Code", "Value"]

CACHE_LINE = 64  # bytes, which is also the size of the widest vector
INT64, POINTER = ir.IntType(64), ir.PointerType()


class Array:
    """Memory at run time. As with a C pointer, `array + n` is the array from element n on.

    Single integers are read as int64, whatever their size in memory. No index is checked.
    """

    def __init__(self, builder: Any, pointer: Any, dtype: DTypeLike) -> None:
        self.builder, self.pointer, self.dtype = builder, pointer, np.dtype(dtype)

    def __add__(self, offset: Value | int) -> Array:
        index = offset.raw if isinstance(offset, Value) else INT64(offset)
        moved = self.builder.gep(self.pointer, [index], source_etype=scalar_type(self.dtype))
        return Array(self.builder, moved, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        value = self._load(index, scalar_type(self.dtype))
        return value if self.dtype.kind == "f" else value.to(np.int64)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        """Store a number, or a vector from `index` on."""
        self.builder.store(value.to(self.dtype).raw, (self + index).pointer, align=1)

    def signed(self, index: Value | int) -> Value:
        """Read an integer that may be negative."""
        value = self._load(index, scalar_type(self.dtype))
        return Value(self.builder, self.builder.sext(value.raw, INT64))

    def _load(self, index: Value | int, type_: Any) -> Value:
        return Value(self.builder, self.builder.load((self + index).pointer, typ=type_, align=1))

    def vector(self, index: Value | int, lanes: int) -> Value:
        return self._load(index, ir.VectorType(scalar_type(self.dtype), lanes))

    def gather(self, indexes: Array, lanes: int) -> Value:
        """Return `self[indexes[:lanes]]` as a vector.

        It is read by single loads: gather instructions are no faster on most processors.
        """
        vector = ir.VectorType(scalar_type(self.dtype), lanes)(None)
        for lane in range(lanes):
            vector = self.builder.insert_element(
                vector, self[indexes[lane]].to(self.dtype).raw, INT32(lane)
            )
        return Value(self.builder, vector)

    def prefetch(self) -> None:
        """Ask for this cache line. Any address is safe."""
        for_reading, locality, as_data = INT32(0), INT32(2), INT32(1)  # locality is 0 to 3
        options = for_reading, locality, as_data
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.pointer, *options)

    def view(self, dtype: DTypeLike) -> Array:
        return Array(self.builder, self.pointer, dtype)


class Code:
    """The function being written."""

    def __init__(self, function: Any, *, vector_bytes: int, has_avx2: bool) -> None:
        self.vector_bytes, self.has_avx2 = vector_bytes, has_avx2
        # Scratch is reserved in a first block of its own, so that no loop grows the stack.
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._start = function.append_basic_block()
        self.builder = ir.IRBuilder(self._start)

    def constant(self, number: float, dtype: DTypeLike = np.int64) -> Value:
        return Value(self.builder, scalar_type(dtype)(np.array(number, dtype).item()))

    def lane_numbers(self, lanes: int) -> Value:
        """Return `range(lanes)` as a vector of int32."""
        return Value(self.builder, ir.VectorType(INT32, lanes)(list(range(lanes))))

    def scratch(self, dtype: DTypeLike, size: int) -> Array:
        """Reserve memory on the stack. It stays in registers if only constants index it."""
        slot = self._entry.alloca(ir.ArrayType(scalar_type(dtype), size))
        slot.align, slot.type = CACHE_LINE, POINTER
        return Array(self.builder, slot, dtype)

    def memory_at(self, address: Value, dtype: DTypeLike) -> Array:
        return Array(self.builder, self.builder.inttoptr(address.raw, POINTER), dtype)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Run the body for each of `range(start, stop, step)`."""
        builder, first = self.builder, self.constant(0).like(start)
        with self.when(first < stop):
            before, body = builder.block, builder.append_basic_block()
            builder.branch(body)
            builder.position_at_end(body)
            index = Value(builder, builder.phi(INT64))
            yield index
            following, after = index + step, builder.append_basic_block()
            index.raw.add_incoming(first.raw, before)
            index.raw.add_incoming(following.raw, builder.block)
            builder.cbranch((following < stop).raw, body, after)
            builder.position_at_end(after)

    @contextmanager
    def loop_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test = self.builder.append_basic_block()
        self.builder.branch(test)
        self.builder.position_at_end(test)
        with self.when(condition()):
            yield
            self.builder.branch(test)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.raw):
            yield

    def finish(self) -> None:
        self._entry.branch(self._start)
        self.builder.ret_void()

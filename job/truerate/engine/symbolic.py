"""The small language that the kernels are written in.

A kernel is a Python function that runs once, on symbolic `Value`s and `Array`s. Each operation on
them computes nothing, and appends an instruction to the kernel's LLVM IR. So Python's `for` and
`if` act while the kernel is written, and `code.loop` and `code.when` act when it runs:

    with code.loop(0, n_rows, 8) as row:  # a loop in the machine code
        for offset in (0, 4):  # unrolled: the next line is written out twice
            out[row + offset] = x.vector(row + offset, 4) * 2  # four lanes at once

A `Value` never changes. What a loop carries from one turn to the next lives in `code.scratch`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes, which is also the size of the widest vector
INT64, POINTER = ir.IntType(64), ir.PointerType()
_INT32 = ir.IntType(32)


def _scalar_type(dtype: DTypeLike) -> Any:
    kind, size = np.dtype(dtype).kind, np.dtype(dtype).itemsize
    if kind == "f":
        return ir.FloatType() if size == 4 else ir.DoubleType()
    return ir.IntType(8 * size)


def _element(type_: Any) -> Any:
    return type_.element if isinstance(type_, ir.VectorType) else type_


class Value:
    """A number, or a vector of numbers, that exists at run time.

    Integers compare as signed, `>>` shifts zeros in, and any comparison with NaN is false.
    """

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    @property
    def _is_float(self) -> bool:
        return not isinstance(_element(self.raw.type), ir.IntType)

    def like(self, other: Operand) -> Value:
        """Return `other` in this value's type, if it is a plain number."""
        if isinstance(other, Value):
            return other
        return Value(self.builder, self.raw.type(float(other) if self._is_float else int(other)))

    def _apply(self, name: str, other: Operand) -> Value:
        operation = getattr(self.builder, f"f{name}" if self._is_float else name)
        return Value(self.builder, operation(self.raw, self.like(other).raw))

    def _compare(self, sign: str, other: Operand) -> Value:
        compare = self.builder.fcmp_ordered if self._is_float else self.builder.icmp_signed
        return Value(self.builder, compare(sign, self.raw, self.like(other).raw))

    def __add__(self, other: Operand) -> Value:
        return self._apply("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._apply("sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._apply("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._apply("div", other)

    def __and__(self, other: Operand) -> Value:
        return self._apply("and_", other)

    def __or__(self, other: Operand) -> Value:
        return self._apply("or_", other)

    def __xor__(self, other: Operand) -> Value:
        return self._apply("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self._apply("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self._apply("lshr", other)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def is_number(self) -> Value:
        return self._compare("ord", self)

    def either_is_nan(self, other: Value) -> Value:
        return Value(self.builder, self.builder.fcmp_unordered("uno", self.raw, other.raw))

    def is_below_or_nan(self, other: Value) -> Value:
        """Return `not self >= other`, which x86 has in its carry flag after a comparison."""
        return Value(self.builder, self.builder.fcmp_unordered("<", self.raw, other.raw))

    def as_bits(self) -> Value:
        """Return a vector of conditions as one integer, with a bit for each lane."""
        bits = self.builder.bitcast(self.raw, ir.IntType(self.raw.type.count))
        return Value(self.builder, bits).to(np.int64)

    def choose(self, yes: Value, no: Operand) -> Value:
        """Return `yes` where this condition holds, else `no`."""
        return Value(self.builder, self.builder.select(self.raw, yes.raw, yes.like(no).raw))

    def at_most(self, limit: Operand) -> Value:
        return (self < limit).choose(self, limit)

    def at_least(self, limit: Operand) -> Value:
        return (self > limit).choose(self, limit)

    def to(self, dtype: DTypeLike) -> Value:
        """Convert. Floats truncate to integers, and integers and conditions count as unsigned."""
        source, target = self.raw.type, _scalar_type(dtype)
        to_float = np.dtype(dtype).kind == "f"
        if target == _element(source):
            return self
        if self._is_float and to_float:
            name = "fpext" if np.dtype(dtype).itemsize == 8 else "fptrunc"
        elif self._is_float:
            name = "fptosi"
        else:
            name = "zext" if target.width > _element(source).width else "trunc"
        if isinstance(source, ir.VectorType):
            target = ir.VectorType(target, source.count)
        return Value(self.builder, getattr(self.builder, name)(self.raw, target))

    def splat(self, lanes: int) -> Value:
        """Return a vector of copies of this number."""
        one = self.builder.insert_element(
            ir.VectorType(self.raw.type, 1)(None), self.raw, _INT32(0)
        )
        copies = self.builder.shuffle_vector(one, one, ir.VectorType(_INT32, lanes)(None))
        return Value(self.builder, copies)

    def shuffle(self, order: Sequence[int], second: Value | None = None) -> Value:
        """Pick lanes from this vector and, after it, `second`."""
        picks = ir.VectorType(_INT32, len(order))(list(order))
        return Value(
            self.builder, self.builder.shuffle_vector(self.raw, (second or self).raw, picks)
        )

    def pick(self, order: Value) -> Value:
        """Like `shuffle`, by lanes known only at run time. With AVX2 it is one instruction."""
        builder, picked = self.builder, self.raw
        for lane in map(_INT32, range(self.raw.type.count)):
            one = builder.extract_element(self.raw, builder.extract_element(order.raw, lane))
            picked = builder.insert_element(picked, one, lane)
        return Value(builder, picked)

    def look_up(self, indexes: Value) -> Value:
        """AVX2's lookup of 32 bytes in two tables of 16. An index with its top bit set gives 0."""
        return _call(self.builder, "llvm.x86.avx2.pshuf.b", self.raw.type, self.raw, indexes.raw)

    def add_saturating(self, other: int) -> Value:
        """Add to unsigned lanes, which stop at their largest value."""
        name = f"llvm.uadd.sat.v{self.raw.type.count}{self.raw.type.element}"
        return _call(self.builder, name, self.raw.type, self.raw, self.like(other).raw)

    def view(self, dtype: DTypeLike, lanes: int) -> Value:
        """Read the same bits as a vector of another type."""
        type_ = ir.VectorType(_scalar_type(dtype), lanes)
        return Value(self.builder, self.builder.bitcast(self.raw, type_))

    def count_bits(self) -> Value:
        return Value(self.builder, self.builder.ctpop(self.raw))


Operand = Value | float


def _call(builder: Any, intrinsic: str, result: Any, *arguments: Any) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    module = builder.module
    function = module.globals.get(intrinsic) or ir.Function(module, signature, intrinsic)
    return Value(builder, builder.call(function, arguments))


class Array:
    """Memory at run time. As with a C pointer, `array + n` is the array from element n on.

    Single integers are read as int64, whatever their size in memory. No index is checked.
    """

    def __init__(self, builder: Any, pointer: Any, dtype: DTypeLike) -> None:
        self.builder, self.pointer, self.dtype = builder, pointer, np.dtype(dtype)

    def __add__(self, offset: Value | int) -> Array:
        index = offset.raw if isinstance(offset, Value) else INT64(offset)
        moved = self.builder.gep(self.pointer, [index], source_etype=_scalar_type(self.dtype))
        return Array(self.builder, moved, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        value = self._load(index, _scalar_type(self.dtype))
        return value if self.dtype.kind == "f" else value.to(np.int64)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        """Store a number, or a vector from `index` on."""
        self.builder.store(value.to(self.dtype).raw, (self + index).pointer, align=1)

    def signed(self, index: Value | int) -> Value:
        """Read an integer that may be negative."""
        value = self._load(index, _scalar_type(self.dtype))
        return Value(self.builder, self.builder.sext(value.raw, INT64))

    def _load(self, index: Value | int, type_: Any) -> Value:
        return Value(self.builder, self.builder.load((self + index).pointer, typ=type_, align=1))

    def vector(self, index: Value | int, lanes: int) -> Value:
        return self._load(index, ir.VectorType(_scalar_type(self.dtype), lanes))

    def gather(self, indexes: Array, lanes: int) -> Value:
        """Return `self[indexes[:lanes]]` as a vector.

        It is read by single loads: gather instructions are no faster on most processors.
        """
        vector = ir.VectorType(_scalar_type(self.dtype), lanes)(None)
        for lane in range(lanes):
            vector = self.builder.insert_element(
                vector, self[indexes[lane]].to(self.dtype).raw, _INT32(lane)
            )
        return Value(self.builder, vector)

    def prefetch(self) -> None:
        """Ask for this cache line. Any address is safe."""
        for_reading, locality, as_data = _INT32(0), _INT32(2), _INT32(1)  # locality is 0 to 3
        options = for_reading, locality, as_data
        _call(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.pointer, *options)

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
        return Value(self.builder, _scalar_type(dtype)(np.array(number, dtype).item()))

    def lane_numbers(self, lanes: int) -> Value:
        """Return `range(lanes)` as a vector of int32."""
        return Value(self.builder, ir.VectorType(_INT32, lanes)(list(range(lanes))))

    def scratch(self, dtype: DTypeLike, size: int) -> Array:
        """Reserve memory on the stack. It stays in registers if only constants index it."""
        slot = self._entry.alloca(ir.ArrayType(_scalar_type(dtype), size))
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

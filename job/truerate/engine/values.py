"""The numbers and vectors of the kernels' language, which `symbolic` introduces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

INT32 = ir.IntType(32)


def scalar_type(dtype: DTypeLike) -> Any:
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
        source, target = self.raw.type, scalar_type(dtype)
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
        one = self.builder.insert_element(ir.VectorType(self.raw.type, 1)(None), self.raw, INT32(0))
        copies = self.builder.shuffle_vector(one, one, ir.VectorType(INT32, lanes)(None))
        return Value(self.builder, copies)

    def shuffle(self, order: Sequence[int], second: Value | None = None) -> Value:
        """Pick lanes from this vector and, after it, `second`."""
        picks = ir.VectorType(INT32, len(order))(list(order))
        return Value(
            self.builder, self.builder.shuffle_vector(self.raw, (second or self).raw, picks)
        )

    def pick(self, order: Value) -> Value:
        """Like `shuffle`, by lanes known only at run time. With AVX2 it is one instruction."""
        builder, picked = self.builder, self.raw
        for lane in map(INT32, range(self.raw.type.count)):
            one = builder.extract_element(self.raw, builder.extract_element(order.raw, lane))
            picked = builder.insert_element(picked, one, lane)
        return Value(builder, picked)

    def look_up(self, indexes: Value) -> Value:
        """AVX2's lookup of 32 bytes in two tables of 16. An index with its top bit set gives 0."""
        return call(self.builder, "llvm.x86.avx2.pshuf.b", self.raw.type, self.raw, indexes.raw)

    def permute(self, second: Value, indexes: Value) -> Value:
        """AVX-512's lookup of 16 float32 in two vectors, by the low five bits of each index."""
        name = "llvm.x86.avx512.vpermi2var.ps.512"
        return call(self.builder, name, self.raw.type, self.raw, indexes.raw, second.raw)

    def add_saturating(self, other: int) -> Value:
        """Add to unsigned lanes, which stop at their largest value."""
        name = f"llvm.uadd.sat.v{self.raw.type.count}{self.raw.type.element}"
        return call(self.builder, name, self.raw.type, self.raw, self.like(other).raw)

    def view(self, dtype: DTypeLike, lanes: int) -> Value:
        """Read the same bits as a vector of another type."""
        type_ = ir.VectorType(scalar_type(dtype), lanes)
        return Value(self.builder, self.builder.bitcast(self.raw, type_))

    def count_bits(self) -> Value:
        return Value(self.builder, self.builder.ctpop(self.raw))


Operand = Value | float


def call(builder: Any, intrinsic: str, result: Any, *arguments: Any) -> Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    module = builder.module
    function = module.globals.get(intrinsic) or ir.Function(module, signature, intrinsic)
    return Value(builder, builder.call(function, arguments))

"""How Python and a kernel share data, and how a kernel is compiled through LLVM and called.

A kernel's `Arguments` and the `Row`s of its tables are each declared once, as a generic class.
The planner fills it with integers and NumPy arrays, and the kernel reads the same fields as
symbolic `Value`s and `Array`s.
"""

import ctypes
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Self, TypeVar, dataclass_transform, get_args, get_origin

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

from truerate.engine.symbolic import CACHE_LINE, INT64, POINTER, Array, Code, Value
from truerate.errors import SettingsError

Field = TypeVar("Field")  # a number or a whole column in a planner, a `Value` in a kernel
Integer = TypeVar("Integer")  # an `int` in a call, a `Value` in a kernel
Memory = TypeVar("Memory")  # an `NDArray` in a call, an `Array` in a kernel

_compiling = threading.Lock()


@dataclass(frozen=True)
class Target:
    """A processor to compile for."""

    cpu: str
    features: str
    vector_bytes: int

    @staticmethod
    @cache
    def host() -> Target:
        features = llvm.get_host_cpu_features()
        width = 64 if features.get("avx512bw") else 32 if features.get("avx2") else 16
        return Target(llvm.get_host_cpu_name(), features.flatten(), width)

    @property
    def has_avx2(self) -> bool:
        return "+avx2" in self.features.split(",")


@dataclass_transform(kw_only_default=True)
class Record:
    """Named fields, which mypy checks as it does a dataclass's.

    A real dataclass compiles its methods on import, and the engine has some twenty records.
    """

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields


class Row[Field](Record):
    """One row of a table: a 2-D array with a column for each field, in the order declared.

    >>> class Span(Row[Field]):
    ...     start: Field
    ...     stop: Field
    >>> Span(start=[0, 3], stop=[3, 8]).table(np.int32).tolist()
    [[0, 3], [3, 8]]

    A kernel then reads the 8 as `Span[Value].read(spans, index).stop`, where `index` is 1.
    """

    @classmethod
    def width(cls) -> int:
        return len(cls.__annotations__)

    @classmethod
    def column_of(cls, name: str) -> int:
        return list(cls.__annotations__).index(name)

    def as_list(self) -> list[Field]:
        return [getattr(self, name) for name in type(self).__annotations__]

    def table(self, dtype: DTypeLike) -> NDArray[Any]:
        """Return the table whose columns are these fields."""
        columns: list[Any] = self.as_list()
        table = np.empty((len(columns[0]), len(columns)), dtype)
        for index, column in enumerate(columns):
            table[:, index] = column
        return table

    @classmethod
    def read(cls, table: Array, index: Value) -> Self:
        """Write the code that loads one row. LLVM drops the loads of fields that go unused."""
        row = table + index * cls.width()
        return cls(**{name: row[column] for column, name in enumerate(cls.__annotations__)})


class Arguments[Integer, Memory](Record):
    """What a kernel takes. Each field is one of:

    - `Integer`;
    - `Annotated[Memory, dtype]`, an array, where `np.floating` means the kernel's `precision`;
    - further `Arguments`, whose fields are passed in its place.
    """


def aligned(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    skipped = -memory.ctypes.data % CACHE_LINE
    return memory[skipped : skipped + size].view(dtype).reshape(shape)


def _parameters(arguments: type[Record], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each parameter's dotted name, and its dtype, which is None for an integer."""
    for name, annotation in arguments.__annotations__.items():
        origin: Any = get_origin(annotation)
        if origin is None:
            yield prefix + name, None
        elif origin is Annotated:
            yield prefix + name, get_args(annotation)[1]
        else:
            yield from _parameters(origin, f"{prefix}{name}.")


def _fill(arguments: type[Record], parameters: Iterator[Value | Array]) -> Record:
    """Build `arguments` from its parameters, given in the order of `_parameters`."""
    fields = {}
    for name, annotation in arguments.__annotations__.items():
        origin: Any = get_origin(annotation)
        is_parameter = origin in (None, Annotated)
        fields[name] = next(parameters) if is_parameter else _fill(origin, parameters)
    return arguments(**fields)


class Kernel[Call]:
    """The function that `write(code, arguments)` describes, compiled for `target`.

    A call releases the GIL. Its arguments are checked for type and layout here; that the indexes
    in them are in bounds is the caller's to prove.
    """

    def __init__(
        self,
        write: Callable[[Code, Any], None],
        arguments: type[Call],
        target: Target,
        *,
        precision: DTypeLike = np.float64,
    ) -> None:
        record: Any = arguments
        self._parameters: list[tuple[str, Callable[[Call], Any], np.dtype[Any] | None]] = []
        for name, declared in _parameters(record):
            dtype = precision if declared is np.floating else declared
            self._parameters.append(
                (name, attrgetter(name), None if dtype is None else np.dtype(dtype))
            )
        dtypes = [dtype for _, _, dtype in self._parameters]

        module = ir.Module()
        types = [INT64 if dtype is None else POINTER for dtype in dtypes]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), "kernel")
        code = Code(function, vector_bytes=target.vector_bytes, has_avx2=target.has_avx2)
        symbols = (
            Value(code.builder, raw) if dtype is None else Array(code.builder, raw, dtype)
            for dtype, raw in zip(dtypes, function.args, strict=True)
        )
        write(code, _fill(record, symbols))
        code.finish()

        self._owner = _compile(str(module), target)  # the machine code lives as long as this does
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(types))
        self._function = prototype(self._owner.get_function_address("kernel"))

    def __call__(self, arguments: Call) -> None:
        words = []  # integers and addresses
        for name, get, dtype in self._parameters:
            given = get(arguments)
            if dtype is None and isinstance(given, int):
                words.append(given)
            elif (
                dtype is not None
                and isinstance(given, np.ndarray)
                and given.dtype == dtype
                and given.flags.c_contiguous
            ):
                words.append(given.ctypes.data)
            else:
                raise TypeError(f"The kernel's {name} has the wrong type or layout.")
        self._function(*words)


def _require_executable_memory() -> None:
    """Without this check, the first call of a kernel would be a segmentation fault."""
    try:
        llvm.check_jit_execution()
    except OSError:
        raise SettingsError(
            "The engine compiles its code at start-up, and this process may not make memory "
            "executable. Allow that: turn off systemd's MemoryDenyWriteExecute, or permit execmem "
            "in the SELinux or seccomp policy."
        ) from None


def _compile(assembly: str, target: Target) -> Any:
    with _compiling:
        _require_executable_memory()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=target.cpu, features=target.features, jit=True
        )
        module = llvm.parse_assembly(assembly)
        # The kernels are vectorised by hand. Only moving scratch to registers is left to a pass.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine

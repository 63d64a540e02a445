"""The builder of kernels, for a DSL that is written in Python."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _native
from .._dtypes import DType, as_dtype, bool_, f32, i64
from .._errors import ArgumentError
from .._records import fields_of, is_struct_type
from .._values.fragment import FragmentType
from .._values.matrix import MatrixType
from .kernels import settle_options
from .text import Module

_NO_GRID_CAP = 2**63 - 1


def _described(kind: Any) -> Any:
    """A type in the native module's form."""
    if isinstance(kind, FragmentType):
        return kind.dtype.name, *kind.shape
    if isinstance(kind, MatrixType):
        return f"{as_dtype(kind.dtype, f32)}x{math.prod(kind.shape)}"
    if is_struct_type(kind):
        if isinstance(kind, np.dtype) and kind != np.dtype([(name, kind[name]) for name in kind.names or ()], True):
            raise ArgumentError(f"the records {kind} lack C's layout; make their type with `align=True`")
        return getattr(kind, "__name__", "Record"), [(name, _described(own)) for name, own in fields_of(kind).items()]
    return as_dtype(kind, f32).name


def _operator(name: str, is_reflected: bool = False) -> Any:
    def method(self: "Value", *other: Any) -> Any:
        return self._builder.apply(name, *((*other, self) if is_reflected else (self, *other)))

    return method


class Value:
    """What a `Builder` has made: a number, a vector, a struct, a fragment or an array.

    Its operators are those of the kernel language, so `/` and `%` of integers round toward zero. A subscript gives an
    array's element or a view of it, a vector's component, or a struct's field by its name.
    """

    __module__ = "wavefit"
    __slots__ = ("_builder", "_handle", "_type")
    __array_ufunc__ = None

    def __init__(self, builder: "Builder", handle: _native.Handle) -> None:
        self._builder, self._handle, self._type = builder, handle, handle.described()

    @property
    def dtype(self) -> DType:
        """Its type, or that of the numbers in an array, a vector or a fragment."""
        name = self._type if isinstance(self._type, str) else self._type[0]
        if not isinstance(self._type, str) and len(self._type) == 2:
            raise ArgumentError(f"the struct `{name}` has a type for each field")
        return as_dtype(re.sub(r"x\d+$", "", name))

    @property
    def shape(self) -> tuple["Value", ...]:
        """The lengths of an array's axes."""
        return tuple(self._builder._make("length", [self], axis) for axis in range(self._rank or 0))

    @property
    def _rank(self) -> int | None:
        return self._builder._native.rank(self._handle)

    def __repr__(self) -> str:
        return f"<wavefit.Value of {self._type}>"

    def __bool__(self) -> bool:
        raise ArgumentError("this is known only when the kernel runs; branch on it with the builder's `if_`")

    def __iter__(self) -> Iterator[Any]:
        raise ArgumentError("this is known only when the kernel runs; loop with the builder's `range`")

    def __getitem__(self, index: Any) -> "Value":
        builder, rank = self._builder, self._rank
        if isinstance(index, str) or rank is None:
            return builder._make("member", [self, builder._index(self._place_of(index))])
        items = index if isinstance(index, tuple) else (index,)
        is_element = len(items) == rank and not any(isinstance(own, slice) for own in items)
        return builder.apply("load", self, *items) if is_element else builder.view(self, *items)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._builder.apply("store", self, *(index if isinstance(index, tuple) else (index,)), value)

    def _place_of(self, member: Any) -> Any:
        if not isinstance(member, str):
            return member
        names = [name for name, _ in self._type[1]] if isinstance(self._type[1], list) else []
        if member not in names:
            raise ArgumentError(f"{self!r} has no field `{member}`")
        return names.index(member)

    def replace(self, member: Any, value: Any) -> "Value":
        """A struct with another value for the field of this name, or a vector with another for this component."""
        builder = self._builder
        new = value if isinstance(value, Value) else builder.constant(value, self[member].dtype)
        return builder._make("with_member", [self, builder._index(self._place_of(member)), new])

    def astype(self, dtype: Any) -> "Value":
        """Converts each number, as the language's `as` does."""
        return self._builder._make("cast", [self], as_dtype(dtype, f32).name)

    def view(self, dtype: Any) -> "Value":
        """An array's bytes as elements of another type, or a number's bits as another number of the same size."""
        builder = self._builder
        if self._rank is not None:
            return builder._make("reinterpret", [self], _described(dtype))
        to = as_dtype(dtype, f32)
        if to.itemsize != self.dtype.itemsize:
            raise ArgumentError(f"{self.dtype} and {to} differ in size")
        bits = builder.apply("to_bits", self) if self.dtype.is_float else self.astype(f"u{8 * to.itemsize}")
        return builder._make("from_bits", [bits], to.name) if to.is_float else bits.astype(to)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __mod__, __rmod__ = _operator("rem"), _operator("rem", True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("not"), _operator("abs")
    __hash__ = object.__hash__


class Variable:
    """What `Builder.variable` declares."""

    __module__ = "wavefit"

    def __init__(self, first: Value, handle: _native.Handle) -> None:
        self._first, self._handle = first, handle

    def get(self) -> Value:
        """The value that it has here."""
        return self._first._builder._make("get", [self])

    def set(self, value: Any) -> None:
        """Assigns it."""
        builder = self._first._builder
        builder._call("set", [self, value if isinstance(value, Value) else builder.constant(value, self._first.dtype)])


class Loop:
    """A loop that a `Builder` has open. `indices` are its counters, and `index` is the first."""

    __module__ = "wavefit"

    def __init__(self, builder: "Builder", handles: list[_native.Handle]) -> None:
        self._builder, self._handle = builder, handles[0]
        self.indices = tuple(Value(builder, own) for own in handles[1:])

    @property
    def index(self) -> Value:
        """Its first counter."""
        return self.indices[0]

    def break_(self) -> None:
        """Leaves it, from any depth."""
        self._builder._call("break", [self])

    def continue_(self) -> None:
        """Starts its next iteration, from any depth."""
        self._builder._call("continue", [self])

    def __enter__(self) -> "Loop":  # noqa: PYI034  Python 3.10 has no `Self`.
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._builder.end()


class Branch:
    """An `if` that a `Builder` has open."""

    __module__ = "wavefit"

    def __init__(self, builder: "Builder") -> None:
        self._builder = builder

    def otherwise(self) -> None:
        """Starts its `else`."""
        self._builder._call("else", [])

    def __enter__(self) -> "Branch":  # noqa: PYI034
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self._builder.end()


class Function:
    """A device function of a `Builder`. Calling it gives nothing, its one result, or a tuple of them."""

    __module__ = "wavefit"
    _handle: _native.Handle

    def __init__(self, builder: "Builder") -> None:
        self._builder = builder

    def __call__(self, *arguments: Any) -> Any:
        if not hasattr(self, "_handle"):
            raise ArgumentError("a function can be called only after its `with` has ended without an error")
        results = self._builder._call("call", [self, *map(self._builder._value, arguments)])
        values = tuple(Value(self._builder, own) for own in results)
        return values if len(values) > 1 else next(iter(values), None)


class Builder:
    """Builds a module by the rules of the kernel language, call by call.

    A Python number takes the type of the values beside it, and alone is an i64 or an f32. A type is a `DType`, a
    vector's, a dataclass, or a NumPy record type. Loops and branches open at once, and a `with` or `end` closes them.
    """

    __module__ = "wavefit"

    def __init__(self) -> None:
        self._native = _native.Builder()

    def _call(self, name: str, operands: Sequence[Any], detail: Any = None) -> list[_native.Handle]:
        return self._native.call(name, [own._handle for own in operands], detail)

    def _make(self, name: str, operands: Sequence[Any], detail: Any = None) -> Value:
        return Value(self, self._call(name, operands, detail)[0])

    def _value(self, given: Any, dtype: DType | None = None) -> Value:
        if isinstance(given, Value):
            return given
        if not isinstance(given, (int, float, np.number, np.bool_)):
            raise ArgumentError(f"a number or a value of the builder's is needed here, not {given!r}")
        own = bool_ if isinstance(given, bool) else i64 if isinstance(given, int) else f32
        return self.constant(given, given.dtype if isinstance(given, np.generic) else dtype or own)

    def _index(self, given: Any) -> Value:
        return self._value(given, i64)

    @contextmanager
    def _building(self, name: str, is_kernel: bool, external: tuple[str, bool] | None) -> Iterator[Function]:
        self._native.begin(name, is_kernel)
        try:
            yield (function := Function(self))
            function._handle = self._native.end(external)
        finally:
            self._native.abandon()

    def kernel(self, name: str) -> Any:
        """In its `with`, the calls make up a kernel."""
        return self._building(name, True, None)

    def function(self, name: str) -> Any:
        """In its `with`, the calls make up a device function. The `with` gives the `Function`."""
        return self._building(name, False, None)

    def external(self, name: str, symbol: str | None = None, pure: bool = False) -> Any:
        """As `function`, for one in linked bitcode. Only its parameters and its result are declared."""
        return self._building(name, False, (symbol or name, pure))

    def finish(self, *, link: Sequence[bytes] = (), **options: Any) -> Module:
        """Gives the module, and starts a new one. The arguments are those of `wf.compile`."""
        return Module(self._native.finish(link), settle_options(options))

    def source(self, file: str, text: str) -> None:
        """Gives the text of one of the DSL's files, so that errors can show its lines."""
        self._native.add_source(file, text)

    def at(self, file: str, line: int, column: int = 1, length: int = 1) -> None:
        """Says where in the DSL's source the next calls come from. Every message about them names that place."""
        self._native.at(file, line, column, length)

    def parameter(self, name: str, dtype: Any) -> Value:
        """Adds a parameter. A launch passes a vector or a struct as its numbers, in order."""
        return self._make("parameter", [], (name, _described(dtype)))

    def size(self, name: str) -> Value:
        """The size of this name, which must be the length of an array parameter's axis."""
        return self._make("size", [], name)

    def _array(self, how: str, name: str, dtype: Any, shape: Sequence[Any]) -> Value:
        dims = [self.size(own) if isinstance(own, str) else self._index(own) for own in shape]
        return self._make(how, dims, (name, _described(dtype)))

    def array_parameter(self, name: str, dtype: Any, shape: Sequence[Any], writable: bool = False) -> Value:
        """Adds an array parameter. Each length is a constant, a size, or the name of a size."""
        return self._array("mut_array_parameter" if writable else "array_parameter", name, dtype, shape)

    def local(self, name: str, dtype: Any, shape: Sequence[Any]) -> Value:
        """An array of zeros: each thread's own in a parallel loop, and else one that the kernel's loops share."""
        return self._array("private_array", name, dtype, shape)

    def shared(self, name: str, dtype: Any, shape: Sequence[Any]) -> Value:
        """An array that the threads of a block share. It starts undefined."""
        return self._array("shared_array", name, dtype, shape)

    def temporary(self, name: str, dtype: Any, shape: Sequence[Any]) -> Value:
        """An array of any shape that the kernel's loops share. It starts undefined."""
        return self._array("temporary_array", name, dtype, shape)

    def table(self, name: str, values: Any, dtype: Any = None) -> Value:
        """A read-only array of constants."""
        host = np.asarray(values)
        own = as_dtype(host.dtype if dtype is None else dtype, f32)
        operands = [*map(self._index, host.shape), *(self.constant(number, own) for number in host.ravel().tolist())]
        return self._make("table", operands, (name, own.name, host.ndim))

    def results(self, *dtypes: Any) -> None:
        """Declares what the kernel or the function returns."""
        for dtype in dtypes:
            self._call("result", [], _described(dtype))

    def return_(self, *values: Any) -> None:
        """Returns."""
        self._call("return", list(map(self._value, values)))

    def constant(self, number: Any, dtype: Any) -> Value:
        """A number of a type that holds it, but for rounding."""
        return self._make("constant", [], (as_dtype(dtype, f32).name, number))

    def compose(self, dtype: Any, *members: Any) -> Value:
        """A vector of its components, or a struct of its fields. With none it is zero."""
        kinds = (
            list(fields_of(dtype).values()) if is_struct_type(dtype) else [as_dtype(dtype.dtype, f32)] * len(members)
        )
        typed = [self._value(own, kind) for own, kind in zip(members, kinds, strict=False)]
        return self._make("compose", [*typed, *map(self._value, members[len(typed) :])], _described(dtype))

    def variable(self, first: Any, name: str = "v") -> Variable:
        """Declares a variable of the type of its first value, which may be an array. The name is for messages."""
        value = self._value(first)
        return Variable(value, self._call("variable", [value], name)[0])

    def apply(self, name: str, *operands: Any) -> Any:
        """An operation or a built-in function of the language, by its name, such as `add`, `sqrt` or `barrier`.

        An element is passed as its array and then its indices: `apply("atomic_add", x, i, 1)`.
        """
        first = operands[0] if operands else None
        rank = first._rank if isinstance(first, Value) and name != "select" else None
        # What stands before the values: an array with its indices, or a condition.
        count = int(name == "select") if rank is None else 1 + rank
        leading, rest = [self._value(own) for own in operands[:count]], operands[count:]
        if not all(isinstance(own, Value) for own in rest):
            peers = [own for own in (rest if rank is None else operands) if isinstance(own, Value)]
            takes_counts = name.startswith("fragment_") or (
                name in ("shl", "shr", "wave_shuffle") and first in set(peers)
            )
            rest = tuple(self._value(own, peers[0].dtype if peers and not takes_counts else None) for own in rest)
        return next((Value(self, own) for own in self._call(name, [*leading, *rest])), None)

    def view(self, array: Value, *indices: Any) -> Value:
        """A row or a slice, with no step. With an index on each axis it has rank 0, and points to that element."""
        kinds, bounds = "", list[Any]()
        for axis, own in enumerate(indices):
            if not isinstance(own, slice):
                kinds, bounds = kinds + "i", [*bounds, own]
            elif own.step is not None:
                raise ArgumentError("a view has no step")
            elif own.start is None and own.stop is None:
                kinds += "a"
            else:
                stop = self._make("length", [array], axis) if own.stop is None else own.stop
                kinds, bounds = kinds + "r", [*bounds, 0 if own.start is None else own.start, stop]
        return self._make("view", [array, *map(self._index, bounds)], kinds)

    def map(self, function: Any, *fragments: Value) -> Value:
        """The fragment of `function(row, column, *elements)`."""
        arguments = [Value(self, own) for own in self._call("map", fragments)]
        return self._make("end_map", [self._value(function(*arguments))])

    def if_(self, condition: Any) -> Branch:
        """Opens a branch."""
        self._call("if", [self._value(condition)])
        return Branch(self)

    def loop(self) -> Loop:
        """Opens a loop that only its `break_` ends."""
        return Loop(self, self._call("loop", []))

    def range(self, start: Any, stop: Any = None) -> Loop:
        """Opens a sequential loop, with a counter of the type of its bounds."""
        bounds = (0, start) if stop is None else (start, stop)
        dtype = next((own.dtype for own in bounds if isinstance(own, Value)), i64)
        return Loop(self, self._call("for", [self._value(own, dtype) for own in bounds]))

    def parallel(self, *extents: Any, block: Any = (), grid: Any = _NO_GRID_CAP) -> Loop:
        """Opens a parallel loop, with an extent or a `(start, stop)` for each axis. The rest is as for `wf.parallel`."""
        bounds = [bound for own in extents for bound in (own if isinstance(own, tuple) else (0, own))]
        threads = block if isinstance(block, (tuple, list)) else (block,)
        return Loop(self, self._call("parallel", list(map(self._index, (grid, *bounds, *threads))), len(extents)))

    def end(self) -> None:
        """Closes the innermost loop or branch, where no `with` does."""
        self._call("end", [])

    def print(self, template: str, *values: Any) -> None:
        """Prints a line on the host. Each `{}` takes a value."""
        self._call("print", list(map(self._value, values)), template)

    def assert_(self, condition: Any, template: str, *values: Any) -> None:
        """Makes the launch fail with a message unless the condition holds. Each `{}` takes a value."""
        self._call("assert", list(map(self._value, (condition, *values))), template)

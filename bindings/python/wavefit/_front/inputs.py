"""All that reaches a kernel from the host: its arguments, and the arrays and constants that it names."""

import dataclasses
from functools import partial
from operator import attrgetter, ge, methodcaller
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _native
from .._dtypes import as_dtype, bool_, f64, i64
from .._errors import ArgumentError
from .._memory import recording
from .._memory.layouts import element_shape, is_array, layout_of, native_array
from .._memory.structs import Structs
from .._records import complex_part, fields_of, has_fields
from .._values import complex as complexes
from .._values.fragment import Fragment
from .._values.matrix import Matrix, build
from .._values.records import Records
from .._values.scalar import Scalar, convert, polynomial
from .._values.structures import leaves
from .._values.trace import current
from .._values.views import Storage, View
from .declarations import Declarations
from .evaluations import Evaluations, is_plain, nested
from .guards import Guard, Guards, History, is_followed_inside
from .purity import is_pure
from .source import is_ours

_SIMPLE = (Scalar, Matrix, np.ndarray, list, tuple, set, dict)
# An integer that is passed in place of a constant is below 2 to this power, and not negative.
_PASSED_BITS = 31
_MOST_TABLE_ELEMENTS = 1024
# The longest axis that is taken for a vector's or a matrix's, and the longest array of one axis.
_MOST_SHORT, _MOST_SHORT_ALONE = 16, 4
_BYTES = methodcaller("tobytes")


class Inputs(Declarations):
    def __init__(self, history: History) -> None:
        super().__init__()
        self.guards = Guards(history)
        self.evaluations = Evaluations(self.guards.host_objects)
        # Pairs of guards, with how their arrays overlap.
        self.overlaps: dict[frozenset[Storage], tuple[int, int, str]] = {}
        # The guards of the numbers that have kept changing, and are passed.
        self.changing: list[Guard] = []
        self._has_only_pure_calls = True
        # What stands for each guard's value, where that is passed.
        self._stand_ins: dict[Guard, Any] = {}
        # The guard of the array behind a storage, and of the argument behind a number.
        self._arrays: dict[Storage, Guard] = {}
        self._numbers: dict[int, Guard] = {}

    def note_argument(self, own: Any, guard: Guard) -> None:
        """`own` stands for the argument in the kernel."""
        if isinstance(own, View):
            self._arrays.setdefault(own.storage, guard)
        elif isinstance(own, Scalar):
            self._numbers[own.number] = guard

    def is_natural_argument(self, number: Scalar) -> bool:
        """Whether it is an argument that is not negative. The code is then used only for calls in which that is so."""
        guard = self._numbers.get(number.number)
        return guard is not None and not self.guards.require(guard, "is negative", partial(ge, -1))

    def overlap(self, a: Storage, b: Storage) -> str:
        """`apart`, `same` or `partly`. An array with itself is `same`, unless some of its elements coincide."""
        if len(a.sources) > 1 or len(b.sources) > 1:
            pairs = zip(a.sources, a.sources, strict=True) if a is b else ((x, y) for x in a.sources for y in b.sources)
            found = {self.overlap(*pair) for pair in pairs}
            return found.pop() if len(found) == 1 else "partly"
        if a not in self._arrays or b not in self._arrays:
            return "same" if a is b else "apart"
        first, second = self._arrays[a], self._arrays[b]
        self.overlaps[frozenset((a, b))] = first.index, second.index, _native.overlap(first.value, second.value)
        return self.overlaps[frozenset((a, b))][2]

    def require_length(self, length: Any, wanted: int) -> Any:
        """Gives a length as a constant. That of an argument's axis is checked before a launch, and any other in it."""
        if any(length is size for size in self._sizes.values()):
            return self._required.setdefault(length.number, wanted)
        if not isinstance(length, Scalar):
            return length
        message = f"this has {{}} elements, where {wanted} are needed"
        current().emit("assert", (convert(length == wanted, bool_).number, length.number), (), message)
        return wanted

    def short_length(self, length: Any) -> Any:
        """That of an array's axis as a constant, if it is like a vector's. The code then serves only that length."""
        for storage, guard in self._arrays.items():
            for axis in (axis for axis, own in enumerate(storage.dims) if own is length and isinstance(own, Scalar)):
                shape = guard.value.shape
                # Outside the loops, an argument of one axis is more likely data that is short only in this call.
                is_data = len(shape) == 1 and isinstance(guard.origin, int) and not current().parallel
                if 0 < shape[axis] <= (_MOST_SHORT if len(shape) > 1 else _MOST_SHORT_ALONE) and not is_data:
                    found = self.guards.require(guard, ("length", axis), partial(_length, axis))
                    current().stated_lengths[length.number] = found
                    return self.require_length(length, found)
        return length

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        """Reads a global."""
        if namespace.get("__name__", "").startswith("wavefit."):
            return self.adopt(namespace[name], name, is_from_host=False)
        return self.reach(self.guards.item(self.guards.globals_of(namespace), name, name))

    def attribute(self, holder: Any, name: str, label: str) -> Any:
        """Reads an attribute, of an object of the host's or of one of the kernel's."""
        value, guard = getattr(holder, name), self.guards.of(holder)
        if isinstance(holder, ModuleType):
            may_change = holder.__name__.partition(".")[0] not in ("wavefit", "math", "numpy")
        else:
            may_change = name == "cell_contents" or self.is_from_host(holder) or (bool(guard) and is_array(holder))
        if not may_change or (isinstance(value, BuiltinFunctionType) and value.__self__ is holder):
            return self.adopt(value, label, is_from_host=False)
        if not (is_plain(value) or isinstance(value, (MethodType, partial)) or getattr(holder, name) is value):
            # It is made anew at each reading.
            return self.evaluate(getattr, holder, name)
        return self.reach(self.guards.attribute(guard or self.guards.fixed(holder), name, label))

    def reach(self, guard: Guard) -> Any:
        """What stands for a value that a global or an attribute holds."""
        if guard not in self._stand_ins and _is_passable(guard.value):
            value = guard.value
            if self.guards.keeps_changing(guard, value.entries if isinstance(value, Matrix) else value):
                self.changing.append(guard)
                self._stand_ins[guard] = self.pass_numbers(guard)
        if guard in self._stand_ins and not (current().in_static and is_array(guard.value)):
            return self._stand_ins[guard]
        return self.adopt(self.guards.follow(guard).value, guard.label)

    def pass_numbers(self, guard: Guard) -> Any:
        """Makes parameters of a number, or of those in a tuple or a vector. Python's stay without a type."""
        value, guards = guard.value, self.guards
        guard.matcher = "class", type(value), None
        if isinstance(value, Matrix):
            guards.follow(guards.attribute(guard, "shape"))
            return build(value.shape, self.pass_numbers(guards.attribute(guard, "entries")))
        if isinstance(value, tuple):
            return tuple(self.pass_numbers(guards.item(guard, at)) for at in range(guards.require(guard, len, len)))
        if complexes.is_complex(value):
            return complexes.Complex(*(self.pass_numbers(guards.attribute(guard, name)) for name in ("real", "imag")))
        is_weak = isinstance(value, (int, float))
        number = self.add_scalar(
            guard.label, (f64 if isinstance(value, float) else i64) if is_weak else as_dtype(value.dtype), guard
        )
        number.is_weak = is_weak
        if isinstance(value, int):
            guards.require(guard, "is small", range(2**_PASSED_BITS).__contains__)
            number.magnitude_bits = _PASSED_BITS
        return number

    def note_fields(self, *values: Any) -> None:
        """Of dataclasses that are taken apart, to be chosen between at run time."""
        for value in filter(is_record, filter(self.is_from_host, values)):
            for field in dataclasses.fields(value):
                self.guards.follow(self.guards.attribute(self.guards.fixed(value), field.name))

    def note_function(self, function: FunctionType) -> None:
        """One that is read in place. A notebook's autoreload gives it new code."""
        if not is_ours(function):
            self.guards.follow(self.guards.attribute(self.guards.fixed(function), "__code__"))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._note_fixed(default)

    def _note_fixed(self, value: Any) -> None:
        """An object that the kernel has found by no way that a guard can follow."""
        if not is_plain(value):
            self.guards.pin(value) if self.guards.of(value) else self.guards.fixed(value)

    def tell_apart(self, *values: Any) -> None:
        """The code relies on these being different objects."""
        if all(map(is_followed_inside, values)) or all(isinstance(own, (list, dict)) for own in values):
            for value in values:
                self.guards.pin(value)

    def evaluate(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        """Calls a function now, and builds its result into the code."""
        given = (*arguments, *named.values())
        self._has_only_pure_calls = self._has_only_pure_calls and is_pure(function, given)
        # A container of the host's is followed already, and Python's own functions seldom look further.
        owner = getattr(function, "__self__", None)
        is_built_in = isinstance(function, BuiltinFunctionType) and isinstance(owner, (ModuleType, *_SIMPLE))
        if (is_built_in or function is bool or function is list or function is tuple) and all(
            isinstance(own, (*_SIMPLE, complexes.Complex)) or is_plain(own) for own in given
        ):
            return self.adopt(function(*arguments, **named), is_from_host=False)
        made = [own for own in given if not self.is_from_host(own)]
        can_repeat = not any(isinstance(leaf, (Scalar, Fragment, View)) for leaf in leaves(made))
        # It is called again with these very objects.
        for own in nested([None if isinstance(function, MethodType) else function, owner, *given, *leaves(made)]):
            if not isinstance(own, np.ndarray):
                self.guards.pin(own)
        result, found = self.evaluations.run(function, arguments, named, can_repeat)
        for own in found:
            self._note_fixed(own)
        return self.adopt(result, is_from_host=False)

    def is_portable(self) -> bool:
        """Whether the guards tell all that the reading follows from."""
        has_only_guards = all(own is recording.is_idle for own in self.guards.checks)
        return self._has_only_pure_calls and has_only_guards and not self.changing

    def is_from_host(self, value: Any) -> bool:
        return id(value) in self.guards.host_objects

    def adopt(self, value: Any, label: str | None = None, is_from_host: bool = True) -> Any:
        """What stands for a value of the host's inside the kernel."""
        if isinstance(value, (np.float64, np.int64, np.bool_, np.complex128)):
            return value.item()
        if isinstance(value, Structs) or is_array(value):
            guard = self.guards.fixed(value, label or "array")
            if isinstance(value, np.ndarray) and (current().in_static or not value.ndim):
                return self._constants(guard) if value.ndim else self._constants(guard).item()
            return value if current().in_static else self.capture(guard)
        if is_from_host and not is_plain(value):
            self.guards.fixed(value)
        return value

    def _constants(self, guard: Guard) -> Any:
        array = guard.value
        if array.flags.writeable or array.base is not None:
            self.guards.require(guard, "type and shape", attrgetter("dtype", "shape"))
            self.guards.require(guard, _BYTES, _BYTES)
        else:
            self.guards.pin(array)
        return array

    def capture(self, guard: Guard, kind: Any = None) -> Any:
        """An array that a guard leads to, as a hidden parameter. `kind` is the type of a struct's, if it is stated."""
        if kind is not None or guard not in self._stand_ins:
            self._stand_ins[guard] = self._captured(guard, guard.label, kind, None)
        return self._stand_ins[guard]

    def _captured(self, guard: Guard, name: str, kind: Any, sizes: tuple[str, ...] | None) -> Any:
        """For a field, `sizes` names the lengths of its structs."""
        guards, value = self.guards, guard.value
        if isinstance(value, Structs) or (isinstance(value, np.ndarray) and has_fields(value.dtype)):
            return self._records(guard, name, kind, sizes or ())
        native = guard if isinstance(value, (np.ndarray, _native.Buffer)) else guards.step(guard, "ours", native_array)
        (dtype, shape), made = layout_of(native.value), element_shape(value)
        if native.matcher[0] != "same":
            native.matcher = "array", dtype.name, (len(shape), made)
        if sizes is None:
            dims = (None,) * (len(shape) - len(made)) + made
            if guards.history.needs_shapes:
                dims = guards.require(native, "shape", attrgetter("shape"))
            storage = self.add_array(name, dtype, dims, guard)
        else:
            storage = self.add_array(name, dtype, sizes + shape[len(sizes) :], guard)
            self.optional.add(storage)
        self._arrays[storage] = native
        return storage.view_as_made(made) if sizes is None else storage.view(len(getattr(kind, "shape", ())))

    def _records(self, guard: Guard, name: str, kind: Any, sizes: tuple[str, ...]) -> Records:
        guards, value = self.guards, guard.value
        guard.matcher = ("class", type(value), None) if guard.matcher[0] == "any" else guard.matcher
        own, ndim = guards.require(guard, "layout", attrgetter("dtype", "ndim"))
        # The spaces tell the sizes of two arrays of one name apart.
        sizes += tuple(" " * guard.index + f" {name}_{axis}" for axis in range(len(sizes), ndim))
        fields = {}
        for field, field_kind in _fields(value, own, kind, name):
            step = guards.attribute if complex_part(own) and isinstance(value, np.ndarray) else guards.item
            fields[field] = self._captured(step(guard, field), f"{name}_{field}", field_kind, sizes)
        stated = kind if isinstance(kind, type) else own
        return Records(
            name, complex if complex_part(own) else stated if isinstance(stated, type) else None, fields, ndim
        )

    def _table_of(self, storage: Storage) -> Any:
        guard = self._arrays.get(storage)
        value = guard and guard.value
        is_small = isinstance(value, np.ndarray) and 0 < value.size <= _MOST_TABLE_ELEMENTS and storage.dtype.numpy
        return value if is_small and storage not in self.optional else None

    def _builds_in(self, storage: Storage) -> bool:
        guard, written = self._arrays[storage], [own for own in self._arrays if own.is_written]
        # A table has no gradient.
        if not recording.is_idle() or self.guards.keeps_changing(guard, (guard.value.shape, guard.value.tobytes())):
            return False
        if any(self.overlap(storage, other) != "apart" for other in written):
            return False
        self.guards.require(guard, "shape", attrgetter("shape"))
        self.guards.require(guard, _BYTES, _BYTES)
        if recording.is_idle not in self.guards.checks:
            self.guards.checks.append(recording.is_idle)
        return True

    def length_of(self, count: Any) -> tuple[int, int] | None:
        """The parameter, and its axis, that a number is about as large as."""
        terms = [key[0] for key, factor in polynomial(count).items() if len(key) == 1 and factor > 0]
        for place, own in enumerate(self.declared):
            numbers = [getattr(dim, "number", None) for dim in own.dims] if isinstance(own, Storage) else [own.number]
            for axis, number in enumerate(numbers):
                if number in terms:
                    return place, axis
        return None


def _length(axis: int, array: Any) -> int:
    return array.shape[axis]


def is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _is_passable(value: Any) -> bool:
    if isinstance(value, Matrix) or type(value) is tuple:
        entries = value.entries if isinstance(value, Matrix) else value
        return bool(entries) and all(map(_is_passable, entries))
    if type(value) is int:
        return 0 <= value < 2**_PASSED_BITS
    return isinstance(value, (float, complex, np.floating, np.integer)) and not isinstance(
        value, (np.int64, np.longdouble)
    )


def _fields(array: Any, own: Any, stated: Any, name: str) -> list[tuple[str, Any]]:
    """Those that a kernel can use, each with its stated type."""
    if isinstance(array, Structs) or complex_part(own):
        found = dict(fields_of(own))
    else:
        found = {field: None for field in own.names if own[field].base.kind in "biufcV"}
    if stated is None or complex_part(stated):
        return list(found.items())
    wanted = fields_of(stated)
    if missing := wanted.keys() - found.keys():
        raise ArgumentError(
            f"`{name}` must hold `{getattr(stated, '__name__', stated)}`, but has no field `{min(missing)}`"
        )
    return list(wanted.items())

"""All that reaches a kernel from the host: its arguments, the arrays and constants that it names, and scratch memory."""

import dataclasses
import re
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .. import _native
from .._dtypes import DType, bool_, i64
from .._errors import CompileError
from .._host.layouts import element_shape, is_array, layout_of, native_array
from .evaluations import CONTAINERS, Evaluations, is_plain, nested, snapshot
from .fragment import Fragment
from .matrix import Matrix
from .scalar import Scalar, constant, convert
from .source import is_ours
from .structures import leaves
from .trace import Block, Call, current
from .views import Storage, View

# No array has more elements along an axis than memory has bytes.
_SIZE_BITS = 48
_SIMPLE = (Scalar, Matrix, np.ndarray, list, tuple, set, dict)
_RESERVED = {"as", "false", "inf", "let", "nan", "true"}


class Inputs:
    """A launch passes the arguments, then `captured`, then an array for each of `scratch`."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._parameters: list[tuple[str, Scalar | Storage]] = []
        self._sizes: dict[str, Scalar] = {}
        self._required: dict[int, int] = {}
        self._captured: dict[int, tuple[Any, Storage]] = {}
        self._scratch: list[Storage] = []
        # The array behind a storage, after its place among the arguments if it has one.
        self._arrays: dict[Storage, tuple[int | None, Any]] = {}
        # The place and the value of each argument that is a number, by its own number.
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._host_objects: dict[int, Any] = {}
        # What must still hold for the code to be used again.
        self.entries: dict[Any, tuple[dict[str, Any], str, tuple[Any, bool]]] = {}
        self.attributes: dict[Any, tuple[Any, str, tuple[Any, bool]]] = {}
        self.checks: dict[Any, Callable[[], bool]] = {}
        self.evaluations = Evaluations(self._host_objects)
        self.signs: dict[int, bool] = {}
        self.overlaps: dict[Any, tuple[Any, Any, str]] = {}

    def name(self, wanted: str) -> str:
        """A name that the kernel language allows, and that no other parameter has."""
        name = valid_name(wanted)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add_scalar(self, name: str, dtype: DType) -> Scalar:
        value = Scalar(current().number(), dtype)
        self._parameters.append((self.name(name), value))
        return value

    def add_array(self, name: str, dtype: DType, dims: tuple[int | str | None, ...]) -> Storage:
        storage = self._storage(name, dtype, dims)
        self._parameters.append((storage.name, storage))
        return storage

    def add_scratch(self, name: str, dtype: DType, shape: tuple[int, ...]) -> Storage:
        self._scratch.append(self._storage(name, dtype, shape))
        return self._scratch[-1]

    def _storage(self, name: str, dtype: DType, dims: tuple[int | str | None, ...]) -> Storage:
        name = self.name(name)
        lengths = (dim if isinstance(dim, int) else self._size(dim, f"{name}_{axis}") for axis, dim in enumerate(dims))
        return Storage(name, dtype, tuple(lengths), "parameter")

    def _size(self, stated: str | None, fallback: str) -> Scalar:
        key = stated or f" {fallback}"
        if key not in self._sizes:
            self._sizes[key] = Scalar(current().number(), i64, _SIZE_BITS)
        return self._sizes[key]

    def note_argument(self, own: Any, place: int, value: Any) -> None:
        """`own` stands for the argument in the kernel."""
        if isinstance(own, View):
            self._arrays.setdefault(own.storage, (place, value))
        elif isinstance(own, Scalar):
            self._numbers[own.number] = place, value

    def is_natural_argument(self, number: Scalar) -> bool:
        """Whether it is an argument that is not negative. The code is then used only for calls in which that is so."""
        if number.number not in self._numbers:
            return False
        place, value = self._numbers[number.number]
        self.signs[place] = bool(value < 0)
        return not self.signs[place]

    def overlap(self, a: Storage, b: Storage) -> str:
        """`apart`, `same` or `partly`. An array with itself is `same`, unless some of its elements coincide."""
        if a not in self._arrays or b not in self._arrays:
            return "same" if a is b else "apart"
        pair = self._arrays[a], self._arrays[b]
        found = _native.overlap(*(array for _, array in pair))
        if any(place is not None for place, _ in pair):
            first, second = (array if place is None else place for place, array in pair)
            self.overlaps[frozenset((a, b))] = first, second, found
        return found

    def require_length(self, length: Any, wanted: int) -> Any:
        """Gives a length as a constant. That of an argument's axis is checked before a launch, and any other in it."""
        if any(length is size for size in self._sizes.values()):
            return self._required.setdefault(length.number, wanted)
        if not isinstance(length, Scalar):
            return length
        message = f"this has {{}} elements, where {wanted} are needed"
        current().emit("assert", (convert(length == wanted, bool_).number, length.number), (), message)
        return wanted

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        """Reads a global."""
        value = namespace[name]
        if not namespace.get("__name__", "").startswith("wavefit."):
            self.entries[id(namespace), name] = namespace, name, (value, is_plain(value))
        return self.adopt(value, name)

    def attribute(self, holder: Any, name: str, label: str) -> Any:
        """Reads an attribute, of an object of the host's or of one of the kernel's."""
        value = getattr(holder, name)
        if isinstance(holder, ModuleType):
            may_change = holder.__name__.partition(".")[0] not in ("wavefit", "math", "numpy")
        else:
            may_change = name == "cell_contents" or id(holder) in self._host_objects
        if may_change:
            is_comparable = is_plain(value) or isinstance(value, MethodType)
            if is_comparable or getattr(holder, name) is value:
                self.attributes[id(holder), name] = holder, name, (value, is_comparable)
            elif getattr(value, "__self__", None) is not holder:
                # It is made anew at each reading.
                return self.evaluate(getattr, holder, name)
        return self.adopt(value, label, is_from_host=may_change)

    def note_fields(self, *values: Any) -> None:
        """Of dataclasses that are taken apart, to be chosen between at run time."""
        for value in filter(is_record, filter(self.is_from_host, values)):
            for field in dataclasses.fields(value):
                part = getattr(value, field.name)
                self.attributes[id(value), field.name] = value, field.name, (part, is_plain(part))
                self._watch(part)

    def note_function(self, function: FunctionType) -> None:
        """One that is read in place. A notebook's autoreload gives it new code."""
        if not is_ours(function):
            self.attributes[id(function), "__code__"] = function, "__code__", (function.__code__, False)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._watch(default)

    def evaluate(self, function: Any, /, *arguments: Any, **named: Any) -> Any:
        """Calls a function now, and builds its result into the code."""
        given = (*arguments, *named.values())
        # A container of the host's is followed already, and Python's own functions seldom look further.
        owner = getattr(function, "__self__", None)
        is_built_in = isinstance(function, BuiltinFunctionType) and isinstance(owner, (ModuleType, *_SIMPLE))
        if (is_built_in or function is bool or function is list or function is tuple) and all(
            isinstance(own, _SIMPLE) or is_plain(own) for own in given
        ):
            return self.adopt(function(*arguments, **named), is_from_host=False)
        made = [own for own in given if not self.is_from_host(own)]
        can_repeat = not any(isinstance(leaf, (Scalar, Fragment, View)) for leaf in leaves(made))
        result, found = self.evaluations.run(function, arguments, named, can_repeat)
        for own in found:
            self._watch(own)
        return self.adopt(result, is_from_host=False)

    def is_from_host(self, value: Any) -> bool:
        return id(value) in self._host_objects

    def adopt(self, value: Any, label: str = "array", is_from_host: bool = True) -> Any:
        """What stands for a value of the host's inside the kernel."""
        if isinstance(value, (np.float64, np.int64, np.bool_)):
            return value.item()
        if isinstance(value, np.ndarray) and not value.ndim:
            return self._constants(value).item()
        if is_array(value):
            return self._constants(value) if current().in_static else self._capture(value, label)
        if is_from_host:
            self._watch(value)
        return value

    def _watch(self, value: Any) -> None:
        """Notes that an object is the host's, with all that is in it, and so may change between launches."""
        if isinstance(value, MethodType):
            self._watch(value.__self__)
        if self.is_from_host(value):
            return
        # The list keeps them alive, so that no other object takes one's id.
        kept = list(nested(value))
        self._host_objects.update((id(own), own) for own in kept if not (is_ours(own) or is_array(own)))
        for own in kept[1:]:
            self._watch(own.__self__ if isinstance(own, MethodType) else None)
        if any(isinstance(own, CONTAINERS) and not isinstance(own, tuple) for own in kept):
            before = snapshot(value)
            self.checks[id(value)] = lambda: bool(kept) and snapshot(value) == before

    def _constants(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise CompileError("`wf.static` cannot read an array on a device; make a NumPy array of it first")
        if array.flags.writeable or array.base is not None:
            before = array.tobytes()
            self.checks[id(array)] = lambda: array.tobytes() == before
        return array

    def _capture(self, array: Any, label: str) -> View:
        if id(array) not in self._captured:
            native = native_array(array)
            storage = self._storage(label, *layout_of(native))
            self._captured[id(array)], self._arrays[storage] = (array, storage), (None, native)
        return self._captured[id(array)][1].view_as_made(element_shape(array))

    @property
    def captured(self) -> list[tuple[Any, Storage]]:
        return list(self._captured.values())

    def size_names(self) -> dict[int, str]:
        free = {key: size for key, size in self._sizes.items() if size.number not in self._required}
        return {size.number: self.name(key.strip()) for key, size in free.items()}

    def declare(self, body: list[Call]) -> tuple[Block, list[Storage]]:
        """The calls that declare it all, and the scratch arrays, less those of readings that were thrown away."""
        trace = current()
        used = {call[3][0] for call in body if call[3]}
        scratch = [storage for storage in self._scratch if storage.number in used]
        hidden = [(storage.name, storage) for storage in (*(own for _, own in self.captured), *scratch)]
        with trace.into([]) as block:
            for number, name in self.size_names().items():
                trace.emit("size", (), (number,), name)
            for number, length in self._required.items():
                trace.emit("constant", (), (number,), ("i64", length))
            for name, own in (*self._parameters, *hidden):
                if isinstance(own, Scalar):
                    trace.emit("parameter", (), (own.number,), (name, own.dtype.name))
                else:
                    declare_array(own, "mut_array_parameter" if own.is_written else "array_parameter", name)
        return block, scratch


def declare_array(storage: Storage, how: str, name: str) -> None:
    dims = [(dim if isinstance(dim, Scalar) else constant(dim, i64)).number for dim in storage.dims]
    current().emit(how, dims, (storage.number,), (name, storage.dtype.name))


def valid_name(wanted: str) -> str:
    """A name of the kernel language that every target's assembler takes too."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):x}" if found[0].isalpha() else "_", wanted)
    return f"{name}_" if name in _RESERVED else f"_{name}" if not name or name[0].isdigit() else name


def is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)

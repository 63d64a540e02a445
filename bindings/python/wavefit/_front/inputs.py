"""All that reaches a kernel from the host: its arguments, the arrays and constants that it names, and scratch memory."""

import copy
import dataclasses
import re
from collections.abc import Callable
from enum import Enum
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from .._dtypes import DType, bool_, i64
from .._errors import CompileError
from .._host.layouts import is_array, layout_of
from .matrix import Matrix
from .scalar import Scalar, constant, convert
from .source import is_ours
from .trace import Block, Call, current
from .views import Storage, View

# No array has more elements along an axis than memory has bytes.
_SIZE_BITS = 48
_RESERVED = {"as", "false", "inf", "let", "nan", "true"}


def is_plain(value: Any) -> bool:
    """Whether a value that equals it can take its place for ever."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, (int, float, complex, str, bytes, range, np.generic, Enum, DType))


def snapshot(value: Any) -> Any:
    """Something that equals a later snapshot only if the containers have not changed."""
    if isinstance(value, (list, tuple, set, Matrix)):
        return type(value), [snapshot(item) for item in value]
    if isinstance(value, dict):
        return [(key, snapshot(item)) for key, item in value.items()]
    return (type(value), value) if is_plain(value) else id(value)


class Inputs:
    """A launch passes the arguments, then `captured`, then an array for each of `scratch`."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._parameters: list[tuple[str, Scalar | Storage]] = []
        self._sizes: dict[str, Scalar] = {}
        self._required: dict[int, int] = {}
        self._captured: dict[int, tuple[Any, Storage]] = {}
        self._scratch: list[Storage] = []
        self._host_objects: dict[int, Any] = {}
        # What must still hold for the code to be used again.
        self.entries: dict[Any, tuple[dict[str, Any], str, tuple[Any, bool]]] = {}
        self.attributes: dict[Any, tuple[Any, str, tuple[Any, bool]]] = {}
        self.checks: dict[Any, Callable[[], bool]] = {}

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
        if not isinstance(value, ModuleType) and not namespace.get("__name__", "").startswith("wavefit."):
            self.entries[id(namespace), name] = namespace, name, (value, is_plain(value))
        return self.adopt(value, name)

    def attribute(self, holder: Any, name: str, label: str) -> Any:
        """Reads an attribute, of an object of the host's or of one of the kernel's."""
        value = getattr(holder, name)
        if isinstance(holder, ModuleType):
            may_change = holder.__name__.partition(".")[0] not in ("wavefit", "math", "numpy")
        else:
            may_change = name == "cell_contents" or id(holder) in self._host_objects
        is_code = isinstance(value, (ModuleType, MethodType)) or getattr(value, "__self__", None) is holder
        # A value that is made anew at each reading could never be recognised.
        if may_change and not is_code and (is_plain(value) or getattr(holder, name) is value):
            self.attributes[id(holder), name] = holder, name, (value, is_plain(value))
        return self.adopt(value, label, is_from_host=may_change)

    def is_from_host(self, value: Any) -> bool:
        return id(value) in self._host_objects

    def adopt(self, value: Any, label: str = "array", is_from_host: bool = True) -> Any:
        """What stands for a value of the host's inside the kernel."""
        if isinstance(value, (np.float64, np.int64, np.bool_)) or (isinstance(value, np.ndarray) and not value.ndim):
            return value.item()
        if is_array(value):
            return self._constants(value) if current().in_static else self._capture(value, label)
        if is_from_host and not (is_plain(value) or is_ours(value) or self.is_from_host(value)):
            self._host_objects[id(value)] = value
            if isinstance(value, (list, dict, set, tuple)):
                before, kept = snapshot(value), copy.copy(value)
                # The copy keeps the items alive, so that no other object takes one's id.
                self.checks[id(value)] = lambda: kept is not None and snapshot(value) == before
        return value

    def _constants(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            raise CompileError("`wf.static` cannot read an array on a device; make a NumPy array of it first")
        if array.flags.writeable:
            before = array.tobytes()
            self.checks[id(array)] = lambda: array.tobytes() == before
        return array

    def _capture(self, array: Any, label: str) -> View:
        if id(array) not in self._captured:
            dtype, shape = layout_of(array)
            self._captured[id(array)] = array, self._storage(label, dtype, shape)
        return self._captured[id(array)][1].view()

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

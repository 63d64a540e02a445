"""Describes objects so that another process can tell whether its own are as good.

Within a process a guard knows a function or a class by its identity. Between two, all that a reading may take from it
must agree: its text, its defaults and annotations, and its members.
"""

import dataclasses
import sys
import typing
from enum import Enum
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from .._dtypes import DType
from .._records import fields_of
from .._values.matrix import Matrix
from .calls import annotations_of
from .source import is_library, source_of

_ATOMS = (type(None), type(Ellipsis), bool, int, str, bytes, range, DType)
# What Python keeps in a class for itself, and the state of an enumeration, whose members are described one by one.
_BOOKKEEPING = {
    "__doc__",
    "_abc_impl",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__slotnames__",
    "__orig_bases__",
}
_BOOKKEEPING |= {"__annotate_func__", "__annotations_cache__", "_value2member_map_", "_new_member_", "_value_repr_"}
_STATELESS = (type, MethodDescriptorType, WrapperDescriptorType)
_MOST_BYTES = 1 << 20


class Undescribable(Exception):
    pass


class Fingerprint:
    """`objects` has what it has met that has an identity. Equal fingerprints list counterparts in the same order."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.places: dict[int, int] = {}
        self._words: list[Any] = []

    def __bytes__(self) -> bytes:
        return ascii(self._words).encode()

    def _meet(self, value: Any) -> bool:
        """Whether it is new."""
        place = self.places.setdefault(id(value), len(self.objects))
        self._words.append(place)
        if is_new := place == len(self.objects):
            self.objects.append(value)
        return is_new

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _ATOMS:
            self._words.append(value)
        elif isinstance(value, np.dtype):
            self._words.append(value.__reduce__() if value.names else value.str + value.name)
        elif kind in (float, complex) or isinstance(value, (np.generic, np.ndarray)):
            self._add_numbers(value)
        elif isinstance(value, tuple):
            self.add(kind)
            self._add_all(value)
        elif self._meet(value):
            self._add_object(value)

    def _add_all(self, values: Any) -> None:
        self._words.append(len(values))
        for value in values:
            self.add(value)

    def _add_numbers(self, value: Any) -> None:
        array = np.asarray(value)
        if array.dtype.hasobject or array.nbytes > _MOST_BYTES or not is_library(type(value).__module__):
            raise Undescribable
        if isinstance(value, np.ndarray):
            self._meet(value)
        self.add(array.dtype)
        self._words += type(value).__name__, array.shape, array.tobytes()

    def _add_object(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, FunctionType) and not is_library(value.__module__):
            self._add_function(value)
        elif isinstance(value, type) and not is_library(value.__module__):
            self._add_class(value)
        elif isinstance(value, CodeType):
            self._words += value.co_code, value.co_names, value.co_varnames, value.co_freevars, value.co_firstlineno
            self._add_all([own for own in value.co_consts if type(own) is not frozenset])
        elif isinstance(value, ModuleType):
            self._words.append(value.__name__)
        elif kind in (list, dict):
            self._add_all([kind, *value, *(value.values() if kind is dict else ())])
        elif kind is Matrix:
            self._add_all([kind, value.shape, tuple(value.entries)])
        elif hasattr(value, "_python_function"):
            self._add_all([kind, value._python_function])
        elif kind in (staticmethod, classmethod, property):
            self._add_all([kind, value.fget if kind is property else value.__func__])
        elif kind in (MemberDescriptorType, GetSetDescriptorType) or kind.__name__ == "_tuplegetter":
            self._words.append(kind.__name__)
        elif kind is typing.ForwardRef:
            self._words.append(value.__forward_arg__)
        elif origin := typing.get_origin(value):
            self._add_all([origin, *typing.get_args(value)])
        elif not is_library(kind.__module__):
            # Guards follow the attributes of any other instance.
            self._add_all([kind, value.name, value.value] if isinstance(value, Enum) else [kind])
        else:
            self._words.append(_name_in_library(value))

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        # Guards start from these.
        for holder in (function.__globals__, *(function.__closure__ or ())):
            self._meet(holder)
        if code.co_filename != "<string>" or hasattr(function, "_wavefit_file"):
            # The code lacks the annotations of variables, and where each thing stands.
            if self._meet(file := source_of(function)):
                self._words += file.name, file.text
            scope = getattr(function, "_wavefit_scope", None)
            self._add_all(
                [function.__defaults__, function.__kwdefaults__, scope, tuple(annotations_of(function).items())]
            )
        self._words.append(function.__qualname__)
        self.add(code)

    def _add_class(self, kind: type) -> None:
        self._words += kind.__module__, kind.__qualname__
        self._add_all([type(kind), *kind.__bases__])
        for name, member in list(vars(kind).items()):
            if name in _BOOKKEEPING:
                continue
            # What a struct's methods read of its class has no guard.
            if not is_library(type(member).__module__) and not isinstance(member, (type, Enum)):
                raise Undescribable
            self._words.append(name)
            self.add(member)
        if dataclasses.is_dataclass(kind):
            self._words.append(repr(kind.__dataclass_params__))  # type: ignore[attr-defined]
            self.add(
                tuple((own.name, own.init, own.compare, own.kw_only, own.default) for own in dataclasses.fields(kind))
            )
            self.add(_fields(kind))


def _fields(kind: type) -> Any:
    """Its annotations may be texts, whose meaning is in its module."""
    try:
        return tuple(fields_of(kind).items())
    except Exception:  # noqa: BLE001
        return None


def _name_in_library(value: Any) -> tuple[str, str]:
    """The version of the library is part of every key."""
    if value is dataclasses.MISSING:
        return "dataclasses", "MISSING"
    name = getattr(value, "__name__", "")
    module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None) or ""
    is_exported = any(getattr(sys.modules.get(own), name, None) is value for own in (module, "wavefit"))
    has_no_state = isinstance(value, _STATELESS) or (isinstance(value, FunctionType) and not value.__closure__)
    # The class's other members tell all that the closure of a named tuple's method holds.
    if is_exported or has_no_state or (isinstance(value, FunctionType) and module == "collections"):
        return module, getattr(value, "__qualname__", name)
    raise Undescribable

"""Tells the calls, made when compiling, that would give the same in any other process."""

import dataclasses
import operator
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .evaluations import contents, is_plain
from .source import is_library

_MODULES = {"math", "cmath", "_operator", "itertools"}
_BUILT_IN = {
    "abs",
    "all",
    "any",
    "bool",
    "complex",
    "dict",
    "divmod",
    "enumerate",
    "float",
    "int",
    "len",
    "list",
    "max",
}
_BUILT_IN |= {"min", "pow", "range", "reversed", "round", "slice", "sorted", "sum", "tuple", "zip"}
# These read files, or memory that nothing has written, or NumPy's own settings.
_OF_NUMPY = ("load", "from", "gen", "get", "empty", "ndarray", "memmap", "datetime", "random", "array2", "array_")
_CONTAINERS = (list, tuple, dict)
_SHALLOW = (len, list, tuple, zip, enumerate, reversed, operator.getitem, operator.add)


def is_pure(function: Any, arguments: tuple[Any, ...]) -> bool:
    """In doubt it is not."""
    if function is type or function is isinstance:
        return all(type(own) is type or not isinstance(own, type) for own in arguments)
    if isinstance(function, type) and not is_library(function.__module__):
        return _only_keeps_its_fields(function)
    owner = function.__self__ if isinstance(function, (BuiltinFunctionType, MethodType)) else None
    # These only move the items of containers.
    if any(function is own for own in _SHALLOW) and all(type(own) in _CONTAINERS or _is_data(own) for own in arguments):
        return True
    if not all(map(_is_data, arguments)):
        return False
    if not isinstance(owner, ModuleType | None):
        return _is_data(owner)
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", None) or ""
    name = getattr(function, "__name__", "")
    if module.partition(".")[0] == "numpy":
        return "random" not in module and not name.startswith(_OF_NUMPY)
    return module in _MODULES or (module == "builtins" and name in _BUILT_IN)


def _only_keeps_its_fields(kind: Any) -> bool:
    """Whether it is a dataclass or a named tuple whose constructor has none of the user's code."""
    if dataclasses.is_dataclass(kind):
        has_factories = any(own.default_factory is not dataclasses.MISSING for own in dataclasses.fields(kind))
        has_hooks = hasattr(kind, "__post_init__") or kind.__new__ is not object.__new__  # type: ignore[comparison-overlap]
        return not (has_factories or has_hooks) and _is_generated(kind.__init__)  # type: ignore[misc]
    return hasattr(kind, "_fields") and _is_generated(kind.__new__) and kind.__init__ is object.__init__


def _is_generated(function: Any) -> bool:
    return getattr(getattr(function, "__code__", None), "co_filename", None) == "<string>"


def _is_data(value: Any) -> bool:
    """Whether no code of the user's can run through it."""
    if type(value) in _CONTAINERS:
        return all(map(_is_data, contents(value)))
    if isinstance(value, type):
        return is_library(value.__module__)
    module = type(value).__module__
    if module.startswith(("wavefit._values", "wavefit._front")):
        return True
    return (is_plain(value) or isinstance(value, (np.ndarray, np.dtype, slice))) and is_library(module)

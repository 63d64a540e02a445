"""Python that runs when compiling, such as a call under `wf.static`, and whether its result still holds at a launch.

Running it again for each launch would be slow, and would repeat its effects. So a launch looks at what it can have read,
which the names in its code tell, and runs it again only if some of that has changed.
"""

import array
import functools
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, MappingView
from enum import Enum
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from .._dtypes import DType
from .._memory.layouts import is_array
from .._values.matrix import Matrix
from .source import is_library, is_ours

CONTAINERS: Any = (list, tuple, set, dict, deque, bytearray, array.array, MappingView, MappingProxyType)
# A larger array is taken to change all the time.
_MOST_COMPARED_BYTES = 1 << 16
# The functions that are wrapped in an object.
_WRAPPED = ("__self__", "__func__", "__wrapped__", "fget", "func")
# Code that names one of these may read any attribute.
_REFLECTION = {"getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple", "replace", "str", "repr", "format"}
_REFLECTION |= {"eq", "ne", "lt", "le", "gt", "ge"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_PRINTERS = {"__str__", "__repr__", "__format__"}
_MISSING = object()


def is_plain(value: Any) -> bool:
    """Whether a value that equals it can take its place for ever."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, (int, float, complex, str, bytes, range, np.generic, Enum, DType))


def contents(value: Any) -> list[Any]:
    """The items of a container, or its keys and values."""
    if not isinstance(value, CONTAINERS):
        return []
    return [*value, *value.values()] if isinstance(value, Mapping) else list(value)


def nested(value: Any) -> Iterator[Any]:
    """A value and all that is in it, but for what is plain."""
    if not is_plain(value):
        yield value
        for item in contents(value):
            yield from nested(item)


def snapshot(value: Any) -> Any:
    """Something that equals a later snapshot only if the containers have not changed."""
    if isinstance(value, CONTAINERS):
        return type(value), [snapshot(item) for item in contents(value)]
    if isinstance(value, Matrix):
        return value.shape, snapshot(value.entries)
    return (type(value), value) if is_plain(value) else id(value)


def _is_alike(a: Any, b: Any, depth: int = 16) -> bool:
    if a is b:
        return True
    if type(a) is not type(b) or depth == 0:
        return False
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if isinstance(a, CONTAINERS):
        return len(a) == len(b) and all(_is_alike(*pair, depth - 1) for pair in zip(contents(a), contents(b)))
    if hasattr(a, "__dict__") and not (callable(a) or is_array(a) or is_plain(a) or isinstance(a, ModuleType)):
        return _is_alike(vars(a), vars(b), depth - 1)
    return snapshot(a) == snapshot(b)


class _Call(NamedTuple):
    function: Any
    arguments: tuple[Any, ...]
    named: dict[str, Any]
    result: Any


class _Reach:
    """All that some calls can read. Each of `probes` looks at a piece of it."""

    def __init__(self) -> None:
        self.probes: list[Callable[[], Any]] = []
        self.has_arrays = False
        # What was there before the calls. It is kept alive, so that no other object takes one's id.
        self.objects: dict[int, Any] = {}
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        # Each object whose attributes may be read, with the names that have been followed.
        self._holders: list[tuple[Any, set[str]]] = []

    def add(self, call: _Call, outside: Container[int]) -> None:
        """`outside` has the ids of objects that are known not to be the kernel's own."""
        self._names.add(getattr(call.function, "__name__", ""))
        self._names.update(own for own in call.arguments if isinstance(own, str))
        # An array that is an argument has been read by the kernel, which follows it.
        roots = (call.function, *call.arguments, *call.named.values())
        pending = [(own, False) for own in roots if not isinstance(own, np.ndarray)]
        while pending:
            while pending:
                value, is_outside = pending.pop()
                pending += self._enter(value, is_outside or id(value) in outside)
            pending = [(own, True) for holder in self._holders for own in self._attributes(*holder)]

    def _probe(self, read: Callable[..., Any], *arguments: Any) -> Any:
        self.probes.append(lambda: snapshot(read(*arguments)))
        return read(*arguments)

    def _enter(self, value: Any, is_outside: bool) -> list[tuple[Any, bool]]:
        """What leads on from a value, and whether each is from outside the kernel."""
        if id(value) in self._seen or value is _MISSING or (is_plain(value) and not isinstance(value, Enum)):
            return []
        self._seen[id(value)] = value
        if is_outside:
            self.objects[id(value)] = value
        if isinstance(value, np.ndarray) and value.nbytes <= _MOST_COMPARED_BYTES:
            self.probes.append(value.tobytes)
            return []
        if is_array(value):
            self.has_arrays = True
            return []
        if isinstance(value, FunctionType):
            return [(own, True) for own in self._named_by(value)]
        if isinstance(value, ModuleType) and is_library(value.__name__) or is_ours(value):
            return []
        self._holders.append((value, set()))
        inner = contents(value) + ([value.args, value.keywords] if isinstance(value, functools.partial) else [])
        if callable(value) or isinstance(value, (property, functools.cached_property, classmethod)):
            inner += [getattr(value, name, None) for name in _WRAPPED if not isinstance(value, type)]
        return [(own, is_outside) for own in inner]

    def _named_by(self, function: FunctionType) -> Iterator[Any]:
        yield getattr(function, "__wrapped__", None)
        # Dataclasses and named tuples make methods from text.
        if is_library(function.__module__) or function.__code__.co_filename == "<string>":
            return
        codes = [function.__code__]
        for code in codes:
            codes += [own for own in code.co_consts if isinstance(own, CodeType)]
            self._names.update(code.co_names, (own for own in code.co_consts if isinstance(own, str)))
        for name in {name for code in codes for name in code.co_names} & function.__globals__.keys():
            value = function.__globals__[name]
            if not is_library(value.__name__ if isinstance(value, ModuleType) else None):
                yield self._probe(function.__globals__.get, name)
        for cell in function.__closure__ or ():
            yield self._probe(_cell_contents, cell)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            yield default if is_plain(default) else self._probe(lambda own: own, default)

    def _attributes(self, holder: Any, followed: set[str]) -> Iterator[Any]:
        is_class, is_outside = isinstance(holder, type), id(holder) in self.objects
        classes = [own for own in (holder if is_class else type(holder)).__mro__ if not is_library(own.__module__)]
        own = {} if is_class else getattr(holder, "__dict__", {})
        if is_outside and not (is_class or followed) and hasattr(holder, "__dict__"):
            self._probe(len, own)
        takes_all, newly = bool(self._names & _REFLECTION), {""}
        for namespace in (own, *map(vars, classes)):
            for name in [name for name in namespace if name not in followed]:
                value, is_special = namespace[name], name.startswith("__") and name.endswith("__")
                if is_special:
                    is_implied = name not in _CONSTRUCTORS and (takes_all or name not in _PRINTERS)
                    if not isinstance(value, (FunctionType, staticmethod)):
                        continue
                    if not (is_implied or (is_class and name in _CONSTRUCTORS)):
                        continue
                    yield value
                elif not (name in self._names or (takes_all and not callable(value))):
                    continue
                elif isinstance(value, MemberDescriptorType):
                    yield self._probe(getattr, holder, name, _MISSING) if is_outside and not is_class else None
                else:
                    yield self._probe(namespace.get, name, _MISSING) if is_outside or namespace is not own else value
                newly.add(name)
        followed |= newly


def _cell_contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


class _Watch:
    """The calls of one function. Calling it tells whether their results still hold."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.reach = _Reach()
        # A call with run-time values cannot be made again, and has not looked into arrays.
        self.can_repeat = True
        self._state: list[Any] = []

    def settle(self) -> None:
        """Takes what the calls can read, as it is now, for what they have read."""
        reach = _Reach()
        for call in self.calls:
            reach.add(call, self.reach.objects)
        self.reach, self._state = reach, [probe() for probe in reach.probes]

    def __call__(self) -> bool:
        is_unchanged = [probe() for probe in self.reach.probes] == self._state
        if is_unchanged and not (self.reach.has_arrays and self.can_repeat):
            return True
        if not (self.can_repeat and all(_is_alike(f(*given, **named), old) for f, given, named, old in self.calls)):
            return False
        if not is_unchanged:
            self.settle()
        return True


class Evaluations:
    """Those of one kernel."""

    def __init__(self, host_objects: Container[int]) -> None:
        self._host_objects = host_objects
        self._watches: dict[int, _Watch] = {}

    def run(
        self, function: Any, arguments: tuple[Any, ...], named: dict[str, Any], can_repeat: bool
    ) -> tuple[Any, list[Any]]:
        """The result, and the objects in it that the call has not made."""
        call = _Call(function, arguments, named, function(*arguments, **named))
        watch = self._watches.setdefault(id(getattr(function, "__func__", function)), _Watch())
        watch.calls.append(call)
        watch.reach.add(call, self._host_objects)
        watch.can_repeat &= can_repeat
        return call.result, [own for own in nested(call.result) if id(own) in watch.reach.objects]

    def checks(self) -> list[Callable[[], bool]]:
        """To be called when the kernel has been read."""
        watches = [own for own in self._watches.values() if own.reach.probes or own.reach.has_arrays]
        for watch in watches:
            watch.settle()
        return list(watches)

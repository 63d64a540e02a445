"""What a kernel has found on the host, as the ways that lead there. A later call follows them again.

A guard names an object by its way from an argument or a global, and not by its identity. So the code serves any simulator
that is made alike, takes the arrays that it has at each call, and keeps none of it alive.
"""

import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from operator import attrgetter, itemgetter
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .._errors import Place
from .._memory.layouts import is_array
from .._memory.structs import Structs
from .._values.matrix import Matrix
from .._values.trace import current
from .evaluations import CONTAINERS, contents, is_plain, snapshot
from .source import is_library, is_ours

# The native module's form: a kind and two details.
Matcher = tuple[str, Any, Any]
ANY: Matcher = ("any", None, None)
# The changes after which a number, or a small array's content, is passed and no longer built in.
_MOST_CHANGES = 2
# Those after which it is worth a warning that something else keeps changing.
_MANY_CHANGES = 8


class History:
    """What has changed between the readings of one kernel."""

    def __init__(self) -> None:
        self._seen: dict[Any, tuple[Any, int]] = {}
        # The numbers that the kernel has turned out to need when compiling.
        self.needed: set[Any] = set()
        # Whether it has turned out to need the shapes of the arrays that it names.
        self.needs_shapes = False

    def note(self, way: Any, value: Any) -> int:
        """Gives how often it has changed."""
        before, changes = self._seen.get(way, (value, 0))
        self._seen[way] = value, changes + (before != value)
        return self._seen[way][1]


class Guard:
    """One value. `way` is the same for it in each reading, and `label` is what messages call it."""

    def __init__(self, index: int, origin: Any, value: Any, way: Any, label: str) -> None:
        self.index, self.origin, self.value, self.way, self.label = index, origin, value, way, label
        self.matcher = ANY
        self.twin: int | None = None
        self.place: Place = current().place


def is_followed_inside(value: Any) -> bool:
    """Whether any other object of its class will do, if the attributes that are read are alike."""
    kind = type(value)
    if isinstance(value, (type, ModuleType, FunctionType)):
        return False
    is_users = not is_library(kind.__module__) and kind.__module__ != "builtins"
    return is_users or kind is SimpleNamespace or dataclasses.is_dataclass(value) or hasattr(kind, "_wavefit_in_place")


class Guards:
    def __init__(self, history: History) -> None:
        self.history = history
        self.all: list[Guard] = []
        # What else must hold: each is called before a launch.
        self.checks: list[Callable[[], bool]] = []
        # The objects that may change between launches, by their ids.
        self.host_objects: set[int] = set()
        self._of_objects: dict[int, Guard] = {}
        self._steps: dict[tuple[int, Any], Guard] = {}

    def _add(self, origin: Any, value: Any, way: Any, label: str) -> Guard:
        self.all.append(Guard(len(self.all), origin, value, way, label))
        return self.all[-1]

    def argument(self, place: int, value: Any, name: str) -> Guard:
        return self._add(place, value, place, name)

    def of(self, value: Any) -> Guard | None:
        """That of an object that has been followed."""
        return self._of_objects.get(id(value))

    def fixed(self, value: Any, label: str = "") -> Guard:
        """That of an object to which no way leads."""
        return self.of(value) or self.follow(self._add((value,), value, ("fixed", id(value)), label))

    def globals_of(self, namespace: dict[str, Any]) -> Guard:
        if (-1, id(namespace)) not in self._steps:
            self._steps[-1, id(namespace)] = self._add((namespace,), namespace, ("fixed", id(namespace)), "")
        return self._steps[-1, id(namespace)]

    def step(self, parent: Guard, name: Any, function: Callable[[Any], Any], label: str | None = None) -> Guard:
        """That of `function(parent)`. `name` tells it from the parent's other steps. So far any value will do."""
        if (parent.index, name) not in self._steps:
            origin, way = (parent.index, function), (parent.way, name)
            self._steps[parent.index, name] = self._add(origin, function(parent.value), way, label or parent.label)
        return self._steps[parent.index, name]

    def attribute(self, parent: Guard, name: str, label: str | None = None) -> Guard:
        return self.step(parent, name, attrgetter(name), label)

    def item(self, parent: Guard, key: Any, label: str | None = None) -> Guard:
        return self.step(parent, (key,), itemgetter(key), label)

    def require(self, parent: Guard, name: Any, function: Callable[[Any], Any]) -> Any:
        """Gives `function(parent)`, which must stay what it is."""
        guard = self.step(parent, name, function)
        guard.matcher = "alike", guard.value, None
        return guard.value

    def pin(self, value: Any) -> None:
        """Only this very object will do."""
        if guard := self.of(value):
            guard.matcher = "same", value, None

    def keeps_changing(self, guard: Guard, value: Any) -> bool:
        return guard.way not in self.history.needed and self.history.note((guard.way, "value"), value) >= _MOST_CHANGES

    def follow(self, guard: Guard) -> Guard:
        """Has its value, and all that is in that, stay as the reader finds it."""
        value = guard.value
        if guard.matcher is not ANY or guard.twin is not None:
            return guard
        if is_plain(value):
            guard.matcher = "alike", value, None
        elif (first := self._of_objects.setdefault(id(value), guard)) is not guard:
            guard.twin = first.index
        else:
            guard.matcher = "class", type(value), None
            self._follow_inside(guard, value)
        return guard

    def _follow_inside(self, guard: Guard, value: Any) -> None:
        if is_array(value) or isinstance(value, Structs):
            return
        if isinstance(value, Matrix):
            for name in ("shape", "entries"):
                self.follow(self.attribute(guard, name))
            return
        if not is_ours(value) or is_followed_inside(value):
            self.host_objects.add(id(value))
        if isinstance(value, (list, tuple)) and is_plain(tuple(value)):
            self.require(guard, tuple, tuple)
        elif isinstance(value, (list, tuple)):
            for place in range(self.require(guard, len, len)):
                self.follow(self.item(guard, place))
        elif type(value) in (dict, OrderedDict, defaultdict) and is_plain(tuple(value)):
            for key in self.require(guard, tuple, tuple):
                self.follow(self.item(guard, key, key if isinstance(key, str) else None))
        elif isinstance(value, (MethodType, functools.partial)):
            for name in ("__func__", "__self__") if isinstance(value, MethodType) else ("func", "args", "keywords"):
                self.follow(self.attribute(guard, name))
        elif isinstance(value, CONTAINERS):
            self.pin(value)
            before = snapshot(value)
            self.checks.append(lambda: snapshot(value) == before)
            for item in contents(value):
                self.pin(self.fixed(item).value)
        elif not is_followed_inside(value):
            self.pin(value)

    def restless(self) -> Guard | None:
        """One whose changes have made the kernel be read again and again. To be called once for each reading."""
        built_in = (own for own in self.all if own.matcher[0] in ("alike", "same") and own.label)
        changes = [
            (self.history.note(own.way, own.value if own.matcher[0] == "alike" else id(own.value)), own)
            for own in built_in
        ]
        return next((own for count, own in changes if count >= _MANY_CHANGES), None)

    def described(self) -> list[tuple[Any, Matcher, int | None]]:
        """For the native module."""
        return [(own.origin, own.matcher, own.twin) for own in self.all]

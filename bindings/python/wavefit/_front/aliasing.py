"""Lists, dicts, dataclasses and NumPy's small arrays, which Python changes in place.

A kernel keeps them in registers, so a change makes a new version, which only the name it was made through gets. A call
gives that back to the name that the caller has passed. Python would show it under every name. Reading an older version is therefore an error:

    a = b = [1, 2]
    a[0] = 5        # fine, unless `b` is read from here on
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, count
from typing import Any, NamedTuple

from .._errors import CompileError, Place
from .._values.complex import is_complex
from .._values.matrix import Matrix, build
from .._values.records import Records
from .._values.scalar import Scalar, describe
from .._values.structures import take_apart
from .._values.trace import current
from .._values.views import View


class Version(NamedTuple):
    """All versions of one object have one `identity`. It and `time` are readings of one clock."""

    value: Any
    identity: int
    time: int


class Change(NamedTuple):
    time: int
    place: Place
    callers: tuple[Place, ...]
    is_of_memory: bool = False


# The last change of each identity on a path. It is replaced and never updated, so paths can keep it.
Changes = dict[int, Change]
# A value as it is on one path.
Arrival = tuple[Any, Changes]


class _Link(NamedTuple):
    """A part of a value where paths meet, and what it is on each."""

    value: Any
    sources: dict[int, Version]
    others: set[int]
    missed: Change | None


class Aliases:
    """The versions in one kernel, and the changes on the path that is being read."""

    def __init__(self) -> None:
        self.changes: Changes = {}
        self.now = count().__next__
        self._versions: dict[int, Version] = {}
        # Each structure that has been seen, with all the versions in it.
        self._within: dict[int, tuple[Any, tuple[Version, ...]]] = {}
        # The others that each identity may be, or may share memory with.
        self._may_be: defaultdict[int, set[int]] = defaultdict(set)
        self._of_host: set[int] = set()
        self._iterators: dict[int, tuple[Any, Sequence[Any]]] = {}
        self._is_writing_back = False
        # An identity for each array that something was loaded early from, by the array's number.
        self._memory: defaultdict[int, int] = defaultdict(self.now)

    def see(self, value: Any, is_of_host: bool = False) -> tuple[Version, ...]:
        """The versions in a value. What has none yet is taken for a new object."""
        if isinstance(value, Matrix):
            return (self._versions[id(value)],) if id(value) in self._versions else ()
        if id(value) in self._within:
            return self._within[id(value)][1]
        if (
            isinstance(value, (Scalar, int, float, View, Records))
            or is_complex(value)
            or not (pieces := take_apart(value))
        ):
            return ()
        is_constant = current().inputs.is_from_host(value)
        own: tuple[Version, ...] = (
            () if isinstance(value, tuple) else (self._versions.get(id(value)) or self._add(value),)
        )
        if is_constant or is_of_host:
            self._of_host.update(version.identity for version in own)
        self._within[id(value)] = value, own
        if not is_constant:
            own += tuple(version for part in pieces[1] for version in self.see(part, is_of_host))
            self._within[id(value)] = value, own
        return own

    def _add(self, value: Any, identity: int | None = None, time: int | None = None) -> Version:
        now = self.now()
        version = Version(value, now if identity is None else identity, now if time is None else time)
        self._versions[id(value)] = version
        return version

    def _version(self, value: Any) -> Version | None:
        self.see(value)
        return self._versions.get(id(value))

    def _group(self, version: Version) -> set[int]:
        return {version.identity} | self._may_be[version.identity]

    def _join(self, identity: int, others: set[int]) -> None:
        self._may_be[identity] |= others
        for other in others:
            self._may_be[other].add(identity)

    def require_latest(self, value: Any, with_parts: bool = True) -> None:
        versions = self.see(value)
        for version in versions if self.changes else ():
            if (with_parts or version.value is value) and (change := _missed(version, self.changes)):
                raise _refusal(version, change)

    def is_latest(self, value: Any) -> bool:
        version = self._version(value)
        return not (version and _missed(version, self.changes))

    def may_change(self, value: Any) -> bool:
        """Whether it holds an object of the kernel's own that can be changed in place."""
        return any(version.identity not in self._of_host for version in self.see(value))

    def may_follow(self, old: Any, new: Any) -> bool:
        """Whether `new` may be a later version of `old`."""
        a, b = self._version(old), self._version(new)
        return bool(a and b and self._is_one(a, b))

    def is_numpys(self, value: Any) -> bool:
        """Whether it is an array of NumPy's in the plain function, where Wavefit's own vectors are values."""
        return isinstance(value, View) or (isinstance(value, Matrix) and id(value) in self._versions)

    def numpy_array(self, value: Any, base: Any = None) -> Any:
        """A vector or a matrix as a new array of NumPy's, or as a view of `base`. Anything else stays as it is."""
        if not isinstance(value, Matrix):
            return value
        new = self._add(build(value.shape, value.entries))
        if base is not None and (version := self._version(base)):
            self._join(new.identity, self._group(version))
        return new.value

    def result_of(self, value: Any, operands: Sequence[Any]) -> Any:
        """What an operator gives is NumPy's if all the vectors and matrices that it takes are."""
        kinds = {self.is_numpys(own) for own in operands if isinstance(own, (Matrix, View))}
        return self.numpy_array(value) if kinds == {True} else value

    def part_of(self, value: Any, whole: Any) -> Any:
        return self.numpy_array(value, whole) if isinstance(whole, Matrix) and self.is_numpys(whole) else value

    def loaded_early(self, value: Any, arrays: Sequence[int]) -> Any:
        """Notes that Python would read these arrays later than the kernel has, so that writing one outdates a value."""
        if version := self._version(value):
            self._join(version.identity, {self._memory[number] for number in arrays})
        return value

    def going_through(self, items: Any, sources: Sequence[Any]) -> Any:
        """Notes that these stand for an iterator, which takes each from its sources only when it is asked."""
        # All empty tuples are one object.
        self._iterators[id(items)] = items, sources if items else ()
        return items

    def require_unchanged(self, sequence: Any) -> None:
        """For each step of a loop over items that were taken at its start."""
        self.require_latest(sequence, with_parts=False)
        for source in self._iterators.get(id(sequence), ((), ()))[1]:
            self.require_unchanged(source)

    def note_write(self, array: int) -> None:
        if array in self._memory:
            change = Change(self.now(), current().place, tuple(current().callers), is_of_memory=True)
            self.changes = self.changes | dict.fromkeys(self._may_be[self._memory[array]], change)

    @contextmanager
    def changing(self, old: Any, new: Any) -> Iterator[None]:
        """Makes `new` the next version of `old`. It is to be written back to where `old` came from meanwhile."""
        trace, version = current(), self._version(old)
        if version is None:
            yield
            return
        self.require_latest(old, with_parts=False)
        group = self._group(version)
        if group & self._of_host:
            raise CompileError(
                f"{describe(old)} is from outside this function, where only the elements of arrays can be changed"
            )
        if not group.isdisjoint(self._memory.values()):
            raise CompileError("a kernel cannot write an array through its transpose; swap the indices")
        change = Change(self.now(), trace.place, tuple(trace.callers))
        self._add(new, version.identity)
        self._within.pop(id(new), None)
        before, self._is_writing_back = self._is_writing_back, True
        yield
        self._is_writing_back = before
        self.changes = self.changes | dict.fromkeys(group, change)

    def replaced(self, results: list[Any], olds: list[Any], new: Any) -> None:
        """Each result is its old item, or else `new`, by a run-time index."""
        if not self._is_writing_back:
            for result, old in zip(results, olds, strict=True):
                self.meet(result, [(old, self.changes), (new, self.changes)])
            return
        # Here `new` is a version of the very item that it replaces. No other item may be that too.
        for a, b in combinations(self.see(tuple(olds)), 2):
            if self._is_one(a, b):
                raise _refusal(a, Change(0, current().place, tuple(current().callers)))
        for result, old in zip(results, olds, strict=True):
            for link in self._links(result, [(old, self.changes), (new, self.changes)]):
                was, now = link.sources.get(0), link.sources.get(1)
                if was and now and self._is_one(was, now):
                    self._add(link.value, was.identity, was.time if link.missed else None)
                else:
                    self._make([link])

    def meet(self, value: Any, arrivals: Sequence[Arrival]) -> None:
        """The new parts of a value stand for one of several others, by the path that was taken."""
        self._make(list(self._links(value, arrivals)))

    def summary(self, value: Any, arrivals: Sequence[Arrival], start: int) -> Any:
        """All that `meet` would say of the value's own parts and of what is older than `start`."""
        links = list(self._links(value, arrivals))
        older = {id(link.value): ({own for own in link.others if own < start}, bool(link.missed)) for link in links}
        return older, {(id(a.value), id(b.value)) for a, b in self._pairs(links)}

    def _links(self, value: Any, arrivals: Sequence[Arrival]) -> Iterator[_Link]:
        if isinstance(value, (Scalar, View, Records)) or not (pieces := take_apart(value)):
            return
        if all(own is value or not take_apart(own) for own, _ in arrivals):
            return
        sources = {path: version for path, (own, _) in enumerate(arrivals) if (version := self._version(own))}
        if sources:
            missed = (_missed(version, arrivals[path][1]) for path, version in sources.items())
            others = set().union(*map(self._group, sources.values()))
            yield _Link(value, sources, others, next(filter(None, missed), None))
        if isinstance(value, Matrix):
            return
        # A path on which the value is unassigned has no parts.
        columns = [
            own[1] if (own := take_apart(source)) and own[0] == pieces[0] else [None] * len(pieces[1])
            for source, _ in arrivals
        ]
        for part, *row in zip(pieces[1], *columns, strict=True):
            yield from self._links(part, [(own, changes) for own, (_, changes) in zip(row, arrivals, strict=True)])

    def _pairs(self, links: list[_Link]) -> Iterator[tuple[_Link, _Link]]:
        """Two that were swapped on one path are still two, so each path is asked on its own."""
        for a, b in combinations(links, 2):
            if any(path in b.sources and self._is_one(own, b.sources[path]) for path, own in a.sources.items()):
                yield a, b

    def _is_one(self, a: Version, b: Version) -> bool:
        return a.identity == b.identity or a.identity in self._may_be[b.identity]

    def _make(self, links: list[_Link]) -> None:
        pairs = list(self._pairs(links))
        for link in links:
            identity = self._add(link.value).identity
            self._join(identity, link.others)
            if link.missed:
                self.changes = self.changes | {identity: link.missed._replace(time=self.now())}
        for a, b in pairs:
            self._join(self._versions[id(a.value)].identity, {self._versions[id(b.value)].identity})


def _missed(version: Version, changes: Changes) -> Change | None:
    change = changes.get(version.identity)
    return change if change and change.time > version.time else None


def _refusal(version: Version, change: Change) -> CompileError:
    if change.is_of_memory:
        return CompileError(
            f"this array is written while line {current().place.line} still needs a transpose, a generator or a `map` "
            "that reads it; make a copy with `np.array(...)` or `list(...)` first",
            change.place,
            change.callers[::-1],
        )
    return CompileError(
        f"{describe(version.value)} is changed here while another name or the caller has it too, and line "
        f"{current().place.line} needs that; change a copy and return it, or use a `wf.local` array",
        change.place,
        change.callers[::-1],
    )


def joined(every: Sequence[Changes]) -> Changes:
    """The changes on any of several paths."""
    result = every[0] if every else {}
    for changes in every[1:]:
        if changes is not result:
            result = result | {key: own for key, own in changes.items() if key not in result or own > result[key]}
    return result


def changed_since(changes: Changes, start: int) -> set[int]:
    """The objects from before a loop that it has changed, as its next iteration finds them."""
    return {identity for identity, change in changes.items() if identity < start < change.time}

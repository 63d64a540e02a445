"""Keeps readings in the cache, so that a later process need not read a kernel's Python again.

Under a key for the kernel stand the ways that its readings have followed. Following them now gives values, and their
fingerprint is the key of a reading that has found just the same. What cannot be described is not stored.
"""

import dataclasses
import functools
import io
import os
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from .. import _native
from .._memory import recording
from .._values.matrix import Matrix
from .fingerprints import Fingerprint, Undescribable
from .reading import Reading
from .source import is_library

# Each is a guard's origin and the kind of its matcher. A fixed origin is its place among a fingerprint's objects.
Ways = list[tuple[Any, str]]
# The lists of ways that a kernel keeps. Trying one takes a fraction of a millisecond.
_MOST_WAYS = 4
_NOT_STORED = ("module", "first_passed")


class Shelf:
    """The readings of one function, with some options, for some classes of arguments."""

    def __init__(self, function: FunctionType, arguments: Sequence[Any], options: Any) -> None:
        self._function, self._arguments = function, arguments
        self._options = options, recording.is_idle(), tuple(map(_kind_of, arguments))
        try:
            self.key: bytes | None = _versions() + bytes(self._start())
        except Exception:  # noqa: BLE001  Reading it will name what is wrong, if anything is.
            self.key = None

    def _start(self) -> Fingerprint:
        fingerprint = Fingerprint()
        fingerprint.add((self._function, self._options))
        return fingerprint

    def _all_ways(self) -> list[bytes]:
        found = self.key and _native.cached(self.key)
        return pickle.loads(found) if found else []

    def _follow(self, ways: Ways, is_live: bool = False) -> Fingerprint:
        """If they are live, their fixed origins are the objects themselves, and are replaced by their places."""
        fingerprint, values = self._start(), list[Any]()
        for number, (origin, kind) in enumerate(ways):
            if isinstance(origin, int):
                values.append(self._arguments[origin])
            elif len(origin) == 2:
                values.append(origin[1](values[origin[0]]))
            else:
                place = fingerprint.places[id(origin[0])] if is_live else origin[0]
                ways[number] = (place,), kind
                values.append(fingerprint.objects[place])
            if kind in ("same", "alike", "class"):
                fingerprint.add(type(values[-1]) if kind == "class" else values[-1])
            elif kind == "array":
                fingerprint.add(_kind_of(values[-1]))
        return fingerprint

    def load(self) -> Reading | None:
        """The caller must still check its guards, which know more of arrays."""
        for ways in self._all_ways():
            try:
                fingerprint = self._follow(pickle.loads(ways))
            except Exception:  # noqa: BLE001, S112  A way may lead nowhere now.
                continue
            if found := _native.cached(_versions() + ways + bytes(fingerprint)):
                unpickler = pickle.Unpickler(io.BytesIO(found))
                unpickler.persistent_load = fingerprint.objects.__getitem__  # type: ignore[assignment]
                fields = unpickler.load()
                return Reading(fields["blueprint"].build(), **fields)
        return None

    def store(self, reading: Reading) -> None:
        if not (self.key and reading.is_portable):
            return
        ways: Ways = [(origin, matcher[0]) for origin, matcher, _ in reading.guards]
        fields = {
            own.name: getattr(reading, own.name) for own in dataclasses.fields(reading) if own.name not in _NOT_STORED
        }
        # The other checks watch calls, which are pure.
        fields["checks"] = [own for own in reading.checks if own is recording.is_idle]
        try:
            fingerprint = self._follow(ways, is_live=True)
            own, whole = _pickled(ways, {}), _pickled(fields, fingerprint.places)
        except Exception:  # noqa: BLE001  So much as a local class in a result is enough.
            return
        _native.cache(_versions() + own + bytes(fingerprint), whole)
        others = [other for other in self._all_ways() if other != own]
        _native.cache(self.key, pickle.dumps([own, *others][:_MOST_WAYS]))


def _kind_of(value: Any) -> Any:
    """Enough to keep most readings for other arguments apart, and the classes that matchers name."""
    if isinstance(value, (tuple, list, Matrix)):
        return type(value), *dict.fromkeys(map(_kind_of, value))
    if isinstance(value, (np.ndarray, _native.Buffer)):
        return value.dtype, len(value.shape), getattr(value, "_element_shape", ())  # type: ignore[union-attr]
    return type(value)


class _Pickler(pickle.Pickler):
    """Gives the objects of a fingerprint by their places. It never names the user's, which loading would import."""

    places: dict[int, int]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (type, FunctionType)) and not is_library(value.__module__):
            raise Undescribable
        return NotImplemented

    def persistent_id(self, value: Any) -> int | None:
        return self.places.get(id(value))


def _pickled(value: Any, places: dict[int, int]) -> bytes:
    pickler = _Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.places = places
    pickler.dump(value)
    return stream.getvalue()


@functools.cache
def _versions() -> bytes:
    """Python's, NumPy's, and the package's, whose files may have been edited."""
    stamps = []
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        stamps += [(name, os.stat(os.path.join(folder, name)).st_mtime_ns) for name in sorted(names)]
    return ascii((sys.version, sys.flags.optimize, np.__version__, _native.VERSION, stamps)).encode()

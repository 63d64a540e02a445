"""Notices writes that a tape did not see, by checksums that stay on the device until the gradients are asked for."""

from collections.abc import Iterable

import numpy as np

from ... import _errors
from ..._memory.strided import Strided
from . import memory
from .memory import Place

_SLOTS = 1024


class Seals:
    def __init__(self) -> None:
        self._tables: list[Strided] = []
        self._used = 0
        # The slot of each sealed place's checksum.
        self.sealed: dict[Place, int] = {}
        self._comparisons: list[tuple[int, int, Place, _errors.Place]] = []

    def _sum(self, place: Place) -> int:
        array, slot = place.array, self._used
        if slot % _SLOTS == 0:
            self._tables.append(memory.zero_words(_SLOTS, array.device))
        kernel = memory.summer(array._type_name, array.ndim)
        kernel.launch(array.device._current_stream(), [array, self._tables[-1], slot % _SLOTS])
        self._used += 1
        return slot

    def seal(self, places: Iterable[Place]) -> None:
        self.sealed.update((place, self._sum(place)) for place in places)

    def compare(self, places: Iterable[Place], at: _errors.Place) -> None:
        """Has `check` fail if one of these has changed since it was sealed."""
        self._comparisons += [(self.sealed[place], self._sum(place), place, at) for place in places]

    def check(self) -> None:
        sums = np.ravel([table._read(np.uint64) for table in self._tables])
        for before, after, place, at in self._comparisons:
            if sums[before] != sums[after]:
                what = f"an array of {place.array.dtype} in the shape {place.array.shape}"
                raise _errors.ArgumentError(f"before this line, {what} was written where its tape could not see", at)

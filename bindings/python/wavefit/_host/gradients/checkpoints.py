"""Saves what steps overwrite, and gives each step's state back from the last to the first.

A segment is a run of steps with copies of places that they write, from before they do. While the copies fit, each step is
a segment, and copies only what a reverse kernel may need. Past that, segments copy all that they write, neighbours merge,
and the way back runs steps again, with checkpoints placed as in Griewank's binomial scheme.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from ... import _native
from ..._memory.strided import Strided
from . import memory
from .memory import Place
from .steps import Step


class _Segment:
    def __init__(self, start: int, end: int, written: Iterable[Place]) -> None:
        self.start, self.end = start, end
        self.copies: dict[Place, Strided] = {place: memory.copied(place.array) for place in dict.fromkeys(written)}
        self.bytes = sum(place.bytes for place in self.copies)

    def absorb(self, later: "_Segment") -> None:
        self.end = later.end
        for place, copy in later.copies.items():
            if place not in self.copies:
                self.copies[place] = copy
                self.bytes += place.bytes

    def restore(self, stand_ins: dict[Place, Strided]) -> None:
        # Where places overlap, the earliest copy must win.
        for place, copy in reversed(self.copies.items()):
            if place in stand_ins:
                stand_ins[place] = copy
            else:
                memory.copy(copy, place.array)


class Checkpoints:
    """Their copies take at most `budget` bytes, unless one copy of every place that is written is more."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._segments: list[_Segment] = []
        # Each written place as it first was, for as long as the segments alone could not run steps again.
        self._origin: _Segment | None = _Segment(0, 0, ())
        # The places whose present contents are needed, and not yet saved.
        self._needed: set[Place] = set()
        # The steps that a segment may have.
        self._length = 1
        self._bytes = 0
        self.most_bytes = 0

    def save(self, number: int, step: Step) -> None:
        """To be called before each step, with its number."""
        if self._origin and not self._save_what_is_needed(self._origin, number, step):
            self.keep_only_the_start(max(number, 1))
        if not self._origin:
            self._save_all(number, step)

    def _save_what_is_needed(self, origin: _Segment, number: int, step: Step) -> bool:
        """Unless that would be too much."""
        self._needed.update(() if step.is_paused else step.launch.needed)
        written = dict.fromkeys(step.written)
        needed = [own for own in written if own in self._needed or any(map(own.meets, self._needed))]
        new = [own for own in written if own in needed or own not in origin.copies]
        if self._bytes + sum(place.bytes for place in new) > self._budget:
            return False
        self._push(segment := _Segment(number, number + 1, new))
        origin.absorb(segment)
        segment.copies = {place: segment.copies[place] for place in needed}
        self._needed = {own for own in self._needed if not any(saved.covers(own) for saved in needed)}
        return True

    def keep_only_the_start(self, length: int) -> None:
        """From now on a segment may have so many steps."""
        if self._origin:
            self._segments, self._origin = [self._origin] * bool(self._origin.end), None
        self._length = length
        self._merge()

    def _save_all(self, number: int, step: Step) -> None:
        while True:
            last = self._segments[-1] if self._segments and self._segments[-1].start + self._length > number else None
            new = [place for place in dict.fromkeys(step.written) if not last or place not in last.copies]
            # The other half is for the way back.
            if self._bytes + sum(place.bytes for place in new) <= self._budget // 2 or self._length > number:
                break
            self._length *= 2
            self._merge()
        self._push(_Segment(number, number + 1, new))
        if last:
            last.absorb(self._segments.pop())

    def _merge(self) -> None:
        merged: list[_Segment] = []
        for segment in self._segments:
            if merged and segment.start < merged[-1].start + self._length:
                merged[-1].absorb(segment)
            else:
                merged.append(segment)
        self._segments, self._bytes = merged, sum(segment.bytes for segment in merged)

    def _push(self, segment: _Segment) -> None:
        self._segments.append(segment)
        self._bytes += segment.bytes
        self.most_bytes = max(self.most_bytes, self._bytes)

    def can_stand_in(self) -> bool:
        """Whether a copy may take its place's part on the way back, as no step has to run again."""
        return self._origin is not None

    def copies(self) -> list[tuple[Place, Strided]]:
        """The way back changes no other places than theirs."""
        return [pair for segment in self._segments for pair in segment.copies.items()]

    def run_again(self, steps: Sequence[Step], stream: _native.Stream) -> "Checkpoints":
        """Goes back to the start, and gives the checkpoints of another run of all steps."""
        while self._segments:
            self._segments.pop().restore({})
        new = Checkpoints(self._budget)
        new.most_bytes = self.most_bytes
        for number, step in enumerate(steps):
            new.save(number, step)
            step.run_again(stream)
        return new

    def unwind(self, steps: Sequence[Step], first: int, stream: _native.Stream, visit: Callable[[int], None], stand_ins: dict[Place, Strided]) -> None:
        """Calls `visit` with the number of each step back to `first`, while what it needs is as it was before that step.

        The places that are keys of `stand_ins` are left alone, and that gives their copies.
        """
        is_at_start = False
        while self._segments and self._segments[-1].end > first:
            top = self._segments[-1]
            if not is_at_start:
                top.restore(stand_ins)
            free = max(self._budget - self._bytes, 0) // top.bytes if top.bytes else len(steps)
            middle = top.start + _advance(top.end - 1 - top.start, free)
            for step in steps[top.start : middle]:
                step.run_again(stream)
            end, top.end = top.end, middle
            is_at_start = middle < end - 1
            if is_at_start:
                self._push(_Segment(middle, end, (place for step in steps[middle:end] for place in step.written)))
                continue
            visit(middle)
            if middle == top.start:
                self._bytes -= self._segments.pop().bytes


def _advance(distance: int, free: int) -> int:
    """How far to go toward the last step before the next checkpoint."""
    if free == 0 or distance == 0:
        return distance
    runs = 1
    while math.comb(free + runs, runs) <= distance:
        runs += 1
    return max(distance * runs // (free + runs), 1)

"""What a tape does to whole arrays: tell them apart, copy them, sum their bits, and give them adjoints."""

import bisect
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence

from ... import _native
from ..._dtypes import DType, u64
from ..._memory.devices import Device
from ..._memory.strided import Strided, span

Key = tuple[int, str, tuple[int, ...], tuple[int, ...]]
# An adjoint starts at the same place within this many bytes as its array, so that it is as well aligned.
_ALIGNMENT = 16


class Place:
    """A view of memory. Two are the same elements if they have one key."""

    def __init__(self, array: Strided, key: Key) -> None:
        self.array, self.key, size = array, key, array.dtype.itemsize
        self.span = span(array.address, array.shape, [stride * size for stride in array.strides], size)
        self.bytes = array.size * size
        self.is_float = array.dtype.is_float
        # A struct is passed as its bytes.
        self.may_hold_floats = self.is_float or array._type_name == "u8"

    def meets(self, other: "Place") -> bool:
        return self.span.start < other.span.stop and other.span.start < self.span.stop and not self.is_apart(other)

    def covers(self, other: "Place") -> bool:
        is_within = self.span.start <= other.span.start and other.span.stop <= self.span.stop
        return other is self or (is_within and self.bytes == len(self.span) and self.is_apart(self))

    def is_apart(self, other: "Place") -> bool:
        """From itself, if no two indices name one element."""
        return _native.overlap(self.array, other.array) == ("same" if other is self else "apart")


def are_apart(places: Sequence[Place], changed: Collection[Place]) -> bool:
    """Whether none of `changed` overlaps itself, or another argument among `places`."""
    return all(own.is_apart(own) for own in changed) and not any(
        a is b or a.meets(b) for a, b in itertools.combinations(places, 2) if a in changed or b in changed
    )


def key_of(array: _native.Buffer) -> Key:
    return array.address, array._type_name, array.shape, array.strides


def compiled(text: str) -> _native.Launcher:
    module = _native.Module.parse("<tape>", text, [])
    return _native.Launcher(_native.Program(module, module.kernels()[0], [], {}, {}))


def _for_each(rank: int, body: str) -> tuple[str, str]:
    """The dimensions of an array, and a statement for each index, which stands for `@` in it."""
    dims, indices = (", ".join(f"{letter}{axis}" for axis in range(rank)) for letter in "ni")
    body, ranges = body.replace("@", indices), ", ".join(f"0..n{axis}" for axis in range(rank))
    return (f"; {dims}", f"parallel for ({indices}) in ({ranges}) {{ {body} }}") if rank else ("", body)


@functools.cache
def copier(dtype: str, rank: int) -> _native.Launcher:
    dims, loop = _for_each(rank, "to[@] = source[@];")
    return compiled(f"kernel copy(source: [{dtype}{dims}], to: mut [{dtype}{dims}]) {{ {loop} }}")


@functools.cache
def summer(dtype: str, rank: int) -> _native.Launcher:
    """Its sum changes if an element does, or if two change places, but for one chance in 2^64."""
    number = functools.reduce(lambda text, axis: f"({text}) * n{axis} + i{axis}", range(rank), "0")
    bits = "to_bits(x[@])" if dtype[0] == "f" or dtype == "bf16" else "x[@]"
    body = f"""let a = (({bits} as u64) + (({number}) as u64) * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
        let b = (a ^ (a >> 31)) * 0x94d049bb133111eb;
        atomic_add(sums[slot], b ^ (b >> 29));"""
    dims, loop = _for_each(rank, body)
    return compiled(f"kernel checksum(x: [{dtype}{dims}], sums: mut [u64; slots], slot: i64) {{ {loop} }}")


def copy(source: Strided, to: Strided) -> None:
    copier(source._type_name, source.ndim).launch(source.device._current_stream(), [source, to])


def scratch(shape: Sequence[int], dtype: DType, device: Device) -> Strided:
    """From the device's pool, since allocating takes longer than copying. Only the current stream may use it last."""
    return Strided(_native.Buffer._temporary(device._native, device._current_stream(), dtype.name, shape))


def zero_words(count: int, device: Device) -> Strided:
    _clearer().launch(device._current_stream(), [words := scratch([count], u64, device)])
    return words


@functools.cache
def _clearer() -> _native.Launcher:
    return compiled("kernel clear(words: mut [u64; n]) { parallel for i in 0..n { words[i] = 0; } }")


def copied(source: Strided) -> Strided:
    copy(source, to := scratch(source.shape, source.dtype, source.device))
    return to


class Blocks:
    """The stretches of memory that some places cover. Places in two of them cannot overlap."""

    def __init__(self, places: Iterable[Place], device: Device) -> None:
        self._device = device
        self._starts: list[int] = []
        self._stops: list[int] = []
        # The blocks that have several places.
        self._shared: set[int] = set()
        self._adjoints: dict[int, Strided] = {}
        self._views: dict[Place, Strided] = {}
        for own in sorted((place.span for place in places if place.span), key=lambda own: own.start):
            if self._stops and own.start < self._stops[-1]:
                self._shared.add(len(self._stops) - 1)
                self._stops[-1] = max(self._stops[-1], own.stop)
            else:
                self._starts.append(own.start)
                self._stops.append(own.stop)

    def of(self, place: Place) -> int:
        """The number of its block. All empty places have -1."""
        return bisect.bisect_right(self._starts, place.span.start) - 1 if place.span else -1

    def is_alone(self, place: Place) -> bool:
        """Whether each of its bytes has no other name."""
        return self.of(place) not in self._shared and place.is_apart(place)

    def adjoint(self, place: Place) -> Strided:
        """It starts as zeros, and overlaps those of other places just as the places do."""
        if place not in self._views:
            self._views[place] = self._new_adjoint(place.array, self.of(place))
        return self._views[place]

    def _new_adjoint(self, array: Strided, block: int) -> Strided:
        if block < 0:
            return Strided._new(array.shape, array.dtype, self._device)
        start = self._starts[block] - self._starts[block] % _ALIGNMENT
        if block not in self._adjoints:
            length = -((start - self._stops[block]) // _ALIGNMENT) * _ALIGNMENT
            self._adjoints[block] = zero_words(length // u64.itemsize, self._device)
        typed = self._adjoints[block].view(array.dtype)
        return Strided(typed._view((array.address - start) // array.dtype.itemsize, array.shape, array.strides))

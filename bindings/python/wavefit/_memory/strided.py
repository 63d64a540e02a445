"""An array's memory on a device, and its views."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._dtypes import DType, as_dtype
from .._native import Buffer
from . import devices, recording
from .devices import Device

if TYPE_CHECKING:
    from typing_extensions import Self


class Strided(Buffer):
    """The base of `wf.Array`, with what needs no kernel."""

    @classmethod
    def _new(
        cls, shape: Sequence[int], dtype: DType, device: Device, zeroed: bool = False, element_rank: int = 0
    ) -> "Self":
        return cls(Buffer._allocate(device._native, dtype.name, shape, zeroed), element_rank)

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return as_dtype(self._type_name)

    @property
    def device(self) -> Device:
        """Where it is."""
        return devices.device(self._home.device_id)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def _wait(self) -> None:
        if not self.device._has_host_memory:
            for event in self.device._events_so_far():
                event.synchronize()

    def _read(self, dtype: Any) -> Any:
        """A copy on the host, once the launches so far have ended. NumPy's type must be as wide as its own."""
        recording.note_read(self)
        self._wait()
        host = np.empty(self.shape, dtype)
        self._read_into(host)
        return host

    def _viewed(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> "Self":
        """A view, whose elements are still vectors or matrices if it leaves their axes as they are."""
        rank = len(self._element_shape)
        keeps = 0 < rank <= len(shape) and (tuple(shape[-rank:]), tuple(strides[-rank:])) == (
            self.shape[-rank:],
            self.strides[-rank:],
        )
        return type(self)(self._view(offset, shape, strides), rank * keeps)

    def _part(self, index: Any) -> tuple["Self", bool]:
        items = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(item is not None and item is not Ellipsis for item in items)
        place = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
        has_ellipsis = place < len(items)
        items[place : place + 1] = [slice(None)] * spare
        if spare < 0:
            raise IndexError(f"too many indices for an array of {self.ndim} axes")
        offset, shape, strides, axes = 0, [], [], zip(self.shape, self.strides, strict=True)
        for item in items:
            length, stride = (1, 0) if item is None else next(axes)
            if item is None or isinstance(item, slice):
                chosen = range(length)[item or slice(None)]
                offset += chosen.start * stride
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
            elif isinstance(item, (int, np.integer)) and not isinstance(item, bool):
                if not -length <= item < length:
                    raise IndexError(f"index {item} is out of bounds for an axis of length {length}")
                offset += int(item) % length * stride
            else:
                raise IndexError("a device array takes integers, slices, `None` and `...` as indices")
        return self._viewed(offset, shape, strides), not (shape or has_ellipsis)

    def view(self, dtype: Any) -> "Self":
        """Its bytes as another type, as in NumPy: the last axis must have no gaps, and changes its length."""
        return type(self)(self._reinterpret(as_dtype(dtype).name))

    def _is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return self.size == 0 or all(length == 1 or own == dense for length, own, dense in steps)


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def span(address: int, shape: Sequence[int], byte_strides: Sequence[int], itemsize: int) -> range:
    """The addresses from an array's lowest byte to its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, byte_strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(address + low, address + high + itemsize) if all(shape) else range(0)

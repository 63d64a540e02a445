"""Brings the arrays of one launch to its device, and the results back."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._dtypes import as_dtype, u8
from .._errors import ArgumentError
from .._native import Buffer, overlap
from . import devices, dlpack
from .devices import Device
from .layouts import is_array, native_array
from .strided import Strided, span

# A copy starts at the same place within this many bytes as its original, so that it is as well aligned.
_ALIGNMENT = 16


def is_foreign(value: Any) -> bool:
    return is_array(value) and not isinstance(value, (np.ndarray, Buffer))


def adopted(value: Any) -> Any:
    """Another library's array as one of ours, or as NumPy's if it is in the host's memory and so can be copied."""
    if not is_foreign(value):
        return value
    own = native_array(value)
    return np.asarray(_HostMemory(own)) if own.device._has_host_memory and own.dtype.numpy else own


class _HostMemory:
    """Shows NumPy an array's memory. Before 2.1, NumPy's own import by DLPack is read-only."""

    def __init__(self, owner: Strided) -> None:
        self.owner, size = owner, owner.dtype.itemsize
        self.__array_interface__ = {
            "version": 3,
            "shape": owner.shape,
            "typestr": np.dtype(owner.dtype.numpy).str,
            "data": (owner.address or _ALIGNMENT, not owner.writable),
            "strides": tuple(stride * size for stride in owner.strides),
        }


def device_for(values: Sequence[Any], names: Sequence[str]) -> Device:
    """That of the `with`, or else that of the device arrays, or else the default one."""
    found = devices.device() if devices.chosen.get() else None
    reason = "the `with` around the call has chosen"
    for value, name in zip(values, names, strict=True):
        if isinstance(value, Strided):
            if found is None:
                found, reason = value.device, f"{name} is on"
            elif value.device is not found:
                raise ArgumentError(
                    f"{name} is on {value.device.id}, but {reason} {found.id}; copy it with `wf.array(..., device=...)`"
                )
    return found or devices.device()


class Staged:
    """`values`, with each NumPy array replaced by one on the device."""

    def __init__(self, device: Device, values: Sequence[Any], written: Sequence[bool], names: Sequence[str]) -> None:
        self.values = list(values)

        hosts = {place: own for place, own in enumerate(values) if isinstance(own, np.ndarray) and names[place]}
        copied: list[tuple[range, int]] = []
        self._results: list[tuple[Any, int]] = []
        for place, host in hosts.items():
            if written[place] and not host.flags.writeable:
                raise ArgumentError(f"the kernel writes {names[place]}, which is read-only")
            if own := Buffer._borrow_host(device._native, host):
                self.values[place] = Strided(own)
                continue
            if written[place]:
                self._results.append((host, place))
            if _is_regular(host):
                copied.append((span(host.ctypes.data, host.shape, host.strides, host.itemsize), place))
                continue
            # Such an array can only be copied on its own.
            for other, array in hosts.items():
                if (written[place] or written[other]) and _is_entangled(host, array):
                    raise ArgumentError(
                        f"{names[place]} is unaligned or byte-swapped, and shares memory that the kernel writes; copy it"
                    )
            twin = next(other for other, array in hosts.items() if _is_twin(host, array))
            self.values[place] = _uploaded(host, device) if twin == place else self.values[twin]
        for group in _overlapping(copied):
            self._upload(device, group)

    def _upload(self, device: Device, group: list[tuple[range, int]]) -> None:
        hosts = [self.values[place] for _, place in group]
        if len(group) == 1 and not _overlaps_itself(hosts[0]):
            self.values[group[0][1]] = _uploaded(hosts[0], device)
            return
        # Elements in one memory must stay so.
        start, stop = group[0][0].start, max(own.stop for own, _ in group)
        lead = start % _ALIGNMENT
        whole = Strided._new([lead + stop - start], u8, device)
        whole._part(slice(lead, None))[0]._write(
            np.ctypeslib.as_array((ctypes.c_uint8 * (stop - start)).from_address(start))
        )
        for host, (_, place) in zip(hosts, group, strict=True):
            strides = [stride // host.itemsize for stride in host.strides]
            offset = lead + host.ctypes.data - start
            typed = whole._part(slice(len(whole) - len(whole) % host.itemsize))[0].view(host.dtype)
            self.values[place] = Strided(typed._view(offset // host.itemsize, host.shape, strides))

    def copy_back(self) -> None:
        for host, place in self._results:
            host[_once(host)] = self.values[place]._part(_once(host))[0]._read(host.dtype.newbyteorder("="))


def _once(host: Any) -> tuple[Any, ...]:
    """The index that takes each broadcast axis once."""
    return *(slice(None if stride else 1) for stride in host.strides), ...


def _uploaded(host: Any, device: Device) -> Strided:
    """A copy without gaps, in which a broadcast axis is still one."""
    once = host[_once(host)]
    own = Strided._new(once.shape, as_dtype(host.dtype), device)
    own._write(np.asarray(once, host.dtype.newbyteorder("="), order="C"))
    strides = [dense if stride else 0 for dense, stride in zip(own.strides, host.strides, strict=True)]
    return own if once.shape == host.shape else Strided(own._view(0, host.shape, strides))


def _overlaps_itself(host: Any) -> bool:
    """Other than by a broadcast, as a sliding window does."""
    once = host[_once(host)]
    return overlap(once, once) == "partly"


def _is_twin(a: Any, b: Any) -> bool:
    return (a.ctypes.data, a.dtype, a.shape, a.strides) == (b.ctypes.data, b.dtype, b.shape, b.strides)


def _is_entangled(a: Any, b: Any) -> bool:
    return _overlaps_itself(a) if _is_twin(a, b) else np.shares_memory(a, b)


def _is_regular(host: Any) -> bool:
    return host.dtype.isnative and host.flags.aligned and all(stride % host.itemsize == 0 for stride in host.strides)


def _overlapping(spans: list[tuple[range, int]]) -> list[list[tuple[range, int]]]:
    groups: list[list[tuple[range, int]]] = []
    end = 0
    for own, place in sorted(spans, key=lambda pair: pair[0].start):
        if not groups or own.start >= end:
            groups.append([])
        groups[-1].append((own, place))
        end = max(end, own.stop)
    return groups


def hand_back(originals: Sequence[Any], device: Device) -> None:
    """Lets other libraries go on with their arrays, after the launch."""
    if not device._has_host_memory:
        lent = {type(own): own for own in originals if is_foreign(own) and dlpack.device_of(own) is device}
        for tensor in lent.values():
            dlpack.hand_back(tensor, device, device._current_stream())

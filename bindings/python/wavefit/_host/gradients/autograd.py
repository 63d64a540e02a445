"""A kernel as an operation of PyTorch's autograd. PyTorch is found once a tensor shows that it has been imported."""

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ... import _native
from ..._errors import ArgumentError
from ..._memory import devices, dlpack, recording, staging
from ..._memory.strided import Strided
from ..arrays import from_dlpack
from . import memory
from .memory import Place
from .steps import KernelLaunch, caller


def _place(array: Any) -> Place:
    own = Strided(array if isinstance(array, _native.Buffer) else from_dlpack(array))
    return Place(own, memory.key_of(own))


class _Call:
    """Records one launch, and keeps what its reverse needs. `tensors` are those among the arguments."""

    def __init__(self, tensors: Sequence[Any], wanted: Sequence[bool]) -> None:
        self._keys, self._wanted = [_place(own).key for own in tensors], wanted
        if len(set(self._keys)) < len(self._keys):
            raise ArgumentError("two different tensors are the same elements; pass one of them twice", caller())
        # The numbers of the tensors that it writes, and of those that must stay as they are until its reverse.
        self.written: list[int] = []
        self.relied_on: list[int] = []

    def _number(self, place: Place) -> int | None:
        return self._keys.index(place.key) if place.key in self._keys else None

    def launch(self, kernel: _native.Launcher, device: str, arguments: Sequence[Any]) -> list[Any]:
        arrays = [_place(own) if isinstance(own, (_native.Buffer, np.ndarray)) else None for own in arguments]
        launch = KernelLaunch(kernel, arrays)
        if kernel.returns_floats:
            raise ArgumentError(f"no gradient can follow the result of `{kernel.name}`; write it to a tensor", caller())
        if not memory.are_apart(launch.places, launch.written):
            raise ArgumentError(f"an array that `{kernel.name}` writes overlaps itself or another", caller())
        given = [place.array if place else own for place, own in zip(arrays, arguments, strict=True)]
        self._values = list(given)
        self.written = sorted(number for own in launch.written if (number := self._number(own)) is not None)
        if not {*range(len(self._keys))} <= {*map(self._number, launch.places)}:
            raise ArgumentError(
                f"`{kernel.name}` takes a tensor as a constant or in parts, and not as an array", caller()
            )
        if any(self._wanted):
            self._prepare_reverse(launch)
        stream = devices.device(device)._current_stream()
        return (launch.kernel if any(self._wanted) else kernel).launch(stream, given, True)

    def _prepare_reverse(self, launch: KernelLaunch) -> None:
        wanted = {key for key, is_wanted in zip(self._keys, self._wanted, strict=True) if is_wanted}
        varied = [own for own in launch.places if own.may_hold_floats and (own.key in wanted or own in launch.written)]
        self._reversal = launch.reversal(tuple(varied))
        for place in self._reversal.needed:
            number, array = self._number(place), place.array
            if number is None or place in launch.written:
                # Autograd would not notice a change to any other array.
                copy = Strided._new(array.shape, array.dtype, array.device)
                memory.copy(array, copy)
                self._values[launch.arrays.index(place)] = copy
            else:
                self.relied_on.append(number)

    def copy(self, source: Any, to: Any) -> None:
        memory.copy(source, to)

    def algorithm(self, name: str, run: Callable[..., None], arguments: Sequence[Any]) -> None:
        raise ArgumentError(f"`wf.{name}` cannot run while a kernel is an operation of autograd's", caller())

    def note_read(self, array: Any) -> None:
        pass

    def reverse(self, torch: Any, seeds: Sequence[Any], places: Sequence[Any]) -> list[Any]:
        """`seeds` has the gradient by each written tensor, and `places` each tensor's type and device."""
        given, gradients = dict(zip(self.written, seeds, strict=True)), [None] * len(self._keys)
        adjoints, lent = [], []
        for place in self._reversal.places:
            array, number = place.array, self._number(place)
            if number is None:
                adjoints.append(Strided._new(array.shape, array.dtype, array.device, zeroed=True))
                continue
            if number in given:
                # The reverse kernel overwrites it, and autograd may have other uses for it.
                lent.append((number, given[number].clone(memory_format=torch.contiguous_format)))
            else:
                lent.append((number, torch.zeros(array.shape, **places[number])))
            adjoints.append(_place(lent[-1][1]).array)
        device = self._reversal.places[0].array.device
        self._reversal.kernel.launch(device._current_stream(), [*self._values, *adjoints])
        staging.hand_back([own for _, own in lent], device)
        for number, own in lent:
            gradients[number] = own if gradients[number] is None else gradients[number] + own
        return gradients


@functools.cache
def _function(torch: Any) -> Any:
    def forward(context: Any, launch: Callable[[], None], *tensors: Any) -> Any:
        context.call = call = _Call(tensors, context.needs_input_grad[1:])
        token = recording.recorder.set(call)
        _native.count_recorders(1)
        try:
            launch()
        finally:
            _native.count_recorders(-1)
            recording.recorder.reset(token)
        written = [tensors[number] for number in call.written]
        context.places = [{"dtype": own.dtype, "device": own.device} for own in tensors]
        context.save_for_backward(*(tensors[number] for number in call.relied_on))
        context.mark_dirty(*written)
        return tuple(written)

    def backward(context: Any, *seeds: Any) -> Any:
        # Asking for them has autograd check that they have not changed.
        _ = context.saved_tensors
        return None, *context.call.reverse(torch, seeds, context.places)

    once = torch.autograd.function.once_differentiable
    methods = {"forward": staticmethod(forward), "backward": staticmethod(once(backward))}
    return type("Kernel", (torch.autograd.Function,), methods)


def autograd(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel as an in-place operation that PyTorch can differentiate. It runs in the tensors' own memory.

    A call takes the kernel's arguments, and gives the tensor that it writes, or a tuple of those.
    """
    if not isinstance(getattr(kernel, "__func__", kernel), _native.Dispatcher):
        raise ArgumentError(f"`wf.autograd` takes a kernel, not {kernel!r}")

    @functools.wraps(kernel, updated=())
    def operation(*arguments: Any, **named: Any) -> Any:
        torch = sys.modules.get("torch")
        given = {id(own): own for own in (*arguments, *named.values()) if torch and isinstance(own, torch.Tensor)}
        if not given or not recording.is_idle():
            raise ArgumentError("an operation of autograd's takes at least one tensor, and stands outside any tape")
        tensors = list(given.values())
        with nullcontext() if devices.chosen.get() else dlpack.device_of(tensors[0]):
            written = _function(torch).apply(lambda: kernel(*arguments, **named), *tensors)
        return written[0] if len(written) == 1 else written

    return operation

"""DLPack's devices and streams. The native module handles its capsules."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import _native
from .devices import Device, device

_CPU, _CUDA, _ROCM = 1, 2, 10
# Pinned memory, of the kinds 3 and 11, is the host's. Managed memory, of the kind 13, is a GPU's.
_KINDS = {_CPU: "cpu", 3: "cpu", 11: "cpu", _CUDA: "cuda", 13: "cuda", _ROCM: "hip"}
_NO_ORDERING = -1


def device_of(tensor: Any) -> Device:
    kind, index = tensor.__dlpack_device__()
    if kind not in _KINDS:
        raise BufferError(f"Wavefit has no device of DLPack's kind {int(kind)}")
    return device("cpu" if _KINDS[kind] == "cpu" else f"{_KINDS[kind]}:{index}")


def identify(own: Device) -> tuple[int, int]:
    kind, _, index = own.id.partition(":")
    if kind == "emu":
        raise BufferError("an emulator's memory cannot be shared; copy the array with `.numpy()`")
    return {"cpu": _CPU, "cuda": _CUDA, "hip": _ROCM}[kind], int(index or 0)


def _libraries(tensor: Any) -> set[str]:
    return {base.__module__.partition(".")[0] for base in type(tensor).__mro__}


def _on_its_gpu(tensor: Any) -> AbstractContextManager[object]:
    """PyTorch lends only a tensor of its current GPU, and CuPy orders the consumer after its current GPU's stream."""
    libraries = _libraries(tensor)
    if "torch" in libraries:
        return sys.modules["torch"].cuda.device(tensor.device)
    return tensor.device if "cupy" in libraries else nullcontext()


def take(tensor: Any) -> _native.Buffer:
    """Its memory, ready for the work that is given to the current stream from now on."""
    own = device_of(tensor)
    handle: int | None = None if own._has_host_memory else own._current_stream().raw
    if handle == 0 and own.id.startswith("cuda"):
        handle = 1  # DLPack's number for CUDA's legacy default stream.
    # A kernel is no operation of autograd's, which otherwise refuses to lend a parameter.
    tensor = tensor.detach() if getattr(tensor, "requires_grad", False) else tensor
    with nullcontext() if own._has_host_memory else _on_its_gpu(tensor):
        try:
            capsule = tensor.__dlpack__(stream=handle, max_version=(1, 1))
        except TypeError:
            capsule = tensor.__dlpack__(stream=handle)
    return _native.Buffer._from_capsule(own._native, capsule)


def make_ready(own: Device, handle: int | None) -> None:
    """Makes a consumer's stream wait for the work so far."""
    if own._has_host_memory or handle == _NO_ORDERING:
        return
    consumer = own._native.borrow(handle or 0)
    for event in own._events_so_far():
        consumer.wait(event)


def hand_back(tensor: Any, own: Device, stream: _native.Stream) -> None:
    """Makes the library of a tensor wait for a launch on it. DLPack orders only the other direction."""
    libraries = _libraries(tensor)
    if "torch" in libraries:
        handle = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream
    elif "cupy" in libraries:
        with tensor.device:
            handle = sys.modules["cupy"].cuda.get_current_stream().ptr
    else:
        return stream.synchronize()
    return None if handle == stream.raw else own._native.borrow(handle).wait(stream.record())

"""Other libraries' memory on AMD GPUs. No ROCm build of PyTorch or CuPy is at hand, so small classes play them."""

import ctypes
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import wavefit as wf


@pytest.fixture
def hip(gpu):
    if not gpu.id.startswith("hip"):
        pytest.skip("the GPU is not AMD's")
    mapped = Path("/proc/self/maps").read_text().split()
    return ctypes.CDLL(next(file for file in mapped if "libamdhip64" in file))


@wf.kernel
def add_up(total, count: int):
    for _ in wf.parallel(count):
        total[0] += 1


class Lender:
    """Lends an array of ours as a stranger's, or other memory of its size, as ROCm's plain kind of tensor."""

    def __init__(self, array, address=None):
        self.array, self.address = array, address

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__(stream=stream)
        if self.address:
            prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_void_p.from_address(tensor).value = self.address
        return capsule


@pytest.mark.parametrize("is_managed", [False, True], ids=["plain", "managed"])
def test_managed_memory_gets_the_atomics_of_fine_grained_memory(hip, gpu, is_managed):
    memory = ctypes.c_void_p()
    if is_managed:
        assert hip.hipMallocManaged(ctypes.byref(memory), ctypes.c_size_t(4), 1) == 0
        ctypes.memset(memory, 0, 4)
    tensor = Lender(wf.zeros(1, wf.f32, device=gpu), memory.value)
    with gpu, wf.profile() as profile:
        add_up(tensor, 1000)
    assert ("fine-grained" in repr(profile)) == is_managed
    assert wf.from_dlpack(tensor)[0] == 1000


def test_a_tensor_of_a_gpu_that_is_not_torchs_current_one(hip, monkeypatch):
    if "hip:1" not in (device.id for device in wf.devices()):
        pytest.skip("this machine has one GPU")
    current = [0]

    @contextmanager
    def select(index):
        current.append(index)
        yield
        current.pop()

    class Tensor(Lender):
        __module__, device = "torch", 1

        def __dlpack__(self, stream=None):
            if current[-1] != self.device:
                raise BufferError("PyTorch lends only a tensor of its current GPU")
            return super().__dlpack__(stream)

    cuda = SimpleNamespace(device=select, current_stream=lambda _: SimpleNamespace(cuda_stream=0))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    own = wf.zeros(1, wf.f32, device="hip:1")
    add_up(Tensor(own), 300)
    np.testing.assert_array_equal(own.numpy(), [300])
    assert current == [0]

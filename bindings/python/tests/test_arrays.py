"""Device arrays, NumPy's arrays, and DLPack on the host."""

import ctypes
import gc
import weakref

import numpy as np
import pytest

import wavefit as wf


@wf.kernel
def add(source, to):
    for at in wf.parallel(to.shape):
        to[at] += source[at]


INDICES = [np.s_[1:, ::-2], np.s_[..., 1], np.s_[-1], np.s_[:, None, 2:2], np.s_[::-1, 1:4:2]]


@pytest.mark.parametrize("index", INDICES, ids=str)
def test_views_are_numpys(device, index):
    host = np.arange(20, dtype=np.int32).reshape(4, 5)
    own, expected = wf.array(host), host.copy()
    assert own[index].shape == host[index].shape
    add(np.broadcast_to(np.int32(100), host[index].shape), own[index])
    add(wf.full(host[index].shape, 100, wf.i32), host[index])
    expected[index] += 100
    np.testing.assert_array_equal(own, expected)
    np.testing.assert_array_equal(host, expected)


def test_awkward_numpy_arrays(device):
    records = np.zeros(4, [("tag", "u1"), ("value", "f4")])
    swapped, transposed = np.ones(4, ">f4"), np.zeros((2, 3)).T
    add(swapped, records["value"])
    add(records["value"], swapped)
    add(np.arange(6.0).reshape(3, 2), transposed)
    assert records.tolist() == [(0, 1)] * 4 and set(swapped) == {2} and transposed.tolist() == [[0, 1], [2, 3], [4, 5]]


def test_views_of_one_numpy_array_stay_so(device):
    @wf.kernel
    def chain(a, b, bits):
        for i in range(len(a)):
            b[i] = a[i] + 1
        return bits[-1]

    x = np.zeros(6, np.float32)
    assert chain(x[:-1], x[1:], x.view(np.uint32)) == 0x40A00000
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_the_methods_of_an_array(device):
    a = wf.array([[1, 2, 3], [4, 5, 6]], wf.i16)
    assert (a.shape, a.dtype, a.device, a.size, a[1, -1], len(a)) == ((2, 3), wf.i16, device, 6, 6, 2)
    a[:, 1] = 0
    a[0] = a[0, ::-1]
    b = a.T.astype(np.float32).reshape(-1)
    a[1].fill(7)
    assert list(b) == [3, 4, 0, 0, 1, 6] and a.numpy().tolist() == [[3, 0, 1], [7, 7, 7]]
    assert repr(b[:2]) == f"Array([3., 4.], dtype=f32, device={device.id!r})"
    assert wf.zeros(5, wf.mat2).shape == (5, 2, 2) and list(wf.array([1.001, 3], wf.bf16)) == [1, 3]
    with pytest.raises(IndexError):
        a[2]
    with pytest.raises(wf.ArgumentError, match="shape"):
        a.copy_from([1, 2])
    with pytest.raises(wf.ArgumentError, match="lengths from 0"):
        wf.zeros(-1)


def test_a_kernel_runs_where_its_arrays_are():
    here, there = wf.ones(3, device="emu:gfx1100"), wf.ones(3, device="emu:gfx942")
    add(np.ones(3, np.float32), here)
    assert list(wf.array(here, device="cpu")) == [2, 2, 2]
    with pytest.raises(wf.ArgumentError, match="`to` is on emu:gfx942, but `source` is on emu:gfx1100"):
        add(here, there)
    with wf.device("cpu"), pytest.raises(wf.ArgumentError, match="the `with` around the call has chosen cpu"):
        add(here, here)


class Tensor:
    """Another library's array, from before DLPack had versions."""

    def __init__(self, array):
        self.__dlpack_device__, self.array = array.__dlpack_device__, array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_any_dlpack_tensor_is_an_argument(device):
    x = np.arange(6.0)
    add(Tensor(np.ones(3)), Tensor(x[::-2]))
    assert x.tolist() == [0, 2, 2, 4, 4, 6]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4"])
def test_dlpack_shares_memory_both_ways(dtype):
    host = np.zeros((3, 4), dtype)
    own = wf.from_dlpack(Tensor(host[:, ::2].T))
    back = np.from_dlpack(own)
    own[1, 2] = 1
    assert host[2, 2] == back[1, 2] == 1 and back.dtype == dtype and back.strides == host[:, ::2].T.strides


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_negative_stride_that_was_divided_unsigned_as_cupy_does(dtype):
    class Reversed(Tensor):
        def __dlpack__(self, stream=None):
            capsule = self.array.__dlpack__()
            pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            strides = ctypes.POINTER(ctypes.c_int64).from_address(tensor + 32)
            assert strides[0] == -2
            strides[0] = self.array.strides[0] % 2**64 // self.array.itemsize
            return capsule

    assert list(wf.from_dlpack(Reversed(np.arange(5, dtype=dtype)[::-2]))) == [4, 2, 0]


def test_lent_memory_lives_as_long_as_it_is_used():
    host = np.ones(4)
    reference, own = weakref.ref(host), wf.from_dlpack(Tensor(host))
    back, unused = np.from_dlpack(own[1:]), own.__dlpack__()
    del host, own, unused
    gc.collect()
    assert reference() is not None and back.tolist() == [1, 1, 1]
    del back
    wf.device("cpu").synchronize()
    assert reference() is None


def test_what_cannot_be_shared_or_written():
    fixed = np.ones(3)
    fixed.flags.writeable = False
    own = wf.from_dlpack(fixed)
    assert not np.from_dlpack(own).flags.writeable
    with pytest.raises(wf.ArgumentError, match="read-only"):
        add(own, own)
    with pytest.raises(BufferError, match="emulator"):
        np.from_dlpack(wf.ones(3, device="emu"))
    with pytest.raises(BufferError, match="no DLPack type of code 5"):
        wf.from_dlpack(np.ones(3, complex))

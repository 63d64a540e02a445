"""PyTorch and CuPy on a GPU. A stream is held up by slow work, so that a launch in the wrong order reads stale data."""

import numpy as np
import pytest
from support import is_emulated

import wavefit as wf


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def cupy(gpu):
    return pytest.importorskip("cupy", reason="CuPy is not installed")


@wf.kernel
def slow_double(x, rounds: int):
    for i in wf.parallel(len(x)):
        noise = wf.u32(i) | 1
        for _ in range(rounds):
            noise = noise * noise + 2
        # An odd number stays odd, which the compiler does not see.
        x[i] *= 1 + wf.i32(noise != 0)


SLOW = 20_000_000


def test_torch_tensors_are_arguments(torch):
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        x = torch.ones(8, 6, dtype=dtype, device="cuda")
        slow_double(x[1::2, 3], 0)
        assert x.sum().item() == 52 and x[1, 3].item() == 2
    on_host, parameter = torch.ones(4), torch.ones(4, device="cuda", requires_grad=True)
    slow_double(on_host, 0)
    slow_double(parameter, 0)
    assert on_host.tolist() == parameter.tolist() == [2] * 4


def test_torch_shares_memory_both_ways(torch, gpu):
    own = wf.zeros((4, 3), device=gpu)
    theirs = torch.from_dlpack(own.T)
    theirs[2, 1] = 5
    assert own[1, 2] == 5 and theirs.data_ptr() == torch.from_dlpack(wf.from_dlpack(theirs)).data_ptr()


@pytest.mark.parametrize("joins", [False, True], ids=["our stream", "torch's stream"])
def test_a_launch_keeps_its_place_on_torchs_stream(torch, gpu, joins):
    x, side = torch.zeros(64, device="cuda"), torch.cuda.Stream()
    slow_double(x, 0)
    torch.cuda.synchronize()
    with torch.cuda.stream(side), gpu.stream(side) if joins else gpu:
        torch.cuda._sleep(200_000_000)
        x += 1
        slow_double(x, 0)
        slow_double(x, SLOW)
        x += 1
        assert x.tolist() == [5] * 64


def test_an_export_waits_for_our_work(torch, gpu):
    own, side = wf.ones(64, device=gpu), torch.cuda.Stream()
    with gpu.stream(torch.cuda.Stream()):
        slow_double(own, SLOW)
    with torch.cuda.stream(side):
        assert torch.from_dlpack(own).tolist() == [2] * 64


def test_cupy_arrays_and_streams(cupy, gpu):
    own = wf.ones(64, device=gpu)
    slow_double(own, SLOW)
    with cupy.cuda.Stream(non_blocking=True) as side:
        theirs = cupy.from_dlpack(own)
        theirs += 1
        slow_double(theirs[::-1], SLOW)
        theirs += 1
        with gpu.stream(side):
            slow_double(theirs, SLOW)
        np.testing.assert_array_equal(theirs.get(), [14] * 64)
    assert own[0] == 14


def test_events_time_a_gpus_work(gpu):
    own = wf.ones(64, device=gpu)
    slow_double(own, 0)
    with gpu.stream() as stream:
        start = stream.record()
        slow_double(own, 1000 if is_emulated(gpu) else SLOW)
        end = stream.record()
    assert end.seconds_since(start) > 0 and end.is_done()

"""The algorithms on whole arrays, against NumPy. The Rust tests hold them at more lengths and types."""

import numpy as np
import pytest

import wavefit as wf

RANDOM = np.random.default_rng(3)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_sorting(device, dtype):
    x = RANDOM.integers(-20, 20, 700).astype(dtype)
    np.testing.assert_array_equal(wf.sort(x).numpy(), np.sort(x))
    np.testing.assert_array_equal(wf.argsort(wf.array(x)[::-2]).numpy(), np.argsort(x[::-2], kind="stable"))
    np.testing.assert_array_equal(wf.argsort(x, descending=True).numpy(), np.argsort(-x, kind="stable"))


def test_scans_and_reductions_widen_as_numpys_do(device):
    x = RANDOM.integers(0, 256, (30, 20)).astype(np.uint8)
    np.testing.assert_array_equal(wf.cumsum(wf.array(x).T).numpy(), np.cumsum(x.T), strict=True)
    np.testing.assert_array_equal(wf.scan(x[0], "max").numpy(), np.maximum.accumulate(x[0]), strict=True)
    assert wf.scan([3, 4, 5], exclusive=True).numpy().tolist() == [0, 3, 7]
    assert wf.reduce(x)[()] == x.sum() and wf.reduce(x, "min")[()] == x.min()


def test_a_graph_holds_them(device):
    x, flags = wf.array([5, 1, 4, 2]), wf.array([True, False, True, True])
    with wf.capture() as graph:
        kept, count = wf.compact(x, flags)
        wf.sort_in_place(x)
    x[0] = 3
    graph()
    assert kept[: count[()]].numpy().tolist() == [3, 4, 2] and x.numpy().tolist() == [1, 2, 3, 4]


def test_wrong_arrays_are_named():
    for wrong, words in [
        (lambda: wf.sort(np.zeros((2, 2))), "one axis"),
        (lambda: wf.reduce([1], "mean"), "not by `mean`"),
        (lambda: wf.cumsum([1, 2], out=wf.zeros(3, wf.i64)), "shapes must agree"),
        (lambda: wf.sort_in_place(wf.zeros(2, device="cpu"), wf.zeros(2, device="emu:gfx942")), "on cpu and on emu"),
    ]:
        with pytest.raises(wf.Error, match=words):
            wrong()

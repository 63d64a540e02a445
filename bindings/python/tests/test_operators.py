"""Arithmetic and reductions of whole arrays, against NumPy's."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import wavefit as wf

A = np.random.default_rng(0).uniform(0.5, 2, (5, 7)).astype(np.float32)
K = np.arange(-3, 4, dtype=np.int32)


def assert_same(found, expected):
    if isinstance(found, wf.Array):
        assert (found.numpy().dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(np.float64(np.asarray(found)), expected, rtol=2e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, k: 2 * a - a / 3 + a**2,
        lambda a, k: 1 / a.T + a[:, 0],
        lambda a, k: a[:, :1] * a[0, ::-1],
        lambda a, k: -k // 2 + k % 3 + abs(k) << 1,
        lambda a, k: (a > 1) & ~(k == 0) | (a != a[::-1]),
        lambda a, k: a + A,
        lambda a, k: A - a,
        lambda a, k: a[:0] + 1,
        lambda a, k: a[1, 2, ...] * a,
        lambda a, k: a @ a.T,
        lambda a, k: a[0] @ a[1],
        lambda a, k: a @ a[0] + a[1, :5] @ a[:, :5],
        lambda a, k: a[k],
        lambda a, k: a.T[k[None, ::2]],
        lambda a, k: k[k[:0]],
        lambda a, k: a.sum(),
        lambda a, k: a.T.sum(axis=1) + a.mean(0) + a.max(axis=-2),
        lambda a, k: a.min(axis=(0, 1), keepdims=True),
        lambda a, k: a.argmax() + 100 * k.argmin(),
        lambda a, k: a.argmin(axis=1),
        lambda a, k: (k > 0).sum() + 10 * (k > 2).any() + 100 * (k > 2).all(),
        lambda a, k: np.sum(a) + np.mean(k) + k[4:].prod(),
    ],
)
def test_as_numpy(device, function):
    assert_same(function(wf.array(A), wf.array(K)), function(A, K))


def test_functions_of_numbers_take_arrays(device):
    a = wf.array(A)
    assert_same(wf.select(a > 1, wf.sqrt(a), wf.clamp(a, 0.6, 0.8)), np.where(A > 1, np.sqrt(A), A.clip(0.6, 0.8)))


def test_updates_are_in_place_and_read_before_they_write(device):
    def update(a):
        before = a
        a *= 2
        a[1:] += a[:-1]
        a[:, :5] -= a[:, :5].T
        return before

    np.testing.assert_array_equal(update(wf.array(A)), update(A.copy()))


def test_misuse_is_named(device):
    a, k = wf.array(A), wf.array(K)
    with pytest.raises(wf.ArgumentError, match=r"\(5, 7\) and \(7, 5\) do not broadcast"):
        a + a.T
    with pytest.raises(wf.ArgumentError, match="does not fit an array of i32"):
        k /= 2
    with pytest.raises(wf.ArgumentError, match="not empty"):
        a[:0].max()
    with pytest.raises(wf.ArgumentError, match="no matrix product"):
        a @ a
    with pytest.raises(wf.KernelAssertionError, match="index -3 is out of bounds"):
        a[:2][k[:5]]
    with pytest.raises(IndexError, match="wf.compact"):
        k[k > 0]


@pytest.mark.parametrize(
    "function",
    [lambda z, a: z * z[0] - 1 / z, lambda z, a: a * z + 2j, lambda z, a: abs(-(z.conj() ** 2)), lambda z, a: A - z],
)
def test_complex_arrays(device, function):
    z = A + 1j * A[::-1]
    found, expected = function(wf.array(z), wf.array(A)).numpy(), function(z, A)
    assert found.dtype == expected.dtype and wf.array(z).sum() == pytest.approx(z.sum())
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_list_still_finds_an_array_as_an_object(device):
    a, b = wf.zeros(3), wf.zeros(3)
    assert [a, b].index(b) == 1 and a not in [b] and {a: 1, b: 2}[b] == 2


def test_a_sum_of_a_whole_array_in_a_kernel_is_parallel(device):
    @wf.kernel
    def normalise(x, y):
        scale = x.sum() + np.max(x) + np.dot(y, y)
        for i in wf.parallel(len(y)):
            y[i] /= scale

    y = A[0].copy()
    normalise(A, y)
    assert_same(y, A[0] / (A.sum() + A.max() + A[0] @ A[0]))
    assert normalise.ir(A, y).count("parallel for") == 4


def test_rank_zero(device):
    @wf.kernel
    def add_up(x, total):
        for i in wf.parallel(len(x)):
            total[()] += x[i]
        total[None] *= 2

    for total in (wf.zeros(()), np.zeros((), np.float32)):
        add_up(K, total)
        add_up(K[4:], total)
        assert total.shape == () and float(total) == 12


def test_the_floats_of_ml_dtypes(device):
    ml_dtypes = pytest.importorskip("ml_dtypes", reason="ml_dtypes is not installed")

    @wf.kernel
    def triple(x):
        for i in wf.parallel(len(x)):
            x[i] = wf.f32(x[i]) * 3

    for theirs, ours in ((ml_dtypes.bfloat16, wf.bf16), (ml_dtypes.float8_e4m3fn, wf.f8e4m3)):
        x = A[0].astype(theirs)
        expected = (np.float32(x) * 3).astype(theirs)
        assert wf.array(x).dtype is ours
        triple(x)
        np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("dtype", [wf.bool_, wf.u16, wf.bf16, wf.f64, wf.Vector[wf.f32, 7]])
def test_copies_and_pickles_are_apart_and_alike(device, dtype):
    a = wf.array(A, dtype)[::2]
    for twin in (copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a))):
        assert (twin.dtype, twin.device, twin._element_shape) == (a.dtype, a.device, a._element_shape)
        np.testing.assert_array_equal(twin, a)
        twin.fill(0)
    assert a.numpy().any()


def test_stored_pickles_open():
    """`vector.pickle` is from the first release, and `array.pickle` has version 1 of an array's form."""
    vector, array = (
        pickle.loads((Path(__file__).parent / f"{own}.pickle").read_bytes()) for own in ("vector", "array")
    )
    assert isinstance(vector, wf.Vector) and vector.tolist() == [1.5, 2]
    assert array.dtype is wf.bf16 and array.numpy().tolist() == [[1.5, 2], [3, -4]]

"""Sums, products and extremes of arrays, against NumPy."""

import math

import numpy as np
import pytest
from support import is_emulated, like_python

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")


def test_a_long_sum_of_f32_keeps_growing(device):
    if is_emulated(device):
        x = np.r_[np.full(32, 2**19), np.ones(3200)].astype(np.float32)
    else:
        x = np.ones(2**25, np.float32)
    total, ones = float(x.sum(dtype=float)), np.broadcast_to(np.float32(1), x.shape)
    found = wf.kernel(lambda x, y: (x.sum(), np.sum(x), x @ y, np.dot(y, x), x.mean() * len(x)))(x, ones)
    assert found == pytest.approx([total] * 5, rel=2e-7)


def test_floats_of_16_bits_are_added_up_in_more():
    def function(x, y):
        return x.sum(), x[0] @ x[1], np.mean(y), np.sum([v for v in x[0]]), np.array(y[:3]).mean(), y[:2].sum()

    like_python(function, np.ones((2, 3000), np.float16), np.full(1024, 30000, np.float16), rtol=0)
    assert wf.kernel(lambda x: x.sum())(wf.ones(1000, wf.bf16)) == 1000


def test_a_short_vector_is_added_up_as_a_long_one_is():
    def function(half, small):
        a, b = np.array(half[:4]), np.array(small[:4])
        return a.sum(), a @ np.sign(a), b.sum(), b.prod(), np.trace(np.outer(b, b > 0)), np.linalg.norm(b)

    like_python(function, np.array([2048, 1, 1, 2], np.float16), np.full(4, 200, np.uint8))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "i8"])
def test_integers_are_added_up_as_numpy_does(dtype):
    def function(x):
        return x.sum(), x[:5].prod(), x.mean()

    like_python(function, np.full(300, 100).astype(dtype))
    like_python(lambda x: x.mean(), np.full(300, 2**62))
    like_python(lambda x: x @ x, np.full(300, 9, np.int8))


def test_fsum_loses_nothing():
    like_python(lambda x: (math.fsum(x), math.fsum(-v for v in x)), np.array([1e30, 1, -1e30], np.float32))
    like_python(lambda x: math.fsum(x), np.array([1, np.inf]))


@pytest.mark.parametrize("place", range(4))
def test_numpys_extremes_keep_a_nan(place):
    def function(x):
        a, b, vector = x[0], x[1], np.array(x[:3])
        low, high, each = math.inf, a, np.array([0.0, 0])
        for i in wf.parallel(range(1, 3)):
            low, high = np.minimum(x[i], low), np.maximum(high, x[i])
            each = np.maximum(each, x[i : i + 2])
        of_two = np.maximum(a, b), np.minimum(a, 0), np.clip(a, b, 9), np.fmax(a, b), np.fmin(math.nan, 1)
        of_all = x[:3].max(), np.amin(x[:3]), vector.min(), np.max(vector), np.max([x[k] for k in range(3)])
        return *of_two, *of_all, *np.maximum(vector, 2), low, high, *each

    x = np.array([1.0, 2, 3, 4])
    x[place] = math.nan
    like_python(function, x)


def test_the_other_extremes_ignore_a_nan():
    kernel = wf.kernel(lambda v: (max(v, 1), wf.min(v, 1), wf.Vector(v, 1).max(), wf.max(math.nan, 1)))
    assert kernel(math.nan) == (1, 1, 1, 1)


def test_a_list_is_made_before_the_start_of_its_sum_is_read(device):
    def bump(x):
        x[0] += 1
        return x[0]

    like_python(lambda x: sum([bump(x) for _ in range(2)], 10 * x[0]), np.array([1]))


def test_a_sum_of_vectors_of_any_length(device):
    @wf.kernel
    def totals(x: wf.Array[wf.dvec2, 1], out):
        for i in wf.parallel(len(x)):
            out[i] = sum(x[j] for j in range(i)) + math.prod(x[j] for j in range(i) if j != 1)

    x, out = np.arange(1.0, 9).reshape(4, 2), np.zeros((4, 2))
    totals(x, out)
    assert out.tolist() == [[1, 1], [2, 4], [5, 8], [14, 24]]

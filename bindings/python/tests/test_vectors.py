"""Vectors and matrices, against NumPy."""

import numpy as np
import pytest

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")

RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_linear_algebra(n):
    matrix, vector = wf.Matrix[wf.f64, n, n], wf.Vector[wf.f64, n]

    @wf.kernel
    def algebra(a: matrix, v: vector):
        return a.inverse(), a.determinant(), a @ a.T, v @ a, a @ v, v.outer(v) - a * 2, a.trace(), v.normalized()

    a, v = RANDOM.normal(size=(n, n)), RANDOM.normal(size=n)
    expected = np.linalg.inv(a), np.linalg.det(a), a @ a.T, v @ a, a @ v, np.outer(v, v) - a * 2, a.trace()
    for found, wanted in zip(algebra(a, v), (*expected, v / np.linalg.norm(v)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)


def test_arrays_of_vectors():
    @wf.kernel
    def move(x: wf.Array[wf.vec3, 1], axis: wf.vec3):
        for i in wf.parallel(x.shape):
            p = x[i]
            p.z = 1
            p[i % 2] *= -1
            x[i] = wf.select(p > 0, p.cross(axis), wf.sin(p.zxy))
            x[i].y += 10
            x[i][0] = x[i, 0] * 2

    x = RANDOM.normal(size=(7, 3)).astype(np.float32)
    p = x.copy()
    p[:, 2] = 1
    p[np.arange(7), np.arange(7) % 2] *= -1
    expected = np.where(p > 0, np.cross(p, (1, 2, 3)), np.sin(p[:, [2, 0, 1]])) * (2, 1, 1) + (0, 10, 0)
    move(x, (1, 2, 3))
    np.testing.assert_allclose(x, expected, rtol=1e-5)


def test_a_row_takes_the_length_that_it_is_used_with():
    @wf.kernel
    def lengths(x: wf.Array[wf.f32, 2], out: wf.Array[wf.f32, 2]):
        for i in wf.parallel(len(x)):
            a, b = x[i]
            out[i] = np.array([np.linalg.norm(wf.vec2(x[i])), a - b, np.dot(x[i], wf.vec2(1, 10))])

    x, out = np.array([[3, 4]], np.float32), np.zeros((1, 3), np.float32)
    lengths(x, out)
    np.testing.assert_allclose(out, [[5, -1, 43]])
    with pytest.raises(wf.ArgumentError, match="`x` must be"):
        lengths(out, out)


def test_matrices_take_run_time_indices_and_slices():
    @wf.kernel
    def edit(i: int, j: int):
        m = wf.mat3(1, 2, 3, 4, 5, 6, 7, 8, 9)
        m[i, j] = -m[j][i]
        m[:, 0] += m[i]
        return m, m[1:, :2], m[:, j].max()

    m = np.arange(1.0, 10).reshape(3, 3)
    m[2, 1] = -m[1, 2]
    m[:, 0] += m[2].copy()
    whole, corner, greatest = edit(2, 1)
    assert (whole.tolist(), corner.tolist(), greatest) == (m.tolist(), m[1:, :2].tolist(), 5)


def test_a_vector_indexes_an_array():
    @wf.kernel
    def shift(source, to):
        for at in wf.parallel(to.shape):
            to[at] = source[(at + wf.Vector([1, 0, -1])) % source.shape]

    source = RANDOM.normal(size=(3, 4, 5))
    to = np.zeros_like(source)
    shift(source, to)
    np.testing.assert_array_equal(to, np.roll(source, (-1, 1), (0, 2)))


def test_vectors_and_functions_work_on_the_host():
    @wf.func
    def reflect(v: wf.vec2, normal):
        return v - 2 * wf.dot(v, normal) * normal

    assert reflect(wf.vec2(3, -4), wf.Vector(0, 1)).tolist() == [3, 4]
    assert wf.sqrt(wf.Vector(4, 9)).tolist() == [2, 3]

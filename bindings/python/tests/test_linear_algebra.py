"""Decompositions of small matrices, complex numbers, rotations, and NumPy's functions of small arrays."""

import numpy as np
import pytest
from support import like_python

import wavefit as wf

TYPES = [np.float32, np.float64]


def awkward_matrices(rows, columns, dtype):
    """Random ones, and those of low rank, with equal singular values, reflected, and far from 1 in size."""
    random, least = np.random.default_rng(rows * 10 + columns), min(rows, columns)
    plain, eye = random.normal(size=(24, rows, columns)), np.eye(rows, columns)
    low = [own[:, :rank] @ random.normal(size=(rank, columns)) for own in plain[:4] for rank in range(least)]
    turns = [np.linalg.qr(random.normal(size=(rows, rows)))[0] for _ in range(8)]
    graded = [turn @ (eye * 1e-3 ** np.arange(columns)) for turn in turns]
    near = [turn @ eye + 1e-6 * own for turn, own in zip(turns, plain, strict=False)]
    exact = [eye, -eye, eye[::-1], np.ones_like(eye), eye * np.arange(columns)]
    scaled = [plain[0] * 1e30, plain[1] * 1e-30]
    return np.array([*plain, *low, *(turn @ eye for turn in turns), *graded, *near, *exact, *scaled], dtype)


def assert_near(found, expected, sizes=1.0):
    error = np.abs(np.float64(found) - expected).reshape(len(found), -1).max(1)
    assert (error <= 24 * np.finfo(found.dtype).eps * sizes).all(), error / sizes


def assert_orthogonal(q):
    assert_near(q @ q.swapaxes(1, 2), np.eye(q.shape[1]))


def sizes_of(a):
    return np.linalg.norm(np.float64(a), 2, axis=(1, 2))


def parts(function, matrices, *shapes):
    results = tuple(np.zeros((len(matrices), *shape), matrices.dtype) for shape in shapes)

    @wf.kernel
    def decompose(a: wf.Array[wf.Matrix[(matrices.dtype, *matrices.shape[1:])], 1]):
        for i in wf.parallel(len(a)):
            for to, part in zip(results, function(a[i])):
                to[i] = part

    decompose(matrices)
    return results


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 2), (3, 3), (4, 4), (3, 2), (2, 4)])
def test_svd(device, m, n, dtype):
    a, least = awkward_matrices(m, n, dtype), min(m, n)
    u, s, vh = parts(np.linalg.svd, a, (m, m), (least,), (n, n))
    assert_orthogonal(u)
    assert_orthogonal(vh)
    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    assert_near(s, np.linalg.svd(np.float64(a), compute_uv=False), sizes_of(a))
    assert_near(u[..., :least] * s[:, None] @ vh[:, :least], a, sizes_of(a))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", [2, 3])
def test_signed_svd_and_polar_give_rotations(device, n, dtype):
    a = awkward_matrices(n, n, dtype)
    u, s, vh = parts(wf.signed_svd, a, (n, n), (n,), (n, n))
    r, stretch = parts(wf.polar, a, (n, n), (n, n))
    for rotation in (u, vh, r):
        assert_orthogonal(rotation)
        assert (np.linalg.det(rotation) > 0.99).all()
    assert (s[:, :-1] >= 0).all() and (s[:, -1] < 0).any()
    assert_near(u * s[:, None] @ vh, a, sizes_of(a))
    assert_near(r @ stretch, a, sizes_of(a))
    assert_near(stretch, stretch.swapaxes(1, 2), sizes_of(a))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_eigh_reads_the_lower_triangle(device, n, dtype):
    a = awkward_matrices(n, n, dtype)
    whole = np.tril(a) + np.tril(a, -1).swapaxes(1, 2)
    values, vectors = parts(np.linalg.eigh, a, (n,), (n, n))
    assert_orthogonal(vectors)
    assert_near(values, np.linalg.eigvalsh(np.float64(a)), sizes_of(whole))
    assert_near(vectors * values[:, None] @ vectors.swapaxes(1, 2), whole, sizes_of(whole))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
def test_solve_cholesky_inv_and_det(device, n):
    def all_four(m):
        positive = m @ m.T + np.eye(n)
        return np.linalg.solve(m, np.ones(n)), np.linalg.cholesky(positive), np.linalg.inv(m), np.linalg.det(m)

    # The last needs pivoting.
    a = np.array([*np.random.default_rng(n).normal(size=(8, n, n)), np.eye(n)[::-1]])
    found = parts(all_four, a, (n,), (n, n), (n, n), ())
    for ours, theirs in zip(found, zip(*map(all_four, a), strict=True), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_what_numpy_raises_for_is_not_finite(device):
    a = np.array([[[1.0, 2], [2, 4]], [[1, 2], [2, 1]], [[np.nan, 0], [0, 1]]])
    solved, factor, values = parts(
        lambda m: (np.linalg.solve(m, np.ones(2)), np.linalg.cholesky(m), np.linalg.svd(m).S), a, (2,), (2, 2), (2,)
    )
    assert not np.isfinite(solved[0]).any() and np.isnan(factor[1, 1, 1]) and np.isnan(values[2, 0])


def test_polar_works_on_the_host():
    r, stretch = wf.polar(wf.Matrix([[0.0, -2], [3, 0]]))
    np.testing.assert_allclose([r, stretch], [[[0, -1], [1, 0]], [[3, 0], [0, 2]]], atol=1e-15)


SMALL = [
    lambda m, v: np.diag(v) + np.diag(np.diag(m)),
    lambda m, v: np.argmax(v) * 100 + np.argmin(m) * 10 + m.argmax(),
    lambda m, v: m.sum(axis=0) + np.max(m, axis=1) * m.mean(-1) + np.argmax(m, axis=0),
    lambda m, v: m / np.linalg.norm(m, axis=1, keepdims=True),
    lambda m, v: m.reshape(-1)[2:8].reshape(2, 3).T,
    lambda m, v: np.zeros_like(m) + np.ones_like(v) + np.full_like(v, 2.5),
    lambda m, v: np.concatenate([v, m[0], [1.0]]),
    lambda m, v: np.concatenate([m, m.T], axis=1),
    lambda m, v: np.stack([v, np.roll(v, 1), np.flip(v)], axis=1) @ np.triu(m),
    lambda m, v: np.sort(v) + np.argsort(v) + np.cumsum(v),
    lambda m, v: np.linalg.norm(m, 2) + np.linalg.norm(v, 1) + np.linalg.norm(m, np.inf),
    lambda m, v: np.allclose(m, m.T) + 2 * np.allclose(v, v + 1e-12) + 4 * np.array_equal(v, v),
    lambda m, v: np.linalg.svd(m[:2], full_matrices=False)[1] + np.linalg.eigvalsh(m)[:2],
]


@pytest.mark.parametrize("function", SMALL)
def test_numpys_functions_of_small_arrays(function):
    def kernel(x):
        return function(np.array(x[:3, :3]), np.array(x[3, :3]))

    like_python(kernel, np.random.default_rng(0).normal(size=(4, 3)))


COMPLEX = [
    lambda a, b: a * b - a / b + 2j * a - (1 + b),
    lambda a, b: abs(a) + a.real * b.imag + a.conjugate() * np.angle(b),
    lambda a, b: np.exp(a) + np.log(b) + np.sqrt(a),
    lambda a, b: a**2 + b**-3 + a**0.5 + a**b,
    lambda a, b: np.sin(a) * np.cos(b),
    lambda a, b: a if a != b and a.real > 0 else complex(b.imag, 1),
    lambda a, b: 1 / (a * 1e200),
]


@pytest.mark.parametrize("function", COMPLEX)
def test_complex_numbers(device, function):
    @wf.kernel
    def each(a, b, to):
        for i in wf.parallel(len(a)):
            to[i] = function(a[i], b[i])

    a, b = np.random.default_rng(1).normal(size=(2, 40, 2)) @ [1, 1j]
    found = np.zeros_like(a)
    each(a, b, found)
    np.testing.assert_allclose(found, [function(*pair) for pair in zip(a, b, strict=True)], rtol=1e-12)


def test_complex_numbers_are_carried_reduced_passed_and_returned(device):
    def escape(c, counts, start):
        total = 0j
        for i in wf.parallel(len(c)):
            z, steps = start, 0
            while abs(z) < 2 and steps < 20:
                z, steps = z * z + c[i], steps + 1
            counts[i] = steps
            total += c[i]
        return total

    c = np.linspace(-2 - 1j, 1 + 1j, 50)
    found, expected = np.zeros((2, 50), int)
    assert wf.kernel(escape)(wf.array(c), found, 0.1j) == pytest.approx(escape(c, expected, 0.1j))
    assert found.tolist() == expected.tolist() and len(set(found)) > 4


def rodrigues(vector):
    angle, cross = np.linalg.norm(vector), np.cross(np.eye(3), vector)
    return np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / 2 / np.pi) ** 2 / 2 * cross @ cross


def test_quaternions_agree_with_rodrigues_formula(device):
    @wf.kernel
    def turn(vectors: wf.Array[wf.dvec3, 1], other: wf.Quaternion, matrices, back: wf.Array[wf.dvec3, 2]):
        for i in wf.parallel(len(vectors)):
            q = wf.Quaternion.from_rotation_vector(vectors[i])
            matrices[i, 0], matrices[i, 1] = q.as_matrix(), (q * other).as_matrix()
            matrices[i, 2] = wf.Quaternion().slerp(q, 0.25).as_matrix()
            back[i, 0] = wf.Quaternion.from_matrix(q.as_matrix()).as_rotation_vector()
            back[i, 1] = q.inverse().rotate((1.0, 2.0, 3.0))

    vectors = np.array([[0, 0, 0], *3.1 * np.eye(3), *np.random.default_rng(2).uniform(-1.7, 1.7, (20, 3))])
    matrices, back = np.zeros((24, 3, 3, 3)), np.zeros((24, 2, 3))
    turn(vectors, wf.Quaternion.from_axis_angle((0, 0, 2), 0.5), matrices, back)
    for vector, found, undone in zip(vectors, matrices, back, strict=True):
        own = rodrigues(vector)
        np.testing.assert_allclose(found, [own, own @ rodrigues([0, 0, 0.5]), rodrigues(vector / 4)], atol=1e-14)
        np.testing.assert_allclose(undone, [vector, own.T @ [1, 2, 3]], atol=1e-14)


def test_transforms_compose_as_their_matrices(device):
    @wf.kernel
    def chain(links, ends):
        for i in wf.parallel(len(links)):
            whole = wf.Transform()
            for k in range(i + 1):
                whole = whole * links[k]
            ends[i] = whole.inverse()

    links = [wf.Transform(wf.vec3(1, k, 0), wf.Quaternion.from_axis_angle((1, 1, k), 0.3 + k)) for k in range(4)]
    ends = wf.empty(4, wf.Transform)
    chain(wf.array(links), ends)
    expected = np.linalg.inv(np.linalg.multi_dot([np.array(link.as_matrix()) for link in links]))
    np.testing.assert_allclose(ends[3].as_matrix(), expected, atol=1e-5)
    np.testing.assert_allclose(ends[3].apply((1, 2, 3)), (expected @ [1, 2, 3, 1])[:3], atol=1e-5)


def test_a_quaternion_times_a_vector_is_refused():
    with pytest.raises(wf.CompileError, match="`rotate`"):
        wf.kernel(lambda q: q * wf.vec3(1))(wf.Quaternion())


def test_rows_of_a_plain_array_are_vectors_and_matrices_of_each_calls_size(device):
    def work(a, b, shift, out):
        for i in wf.parallel(len(a)):
            out[i] = np.linalg.solve(a[i], b[i] - b[0]) * np.linalg.det(a[i]) + np.linalg.svd(a[i])[1] + (2 * shift)[1]

    kernel, random = wf.kernel(work), np.random.default_rng(3)
    for count, n, shift in ((20, 3, 2), (30, 3, 3), (20, 2, 2), (1, 5, 4), (20, 3, 2)):
        given = random.normal(size=(count, n, n)), random.normal(size=(count, n)), random.normal(size=shift)
        found, expected = np.zeros((2, count, n))
        kernel(*given, found)
        work(*given, expected)
        np.testing.assert_allclose(found, expected, rtol=1e-9)

"""Fragments, and the attention example that is made of them."""

import attention
import numpy as np
import pytest
from support import check_place, run_python

import wavefit as wf


def random(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).uniform(-4, 4, shape).astype(dtype)


def in_one_wave(function, *arguments, **options):
    @wf.kernel(**options)
    def launch(arguments):
        for _ in wf.parallel(wf.wave_size(), block=wf.wave_size()):
            function(*arguments)

    launch(arguments)


@pytest.mark.parametrize(("factor", "total"), [(np.float16, np.float32), (np.int8, np.int32), (float, float)])
def test_a_product_at_ragged_edges_and_with_any_strides(device, factor, total):
    @wf.kernel
    def product(a, b, c):
        lanes = wf.wave_size()
        for i, _ in wf.parallel((c.shape[0] + 15) // 16, (c.shape[1] + 31) // 32 * lanes, block=(1, lanes)):
            row, column, sums = 16 * i, 32 * wf.block_id(1), 0
            for p in range(0, a.shape[1], 16):
                sums += wf.fragment_load(a, (row, p), (16, 16)) @ wf.fragment_load(b, (p, column), (16, 32))
            wf.fragment_store(c, (row, column), sums)

    a, b, c = random(21, 70, dtype=factor)[:, ::2], random(37, 35, dtype=factor).T, np.zeros((21, 37), total)
    product(a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-4)


def test_operators_and_functions_mean_what_numpys_do(device):
    def compute(x, y):
        near = np.where(x > y.T, wf.sqrt(abs(x)), -np.exp(y.T / 4)) - x.max(axis=1, keepdims=True)
        whole = x.astype(np.int32)
        return near * y.T.sum(axis=0, keepdims=True) + whole // 3 + 2 % (1 + whole**2)

    def apply(x, y, z):
        wf.fragment_store(
            z, (0, 0), compute(wf.fragment_load(x, (0, 0), (16, 32)), wf.fragment_load(y, (0, 0), (32, 16)))
        )

    x, y, z = random(16, 32, dtype=float), random(32, 16, dtype=float), np.zeros((16, 32))
    in_one_wave(apply, x, y, z, default_float=wf.f64, checked=True)
    np.testing.assert_allclose(z, compute(x, y), rtol=1e-12)


def test_a_sum_of_bytes_is_wide(device):
    def add_up(x, y):
        wf.fragment_store(y, (0, 0), wf.fragment_load(x, (0, 0), (32, 16)).sum(axis=-2, keepdims=True))

    x, y = np.full((32, 16), 200, np.uint8), np.zeros((1, 16), int)
    in_one_wave(add_up, x, y)
    assert y.tolist() == [[6400] * 16]


def test_a_map_sees_its_place_and_may_read_and_return_early(device):
    def fill(bias, y):
        def element(row, column, start):
            if row < column:
                return -1
            return start + bias[column] * row

        wf.fragment_store(y[1], (0, 0), wf.fragment_map(element, wf.fragment_splat(5, (16, 16), wf.i32)))

    bias, y = np.arange(16), np.zeros((2, 16, 16), int)
    in_one_wave(fill, bias, y)
    rows, columns = np.indices((16, 16))
    np.testing.assert_array_equal(y, [0 * rows, np.where(rows < columns, -1, 5 + columns * rows)])


def a_slice(x):
    wf.fragment_load(x[0, 1:], (0, 0), (16, 16))  # error: cannot lie in a slice


def a_middle_axis(x):
    wf.fragment_load(x[:, 0], (0, 0), (16, 16))  # error: along the last two axes of


def a_shape_at_run_time(x):
    wf.fragment_splat(0.0, (x[0, 0, 0], 16))  # error: known when compiling


def a_side_that_is_no_multiple(x):
    wf.fragment_splat(0.0, (24, 16))  # error: a multiple of 16


def a_dropped_axis(x):
    wf.fragment_splat(0.0, (16, 16)).max(axis=1)  # error: keepdims=True


def an_element(x):
    x[0, 0, 0] = wf.fragment_splat(0.0, (16, 16))[0, 0]  # error: cannot be indexed


def a_condition(x):
    if wf.fragment_splat(0.0, (16, 16)) > 0:  # error: no truth value
        x[0, 0, 0] = 1


def floats_into_integers(x):
    wf.fragment_store(x[0], (0, 0), wf.fragment_splat(0.5, (16, 16)))  # error: this is a float


def factors_that_do_not_meet(x):
    return wf.fragment_splat(1.0, (16, 32)) @ wf.fragment_splat(1.0, (16, 16))  # error: fragment_mma


def two_shapes_for_one_name(x):
    own = wf.fragment_splat(0, (16, 16))
    if x[0, 0, 0] > 1:
        own = own.sum(axis=0, keepdims=True)
    wf.fragment_store(x[0], (0, 0), own)  # error: on one path and


def a_map_that_writes(x):
    def element(row, column, value):
        x[0, row, column] = value  # error: map
        return value

    wf.fragment_map(element, wf.fragment_splat(0, (16, 16)))


@pytest.mark.parametrize(
    "function",
    [
        *(a_slice, a_middle_axis, a_shape_at_run_time, a_side_that_is_no_multiple, a_dropped_axis, an_element),
        *(a_condition, floats_into_integers, factors_that_do_not_meet, two_shapes_for_one_name, a_map_that_writes),
    ],
)
def test_misuse_is_an_error_with_its_line(function):
    with pytest.raises(wf.CompileError) as caught:
        in_one_wave(function, np.zeros((2, 16, 16), int))
    check_place(caught.value, function)


@pytest.mark.parametrize("name", ["emu:gfx942", "emu:gfx1100", "cpu"])
@pytest.mark.parametrize(("queries", "keys", "features", "causal"), [(128, 192, 64, False), (150, 150, 40, True)])
def test_attention_is_numpys(name, queries, keys, features, causal):
    q, (k, v) = random(2, queries, features) / 2, random(2, 2, keys, features) / 2
    out = np.zeros_like(q)
    with wf.device(name):
        attention.attention(q, k, v, out, causal)
    np.testing.assert_allclose(out, attention.with_numpy(q, k, v, causal), atol=2e-3)


def test_attentions_command():
    assert "e-0" in run_python(attention.__file__, "--device", "cpu", "--shape", 1, 20, 8)

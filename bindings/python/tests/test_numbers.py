"""Operators and functions, against Python's and NumPy's own."""

import math
import operator

import numpy as np
import pytest
from support import like_python

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")


@wf.kernel
def divide(a, b, out):
    for i, j in wf.parallel(len(a), len(b)):
        out[i, j] = a[i] // b[j], a[i] % b[j]


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u4", "f4", "f8"])
def test_floor_division_and_modulo_are_pythons(dtype):
    values = [7, -7, 6, -6, 1, -1, 0, 100, -128] + [0.1, -0.1, 5.5, -2.25] * (dtype[0] == "f")
    a = np.array([v for v in values if v >= 0 or dtype[0] != "u"], dtype)
    b = a[a != 0]
    out = np.zeros((len(a), len(b), 2), dtype)
    divide(a, b, out)
    with np.errstate(all="ignore"):
        expected = np.stack(np.divmod(a[:, None], b), -1)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.signbit(out[..., 1]), np.signbit(expected[..., 1]))


def test_division_by_constants_and_of_indices():
    def function(out, n):
        for i in wf.parallel(range(-9, 9)):
            out[i + 9] = (
                i // 4,
                i % 4,
                i // 3,
                i % 3,
                i // -3,
                i % -4,
                (i + 9) % n,
                (i + 9) // n,
                -7 // n,
                *divmod(i, 5),
            )

    like_python(function, np.zeros((18, 11), int), 5)


def test_an_index_that_overflows_is_not_taken_for_positive():
    @wf.kernel
    def scramble(out):
        for i in wf.parallel(len(out)):
            out[i] = i * 6364136223846793005 % 1000

    out = np.zeros(64, np.int64)
    scramble(out)
    np.testing.assert_array_equal(out, np.arange(64) * 6364136223846793005 % 1000)


def test_powers_shifts_and_bits():
    def function(out, floats):
        for i in wf.parallel(len(out)):
            k = i - 3
            out[i] = k**3, 2**i, k**i, k << 5, k >> 1, k >> 70, k >> (i * 20), 1 << (i + 33), ~k, k & 6 | 9 ^ i, k**0
            x = i + 0.5
            floats[i] = x**2, x**-3, x**0.5, x**1.7, 2**x, (i + 1) ** -1, k / 2, pow(x, k)

    like_python(function, np.zeros((8, 11), int), np.zeros((8, 8)))


def test_the_math_module_and_the_built_in_functions():
    def function(x, out, whole):
        for i in wf.parallel(len(x)):
            v = x[i]
            out[i, :6] = (
                math.sin(v),
                math.atan2(v, 2),
                math.log(abs(v), 3),
                math.hypot(v, 1, 2),
                math.erf(v),
                np.tanh(v),
            )
            out[i, 6:] = min(v, 1, 0.7), max(v, -1), math.degrees(v), math.fmod(v, 0.7), np.clip(v, -1, 1), np.sign(v)
            whole[i] = math.floor(v), math.ceil(v), int(v), round(v), math.gcd(i, 12), bool(i), math.isfinite(v)

    like_python(function, np.array([-2.5, -0.3, 0.5, 1.5, 2.7]), np.zeros((5, 12)), np.zeros((5, 7), int))


@pytest.mark.parametrize("x", [1e-9, -0.3, 0.99])
def test_functions_that_the_ir_lacks(x):
    def function(x, n):
        whole = math.isqrt(n * n - 1), math.isqrt(n * n), n.bit_length(), (-n).bit_count()
        return math.asinh(x), math.asinh(1e200 * x), math.acosh(1 + abs(x)), math.atanh(x), np.mod(x, 0.25), *whole

    like_python(function, x, 2_000_000_011)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.int16(1), np.int32(1), wf.i32),
        (np.uint8(1), np.int8(1), wf.i16),
        (np.uint32(1), np.int32(1), wf.i64),
        (np.int64(1), np.float32(1), wf.f32),
        (np.float16(1), np.float32(1), wf.f32),
        (np.uint8(1), 200, wf.u8),
        (np.uint8(1), 300, wf.i64),
        (np.int32(1), 0.5, wf.f32),
        (np.float16(1), 0.5, wf.f16),
        (np.float32(1), 1e-60, wf.f64),
        (np.True_, True, wf.i64),
    ],
)
def test_promotion(a, b, expected):
    @wf.kernel
    def name_of_sum(a, b: wf.Const):
        return wf.static(str((a + b).dtype))

    assert name_of_sum(a, b) == expected.name


def test_literals_are_f64_in_a_kernel_that_has_f64():
    @wf.kernel
    def tenths(out):
        for i in wf.parallel(len(out)):
            out[i] = i * 0.1

    for dtype in (np.float32, np.float64):
        out = np.zeros(9, dtype)
        tenths(out)
        np.testing.assert_array_equal(out, np.arange(9, dtype=dtype) * dtype(0.1))


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq])
def test_a_negative_number_compares_right_with_a_u64(compare):
    @wf.kernel
    def both_ways(a: wf.i64, b: wf.u64):
        return compare(a, b), compare(b, a), compare(b, -1)

    for a, b in [(-1, 2**64 - 1), (5, 5), (7, 2**63)]:
        assert both_ways(a, b) == (compare(a, b), compare(b, a), compare(b, -1))


def test_conversions_and_bits():
    @wf.kernel
    def convert(x: wf.f32, n: wf.i32):
        wrapped = wf.u8(n), np.int8(n), wf.u32(n) * 0x9E3779B9
        return *wrapped, wf.i32(x), wf.bit_cast(x, wf.u32), wf.bit_cast(wf.i32(0x3FC00000), wf.f32), wf.count_ones(n)

    assert convert(-2.5, 511) == (255, -1, 511 * 0x9E3779B9 % 2**32, -2, 0xC0200000, 1.5, 9)


def test_philox_gives_the_published_answers():
    @wf.kernel
    def bits(seed: wf.u64, index: wf.u64, draw: wf.u64):
        return wf.random_bits(seed, index, draw)

    assert bits(0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    digits_of_pi = 0x299F31D0_A4093822, 0x85A308D3_243F6A88, 0x03707344_13198A2E
    assert bits(*digits_of_pi) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_random_numbers_have_their_moments(dtype):
    @wf.kernel
    def draw(out):
        for i in wf.parallel(len(out)):
            out[i] = wf.random(7, i), wf.random_normal(7, i, draw=1), wf.random_below(6, 7, i, draw=2)

    out = np.zeros((20_000, 3), dtype)
    draw(out)
    assert 0 <= out[:, 0].min() < out[:, 0].max() < 1 and set(out[:, 2]) == set(range(6))
    np.testing.assert_allclose(out.mean(0), [0.5, 0, 2.5], atol=0.04)
    np.testing.assert_allclose(np.cov(out.T), np.diag([1 / 12, 1, 35 / 12]), atol=0.06)


def test_an_integer_to_a_negative_power_is_a_fraction():
    def function(out, n):
        for i in wf.parallel(len(out)):
            k = i - n
            out[i] = 2**-i, 3 * 10 ** (-1 - i), 2**k, 0.5 * (i + 2) ** k, 2 - 3 * -pow(-3, k), (-1) ** k * 7 // 2

    like_python(function, np.zeros((5, 6)), 2)


def test_a_power_that_is_used_as_an_integer_must_be_one():
    kernel = wf.kernel(lambda base, n: base**n % 1000)
    assert kernel(3, 39) == 3**39 % 1000 and kernel(-1, -3) == 999
    with pytest.raises(wf.KernelAssertionError, match="an integer to a negative power is a fraction"):
        kernel(3, -1)


def test_a_power_by_an_argument_can_be_captured():
    @wf.kernel
    def powers(x, n):
        for i in wf.parallel(len(x)):
            x[i] = i**n

    x = wf.zeros(4, wf.i64)
    with pytest.raises(wf.KernelAssertionError):
        powers(x, -1)
    with wf.capture() as graph:
        powers(x, 3)
    graph()
    assert list(x) == [0, 1, 8, 27]


def test_a_power_that_is_returned_has_pythons_type():
    kernel = wf.kernel(lambda base, n: (base**n, 2 * base**n + 1))
    assert repr(kernel(3, 39)) == repr((3**39, 2 * 3**39 + 1)) and kernel(4, -1) == (0.25, 1.5)


def test_types_are_asked_for_as_in_numpy():
    def function(x, k):
        kinds = isinstance(x, np.ndarray), isinstance(x[0], np.floating), isinstance(k[0], np.floating)
        return *kinds, x.dtype == np.float32, x.dtype != np.float64, k.dtype in (np.int8, int)

    like_python(function, np.ones(1, np.float32), np.ones(1, int))

"""Control flow and functions. Each kernel is also run as plain Python, which gives the right answer."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from support import like_python

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")

VALUES = np.array([3, -1, 4, 1, -5, 9, 2, 6, 0, 5])
CASES = []


def case(function):
    """Takes `x`, the values above, and fills `out` or returns something."""
    CASES.append(function)
    return function


@case
def names_first_assigned_in_branches(x, out):
    for i in wf.parallel(len(x)):
        if x[i] > 4:
            a, b = 1, (2, 3.5)
        elif x[i] > 0:
            a, b = 0.5, (x[i], 1)
        else:
            continue
        out[i] = a + b[0] * b[1]


@case
def a_variable_widens_in_a_loop(x, out):
    total, count, a, b = 0, 0, 0, 0
    for i in range(len(x)):
        total += x[i] / 4
        count += x[i] > 0
        a, b = b, total
    return total, count, a, b


@case
def a_name_changes_its_type_and_shape(x, out):
    t = 1.5
    for i in range(len(x)):
        t = (i, x[i])
        t = t[0]
        out[t] = x[t]


@case
def while_break_continue(x, out):
    for i in wf.parallel(len(x)):
        n, steps = abs(x[i]) + 1, 0
        while True:
            if n == 1:
                last = steps * 2
                break
            steps += 1
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
        out[i] = last


@case
def loops_with_else(x, out):
    for i in wf.parallel(len(x)):
        for j in range(i):
            if x[j] > x[i]:
                found = j
                break
        else:
            found = -1
        k = 0
        while k < x[i]:
            k += 2
            if k == 6:
                break
        else:
            k += 100
        out[i] = found + 1000 * k


@case
def the_index_outlives_its_loop(x, out):
    for i in wf.parallel(len(x)):
        for j in range(len(x)):
            if j > x[i]:
                break
        for k in range(20):
            last = k * i
        out[i] = j + 100 * k + 10_000 * last


@case
def assigned_and_read_under_the_same_condition(x, out):
    for i in wf.parallel(len(x)):
        if x[i] > 0:
            root = math.sqrt(x[i])
        if x[i] > 2:
            out[i] = root


@case
def ranges_with_steps(x, out):
    for i in wf.parallel(range(len(x) - 1, 0, -2)):
        for j in range(i, -3, -2):
            out[i] += j
        for j in range(-4, 11, x[i] or 1):
            out[i] += 0.01 * j
        for j in reversed(range(1, i, 3)):
            out[i] = out[i] * 2 + j


@case
def loops_over_arrays(x, out):
    for i, v in enumerate(x[1:], 1):
        out[i] = v
    total = 0
    for a, b in zip(x, x[::-1], strict=True):
        total = total * 2 + a - b
    for a, b in itertools.product(range(1, 4), x[-3:]):
        total = total * 2 + a * b
    return total, x[-1], x[2:-2][1], len(x[3:100:2])


@case
def jumps_out_of_unrolled_loops(x, out):
    for i in wf.parallel(len(x)):
        total = 0
        for limit, weight in ((1, 0.5), (3, 2), (5, 7)):
            if x[i] == limit:
                continue
            for k in wf.static(range(6)):
                if k > x[i]:
                    break
                total += weight
            if x[i] < limit:
                break
        else:
            total = -total
        out[i] = total


@case
def short_circuits_guard_their_operands(x, out):
    for i in wf.parallel(len(x)):
        j = i * 1_000_000_007 if i % 2 else i
        out[i] = (j < len(x) and x[j] > 0) + 2 * (0 <= j < len(x) > x[j]) + 4 * (x[i] or 7) + (x[j] if j < 10 else -1)


@case
def membership_and_tuples(x, out):
    for i in wf.parallel(len(x)):
        first, *rest = x[i], i, 2, 3
        out[i] = (first in (1, 9)) + 2 * (i not in range(2, 9, 3)) + 4 * ((first, i) < (4, 1)) + 8 * rest[i % 3 - 3]


@case
def walrus_and_match(x, out):
    for i in wf.parallel(len(x)):
        if (square := x[i] * x[i]) > 30:
            out[i] = square
            continue
        match x[i], i % 2:
            case (3 | 4, 0):
                out[i] = 1
            case (v, 1) if v < 0:
                out[i] = v
            case _:
                out[i] = 0.5


@wf.func
def search(x, wanted, start=0):
    for i in range(start, len(x)):
        if x[i] == wanted:
            return i, True
    return -1, False


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@case
def functions_return_from_anywhere(x, out):
    for i in wf.parallel(len(x)):
        place, found = search(x, wanted=i)
        out[i] = place + 100 * found + functools.partial(search, x)(i, 4)[0] * fibonacci(7)


@case
def inner_functions_and_lambdas(x, out):
    scale = 2

    def apply(f, *values, offset=0):
        return [f(v) * scale + offset for v in values]

    scale = x[0]
    for i in wf.parallel(len(x)):
        out[i] = sum(apply(lambda v, i=i: v if v > i else -v, x[i], 5, offset=1)) + max(map(abs, (x[i], 3)))


@case
def folds_of_any_length(x, out):
    for i in wf.parallel(len(x)):
        out[i] = sum(x[j] * k for j in range(i) if x[j] > 0 for k in (1, 0.5)) + min(v - i for v in x)
        out[i] += 1000 * any(v < 0 for v in x[i:]) + 2000 * all(j < len(x) and x[j] != 9 for j in range(i + 3))
    return sum(x), max(x), x.min(), np.sum(x[2:]), math.prod(x[:4]), *min((abs(v - 7), k) for k, v in enumerate(x))


@case
def lists_and_dicts(x, out):
    for i in wf.parallel(len(x)):
        counts = [0] * 3
        for v in x[: i + 1]:
            counts[v % 3] += 1
        squares = []
        for k in range(3):
            squares.append(counts[k] ** 2)
        named = {"low": sorted(squares)[1], "high": max((s, k) for k, s in enumerate(squares))[1]}
        named["low"] += 1
        out[i] = named["low"] + 100 * named["high"]


class Pair(NamedTuple):
    low: float
    high: float


@dataclass
class Complex:
    re: float
    im: float = 0.0

    def __mul__(self, other):
        return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    @property
    def size(self):
        return max(abs(self.im), abs(self.re))


@case
def records(x, out):
    for i in wf.parallel(len(x)):
        z, seen = Complex(1), Pair(9, 0)
        for _ in range(i):
            z = z * Complex(0.5, x[i] / 8)
            z.re += 1
            seen = Pair(min(seen.low, z.size), high=max(seen.high, z.size))
        out[i] = seen.high - seen.low


@case
def reductions(x, out):
    total, least, positive, any_zero, flag = 0, 100, 0, False, False
    centre = wf.Vector([0.0, 1.0])
    for i in wf.parallel(len(x)):
        total += x[i] / 2
        least = min(least, x[i])
        if x[i] > 0:
            positive = positive + 1
        if x[i] == 9:
            flag = True
        any_zero = any_zero or x[i] == 0
        centre -= wf.Vector([x[i], i])
    for i in wf.parallel(len(x)):
        out[i] = x[i] - total / positive
    return total, least, positive, any_zero, flag, *centre


@case
def reductions_in_other_words(x, out):
    low, high, peak, product, total = math.inf, -math.inf, 0, 1, 0.5
    for i in wf.parallel(len(x)):
        low, high = min(low, x[i]), max(x[i], high, 1)
        if peak < x[i] * i:  # noqa: PLR1730
            peak = x[i] * i
        product *= x[i] or 1
        total = total + x[i] - 3 * i
    return low, high, peak, product, total


@case
def a_flag_set_after_a_branch(x, out):
    ran, total = False, 0
    for i in wf.parallel(len(x)):
        if x[i] > 0:
            for j in range(i):
                total += j
        ran = True
    return ran, total


@case
def long_slices(x, out):
    out[:] = x
    out[2:] *= 2
    for i in wf.parallel(2):
        out[5 * i : len(x) // (2 - i)] += x[: len(x) // 2]
    x[::2] = 7
    return np.dot(x, out), x[1:] @ x[:-1], out.mean(), 9 in x, 8 in x, max(range(len(x)), key=lambda i: x[i] % 9)


@case
def a_list_grows_in_a_constant_range(x, out):
    found = []
    for k in range(8):
        found.append(x[k] * k)
    return found


@case
def updates_of_shared_elements(x, out):
    for i in wf.parallel(1000):
        out[i % 3] += i
    for i in wf.parallel(range(3, 9)):
        out[i] += 1
        out[i + 1] -= 0.25
    for _ in wf.parallel(20):
        out[9] *= 2


def smooth(source, to):
    for i in wf.parallel(range(1, len(source) - 1)):
        to[i] = (source[i - 1] + source[i + 1]) // 2


@case
def parallel_loops_inside_control_flow(x, out):
    sweeps = 0
    while True:
        change = 0.0
        smooth(x, out)
        for i in wf.parallel(range(1, len(x) - 1)):
            change += abs(out[i] - x[i])
            x[i] = int(out[i])
        sweeps += 1
        if change < 12 or sweeps == 8:
            return sweeps, change


@case
def private_arrays(x, out):
    for i in wf.parallel(len(x)):
        stack = np.zeros(10, np.int64)
        for j in range(i + 1):
            k = j
            while k > 0 and stack[k - 1] > x[j]:
                stack[k] = stack[k - 1]
                k -= 1
            stack[k] = x[j]
        out[i] = stack[i // 2]


@case
def slices_as_vectors(x, out):
    for i in wf.parallel(range(1, len(x) - 1)):
        out[i] = np.dot(x[i - 1 : i + 2], x[:3]) + (x[-3:] * wf.Vector([1, 2, i])).sum()


@case
def a_static_while(x, out):
    step = 1
    while wf.static(step < 8):
        out[step] = x[(1, 2, 3, 4, 5)[step]]
        step *= 2


@case
def sets_and_ranges(x, out):
    return len({1, 2}), x[0] in {x[1], 3}, range(1, 10)[-x[0]], *(max(k, 1) for k in range(3))


@case
def the_index_of_a_short_loop_is_a_constant(x, out):
    for k in range(3):
        out[k] = max(k, 1) + sorted([2, k, 1])[1] + min([-k, 1], key=abs)


@case
def a_walrus_in_a_default(x, out):
    last = 0
    for i in range(len(x)):
        out[i] = last + (lambda step=(last := x[i]): step)()  # noqa: PLC3002


@case
def a_message_is_made_only_on_a_failure(x, out):
    def counted():
        out[0] += 1
        return out[0]

    assert x[0] > 0, f"failure {counted()}"


@pytest.mark.parametrize("function", CASES)
def test_it_does_what_python_does(function):
    like_python(function, VALUES, np.zeros(len(VALUES)))


def test_a_name_from_a_condition_is_carried_only_if_it_may_be_skipped(device):
    def function(x):
        total, d = 0.0, 7.0
        for k in range(len(x)):
            if (e := x[k] - 2) > 0 and (d := e * 2) > 3:
                total += e
            total += d
        return total, e

    like_python(function, np.array([1.0, 3, 0, 5, 2]))

"""Each error names its cause and the user's own line, which is marked here with a comment."""

# ruff: noqa: PERF402

import math
import random

import numpy as np
import pytest
from support import check_place

import wavefit as wf

TABLE = [1, 2]
REFUSED = []


def refused(function):
    REFUSED.append(function)
    return function


@refused
def a_misspelt_name(x):
    total = 1
    x[0] = totl  # error: did you mean `total`?  # noqa
    return total


@refused
def a_float_index(x):
    x[len(x) / 2] = 1  # error: divide with `//`


@refused
def too_many_indices(x):
    x[0, 1] = 1  # error: takes 1 index, not 2


@refused
def a_lost_fraction(x):
    x[0] = x[1] * 0.5  # error: `x` holds i32, and this is a float


@refused
def a_lost_fraction_in_an_update(x):
    for i in wf.parallel(3):
        x[i] /= 2  # error: `x` holds i32, and this is a float


@refused
def a_literal_too_large(x):
    x[0] = 2**40  # error: does not fit


@refused
def a_whole_array(x):
    x[:] = x + 1  # error: loop over its elements


@refused
def overlapping_slices(x):
    x[1:] = x[:-1]  # error: may overlap


@refused
def two_kinds_of_reduction(x):
    total = 1
    for i in wf.parallel(3):
        total = total * 2 + x[i]  # error: iterations run in any order


@refused
def a_reduction_by_a_function_of_ones_own(x):
    def maximum(a, b):
        return a if abs(a) > abs(b) else b

    best = 0
    for i in wf.parallel(3):
        best = maximum(best, x[i])  # error: only with the `max` of Python, NumPy or Wavefit
    return best


@refused
def nested_parallel_loops(x):
    for i in wf.parallel(3):
        for j in wf.parallel(3):  # error: cannot stand in another
            x[i] = j


@refused
def a_start_taken_for_an_axis(x):
    for i in wf.parallel(1, len(x)):  # error: wf.parallel(range(start, stop))
        x[i] = 0


@refused
def break_from_a_parallel_loop(x):
    for _ in wf.parallel(3):
        break  # error: `break` cannot leave


@refused
def return_from_a_parallel_loop(x):
    for i in wf.parallel(3):
        return i  # error: `return` cannot leave


@refused
def a_carried_variable(x):
    best = 0
    for i in wf.parallel(3):
        if x[i] > best:  # error: best = max(best, ...)
            best, x[0] = x[i], i
    return best


@refused
def a_running_total(x):
    total = 0
    for i in wf.parallel(3):
        total += x[i]  # error: iterations run in any order
        x[i] = total


@refused
def an_iterations_variable_afterwards(x):
    for i in wf.parallel(3):
        v = x[i]
    return v  # error: belongs to each iteration


@refused
def an_outer_vector_changed(x):
    v = wf.vec2(0)
    for i in wf.parallel(2):
        v[i] = x[i]  # error: from outside the parallel loop


@refused
def two_shapes(x):
    v = 1
    if x[0]:
        v = wf.vec2(1)
    return v  # error: a vector of 2 on one path and `1` on another


@refused
def arrays_swapped_in_a_loop(x):
    y = wf.local(4, wf.i32)
    for _ in range(len(x)):
        x, y = y, x  # error: wf.static


@refused
def read_before_assignment(x):
    for i in range(len(x)):
        x[i] = previous  # error: read before it is assigned  # noqa
        previous = i  # noqa


@refused
def a_list_that_grows(x):
    found = []
    for v in x:
        found.append(v)  # error: a list of 0 on one path and a list of 1 on another


@refused
def a_list_with_two_names(x):
    a = b = [1, 2]
    a[0] = 5  # error: another name
    return b[0]


@refused
def a_set_of_run_time_values(x):
    return len({x[0], x[1]})  # error: only after `in`


@refused
def a_name_from_a_comprehension(x):
    last = 0
    total = sum((last := v) for v in x)
    return total, last  # error: has no value after that


@refused
def a_global_changed(x):
    TABLE[0] = 5  # error: from outside this function


@refused
def a_global_statement(x):
    global TABLE  # error: does not support `global`
    TABLE = 1


@refused
def a_try(x):
    try:  # error: does not support `try`
        x[0] = 1
    finally:
        x[1] = 1


@refused
def pythons_random(x):
    return random.random()  # error: use `wf.random`


@refused
def numpys_random(x):
    return np.random.rand()  # error: use `wf.random`


@refused
def an_unknown_function(x):
    return math.gamma(x[0])  # error: does not support `math.gamma`, except on constants


@refused
def a_host_array(x):
    return wf.zeros(3)[0]  # error: `wf.local`


@refused
def a_run_time_shape(x):
    for i in wf.parallel(3):
        wf.local(i)  # error: known when compiling


@refused
def a_run_time_static(x):
    if wf.static(x[0] > 1):  # error: wf.Const
        pass


@refused
def a_barrier_without_a_block(x):
    for _ in wf.parallel(3):
        wf.barrier()  # error: block=256


@refused
def an_atomic_on_a_value(x):
    wf.atomic_add(x[0] + 1, 1)  # error: needs an array's element


@refused
def vectors_of_two_lengths(x):
    return wf.vec2(1) + wf.vec3(1)  # error: do not have one shape


@refused
def a_vector_as_a_condition(x):
    if wf.vec2(x[0]) > 0:  # error: `.any()`
        pass


@refused
def a_constant_division_by_zero(x):
    return x[0] % 0  # error: by zero


@refused
def a_string_in_arithmetic(x):
    return x[0] + "1"  # error: `+` does not apply to a number of type i32 and `'1'`


@refused
def a_certain_failure(x):
    assert len(TABLE) == 3, "three are needed"  # error: always fails: three are needed


@refused
def an_array_returned(x):  # error: cannot return an array
    return x


@refused
def a_result_on_one_path(x):  # error: nothing on others
    if x[0]:
        return 1


@refused
def recursion(x):
    if x[0] > 0:
        recursion(x)  # error: is recursive


@pytest.mark.parametrize("function", REFUSED)
def test_what_is_not_supported_is_reported(function):
    with pytest.raises(wf.CompileError) as raised:
        wf.kernel(function)(np.zeros(4, np.int32))
    check_place(raised.value, function)


def test_an_error_in_a_function_shows_its_callers():
    @wf.func
    def inner(v):
        größe = v & 1  # error: `&` needs integers
        return größe

    @wf.kernel
    def outer(v: wf.f32):
        return 2 * inner(v)

    with pytest.raises(wf.CompileError) as raised:
        outer(1)
    check_place(raised.value, inner)
    lines = str(raised.value).splitlines()
    assert lines[2] == "            ^^^^^" and lines[3].startswith("called from")
    assert lines[4:] == ["    return 2 * inner(v)", "               ^^^^^^^^"]


def test_a_failed_assert(device):
    def function(x):
        for i in wf.parallel(len(x)):
            assert x[i] < 2, f"x[{i}] is {x[i]:.2f}"  # error: assertion failed: x[1] is 2.50

    kernel = wf.kernel(function)
    with pytest.raises(AssertionError) as raised:
        kernel(np.array([1, 2.5]))
    check_place(raised.value, function)
    kernel(np.array([1, 1.5]))


def test_a_raise(device):
    def root(v):
        if v >= 0:
            return math.sqrt(v)
        raise ValueError(f"{v} is negative")  # error: ValueError: -4.0 is negative

    kernel = wf.kernel(root)
    assert kernel(4.0) == 2
    with pytest.raises(wf.KernelAssertionError) as raised:
        kernel(-4.0)
    check_place(raised.value, root)


def test_a_name_that_was_never_assigned(device):
    def last(n):
        for i in range(n):
            pass
        return i  # error: `i` is read before it is assigned

    assert wf.kernel(last)(3) == 2
    with pytest.raises(wf.KernelAssertionError) as raised:
        wf.kernel(last)(0)
    check_place(raised.value, last)


def test_checked_mode(device):
    def shift(x):
        for i in wf.parallel(len(x)):
            x[i] = x[i + 1]  # error: index [4] is out of bounds for `x`, whose shape is [4]

    def divide(n):
        return 1 // n  # error: by zero

    for function, argument in ((shift, np.zeros(4)), (divide, 0)):
        with pytest.raises(wf.KernelAssertionError) as raised:
            wf.kernel(function, checked=True)(argument)
        check_place(raised.value, function)


def test_verifying_finds_an_index_out_of_bounds_before_the_launch(device):
    def shift(x, by):
        for i in wf.parallel(len(x)):
            x[i + by] = 1  # error: index [4] is out of bounds for `x`, whose shape is [4]

    x = np.zeros(4)
    with pytest.raises(wf.KernelAssertionError) as raised:
        wf.kernel(shift, verify=True)(x, 1)
    check_place(raised.value, shift)
    assert not x.any()
    wf.kernel(shift, verify=True)(x, 0)
    assert x.all()


def test_the_emulator_names_the_line_that_leaves_its_array():
    def far(x):
        for i in wf.parallel(len(x)):
            x[i + 1_000_000] = 1  # error: stopped

    with wf.device("emu"), pytest.raises(wf.DeviceError) as raised:
        wf.kernel(far)(np.zeros(4))
    check_place(raised.value, far)


@pytest.mark.parametrize("padding", ["\n", " " * 100_000], ids=["lines", "one line"])
def test_the_mark_under_a_long_loop_is_short(padding):
    text = f"kernel k(y: mut [f32; n]) {{ parallel for i in 0..n {{ y[i + 1] = 1.0;{padding}}} }}"
    with pytest.raises(wf.DeviceError) as raised:
        wf.compile(text)(wf.zeros(4, wf.f32, "emu:gfx942"))
    assert "^^^" in str(raised.value) and len(str(raised.value)) < 2000


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1, np.zeros(3)), r"`x` must be an Array\[f32, 1\], but holds f64 in the shape \(3,\)"),
        ((1, np.zeros((3, 1), np.float32)), r"holds f32 in the shape \(3, 1\)"),
        ((1, [1.0]), "`x` must be an array, not a list of 1"),
        ((1, np.zeros(3, "m8[s]")), "`timedelta64.*` is no type"),
        ((1.5, np.zeros(3, np.float32)), "`n` must be an integer, not `1.5`"),
        ((256, np.zeros(3, np.float32)), "`n` is 256, which does not fit u8"),
        ((1,), "missing a required argument: 'x'"),
        ((1, np.broadcast_to(np.float32(0), 3)), "writes `x`, which is read-only"),
    ],
)
def test_wrong_arguments(device, arguments, words):
    @wf.kernel
    def put(n: wf.u8, x: wf.Array[wf.f32, 1]):
        x[0] = n

    put(1, np.zeros(3, np.float32))
    with pytest.raises(wf.ArgumentError, match=words):
        put(*arguments)


def test_a_function_without_source():
    names = {}
    exec("def lost(x):\n    x[0] = 1", names)  # noqa: S102
    with pytest.raises(wf.CompileError, match="the source of `lost` is not to be found"):
        wf.kernel(names["lost"])(np.zeros(1))


def test_wrong_names_of_options_and_devices():
    with pytest.raises(wf.ArgumentError, match="no option `fastmath`"):
        wf.kernel(fastmath=True)
    with pytest.raises(wf.ArgumentError, match="`without` does not know `hoisting`"):
        wf.kernel(without=["hoisting"])
    with pytest.raises(wf.DeviceError, match="unknown device `gpu`"):
        wf.device("gpu")

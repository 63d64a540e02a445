"""Arrays that share memory with each other, or with themselves, and updates whose right side writes."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import like_python

import wavefit as wf


@wf.kernel
def both(f, g):
    for i in wf.parallel(len(f)):
        f[i] += 1
        g[i] += 2


def is_atomic(kernel, *arguments):
    return "atomic" in kernel.ir(*arguments)


@pytest.mark.parametrize("make", [np.asarray, wf.array])
def test_an_update_is_atomic_just_where_another_array_may_meet_it(device, make):
    x, table = make(np.zeros(64, np.int32)), make(np.zeros((32, 4), np.int32))
    for f, g in [(x[:32], x[32:]), (x, x), (x[::2], x[1::2]), (table[:, 0], table[:, 3])]:
        assert not is_atomic(both, f, g)
    for f, g in [(x[1:], x[:-1]), (x, x[::-1]), (table[:, 0], table.reshape(-1)[:32])]:
        assert is_atomic(both, f, g) and is_atomic(wf.kernel(lambda f, g=g: both(f, g)), f)
    both(x[:32], x[32:])
    both(x[1:], x[:-1])
    assert list(x) == [3] + [4] * 31 + [5] * 31 + [3]


def test_an_array_passed_twice_is_updated_with_atomics(device):
    @wf.kernel
    def springs(f, g, other):
        for i in wf.parallel(len(f)):
            f[i] += 1
            g[other[i]] -= 1

    force, other = wf.zeros(512), wf.array(np.random.default_rng(0).permutation(512))
    assert springs.ir(force, wf.zeros(512), other).count("atomic") == 1
    assert springs.ir(force, force, other).count("atomic") == 2
    springs(force, force, other)
    assert not force.numpy().any()


@pytest.mark.parametrize("dtype", ["i4", "f8", ">i4"])
def test_updates_of_a_broadcast_all_count(device, dtype):
    @wf.kernel
    def count(y):
        for j, i in wf.parallel(y.shape):
            y[j, i] += 1

    total = np.zeros(8, dtype)
    size = total.itemsize
    count(as_strided(total, (300, 4), (0, 2 * size)))
    assert total.tolist() == [300, 0] * 4
    windows = as_strided(total, (6, 3), (size, size))
    if dtype == ">i4":
        with pytest.raises(wf.ArgumentError, match="`y` is unaligned or byte-swapped, and shares memory"):
            count(windows)
    else:
        count(windows)
        assert total.tolist() == [301, 2, 303, 3, 303, 3, 302, 1]


def test_a_broadcast_does_not_grow_on_its_way(device):
    tracemalloc.start()
    found = wf.kernel(lambda x: x[len(x) - 1, 2])(np.broadcast_to(np.arange(3.0), (1 << 24, 3)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 2 and peak < 1 << 24


def test_a_swapped_array_passed_twice_is_one(device):
    x = np.zeros(4, ">i4")
    both(x, x)
    assert x.tolist() == [3] * 4
    with pytest.raises(wf.ArgumentError, match="byte-swapped"):
        both(x[1:], x[:-1])


def test_long_slices_of_one_memory_are_not_copied_over_each_other(device):
    @wf.kernel
    def copy(to, source):
        to[:] = source

    x = np.arange(8)
    copy(x[::2], x[1::2])
    copy(x, x)
    with pytest.raises(wf.CompileError, match="may overlap"):
        copy(x[1:], x[:-1])
    assert x.tolist() == [1, 1, 3, 3, 5, 5, 7, 7]


def replace(v, at):
    v[at] = 10
    return 2


@pytest.mark.parametrize("dtype", ["i2", "i4", "f8"])
def test_an_element_is_read_before_the_right_side(device, dtype):
    def function(v, rows):
        v[0] += replace(v, 0)
        for i in wf.parallel(range(1, len(v))):
            v[i] *= replace(v, i)
        own = np.zeros(2)
        own[1] -= replace(own, 1)
        # A row is a view in NumPy, and so is read afterwards.
        rows[0] += replace(rows, (0, 1))
        return own[1]

    like_python(function, np.ones(3, dtype), np.ones((2, 2), dtype))


def test_a_vector_is_read_before_the_right_side(device):
    @wf.kernel
    def update(v, m):
        v[0] += replace(v, 0)
        m[0] @= replace(m, 0) * wf.Matrix.identity(2)

    v, m = wf.ones(1, wf.vec2), wf.ones(1, wf.mat2)
    update(v, m)
    assert set(v.numpy().flat) == {3} and set(m.numpy().flat) == {2}


def test_an_atomic_update_fails_if_its_right_side_writes_its_element(device):
    @wf.kernel
    def update(v, k, other):
        for _ in wf.parallel(1):
            v[k] += replace(v, other)

    v = np.ones(2, np.int32)
    update(v, 0, 1)
    assert v.tolist() == [3, 10]
    with pytest.raises(wf.KernelAssertionError, match="split the update"):
        update(v, 0, 0)


def test_the_code_that_is_shown_keeps_the_atomics_of_arrays_that_overlap():
    @wf.kernel
    def pull(f, g, other):
        for i in wf.parallel(len(f)):
            f[i] += 1
            g[other[i]] -= 1

    f, g, other = np.zeros(512, np.float32), np.zeros(512, np.float32), np.arange(512)
    assert "global_store" in pull.isa("gfx942", f, g, other)
    assert "global_store" not in pull.isa("gfx942", f, f, other)

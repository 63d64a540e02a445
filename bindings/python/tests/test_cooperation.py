"""Atomics, shared arrays, and the operations of blocks and waves."""

# ruff takes the names of sizes for undefined types.
# ruff: noqa: F821

import linecache

import numpy as np
import pytest

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")


def test_atomics():
    @wf.kernel
    def gather(x, kept, cells):
        for i in wf.parallel(len(x)):
            if x[i] % 3 == 0:
                kept[wf.atomic_add(cells[0], 1)] = x[i]
            wf.atomic_max(cells, 1, x[i])
            wf.atomic_min(cells[2], -x[i])
            wf.atomic_or(cells[3], 1 << (x[i] % 5))
            if wf.atomic_cas(cells[4], 0, 7) == 0:
                wf.atomic_sub(cells[5], 1)

    x = np.arange(300, dtype=np.int32)
    kept, cells = np.zeros(100, np.int32), np.zeros(6, np.int32)
    gather(x, kept, cells)
    assert sorted(kept) == list(x[::3]) and cells.tolist() == [100, 299, -299, 31, 7, -1]


def test_a_local_counter_is_atomic_too():
    @wf.kernel
    def compact(x, kept):
        count = 0
        for i in wf.parallel(len(x)):
            if x[i] > 0:
                kept[wf.atomic_add(count, 1)] = x[i]
        return count

    kept = np.zeros(3, int)
    assert compact(np.array([5, 0, 7, -1, 6]), kept) == 3 and sorted(kept) == [5, 6, 7]


def test_an_update_is_atomic_only_where_iterations_may_meet():
    def atomics_in(function):
        return wf.kernel(function).ir(np.zeros((4, 4), np.float32), 1).count("atomic_add")

    def own(x, n):
        for i, j in wf.parallel(3, 2):
            x[i + n, 2 * j] += 1

    def row(x, n):
        for i, _ in wf.parallel(3, 2):
            x[i, n] += 1

    def neighbours(x, n):
        for i in wf.parallel(3):
            x[i, 0] += 1
            x[i + 1, 0] += 1

    assert [atomics_in(function) for function in (own, row, neighbours)] == [0, 1, 2]


def test_a_barrier_that_half_a_block_reaches_is_warned_of():
    @wf.kernel
    def halves(x):
        for i in wf.parallel(len(x), block=128):
            if wf.thread_id() < 64:
                wf.barrier()
            x[i] = 1

    with pytest.warns(RuntimeWarning, match="barrier") as caught:
        halves(np.zeros(0, np.float32))
    (warning,) = caught
    assert (warning.filename, linecache.getline(__file__, warning.lineno).strip()) == (__file__, "wf.barrier()")


def test_a_tiled_product():
    @wf.kernel
    def product(
        a: wf.Array[wf.f32, ("n", "k")], b: wf.Array[wf.f32, ("k", "m")], c: wf.Array[wf.f32, ("n", "m")], t: wf.Const
    ):
        for i, j in wf.parallel(c.shape, block=(t, t)):
            left, right = wf.shared((t, t), wf.f32), wf.shared((t, t), wf.f32)
            y, x = wf.thread_id(0), wf.thread_id(1)
            total = 0.0
            for start in range(0, a.shape[1], t):
                left[y, x], right[y, x] = a[i, start + x], b[start + y, j]
                wf.barrier()
                total += sum(left[y, k] * right[k, x] for k in range(t))
                wf.barrier()
            c[i, j] = total

    a, b = (np.random.default_rng(2).integers(-5, 5, shape).astype(np.float32) for shape in ((16, 24), (24, 32)))
    c = np.zeros((16, 32), np.float32)
    product(a, b, c, 8)
    np.testing.assert_array_equal(c, a @ b)
    with pytest.raises(wf.ArgumentError, match="the size `k` is 24 in `a` but 16 in `b`"):
        product(a, c, c, 8)
    with pytest.raises(wf.ArgumentError, match="no multiple of its block's 8"):
        product(a[:12], b, c[:12], 8)


def test_blocks_and_waves():
    @wf.kernel
    def collect(x, out):
        for i in wf.parallel(len(x), block=128, grid=1):
            v, lane = x[i], wf.lane_id()
            out[i, :5] = wf.wave_size(), wf.block_sum(v), wf.block_scan_add(v), wf.block_max(v), wf.block_id()
            out[i, 5:8] = wf.wave_min(v), wf.wave_shuffle(v, lane + 1), wf.count_ones(wf.wave_ballot(v > 50))
            out[i, 8:] = wf.wave_sum(wf.Vector(v, 1))

    x = np.random.default_rng(3).integers(0, 100, 256)
    out = np.zeros((256, 10), int)
    collect(x, out)
    size = out[0, 0]
    blocks, waves = x.reshape(2, 128), x.reshape(-1, size)
    of_blocks = blocks.sum(1).repeat(128), blocks.cumsum(1).ravel(), blocks.max(1).repeat(128), np.arange(256) // 128
    of_waves = waves.min(1).repeat(size), np.roll(waves, -1, 1).ravel(), (waves > 50).sum(1).repeat(size)
    np.testing.assert_array_equal(out.T[1:], [*of_blocks, *of_waves, waves.sum(1).repeat(size), [size] * 256])


@pytest.mark.parametrize("run", [2, 3, 4, 7, 12, 19])
def test_additions_to_a_run_at_any_address(device, run):
    @wf.kernel
    def deposit(at, grid):
        for i in wf.parallel(len(at)):
            for place in wf.static(range(run)):
                grid[wf.i64(at[i]) + place] += place + 1

    at, grid = np.random.default_rng(run).integers(0, 9000, 300), wf.zeros(9001 + run)
    deposit(at, grid[1:])
    assert ("red.global.add.v2.f32" in deposit.isa("sm_90", at, grid)) and "red." not in deposit.isa("sm_80", at, grid)
    expected = np.convolve(np.bincount(at, minlength=9001), np.arange(run) + 1)
    np.testing.assert_array_equal(grid.numpy(), [0, *expected])

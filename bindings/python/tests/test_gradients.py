"""The tape, against formulas and against differences."""

import ctypes
import re
from dataclasses import dataclass

import numpy as np
import pytest
import throw
from support import check_place, run_python

import wavefit as wf

RANDOM = np.random.default_rng(5)


@pytest.fixture
def cpu():
    with wf.device("cpu"):
        yield


@wf.kernel
def step(x, v):
    for i in wf.parallel(len(x)):
        v[i] -= 0.05 * wf.sin(x[i] - x[(i + 1) % len(x)])
    for i in wf.parallel(len(x)):
        x[i] += 0.05 * v[i]


@wf.kernel
def measure(x, loss):
    for i in wf.parallel(len(x)):
        loss[0] += x[i] * x[i]


def gradients(run, *starts, **options):
    arrays, loss = [wf.array(own) for own in starts], wf.zeros(1, wf.f64)
    with wf.tape(**options) as tape:
        run(*arrays, loss)
    ends = [own.numpy() for own in (*arrays, loss)]
    found = [own.numpy() for own in tape.gradients(loss, arrays)]
    for array, end in zip((*arrays, loss), ends, strict=True):
        np.testing.assert_array_equal(array.numpy(), end)
    return found, tape


def agrees(run, *starts, **options):
    """Holds the gradient to central differences along a random direction."""
    found, tape = gradients(run, *starts, **options)
    directions, losses = [RANDOM.normal(size=own.shape) for own in starts], []
    for length in (1e-6, -1e-6):
        run(
            *(wf.array(own + length * way) for own, way in zip(starts, directions, strict=True)),
            loss := wf.zeros(1, wf.f64),
        )
        losses.append(loss.item())
    slope = sum(np.vdot(*pair) for pair in zip(found, directions, strict=True))
    assert abs(slope) > 1e-4 and slope == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-6)
    return found, tape


def simulation(steps):
    def run(x, v, loss):
        for _ in range(steps):
            step(x, v)
        measure(x, loss)

    return run


def test_steps_that_overwrite_their_state(device):
    agrees(simulation(5), *RANDOM.normal(size=(2, 6)))


@pytest.mark.parametrize("copies", [0, 1, 3, 8, 30])
def test_a_budget_changes_only_the_memory(cpu, copies):
    starts = RANDOM.normal(size=(2, 500))
    expected, unbounded = gradients(simulation(70), *starts)
    found, tape = gradients(simulation(70), *starts, memory_bytes=copies * starts.nbytes + 8)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    # No partial derivative has `v` in it.
    assert unbounded.saved_bytes == 71 * starts[0].nbytes + 8
    assert starts.nbytes <= tape.saved_bytes <= max(copies, 1) * starts.nbytes + 8


def test_only_what_a_reverse_kernel_needs_is_saved(cpu):
    @wf.kernel
    def smooth(u, to):
        for i in wf.parallel(range(1, len(u) - 1)):
            to[i] = 0.5 * (u[i - 1] + u[i + 1])

    def run(a, b, loss):
        for number in range(12):
            smooth(a, b)
            smooth(b, a)
            if number == 7:
                measure(a[3:9], loss)
        measure(a, loss)

    starts = RANDOM.normal(size=(2, 40))
    # Each array as it first was, and `a` once more, since part of it has been squared.
    assert agrees(run, *starts)[1].saved_bytes == 3 * starts[0].nbytes + 8
    assert agrees(run, *starts, memory_bytes=starts.nbytes + 8)[1].saved_bytes == starts.nbytes + 8


def test_the_way_back_may_take_another_stream(device):
    x, v, loss = wf.array([0.5, 1.5], wf.f64), wf.zeros(2, wf.f64), wf.zeros(1, wf.f64)
    expected = gradients(simulation(3), x.numpy(), v.numpy())[0][0]
    with device.stream(), wf.tape() as tape:
        simulation(3)(x, v, loss)
    np.testing.assert_array_equal(tape.gradients(loss, [x])[0].numpy(), expected)
    device.release_temporaries()
    np.testing.assert_array_equal(gradients(simulation(3), np.array([0.5, 1.5]), np.zeros(2))[0][0], expected)


def test_views_copies_and_operators(cpu):
    def run(a, b, loss):
        c = wf.sin(a[1:] * a[:-1]) + b[::-1][1:] / 3
        a[::2] = c[:3]
        a[1] = 4.0
        c *= a[1:]
        b[:5].copy_from(c)
        wf.reduce(a * b.copy(), out=loss)

    agrees(run, *RANDOM.normal(size=(2, 6)), memory_bytes=0)
    agrees(run, *RANDOM.normal(size=(2, 6)))


def test_one_array_as_two_arguments(cpu):
    @wf.kernel
    def mix(a, b, c):
        for i in wf.parallel(len(a)):
            c[i] = a[i] * b[i]
            c[i] += wf.sin(a[i])

    def run(x, y, loss):
        mix(x, x[::-1], y)
        mix(x, y, x)
        measure(x, loss)

    agrees(run, *RANDOM.normal(size=(2, 6)))


def test_a_maximum_and_a_source_that_does_not_matter(cpu):
    def run(x, y, loss):
        y += x
        wf.reduce(x * x, "max", out=loss)

    (dx, dy), _ = gradients(run, np.array([1.0, -3, 2]), np.ones(3))
    assert (dx.tolist(), dy.tolist()) == ([0, -6, 0], [0, 0, 0])


def test_small_arrays_that_a_kernel_names(cpu):
    table, number, loss = np.array([2.0]), np.array(3.0), wf.zeros(1, wf.f64)

    @wf.kernel
    def multiply(loss):
        loss[0] = table[0] * number

    # This builds both into the code.
    multiply(loss)
    with wf.tape() as tape:
        multiply(loss)
    with pytest.raises(wf.ArgumentError, match=r"is passed `sources\[1\]`"):
        tape.gradients(loss, [table, number])
    assert tape.gradients(loss, [table])[0].item() == 3


def test_through_a_hash_grid(cpu):
    grid = wf.HashGrid(0.3)

    @wf.kernel
    def crowding(x: wf.Array[wf.dvec2, 1], loss):
        for i in wf.parallel(len(x)):
            loss[0] += sum((0.09 - (x[i] - x[j]).norm_squared()) ** 3 for j in grid.neighbours(x[i]))

    def run(x, loss):
        grid.build(x)
        crowding(x, loss)

    agrees(run, RANDOM.random((200, 2)), memory_bytes=0)


def test_structs_and_numpy_arrays(cpu):
    @dataclass
    class Ball:
        at: wf.dvec2
        bounces: wf.i32

    @wf.kernel
    def fly(balls, push, loss):
        for i in wf.parallel(len(balls)):
            balls[i].at *= push[i]
            balls[i].bounces += 1
            loss[0] += balls[i].at @ balls[i].at

    balls, push, loss = wf.full(2, Ball(wf.dvec2(1, 2), 0), Ball), np.array([2.0, 3.0]), np.zeros(1)
    with wf.tape() as tape:
        fly(balls, push, loss)
    at, by_push, whole, unused = tape.gradients(loss, [balls.at, push, balls, wf.ones(2)])
    assert (whole.at == at).all() and not whole.bounces.any() and not unused.any()
    assert (at.numpy().tolist(), by_push.numpy().tolist(), loss[0]) == ([[8, 16], [18, 36]], [20, 30], 65)


def test_a_launch_that_depends_on_order_is_not_run_again(cpu, capsys):
    @wf.kernel
    def shuffle(order, count):
        count[0] = 0
        for i in wf.parallel(len(order)):
            order[wf.atomic_add(count[0], 1)] = i

    @wf.kernel
    def gather(x, order, y):
        print("once")
        for i in wf.parallel(len(x)):
            y[i] = x[order[i]] * x[order[i]]

    n = 200_000
    x, y, order, count, loss = (
        wf.array(np.arange(n) / n),
        wf.zeros(n, wf.f64),
        wf.zeros(n, int),
        wf.zeros(1, int),
        wf.zeros(1, wf.f64),
    )
    with wf.tape(memory_bytes=0) as tape:
        shuffle(order, count)
        gather(x, order, y)
        measure(y, loss)
    np.testing.assert_allclose(tape.gradients(loss, [x])[0].numpy(), 4 * x.numpy() ** 3)
    assert capsys.readouterr().out == "once\n"


def test_a_derivative_can_be_stopped_or_given(cpu):
    @wf.kernel
    def rounded(x, loss):
        loss[0] = wf.with_slope(wf.round(x[0]), x[0], 2.0) * wf.stop_gradient(x[1])

    assert gradients(rounded, np.array([1.2, 5.0]))[0][0].tolist() == [10, 0]


def weighed(matrix):
    return sum(wf.sin(1.0 + place) * own for place, own in enumerate(matrix.entries))


def by_polar(a):
    rotation, stretch = wf.polar(a)
    return weighed(rotation) + weighed(stretch * stretch)


def by_signed_svd(a):
    u, s, vh = wf.signed_svd(a)
    return weighed(u @ np.diag(s * s * s + 1) @ vh) + (s * s).sum()


def by_tall_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return weighed(u @ np.diag(wf.exp(s)) @ vh)


def by_eigh(a):
    values, vectors = np.linalg.eigh(a)
    return weighed(vectors @ np.diag(wf.exp(values)) @ vectors.T)


def by_singular_values(a):
    return (np.linalg.svd(a, compute_uv=False) ** 3).sum()


def of_whole(function, columns=3):
    @wf.kernel
    def run(a, loss):
        loss[0] = function(wf.Matrix([[a[i, j] for j in range(wf.static(columns))] for i in range(3)]))

    return run


@pytest.mark.parametrize("function", [by_polar, by_signed_svd, by_tall_svd, by_eigh, by_singular_values])
def test_decompositions(cpu, function):
    columns = 2 if function is by_tall_svd else 3
    run = of_whole(function, columns)
    # Of a diagonal matrix no sweep is made.
    for matrix in RANDOM.normal(size=(3, 3)), np.diag([1.0, 3.0, 2.0]):
        agrees(run, matrix[:, :columns].copy())
    turn = np.linalg.qr(RANDOM.normal(size=(3, 3)))[0]
    for values in (1, 1, 1), (2, 2, 1), (2, 1, 1), (1, 1 + 1e-13, 1 - 1e-13):
        agrees(run, np.diag(np.array(values, float))[:, :columns].copy())
        agrees(run, (turn * values @ turn.T)[:, :columns].copy())
    assert np.isfinite(gradients(run, np.zeros((3, columns)))[0]).all()


def cubed(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return weighed(u @ np.diag(s + s * s * s) @ vh)


@pytest.mark.parametrize("values", [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, -1)])
def test_ties_at_zero_and_across_it(cpu, values):
    for run, columns in (of_whole(cubed), 3), (of_whole(cubed, 2), 2), (of_whole(by_eigh), 3):
        agrees(run, np.diag(np.array(values, float))[:, :columns].copy())


@pytest.mark.parametrize("memory_bytes", [None, 0])
def test_factors_that_meet_again_in_another_kernel(device, memory_bytes):
    @wf.kernel
    def take_apart(a: wf.Array[wf.dmat3, 1], u: wf.Array[wf.dmat3, 1], s, vh: wf.Array[wf.dmat3, 1]):
        for i in wf.parallel(len(a)):
            u[i], s[i], vh[i] = wf.signed_svd(a[i])

    @wf.kernel
    def put_together(a: wf.Array[wf.dmat3, 1], u: wf.Array[wf.dmat3, 1], s, vh: wf.Array[wf.dmat3, 1]):
        for i in wf.parallel(len(a)):
            a[i] = u[i] @ np.diag(s[i] * s[i]) @ vh[i]

    def run(a, loss):
        factors = wf.zeros(2, wf.dmat3), wf.zeros(2, wf.dvec3), wf.zeros(2, wf.dmat3)
        for _ in range(2):
            take_apart(a, *factors)
            put_together(a, *factors)
        wf.reduce((a * np.arange(18.0).reshape(2, 3, 3)).reshape(18), out=loss)
        seen.append(factors[1])

    seen = []
    agrees(run, np.array([np.eye(3), np.diag([2.0, 1, 2])]), memory_bytes=memory_bytes)
    # Only the way back moves the values apart.
    assert seen[0].numpy().tolist() == [[1, 1, 1], [4, 4, 1]]


def test_ties_in_f32(cpu):
    weights = np.sin(1.0 + np.arange(9)).reshape(3, 3)
    a, loss = wf.array(np.eye(3), wf.f32), wf.zeros(1)
    with wf.tape() as tape:
        of_whole(cubed)(a, loss)
    np.testing.assert_allclose(tape.gradients(loss, [a])[0].numpy(), 3 * weights + weights.T, atol=5e-3)


def test_what_has_no_derivative_names_its_line(cpu):
    @wf.kernel
    def scatter(x, y, count):
        for i in wf.parallel(len(x)):
            y[wf.atomic_add(count[0], 1)] = x[i]  # error: cannot be differentiated

    def run(x, y, loss):
        scatter(x, y, wf.zeros(1, int))
        measure(y, loss)

    with pytest.raises(wf.CompileError) as raised:
        gradients(run, np.ones(3), np.ones(3))
    check_place(raised.value, scatter._python_function)


def through_the_host(x, loss):
    scale = x.sum()  # error: goes to the host
    measure(x * scale, loss)


def through_numpy(x, loss):
    y = wf.array(x.numpy())  # error: goes to the host
    measure(y, loss)


def through_a_sort(x, loss):
    y = wf.sort(x)  # error: has no derivative
    measure(y, loss)


def through_bits(x, loss):
    y = x.view(wf.u64).copy()  # error: as integers
    measure(y.view(wf.f64), loss)


@pytest.mark.parametrize("run", [through_the_host, through_numpy, through_a_sort, through_bits])
def test_what_the_tape_cannot_follow_names_its_line(cpu, run):
    with pytest.raises(wf.ArgumentError) as raised:
        gradients(run, np.ones(3))
    check_place(raised.value, run)


def test_a_pause_makes_constants(cpu):
    x, loss = wf.array([1.0, 2.0], wf.f64), wf.zeros(1, wf.f64)
    with wf.tape() as tape:
        with tape.paused():
            scale, target = x.sum(), x.copy()
        measure(x * scale - target, loss)
        assert loss.item() == 20
    assert tape.gradients(loss, [x])[0].numpy().tolist() == [12, 24]

    with wf.tape() as tape:
        with tape.paused():
            x *= 2
        measure(x, loss)
    with pytest.raises(wf.ArgumentError, match="while the tape is paused"):
        tape.gradients(loss, [x])


@pytest.mark.parametrize("way", ["numpy", "lent", "lent meanwhile", "afterwards"])
def test_a_write_from_outside_is_noticed(cpu, way):
    x, v, loss = np.ones(4) if way == "numpy" else wf.ones(4, wf.f64), wf.ones(4, wf.f64), wf.zeros(1, wf.f64)
    outside = x if way == "numpy" else wf.from_dlpack(np.from_dlpack(x)) if way == "lent" else None
    with wf.tape() as tape:
        step(x, v)
        if way == "lent meanwhile":
            with tape.paused():
                outside = wf.from_dlpack(np.from_dlpack(x))
        if outside is not None:
            address = outside.ctypes.data if way == "numpy" else outside.address
            ctypes.c_double.from_address(address + 8).value = 7
        step(x, v)
        measure(x, loss)
    if way == "afterwards":
        v[0] = 3
    with pytest.raises(wf.ArgumentError, match="where its tape could not see"):
        tape.gradients(loss, [x])


def test_misuse(cpu):
    x, loss = wf.ones(3, wf.f64), wf.zeros(1, wf.f64)
    with wf.capture() as graph:
        measure(x, loss)
    with wf.tape() as tape:
        measure(x, loss)
        for words, misuse in [
            ("not inside another", wf.tape().__enter__),
            ("cannot see into a graph", graph),
            ("outside any tape", lambda: tape.gradients(loss, [x])),
            ("this tape records cpu", lambda: wf.ones(2, device="emu:gfx942")),
        ]:
            with pytest.raises(wf.ArgumentError, match=words):
                misuse()
    for words, misuse in [
        ("a list of arrays", lambda: tape.gradients(loss, x)),
        ("a list of arrays", lambda: tape.gradients(1.0, [x])),
        ("one element", lambda: tape.gradients(x, [x])),
        ("floats", lambda: tape.gradients(loss, [wf.zeros(1, int)])),
        ("writes the loss", lambda: tape.gradients(wf.zeros(1), [x])),
        ("records once", tape.__enter__),
        ("is recording", tape.paused().__enter__),
        ("a whole number", lambda: wf.tape(0.5)),
    ]:
        with pytest.raises(wf.ArgumentError, match=words):
            misuse()
    assert tape.gradients(loss, [x])[0].numpy().tolist() == [2, 2, 2]
    with pytest.raises(wf.ArgumentError, match="gives gradients once"):
        tape.gradients(loss, [x])


def test_the_gradient_of_a_throw_through_a_bounce(cpu):
    jelly = throw.Jelly(8, is_double=True)

    def run(velocity, loss):
        jelly.fly(velocity, throw.STEPS)
        loss.copy_from(jelly.loss)

    agrees(run, np.array([0.5, -1.5]), memory_bytes=1 << 20)


def test_the_example_finds_its_throw(tmp_path):
    said = run_python(throw.__file__, "--device", "cpu", "--out", tmp_path / "loss.png")
    first, last = map(float, re.search(r"from (\S+) to (\S+),", said).groups())
    assert last < first / 10_000 and (tmp_path / "loss.png").exists()

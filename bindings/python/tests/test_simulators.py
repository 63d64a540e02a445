"""Objects whose attributes change between calls, and the warnings for what is slow or racy."""

import copy
import gc
import inspect
import pickle
import warnings
import weakref

import numpy as np
import pytest
from support import is_emulated

import wavefit as wf
from wavefit._host import kernels


@pytest.fixture
def readings(monkeypatch):
    """Grows by one whenever a kernel is read."""
    seen, read = [], kernels.read_kernel
    monkeypatch.setattr(kernels, "read_kernel", lambda *given: seen.append(given[0]) or read(*given))
    return seen


class Heat:
    def __init__(self, cells):
        self.now, self.next, self.t, self.steps = wf.ones(cells), wf.zeros(cells), 0.0, 0

    @wf.kernel
    def diffuse(self):
        n = len(self.now)
        for i in wf.parallel(n):
            self.next[i] = self.now[(i + self.steps) % n] * 0.5 + self.t * 0.1 * i

    def advance(self, steps):
        for _ in range(steps):
            self.diffuse()
            self.now, self.next, self.t, self.steps = self.next, self.now, self.t + 0.3, self.steps + 1


def heat_by_numpy(cells, steps):
    now = np.ones(cells)
    for step in range(steps):
        now = np.roll(now, -step) * 0.5 + step * 0.03 * np.arange(cells)
    return now


def test_swapped_arrays_changing_numbers_and_new_simulators_need_no_new_reading(device, readings):
    Heat(7).advance(4)
    readings.clear()
    for cells in (5, 70):
        (heat := Heat(cells)).advance(20)
        np.testing.assert_allclose(heat.now, heat_by_numpy(cells, 20), rtol=1e-5)
    assert not readings


def test_a_simulator_is_copied_pickled_and_freed(device):
    (heat := Heat(6)).advance(3)
    for twin in (copy.deepcopy(heat), pickle.loads(pickle.dumps(heat))):
        twin.advance(2)
        np.testing.assert_allclose(twin.now, heat_by_numpy(6, 5), rtol=1e-5)
    np.testing.assert_allclose(heat.now, heat_by_numpy(6, 3), rtol=1e-5)
    gc.disable()
    try:
        watched = weakref.ref(heat), weakref.ref(heat.now)
        del heat
        assert [own() for own in watched] == [None, None]
    finally:
        gc.enable()


class Settings:
    value = 0


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda s, x: x[0] * (s.value * s.value / 3), [0.1, 0.7, 1e-30, 1.3, 2.9]),
        (lambda s, x: wf.u8(200) + s.value, [1, 2, 100, 300, 4]),
        (lambda s, x: wf.i32(x[0]) * s.value - 7 // (s.value + 3), [1, 2, 2**30, -5, 2**40, 0]),
        (lambda s, x: wf.Vector([x[0]] * s.value).sum(), [1, 2, 3, 4, 5]),
        (lambda s, x: (x[0], x[1], 5.0)[s.value % 3], [0, 1, 2, 3, 4]),
        (lambda s, x: (wf.Vector(s.value) * x[1]).norm(), [(1.0, 2), (3.0, 4), (0.5, 1), (2.0, 2, 2)]),
        (lambda s, x: x[0] * wf.static(np.float32(s.value).item().hex() > "0x1.4"), [1.0, 1.5, 1.1, 1.9]),
        (lambda s, x: x[1] ** s.value, [2, 3, 4, 0.5, 5]),
    ],
)
def test_a_number_that_becomes_an_argument_gives_what_the_constant_would(function, values):
    settings, x, kept = Settings(), np.array([3.3, 1.7], np.float32), wf.kernel(function)
    for settings.value in values:
        found, expected = kept(settings, x), wf.kernel(function)(settings, x)
        assert found == pytest.approx(expected, rel=2e-7) and type(found) is type(expected)


def test_a_small_table_costs_no_load_and_a_change_to_it_is_seen(device):
    weights = np.array([0.5, 0.25, 0.125], np.float32)

    @wf.kernel
    def blend(x):
        for i in wf.parallel(len(x)):
            x[i] = sum(weights[k] * (i + k) for k in range(3))

    x = np.zeros(4, np.float32)
    assert "weights" not in blend.ir(x).split("{")[0].split("kernel")[-1]
    for weights[1] in (0.25, 1, 2, 3, 0.25):
        blend(x)
        np.testing.assert_array_equal(x, [weights @ (i + np.arange(3)) for i in range(4)])


def test_a_shape_that_is_needed_when_compiling_is_built_in_and_followed(device):
    @wf.kernel
    def last_of_list(settings):
        x = settings.value
        return [x[k] for k in wf.static(range(len(x)))][-1]

    settings = Settings()
    for length in (6, 9, 6):
        settings.value = wf.array(np.arange(length))
        assert last_of_list(settings) == length - 1


def test_a_kernel_swaps_its_buffers(device):
    def smooth(a, b, rounds):
        for _ in range(rounds):
            for i in wf.parallel(range(1, len(a) - 1)):
                b[i] = (a[i - 1] + a[i + 1]) / 2
            a, b = b, a
        return a[3]

    ours, theirs = np.random.default_rng(0).random((1, 2, 9)).repeat(2, 0)
    assert wf.kernel(smooth)(*ours, 5) == smooth(*theirs, 5)
    np.testing.assert_array_equal(ours, theirs)


def warnings_of(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return [(own.filename, own.lineno, str(own.message)) for own in caught]


def check_warning(caught, function, offset, words):
    assert [own[:2] for own in caught] == [(__file__, inspect.getsourcelines(function)[1] + offset)]
    assert words in caught[0][2]


def test_a_long_serial_loop_on_a_gpu_is_warned_of_once():
    def fill(x):
        for i in range(len(x)):
            if x[i] == 0:
                break
            x[i] = i

    kernel = wf.kernel(fill)
    assert not warnings_of(lambda: (kernel(wf.zeros(10**6, device="cpu")), kernel(wf.zeros(9, device="emu:gfx942"))))
    x = wf.zeros(10**6, device="emu:gfx942")
    check_warning(warnings_of(lambda: (kernel(x), kernel(x))), fill, 1, "wf.parallel")


def test_compiling_at_every_step_is_warned_of_once():
    def spread(settings):
        return wf.Vector([1.0] * settings.value).sum()

    kernel, settings = wf.kernel(spread), Settings()

    def work():
        for settings.value in range(1, 14):
            assert kernel(settings) == settings.value

    check_warning(warnings_of(work), spread, 1, "`value` keeps changing")


def test_a_racy_update_is_warned_of_and_a_safe_one_is_not(device):
    def racy(x, total):
        for i in wf.parallel(len(x)):
            total[0] = total[0] + x[i]

    def safe(x, total):
        for i in wf.parallel(len(x)):
            x[i] = x[i] + 1
            total[1] += x[i]
            if i == 0:
                total[0] = total[0] + 1

    x, total = np.ones(1 if is_emulated(device) else 50), np.zeros(2)
    check_warning(warnings_of(lambda: wf.kernel(racy)(x, total)), racy, 2, "+=")
    assert not warnings_of(lambda: wf.kernel(safe)(x, total))

"""Calling kernels, what they take from around them, and looking at their code."""

from __future__ import annotations

import gc
import json
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wavefit as wf

SCALE = 2


@wf.kernel
def saxpy(a: wf.f32, x: wf.Array[wf.f32, 1], y: wf.Array[wf.f32, 1]):
    for i in wf.parallel(x.shape[0]):
        y[i] = a * x[i] + y[i]


def test_saxpy_on_the_default_device_and_the_emulator():
    x, y = np.ones(1000, np.float32), np.zeros(1000, np.float32)
    saxpy(2.0, x, y)
    with wf.device("emu:gfx942"):
        saxpy(y=y, x=x, a=3)
    assert set(y) == {5}


def test_a_repeated_call_runs_no_python(device):
    x = wf.ones(8)
    saxpy(1, x, x)
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        saxpy(2.0, x, x)
    finally:
        sys.setprofile(None)
    assert calls == [] and x[0] == 6


def test_constants_and_defaults_specialise():
    @wf.kernel
    def apply(v: float, how: wf.Const, times: wf.Const[int] = 1):
        for _ in wf.static(range(times)):
            v = -v if how == "negate" else how(v)
        return v

    assert [apply(16, "negate"), apply(16, wf.sqrt, 2), apply(16, wf.sqrt), apply(3, lambda v: v + 1)] == [-16, 2, 4, 4]
    assert "sqrt" not in apply.ir(1, "negate")


def test_a_kernel_follows_the_names_around_it(monkeypatch):
    offset, table, weights, baked = 1, [10], np.array([100]), np.array([1000])

    @wf.kernel
    def value():
        return SCALE + offset + table[0] + weights[0] + wf.static(baked)[0]

    found = [value()]
    monkeypatch.setitem(globals(), "SCALE", 3)
    found.append(value())
    offset = 3
    found.append(value())
    for changed in (table, weights, baked):
        changed[0] *= 2
        found.append(value())
    assert found == [1113, 1114, 1116, 1126, 1226, 2226]


def test_methods_are_kernels_and_their_objects_are_freed(device):
    class Heat:
        def __init__(self):
            self.now, self.next, self.rate = wf.array([0.0, 8, 0]), wf.zeros(3, wf.f64), 0.25

        def flow(self, i):
            return self.rate * (self.now[(i + 1) % 3] - self.now[i])

        @wf.kernel
        def step(self):
            for i in wf.parallel(3):
                self.next[i] = self.now[i] + self.flow(i)

    heat = Heat()
    for heat.rate in (0.25, 0.5, 0.25):
        heat.step()
        heat.now, heat.next = heat.next, heat.now
    assert list(heat.now) == [3.75, 2.5, 1.75]
    reference = weakref.ref(heat)
    del heat, Heat
    gc.collect()
    assert reference() is None


def test_annotations_may_name_locals_and_convert_results():
    def make(real):
        @wf.kernel
        def third(v: real) -> tuple[real, wf.u8]:
            count: wf.u8 = 200
            count += 100
            return v / 3, count

        return third

    assert make(wf.f32)(1) == (np.float32(1 / 3), 44) and make(wf.f64)(1) == (1 / 3, 44)


def test_print_is_pythons(device, capsys):
    def show(v, n):
        print("v", v, n > 0, (n, [v]), sep=" | ")
        print(f"{v:8.3f} {n:#x} {{}}", end="")
        print("!", 1 + 1)

    wf.kernel(show)(1.5, 255)
    ours = capsys.readouterr().out
    show(1.5, 255)
    assert ours == capsys.readouterr().out


def test_the_kernel_language(device):
    module = wf.compile(
        """kernel dot(x: [f32; n], y: [f32; n], total: mut [f32; 1]) {
            parallel for i in 0..n { atomic_add(total[0], x[i] * y[i]); }
        }
        kernel halves(in: i32) -> (i32, bool) { return (in / 2, in % 2 == 1); }"""
    )
    x, total = np.arange(4, dtype=np.float32), np.zeros(1, np.float32)
    module.dot(x, y=wf.array(x), total=total)
    assert total[0] == 14 and module["halves"](7) == (3, True) and list(module) == ["dot", "halves"]
    with pytest.raises(wf.CompileError, match=r"bad.wf:2:14: unknown .*\n    kernel k\(\) { y = 1; }\n {17}\^"):
        wf.compile("\nkernel k() { y = 1; }", "bad.wf")


def test_the_ir_of_a_kernel_compiles_again():
    x = np.ones(3, np.float32)
    wf.compile(saxpy.ir())(2, x, x)
    assert set(x) == {3}


def test_the_attributes_can_be_left_off():
    plain = wf.compile(saxpy.ir(), attributes=False)
    assert "amdgpu-no-queue-ptr" in saxpy.llvm_ir("gfx942") and "amdgpu-no-queue-ptr" not in plain.llvm_ir("gfx942")


def test_code_and_resources_for_any_target():
    assert "global_store" in saxpy.isa("gfx942") and "amdgpu_kernel" in saxpy.llvm_ir("gfx1100")
    assert ".entry" in saxpy.isa("sm_90") and not repr(saxpy.isa("sm_90")).startswith("'")
    x = np.zeros(1 << 20, np.float32)
    general, exact = saxpy.resources("gfx942"), saxpy.resources("gfx942", 1, x, x)
    assert exact[0]["shape"] == "exact" != general[0]["shape"] and 0 < exact[0]["sgprs"] < general[0]["sgprs"]
    heading, row = repr(exact).splitlines()
    assert "VGPRs" in heading and len(row) == len(heading) and "<th>VGPRs</th>" in exact._repr_html_()
    for target in ("sm_90", "cpu", "amdgcnspirv"):
        assert "saxpy" in saxpy.isa(target)
        assert "block" in saxpy.resources(target)[0] and "sgprs" not in saxpy.resources(target)[0]
    with pytest.raises(wf.ArgumentError, match="unknown target `gfx9999`"):
        saxpy.isa("gfx9999")


def test_options_reach_the_compiler():
    x = np.zeros(1 << 20, np.float32)
    (plain,) = wf.kernel(saxpy.__wrapped__, shape="loop", width=1).resources("gfx942", 1, x, x)
    assert (plain["shape"], plain["width"]) == ("loop", 1)


def test_a_profile_names_each_task():
    with wf.device("cpu"), wf.profile() as profile:
        saxpy(1, np.ones(8, np.float32), np.ones(8, np.float32))
    assert "saxpy" in repr(profile) and "saxpy" in str(json.loads(profile.chrome_trace))


def test_threads_have_devices_of_their_own():
    def work(name):
        with wf.device(name):
            y = wf.zeros(64)
            for _ in range(50):
                saxpy(1, np.ones(64, np.float32), y)
            return y.device.id, y[63]

    names = ["cpu", "emu:gfx942", "emu:gfx1100"] * 2
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, names)) == [(name, 50) for name in names]


def test_other_threads_run_during_a_launch():
    @wf.kernel
    def handshake(flags):
        wf.atomic_store(flags[0], 1)
        for _ in range(20_000_000_000):
            if wf.atomic_load(flags[1]):
                return True
        return False

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    flags = np.zeros(2, np.int32)
    threading.Thread(target=answer, daemon=True).start()
    with wf.device("cpu"):
        assert handshake(flags)


def test_streams_and_graphs(device):
    x, y = wf.ones(64), wf.zeros(64)
    first, second = device.stream(), device.stream()
    with first:
        saxpy(1, x, y)
    second.wait(first.record())
    with second:
        saxpy(1, y, x)
    with wf.capture() as graph:
        saxpy(10, x, y)
    assert y[0] == 1
    graph()
    graph()
    assert y[0] == 41

"""What a DSL that is written in Python uses: the builder, raw memory, stored code and pinning."""

import ctypes
import dataclasses
import gc
import subprocess
import weakref

import numpy as np
import pytest
from support import clang

import wavefit as wf


@dataclasses.dataclass
class Body:
    alive: wf.bool_
    place: wf.vec3
    mass: wf.f64


BODY = np.dtype([("alive", "?"), ("place", "f4", 3), ("mass", "f8")], align=True)


def test_control_flow_functions_tables_and_temporaries(device):
    b = wf.Builder()
    with b.function("steps") as steps:
        value, count = b.variable(b.parameter("start", wf.u32)), b.variable(0)
        b.results(wf.i64)
        with b.loop() as loop:
            with b.if_(value.get() == 1):
                loop.break_()
            with b.if_(value.get() % 2 == 0) as branch:
                value.set(value.get() >> 1)
                branch.otherwise()
                value.set(3 * value.get() + 1)
            count.set(count.get() + 1)
        b.return_(count.get())
    with b.kernel("collatz"):
        x, total = b.array_parameter("x", wf.u32, ["n"]), b.array_parameter("total", wf.f32, [], writable=True)
        b.results(wf.i64)
        (n,), weights = x.shape, b.table("weights", [0.5, 2.0], wf.f32)
        counts = b.temporary("counts", wf.i64, [n])
        with b.parallel(n) as loop:
            counts[loop.index] = steps(x[loop.index])
        with b.parallel((1, n)) as loop:
            b.apply("atomic_add", total, counts[loop.index].astype(wf.f32) * weights[loop.index % 2])
        b.return_(counts[0])
    module, total = b.finish(), wf.zeros(())
    assert module(np.array([27, 6, 7], np.uint32), total) == 111
    assert total[()] == 8 * 2.0 + 16 * 0.5
    assert wf.compile(module.text()).text() == module.text()


@pytest.mark.parametrize("kind", [Body, BODY])
def test_structs_vectors_and_views(device, kind):
    b = wf.Builder()
    with b.kernel("move"):
        bodies, step = b.array_parameter("bodies", kind, ["n"], writable=True), b.parameter("step", wf.vec3)
        rows = b.array_parameter("rows", wf.f32, ["n", 4], writable=True)
        with b.parallel(b.size("n")) as loop:
            old = bodies[loop.index]
            with b.if_(old["alive"]):
                bodies[loop.index] = old.replace("place", old["place"] + step * 2).replace("mass", 9)
            rows[loop.index, 1:].view(wf.vec3)[()] = b.compose(wf.vec3, old["place"][2], 5, old["mass"].astype(wf.f32))
            rows[loop.index].view(wf.u32)[0] = b.constant(1.5, wf.f32).view(wf.u32)
    bodies, rows = np.array([(True, [1, 2, 3], 4), (False, [5, 6, 7], 8)], BODY), np.zeros((2, 4), np.float32)
    b.finish()(bodies, 1, 0, -1, rows)
    assert bodies["place"].tolist() == [[3, 2, 1], [5, 6, 7]] and bodies["mass"].tolist() == [9, 8]
    assert rows.tolist() == [[1.5, 3, 5, 4], [1.5, 7, 5, 8]]


def test_errors_name_the_place_in_the_dsl_also_through_text():
    b = wf.Builder()
    b.source("model.dsl", "a = 1\nb = a + 0.5\ncheck a\n")
    with b.kernel("k"):
        a = b.parameter("a", wf.i32)
        b.at("model.dsl", 2, 5, 7)
        with pytest.raises(wf.CompileError, match=r"(?s)model.dsl:2:5: .*one type.*b = a \+ 0.5\n {8}\^{7}$"):
            a + b.constant(0.5, wf.f32)
        b.at("model.dsl", 3)
        b.assert_(a > 0, "a is {}", a)
    module = b.finish()
    for own in module, wf.compile(module.text(places=True)):
        with pytest.raises(wf.KernelAssertionError, match="model.dsl:3:1: .*a is -4"):
            own(-4)


def test_misuse_is_an_error_and_the_builder_goes_on():
    b = wf.Builder()
    with pytest.raises(wf.ArgumentError, match="must stand in a `with`"):
        b.size("n")
    with pytest.raises(ZeroDivisionError), b.kernel("lost"):
        stale = b.parameter("a", wf.f32)
        raise ZeroDivisionError
    with b.kernel("k"):
        a = b.parameter("a", wf.u8)
        for wrong, words in [
            (lambda: stale + 1, "outside the function"),
            (lambda: a + 256, "256 is no value of u8"),
            (lambda: a + "1", "not '1'"),
            (lambda: bool(a), "only when the kernel runs"),
            (lambda: b.apply("sqrtt", a), "did you mean `sqrt`"),
            (lambda: b.array_parameter("r", np.dtype("u1,f4"), [1]), "align=True"),
            (b.finish, "cannot stand in a `with`"),
            (b.end, "end"),
        ]:
            with pytest.raises(wf.Error, match=words):
                wrong()
    assert list(b.finish()) == ["k"]


def test_a_function_in_bitcode():
    command = [clang(), "-O1", "-emit-llvm", "-c", "-xc", "-", "-o", "-"]
    bitcode = subprocess.check_output(command, input=b"int thrice(int v) { return 3 * v; }")
    b = wf.Builder()
    with b.external("triple", "thrice", pure=True) as triple:
        b.parameter("v", wf.i32)
        b.results(wf.i32)
    with b.kernel("k"):
        b.results(wf.i32)
        b.return_(triple(b.parameter("v", wf.i32)))
    with wf.device("cpu"):
        assert b.finish(link=[bitcode])(14) == 42


def test_views_of_bytes(device):
    raw = wf.array(np.arange(16, dtype=np.uint8).reshape(2, 8))
    np.testing.assert_array_equal(raw.view(wf.u32).numpy(), raw.numpy().view(np.uint32))
    raw[1, 4:].view(wf.f32)[0] = 1.0
    assert raw.numpy()[1].tolist() == [8, 9, 10, 11, 0, 0, 128, 63]
    with pytest.raises(wf.ArgumentError, match="gaps"):
        raw[:, ::2].view(wf.u16)


def test_an_array_over_an_address_keeps_its_owner():
    memory = (ctypes.c_int32 * 6)(*range(6))
    alive = weakref.ref(memory)
    x = wf.from_address(ctypes.addressof(memory), (3, 2), wf.i32, (1, 3), "cpu", owner=memory)
    x[2, 1] = 50
    assert memory[5] == 50 and x[1:].address == ctypes.addressof(memory) + 4
    del memory
    gc.collect()
    assert x.numpy().tolist() == [[0, 3], [1, 4], [2, 50]]
    del x
    gc.collect()
    assert alive() is None


TILED = """kernel reverse(x: mut [i32; n], size: i64) { parallel for i in 0..n block(size) {
    shared tile: [i32; size];
    tile[thread_id(0)] = x[i];
    barrier();
    x[i] = tile[size - 1 - thread_id(0)];
} }"""


def test_a_pinned_argument_sizes_a_block(device):
    kernel, x = wf.compile(TILED).reverse, np.arange(6, dtype=np.int32)
    kernel.pin(size=3)(x, 3)
    assert x.tolist() == [2, 1, 0, 5, 4, 3]
    with pytest.raises(wf.Error, match="`size` is pinned to 3, but the launch gives 2"):
        kernel.pin(size=3)(x, 2)
    with pytest.raises(wf.ArgumentError, match="no size or number `sise`"):
        kernel.pin(sise=3)(x, 3)
    with pytest.raises(wf.CompileError, match="pinned"):
        kernel(x, 3)


def test_code_is_stored_and_loaded():
    @wf.kernel
    def double(x: wf.Array[wf.i32, 1]):
        for i in wf.parallel(len(x)):
            x[i] *= 2

    stored = wf.compile(TILED).reverse.pin(size=2).to_bytes(["gfx942", "gfx1100"])
    x = np.arange(4, dtype=np.int32)
    with wf.device("emu:gfx1100"):
        wf.load(stored).reverse(x, 2)
        wf.load(double.to_bytes("gfx1100"))(x)
        wf.load(wf.compile(double.ir()).to_bytes("gfx1100", sizes=[{"x_0": 4}]))(x)
    assert x.tolist() == [4, 0, 12, 8]
    with pytest.raises(wf.ArgumentError, match="gfx90a"), wf.device("emu:gfx90a"):
        wf.load(stored)(x, 2)
    with pytest.raises(wf.ArgumentError, match="bundle"):
        wf.load(stored[:-1])

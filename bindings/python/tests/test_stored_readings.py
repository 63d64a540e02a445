"""A reading from the cache serves only where a new one would be the same."""

import importlib.util
import os
import sys

import numpy as np
import pytest
from support import run_python

from wavefit._host import kernels

HEAD = """from __future__ import annotations
import dataclasses, enum, math, os, typing
import numpy as np
import wavefit as wf
import stored_choice
CHOICE = stored_choice.CHOICE
"""
TAIL = """
def run():
    x = np.zeros(1)
    k(x)
    return x[0]
"""
# Each gives 1 or 2, by CHOICE, which no text shows. `True` says that it can be stored.
PROGRAMS = {
    "global": (True, "@wf.kernel\ndef k(x): x[0] = CHOICE"),
    "module": (True, "@wf.kernel\ndef k(x): x[0] = stored_choice.CHOICE"),
    "closure": (
        True,
        "def make(c):\n def f(): return c\n return f\nf = make(CHOICE)\n@wf.kernel\ndef k(x): x[0] = f()",
    ),
    "default": (True, "def f(c=CHOICE): return c\n@wf.kernel\ndef k(x): x[0] = f()"),
    "function": (
        True,
        "def a(): return 1\ndef b(): return 2\nf = (a, b)[CHOICE - 1]\n@wf.kernel\ndef k(x): x[0] = f()",
    ),
    "library": (True, "f = (math.floor, math.ceil)[CHOICE - 1]\n@wf.kernel\ndef k(x): x[0] = f(x[0] + 1.5)"),
    "table": (True, "T = np.array([0.0, CHOICE])\n@wf.kernel\ndef k(x): x[0] = T[1] + np.sqrt(0.0)"),
    "list": (True, "T = [{'a': (CHOICE,)}]\n@wf.kernel\ndef k(x): x[0] = T[0]['a'][0]"),
    "enum": (True, "class E(enum.IntEnum): A = CHOICE\n@wf.kernel\ndef k(x): x[0] = E.A"),
    "annotation": (
        True,
        "T = (wf.u8, wf.i32)[CHOICE - 1]\ndef f(a: T): return a\n@wf.kernel\ndef k(x): x[0] = f(int(x[0]) + 256) // 256 + 1",
    ),
    "field": (
        True,
        "@dataclasses.dataclass\nclass P:\n a: float\n b: float = CHOICE\n@wf.kernel\ndef k(x): x[0] = P(x[0]).b",
    ),
    "class": (
        True,
        ("@dataclasses.dataclass\nclass P:\n a: float\n B = CHOICE\n def f(self): return self.B\n"
        "@wf.kernel\ndef k(x): x[0] = P(x[0]).f()"),
    ),
    "named tuple": (
        True,
        "class P(typing.NamedTuple):\n a: float\n b: float = CHOICE\n@wf.kernel\ndef k(x): x[0] = P(x[0]).b",
    ),
    "simulator": (
        True,
        ("class S:\n def __init__(self): self.c, self.y = CHOICE, wf.zeros(2, wf.f64, 'cpu')\n def f(self): return self.c\n"
        " @wf.kernel\n def k(self, x): x[0] = self.f() + self.y[1]\nk = S().k"),
    ),
    "static": (False, "def f(): return CHOICE\n@wf.kernel\ndef k(x): x[0] = wf.static(f())"),
    "environment": (False, "@wf.kernel\ndef k(x): x[0] = wf.static(int(os.getenv('STORED_CHOICE')))"),
    "file": (False, "np.save(PATH := __file__ + '.npy', [CHOICE])\n@wf.kernel\ndef k(x): x[0] = np.load(PATH)[0]"),
    "hook": (
        False,
        ("@dataclasses.dataclass\nclass P:\n a: float\n def __post_init__(self): self.a = CHOICE\n"
        "@wf.kernel\ndef k(x): x[0] = P(0.0).a"),
    ),
}


@pytest.fixture
def anew(tmp_path, monkeypatch):
    """Runs a file as a new process would. Gives its result, and whether it was read."""
    readings, read_kernel = [], kernels.read_kernel
    monkeypatch.setattr(kernels, "read_kernel", lambda *given: readings.append(1) or read_kernel(*given))
    monkeypatch.setenv("WAVEFIT_DEVICE", "cpu")

    def run(text, choice=1):
        if not (path := tmp_path / "stored_program.py").exists() or path.read_text() != HEAD + text + TAIL:
            path.write_text(HEAD + text + TAIL)
            os.utime(path, (0, len(text)))
        monkeypatch.setitem(sys.modules, "stored_choice", chosen := type(sys)("stored_choice"))
        monkeypatch.setenv("STORED_CHOICE", str(choice))
        chosen.CHOICE = choice
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("stored_program", path))
        monkeypatch.setitem(sys.modules, "stored_program", module)
        exec(compile(path.read_text(), path, "exec"), vars(module))  # noqa: S102
        readings.clear()
        return module.run(), bool(readings)

    return run


@pytest.mark.parametrize("name", PROGRAMS)
def test_what_a_reading_follows_from(anew, name):
    is_stored, text = PROGRAMS[name]
    found = [anew(text, choice) for choice in (1, 2, 1, 2)]
    assert found == [(1, True), (2, True), (1, not is_stored), (2, not is_stored)]


def test_an_annotation_that_only_the_text_has(anew):
    text = "@wf.kernel\ndef k(x):\n a: {} = int(x[0]) + 257\n x[0] = a"
    assert [anew(text.format(own)) for own in ("wf.u8", "wf.i32", "wf.u8")] == [(1, True), (257, True), (1, False)]


def test_the_option_and_a_warning(anew):
    text = "@wf.kernel(cache=False)\ndef k(x): x[0] = 1"
    assert [anew(text), anew(text)] == [(1, True)] * 2
    text = "@dataclasses.dataclass\nclass P: a: wf.f64\nps = wf.zeros(1, P, 'cpu')\n@wf.kernel\ndef k(x):\n p = ps[0]\n p.a = 1"
    for is_read in True, False:
        with pytest.warns(RuntimeWarning, match="nothing reads this change"):
            assert anew(text) == (0, is_read)


def test_another_process_reads_no_example_again(tmp_path, monkeypatch):
    monkeypatch.setenv("WAVEFIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("WAVEFIT_DEVICE", "cpu")
    (script := tmp_path / "steps.py").write_text(f"""
import sys
sys.path = {sys.path!r}
import snow, water, wavefit._host.kernels as kernels
read_kernel, readings = kernels.read_kernel, []
kernels.read_kernel = lambda *given: readings.append(1) or read_kernel(*given)
for own in snow.Snow(64), water.Water(0.1):
    own.step()
    print(own.looks()[0].numpy().sum())
print(len(readings))
""")
    first, second = (np.array(run_python(script).split(), float) for _ in range(2))
    assert first[2] > 3 and second[2] == 0
    np.testing.assert_allclose(second[:2], first[:2], rtol=1e-6)

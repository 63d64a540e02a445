"""A kernel follows what it has built in, and is read from the text that Python has loaded."""

import dataclasses
import importlib
import math
import sys
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import wavefit as wf

ORDER = 1


def order():
    return ORDER


class Options:
    __slots__ = ("order",)


@dataclasses.dataclass
class Scaled:
    value: int

    def __post_init__(self):
        self.value *= ORDER


class Solver:
    order = 1

    def __init__(self):
        self.options, self.part = Options(), SimpleNamespace(order=1)
        self.parts, self.queue = {"first": [self.part]}, deque([1])
        self.weights, self.large, self.single = np.ones(2, int), np.ones(1 << 16, int), np.array(1)
        self.options.order, self.rule, self.library = 1, self.one, SimpleNamespace(floor=math.floor)

    def change(self):
        self.order = self.options.order = self.part.order = self.queue[0] = 3
        self.weights[0] = self.large[0] = self.single[()] = 3
        self.rule = self.three

    def one(self):
        return 1

    def three(self):
        return 3

    @property
    def width(self):
        return self.read()

    def read(self):
        return self.order

    def read_slot(self):
        return self.options.order

    def read_arrays(self, name):
        return int(getattr(self, name)[0])

    def find(self):
        return self.parts["first"][0]

    def table(self):
        return [self.order]

    def __len__(self):
        return self.order

    def __iter__(self):
        return iter([self.order])

    def __bool__(self):
        return self.order > 1


READERS = [
    lambda own: wf.static(own.width),
    lambda own: wf.static(own.read()),
    lambda own: wf.static(Solver.read(own)),
    lambda own: wf.static(own.read_slot()),
    lambda own: wf.static(own.read_arrays("weights")),
    lambda own: wf.static(own.read_arrays("large")),
    lambda own: wf.static(own.table())[0],
    lambda own: wf.static(own.find()).order,
    lambda own: wf.static(order()),
    lambda own: wf.static([order() for _ in range(2)])[1],
    lambda own: len(own),
    lambda own: max(v for v in own),
    lambda own: 3 if own else 1,
    lambda own: getattr(own, "ORDER".lower()),
    lambda own: own.parts.get("first")[0].order,
    lambda own: sum(part.order for parts in own.parts.values() for part in parts),
    lambda own: own.parts["first"][:1][0].order,
    lambda own: own.queue[0],
    lambda own: own.single,
    lambda own: own.rule(),
    lambda own: Scaled(1).value,
    lambda own: Scaled(own.weights[1]).value,
]


@pytest.mark.parametrize("reader", READERS)
def test_what_is_built_in_is_followed(reader, monkeypatch):
    solver, kernel = Solver(), wf.kernel(reader)
    assert kernel(solver) == 1
    solver.change()
    monkeypatch.setitem(globals(), "ORDER", 3)
    assert kernel(solver) == 3


def test_dataclasses_that_are_chosen_between_or_compared_are_followed():
    pair = [Scaled(1), Scaled(2)]
    kernels = [
        wf.kernel(lambda k: pair[k].value),
        wf.kernel(lambda k: (pair[1] if k else pair[0]).value),
        wf.kernel(lambda k: 2 if pair[0] != pair[1] else 1),
    ]
    assert [kernel(1) for kernel in kernels] == [2] * 3
    pair[1].value = 1
    assert [kernel(1) for kernel in kernels] == [1] * 3


def test_a_default_and_a_module_are_followed():
    settings, library = SimpleNamespace(step=1), math

    def step(own=settings):
        return own.step

    kernel = wf.kernel(lambda v: step() * library.trunc(v) + library.e // 1)
    assert kernel(2.5) == 4
    settings.step = 2
    assert kernel(2.5) == 6
    library = SimpleNamespace(trunc=math.ceil, e=0)
    assert kernel(2.5) == 6 and kernel(3.5) == 8


def test_static_code_runs_again_only_after_a_change_and_compiles_only_for_a_new_result():
    class Counted:
        runs, size, time = 0, 4, 0

        def half(self):
            self.runs += 1
            return self.size // 2

    own, kernel = Counted(), wf.kernel(lambda own: wf.static(own.half()))
    for own.time in range(3):
        assert kernel(own) == 2
    assert own.runs == 1
    first, own.size = kernel._find((own,))[0], 5
    assert kernel(own) == 2 and kernel._find((own,))[0] is first and own.runs == 2


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield lambda text: (tmp_path / "edited.py").write_text(text)
    del sys.modules["edited"]


SOURCE = """import wavefit as wf
def force(a): return a * {0}
@wf.kernel
def direct(a: int): return force(a)
def make():
    return wf.kernel(lambda a: a * {0})
"""


@pytest.mark.parametrize("edit", [SOURCE.format(2), "\n" + SOURCE.format(100), "def broken(:", ""])
def test_saving_a_file_changes_nothing_that_runs(write, edit):
    write(SOURCE.format(1))
    module = importlib.import_module("edited")
    write(edit)
    assert module.direct(1) == module.make()(1) == 1
    write(SOURCE.format(30))
    assert importlib.reload(module).direct(1) == 30


def test_a_function_whose_text_is_gone_is_refused(write):
    write("def kept(a): return a\ndef force(a): return a * 1\n")
    module = importlib.import_module("edited")
    write("def kept(a): return a\ndef force(a): return a * 100\n")
    assert wf.kernel(lambda a: module.kept(a))(1) == 1
    with pytest.raises(wf.CompileError, match="edited.py:2:1: this file has changed since `force` was loaded"):
        wf.kernel(lambda a: module.force(a))(1)

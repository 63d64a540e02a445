"""An array that was made with a vector or a matrix type keeps it, however it reaches a kernel."""

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import wavefit as wf

pytestmark = pytest.mark.usefixtures("device")

GLOBAL = None


def moved(x):
    """1 if `x[0]` copies, and 0 if it is a view."""
    old = x[0]
    x[0] += 1
    return (x[0] - old).max()


@dataclass
class Field:
    x: wf.Array

    @property
    def positions(self):
        return self.x

    @wf.kernel
    def step(self):
        return moved(self.x)


class Named(NamedTuple):
    x: wf.Array


def through_a_global(x):
    globals()["GLOBAL"] = x
    return wf.kernel(lambda: moved(GLOBAL))()


def through_a_bare_annotation(x):
    @wf.kernel
    def step(x: wf.Array):
        return moved(x)

    return step(x)


ROUTES = {
    "global": through_a_global,
    "annotation": through_a_bare_annotation,
    "argument": wf.kernel(moved),
    "self": lambda x: Field(x).step(),
    "closure": lambda x: wf.kernel(lambda: moved(x))(),
    "property": lambda x: wf.kernel(lambda own: moved(own.positions))(Field(x)),
    "named tuple": lambda x: wf.kernel(lambda own: moved(own.x))(Named(x)),
    "nested": lambda x: wf.kernel(lambda own: moved(own.all["x"][0]))(SimpleNamespace(all={"x": [x]})),
    "partial": lambda x: wf.kernel(lambda f: f())(functools.partial(moved, x)),
    "slice": lambda x: wf.kernel(lambda own: moved(own[1:]))(x),
}


@pytest.mark.parametrize("element", [wf.vec3, wf.mat2], ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_an_element_is_a_copy_by_every_route(route, element):
    assert ROUTES[route](wf.zeros(4, element)) == 1


def test_views_and_copies_keep_the_type_while_they_keep_its_axes():
    kernel, grid = wf.kernel(moved), wf.zeros((2, 4), wf.vec2)
    typed = [grid[1], grid[:, 0], grid[0, ::2], grid.reshape(-1, 2), grid.transpose(1, 0, 2)[0], grid[0].copy()]
    typed += [grid[0].astype(wf.f64), wf.array(grid[0]), wf.array(np.ones((3, 2)), wf.vec2), wf.full(2, 1, wf.vec2)]
    typed += [wf.array([wf.vec2(1, 2)]), wf.zeros((3, 2)).astype(wf.vec2)]
    assert [kernel(own) for own in typed] == [1] * len(typed)

    def is_view(x):
        old = x[0]
        x[0, 0] += 1
        return old[0] == x[0, 0]

    kernel = wf.kernel(is_view)
    plain = [wf.zeros((4, 2)), grid[0].T, grid[..., 0], grid.reshape(4, 4), np.zeros((4, 2), np.float32)]
    assert not kernel(grid[0]) and all(map(kernel, plain)) and not kernel(grid[0])
    with pytest.raises(wf.ArgumentError, match=r"ends in \(3,\), not \(6,\)"):
        wf.array(np.zeros(6), wf.vec3)


def test_its_numbers_and_its_shape_are_still_there():
    def first(x: wf.Array[wf.f32, 2]):
        row = x[0]
        row[0] = -1

    @wf.kernel
    def number(x):
        for i, k in wf.parallel(x.shape):
            x[i, k] = 10 * i + k
        first(x)
        return x.shape, x.ndim, x[..., 1].sum(), x[1].mean(), x[1].norm_squared()

    x = wf.zeros(2, wf.vec3)
    assert number(x) == (x.shape, 2, 12, 11, 365) and x.numpy().tolist() == [[-1, 1, 2], [10, 11, 12]]


def test_the_host_reads_and_writes_components():
    x, m = wf.zeros(2, wf.vec3), wf.zeros(1, wf.mat2)
    x[0].y = -10
    x[0].y += 1
    x[1].zx = wf.vec2(1, 2)
    m[0][1].x = 5
    assert x.numpy().tolist() == [[0, -9, 0], [2, 0, 1]] and x[1].xz.tolist() == [2, 1] and m[0, 1, 0] == 5
    for owner, name in ((x[0], "w"), (x[0], "speed"), (x, "y"), (m[0], "x")):
        with pytest.raises(AttributeError, match=f"has no `{name}`"):
            setattr(owner, name, 1)

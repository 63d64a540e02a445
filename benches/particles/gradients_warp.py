"""The programs of the race of gradients in Warp. Each step has arrays of its own, as its tape needs."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import itertools

import gradient_inputs as inputs
import numpy as np
import warp as wp
from gradient_inputs import CELLS, DT
from racing import IS_GPU
from throw import GRAVITY, LAMBDA, MU, WALL

wp.set_module_options({"fast_math": True})
wp.init()
wp.set_device("cuda" if IS_GPU else "cpu")
synchronize = wp.synchronize

Floats, Plane, Points = wp.array(dtype=float), wp.array2d(dtype=float), wp.array(dtype=wp.vec3)
Vectors, Matrices = wp.array(dtype=wp.vec2), wp.array(dtype=wp.mat22)
SIDE = float(CELLS)


def zeros(count, shape, dtype):
    return [wp.zeros(shape, dtype=dtype, requires_grad=True) for _ in range(count)]


# A module is compiled whole, so each program has its own.
@wp.kernel(module="unique")
def diffuse(u: Plane, to: Plane):
    i, j = wp.tid()
    to[i + 1, j + 1] = 0.25 * (u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2])


@wp.kernel(module="unique")
def measure_plane(x: Plane, loss: Floats):
    i, j = wp.tid()
    wp.atomic_add(loss, 0, x[i, j] * x[i, j])


@wp.kernel(module="unique", module_options={"fast_math": True})
def attract(x: Points, v: Points, next_x: Points, next_v: Points):
    i = wp.tid()
    own, pull = x[i], wp.vec3(0.0)
    for j in range(x.shape[0]):
        apart = x[j] - own
        inverse = 1.0 / wp.sqrt(wp.dot(apart, apart) + 0.01)
        pull += apart * (inverse * inverse * inverse)
    velocity = v[i] + 1e-3 * pull
    next_v[i] = velocity
    next_x[i] = own + 1e-3 * velocity


@wp.kernel(module="unique")
def measure_points(x: Points, loss: Floats):
    wp.atomic_add(loss, 0, wp.length_sq(x[wp.tid()]))


@wp.func
def spline(position: wp.vec2):
    scaled = position * SIDE
    corner = wp.vec2i(int(scaled[0] - 0.5), int(scaled[1] - 0.5))
    f = scaled - wp.vec2(float(corner[0]), float(corner[1]))
    a, b, c = wp.vec2(1.5) - f, f - wp.vec2(1.0), f - wp.vec2(0.5)
    weights = wp.matrix_from_rows(0.5 * wp.cw_mul(a, a), wp.vec2(0.75) - wp.cw_mul(b, b), 0.5 * wp.cw_mul(c, c))
    return corner, f, weights


@wp.kernel
def to_grid(x: Vectors, v: Vectors, slopes: Matrices, old: Matrices, to: Matrices, grid: wp.array2d(dtype=wp.vec3)):
    p = wp.tid()
    strain = old[p] + DT * slopes[p] @ old[p]
    to[p] = strain
    turn, volume = wp.normalize(wp.vec2(wp.trace(strain), strain[1, 0] - strain[0, 1])), wp.determinant(strain)
    stress = 2.0 * MU * (strain - wp.mat22(turn[0], -turn[1], turn[1], turn[0])) @ wp.transpose(strain)
    affine = slopes[p] / SIDE - 4.0 * DT * SIDE * (stress + wp.diag(wp.vec2(LAMBDA * (volume - 1.0) * volume)))
    corner, f, weights = spline(x[p])
    own = v[p]
    for i in range(3):
        for j in range(3):
            momentum = own + affine @ (wp.vec2(float(i), float(j)) - f)
            share = weights[i, 0] * weights[j, 1] * wp.vec3(momentum[0], momentum[1], 1.0)
            wp.atomic_add(grid, corner[0] + i, corner[1] + j, share)


@wp.func
def stopped(node: int, v: float):
    return wp.where((node < WALL and v < 0.0) or (node > CELLS - WALL and v > 0.0), 0.0, v)


@wp.kernel
def on_grid(grid: wp.array2d(dtype=wp.vec3), moved: wp.array2d(dtype=wp.vec2)):
    i, j = wp.tid()
    own = grid[i, j]
    if own[2] > 0.0:
        moved[i, j] = wp.vec2(stopped(i, own[0] / own[2]), stopped(j, own[1] / own[2] - DT * GRAVITY))


@wp.kernel
def from_grid(x: Vectors, moved: wp.array2d(dtype=wp.vec2), next_x: Vectors, v: Vectors, slopes: Matrices):
    p = wp.tid()
    corner, f, weights = spline(x[p])
    velocity, slope = wp.vec2(0.0), wp.mat22(0.0)
    for i in range(3):
        for j in range(3):
            share = weights[i, 0] * weights[j, 1] * moved[corner[0] + i, corner[1] + j]
            velocity += share
            slope += wp.outer(share, wp.vec2(float(i), float(j)) - f)
    v[p] = velocity
    slopes[p] = 4.0 * SIDE * slope
    next_x[p] = wp.min(wp.max(x[p] + DT * velocity, wp.vec2(1.0 / SIDE)), wp.vec2(1.0 - 2.0 / SIDE))


@wp.kernel
def measure_vectors(x: Vectors, loss: Floats):
    wp.atomic_add(loss, 0, wp.length_sq(x[wp.tid()]))


class Program:
    def both(self):
        with wp.Tape() as tape:
            self.forward()
        tape.backward(self.loss)
        gradient = wp.clone(self.source.grad)
        tape.zero()
        return gradient


class Stencil(Program):
    def __init__(self):
        self.planes, (self.loss,) = (
            zeros(inputs.STENCIL_STEPS + 1, (inputs.STENCIL_SIDE,) * 2, float),
            zeros(1, 1, float),
        )
        self.source = self.planes[0]
        self.source.assign(inputs.random(*self.source.shape))

    def forward(self):
        for pair in itertools.pairwise(self.planes):
            wp.launch(diffuse, (inputs.STENCIL_SIDE - 2,) * 2, pair)
        self.loss.zero_()
        wp.launch(measure_plane, self.source.shape, [self.planes[-1], self.loss])


class Bodies(Program):
    def __init__(self):
        self.x, self.v = (zeros(inputs.BODY_STEPS + 1, inputs.BODIES, wp.vec3) for _ in range(2))
        self.source, (self.loss,) = self.x[0], zeros(1, 1, float)
        self.source.assign(inputs.random(inputs.BODIES, 3))

    def forward(self):
        for t in range(inputs.BODY_STEPS):
            wp.launch(attract, inputs.BODIES, [self.x[t], self.v[t], self.x[t + 1], self.v[t + 1]])
        self.loss.zero_()
        wp.launch(measure_points, inputs.BODIES, [self.v[-1], self.loss])


class Jelly(Program):
    def __init__(self):
        count, steps = CELLS**2, inputs.JELLY_STEPS
        self.x, self.v, self.slopes, self.strain = (
            zeros(steps + 1, count, own) for own in [wp.vec2] * 2 + [wp.mat22] * 2
        )
        self.grid, self.moved = (zeros(steps, (CELLS, CELLS), own) for own in (wp.vec3, wp.vec2))
        self.source, (self.loss,) = self.v[0], zeros(1, 1, float)
        for array, values in zip((self.x[0], self.source), inputs.jelly(), strict=True):
            array.assign(values)
        self.strain[0].assign(np.tile(np.eye(2, dtype=np.float32), (count, 1, 1)))

    def forward(self):
        x, v, slopes, strain = self.x, self.v, self.slopes, self.strain
        for t, (grid, moved) in enumerate(zip(self.grid, self.moved, strict=True)):
            grid.zero_()
            wp.launch(to_grid, CELLS**2, [x[t], v[t], slopes[t], strain[t], strain[t + 1], grid])
            wp.launch(on_grid, grid.shape, [grid, moved])
            wp.launch(from_grid, CELLS**2, [x[t], moved, x[t + 1], v[t + 1], slopes[t + 1]])
        self.loss.zero_()
        wp.launch(measure_vectors, CELLS**2, [v[-1], self.loss])

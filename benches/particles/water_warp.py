"""The program of examples/particles/water.py in Warp, with its own hash grid, and without the code for gradients."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import math

import warp as wp
import water
from racing import IS_GPU
from water import GRAVITY, SOUND_SPEED, VISCOSITY

wp.config.enable_backward = False
wp.set_module_options({"fast_math": True})
wp.init()
wp.set_device("cuda" if IS_GPU else "cpu")
synchronize = wp.synchronize

Floats, Vectors = wp.array(dtype=float), wp.array(dtype=wp.vec3)
H, MASS, DT = 2 * water.SPACING, water.SPACING**3, water.COURANT * 2 * water.SPACING / SOUND_SPEED
DENSITY_FACTOR, FORCE_FACTOR = MASS * 315 / (64 * math.pi * H**9), MASS * 45 / (math.pi * H**6)


@wp.func
def pressure_term(density: float):
    return SOUND_SPEED * SOUND_SPEED * wp.max(density - 1.0, 0.0) / (density * density)


@wp.kernel
def densities(grid: wp.uint64, x: Vectors, density: Floats, terms: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    own, total = x[i], float(0.0)  # noqa: UP018  A bare literal is a constant to Warp.
    for j in wp.hash_grid_query(grid, own, H):
        gap = H * H - wp.length_sq(own - x[j])
        if gap > 0.0:
            total += gap * gap * gap
    density[i] = total * DENSITY_FACTOR
    terms[i] = pressure_term(density[i])


@wp.kernel
def forces(grid: wp.uint64, x: Vectors, v: Vectors, terms: Floats, acceleration: Vectors):
    i = wp.hash_grid_point_id(grid, wp.tid())
    own, velocity, term, push = x[i], v[i], terms[i], wp.vec3(0.0)
    for j in wp.hash_grid_query(grid, own, H):
        apart = own - x[j]
        square = wp.length_sq(apart)
        if square > 0.0 and square <= H * H:
            distance = wp.sqrt(square)
            closing = wp.min(wp.dot(velocity - v[j], apart), 0.0) / (square + 0.01 * H * H)
            pressure = term + terms[j] - VISCOSITY * SOUND_SPEED * H * closing
            push += apart * (pressure * (H - distance) * (H - distance) / distance)
    acceleration[i] = push * FORCE_FACTOR - wp.vec3(0.0, GRAVITY, 0.0)


@wp.kernel
def integrate(x: Vectors, v: Vectors, acceleration: Vectors):
    i = wp.tid()
    depth = wp.min(wp.max(x[i], wp.vec3(H / 4.0)), wp.vec3(1.0 - H / 4.0)) - x[i]
    v[i] = v[i] + DT * (acceleration[i] + depth * (SOUND_SPEED / H * SOUND_SPEED / H))
    x[i] = x[i] + DT * v[i]


class Water:
    def __init__(self):
        self.x = wp.array(water.lattice(water.SPACING), dtype=wp.vec3)
        self.v, self.acceleration, self.density = wp.zeros_like(self.x), wp.zeros_like(self.x), wp.ones(len(self.x))
        self.terms, self.grid = wp.zeros_like(self.density), wp.HashGrid(32, 32, 32)

    def step(self):
        self.grid.build(self.x, H)
        wp.launch(densities, len(self.x), [self.grid.id, self.x, self.density, self.terms])
        wp.launch(forces, len(self.x), [self.grid.id, self.x, self.v, self.terms, self.acceleration])
        wp.launch(integrate, len(self.x), [self.x, self.v, self.acceleration])

    def looks(self):
        return self.x.numpy(), None

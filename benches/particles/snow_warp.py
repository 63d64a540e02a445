"""The program of examples/particles/snow.py in Warp, with its own SVD, and without the code for gradients."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import numpy as np
import snow
import warp as wp
from racing import IS_GPU
from snow import CELLS, DT, GRAVITY, HARDENING, LAMBDA, LEAST_STRETCH, MOST_HARDENING, MOST_STRETCH, MU, WALL

wp.config.enable_backward = False
wp.set_module_options({"fast_math": True})
wp.init()
wp.set_device("cuda" if IS_GPU else "cpu")
synchronize = wp.synchronize

Floats, Vectors, Matrices = (wp.array(dtype=own) for own in (float, wp.vec3, wp.mat33))
Grid = wp.array3d(dtype=wp.vec4)
SIDE = float(CELLS)


@wp.func
def spline(position: wp.vec3):
    scaled = position * SIDE
    corner = wp.vec3i(int(scaled[0] - 0.5), int(scaled[1] - 0.5), int(scaled[2] - 0.5))
    f = scaled - wp.vec3(corner)
    a, b, c = wp.vec3(1.5) - f, f - wp.vec3(1.0), f - wp.vec3(0.5)
    weights = wp.matrix_from_rows(0.5 * wp.cw_mul(a, a), wp.vec3(0.75) - wp.cw_mul(b, b), 0.5 * wp.cw_mul(c, c))
    return corner, f, weights


@wp.kernel
def to_grid(x: Vectors, v: Vectors, gradient: Matrices, strain: Matrices, plastic: Floats, grid: Grid):
    p = wp.tid()
    u, stretches, right = wp.svd3(strain[p] + DT * gradient[p] @ strain[p])
    kept = wp.min(wp.max(stretches, wp.vec3(LEAST_STRETCH)), wp.vec3(MOST_STRETCH))
    volume = kept[0] * kept[1] * kept[2]
    strain[p] = u @ wp.diag(kept) @ wp.transpose(right)
    plastic[p] = plastic[p] * stretches[0] * stretches[1] * stretches[2] / volume
    hardening = wp.min(wp.exp(HARDENING * (1.0 - plastic[p])), MOST_HARDENING)
    principal = 2.0 * MU * wp.cw_mul(kept - wp.vec3(1.0), kept) + wp.vec3(LAMBDA * (volume - 1.0) * volume)
    affine = gradient[p] / SIDE - 4.0 * DT * SIDE * (u @ wp.diag(hardening * principal) @ wp.transpose(u))
    corner, f, weights = spline(x[p])
    own = v[p]
    for i in range(3):
        for j in range(3):
            for k in range(3):
                momentum = own + affine @ (wp.vec3(float(i), float(j), float(k)) - f)
                share = (
                    weights[i, 0] * weights[j, 1] * weights[k, 2] * wp.vec4(momentum[0], momentum[1], momentum[2], 1.0)
                )
                wp.atomic_add(grid, corner[0] + i, corner[1] + j, corner[2] + k, share)


@wp.kernel
def on_grid(grid: Grid):
    i, j, k = wp.tid()
    own, node = grid[i, j, k], wp.vec3i(i, j, k)
    if own[3] > 0.0:
        v = wp.vec3(own[0], own[1], own[2]) / own[3] - wp.vec3(0.0, DT * GRAVITY, 0.0)
        for axis in range(3):
            if (node[axis] < WALL and v[axis] < 0.0) or (node[axis] > CELLS - WALL and v[axis] > 0.0):
                v = wp.vec3(0.0)
        grid[i, j, k] = wp.vec4(v[0], v[1], v[2], own[3])


@wp.kernel
def from_grid(x: Vectors, v: Vectors, gradient: Matrices, grid: Grid):
    p = wp.tid()
    corner, f, weights = spline(x[p])
    velocity, slope = wp.vec3(0.0), wp.mat33(0.0)
    for i in range(3):
        for j in range(3):
            for k in range(3):
                node = grid[corner[0] + i, corner[1] + j, corner[2] + k]
                share = weights[i, 0] * weights[j, 1] * weights[k, 2] * wp.vec3(node[0], node[1], node[2])
                velocity += share
                slope += wp.outer(share, wp.vec3(float(i), float(j), float(k)) - f)
    v[p] = velocity
    gradient[p] = 4.0 * SIDE * slope
    x[p] = wp.min(wp.max(x[p] + DT * velocity, wp.vec3(1.0 / SIDE)), wp.vec3(1.0 - 2.0 / SIDE))


class Snow:
    def __init__(self):
        self.x, self.v = (wp.array(own, dtype=wp.vec3) for own in snow.two_balls(snow.PARTICLES))
        self.gradient, self.plastic = wp.zeros(len(self.x), dtype=wp.mat33), wp.ones(len(self.x), dtype=float)
        self.strain = wp.array(np.tile(np.eye(3), (len(self.x), 1, 1)), dtype=wp.mat33)
        self.grid = wp.zeros((CELLS,) * 3, dtype=wp.vec4)

    def step(self):
        self.grid.zero_()
        wp.launch(to_grid, len(self.x), [self.x, self.v, self.gradient, self.strain, self.plastic, self.grid])
        wp.launch(on_grid, self.grid.shape, [self.grid])
        wp.launch(from_grid, len(self.x), [self.x, self.v, self.gradient, self.grid])

    def looks(self):
        return self.x.numpy(), None

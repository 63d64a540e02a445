"""The program of examples/particles/snow.py in Quadrants, in fields, with its own SVD."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import numpy as np
import quadrants as qd
import snow
from racing import IS_GPU
from snow import CELLS, DT, GRAVITY, HARDENING, LAMBDA, LEAST_STRETCH, MOST_HARDENING, MOST_STRETCH, MU, WALL

qd.init(arch=qd.cuda if IS_GPU else qd.cpu, enable_fallback=False)
synchronize = qd.sync


@qd.func
def spline(position):
    corner = qd.cast(position * CELLS - 0.5, qd.i32)
    f = position * CELLS - corner
    return corner, f, qd.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])


@qd.func
def diagonal(v):
    return qd.Matrix([[v[0], 0, 0], [0, v[1], 0], [0, 0, v[2]]])


@qd.data_oriented
class Snow:
    def __init__(self):
        count = snow.PARTICLES
        self.x, self.v = (qd.Vector.field(3, qd.f32, count) for _ in range(2))
        self.gradient, self.strain = (qd.Matrix.field(3, 3, qd.f32, count) for _ in range(2))
        self.plastic, self.grid = qd.field(qd.f32, count), qd.Vector.field(4, qd.f32, (CELLS,) * 3)
        for field, values in zip((self.x, self.v), snow.two_balls(count), strict=True):
            field.from_numpy(values)
        self.strain.from_numpy(np.tile(np.eye(3, dtype=np.float32), (count, 1, 1)))
        self.plastic.fill(1)

    @qd.kernel
    def step(self):
        for node in qd.grouped(self.grid):
            self.grid[node] = qd.Vector.zero(qd.f32, 4)

        for p in self.x:
            u, sigma, right = qd.svd(self.strain[p] + DT * self.gradient[p] @ self.strain[p])
            kept = qd.math.clamp(qd.Vector([sigma[0, 0], sigma[1, 1], sigma[2, 2]]), LEAST_STRETCH, MOST_STRETCH)
            volume = kept[0] * kept[1] * kept[2]
            self.strain[p] = u @ diagonal(kept) @ right.transpose()
            self.plastic[p] = self.plastic[p] * sigma[0, 0] * sigma[1, 1] * sigma[2, 2] / volume
            hardening = qd.min(qd.exp(HARDENING * (1 - self.plastic[p])), MOST_HARDENING)
            principal = 2 * MU * (kept - 1) * kept + LAMBDA * (volume - 1) * volume
            affine = self.gradient[p] / CELLS - 4 * DT * CELLS * (u @ diagonal(hardening * principal) @ u.transpose())
            corner, f, weights = spline(self.x[p])
            own = self.v[p]
            for i, j, k in qd.static(qd.ndrange(3, 3, 3)):
                offset, weight = qd.Vector([i, j, k]), weights[i, 0] * weights[j, 1] * weights[k, 2]
                self.grid[corner + offset] += weight * qd.math.vec4(own + affine @ (offset - f), 1)

        for node in qd.grouped(self.grid):
            mass = self.grid[node].w
            if mass > 0:
                v = self.grid[node].xyz / mass - qd.Vector([0, DT * GRAVITY, 0])
                if ((node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0)).any():
                    v = qd.Vector.zero(qd.f32, 3)
                self.grid[node] = qd.math.vec4(v, mass)

        for p in self.x:
            corner, f, weights = spline(self.x[p])
            v, slope = qd.Vector.zero(qd.f32, 3), qd.Matrix.zero(qd.f32, 3, 3)
            for i, j, k in qd.static(qd.ndrange(3, 3, 3)):
                offset, weight = qd.Vector([i, j, k]), weights[i, 0] * weights[j, 1] * weights[k, 2]
                share = weight * self.grid[corner + offset].xyz
                v += share
                slope += share.outer_product(offset - f)
            self.v[p], self.gradient[p] = v, 4 * CELLS * slope
            self.x[p] = qd.math.clamp(self.x[p] + DT * v, 1 / CELLS, 1 - 2 / CELLS)

    def looks(self):
        return self.x.to_numpy(), None

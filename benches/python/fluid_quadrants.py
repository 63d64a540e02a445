"""The program of examples/fluid.py in Quadrants on the CPU, in fields, from the same particles."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import sys
from pathlib import Path

import quadrants as qd
import stopwatch

sys.path.append(str(Path(__file__).parents[2] / "examples"))

from fluid import CELLS, DT, DX, GRAVITY, STIFFNESS, WALL, Fluid

start = Fluid()
PARTICLES, MASS = len(start.position), start.particle_mass

qd.init(arch=qd.cpu)
position, velocity = qd.Vector.field(2, qd.f32, PARTICLES), qd.Vector.field(2, qd.f32, PARTICLES)
gradient, expansion = qd.Matrix.field(2, 2, qd.f32, PARTICLES), qd.field(qd.f32, PARTICLES)
grid_velocity, grid_mass = qd.Vector.field(2, qd.f32, (CELLS, CELLS)), qd.field(qd.f32, (CELLS, CELLS))


@qd.func
def spline(at):
    corner = qd.cast(at * CELLS - 0.5, qd.i32)
    f = at * CELLS - corner
    return corner, f, qd.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])


@qd.kernel
def step():
    for node in qd.grouped(grid_mass):
        grid_velocity[node], grid_mass[node] = qd.Vector([0.0, 0.0]), 0

    for p in position:
        stress = -4 * DT * STIFFNESS * CELLS**2 * (expansion[p] - 1)
        affine = gradient[p] + qd.Matrix([[stress, 0], [0, stress]])
        own = velocity[p]
        corner, f, weights = spline(position[p])
        for i, j in qd.static(qd.ndrange(3, 3)):
            by, weight = qd.Vector([i, j]), weights[i, 0] * weights[j, 1]
            grid_velocity[corner + by] += weight * MASS * (own + affine @ ((by - f) * DX))
            grid_mass[corner + by] += weight * MASS

    for node in qd.grouped(grid_mass):
        if grid_mass[node] > 0:
            v = grid_velocity[node] / grid_mass[node] - qd.Vector([0, DT * GRAVITY])
            into_wall = (node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0)
            grid_velocity[node] = qd.select(into_wall, 0.0, v)

    for p in position:
        v, slope = qd.Vector.zero(qd.f32, 2), qd.Matrix.zero(qd.f32, 2, 2)
        corner, f, weights = spline(position[p])
        for i, j in qd.static(qd.ndrange(3, 3)):
            by, weight = qd.Vector([i, j]), weights[i, 0] * weights[j, 1]
            v += weight * grid_velocity[corner + by]
            slope += 4 * CELLS**2 * weight * grid_velocity[corner + by].outer_product((by - f) * DX)
        velocity[p], gradient[p] = v, slope
        position[p] = qd.math.clamp(position[p] + DT * v, DX, 1 - 2 * DX)
        expansion[p] *= 1 + DT * slope.trace()


position.from_numpy(start.position.numpy())
expansion.fill(1)
stopwatch.report(step=stopwatch.per_call(step, (), 40), height=position.to_numpy()[:, 1].mean())

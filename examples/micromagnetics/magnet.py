"""A ferromagnet on a grid, under the Landau-Lifshitz-Gilbert equation. Its conventions and constants are mumax3's.

Fields are in tesla, and times in picoseconds, which keeps every number within the range of an f32.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from demagnetising import Demagnetising

import wavefit as wf

MU0 = 4e-7 * math.pi
GAMMA = 1.7595e11
BOHR_MAGNETON = 9.2740091523e-24
ELEMENTARY_CHARGE = 1.60217646e-19
PICOSECOND = 1e-12

# Dormand and Prince's method: the weights of each stage, and those of the error's estimate.
STAGES = (
    (0, 0, 0, 0, 0, 0),
    (1 / 5, 0, 0, 0, 0, 0),
    (3 / 40, 9 / 40, 0, 0, 0, 0),
    (44 / 45, -56 / 15, 32 / 9, 0, 0, 0),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

Triple = tuple[float, float, float]
# `newell.tensor` or `quadrature.tensor`.
Tensor = Callable[[Any, Triple], Any]


class Magnet:
    """`m` is the unit magnetisation, with the axes z, y and x. The other attributes may be changed between runs."""

    def __init__(
        self, m: Any, size: Triple, saturation: float, exchange: float, damping: float, tensor: Tensor
    ) -> None:
        self.m = wf.array(m / np.linalg.norm(m, axis=-1, keepdims=True), wf.vec3)
        self.cells = self.m.shape[:3]
        self.cell_size = size[0] / self.cells[2], size[1] / self.cells[1], size[2] / self.cells[0]
        self.saturation, self.exchange, self.damping = saturation, exchange, damping
        self.applied: Triple = 0, 0, 0
        # The spin-polarised current density along x, and its non-adiabaticity.
        self.current, self.xi = 0.0, 0.0

        self.trial = self.m.copy()
        self.slopes = wf.zeros((len(STAGES), *self.cells), wf.vec3)
        self.stages = wf.array(STAGES, wf.f32)
        self.demagnetising = Demagnetising(self.trial, tensor(self.cells[::-1], self.cell_size))

    def mean(self) -> Any:
        return self.m.numpy().mean((0, 1, 2), dtype=float)

    @wf.func
    def neighbours(self, at: wf.Vector, axis: int) -> list[wf.vec3]:
        """The trial values on both sides along x, y or z. At an edge, the cell stands for the missing one."""
        step = wf.Vector([int(own == 2 - axis) for own in range(3)])
        return [self.trial[wf.clamp(at + side * step, 0, wf.Vector(self.cells) - 1)] for side in (-1, 1)]

    @wf.func
    def effective_field(self, at: wf.Vector) -> wf.vec3:
        m = self.trial[at]
        field = MU0 * self.saturation * self.demagnetising.field[at] + self.applied
        for axis in wf.static(range(3)):
            before, after = self.neighbours(at, axis)
            field += 2 * self.exchange / (self.saturation * self.cell_size[axis] ** 2) * ((before - m) + (after - m))
        return field

    @wf.func
    def slope(self, at: wf.Vector) -> wf.vec3:
        """dm/dt, with the spin-transfer torque of Zhang and Li."""
        m, alpha, xi = self.trial[at], self.damping, self.xi
        precession = m.cross(self.effective_field(at))
        torque = precession + alpha * m.cross(precession)
        if self.current:
            speed = self.current * BOHR_MAGNETON / (ELEMENTARY_CHARGE * self.saturation * (1 + xi * xi))
            before, after = self.neighbours(at, 0)
            drift = m.cross((after - before) * (speed / (2 * self.cell_size[0] * GAMMA)))
            torque += (1 + xi * alpha) * m.cross(drift) + (xi - alpha) * drift
        return torque * (-GAMMA * PICOSECOND / (1 + alpha * alpha))

    @wf.kernel
    def advance(self, duration: float, step: float, tolerance: float = 1e-5) -> tuple[float, int]:
        """Integrates with steps that keep each cell's error below `tolerance`. Gives the next step, and the count."""
        elapsed, count, first_stage = 0.0, 0, 0
        while elapsed < duration:
            dt = min(step, duration - elapsed)
            for stage in range(first_stage, len(STAGES)):
                for at in wf.parallel(self.cells):
                    change = wf.vec3(0)
                    for earlier in wf.static(range(len(STAGES) - 1)):
                        change += self.stages[stage, earlier] * self.slopes[earlier, at]
                    self.trial[at] = (self.m[at] + dt * change).normalized()
                self.demagnetising.update()
                for at in wf.parallel(self.cells):
                    self.slopes[stage, at] = self.slope(at)

            error = 0.0
            for at in wf.parallel(self.cells):
                estimate = wf.vec3(0)
                for stage, weight in enumerate(ERROR):
                    estimate += weight * self.slopes[stage, at]
                # A maximum ignores a NaN, which must not pass for a small error.
                error = max(error, dt * estimate.norm() if wf.isfinite(estimate).all() else math.inf)
            assert error < math.inf, "the magnetisation has diverged"
            if error <= tolerance:
                # The last stage was taken at the step's end, and so is the next step's first.
                for at in wf.parallel(self.cells):
                    self.m[at], self.slopes[0, at] = self.trial[at], self.slopes[-1, at]
                elapsed = duration if dt == duration - elapsed else elapsed + dt
            if dt == step or error > tolerance:
                step = dt * wf.clamp(0.8 * (tolerance / error) ** 0.2, 0.3, 2)
            count, first_stage = count + 1, 1
        return step, count

    @wf.kernel
    def descend(self, step: float, iterations: int) -> tuple[float, float]:
        """Lowers the energy by steepest descent with Barzilai and Borwein's steps. Gives the next, and the torque."""
        torque = 0.0
        for iteration in range(iterations):
            for at in wf.parallel(self.cells):
                self.trial[at] = (self.m[at] + step * self.slopes[0, at]).normalized()
            self.demagnetising.update()
            torque, products = 0.0, wf.vec3(0)
            for at in wf.parallel(self.cells):
                m = self.trial[at]
                downhill = -m.cross(m.cross(self.effective_field(at)))
                moved, turned = m - self.m[at], self.slopes[0, at] - downhill
                self.m[at], self.slopes[0, at] = m, downhill
                products += wf.Vector(moved.dot(moved), moved.dot(turned), turned.dot(turned))
                torque = max(torque, downhill.norm())
            if products.y > 0:
                step = products.x / products.y if iteration % 2 else products.y / products.z
        return step, torque

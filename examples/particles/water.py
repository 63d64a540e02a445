"""A dam breaks, by weakly compressible smoothed particle hydrodynamics with a hash grid.

The kernels are those of Mueller et al. (2003), and the viscosity is Monaghan's (1992).
"""

import math
from typing import Any

import film
import numpy as np

import wavefit as wf

SPACING = 0.02
COURANT = 0.3
GRAVITY = 9.8
SOUND_SPEED = 20.0
VISCOSITY = 0.05
# The water starts as this block, in a corner, with a density of 1.
BLOCK = np.array([0.3, 0.6, 0.6])


def lattice(spacing: float) -> Any:
    """A little disturbed, since a perfect one could stand on its columns."""
    places = np.argwhere(np.ones(np.round(BLOCK / spacing).astype(int)))
    return np.float32((places + np.random.default_rng(1).uniform(0.48, 0.52, places.shape)) * spacing)


class Water:
    def __init__(self, spacing: float = SPACING) -> None:
        self.mass, self.reach = spacing**3, 2 * spacing
        self.dt = COURANT * self.reach / SOUND_SPEED
        self.position = wf.array(lattice(spacing), wf.vec3)
        count = len(self.position)
        self.velocity, self.acceleration = wf.zeros(count, wf.vec3), wf.zeros(count, wf.vec3)
        # The second is the pressure over the square of the density.
        self.density, self.pressure_term = wf.ones(count), wf.zeros(count)
        self.grid = wf.HashGrid(self.reach)

    def step(self) -> None:
        self.grid.build(self.position)
        self.move()

    @wf.kernel(fast_math=True)
    def move(self) -> None:
        x, v, h, grid = self.position, self.velocity, self.reach, self.grid
        for place in wf.parallel(len(x)):
            i = grid.order[place]
            own, total = x[i], 0.0
            for _, other in grid.candidates_and_points(own):
                total += max(h * h - (own - other).norm_squared(), 0) ** 3
            density = total * (self.mass * 315 / (64 * math.pi * h**9))
            # Water does not pull.
            self.density[i], self.pressure_term[i] = density, SOUND_SPEED**2 * max(density - 1, 0) / density**2

        for place in wf.parallel(len(x)):
            i = grid.order[place]
            own, velocity, term, push = x[i], v[i], self.pressure_term[i], wf.vec3(0)
            for j, other in grid.neighbours_and_points(own):
                apart = own - other
                if (distance := apart.norm()) > 0:
                    closing = min((velocity - v[j]).dot(apart), 0) / (distance**2 + 0.01 * h * h)
                    pressure = term + self.pressure_term[j] - VISCOSITY * SOUND_SPEED * h * closing
                    push += apart * (pressure * (h - distance) ** 2 / distance)
            self.acceleration[i] = push * (self.mass * 45 / (math.pi * h**6)) - (0, GRAVITY, 0)

        for i in wf.parallel(len(x)):
            # The walls are springs, a quarter of the reach inside the box.
            depth = wf.clamp(x[i], h / 4, 1 - h / 4) - x[i]
            v[i] += self.dt * (self.acceleration[i] + depth * (SOUND_SPEED / h) ** 2)
            x[i] += self.dt * v[i]

    def looks(self) -> tuple[Any, Any]:
        foam = (np.linalg.norm(self.velocity, axis=1, keepdims=True) / 4).clip(0, 1)
        return self.position, (40, 120, 220) + foam * (200, 130, 35)


if __name__ == "__main__":
    film.main(Water, "water", __doc__, steps=80)

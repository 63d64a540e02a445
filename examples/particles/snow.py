"""Two snowballs collide, by the material point method in three dimensions.

The transfers are those of Hu et al. (2018), and the snow is that of Stomakhin et al. (2013).
"""

from dataclasses import dataclass
from typing import Any

import film
import numpy as np

import wavefit as wf

CELLS = 48
PARTICLES = 32_768
DT = 2e-4
GRAVITY = 9.8
# Lame's parameters, for a density of 1.
MU, LAMBDA = 100.0, 70.0
# The stretches past which snow yields, and how much packing hardens it.
LEAST_STRETCH, MOST_STRETCH, HARDENING, MOST_HARDENING = 0.975, 1.0075, 10.0, 4.0
# The walls stand this many cells inside the grid, so that no particle reaches past it.
WALL = 3
RADIUS = 0.13


@dataclass
class Particle:
    position: wf.vec3
    velocity: wf.vec3
    velocity_gradient: wf.mat3
    elastic_strain: wf.mat3
    plastic_volume: wf.f32


def two_balls(count: int) -> tuple[Any, Any]:
    """The positions and the velocities. The first half of the particles is one ball."""
    random, is_first = np.random.default_rng(1), np.arange(count)[:, None] < count // 2
    directions = random.normal(size=(count, 3))
    offsets = RADIUS * random.random((count, 1)) ** (1 / 3) * directions / np.linalg.norm(directions, axis=1)[:, None]
    centres = np.where(is_first, (0.25, 0.6, 0.46), (0.75, 0.5, 0.54))
    return np.float32(centres + offsets), np.float32(np.where(is_first, (5, 0, 0), (-5, 1, 0)))


def spline(position: wf.vec3) -> tuple[Any, Any, Any]:
    """The first of the 27 nodes around a particle, its place from there in cells, and the weights along each axis."""
    corner = wf.cast(position * CELLS - 0.5, wf.i32)
    f = position * CELLS - corner
    return corner, f, wf.Matrix([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])


def deform(particle: Particle) -> Any:
    """Strains a particle for a step, lets it yield, and gives its Kirchhoff stress."""
    strain = particle.elastic_strain + DT * particle.velocity_gradient @ particle.elastic_strain
    u, stretches, vh = wf.signed_svd(strain)
    kept = wf.clamp(stretches, LEAST_STRETCH, MOST_STRETCH)
    particle.elastic_strain = u @ np.diag(kept) @ vh
    particle.plastic_volume *= stretches.prod() / kept.prod()
    hardening = min(wf.exp(HARDENING * (1 - particle.plastic_volume)), MOST_HARDENING)
    principal = 2 * MU * (kept - 1) * kept + LAMBDA * (kept.prod() - 1) * kept.prod()
    return u @ np.diag(hardening * principal) @ u.T


class Snow:
    def __init__(self, count: int = PARTICLES) -> None:
        self.particles = wf.full(
            count, Particle(wf.vec3(0), wf.vec3(0), wf.mat3(0), wf.Matrix.identity(3), 1), Particle
        )
        self.particles.position, self.particles.velocity = two_balls(count)
        # A node's momentum and then its velocity, and its mass in particles.
        self.grid = wf.zeros((CELLS,) * 3, wf.vec4)

    @wf.kernel(fast_math=True)
    def step(self) -> None:
        particles, grid = self.particles, self.grid
        for node in wf.parallel(CELLS, CELLS, CELLS):
            grid[node] = 0

        for p in wf.parallel(len(particles)):
            own = particles[p]
            affine = own.velocity_gradient / CELLS - 4 * DT * CELLS * deform(own)
            particles[p].elastic_strain, particles[p].plastic_volume = own.elastic_strain, own.plastic_volume
            corner, f, weights = spline(own.position)
            for i, j, k in np.ndindex(3, 3, 3):
                offset, weight = wf.Vector(i, j, k), weights[i, 0] * weights[j, 1] * weights[k, 2]
                grid[corner + offset] += weight * wf.Vector(*(own.velocity + affine @ (offset - f)), 1)

        for node in wf.parallel(CELLS, CELLS, CELLS):
            if (mass := grid[node].w) > 0:
                v = grid[node].xyz / mass - (0, DT * GRAVITY, 0)
                into_wall = (node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0)
                grid[node] = wf.Vector(*(0 * v if into_wall.any() else v), mass)

        for p in wf.parallel(len(particles)):
            corner, f, weights = spline(particles[p].position)
            v, gradient = wf.vec3(0), wf.mat3(0)
            for i, j, k in np.ndindex(3, 3, 3):
                offset, weight = wf.Vector(i, j, k), weights[i, 0] * weights[j, 1] * weights[k, 2]
                share = weight * grid[corner + offset].xyz
                v += share
                gradient += share.outer(offset - f)
            particles[p].velocity, particles[p].velocity_gradient = v, 4 * CELLS * gradient
            particles[p].position = wf.clamp(particles[p].position + DT * v, 1 / CELLS, 1 - 2 / CELLS)

    def looks(self) -> tuple[Any, Any]:
        is_first = np.arange(len(self.particles))[:, None] < len(self.particles) // 2
        return self.particles.position, np.where(is_first, (250, 250, 255), (130, 190, 255))


if __name__ == "__main__":
    film.main(Snow, "snow", __doc__, steps=60)

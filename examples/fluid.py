"""A block of water collapses in a box, by the moving least squares material point method (Hu et al., 2018)."""

# A type checker takes the rank in `wf.Array[wf.f32, 1]` for a mistaken type.
# mypy: disable-error-code="valid-type"

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import trange

import wavefit as wf

CELLS = 128
DX = 1 / CELLS
DT = 2e-4
GRAVITY = 9.8
STIFFNESS = 400.0
# The walls stand this many cells inside the grid, so that no particle reaches past it.
WALL = 3
# The water starts in this corner of the box, with a density of 1.
BLOCK = 0.3, 0.55


@wf.func
def stencil(position: wf.vec2) -> list[tuple[Any, Any, Any]]:
    """The nine nodes around a particle, each with its quadratic B-spline's weight and its offset from the particle."""
    corner = wf.cast(position * CELLS - 0.5, wf.i32)
    f = position * CELLS - corner
    weights = 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2
    steps = [wf.Vector(i, j) for i in range(3) for j in range(3)]
    return [(corner + step, weights[step.x].x * weights[step.y].y, (step - f) * DX) for step in steps]


@wf.kernel
def scatter(position: wf.Array[wf.vec2, 1], seed: int) -> None:
    for p in wf.parallel(len(position)):
        position[p] = WALL * DX + wf.Vector(wf.random(seed, p, 0), wf.random(seed, p, 1)) * BLOCK


@wf.kernel
def step(
    position: wf.Array[wf.vec2, 1],
    velocity: wf.Array[wf.vec2, 1],
    gradient: wf.Array[wf.mat2, 1],
    expansion: wf.Array[wf.f32, 1],
    grid_velocity: wf.Array[wf.vec2, 2],
    grid_mass: wf.Array[wf.f32, 2],
    mass: wf.f32,
) -> None:
    for node in wf.parallel(CELLS, CELLS):
        grid_velocity[node], grid_mass[node] = 0, 0

    for p in wf.parallel(len(position)):
        stress = -4 * DT * STIFFNESS * CELLS**2 * (expansion[p] - 1)
        affine = gradient[p] + wf.mat2(stress, 0, 0, stress)
        own = velocity[p]
        for node, weight, offset in stencil(position[p]):
            # Particles meet at a node, so these two are atomic.
            grid_velocity[node] += weight * mass * (own + affine @ offset)
            grid_mass[node] += weight * mass

    for node in wf.parallel(CELLS, CELLS):
        if grid_mass[node] > 0:
            v = grid_velocity[node] / grid_mass[node] - (0, DT * GRAVITY)
            into_wall = (node < WALL) & (v < 0) | (node > CELLS - WALL) & (v > 0)
            grid_velocity[node] = wf.select(into_wall, 0, v)

    for p in wf.parallel(len(position)):
        v, slope = wf.vec2(0), wf.mat2(0)
        for node, weight, offset in stencil(position[p]):
            v += weight * grid_velocity[node]
            slope += 4 * CELLS**2 * weight * grid_velocity[node].outer(offset)
        velocity[p], gradient[p] = v, slope
        position[p] = wf.clamp(position[p] + DT * v, DX, 1 - 2 * DX)
        expansion[p] *= 1 + DT * slope.trace()


class Fluid:
    def __init__(self, particles: int = 8192) -> None:
        self.position, self.velocity = wf.empty(particles, wf.vec2), wf.zeros(particles, wf.vec2)
        self.gradient, self.expansion = wf.zeros(particles, wf.mat2), wf.ones(particles)
        self.grid_velocity, self.grid_mass = wf.zeros((CELLS, CELLS), wf.vec2), wf.zeros((CELLS, CELLS))
        self.particle_mass = BLOCK[0] * BLOCK[1] / particles
        scatter(self.position, 1)

    def advance(self, steps: int) -> None:
        particles = self.position, self.velocity, self.gradient, self.expansion
        for _ in range(steps):
            step(*particles, self.grid_velocity, self.grid_mass, self.particle_mass)

    def picture(self, pixels: int = 192) -> Image.Image:
        """Water, and lighter where it is fast."""
        x, y = (self.position.numpy() * pixels).astype(int).T
        shades = np.zeros((pixels + 1, pixels + 1), np.uint8)
        speeds = np.linalg.norm(self.velocity.numpy(), axis=1)
        for down, right in np.ndindex(2, 2):
            shades[pixels - 1 - y + down, x + right] = 1 + (speeds > 1.2) + (speeds > 2.4)
        picture = Image.fromarray(shades)
        picture.putpalette([16, 24, 40, 40, 110, 190, 100, 175, 230, 225, 240, 255])
        return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU, or else the CPU")
    parser.add_argument("--frames", type=int, default=48, help="each is 125 steps, or 25 ms")
    parser.add_argument("--out", type=Path, default=Path("fluid.gif"))
    options = parser.parse_args()
    with wf.device(options.device) as device:
        fluid = Fluid()
        frames = [fluid.picture()]
        for _ in trange(options.frames, desc=f"simulating on {device.id}", unit=" frames"):
            fluid.advance(125)
            frames.append(fluid.picture())
    frames[0].save(options.out, save_all=True, append_images=frames[1:], duration=60, loop=0)
    print(f"Wrote {options.out}. The grid holds a mass of {fluid.grid_mass.numpy().sum():.6f} of {np.prod(BLOCK):.6f}.")


if __name__ == "__main__":
    main()

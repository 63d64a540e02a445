"""The examples of snow, water and a halo, in short runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import snow
import water
from PIL import Image
from support import run_python

import wavefit as wf

EXAMPLES = Path(snow.__file__).parents[1]


def advanced(simulation, steps):
    for _ in range(steps):
        simulation.step()
    return simulation


def test_snows_stress_and_yielding_are_the_papers(device):
    @wf.kernel
    def stresses(particles, out: wf.Array[wf.mat3, 1]):
        for p in wf.parallel(len(particles)):
            out[p] = snow.deform(particles[p])

    strains = np.eye(3) + 0.015 * np.random.default_rng(0).normal(size=(20, 3, 3))
    particles, found = snow.Snow(20).particles, np.zeros((20, 3, 3), np.float32)
    particles.elastic_strain = strains
    stresses(particles, found)
    for particle, strain, stress in zip(particles, strains, found, strict=True):
        u, stretches, vh = np.linalg.svd(strain)
        kept = u * stretches.clip(snow.LEAST_STRETCH, snow.MOST_STRETCH) @ vh
        volume = np.linalg.det(kept)
        corotated = 2 * snow.MU * (kept - u @ vh) @ kept.T + snow.LAMBDA * (volume - 1) * volume * np.eye(3)
        np.testing.assert_allclose(particle.elastic_strain, kept, atol=2e-6)
        np.testing.assert_allclose(
            stress, np.exp(snow.HARDENING * (1 - stretches.prod() / volume)) * corotated, atol=1e-3
        )


def test_snowballs_collide_and_keep_their_mass_and_momentum():
    balls = advanced(snow.Snow(2048), 300)
    velocity = balls.particles.velocity.numpy()
    assert balls.grid[..., 3].sum() == pytest.approx(2048, rel=1e-5)
    np.testing.assert_allclose(velocity.mean(0), [0, 0.5 - 300 * snow.DT * snow.GRAVITY, 0], atol=1e-3)
    assert velocity[:1024, 0].mean() < 4 and balls.particles.plastic_volume.min() < 0.95


def test_waters_density_is_the_sum_over_all_pairs(device):
    x, pool = water.lattice(0.1), advanced(water.Water(0.1), 1)
    gaps = (pool.reach**2 - ((x[:, None] - x) ** 2).sum(2)).clip(0)
    np.testing.assert_allclose(
        pool.density, pool.mass * 315 / (64 * np.pi * pool.reach**9) * (gaps**3).sum(1), rtol=1e-4
    )


def test_water_spreads_within_its_box_and_is_hardly_compressed():
    pool = advanced(water.Water(0.05), 700)
    x = pool.position.numpy()
    assert x[:, 0].max() > 0.9 and -0.02 < x.min() < x.max() < 1.02
    assert x[:, 1].mean() == pytest.approx(water.BLOCK.prod() / 2, abs=0.025) and pool.density.max() < 1.1


@pytest.mark.parametrize(("make", "size"), [(snow.Snow, 64), (water.Water, 0.1)])
def test_steps_agree_across_devices(make, size):
    ends = []
    for name in ("cpu", "emu:gfx942", "emu:gfx1100"):
        with wf.device(name):
            ends.append(advanced(make(size), 2).looks()[0].numpy())
    assert np.abs(ends[0] - make(size).looks()[0].numpy()).max() > 1e-4
    np.testing.assert_allclose(ends[1:], ends[:1] * 2, atol=1e-6)


@pytest.mark.parametrize("name", ["snow", "water"])
def test_the_command_writes_an_animation(name, tmp_path):
    run_python(EXAMPLES / f"particles/{name}.py", "--frames", "1", cwd=tmp_path)
    assert Image.open(tmp_path / f"{name}.gif").n_frames == 2


@pytest.mark.parametrize("name", ["cpu", "emu:gfx942"])
def test_two_ranks_give_what_numpy_does_and_share_one_cache(name, tmp_path):
    assert shutil.which("mpiexec"), "MPI is missing; `scripts/setup --tests` installs it"
    # mpi4py's wheel asks for MPICH by a name that Debian does not give it.
    libraries = Path(shutil.which("mpiexec")).resolve().parents[1] / "lib"
    for library in libraries.glob("*/libmpich.so.12"):
        (tmp_path / "libmpi.so.12").symlink_to(library)

    def run(ranks, cache):
        command = ["mpiexec", "-n", ranks, sys.executable, EXAMPLES / "halo.py", "--device", name, "--size", 34]
        # Both ranks are on this machine, so they need no network.
        settings = {**os.environ, "WAVEFIT_CACHE_DIR": str(tmp_path / cache), "UCX_TLS": "self,posix"}
        settings["LD_LIBRARY_PATH"] = f"{tmp_path}:{libraries}"
        subprocess.run(
            [*map(str, command), "--steps", "20", "--out", "heat.npy"], cwd=tmp_path, env=settings, check=True
        )
        return np.load(tmp_path / "heat.npy"), sum(path.is_file() for path in (tmp_path / cache).rglob("*"))

    (found, entries), (_, entries_of_one) = run(2, "shared"), run(1, "own")
    heat = np.float64(abs(np.hypot(*np.mgrid[-0.5:0.5:34j, -0.5:0.5:34j]) - 0.3) < 0.08)
    for _ in range(20):
        heat[1:-1, 1:-1] = (heat[1:-1, 1:-1] + heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]) / 5
    np.testing.assert_allclose(found, heat[1:-1], atol=1e-5)
    assert entries == entries_of_one > 0

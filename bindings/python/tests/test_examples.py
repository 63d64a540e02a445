"""The examples' physics, in short runs. `standard_problems.py` itself is the long test."""

import re
from pathlib import Path

import fluid
import newell
import numpy as np
import portrait
import pytest
import quadrature
import standard_problems
from magnet import GAMMA, PICOSECOND, Magnet
from PIL import Image
from support import clang, run_python

import wavefit as wf

SIZE = 60e-9, 9e-9, 5e-9


def small_magnet():
    z, y, x = np.mgrid[:2, :3, :18]
    m = np.stack([np.cos(0.3 * x), np.sin(0.3 * x + 0.2 * y), 0.3 + 0.1 * z], -1)
    magnet = Magnet(m, SIZE, 800e3, 13e-12, 0.1, newell.tensor)
    magnet.applied, magnet.current, magnet.xi = (-0.0246, 0.0043, 0), 1e12, 0.05
    return magnet


def test_the_two_tensors_agree_with_each_other_and_with_a_cube():
    np.testing.assert_allclose(newell.tensor((1, 1, 1), (2, 2, 2)).ravel(), [1 / 3] * 3 + [0] * 3, atol=1e-12)
    mesh = (4, 3, 2), (3.9, 3.5, 3)
    np.testing.assert_allclose(quadrature.tensor(*mesh), newell.tensor(*mesh), atol=5e-4)


def test_the_demagnetising_field_is_the_direct_sum():
    magnet = small_magnet()
    wf.kernel(lambda own: own.update())(magnet.demagnetising)
    entries, m = newell.tensor((18, 3, 2), magnet.cell_size), magnet.m.numpy()
    cells = np.argwhere(np.ones(magnet.cells))
    z, y, x = np.moveaxis(cells[:, None] - cells + np.array(magnet.cells) - 1, -1, 0)
    tensors = entries[:, x, y, z][[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    expected = -np.einsum("ijts,sj->ti", tensors, m.reshape(-1, 3))
    np.testing.assert_allclose(magnet.demagnetising.field.numpy().reshape(-1, 3), expected, atol=1e-6)


def test_one_spin_precesses_as_the_closed_form_says():
    magnet = Magnet(np.array([[[[1.0, 0, 0]]]]), (1e-9,) * 3, 800e3, 13e-12, 0.1, newell.tensor)
    magnet.applied = 0, 0, 1
    magnet.advance(50, 0.01)
    angle = GAMMA * 50 * PICOSECOND / 1.01
    expected = np.array([np.cos(angle), np.sin(angle), np.sinh(0.1 * angle)]) / np.cosh(0.1 * angle)
    np.testing.assert_allclose(magnet.mean(), expected, atol=1e-4)


def test_a_short_run_agrees_across_devices():
    results = []
    for name in ("cpu", "emu:gfx942", "emu:gfx1100"):
        with wf.device(name):
            magnet = small_magnet()
            start = magnet.m.numpy()
            magnet.advance(1, 0.1)
            results.append(magnet.m.numpy())
    assert np.abs(results[0] - start).max() > 0.05
    np.testing.assert_allclose(results[1:], results[:1] * 2, atol=1e-5)


def test_standard_problem_4_meets_the_gate(tmp_path):
    assert standard_problems.solve(4, quadrature.tensor, tmp_path / "4.png") < 1e-3
    assert Image.open(tmp_path / "4.png").height == portrait.HEIGHT + 2 * portrait.MARGIN


def test_the_fluid_keeps_its_mass_and_falls_freely_at_first(device):
    water = fluid.Fluid(512)
    water.position.copy_from(water.position.numpy() + 0.2)
    water.advance(3)
    assert water.grid_mass.numpy().sum() == pytest.approx(np.prod(fluid.BLOCK), rel=1e-5)
    np.testing.assert_allclose(water.velocity, [[0, -3 * fluid.DT * fluid.GRAVITY]] * 512, atol=1e-6)


def test_the_fluid_spreads_within_its_box_and_keeps_its_mass():
    water = fluid.Fluid(2048)
    water.advance(2000)
    x, y = water.position.numpy().T
    assert water.grid_mass.numpy().sum() == pytest.approx(np.prod(fluid.BLOCK), rel=1e-5)
    assert x.max() > 0.9 and y.mean() < 0.2 and min(x.min(), y.min()) > 1.5 * fluid.DX


def test_the_fluids_command_writes_an_animation(tmp_path):
    run_python(Path(fluid.__file__), "--frames", "2", cwd=tmp_path)
    assert Image.open(tmp_path / "fluid.gif").n_frames == 3


def test_tinygrad_trains_on_the_matrix_instructions_of_the_emulator(monkeypatch):
    pytest.importorskip("tinygrad", reason="tinygrad is not installed; it needs Python 3.11")
    monkeypatch.setenv("CC", clang())
    monkeypatch.setenv("DEBUG", "4")
    monkeypatch.setenv("CACHELEVEL", "0")
    shown = run_python(Path(fluid.__file__).parent / "tinygrad_device/train.py", "--device", "emu:gfx942", "--steps", 4)
    first, *_, last = map(float, re.findall(r"(?m)^ +\d +(\d\.\d+) +\d\.\d+$", shown))
    assert last < 0.9 * first and "fragment_mma" in shown

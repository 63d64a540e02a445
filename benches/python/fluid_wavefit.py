"""The step of examples/fluid.py on the CPU."""

import sys
from pathlib import Path

import stopwatch

import wavefit as wf

sys.path.append(str(Path(__file__).parents[2] / "examples"))

import fluid

wf.set_default_device("cpu")
water = fluid.Fluid()
step = stopwatch.per_call(water.advance, (1,), 40)
stopwatch.report(step=step, height=water.position.numpy()[:, 1].mean())

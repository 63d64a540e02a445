"""As saxpy_wavefit.py."""

# The peer is not installed for the lints, and its annotations are not Python's types.
# mypy: ignore-errors

import time

start = time.perf_counter()

import numpy as np
import quadrants as qd
import stopwatch

Floats = qd.types.ndarray(dtype=qd.f32, ndim=1)


@qd.kernel
def saxpy(a: qd.f32, x: Floats, y: Floats):
    for i in range(x.shape[0]):
        y[i] = a * x[i] + y[i]


qd.init(arch=qd.amdgpu, enable_fallback=False)
x, y = qd.ndarray(qd.f32, 1024), qd.ndarray(qd.f32, 1024)
x.from_numpy(np.ones(1024, np.float32))
saxpy(2.0, x, y)
y.to_numpy()
stopwatch.report(first=time.perf_counter() - start, call=stopwatch.per_call(saxpy, (2.0, x, y), 200))

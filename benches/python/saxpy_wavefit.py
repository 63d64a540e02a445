"""saxpy in Wavefit: from the first import to the first result, and then a repeated call."""

# mypy: disable-error-code="valid-type"

import time

start = time.perf_counter()

import numpy as np
import stopwatch

import wavefit as wf


@wf.kernel
def saxpy(a: wf.f32, x: wf.Array[wf.f32, 1], y: wf.Array[wf.f32, 1]) -> None:
    for i in wf.parallel(x.shape[0]):
        y[i] = a * x[i] + y[i]


wf.set_default_device("hip")
x, y = wf.array(np.ones(1024, np.float32)), wf.zeros(1024)
saxpy(2.0, x, y)
y.numpy()
stopwatch.report(first=time.perf_counter() - start, call=stopwatch.per_call(saxpy, (2.0, x, y), 2000))

"""Ctrl-C. None of these kernels would end by itself."""

import pytest
from support import run_python

KERNELS = {
    "host": "while x[0] >= 0:\n        for i in wf.parallel(len(x)):\n            x[i] += 1e-30",
    "while": "for i in wf.parallel(len(x)):\n        while x[i] >= 0:\n            x[i] = wf.sin(x[i]) ** 2",
    "for": "for k in range(2**62):\n        x[k % 4] = wf.sin(x[0] + k)",
    "parallel": "for i, j in wf.parallel(2**20, 2**20):\n        if wf.random(i, j) > 2 + x[0]:\n            x[1] = 1",
    "arithmetic": "a = 0.5\n    while a >= 0:\n        a = a * a\n    x[0] = a",
}

PROGRAM = """
import os, signal, threading, warnings
import wavefit as wf
warnings.simplefilter("ignore")
signal.signal(signal.SIGINT, signal.default_int_handler)
@wf.kernel
def endless(x):
    {body}
with wf.device({device!r}):
    x = wf.zeros(4)
    endless.isa(None, x)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        endless(x)
    except KeyboardInterrupt:
        print((wf.ones(3) + 1).sum())
"""


@pytest.mark.parametrize("device", ["cpu", "emu:gfx942"])
@pytest.mark.parametrize("kind", KERNELS)
def test_it_stops_the_kernel_and_the_device_works_on(kind, device, tmp_path):
    (tmp_path / "endless.py").write_text(PROGRAM.format(body=KERNELS[kind], device=device))
    assert run_python(tmp_path / "endless.py", timeout=120) == "6.0\n"

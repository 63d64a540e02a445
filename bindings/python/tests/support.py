import copy
import inspect
import os
import re
import subprocess
import sys
import traceback

import numpy as np

import wavefit as wf


def like_python(function, *arguments, rtol=1e-12):
    """Runs a function as a kernel and as plain Python, and compares the results and the arrays."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    found, expected = wf.kernel(function, default_float=wf.f64)(*ours), function(*theirs)
    for a, b in zip((found, *ours), (expected, *theirs), strict=True):
        if isinstance(b, np.ndarray) and b.dtype.kind != "f":
            np.testing.assert_array_equal(a, b)
        elif isinstance(b, (np.ndarray, np.generic, int, float, tuple, list, wf.Matrix)):
            np.testing.assert_allclose(np.array(a, float), np.array(b, float), rtol=rtol)
        else:
            assert (a is None) == (b is None)


def is_emulated(device):
    """Directly, or below the real HIP. Either is too slow for long work."""
    return "emulat" in device.name.lower()


def clang():
    prefix = os.environ.get("LLVM_SYS_221_PREFIX") or subprocess.check_output(["llvm-config-22", "--prefix"], text=True)
    return f"{prefix.strip()}/bin/clang"


def run_python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_place(error, *functions):
    """The line that is blamed must be the first marked one, and the message must hold the words after the mark."""
    sources = map(inspect.getsourcelines, functions)
    marks = (
        (start + at, re.search("# error: (.*?)(  # noqa.*)?$", line))
        for lines, start in sources
        for at, line in enumerate(lines)
    )
    line, mark = next(pair for pair in marks if pair[1])
    file = inspect.getsourcefile(functions[0])
    assert mark[1] in error.message, str(error)
    assert (error.filename, error.lineno) == (file, line), str(error)
    assert traceback.extract_tb(error.__traceback__)[-1][:2] == (file, line)

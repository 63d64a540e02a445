#!/usr/bin/env python3
"""Measure the math functions' errors against NumPy's extended precision, and fail past OpenCL's bounds."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SAMPLES = 1 << 15
PI = 4 * np.arctan(np.longdouble(1))


def erf(x):
    """By the series whose terms all have one sign, so that nothing cancels."""
    x = np.clip(x, -7, 7)
    term = total = x
    for n in range(1, 300):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return 2 / np.sqrt(PI) * np.exp(-x * x) * total


# Each function: its reference, OpenCL's bound in units in the last place, and the interval of each argument.
ALL, POSITIVE = (-np.inf, np.inf), (0, np.inf)
FUNCTIONS = {
    "sqrt": (np.sqrt, 0.5, POSITIVE),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2, POSITIVE),
    "cbrt": (np.cbrt, 2, ALL),
    "exp": (np.exp, 3, (-100, 88)),
    "exp2": (np.exp2, 3, (-145, 127)),
    "expm1": (np.expm1, 3, (-100, 88)),
    "log": (np.log, 3, POSITIVE),
    "log2": (np.log2, 3, POSITIVE),
    "log10": (np.log10, 3, POSITIVE),
    "log1p": (np.log1p, 2, (-0.999, np.inf)),
    "pow": (np.power, 16, (0, 1000), (-12, 12)),
    "sin": (np.sin, 4, ALL),
    "cos": (np.cos, 4, ALL),
    "tan": (np.tan, 5, ALL),
    "asin": (np.arcsin, 4, (-1, 1)),
    "acos": (np.arccos, 4, (-1, 1)),
    "atan": (np.arctan, 5, ALL),
    "atan2": (np.arctan2, 6, ALL, ALL),
    "sinh": (np.sinh, 4, (-88, 88)),
    "cosh": (np.cosh, 4, (-88, 88)),
    "tanh": (np.tanh, 5, ALL),
    "erf": (erf, 16, ALL),
    "hypot": (np.hypot, 4, ALL, ALL),
}


def sample(rng, interval, dtype):
    """Half are spread evenly near zero, and half over all the exponents."""
    low, high = interval
    info = np.finfo(dtype)
    top = min(np.log2(max(-low, high)), info.maxexp - 2)
    wide = np.exp2(rng.uniform(info.minexp - 10, top, SAMPLES)) * rng.choice([-1, 1], SAMPLES)
    even = rng.uniform(max(low, -100), min(high, 100), SAMPLES) * rng.choice([1, 0.05], SAMPLES)
    return np.where((rng.random(SAMPLES) < 0.5) & (low < wide) & (wide < high), wide, even).astype(dtype)


def measure(binary, device, ty, dtype, options):
    """The largest error of each function."""
    rng = np.random.default_rng(1)
    inputs = np.zeros((len(FUNCTIONS), 2, SAMPLES), dtype)
    lines = []
    for row, (name, (_, _, *intervals)) in enumerate(FUNCTIONS.items()):
        inputs[row, : len(intervals)] = [sample(rng, interval, dtype) for interval in intervals]
        lines.append(f"y[{row}, i] = {name}({', '.join(f'x[{row}, {k}, i]' for k in range(len(intervals)))});")
    with tempfile.TemporaryDirectory() as folder:
        head = f"kernel math(x: [{ty}; rows, 2, n], y: mut [{ty}; rows, n])"
        Path(folder, "math.wf").write_text(f"{head} {{ parallel for i in 0..n {{ {' '.join(lines)} }} }}")
        np.save(Path(folder, "x.npy"), inputs)
        call = ["run", "math.wf", "--device", device, "--out", "out", "x=x.npy", f"y=zeros:{len(FUNCTIONS)}x{SAMPLES}"]
        subprocess.run([binary, *call, *options], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        results = np.load(Path(folder, "out", "y.npy"))
    errors = {}
    for (name, (reference, _, *intervals)), arguments, got in zip(FUNCTIONS.items(), inputs, results):
        exact = reference(*arguments[: len(intervals)].astype(np.longdouble))
        rounded = exact.astype(dtype)
        error = np.abs(got - exact) / np.spacing(np.abs(rounded))
        errors[name] = float(np.where(np.isinf(rounded), np.where(got == rounded, 0, np.inf), error).max())
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/wavefit", type=lambda path: Path(path).resolve())
    parser.add_argument("--device", action="append", required=True)
    parser.add_argument("options", nargs="*", help="passed on to `wavefit run`")
    args = parser.parse_args()
    if np.finfo(np.longdouble).nmant < 63:
        sys.exit("this machine's long double is too short to judge f64 by")
    np.seterr(all="ignore")

    types = [("f32", np.float32), ("f64", np.float64)]
    runs = [[measure(args.binary, device, *ty, args.options) for device in args.device] for ty in types]
    print("| function | bound | f32 | f64 |\n|---|---|---|---|")
    failed = 0
    for name, (_, bound, *_) in FUNCTIONS.items():
        worst = [np.max([errors[name] for errors in by_device]) for by_device in runs]
        failed += sum(not error <= bound + 0.001 for error in worst)
        print(f"| `{name}` | {bound} | {worst[0]:.2f} | {worst[1]:.2f} |")
    print(f"{len(FUNCTIONS) * len(types) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

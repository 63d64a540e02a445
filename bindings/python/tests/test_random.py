"""Random kernels, against the plain function. For a long campaign, give the first seed, a count and a device:

python bindings/python/tests/test_random.py 0 10000 cpu
"""

import re
import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from random_programs import Writer

import wavefit as wf


class Points:
    """An array of vectors as a kernel has it: an element is a copy."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __getitem__(self, index):
        return self.numbers[index] if isinstance(index, tuple) else wf.Vector(self.numbers[index])

    def __setitem__(self, index, value):
        self.numbers[index] = value


def with_entry(entry, vector, index):
    entries = vector.tolist()
    entries[index] = entry
    return wf.Vector(entries)


def flat(value):
    return [own for item in value for own in flat(item)] if hasattr(value, "__len__") else [float(value)]


def compare(seed, folder):
    """Gives "agreed", or "refused" for a change to what has two names. Anything else raises."""
    text, path = Writer(seed).program(), folder / f"program_{seed}.py"
    path.write_text(text)
    # Outside a kernel, a vector's entry cannot be assigned.
    plain = {"with_entry": with_entry, "__name__": __name__}
    exec(re.sub(r"(?m)^( *)(w\d+)\[(.*)\] = (.*)$", r"\1\2 = with_entry(\4, \2, \3)", text), plain)  # noqa: S102
    kernel = wf.kernel(runpy.run_path(str(path))["main"], default_float=wf.f64, cache=False)
    generator = np.random.default_rng(seed)
    for _ in range(4):
        x, rows, points, counts = (generator.integers(-9, 20, shape) for shape in (4, (3, 4), (2, 3), 4))
        ours = x.copy(), rows.copy(), wf.array(points, wf.Vector[wf.i64, 3]), counts.copy()
        number = int(generator.integers(-5, 10))
        expected = plain["main"](x, rows, Points(points), counts, number)
        try:
            found = kernel(*ours, number)
        except wf.CompileError as error:
            if "another name or the caller has it too" in error.message:
                return "refused"
            raise
        found, expected = flat((found, *map(np.asarray, ours))), flat((expected, x, rows, points, counts))
        assert found == expected, f"{path}:\n{found}\n{expected}"
    return "agreed"


def test_random_kernels_do_what_python_does(device, tmp_path):
    seeds = range(150) if device.id == "cpu" else range(150, 180)
    outcomes = Counter(compare(seed, tmp_path) for seed in seeds)
    assert outcomes["agreed"] > 0.7 * len(seeds)


def campaign(first, count, device="cpu"):
    """Keeps the programs that fail."""
    folder, outcomes = Path(tempfile.mkdtemp(prefix="wavefit-random-")), Counter()
    wf.set_default_device(device)
    for seed in range(int(first), int(first) + int(count)):
        try:
            outcomes[compare(seed, folder)] += 1
            (folder / f"program_{seed}.py").unlink()
        except Exception as error:  # noqa: BLE001
            outcomes["failed"] += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(", ".join(f"{outcomes[name]} {name}" for name in ("agreed", "refused", "failed")))
    return outcomes["failed"] > 0


if __name__ == "__main__":
    sys.exit(campaign(*sys.argv[1:]))

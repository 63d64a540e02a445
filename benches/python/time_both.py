"""Times the installed Wavefit beside Quadrants. Each round runs each in a new process with an empty cache."""

import argparse
import importlib.metadata
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PEERS = "wavefit", "quadrants"
# The program, its figure, the row's title, and the units in a second.
ROWS = (
    ("saxpy", "call", "A repeated call, µs", 1e6),
    ("saxpy", "first", "From import to the first result, s", 1),
    ("fluid", "step", "A step of the fluid on the CPU, µs", 1e6),
)


def idle_hip(folder: Path) -> dict[str, str]:
    """Builds the HIP library that does nothing, and gives the variables that make both peers load it."""
    library = folder / "libamdhip64.so"
    device = '-DTARGET="gfx942"', "-DPROCESSORS=304"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", *device, HERE / "idle_hip.c", "-o", library], check=True)
    prefix = os.environ.get("LLVM_SYS_221_PREFIX", "/usr/lib/llvm-22")
    # Quadrants links with `ld.lld`.
    path = f"{prefix}/bin{os.pathsep}{os.environ['PATH']}"
    return {"WAVEFIT_HIP_LIBRARY": str(library), "LD_LIBRARY_PATH": str(folder), "PATH": path}


def measure(program: str, peer: str, settings: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(
            ("WAVEFIT_CACHE_DIR", "QD_OFFLINE_CACHE_FILE_PATH", "QD_TMP_DIR", "XDG_CACHE_HOME"), empty
        )
        command = [sys.executable, str(HERE / f"{program}_{peer}.py")]
        output = subprocess.check_output(command, env={**os.environ, **settings, **caches}, text=True)
    return json.loads(next(line for line in output.splitlines() if line.startswith("{")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)
    with tempfile.TemporaryDirectory() as folder:
        programs = {"saxpy": idle_hip(Path(folder)), "fluid": {"WAVEFIT_DEVICE": "cpu"}}
        runs = [
            {(name, peer): measure(name, peer, settings) for name, settings in programs.items() for peer in PEERS}
            for _ in rounds
        ]
    heights = [run["fluid", peer]["height"] for run in runs for peer in PEERS]
    if not math.isclose(min(heights), max(heights), rel_tol=1e-2):
        sys.exit(f"the two fluids do not end alike: their mean heights are {heights}")

    print("| | Wavefit | Quadrants |\n|---|--:|--:|")
    for program, figure, title, scale in ROWS:
        medians = (scale * statistics.median(run[program, peer][figure] for run in runs) for peer in PEERS)
        print(f"| {title} | {' | '.join(f'{own:,.0f}' if own >= 100 else f'{own:.3g}' for own in medians)} |")
    print(
        f"\nMedians of {len(rounds)} rounds on {len(os.sched_getaffinity(0))} cores, with a load average of "
        f"{os.getloadavg()[0]:.1f}. Python {platform.python_version()}, Quadrants {importlib.metadata.version('quadrants')}."
    )


if __name__ == "__main__":
    main()

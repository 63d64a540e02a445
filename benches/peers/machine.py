"""Says where, when and with what the figures were taken."""

import datetime
import importlib.metadata
import os
import platform
import re
from pathlib import Path

from toolchain import llvm, output


def describe(rounds: int) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), flags=re.MULTILINE)
    tools = [f"{peer.title()} {importlib.metadata.version(peer)}" for peer in ("quadrants", "triton")]
    tools += [
        f"LLVM and clang {llvm('clang', '-dumpversion').strip()}",
        f"Rust {output('rustc', '--version').split()[1]}",
        f"Python {platform.python_version()}",
    ]
    return (
        f"Measured on {datetime.datetime.now(datetime.UTC).date()} on {len(os.sched_getaffinity(0))} cores of "
        f"{model[1] if model else platform.machine()}, with a load average of {os.getloadavg()[1]:.1f} at the end.\n"
        f"{', '.join(tools)}. Timed rounds behind each compile time: {rounds}."
    )

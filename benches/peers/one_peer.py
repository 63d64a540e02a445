"""Measures one peer for one target. `compare.py` runs this, since each needs a process of its own."""

import importlib
import json
import sys
from pathlib import Path

from records import TARGETS
from static_figures import describe
from timing import Stopwatch
from workloads import SIZES, workload


def main(scratch: Path, peer: str, target: str, rounds: int) -> None:
    compiler = importlib.import_module(f"{peer}_peer").Compiler(TARGETS[target], scratch)
    works = [workload(kernel, sizes) for kernel, sizes in SIZES.items()]

    # The round that gives the code is not timed: it warms the process up.
    compiler.start_round()
    static = {work.kernel: describe(compiler.compile(work, Stopwatch()), scratch) for work in works}

    watches = {kernel: Stopwatch() for kernel in SIZES}
    for _ in range(rounds):
        compiler.start_round()
        for work in works:
            compiler.compile(work, watches[work.kernel])
    times = {kernel: watch.median_ms for kernel, watch in watches.items()} if rounds else {}
    # Not on standard output, where the peers print too.
    (scratch / "result.json").write_text(json.dumps({"static": static, "compile_ms": times}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))

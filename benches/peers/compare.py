"""Compares Wavefit with hand-written HIP, Quadrants and Triton, and rewrites the figures of docs/performance.md."""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import against_hip
import host_tables
import machine
import markdown
import stand_in
import tables
from records import TARGETS, Target
from results import Results, TargetResults
from toolchain import DEV, RELEASE, ROOT, example, output
from workloads import SIZES

PEERS = ("hip", "quadrants", "triton")
PAGE = ROOT / "docs" / "performance.md"


def say(text: str) -> None:
    print(f"peers: {text}", file=sys.stderr)


def measure_code(binary: Path, target: Target, kernels: list[str]) -> TargetResults:
    """Wavefit's and HIP's counts. No time is taken here, so the kernels may share the machine."""
    say(f"running Wavefit's and HIP's code for {target.name} on the emulator")
    results = TargetResults()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        compared = pool.map(lambda kernel: against_hip.compare(binary, target, kernel), kernels)
        for kernel, figures in zip(kernels, compared, strict=True):
            for compiler in ("wavefit", "hip"):
                results.executed[compiler][kernel] = figures["executed"][compiler]
                results.static[compiler][kernel] = figures["static"][compiler]
    return results


def measure_peer(peer: str, target: Target, rounds: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        variables = stand_in.environment(target, scratch) if peer == "quadrants" else {}
        script = Path(__file__).parent / "one_peer.py"
        output(sys.executable, script, scratch, peer, target.name, rounds, variables=variables)
        return json.loads((scratch / "result.json").read_text())


def measure_peers(target: Target, rounds: int, results: TargetResults) -> None:
    """Static figures, and compile times if there are any rounds."""
    for peer in PEERS:
        say(f"compiling with {peer} for {target.name}")
        figures = measure_peer(peer, target, rounds)
        results.static[peer], results.compile_ms[peer] = figures["static"], figures["compile_ms"]


def time_wavefit(*arguments: object) -> Any:
    return example(RELEASE, "time_wavefit", *arguments)


def time_compiling(target: Target, rounds: int, results: TargetResults) -> None:
    say(f"timing wavefit for {target.name}")
    results.stages_ms = time_wavefit("compile", target.name, rounds)
    results.compile_ms["wavefit"] = {kernel: stages["total"] for kernel, stages in results.stages_ms.items()}


def measure_host() -> dict[str, Any]:
    say("timing large kernels, the cache and launches")
    return {
        "scaling": time_wavefit("scaling"),
        "cache": time_wavefit("cache", RELEASE / "wavefit"),
        "later hits": time_wavefit("later-hits"),
        "launch": time_wavefit("launch"),
    }


def print_code_tables(results: Results) -> None:
    parts = []
    for name, target in results.targets.items():
        parts += [f"{name}, executed:", tables.executed_kinds(target), tables.static(name, target)]
    parts += [tables.static_summary(results), tables.static_standing(results), tables.executed(results)]
    print("\n\n".join(parts))


def count_sections(results: Results) -> dict[str, str]:
    return {
        "executed": tables.executed(results),
        "static standing": tables.static_standing(results),
        "static summary": tables.static_summary(results),
        "static": "\n\n".join(tables.static(name, target) for name, target in results.targets.items()),
    }


def time_sections(results: Results, rounds: int) -> dict[str, str]:
    return {
        "compile time": tables.compile_time(results),
        "stages": tables.stages(results),
        "scaling": host_tables.scaling(results.host["scaling"]),
        "cache": (
            f"- A process's first kernel: {host_tables.disk_hits(results.host['cache'])}.\n"
            f"- Its later ones: {host_tables.disk_hits(results.host['later hits'])}."
        ),
        "launch": host_tables.launches(results.host["launch"]),
        "machine": machine.describe(rounds),
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/peers", description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=3, help="timings behind each compile time; default: 3")
    parser.add_argument("--counts", action="store_true", help="rewrite only the counts, which need no quiet machine")
    quick = parser.add_argument_group("a quick look at the code")
    quick.add_argument("--quick", action="store_true", help="only print Wavefit's and HIP's counts; write nothing")
    quick.add_argument("--binary", type=Path, help="the `wavefit` command to measure, in place of building one")
    quick.add_argument("--target", action="append", choices=TARGETS, help="may repeat; default: all")
    quick.add_argument("--kernel", action="append", choices=SIZES, metavar="NAME", help="may repeat; default: all")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.quick and options.counts:
        parser.error("--counts rewrites the page, and --quick writes nothing")
    if not options.quick and (options.binary or options.target or options.kernel):
        parser.error("--binary, --target and --kernel need --quick, since the page holds whole runs of this tree")
    if options.binary and not options.binary.is_file():
        parser.error(f"there is no file {options.binary}")
    return options


def main() -> None:
    options = parse_options()
    binary = (options.binary or DEV / "wavefit").resolve()
    kernels = [kernel for kernel in SIZES if kernel in (options.kernel or SIZES)]
    results = Results({name: measure_code(binary, TARGETS[name], kernels) for name in options.target or TARGETS})
    if options.quick:
        print_code_tables(results)
        return
    rounds = 0 if options.counts else options.rounds
    for name, target in results.targets.items():
        if rounds:
            time_compiling(TARGETS[name], rounds, target)
        measure_peers(TARGETS[name], rounds, target)
    sections = count_sections(results)
    if rounds:
        results.host = measure_host()
        sections |= time_sections(results, rounds)
    markdown.fill(PAGE, sections)
    say(f"wrote {PAGE.relative_to(ROOT)}")


if __name__ == "__main__":
    main()

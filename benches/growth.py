#!/usr/bin/env python3
"""How compile time grows with a kernel's size: each shape at one size, and at ten times that."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path


def each(count: int, line: Callable[[int], str]) -> str:
    return "\n".join(map(line, range(count)))


def kernel(body: str, is_parallel: bool = True) -> str:
    inner = f"parallel for i in 0..n {{\n{body}\n}}" if is_parallel else body
    return f"kernel k(x: [f32; n], y: mut [f32; n]) {{\n{inner}\n}}\n"


def variables(count: int, between: str, first: Callable[[int], str] = lambda _: "x[i]") -> str:
    total = " + ".join(f"v{j}" for j in range(count))
    return kernel(each(count, lambda j: f"var v{j} = {first(j)};") + between + f"y[i] = {total};")


def loop(count: int, line: Callable[[int], str]) -> str:
    return f"for t in 0..n {{ {each(count, line)} }}"


def chain(count: int, line: Callable[[int], str]) -> str:
    return kernel(f"var v = x[i]; {each(count, line)} y[i] = v;")


# Each shape, with its smaller size.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "variables": (50, lambda n: variables(n, each(n, lambda j: f"if v{(j + 1) % n} > {j}.0 {{ v{j} *= 0.5; }}"))),
    "variables in a loop": (
        50,
        lambda n: variables(n, loop(n, lambda j: f"v{j} = v{j} * 0.5 + v{(j + 1) % n};"), lambda j: f"x[i + {j}]"),
    ),
    "stores": (40, lambda n: kernel(each(n, lambda j: f"y[i * {n} + {j}] = x[i] * {j}.5;"))),
    "serial stores": (40, lambda n: kernel(each(n, lambda j: f"y[{j}] = x[{j}] * 1.5;"), is_parallel=False)),
    "loads": (40, lambda n: chain(n, lambda j: f"v += x[i + {j}] * {j}.5;")),
    "atomics": (40, lambda n: kernel(each(n, lambda j: f"atomic_add(y[i + {j}], x[i] * {j}.5);"))),
    "arithmetic": (200, lambda n: chain(n, lambda j: f"v = v * v - {j}.5;")),
    "math": (20, lambda n: chain(n, lambda j: f"v = sin(v) + {j}.5;")),
    "ifs": (40, lambda n: chain(n, lambda j: f"if v < {j}.0 {{ y[i + {j}] = v; v += x[i + {j}]; }}")),
    "else if": (
        40,
        lambda n: kernel("let c = x[i];" + " else ".join(f"if c < {j}.0 {{ y[i] = c * {j}.5; }}" for j in range(n))),
    ),
    "loops": (20, lambda n: chain(n, lambda j: f"for t in 0..n {{ v = v * x[t] + {j}.5; }}")),
    "breaks": (20, lambda n: variables(n, loop(n, lambda j: f"v{j} *= 0.5; if v{j} < 0.1 {{ break; }}"))),
    "table": (
        200,
        lambda n: kernel(f"var w: [f32; {n}];" + each(n, lambda j: f"w[{j}] = {j}.5;") + f"y[i] = w[i % {n}];"),
    ),
}


def milliseconds(binary: str, target: str, source: str, runs: int) -> float:
    """The least of several runs, or infinity after a minute."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.wf")
        path.write_text(source)
        command = [binary, "compile", str(path), "--target", target, "--no-cache", "--json"]
        try:
            reports = [subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60) for _ in range(runs)]
        except subprocess.TimeoutExpired:
            return float("inf")
    return min(float(json.loads(report.stdout)["compile_ms"]) for report in reports)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--binary", default="target/release/wavefit")
    parser.add_argument("--targets", default="gfx942,gfx1100,sm_90,cpu")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    targets = arguments.targets.split(",")
    print(f"| shape | sizes | {' | '.join(targets)} |\n|---|---|{'---|' * len(targets)}")
    for name in arguments.shapes:
        size, source = SHAPES[name]
        cells = []
        for target in targets:
            small, large = (
                milliseconds(arguments.binary, target, source(n), arguments.runs) for n in (size, 10 * size)
            )
            cells.append(f"{small:.0f}, {large:.0f} ms ({large / small:.0f}x)")
        print(f"| {name} | {size}, {10 * size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

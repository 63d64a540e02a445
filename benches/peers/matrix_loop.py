"""Counts the instructions in the inner loop of an `f16` product for gfx942, beside Triton's. It needs no GPU."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import argparse
import json
import re
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import triton_matrices
from code_object import CodeObject
from markdown import table
from toolchain import ROOT, output

SIDE, WAVES = 4096, 4
# The work of one wave in a round of a tile of 128 x 128 x 32, by which all are measured.
UNIT = 128 * 128 * 32 // WAVES
TRITON_TILES = ((128, 128, 32), (128, 128, 64), (256, 128, 32), (256, 128, 64))


def figures(path: Path, entry: str) -> list[str]:
    image = CodeObject(path)
    code, used = image.body(entry), image.resources(entry)
    jumps = [(own.branch_target, own.address) for own in code if own.branch_target]
    loops = [[own.text for own in code if start <= own.address <= end] for start, end in jumps]

    def multiply_adds(loop: list[str]) -> int:
        return sum(int(m) * int(n) * int(k) for m, n, k in re.findall(r"v_mfma_f32_(\d+)x(\d+)x(\d+)", " ".join(loop)))

    inner = max(loops, key=multiply_adds)
    return [f"{len(inner) * UNIT / multiply_adds(inner):.1f}", str(used.vgprs), str(used.spills)]


def with_wavefit(binary: Path, path: Path) -> list[str]:
    sizes = (f"{name}={SIDE}" for name in "mnk")
    options = ("--target", "gfx942", "--fast-math", "--no-cache", "--json", "-o", path)
    (task,) = json.loads(output(binary, "compile", ROOT / "benches/peers/half_product.wf", *options, *sizes))["tasks"]
    return ["Wavefit", *figures(path, task["symbol"])]


def with_triton(tile: tuple[int, int, int], path: Path) -> list[str]:
    constants = dict(zip(("rows", "columns", "terms"), tile, strict=True))
    signature = dict.fromkeys("abc", "*fp16") | {"n": "i32"} | dict.fromkeys(constants, "constexpr")
    # What its JIT would find of these arguments.
    facts = {(place,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * (place < 3) for place in range(4)}
    source = ASTSource(triton_matrices.product, signature, constants, facts)
    kernel = triton.compile(source, GPUTarget("hip", "gfx942", 64), {"num_warps": WAVES})
    path.write_bytes(kernel.asm["hsaco"])
    return ["Triton, {} x {} x {}".format(*tile), *figures(path, kernel.metadata.name)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the `wavefit` command")
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as scratch:
        triton.knobs.cache.dir, path = scratch, Path(scratch) / "product.hsaco"
        rows = [with_wavefit(binary, path), *(with_triton(tile, path) for tile in TRITON_TILES)]
    print(table(["gfx942", "instructions", "VGPRs", "spills"], rows))


if __name__ == "__main__":
    main()

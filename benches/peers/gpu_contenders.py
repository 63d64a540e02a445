"""One call of a kernel on an NVIDIA GPU, by Wavefit and by each peer. All use PyTorch's tensors and its stream."""

# The lints run without the peers installed.
# mypy: disable-error-code="import-not-found"

import subprocess
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
import wavefit as wf

import hip_peer
import triton_kernels
import triton_plan
from device_timer import Run
from workloads import KERNELS, Workload


def _in_turn(launches: list[Run]) -> Run:
    return lambda: [launch() for launch in launches]


def wavefit(work: Workload, **options: Any) -> Run:
    kernel = wf.compile((KERNELS / f"{work.kernel}.wf").read_text(), fast_math=True, **options)[work.kernel]
    arguments = [wf.from_dlpack(a) if torch.is_tensor(a) else a for a in work.arguments]
    return lambda: kernel(*arguments)


def compile_cuda(kernel: str, scratch: Path) -> Path:
    """The HIP peer's own source, with CUDA's header."""
    source = (hip_peer.SOURCES / f"{kernel}.hip").read_text()
    ported = scratch / f"{kernel}.cu"
    ported.write_text(source.replace('"device.h"', f'"{Path(__file__).resolve().with_name("cuda_device.h")}"'))
    image = ported.with_suffix(".cubin")
    subprocess.run(["nvcc", "-O3", "--use_fast_math", "-arch=native", "-cubin", "-o", image, ported], check=True)
    return image


def cuda(work: Workload, image: Path) -> Run:
    module = cupy.RawModule(path=str(image))

    def word(argument: Any) -> np.generic:
        if torch.is_tensor(argument):
            return np.uint64(argument.data_ptr())
        return np.float32(argument) if isinstance(argument, float) else np.int32(argument)

    def bind(call: hip_peer.Call) -> Run:
        function, words = module.get_function(call.entry), tuple(map(word, call.arguments))
        return lambda: function(call.grid, call.block, words)

    processors = torch.cuda.get_device_properties().multi_processor_count
    return _in_turn(list(map(bind, hip_peer.plan(work, processors))))


def triton(work: Workload) -> Run:
    def bind(call: triton_plan.Call) -> Run:
        function = getattr(triton_kernels, call.entry)[call.grid]
        return lambda: function(*call.arguments, BLOCK=call.elements, num_warps=call.waves)

    return _in_turn(list(map(bind, triton_plan.plan(work))))


def pytorch(work: Workload) -> Run | None:
    """Where one operation of PyTorch's does a kernel's work. It need not add to the old result."""
    match work.kernel, work.arguments:
        case "fill_exact", [value, x]:
            return lambda: x.fill_(value)
        case "saxpy", [a, x, y]:
            return lambda: y.add_(x, alpha=a)
        case "dot", [x, y, total]:
            return lambda: torch.dot(x, y, out=total[0])
        case "max_abs", [x, peak]:
            return lambda: torch.linalg.vector_norm(x, float("inf"), out=peak[0])
        case "histogram", [pixels, _]:
            return lambda: torch.bincount(pixels, minlength=256)
        case "matmul", [a, b, c]:
            return lambda: torch.matmul(a, b, out=c)
        case "group_offsets", [lengths, offsets]:
            return lambda: torch.cumsum(lengths, 0, out=offsets[1:])
        case "spmv", [row_start, column, value, x, y]:
            matrix = torch.sparse_csr_tensor(row_start, column, value, (len(y), len(x)), check_invariants=False)
            return lambda: torch.mv(matrix, x, out=y)
    return None

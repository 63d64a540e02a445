"""A tinygrad device on Wavefit. Import this, and then use `device="WAVEFIT"` or `DEV=WAVEFIT`.

`WAVEFIT_DEVICE` chooses where it runs, as for any program of Wavefit's.
"""

# The lints run without tinygrad.
# mypy: disable-error-code="import-not-found"

import sys
import time
from typing import Any, ClassVar

import numpy as np
from lowering import OPERATIONS, TYPES, lower
from tinygrad.codegen.opt import tc
from tinygrad.device import Compiled, LRUAllocator, Program, TinyELF
from tinygrad.dtype import DType, dtypes
from tinygrad.helpers import Target
from tinygrad.renderer import Renderer
from tinygrad.uop.ops import UOp

import wavefit as wf


class WavefitRenderer(Renderer):
    global_max = (2**31 - 1, 65535, 65535)
    local_max = (1024, 1024, 64)
    # tinygrad decomposes the operations that are missing here.
    code_for_op: ClassVar[dict[Any, Any]] = OPERATIONS  # type: ignore[misc]

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        # Fragments work in any layout, so one of each wave size will do.
        if target.arch != "cpu":
            layouts = tc.amd_cdna_161616 if target.arch.startswith(("gfx8", "gfx9")) else tc.amd_rdna4
            self.tensor_cores = [core for core in layouts if core.dtype_out == dtypes.float]

    def render(self, uops: list[UOp]) -> str:
        return lower(uops).text()

    def supported_dtypes(self) -> set[DType]:
        return set(TYPES)


class WavefitProgram(Program["WavefitDevice"]):
    def __init__(self, dev: "WavefitDevice", obj: TinyELF) -> None:
        self.device, self.kernel = dev.wavefit, wf.compile(obj.lib.decode(), obj.name)
        self.types = [TYPES[dtype] for _, _, dtype, _ in obj.signature]

    def __call__(
        self, *bufs: Any, global_size: Any = (1, 1, 1), vals: Any = (), wait: bool = False, **_: Any
    ) -> float | None:
        start = time.perf_counter()
        arrays = (raw[: len(raw) - len(raw) % kind.itemsize].view(kind) for raw, kind in zip(bufs, self.types))
        with self.device:
            self.kernel(*arrays, *vals, *global_size)
        if wait:
            self.device.synchronize()
        return time.perf_counter() - start if wait else None


class WavefitAllocator(LRUAllocator["WavefitDevice"]):
    def _alloc(self, size: int, options: Any) -> Any:
        if options.external_ptr is not None:
            return wf.from_address(options.external_ptr, size, wf.u8, device=self.dev.wavefit)
        return wf.empty(size, wf.u8, self.dev.wavefit)

    def _copyin(self, dest: Any, src: memoryview) -> None:
        dest[: src.nbytes] = np.frombuffer(src, np.uint8)

    def _copyout(self, dest: memoryview, src: Any) -> None:
        np.frombuffer(dest, np.uint8)[:] = src[: dest.nbytes].numpy()

    def _offset(self, buf: Any, size: int, offset: int) -> Any:
        return buf[offset : offset + size]


class WavefitDevice(Compiled):
    def __init__(self, device: str) -> None:
        self.wavefit = wf.device()
        arch = self.wavefit.target.partition(":")[0]
        super().__init__(device, WavefitAllocator(self), [WavefitRenderer], WavefitProgram, arch=arch)

    def synchronize(self) -> None:
        self.wavefit.synchronize()


# tinygrad looks for a device's class in a module of this name.
sys.modules["tinygrad.runtime.ops_wavefit"] = sys.modules[__name__]

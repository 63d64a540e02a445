"""Heat spreads over a plate whose rows are shared out among MPI's ranks. Run it as `mpiexec -n 2 python halo.py`."""

# The lints run without mpi4py.
# mypy: disable-error-code="import-not-found"

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI
from PIL import Image
from tqdm import trange

import wavefit as wf


@wf.kernel
def diffuse(now: Any, then: Any) -> None:
    """The outermost rows and columns are the plate's edge, or a neighbour's."""
    for i, j in wf.parallel(range(1, now.shape[0] - 1), range(1, now.shape[1] - 1)):
        then[i, j] = 0.2 * (now[i, j] + now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1])


def plate(rows: range, size: int) -> Any:
    """These rows at the start: a hot ring."""
    radius = np.hypot(np.array(rows)[:, None] / (size - 1) - 0.5, np.linspace(-0.5, 0.5, size))
    return np.float32(abs(radius - 0.3) < 0.08)


def own_device(world: Any) -> wf.Device:
    """The ranks of one machine take its GPUs in turn."""
    gpus = [own for own in wf.devices() if own.id.startswith(("hip", "cuda"))] or [wf.device("cpu")]
    return gpus[world.Split_type(MPI.COMM_TYPE_SHARED).rank % len(gpus)]


def exchange_halos(world: Any, rows: wf.Array) -> None:
    """Through the host's memory, which any MPI can send from."""
    above = world.rank - 1 if world.rank else MPI.PROC_NULL
    below = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL
    received = np.empty(rows.shape[1], np.float32)
    for sent, to, halo, source in ((1, above, -1, below), (-2, below, 0, above)):
        world.Sendrecv(rows[sent].numpy(), to, recvbuf=received, source=source)
        if source != MPI.PROC_NULL:
            rows[halo] = received


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="for every rank; by default each takes a GPU, or else the CPU")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--out", type=Path, default=Path("halo.png"), help="a picture, or numbers if it ends in .npy")
    options, world = parser.parse_args(), MPI.COMM_WORLD
    if options.size - 2 < world.size:
        parser.error(f"{world.size} ranks need a size of at least {world.size + 2}")
    first, end = (1 + (options.size - 2) * rank // world.size for rank in (world.rank, world.rank + 1))
    with wf.device(options.device) if options.device else own_device(world) as device:
        now = wf.array(plate(range(first - 1, end + 1), options.size))
        then = now.copy()
        for _ in trange(options.steps, desc=f"{world.size} ranks", unit=" steps", disable=world.rank > 0):
            diffuse(now, then)
            now, then = then, now
            exchange_halos(world, now)
    if parts := world.gather((device.id, now[1:-1].numpy())):
        heat = np.concatenate([rows for _, rows in parts])
        if options.out.suffix == ".npy":
            np.save(options.out, heat)
        else:
            Image.fromarray((255 * (heat[..., None] * 3 - (0, 1, 2)).clip(0, 1)).astype(np.uint8)).save(options.out)
        print(f"Wrote {options.out}, from {' and '.join(name for name, _ in parts)}.")


if __name__ == "__main__":
    main()

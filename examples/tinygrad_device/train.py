"""Trains a small network with tinygrad on Wavefit, and checks each step against tinygrad's own CPU device."""

# The lints run without tinygrad.
# mypy: disable-error-code="import-not-found"

import argparse

import numpy as np
import wavefit_device  # noqa: F401  Importing it adds the device.
from tinygrad import Context, Tensor, dtypes
from tinygrad.nn.optim import SGD

import wavefit as wf

POINTS, FEATURES, HIDDEN, CLASSES = 32, 16, 32, 16
# The products are of f16, whose sums the two devices take in different orders.
TOLERANCE = 5e-3


def losses(device: str, steps: int) -> list[float]:
    """Of a network that learns which of its inputs is the greatest."""
    random = np.random.default_rng(1)

    def normal(*shape: int) -> np.ndarray:
        return random.standard_normal(shape, np.float32)

    inputs = normal(POINTS, FEATURES)
    x, labels = Tensor(inputs, device=device), Tensor(inputs.argmax(1).astype(np.int32), device=device)
    weights = [Tensor(normal(*shape) / 4, device=device) for shape in ((FEATURES, HIDDEN), (HIDDEN, CLASSES))]
    optimizer, found = SGD(weights, lr=0.5), []
    with Context(TRAINING=1):
        for _ in range(steps):
            hidden = x.half().matmul(weights[0].half(), dtype=dtypes.float).relu().contiguous()
            loss = hidden.half().matmul(weights[1].half(), dtype=dtypes.float).sparse_categorical_crossentropy(labels)
            optimizer.zero_grad()
            loss.backward()
            Tensor.realize(loss, *optimizer.schedule_step())
            found.append(loss.item())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="Wavefit's device, such as cpu, hip or emu:gfx942")
    parser.add_argument("--steps", type=int, default=10)
    arguments = parser.parse_args()
    wf.set_default_device(arguments.device)
    ours, theirs = losses("WAVEFIT", arguments.steps), losses("CPU", arguments.steps)
    print("step  Wavefit  tinygrad's CPU")
    for step, (own, other) in enumerate(zip(ours, theirs, strict=True)):
        print(f"{step:4}  {own:7.4f}  {other:7.4f}")
    if not np.allclose(ours, theirs, rtol=TOLERANCE):
        raise SystemExit("the two devices disagree")


if __name__ == "__main__":
    main()

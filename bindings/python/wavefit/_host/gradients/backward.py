"""Finds the steps that a gradient passes through, and makes their reverse kernels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import _errors
from .memory import Blocks, Place
from .steps import Reversal, Step


class Leak(NamedTuple):
    """Values that went to the host after so many steps."""

    steps: int
    places: Sequence[Place]
    at: _errors.Place


def plan(
    steps: Sequence[Step], leaks: Sequence[Leak], blocks: Blocks, loss: Place, sources: Sequence[Place]
) -> dict[int, Reversal]:
    """By the number of the step. A block varies from the first step on that writes it while it takes one that does."""
    since = {blocks.of(place): 0 for place in sources}
    for number, step in enumerate(steps):
        if not step.is_paused and any(blocks.of(place) in since for place in step.places):
            for place in (own for own in step.written if own.may_hold_floats):
                since.setdefault(blocks.of(place), number)
    since.pop(-1, None)

    def varies(place: Place, number: int) -> bool:
        return place.may_hold_floats and since.get(blocks.of(place), len(steps)) <= number

    for leak in leaks:
        if leak.steps < len(steps) and any(place.is_float and varies(place, leak.steps) for place in leak.places):
            raise _errors.ArgumentError(
                "a value that may vary with the sources goes to the host here, where the tape cannot follow it into "
                "later launches; keep it in an array, or take it as a constant under `with tape.paused():`",
                leak.at,
            )

    wanted, reversals = {blocks.of(loss)}, {}
    for number, step in reversed(list(enumerate(steps))):
        if not any(varies(place, number) and blocks.of(place) in wanted for place in step.written):
            continue
        if step.is_paused:
            raise _errors.ArgumentError(
                f"`{step.name}` writes what the gradient follows, while the tape is paused", step.at
            )
        varied = [place for place in step.places if varies(place, number)]
        reversals[number] = _reversal(step, varied)
        wanted.update(map(blocks.of, varied))
    _check_types(steps, reversals, sources, lambda place, number: since.get(blocks.of(place), len(steps)) <= number)
    return reversals


def _check_types(
    steps: Sequence[Step],
    reversals: dict[int, Reversal],
    sources: Sequence[Place],
    varies: Callable[[Place, int], bool],
) -> None:
    """No derivative follows a float's bytes through a view of another type."""
    floats = {*sources, *(place for reversal in reversals.values() for place in reversal.places)}
    checked = set(floats)
    for number, step in enumerate(steps):
        # Only a step's reverse kernel tells whether it takes bytes as floats.
        for place in (own for own in step.places if number in reversals or not own.may_hold_floats):
            if not (step.is_paused or place.is_float or place in checked) and varies(place, number):
                if any(map(place.meets, floats)):
                    raise _errors.ArgumentError(
                        f"`{step.name}` takes the bytes of floats that vary as integers", step.at
                    )
                checked.add(place)


def _reversal(step: Step, varied: Sequence[Place]) -> Reversal:
    if step.launch.has_twin and step.outputs is not None:
        raise _errors.ArgumentError(
            f"`{step.name}` takes a matrix apart and uses an atomic's result; its gradient needs two kernels for that",
            step.at,
        )
    if reversal := step.launch.reversal(tuple(varied)):
        return reversal
    raise _errors.ArgumentError(f"`{step.name}` has no derivative, and the loss depends on what it writes", step.at)

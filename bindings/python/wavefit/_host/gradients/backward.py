"""Finds the steps that a gradient passes through, and makes their reverse kernels."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ... import _errors, _native
from .memory import Blocks, Place
from .steps import Step


class Leak(NamedTuple):
    """Values that went to the host after so many steps."""

    steps: int
    places: Sequence[Place]
    at: _errors.Place


class Reversal(NamedTuple):
    kernel: _native.Launcher
    # Those whose adjoints it takes.
    places: list[Place]


def plan(
    steps: Sequence[Step], leaks: Sequence[Leak], blocks: Blocks, loss: Place, sources: Sequence[Place]
) -> dict[int, Reversal]:
    """By the number of the step. A block varies from the first step on that writes it while it takes one that does."""
    since = {blocks.of(place): 0 for place in sources}
    for number, step in enumerate(steps):
        if not step.is_paused and any(blocks.of(place) in since for place in step.places):
            for place in filter(_may_hold_floats, step.written):
                since.setdefault(blocks.of(place), number)
    since.pop(-1, None)

    def varies(place: Place, number: int) -> bool:
        return _may_hold_floats(place) and since.get(blocks.of(place), len(steps)) <= number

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
        for place in (own for own in step.places if number in reversals or not _may_hold_floats(own)):
            if not (step.is_paused or place.is_float or place in checked) and varies(place, number):
                if any(map(place.meets, floats)):
                    raise _errors.ArgumentError(
                        f"`{step.name}` takes the bytes of floats that vary as integers", step.at
                    )
                checked.add(place)


def _may_hold_floats(place: Place) -> bool:
    """A struct is passed as its bytes."""
    return place.is_float or place.array._type_name == "u8"


def _reversal(step: Step, varied: Sequence[Place]) -> Reversal:
    if step.kernel is None:
        raise _errors.ArgumentError(f"`{step.name}` has no derivative, and the loss depends on what it writes", step.at)
    constants = tuple(at for at, own in enumerate(step.arguments) if not (isinstance(own, Place) and own in varied))
    changed = {*step.written, *varied}
    are_apart = all(own.is_apart(own) for own in changed) and not any(
        a is b or a.meets(b) for a, b in itertools.combinations(step.places, 2) if a in changed or b in changed
    )
    kernel, parameters = step.kernel.reverse(constants, are_apart)
    return Reversal(kernel, [step.arguments[at] for at in parameters])

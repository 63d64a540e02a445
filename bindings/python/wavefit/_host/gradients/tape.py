"""`wf.tape`, and what records for it."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ... import _native
from ..._errors import ArgumentError
from ..._memory import devices, recording
from ..._memory.devices import Device
from ..._memory.strided import Strided
from ..arrays import Array, from_dlpack
from ..struct_arrays import StructArray
from . import backward, memory
from .checkpoints import Checkpoints
from .memory import Blocks, Place
from .seals import Seals
from .steps import KernelLaunch, Launch, Reversal, Step, caller

# The places of the arguments that each algorithm writes.
_WRITTEN = {"reduce": (2,), "scan": (2,), "select": (2, 3), "sort": (0, 1)}


@functools.cache
def _reducer(how: str, dtype: str) -> _native.Launcher:
    start, atomic = {"sum": ("0.0", "add"), "min": ("inf", "min"), "max": ("-inf", "max")}[how]
    loop = f"parallel for i in 0..n {{ atomic_{atomic}(result[], x[i]); }}"
    return memory.compiled(f"kernel {how}(x: [{dtype}; n], result: mut [{dtype}]) {{ result[] = {start}; {loop} }}")


class _Recorder:
    def __init__(self, budget: int | None) -> None:
        self._budget = budget
        self.device: Device | None = None
        self.checkpoints = Checkpoints(budget or 0)
        self.seals = Seals()
        self.places: dict[memory.Key, Place] = {}
        self.steps: list[Step] = []
        self.leaks: list[backward.Leak] = []
        self.is_paused = self.has_failed = self.has_twins = False
        self.streams: set[int] = set()
        self._launches: dict[Any, KernelLaunch] = {}

    def place(self, array: Any) -> Place:
        own = array if isinstance(array, _native.Buffer) else from_dlpack(array)
        key = memory.key_of(own)
        if key in self.places and own._home is self.places[key].array._home:
            return self.places[key]
        own = Strided(own)
        if self.device is None:
            self.device = own.device
            self.checkpoints = Checkpoints(own.device.memory_bytes // 4 if self._budget is None else self._budget)
        if own.device is not self.device:
            raise ArgumentError(f"this tape records {self.device.id}, and an array is on {own.device.id}", caller())
        return self.places.setdefault(key, Place(own, key))

    def _record(self, step: Step, run: Callable[[_native.Stream], Any], is_repeatable: bool, device: Device) -> Any:
        """Another library can write what it shares at any time, so that is checked around each step."""
        shared = [own for own in self.seals.sealed if any(own is place or own.meets(place) for place in step.places)]
        self.seals.compare(shared, step.at)
        step.is_paused = self.is_paused
        if step.launch.has_twin and not self.has_twins:
            # All will run again, so that every kernel sees the values that the twin gives.
            self.has_twins = True
            self.checkpoints.keep_only_the_start(sys.maxsize)
        self.checkpoints.save(len(self.steps), step)
        self.steps.append(step)
        self.streams.add((stream := device._current_stream()).raw)
        try:
            results = run(stream)
        except BaseException:
            self.has_failed = True
            raise
        if not is_repeatable:
            step.outputs = [memory.copied(place.array) for place in step.written]
        changed = [own for own in shared if any(own is place or own.meets(place) for place in step.written)]
        self._seal_exposed(step.places, changed)
        return results

    def _seal_exposed(self, places: Sequence[Place], changed: Sequence[Place] = ()) -> None:
        new = [own for own in dict.fromkeys(places) if own.array._is_exposed and own not in self.seals.sealed]
        self.seals.seal([*changed, *new])

    def launch(self, kernel: _native.Launcher, device: str, arguments: Sequence[Any]) -> list[Any]:
        arrays = tuple(self.place(own) if isinstance(own, (_native.Buffer, np.ndarray)) else None for own in arguments)
        if (launch := self._launches.get((kernel.program, arrays))) is None:
            launch = self._launches[kernel.program, arrays] = KernelLaunch(kernel, arrays)
        step, is_repeatable = Step(launch, launch.kernel.launch, arguments), not kernel.depends_on_order()
        results: list[Any] = self._record(
            step, lambda on: kernel.launch(on, step.values, True), is_repeatable, devices.device(device)
        )
        if kernel.returns_floats and not self.is_paused:
            self.leaks.append(backward.Leak(len(self.steps), step.places, step.at))
        return results

    def copy(self, source: Strided, to: Strided) -> None:
        self.launch(memory.copier(source._type_name, source.ndim), source.device.id, [source, to])

    def algorithm(self, name: str, run: Callable[..., None], arguments: Sequence[Any]) -> None:
        arrays = [own for own in arguments if isinstance(own, Strided)]
        x, result = arrays[0], arrays[-1]
        is_plain = x._type_name == result._type_name in ("f32", "f64") and (x.ndim, result.size) == (1, 1)
        if name == "reduce" and is_plain and arguments[0] in ("sum", "min", "max"):
            self.launch(_reducer(arguments[0], x._type_name), x.device.id, [x, result._view(0, (), ())])
            return
        places = [self.place(own) if isinstance(own, Strided) else None for own in arguments]
        launch = Launch(f"wf.{name}", places, [at in _WRITTEN[name] for at in range(len(places))])
        step = Step(launch, lambda on, values: run(on, *values), arguments)
        self._record(step, step.run_again, True, x.device)

    def note_read(self, array: Strided) -> None:
        if self.device not in (None, array.device):
            return
        place = self.place(array)
        if place.array._is_exposed or array._is_exposed:
            self._seal_exposed([own for own in self.places.values() if own is place or own.meets(place)])
        if not self.is_paused:
            self.leaks.append(backward.Leak(len(self.steps), [place], caller()))

    def go_back(self, reversals: dict[int, Reversal], blocks: Blocks, loss: Place) -> None:
        """Leaves the gradients in the adjoints, and every array as it is now."""
        stream, copies = loss.array.device._current_stream(), self.checkpoints.copies()
        stand_ins = {own: own.array for own in dict(copies) if self.checkpoints.can_stand_in() and blocks.is_alone(own)}
        finals = {place: memory.copied(place.array) for place in dict(copies) if place not in stand_ins}
        # Memory must not go back to another stream's pool while this one has work on it.
        is_elsewhere = self.streams != {stream.raw}
        copies = copies if is_elsewhere else []

        def reverse(number: int) -> None:
            if reversal := reversals.get(number):
                step = self.steps[number]
                values = (stand_ins.get(place, own) for place, own in zip(step.launch.arrays, step.values, strict=True))  # type: ignore[arg-type]
                reversal.kernel.launch(stream, [*values, *map(blocks.adjoint, reversal.places)])

        try:
            Array(blocks.adjoint(loss)).copy_from(1)
            if self.has_twins:
                self.checkpoints = self.checkpoints.run_again(self.steps, stream)
            self.checkpoints.unwind(self.steps, min(reversals, default=len(self.steps)), stream, reverse, stand_ins)
        finally:
            for place, final in finals.items():
                memory.copy(final, place.array)
            if is_elsewhere:
                stream.synchronize()


class Tape:
    """The launches of a `with wf.tape()`, from which `gradients` works backwards."""

    __module__ = "wavefit"

    def __init__(self, memory_bytes: int | None) -> None:
        self._recorder: _Recorder | None = _Recorder(memory_bytes)
        self._has_begun = self._has_ended = False
        self._saved_bytes = 0

    def __enter__(self) -> "Tape":  # noqa: PYI034  Python 3.10 has no `Self`.
        if self._has_begun or recording.recorder.get():
            raise ArgumentError("a tape records once, and not inside another")
        self._has_begun, self._token = True, recording.recorder.set(self._recorder)
        _native.count_recorders(1)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        _native.count_recorders(-1)
        recording.recorder.reset(self._token)
        if (own := self._recorder) and not (failure or own.has_failed):
            own.seals.seal([place for place in own.places.values() if place not in own.seals.sealed])
            self._has_ended = True

    @property
    def saved_bytes(self) -> int:
        """The most memory that its copies of overwritten arrays have taken at once."""
        return self._recorder.checkpoints.most_bytes if self._recorder else self._saved_bytes

    @contextmanager
    def paused(self) -> Iterator[None]:
        """In this `with`, what is read from arrays or returned by kernels counts as constant."""
        own = recording.recorder.get()
        if not isinstance(own, _Recorder) or own is not self._recorder:
            raise ArgumentError("only a tape that is recording can be paused")
        before, own.is_paused = own.is_paused, True
        try:
            yield
        finally:
            own.is_paused = before

    def gradients(self, loss: Any, sources: Sequence[Any]) -> list[Any]:
        """The gradient of `loss`, an array of one float, by what each array of `sources` held when the tape began.

        Each is a new array. All other arrays are left as they were, and the tape is spent.
        """
        own = self._recorder
        if own is None or not self._has_ended or recording.recorder.get():
            raise ArgumentError(
                "a tape gives gradients once, outside any tape, after its `with` and its launches ended well"
            )
        if not (hasattr(loss, "__dlpack__") and isinstance(sources, (list, tuple)) and all(map(_is_source, sources))):
            raise ArgumentError("`gradients` takes an array as the loss, and a list of arrays as the sources")
        sources = [one if isinstance(one, StructArray) else from_dlpack(one) for one in sources]
        arrays = [from_dlpack(loss), *(one for source in sources for one in _floats_of(source))]
        if arrays[0].size != 1 or not all(one.dtype.is_float and one.dtype.bits >= 16 for one in arrays):
            raise ArgumentError("the loss must have one element, and it and the sources floats of at least 16 bits")
        result, *places = map(own.place, arrays)
        written = list(dict.fromkeys(place for step in own.steps for place in step.written))
        if not any(place is result or place.meets(result) for place in written):
            raise ArgumentError("no launch on this tape writes the loss")
        device = arrays[0].device
        # Planned before the wait, while the device still works.
        blocks = Blocks(own.places.values(), device)
        reversals = backward.plan(own.steps, own.leaks, blocks, result, places)
        device.synchronize()
        own.seals.compare(list(own.seals.sealed), caller())
        own.seals.check()
        taken = {place for step in own.steps for place in step.places}
        for number, source in enumerate(sources):
            # Another library may have copied it unseen, and its gradient would only seem to be zero.
            place = own.place(source) if isinstance(source, Array) and source._is_exposed else None
            if place and place.span and place not in taken and not any(map(place.meets, taken)):
                raise ArgumentError(f"no launch on this tape is passed `sources[{number}]`")
        self._recorder = None
        try:
            own.go_back(reversals, blocks, result)
        finally:
            self._saved_bytes = own.checkpoints.most_bytes
        return [_gradient(source, lambda array: blocks.adjoint(own.place(array))) for source in sources]


def _is_source(value: Any) -> bool:
    return isinstance(value, StructArray) or hasattr(value, "__dlpack__")


def _floats_of(source: Any) -> list[Array]:
    if not isinstance(source, StructArray):
        return [source]
    return [one for field in source._fields.values() for one in _floats_of(field) if one.dtype.is_float]


def _gradient(source: Any, adjoint: Callable[[Array], Strided]) -> Any:
    """A struct's integers get zeros."""
    if isinstance(source, StructArray):
        fields = {name: _gradient(own, adjoint) for name, own in source._fields.items()}
        return type(source)(source.dtype, fields, source.ndim)
    is_float = source.dtype.is_float
    new = Array._new(source.shape, source.dtype, source.device, not is_float, len(source._element_shape))
    if is_float:
        memory.copy(adjoint(source), new)
    return new


def tape(memory_bytes: int | None = None) -> Tape:
    """Records the launches in a `with`, for `Tape.gradients`.

    The copies of what they overwrite take at most `memory_bytes`, by default a quarter of the device's memory. With less,
    the way back runs launches again.
    """
    if memory_bytes is not None and not (hasattr(memory_bytes, "__index__") and memory_bytes >= 0):
        raise ArgumentError(f"`memory_bytes` must be a whole number from 0 on, not {memory_bytes!r}")
    return Tape(None if memory_bytes is None else operator.index(memory_bytes))

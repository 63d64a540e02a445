"""`+=` and its like on memory, which must give the sequential result in a parallel loop too."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from .._dtypes import bool_
from .._errors import CompileError, Error, Place
from .._values import functions
from .._values.scalar import Scalar, coerce, convert
from .._values.trace import Block, Call, current
from .._values.views import Storage, View
from .blueprints import Blueprint

ATOMICS: dict[Callable[..., Any], str] = {
    operator.add: "atomic_add",
    operator.sub: "atomic_sub",
    operator.and_: "atomic_and",
    operator.or_: "atomic_or",
    operator.xor: "atomic_xor",
}
_LOOPS = "<loops>"


class ParallelLoop:
    """A parallel loop. Values numbered below `limit` are the same in all its iterations."""

    def __init__(self, limit: int, rank: int, block: tuple[Any, ...]) -> None:
        self.limit, self.rank, self.block = limit, rank, block
        # The arrays that take its atomics, in the order of the code.
        self.updated: dict[Storage, None] = {}
        self.undecided: list[tuple[Storage, Block, Block]] = []

    def is_outer(self, value: Any) -> bool:
        return not isinstance(value, Scalar) or value.known is not None or value.number < self.limit

    def either(self, storage: Storage, atomic: Block, plain: Block) -> None:
        """Puts the atomic form here, for `drop_needless_atomics` to replace."""
        current().block.append(atomic)
        self.undecided.append((storage, atomic, plain))


def drop_needless_atomics(calls: list[Call]) -> None:
    """Gives updates their plain form where the compiler finds no contention, and the arguments do not overlap."""
    trace = current()
    loops: dict[int, ParallelLoop] = {label: own for label, own in trace.parallel_loops.items() if own.undecided}
    if not loops:
        return
    homes = {label: _homes(loop) for label, loop in loops.items()}
    try:
        contended = set(Blueprint("k", {_LOOPS: ""}, list(_as_question(calls, homes))).build().contended_atomics("k"))
    except Error:
        # It comes again with its real place.
        return
    for label, loop in loops.items():
        for storage, atomic, plain in loop.undecided:
            if (home := homes[label].get(storage)) and (home.name, label) not in contended:
                atomic[:] = plain


def _homes(loop: ParallelLoop) -> dict[Storage, Storage]:
    """For each updated array, the first that is the same array. One that overlaps any in another way has none."""
    homes = {}
    for own in loop.updated:
        overlaps = {other: current().inputs.overlap(own, other) for other in loop.updated}
        same = [other for other, how in overlaps.items() if how == "same"]
        if "partly" not in overlaps.values() and all(len(one.sources) == 1 and one.dtype is own.dtype for one in same):
            homes[own] = same[0]
    return homes


def _as_question(calls: list[Call], homes: dict[int, dict[Storage, Storage]]) -> Iterator[Call]:
    """Each atomic is on its array's home. Its line is its loop's label, since no other call has a place in that file."""
    numbers: dict[int, int] = {}
    for name, place, results, operands, detail in calls:
        if name == "parallel":
            place = Place(_LOOPS, results[0], 1, 0, "")
            numbers = {own.number: home.number for own, home in homes.get(results[0], {}).items()}
        elif name.startswith("atomic_"):
            operands = [numbers.get(operands[0], operands[0]), *operands[1:]]
        yield name, place, results, operands, detail


def atomic(name: str, element: View, *values: Scalar) -> Any:
    """An atomic operation on one number."""
    trace, storage = current(), element.storage
    if not _has_atomics(element):
        what = "is private" if storage.space == "private" else f"holds {storage.dtype}"
        raise CompileError(
            f"atomics need a global or shared array of 32 or 64 bits or of floats of 16, and `{storage.name}` {what}"
        )
    if name != "atomic_load":
        element.note_write()
    if trace.parallel:
        trace.parallel.updated[storage] = None
    operands = [*element.operands(), *(value.number for value in values)]
    return trace.emit(name, operands) if name == "atomic_store" else Scalar(trace.define(name, operands), storage.dtype)


def update(target: View, function: Callable[[Any, Any], Any], value: Any, olds: list[Any] | None = None) -> None:
    """`target op= value`. `olds` has the target's numbers, if they have been read already."""
    for place, (element, entry) in enumerate(target.pair_with(value)):
        _update_number(element, function, entry, olds[place] if olds else None)


def update_element(target: View, function: Callable[[Any, Any], Any], read_value: Callable[[], Any]) -> None:
    """Python reads an element before the right side, which may write it. An atomic cannot, and so then fails."""
    trace, written = current(), []
    loop, before = trace.parallel if _has_atomics(target) else None, trace.gap()

    def watch(element: View) -> None:
        written.append(element)
        if loop and (overlap := trace.inputs.overlap(target.storage, element.storage)) != "apart":
            with trace.into([]) as check:
                pairs = zip(target.axes, element.axes, strict=True) if overlap == "same" else ()
                differs = reduce(operator.or_, (a.start != b.start for a, b in pairs if a.length is None), False)
                message = "this writes the element that an atomic update is being worked out for; split the update"
                trace.emit("assert", (convert(differs, bool_).number,), (), message)
            loop.either(target.storage, check, [])

    trace.write_watchers.append(watch)
    value = read_value()
    trace.write_watchers.pop()
    if not written:
        return update(target, function, value)
    with trace.into([]) as loads:
        old = target.read()
    with trace.into(before):
        loop.either(target.storage, [], loads) if loop else trace.block.append(loads)
    return update(target, function, value, list(getattr(old, "entries", [old])))


def _has_atomics(view: View) -> bool:
    return view.storage.space != "private" and view.dtype.bits >= (16 if view.dtype.is_float else 32)


def _update_number(element: View, function: Callable[[Any, Any], Any], value: Any, old: Any) -> None:
    trace, storage = current(), element.storage
    with trace.into([]) as plain:
        element.store(function(element.read() if old is None else old, value))
    loop = trace.parallel
    if loop is None:
        trace.block.append(plain)
    elif _has_atomics(element):
        with trace.into([]) as shared:
            if function in ATOMICS:
                atomic(ATOMICS[function], element, coerce(value, storage.dtype, f"`{storage.name}`"))
            else:
                swap_until_it_holds(element, lambda old: function(old, value))
        loop.either(storage, shared, plain)
    elif storage.space == "global" and all(loop.is_outer(axis.start) for axis in element.axes):
        raise CompileError(f"every iteration updates this element, and {storage.dtype} has no atomics; use 32 bits")
    else:
        trace.block.append(plain)


def swap_until_it_holds(element: View, change: Callable[[Scalar], Any]) -> None:
    trace, bits = current(), f"u{element.dtype.bits}"
    label = trace.define("loop")
    old = atomic("atomic_load", element)
    found = atomic("atomic_cas", element, old, convert(change(old), element.dtype))
    trace.emit("if", ((functions.bit_cast(found, bits) == functions.bit_cast(old, bits)).number,))
    trace.emit("break", (label,))
    trace.emit("end")
    trace.emit("end")

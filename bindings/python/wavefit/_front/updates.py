"""`+=` and its like on memory, which must give the sequential result in a parallel loop too."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from .._dtypes import bool_
from .._errors import CompileError
from .._values import functions
from .._values.scalar import Scalar, coerce, convert
from .._values.trace import Block, current
from .._values.views import Storage, View

ATOMICS: dict[Callable[..., Any], str] = {
    operator.add: "atomic_add",
    operator.sub: "atomic_sub",
    operator.and_: "atomic_and",
    operator.or_: "atomic_or",
    operator.xor: "atomic_xor",
}


class ParallelLoop:
    """The open parallel loop. Values numbered below `limit` are the same in all its iterations."""

    def __init__(self, limit: int, rank: int, block: tuple[Any, ...]) -> None:
        self.limit, self.rank, self.block = limit, rank, block
        self.equalities = current().equalities
        self._owners: dict[Storage, set[Any]] = {}
        self._undecided: list[tuple[Storage, Block, Block]] = []

    def is_outer(self, value: Any) -> bool:
        return not isinstance(value, Scalar) or value.known is not None or value.number < self.limit

    def note(self, element: View) -> None:
        """Records how an update finds its element: by a rule that gives each iteration its own, or by none."""
        rule = tuple(getattr(axis.start, "affine", None) for axis in element.axes)
        is_own = len({step[0] for step in rule if step}) == self.rank
        self._owners.setdefault(element.storage, set()).add(rule if is_own else None)

    def surely_shares(self, element: View) -> bool:
        """Whether several iterations come to this element, as far as that can be told."""
        starts = [axis.start for axis in element.axes]
        is_regular = all(self.is_outer(own) or own.affine for own in starts)
        followed = {own.affine[0] for own in starts if getattr(own, "affine", None)}
        is_singled_out = current().equalities > self.equalities
        return is_regular and len(followed) < self.rank and not is_singled_out and element.storage.space == "global"

    def either(self, storage: Storage, atomic: Block, plain: Block) -> None:
        """Puts the atomic form here, for `close` to replace if it is not needed."""
        current().block.append(atomic)
        self._undecided.append((storage, atomic, plain))

    def close(self) -> None:
        owned = {storage for storage in self._owners if self._is_owned(storage)}
        for storage, atomic, plain in self._undecided:
            if storage in owned:
                atomic[:] = plain

    def _is_owned(self, storage: Storage) -> bool:
        """Whether no two iterations update one of its elements, through it or through another array in its memory."""
        rules = self._owners[storage]
        if len(rules) > 1 or None in rules:
            return False
        overlaps = ((current().inputs.overlap(storage, other), own) for other, own in self._owners.items())
        return all(found == "apart" or (found == "same" and own == rules) for found, own in overlaps)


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
        trace.parallel.note(element)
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

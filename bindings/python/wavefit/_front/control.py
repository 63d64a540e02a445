"""Branches and jumps that are decided at run time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import CompileError
from .._values.scalar import Scalar, is_number, select
from .._values.trace import Block, current, flatten
from .aliasing import joined
from .frame import Exit, Frame
from .merging import RESULT, Edge, Unusable, edge_here, merge

# What costs nothing to do on both sides of a condition, and cannot fail.
_CHEAP = {"constant", "cast", "select", "add", "sub", "mul", "neg", "abs", "min", "max", "and", "or", "xor", "not"}
_CHEAP |= {"eq", "ne", "lt", "le", "gt", "ge"}


@contextmanager
def escapable(frame: Frame, live: frozenset[str]) -> Iterator[Exit]:
    """Code that can be left from anywhere within. If that is decided at run time, it becomes a loop that runs once."""
    trace, leaving = current(), Exit()
    before, start = trace.gap(), trace.gap()
    trace.exits.append(leaving)
    yield leaving
    trace.exits.pop()
    if frame.reachable:
        leaving.take(frame)
    frame.reachable = bool(leaving.edges)
    if all(edge.depth == leaving.depth for edge in leaving.edges):
        frame.names = leaving.edges[0].names if leaving.edges else {}
        trace.aliases.changes = joined([edge.changes for edge in leaving.edges])
        return
    with trace.into(start):
        trace.emit("loop", (), (leaving.label,))
    trace.emit("break", (leaving.label,))
    trace.emit("end")
    frame.names = merge(leaving.edges, live, before, leaving.label)
    leaving.jump("break", leaving.label)


def branch(
    frame: Frame, condition: Scalar, sides: tuple[Callable[[], Any], Callable[[], Any]], live: frozenset[str] | None
) -> Any:
    """Reads both sides of a condition, and gives their value. Without `live`, they are expressions."""
    trace, entry = current(), frame.names
    limit, before, changes = trace.count, trace.gap(), trace.aliases.changes
    blocks: list[Block] = []
    edges = []
    for side in sides:
        frame.names, frame.reachable, trace.aliases.changes = dict(entry), True, changes
        with trace.into([], deeper=True) as block:
            value = side()
            if frame.reachable:
                edges.append(edge_here(frame.names | {RESULT: value}))
        blocks.append(block)
    frame.reachable = bool(edges)
    if live is None and _suits_select(entry, edges, blocks):
        trace.block.extend(blocks)
        frame.names, trace.aliases.changes = entry, joined([edge.changes for edge in edges])
        return select(condition, *(edge.names[RESULT] for edge in edges))
    trace.emit("if", (condition.number,))
    trace.block.append(blocks[0])
    trace.emit("else")
    trace.block.append(blocks[1])
    trace.emit("end")
    frame.names = merge(edges, live, before, limit)
    return usable(frame.names.pop(RESULT, None), "this expression")


def _suits_select(entry: dict[str, Any], edges: list[Edge], blocks: list[Block]) -> bool:
    for edge in edges:
        assigns = any(name != RESULT and entry.get(name) is not value for name, value in edge.names.items())
        if assigns or not is_number(edge.names[RESULT]):
            return False
    return all(call[0] in _CHEAP for call in flatten(blocks))


def usable(value: Any, what: str) -> Any:
    if isinstance(value, Unusable):
        raise CompileError(f"{what} {value.reason}")
    return value

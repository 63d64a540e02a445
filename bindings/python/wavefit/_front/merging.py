"""What a name holds where paths meet: after a branch, at a loop's head, or after a function's several returns.

A layout says which parts of a value are the same on all paths, and which go through a variable of the builder.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._dtypes import DType, bool_
from .._values.complex import is_complex, make
from .._values.fragment import Fragment, FragmentType, common_fragment_type
from .._values.numbers import Extreme
from .._values.records import Records
from .._values.scalar import Scalar, common_type, convert, describe, is_number
from .._values.structures import Kind, leaves, put_together, take_apart
from .._values.trace import Block, current
from .._values.views import Choice, Storage, View
from . import aliasing

UNASSIGNED = object()


class Unusable:
    """Stands for a name that cannot be read. The reason follows the name in the message."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Perhaps:
    """A value that only some paths have assigned."""

    def __init__(self, is_assigned: Any, value: Any) -> None:
        self.is_assigned, self.value = is_assigned, value


@dataclass(eq=False)
class Fixed:
    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed):
            return False
        return _same(self.value, other.value) or isinstance(self.value, Unusable) and isinstance(other.value, Unusable)


@dataclass
class Group:
    kind: Kind
    parts: list["Layout"]


@dataclass
class Optional:
    inner: "Layout"


# What one variable of the builder holds.
Type = DType | FragmentType | Choice
Layout = Fixed | Type | Group | Optional


def _same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, (int, float, complex, str, range)) and repr(a) == repr(b))


def _is_older(value: Any, limit: int) -> bool:
    """Whether all that the value needs was defined before the number `limit`, and so is still in scope."""
    return not any(isinstance(leaf, (Scalar, Fragment, Storage)) and leaf.number >= limit for leaf in leaves(value))


def lay_out(values: Sequence[Any], limit: int, varies: bool = False) -> Layout:
    """The layout for a value from each path. With `varies`, numbers get a variable even where they agree."""
    first = values[0]
    for value in values:
        if isinstance(value, Unusable):
            return Fixed(value)
    if any(value is UNASSIGNED or isinstance(value, Perhaps) for value in values):
        given = [value.value if isinstance(value, Perhaps) else value for value in values if value is not UNASSIGNED]
        inner = lay_out(given, limit, varies) if given else Fixed(UNASSIGNED)
        return inner if not given or _reason(inner) else Optional(inner)
    agree = all(_same(first, value) for value in values) and _is_older(first, limit)
    if agree and (not varies or isinstance(first, (View, Records, Storage, Extreme))):
        return Fixed(first)
    if any(isinstance(value, Extreme) for value in values):
        return lay_out([value for value in values if not isinstance(value, Extreme)], limit, varies=True)
    if all(map(is_number, values)):
        return common_type(values)
    if all(isinstance(value, Storage) for value in values) and (choice := Choice.of(values)):
        ended = Unusable("is an array from inside a branch or a loop that has ended; declare it before that")
        return choice if _is_older(choice.sources, limit) else Fixed(ended)
    if any(map(is_complex, values)):
        values = [make(value) if is_number(value) else value for value in values]
    others = [value for value in values if not is_number(value)]
    if all(isinstance(value, Fragment) and value.shape == others[0].shape for value in others):
        return common_fragment_type(values)
    pieces = [piece for piece in map(take_apart, values) if piece]
    if len(pieces) == len(values) and all(kind == pieces[0][0] for kind, _ in pieces):
        current().inputs.note_fields(*values)
        parts = [lay_out(column, limit, varies) for column in zip(*(parts for _, parts in pieces), strict=True)]
        return next((part for part in parts if _reason(part)), Group(pieces[0][0], parts))
    return Fixed(first if agree else Unusable(_conflict(values)))


def _reason(layout: Layout) -> str | None:
    return layout.value.reason if isinstance(layout, Fixed) and isinstance(layout.value, Unusable) else None


def _conflict(values: Sequence[Any]) -> str:
    first = describe(values[0])
    other = next((text for text in map(describe, values) if text != first), "another")
    return (
        f"is {first} on one path and {other} on another; only numbers, and arrays of one type and rank, can differ at run time, "
        "so use a condition that is known when compiling, or loop over `wf.static(...)`"
    )


def converted(value: Any, to: Type) -> Scalar | Fragment | Storage:
    """Zero stands for any array."""
    if isinstance(to, Choice):
        return value if isinstance(value, Storage) else to.sources[0]
    return convert(value, to) if isinstance(to, DType) else to.convert(value)


def _variable_value(variable: int, held: Type) -> Scalar | Fragment | Storage:
    return Scalar(current().define("get", (variable,)), held) if isinstance(held, DType) else held.make("get", variable)


def dtypes(layout: Layout) -> Iterator[Type]:
    if isinstance(layout, Type):
        yield layout
    elif isinstance(layout, Optional):
        yield bool_
        yield from dtypes(layout.inner)
    elif isinstance(layout, Group):
        for part in layout.parts:
            yield from dtypes(part)


def spread(layout: Layout, value: Any) -> Iterator[Scalar | Fragment | Storage]:
    """A value's numbers, one for each of `dtypes(layout)`."""
    if isinstance(layout, Type) and not isinstance(value, Extreme):
        yield converted(value, layout)
    elif isinstance(layout, Optional) and value is UNASSIGNED:
        yield from (converted(0, dtype) for dtype in dtypes(layout))
    elif isinstance(layout, Optional):
        yield convert(value.is_assigned if isinstance(value, Perhaps) else True, bool_)
        yield from spread(layout.inner, value.value if isinstance(value, Perhaps) else value)
    elif isinstance(value, Extreme):
        for own in dtypes(layout):
            yield converted(getattr(own, "dtype", own).limits[value.end], own)  # type: ignore[union-attr]
    elif isinstance(layout, Group) and (pieces := take_apart(make(value) if is_number(value) else value)):
        for part, own in zip(layout.parts, pieces[1], strict=True):
            yield from spread(part, own)


def gather(layout: Layout, numbers: Iterator[Any]) -> Any:
    """The reverse of `spread`."""
    if isinstance(layout, Type):
        return next(numbers)
    if isinstance(layout, Optional):
        return Perhaps(next(numbers), gather(layout.inner, numbers))
    if isinstance(layout, Group):
        return put_together(layout.kind, [gather(part, numbers) for part in layout.parts])
    return layout.value


class Edge(NamedTuple):
    """A path at the point where it leaves for the meeting."""

    names: dict[str, Any]
    gap: Block
    depth: int
    changes: aliasing.Changes


def edge_here(names: dict[str, Any]) -> Edge:
    trace = current()
    return Edge(names, trace.gap(), trace.depth, trace.aliases.changes)


def arrivals(values: dict[str, Any], edges: Sequence[Edge]) -> tuple[Any, list[aliasing.Arrival]]:
    """Some names' values where paths meet, and on each path, as `Aliases.meet` takes them."""

    def of(names: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(own.value if isinstance(own := names.get(name), Perhaps) else own for name in values)

    return of(values), [(of(edge.names), edge.changes) for edge in edges]


def meet(values: dict[str, Any], edges: Sequence[Edge]) -> dict[str, Any]:
    """Carries what is known of aliases over to the values where paths meet."""
    aliases = current().aliases
    aliases.changes = aliasing.joined([edge.changes for edge in edges])
    aliases.meet(*arrivals(values, edges))
    return values


class Variables:
    """The builder's variables for some names, declared in the current block."""

    def __init__(self, layouts: dict[str, Layout]) -> None:
        self.layouts = layouts
        self._numbers = {
            name: [current().define("variable", (converted(0, dtype).number,)) for dtype in dtypes(layout)]
            for name, layout in layouts.items()
        }

    def assign(self, edge: Edge) -> None:
        with current().into(edge.gap):
            for name, layout in self.layouts.items():
                values = spread(layout, edge.names.get(name, UNASSIGNED))
                for variable, value in zip(self._numbers[name], values, strict=True):
                    current().emit("set", (variable, value.number))

    def read(self) -> dict[str, Any]:
        values = {}
        for name, layout in self.layouts.items():
            values[name] = gather(layout, map(_variable_value, self._numbers[name], dtypes(layout)))
        return values


def merge(edges: Sequence[Edge], live: frozenset[str] | None, before: Block, limit: int) -> dict[str, Any]:
    """The names after these paths have met here. Variables are declared in `before`, and the numbers from `limit` on
    are out of scope."""
    merged, layouts = {}, {}
    for name in dict.fromkeys(name for edge in edges for name in edge.names):
        if live is None or name in live or name == RESULT:
            values = [edge.names.get(name, UNASSIGNED) for edge in edges]
            if all(value is values[0] for value in values) and _is_unchanged(values[0], limit):
                merged[name] = values[0]
            else:
                layouts[name] = lay_out(values, limit)
    with current().into(before):
        variables = Variables(layouts)
    for edge in edges:
        variables.assign(edge)
    return merged | meet(variables.read(), edges)


def _is_unchanged(value: Any, limit: int) -> bool:
    return _is_older((value.is_assigned, value.value) if isinstance(value, Perhaps) else value, limit)


# The name under which an edge carries the value of an expression or of a call.
RESULT = "the result"

"""One call of a function, while it is being read: its names, and the walk over its syntax."""

import ast
import builtins
import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar

from .._errors import CompileError
from .._values.scalar import Scalar
from .._values.trace import current
from .merging import UNASSIGNED, Edge, Perhaps, Unusable, edge_here
from .source import Definition

Reader = TypeVar("Reader", bound=Callable[..., Any])
_READERS: dict[type, Callable[["Frame", Any], Any]] = {}

_UNSUPPORTED = {
    "AsyncFor": "`async for`",
    "AsyncFunctionDef": "`async def`",
    "AsyncWith": "`async with`",
    "Await": "`await`",
    "ClassDef": "a class definition; define it outside",
    "Global": "`global`; it reads globals as constants, and hands results back in arrays or with `return`",
    "Import": "`import`; import at the top of the file",
    "ImportFrom": "`import`; import at the top of the file",
    "Match": "this pattern of `match`, only constants, `|`, names and sequences of those",
    "Nonlocal": "`nonlocal`; return the new value",
    "Starred": "`*` here",
    "Try": "`try`",
    "TryStar": "`try`",
    "With": "`with`",
    "Yield": "`yield`",
    "YieldFrom": "`yield from`",
}


def reads(*kinds: type) -> Callable[[Reader], Reader]:
    """Registers a function as the meaning of some kinds of node."""

    def register(reader: Reader) -> Reader:
        _READERS.update(dict.fromkeys(kinds, reader))
        return reader

    return register


class Exit:
    """A place that `break`, `continue` or `return` leads to, with the paths that have gone there."""

    def __init__(self) -> None:
        trace = current()
        self.label, self.depth, self.parallel = trace.number(), trace.depth, trace.parallel
        self.edges: list[Edge] = []

    def take(self, frame: "Frame", names: dict[str, Any] | None = None) -> None:
        self.edges.append(edge_here(frame.names if names is None else names))
        frame.reachable = False

    def jump(self, how: str, label: int) -> None:
        """Ends each path with a `break` or a `continue`."""
        for edge in self.edges:
            with current().into(edge.gap):
                current().emit(how, (label,))


class Frame:
    """`function` gives the globals and the closure. `parent` is the frame around an inner function."""

    returning: Exit
    statement: ast.stmt | None = None

    def __init__(self, definition: Definition, function: FunctionType, parent: "Frame | None" = None) -> None:
        self.definition, self.function, self.parent = definition, function, parent
        self.liveness, self.locals = definition.liveness, definition.locals | definition.parameters.keys()
        self.file = definition.file
        if self.file:
            current().files[self.file.name] = self.file.text
        self.names: dict[str, Any] = {}
        # The types that annotations have given to names.
        self.declared: dict[str, Any] = {}
        # In a parallel loop, the names' values from before it.
        self.outside: dict[str, Any] = {}
        # And the names that the loop reduces into. They are apart, since `names` forgets what is not read again.
        self.accumulators: dict[str | None, Any] = {}
        self.reachable = True
        # Where `break` and `continue` lead in each open loop. A parallel loop has no way out.
        self.loops: list[tuple[Exit | None, Exit]] = []

    def child(self) -> "Frame":
        """The scope of a comprehension."""
        child = Frame(self.definition, self.function, self)
        child.locals = frozenset()
        return child

    @contextmanager
    def comprehension(self, node: ast.AST) -> Iterator["Frame"]:
        yield self.child()
        lost = Unusable("is assigned by `:=` in a comprehension, and has no value after that in a kernel")
        self.names = self.names | {own.target.id: lost for own in ast.walk(node) if isinstance(own, ast.NamedExpr)}

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """An error leaves the place where it is, for the report."""
        trace = current()
        before = trace.place
        if self.file:
            trace.place = self.file.place(node)
        yield
        trace.place = before

    def read(self, node: ast.AST, with_parts: bool = True) -> Any:
        """Runs a statement, or evaluates an expression. Without `with_parts`, only a part of its value is wanted."""
        trace, file = current(), self.file
        before = trace.place
        if file:
            trace.place = file.place(node)
        reader = _READERS.get(type(node))
        if reader is None:
            raise CompileError(f"a kernel does not support {_UNSUPPORTED.get(type(node).__name__, 'this syntax')}")
        value = reader(self, node)
        if value is not None and not isinstance(value, Scalar):
            trace.aliases.require_latest(value, with_parts)
        trace.place = before
        return value

    def run(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if not self.reachable:
                break
            self.statement = statement
            self.read(statement)

    def look_up(self, name: str) -> Any:
        value = self.names.get(name, UNASSIGNED)
        if isinstance(value, Perhaps):
            if isinstance(value.is_assigned, Scalar):
                current().emit("assert", (value.is_assigned.number,), (), f"`{name}` is read before it is assigned")
            value = self.names[name] = value.value
        if isinstance(value, Unusable):
            raise CompileError(f"`{name}` {value.reason}")
        if value is not UNASSIGNED:
            return value
        if name in self.locals:
            raise CompileError(f"`{name}` is read before it is assigned; give it a value first, outside any loop")
        return self.parent.look_up(name) if self.parent else self._look_up_on_host(name)

    def _look_up_on_host(self, name: str) -> Any:
        function, inputs = self.function, current().inputs
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return inputs.attribute(cells[name], "cell_contents", name)
        if name in function.__globals__:
            return inputs.entry(function.__globals__, name)
        # Only an annotation can name a local of the enclosing function that is in no closure.
        for scope in (getattr(function, "_wavefit_scope", {}), vars(builtins)):
            if name in scope:
                return scope[name]
        near = difflib.get_close_matches(name, [*self.names, *cells, *function.__globals__], 1)
        raise CompileError(f"the name `{name}` is not defined" + "".join(f"; did you mean `{own}`?" for own in near))

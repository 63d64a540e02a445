"""Loops: unrolled, sequential and parallel."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._dtypes import DType, i64
from .._errors import CompileError
from .._values import functions
from .._values.arithmetic import number_type
from .._values.complex import is_complex
from .._values.matrix import Matrix, Vector
from .._values.records import Records
from .._values.scalar import Scalar, common_type, constant, convert, is_number, known, magnitude_bits
from .._values.structures import leaves
from .._values.trace import current, flatten
from .._values.views import MOST_UNROLLED, View
from . import sequences, targets
from .aliasing import changed_since, joined
from .control import branch, escapable
from .frame import Exit, Frame, reads
from .liveness import bound_in, changed_in, passed_in, read_lazily
from .merging import UNASSIGNED, Edge, Layout, Perhaps, Unusable, Variables, arrivals, lay_out, meet, merge
from .ranges import Nested, ParallelRange
from .reductions import Accumulator, reduced_in
from .sequences import Range
from .updates import ParallelLoop

Loop = ast.For | ast.While

# A loop over the entries of a vector is unrolled, so that they stay in registers.
_SHORT, _MOST_COPIES = 4, 64
# Types only widen, so a few readings settle them.
_MOST_READINGS = 32
_MOST_STATIC_ITERATIONS = 65_536
_PATHS = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Load)
_NO_GRID_CAP = 2**63 - 1


@reads(ast.Break)
def _break(frame: Frame, node: ast.Break) -> None:
    leaving = frame.loops[-1][0]
    if leaving is None:
        raise CompileError("`break` cannot leave a parallel loop; `continue` ends an iteration")
    leaving.take(frame)


@reads(ast.Continue)
def _continue(frame: Frame, node: ast.Continue) -> None:
    frame.loops[-1][1].take(frame)


@reads(ast.For)
def _for(frame: Frame, node: ast.For) -> None:
    source = frame.read(node.iter)
    with frame.at(node.iter):
        if isinstance(node.iter, ast.GeneratorExp) and (names := read_lazily(node.iter) & _assigned_in(frame, node)):
            raise CompileError(f"the loop changes `{min(names)}` while this generator reads it; make that a list")
        if isinstance(source, ParallelRange):
            _parallel(frame, node, source)
        elif isinstance(source, Nested):
            _nest(frame, node, source)
        elif not sequences.is_counted(source):
            _unroll(frame, node, _latest_items(frame, node.iter, source))
        elif (short := _short_items(source, node)) is not None:
            trace = current()
            copies, trace.copies = trace.copies, trace.copies * max(known(sequences.length(source)), 1)
            _unroll(frame, node, short)
            trace.copies = copies
        else:
            _with_else(frame, node, lambda leaving: _count(frame, node, source, leaving))


def _nest(frame: Frame, node: ast.For, source: Nested) -> None:
    """Reads a `for` for each level, around the body. The names with spaces cannot be the user's."""
    if node.orelse:
        raise CompileError(f"a loop over {source.described} cannot have an `else`")

    def call(function: Any, role: str, arguments: list[str]) -> ast.expr:
        frame.names[f"{role} {id(node)}"] = function
        return ast.Call(
            ast.Name(f"{role} {id(node)}", ast.Load()), [ast.Name(own, ast.Load()) for own in arguments], []
        )

    def store(name: str) -> ast.expr:
        return ast.Name(name, ast.Store())

    names = [f"item {depth} {id(node)}" for depth in range(len(source.levels))]
    mask, bit = f"mask {id(node)}", f"bit {id(node)}"
    name_it = ast.Assign([node.target], call(source.item, "item", [names[-1], bit] if source.marks else names[-1:]))
    breaks = any(isinstance(own, ast.Break) for own in ast.walk(node))

    def inner(loop: Loop) -> list[ast.stmt]:
        """An inner loop that has been left leaves those around it."""
        loop.orelse = [ast.Continue()] * breaks
        return [loop, ast.Break()] if breaks else [loop]

    body = [name_it, *node.body]
    if source.marks:
        take = ast.Assign([ast.Tuple([store(bit), store(mask)], ast.Store())], call(_take_lowest_bit, "take", [mask]))
        body = inner(ast.While(ast.Name(mask, ast.Load()), [take, *body], []))
        body.insert(0, ast.Assign([store(mask)], call(source.marks, "marks", names)))
    for depth, level in reversed(list(enumerate(source.levels))):
        loop = ast.For(store(names[depth]), call(level, f"level {depth}", names[:depth]), body, [])
        body = inner(loop) if depth else [loop]
    ast.fix_missing_locations(ast.copy_location(body[0], node.iter))
    frame.liveness.add(node, body)
    frame.run(body)


def _take_lowest_bit(mask: Any) -> tuple[Any, Any]:
    return functions.trailing_zeros(mask), mask & (mask - 1)


def _assigned_in(frame: Frame, node: ast.For) -> frozenset[str]:
    """Apart from the elements of arrays."""
    parts = {name for name in changed_in(*node.body) if isinstance(frame.names.get(name), (Matrix, list, dict))}
    return bound_in(node.target, *node.body) | parts


def _latest_items(frame: Frame, node: ast.expr, source: Any) -> Iterator[Any]:
    """Python takes each item from a list as that is by then, also through `enumerate`, `zip` and `reversed`."""
    aliases, items, place, paths = current().aliases, sequences.items(source), 0, _gone_through(node) or []
    lists = [frame.read(path, with_parts=False) for path in paths]
    while True:
        if not all(map(aliases.is_latest, lists)):
            before, lists = lists, [frame.read(path, with_parts=False) for path in paths]
            for old, new in zip(before, lists, strict=True):
                if not aliases.may_follow(old, new):
                    aliases.require_latest(old, with_parts=False)
            items = sequences.items(source := frame.read(node))
        if place >= len(items):
            return
        aliases.require_unchanged(source)
        yield items[place]
        place += 1


def _gone_through(node: ast.expr) -> list[ast.expr] | None:
    """What a loop goes through, if reading its sequence again does nothing else."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("enumerate", "zip", "reversed"):
        paths = [_gone_through(own) for own in (*node.args, *(keyword.value for keyword in node.keywords))]
        return None if None in paths else [path for own in paths for path in own or ()]
    is_path = all(isinstance(own, _PATHS) for own in ast.walk(node))
    return [node] if is_path else None


def _short_items(source: Any, node: ast.For) -> Iterable[Any] | None:
    """Its items, with the types that they would have in a loop."""
    if isinstance(source, Range):
        return None
    own = sequences.counted(source)
    length = known(own.length)
    if isinstance(length, Scalar):
        return None
    # Only an unrolled loop can make a list longer.
    appends = length <= MOST_UNROLLED and any(getattr(own, "attr", None) == "append" for own in ast.walk(node))
    if not appends and (length > _SHORT or length * current().copies > _MOST_COPIES):
        return None
    return (own.item(constant(number, i64)) for number in range(length))


@reads(ast.While)
def _while(frame: Frame, node: ast.While) -> None:
    if isinstance(node.test, ast.Call) and ast.unparse(node.test.func).rpartition(".")[2] == "static":
        _unroll(frame, node, _while_static(frame, node.test))
        return

    def enter(finished: Exit) -> None:
        with frame.at(node.test):
            holds = functions.truth(frame.read(node.test))
        if isinstance(holds, Scalar):
            branch(frame, holds, (lambda: None, lambda: finished.take(frame)), None)
        elif not holds:
            finished.take(frame)

    _with_else(frame, node, lambda leaving: _repeat(frame, node, leaving, lambda label: _open_loop(label, enter)))


def _while_static(frame: Frame, test: ast.expr) -> Iterator[None]:
    for _ in range(_MOST_STATIC_ITERATIONS):
        if not frame.read(test):
            return
        yield
    raise CompileError(f"this would be unrolled more than {_MOST_STATIC_ITERATIONS:,} times")


def _open_loop(label: int, enter: Callable[[Exit], None]) -> Callable[[Exit], None]:
    current().emit("loop", (), (label,))
    return enter


def _run_body(frame: Frame, node: Loop, leaving: Exit | None, again: Exit) -> None:
    frame.loops.append((leaving, again))
    frame.run(node.body)
    frame.loops.pop()


def _unroll(frame: Frame, node: Loop, items: Iterable[Any]) -> None:
    with escapable(frame, frame.liveness.after[node]) as leaving:
        for item in items:
            if isinstance(node, ast.For):
                targets.assign(frame, node.target, item)
            with escapable(frame, frame.liveness.at_head[node]) as again:
                _run_body(frame, node, leaving, again)
            if not frame.reachable:
                break
        frame.run(node.orelse)


def _with_else(frame: Frame, node: Loop, loop: Callable[[Exit | None], None]) -> None:
    if not node.orelse:
        return loop(None)
    with escapable(frame, frame.liveness.after[node]) as past_else:
        loop(past_else)
        return frame.run(node.orelse)


def _index(number: int, dtype: DType, start: Any, stop: Any) -> Scalar:
    index = Scalar(number, dtype)
    if magnitude_bits(start) is not None:
        index.magnitude_bits = magnitude_bits(stop) or dtype.bits - dtype.is_signed
    return index


def _bounds(source: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
    """The half-open range of a counter, and the item that each count stands for."""
    if isinstance(source, (range, Range)) and isinstance(source.step, int) and source.step == 1:
        return source.start, source.stop, lambda index: index
    own = sequences.counted(source)
    return 0, own.length, own.item


def _count(frame: Frame, node: ast.For, source: Any, leaving: Exit | None) -> None:
    start, stop, item = _bounds(source)
    # A narrow counter would wrap in arithmetic that Python's would not.
    dtype = number_type(start, stop, constant(0, i64))
    start, stop = convert(start, dtype), convert(stop, dtype)

    def open_loop(label: int) -> Callable[[Exit], None]:
        index = _index(current().number(), dtype, start, stop)
        current().emit("for", (start.number, stop.number), (label, index.number))
        return lambda _: targets.assign(frame, node.target, item(index))

    runs = start.known is not None and stop.known is not None and start.known < stop.known
    trace, first = current(), len(current().block)
    _repeat(frame, node, leaving, open_loop, runs)
    # With no memory the host runs it, and with a parallel loop the host drives it.
    names = set() if trace.parallel else {call[0] for call in flatten(trace.block[first:])}
    if names & {"load", "store"} and "parallel" not in names:
        trace.serial_loops.append((trace.place, stop))


def _repeat(
    frame: Frame,
    node: Loop,
    past_else: Exit | None,
    open_loop: Callable[[int], Callable[[Exit], None]],
    runs: bool = False,
) -> None:
    """A loop of the running kernel. Its body is read until the types of what it carries have settled."""
    trace, entry, limit = current(), frame.names, current().count
    at_head, after = frame.liveness.at_head[node], frame.liveness.after[node]
    own = (*node.body, node.target if isinstance(node, ast.For) else node.test)
    bound = bound_in(*own)
    layouts: dict[str, Layout] = {}
    # A call may change these in place.
    mutable = {name for name in passed_in(*own) if trace.aliases.may_change(entry.get(name))}
    for name in sorted((bound | changed_in(*own) | mutable) & at_head):
        value = entry.get(name, UNASSIGNED)
        layouts[name] = lay_out(
            [value],
            limit,
            varies=name in bound or (isinstance(value, Matrix) and name not in mutable - changed_in(*own)),
        )
    outer_edges = [len(own.edges) for own in trace.exits]
    # The ways to the loop's head: from before it, and from the ends of the earlier readings.
    aliases = trace.aliases
    start, ways = aliases.now(), [Edge(entry, [], trace.depth, aliases.changes)]
    for _ in range(_MOST_READINGS):
        finished, again = Exit(), Exit()
        with trace.into([]) as block:
            before, variables = trace.gap(), Variables(layouts)
            variables.assign(ways[0]._replace(gap=trace.gap()))
            enter = open_loop(again.label)
        with trace.into(block, deeper=True):
            head = meet(variables.read(), ways)
            assumed = _aliasing(head, ways, start)
            frame.names, frame.reachable = entry | head, True
            enter(finished)
            _run_body(frame, node, past_else or finished, again)
            if frame.reachable:
                again.take(frame)
        edges = list(again.edges)
        if isinstance(node, ast.For):
            # It ends in its variables, however it is left.
            edges += (edge._replace(names=head | _only(edge.names, after)) for edge in finished.edges)
        wider = {
            name: lay_out([head[name], *(e.names.get(name, UNASSIGNED) for e in edges)], limit) for name in layouts
        }
        ways += again.edges
        if wider == layouts and _aliasing(head, ways, start) == assumed:
            break
        layouts = wider
        for outer, count in zip(trace.exits, outer_edges, strict=True):
            del outer.edges[count:]
    else:
        raise CompileError("the types of this loop's variables do not settle")

    trace.block.append(block)
    trace.emit("end")
    for edge in edges:
        variables.assign(edge)
    if isinstance(node, ast.For):
        frame.names, frame.reachable = entry | meet(variables.read(), [*ways, *edges]), True
        for name in layouts if runs else ():
            if isinstance(value := frame.names[name], Perhaps) and all(_is_assigned(edge, name) for edge in edges):
                frame.names[name] = value.value
    else:
        live = at_head if past_else else after
        frame.names, frame.reachable = merge(finished.edges, live, before, limit), bool(finished.edges)
    again.jump("continue", again.label)
    finished.jump("break", again.label)


def _aliasing(head: dict[str, Any], ways: list[Edge], start: int) -> Any:
    """What a reading of a loop's body assumes of aliases."""
    changed = changed_since(joined([edge.changes for edge in ways]), start)
    return changed, current().aliases.summary(*arrivals(head, ways), start)


def _only(names: dict[str, Any], wanted: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if name in wanted}


def _is_assigned(edge: Edge, name: str) -> bool:
    return edge.names.get(name, UNASSIGNED) is not UNASSIGNED and not isinstance(edge.names[name], Perhaps)


def _parallel(frame: Frame, node: ast.For, source: ParallelRange) -> None:
    trace, entry = current(), frame.names
    if trace.parallel:
        raise CompileError("a parallel loop cannot stand in another; give the outer one more axes, or use `range` here")
    if node.orelse:
        raise CompileError("a parallel loop cannot have an `else`")
    if isinstance(node.target, ast.Name) and len(source.axes) == 2 and source.axes[0] in (range(0), range(1)):
        raise CompileError("these are two axes; for one with a start, write `wf.parallel(range(start, stop))`")
    axes = [_bounds(axis) for axis in source.axes]
    given = [*(bound for start, stop, _ in axes for bound in (start, stop)), *source.block]
    numbers = [convert(number, i64) for number in (_NO_GRID_CAP if source.grid is None else source.grid, *given)]
    dtypes = {
        name: common_type(leaves(entry[name]))
        for name in sorted(reduced_in(node.body) - bound_in(node.target))
        if is_number(entry.get(name)) or isinstance(entry.get(name), Matrix) or is_complex(entry.get(name))
    }
    bound = bound_in(node.target, *node.body)
    private = {
        name: _assigned_within(name) for name in bound if name in entry and not isinstance(entry[name], (View, Records))
    }
    start = trace.aliases.now()
    for _ in range(_MOST_READINGS):
        changed = changed_since(trace.aliases.changes, start)
        with trace.into([]) as block:
            accumulators = {name: Accumulator(name, entry[name], dtype) for name, dtype in dtypes.items()}
            frame.names, frame.outside = entry | private | {name: _assigned_within(name) for name in dtypes}, entry
            frame.accumulators.update(accumulators)
            _read_parallel_body(frame, node, source, numbers, [item for _, _, item in axes])
        wanted = {name: own.wanted for name, own in accumulators.items()}
        # A second reading finds out whether an iteration needs what another has changed.
        if wanted == dtypes and changed_since(trace.aliases.changes, start) == changed:
            break
        dtypes = wanted
    frame.accumulators.clear()
    trace.block.append(block)
    lost = Unusable(
        "belongs to each iteration of the parallel loop above, and has no value after it; store it in an array"
    )
    frame.names, frame.outside, frame.reachable = entry | dict.fromkeys(bound, lost) | private, {}, True
    frame.names |= {name: entry[name] for name in bound if isinstance(entry.get(name), (View, Records))}
    for name, own in accumulators.items():
        result = trace.aliases.result_of(own.result(), [entry[name]])
        with trace.aliases.changing(entry[name], result):
            targets.bind(frame, name, result)


def _assigned_within(name: str) -> Unusable:
    return Unusable(
        "is assigned both before a parallel loop and in it, whose iterations run in any order; they can only add to it, "
        f"as in `{name} += ...` or `{name} = max({name}, ...)`, and it can then be read after the loop"
    )


def _read_parallel_body(
    frame: Frame, node: ast.For, source: ParallelRange, numbers: list[Scalar], items: list[Callable[[Any], Any]]
) -> None:
    trace, rank = current(), len(items)
    trace.parallel = ParallelLoop(trace.count, rank, source.block)
    again = Exit()
    trace.parallel_loops[again.label] = trace.parallel
    counters = [_index(trace.number(), i64, *numbers[1 + 2 * axis : 3 + 2 * axis]) for axis in range(rank)]
    trace.emit("parallel", [own.number for own in numbers], (again.label, *(own.number for own in counters)), rank)
    trace.exits.append(again)
    with trace.into(trace.block, deeper=True):
        indices = [item(counter) for item, counter in zip(items, counters, strict=True)]
        whole = (
            tuple(indices) if not isinstance(node.target, ast.Name) else indices[0] if rank == 1 else Vector(indices)
        )
        frame.reachable = True
        targets.assign(frame, node.target, whole)
        _run_body(frame, node, None, again)
    trace.aliases.changes = joined([trace.aliases.changes, *(edge.changes for edge in again.edges)])
    trace.exits.pop()
    trace.emit("end")
    again.jump("continue", again.label)
    trace.parallel = None

"""`sum`, `min`, `max`, `any`, `all` and `prod` of a sequence. Each becomes a loop, so its length can be any."""

import ast
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import f64
from .._errors import CompileError
from .._values import functions
from .._values.matrix import Matrix, build
from .._values.numbers import Extreme
from .._values.scalar import Scalar, is_number
from .._values.trace import current
from . import operators
from .frame import Frame
from .indexing import choose
from .liveness import Liveness
from .sequences import Counted, counted

_NAMES: dict[Any, str] = {
    sum: "sum",
    math.fsum: "fsum",
    math.prod: "prod",
    min: "min",
    max: "max",
    any: "any",
    all: "all",
}
_NAMES |= {np.sum: "sum", np.prod: "prod", np.any: "any", np.all: "all"}
_NAMES |= {np.min: "minimum", np.amin: "minimum", np.max: "maximum", np.amax: "maximum"}
_NAMES |= {functions.least: "min", functions.greatest: "max"}


def _add(total: Any, item: Any) -> Any:
    # As in NumPy, a sum of small integers is a large one.
    is_narrow = isinstance(item, Scalar) and not item.dtype.is_float and item.dtype.bits < 64
    return operators.binary(ast.Add, total, functions.to_int(item) if is_narrow else item)


def _add_exactly(total: tuple[Any, Any], item: Any) -> tuple[Any, Any]:
    """Knuth's two-sum. What each addition rounds away is added up apart."""
    before, item = total[0], functions.cast(item, f64)
    after = before + item
    taken = after - before
    return after, total[1] + ((before - (after - taken)) + (item - taken))


def ordered(is_before: type, key: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """The two in order. Where they tie, `a` comes first."""
    keys = [current().call(key, own) if key else own for own in (b, a)]
    swaps = operators.compare(is_before, *keys)
    return (choose(swaps, b, a), choose(swaps, a, b)) if isinstance(swaps, Scalar) else (b, a) if swaps else (a, b)


def _extreme(of_numbers: Any, is_before: type) -> Any:
    def step(best: Any, item: Any) -> Any:
        if not isinstance(item, (tuple, list)):
            return of_numbers(best, item)
        return item if isinstance(best, Extreme) else ordered(is_before, None, best, item)[0]

    return step


# The first total, and the step to the next.
_FOLDS: dict[str, tuple[Any, Any]] = {
    "sum": (0, _add),
    "fsum": ((0.0, 0.0), _add_exactly),
    "prod": (1, lambda total, item: operators.binary(ast.Mult, total, item)),
    "min": (Extreme(1), _extreme(functions.minimum, ast.Lt)),
    "max": (Extreme(0), _extreme(functions.maximum, ast.Gt)),
    "minimum": (Extreme(1), functions.numpy_minimum),
    "maximum": (Extreme(0), functions.numpy_maximum),
    "any": (False, lambda total, item: total | functions.truth(item)),
    "all": (True, lambda total, item: total & functions.truth(item)),
}


def _noting_any(step: Any) -> Any:
    """The total is whether there has been an item, and the best so far."""
    return lambda total, item: (True, step(total[1], item))


_FOLDS |= {f"{name} or default": ((False, _FOLDS[name][0]), _noting_any(_FOLDS[name][1])) for name in ("min", "max")}


def or_default(total: tuple[Any, Any], default: Any) -> Any:
    has_any, best = total
    return choose(has_any, best, default) if isinstance(has_any, Scalar) else best if has_any else default


# No name of the user's has a space in it.
_TOTAL, _STEP, _PREPARE = "the total", "the step", "the preparation"


def named(function: Any) -> str | None:
    return next((name for own, name in _NAMES.items() if own is function), None)


def over_comprehension(
    frame: Frame,
    name: str,
    node: ast.GeneratorExp | ast.ListComp,
    start: Any = None,
    prepare: Callable[[Any], Any] | None = None,
) -> Any:
    """`prepare` is applied to each item."""
    with frame.comprehension(node) as scope:
        item = ast.Call(ast.Name(_PREPARE, ast.Load()), [node.elt], []) if prepare else node.elt
        scope.names[_PREPARE] = prepare
        return _fold(scope, name, item, node.generators, node, start)


def _fold(scope: Frame, name: str, item: ast.expr, clauses: list[ast.comprehension], at: ast.AST, start: Any) -> Any:
    total = ast.Name(_TOTAL, ast.Load())
    step = ast.Call(ast.Name(_STEP, ast.Load()), [total, item], [])
    body: list[ast.stmt] = [ast.Assign([ast.Name(_TOTAL, ast.Store())], step)]
    if name in ("any", "all") and not isinstance(at, ast.ListComp):
        # Python looks no further than it must, and a later item may be out of bounds.
        undecided = ast.UnaryOp(ast.Not(), total) if name == "any" else total
        body = [ast.If(undecided, body, [])]
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, clause.iter, body, [])]
    ast.fix_missing_locations(ast.copy_location(body[0], at))
    scope.liveness = Liveness(body, frozenset({_TOTAL}))
    _run(scope, body, _FOLDS[name][0] if start is None else start, _FOLDS[name][1], name in ("sum", "prod"))
    if isinstance(result := scope.look_up(_TOTAL), Extreme):
        raise CompileError(f"`{name}` needs a sequence that is not empty")
    return (
        functions.select(functions.isfinite(result[0]), result[0] + result[1], result[0]) if name == "fsum" else result
    )


def _run(scope: Frame, body: list[ast.stmt], first: Any, step: Any, may_widen: bool) -> None:
    """A number cannot become a vector at run time. So if one would, the loop is read again from a vector of that number."""
    trace, names, vectors = current(), scope.names, list[Matrix]()
    depth = trace.depth

    def watched(total: Any, item: Any) -> Any:
        if may_widen and trace.depth > depth and is_number(total) and isinstance(item, Matrix):
            vectors.append(item)
            return total
        return step(total, item)

    with trace.into([]) as block:
        scope.names = names | {_TOTAL: first, _STEP: watched}
        scope.run(body)
    if vectors:
        scope.names = names
        return _run(scope, body, build(vectors[0].shape, [first] * len(vectors[0].entries)), step, False)
    return trace.block.append(block)


def over_sequence(name: str, sequence: Any, start: Any = None) -> Any:
    scope = current().frames[-1].child()
    scope.names["the items"], scope.file = sequence, None
    clause = ast.comprehension(ast.Name("the item", ast.Store()), ast.Name("the items", ast.Load()), [], 0)
    return _fold(scope, name, ast.Name("the item", ast.Load()), [clause], ast.Pass(), start)


def by_key(name: str, sequence: Any, key: Any) -> Any:
    """`min` or `max` with a key. Of several that tie, it gives the first."""
    own, order = counted(sequence), 1 if name == "min" else -1
    keyed = Counted(own.length, lambda place: (current().call(key, own.item(place)), order * place))
    return own.item(order * over_sequence(name, keyed)[1])

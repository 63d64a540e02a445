"""Which names may still be read, after each branch and at each loop. Only those are carried where paths meet."""

import ast
import functools
import itertools
from collections.abc import Iterable, Sequence

Names = frozenset[str]
# The methods that change a list, which a kernel takes as assignments to its name.
LIST_CHANGES = ("append", "extend", "insert", "pop", "reverse", "clear")


def _walk(nodes: Iterable[ast.AST | None]) -> Iterable[ast.AST]:
    return itertools.chain.from_iterable(map(_within, filter(None, nodes)))


@functools.lru_cache(maxsize=4096)
def _within(node: ast.AST) -> tuple[ast.AST, ...]:
    return tuple(ast.walk(node))


def read_in(*nodes: ast.AST | None) -> Names:
    return frozenset(node.id for node in _walk(nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))


def bound_in(*nodes: ast.AST) -> Names:
    """The names that are assigned as a whole, but not in a scope of their own."""
    return frozenset().union(*map(_bound_in, nodes))


@functools.lru_cache(maxsize=4096)
def _bound_in(whole: ast.AST) -> Names:
    names, pending = set(), [whole]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        if isinstance(node, (ast.FunctionDef, ast.Lambda)):
            # Its defaults are evaluated outside it.
            pending.append(node.args)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, ast.comprehension):
            pending.extend(ast.iter_child_nodes(node))
    return frozenset(names)


def read_lazily(node: ast.GeneratorExp) -> Names:
    """The names from outside it that a generator reads for each item."""
    first, *others = node.generators
    return read_in(node.elt, *first.ifs, *others) - bound_in(*(own.target for own in node.generators))


def root(node: ast.AST) -> str | None:
    """The `a` of `a.b[c]`."""
    while isinstance(node, (ast.Subscript, ast.Attribute)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def changed_in(*nodes: ast.AST) -> Names:
    """The names of which a part may be assigned."""
    changed = (
        root(node)
        for node in _walk(nodes)
        if isinstance(node, (ast.Subscript, ast.Attribute))
        and (isinstance(node.ctx, ast.Store) or getattr(node, "attr", None) in LIST_CHANGES)
    )
    return frozenset(name for name in changed if name)


def passed_in(*nodes: ast.AST) -> Names:
    """The names of which a part goes to a call, and may be changed there."""
    calls = [node for node in _walk(nodes) if isinstance(node, ast.Call)]
    owners = (call.func.value for call in calls if isinstance(call.func, ast.Attribute))
    given = (own for call in calls for own in (*call.args, *(keyword.value for keyword in call.keywords)))
    return frozenset(name for own in (*owners, *given) if (name := root(own)))


def _surely_named(test: ast.expr) -> Names:
    """The name that a condition such as `(d := f()) > 0` starts by assigning."""
    while isinstance(test, (ast.Compare, ast.BoolOp)):
        test = test.left if isinstance(test, ast.Compare) else test.values[0]
    return frozenset([test.target.id] if isinstance(test, ast.NamedExpr) else [])


class Liveness:
    """For the body of one function."""

    def __init__(self, body: Sequence[ast.stmt], at_exit: Names = frozenset()) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}
        # An inner function may read a name at any later time.
        self.always = at_exit | read_in(*(n for n in _walk(body) if isinstance(n, (ast.Lambda, ast.FunctionDef))))
        self._before(body, self.always, frozenset(), frozenset())

    def add(self, loop: ast.For, instead: list[ast.stmt]) -> None:
        """Of statements that are read in place of a loop, around its body."""
        self._before(instead, self.after[loop], frozenset(), frozenset())

    def _before(self, body: Sequence[ast.stmt], live: Names, at_break: Names, at_continue: Names) -> Names:
        for node in reversed(body):
            self.after[node] = live
            if isinstance(node, ast.If):
                branches = (self._before(branch, live, at_break, at_continue) for branch in (node.body, node.orelse))
                live = read_in(node.test) | frozenset().union(*branches) - _surely_named(node.test)
            elif isinstance(node, (ast.For, ast.While)):
                live = self._before_loop(node, live, self._before(node.orelse, live, at_break, at_continue))
            elif isinstance(node, (ast.Break, ast.Continue)):
                live = at_break if isinstance(node, ast.Break) else at_continue
            elif isinstance(node, (ast.Return, ast.Raise)):
                live = read_in(node)
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                live = live - bound_in(*(node.targets if isinstance(node, ast.Assign) else [node.target])) | read_in(
                    node
                )
            else:
                live = live | read_in(node) | (bound_in(node) if isinstance(node, ast.AugAssign) else frozenset())
            live |= self.always
        return live

    def _before_loop(self, node: ast.For | ast.While, after: Names, at_else: Names) -> Names:
        own = bound_in(node.target) if isinstance(node, ast.For) else frozenset()
        head = at_else | (read_in(node.test) if isinstance(node, ast.While) else frozenset())
        head |= self._before(node.body, frozenset(), after, frozenset()) - own | self.always
        self._before(node.body, head, after, head)
        self.at_head[node] = head
        return head | read_in(node.iter) if isinstance(node, ast.For) else head

"""Finds the syntax of a function."""

import ast
import linecache
import sys
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

from .._errors import CompileError, Place
from .liveness import Liveness, bound_in
from .patterns import MatchAsIf

_PACKAGE = __name__.partition(".")[0]


class File:
    """A source file, as it was when a function in it was decorated."""

    def __init__(self, name: str, text: str) -> None:
        self.name, self.text, self.lines = name, text, text.split("\n")

    @cached_property
    def functions(self) -> list[ast.FunctionDef | ast.Lambda]:
        try:
            # A notebook's cell may await at its top level, which parses, though it does not compile.
            tree = ast.parse(self.text, self.name)
        except SyntaxError:
            return []
        return [node for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.Lambda))]

    def place(self, node: Any) -> Place:
        text = self.lines[node.lineno - 1]
        # Python counts bytes.
        encoded = text.encode()
        start = len(encoded[: node.col_offset].decode(errors="ignore"))
        end = len(encoded[: node.end_col_offset].decode(errors="ignore") if node.end_lineno == node.lineno else text)
        return Place(self.name, node.lineno, start + 1, end - start, text)


_file = lru_cache(maxsize=64)(File)


def file_of(function: FunctionType) -> File:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if not lines and hasattr(linecache, "_getlines_from_code"):
        # Where the interpreter keeps what was typed at its prompt.
        lines = linecache._getlines_from_code(code)
    if not lines and code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        lines = [sys.orig_argv[-len(sys.argv)].removeprefix("-c")]
    return _file(code.co_filename, "".join(lines))


def is_ours(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == _PACKAGE


class Definition:
    """The statements of a function, and what is known of its names."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda, file: File | None) -> None:
        # Wavefit's own functions have no file: their errors belong to the line that calls them.
        self.node, self.file = node, file
        self.name = getattr(node, "name", "<lambda>")
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = MatchAsIf().visit(node).body
        self.liveness = Liveness(self.body)
        self.locals = bound_in(*self.body)
        every = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs, node.args.vararg, node.args.kwarg)
        self.parameters = {parameter.arg: parameter for parameter in every if parameter}


definition_at = lru_cache(maxsize=4096)(Definition)


def definition_of(function: FunctionType, file: File | None = None) -> Definition:
    file = file or getattr(function, "_wavefit_file", None) or file_of(function)
    return definition_at(_find(function.__code__, file), None if is_ours(function) else file)


@lru_cache(maxsize=4096)
def _find(code: CodeType, file: File) -> ast.FunctionDef | ast.Lambda:
    def is_it(node: Any) -> bool:
        first = min(own.lineno for own in (node, *getattr(node, "decorator_list", ())))
        names = tuple(parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args))
        own = (getattr(node, "name", "<lambda>"), first, names)
        return own == (code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount])

    found = list(filter(is_it, file.functions))
    if len(found) > 1 and hasattr(code, "co_positions"):
        starts = {(line, column) for line, _, column, _ in code.co_positions()}
        found = [node for node in found if starts & {_start(inner) for inner in ast.walk(node)}]
    if len(found) > 1:
        raise CompileError("the lambdas on this line cannot be told apart; give each a line of its own")
    if not found:
        raise CompileError(
            f"the source of `{code.co_name}` is not to be found in {code.co_filename}; define it with `def` in a file "
            "or a notebook, since Python keeps no source of what it reads from standard input or through `exec`"
        )
    return found[0]


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", -1), getattr(node, "col_offset", -1)

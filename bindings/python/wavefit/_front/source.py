"""Finds the syntax of a function, though its file may have been edited since it was loaded."""

import ast
import linecache
import os
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from .._errors import CompileError, Place
from .liveness import Liveness, bound_in, changed_in, passed_in
from .patterns import MatchAsIf

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "torch", "cupy", _PACKAGE}


class File:
    """A source file, as it was at some time. Unless it `is_original`, it may differ from what Python has compiled."""

    def __init__(self, name: str, text: str, is_original: bool) -> None:
        self.name, self.text, self.lines, self.is_original = name, text, text.split("\n"), is_original

    def place(self, node: Any) -> Place:
        text = self.lines[node.lineno - 1]
        # Python counts bytes.
        encoded = text.encode()
        start = len(encoded[: node.col_offset].decode(errors="ignore"))
        end = len(encoded[: node.end_col_offset].decode(errors="ignore") if node.end_lineno == node.lineno else text)
        return Place(self.name, node.lineno, start + 1, end - start, text)


_file = lru_cache(maxsize=64)(File)
# The versions of each file on disk that have been seen, the latest last.
_versions: defaultdict[str, dict[File, None]] = defaultdict(dict)


@lru_cache(maxsize=64)
def _functions(file: File, are_lambdas: bool) -> list[ast.FunctionDef | ast.Lambda]:
    try:
        # A notebook's cell may await at its top level, which parses, though it does not compile.
        nodes: list[ast.AST] = [ast.parse(file.text, file.name)]
    except SyntaxError:
        return []
    for node in nodes:
        # Most of a file is expressions, and no `def` is in one.
        nodes += (own for own in ast.iter_child_nodes(node) if are_lambdas or not isinstance(own, ast.expr))
    return [node for node in nodes if isinstance(node, (ast.FunctionDef, ast.Lambda))]


@lru_cache(maxsize=64)
def _compiled(file: File) -> set[CodeType]:
    def within(code: CodeType) -> Iterator[CodeType]:
        yield code
        yield from (inner for own in code.co_consts if isinstance(own, CodeType) for inner in within(own))

    try:
        # Python has given the file's warnings already.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return set(within(compile(file.text, file.name, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        return set()


def _start_of_process() -> float:
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    except OSError:
        return time.time()
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + (ticks + 1) / os.sysconf("SC_CLK_TCK")


_START = _start_of_process()


def file_of(function: FunctionType) -> File:
    """Its file as it is now."""
    code, name = function.__code__, function.__code__.co_filename
    linecache.checkcache(name)
    lines = linecache.getlines(name, function.__globals__)
    # What a notebook or an archive has supplied has no time.
    if lines and linecache.cache[name][1:2] != (None,) and os.path.exists(name):
        file = _file(name, "".join(lines), os.stat(name).st_ctime < _START)
        _versions[name][file] = None
        return file
    if not lines and hasattr(linecache, "_getlines_from_code"):
        # Where the interpreter keeps what was typed at its prompt.
        lines = linecache._getlines_from_code(code)
    if not lines and name == "<string>" and sys.argv[:1] == ["-c"]:
        lines = [sys.orig_argv[-len(sys.argv)].removeprefix("-c")]
    return _file(name, "".join(lines), True)


def source_of(function: FunctionType) -> File:
    """The version of its file that it was compiled from."""
    code, marked = function.__code__, getattr(function, "_wavefit_file", None)
    own = marked[1] if marked and marked[0] is code else file_of(function)
    # An import hook, such as pytest's, compiles other code than the text gives, so the file's time is asked first.
    if (own.is_original or is_ours(function)) and own.text:
        return own
    found = next((file for file in (own, *reversed(list(_versions[own.name]))) if code in _compiled(file)), None)
    if found is None and own.text:
        place = Place(own.name, code.co_firstlineno, 1, 0, "")
        raise CompileError(f"this file has changed since `{code.co_name}` was loaded; reload it, or start again", place)
    return found or own


def is_ours(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == _PACKAGE


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def is_users(function: FunctionType) -> bool:
    """Whether a function is read as a kernel is."""
    is_generated = function.__code__.co_filename == "<string>" and function.__name__ in ("__eq__", "__lt__", "__gt__")
    is_marked = hasattr(function, "_wavefit_file") or hasattr(function, "_wavefit_in_place")
    return is_marked or not (is_library(function.__module__) or is_generated)


class Definition:
    """The statements of a function, and what is known of its names."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda, file: File | None) -> None:
        # Wavefit's own functions have no file: their errors belong to the line that calls them.
        self.node, self.file = node, file
        self.name = getattr(node, "name", "<lambda>")
        if isinstance(node, ast.Lambda):
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.body = (MatchAsIf().visit(node) if file and "match" in file.text else node).body
        self.locals = bound_in(*self.body)
        every = (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs, node.args.vararg, node.args.kwarg)
        self.parameters = {parameter.arg: parameter for parameter in every if parameter}
        # The parameters whose objects it may change, for the caller to see.
        self.changed = (changed_in(*self.body) | passed_in(*self.body)) & self.parameters.keys() - self.locals
        self.liveness = Liveness(self.body, self.changed)


definition_at = lru_cache(maxsize=4096)(Definition)


def definition_of(function: FunctionType) -> Definition:
    file = source_of(function)
    return definition_at(_find(function.__code__, file), None if is_ours(function) else file)


@lru_cache(maxsize=4096)
def _find(code: CodeType, file: File) -> ast.FunctionDef | ast.Lambda:
    def is_it(node: Any) -> bool:
        first = min(own.lineno for own in (node, *getattr(node, "decorator_list", ())))
        names = tuple(parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args))
        own = (getattr(node, "name", "<lambda>"), first, names)
        return own == (code.co_name, code.co_firstlineno, code.co_varnames[: code.co_argcount])

    found = list(filter(is_it, _functions(file, code.co_name == "<lambda>")))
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

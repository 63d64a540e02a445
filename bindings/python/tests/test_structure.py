"""The package's layers, and what its public functions say of themselves."""

import ast
import graphlib
import importlib.util
import inspect
from pathlib import Path

import pytest

import wavefit as wf

PACKAGE = Path(wf.__file__).parent
# Each imports only from itself and from those before it. Files beside the folders are in the first.
LAYERS = ["_values", "_memory", "_front", "_host", "_library"]
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
    if path.stem != "__init__"
}


def imports_of(name):
    found = set()
    for node in ast.walk(FILES[name]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            found |= {source, *(f"{source}.{alias.name}" for alias in node.names)}
    return found & FILES.keys()


def test_imports_make_no_circle_and_follow_the_layers():
    graph = {name: imports_of(name) for name in FILES}
    graphlib.TopologicalSorter(graph).prepare()
    layer = {name: LAYERS.index(name.split(".")[1]) for name in FILES if name.count(".") == 2}
    assert not [(name, own) for name in layer for own in graph[name] if layer.get(own, 0) > layer[name]]


def test_no_function_imports():
    functions = [(name, own) for name in FILES for own in ast.walk(FILES[name]) if isinstance(own, ast.FunctionDef)]
    assert not [name for name, own in functions if {ast.Import, ast.ImportFrom} & set(map(type, ast.walk(own)))]


@pytest.mark.parametrize("name", [name for name in wf.__all__ if not isinstance(getattr(wf, name), (wf.DType, tuple))])
def test_it_has_a_docstring_and_a_signature(name):
    own = getattr(wf, name)
    assert own.__doc__
    if isinstance(own, type):
        methods = [(key, value) for key, value in vars(own).items() if key[0] != "_" and inspect.isfunction(value)]
        assert not [key for key, value in methods if not value.__doc__]
    else:
        kinds = [one.kind for one in inspect.signature(own).parameters.values()]
        assert kinds != [inspect.Parameter.VAR_POSITIONAL] and own.__doc__ != type(own).__doc__

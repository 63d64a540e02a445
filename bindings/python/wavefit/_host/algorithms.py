"""Reductions, scans, selection and sorting of whole arrays. None makes the host wait, so a graph can hold them."""

import functools
from typing import Any

from .. import _native
from .._dtypes import as_dtype, bool_, i64, u64
from .._errors import ArgumentError
from .._memory import recording
from .._memory.devices import Device
from .arrays import Array, empty, from_dlpack, placed
from .text import compile


@functools.cache
def _algorithms(device: Device) -> _native.Algorithms:
    return _native.Algorithms(device._native)


@functools.cache
def _numbering() -> Any:
    return compile("kernel number(x: mut [i64; n]) { parallel for i in 0..n { x[i] = i; } }", "argsort").number


def _run(name: str, *arguments: Any) -> None:
    device, *others = dict.fromkeys(own.device for own in arguments if isinstance(own, Array))
    if others:
        raise ArgumentError(f"these arrays are on {device.id} and on {others[0].id}; copy one with `wf.array`")
    if tape := recording.recorder.get():
        tape.algorithm(name, getattr(_algorithms(device), name), arguments)
    else:
        getattr(_algorithms(device), name)(device._current_stream(), *arguments)


def _input(values: Any) -> Array:
    """With one axis, on the current device unless it is on a GPU already."""
    own = placed(values)
    return own if own.ndim == 1 else (own if own._is_dense() else own.copy()).reshape(-1)


def _result(out: Any, like: Array, shape: Any, how: str, dtype: Any) -> Array:
    if out is not None:
        return from_dlpack(out)
    # As in NumPy, a sum of small integers is a large one.
    widened = like.dtype if how != "sum" or like.dtype.is_float else u64 if like.dtype.name[0] == "u" else i64
    return empty(shape, widened if dtype is None else as_dtype(dtype), like.device)


def reduce(values: Any, how: str = "sum", dtype: Any = None, out: Any = None) -> Array:
    """The `sum`, `min` or `max` of all the values, as an array of rank 0. The last two ignore NaNs."""
    x = _input(values)
    _run("reduce", how, x, result := _result(out, x, (), how, dtype))
    return result


def scan(values: Any, how: str = "sum", dtype: Any = None, out: Any = None, exclusive: bool = False) -> Array:
    """The running `sum`, `min` or `max`. With `exclusive`, each leaves its own value out. `out` may be `values`."""
    x = _input(values)
    _run("scan", how, x, result := _result(out, x, x.shape, how, dtype), exclusive)
    return result


def cumsum(values: Any, dtype: Any = None, out: Any = None) -> Array:
    """As `np.cumsum` with no axis."""
    return scan(values, "sum", dtype, out)


def compact(values: Any, flags: Any, out: Any = None) -> tuple[Array, Array]:
    """An array that starts with the values whose flags are set, in their order, and one of rank 0 with their number."""
    x, chosen = _input(values), _input(flags)
    result, count = _result(out, x, x.shape, "", None), empty((), i64, x.device)
    _run("select", x, chosen if chosen.dtype is bool_ else chosen.astype(bool_), result, count)
    return result, count


def sort_in_place(keys: Any, values: Any = None, descending: bool = False) -> None:
    """Sorts the keys, and moves each value with its key. Equal keys keep their order, and NaNs count as greatest."""
    _run("sort", from_dlpack(keys), None if values is None else from_dlpack(values), descending)


def _keys(values: Any) -> Array:
    if len(getattr(values, "shape", (0,))) != 1:
        raise ArgumentError(f"only an array of one axis can be sorted, and this has the shape {tuple(values.shape)}")
    return _input(values).copy()


def sort(values: Any, descending: bool = False) -> Array:
    """A sorted copy, as `np.sort` gives it."""
    sort_in_place(keys := _keys(values), None, descending)
    return keys


def argsort(values: Any, descending: bool = False) -> Array:
    """The indices that would sort it, as `np.argsort` gives them with `kind="stable"`."""
    keys = _keys(values)
    with keys._placed():
        _numbering()(order := empty(keys.shape, i64, keys.device))
    sort_in_place(keys, order, descending)
    return order

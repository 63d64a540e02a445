"""The functions that make fragments, and that move them to and from arrays."""

import functools
from collections.abc import Callable
from typing import Any

from .._dtypes import as_dtype, i64
from .._errors import CompileError
from .._values.fragment import Fragment, FragmentType, Shape, each, mapped, require_fragment
from .._values.matrix import Matrix
from .._values.scalar import coerce, common_type, convert, describe, is_integer, known
from .._values.trace import current
from .._values.views import View
from .cooperation import block_around


def _pair(value: Any, is_valid: Callable[[Any], bool], rule: str) -> tuple[Any, Any]:
    numbers = tuple(map(known, value)) if isinstance(value, (tuple, list, Matrix)) else ()
    if len(numbers) != 2 or not all(map(is_valid, numbers)):
        raise CompileError(rule)
    return numbers[0], numbers[1]


def _shape(value: Any) -> Shape:
    rule = "a fragment's shape must be two integers that are known when compiling"
    return _pair(value, lambda side: isinstance(side, int), rule)


def _window(array: Any, corner: Any) -> list[int]:
    """The array and the indices of a fragment's first element."""
    if not isinstance(array, View):
        raise CompileError(f"an array is needed here, not {describe(array)}")
    whole = array.storage.view().axes[-2:]
    if len(array.lengths) != 2 or any(own.length is None for own in array.axes[-2:]):
        raise CompileError(f"a fragment lies along the last two axes of `{array.storage.name}`; index all others")
    if not all(
        a is b for own, axis in zip(array.axes[-2:], whole, strict=True) for a, b in zip(own, axis, strict=True)
    ):
        raise CompileError("a fragment ends only at its array's edge, so it cannot lie in a slice; move its corner")
    indices = _pair(corner, is_integer, "a fragment's corner must be two integers: its first row and column")
    outer = (axis.start for axis in array.axes[:-2])
    return [array.storage.number, *(convert(index, i64).number for index in (*outer, *indices))]


def fragment_splat(value: Any, shape: Shape, dtype: Any = None) -> Fragment:
    """A fragment whose elements are all this number."""
    block_around("fragment_splat")
    own = common_type([value]) if dtype is None else as_dtype(dtype, current().default_float)
    return FragmentType(own, _shape(shape)).convert(coerce(value, own, "this fragment"))


def fragment_load(array: Any, corner: Any, shape: Shape) -> Fragment:
    """The elements of a matrix from a row and a column on, with zeros beyond its four edges."""
    block_around("fragment_load")
    window, own = _window(array, corner), FragmentType(array.dtype, _shape(shape))
    return own.make("fragment_load", *window, *own.sides())


def fragment_store(array: Any, corner: Any, fragment: Fragment) -> None:
    """Writes a fragment into a matrix from a row and a column on, and skips what is beyond its edges."""
    window = _window(array, corner)
    if require_fragment(fragment).dtype is not array.dtype:
        fragment = each(lambda element: coerce(element, array.dtype, f"`{array.storage.name}`"), fragment)
    array.part((0, 0)).note_write()
    current().emit("fragment_store", [*window, fragment.number])


def fragment_map(function: Callable[..., Any], first: Fragment, *others: Fragment) -> Fragment:
    """The fragment of `function(row, column, *elements)`. The function may read arrays, and has no other effect."""
    return mapped(functools.partial(current().call, function), [require_fragment(own) for own in (first, *others)])

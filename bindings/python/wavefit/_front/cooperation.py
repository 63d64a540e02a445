"""Local and shared arrays, and the operations of blocks and waves."""

from collections.abc import Callable
from typing import Any

from .._dtypes import DType, as_dtype, bool_, i64, is_scalar_type, u64
from .._errors import CompileError
from .._records import complex_part, fields_of, has_fields
from .._values.arithmetic import apply, number_type
from .._values.matrix import MatrixType, elementwise
from .._values.numbers import maximum
from .._values.records import Records
from .._values.scalar import Scalar, common_type, convert, is_integer, known, operate
from .._values.trace import current
from .._values.views import Storage
from .declarations import declare_array, valid_name


def block_around(name: str) -> tuple[Any, ...]:
    loop = current(f"`wf.{name}`").parallel
    if not (loop and loop.block):
        raise CompileError(f"`wf.{name}` needs a loop with a fixed block around it, as in `wf.parallel(n, block=256)`")
    return loop.block


def _array(space: str, shape: Any, element: Any) -> Any:
    if is_scalar_type(shape) or isinstance(shape, MatrixType) or has_fields(shape):
        shape, element = element, shape
    dims = tuple(map(known, shape if isinstance(shape, (tuple, list)) else (shape,)))
    if has_fields(element):
        part = complex_part(element, current().default_float)
        kinds = {"real": part, "imag": part} if part else fields_of(element)
        fields = {name: _array(space, dims, own) for name, own in kinds.items()}
        kind = complex if part else element if isinstance(element, type) else None
        return Records(current().naming or space, kind, fields, len(dims))
    trace, inner = current(), element.shape if isinstance(element, MatrixType) else ()
    is_outer = trace.parallel is None
    if not all(dim >= 0 if isinstance(dim, int) else is_outer and is_integer(dim) for dim in dims):
        where = "" if is_outer else " that are known when compiling"
        raise CompileError(f"this array's shape must be made of integers{where}, none below zero")
    dims = tuple(dim if isinstance(dim, int) else maximum(convert(dim, i64), 0) for dim in dims)
    dtype = as_dtype(element.dtype if inner else element, trace.default_float)
    storage = Storage(
        valid_name(trace.naming or space), dtype, dims + inner, "global" if is_outer else space, trace.number()
    )
    declare_array(storage, f"{space}_array")
    return storage.view(len(inner))


def local(shape: Any, dtype: Any = float) -> Any:
    """An array of zeros. In a parallel loop each iteration has its own, of constant shape. Outside one it may have
    any shape, and the loops share it."""
    current("`wf.local`")
    return _array("private", shape, dtype)


def shared(shape: Any, dtype: Any = float) -> Any:
    """An array of constant shape that the threads of a block share. It starts undefined."""
    block_around("shared")
    return _array("shared", shape, dtype)


def barrier() -> None:
    """Waits for the block, and orders memory within it."""
    block_around("barrier")
    current().emit("barrier")


def block_fence() -> None:
    """An acquire-release fence within the block."""
    current("`wf.block_fence`").emit("block_fence")


def device_fence() -> None:
    """An acquire-release fence across the device."""
    current("`wf.device_fence`").emit("device_fence")


def _position(name: str, axis: Any, bits: int) -> Any:
    axes, axis = len(block_around(name)), known(axis)
    if isinstance(axis, int) and not -axes <= axis < axes:
        raise CompileError(f"`block` has {axes} {'axis' if axes == 1 else 'axes'}, so there is no axis {axis}")
    operands = () if axis is None else (convert(axis % axes if isinstance(axis, int) else axis, i64).number,)
    return Scalar(current().define(name, operands), i64, bits)


def thread_id(axis: int = 0) -> Any:
    """The thread's place in its block, along one of the block's axes."""
    return _position("thread_id", axis, 10)


def block_id(axis: int = 0) -> Any:
    """The block's place in the range, along one of the block's axes."""
    return _position("block_id", axis, 63)


def wave_size() -> Any:
    """The lanes of a wave: 32 or 64. A `block` may follow from it."""
    return Scalar(current("`wf.wave_size`").define("wave_size"), i64, 7)


def lane_id() -> Any:
    """The thread's place in its wave."""
    return _position("lane_id", None, 6)


def _collective(name: str, doc: str, result: DType | None = None) -> Callable[[Any], Any]:
    """One with a type of its own takes a condition."""

    def one(number: Any) -> Any:
        return operate(name, result, convert(number, bool_)) if result else apply(name, number_type(number), number)

    def function(value: Any) -> Any:
        block_around(name)
        return elementwise(one, value)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


block_sum = _collective("block_sum", "The sum over the block.")
block_min = _collective("block_min", "The least in the block.")
block_max = _collective("block_max", "The greatest in the block.")
block_scan_add = _collective("block_scan_add", "The sum over the block's threads up to and with this one.")
wave_sum = _collective("wave_sum", "The sum over the wave.")
wave_min = _collective("wave_min", "The least in the wave.")
wave_max = _collective("wave_max", "The greatest in the wave.")
wave_ballot = _collective("wave_ballot", "A u64 with a bit for each lane in which the condition holds.", u64)
wave_any = _collective("wave_any", "Whether the condition holds in some lane.", bool_)
wave_all = _collective("wave_all", "Whether the condition holds in every lane.", bool_)


def wave_shuffle(value: Any, lane: Any) -> Any:
    """The `value` of another lane. The lane's number wraps."""
    block_around("wave_shuffle")

    def one(number: Any) -> Scalar:
        dtype = common_type([number])
        return operate("wave_shuffle", dtype, convert(number, dtype), convert(lane, common_type([lane])))

    return elementwise(one, value)

"""Arrays on a device."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from .._annotations import ArrayType
from .._dtypes import as_dtype, f32
from .._errors import ArgumentError
from .._memory import devices, dlpack, recording
from .._memory.devices import Device
from .._memory.layouts import element_shape, is_array
from .._memory.strided import Strided, row_major, span
from .._native import Buffer
from .._values.entrywise import Entrywise
from .._values.matrix import COMPONENTS, Matrix, MatrixType, Vector
from .._values.scalar import is_number
from . import elementwise

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Element = TypeVar("Element", default=Any)
    Rank = TypeVar("Rank", default=Any)

    class _Base(Strided, Generic[Element, Rank]): ...
else:
    Element = Rank = None

    class _Base(Strided):
        def __class_getitem__(cls, item: Any) -> Any:
            return cls if cls is _Base else ArrayType.subscripted(item)


Shape = int | Sequence[int]


def _in_place(function: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: self._update(function, other)


def _reduction(function: Any) -> Any:
    def method(self: "Array", axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False) -> Any:
        return self._reduced(function, axis, dtype, out, keepdims)

    method.__name__ = function.__name__
    method.__doc__ = (
        f"As `np.{function.__name__}`. Of all the elements it is a Python number, which waits for the device."
    )
    return method


class Array(_Base[Element, Rank], Entrywise):
    """An array on a device, or a view of one. `wf.array`, `wf.zeros` and `wf.from_dlpack` make them.

    As an annotation, `wf.Array[wf.f32, 2]` takes any library's array of that type and rank.
    """

    __module__ = "wavefit"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numpy().tolist()) if self.ndim == 1 else (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        text = np.array2string(self.numpy(), separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self.dtype}, device={self.device.id!r})"

    def numpy(self) -> Any:
        """A copy on the host, once the launches so far have ended. Floats that NumPy lacks come as f32."""
        return self.astype(f32).numpy() if self.dtype.numpy is None else self._read(self.dtype.numpy)

    def item(self) -> Any:
        """Its one element as a Python number, which waits for the device."""
        return self.numpy().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return len(self) > 0 if self.ndim else bool(self.item())

    def __reduce__(self) -> Any:
        bits = self.copy().view(f"u{8 * self.dtype.itemsize}") if self.dtype.numpy is None else self
        return _restored, (1, bits.numpy(), self.dtype.name, len(self._element_shape), self.device.id)

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, _: Any) -> "Array":
        return self.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            if not self.device._has_host_memory:
                raise ValueError(f"an array on {self.device.id} cannot become NumPy's without a copy")
            return np.asarray(np.from_dlpack(self), dtype)
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.identify(self.device)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        own = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != own:
            if dl_device[0] != 1 or copy is False:
                raise BufferError(f"this array is on {self.device.id}, and cannot be lent to another device")
            return array(self, device="cpu").__dlpack__(max_version=max_version)
        lent = self.copy() if copy else self
        capsule = lent._to_capsule(own, max_version is not None and max_version[0] >= 1)
        recording.note_read(lent)
        dlpack.make_ready(self.device, stream)
        return capsule

    def __getitem__(self, index: Any) -> Any:
        """A view, by NumPy's basic indexing; or one number, which waits for the device.

        An array of integers as the index gives a copy of those rows.
        """
        if is_array(index) and index.ndim:
            return self._gathered(placed(index, self.device))
        view, is_number = self._part(index)
        return view.numpy().item() if is_number else view

    def _gathered(self, places: "Array") -> "Array":
        if not (places.dtype.is_integer and self.ndim):
            raise IndexError("an array as an index must hold integers; `wf.compact` selects by truth values")
        shape, width = places.shape + self.shape[1:], math.prod(self.shape[1:])
        result = Array._new(shape, self.dtype, self.device, element_rank=min(len(self._element_shape), self.ndim - 1))
        source, flat = (own if own._is_dense() else own.copy() for own in (self, places))
        with self._placed():
            rows = Array(result.reshape(places.size, width)), Array(source.reshape(len(self), width))
            elementwise.gather(*rows, Array(flat.reshape(-1)))
        return result

    def __setitem__(self, index: Any, values: Any) -> None:
        self._part(index)[0].copy_from(values)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            values = [self[index] for index in self._components(name)]
            return values[0] if len(values) == 1 else Vector(values)

        def __setattr__(self, name: str, value: Any) -> None:
            # `a[i]` is a view that is soon gone, and an attribute that was set on it would go with it.
            if not (set(name) <= set(COMPONENTS) or self.shape == self._element_shape):
                return super().__setattr__(name, value)
            indices = self._components(name)
            for index, entry in zip(indices, np.broadcast_to(value, len(indices)), strict=True):
                self[index] = entry

    def _components(self, name: str) -> list[int]:
        if not (name and self.ndim == 1 and set(name) <= set(COMPONENTS[: len(self)])):
            raise AttributeError(f"an array of the shape {self.shape} has no `{name}`")
        return [COMPONENTS.index(letter) for letter in name]

    def transpose(self, *order: Any) -> "Array":
        """The view whose axis `i` is this one's axis `order[i]`. Without an order, the axes are reversed."""
        axes = [axis % self.ndim for axis in _lengths(order)] or range(self.ndim)[::-1]
        if sorted(axes) != list(range(self.ndim)):
            raise ArgumentError(f"{order} is no order of {self.ndim} axes")
        return self._viewed(0, [self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    @property
    def T(self) -> "Array":
        """The view with the axes reversed."""
        return self.transpose()

    def reshape(self, *shape: Any) -> "Array":
        """A view of another shape, of an array that is row-major without gaps."""
        lengths = np.broadcast_to(False, self.size).reshape(_lengths(shape)).shape
        if not self._is_dense():
            raise ArgumentError("only a row-major array without gaps can be reshaped; `.copy()` it first")
        return self._viewed(0, lengths, row_major(lengths))

    def copy(self) -> "Array":
        """A row-major copy on the same device."""
        return self.astype(self.dtype)

    def astype(self, dtype: Any) -> "Array":
        """A row-major copy of another type."""
        return array(self, dtype, self.device)

    def fill(self, value: float) -> None:
        """Sets every element."""
        self._compute(operator.pos, [np.array(value, self.dtype.numpy or float)[()]])

    def copy_from(self, values: Any) -> None:
        """Sets its elements from an array of any library or device, from nested lists, or from a number."""
        if not self.writable:
            raise ArgumentError("this array is read-only")
        if not isinstance(values, (np.ndarray, Array)) and hasattr(values, "__dlpack__"):
            values = from_dlpack(values)
        if isinstance(values, Array) and values.device is self.device and values.shape == self.shape:
            source = values.copy() if _overlap(self, values) else values
        else:
            try:
                host = np.array(np.broadcast_to(np.asarray(values), self.shape), self.dtype.numpy or float, order="C")
            except ValueError as error:
                raise ArgumentError(f"these values do not suit an array of the shape {self.shape}: {error}") from None
            is_direct = self.dtype.numpy and self._is_dense() and not recording.recorder.get()
            source = self if is_direct else empty(self.shape, host.dtype, self.device)
            self._wait()
            source._write(host)
        if source is self:
            return
        if source.dtype is self.dtype and (tape := recording.recorder.get()):
            tape.copy(source, self)
        elif source.dtype is self.dtype and source._is_dense() and self._is_dense():
            self._copy(self.device._current_stream(), source)
        else:
            self._compute(operator.pos, [source])

    def _compute(self, function: Callable[..., Any], operands: Sequence[Any]) -> None:
        """Sets each element to a function of the operands'. They are numbers, or arrays that broadcast to its shape."""
        shape = self.shape or (1,)
        arrays = [own._stretched(shape) if isinstance(own, Array) else own for own in operands]
        dtype = _type_among(operands) if any(map(is_number, operands)) else None
        with self._placed():
            elementwise.apply(function, dtype, self._stretched(shape), *arrays, *[None] * (3 - len(arrays)))

    def _stretched(self, shape: Sequence[int]) -> "Array":
        """As `np.broadcast_to`, and with numbers as its elements."""
        strides = [stride * (length > 1) for length, stride in zip(self.shape, self.strides, strict=True)]
        return Array(self._view(0, shape, [0] * (len(shape) - self.ndim) + strides))

    def _operands(self, given: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
        """As numbers and arrays on its device, with the shape that they have together."""

        def operand(own: Any) -> Any:
            if not isinstance(own, (Matrix, tuple, list)):
                return own if is_number(own) else placed(own, self.device)
            # Its numbers take the type that they meet, as single ones do.
            return array(own, _type_among([self, *np.asarray(own).ravel().tolist()]), self.device)

        operands = list(map(operand, given))
        arrays = [own for own in operands if isinstance(own, Array)]
        try:
            return operands, np.broadcast_shapes(*(own.shape for own in arrays))
        except ValueError:
            raise ArgumentError(
                f"the shapes {' and '.join(str(own.shape) for own in arrays)} do not broadcast"
            ) from None

    def _on_each_element(self, function: Callable[..., Any], *given: Any) -> "Array":
        operands, shape = self._operands(given)
        common = _type_among(operands)
        dtype = elementwise.result_type(
            function, tuple(own.dtype if isinstance(own, Array) else common for own in operands)
        )
        inner = max((element_shape(own) for own in operands), key=len)
        result = Array._new(
            shape, dtype, self.device, element_rank=len(inner) * (shape[len(shape) - len(inner) :] == inner)
        )
        result._compute(function, operands)
        return result

    def _entrywise(self, function: Callable[..., Any], *operands: Any) -> Any:
        is_known = all(is_number(own) or is_array(own) or isinstance(own, (Matrix, tuple, list)) for own in operands)
        return self._on_each_element(function, *operands) if is_known else NotImplemented

    def _update(self, function: Callable[[Any, Any], Any], given: Any) -> "Array":
        (_, other), shape = self._operands([self, given])
        dtypes = self.dtype, other.dtype if isinstance(other, Array) else _type_among([self, other])
        if shape != self.shape or (elementwise.result_type(function, dtypes).is_float and not self.dtype.is_float):
            raise ArgumentError(f"this result does not fit an array of {self.dtype} in the shape {self.shape}")
        is_entangled = isinstance(other, Array) and _overlap(self, other)
        self._compute(function, [self, other.copy() if is_entangled else other])
        return self

    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __itruediv__, __ifloordiv__, __imod__ = map(_in_place, (operator.truediv, operator.floordiv, operator.mod))
    __iand__, __ior__, __ixor__ = map(_in_place, (operator.and_, operator.or_, operator.xor))
    __ipow__, __ilshift__, __irshift__ = map(_in_place, (operator.pow, operator.lshift, operator.rshift))

    def __matmul__(self, given: Any) -> Any:
        a, b = Array(self), Array(placed(given, self.device))
        if not {a.ndim, b.ndim} <= {1, 2} or a.shape[-1] != b.shape[0]:
            raise ArgumentError(f"arrays of the shapes {a.shape} and {b.shape} have no matrix product")
        with self._placed():
            if a.ndim == b.ndim == 1:
                return elementwise.dot(a, b)
            shape = a.shape[:-1] + b.shape[1:]
            a, b = a if a.ndim == 2 else a[None], b if b.ndim == 2 else b[:, None]
            result = empty((len(a), b.shape[1]), elementwise.result_type(operator.mul, (a.dtype, b.dtype)), self.device)
            elementwise.multiply(result, a, b)
        return result.reshape(shape)

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other, self is other)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other, self is not other)

    __hash__ = object.__hash__

    def _compared(self, function: Callable[[Any, Any], Any], other: Any, as_objects: bool) -> Any:
        """As a condition, the result tells whether two arrays are one object, so that `in` finds one in a list."""
        if isinstance(other, Array) and other.device is not self.device:
            return NotImplemented
        try:
            result = self._entrywise(function, self, other)
        except ArgumentError:
            return NotImplemented
        return (_Equal if as_objects else _Unequal)(result) if result is not NotImplemented and result.ndim else result

    def _reduced(self, function: Any, axis: Any, dtype: Any, out: Any, keepdims: bool) -> Any:
        if out is not None:
            raise ArgumentError("a reduction of a device array takes no `out`; `wf.reduce` does")
        source = Array(self if dtype is None else self.astype(dtype))
        axes = np.arange(self.ndim) if axis is None else np.unique(np.arange(self.ndim)[np.atleast_1d(axis)])
        kept = [own for own in range(self.ndim) if own not in axes]
        if function in (np.min, np.max, np.argmin, np.argmax) and 0 in (self.shape[own] for own in axes):
            raise ArgumentError(f"`{function.__name__}` needs an array that is not empty")
        with self._placed():
            if not (kept or keepdims):
                return elementwise.reduce_all(function, source if source.ndim else source.reshape(1))
            wide = function(np.ones(1, source.dtype.numpy or np.float32)).dtype
            result = empty([self.shape[own] for own in kept] or 1, wide, self.device)
            ordered = source.transpose(*kept, *axes.tolist())
            elementwise.reduce_last_axes(function, result, ordered if kept else ordered[None])
        return result.reshape([1 if own in axes else n for own, n in enumerate(self.shape)]) if keepdims else result

    sum, prod, mean = map(_reduction, (np.sum, np.prod, np.mean))
    min, max, argmin, argmax = map(_reduction, (np.min, np.max, np.argmin, np.argmax))
    any, all = map(_reduction, (np.any, np.all))

    def _placed(self) -> Any:
        """Lets its own methods work under a `with` of another device."""
        return devices.Stream(self.device, self.device._current_stream(), None)


class _Equal(Array):
    def __bool__(self) -> bool:
        return True


class _Unequal(Array):
    def __bool__(self) -> bool:
        return False


def _restored(version: int, host: Any, dtype: str, element_rank: int, device: str) -> Array:
    """Pickles name this function. One from a GPU that this machine lacks opens on the current device."""
    if version != 1:
        raise ArgumentError(f"this pickle of an array has the version {version}, which needs a later Wavefit")
    is_here = device.startswith("emu") or device in (own.id for own in devices.devices())
    return Array(array(host, device=device if is_here else None).view(dtype), element_rank)


def _type_among(operands: Sequence[Any]) -> Any:
    return elementwise.type_among([own.dtype if isinstance(own, Array) else own for own in operands])


def placed(values: Any, device: Device | None = None) -> Array:
    """In place if it is Wavefit's or on a GPU, and else copied to a device."""
    is_placed = isinstance(values, Array) or getattr(values, "__dlpack_device__", lambda: (1,))()[0] != 1
    return from_dlpack(values) if is_placed else array(values, device=device)


def _lengths(given: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(map(operator.index, given[0] if len(given) == 1 and hasattr(given[0], "__len__") else given))


def _overlap(*pair: Array) -> bool:
    a, b = (
        span(own.address, own.shape, [s * own.dtype.itemsize for s in own.strides], own.dtype.itemsize) for own in pair
    )
    return a.start < b.stop and b.start < a.stop


def _allocate(shape: Shape, dtype: Any, device: str | Device | None, zeroed: bool) -> Array:
    inner = dtype.shape if isinstance(dtype, MatrixType) else ()
    lengths = _lengths((shape,)) + inner
    if not all(0 <= length < 2**63 for length in lengths):
        raise ArgumentError(f"an array needs lengths from 0 to below 2**63, not {lengths}")
    return Array._new(lengths, as_dtype(dtype.dtype if inner else dtype), devices.device(device), zeroed, len(inner))


def empty(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Array:
    return _allocate(shape, dtype, device, False)


def zeros(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Array:
    return _allocate(shape, dtype, device, True)


def array(values: Any, dtype: Any = None, device: str | Device | None = None) -> Array:
    inner = dtype.shape if isinstance(dtype, MatrixType) else _shape_of_elements(values)
    if not isinstance(values, Array):
        is_foreign = hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray)
        values = from_dlpack(values) if is_foreign else np.asarray(values)
    if inner and values.shape[-len(inner) :] != inner:
        raise ArgumentError(f"an array of {dtype} needs a shape that ends in {inner}, not {values.shape}")
    element = dtype.dtype if isinstance(dtype, MatrixType) else values.dtype if dtype is None else dtype
    result = empty(values.shape, element, device)
    result.copy_from(values)
    return Array(result, len(inner))


def _shape_of_elements(values: Any) -> tuple[int, ...]:
    while isinstance(values, (list, tuple)) and values:
        values = values[0]
    return values.shape if isinstance(values, Matrix) else element_shape(values)


def from_dlpack(tensor: Any) -> Array:
    """An array in the memory of another library's, on the device that it is on."""
    if isinstance(tensor, Array):
        return tensor
    if not hasattr(tensor, "__dlpack__"):
        raise ArgumentError(f"an object of type `{type(tensor).__name__}` does not offer DLPack")
    own = Buffer._borrow_host(devices.device("cpu")._native, tensor) if isinstance(tensor, np.ndarray) else None
    return Array(own or dlpack.take(tensor))


def from_address(
    address: int,
    shape: Shape,
    dtype: Any = f32,
    strides: Sequence[int] | None = None,
    device: str | Device | None = None,
    owner: Any = None,
    writable: bool = True,
) -> Array:
    """An array in memory of the device's that you have allocated. Nothing can check that it is there.

    The strides count elements, and are row-major by default. `owner` is kept alive while anything uses the memory.
    """
    lengths = _lengths((shape,))
    layout = lengths, row_major(lengths) if strides is None else strides
    return Array(
        Buffer._from_address(devices.device(device)._native, address, as_dtype(dtype).name, layout, writable, owner)
    )

"""Arrays on a device."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from .._annotations import ArrayType
from .._dtypes import DType, as_dtype, f32
from .._errors import ArgumentError
from .._front.matrix import COMPONENTS, Matrix, MatrixType, Vector
from .._native import Buffer
from . import devices, dlpack
from .devices import Device
from .layouts import element_shape

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Element = TypeVar("Element", default=Any)
    Rank = TypeVar("Rank", default=Any)

    class _Base(Buffer, Generic[Element, Rank]): ...
else:
    Element = Rank = None

    class _Base(Buffer):
        def __class_getitem__(cls, item: Any) -> Any:
            return cls if cls is _Base else ArrayType.subscripted(item)


Shape = int | Sequence[int]


class Array(_Base[Element, Rank]):
    """An array on a device, or a view of one. `wf.array`, `wf.zeros` and `wf.from_dlpack` make them.

    As an annotation, `wf.Array[wf.f32, 2]` takes any library's array of that type and rank.
    """

    __module__ = "wavefit"

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return as_dtype(self._type_name)

    @property
    def device(self) -> Device:
        """Where it is."""
        return devices.device(self._home.device_id)

    @property
    def ndim(self) -> int:
        """The number of its axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numpy().tolist()) if self.ndim == 1 else (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        text = np.array2string(self.numpy(), separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self.dtype}, device={self.device.id!r})"

    def numpy(self) -> Any:
        """A copy on the host, once the launches so far have ended. Floats that NumPy lacks come as f32."""
        if self.dtype.numpy is None:
            return self.astype(f32).numpy()
        self._wait()
        host = np.empty(self.shape, self.dtype.numpy)
        self._read_into(host)
        return host

    def _wait(self) -> None:
        if not self.device._has_host_memory:
            for event in self.device._events_so_far():
                event.synchronize()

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
        dlpack.make_ready(self.device, stream)
        return lent._to_capsule(own, max_version is not None and max_version[0] >= 1)

    def __getitem__(self, index: Any) -> Any:
        """A view, by NumPy's basic indexing; or one number, which waits for the device."""
        view, is_number = self._part(index)
        return view.numpy().item() if is_number else view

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

    def _viewed(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> "Array":
        """A view, whose elements are still vectors or matrices if it leaves their axes as they are."""
        rank = len(self._element_shape)
        keeps = (tuple(shape[-rank:]), tuple(strides[-rank:])) == (self.shape[-rank:], self.strides[-rank:])
        return Array(self._view(offset, shape, strides), rank * keeps)

    def _part(self, index: Any) -> tuple["Array", bool]:
        items = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(item is not None and item is not Ellipsis for item in items)
        place = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
        items[place : place + 1] = [slice(None)] * spare
        if spare < 0:
            raise IndexError(f"too many indices for an array of {self.ndim} axes")
        offset, shape, strides, axes = 0, [], [], zip(self.shape, self.strides, strict=True)
        for item in items:
            length, stride = (1, 0) if item is None else next(axes)
            if item is None or isinstance(item, slice):
                chosen = range(length)[item or slice(None)]
                offset += chosen.start * stride
                shape.append(len(chosen))
                strides.append(chosen.step * stride)
            elif isinstance(item, (int, np.integer)) and not isinstance(item, bool):
                if not -length <= item < length:
                    raise IndexError(f"index {item} is out of bounds for an axis of length {length}")
                offset += int(item) % length * stride
            else:
                raise IndexError("a device array takes integers, slices, `None` and `...` as indices")
        return self._viewed(offset, shape, strides), not shape and place == len(
            index if isinstance(index, tuple) else [index]
        )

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
        return self._viewed(0, lengths, _row_major(lengths))

    def view(self, dtype: Any) -> "Array":
        """Its bytes as another type, as in NumPy: the last axis must have no gaps, and changes its length."""
        return Array(self._reinterpret(as_dtype(dtype).name))

    def _is_dense(self) -> bool:
        steps = zip(self.shape, self.strides, _row_major(self.shape), strict=True)
        return self.size == 0 or all(length == 1 or own == dense for length, own, dense in steps)

    def copy(self) -> "Array":
        """A row-major copy on the same device."""
        return self.astype(self.dtype)

    def astype(self, dtype: Any) -> "Array":
        """A row-major copy of another type."""
        return array(self, dtype, self.device)

    def fill(self, value: float) -> None:
        """Sets every element."""
        from .copying import fill_kernel  # Kernels take arrays.

        with self._placed():
            fill_kernel(self, np.array(value, self.dtype.numpy or float)[()])

    def copy_from(self, values: Any) -> None:
        """Sets its elements from an array of any library or device, from nested lists, or from a number."""
        from .copying import copy_kernel  # Kernels take arrays.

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
            source = self if self.dtype.numpy and self._is_dense() else empty(self.shape, host.dtype, self.device)
            self._wait()
            source._write(host)
        if source is self:
            return
        if source.dtype is self.dtype and source._is_dense() and self._is_dense():
            self._copy(self.device._current_stream(), source)
        else:
            with self._placed():
                copy_kernel(self, source)

    def _placed(self) -> Any:
        """Lets its own methods work under a `with` of another device."""
        return devices.Stream(self.device, self.device._current_stream(), None)


def _lengths(given: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(map(operator.index, given[0] if len(given) == 1 and hasattr(given[0], "__len__") else given))


def _row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def span(address: int, shape: Sequence[int], byte_strides: Sequence[int], itemsize: int) -> range:
    """The addresses from an array's lowest byte to its highest."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, byte_strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(address + low, address + high + itemsize) if all(shape) else range(0)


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
    name = as_dtype(dtype.dtype if inner else dtype).name
    return Array(Buffer._allocate(devices.device(device)._native, name, lengths, zeroed), len(inner))


def empty(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Array:
    """An array with unspecified contents. A vector or matrix type as `dtype` adds its axes to the shape."""
    return _allocate(shape, dtype, device, False)


def zeros(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Array:
    """An array of zeros."""
    return _allocate(shape, dtype, device, True)


def full(shape: Shape, value: Any, dtype: Any = f32, device: str | Device | None = None) -> Array:
    """An array of one value."""
    result = empty(shape, dtype, device)
    result.copy_from(value)
    return result


def ones(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Array:
    """An array of ones."""
    return full(shape, 1, dtype, device)


def array(values: Any, dtype: Any = None, device: str | Device | None = None) -> Array:
    """A copy, on a device, of any library's array or of nested lists."""
    inner = dtype.shape if isinstance(dtype, MatrixType) else _shape_of_elements(values)
    if not isinstance(values, Array):
        is_foreign = hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray)
        values = from_dlpack(values) if is_foreign else np.asarray(values)
    if inner and values.shape[-len(inner) :] != inner:
        raise ArgumentError(f"an array of {dtype} needs a shape that ends in {inner}, not {values.shape}")
    element = dtype.dtype if isinstance(dtype, MatrixType) else values.dtype if dtype is None else dtype
    return Array(full(values.shape, values, element, device), len(inner))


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
    layout = lengths, _row_major(lengths) if strides is None else strides
    return Array(
        Buffer._from_address(devices.device(device)._native, address, as_dtype(dtype).name, layout, writable, owner)
    )

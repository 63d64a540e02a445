"""Arrays of structs and of complex numbers on a device, and the functions that make arrays of any type."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._dtypes import f32
from .._errors import ArgumentError
from .._memory.devices import Device
from .._memory.structs import Structs
from .._records import complex_part, fields_of, has_fields
from .._values.entrywise import Entrywise
from . import arrays, elementwise
from .arrays import Array, Shape
from .elements import element_at


class StructArray(Structs):
    """An array of dataclasses, of NumPy's records or of complex numbers, from `wf.zeros`, `wf.array` and their like.

    Each field is an `Array` of its own, as `particles.mass` or `particles["mass"]`, so a kernel moves only those it uses.
    """

    __module__ = "wavefit"

    def __init__(self, dtype: Any, fields: dict[str, Any], ndim: int) -> None:
        vars(self).update(dtype=dtype, _fields=fields, ndim=ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each axis."""
        return next(iter(self._fields.values())).shape[: self.ndim]

    @property
    def device(self) -> Device:
        """Where it is."""
        return next(iter(self._fields.values())).device

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"StructArray({self.numpy()}, dtype={getattr(self.dtype, '__name__', self.dtype)}, device={self.device.id!r})"

    def __reduce__(self) -> Any:
        return type(self), (self.dtype, self._fields, self.ndim)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_fields", ()):
            raise AttributeError(f"this array has no field `{name}`")
        return self._fields[name]

    def __setattr__(self, name: str, values: Any) -> None:
        getattr(self, name).copy_from(values)

    def __getitem__(self, index: Any) -> Any:
        """A field by its name, a view by NumPy's basic indexing, or one element, whose changes reach the array."""
        if isinstance(index, str):
            return self._fields[index]
        part = self._part(index)
        return part if part.ndim else element_at(part, self.dtype, part.numpy()[()])

    def __setitem__(self, index: Any, values: Any) -> None:
        (self._fields[index] if isinstance(index, str) else self._part(index)).copy_from(values)

    def _part(self, index: Any) -> "StructArray":
        items = index if isinstance(index, tuple) else (index,)
        if any(item is Ellipsis for item in items):
            raise IndexError("an array of structs takes no `...`")
        ndim = np.broadcast_to(0, self.shape)[(*items, ...)].ndim
        fields = {
            name: own._part(items) if isinstance(own, StructArray) else own[(*items, ...)]
            for name, own in self._fields.items()
        }
        return type(self)(self.dtype, fields, ndim)

    def numpy(self) -> Any:
        """A copy on the host, as NumPy's records with C's layout or as its complex numbers."""
        parts = {name: own.numpy() for name, own in self._fields.items()}
        if complex_part(self.dtype):
            host = np.empty(self.shape, self.dtype)
            host.real, host.imag = parts.values()
            return host
        host = np.zeros(
            self.shape, np.dtype([(name, own.dtype, own.shape[self.ndim :]) for name, own in parts.items()], True)
        )
        for name, own in parts.items():
            host[name] = own
        return host

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def copy_from(self, values: Any) -> None:
        """Sets its elements from one struct, from nested lists of them, or from an array with the same fields."""
        for name, own in self._fields.items():
            own.copy_from(_field(values, name, self.dtype))

    def copy(self) -> "StructArray":
        """A copy on the same device."""
        return type(self)(self.dtype, {name: own.copy() for name, own in self._fields.items()}, self.ndim)

    __copy__ = copy

    if TYPE_CHECKING:
        _fields: dict[str, Any]


class _ComplexArray(StructArray, Entrywise):
    """Pickles name this class."""

    __array_ufunc__ = None
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def _entrywise(self, function: Callable[..., Any], *given: Any) -> Any:
        samples = [own if isinstance(own, (int, float, complex)) else _sample(own) for own in given]
        if (dtype := np.asarray(function(*samples)).dtype).kind not in "fc":
            return NotImplemented
        operands = [self._operand(own) for own in given]
        shape = np.broadcast_shapes(*(own.shape for own in operands))
        result = empty(shape, dtype, self.device)
        to, *stretched = (_stretched(own, shape or (1,)) for own in (result, *operands))
        with self.real._placed():
            elementwise.apply_to_complex(function, to, tuple(stretched))
        return result

    def _operand(self, value: Any) -> Any:
        if isinstance(value, (int, float, complex)):
            value = np.array(value, self.dtype if isinstance(value, complex) else self.real.dtype.numpy)
        return value if isinstance(value, (Array, StructArray)) else array(value, device=self.device)

    def conj(self) -> Any:
        """The conjugates."""
        return self._entrywise(np.conj, self)

    def sum(self) -> complex:
        """The sum of all the elements, which waits for the device."""
        return complex(self.real.sum(), self.imag.sum())


def _sample(array: Any) -> Any:
    """For NumPy to give the type of a result. As in a kernel, an integer widens no float."""
    kind = np.dtype(getattr(array.dtype, "numpy", array.dtype) or np.float32)
    return np.ones(1, kind if kind.kind in "fc" else np.float32)


def _stretched(array: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(array, Array):
        return array._stretched(shape)
    return StructArray(array.dtype, {name: own._stretched(shape) for name, own in array._fields.items()}, len(shape))


def _field(values: Any, name: str, dtype: Any) -> Any:
    if isinstance(values, list):
        return [_field(own, name, dtype) for own in values]
    try:
        if isinstance(values, tuple):
            return values[list(fields_of(dtype)).index(name)]
        return (
            values[name]
            if isinstance(values, StructArray) or getattr(getattr(values, "dtype", None), "names", None)
            else getattr(values, name)
        )
    except (AttributeError, LookupError, ValueError):
        raise ArgumentError(f"these values have no field `{name}`") from None


def _made(make: Callable[..., Array], shape: Shape, dtype: Any, device: str | Device | None) -> Any:
    if not has_fields(dtype):
        return make(shape, dtype, device)
    fields = {name: _made(make, shape, own, device) for name, own in fields_of(dtype).items()}
    if not fields:
        raise ArgumentError(f"`{dtype}` has no fields")
    ndim = len(np.atleast_1d(shape))
    return _ComplexArray(np.dtype(dtype), fields, ndim) if complex_part(dtype) else StructArray(dtype, fields, ndim)


def empty(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Any:
    """An array with unspecified contents.

    A vector or matrix type as `dtype` adds its axes to the shape. A dataclass, a NumPy record type or a complex type
    gives a `StructArray`.
    """
    return _made(arrays.empty, shape, dtype, device)


def zeros(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Any:
    """An array of zeros."""
    return _made(arrays.zeros, shape, dtype, device)


def full(shape: Shape, value: Any, dtype: Any = f32, device: str | Device | None = None) -> Any:
    """An array of one value."""
    result = empty(shape, dtype, device)
    result.copy_from(value)
    return result


def ones(shape: Shape, dtype: Any = f32, device: str | Device | None = None) -> Any:
    """An array of ones."""
    return full(shape, 1, dtype, device)


def array(values: Any, dtype: Any = None, device: str | Device | None = None) -> Any:
    """A copy, on a device, of any library's array or of nested lists."""
    first, shape = values, list[int]()
    while isinstance(first, list) and first:
        first, shape = first[0], [*shape, len(first)]
    kind = dtype if dtype is not None else getattr(first, "dtype", type(first))
    if not has_fields(kind):
        return arrays.array(values, dtype, device)
    return full((*shape, *([0] if isinstance(first, list) else getattr(first, "shape", ()))), values, kind, device)

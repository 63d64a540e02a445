"""An element of an array of structs, on the host. It is a copy, but what is assigned to it goes to the array too."""

import functools
from typing import Any

import numpy as np

from .._records import fields_of, is_struct_type
from .._values.matrix import Matrix, MatrixType, Vector


def element_at(place: Any, kind: Any, host: Any) -> Any:
    """`place` is the view of just this element, and `host` what it holds."""
    if isinstance(kind, MatrixType):
        own = Matrix(host)
        return _made(type(own), place, {"shape": own.shape, "entries": own.entries})
    if not is_struct_type(kind):
        return host.item()
    if isinstance(kind, np.dtype):
        # NumPy's records cannot be made to pass a change on.
        frozen = np.array(host)
        frozen.flags.writeable = False
        return frozen[()]
    return _made(kind, place, {name: element_at(place[name], own, host[name]) for name, own in fields_of(kind).items()})


def _made(kind: type, place: Any, fields: dict[str, Any]) -> Any:
    """Pickles name this function. The constructor has run already, and might change the fields again."""
    element: Any = object.__new__(kind if place is None else _linked(kind))
    for name, value in (fields if place is None else {**fields, "_wavefit_place": place}).items():
        object.__setattr__(element, name, value)
    return element


@functools.cache
def _linked(kind: Any) -> Any:
    is_matrix = kind in (Matrix, Vector)
    names = ("shape", "entries") if is_matrix else tuple(fields_of(kind))

    def assign(self: Any, name: str, value: Any) -> None:
        kind.__setattr__(self, name, value)
        if name in names:
            place = self._wavefit_place
            place.copy_from(self) if is_matrix else place[name].copy_from(value)

    def unlinked(self: Any, _: int) -> Any:
        fields = {name: getattr(self, name) for name in names}
        return self.__reduce__() if is_matrix else (_made, (kind, None, fields))

    # With its own class as `__class__`, it is equal to a plain one with the same fields.
    members = {"__setattr__": assign, "__reduce_ex__": unlinked, "__class__": property(lambda _: kind)}
    return type(kind.__name__, (kind,), {**members, "__module__": kind.__module__})

"""The operators of whatever has entries that they act on one by one."""

import operator
from collections.abc import Callable
from typing import Any


def _forward(function: Callable[..., Any]) -> Any:
    return lambda self, *other: self._entrywise(function, self, *other)


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _forward(function), lambda self, other: self._entrywise(function, other, self)


def _invert(entry: Any) -> Any:
    return not entry if isinstance(entry, bool) else ~entry


class Entrywise:
    __slots__ = ()

    def _entrywise(self, function: Callable[..., Any], *operands: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __neg__, __abs__, __invert__ = _forward(operator.neg), _forward(abs), _forward(_invert)

    def __pos__(self) -> Any:
        return self

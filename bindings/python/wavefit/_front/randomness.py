"""Random numbers from Philox 4x32-10, of Salmon, Moraes, Dror and Shaw (SC 2011).

Each is a function of a seed and a counter, so there is no state, and every device gives the same.
"""

import math
from typing import Any

from .._dtypes import as_dtype, f32, f64, i64, u32, u64
from .._errors import CompileError
from .._values import functions
from .._values.scalar import convert, describe, is_integer
from .._values.trace import current

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(number: Any) -> tuple[Any, Any]:
    if not is_integer(number):
        raise CompileError(f"a seed or a counter must be an integer, not {describe(number)}")
    wide: Any = convert(number, u64)
    return convert(wide, u32), convert(wide >> 32, u32)


def random_bits(seed: Any, index: Any, draw: Any = 0) -> tuple[Any, Any, Any, Any]:
    """Four random u32. `seed` is the key, and `index` and `draw` are the halves of the counter."""
    current("a random number")
    key, (a, b), (c, d) = _halves(seed), _halves(index), _halves(draw)
    for _ in range(10):
        low_a, high_a = _halves(functions.cast(a, u64) * _MULTIPLIERS[0])
        low_c, high_c = _halves(functions.cast(c, u64) * _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a
        key = key[0] + _KEY_STEPS[0], key[1] + _KEY_STEPS[1]
    return a, b, c, d


def _joined(low: Any, high: Any) -> Any:
    return functions.cast(high, u64) << 32 | low


def _uniform_pair(seed: Any, index: Any, draw: Any, dtype: Any) -> tuple[Any, Any]:
    a, b, c, d = random_bits(seed, index, draw)
    kind = as_dtype(dtype, current().default_float)
    if kind is f64:
        return f64(_joined(a, b) >> 11) * 2.0**-53, f64(_joined(c, d) >> 11) * 2.0**-53
    if kind is not f32:
        raise CompileError(f"a random float is an f32 or an f64, not {kind}")
    return f32(b >> 8) * 2.0**-24, f32(d >> 8) * 2.0**-24


def random(seed: Any, index: Any, draw: Any = 0, dtype: Any = float) -> Any:
    """A float that is uniform in [0, 1). Give each iteration its own `index`, and each use in it its own `draw`."""
    return _uniform_pair(seed, index, draw, dtype)[0]


def random_normal(seed: Any, index: Any, draw: Any = 0, dtype: Any = float) -> Any:
    """A float from the standard normal distribution."""
    radius, turn = _uniform_pair(seed, index, draw, dtype)
    return functions.sqrt(-2 * functions.log(1 - radius)) * functions.cos(math.tau * turn)


def random_below(limit: Any, seed: Any, index: Any, draw: Any = 0) -> Any:
    """An i64 that is uniform in `range(limit)`, with a bias of at most `limit / 2**64`."""
    if not is_integer(limit):
        raise CompileError(f"the limit must be an integer, not {describe(limit)}")
    return convert(_joined(*random_bits(seed, index, draw)[:2]) % convert(limit, u64), i64)

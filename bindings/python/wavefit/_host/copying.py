"""The kernels behind the methods of arrays."""

from typing import Any

from .._front.functions import cast
from .._front.loops import parallel
from .kernels import kernel


@kernel
def fill_kernel(to: Any, value: Any) -> None:
    for index in parallel(to.shape):
        to[index] = value


@kernel
def copy_kernel(to: Any, source: Any) -> None:
    for index in parallel(to.shape):
        to[index] = cast(source[index], to.dtype)

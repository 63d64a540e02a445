"""What the reader of kernels needs to know of `wf.StructArray`."""

from typing import Any


class Structs:
    """An array with an array for each field, which a subscript with its name gives."""

    dtype: Any
    ndim: int

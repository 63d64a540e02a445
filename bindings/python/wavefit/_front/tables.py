"""Finds the small arrays that a kernel reads only at indices that are known when compiling, once its loops are unrolled."""

from collections.abc import Mapping, Sequence

from .._values.trace import Call

_ARITHMETIC = {"constant", "cast", "add", "sub", "mul", "div", "rem", "neg", "abs", "min", "max", "select", "not"}
_ARITHMETIC |= {"and", "or", "xor", "shl", "shr", "eq", "ne", "lt", "le", "gt", "ge", "for"}


def find_tables(body: Sequence[Call], candidates: Mapping[int, Sequence[int]]) -> set[int]:
    """`candidates` has the numbers of some arrays, each with those of its sizes."""
    tables = set(candidates)
    while tables:
        fixed, read, spoilt = {size for own in tables for size in candidates[own]}, set(), set()
        for name, _, results, operands, _ in body:
            if name == "load" and operands[0] in tables and fixed.issuperset(operands[1:]):
                fixed.update(results)
                read.add(operands[0])
            elif name in _ARITHMETIC and fixed.issuperset(operands):
                fixed.update(results)
            else:
                spoilt.update(tables.intersection(operands))
        if read - spoilt == tables:
            break
        tables = read - spoilt
    return tables

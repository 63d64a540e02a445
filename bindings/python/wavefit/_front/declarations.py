"""The parameters of the IR's kernel: those of the arguments, and after them those that guards lead to."""

import re
from typing import Any

from .._dtypes import DType, i64
from .._values.scalar import Scalar, constant
from .._values.trace import Block, Call, current
from .._values.views import SIZE_BITS, Choice, Storage
from .guards import Guard, Matcher
from .tables import find_tables

_RESERVED = {"as", "false", "inf", "let", "nan", "true"}


class Declarations:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        # Each with its name, and its guard unless it is an argument.
        self._parameters: list[tuple[str, Scalar | Storage, Guard | None]] = []
        self._sizes: dict[str, Scalar] = {}
        # The sizes that must have a length, by their numbers.
        self._required: dict[int, int] = {}
        # The fields of structs, which are passed only if they are used.
        self.optional: set[Storage] = set()
        self.choices: list[Choice] = []
        # What `declare` has kept, and of that what guards lead to, with how it is passed.
        self.declared: list[Scalar | Storage] = []
        self.passed: list[tuple[Guard, Matcher]] = []

    def name(self, wanted: str) -> str:
        """A name that the kernel language allows, and that no other parameter has."""
        name = valid_name(wanted)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add_scalar(self, name: str, dtype: DType, guard: Guard | None = None) -> Scalar:
        value = Scalar(current().input_number(), dtype)
        self._parameters.append((self.name(name), value, guard))
        return value

    def add_array(
        self, name: str, dtype: DType, dims: tuple[int | str | None, ...], guard: Guard | None = None
    ) -> Storage:
        name = self.name(name)
        lengths = (
            dim if isinstance(dim, int) else self._size(dim or f" {name}_{axis}") for axis, dim in enumerate(dims)
        )
        storage = Storage(name, dtype, tuple(lengths), "global", current().input_number())
        self._parameters.append((name, storage, guard))
        return storage

    def _size(self, key: str) -> Scalar:
        if key not in self._sizes:
            self._sizes[key] = Scalar(current().input_number(), i64, SIZE_BITS)
        return self._sizes[key]

    def arrays(self) -> list[Storage]:
        return [own for _, own, _ in self._parameters if isinstance(own, Storage)]

    def named_arrays(self) -> list[Storage]:
        """Those that are no arguments themselves, less the fields that have turned out to be unused."""
        named = (own for _, own, guard in self._parameters if guard and isinstance(own, Storage))
        return [own for own in named if own not in self.optional or any(own is kept for kept in self.declared)]

    def _table_of(self, storage: Storage) -> Any:
        """Its NumPy array, if that is small enough to be built in."""
        raise NotImplementedError

    def _builds_in(self, storage: Storage) -> bool:
        """Whether it is to be a table. If so, the code is used only while it stays the same."""
        raise NotImplementedError

    def _tables(self, body: list[Call]) -> dict[Storage, Any]:
        hidden = (
            own for _, own, guard in self._parameters if guard and isinstance(own, Storage) and not own.is_written
        )
        small = {own: array for own in hidden if (array := self._table_of(own)) is not None}
        found = find_tables(body, {own.number: _sizes_of(own) for own in small})
        tables = {own: array for own, array in small.items() if own.number in found and self._builds_in(own)}
        for own, array in tables.items():
            self._required.update(zip(_sizes_of(own), array.shape, strict=False))
        return tables

    def _keep(self, body: list[Call], tables: dict[Storage, Any]) -> list[tuple[str, Scalar | Storage, Guard | None]]:
        """All but the fields that are not used. One of those stays if only it gives a length that is."""
        used = {number for call in body for number in call[3]} if self.optional else set()
        unused = [own for own in self.arrays() if own in self.optional and own.number not in used]
        given = {size for own in self.arrays() if own not in unused for size in _sizes_of(own)}
        for own in list(unused):
            if used.intersection(_sizes_of(own)) - given:
                unused.remove(own)
                given.update(_sizes_of(own))
        self._sizes = {key: size for key, size in self._sizes.items() if size.number in given}
        gone = {id(own) for own in (*unused, *tables)}
        return sorted((row for row in self._parameters if id(row[1]) not in gone), key=lambda row: row[2] is not None)

    def declare(self, body: list[Call]) -> Block:
        """The calls that declare it all."""
        # A variable of the IR takes only writable arrays, if its first is one.
        while any(_spread_writes(choice.sources) for choice in self.choices):
            pass
        trace, tables = current(), self._tables(body)
        kept = self._keep(body, tables)
        with trace.into([]) as block:
            for key, size in self._sizes.items():
                if size.number not in self._required:
                    trace.emit("size", (), (size.number,), self.name(key.strip()))
            for number, length in self._required.items():
                trace.emit("constant", (), (number,), ("i64", length))
            for name, own, guard in kept:
                if isinstance(own, Scalar):
                    trace.emit("parameter", (), (own.number,), (name, own.dtype.name))
                    matcher: Matcher = "number", own.dtype.name, None
                else:
                    declare_array(own, "mut_array_parameter" if own.is_written else "array_parameter")
                    matcher = "array", own.dtype.name, (len(own.dims), None)
                self.declared.append(own)
                self.passed += [(guard, matcher)] if guard else []
            for own, array in tables.items():
                numbers = [
                    *(constant(n, i64) for n in array.shape),
                    *(constant(n, own.dtype) for n in array.ravel().tolist()),
                ]
                trace.emit("table", [n.number for n in numbers], (own.number,), (own.name, own.dtype.name, array.ndim))
        return block


def _sizes_of(storage: Storage) -> list[int]:
    return [dim.number for dim in storage.dims if isinstance(dim, Scalar)]


def _spread_writes(arrays: tuple[Storage, ...]) -> bool:
    """Whether some were written and some were not."""
    differ = len({own.is_written for own in arrays}) > 1
    for own in arrays:
        own.is_written |= differ
    return differ


def declare_array(storage: Storage, how: str) -> None:
    dims = [(dim if isinstance(dim, Scalar) else constant(dim, i64)).number for dim in storage.dims]
    current().emit(how, dims, (storage.number,), (storage.name, storage.dtype.name))


def valid_name(wanted: str) -> str:
    """A name of the kernel language that every target's assembler takes too."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):x}" if found[0].isalpha() else "_", wanted)
    return f"{name}_" if name in _RESERVED else f"_{name}" if not name or name[0].isdigit() else name

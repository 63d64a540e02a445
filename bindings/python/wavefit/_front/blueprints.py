"""A kernel as the calls that build it."""

from typing import NamedTuple

from .. import _native
from .._values.trace import IS_TWIN, Call


class Blueprint(NamedTuple):
    name: str
    # The text of each file that a place names.
    files: dict[str, str]
    calls: list[Call]

    def has_twin(self) -> bool:
        """Whether a gradient needs another kernel in its place."""
        return any(call[0] == IS_TWIN for call in self.calls)

    def build(self, is_twin: bool = False) -> _native.Module:
        calls = [("constant", *own[1:4], ("bool", is_twin)) if own[0] == IS_TWIN else own for own in self.calls]
        return _native.replay(self.name, self.files, calls)

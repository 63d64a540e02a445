"""Code and figures that read well in a terminal and in a notebook."""

import html
from typing import Any

_HEADINGS = {
    "sgprs": "SGPRs",
    "user_sgprs": "user",
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "lds_bytes": "LDS",
    "scratch_bytes": "scratch",
    "kernarg_bytes": "kernarg",
    "waves_per_simd": "waves/SIMD",
}
_TEXT_COLUMNS = 2


class Listing(str):
    """Text that shows as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


class Resources(list[dict[str, Any]]):
    """A dict for each task of a kernel, with the figures that its target has. It shows as a table."""

    def _cells(self) -> list[list[str]]:
        keys = list(dict.fromkeys(key for row in self for key in row))
        return [[_HEADINGS.get(key, key) for key in keys], *([_cell(row.get(key)) for key in keys] for row in self)]

    def __repr__(self) -> str:
        if not self:
            return "There is no task to launch."
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = ["<"] * _TEXT_COLUMNS + [">"] * (len(widths) - _TEXT_COLUMNS)
        return "\n".join("  ".join(map("{:{}{}}".format, row, sides, widths)) for row in rows)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head, *rows = self._cells()
        return f"<table>{line('th', head)}{''.join(line('td', row) for row in rows)}</table>"


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        while len(value) > 1 and value[-1] == 1:
            value = value[:-1]
        return "x".join(map(str, value))
    return "-" if value is None else str(value)

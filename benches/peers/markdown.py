"""Markdown tables that also line up in a terminal, and the marked places of a page that hold them."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    """The first `text_columns` are set to the left, and the others to the right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width if place < text_columns else "-" * (width - 1) + ":" for place, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            c.ljust(widths[place]) if place < text_columns else c.rjust(widths[place]) for place, c in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def bullets(items: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(item, 120, initial_indent="- ", subsequent_indent="  ") for item in items)


def fill(page: Path, sections: dict[str, str]) -> None:
    """Puts each section between the page's `<!-- NAME -->` and `<!-- /NAME -->`."""
    text = page.read_text()
    for name, section in sections.items():
        found = re.search(f"<!-- {name} -->\n(.*)<!-- /{name} -->", text, flags=re.DOTALL)
        if not found:
            raise ValueError(f"{page} has no place for {name}")
        text = f"{text[: found.start(1)]}\n{section}\n\n{text[found.end(1) :]}"
    page.write_text(text)

"""Finishes what a kernel prints. The device knows no formats, so a line carries them between control characters."""

import re
import sys
import warnings

_HOLE = re.compile("\x02(.)([^\x03]*)\x03([^\x04]*)\x04")
_NO_NEWLINE = "\x17"


def hole(kind: type, spec: str) -> str:
    """The builder's template for one number."""
    return f"\x02{kind.__name__[0]}{spec}\x03{{}}\x04" if spec or kind is bool else "{}"


def ending(end: str) -> str:
    return end[:-1] if end.endswith("\n") else end + _NO_NEWLINE


def formatted(line: str) -> str:
    def fill(found: re.Match[str]) -> str:
        kind, spec, text = found.groups()
        return format(text == "true" if kind == "b" else int(text) if kind == "i" else float(text), spec)

    return _HOLE.sub(fill, line)


def show(lines: list[str], dropped: int) -> None:
    """Called by the native module after a launch."""
    text = "".join(line[:-1] if line.endswith(_NO_NEWLINE) else line + "\n" for line in map(formatted, lines))
    print(text, end="", file=sys.stdout)
    if dropped:
        warnings.warn(f"the print buffer was full, and {dropped} prints were dropped", RuntimeWarning, stacklevel=2)

#!/usr/bin/env python3
"""Holds the public Rust interface to the last release: all that `released.txt` lists must still be there.

It reads rustdoc's pages, which unlike its JSON show what `wavefit` re-exports from the internal crates.
"""

import argparse
import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

RELEASED = Path(__file__).with_name("released.txt")


def plain(markup: str) -> str:
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <div"))).split())
    # A parameter's name is no part of the interface.
    text = re.sub(r"(?<=[(,]) ?(mut )?\w+: ", "", text) if "fn " in text else text
    return re.sub(r",? ?\)", ")", text.replace("( ", "(")).removesuffix(" ⓘ")


def members(page: str) -> Iterator[str]:
    page = page.split('id="blanket-implementations"')[0]
    own, _, traits = re.split(r'(id="(?:trait-implementations|synthetic-implementations|implementors)"|$)', page, maxsplit=1)
    yield from map(plain, re.findall(r'<h[34] class="code-header">(.*?)</h[34]>', own, re.DOTALL))
    yield from map(plain, re.findall(r'class="structfield section-header">.*?<code>(.*?)</code>', own, re.DOTALL))
    traits, _, automatic = traits.partition('id="synthetic-implementations"')
    for header in map(plain, re.findall(r'<h3 class="code-header">(.*?)</h3>', traits + automatic, re.DOTALL)):
        trait = re.match(r"impl(?:<.*?>)? (!?\w+)", header)
        if trait and not trait[1].startswith("!") and trait[1] not in ("Freeze", "UnsafeUnpin", "StructuralPartialEq"):
            yield header


def closed_form(page: str) -> Iterator[str]:
    """What users may match or implement whole, so that an addition breaks them too."""
    found = re.search(r'<pre class="rust item-decl">(.*?)</pre>', page, re.DOTALL)
    declaration = plain(re.sub(r"<summary.*?</summary>", "", found[1])) if found else ""
    if declaration.startswith("pub trait"):
        yield "requires " + " ".join(re.findall(r'id="tymethod\.(\w+)"', page))
    elif declaration and "non_exhaustive]pub" not in declaration.replace("] ", "]") and "private fields" not in declaration:
        yield declaration


def interface(folder: Path) -> set[str]:
    lines = set()
    for path in folder.glob("*.*.html"):
        page = path.read_text()
        if 'http-equiv="refresh"' not in page:
            lines |= {path.stem, *(f"{path.stem}: {line}" for line in (*members(page), *closed_form(page)))}
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", type=Path, help="such as target/doc/wavefit")
    parser.add_argument("--release", action="store_true", help="write the list anew, for a release")
    arguments = parser.parse_args()
    now = interface(arguments.pages)
    if arguments.release:
        RELEASED.write_text("".join(f"{line}\n" for line in sorted(now)))
    lost = [line for line in RELEASED.read_text().splitlines() if line not in now]
    for line in lost:
        print(f"released, but now gone or changed: {line}", file=sys.stderr)
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())

"""Changes to a text, as plain data."""

from collections.abc import Iterable
from typing import NamedTuple


class Unfixable(Exception):
    """Why a finding is not fixed."""


class Point(NamedTuple):
    """Lines count from 1, and characters from 0. The line's ending counts as one character."""

    line: int
    column: int


class Edit(NamedTuple):
    start: Point
    end: Point
    text: str


class Patch(NamedTuple):
    """One way to fix a finding. `name` is what it binds, which no other patch in its scope may."""

    description: str
    edits: list[Edit]
    name: str = ""


def insertion(point: Point, text: str) -> Edit:
    return Edit(point, point, text)


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Insertions at one point keep the order in which they were made, so an outer loop's come first."""
    return sorted(edits, key=lambda edit: (edit.start, edit.end))


def spliced(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Replace spans of a text, which are given in order."""
    pieces: list[str] = []
    done = 0
    for start, end, new in replacements:
        if start < done:
            raise Unfixable("its edit overlaps that of another fix")
        pieces += (text[done:start], new)
        done = end
    return "".join([*pieces, text[done:]])


def moved(line: int, edits: Iterable[Edit], lines: list[str]) -> int:
    """Return where one of `lines` starts after the edits."""
    return line + sum(
        text.count("\n") - (end.line - start.line) - (end.column > len(lines[end.line - 1]))
        for start, end, text in edits
        if end <= (line, 0)
    )

"""Where the source of each cell is in a notebook's JSON. The `json` module gives values, and no positions."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.api.fixing.edits import Unfixable

_BETWEEN = re.compile(r"[\s,:]*")
_CHARACTER = re.compile(r"(?i:\\ud[89ab]..\\ud[c-f]..)|\\u....|\\.|.", re.DOTALL)
_read = json.JSONDecoder().raw_decode


class CellSource(NamedTuple):
    text: str
    offsets: list[int]  # In the JSON: of each character, and then of the end.
    separator: str  # What ends one line's string and opens the next, where the source is a list.


def cell_sources(notebook: str) -> list[CellSource]:
    """Return the source of every cell of a valid notebook."""
    cells = _members(notebook, notebook.index("{")).get("cells")
    if cells is None or notebook[cells] != "[":
        raise Unfixable("the notebook is in format 3: save it again with a current Jupyter")
    return [_source(notebook, cell) for cell, _ in _items(notebook, cells)]


def _source(notebook: str, cell: int) -> CellSource:
    members = _members(notebook, cell) if notebook[cell] == "{" else {}
    start = members.get("source", members.get("input"))
    strings, separator = [], ""
    if start is not None and notebook[start] == '"':
        strings = [(start, _read(notebook, start)[1])]
    elif start is not None and notebook[start] == "[":
        strings = [span for span in _items(notebook, start) if notebook[span[0]] == '"']
        if len(strings) > 1:
            separator = notebook[strings[0][1] - 1 : strings[1][0] + 1]
    offsets = [found.start() for first, end in strings for found in _CHARACTER.finditer(notebook, first + 1, end - 1)]
    text = "".join(_read(notebook, first)[0] for first, _ in strings)
    return CellSource(text, [*offsets, strings[-1][1] - 1] if strings else [], separator)


def _items(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each item of the array at `start`, or of each key and each value of the object."""
    end = start + 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end()] not in "]}":
        end = _read(text, gap.end())[1]
        yield gap.end(), end


def _members(text: str, start: int) -> dict[str, int]:
    starts = [first for first, _ in _items(text, start)]
    return {_read(text, key)[0]: value for key, value in zip(starts[::2], starts[1::2], strict=True)}

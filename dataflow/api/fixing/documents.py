"""A file as it is on disk, and the bytes that edits to its code would leave."""

import io
import json
import os
import re
import tokenize
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from dataflow.analysis.report import Finding
from dataflow.api.fixing.cells import CellSource, cell_sources
from dataflow.api.fixing.edits import Edit, Point, Unfixable, in_order, spliced
from dataflow.errors import SourceError
from dataflow.source.notebooks import Notebook
from dataflow.syntax import files
from dataflow.syntax.modules import Module
from dataflow.syntax.writing import write_whole

_LINE_ENDING = re.compile(r"\r\n|\r|\n")
_CHANGED = "the file changed while it was being checked"


class Replacement(NamedTuple):
    """A span of `Document.raw`, and what is to be there."""

    start: int
    end: int
    text: str


class _Line(NamedTuple):
    offsets: Sequence[int]  # In `raw`: of each character, of the line's ending, and of the next line if there is one.
    ending: str  # As `raw` would have it for a new line here.


class Document:
    """A source file. `lines` are its code as the checker reads it, and `raw` is its text with nothing taken out."""

    def __init__(self, module: Module) -> None:
        self.path = module.path
        self.data = module.read()
        self.text = module.text
        self.lines = module.lines
        if module.has_changed:
            raise Unfixable(_CHANGED)
        self._module = module
        self._encoding = self._read_encoding()
        self.raw = self.data.decode(self._encoding, "surrogatepass")
        if self._encoded(self.raw) != self.data:
            raise Unfixable(f"saving the file as {self._encoding} again would change other bytes: save it as UTF-8")

    def line_of(self, finding: Finding) -> int:
        """Return the line of `lines` that a reported finding is at."""
        return finding.line

    def place_of(self, line: int) -> tuple[int | None, int]:
        """Return the cell that one of `lines` is in, and the first line of that cell."""
        return None, 1

    def replacements(self, edits: Iterable[Edit]) -> list[Replacement]:
        return [self._replacement(edit) for edit in in_order(edits)]

    def position(self, offset: int) -> Point:
        """Return the line and column of an offset in `raw`."""
        lines = _LINE_ENDING.split(self.raw[:offset])
        return Point(len(lines), len(lines[-1]))

    def edited(self, edits: Iterable[Edit]) -> bytes:
        return self._encoded(spliced(self.raw, self.replacements(edits)))

    def edited_text(self, edits: Iterable[Edit]) -> str:
        """Return the code that the checker should read in the edited file."""
        starts = [0, 0, *accumulate(len(line) + 1 for line in self.lines)]
        spans = ((starts[a.line] + a.column, starts[b.line] + b.column, text) for a, b, text in in_order(edits))
        return spliced(self.text, spans)

    def write(self, edits: Iterable[Edit]) -> None:
        try:
            if files.read_bytes(self.path, self._module.max_bytes) != self.data:
                raise Unfixable(_CHANGED)
            if not os.access(self.path, os.W_OK):
                raise Unfixable("the file is read-only")
            write_whole(Path(self.path), self.edited(edits))
        except SourceError as error:
            raise Unfixable(f"the file {error}") from None
        except OSError as error:
            raise Unfixable(f"the file cannot be written: {(error.strerror or str(error)).lower()}") from None

    def _replacement(self, edit: Edit) -> Replacement:
        first, last = self._line(edit.start.line), self._line(edit.end.line)
        if edit.end.column < len(last.offsets):
            text = first.ending.join(map(self._escaped, edit.text.split("\n")))
            return Replacement(first.offsets[edit.start.column], last.offsets[edit.end.column], text)
        # A last line has no ending to be deleted with, so it takes that of the line before.
        return Replacement(self._line(edit.start.line - 1).offsets[-2], last.offsets[-1], "")

    def _read_encoding(self) -> str:
        return tokenize.detect_encoding(io.BytesIO(b"\n".join(self.data.splitlines()[:2])).readline)[0]

    def _encoded(self, raw: str) -> bytes:
        return raw.encode(self._encoding, "surrogatepass")

    def _escaped(self, code: str) -> str:
        return code

    def _line(self, number: int) -> _Line:
        return self._layout[number - 1]

    @cached_property
    def _layout(self) -> list[_Line]:
        return _lines(self.raw, range(len(self.raw) + 1))


class NotebookDocument(Document):
    """Edits go into the JSON strings that hold a cell's source, so nothing else of the notebook is written anew."""

    _module: Notebook

    def line_of(self, finding: Finding) -> int:
        return self._starts.get(finding.cell or 0, 0) + finding.line - 1

    def place_of(self, line: int) -> tuple[int | None, int]:
        cell = self._module.locate(line).cell
        return cell, self._starts[cell]

    def _read_encoding(self) -> str:
        return json.detect_encoding(self.data)

    def _escaped(self, code: str) -> str:
        return json.dumps(code, ensure_ascii=self.raw.isascii())[1:-1]

    def _line(self, number: int) -> _Line:
        cell, within = self._module.locate(number)
        source = self._sources[cell - 1]
        if _LINE_ENDING.split(source.text)[within - 1] != self.lines[number - 1]:
            raise Unfixable("its cell has IPython's own syntax or an indent of its own where the edit would go")
        offsets, ending = _lines(source.text, source.offsets)[within - 1]
        return _Line(offsets, self._escaped(ending) + source.separator)

    @cached_property
    def _sources(self) -> list[CellSource]:
        return cell_sources(self.raw)

    @cached_property
    def _starts(self) -> dict[int, int]:
        places = {number: self._module.locate(number) for number in range(1, len(self.lines))}
        return {cell: number for number, (cell, within) in places.items() if within == 1}


def open_document(module: Module) -> Document:
    return (NotebookDocument if isinstance(module, Notebook) else Document)(module)


def _lines(text: str, offsets: Sequence[int]) -> list[_Line]:
    """Split a text whose characters, and then its end, are at these offsets."""
    found, start, ending = [], 0, "\n"
    for match in _LINE_ENDING.finditer(text):
        ending = match[0]
        found.append(_Line([*offsets[start : match.start() + 1], offsets[match.end()]], ending))
        start = match.end()
    return [*found, _Line(offsets[start:], ending)]

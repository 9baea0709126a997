"""A Jupyter notebook as a module: its code cells one after another, with IPython's own syntax taken out."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from functools import cached_property
from typing import Any, NamedTuple

from dataflow.errors import SourceError
from dataflow.syntax import files
from dataflow.syntax.modules import Module, Project

# Outputs, such as images, make up most of a large notebook; its code has the limit of any source file.
MAX_BYTES = 100_000_000

# Cell magics whose body is Python that runs in the notebook's own namespace.
_PYTHON_CELLS = frozenset({"time", "timeit", "capture", "prun", "debug"})
_MAGIC = re.compile(r"(?P<indent>\s*)(?:(?P<target>[\w.]+(?:\s*,\s*[\w.]+)*)\s*=\s*)?(?:!|%(?=[A-Za-z%]))")
_TIMED = re.compile(r"(\s*(?:[\w.]+\s*=\s*)?)%time\s+(?!-)")
_HELP = re.compile(r"\s*(?:\?{1,2}[\w.*]*|[\w.*\[\]]+\?{1,2})\s*$")
_AUTOMAGIC = re.compile(r"(?:pip|conda|uv|cd|ls|cat|mkdir|env|load_ext|matplotlib|autoreload)\s+[-\w./~]")
# Dots alone may be Python's ellipsis, so only a first line's prompt shows that a cell has prompts.
_PROMPT = re.compile(r"(?P<first>\s*>>>[ \t]?|(?:\[(?:nav|ins)\] )?In \[\d+\]: )|\s*\.{3,}: ?|\s*\.\.\.[ \t]?")
_TOKEN = re.compile(r"""\\.|\\$|\"\"\"|'''|["'#()\[\]{}]""")


class CellPosition(NamedTuple):
    """A line within a cell. Both count from 1, and cells of every type count."""

    cell: int
    line: int


class _Code(NamedTuple):
    text: str
    # The first line of each code cell in `text`, and the cell's number.
    starts: list[int]
    numbers: list[int]
    skipped: dict[int, str]


class Notebook(Module):
    """An `.ipynb` file. Positions in it are lines of `text`, which `locate` turns into cells."""

    max_bytes = MAX_BYTES

    def __init__(self, path: str, project: Project) -> None:
        super().__init__(path, project, lambda _: self._code.text)

    @property
    def _code(self) -> _Code:
        self.note_use()
        return self._joined

    @cached_property
    def _joined(self) -> _Code:
        return _join(_cells(self.read()), self.path)

    @property
    def skipped(self) -> dict[int, str]:
        """The cells that are not valid Python, by number, with the cause. The others are still read."""
        return self._code.skipped

    def locate(self, line: int) -> CellPosition:
        """Return the cell that holds a line of `text`, and the line within it."""
        code = self._code
        index = bisect_right(code.starts, line) - 1
        return CellPosition(1, 1) if index < 0 else CellPosition(code.numbers[index], line - code.starts[index] + 1)


def _cells(data: bytes) -> list[tuple[int, str]]:
    """Return the number and source of each code cell; none if the notebook is not in Python."""
    if not data.strip():
        return []
    try:
        notebook = json.loads(data)
    except RecursionError:
        raise SourceError("is nested too deeply to be a notebook") from None
    except ValueError as error:
        raise SourceError(f"is not a notebook: its JSON is not valid ({error})") from None
    cells = _member(notebook, "cells")
    if cells is None and isinstance(sheets := _member(notebook, "worksheets"), list):  # Format 3.
        cells = [cell for sheet in sheets for cell in _member(sheet, "cells") or ()]
    if not isinstance(cells, list):
        raise SourceError("is not a notebook: it has no list of cells")
    metadata = _member(notebook, "metadata")
    language = _member(metadata, "kernelspec", "language") or _member(metadata, "language_info", "name")
    if language and not str(language).lower().startswith(("python", "ipython")):
        return []
    found = []
    for number, cell in enumerate(cells, 1):
        if _member(cell, "cell_type") == "code":
            source = cell.get("source", cell.get("input")) or ""
            parts = source if isinstance(source, list) else [source]
            if not all(isinstance(part, str) for part in parts):
                raise SourceError(f"is not a notebook: the source of cell {number} is not text")
            found.append((number, "".join(parts)))
    return found


def _member(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _join(cells: list[tuple[int, str]], path: str) -> _Code:
    size = sum(len(source) for _, source in cells)
    if size > files.MAX_BYTES:
        raise SourceError(f"is too large: {size:,} characters of code, and the limit is {files.MAX_BYTES:,}")
    lines: list[str] = []
    starts, skipped = [], {}
    newer: dict[int, files.NewerSyntaxError] = {}
    for number, source in cells:
        code = _python(re.split(r"\r\n|\r|\n", source.encode(errors="replace").decode()))
        try:
            files.parse("\n".join(code), path)
        except SourceError as error:
            if isinstance(error, files.NewerSyntaxError):
                newer[number] = error
            else:
                skipped[number] = str(error)
            code = [""] * len(code)
        starts.append(len(lines) + 1)
        lines += code
    if newer:  # One mend serves them all.
        latest = max(newer, key=lambda number: newer[number].version)
        others = [str(number) for number in newer if number != latest]
        also = f" (that also mends cell{'s' * (len(others) > 1)} {', '.join(others)})" if others else ""
        skipped = dict(sorted({**skipped, latest: f"{newer[latest]}{also}"}.items()))
    return _Code("\n".join(lines) + "\n", starts, [number for number, _ in cells], skipped)


def _python(lines: list[str]) -> list[str]:
    """Return a cell as plain Python, line for line."""
    lines = _without_prompts(_dedented(lines))
    first = _first(lines)
    if first.startswith("%%") and (first.split()[0][2:] not in _PYTHON_CELLS):
        return [""] * len(lines)
    found = []
    statement = _Statement()
    in_magic = False
    for line in lines:
        plain = "" if in_magic else None if statement.is_open else _without_magic(line)
        in_magic = plain is not None and line.endswith("\\")
        found.append(line if plain is None else plain)
        statement.read(found[-1])
    return found


def _first(lines: list[str]) -> str:
    return next((line for line in lines if line.strip()), "")


def _dedented(lines: list[str]) -> list[str]:
    """Drop the first line's indent from all."""
    first = _first(lines)
    margin = first[: len(first) - len(first.lstrip())]
    return [line.removeprefix(margin) for line in lines]


def _without_prompts(lines: list[str]) -> list[str]:
    """Drop the prompts of a session that was pasted from Python's shell or IPython's. Its output stays, as code."""
    found = []
    statement = _Statement()
    is_session = is_prompted = False
    for line in lines:
        # In a string, a prompt is text, as in a doctest; unless the string began after a prompt.
        prompt = _PROMPT.match(line) if is_prompted or not statement.quote else None
        if not statement.quote:
            is_prompted = prompt is not None
            is_session |= prompt is not None and prompt["first"] is not None
        found.append(line[prompt.end() :] if prompt else line)
        statement.read(found[-1])
    return _dedented(found) if is_session else lines


def _without_magic(line: str) -> str | None:
    """Return what stands in for a line of IPython's syntax, or None if it is Python."""
    if timed := _TIMED.match(line):
        return timed[1] + line[timed.end() :].removesuffix("\\")
    if magic := _MAGIC.match(line):
        return magic["indent"] + (f"{magic['target']} = get_ipython()" if magic["target"] else "pass")
    if _HELP.match(line) or (_AUTOMAGIC.match(line) and not re.match(r"\w+\s+(?:if|in|is|and|or|not)\b", line)):
        return line[: len(line) - len(line.lstrip())] + "pass"
    return None


class _Statement:
    """Follows brackets and strings, since `%` or `!=` at the start of a continued line is Python."""

    def __init__(self) -> None:
        self.depth = 0
        self.quote = ""
        self.continued = False

    @property
    def is_open(self) -> bool:
        return bool(self.depth or self.quote or self.continued)

    def read(self, line: str) -> None:
        self.continued = False
        for token in _TOKEN.findall(line):
            if token == "\\":
                self.continued = True
            elif self.quote:
                self.quote = "" if token.startswith(self.quote) else self.quote
            elif token == "#":
                break
            elif token[0] in "\"'":
                self.quote = token
            else:
                self.depth = max(0, self.depth + (token in "([{") - (token in ")]}"))
        if len(self.quote) == 1 and not self.continued:
            self.quote = ""

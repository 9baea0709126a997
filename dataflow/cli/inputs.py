"""Read a file of inputs, one JSON value a line."""

from __future__ import annotations

import codecs
import io
import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import click

from dataflow.cli.errors import CommandError

MAX_LINE = 64 * 2**20
_MOST_REPORTED = 10
_ARRAY = "To run each item of a JSON array, put each on a line of its own, as `jq -c '.[]'` does."


class Inputs:
    """A file, or `-` for standard input, that is open as long as `closing` is."""

    def __init__(self, path: str, closing: ExitStack) -> None:
        self.name = "standard input" if path == "-" else path
        try:
            raw: Any = sys.stdin.buffer if path == "-" else closing.enter_context(open(path, "rb"))  # noqa: SIM115
            if not hasattr(raw, "peek"):
                raw = io.BufferedReader(raw)
            is_wide = raw.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # As PowerShell saves it.
        except OSError as error:
            raise CommandError(f"cannot read {path}: {error.strerror}") from None
        self._text = io.TextIOWrapper(raw, "utf-16" if is_wide else "utf-8", "surrogateescape")
        self._can_rewind = path != "-" and raw.seekable()
        closing.callback(self._text.detach)

    def count(self) -> int | None:
        """Return the number of inputs, having checked each. A pipe can be read only once, and has no number."""
        if not self._can_rewind:
            return None
        count, faults, first = 0, [], ""
        for number, line in self._lines():
            count += 1
            first = first or line.lstrip()
            try:
                self._parse(number, line)
            except CommandError as fault:
                faults.append(fault.message)
                if len(faults) == _MOST_REPORTED:
                    break
        if faults:
            is_array = first.startswith("[") and not first.endswith("]")
            mend = _ARRAY if is_array else "Write one whole JSON value on each line."
            raise CommandError("\n".join([*faults[: 1 if is_array else None], f"{mend} Nothing was run."]))
        if count == 1 and first.startswith("["):
            click.echo(f"{self.name} has one line, so its array is one input. {_ARRAY}", err=True)
        self._text.seek(0)
        return count

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        """Yield each input with the number of its line."""
        return ((number, self._parse(number, line)) for number, line in self._lines())

    def _lines(self) -> Iterator[tuple[int, str]]:
        number = 0
        try:
            while line := self._text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise CommandError(f"{self.name}, line {number}: longer than {MAX_LINE:,} characters")
                # Files that were joined have a BOM each.
                if line := line.lstrip("\N{BYTE ORDER MARK}").rstrip():
                    yield number, line
        except (OSError, UnicodeError) as error:
            raise CommandError(f"cannot read {self.name} past line {number}: {error}") from None

    def _parse(self, number: int, line: str) -> Any:
        try:
            line.encode()
            return json.loads(line)
        except UnicodeEncodeError as error:
            fault = f"not UTF-8 text (column {error.start + 1}). Save the file as UTF-8."
        except json.JSONDecodeError as error:
            fault = f"not JSON: {error.msg} (column {error.colno})"
        except (ValueError, RecursionError) as error:
            fault = f"too large to read: {error}"
        raise CommandError(f"{self.name}, line {number}: {fault}")

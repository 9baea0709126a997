"""JSON on the command line, in and out."""

import codecs
import dataclasses
import json
import math
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Any, TextIO

from dataflow.cli.errors import CommandError


def read_json(given: str, option: str) -> Any:
    """Return the value of an option that is JSON, or `@FILE`, or `-` for standard input."""
    source: str | bytes = given
    if given == "-":
        source, option = sys.stdin.buffer.read(), "standard input"
    elif given.startswith("@"):
        option = given[1:]
        try:
            source = Path(option).read_bytes()
        except OSError as error:
            raise CommandError(f"cannot read {option}: {error.strerror}") from None
    if not source.strip():
        raise CommandError(f"{option} is empty. Give one JSON value.")
    try:
        return json.loads(source)  # Given bytes, it sees a BOM, UTF-16 and UTF-32.
    except UnicodeDecodeError as error:
        raise CommandError(f"{option} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = ' Text needs double quotes, as in \'"hello"\' or \'{"task": "hello"}\', and a file is @FILE.'
        raise CommandError(f"{option} is not JSON: {error}.{hint if source is given else ''}") from None


def to_json(value: Any, stream: TextIO | None = None) -> str:
    """Return any value as strict JSON. What JSON has no form for becomes its `to_dict()`, or else its text.

    It is ASCII, which survives any pipe, unless it is for a `stream` that is a terminal and can show more.
    """
    plain = _plain(value, ())
    if stream is None or not stream.isatty() or codecs.lookup(stream.encoding).name != "utf-8":
        return json.dumps(plain)
    text = json.dumps(plain, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


def to_text(value: Any, stream: TextIO) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value, stream)


def _plain(value: Any, around: tuple[int, ...]) -> Any:
    if isinstance(value, Enum):
        return _plain(value.value, around)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if id(value) in around or len(around) > 200:
        return "..."
    around = (*around, id(value))
    if isinstance(value, Mapping):
        keys = (_plain(key, around) for key in value)
        names = (key if isinstance(key, str) else json.dumps(key) for key in keys)
        return {name: _plain(item, around) for name, item in zip(names, value.values(), strict=True)}
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, around) for item in value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        return [_plain(item, around) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name), around) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_dict"):
        if hasattr(type(value), method):
            with suppress(TypeError):  # One that needs arguments must not cost the run its result.
                return _plain(getattr(value, method)(), around)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date | time) else str(value)

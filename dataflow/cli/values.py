"""JSON on the command line, in and out."""

import dataclasses
import json
import math
import sys
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Any

from dataflow.cli.mistakes import Mistake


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
            raise Mistake(f"cannot read {option}: {error.strerror}") from None
    try:
        return json.loads(source)  # Given bytes, it sees a BOM, UTF-16 and UTF-32.
    except UnicodeDecodeError as error:
        raise Mistake(f"{option} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = ' Text needs double quotes, as in \'"hello"\' or \'{"task": "hello"}\', and a file is @FILE.'
        raise Mistake(f"{option} is not JSON: {error}.{hint if source is given else ''}") from None


def to_json(value: Any) -> str:
    """Return any value as strict JSON. What JSON has no form for becomes its text."""
    return json.dumps(_plain(value, ()))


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
    if hasattr(type(value), "model_dump"):
        return _plain(value.model_dump(), around)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return value.isoformat() if isinstance(value, date | time) else str(value)

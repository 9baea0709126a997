"""A run's metadata: the text that is stored, and the digests that it is found by.

Each pair is indexed by a digest, so every kind of store matches alike, whatever its own JSON can hold.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from dataflow.errors import PipelineTypeError, PipelineValueError

EMPTY = "{}"


def encode(metadata: Mapping[str, Any] | None) -> str:
    """Return metadata as JSON, or raise if JSON cannot hold it."""
    return EMPTY if metadata is None else json.dumps(_checked(metadata, canonical=False))


def digests(metadata: Mapping[str, Any] | None) -> list[str]:
    """Return a digest of each pair. Values are equal as in JSON: 1 is 1.0 but not True, and keys have no order."""
    pairs = () if metadata is None else _checked(metadata, canonical=True).items()
    return [hashlib.sha256(json.dumps(pair, sort_keys=True).encode()).hexdigest()[:32] for pair in pairs]


def _checked(metadata: object, *, canonical: bool) -> Any:
    if not isinstance(metadata, Mapping):
        raise PipelineTypeError(f'metadata must be a dict, such as {{"user": "ada"}}, not {metadata!r}')
    try:
        return _plain(metadata, "metadata", canonical)
    except RecursionError:
        raise PipelineValueError("metadata contains itself, or nests too deep") from None


def _plain(value: object, path: str, canonical: bool) -> object:
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise PipelineTypeError(f"the keys of {path} must be strings, unlike {key!r}")
        return {key: _plain(each, f"{path}[{key!r}]", canonical) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, f"{path}[{index}]", canonical) for index, each in enumerate(value)]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise PipelineValueError(f"{path} is {value}, which JSON cannot hold")
        return int(value) if canonical and value.is_integer() else value
    if value is None or isinstance(value, str | int):
        return value
    raise PipelineTypeError(
        f"{path} is of type {type(value).__name__}. Metadata holds text, numbers, bools, None, lists and dicts."
    )

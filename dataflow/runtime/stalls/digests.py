"""A short name for what a value holds now, which is the same in every process.

Two values with one digest have the same types and contents. The order of a dict or a set does not count, nor does
which parts are one object.
"""

from __future__ import annotations

from hashlib import blake2b
from types import FunctionType, ModuleType
from typing import Any

from dataflow.store.values.forms import form_of, form_of_constant

_SIZE = 16


class Opaque(Exception):
    """The contents of a value cannot be read, so nothing shows that it is unchanged. The message names its type."""


def digest(value: Any) -> bytes:
    """Return the digest of a value, or raise `Opaque`."""
    try:
        return _Digester().of(value)
    except RecursionError:
        raise Opaque(f"{type(value).__qualname__} that is nested too deeply") from None


class _Digester:
    def __init__(self) -> None:
        self._open: dict[int, int] = {}
        # Each value is kept with its digest, so that no other can take its id.
        self._done: dict[int, tuple[Any, bytes]] = {}

    def of(self, value: Any) -> bytes:
        kind, key = type(value), id(value)
        if kind is str:
            return _hash("str", value.encode(errors="surrogatepass"))
        if kind is bytes:
            return _hash("bytes", value)
        if kind is int or value is None:
            return _hash("int", b"" if value is None else hex(value).encode())
        if key in self._open:
            return _hash("cycle", b"%d" % self._open[key])
        if key not in self._done:
            self._open[key] = len(self._open)
            tag, parts = _split(value)
            digests = list(map(self.of, parts))
            if kind is dict:
                digests = sorted(map(bytes.__add__, digests[::2], digests[1::2]))
            elif kind is set or kind is frozenset:
                digests.sort()
            del self._open[key]
            self._done[key] = value, _hash(tag, b"".join(digests))
        return self._done[key][1]


def _hash(tag: str, contents: bytes) -> bytes:
    return blake2b(tag.encode() + b"\0" + contents, digest_size=_SIZE).digest()


def _split(value: Any) -> tuple[str, list[Any]]:
    """Take a value apart as a store would, or else as `pickle` would."""
    kind: Any = type(value)
    try:
        if (form := form_of_constant(value) or form_of(kind, {})) is not None:
            return form.tag, form.split(value)
        if kind is ModuleType:
            return "module", [value.__name__]
        if issubclass(kind, type) or (kind is FunctionType and "<" not in value.__qualname__):
            return "name", [value.__module__, value.__qualname__]
        reduced = kind.__reduce_ex__(value, 4)
        if isinstance(reduced, str):
            return "name", [getattr(value, "__module__", None), reduced]
        maker, arguments, *rest = reduced
        state, items, pairs = [*rest, None, None, None][:3]
        # The attributes too, since `__getstate__` may leave out the one that changes.
        contents = [state, list(items or ()), list(pairs or ()), getattr(value, "__dict__", None)]
        is_bare = len(arguments) == 1 and arguments[0] is kind and state is None and not any(contents[1:])
    except RecursionError:
        raise
    except Exception:
        raise Opaque(kind.__qualname__) from None
    if is_bare:  # As with `object()`, only its identity tells it from another.
        raise Opaque(kind.__qualname__)
    return "object", [maker, arguments, *contents]

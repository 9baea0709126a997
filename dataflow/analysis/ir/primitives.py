"""What each primitive does to real objects, for the interpreter. Those that need a frame are methods of `Frame`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS

DONE = object()
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda value: value, "r": repr, "s": str, "a": ascii}
_MATCHING_THEMSELVES = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def _unpack(iterable: Any, count: int, star: int | None) -> tuple[Any, ...]:
    items = list(islice(iterable, count + 1 if star is None else None))
    if star is not None and len(items) >= count - 1:
        stop = star + len(items) - count + 1
        return (*items[:star], items[star:stop], *items[stop:])
    if len(items) != count:
        raise ValueError(f"cannot unpack {len(items)} values into {count}")
    return tuple(items)


def _merge(target: dict[Any, Any], mapping: Any) -> None:
    target.update({**mapping})  # `update` alone would take pairs too.


def _matches(error: BaseException, wanted: Any) -> bool:
    classes = wanted if isinstance(wanted, tuple) else (wanted,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        raise TypeError(f"cannot catch {wanted!r}, which is no exception class")
    return any(cls in type(error).__mro__ for cls in classes)


def _is_instance(subject: Any, cls: Any) -> bool:
    if not isinstance(cls, type):
        raise TypeError(f"cannot match {cls!r}, which is no class")
    return isinstance(subject, cls)


def _is_sequence(subject: Any, length: int, is_open: bool) -> bool:
    if not isinstance(subject, Sequence) or isinstance(subject, str | bytes | bytearray):
        return False
    return len(subject) >= length if is_open else len(subject) == length


def _positional(subject: Any, cls: type, index: int) -> Any:
    names = getattr(cls, "__match_args__", None)
    if names is None and index == 0 and issubclass(cls, _MATCHING_THEMSELVES):
        return subject
    if names is None or index >= len(names):
        raise TypeError(f"{cls.__name__}() takes no positional pattern number {index + 1}")
    return getattr(subject, names[index], DONE)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *IN_PLACE, *ORDERINGS)},
    **{name: getattr(operator, name) for name in ("eq", "ne", "neg", "pos", "invert", "truth")},
    "is": operator.is_,
    "in": lambda item, container: item in container,
    "not": operator.not_,
    "slice": slice,
    "format": lambda value, conversion, specification: format(_CONVERSIONS[conversion](value), specification),
    "concat": lambda *parts: "".join(parts),
    "iter": iter,
    "aiter": aiter,
    "next": lambda iterator: next(iterator, DONE),
    "done": lambda item: item is DONE,
    "unpack": _unpack,
    "append": lambda target, item: target.add(item) if isinstance(target, set) else target.append(item),
    "extend": lambda target, items: target.update(items) if isinstance(target, set) else target.extend(items),
    "merge": _merge,
    "tuple": tuple,
    "matches": _matches,
    "debug": lambda: __debug__,
    "is instance": _is_instance,
    "is sequence": _is_sequence,
    "is mapping": lambda subject: isinstance(subject, Mapping),
    "has attribute": hasattr,
    "positional": _positional,
    "rest": lambda mapping, *keys: {key: value for key, value in dict(mapping).items() if key not in keys},
}

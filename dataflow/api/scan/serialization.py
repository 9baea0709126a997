"""Turn outlines and reports into plain data and back. Unlike unpickling, this can build nothing but their records."""

import marshal
from dataclasses import is_dataclass
from typing import Any

from dataflow.analysis import report
from dataflow.syntax import index, lazy_parsing, modules

_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, dict)}
# Every named tuple and dataclass that these modules define or import, so a new field needs no change here.
_RECORDS: dict[str, Any] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for module in (report, modules, index, lazy_parsing)
    for kind in vars(module).values()
    if isinstance(kind, type) and (issubclass(kind, tuple) or is_dataclass(kind) or kind is modules.Words)
}


def pack(value: Any) -> Any:
    """Return plain data as bytes, and anything else as the name of its type with its parts, packed in turn."""
    kind = type(value)
    if (name := f"{kind.__module__}.{kind.__name__}") in _RECORDS:
        return name, [pack(part) for part in (value if isinstance(value, tuple) else [vars(value)])]
    try:
        return marshal.dumps(value)
    except ValueError:
        if kind not in _CONTAINERS.values():
            raise
    return kind.__name__, [pack(part) for part in (value.items() if kind is dict else value)]


def unpack(packed: Any) -> Any:
    if isinstance(packed, bytes):
        return marshal.loads(packed)
    name, parts = packed
    if name in _CONTAINERS:
        return _CONTAINERS[name](map(unpack, parts))
    kind = _RECORDS[name]
    if issubclass(kind, tuple):
        return kind._make(map(unpack, parts))
    record = object.__new__(kind)
    vars(record).update(unpack(*parts))
    return record

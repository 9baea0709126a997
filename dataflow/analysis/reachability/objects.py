"""Look into objects, classes and modules in memory, past any code of their own."""

from __future__ import annotations

import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import islice
from typing import Any

from dataflow.analysis import limits
from dataflow.analysis.reachability.values import Bound, Value, Values
from dataflow.syntax.known import Live
from dataflow.syntax.live import own_attributes

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)


def held(objects: Iterable[Any]) -> Values:
    """Return some objects as values."""
    return frozenset(_value(one) for one in objects if type(one) not in _PLAIN)


def _value(one: Any) -> Value:
    return Bound(Live(one.__func__), Live(one.__self__)) if type(one) is types.MethodType else Live(one)


def is_a(value: Value, *kinds: type) -> bool:
    """`isinstance` would ask an object for its `__class__`."""
    return isinstance(value, Live) and issubclass(type(value.value), kinds)


def is_a_container(value: Value) -> bool:
    return is_a(value, *_CONTAINERS)


def items(container: Any, key: object = None) -> Values:
    """Return a container's items, or the one under a key. Those of a dict are its values."""
    kind: Any = next(kind for kind in _CONTAINERS if issubclass(type(container), kind))
    if kind is dict and type(key) in (str, int):
        return held(item for name, item in dict.items(container) if type(name) is not type(key) or name == key)
    found = list(dict.values(container) if kind is dict else kind.__iter__(container))
    if type(key) is int and -len(found) <= key < len(found):
        return held([found[key]])
    return held(filter(callable, found)) | held(islice((one for one in found if not callable(one)), limits.LIVE_ITEMS))


def namespace(cls: type) -> types.MappingProxyType[str, Any]:
    found: types.MappingProxyType[str, Any] = vars(type)["__dict__"].__get__(cls)
    return found


def ancestors(cls: type) -> tuple[type, ...]:
    found: tuple[type, ...] = vars(type)["__mro__"].__get__(cls)
    return found


def stored(owner: object, name: str) -> list[Any]:
    """Return what an object or a module itself holds under a name, in its `__dict__` or in a slot."""
    if name in (own := own_attributes(owner)):
        return [own[name]]
    for cls in ancestors(type(owner)):
        if type(slot := namespace(cls).get(name)) is types.MemberDescriptorType:
            with suppress(AttributeError, TypeError):
                return [slot.__get__(owner)]
    return []


def captured(function: types.FunctionType) -> dict[str, Any]:
    """Return what a function's closure holds."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def defaults(function: types.FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def names_in(code: types.CodeType) -> Iterator[str]:
    """Yield the attributes and globals that compiled code names."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from names_in(constant)


def source_of(module: str) -> str | None:
    """Return the Python file that importing a module would run. `importlib.util.find_spec` would run its package."""
    folders, path, name = sys.path, None, ""
    for part in module.split("."):
        name = f"{name}.{part}".lstrip(".")
        if name in sys.modules:
            folders, path = list(own_attributes(sys.modules[name]).get("__path__") or ()), None
        elif spec := PathFinder.find_spec(part, folders):
            folders, path = list(spec.submodule_search_locations or ()), spec.origin
        else:
            return None
    return path if path and path.endswith(".py") else None

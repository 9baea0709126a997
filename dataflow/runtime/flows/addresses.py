"""Find an object again by the way that a flow's own code gets to it.

An address is a root and some steps. The root is a name that is global to the flow, free in it or imported by it, or
one of `ARGS`, `KEYWORDS` and the like. A step is an attribute's name, or a one-item tuple with an index or a key.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from inspect import getattr_static
from itertools import islice
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from dataflow.graph.callees import Callee, Compiled
from dataflow.graph.statements import AccessPath
from dataflow.runtime.flows.activation import routine_of

Address = tuple[Any, ...]

# What a method or a partial gives the flow, and its defaults.
ARGS, KEYWORDS, DEFAULTS, KEYWORD_DEFAULTS = "<args>", "<keywords>", "<defaults>", "<keyword defaults>"
MISSING: Any = object()
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
# How far below what a flow mentions a value that has no stored form is looked for.
_DEEPEST, _MOST_OBJECTS = 3, 10_000


class Surroundings:
    """What one flow can reach other than its locals. Only a lookup that `runs_code` can run any of the user's."""

    def __init__(self, callee: Callee) -> None:
        assert isinstance(callee.target, Compiled)
        self.callee = callee
        self.function = callee.target.__wrapped__
        self.routine = routine_of(callee.target)

    def at(self, address: Address, *, runs_code: bool = False) -> Any:
        """Return the object at an address, or `MISSING`."""
        return follow(self._root(address[0], runs_code), address[1:], runs_code=runs_code)

    def mentioned(self, paths: Iterable[AccessPath]) -> Iterator[tuple[Address, Any]]:
        """Yield each object along some of the flow's paths."""
        for root, *names in paths:
            address: Address = (root,)
            if root in self.routine.parameters:
                address = (ARGS, (0,))
            found = self.at(address)
            while found is not MISSING and type(found) not in SCALARS:
                yield address, found
                if not names:
                    break
                address, found = (*address, names[0]), attribute(found, names.pop(0))

    def given(self) -> Iterator[tuple[Address, Any]]:
        """Yield what a method or a partial gives the flow."""
        yield from (((ARGS, (index,)), value) for index, value in enumerate(self.callee.args))
        yield from (((KEYWORDS, (name,)), value) for name, value in self.callee.kwargs.items())

    def search(self) -> dict[int, Address]:
        """Return by id the address of each object that lies near something that the flow mentions."""
        roots = [((root,), self._root(root, False)) for root in (ARGS, KEYWORDS, DEFAULTS, KEYWORD_DEFAULTS)]
        found: dict[int, Address] = {}
        level: list[tuple[Address, Any]] = [*self.mentioned(self.routine.paths), *roots]
        for _ in range(_DEEPEST + 1):
            fresh = [(at, value) for at, value in level if found.setdefault(id(value), at) is at]
            parts = (((*at, step), part) for at, value in fresh for step, part in _parts(value))
            level = [(at, part) for at, part in islice(parts, _MOST_OBJECTS) if type(part) not in SCALARS]
        return found

    def _root(self, name: str, runs_code: bool) -> Any:
        function, code = self.function, self.function.__code__
        if name.startswith("<"):
            given = self.callee.args, self.callee.kwargs, function.__defaults__, function.__kwdefaults__
            return dict(zip((ARGS, KEYWORDS, DEFAULTS, KEYWORD_DEFAULTS), given, strict=True)).get(name, MISSING)
        if name in self.routine.imports:
            return self._imported(name, runs_code)
        if name in code.co_freevars:
            with suppress(ValueError):
                return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
            return MISSING
        found = function.__globals__.get(name, MISSING)
        return vars(builtins).get(name, MISSING) if found is MISSING else found

    def _imported(self, name: str, runs_code: bool) -> Any:
        module, taken, level = self.routine.imports[name]
        space = self.function.__globals__
        with suppress(ImportError):
            if runs_code:
                __import__(module, space, None, [taken] if taken else [], level)
            if taken is None:
                return sys.modules.get(name if name == module.partition(".")[0] else module, MISSING)
            home = sys.modules.get(resolve_name("." * level + module, space.get("__package__")), MISSING)
            return getattr(home, taken, MISSING) if runs_code else attribute(home, taken)
        return MISSING


def follow(found: Any, steps: Address, *, runs_code: bool = False) -> Any:
    for step in steps:
        if found is MISSING:
            break
        if type(step) is tuple:
            found = _item(found, step[0])
        else:
            found = getattr(found, step, MISSING) if runs_code else attribute(found, step)
    return found


def with_parts(value: Any) -> Iterator[tuple[Address, Any]]:
    """Yield an object, and those that it holds itself, each with the steps to it."""
    yield (), value
    yield from (((step,), part) for step, part in islice(_parts(value), _MOST_OBJECTS))


def spelled(address: Address) -> str:
    """
    >>> spelled(("TOOLS", ("search",), "client"))
    "TOOLS['search'].client"
    """
    root, *steps = ("self", *address[2:]) if address[:2] == (ARGS, (0,)) else address
    return "".join([root, *(f"[{step[0]!r}]" if type(step) is tuple else f".{step}" for step in steps)])


def attribute(value: Any, name: str) -> Any:
    """Return what an object holds under a name, or `MISSING` if only running code would tell."""
    if issubclass(type(value), type):
        return getattr_static(value, name, MISSING)
    found = _own(value).get(name, MISSING)
    if found is not MISSING or type(value) is ModuleType:
        return found
    for base in type(value).__mro__:
        if name in vars(base):
            found = vars(base)[name]
            if type(found) is MemberDescriptorType:
                with suppress(AttributeError):
                    return found.__get__(value)
            return found if isinstance(found, Compiled) or not hasattr(type(found), "__get__") else MISSING
    return MISSING


def _own(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _item(holder: Any, key: Any) -> Any:
    if issubclass(type(holder), dict):
        return dict.get(holder, key, MISSING)
    is_there = isinstance(holder, list | tuple) and type(key) is int and key < len(holder)
    return holder[key] if is_there else MISSING


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        yield from (((key,), item) for key, item in list(dict.items(value)) if type(key) in (str, int))
    elif issubclass(kind, list | tuple):
        yield from (((index,), item) for index, item in enumerate(value))
    elif not issubclass(kind, type | ModuleType | FunctionType | Compiled):
        yield from list(_own(value).items())
        slots = (name for base in kind.__mro__ for name, one in vars(base).items() if type(one) is MemberDescriptorType)
        yield from ((name, attribute(value, name)) for name in slots if not name.startswith("__"))

"""Find an object again by the way that a flow's own code gets to it.

An address is a root and some steps. The root is a name that is global to the flow, free in it or imported by it, or
one of `ARGS`, `KEYWORDS` and the like. A step is an attribute's name, or a one-item tuple with an index or a key.
"""

from __future__ import annotations

import builtins
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from inspect import getattr_static
from itertools import chain, islice
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from dataflow.graph.callees import Callee, Compiled
from dataflow.graph.statements import AccessPath
from dataflow.runtime.flows.activation import routine_of

Address = tuple[Any, ...]

# What a method or a partial gives the flow, and its defaults.
ARGS, KEYWORDS, DEFAULTS, KEYWORD_DEFAULTS = "<args>", "<keywords>", "<defaults>", "<keyword defaults>"
MISSING: Any = object()
_SEQUENCES = (list, tuple, deque)
_OPAQUE = (type, ModuleType, FunctionType, BuiltinFunctionType, Compiled)
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
# How far below what a flow mentions an object is looked for, and among how many at each depth. The brief look, which
# each commit takes, is among few.
_DEEPEST, _MOST_OBJECTS, _FEW_OBJECTS, _FEW_PARTS = 4, 10_000, 250, 20


class Environment:
    """What one flow can reach other than its locals. Only a lookup that `runs_code` can run any of the user's."""

    def __init__(self, callee: Callee) -> None:
        assert isinstance(callee.target, Compiled)
        self.callee = callee
        self.function = callee.target.__wrapped__
        self.routine = routine_of(callee.target)

    def at(self, address: Address, *, runs_code: bool = False) -> Any:
        """Return the object at an address, or `MISSING`."""
        return follow(self._root(address[0]), address[1:], runs_code=runs_code)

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

    def roots(self, *, has_given: bool = True) -> Iterator[tuple[Address, Any]]:
        """Yield what the flow mentions, and its defaults. A `self` that its caller stores by value is not `given`."""
        paths = (path for path in self.routine.paths if has_given or path[0] not in self.routine.parameters)
        yield from self.given() if has_given else ()
        yield from self.mentioned(paths)
        yield from (((root,), self._root(root)) for root in (DEFAULTS, KEYWORD_DEFAULTS))

    def _root(self, name: str) -> Any:
        function, code = self.function, self.function.__code__
        if name.startswith("<"):
            given = self.callee.args, self.callee.kwargs, function.__defaults__, function.__kwdefaults__
            return dict(zip((ARGS, KEYWORDS, DEFAULTS, KEYWORD_DEFAULTS), given, strict=True)).get(name, MISSING)
        if name in self.routine.imports:
            return self._imported(name)
        if name in code.co_freevars:
            with suppress(ValueError):
                return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
            return MISSING
        found = function.__globals__.get(name, MISSING)
        return vars(builtins).get(name, MISSING) if found is MISSING else found

    def _imported(self, name: str) -> Any:
        for module, taken, level in self.routine.imports[name]:
            home = sys.modules.get(self.absolute(module, level))
            if home is not None and taken is None:
                return sys.modules.get(name, home) if name == module.partition(".")[0] else home
            if home is not None and (found := attribute(home, taken or "")) is not MISSING:
                return found
        return MISSING

    def modules(self) -> list[str]:
        """Return the modules that the flow's own statements may import."""
        found = []
        for module, taken, level in chain.from_iterable(self.routine.imports.values()):
            found.append(name := self.absolute(module, level))
            found += [f"{name}.{taken}"] if taken else []
        return list(dict.fromkeys(found))

    def absolute(self, module: str, level: int) -> str:
        with suppress(ImportError):
            return resolve_name("." * level + module, self.function.__globals__.get("__package__"))
        return module


def survey(roots: Iterable[tuple[Address, Any]], opens: Callable[[Any], bool] | None) -> Iterator[tuple[Address, Any]]:
    """Yield each object near some roots once, the nearest first. With `opens`, look briefly, and only into those."""
    seen: set[int] = set()
    level, left = list(roots), _MOST_OBJECTS if opens is None else _FEW_OBJECTS
    for depth in range(_DEEPEST + 1):
        fresh = []
        for address, value in level:
            if type(value) not in SCALARS and value is not MISSING and id(value) not in seen:
                seen.add(id(value))
                yield address, value
                fresh += [(address, value)] if not depth or opens is None or opens(value) else []
        # No one long list is to use up the search.
        share = max(left // max(len(fresh), 1), _FEW_PARTS)
        parts = (((*at, step), part) for at, value in fresh for step, part in islice(parts_of(value), share))
        level = list(islice(parts, left))


def follow(found: Any, steps: Address, *, runs_code: bool = False) -> Any:
    for step in steps:
        if found is MISSING:
            break
        if type(step) is tuple:
            found = _item(found, step[0])
        else:
            found = getattr(found, step, MISSING) if runs_code else attribute(found, step)
    return found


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
        found = getattr_static(value, name, MISSING)
        return found.__func__ if type(found) is staticmethod else found
    found = _own(value).get(name, MISSING)
    if found is not MISSING or type(value) is ModuleType:
        return found
    for base in type(value).__mro__:
        if name in vars(base):
            found = vars(base)[name]
            if type(found) is staticmethod:
                return found.__func__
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
    return holder[key] if issubclass(type(holder), _SEQUENCES) and type(key) is int and key < len(holder) else MISSING


def parts_of(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield what an object holds, each with the step to it. Another thread may change it meanwhile."""
    kind = type(value)
    with suppress(RuntimeError):
        if issubclass(kind, dict):
            yield from (((key,), item) for key, item in dict.items(value) if type(key) in (str, int))
        elif issubclass(kind, _SEQUENCES):
            base: Any = next(base for base in _SEQUENCES if issubclass(kind, base))
            yield from (((index,), item) for index, item in enumerate(base.__iter__(value)))
        elif not issubclass(kind, _OPAQUE):
            yield from list(_own(value).items())
            yield from ((name, attribute(value, name)) for name in _slots(kind))


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__[:-1] if "__slots__" in vars(base) for item in vars(base).items())
    return [name for name, member in members if type(member) is MemberDescriptorType and not name.startswith("__")]

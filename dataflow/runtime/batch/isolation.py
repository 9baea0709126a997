"""Give each input of a batch its own operators, so that what one remembers no other sees.

The objects that a graph can reach are surveyed once. *Private* are the operators that are objects, any
object that has a `state_dict()`, and all that these hold. Whatever leads to something private is copied with
it, functions included, so a guard that looks at an agent sees the copy that ran. The rest is shared.

`deepcopy` alone shares functions. A guard such as `lambda x: agent.is_done` would then watch the original agent, which
never runs, and so never end its loop. That is why closures are cloned; `test_isolation.py` has the case.
"""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from enum import Enum
from functools import cache, lru_cache, partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from dataflow.errors import RunError
from dataflow.graph import Graph, Node
from dataflow.runtime.state.program import Program, describe
from dataflow.runtime.state_protocol import state_methods

_PLAIN = {type(None), bool, int, float, complex, str, bytes, object}  # An `object()` is a sentinel.
_FIXED = (type, ModuleType, BuiltinFunctionType, Enum)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
# A copy of a semaphore or of a mock would defeat its purpose.
_COMMON = ("asyncio", "threading", "multiprocessing", "concurrent", "unittest")


class Copier:
    """Makes copies of a graph. The graph's own operators are never called, so each copy starts alike."""

    def __init__(self, graph: Graph, share: Iterable[object] = ()) -> None:
        self._graph = graph
        functions = Program(graph).functions()
        given = {id(kept): kept for each in share for kept in (each, _owner(each))}
        operators = {id(owner) for _, func in functions if not isinstance(owner := _owner(func), FunctionType)}
        met, parts = _survey([func for _, func in functions], operators, given)

        seeds = [key for key in parts if key in operators or state_methods(met[key]) is not None]
        held = {key: () if isinstance(met[key], FunctionType) else found for key, found in parts.items()}
        private = {key for key in _reach(seeds, held) if _can_differ(met[key], bool(parts[key]))}
        holders = defaultdict(list)
        for key, found in parts.items():
            for part in found:
                holders[part].append(key)
        self._copied = _reach(private, holders)
        self._shared = {
            id(part): part
            for key in self._copied
            for part in _parts(met[key], key in operators)
            if id(part) not in self._copied and type(part) not in _PLAIN - {object}
        } | given
        self._functions = [met[key] for key in self._copied if isinstance(met[key], FunctionType)]
        self._nodes = list({node.id: node for node, func in functions if id(func) in self._copied}.values())
        self._met = met  # Keeps the ids in use.
        self.copy()  # What cannot be copied is refused before any run.

    def copy(self) -> Graph:
        if not self._nodes:
            return self._graph
        memo = dict(self._shared)
        self._copy_functions(memo)
        nodes = dict(self._graph.nodes)
        for node in self._nodes:
            action: Any = node.action
            try:
                fields = [deepcopy(field, memo) if id(field) in self._copied else field for field in action]
            except Exception as error:
                raise _uncopyable(node, repr(error)) from error
            nodes[node.id] = node._replace(action=action._make(fields))
        return replace(self._graph, nodes=MappingProxyType(nodes))

    def _copy_functions(self, memo: dict[int, Any]) -> None:
        """Put in `memo` functions that refer to the copies. All are made before any is filled, for cycles' sake."""
        cells: dict[int, tuple[CellType, Any]] = {}
        spaces: dict[int, dict[str, Any]] = {}
        names: list[tuple[dict[str, Any], str]] = []
        for func in self._functions:
            closure = [
                cells.setdefault(id(cell), (CellType(), _inside(cell)))[0]
                if id(_inside(cell)) in self._copied
                else cell
                for cell in func.__closure__ or ()
            ]
            space = func.__globals__
            if rebound := [name for name, value in _globals(func) if id(value) in self._copied]:
                space = spaces.setdefault(id(space), dict(space))
                names += [(space, name) for name in rebound]
            memo[id(func)] = FunctionType(func.__code__, space, func.__name__, None, tuple(closure))

        def own(value: Any) -> Any:
            try:
                return deepcopy(value, memo) if id(value) in self._copied else value
            except Exception as error:
                raise _uncopyable(type(value).__qualname__, repr(error)) from error

        for cell, value in cells.values():
            cell.cell_contents = own(value)
        for space, name in names:
            space[name] = own(space[name])
        for func in self._functions:
            twin = memo[id(func)]
            twin.__defaults__ = tuple(map(own, func.__defaults__ or ()))
            twin.__kwdefaults__ = {name: own(value) for name, value in (func.__kwdefaults__ or {}).items()}
            twin.__dict__.update(func.__dict__)


def own_copy(value: Any) -> Any:
    """Return a deep copy of an input, or the input itself if it has none."""
    try:
        return deepcopy(value)
    except Exception:
        return value


@cache
def is_library(module: str | None) -> bool:
    """Return whether a module is Python's or an installed package's, rather than the user's own."""
    top = (module or "__main__").partition(".")[0]
    if top == "__main__":
        return False
    path = getattr(sys.modules.get(module or ""), "__file__", None)
    if path is None:
        return top in sys.stdlib_module_names
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return bool(path.startswith(tuple(home + os.sep for home in homes)))


def _survey(roots: list[Any], operators: set[int], shared: dict[int, Any]) -> tuple[dict[int, Any], dict[int, Any]]:
    """Return by id each object that `roots` lead to, and the ids of its parts."""
    met: dict[int, Any] = {}
    parts: dict[int, list[int]] = {}

    def matters(value: Any) -> bool:
        cls = type(value)
        if cls in _PLAIN or issubclass(cls, _FIXED) or id(value) in shared:
            return False
        return cls.__module__.partition(".")[0] not in _COMMON

    stack = list(filter(matters, roots))
    while stack:
        value = stack.pop()
        if id(value) not in met:
            met[id(value)] = value
            found = list(filter(matters, _parts(value, id(value) in operators)))
            parts[id(value)] = list(map(id, found))
            stack += found
    return met, parts


def _parts(value: Any, is_operator: bool) -> list[Any]:
    """Return what an object holds. A library's object is not looked into: half a copy of a client is no client."""
    cls = type(value)
    if cls is FunctionType:
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [*map(_inside, value.__closure__ or ()), *(found for _, found in _globals(value)), *defaults]
    if cls is MethodType:
        return [value.__self__]
    if issubclass(cls, partial):
        return [value.func, *value.args, *value.keywords.values()]
    found: list[Any] = []
    if issubclass(cls, _CONTAINERS):
        found += [*dict.keys(value), *dict.values(value)] if issubclass(cls, dict) else list(value)
    ours = cls.__module__.startswith("dataflow.") or cls.__name__ == "SimpleNamespace"
    if is_operator or ours or not is_library(cls.__module__) or state_methods(value) is not None:
        with suppress(AttributeError):
            found += object.__getattribute__(value, "__dict__").values()
        for slot in (each for base in cls.__mro__ for each in vars(base).values()):
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):
                    found.append(slot.__get__(value))
    return found


def _can_differ(value: Any, has_parts: bool) -> bool:
    """Return whether a held object is itself worth a copy, and can have one once its parts are seen to."""
    if issubclass(type(value), FunctionType | MethodType | tuple | frozenset):
        return False
    if has_parts or type(value) in _CONTAINERS or not is_library(type(value).__module__):
        return True
    try:
        return deepcopy(value) is not value
    except Exception:
        return False


def _reach(starts: Iterable[int], edges: Any) -> set[int]:
    found = set(starts)
    stack = list(found)
    while stack:
        fresh = set(edges.get(stack.pop(), ())) - found
        found |= fresh
        stack += fresh
    return found


def _owner(func: Any) -> Any:
    return func.__self__ if isinstance(func, MethodType) else func


def _inside(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _globals(func: FunctionType) -> Iterator[tuple[str, Any]]:
    space = func.__globals__
    if not is_library(space.get("__name__")):
        yield from ((name, space[name]) for name in _global_names(func.__code__) if name in space)


@lru_cache(maxsize=4096)
def _global_names(code: CodeType) -> frozenset[str]:
    from dis import get_instructions

    names = frozenset(step.argval for step in get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return names.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _uncopyable(subject: Node | str, cause: str) -> RunError:
    return RunError(
        f"each input of a batch gets its own copy of {subject if isinstance(subject, str) else describe(subject)}, "
        f"and it cannot be copied: {cause}. Give its class a __deepcopy__ or, if all inputs may use the one "
        "object, name it in share=."
    )

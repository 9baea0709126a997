"""A call graph from outlines alone, by names. It parses nothing, and errs towards having an edge."""

from __future__ import annotations

import builtins
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import is_standard
from dataflow.analysis.ir import Code
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.roles.name_hints import is_distinctive, is_named_after
from dataflow.syntax.index import LOCAL, TOP, Index
from dataflow.syntax.modules import Module, Project
from dataflow.syntax.trees import Def

RECEIVERS = frozenset({"self", "cls", "super"})
# On an object of no known class, these are taken for the methods of builtin types.
COMMON = frozenset(name for kind in (str, bytes, list, dict, set, deque) for name in dir(kind))
_BUILTINS = frozenset(dir(builtins)) - {"input"}


class Function(NamedTuple):
    """A row of an `Index`, with its file and name."""

    module: Module
    name: str
    line: int = TOP
    owner: str = ""
    calls: str = ""
    handled: str = ""

    @property
    def code(self) -> Code:
        return code_of(self.module.scope.around(self.line))


class NameCallGraph:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._indexes: dict[Module, Index] = {}
        self._around: dict[Code, Function] = {}
        self._met: dict[Module, set[str]] = {}
        self._named: dict[str, list[Function]] = {}
        self._by_owner: dict[tuple[Module, str], dict[str, list[Function]]] = {}
        self._by_line: dict[tuple[Module, str], dict[int, Function]] = {}
        self._callees: dict[tuple[Module, str, str], list[Function]] = {}
        self._families: dict[tuple[Module, str], dict[tuple[Module, str], None]] = {}

    def index(self, module: Module) -> Index:
        if module not in self._indexes:
            self._indexes[module] = module.outline.names
        return self._indexes[module]

    def functions(self, module: Module, name: str) -> list[Function]:
        return [Function(module, name, *row) for row in self.index(module).functions.get(name, ())]

    def _owned(self, module: Module, owner: str, name: str) -> list[Function]:
        """Return those of one class. A file may have thousands with one name, such as `__init__`."""
        if (module, name) not in self._by_owner:
            found = self._by_owner[module, name] = {}
            for one in self.functions(module, name):
                found.setdefault(one.owner, []).append(one)
        return self._by_owner[module, name].get(owner, [])

    def function(self, module: Module, name: str, line: int) -> Function:
        """Return the function of that name and line, or one that stands for the top of the file."""
        if (module, name) not in self._by_line:
            self._by_line[module, name] = {one.line: one for one in reversed(self.functions(module, name))}
        return self._by_line[module, name].get(line) or Function(module, "")

    def around(self, code: Code) -> Function:
        """Return the `def` that is or holds some code."""
        if code not in self._around:
            assert code.module is not None
            if code.parent is None or isinstance(code.node, Def):
                self._around[code] = self.function(code.module, code.name, getattr(code.node, "lineno", TOP))
            else:
                self._around[code] = self.around(code.parent)
        return self._around[code]

    def in_full(self, module: Module, name: str) -> str:
        """Return a dotted name as its import gives it, or nothing if it begins with no import."""
        root, dot, rest = name.partition(".")
        imported = self.index(module).imported.get(root)
        return f"{imported}{dot}{rest}" if imported else ""

    def callees(self, caller: Function, name: str) -> list[Function]:
        """Return the functions that a dotted name may stand for."""
        key = caller.module, caller.owner, name
        if key not in self._callees:
            self._callees[key] = self._plain_callees(caller, name) or self._methods(caller.module, name)
            if not self._callees[key] and name.rpartition(".")[0] in ("", "self") and name[:1].islower():
                self._callees[key] = self._methods(caller.module, f"{name}.__call__")  # It may be an object.
        return self._callees[key]

    def plain_callees(self, caller: Function, name: str) -> list[Function]:
        """The same, but of an object's methods only those of a class in this file that the caller makes."""
        if found := self._plain_callees(caller, name):
            return found
        owner, _, method = name.rpartition(".")
        if not owner or method not in self.index(caller.module).functions:
            return []
        return [one for made in names_in(caller.calls) for one in self._owned(caller.module, made, method)]

    def _plain_callees(self, caller: Function, name: str) -> list[Function]:
        module, index = caller.module, self.index(caller.module)
        owner, _, last = name.rpartition(".")
        if owner in RECEIVERS and caller.owner:
            if caller.owner == LOCAL:
                return self.functions(module, last)
            family = self._family(module, caller.owner)
            found = [one for other, cls in family for one in self._owned(other, cls, last)]
            return [one for one in found if one != caller] if owner == "super" else found
        if owner in index.classes:
            return [one for one in self.functions(module, last) if one.owner]
        found = [] if owner else [one for one in self.functions(module, last) if one.owner in ("", LOCAL)]
        if not owner and last in index.classes:
            found += self._owned(module, last, "__init__")
        full = self.in_full(module, name) or (f".{name}" if not (owner or found) and "*" in index.imported else "")
        if full and not is_standard(full):
            *_, holder, last = full.split(".") if "." in full else ("", full)
            named = [one for one in self._everywhere(last) if one.owner in ("", holder) and one.module is not module]
            # One that is not where the import says may have been exported again from there.
            found += [one for one in named if holder in (one.owner, one.module.parts[-1])] or named
        return found

    def _methods(self, module: Module, name: str) -> list[Function]:
        owner, _, method = name.rpartition(".")
        if not owner or owner == "super" or method in COMMON or is_standard(self.in_full(module, name)):
            return []
        modules = self._project.having("names.functions", method)
        if len(modules) <= limits.SAME_NAME_DEFINITIONS and is_distinctive(method):
            return [one for one in self._everywhere(method) if one.owner]
        # Of a name that many have, only those whose class this file has a reason to meet.
        index, found = self.index(module), []
        if module not in self._met:
            names = {*index.classes, *(full.rpartition(".")[2] for full in index.imported.values())}
            self._met[module] = {name for name in names if name[:1].isupper()}
        for one in self._everywhere(method) if len(modules) <= limits.UNITS_PER_NAME else ():
            bases = self.index(one.module).classes.get(one.owner, "").split()
            is_met = not self._met[module].isdisjoint((one.owner, *bases))
            if one.owner and (
                is_met or (len(modules) <= limits.SAME_NAME_DEFINITIONS and is_named_after(owner, one.owner))
            ):
                found.append(one)
        return found

    def _everywhere(self, name: str) -> list[Function]:
        if name not in self._named:
            modules = self._project.having("names.functions", name)
            self._named[name] = [one for module in modules for one in self.functions(module, name)]
        return self._named[name]

    def _family(self, module: Module, cls: str) -> dict[tuple[Module, str], None]:
        """Return a class, those that may inherit from it, and the ancestors of them all."""
        if (module, cls) not in self._families:
            found = [(module, cls)]
            for relatives in (self._children, self._parents):
                for one in found:
                    found += [other for other in relatives(*one) if other not in found]
            self._families[module, cls] = dict.fromkeys(found)
        return self._families[module, cls]

    def _children(self, module: Module, cls: str) -> list[tuple[Module, str]]:
        return [
            (other, name)
            for other in self._project.having("bases", cls)
            for name in self.index(other).classes
            if (module, cls) in self._parents(other, name)
        ]

    def _parents(self, module: Module, cls: str) -> list[tuple[Module, str]]:
        index = self.index(module)
        found = []
        for base in index.classes[cls].split():
            if base in index.classes and base != cls:
                found.append((module, base))
            elif not is_standard(full := self.in_full(module, base)):
                name = (full or base).rpartition(".")[2]
                found += [(other, name) for other in self._project.having("names.classes", name)]
        return found


class Search:
    """Which calls may lead to one that `is_goal` picks, by way of at most `depth` functions."""

    def __init__(self, name_graph: NameCallGraph, is_goal: Callable[[Module, str], bool], depth: int) -> None:
        self._name_graph, self._is_goal, self._depth = name_graph, is_goal, depth
        self._hits: dict[Function, int] = {}  # The least depth that was enough.
        self._misses: dict[Function, int] = {}  # The greatest that was not.

    def may_lead(self, caller: Function, names: Iterable[str], depth: int | None = None) -> bool:
        depth = self._depth if depth is None else depth
        names = list(names)
        if any(self._is_goal(caller.module, name) for name in names):
            return True
        callees = self._name_graph.callees
        return depth > 0 and any(self._reaches(one, depth - 1) for name in names for one in callees(caller, name))

    def reaches(self, function: Function) -> bool:
        return self._reaches(function, self._depth)

    def _reaches(self, function: Function, depth: int) -> bool:
        if self._hits.get(function, depth + 1) <= depth:
            return True
        if self._misses.get(function, -1) >= depth:
            return False
        found = self.may_lead(function, names_in(function.calls), depth)
        (self._hits if found else self._misses)[function] = depth
        return found


@lru_cache(maxsize=1 << 14)
def names_in(calls: str) -> tuple[str, ...]:
    """Return what a row calls or hands on, without builtin functions and the methods of builtin types."""
    names = (name.removeprefix("&") for name in calls.split())
    return tuple(name for name in names if not _is_builtin(name))


def _is_builtin(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    return last in COMMON and owner not in RECEIVERS if owner else last in _BUILTINS

"""The names that one scope binds, declares and shares, as CPython's `symtable` finds them."""

from __future__ import annotations

import ast
from functools import cached_property
from typing import Any

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_ACTING = (ast.Call, ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
_GIVEN_TO_A_CLASS = frozenset({"__module__", "__qualname__"})
_CAPTURES = {ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest"}
_LEAVES = frozenset({ast.Constant, type(None), str, int, bool})
# The fields to look into, for each kind of node met so far that says nothing of names itself.
_fields: dict[type, tuple[str, ...]] = {}


class SymbolTable:
    """A module, class, function or comprehension. All names are mangled.

    Functions within are looked into only for `shared`, `free` and `unbound_within`, as they may not be parsed yet.
    """

    def __init__(self, node: Any, private: str) -> None:
        self.node = node
        self.private: str = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else private
        self.is_comprehension = isinstance(node, COMPREHENSIONS)
        self.awaits = self.is_comprehension and any(clause.is_async for clause in node.generators)
        self.globals: set[str] = set()
        self._nonlocals: set[str] = set()  # With what `:=` binds in a comprehension.
        self._bound = [self._mangle(parameter.arg) for parameter in _parameters(node)]
        self._bound += [".0"] if self.is_comprehension else []
        self._names: list[ast.Name] = []
        self._handlers: list[ast.ExceptHandler] = []
        self._definitions: list[Any] = []
        self._comprehensions: list[SymbolTable] = []
        self._walk(_roots(node))
        changed = [name for name in self._names if type(name.ctx) is not ast.Load]
        self._bound += [self._mangle(name.id) for name in changed]
        if isinstance(node, ast.ClassDef):
            self._bound += sorted(_GIVEN_TO_A_CLASS & self.mentioned)
        foreign = self.globals | self._nonlocals
        self.own = {name: None for name in self._bound if name not in foreign}.keys()
        self.deleted = {self._mangle(name.id) for name in changed if type(name.ctx) is ast.Del}
        self.caught = {self._mangle(handler.name) for handler in self._handlers if handler.name}

    @cached_property
    def mentioned(self) -> set[str]:
        return {self._mangle(name.id) for name in self._names}

    @cached_property
    def free(self) -> set[str]:
        """The names that it, or anything within, takes from the scopes around."""
        within = {name for inner in (*self._functions, *self._comprehensions) for name in inner.free}
        if isinstance(self.node, ast.ClassDef):
            found = (self.mentioned - self.own - self.globals) | within
        else:
            found = (self.mentioned | within) - self.own - self.globals
        return (found | self._nonlocals) - {self._mangle(p.name) for p in getattr(self.node, "type_params", ())}

    @cached_property
    def shared(self) -> set[str]:
        """The names that functions within may take from it, or from further out."""
        found = {name for inner in self._functions for name in inner.free}
        for inner in self._comprehensions:
            may_be_function = isinstance(inner.node, ast.GeneratorExp) or inner.is_captured
            found |= inner.free if may_be_function else inner.shared
        return found

    @property
    def is_captured(self) -> bool:
        """Whether a function within names one of its variables."""
        return not self.shared.isdisjoint(self.own)

    @cached_property
    def unbound_within(self) -> set[str]:
        """The names that functions within may unbind through `nonlocal`."""
        return {
            name
            for inner in self._functions
            for name in inner._nonlocals & (inner.deleted | inner.caught) | inner.unbound_within
        }

    def is_confined(self, name: str) -> bool:
        """Whether a name is mentioned only under `except ... as name`, and none of those is under another."""
        handlers = [handler for handler in self._handlers if handler.name and self._mangle(handler.name) == name]
        mentions: list[Any] = [node for node in self._names if self._mangle(node.id) == name]
        mentions += [inner.node for inner in self._comprehensions if name in inner.free]
        return all(any(_holds(handler, node) for handler in handlers) for node in mentions) and not any(
            _holds(outer, inner) for outer in handlers for inner in handlers
        )

    @cached_property
    def _functions(self) -> list[SymbolTable]:
        return [SymbolTable(node, self.private) for node in self._definitions]

    def _mangle(self, name: str) -> str:
        return mangle(name, self.private) if self.private else name

    def _walk(self, nodes: list[Any]) -> None:
        for node in nodes:
            kind = type(node)
            if kind is ast.Name:
                self._names.append(node)
            elif kind is ast.Attribute:
                nodes.append(node.value)
            elif kind is list:
                nodes += node
            elif kind in _fields:
                for field in _fields[kind]:
                    nodes.append(getattr(node, field))
            elif kind not in _LEAVES:
                nodes += self._parts(node)

    def _parts(self, node: Any) -> list[Any]:
        """Note what a node says of names, and return those of its parts that belong to this scope."""
        kind = type(node)
        if isinstance(node, _DEFINITIONS):
            self._definitions.append(node)
            if isinstance(node, ast.Lambda):
                return [node.args.defaults, node.args.kw_defaults]
            self._bind(node.name)
            if isinstance(node, ast.ClassDef):
                return [node.decorator_list, node.bases, node.keywords]
            return [node.decorator_list, node.args.defaults, node.args.kw_defaults, acting_annotations(node)]
        if kind in COMPREHENSIONS:
            self._comprehensions.append(inner := SymbolTable(node, self.private))
            self.awaits |= inner.awaits and kind is not ast.GeneratorExp
            (self._nonlocals.update if self.is_comprehension else self._bound.extend)(sorted(inner._nonlocals))
            return [node.generators[0].iter]
        if kind is ast.NamedExpr:
            if self.is_comprehension:
                self._nonlocals.add(self._mangle(node.target.id))
            return [node.target, node.value]
        if kind is ast.AnnAssign:
            is_idle = isinstance(node.target, ast.Name) and not node.simple and not node.value  # `(x): int`
            return [None if is_idle else node.target, node.value, acting_annotations(node)]
        if kind is ast.Await:
            self.awaits = True
        elif kind is ast.alias:
            self._bind(node.asname or node.name.partition(".")[0])
        elif kind is ast.Global or kind is ast.Nonlocal:
            (self.globals if kind is ast.Global else self._nonlocals).update(map(self._mangle, node.names))
        elif kind is ast.ExceptHandler:
            self._handlers.append(node)
            self._bind(node.name)
        elif kind in _CAPTURES:
            self._bind(getattr(node, _CAPTURES[kind]))
        else:
            _fields[kind] = tuple(field for field in kind._fields if field not in ("ctx", "op", "ops", "type_comment"))
        return list(ast.iter_child_nodes(node))

    def _bind(self, name: str | None) -> None:
        if name:
            self._bound.append(self._mangle(name))


def mangle(name: str, private: str) -> str:
    is_private = private and name.startswith("__") and not name.endswith("__") and "." not in name
    return f"_{private}{name}" if is_private else name


def acting_annotations(node: Any) -> list[ast.expr]:
    """Return the annotations of a `def` or an assignment that do more than name a type, in the order of evaluation."""
    found: list[Any]
    if isinstance(node, ast.AnnAssign):
        found = [node.annotation]
    else:
        found = [*[parameter.annotation for parameter in _parameters(node)], getattr(node, "returns", None)]
    return [part.value if isinstance(part, ast.Starred) else part for part in found if _acts(part)]


def _acts(annotation: ast.expr | None) -> bool:
    parts: list[Any] = [annotation]
    for part in parts:
        kind = type(part)
        if kind is ast.Subscript:
            parts += part.value, part.slice
        elif kind in _ACTING:
            return True
        elif kind is not ast.Name and kind not in _LEAVES:
            parts += ast.iter_child_nodes(part)
    return False


def _parameters(node: Any) -> list[Any]:
    if not isinstance(args := getattr(node, "args", None), ast.arguments):
        return []
    return list(filter(None, (*args.args, *args.posonlyargs, args.vararg, *args.kwonlyargs, args.kwarg)))


def _roots(node: Any) -> list[Any]:
    if not isinstance(node, COMPREHENSIONS):
        return [node.body]
    first, *others = node.generators  # The first iterable belongs to the scope around.
    return [first.target, first.ifs, others, [node.key, node.value] if isinstance(node, ast.DictComp) else node.elt]


def _holds(handler: ast.ExceptHandler, node: Any) -> bool:
    first = handler.body[0]
    start, end = (first.lineno, first.col_offset), (handler.end_lineno or 0, handler.end_col_offset or 0)
    return start <= (node.lineno, node.col_offset) < end

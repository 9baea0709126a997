"""Find the other files that use what a module defines, and those that may change it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.syntax.modules import Module, Scope
from dataflow.syntax.trees import last_name, walk

_READING = frozenset(
    {"get", "keys", "values", "items", "copy", "index", "count", "union", "intersection", "difference"}
)


def writers_of(definer: Module, name: str) -> Iterator[Module]:
    """Yield each that replaces a global or changes it in place, or that uses a function of `definer` which does."""
    for module in (definer, *_importers(definer, name)):
        for scope in module.scope.descendants(name):
            if any(_changes(node, _stem(definer), name) for node in walk(scope.body)):
                yield from users_of(scope) if module is definer else [module]


def users_of(scope: Scope) -> Iterator[Module]:
    """Yield each that may call a function: it names that, or the class or function around it."""
    while scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    return _importers(scope.module, scope.name) if scope.parent else iter(())


def is_imported(definer: Module, name: str) -> bool:
    return any(_importers(definer, name))


def _importers(definer: Module, name: str) -> Iterator[Module]:
    for module in definer.project.having("words", name):
        paths = (path.split(".") for path in module.outline.imports)
        if module is not definer and any(_may_reach(path, definer, name) for path in paths):
            yield module


def _may_reach(path: list[str], definer: Module, name: str) -> bool:
    """Whether an import is of the module or a package around it, or of the name or `*` from one of those."""
    if path[-1] in definer.parts:
        return True
    return path[-1] in (name, "*") and path[1:] != [] and (not path[-2] or path[-2] in definer.parts)


def _stem(module: Module) -> str:
    return module.parts[-2] if module.parts[-1] == "__init__" and module.parts[1:] else module.parts[-1]


def _changes(node: ast.AST, stem: str, name: str) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name() | ast.Attribute() as owner, attr=method)):
            return last_name(owner) == name and method not in _READING
        case ast.Subscript(value=owner, ctx=ast.Store() | ast.Del()) | ast.AugAssign(target=owner):
            return last_name(owner) == name
        case ast.Attribute(value=owner, attr=attribute, ctx=ast.Store()):
            return (last_name(owner), attribute) == (stem, name)
    return False

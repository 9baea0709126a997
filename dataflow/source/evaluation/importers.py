"""Find the other files that use what a module defines, and those that may change it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.syntax.modules import Module, Scope
from dataflow.syntax.trees import last_name, walk

_READING = frozenset(
    {"get", "keys", "values", "items", "copy", "index", "count", "union", "intersection", "difference"}
)


def writers_of(home: Module, name: str) -> Iterator[Module]:
    """Yield each that replaces a global or changes it in place, or that uses a function of `home` which does."""
    for module in (home, *_importers(home, name)):
        for scope in module.scope.descendants(name):
            if any(_changes(node, _stem(home), name) for node in walk(scope.body)):
                yield from users_of(scope) if module is home else [module]


def users_of(scope: Scope) -> Iterator[Module]:
    """Yield each that may call a function: it names that, or the class or function around it."""
    while scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    return _importers(scope.module, scope.name) if scope.parent else iter(())


def is_imported(home: Module, name: str) -> bool:
    return any(_importers(home, name))


def _importers(home: Module, name: str) -> Iterator[Module]:
    for module in home.project.having("words", name):
        paths = (path.split(".") for path in module.outline.imports)
        if module is not home and any(_may_reach(path, home, name) for path in paths):
            yield module


def _may_reach(path: list[str], home: Module, name: str) -> bool:
    """Whether an import is of the module or a package around it, or of the name or `*` from one of those."""
    if path[-1] in home.parts:
        return True
    return path[-1] in (name, "*") and path[1:] != [] and (not path[-2] or path[-2] in home.parts)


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

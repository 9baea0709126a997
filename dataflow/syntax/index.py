"""Which functions of a file mention which names, so that a question about one name opens few functions.

The walk goes by the fields of nodes and knows no statement, so no spelling can hide a name from it.
"""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

TOP = 0  # The unit of all that stands outside function bodies.
# Filed under `defines`: a class statement, and one whose bases may be classes that its unit does not name.
CLASS, COMPUTED_CLASS = "<class>", "<computed class>"

_BY_NAME = frozenset({"getattr", "setattr", "delattr"})
_NO_NAMES = frozenset({"ctx", "op", "ops", "annotation", "returns", "type_comment", "type_ignores", "kind"})
_fields: dict[type, tuple[str, ...]] = {}


class Index(NamedTuple):
    """A unit is the body of an outermost `def`, known by that `def`'s line. Each table gives a set of units as bits."""

    lines: tuple[int, ...]
    mentions: dict[str, int]  # Identifiers, and strings that could be one.
    stores: dict[str, int]  # Attributes that are assigned or deleted, and names that are declared `global`.
    defines: dict[str, int]  # Names of functions and classes.

    def units(self, table: str, name: str) -> list[int]:
        """Return the lines of the units that have a name in a table."""
        bits = getattr(self, table).get(key(name), 0)
        found = []
        while bits:
            found.append(self.lines[(bits & -bits).bit_length() - 1])
            bits &= bits - 1
        return found


def key(name: str) -> str:
    """Return what a name is filed under: a private name has one key, mangled or not."""
    return name if name.endswith("__") else name.rpartition("__")[2]


def index_of(tree: ast.Module) -> Index:
    lines = [TOP]
    tables: tuple[dict[str, int], ...] = ({}, {}, {})
    bodies: list[list[Any]] = [tree.body]
    for place, body in enumerate(bodies):
        functions: list[ast.FunctionDef | ast.AsyncFunctionDef] | None = None if place else []
        for table, names in zip(tables, _names(body, functions), strict=True):
            for name in names:
                filed = key(name) if "__" in name else name
                table[filed] = table.get(filed, 0) | 1 << place
        for function in functions or ():
            lines.append(function.lineno)
            bodies.append(function.body)
    return Index(tuple(lines), *tables)


def _names(body: list[Any], functions: list[Any] | None) -> tuple[set[str], ...]:
    """Return a unit's names for each table. Given `functions`, collect those and leave their bodies out."""
    mentions: set[str] = set()
    stores: set[str] = set()
    defines: set[str] = set()
    nodes = list(body)
    for node in nodes:
        kind = type(node)
        if kind is ast.Name:
            mentions.add(node.id)
        elif kind is ast.Attribute:
            # Every constructor has `super().__init__`, so that is looked for in a class's family.
            if node.attr != "__init__" or getattr(getattr(node.value, "func", None), "id", "") != "super":
                mentions.add(node.attr)
            if type(node.ctx) is not ast.Load:
                stores.add(node.attr)
            nodes.append(node.value)
        elif kind is ast.Constant:
            if type(node.value) is str and node.value.isidentifier():
                mentions.add(node.value)
        elif kind is ast.Call:
            if name := _constant_name(node):
                stores.update(() if node.func.id == "getattr" else (name,))
            else:
                nodes.append(node.func)
            nodes += node.args
            nodes += node.keywords
        elif kind is str:
            mentions.update(node.split("."))
        elif kind is list:
            nodes += node
        elif isinstance(node, ast.AST):
            if kind not in _fields:
                _fields[kind] = tuple(field for field in kind._fields if field not in _NO_NAMES)
            fields = _fields[kind]
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                defines.add(node.name)
                fields = tuple(field for field in fields if field != "name")
                if isinstance(node, ast.ClassDef):
                    is_plain = functions is not None and not any(isinstance(base, ast.Call) for base in node.bases)
                    defines.update((CLASS,) if is_plain or not node.bases else (CLASS, COMPUTED_CLASS))
                elif functions is not None:
                    functions.append(node)
                    fields = ("args", "decorator_list")
            elif isinstance(node, ast.Global):
                stores.update(node.names)
            for field in fields:
                if child := getattr(node, field, None):
                    nodes.append(child)
    return mentions, stores, defines


def _constant_name(call: ast.Call) -> str:
    """Return the attribute that a call such as `getattr(x, "name")` is about. That is no reflection."""
    if isinstance(call.func, ast.Name) and call.func.id in _BY_NAME and len(call.args) > 1:
        name = call.args[1]
        if isinstance(name, ast.Constant) and isinstance(name.value, str) and name.value.isidentifier():
            return name.value
    return ""

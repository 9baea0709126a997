"""What a file's text says of who may extend which class, so that a search for subclasses opens few files."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from typing import Any

from dataflow.syntax.trees import last_name, statements, targets

CLASS_MAKERS = ("type", "new_class")


def names_within(parts: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the names and attributes in some expressions, but for those that are called."""
    nodes = list(parts)
    for node in nodes:
        if type(node) is ast.Name:
            yield node.id
        elif type(node) is ast.Call:
            nodes += (*node.args, *node.keywords)
            nodes += [node.func.value] if type(node.func) is ast.Attribute else []
        elif type(node) is not ast.Constant:
            yield from (node.attr,) if type(node) is ast.Attribute else ()
            nodes += ast.iter_child_nodes(node)


def extended(classes: list[ast.ClassDef], calls: list[ast.Call]) -> set[str]:
    """Return the names in the bases of some classes, and in those that calls give to `type`."""
    made = (call.args[1] for call in calls if len(call.args) > 1 and last_name(call.func) in CLASS_MAKERS)
    return set(names_within([*(base for cls in classes for base in cls.bases), *made]))


def computes_a_base(unit: ast.AST, classes: list[ast.ClassDef], known: set[str]) -> bool:
    """Whether a base is anything but the name of a class or of an import, perhaps dotted or with type parameters."""
    nodes = () if isinstance(unit, ast.Module) else list(ast.walk(unit))
    variables = {node.arg for node in nodes if type(node) is ast.arg}
    variables |= {node.id for node in nodes if type(node) is ast.Name and type(node.ctx) is not ast.Load}
    for base in (base for cls in classes for base in cls.bases):
        while isinstance(base, ast.Attribute | ast.Subscript):
            base = base.value
        if type(base) is not ast.Name or base.id in variables or not (base.id in known or hasattr(builtins, base.id)):
            return True
    return False


def aliases(tree: ast.Module, imports: Iterable[ast.ImportFrom]) -> dict[str, list[str]]:
    """Return for each name those that an import, or an assignment outside functions, may derive from it."""
    pairs = [(alias.name, alias.asname) for node in imports for alias in node.names if alias.asname]
    blocks: list[Any] = [tree.body]
    for statement in (statement for block in blocks for statement in statements(block)):
        if type(statement) is ast.ClassDef:
            blocks.append(statement.body)
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            sources = list(names_within([statement.value]))
            pairs += [
                (source, last_name(target))
                for target, _ in (targets(statement) if sources else ())
                for source in sources
            ]
    found: dict[str, list[str]] = {}
    for source, alias in dict.fromkeys(pairs):
        found.setdefault(source, []).append(alias)
    return found

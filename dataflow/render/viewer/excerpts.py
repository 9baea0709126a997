"""Find the source that a node or a loop stands for."""

import ast
import linecache
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dataflow.errors import SourceError
from dataflow.graph import Node, Position
from dataflow.graph.actions import Question
from dataflow.render.overlays import AnnotatedGraph
from dataflow.render.text import clip
from dataflow.syntax import steps
from dataflow.syntax.known import Function, Live, Method, Partial
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Module, Project, Scope
from dataflow.syntax.trees import statements

MAX_LINES = 250
_LONGEST_LINE = 400


class Excerpt(NamedTuple):
    """Lines of a file, each with its number."""

    path: str
    lines: list[tuple[int, str]]


class Excerpts:
    def __init__(self, graphs: Sequence[AnnotatedGraph], reader: LiveReader) -> None:
        self.reader = reader
        scopes = (annotated.graph.context for annotated in graphs)
        self.modules = {scope.module.path: scope.module for scope in scopes if isinstance(scope, Scope)}
        self._ends: dict[str, dict[int, int]] = {}

    def of_nodes(self, nodes: Sequence[Node]) -> Excerpt | None:
        """Return the function that a node calls, if it can be found, or else the nodes' own statements."""
        if not nodes or nodes[0].position is None:
            return None
        action = nodes[0].action
        func = action.question if isinstance(action, Question) else getattr(action, "func", None)
        if func is not None and (scope := self._scope(func)):
            return _excerpt(scope.module, _numbers(scope.node))
        if type(action).__module__ != steps.__name__:
            return None if action is None else self.at(nodes[0].position)
        numbers = {node.position.line for node in nodes if node.position}
        for node in nodes:
            if isinstance(node.action, steps.Run):
                numbers.update(number for statement in node.action.statements for number in _numbers(statement))
            elif isinstance(node.action, steps.Test):
                numbers.update(_numbers(node.action.test))
            elif isinstance(node.action, steps.Recur):
                numbers.update(_numbers(node.action.syntax))
        return _excerpt(self._module(nodes[0].position.path), sorted(numbers))

    def at(self, position: Position | None) -> Excerpt | None:
        """Return the statement that begins at a position, or else its line."""
        if position is None:
            return None
        module = self._module(position.path)
        if position.path not in self._ends:
            try:
                found = [s for scope in module.scope.descendants() for s in statements(scope.body)]
            except SourceError:
                found = []
            self._ends[position.path] = {s.lineno: s.end_lineno or s.lineno for s in reversed(found)}
        return _excerpt(module, range(position.line, self._ends[position.path].get(position.line, position.line) + 1))

    def _module(self, path: str) -> Module:
        if path not in self.modules:
            self.modules[path] = Module(path, Project(), lambda path: "".join(linecache.getlines(path)))
        return self.modules[path]

    def _scope(self, func: Any) -> Scope | None:
        known = self.reader.describe(func)
        if isinstance(known, Live):
            known = self.reader.member(type(known.value), "__call__") or known
        while isinstance(known, Method | Partial):
            known = known.func
        return known.scope if isinstance(known, Function) else None


def around(scope: Scope, line: int) -> Excerpt | None:
    """Return the function or file that holds a line: all of it, or as much as is shown on each side of the line."""
    whole = _numbers(scope.node) if scope.parent else range(1, len(scope.module.lines) + 1)
    first = max(min(line - MAX_LINES // 4, whole.stop - MAX_LINES), whole.start)
    return _excerpt(scope.module, range(first, min(first + MAX_LINES, whole.stop)))


def _numbers(node: ast.AST) -> range:
    first = getattr(node, "lineno", 1)
    return range(first, (getattr(node, "end_lineno", None) or first) + 1)


def _excerpt(module: Module, numbers: Iterable[int]) -> Excerpt | None:
    lines = [(number, module.lines[number - 1]) for number in numbers if number <= len(module.lines)][:MAX_LINES]
    indents = [len(line) - len(line.lstrip()) for _, line in lines if line.strip()]
    if not indents:
        return None
    margin = min(indents)
    return Excerpt(module.path, [(number, clip(line[margin:], _LONGEST_LINE)) for number, line in lines])

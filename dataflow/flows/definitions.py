"""Find the `def` statement of a function in memory."""

from __future__ import annotations

import ast
import linecache
import warnings
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple

from dataflow.errors import PipelineValueError
from dataflow.flows.scopes import Def, parameters
from dataflow.graph import Position


class Definition(NamedTuple):
    """`owner` is the name of the innermost class around the `def`, or empty. The syntax is shared: never change it."""

    syntax: Def
    owner: str
    path: str
    lines: list[str]

    def position(self, node: ast.AST) -> Position:
        line, offset = getattr(node, "lineno", self.syntax.lineno), getattr(node, "col_offset", 0)
        return Position(self.path, line, len(self.lines[line - 1].encode()[:offset].decode()) + 1)

    def text(self, node: ast.stmt | ast.expr | ast.pattern) -> str:
        """Return the user's own words, on one line."""
        if node.lineno == node.end_lineno:
            return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()
        first, *rest = ast.unparse(node).split("\n")
        return f"{first} …" if rest else first


def find_definition(func: FunctionType) -> Definition:
    code = func.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, func.__globals__)
    if not lines:
        raise PipelineValueError(
            f"the flow `{func.__qualname__}` has no source to read: it was defined in {code.co_filename}. "
            "A flow is compiled from its source, so define it in a file or in a notebook's cell."
        )
    found = _definitions("".join(lines)).get((code.co_firstlineno, code.co_name))
    if found is None or len(parameters(found[0].args)) > len(code.co_varnames):
        raise changed_source(func)
    return Definition(*found, code.co_filename, lines)


def changed_source(func: FunctionType) -> PipelineValueError:
    code = func.__code__
    return PipelineValueError(
        f"the source at {code.co_filename}:{code.co_firstlineno} is not that of the flow `{func.__qualname__}`. "
        "If the file has changed since it was imported, import it again."
    )


@lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[int, str], tuple[Def, str]]:
    """Return a file's functions by first line and name, each with its class."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They were shown when the file was imported.
            stack: list[tuple[ast.AST, str]] = [(ast.parse(text), "")]
    except SyntaxError:
        return {}
    found = {}
    while stack:
        node, owner = stack.pop()
        if isinstance(node, Def):
            found[min(part.lineno for part in (node, *node.decorator_list)), node.name] = node, owner
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        stack += [(part, owner) for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr)]
    return found

"""Parse a file again, but the body of each function only when it is asked for.

A proof looks into a few functions of many files. Whole trees of them all would cost most of a scan's time and memory.
"""

import ast
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from dataflow.syntax import files
from dataflow.syntax.trees import Def, statements


class Skeleton(NamedTuple):
    """The last line of each outermost function's body by its first, in the text that has this checksum."""

    checksum: int
    bodies: dict[int, int]


class _Deferred:
    parse_body: Callable[[], list[ast.stmt]]

    @cached_property
    def body(self) -> list[ast.stmt]:
        return self.parse_body()


# Named as their bases are, for code that goes by the name of a node's type.
_DEFERRED = {base: type(base.__name__, (base, _Deferred), {}) for base in (ast.FunctionDef, ast.AsyncFunctionDef)}


def skeleton_of(tree: ast.Module, text: str) -> Skeleton:
    lines, bodies = text.split("\n"), {}
    for function in _outermost(tree):
        first, last = function.body[0], function.end_lineno or 0
        alone = not lines[first.lineno - 1][: first.col_offset].strip(" \t") and not lines[last - 1].endswith("\\")
        # A definition may begin above its own line, with a decorator.
        if alone and last > first.lineno and not hasattr(first, "decorator_list"):
            bodies[first.lineno] = last
    return Skeleton(_checksum(text), bodies)


def parse(text: str, lines: list[str], path: str, skeleton: Skeleton, on_parse: Callable[[int], None]) -> ast.Module:
    """Return a tree that reads as the whole one does. `on_parse` is told of the size of each piece that is parsed."""
    bodies = skeleton.bodies if skeleton.checksum == _checksum(text) else {}
    stubbed_lines = list(lines)
    for first, last in bodies.items():
        # An empty tuple takes up the same lines.
        indent = lines[first - 1].removesuffix(lines[first - 1].lstrip(" \t"))
        stubbed_lines[first - 1 : last] = [f"{indent}(", *[""] * (last - first - 1), ")"]

    def piece(source: str) -> ast.Module:
        on_parse(len(source) - source.count("\n"))
        return files.parse(source, path)

    def body(first: int) -> list[ast.stmt]:
        block = piece("\n".join([*[""] * (first - 2), "if 1:", *lines[first - 1 : bodies[first]]])).body[0]
        assert isinstance(block, ast.If)
        return block.body

    tree = piece("\n".join(stubbed_lines))
    for function in list(_outermost(tree)):
        if (first := function.body[0].lineno) in bodies:
            del function.body
            function.__class__ = _DEFERRED[type(function)]
            vars(function)["parse_body"] = partial(body, first)
    return tree


def _outermost(tree: ast.Module) -> Iterator[Def]:
    blocks = [tree.body]
    for block in blocks:
        for statement in statements(block):
            if isinstance(statement, ast.ClassDef):
                blocks.append(statement.body)
            elif isinstance(statement, Def):
                yield statement


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))

"""The types that an annotation names."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.syntax.trees import last_name

_FIRST = frozenset({"Annotated", "ClassVar", "Final", "Required", "NotRequired"})


def named_types(annotation: ast.expr) -> Iterator[tuple[str, ...]]:
    """Yield the dotted name of each type in a union, and an empty name for whatever is no plain type."""
    match annotation:
        case ast.Constant(None):
            pass
        case ast.Constant(str(text)):
            try:
                yield from named_types(ast.parse(text.strip(), mode="eval").body)
            except (SyntaxError, ValueError):
                yield ()
        case ast.BinOp(left, ast.BitOr(), right):
            yield from (*named_types(left), *named_types(right))
        case ast.Subscript(generic, given) if (name := last_name(generic)) in (*_FIRST, "Optional", "Union"):
            parts = given.elts if isinstance(given, ast.Tuple) else [given]
            for part in parts[:1] if name in _FIRST else parts:
                yield from named_types(part)
        case ast.Subscript(generic):
            yield from named_types(generic)
        case ast.Name(name):
            yield (name,)
        case ast.Attribute(owner, name):
            yield from ((*first, name) if first else () for first in named_types(owner))
        case _:
            yield ()

"""What would become of an error that a loop raises, in the loop's own function."""

import ast
from collections.abc import Collection, Iterator

from dataflow.api.fixing.edits import Unfixable
from dataflow.api.fixing.layout import Layout, Loop
from dataflow.syntax.trees import last_name, statements

_CATCH_ALL = frozenset({"Exception", "BaseException"})


def error_for(layout: Layout, loop: Loop, endless: Collection[int]) -> tuple[str, str]:
    """Return the class for a cap to raise, and a caveat if it will be caught. `endless` has lines of runaway loops."""
    catchers = list(_catchers(layout, loop))
    # A handler for `RuntimeError` was written for something else.
    is_taken = any("RuntimeError" in classes for _, classes, _ in catchers) or _rebinds(layout.tree, "RuntimeError")
    error = "Exception" if is_taken else "RuntimeError"
    for statement, classes, text in catchers:
        if classes & _CATCH_ALL:
            if any(isinstance(outer, Loop) and outer.lineno in endless for outer, _ in layout.around(statement)):
                raise Unfixable(f"`{text}` would swallow a cap's error, and the uncapped loop round that would go on")
            return error, f"; the `{text}` round the loop will catch it"
    return error, ""


def _catchers(layout: Layout, loop: Loop) -> Iterator[tuple[ast.AST, set[str], str]]:
    """Yield each statement that may stop an error on its way out, with the names of what it stops, and its text."""
    for statement, child in layout.around(loop):
        if isinstance(statement, ast.Try | ast.TryStar):
            for handler in statement.handlers if child in statement.body else ():
                if not isinstance(handler.body[-1], ast.Raise):
                    text = f"except {ast.unparse(handler.type)}" if handler.type else "except"
                    yield statement, _classes([handler.type]) if handler.type else set(_CATCH_ALL), text
            ends = (ast.Return, ast.Continue, ast.Break)
            if child not in statement.finalbody and any(isinstance(s, ends) for s in statements(statement.finalbody)):
                yield statement, set(_CATCH_ALL), "finally"
        elif isinstance(statement, ast.With | ast.AsyncWith):
            for call in (item.context_expr for item in statement.items):
                if isinstance(call, ast.Call) and last_name(call) == "suppress":
                    yield statement, _classes(call.args), ast.unparse(call)


def _classes(nodes: list[ast.expr]) -> set[str]:
    return {last_name(one) for node in nodes for one in (node.elts if isinstance(node, ast.Tuple) else [node])}


def _rebinds(tree: ast.Module, name: str) -> bool:
    return any(
        (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name)
        or name in (getattr(node, "asname", None) or getattr(node, "name", None), getattr(node, "arg", None))
        for node in ast.walk(tree)
    )

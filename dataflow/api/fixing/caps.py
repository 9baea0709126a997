"""Give a `while` or `for` statement a new counter, and an error for when it runs out.

The count is the first thing in the body, so no `continue` skips it and no `try` in the loop catches its error. The
header stays as it is, and with it any `else`, and whatever the test does.
"""

import ast
from collections.abc import Collection, Iterator

from dataflow.api.fixing.edits import Patch, Unfixable
from dataflow.api.fixing.handlers import error_for
from dataflow.api.fixing.layout import Block, Layout, Loop
from dataflow.api.fixing.limits import OwnCap, integer, is_plain, switched_off
from dataflow.syntax.trees import statements, targets, walk


def added_caps(
    layout: Layout,
    loop: Loop,
    most: int,
    own: list[OwnCap],
    unit: str,
    taken: Collection[str],
    endless: Collection[int],
) -> Iterator[Patch]:
    """Yield caps of `most` passes: first those that give way to the loop's `own`, where a caller sets that higher.

    `unit` is the word for its passes, `taken` the names of other patches, and `endless` the lines of runaway loops.
    """
    scope = layout.scope(loop)
    if any(_reads_all_names(node) for node in walk(scope.body)) and not isinstance(scope, ast.Module):
        raise Unfixable("a new counter would show in `locals()`")
    error, caveat = error_for(layout, loop, endless)
    name = layout.fresh_name(scope, [unit, "passes", "iterations"], taken)

    def patch(passes: int, only_if: str = "", unless: str = "") -> Patch:
        amount = f"{passes} {unit.removesuffix('s') if passes == 1 else unit}"
        guard = [
            f"{name} += 1",
            f"if {name} > {passes}{f' and {only_if}' if only_if else ''}:",
            f"{layout.indents(loop).unit}{raising(layout, scope, error, amount + ' or more' * bool(only_if))}",
        ]
        edits = [layout.above(loop, [f"{name} = 0"]), layout.at_the_top(loop, guard)]
        return Patch(f"raise `{error}` after {amount}{unless}{caveat}", edits, name)

    for cap in own:
        limit = _allowance(layout, loop, cap)
        if limit is None:
            continue
        text, number = ast.unparse(limit), integer(limit)
        slack = cap.guard is not None or cap.relation in (ast.LtE, ast.GtE)
        if number is not None:
            yield patch(max(most, number + slack))
            continue
        if off := switched_off(loop, limit):
            yield patch(most, off[0] if len(off) == 1 else f"({' or '.join(off)})", f", unless `{text}` is set")
        beyond = f"{name} > {text}{' + 1' * slack}"
        yield patch(most, f"({' or '.join([*off, beyond])})" if off else beyond, f", or `{text}` if that is more")
    yield patch(most)


def raising(layout: Layout, scope: Block, error: str, amount: str) -> str:
    subject = "The loop" if isinstance(scope, ast.Module) else f"The loop in {scope.name}"
    return f"raise {error}({layout.quoted(f'{subject} did not end in {amount}')})"


def _allowance(layout: Layout, loop: Loop, cap: OwnCap) -> ast.expr | None:
    """Return about how many passes a cap allows: its limit, or where a countdown starts."""
    if cap.relation not in (ast.Gt, ast.GtE):
        return cap.limit
    counter = ast.unparse(cap.counter)
    before = (one for one in statements(layout.scope(loop).body) if one.lineno < loop.lineno)
    starts = [value for one in before for target, value in targets(one) if ast.unparse(target) == counter]
    return starts[0] if len(starts) == 1 and starts[0] is not None and is_plain(starts[0]) else None


def _reads_all_names(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and not node.args and getattr(node.func, "id", "") in ("locals", "vars")

"""Give a `while` or `for` statement a new counter, and an error for when it runs out.

The count is the first thing in the body, so no `continue` skips it and no `try` in the loop catches its error. The
header stays as it is, and with it any `else`, and whatever the test does.
"""

import ast
from collections.abc import Collection, Iterator

from dataflow.analysis.report import Finding
from dataflow.api.fixing.edits import Patch, Unfixable
from dataflow.api.fixing.handlers import error_for
from dataflow.api.fixing.layout import Block, Layout, Loop
from dataflow.api.fixing.own_caps import allowances, definitions, integer, off_switches
from dataflow.syntax.trees import dotted, walk


def added_caps(
    layout: Layout, loop: Loop, finding: Finding, most: int, unit: str, taken: Collection[str], endless: Collection[int]
) -> Iterator[Patch]:
    """Yield caps of `most` passes: first those that give way to a limit of the loop's own, where that is higher.

    `unit` is the word for its passes, `taken` the names of other patches, and `endless` the lines of runaway loops.
    """
    scope = layout.scope(loop)
    if not isinstance(loop, ast.While) and not any(_only_counts(layout, node) for node in _items(layout, loop.iter)):
        raise Unfixable("it goes through data, which a cap would cut short")
    if any(_reads_all_names(node) for node in walk(scope.body)) and not isinstance(scope, ast.Module):
        raise Unfixable("a new counter would show in `locals()`")
    error, caveat = error_for(layout, loop, endless)
    name = layout.fresh_name(scope, [unit, "passes", "iterations"], taken)
    limits = list(allowances(layout, loop, finding.message))
    most = max([most, *((integer(limit) or 0) + slack for limit, slack, _ in limits)])
    amount = f"{most} {unit.removesuffix('s') if most == 1 else unit}"

    def patch(conditions: list[str], remark: str) -> Patch:
        only_if = f" and ({' or '.join(conditions)})" if conditions[1:] else "".join(f" and {c}" for c in conditions)
        error_line = layout.indents(loop).unit + raising(layout, scope, error, amount)
        guard = [f"{name} += 1", f"if {name} > {most}{only_if}:", error_line]
        edits = [layout.above(loop, [f"{name} = 0"]), layout.at_the_top(loop, guard)]
        return Patch(f"raise `{error}` after {amount}{remark}{caveat}", edits, name)

    switches = off_switches(layout, loop)
    settings = {ast.unparse(one.limit): one for one in limits if integer(one.limit) is None}
    if finding.rule == "optional-cap":
        for setting, off in switches.items():
            yield patch(off, f", unless `{setting}` is set")
    for setting, (limit, slack, unless) in settings.items():
        beyond = ast.Compare(
            ast.Name(name), [ast.Gt()], [ast.BinOp(limit, ast.Add(), ast.Constant(1)) if slack else limit]
        )
        skipping = unless or switches.get(setting, [])
        yield patch([*skipping, ast.unparse(beyond)], f", or `{setting}` if that is more")
    yield patch([], "".join(f", however high `{setting}` is" for setting in list(settings)[:1]))


def raising(layout: Layout, scope: Block, error: str, amount: str) -> str:
    subject = "The loop" if isinstance(scope, ast.Module) else f"The loop in {scope.name}"
    return f"raise {error}({layout.quoted(f'{subject} did not end in {amount}')})"


def _items(layout: Layout, items: ast.expr) -> Iterator[ast.AST]:
    return walk([items, *definitions(layout, items)])


def _only_counts(layout: Layout, node: ast.AST) -> bool:
    """Whether it gives items only to keep a loop going, as `itertools.count()` and `iter(ask, "done")` do."""
    if not isinstance(node, ast.Call):
        return False
    if dotted(node) == "range":
        return not any(isinstance(inner, ast.Call) and dotted(inner) == "len" for inner in walk(node.args))
    endless = {"itertools.count", "itertools.cycle", "itertools.repeat"}
    return bool(layout.imported(node.func) & endless) or (dotted(node) == "iter" and len(node.args) == 2)


def _reads_all_names(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and not node.args and getattr(node.func, "id", "") in ("locals", "vars")

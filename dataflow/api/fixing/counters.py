"""Mend a cap that its loop gets round, where the author's meaning is plain and nothing else can see the change."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from dataflow.analysis.roles.name_hints import words
from dataflow.api.fixing.edits import Edit, Patch, Point, insertion
from dataflow.api.fixing.layout import Layout, Loop, indented
from dataflow.api.fixing.own_caps import OwnCap, integer, own_caps, step_of
from dataflow.syntax.trees import dotted, statements, targets, walk

# An attempt counts whether it succeeds or not. A turn may be one of a number that must all be taken.
_ATTEMPTS = frozenset("attempt attempts tries try retry retries".split())
_TURNS = frozenset("turn turns step steps round rounds iteration iterations iter iters loop loops pass passes".split())
_IDLE = frozenset("print log logger logging warn warning sleep".split())
_LIMITS = frozenset({"max", "maximum", "limit", "cap"})
_ORDERINGS = {("!=", True): "<", ("!=", False): ">", ("==", True): ">=", ("==", False): "<="}


def repairs(layout: Layout, loop: Loop, message: str) -> Iterator[Patch]:
    for cap in own_caps(loop, message):
        is_plain = cap.guard is None or not cap.guard.orelse
        if is_plain and isinstance(cap.counter, ast.Name) and _is_private(layout, loop, cap.counter.id):
            stores = _stores(loop.body, cap.counter.id)
            if cap.relation is ast.NotEq:
                yield from _order(layout, loop, cap, stores)
            elif cap.relation is not ast.Eq:
                yield from _count_every_pass(layout, loop, cap, stores)


def _order(layout: Layout, loop: Loop, cap: OwnCap, stores: list[ast.stmt]) -> Iterator[Patch]:
    """`!=` and `<` agree until the limit is passed, but only if the counter starts short of it."""
    name, steps = ast.unparse(cap.counter), [step_of(store) for store in stores]
    starts = [_constant(layout, _value(store, name)) for store in _stores(layout.scope(loop).body, name)]
    known = [start for start in starts if start is not None]
    limit = _constant(layout, cap.limit)
    if limit is None or not steps or not known or len(known) + len(stores) != len(starts):
        return
    if all((limit - start) * step > 0 for start in known for step in steps):
        tokens = layout.tokens_from(layout.end(cap.comparison.left))
        operator = next(token for token in tokens if token.string != ")")
        ordering = _ORDERINGS[operator.string, (steps[0] > 0) == (cap.comparison.left is cap.counter)]
        edit = Edit(Point(*operator.start), Point(*operator.end), ordering)
        yield Patch(f"compare `{name}` with `{ordering}`, not `{operator.string}`", [edit])


def _count_every_pass(layout: Layout, loop: Loop, cap: OwnCap, stores: list[ast.stmt]) -> Iterator[Patch]:
    if (
        len(stores) > 1
        or not _counts_passes(layout, loop, cap, stores)
        or _is_read_elsewhere(layout, loop, cap, stores)
    ):
        return
    edits, name = [], ast.unparse(cap.counter)
    if not stores:
        lines = [f"{name} {'+' if cap.relation in (ast.Lt, ast.LtE) else '-'}= 1"]
        description = f"add `{lines[0]}`, so that every pass counts"
    elif _can_move(layout, loop, step := stores[0]):
        first, end = layout.first_line(step), len(layout.lines[step.lineno - 1])
        lines = [line.lstrip() for line in layout.lines[first - 1 : step.lineno] if line.strip()]
        is_alone = _block(layout, step) == [step]
        left = f"{layout.indent(step.lineno)}pass" if is_alone else ""
        edits = [Edit(Point(first, 0), Point(step.lineno, end + (not is_alone)), left)]
        description = f"move `{ast.unparse(step)}` up, so that every pass counts"
    else:
        return
    if cap.guard is None:
        yield Patch(description, [layout.at_the_top(loop, lines), *edits])
    # The step stays after its test, or the loop would make one pass fewer.
    elif cap.guard in loop.body[:-1] and all(store.lineno > (cap.guard.end_lineno or 0) for store in stores):
        text = indented(lines, layout.indents(loop).body)
        after = next(token for token in layout.tokens_from(layout.end(cap.guard)) if not token.string.strip())
        yield Patch(description, [insertion(Point(after.start[0] + 1, 0), text), *edits])


def _counts_passes(layout: Layout, loop: Loop, cap: OwnCap, stores: list[ast.stmt]) -> bool:
    """A count of results or of failures skips passes on purpose, and a loop that counted them would stop short."""
    counter, limit = words(ast.unparse(cap.counter)), words(ast.unparse(cap.limit))
    said = counter if counter & (_ATTEMPTS | _TURNS) or len(ast.unparse(cap.counter)) > 1 else limit
    inside = list(statements(loop.body))
    if said & _ATTEMPTS:
        skips = (one for one in inside if isinstance(one, ast.Continue))
        return all(_is_unconditional(layout, loop, store) for store in stores) and all(
            _follows_a_failure(layout, loop, skip) for skip in skips
        )
    exits = (one for one in inside if isinstance(one, ast.Break | ast.Return) and layout.parent(one) is not cap.guard)
    ends_otherwise = isinstance(layout.parent(cap.comparison), ast.BoolOp) or any(exits)
    return bool(said & _TURNS) and (ends_otherwise or bool(limit & _LIMITS))


def _is_unconditional(layout: Layout, loop: Loop, statement: ast.stmt) -> bool:
    """Whether only an exception or a jump can skip it."""
    holders = takewhile(lambda pair: pair[0] is not loop, layout.around(statement))
    return all(isinstance(holder, ast.Try | ast.With | ast.AsyncWith) for holder, _ in holders)


def _follows_a_failure(layout: Layout, loop: Loop, skip: ast.Continue) -> bool:
    """Whether a `continue` gives a pass up. After work, such as a tool's call, it goes on to the next turn."""
    holders = takewhile(lambda pair: pair[0] is not loop, layout.around(skip))
    if any(isinstance(holder, ast.ExceptHandler) for holder, _ in holders):
        return True
    return all(isinstance(one, ast.Expr) and words(dotted(one.value)) & _IDLE for one in _block(layout, skip)[:-1])


def _block(layout: Layout, statement: ast.stmt) -> list[ast.stmt]:
    fields = (value for _, value in ast.iter_fields(layout.parent(statement)))
    return next(value for value in fields if isinstance(value, list) and statement in value)


def _is_read_elsewhere(layout: Layout, loop: Loop, cap: OwnCap, stores: list[ast.stmt]) -> bool:
    """Whether anything but the cap can read the counter before the cap is reached."""
    scope, name = layout.scope(loop), ast.unparse(cap.counter)
    blind: list[ast.AST] = [cap.comparison, *stores]
    if (cap.guard.test if cap.guard else getattr(loop, "test", None)) is cap.comparison:
        blind += cap.guard.body if cap.guard else loop.orelse
        breaks = (one for one in statements(loop.body) if isinstance(one, ast.Break))
        leaves_at_the_cap = cap.guard is None or isinstance(getattr(loop, "test", None), ast.Constant)
        if leaves_at_the_cap and loop in scope.body and all(layout.parent(one) is cap.guard for one in breaks):
            blind += scope.body[scope.body.index(loop) + 1 :]
    unseen = set(walk(blind))
    return any(
        (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load) and node not in unseen)
        for node in ast.walk(scope)
    )


def _can_move(layout: Layout, loop: Loop, step: ast.stmt) -> bool:
    rest = layout.lines[step.lineno - 1][layout.end(step).column :].strip()
    is_one_line = step.lineno == step.end_lineno and layout.starts_its_line(step) and rest[:1] in ("", "#")
    nearest = next(parent for parent, _ in layout.around(step) if isinstance(parent, Loop))
    return bool(step_of(step)) and is_one_line and nearest is loop


def _is_private(layout: Layout, loop: Loop, name: str) -> bool:
    """Whether a name is a variable of the loop's own function or script, which no other code assigns."""
    scope = layout.scope(loop)
    shared = any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in ast.walk(scope))
    return not shared and not isinstance(scope, ast.ClassDef)


def _stores(body: list[ast.stmt], name: str) -> list[ast.stmt]:
    return [one for one in statements(body) if any(getattr(target, "id", "") == name for target, _ in targets(one))]


def _value(store: ast.stmt, name: str) -> ast.expr | None:
    return next(value for target, value in targets(store) if getattr(target, "id", "") == name)


def _constant(layout: Layout, node: ast.expr | None) -> int | None:
    """Return the value of an integer, or of a name that the file binds just once, to one."""
    if not isinstance(node, ast.Name):
        return integer(node)
    bindings = [
        other
        for other in ast.walk(layout.tree)
        if (isinstance(other, ast.Name) and other.id == node.id and not isinstance(other.ctx, ast.Load))
        or (isinstance(other, ast.arg) and other.arg == node.id)
    ]
    store = layout.parent(bindings[0]) if len(bindings) == 1 else None
    return integer(store.value) if isinstance(store, ast.Assign | ast.AnnAssign) else None

"""The caps that a loop's author wrote, as they are spelt. Whether one holds is for the prover to say."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.api.fixing.layout import Block, Layout, Loop
from dataflow.syntax.trees import Def, statements, targets, walk

_EXITS = (ast.Break, ast.Return, ast.Raise)
_ENDLESS = re.compile(r"(\w+\.)?(inf|maxsize)|float\('inf(inity)?'\)", re.IGNORECASE)
_MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_NEGATED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}


class OwnCap(NamedTuple):
    """The loop goes on while `counter relation limit`. `guard` is the `if` that tests it, unless the header does."""

    comparison: ast.Compare
    counter: ast.expr
    relation: type[ast.cmpop]
    limit: ast.expr
    guard: ast.If | None


def own_caps(loop: Loop, message: str) -> Iterator[OwnCap]:
    """Yield the comparisons that end a loop, of a counter that it steps or that a finding's message quotes."""
    body = list(statements(loop.body))
    assigned = {ast.unparse(target) for statement in [loop, *body] for target, _ in targets(statement)}
    stepped = {ast.unparse(target) for statement in body for target, _ in targets(statement) if step_of(statement)}
    for test, goes_on_if, guard in _exit_tests(loop):
        for comparison, goes_on in _comparisons(test, goes_on_if):
            relation = type(comparison.ops[0]) if goes_on else _NEGATED[type(comparison.ops[0])]
            left, right = comparison.left, comparison.comparators[0]
            for counter, how, limit in ((left, relation, right), (right, _MIRRORED.get(relation, relation), left)):
                counts = ast.unparse(counter) in stepped or f"`{ast.unparse(counter)}`" in message
                if counts and _is_plain(counter) and _is_plain(limit) and ast.unparse(limit) not in assigned:
                    yield OwnCap(comparison, counter, how, limit, guard)


def allowances(layout: Layout, loop: Loop, message: str) -> Iterator[tuple[ast.expr, bool]]:
    """Yield how many passes each cap allows, and whether it may be one more: its limit, or where a countdown starts."""
    for cap in own_caps(loop, message):
        limits = definitions(layout, cap.counter) if cap.relation in (ast.Gt, ast.GtE) else [cap.limit]
        if len(limits) == 1 and _is_plain(limits[0]):
            yield limits[0], cap.guard is not None or cap.relation in (ast.LtE, ast.GtE)


def definitions(layout: Layout, node: ast.expr) -> list[ast.expr]:
    """Return the values that earlier statements of its scope give to the variables in an expression."""
    names = {ast.unparse(one) for one in walk([node]) if isinstance(one, ast.expr) and _is_plain(one)}
    before = (one for one in statements(layout.scope(node).body) if one.lineno < node.lineno and not step_of(one))
    return [value for one in before for target, value in targets(one) if value and ast.unparse(target) in names]


def off_switches(layout: Layout, loop: Loop) -> dict[str, list[str]]:
    """Return the settings that a loop's exits ask about, each with the tests that say that it is off."""
    tests = [test for test, _, _ in _exit_tests(loop)] + ([] if isinstance(loop, ast.While) else [loop.iter])
    assigned = {ast.unparse(target) for one in statements([loop]) for target, _ in targets(one)}
    defaults = _endless_defaults(layout.scope(loop))
    found: dict[str, dict[int, str]] = {}
    for node in walk([*tests, *(value for test in tests for value in definitions(layout, test))]):
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], [ast.Constant(None)]):
                asked, rank, form = [left], 0, "{} is None"
            case ast.BoolOp(values=asked):
                rank, form = 1, "not {}"
            case ast.UnaryOp(ast.Not(), value) | ast.IfExp(value):
                asked, rank, form = [value], 1, "not {}"
            case ast.Compare(left, [_], [right]) if integer(right) in (-1, 0):
                asked, rank, form = [left], 2, "{} <= 0"
            case ast.Name(name) if name in defaults:
                asked, rank, form = [node], 3, f"{{}} == {defaults[name]}"
            case _:
                continue
        for name in (ast.unparse(one) for one in asked if _is_plain(one) and integer(one) is None):
            if name not in assigned:
                found.setdefault(name, {})[rank] = form.format(name)
    return {name: [tests[rank] for rank in sorted(tests)] for name, tests in found.items()}


def step_of(statement: ast.stmt) -> int:
    """Return the constant that a statement adds to its target, or 0."""
    match statement:
        case ast.AugAssign(op=op, value=value):
            pass
        case ast.Assign([target], ast.BinOp(left, op, value)) if ast.unparse(target) == ast.unparse(left):
            pass
        case _:
            return 0
    sign = 1 if isinstance(op, ast.Add) else -1 if isinstance(op, ast.Sub) else 0
    return sign * (integer(value) or 0)


def integer(node: ast.expr | None) -> int | None:
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None


def _is_plain(node: ast.expr) -> bool:
    """Whether it is an integer, or a name with attributes and constant keys, and so can be read once more."""
    if integer(node) is not None:
        return True
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
        node = node.value
    return isinstance(node, ast.Name)


def _endless_defaults(scope: Block) -> dict[str, str]:
    """Return the parameters whose default is infinity or `sys.maxsize`, with that as it is written."""
    if not isinstance(scope, Def):
        return {}
    given = scope.args
    positional = zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1], strict=False)
    pairs = [*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    written = {parameter.arg: ast.unparse(default) for parameter, default in pairs if default}
    return {name: text for name, text in written.items() if _ENDLESS.fullmatch(text)}


def _exit_tests(loop: Loop) -> Iterator[tuple[ast.expr, bool, ast.If | None]]:
    """Yield each test that can end a loop, the outcome with which the loop goes on, and its `if` if it has one."""
    flags = set()
    if isinstance(loop, ast.While):
        flags = {node.id for node in walk([loop.test]) if isinstance(node, ast.Name)}
        yield loop.test, True, None
    for guard in statements(loop.body):
        if isinstance(guard, ast.If):
            for branch, goes_on_if in ((guard.body, False), (guard.orelse, True)):
                values = (value for one in branch for target, value in targets(one) if ast.unparse(target) in flags)
                sets_a_flag = any(isinstance(getattr(value, "value", None), bool) for value in values)
                if sets_a_flag or (branch and isinstance(branch[-1], _EXITS)):
                    yield guard.test, goes_on_if, guard


def _comparisons(test: ast.expr, holds: bool) -> Iterator[tuple[ast.Compare, bool]]:
    match test:
        case ast.Compare(ops=[op]) if type(op) in _NEGATED:
            yield test, holds
        case ast.UnaryOp(ast.Not(), operand):
            yield from _comparisons(operand, not holds)
        case ast.BoolOp(values=values):
            for value in values:
                yield from _comparisons(value, holds)
        case ast.IfExp(body=body, orelse=orelse):
            yield from _comparisons(body, holds)
            yield from _comparisons(orelse, holds)

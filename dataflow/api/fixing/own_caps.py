"""The caps that a loop's author wrote, as they are spelt. Whether one holds is for the prover to say."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from dataflow.api.fixing.layout import Block, Layout, Loop
from dataflow.syntax.trees import Def, dotted, last_name, statements, targets, walk

_EXITS = (ast.Break, ast.Return, ast.Raise)
_PURE = (
    ast.Name,
    ast.Constant,
    ast.Attribute,
    ast.Subscript,
    ast.Tuple,
    ast.Call,
    ast.BinOp,
    ast.UnaryOp,
    ast.BoolOp,
    ast.Compare,
)
_PURE_CALLS = frozenset("int float len min max isinstance hasattr getattr".split())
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
    assigned = _assigned(loop)
    stepped = {ast.unparse(target) for statement in body for target, _ in targets(statement) if step_of(statement)}
    for test, goes_on_if, guard in _exit_tests(loop):
        for comparison, goes_on in _comparisons(test, goes_on_if):
            relation = type(comparison.ops[0]) if goes_on else _NEGATED[type(comparison.ops[0])]
            left, right = comparison.left, comparison.comparators[0]
            for counter, how, limit in ((left, relation, right), (right, _MIRRORED.get(relation, relation), left)):
                counts = ast.unparse(counter) in stepped or f"`{ast.unparse(counter)}`" in message
                is_a_length = isinstance(counter, ast.Call) and dotted(counter) == "len" and how in (ast.Lt, ast.LtE)
                if (is_a_length or (counts and _is_plain(counter))) and _is_steady(limit, assigned):
                    yield OwnCap(comparison, counter, how, limit, guard)


class Allowance(NamedTuple):
    """How many passes a cap allows: its limit, or where a countdown starts. `slack` is whether it may be one more.

    The loop reads the limit only if none of `unless` is true, so no other code may either.
    """

    limit: ast.expr
    slack: bool
    unless: list[str]


def allowances(layout: Layout, loop: Loop, message: str) -> Iterator[Allowance]:
    assigned = _assigned(loop)
    for cap in own_caps(loop, message):
        limits = [cap.limit]
        if cap.relation in (ast.Gt, ast.GtE):
            default = _defaults(layout.scope(loop)).get(ast.unparse(cap.counter))
            limits = definitions(layout, cap.counter) or ([default] if default and integer(default) else [])
        if len(limits) == 1 and _is_steady(limits[0], assigned):
            tests = (one for one in _tests_before(layout, loop, cap.comparison) if _is_steady(one[0], assigned))
            unless = [ast.unparse(ast.UnaryOp(ast.Not(), test) if holds else test) for test, holds in tests]
            yield Allowance(limits[0], cap.guard is not None or cap.relation in (ast.LtE, ast.GtE), unless[::-1])


def _tests_before(layout: Layout, loop: Loop, node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """Yield the tests on a pass's way to an expression, the last first, each with the outcome that leads there."""
    while node is not loop:
        parent = layout.parent(node)
        if isinstance(parent, ast.BoolOp):
            earlier = takewhile(lambda value, node=node: value is not node, parent.values)  # type: ignore[misc]
            yield from [(value, isinstance(parent.op, ast.And)) for value in earlier][::-1]
        elif isinstance(parent, ast.If | ast.IfExp) and node is not parent.test:
            holds = node in parent.body if isinstance(parent, ast.If) else node is parent.body
            is_a_chain = isinstance(parent.test, ast.BoolOp) and isinstance(parent.test.op, ast.And) == holds
            yield from (
                (test, holds) for test in (getattr(parent.test, "values", []) if is_a_chain else [parent.test])[::-1]
            )
        node = parent


def _assigned(loop: Loop) -> set[str]:
    return {ast.unparse(target) for statement in statements([loop]) for target, _ in targets(statement)}


def _is_steady(node: ast.expr, assigned: set[str]) -> bool:
    """Whether an expression has no effect, and reads nothing that a loop assigns."""
    return all(
        ast.unparse(part) not in assigned
        and isinstance(part, _PURE)
        and (not isinstance(part, ast.Call) or dotted(part) in _PURE_CALLS or _is_a_lookup(part))
        for part in ast.walk(node)
        if isinstance(part, ast.expr)
    )


def _is_a_lookup(call: ast.Call) -> bool:
    return last_name(call) in ("get", "getenv") and bool(call.args) and isinstance(call.args[0], ast.Constant)


def definitions(layout: Layout, node: ast.expr) -> list[ast.expr]:
    """Return the values that earlier statements of its scope give to the variables in an expression."""
    names = {ast.unparse(one) for one in walk([node]) if isinstance(one, ast.expr) and _is_plain(one)}
    before = (one for one in statements(layout.scope(node).body) if one.lineno < node.lineno and not step_of(one))
    return [value for one in before for target, value in targets(one) if value and ast.unparse(target) in names]


def off_switches(layout: Layout, loop: Loop) -> dict[str, list[str]]:
    """Return the settings that a loop's exits ask about, each with the tests that say that it is off."""
    tests = [test for test, _, _ in _exit_tests(loop)] + ([] if isinstance(loop, ast.While) else [loop.iter])
    assigned = _assigned(loop)
    written = {name: ast.unparse(default) for name, default in _defaults(layout.scope(loop)).items()}
    defaults = {name: text for name, text in written.items() if _ENDLESS.fullmatch(text)}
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


def _defaults(scope: Block) -> dict[str, ast.expr]:
    if not isinstance(scope, Def):
        return {}
    given = scope.args
    positional = zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1], strict=False)
    pairs = [*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    return {parameter.arg: default for parameter, default in pairs if default}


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

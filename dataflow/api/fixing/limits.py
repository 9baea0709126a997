"""The caps that a loop's author wrote, as they are spelt. Whether one holds is for the prover to say."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.api.fixing.layout import Loop
from dataflow.syntax.trees import statements, targets, walk

_EXITS = (ast.Break, ast.Return, ast.Raise)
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
    tests: list[tuple[ast.expr, ast.If | None]] = [(loop.test, None)] if isinstance(loop, ast.While) else []
    tests += [(one.test, one) for one in body if isinstance(one, ast.If) and isinstance(one.body[-1], _EXITS)]
    for test, guard in tests:
        for comparison, goes_on in _comparisons(test, guard is None):
            relation = type(comparison.ops[0]) if goes_on else _NEGATED[type(comparison.ops[0])]
            left, right = comparison.left, comparison.comparators[0]
            for counter, how, limit in ((left, relation, right), (right, _MIRRORED.get(relation, relation), left)):
                name = ast.unparse(counter)
                counts = name in stepped or f"`{name}`" in message or (name in assigned and guard is not None)
                if counts and is_plain(counter) and is_plain(limit) and ast.unparse(limit) not in assigned:
                    yield OwnCap(comparison, counter, how, limit, guard)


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


def is_plain(node: ast.expr) -> bool:
    """Whether it is an integer, or a name with attributes and constant keys, and so can be read once more."""
    if integer(node) is not None:
        return True
    while isinstance(node, ast.Attribute) or (isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)):
        node = node.value
    return isinstance(node, ast.Name)


def switched_off(loop: Loop, limit: ast.expr) -> list[str]:
    """Return the tests that say that a limit is off, in the ways that the loop itself asks."""
    name, found = ast.unparse(limit), {}
    for node in walk([loop]):
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq()], [ast.Constant(None)]):
                asked, rank, test = [left], 0, f"{name} is None"
            case ast.BoolOp(values=asked):
                rank, test = 1, f"not {name}"
            case ast.UnaryOp(ast.Not(), value) | ast.If(value) | ast.IfExp(value):
                asked, rank, test = [value], 1, f"not {name}"
            case ast.Compare(left, [_], [right]) if integer(right) in (-1, 0):
                asked, rank, test = [left], 2, f"{name} <= 0"
            case _:
                continue
        if any(isinstance(one, type(limit)) and ast.unparse(one) == name for one in asked):
            found[rank] = test
    return [found[rank] for rank in sorted(found)]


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

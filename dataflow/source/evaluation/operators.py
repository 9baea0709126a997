"""Arithmetic, comparisons and the making of strings."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from dataflow.source.evaluation import containers
from dataflow.source.evaluation.conditions import ALWAYS, NEVER, Condition, decided
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import NONE, Choice, Items, Site, Table, Unknown, Value, arms, choose, constant
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, External
from dataflow.syntax.names import fold

_ORDERS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def boolean(condition: Condition) -> Value:
    return choose([(condition, Constant(True)), (~condition, Constant(False))])


def binary(ev: Evaluator, op: ast.operator, left: Value, right: Value, site: Site) -> Value:
    if len(arms(left)) * len(arms(right)) > limits.OPERAND_PAIRS:
        return ev.unknown(site, left, right)
    return ev.each(left, lambda a: ev.each(right, lambda b: _binary(ev, op, a, b, site), site), site)


def in_place(ev: Evaluator, op: ast.operator, left: Value, right: Value, site: Site) -> Value:
    if isinstance(left, Items) and left.kind != "tuple" and isinstance(op, ast.Add | ast.BitOr):
        containers.extend(ev, left, right, site)
        return left
    if isinstance(left, Table) and isinstance(op, ast.BitOr):
        containers.update(ev, left, right, site)
        return left
    return binary(ev, op, left, right, site)


def joined(ev: Evaluator, parts: list[Value], site: Site) -> Value:
    """Return the string that is made of some values."""
    choices = [index for index, part in enumerate(parts) if isinstance(part, Choice)]
    if len(choices) == 1 and all(constant(arm) for part in parts for _, arm in arms(part)):
        at = choices[0]
        return ev.each(parts[at], lambda arm: joined(ev, [*parts[:at], arm, *parts[at + 1 :]], site), site)
    if all(constant(part, (str, int)) for part in parts):
        text = "".join(str(part.value) for part in parts)
        return Constant(text) if len(text) < limits.TEXT_LENGTH else ev.unknown(site)
    return parts[0] if len(parts) == 1 and isinstance(parts[0], Unknown) else ev.derived(site, "text", *parts)


def _binary(ev: Evaluator, op: ast.operator, left: Value, right: Value, site: Site) -> Value:
    if folded := fold(op, left, right):
        return folded
    if isinstance(op, ast.Add) and (constant(left, str) or constant(right, str)):
        return joined(ev, [left, right], site)
    if isinstance(op, ast.Mod) and constant(left, str) and constant(right, (str, int)):
        head, found, tail = left.value.replace("%d", "%s").partition("%s")
        if found and "%" not in head + tail:
            return joined(ev, [Constant(head), right, Constant(tail)], site)
    sequence = next((side for side in (left, right) if isinstance(side, Items)), None)
    if sequence and isinstance(op, ast.Add | ast.BitOr):
        items = containers.members(ev, left, site) + containers.members(ev, right, site)
        return Items(site, items, sequence.kind, ev.path) if len(items) <= limits.CONTAINER_ITEMS else None
    if isinstance(left, Items) and isinstance(op, ast.Mult) and constant(right, int):
        fits = len(left.items) * right.value <= limits.CONTAINER_ITEMS
        return Items(site, left.items * right.value, left.kind, ev.path) if fits else None
    if isinstance(op, ast.BitOr) and (isinstance(left, Table) or isinstance(right, Table)):
        table = Table(site, created_when=ev.path)
        containers.update(ev, table, left, site)
        containers.update(ev, table, right, site)
        return table
    ev.escape([left, right], site)  # As in `graph | parser`.
    return ev.derived(site, type(op).__name__, left, right)


def compare(ev: Evaluator, ops: list[ast.cmpop], values: list[Value], site: Site) -> Value:
    found = ALWAYS
    for op, left, right in zip(ops, values, values[1:], strict=False):
        if isinstance(op, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
            holds = equal(ev, left, right, site, negated=isinstance(op, ast.NotEq | ast.IsNot))
        elif isinstance(op, ast.In | ast.NotIn):
            holds = _contains(ev, right, left, site)
            holds = holds if isinstance(op, ast.In) else ~holds
        elif constant(left, (int, float)) and constant(right, (int, float)):
            holds = decided(_ORDERS[type(op)](left.value, right.value))
        else:
            holds = ev.question((type(op).__name__, left, right), site)
        found &= holds
    return boolean(found)


def equal(ev: Evaluator, left: Value, right: Value, site: Site, *, negated: bool = False) -> Condition:
    """Return the condition for two values to be equal, or else to differ."""
    found = NEVER
    for when, a in arms(left):
        for both, b in arms(right, when):
            found |= both & _same(ev, a, b, site, negated)
    return ~found if negated else found


def _same(ev: Evaluator, left: Value, right: Value, site: Site, negated: bool) -> Condition:
    if left == right and not (isinstance(left, Unknown) and left.varying):
        return ALWAYS
    if isinstance(right, Unknown):
        left, right = right, left
    if not isinstance(left, Unknown):
        vague = any(isinstance(side, External | Items | Table) for side in (left, right)) and NONE not in (left, right)
        if not vague:
            return NEVER
    # A test is shown with its author's words, so its sense must be theirs.
    key = ("equal", left, right)
    if key not in ev.memo:
        asked = ev.question(key, site)
        ev.memo[key] = ~asked if negated else asked
        if isinstance(left, Unknown) and isinstance(right, Constant):
            equals = left.memo.setdefault("equals", {})
            for other in equals.values() if len(equals) < limits.COMPARED_VALUES else ():
                ev.memo[key] &= ~other
            equals[right] = ev.memo[key]
    found: Condition = ev.memo[key]
    return found


def _contains(ev: Evaluator, container: Value, value: Value, site: Site) -> Condition:
    if constant(container, str) and constant(value, str):
        return decided(value.value in container.value)
    if (
        not isinstance(container, Items | Table)
        or len(containers.members(ev, container, site)) > limits.COMPARED_VALUES
    ):
        return ev.question(("in", container, value), site)
    found = NEVER
    for item in containers.members(ev, container, site):
        holds = ev.question(("in", item, value), site) if item.many else equal(ev, item.value, value, site)
        found |= item.when & holds
    return found

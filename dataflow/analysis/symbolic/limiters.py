"""The calls that may be a loop's cap, though they were not opened. No witness may rest on what they do."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from dataflow.analysis.symbolic.log import Site
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import dotted, last_name, targets, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.loops import LoopRun


def told_the_count(run: LoopRun) -> list[Site]:
    """Return the calls that hand a loop's counter, or a test of it, to a visible function which may decide by it."""
    scope = run.frame.scope
    counters = _counters(scope) & {name for _, name in run.slots} if scope else ()
    found = []
    for site in run.sites if counters else ():
        if isinstance(site.node, ast.Call) and site.targets:
            given = (*site.node.args, *(keyword.value for keyword in site.node.keywords))
            tested = (part for node in given if isinstance(node, ast.Compare) for part in walk([node]))
            if _names_any(tested, counters) or (
                _names_any(given, counters) and any(_decides(run, callee) for callee in run.m.sites.scopes(site))
            ):
                found.append(site)
    return found


def _names_any(nodes: Iterable[ast.AST], names: Container[object]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in nodes)


def _decides(run: LoopRun, function: Scope) -> bool:
    """Whether a function orders a number that it is given, or hands one on to another that does."""
    return _orders_a_parameter(function) or any(
        callee and _orders_a_parameter(callee) for callee in run.m.sites.callees(function)
    )


@per_scope
def _counters(scope: Scope) -> set[str]:
    """Return the variables that a function steps by a constant."""
    found = set()
    for statement in scope.statements:
        for target, value in targets(statement):
            step = statement.value if isinstance(statement, ast.AugAssign) else None
            if isinstance(value, ast.BinOp) and dotted(value.left) == dotted(target):
                step = value.right
            if isinstance(target, ast.Name) and isinstance(step, ast.Constant):
                found.add(target.id)
    return found


@per_scope
def _orders_a_parameter(scope: Scope) -> bool:
    given = {parameter.arg for parameter in scope.parameters}
    tests = (node for node in walk(scope.body) if isinstance(node, ast.Compare))
    ordered = (test for test in tests if isinstance(test.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE))
    # Against a literal, such as `attempt > 1`, it only picks a message or a delay.
    sides = ([test.left, *test.comparators] for test in ordered)
    return any(
        not any(isinstance(side, ast.Constant) for side in pair) and not given.isdisjoint(map(last_name, pair))
        for pair in sides
    )

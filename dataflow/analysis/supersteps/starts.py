"""Write a bound for the usual start of its counters, where no call in the graph's own file gives one.

`max(1, 3 - input['reviews'])` becomes 3, assuming that `reviews` starts as 0. The proof is not touched, and holds
for any start.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from dataflow.analysis.cost.expressions import (
    Bound,
    Max,
    Product,
    Quotient,
    Sum,
    maximum,
    plus,
    quotient,
    show,
    times,
)
from dataflow.analysis.logic.naming import Linear
from dataflow.analysis.logic.relation import variables
from dataflow.analysis.logic.terms import Term
from dataflow.analysis.supersteps.agents import code_in, keys_in
from dataflow.analysis.symbolic.loops import walked
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Graph
from dataflow.graph.channels import Builtin, StateModel
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import walk

# Files that are opened for one key. A key that more mention is too common a word to say anything.
_MAX_FILES = 12


def from_usual_starts(sites: Sites, graph: Graph, model: StateModel, outcome: Outcome) -> Outcome:
    """Return a proved outcome with numbers for the inputs of its counters. A limit keeps its name."""
    if outcome.verdict != "bounded" or outcome.proof is None or isinstance(outcome.bound, int | None):
        return outcome
    system = outcome.proof.system
    bound: Bound = outcome.bound
    assumes = list(outcome.assumes)
    for var in walked(variables([system.entry[head] for head in system.heads])):
        match var.subject and var.aspect == "value" and var.subject.home:
            case ("object", "input", str(key)) if _with_values(bound, {var: 0}) != _with_values(bound, {}):
                bounds = {start: _with_values(bound, {var: start}) for start in _starts(sites, graph, model, key)}
                numbers = {start: one for start, one in bounds.items() if isinstance(one, int)}
                if numbers or len(bounds) == 1:
                    start = max(bounds, key=lambda start: numbers.get(start, 0))
                    bound = bounds[start]
                    assumes.append(f"`{key}` starts as {start}")
    if bound is outcome.bound:
        return outcome
    remark = f"{outcome.remark}; from any start, the bound is `{show(outcome.bound)}`"
    return replace(outcome, bound=max(0, bound) if isinstance(bound, int) else bound, assumes=assumes, remark=remark)


def _starts(sites: Sites, graph: Graph, model: StateModel, key: str) -> list[int]:
    """Return a key's defaults, and what code outside the graph gives it; nothing, unless all are plain integers."""
    channel, modules = model.channels.get(key), sites.names.project.having("words", key)
    if channel is None or channel.reducer not in (None, Builtin.ADD) or len(modules) > _MAX_FILES:
        return []
    own = set(code_in(sites, graph))
    found = [] if channel.default is None else [channel.default.value]
    for scope in (scope for module in modules for scope in module.scope.descendants(key)):
        given = _fallbacks(scope, key) if scope in own else _given(scope, key)
        found += map(_literal, given)
    return sorted(set(found)) if all(type(value) is int for value in found) else []


def _literal(node: ast.expr) -> object:
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(int(size))):
            return -size
    return node.value if isinstance(node, ast.Constant) else None


def _fallbacks(scope: Scope, key: str) -> Iterator[ast.expr]:
    for node in walk(scope.body):
        match node:
            case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(name), fallback]) if name == key:
                yield fallback


def _given(scope: Scope, key: str) -> Iterator[ast.expr]:
    """Yield what some code puts under a key, leaving out copies of it and steps from it."""
    for node in walk(scope.body):
        values: list[ast.expr] = []
        match node:
            case ast.Dict():
                values = [v for k, v in zip(node.keys, node.values, strict=True) if getattr(k, "value", None) == key]
            case ast.keyword(arg=name) if name == key:
                values = [node.value]
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant(name)) | ast.Attribute(attr=name)]):
                values = [node.value] if name == key else []
        yield from (value for value in values if key not in keys_in([value]) and not _is_a_step(value, key))


def _is_a_step(node: ast.expr, key: str) -> bool:
    return isinstance(node, ast.BinOp) and getattr(node.left, "id", None) == key and _literal(node.right) == 1


def _with_values(bound: Bound, values: Mapping[Term | None, int]) -> Bound:
    match bound:
        case int():
            return bound
        case Linear():
            given = sum(weight * values[symbol.term] for symbol, weight in bound.parts if symbol.term in values)
            rest = tuple((symbol, weight) for symbol, weight in bound.parts if symbol.term not in values)
            return plus(Linear(rest, bound.offset + given))
        case Quotient():
            return quotient(_with_values(bound.dividend, values), bound.divisor)
        case Max():
            return maximum(*(_with_values(option, values) for option in bound.options))
        case Sum():
            return plus(*(_with_values(part, values) for part in bound.parts))
        case Product():
            return times(*(_with_values(factor, values) for factor in bound.factors))

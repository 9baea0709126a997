"""Evaluate expressions. None stands for a value that is not known."""

from __future__ import annotations

import ast
from collections.abc import Callable

from dataflow.source.evaluation import containers, operators, statements
from dataflow.source.evaluation.conditions import NEVER
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import (
    Arguments,
    Frame,
    Item,
    Items,
    Selector,
    Site,
    Table,
    Unknown,
    Value,
    choose,
    constant,
)
from dataflow.syntax.known import Constant

_KINDS = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set", ast.SetComp: "set"}


def evaluate(ev: Evaluator, node: ast.expr, frame: Frame) -> Value:
    site = Site(node, frame)
    match node:
        case ast.Constant():
            return Constant(node.value)
        case ast.Name():
            return ev.lookup(node.id, frame) or ev.derived(site, ("variable", ev.holder(node.id, frame), node.id))
        case ast.Attribute():
            return ev.attribute(ev.value(node.value, frame), node.attr, site)
        case ast.Call():
            return _call(ev, node, frame)
        case ast.Await():
            return ev.value(node.value, frame)
        case ast.Lambda():
            return ev.define(node, frame)
        case ast.List() | ast.Tuple() | ast.Set():
            return Items(site, _spread(ev, node.elts, frame), _KINDS[type(node)], ev.path)
        case ast.Dict():
            return _dict(ev, node, frame)
        case ast.Subscript():
            return _subscript(ev, node, frame)
        case ast.JoinedStr():
            return operators.joined(ev, [_piece(ev, part, frame) for part in node.values], site)
        case ast.BinOp():
            return operators.binary(ev, node.op, ev.value(node.left, frame), ev.value(node.right, frame), site)
        case ast.UnaryOp(op=ast.Not()):
            return operators.boolean(~ev.truth(ev.value(node.operand, frame), Site(node.operand, frame)))
        case ast.UnaryOp(op=ast.USub()):
            return operators.binary(ev, ast.Sub(), Constant(0), ev.value(node.operand, frame), site)
        case ast.Compare():
            return operators.compare(ev, node.ops, [ev.value(n, frame) for n in (node.left, *node.comparators)], site)
        case ast.BoolOp():
            return _short_circuit(ev, node, frame)
        case ast.IfExp():
            holds = ev.truth(ev.value(node.test, frame), Site(node.test, frame))
            return ev.each(
                operators.boolean(holds), lambda arm: ev.value(node.body if arm.value else node.orelse, frame), site
            )
        case ast.NamedExpr():
            value = ev.value(node.value, frame)
            while frame.inner and frame.parent:
                frame = frame.parent
            ev.assign(node.target.id, value, frame)
            return value
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            items = Items(site, [], _KINDS.get(type(node), "list"), ev.path)
            _comprehend(ev, node.generators, frame, lambda f: containers.append(ev, items, ev.value(node.elt, f)))
            return items
        case ast.DictComp():
            table = Table(site, created_when=ev.path)

            def add(inner: Frame) -> None:
                key, value = ev.value(node.key, inner), ev.value(node.value, inner)
                ev.each(key, lambda arm: containers.store(ev, table, arm, value, site), site)

            _comprehend(ev, node.generators, frame, add)
            return table
        case ast.Yield(value=ast.expr() as inner) | ast.YieldFrom(value=inner):
            value = ev.value(inner, frame)
            if frame.yields is not None and isinstance(node, ast.Yield):
                containers.append(ev, frame.yields, value)
            elif frame.yields is not None:
                containers.extend(ev, frame.yields, value, site)
    return None


def _piece(ev: Evaluator, part: ast.expr, frame: Frame) -> Value:
    if not isinstance(part, ast.FormattedValue):
        return ev.value(part, frame)
    value = ev.value(part.value, frame)
    if part.format_spec is None and part.conversion in (-1, ord("s")):
        return value
    return ev.derived(Site(part.value, frame), ast.dump(part), value)


def _spread(ev: Evaluator, nodes: list[ast.expr], frame: Frame) -> list[Item]:
    found = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += containers.members(ev, ev.value(node.value, frame), Site(node.value, frame))
        else:
            found.append(Item(ev.value(node, frame)))
    return found


def _dict(ev: Evaluator, node: ast.Dict, frame: Frame) -> Table:
    site = Site(node, frame)
    table = Table(site, created_when=ev.path)
    repeating = ev.repeating
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        key, value = key_node and ev.value(key_node, frame), ev.value(value_node, frame)
        ev.repeating = 0  # Each pass makes a dict of its own.
        if key is None:
            containers.update(ev, table, value, Site(value_node, frame))
        else:
            ev.each(key, lambda arm, value=value: containers.store(ev, table, arm, value, site), site)  # type: ignore[misc]
        ev.repeating = repeating
    return table


def _subscript(ev: Evaluator, node: ast.Subscript, frame: Frame) -> Value:
    site, owner = Site(node, frame), ev.value(node.value, frame)
    if isinstance(node.slice, ast.Slice):
        ends = [
            ev.value(n, frame) if n else Constant(None) for n in (node.slice.lower, node.slice.upper, node.slice.step)
        ]
        return ev.each(owner, lambda arm: containers.sliced(ev, arm, ends, site), site)
    key = ev.value(node.slice, frame)
    return ev.each(owner, lambda o: ev.each(key, lambda k: containers.item(ev, o, k, site), site), site)


def _short_circuit(ev: Evaluator, node: ast.BoolOp, frame: Frame) -> Value:
    options, after = [], NEVER
    for part in node.values:
        value = ev.value(part, frame)
        holds = ev.truth(value, Site(part, frame))
        stops = ev.path if part is node.values[-1] else ev.path & (holds if isinstance(node.op, ast.Or) else ~holds)
        options.append((stops, value))
        after, ev.path = after | stops, ev.path & ~stops
        if ev.path is NEVER:
            break
    ev.path = after
    return choose(options)


def _comprehend(ev: Evaluator, loops: list[ast.comprehension], frame: Frame, emit: Callable[[Frame], None]) -> None:
    if not loops:
        emit(frame)
        return
    loop, inner = loops[0], Frame(frame.scope, frame, ev.path, inner=True, late=frame.late)

    def one_pass(item: Value) -> None:
        before = ev.path
        statements.bind(ev, loop.target, item, inner)
        for test in loop.ifs:
            holds = ev.truth(ev.value(test, inner), Site(test, inner))
            ev.path &= holds
        if ev.path is not NEVER:
            _comprehend(ev, loops[1:], inner, emit)
        ev.path = before

    statements.repeat(ev, ev.value(loop.iter, frame), Site(loop.iter, frame), [], one_pass)


def _call(ev: Evaluator, node: ast.Call, frame: Frame) -> Value:
    callee = ev.value(node.func, frame)
    arguments = Arguments(Site(node, frame))
    for item in _spread(ev, node.args, frame):
        arguments.open |= item.many or not ev.path.implies(item.when)
        if not arguments.open:
            arguments.args.append(item.value)
    for keyword in node.keywords:
        value = ev.value(keyword.value, frame)
        if keyword.arg is not None:
            arguments.keywords[keyword.arg] = value
            continue
        arguments.open |= not isinstance(value, Table)
        for key, item in value.entries.items() if isinstance(value, Table) else ():
            if constant(key, str) and ev.path.implies(item.when):
                arguments.keywords[key.value] = item.value
            else:
                arguments.open = True
    if isinstance(callee, Unknown) and callee.owner and isinstance(node.func, ast.Attribute):
        callee = Selector(callee.owner, node.func.attr)
    return ev.call(callee, arguments)

"""Evaluate expressions. Each kind of syntax has a like-named method; any other is widened."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, and_, not_, number
from dataflow.analysis.symbolic import texts
from dataflow.analysis.symbolic.calls import Arguments
from dataflow.analysis.symbolic.containers import key_field
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import Comparison
from dataflow.analysis.symbolic.scalars import NUMERIC, is_only
from dataflow.analysis.symbolic.values import (
    LEN,
    NONE,
    Const,
    Curried,
    Field,
    Func,
    Items,
    Keywords,
    Named,
    Obj,
    Value,
    from_number,
    from_truth,
    objects,
)
from dataflow.syntax.known import External, Function, Instance, Known
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import FunctionNode, last_name, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_COMPREHENSIONS = {ast.ListComp: "list", ast.SetComp: "set", ast.DictComp: "dict", ast.GeneratorExp: "view"}
UNKNOWN_WRAPPER = External("cache or the like")


class Expressions:
    def __init__(self, machine: Machine) -> None:
        self.m = machine

    def value(self, node: ast.expr) -> Value:
        if self.m.state.dead:
            return NONE
        self.m.spend()
        method = getattr(self, f"_{type(node).__name__}", None)
        value: Value = method(node) if method else self.widen(node)
        return value

    def condition(self, node: ast.expr) -> Term:
        """Return the condition for an expression to be true, asking each operand's truth once."""
        m = self.m
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return not_(self.condition(node.operand))
        if not isinstance(node, ast.BoolOp):
            return m.operators.truth(self.value(node), node)

        def rest(values: Sequence[ast.expr]) -> Value:
            first = self.condition(values[0])
            if len(values) == 1:
                return from_truth(first)
            conjunction = isinstance(node.op, ast.And)
            return m.branch(
                first if conjunction else not_(first), lambda: rest(values[1:]), lambda: Const(not conjunction)
            )

        return m.operators.truth(rest(node.values))

    def widen(self, node: ast.AST) -> Value:
        """Let anything happen that this syntax could do."""
        m = self.m
        m.heap.clobber(None, (*CONTENTS, "attr", "var"))
        for part in walk([node]):
            if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
                m.variables.store(part.id, m.unknown())
        m.may_raise()
        return m.unknown()

    def consumed(self, node: ast.expr) -> Value:
        """Evaluate what is awaited or iterated on the spot."""
        return (
            self._Call(node, at_once=True) if isinstance(node, ast.Call) and not self.m.state.dead else self.value(node)
        )

    def function(self, node: FunctionNode, wrappers: tuple[Known, ...] = ()) -> Func:
        m = self.m
        scope = m.scope.child(node)
        m.frame.captured = True
        defaults = {name: self.value(default) for name, default in scope.defaults.items()}
        m.escapes.leak(objects(defaults.values()))
        # A comprehension's variables are not kept for a closure.
        wrappers += (UNKNOWN_WRAPPER,) if m.frame.shadows else ()
        return Func(Function(scope, wrappers=wrappers), m.frame, defaults)

    def _Constant(self, node: ast.Constant) -> Value:
        return (
            self.m.unknown(None, "object")
            if node.value is ... or isinstance(node.value, complex)
            else Const(node.value)
        )

    def _Name(self, node: ast.Name) -> Value:
        return self.m.variables.load(node.id)

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.value(node.value)
        self.m.variables.store(node.target.id, value)
        return value

    def _Attribute(self, node: ast.Attribute, calling: bool = False) -> Value:
        if isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "super":
            return self._inherited(node, node.value.args)
        return self.m.attributes.get(self.value(node.value), node.attr, node, calling=calling)

    def _inherited(self, node: ast.Attribute, args: list[ast.expr]) -> Value:
        """Evaluate `super(*args).name`."""
        m = self.m
        method: Scope | None = m.scope
        while method is not None and method.receiver is None:
            method = method.parent
        if method is None or method.parent is None or method.receiver is None:
            return m.unknown()
        owner = m.variables.load(method.receiver)
        known = owner.known if isinstance(owner, Obj) else None
        classes = m.names.classes
        # Which class comes next depends on the object's own.
        exact = isinstance(known, Instance) and known.exact
        family = [known.cls.scope] if exact else classes.family(method.parent)  # type: ignore[union-attr]
        members = {classes.member(cls, node.attr, after=method.parent) for cls in family}
        usual = not args or last_name(args[0]) == method.parent.name
        if usual and len(members) == 1 and (member := members.pop()):
            return m.attributes.bind(member, owner, node)
        return Named(owner, node.attr)

    def _Subscript(self, node: ast.Subscript) -> Value:
        container = self.value(node.value)
        if isinstance(node.slice, ast.Slice):
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            return self.m.containers.slice(container, [self.value(part) if part else NONE for part in parts], node)
        return self.m.containers.get(container, self.value(node.slice), node)

    def _Slice(self, node: ast.Slice) -> Value:
        parts = [self.value(part) for part in (node.lower, node.upper, node.step) if part]
        return self.m.unknown(self.m.derived(*parts), "object")

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return from_truth(self.condition(node))
        operand = self.value(node.operand)
        if isinstance(node.op, ast.Invert) and not is_only(operand, NUMERIC):
            return self.m.unknown(self.m.derived(operand))
        op = ast.Add() if isinstance(node.op, ast.UAdd) else ast.Sub()
        return self.m.operators.binary(op, Const(-1 if isinstance(node.op, ast.Invert) else 0), operand, node)

    def _BinOp(self, node: ast.BinOp) -> Value:
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):  # A long sum would exhaust the stack.
            chain.append(chain[-1].left)
        value = self.value(chain[-1].left)
        for link in reversed(chain):
            value = self.m.operators.binary(link.op, value, self.value(link.right), link)
        return value

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        def rest(values: Sequence[ast.expr]) -> Value:
            first = self.value(values[0])
            if len(values) == 1:
                return first
            true = self.m.operators.truth(first, values[0])
            return self.m.branch(
                true if isinstance(node.op, ast.And) else not_(true), lambda: rest(values[1:]), lambda: first
            )

        return rest(node.values)

    def _IfExp(self, node: ast.IfExp) -> Value:
        return self.m.branch(self.condition(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse))

    def _Compare(self, node: ast.Compare) -> Value:
        m = self.m

        def link(left: Value, index: int) -> Value:
            operand, op = node.comparators[index], node.ops[index]
            literal = isinstance(op, ast.In | ast.NotIn) and isinstance(operand, ast.List | ast.Set)
            right = self._Tuple(operand) if literal else self.value(operand)  # type: ignore[arg-type]
            outcome = m.operators.compare(op, left, right, node)
            if left is right and isinstance(left, Obj) and ast.dump(node.left) == ast.dump(operand):
                outcome = m.flag("is NaN", m.derived(left))  # Nothing else is learnt by `x != x`.
            if m.loop is not None and not isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot):
                m.loop.comparisons.append(Comparison(node, m.scope, left, right, outcome))
            if index == len(node.ops) - 1:
                return from_truth(outcome)
            return m.branch(outcome, lambda: link(right, index + 1), lambda: Const(False))

        return link(self.value(node.left), 0)

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[list[Value], list[Value]]:
        """Return the items up to the first `*` of unknown length, and whatever follows."""
        items: list[Value] = []
        rest: list[Value] = []
        for node in nodes:
            value = self.value(node.value if isinstance(node, ast.Starred) else node)
            if isinstance(node, ast.Starred) and not isinstance(value, Items):
                self.m.calls.resume(value)
                self.m.may_reject(value)
                rest.append(self.m.containers.element(value))
            else:
                (rest or items).extend(
                    value.items if isinstance(node, ast.Starred) and isinstance(value, Items) else [value]
                )
        return items, rest

    def _collection(self, node: ast.Tuple | ast.List | ast.Set, kind: str) -> Value:
        items, rest = self._items(node.elts)
        if not rest:
            return Items(tuple(items)) if kind == "tuple" else self.m.containers.sequence(node, kind, items)
        made = self.m.containers.make(node, kind, None, *items, *rest)
        self.m.heap.keep(made, None, Items((*items, *rest)))
        return made

    def _Tuple(self, node: ast.Tuple) -> Value:
        return self._collection(node, "tuple")

    def _List(self, node: ast.List) -> Value:
        return self._collection(node, "list")

    def _Set(self, node: ast.Set) -> Value:
        return self._collection(node, "set")

    def _Dict(self, node: ast.Dict) -> Value:
        containers = self.m.containers
        layers: list[Value] = []
        items: dict[Field, Value] = {}
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = self.value(key_node) if key_node else None
            value = self.value(value_node)
            if key is not None and (field := key_field(key)):
                items[field] = value
                continue
            layers += [containers.mapping(node, items)] if items else []
            items = {}
            if key is not None:
                entry = containers.make(node, "dict", None, key, value)
                self.m.heap.keep(entry, None, value)
                value = entry
            layers.append(value)
        last = containers.mapping(node, items)
        return containers.overlay(node, [*layers, last] if items else layers) if layers else last

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        parts = [self.value(part) for part in node.values]
        if all(isinstance(part, Const) and isinstance(part.value, str) for part in parts):
            return Const("".join(part.value for part in parts if isinstance(part, Const)))
        text = self.m.unknown(self.m.derived(*parts), "str")
        least = number(sum(len(part.value) for part in parts if isinstance(part, Const)))
        text.initial = lambda field: from_number(self.m.containers.count(text.origin, least)) if field == LEN else None
        return text

    def _FormattedValue(self, node: ast.FormattedValue) -> Value:
        value = self.value(node.value)
        if node.format_spec:
            self.value(node.format_spec)
            self.m.may_raise(self.m.derived(value))
        plain = node.conversion == -1 and not node.format_spec
        return (plain and texts.shown(self.m, value)) or Items((value,))

    def _Lambda(self, node: ast.Lambda) -> Value:
        return self.function(node)

    def _Call(self, node: ast.Call, at_once: bool = False) -> Value:
        callee = (
            self._Attribute(node.func, calling=True) if isinstance(node.func, ast.Attribute) else self.value(node.func)
        )
        args, spread = self._items(node.args)
        keywords: dict[str, Value] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg is not None:
                keywords[keyword.arg] = value
            elif isinstance(value, Keywords):
                keywords.update(value.named)
            else:
                spread.append(self.m.containers.element(value))
        return (
            NONE if self.m.state.dead else self.m.calls.apply(callee, Arguments(args, keywords, node, spread, at_once))
        )

    def _Await(self, node: ast.Await) -> Value:
        m = self.m
        value = self.consumed(node.value)
        m.calls.resume(value)
        m.heap.interfere(Site((node, "await")))
        if isinstance(node.value, ast.Call) and not isinstance(value, Curried | Func):
            return value
        m.may_raise(m.origin(Role.OUTSIDE))
        return m.unknown(
            m.derived(value) if isinstance(value, Obj) and value in m.calls.suspended else m.origin(Role.OUTSIDE)
        )

    def _ListComp(self, node: _Comprehension) -> Value:
        """A comprehension's element is evaluated for one unknown item, and whatever it writes is widened."""
        m = self.m
        first = self.consumed(node.generators[0].iter)
        size = m.containers.length(first)
        parts: list[Value] = [first]

        def clause(index: int) -> Value:
            if index == len(node.generators):
                results = (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,)
                parts.extend(self.value(result) for result in results)
                return NONE
            generator = node.generators[index]
            source = self.consumed(generator.iter) if index else first
            m.calls.resume(source)
            m.may_reject(source)
            m.throw(m.operators.visibly_none(source) if m.catching else FALSE, "TypeError")
            names = (part.id for part in walk([generator.target]) if isinstance(part, ast.Name))
            m.frame.shadows.update(dict.fromkeys(names, NONE))
            m.statements.assign(generator.target, m.containers.element(source))
            wanted = and_(TRUE, *(self.condition(test) for test in generator.ifs))
            return m.branch(wanted, lambda: clause(index + 1), lambda: NONE)

        outer = m.repeating, dict(m.frame.shadows)
        m.repeating = m.frame
        for _ in range(2):  # The second time, it sees what the first wrote.
            before = m.state.heap, any(isinstance(part, ast.NamedExpr) for part in walk([node]))
            m.branch(m.flag("has an item", m.derived(first)), lambda: clause(0), lambda: NONE)
            if m.state.heap is before[0] and not before[1]:
                break
        m.repeating, m.frame.shadows = outer
        if not isinstance(node, ast.ListComp) or len(node.generators) > 1 or size is None:
            size = None
        elif node.generators[0].ifs:
            size = m.containers.count(m.derived(*parts), high=size)
        made = m.containers.make(node, _COMPREHENSIONS[type(node)], size, *parts)
        m.heap.keep(made, None, Items(tuple(parts[1:])))
        return made

    _SetComp = _DictComp = _ListComp

    def _GeneratorExp(self, node: ast.GeneratorExp) -> Value:
        """One that is kept does its work later, whenever something advances it."""
        m, heap = self.m, self.m.state.heap
        made = self._ListComp(node)
        if isinstance(m.at, ast.Assign | ast.AnnAssign) and m.at.value is node:
            parts = list(walk([node.elt, *(test for generator in node.generators for test in generator.ifs)]))
            if any(isinstance(part, ast.NamedExpr) for part in parts):
                m.notes[f"the generator expression at line {node.lineno} assigns to no counter or limit"] = None
            if m.state.heap is not heap:
                m.escapes.leak(objects(m.variables.load(part.id) for part in parts if isinstance(part, ast.Name)))
        return made

"""Execute statements that hold no control flow. Each has a like-named method; any other is widened."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import TRUE
from dataflow.analysis.symbolic import methods
from dataflow.analysis.symbolic.expressions import UNKNOWN_WRAPPER
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.scalars import NUMERIC, is_only, kinds
from dataflow.analysis.symbolic.summaries import summary_of
from dataflow.analysis.symbolic.values import ABSENT, NONE, Items, Obj, Ref, Value, map_arms
from dataflow.syntax.known import Class, External, Instance
from dataflow.syntax.names import TRANSPARENT
from dataflow.syntax.trees import Def, last_name, targets

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

RETURNED = "<returned>"
_IN_PLACE = {ast.Add: "__iadd__", ast.Sub: "__isub__", ast.BitOr: "__ior__"}


class Statements:
    def __init__(self, machine: Machine) -> None:
        self.m = machine

    def run(self, node: ast.stmt) -> None:
        if not self.m.state.dead and not isinstance(
            node, ast.Pass | ast.Break | ast.Continue | ast.Global | ast.Nonlocal
        ):
            self.m.at = node
            getattr(self, f"_{type(node).__name__}", self.m.expressions.widen)(node)

    def assign(self, target: ast.expr, value: Value) -> None:
        m = self.m
        match target:
            case _ if m.state.dead:
                pass
            case ast.Name():
                m.variables.store(target.id, value)
            case ast.Attribute():
                m.attributes.set(m.expressions.value(target.value), target.attr, value, target)
            case ast.Subscript():
                container, key = m.expressions.value(target.value), m.expressions.value(target.slice)
                m.containers.set(container, None if isinstance(target.slice, ast.Slice) else key, value, target)
            case ast.Starred():
                self.assign(target.value, m.containers.make(target, "list", None, value))
            case ast.Tuple() | ast.List():
                self._unpack(target.elts, value)

    def _unpack(self, targets: list[ast.expr], value: Value) -> None:
        m = self.m
        starred = any(isinstance(target, ast.Starred) for target in targets)
        if not isinstance(value, Items) or (len(value.items) != len(targets) and not starred):
            m.calls.resume(value)
            m.may_raise(m.derived(value))

        def item(arm: Value, index: int) -> Value:
            fits = isinstance(arm, Items) and len(arm.items) == len(targets) and not starred
            return arm.items[index] if isinstance(arm, Items) and fits else m.containers.element(arm)

        for index, target in enumerate(targets):
            self.assign(target, map_arms(value, lambda arm, index=index: item(arm, index)))  # type: ignore[misc]

    def _Expr(self, node: ast.Expr) -> None:
        self.m.expressions.value(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.m.expressions.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.m.expressions.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        m, target = self.m, node.target
        if isinstance(target, ast.Attribute):
            owner = m.expressions.value(target.value)
            value = self._combine(node, m.attributes.get(owner, target.attr, (target, "get")))
            m.attributes.set(owner, target.attr, value, target)
        elif isinstance(target, ast.Subscript):
            container, key = m.expressions.value(target.value), m.expressions.value(target.slice)
            value = self._combine(node, m.containers.get(container, key, (target, "get")))
            m.containers.set(container, None if isinstance(target.slice, ast.Slice) else key, value, target)
        elif isinstance(target, ast.Name):
            self.assign(target, self._combine(node, m.variables.load(target.id)))

    def _combine(self, node: ast.AugAssign, old: Value) -> Value:
        """Return what `old += value` leaves in its target. A list or set is changed in place."""
        m = self.m
        operand = m.expressions.value(node.value)
        method = _IN_PLACE.get(type(node.op), "")
        in_place = bool(m.names.project.having("methods", method))
        if is_only(operand, NUMERIC) and not in_place and not isinstance(node.op, ast.Mult):
            return m.operators.binary(node.op, old, operand, node)

        def one(arm: Value) -> Value:
            if hook := in_place and m.attributes.special(arm, method):
                return m.calls.call(hook, [operand], {}, node)
            if not isinstance(arm, Obj) or arm.immutable or self._is_a_scalar(arm, node, operand):
                return m.operators.binary(node.op, arm, operand, node)
            if isinstance(node.op, ast.Add) and "list" in (arm.kinds or set()) | (kinds(operand) or set()):
                methods.call(m, arm, "extend", [operand], {}, node)
                return arm
            result = m.operators.binary(node.op, arm, operand, node)
            m.heap.clobber(arm, CONTENTS, alone=arm.kinds is None)
            if isinstance(result, Obj):
                result.fresh = False
                m.aliases.join(result.home, arm.home)
            return result

        return m.each(old, one)

    def _is_a_scalar(self, old: Obj, node: ast.AugAssign, operand: Value) -> bool:
        """What a number or a text is added to is one too, unless the function resizes a list that it is given."""
        if old.kinds is not None or isinstance(node.op, ast.Mult) or not is_only(operand, NUMERIC | {"str"}):
            return False
        return is_only(operand, NUMERIC) or ("item", None) not in summary_of(self.m.scope).writes

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Tuple | ast.List):
                self._Delete(ast.Delete(target.elts))
            else:
                self.assign(target, ABSENT if isinstance(target, ast.Subscript) else self.m.unknown())

    def _Return(self, node: ast.Return) -> None:
        value = self.m.expressions.value(node.value) if node.value else NONE
        self.m.state.vars[self.m.frame, RETURNED] = value

    def _Raise(self, node: ast.Raise) -> None:
        m = self.m
        if node.exc is None:
            m.throw(TRUE, m.unknown(m.origin(Role.WIDENED)))
            return
        error = m.expressions.value(node.exc)
        if node.cause is not None:
            m.expressions.value(node.cause)
        named = m.names.resolve(node.exc.func if isinstance(node.exc, ast.Call) else node.exc, m.scope)
        if isinstance(error, Obj) and isinstance(error.known, Instance) and error.fresh:
            named = error.known.cls
        elif not (isinstance(named, Class) or (isinstance(named, External) and last_name(node.exc)[:1].isupper())):
            named = External("?")
        m.throw(TRUE, Ref(named))

    def _Import(self, node: ast.Import | ast.ImportFrom) -> None:
        m = self.m
        m.may_raise(m.origin(Role.OUTSIDE))
        for alias in node.names:
            if alias.name != "*":
                known = m.names.imported(node, alias, m.scope.module)
                m.variables.store(
                    alias.asname or alias.name.partition(".")[0], m.variables.value_of(known) if known else m.unknown()
                )

    _ImportFrom = _Import

    def _FunctionDef(self, node: Def) -> None:
        decorated = any(last_name(decorator) not in TRANSPARENT for decorator in node.decorator_list)
        for decorator in node.decorator_list:
            self.m.expressions.value(decorator)
        self.m.variables.store(node.name, self.m.expressions.function(node, (UNKNOWN_WRAPPER,) if decorated else ()))

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef) -> None:
        self.m.frame.captured = True
        if any(not isinstance(target, ast.Name) for statement in node.body for target, _ in targets(statement)):
            self.m.heap.clobber(None, (*CONTENTS, "attr"))
        self.m.variables.store(node.name, Ref(Class(self.m.scope.child(node))))

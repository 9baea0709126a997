"""Truth, arithmetic and comparison, as Python does them."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from dataflow.analysis.logic import terms
from dataflow.analysis.logic.relation import BOOL_TAG, INF_TAG, NONE_TAG, OTHER_TAG, TEXT_TAG, Role
from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term, and_, eq, ite, le, lt, not_, number, or_
from dataflow.analysis.symbolic.containers import SEQUENCES
from dataflow.analysis.symbolic.scalars import (
    NUMERIC,
    amount,
    constant_tag,
    has_tag,
    is_number,
    is_only,
    kinds,
    project,
    tag,
)
from dataflow.analysis.symbolic.values import (
    LEN,
    Const,
    Items,
    Keywords,
    Number,
    Obj,
    Ref,
    Span,
    Truth,
    Value,
    Var,
    arms,
    choice,
    from_number,
    from_truth,
    only,
    same,
    variables,
)
from dataflow.syntax.known import External, Member

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.log import Entry
    from dataflow.analysis.symbolic.loops import LoopRun
    from dataflow.analysis.symbolic.machine import Machine

# Floats below `FLOAT_RANGE` are at most `_ROUNDING` from their neighbours' midpoints.
_ROUNDING = Fraction(1, 2**21)

_FOLDS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.RShift: operator.rshift,
}
_SPECIALS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.BitOr: "or", ast.BitAnd: "and"}
_ORDERS = {ast.Lt: "__lt__", ast.LtE: "__le__", ast.Gt: "__gt__", ast.GtE: "__ge__"}


class Operators:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.has_durations = False  # A `timedelta` is taken for its seconds, though it equals no number.
        self._tested: dict[tuple[Hashable, LoopRun | None], tuple[Entry, Term]] = {}  # The first test in each loop.

    def size(self, value: Value) -> Term:
        return amount(self.m.objects.field(value, LEN))

    def truth(self, value: Value, node: Hashable = None) -> Term:
        """Return the condition for a value to be true."""
        if any(self._truth_method(arm) for arm in arms(value)):
            value = self.m.each(value, lambda arm: self._ask_truth(arm, node))
        return project(value, self._truth)

    def _truth_method(self, value: Value) -> Value | None:
        project, special = self.m.names.project, self.m.attributes.special
        defined = [name for name in ("__bool__", "__len__") if project.having("methods", name)]
        return next(filter(None, (special(value, name) for name in defined)), None)

    def _ask_truth(self, value: Value, node: Hashable) -> Value:
        method = self._truth_method(value)
        if method is None:
            return value
        answer = self.m.calls.call(method, [], {}, (node, "truth"))
        return from_truth(and_(not_(has_tag(value, NONE_TAG)), project(answer, self._truth)))

    def _truth(self, value: Value) -> Term:
        match value:
            case Const():
                falsy_member = isinstance(value.value, Member) and not value.value.value
                return self.m.flag("true") if falsy_member else terms.boolean(value.value)
            case Truth():
                return value.term
            case Number():
                return not_(eq(value.term, ZERO))
            case Items():
                return terms.boolean(value.items)
            case Obj():
                filled = FALSE if is_only(value, NUMERIC | {"none"}) else self._filled(value)
                if (
                    value.origin.role is Role.OUTSIDE
                    and not value.fresh
                    and (value.kinds is None or "str" in value.kinds)
                ):
                    filled = or_(filled, lt(TEXT_TAG, tag(value)))
                numeric = is_number(value)
                found = filled if numeric is FALSE else ite(numeric, not_(eq(amount(value), ZERO)), filled)
                return and_(not_(has_tag(value, NONE_TAG)), found)
            case Span() | Keywords() | Ref(External()):
                return self.m.flag("true", self.m.origin(Role.OUTSIDE if isinstance(value, Ref) else Role.WIDENED))
        return TRUE

    def _filled(self, obj: Obj) -> Term:
        """Return the condition for an object that is no number to be true."""
        if obj.field[:1] == ("attr",) and obj.kinds is None and not self.m.objects.may_be_measured(obj):
            # Most attributes that are tested are flags or settings, whose lengths nothing depends on.
            now = self.m.flag("true", self.m.origin(Role.OUTSIDE, self.m.derived(obj).causes))
            return self.as_before((obj,), now, f"what `{obj.label or '…'}` gave does not change its truth")
        return le(ONE, self.size(obj))

    def as_before(self, question: Hashable, now: Term, claim: str = "") -> Term:
        """Return a pass's first answer to a question, if nothing has happened since or a proof may claim so."""
        heap, first = self._tested.setdefault((question, self.m.loop), (self.m.state.heap, now))
        if heap is self.m.state.heap:
            return first
        return ite(self.m.assumption(claim), first, now) if claim else now

    def binary(self, op: ast.operator, left: Value, right: Value, node: Hashable) -> Value:
        m = self.m
        if isinstance(left, Const) and isinstance(right, Const) and (folded := _fold(op, left.value, right.value)):
            return folded
        name = _SPECIALS.get(type(op), type(op).__name__.lower())
        if (hook := self._overload(left, right, f"__{name}__", f"__r{name}__", node)) is not None:
            return hook
        first, second = kinds(left), kinds(right)
        if isinstance(op, ast.BitOr) and "dict" in (first or set()) | (second or set()):
            return m.containers.overlay(node, [left, right])
        if isinstance(op, ast.Add) and any(k is not None and k - {"none"} <= SEQUENCES for k in (first, second)):
            self._may_fail(left, right)
            if first is not None and second is not None and (first - {"none"} != second - {"none"}):
                m.throw(m.flag("the types clash"), "TypeError")
            return m.containers.concatenate(left, right, node)
        if any(k is not None and k.isdisjoint(NUMERIC) for k in (first, second)) or self._infinite(left, right):
            m.may_raise(m.derived(left, right))
            result = m.unknown(m.derived(left, right))
            if self._infinite(left, right):
                result.defaults = lambda: [math.inf]
            return result
        self._may_fail(left, right)
        term = self._arithmetic(op, self.amount(left), self.amount(right))
        if term is None:
            m.may_raise(m.derived(left, right))
            return self._nonlinear(op, left, right)
        if first is None and second is None and not isinstance(op, ast.Sub):
            return self._maybe_number(term, left, right, op)
        inexact = isinstance(op, ast.Div) or "float" in (first or set()) | (second or set())
        return Number(self.rounded(term)) if inexact else from_number(term)

    def amount(self, value: Value) -> Term:
        """Return an operand's amount, which means nothing if it may be NaN or `-inf`, or have operators of its own."""
        if any(arm.odd if isinstance(arm, Obj) else _is_no_amount(arm) for arm in arms(value)):
            return Var("odd", Sort.REAL, self.m.origin(Role.WIDENED))
        return amount(value)

    def _infinite(self, *operands: Value) -> bool:
        return any(self.is_infinite(operand) is not FALSE for operand in operands)

    def is_infinite(self, value: Value) -> Term:
        """Return the condition for a value to be `math.inf`, which only one that visibly may be is suspected of."""
        return project(value, self._is_infinite)

    def _is_infinite(self, value: Value) -> Term:
        if isinstance(value, Obj) and value.kinds is None:
            return has_tag(value, INF_TAG) if math.inf in value.defaults() else FALSE
        return FALSE if isinstance(value, Ref) else has_tag(value, INF_TAG)

    def _may_fail(self, *operands: Value) -> None:
        """Raise where an operand is visibly `None`, or is an outside answer of the wrong type."""
        for operand in operands:
            self.m.throw(self.visibly_none(operand), "TypeError")
            objs = [arm for arm in arms(operand) if isinstance(arm, Obj)] if self.m.catching else []
            if any(obj.origin.role is Role.OUTSIDE for obj in objs):
                self.m.may_raise(self.m.derived(operand))
            for obj in objs:
                # One that starts as it was given is a counter, whose type is the caller's affair.
                if obj.head is not None and obj.kinds is None and not _starts_as_given(obj):
                    self.m.doubt_type(obj)

    def visibly_none(self, value: Value) -> Term:
        return project(value, self._visibly_none)

    def _visibly_none(self, value: Value) -> Term:
        if isinstance(value, Ref):
            return FALSE
        if isinstance(value, Obj) and not (self.m.catching and (value.head or None in value.defaults())):
            return FALSE
        return FALSE if isinstance(value, Obj) and value.head and value.kinds is None else has_tag(value, NONE_TAG)

    def _overload(self, left: Value, right: Value, name: str, mirrored: str, node: Hashable) -> Value | None:
        """Call the visible special method that an operator comes to, if there is one."""
        m = self.m
        for owner, other, method in ((left, right, name), (right, left, mirrored)):
            if m.names.project.having("methods", method) and any(m.attributes.special(a, method) for a in arms(owner)):

                def call(arm: Value, other: Value = other, method: str = method) -> Value:
                    hook = m.attributes.special(arm, method)
                    return m.calls.call(hook, [other], {}, (node, method)) if hook else m.unknown()

                return m.each(owner, call)
        return None

    def _arithmetic(self, op: ast.operator, left: Term, right: Term) -> Term | None:
        if isinstance(op, ast.Add | ast.Sub):
            return terms.add(left, right) if isinstance(op, ast.Add) else terms.sub(left, right)
        if isinstance(op, ast.Mult) and left.op == "const":
            left, right = right, left
        if right.op != "const":
            return None
        whole = right.sort is Sort.INT and left.sort <= Sort.PRESUMED
        match op:
            case ast.Mult():
                return terms.scale(left, right.data)
            case ast.Div() if right.data:
                return terms.scale(left, 1 / Fraction(right.data))
            case ast.FloorDiv() if right.data:
                return terms.floor(terms.scale(left, 1 / Fraction(right.data)))
            case ast.Mod() if whole and right.data:
                return terms.modulo(left, right.data)
            case ast.RShift() if whole and 0 <= right.data < 256:
                return terms.floor(terms.scale(left, Fraction(1, 2**right.data)))
            case ast.LShift() if whole and 0 <= right.data < 256:
                return terms.scale(left, 2**right.data)
            case ast.BitAnd() if whole and right.data > 0 and not right.data & (right.data + 1):
                return terms.modulo(left, right.data + 1)
        return None

    def _nonlinear(self, op: ast.operator, left: Value, right: Value) -> Value:
        """Return a result that linear arithmetic cannot express, with what it can say of it."""
        origin = self.m.derived(left, right)
        if not is_only(left, NUMERIC) and not is_only(right, NUMERIC):
            return self.m.unknown(origin)
        a, b = amount(left), amount(right)
        whole = not isinstance(op, ast.Div | ast.Pow)
        result = Var("result", max(a.sort, b.sort) if whole else Sort.REAL, origin)
        if isinstance(op, ast.Mod):
            result.facts = terms.implies(lt(ZERO, b), and_(le(ZERO, result), lt(result, b)))
        elif isinstance(op, ast.Mult):
            result.facts = terms.implies(and_(le(ONE, a), le(ONE, b)), and_(le(a, result), le(b, result)))
        elif isinstance(op, ast.Pow):
            result.facts = terms.implies(and_(le(ONE, a), le(ZERO, b)), le(ONE, result))
        elif isinstance(op, ast.FloorDiv):
            halved = and_(le(ZERO, result), le(terms.scale(result, 2), a))
            result.facts = terms.implies(and_(le(ZERO, a), le(number(2), b)), halved)
        return (
            Number(result)
            if is_only(left, NUMERIC) == is_only(right, NUMERIC)
            else self._maybe_number(result, left, right, op)
        )

    def _maybe_number(self, term: Term, left: Value, right: Value, op: ast.operator) -> Value:
        """Return the result of an operation whose operands may as well be texts or lists."""
        result = self.m.unknown(self.m.derived(left, right))
        result.scalars["amount"], result.sort = term, term.sort
        other = Var("type", Sort.INT, result.origin)
        other.facts = le(OTHER_TAG, other)
        result.scalars["tag"] = ite(and_(is_number(left), is_number(right)), tag(Const(0)), other)
        if isinstance(op, ast.Add):
            heap, field = self.m.state.heap, self.m.objects.field
            result.initial = lambda name: (
                Number(terms.add(amount(field(left, LEN, heap)), amount(field(right, LEN, heap))))
                if name == LEN
                else None
            )
        return result

    def rounded(self, exact: Term) -> Term:
        """Return the float that an exact result is rounded to."""
        found = variables([exact])
        if exact.sort is Sort.REAL and all(var.origin.role in (Role.HEAD, Role.WIDENED) for var in found):
            error = Var("rounding", Sort.REAL, self.m.origin(Role.WIDENED))
            error.facts = and_(le(number(-_ROUNDING), error), le(error, number(_ROUNDING)))
            return terms.add(exact, error)
        if exact.sort <= Sort.PRESUMED:
            # Marks a whole number as a float, which stops counting at 2**53.
            zero = Var("float", Sort.DYADIC, self.m.origin(Role.WIDENED))
            zero.facts = eq(zero, ZERO)
            return terms.add(exact, zero)
        for var in found if all(var.origin.role is not Role.CLOCK for var in found) else ():
            # With an error term, no outside step could be shown to stall; so a proof says that it ignores the error.
            if var.loop is not None and var.sort >= Sort.DYADIC:
                label = var.label
                var.note = f"no part of a step is lost when {f'`{label}`' if label else 'a float'} is rounded"
        return exact

    def compare(self, op: ast.cmpop, left: Value, right: Value, node: Hashable) -> Term:
        if isinstance(op, ast.In | ast.NotIn):
            found = self.m.containers.contains(right, left, node)
        elif isinstance(op, ast.Is | ast.IsNot):
            found = project(left, lambda a: project(right, lambda b: self._identical(a, b)))
        elif isinstance(op, ast.Eq | ast.NotEq):
            if isinstance(op, ast.NotEq) and (hook := self._overload(left, right, "__ne__", "__ne__", node)):
                return self.truth(hook)
            hook = self._overload(left, right, "__eq__", "__eq__", node)
            found = self.truth(hook) if hook else self.equal(left, right)
        else:
            mirrored = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}[type(op)]
            if hook := self._overload(left, right, _ORDERS[type(op)], _ORDERS[mirrored], node):
                return self.truth(hook)
            self._may_fail(left, right)
            if isinstance(op, ast.Gt | ast.GtE):
                left, right = right, left
            return self.below(left, right, strict=isinstance(op, ast.Lt | ast.Gt))
        return not_(found) if isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq) else found

    def below(self, left: Value, right: Value, *, strict: bool) -> Term:
        """Return the condition for `left < right`, or `left <= right`."""
        ordered = NUMERIC | {"inf", "none", "absent"}
        for arm in (*arms(left), *arms(right)):
            if not isinstance(arm, Ref) and (found := kinds(arm)) is not None and not found <= ordered:
                self.m.may_raise()
                return self.m.flag("ordered", self.m.derived(left, right))
        finite = (lt if strict else le)(self.amount(left), self.amount(right))
        low, high = self.is_infinite(left), self.is_infinite(right)
        return ite(low, FALSE if strict else high, or_(high, finite))

    def equal(self, left: Value, right: Value) -> Term:
        if is_only(left, NUMERIC) and is_only(right, NUMERIC):
            alike = eq(amount(left), amount(right))
            if self.has_durations:
                return and_(
                    alike, or_(self.m.assumption("no `timedelta` is compared with a number"), self.m.flag("equal"))
                )
            return alike
        return project(left, lambda a: project(right, lambda b: self._equal(a, b)))

    def _equal(self, left: Value, right: Value) -> Term:
        if isinstance(left, Const) and isinstance(right, Const):
            return terms.boolean(left.value == right.value)
        if isinstance(left, Const) or (is_only(left, NUMERIC) and not isinstance(right, Const)):
            left, right = right, left
        if isinstance(left, Ref) or isinstance(right, Ref):
            if same(left, right):
                return TRUE
            left, right = (getattr(side, "stand_in", None) or side for side in (left, right))
        if is_only(right, NUMERIC):
            numeric = is_number(left)
            return FALSE if numeric is FALSE else and_(numeric, eq(amount(left), amount(right)))
        if isinstance(right, Const) and right.value == "":
            return and_(has_tag(left, TEXT_TAG), eq(self.size(left), ZERO))
        if isinstance(right, Const) and constant_tag(right.value) is not OTHER_TAG:
            return has_tag(left, constant_tag(right.value))
        if isinstance(left, Items) and isinstance(right, Items):
            return and_(*map(self.equal, left.items, right.items)) if len(left.items) == len(right.items) else FALSE
        if left is right and isinstance(left, Obj):
            return TRUE
        free = self.as_before((left, "==", right), self.m.flag("equal", self.m.derived(left, right)))
        if not isinstance(left, Obj) or not isinstance(right, Obj):
            return and_(free, eq(tag(left), tag(right)))
        if right.fresh and right.kinds == left.kinds and right.kinds in (only("list"), only("dict")):
            free = and_(eq(self.size(left), self.size(right)), or_(free, eq(self.size(right), ZERO)))
        alike = and_(eq(tag(left), tag(right)), or_(free, not_(or_(has_tag(left, OTHER_TAG), has_tag(left, TEXT_TAG)))))
        return ite(and_(is_number(left), is_number(right)), eq(amount(left), amount(right)), alike)

    def _identical(self, left: Value, right: Value) -> Term:
        if isinstance(left, Const):
            left, right = right, left
        if isinstance(right, Const) and isinstance(right.value, bool):
            return and_(has_tag(left, BOOL_TAG), eq(amount(left), amount(right)))
        if isinstance(right, Const) and (right.value is None or isinstance(right.value, Member)):
            return has_tag(left, constant_tag(right.value))
        if same(left, right) and isinstance(left, Obj | Ref):
            return TRUE
        if isinstance(left, Obj) and isinstance(right, Obj) and left.fresh and right.fresh and not left.immutable:
            return FALSE
        # Equal numbers and texts need not be one object.
        return and_(self.m.flag("identical", self.m.derived(left, right)), self._equal(left, right))

    def extreme(self, values: list[Value], *, greatest: bool) -> Value:
        """Return `max` or `min` of some values."""
        self._may_fail(*values)
        best = values[0]
        for value in values[1:]:
            better = self.below(best, value, strict=True) if greatest else self.below(value, best, strict=True)
            best = choice(better, value, best)
        return best


def _starts_as_given(value: Value) -> bool:
    if isinstance(value, Obj) and value.head is not None:
        return _starts_as_given(value.head.entry)
    return isinstance(value, Obj) and value.origin.role is Role.GIVEN


def _is_no_amount(value: Value) -> bool:
    return isinstance(value, Const) and type(value.value) is float and not value.value > -math.inf


def _fold(op: ast.operator, left: Any, right: Any) -> Value | None:
    """Work out an operation on constants, unless it raises or gives something huge."""
    numbers = isinstance(left, int | float) and isinstance(right, int | float)
    if numbers and isinstance(op, ast.Pow) and abs(left) <= 2**16 and 0 <= right <= 64 and left >= 0:
        return Const(left**right)
    texts = isinstance(op, ast.Add) and isinstance(left, str) and isinstance(right, str) and len(left + right) < 1000
    small = numbers and all(isinstance(side, float) or abs(side) < 2**256 for side in (left, right))
    if type(op) in _FOLDS and (texts or small):
        try:
            return Const(_FOLDS[type(op)](left, right))
        except (ArithmeticError, TypeError, ValueError):
            return None
    return None

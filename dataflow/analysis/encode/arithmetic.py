"""Arithmetic. Only what is linear is followed: the rest is not known, and is no outside answer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from fractions import Fraction

from dataflow.analysis import limits
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.numbers import check, is_infinite, may_be_a_number
from dataflow.analysis.encode.usage import is_used_as_a_container
from dataflow.analysis.encode.values import (
    INFINITY,
    NUMERIC,
    Choice,
    Const,
    Number,
    Shape,
    Symbol,
    Value,
    amount,
    choice,
    from_term,
    is_only,
    shape_of,
    tag,
    types,
    unknown,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin
from dataflow.analysis.facts.writers import LENGTH
from dataflow.analysis.ir.ops import IN_PLACE
from dataflow.analysis.logic.relation import (
    NUMBER_TAG,
    Role,
    is_number,
    variables,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    ZERO,
    Sort,
    Term,
    add,
    and_,
    floor,
    ite,
    le,
    lt,
    modulo,
    number,
    or_,
    scale,
    sub,
)

# Below `FLOAT_RANGE`, no sum of floats is further than this from the true one.
_ROUNDING = Fraction(1, 2**21)


def arithmetic(e: Encoding, site: Site) -> Value:
    step = site.instruction
    name = IN_PLACE.get(step.data, step.data)
    left, right = e.operand(site, 0), e.operand(site, 1)
    if type(left) is Const and type(right) is Const and (folded := _fold(name, left.value, right.value)):
        return folded
    if step.data in IN_PLACE and is_only(left, "list", "dict", "set", "deque"):
        return left
    if name == "add" and any(is_only(side, kind) for side in (left, right) for kind in ("str", "list", "tuple")):
        return _joined(e, site, left, right)
    if not (may_be_a_number(check(e, left)) and may_be_a_number(check(e, right))):
        found = e.derived(site, (left, right))
        found.shape = found.shape._replace(is_irregular=shape_of(left).is_irregular or shape_of(right).is_irregular)
        found.is_checked = True
        return found
    if name in ("add", "sub") and type(right) is not Const:
        e.sums.append(site)
    if name == "sub" and type(right) is Choice and left in (right.then, right.otherwise) and is_infinite(left) is FALSE:
        # As in `left -= min(step, left)`: a float less itself is exactly 0.
        rests = [
            ZERO if arm is left else _linear(name, amount(left), amount(arm), site)
            for arm in (right.then, right.otherwise)
        ]
        if rests[0] and rests[1] and is_infinite(right) is FALSE:
            return Number(ite(right.condition, rests[0], rests[1]))
    term = _linear(name, amount(left), amount(right), site)
    if term is None or (e.has_durations and name in ("floordiv", "mod")):
        return _nonlinear(e, site, name, left, right)
    if step.data in IN_PLACE and types(left) is None and types(right) is None and is_used_as_a_container(step.args[0]):
        return e.widened(site)
    is_float = name == "truediv" or any(type(side) is Const and type(side.value) is float for side in (left, right))
    result = Number(term) if is_float else from_term(term)
    is_vague = [types(side) is None for side in (left, right)]
    if all(is_vague) or (name == "mul" and any(is_vague)):
        result = _perhaps_a_number(e, site, term, left, right)
    infinite = or_(is_infinite(left), is_infinite(right))
    if infinite is FALSE:
        return result
    odd = e.symbol(Role.WIDENED, site, step, (builtin("float"),))
    odd.shape, odd.is_checked = Shape(frozenset({"float"}), is_irregular=True), True
    stays = name == "add" or (name == "sub" and is_infinite(right) is FALSE)
    return choice(infinite, INFINITY if stays else odd, result)


def sum_of(left: Value, right: Value, site: Site) -> Value:
    """Return the sum of two finite numbers."""
    term = _linear("add", amount(left), amount(right), site)
    assert term is not None
    return Number(term)


def _perhaps_a_number(e: Encoding, site: Site, term: Term, left: Value, right: Value) -> Symbol:
    """Return a result that is this number if its operands are numbers, and may else be a text, a list or a set."""
    found = e.derived(site, (left, right), ANYTHING)
    found.shape, found.is_checked = Shape(None, term.sort), True
    found.amount = term
    found.tag = ite(and_(is_number(tag(left)), is_number(tag(right))), NUMBER_TAG, found.tag)
    return found


def _fold(name: str, left: object, right: object) -> Value | None:
    if not all(type(side) in (int, float, bool) for side in (left, right)) and not (
        name == "add" and type(left) is type(right) is str
    ):
        return None
    if name in ("pow", "lshift") and not (abs(right) <= limits.FOLDED_EXPONENT and abs(left) <= limits.FOLDED_BASE):  # type: ignore[arg-type]
        return None
    try:
        return Const(getattr(operator, name if name not in ("or", "and") else f"{name}_")(left, right))
    except (ArithmeticError, TypeError, ValueError):
        return None


def _linear(name: str, left: Term, right: Term, site: Site) -> Term | None:
    found: Term | None = None
    if name in ("add", "sub"):
        found = add(left, right) if name == "add" else sub(left, right)
    elif name == "mul" and "const" in (left.op, right.op):
        found = scale(right, left.data) if left.op == "const" else scale(left, right.data)
    elif right.op == "const" and right.data:
        is_whole = left.sort <= Sort.PRESUMED and type(right.data) is int
        if name == "truediv":
            found = scale(left, 1 / Fraction(right.data))
        elif name == "floordiv" and is_whole:
            return floor(scale(left, Fraction(1, right.data)))
        elif name == "mod" and is_whole:
            return modulo(left, right.data)
        elif name in ("rshift", "lshift") and is_whole and 0 < right.data <= limits.LINEAR_SHIFT:
            return floor(scale(left, Fraction(2) ** (right.data if name == "lshift" else -right.data)))
    if found is None or found.sort is not Sort.REAL or any(var.role is Role.CLOCK for var in variables([found])):
        return found
    if (
        name in ("add", "sub")
        and type(right.data) is int
        and all(var.aspect == "value" for var in variables([left]) if var.sort is Sort.REAL)
        and left.op != "const"
    ):
        return found  # Something of no known type that is stepped by a whole number is a count.
    error = unknown("", Sort.REAL, Role.WIDENED, site)
    error.facts = and_(le(number(-_ROUNDING), error), le(error, number(_ROUNDING)))
    return add(found, error)


def _nonlinear(e: Encoding, site: Site, name: str, left: Value, right: Value) -> Value:
    """Only the sign of a product is known, and the range of a remainder."""
    a, b = amount(left), amount(right)
    is_whole = max(a.sort, b.sort) <= Sort.PRESUMED and name not in ("truediv", "pow")
    if types(left) is None and types(right) is None and name not in ("mul", "truediv", "floordiv", "pow"):
        return e.widened(site)  # It may be an operator of sets or of text.
    var = unknown("", max(a.sort, b.sort) if is_whole else Sort.REAL, Role.WIDENED, site)
    if name == "mul" and is_whole:
        var.facts = or_(lt(a, ZERO), lt(b, ZERO), le(ZERO, var))
    elif name == "mod" and is_whole and is_only(left, *NUMERIC):
        var.facts = or_(le(b, ZERO), and_(le(ZERO, var), lt(var, b)))
    e.obstacles[var] = f"`{site.instruction.text}` is not linear, and such arithmetic is not followed"
    if is_infinite(left) is not FALSE or is_infinite(right) is not FALSE or name == "pow":
        found = e.widened(site, e.obstacles[var])
        found.shape, found.is_checked = (
            Shape(None, Sort.REAL, is_irregular=name != "pow" or is_infinite(left) is not FALSE),
            True,
        )
        return found
    return Number(var)


def _joined(e: Encoding, site: Site, left: Value, right: Value) -> Value:
    kind = next(kind for kind in ("str", "list", "tuple") if is_only(left, kind) or is_only(right, kind))
    if site.instruction.data in IN_PLACE and not is_only(left, "str", "tuple"):
        return left if is_only(left, "list") else e.derived(site, (left, right), ANYTHING)
    return sized(e, site, kind, lambda: add(length(e, left, site), length(e, right, site)), (left, right))


def sized(e: Encoding, site: Site, kind: str, size: Callable[[], Term], causes: tuple[Value, ...] = ()) -> Symbol:
    """Return a new string or container of some length."""
    found = e.derived(site, causes, (builtin(kind),))
    found.is_fresh = not site.frame.static
    if found.is_fresh:
        found.initial = lambda field: Number(size()) if field == LENGTH else None
    return found


def length(e: Encoding, value: Value, site: Site) -> Term:
    return amount(e.read(value, LENGTH, site, site.instruction))


def negative(e: Encoding, site: Site) -> Value:
    value = check(e, e.operand(site, 0))
    if not may_be_a_number(value) or is_infinite(value) is not FALSE or site.instruction.data == "invert":
        found = e.widened(site)
        found.shape, found.is_checked = Shape(is_irregular=True), True
        return found
    return from_term(scale(amount(value), -1 if site.instruction.data == "neg" else 1))

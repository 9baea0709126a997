"""Order, equality, identity and membership."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from dataflow.analysis.encode.arithmetic import length
from dataflow.analysis.encode.effects import field_for
from dataflow.analysis.encode.encoding import Comparison, Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.numbers import check, is_infinite, may_be_a_number
from dataflow.analysis.encode.usage import epochs, is_used_as_a_dict
from dataflow.analysis.encode.values import (
    NUMERIC,
    Const,
    Items,
    Number,
    Stream,
    Symbol,
    Value,
    amount,
    arms,
    from_term,
    is_only,
    is_set,
    is_surely,
    project,
    shape_of,
    tag,
)
from dataflow.analysis.facts.abstract_values import AbstractValues, builtin
from dataflow.analysis.ir import Op
from dataflow.analysis.ir.chains import users
from dataflow.analysis.logic.relation import (
    ABSENT_TAG,
    BOOL_TAG,
    OTHER_TAG,
    is_number,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Term,
    and_,
    boolean,
    eq,
    ite,
    le,
    lt,
    not_,
    or_,
)
from dataflow.syntax.known import Member


def below(e: Encoding, left: Value, right: Value, site: Site, *, strict: bool) -> Term:
    if not (may_be_a_number(check(e, left)) and may_be_a_number(check(e, right))):
        is_irregular = shape_of(left).is_irregular or shape_of(right).is_irregular
        return e.flag(site) if is_irregular else uninterpreted(e, site, ("below", strict), left, right)
    finite = (lt if strict else le)(amount(left), amount(right))
    return ite(is_infinite(right), not_(is_infinite(left)) if strict else TRUE, and_(not_(is_infinite(left)), finite))


def comparison(e: Encoding, site: Site) -> Value:
    name, left, right = site.instruction.data, e.operand(site, 0), e.operand(site, 1)
    if name in ("eq", "ne"):
        outcome = equal(e, left, right, site)
        outcome = outcome if name == "eq" else not_(outcome)
    else:
        low, high = (left, right) if name in ("lt", "le") else (right, left)
        outcome = below(e, low, high, site, strict=name in ("lt", "gt"))
    e.comparisons.append(Comparison(site, left, right, outcome))
    return from_term(outcome)


def equal(e: Encoding, left: Value, right: Value, site: Site) -> Term:
    if type(left) is Const and type(right) is not Const:
        left, right = right, left
    if type(right) is Const and (right.value is None or type(right.value) in (str, Member)):
        has_own = any(isinstance(arm, Symbol) and _has_operators(e, arm.avals) for arm in arms(left))
        if has_own or (type(right.value) is Member and any(type(arm) is Number for arm in arms(left))):
            return e.flag(site)
        if right.value == "" and is_surely(left, "str"):
            return eq(length(e, left, site), ZERO)
        return eq(tag(left), tag(right))
    if shape_of(check(e, left)).is_irregular or shape_of(check(e, right)).is_irregular:
        return e.flag(site)
    numbers = and_(is_number(tag(left)), is_number(tag(right)), e.flag(site) if e.has_durations else TRUE)
    if is_only(left, *NUMERIC) or is_only(right, *NUMERIC):
        return or_(and_(numbers, eq(amount(left), amount(right))), and_(is_infinite(left), is_infinite(right)))
    if all(type(arm) is Const and type(arm.value) is not tuple for side in (left, right) for arm in arms(side)):
        return ite(
            numbers, eq(amount(left), amount(right)), and_(eq(tag(left), tag(right)), _same_if_other(e, left, site))
        )
    return ite(numbers, eq(amount(left), amount(right)), uninterpreted(e, site, "equal", left, right))


def _same_if_other(e: Encoding, value: Value, site: Site) -> Term:
    return or_(not_(eq(tag(value), OTHER_TAG)), e.flag(site))


def _has_operators(e: Encoding, avals: AbstractValues) -> bool:
    return any(aval.kind == "instance" and e.program.classes.defines(aval, "__eq__", "__ne__") for aval in avals)


def identical(e: Encoding, left: Value, right: Value, site: Site) -> Term:
    if type(left) is Const and type(right) is not Const:
        left, right = right, left

    def leaf(arm: Value) -> Term:
        if arm is right:
            return TRUE
        if type(right) is Const and (right.value is None or type(right.value) is Member):
            return eq(tag(arm), tag(right))
        if type(right) is Const and type(right.value) is bool:
            return and_(eq(tag(arm), BOOL_TAG), eq(amount(arm), amount(right)))
        if type(right) is Const and type(arm) is Const:
            is_same = type(arm.value) is type(right.value) and arm.value == right.value
            is_unique = type(arm.value) is int and 0 <= arm.value <= 256  # Python keeps one of each of these.
            return and_(boolean(is_same), TRUE if is_unique else e.flag(site))
        if (
            isinstance(arm, Symbol)
            and isinstance(right, Symbol)
            and arm.is_fresh
            and right.is_fresh
            and not arm.is_immutable
        ):
            return FALSE
        # Two values of one tag may yet be two objects.
        return and_(eq(tag(arm), tag(right)), uninterpreted(e, site, "is", arm, right))

    return project(left, leaf)


def contains(e: Encoding, item: Value, container: Value, site: Site) -> Term:
    source = site.instruction.args[1]
    if type(container) is Items or (source.op is Op.NEW and source.data in ("list", "set")):
        members = container.items if type(container) is Items else [e.thunk(site.frame, arg) for arg in source.args]
        if len(users(source)) == 1 or type(container) is Items:
            return or_(*(equal(e, item, member(), site) for member in members))
    if type(container) is Const and type(container.value) is tuple:
        return or_(*(equal(e, item, Const(member), site) for member in container.value))
    field = field_for(item)
    if field is not None and (is_only(container, "dict") or is_used_as_a_dict(source, field.key)):
        return not_(eq(tag(e.read(container, field, site, site.instruction)), ABSENT_TAG))
    is_used_up = any(
        type(arm) is Stream or any(t.kind == "deferred" for t in getattr(arm, "avals", ())) for arm in arms(container)
    )
    return e.flag(site) if is_used_up else uninterpreted(e, site, "in", item, container)


def uninterpreted(e: Encoding, site: Site, question: Hashable, *values: Value, is_pure: bool = False) -> Term:
    """Return a Boolean that some values decide. It is the same when asked again, if nothing may have changed them."""
    keys: tuple[Any, ...] = tuple(
        (type(value.value), value.value) if type(value) is Const else value for value in values
    )
    is_fixed = is_pure or all(type(value) is Const or is_only(value, "str", "int", "NoneType") for value in values)
    when = None if is_fixed and question != "below" else (site.frame, epochs(site.frame.code)[site.instruction])

    def make() -> Symbol:
        found = e.derived(site, values, (builtin("bool"),))
        for index, value in enumerate(values) if is_fixed else ():
            for condition, alias in value.aliases if isinstance(value, Symbol) else ():
                other = e.recall(("uninterpreted", question, (*keys[:index], alias, *keys[index + 1 :]), None))
                found.aliases += [(condition, other)] if other else []
        return found

    return is_set(e.once(("uninterpreted", question, keys, when), make))

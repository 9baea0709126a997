"""A value as terms: its *tag*, which tells its type, and its *amount* if it is a number.

A constant string or enum member has a tag of its own, so that equality with it is equality of tags.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from dataflow.analysis.logic.relation import (
    ABSENT_TAG,
    BOOL_TAG,
    INF_TAG,
    NONE_TAG,
    NUMBER_TAG,
    OTHER_TAG,
    TEXT_TAG,
    Aspect,
)
from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term, and_, eq, ite, le, not_, number, or_
from dataflow.analysis.symbolic.values import Choice, Const, Items, Marker, Number, Obj, Ref, Truth, Value, Var, arms
from dataflow.syntax.known import Member

_TAGS = {"none": NONE_TAG, "int": NUMBER_TAG, "float": NUMBER_TAG, "bool": BOOL_TAG, "absent": ABSENT_TAG}
_TYPES = {type(None): "none", bool: "bool", int: "int", float: "float", str: "str", tuple: "tuple", Marker: "absent"}
NUMERIC = frozenset({"int", "float", "bool"})


def kind_of_constant(value: Any) -> str:
    if type(value) is float and not math.isfinite(value):
        return "inf" if value > 0 else "object"
    return _TYPES.get(type(value), "object")


def kinds(value: Value) -> frozenset[str] | None:
    """Return the types that a value may have, or None if it may have any."""
    found: set[str] = set()
    for arm in arms(value):
        match arm:
            case Const():
                found.add(kind_of_constant(arm.value))
            case Number():
                found.add("int" if arm.term.sort <= Sort.PRESUMED else "float")
            case Truth():
                found.add("bool")
            case Items():
                found.add("tuple")
            case Obj():
                if arm.kinds is None:
                    return None
                found |= arm.kinds
            case Ref(stand_in=Obj()):
                return None
            case _:
                found.add("object")
    return frozenset(found)


def is_only(value: Value, allowed: frozenset[str] | set[str]) -> bool:
    """Whether a value surely has one of the allowed types. What may be missing is as good as what may be None."""
    found = kinds(value)
    return found is not None and (found - {"absent"} if "none" in allowed else found) <= allowed


def project(value: Value, leaf: Callable[[Value], Term], key: object = None) -> Term:
    """Return the term that `leaf` gives for whichever arm the value takes. A `key` keeps the answer."""
    if not isinstance(value, Choice):
        return leaf(value)
    done: dict[int, Term] = {}

    def visit(current: Value) -> Term:
        if not isinstance(current, Choice):
            return leaf(current)
        memo, slot = (done, id(current)) if key is None else (current.memo, key)
        if slot not in memo:
            memo[slot] = ite(current.condition, visit(current.then), visit(current.otherwise))  # type: ignore[index]
        return memo[slot]  # type: ignore[index]

    return visit(value)


def tag(value: Value) -> Term:
    return project(value, _tag, "tag")


def amount(value: Value) -> Term:
    """Return a number's value. That of anything else means nothing, and must not be relied on."""
    return project(value, _amount, "amount")


def has_tag(value: Value, wanted: Term) -> Term:
    return project(value, lambda arm: _has_tag(arm, wanted), wanted)


def is_number(value: Value) -> Term:
    return project(value, lambda arm: or_(_has_tag(arm, NUMBER_TAG), _has_tag(arm, BOOL_TAG)), "is number")


def is_text(value: Value) -> Term:
    def leaf(arm: Value) -> Term:
        found = kinds(arm)
        return le(TEXT_TAG, _tag(arm)) if found is None or {"str"} < found else TRUE if "str" in found else FALSE

    return project(value, leaf, "is text")


def constant_tag(value: Any) -> Term:
    if (isinstance(value, str) and value) or isinstance(value, Member):
        text = repr((value.enum, value.value, value.namesake) if isinstance(value, Member) else value)
        digest = 7 + int.from_bytes(hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=6).digest())
        return number(digest if isinstance(value, str) else -digest)
    return _kind_tag(kind_of_constant(value))


def _kind_tag(kind: str) -> Term:
    return TEXT_TAG if kind == "str" else INF_TAG if kind == "inf" else _TAGS.get(kind, OTHER_TAG)


def _allows(obj: Obj, wanted: Term) -> bool:
    if obj.kinds is None:
        return True
    if wanted.data < 0:
        return "object" in obj.kinds
    return any(_kind_tag(kind) is (TEXT_TAG if wanted.data > TEXT_TAG.data else wanted) for kind in obj.kinds)


def _has_tag(value: Value, wanted: Term) -> Term:
    return FALSE if isinstance(value, Obj) and not _allows(value, wanted) else eq(_tag(value), wanted)


def _tag(value: Value) -> Term:
    match value:
        case Const():
            return constant_tag(value.value)
        case Number():
            return NUMBER_TAG
        case Truth():
            return BOOL_TAG
        case Ref(stand_in=Obj() as obj):
            return _tag(obj)
        case Obj():
            if "tag" not in value.scalars:
                value.scalars["tag"] = _tag_variable(value)
            return value.scalars["tag"]
    return OTHER_TAG


def _tag_variable(obj: Obj) -> Term:
    tags = {_kind_tag(kind) for kind in obj.kinds or ()}
    open_ended = obj.kinds is None or "str" in obj.kinds or ("object" in obj.kinds and not obj.fresh)
    if len(tags) == 1 and not open_ended:
        return tags.pop()
    var = _variable(obj, "type", Sort.INT, tag)
    if obj.kinds is not None:
        allowed = [le(one, var) if one is TEXT_TAG else eq(var, one) for one in sorted(tags, key=lambda t: t.data)]
        var.facts = or_(*allowed, not_(le(ZERO, var)) if "object" in obj.kinds else FALSE)
    elif obj.home[0] == "result":
        var.facts = not_(eq(var, ABSENT_TAG))
    return var


def _amount(value: Value) -> Term:
    match value:
        case Const() if kind_of_constant(value.value) in NUMERIC:
            return number(Fraction(value.value) if type(value.value) is float else int(value.value))
        case Number():
            return value.term
        case Truth():
            return ite(value.term, ONE, ZERO)
        case Ref(stand_in=Obj() as obj):
            return _amount(obj)
        case Obj():
            if "amount" not in value.scalars:
                var = value.scalars["amount"] = _variable(value, "value", value.sort, amount)
                var.facts = or_(not_(_has_tag(value, BOOL_TAG)), eq(var, ZERO), eq(var, ONE))
                if value.sort <= Sort.PRESUMED:
                    # As for the constants. A count that `.get(key, 0)` begins then only ever rises.
                    nothing = or_(_has_tag(value, ABSENT_TAG), _has_tag(value, NONE_TAG))
                    var.facts = and_(var.facts, or_(not_(nothing), eq(var, ZERO)))
            return value.scalars["amount"]
    return ZERO


def _variable(obj: Obj, aspect: Aspect, sort: Sort, projection: Callable[[Value], Term]) -> Var:
    var = Var(f"{aspect} of {obj.label or '?'}", sort, obj.origin)
    var.stand_for(obj, aspect)
    if (head := obj.head) is not None:
        head.loop.own(var, head, projection)
    return var

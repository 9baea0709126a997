"""The methods of strings. With constant arguments each is a `pure` field, so that asking twice agrees."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from dataflow.analysis.logic.terms import ONE, ZERO, Sort, add, and_, eq, ite, le, lt, number, or_
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, is_only
from dataflow.analysis.symbolic.values import LEN, Const, Field, Items, Number, Obj, Value, Var, from_number

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

_TESTS = frozenset(name for name in dir(str) if name.startswith("is")) | {"startswith", "endswith"}
_TRIMS = frozenset({"strip", "lstrip", "rstrip", "removeprefix", "removesuffix"})
_TEXTS = _TRIMS | {"lower", "upper", "casefold", "title", "capitalize", "replace", "format", "encode", "decode"}
_SPLITS = frozenset({"split", "rsplit", "splitlines"})
METHODS = _TESTS | _TEXTS | _SPLITS | {"find", "rfind", "partition", "rpartition"}
# Other types have methods of these names too, so they count only on what is surely a string.
AMBIGUOUS = frozenset({"join", "index", "count"})


def call(m: Machine, text: Value, name: str, args: Sequence[Value], node: Hashable) -> Value:
    m.may_reject(text, *args)
    if name in ("join", "encode", "decode", "format"):
        m.may_raise(m.derived(text, *args))
    if name in ("encode", "decode") and args and not (is_only(text, {"str", "none"}) or _is_a_codec(args[0])):
        return m.unknown(m.derived(text, *args))  # A tokenizer's gives a list.
    constants = tuple(arg.value for arg in args if isinstance(arg, Const))
    if name in _TESTS | _TEXTS and len(constants) == len(args):
        return m.objects.field(text, ("pure", name, constants))
    origin = m.derived(text, *args)
    if name in _SPLITS:
        by_separator = bool(args) and name != "splitlines" and is_only(args[0], {"str"})
        parts = m.containers.count(origin, ONE if by_separator else ZERO)
        return m.containers.make(node, "list", parts, text)
    if name in ("partition", "rpartition"):
        return Items(tuple(m.unknown(origin, "str") for _ in range(3)))
    if name in ("find", "rfind", "index") and args:
        return _find(m, text, name, args)
    if name == "count":
        return from_number(m.containers.count(origin))
    return m.unknown(origin, "bool" if name in _TESTS else "str")


def _is_a_codec(name: Value) -> bool:
    return isinstance(name, Const) and str(name.value).lower().startswith(("utf", "ascii", "latin", "iso"))


def _find(m: Machine, text: Value, name: str, args: Sequence[Value]) -> Value:
    # A search that is repeated from later and later places is nobody's choice.
    place = Var("place", Sort.INT, m.derived(*args[1:]) if len(args) > 1 else m.derived(text, *args))
    if not is_only(text, {"str", "none"}) and isinstance(text, Obj) and text.label:
        place.note = f"`{text.label}` is a text"
    start = amount(args[1]) if len(args) > 1 and is_only(args[1], NUMERIC) else ZERO
    inside = le(add(place, m.operators.size(args[0])), m.operators.size(text))
    missing = eq(place, number(-1))
    place.facts = or_(missing, and_(le(ite(lt(start, ZERO), ZERO, start), place), inside))
    if name == "index":
        m.throw(missing, "ValueError")
    return Number(place)


def shown(m: Machine, value: Value) -> Value | None:
    """Return `str(value)` for a constant, unless it may stand for an enum's member, which shows its name."""
    if not isinstance(value, Const) or type(value.value) not in (str, int):
        return None
    text, having = str(value.value), m.names.project.having
    word = re.search(r"\w+", text)
    if word and isinstance(value.value, str) and set(having("bases", "Enum")) & set(having("words", word[0])):
        return None
    return Const(text)


def on_constant(text: str, field: Field) -> Value | None:
    """Return a pure field of a constant string."""
    if field[1] == "isinstance" or field[1] in ("format", "encode", "decode"):
        return None
    try:
        return Const(getattr(text, field[1])(*field[2]))
    except (TypeError, ValueError):
        return None


def furnish(m: Machine, value: Obj, text: Obj, field: Field) -> None:
    """Say what is known of a pure field's value."""
    value.kinds = frozenset({"str" if field[1] in _TEXTS else "bool"})
    value.sort = Sort.INT
    if field[1] in _TRIMS and text.immutable:
        value.initial = lambda name: (
            from_number(m.containers.count(value.origin, high=m.operators.size(text))) if name == LEN else None
        )

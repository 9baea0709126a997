"""Numbers, ranges, clocks and random numbers."""

from __future__ import annotations

import ast
from fractions import Fraction
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    ZERO,
    Sort,
    and_,
    floor,
    implies,
    ite,
    le,
    lt,
    modulo,
    or_,
    scale,
    total,
)
from dataflow.analysis.symbolic.models.table import Call, models
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, is_number, is_only
from dataflow.analysis.symbolic.values import LEN, Const, Items, Number, Span, Value, Var, from_number, from_truth

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

CLOCKS = [f"time.{clock}{unit}" for clock in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]
CLOCKS += ["timeit.default_timer", "datetime.datetime.now", "datetime.datetime.utcnow", "anyio.current_time"]
CLOCKS += [f"asyncio.{loop}().time" for loop in ("get_event_loop", "get_running_loop")]
_SECONDS: dict[str, int | Fraction] = {
    "days": 86400,
    "seconds": 1,
    "microseconds": Fraction(1, 10**6),
    "milliseconds": Fraction(1, 1000),
}
_SECONDS |= {"minutes": 60, "hours": 3600, "weeks": 604800}


@models("range")
def _range(m: Machine, call: Call) -> Value | None:
    args = [Const(0), *call.args] if len(call.args) == 1 else list(call.args)
    step = args[2] if len(args) == 3 else Const(1)
    if len(args) < 2 or not (isinstance(step, Const) and type(step.value) is int and step.value):
        return None
    start, stop = (floor(m.operators.amount(arg)) for arg in args[:2])
    return Span(start, stop, step.value)


@models("min", "max")
def _extreme(m: Machine, call: Call) -> Value | None:
    plain = len(call.args) > 1 and not call.keywords
    return m.operators.extreme(list(call.args), greatest=call.name.endswith("max")) if plain else None


@models("abs")
def _abs(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 1 or m.operators.is_infinite(call.args[0]) is not FALSE:
        return None
    term = m.operators.amount(call.args[0])
    return from_number(ite(lt(term, ZERO), scale(term, -1), term))


@models("int", "math.floor", "math.ceil", "round")
def _whole(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 1 or call.keywords:
        return None
    value, origin = call.args[0], m.derived(*call.args)
    other = Var("integer", Sort.INT, origin)
    term = amount(value)
    down, up = floor(term), scale(floor(scale(term, -1)), -1)
    if not is_only(value, NUMERIC):
        m.may_raise(origin)
    if call.name.endswith("round"):
        other.facts = implies(is_number(value), and_(le(down, other), le(other, up)))
        return Number(other)
    whole = up if call.name.endswith("ceil") else down if call.name.endswith("floor") else ite(lt(term, ZERO), up, down)
    return from_number(ite(is_number(value), whole, other))


@models("float")
def _float(m: Machine, call: Call) -> Value | None:
    value = call.args[0] if call.args else Const(0)
    if isinstance(value, Const):
        try:
            return Const(float(value.value))
        except (TypeError, ValueError, OverflowError):
            return None
    if m.operators.is_infinite(value) is not FALSE:
        return value
    origin = m.derived(value)
    if not is_only(value, NUMERIC):
        if m.loop is not None:
            m.notes["`float()` gives no NaN"] = None
        m.may_raise(origin)
    return Number(
        ite(
            is_number(value),
            m.operators.rounded(amount(value)),
            Var("float", Sort.REAL, origin),
        )
    )


@models("decimal.Decimal")
def _decimal(m: Machine, call: Call) -> Value | None:
    text = call.args[0].value if call.args and isinstance(call.args[0], Const) else ""
    return _float(m, call) if any(word in str(text).lower() for word in ("inf", "nan")) else None


@models("any", "all")
def _quantifier(m: Machine, call: Call) -> Value | None:
    given = call.args[0] if len(call.args) == 1 else None
    listed = call.node.args[0] if isinstance(call.node, ast.Call) and call.node.args else None
    size = m.objects.field(given, LEN) if given and isinstance(listed, ast.List | ast.Tuple) else None
    if given is None or not isinstance(size, Const):
        return None
    items = [m.objects.field(given, ("key", index)) for index in range(size.value)]
    truths = [m.operators.truth(item, (call.node, index)) for index, item in enumerate(items)]
    return from_truth(or_(*truths) if call.name.endswith("any") else and_(*truths))


@models("bool")
def _bool(m: Machine, call: Call) -> Value | None:
    return from_truth(m.operators.truth(call.args[0], call.node)) if call.args else Const(False)


@models("divmod")
def _divmod(m: Machine, call: Call) -> Value | None:
    if len(call.args) != 2 or not isinstance(call.args[1], Const) or type(call.args[1].value) is not int:
        return None
    term, divisor = m.operators.amount(call.args[0]), call.args[1].value
    return (
        Items((from_number(floor(scale(term, Fraction(1, divisor)))), from_number(modulo(term, divisor))))
        if divisor
        else None
    )


@models(*CLOCKS)
def _clock(m: Machine, call: Call) -> Value | None:
    return Number(Var("clock", Sort.REAL, m.origin(Role.CLOCK)))


@models("datetime.timedelta")
def _timedelta(m: Machine, call: Call) -> Value | None:
    parts = dict(zip(_SECONDS, call.args, strict=False)) | dict(call.keywords)
    if not parts.keys() <= _SECONDS.keys():
        return None
    m.operators.has_durations = True
    return Number(total((m.operators.amount(value), _SECONDS[unit]) for unit, value in parts.items()))


@models("random.randint", "random.randrange", "random.uniform", "random.random")
def _random(m: Machine, call: Call) -> Value | None:
    if call.keywords:
        return None
    whole = "rand" in call.name.rpartition(".")[2].removesuffix("random")
    var = Var("random", Sort.INT if whole else Sort.REAL, m.origin(Role.OUTSIDE))
    ends = [m.operators.amount(arg) for arg in call.args[:2]] or [ZERO, ONE]
    low, high = ends if len(ends) == 2 else (ZERO, ends[0])
    below = lt(var, high) if call.name.endswith("randrange") else le(var, high)
    if whole and len(call.args) < 3:
        m.throw((le if call.name.endswith("randrange") else lt)(high, low) if m.catching else FALSE, "ValueError")
    var.facts = implies(le(total(((low, 1),), 1), high), and_(le(low, var), below))
    return Number(var)

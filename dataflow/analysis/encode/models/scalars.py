"""Numbers, truths and clocks."""

from __future__ import annotations

import math
from fractions import Fraction

from dataflow.analysis.encode.comparisons import below
from dataflow.analysis.encode.models.table import FUNCTIONS, METHODS, Call, models
from dataflow.analysis.encode.numbers import check, is_infinite, may_be_a_number, parse_float
from dataflow.analysis.encode.values import (
    NUMERIC,
    Const,
    Number,
    Value,
    amount,
    arms,
    choice,
    from_term,
    is_only,
    shape_of,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import builtin
from dataflow.analysis.ir import Op
from dataflow.analysis.ir.chains import users
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    ZERO,
    Rational,
    Sort,
    Term,
    and_,
    floor,
    implies,
    ite,
    le,
    lt,
    or_,
    scale,
    total,
)

_SECONDS: dict[str, Rational] = {
    "days": 86_400,
    "seconds": 1,
    "microseconds": Fraction(1, 10**6),
    "milliseconds": Fraction(1, 1000),
}
_SECONDS |= {"minutes": 60, "hours": 3600, "weeks": 604_800}


@models(FUNCTIONS, "builtins.min", "builtins.max")
def _extreme(c: Call) -> Value | None:
    if not c.takes(2, 8) or not all(may_be_a_number(check(c.e, value)) for value in c.args):
        return None
    best, *others = c.args
    for other in others:
        low, high = (other, best) if c.name == "builtins.min" else (best, other)
        best = choice(below(c.e, low, high, c.site, strict=True), other, best)
    return best


@models(FUNCTIONS, "builtins.abs")
def _abs(c: Call) -> Value | None:
    size = _finite(c)
    return None if size is None else Number(ite(lt(size, ZERO), scale(size, -1), size))


def _finite(c: Call) -> Term | None:
    is_plain = c.takes(1, 1) and may_be_a_number(check(c.e, c.arg(0))) and is_infinite(c.arg(0)) is FALSE
    return amount(c.arg(0)) if is_plain else None


@models(FUNCTIONS, "builtins.int", "math.floor", "math.ceil", "math.trunc")
def _whole(c: Call) -> Value | None:
    size = _finite(c)
    if size is None or (c.name == "builtins.int" and not is_only(c.arg(0), *NUMERIC)):
        return None
    down, up = floor(size), scale(floor(scale(size, -1)), -1)
    return from_term(down if c.name == "math.floor" else up if c.name == "math.ceil" else ite(lt(size, ZERO), up, down))


@models(FUNCTIONS, "builtins.float")
def _float(c: Call) -> Value | None:
    if not c.takes(1, 1):
        return None
    value = c.arg(0)
    if type(value) is Const and isinstance(value.value, str | int | float):
        parsed = parse_float(str(value.value))
        return None if parsed is None else Const(parsed)
    if is_only(value, *NUMERIC):
        return (
            value
            if is_infinite(check(c.e, value)) is not FALSE or shape_of(value).is_irregular
            else Number(amount(value))
        )
    found = c.e.derived(c.site, [value], (builtin("float"),))
    texts = [parse_float(arm.value) for arm in arms(value) if type(arm) is Const and type(arm.value) is str]
    infinite = math.inf in texts or shape_of(check(c.e, value)).may_be_infinite
    found.is_checked, found.note = True, f"`{c.site.instruction.text}` is no NaN"
    found.shape = found.shape._replace(
        may_be_infinite=infinite, is_irregular=any(t != t or t == -math.inf for t in texts)
    )
    return found


@models(FUNCTIONS, "builtins.bool")
def _bool(c: Call) -> Value | None:
    return from_term(c.e.truth(c.arg(0), c.site)) if c.takes(1, 1) else None


@models(FUNCTIONS, "builtins.any", "builtins.all")
def _any(c: Call) -> Value | None:
    source = c.site.instruction.args[-1]
    if not c.takes(1, 1) or source.op is not Op.NEW or source.data == "dict" or len(users(source)) > 1:
        return None
    truths = [c.e.truth(c.e.value(c.site.frame, element), c.site) for element in source.args]
    return from_term(or_(*truths) if c.name == "builtins.any" else and_(*truths))


@models(FUNCTIONS, *library.CLOCKS)
def _clock(c: Call) -> Value:
    return Number(unknown("", Sort.REAL, Role.GIVEN if c.site.frame.static else Role.CLOCK, c.site))


@models(FUNCTIONS, "datetime.timedelta")
def _timedelta(c: Call) -> Value | None:
    parts = {**dict(zip(_SECONDS, c.given.positional, strict=False)), **c.given.keywords}
    if not all(unit in _SECONDS and may_be_a_number(check(c.e, part())) for unit, part in parts.items()):
        return None
    c.e.has_durations = True
    return Number(total((amount(part()), _SECONDS[unit]) for unit, part in parts.items()))


@models(METHODS, "total_seconds", "timestamp")
def _seconds(c: Call) -> Value | None:
    return c.arg(0) if c.count == 1 and all(type(arm) is Number for arm in arms(c.arg(0))) else None


@models(FUNCTIONS, "random.randrange", "random.randint", "random.uniform", "random.random")
def _random(c: Call) -> Value | None:
    if not c.takes(0, 2) or not all(may_be_a_number(check(c.e, value)) for value in c.args):
        return None
    low, high = (ZERO, ZERO, *map(amount, c.args))[-2:] if c.count else (ZERO, ONE)
    var = unknown(
        "",
        Sort.INT if c.name.startswith("random.randi") or c.name.endswith("range") else Sort.REAL,
        Role.WIDENED,
        c.site,
    )
    is_open = c.name.endswith("range")
    var.facts = implies((lt if is_open else le)(low, high), and_(le(low, var), (lt if is_open else le)(var, high)))
    return Number(var)

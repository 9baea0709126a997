"""Which values are plain numbers, and which may be infinite, NaN, or objects with operators of their own."""

from __future__ import annotations

import math

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.values import (
    INFINITY,
    NUMERIC,
    Const,
    Number,
    Symbol,
    Truth,
    Value,
    arms,
    project,
    shape_of,
)
from dataflow.analysis.facts.abstract_values import external
from dataflow.analysis.ir import Op
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.logic.relation import (
    INF_TAG,
    Role,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    Term,
    boolean,
    eq,
)
from dataflow.graph.channels import END, START
from dataflow.syntax.known import Member

_OPERATORS = [f"__{side}{name}__" for name in ("add", "sub", "mul", "floordiv") for side in ("", "r", "i")]
_OPERATORS += ["__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__", "__neg__"]
_SPECIAL_WORDS = ("inf", "Inf", "INF", "infinity", "Infinity", "nan", "NaN", "max", "Decimal", "Fraction")
_INFINITE = {"math.inf", "numpy.inf", "datetime.datetime.max", "datetime.timedelta.max"}


def special_constant(name: str) -> Value | None:
    """Return the value of a library's constant, where that bears on a proof."""
    if name.startswith("langgraph.") and (last := name.rpartition(".")[2]) in ("START", "END"):
        return Const(START if last == "START" else END)
    if name in _INFINITE:
        return INFINITY
    return Const(math.nan) if name in ("math.nan", "numpy.nan") else Const(2**63 - 1) if name == "sys.maxsize" else None


def check(e: Encoding, value: Value) -> Value:
    """Note of each unknown number whether seen code may make it infinite, NaN, or an object with its own operators."""
    for arm in arms(value):
        if type(arm) is Symbol and not arm.is_checked:
            arm.is_checked = True
            is_number = arm.shape.types is None or "float" in arm.shape.types
            is_answer = arm.role is Role.OUTSIDE and not any(aval.kind == "instance" for aval in arm.avals)
            if is_number and arm.source is not None and not is_answer:
                infinite, odd = _specials(e, arm)
                arm.shape = arm.shape._replace(may_be_infinite=infinite, is_irregular=odd or arm.shape.is_irregular)
    return value


def _specials(e: Encoding, symbol: Symbol) -> tuple[bool, bool]:
    assert symbol.source is not None
    project, classes = e.program.uses.project, e.program.classes
    is_possible = e.once(
        "has special numbers",
        lambda: (
            not project.complete
            or any(project.units("mentions", word) for word in _SPECIAL_WORDS if word != "max")
            or any(project.units("defines", name) for name in _OPERATORS)
        ),
    )
    origins = e.points_to.origins(symbol.source).origins if is_possible else ()
    avals = [*symbol.avals, *(aval for origin in origins for aval in e.resolver.abstract_values(origin))]
    values = [aval.of for aval in avals if aval.kind == "const" and type(aval.of) is float]
    values += [
        found.value for aval in avals if aval.kind == "external" and type(found := special_constant(aval.of)) is Const
    ]
    for origin in origins:
        if origin.op is Op.CALL and e.resolver.abstract_values(origin.args[0]) == (external("builtins.float"),):
            values += [
                parse_float(arg.data) or 0.0 for arg in origin.args[1:] if arg.op is Op.CONST and type(arg.data) is str
            ]
        elif (
            is_prim(origin, "neg")
            and special_constant(str(e.resolver.abstract_values(origin.args[0])[0].of)) is INFINITY
        ):
            values.append(-math.inf)
    has_operators = any(aval.kind == "instance" and classes.defines(aval, *_OPERATORS) for aval in avals)
    is_decimal = any(aval.kind == "external" and aval.of.startswith(("decimal.", "fractions.")) for aval in avals)
    is_irregular = any(value != value or value == -math.inf for value in values)
    return math.inf in values, has_operators or is_decimal or is_irregular


def parse_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def is_infinite(value: Value) -> Term:
    def leaf(arm: Value) -> Term:
        if isinstance(arm, Symbol):
            return eq(arm.tag, INF_TAG) if arm.shape.may_be_infinite else FALSE
        return boolean(type(arm) is Const and type(arm.value) is float and arm.value == math.inf)

    return project(value, leaf, "is infinite")


def may_be_a_number(value: Value) -> bool:
    """Whether arithmetic on a value is that of numbers, unless it raises."""
    found = shape_of(value)
    plain = all(type(arm) in (Const, Number, Truth) or isinstance(arm, Symbol) for arm in arms(value))
    is_member = any(type(arm) is Const and type(arm.value) is Member for arm in arms(value))
    is_other = found.types is not None and (
        not found.types & NUMERIC or bool(found.types - NUMERIC - {"NoneType", "_Absent", "str"})
    )
    return plain and not found.is_irregular and not is_member and not is_other

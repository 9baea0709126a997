"""What a setting is when the caller says nothing."""

from __future__ import annotations

import math

from dataflow.analysis.facts.abstract_values import external
from dataflow.analysis.facts.calls import bindings
from dataflow.analysis.facts.points_to import PointsTo, ValueFlow
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_attribute, is_prim, tested, users

# `sys.maxsize` where the code may run, whatever it is here.
MAXSIZE = 2**63 - 1
NO_LIMITS = {"math.inf": math.inf, "numpy.inf": math.inf, "sys.maxsize": MAXSIZE}
# These take a name, and then what to give if there is nothing under it.
_LOOKUPS = ("get", "pop", "getenv", "setdefault")


def is_no_limit(value: object) -> bool:
    return type(value) in (int, float) and value in (math.inf, MAXSIZE)


def defaults_of(program: Program, points_to: PointsTo, value: Instruction, *, every: bool = False) -> list[object]:
    """Return the constants that may reach a value as the default of a parameter, a field, an attribute or a lookup.

    With `every`, return those that may reach it in any way.
    """
    found: list[object] = []
    queue = [value]
    for current in queue:
        flow = points_to.origins(current)
        for origin in dict.fromkeys([current, *flow.origins, *(one for one in flow.sources if one.op is Op.CALL)]):
            if (inner := _converted(origin)) is not None:
                queue += [] if inner in queue else [inner]
            elif (fallback := _fallback(origin)) is not None:
                found += [None] if fallback is origin else _constants(program, fallback)
            elif every or any(_gives_a_default(program, points_to, flow, origin, user) for user in users(origin)):
                found += _constants(program, origin)
    return list(dict.fromkeys(found))


def _converted(value: Instruction) -> Instruction | None:
    is_call = value.op is Op.CALL and len(value.args) == 2 and value.args[1].op is not Op.CONST
    return value.args[1] if is_call and getattr(value.args[0].data, "name", "") in ("int", "float") else None


def _fallback(call: Instruction) -> Instruction | None:
    """Return the default of a lookup such as `options.get("limit", 0)`; the call itself stands for `None`."""
    if call.op is not Op.CALL or any(call.data):
        return None
    is_lookup = is_attribute(call.args[0]) and call.args[0].data in _LOOKUPS and len(call.args) in (2, 3)
    if not is_lookup or type(call.args[1].data) is not str or call.args[1].op is not Op.CONST:
        return None
    return call.args[2] if call.args[2:] else call


def _gives_a_default(
    program: Program, points_to: PointsTo, flow: ValueFlow, value: Instruction, user: Instruction
) -> bool:
    if user.op is Op.STORE:
        is_variable = type(user.data) is Variable
        is_member = is_variable and user.data.storage is Storage.MEMBER
        is_setting = is_variable and user.code.kind == "module" and user.block.number == 0
        return (
            is_member
            or is_setting
            or (type(user.data) is str and user.code.name == "__init__" and user.block.number == 0)
        )
    if user.op is Op.CLOSURE:
        taken = (one for one in user.data.body.parameters if one.data.default is not None)
        return any(
            not _is_always_given(program, points_to, one)
            and not (value.data is None and _is_replaced(program, flow, one))
            for one in taken
            if user.args[one.data.default] is value
        )
    return user.op is Op.CALL and (user.code.kind == "class" or "default" in user.data)


def _is_replaced(program: Program, flow: ValueFlow, parameter: Instruction) -> bool:
    """Whether a function puts another value in place of a parameter that is `None`, and that value is a limit."""
    code = parameter.code
    for branch in (block for block in code.blocks if block.end.op is Op.BRANCH):
        test, truth = tested(branch.end)
        is_of_none = is_prim(test, "is")
        if (test.args[0] if is_of_none else test).data is code.variables[parameter.data.name]:
            otherwise = branch.targets[truth != is_of_none]
            stored = [
                one.args[-1] for one in otherwise.instructions if one.op is Op.STORE and one.args[-1] in flow.sources
            ]
            if stored and len(control_flow(code).entries[otherwise.number]) == 1:
                return not any(one is None or is_no_limit(one) for one in _constants(program, stored[0]))
    return False


def _is_always_given(program: Program, points_to: PointsTo, parameter: Instruction) -> bool:
    """Whether a function is private, and each call of it has an argument for a parameter."""
    code = parameter.code
    if not code.name.startswith("_") or code.name.endswith("__"):
        return False
    calls = [call for call in points_to.callers(code).calls if call.op is Op.CALL]
    return bool(calls) and all(
        any(
            taker is parameter and not is_spread
            for _, taker, is_spread, _ in bindings(call, code, program.calls.offsets(call, code)[-1])
        )
        for call in calls
    )


def _constants(program: Program, origin: Instruction) -> list[object]:
    avals = program.resolver.abstract_values(origin)
    if is_prim(origin, "neg") and type(origin.args[0].data) is int:
        return [-origin.args[0].data]
    if origin.op is Op.CALL and origin.args[1:]:
        first = origin.args[1 + origin.data.index("default")] if "default" in origin.data else origin.args[1]
        if program.resolver.abstract_values(origin.args[0]) == (external("builtins.float"),):
            return [math.inf] if _parsed(first.data) == math.inf else []
        is_field = origin.code.kind == "class" and ("default" in origin.data or origin.data[0] == "")
        return _constants(program, first) if is_field else []
    found = [aval.of for aval in avals if aval.kind == "const" and type(aval.of) is not tuple]
    named = [NO_LIMITS[aval.of] for aval in avals if aval.kind == "external" and aval.of in NO_LIMITS]
    return [*map(_parsed, found), *named]


def _parsed(value: object) -> object:
    """A setting that is text, as the environment's are, stands for its number."""
    if type(value) is not str:
        return value
    return int(value) if value.lstrip("-").isdecimal() else math.inf if value.lower() in ("inf", "infinity") else value

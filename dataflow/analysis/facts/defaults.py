"""What a setting is when the caller says nothing."""

from __future__ import annotations

import math

from dataflow.analysis.facts.flow import Tracer
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.things import external
from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import users


def defaults_of(program: Program, tracer: Tracer, value: Instruction) -> list[object]:
    """Return the constants that may reach a value as the default of a parameter, a field or an attribute."""
    found: list[object] = []
    for origin in tracer.origins(value).origins:
        if any(map(_gives_a_default, users(origin))):
            found += _constants(program, origin)
    return found


def _gives_a_default(user: Instruction) -> bool:
    if user.op is Op.STORE:
        is_member = type(user.data) is Variable and user.data.storage is Storage.MEMBER
        return is_member or (type(user.data) is str and user.code.name == "__init__" and user.block.number == 0)
    return user.op is Op.CLOSURE or (user.op is Op.CALL and user.code.kind == "class")


def _constants(program: Program, origin: Instruction) -> list[object]:
    things = program.resolver.things(origin)
    if origin.op is Op.CALL and origin.args[1:]:
        first = origin.args[1 + origin.data.index("default")] if "default" in origin.data else origin.args[1]
        if program.resolver.things(origin.args[0]) == (external("builtins.float"),):
            return [math.inf] if str(first.data).lower() in ("inf", "infinity") else []
        is_field = origin.code.kind == "class" and ("default" in origin.data or origin.data[0] == "")
        return _constants(program, first) if is_field else []
    return [
        math.inf if thing.of == "math.inf" else thing.of
        for thing in things
        if thing.kind == "const" or thing.of == "math.inf"
    ]

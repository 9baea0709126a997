"""Which value each parameter gets in one call."""

from __future__ import annotations

from collections.abc import Callable

from dataflow.analysis.ceilings.formulas import UNKNOWN, Formula, make, pairs, substitute
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import accesses, is_attribute, users

Binding = Callable[[Instruction], Formula | None]


def outer_parameters(code: Code) -> list[Instruction]:
    """Return the parameters of the functions around some code."""
    return [*code.parent.body.parameters, *outer_parameters(code.parent)] if code.parent else []


def closure(code: Code) -> Formula:
    """Return a function as it is where it is defined."""
    return make("closure", code, *(Formula("param", one, source=one) for one in outer_parameters(code)))


def foreign_closure(code: Code) -> Formula:
    """Return a function that some other call of those around it has made."""
    return make("closure", code, *(UNKNOWN for _ in outer_parameters(code)))


def bind(function: Formula, given: Formula, value_of: Callable[[Instruction], Formula]) -> Binding:
    """Match arguments to the parameters of a closure. `value_of` is asked for a default when that is wanted."""
    code: Code = function.data
    outer = dict(zip(outer_parameters(code), function.args, strict=True))
    parameters, roles = code.body.parameters, [role for role, _ in pairs(given)]
    exact = roles.index("*") if "*" in roles else len(roles)
    positional = [value for role, value in pairs(given)[:exact] if not role]
    keywords = {role: value for role, value in pairs(given) if role.isidentifier()}
    formals = [one for one in parameters if one.data.kind in ("only", "either")]
    found = dict(zip(formals, positional, strict=False))
    for one in parameters:
        if one.data.kind in ("either", "keyword") and one.data.name in keywords:
            found[one] = keywords.pop(one.data.name)

    def value(parameter: Instruction) -> Formula | None:
        if parameter.code is not code:
            return outer.get(parameter)
        if parameter in found:
            return found[parameter]
        kind, default = parameter.data.kind, parameter.data.default
        if ("*" in roles and kind not in ("keyword", "**")) or ("**" in roles and kind not in ("only", "*")):
            return _forwarded(parameter, given)
        if kind == "*":
            return make("sequence", True, *positional[len(formals) :])
        if kind == "**":
            return make("mapping", tuple(keywords), *keywords.values()) if is_only_read(parameter) else UNKNOWN
        if default is None or code.made_by is None:
            return UNKNOWN
        return substitute(value_of(code.made_by.args[default]), outer.get, None)

    return value


def value_by_default(parameter: Instruction, value_of: Callable[[Instruction], Formula]) -> Formula:
    made_by, default = parameter.code.made_by, parameter.data.default
    if parameter.data.kind == "**":
        return make("mapping", ())
    return UNKNOWN if made_by is None or default is None else value_of(made_by.args[default])


def _forwarded(parameter: Instruction, given: Formula) -> Formula:
    """A parameter that a spread argument may fill is any value, unless it takes that argument whole."""
    kind = parameter.data.kind
    same = [(role, value) for role, value in pairs(given) if (role in ("", "*")) == (kind == "*")]
    takes_all = not any(one.data.kind not in ("*", "**") for one in parameter.code.body.parameters)
    is_whole = takes_all and [role for role, _ in same] == [kind] and (kind == "*" or is_only_read(parameter))
    return same[0][1] if is_whole else UNKNOWN


def is_only_read(parameter: Instruction) -> bool:
    """Whether a function does nothing with its `**kwargs` but look things up in it and hand it on spread."""
    variable = users(parameter)[0].data
    codes = parameter.code.nested()
    loads = [step for code in codes for step in accesses(code).get(variable, ()) if step.op is Op.LOAD]

    def reads(load: Instruction, user: Instruction) -> bool:
        if user.op is Op.CALL:
            return all(role == "**" for role, arg in zip(("", *user.data), user.args, strict=True) if arg is load)
        return user.data == "get" if is_attribute(user) else user.op is Op.LOAD

    return all(reads(load, user) for load in loads for user in users(load))

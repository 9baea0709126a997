"""What Python's operators and the calls of libraries give."""

from __future__ import annotations

from typing import Protocol

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import (
    ANY,
    ANYTHING,
    NO_SOURCE,
    AbstractValue,
    AbstractValues,
    Kind,
    builtin,
    external,
    type_name,
    types_of,
    union,
)
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.uses import only_computes
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.ir.ops import IN_PLACE

_NUMBERS = frozenset({"int", "float", "bool"})
_PRIMITIVE_TYPES = {
    **dict.fromkeys(("truth", "not", "is", "in", "done", "matches"), "bool"),
    **dict.fromkeys(("format", "concat"), "str"),
    **dict.fromkeys(("tuple", "unpack"), "tuple"),
    "slice": "slice",
    **dict.fromkeys(("rest", "snapshot"), "dict"),
}
_DESCRIPTORS: dict[str, Kind] = {
    "builtins.staticmethod": "static",
    "builtins.classmethod": "classmethod",
    "builtins.property": "getter",
    "builtins.property().getter": "getter",
    "builtins.property().setter": "setter",
    "builtins.property().deleter": "setter",
    "functools.cached_property": "getter",
}


class Resolving(Protocol):
    def abstract_values(self, value: Instruction) -> AbstractValues: ...
    def attribute(self, owner: AbstractValue, name: str) -> AbstractValues: ...


def result_of_primitive(resolver: Resolving, value: Instruction) -> AbstractValues:
    name = IN_PLACE.get(value.data, value.data)
    if name in _PRIMITIVE_TYPES:
        return (builtin(_PRIMITIVE_TYPES[name]),)
    if name in ("add", "sub", "mul", "floordiv", "mod", "truediv"):
        left, right = (types_of(resolver.abstract_values(arg)) for arg in value.args)
        if left and right and left | right <= _NUMBERS:
            return (builtin("float" if "float" in left | right or name == "truediv" else "int"),)
        if name == "add" and left and len(left) == 1 and left <= {"str", "list", "tuple"} and right == left:
            return (builtin(*left),)
    return ANYTHING


def result_of_library(resolver: Resolving, name: str, call: Instruction) -> AbstractValues:
    args, effect = call.args[1:], library.effect_of(name)
    if effect is Effect.SAME and (given := given_back(name, call)):
        return resolver.abstract_values(given)
    if name in _DESCRIPTORS:
        return _descriptors(resolver, name, call)
    if args and (found := _looked_up(resolver, name, args)):
        return found
    if known := _type_of_result(name):
        return (known,)
    result = external(f"{name}()")
    if effect is Effect.UNSEEN:
        # A decorator of a class gives the class back, for all that can be told.
        return union([[result], resolver.abstract_values(args[0]) if len(args) == 1 and _is_a_class(args[0]) else ()])
    return (result,) if library.makes_its_result(name) else ANYTHING


def given_back(name: str, call: Instruction) -> Instruction | None:
    """Return the argument that a call with `Effect.SAME` gives. The keywords of dataflow's own are only settings."""
    if name.startswith("dataflow.") and call.data[:1] == ("",):
        return call.args[1]
    return call.args[-1] if call.data[-1:] == ("",) else None


def _descriptors(resolver: Resolving, name: str, call: Instruction) -> AbstractValues:
    kinds: list[Kind] = [_DESCRIPTORS[name], "setter", "setter"]
    found = (
        AbstractValue(kind, one.of, name)
        if one.kind == "function" and not any(call.data)
        else AbstractValue("descriptor")
        for arg, kind in zip(call.args[1:], kinds, strict=False)
        for one in resolver.abstract_values(arg)
    )
    return tuple(found) or (AbstractValue("descriptor"),)


def _looked_up(resolver: Resolving, name: str, args: tuple[Instruction, ...]) -> AbstractValues:
    """Return the result of a builtin that turns on what its first argument is, or nothing for any other."""
    first, *others = args
    if name == "builtins.super":
        return tuple(
            AbstractValue("super", one.of, False) if one.kind == "class" else ANY
            for one in resolver.abstract_values(first)
        )
    if name == "builtins.type" and not others:
        given = resolver.abstract_values(first)
        return tuple(AbstractValue("class", one.of, one.detail) if one.kind == "instance" else ANY for one in given)
    if name == "builtins.getattr" and others and others[0].op is Op.CONST and type(others[0].data) is str:
        attributes = (resolver.attribute(aval, others[0].data) for aval in resolver.abstract_values(first))
        return union([*attributes, *map(resolver.abstract_values, others[1:])])
    return (NO_SOURCE,) if name == "builtins.eval" and only_computes(first) else ()


def _type_of_result(name: str) -> AbstractValue | None:
    owner, _, method = name.rpartition(".")
    if name in library.RESULT_TYPES:
        return builtin(library.RESULT_TYPES[name])
    if owner == "builtins.str()" and method in library.TEXT_METHODS:
        return builtin(library.TEXT_METHODS[method])
    return external(owner) if method == "copy" and type_name(external(owner)) else None


def _is_a_class(value: Instruction) -> bool:
    while value.op is Op.CALL and value.data == ("",):
        value = value.args[1]
    return is_prim(value, "class")

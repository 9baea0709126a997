"""Whether an attribute of some object may be a certain class's method."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from dataflow.analysis.facts.abstract_values import AbstractValue, may_be_seen
from dataflow.analysis.facts.classes import OF_A_CLASS, class_of, members
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Code, Instruction
from dataflow.analysis.ir.chains import named
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.name_hints import callee_named, is_distinctive, is_named_after


class Fit(IntEnum):
    NO = 0
    BY_NAME = 1  # Enough to count its calls, and not to say that a function reaches a model.
    YES = 2


def fit(program: Program, receiver: Instruction, cls: Code, name: str) -> Fit:
    resolver, classes = program.resolver, program.classes

    def is_found_on(avals: Iterable[AbstractValue]) -> bool:
        owners = (aval for aval in avals if aval.kind in OF_A_CLASS)
        return any(members(cls)[name] in resolver.definitions(owner, name) for owner in owners)

    avals, written = resolver.abstract_values(receiver), name_of(receiver)
    if is_found_on(avals):
        return Fit.YES
    if any(one.kind == "instance" and _forwards(program, one, name) for one in avals):
        return Fit.BY_NAME
    if not classes.may_meet(tuple(filter(may_be_seen, avals)), (AbstractValue("instance", cls, False),)):
        return Fit.NO
    is_named = any(is_named_after(written, relative.name) for relative in classes.family(cls))
    is_own = _class_around(receiver.code) is cls
    if not is_own and (is_named or is_distinctive(name)):
        return Fit.YES
    origins = program.fast_points_to.origins(receiver)
    made = program.fast_points_to.made(origins)
    if is_found_on(made):
        return Fit.YES
    if origins.is_complete and not (origins.is_given or origins.is_unpacked or any(map(may_be_seen, made))):
        return Fit.NO
    if not is_own and any(relative.name in named(receiver.code) for relative in classes.subclasses(cls)):
        return Fit.YES  # The function has the class at hand, as in a table that it picks from.
    # An agent's `run` that calls `tool.run`, or its `chat` that calls `self.llm.chat`, does not thereby call itself,
    # nor the like method of a sibling class.
    is_related = any(relative in classes.order(cls) for relative in _bases_around(program, receiver.code))
    return Fit.NO if is_related and not is_named and callee_named(f"{written}.{name}") else Fit.BY_NAME


def _forwards(program: Program, instance: AbstractValue, name: str) -> bool:
    """Whether an object may get an attribute from another, as a proxy does."""
    return program.classes.defines(instance, "__getattr__") and not program.classes.defines(instance, name)


def _bases_around(program: Program, code: Code) -> list[Code]:
    cls = _class_around(code)
    return program.classes.order(cls) if cls else []


def _class_around(code: Code | None) -> Code | None:
    while code is not None and not class_of(code):
        code = code.parent
    return class_of(code) if code else None

"""Copies: those that LangGraph and pydantic may make, and those by which a node makes its update from the state."""

from __future__ import annotations

import ast

from dataflow.analysis.encode.arguments import arguments
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.state_graphs.library import only_external
from dataflow.analysis.encode.values import (
    ABSENT,
    Symbol,
    Value,
    amount,
    choice,
    each,
    is_surely,
    tag,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, IMMUTABLE, builtin
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.ir.chains import is_attribute
from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import eq

# With any of these in a model's class, its dump may lack a field or hold something else for it.
_ALTERS_A_DUMP = ("serializ", "Serializ", "exclude")
_SCALARS = ("int", "float", "bool", "str", "NoneType", "_Absent")


def copied(e: Encoding, value: Value, site: Site) -> Value:
    """Return what may be a value or a copy of it, so that a write to either may or may not show in the other."""

    def leaf(arm: Value) -> Value:
        if not isinstance(arm, Symbol) or is_surely(arm, *IMMUTABLE, "_Absent"):
            return arm
        found = e.symbol(Role.WIDENED, site, site.instruction, arm.avals)
        found.causes, found.label, found.shape, found.is_checked = (arm,), arm.label, arm.shape, arm.is_checked
        found.tag, found.amount = tag(arm), amount(arm)
        found.initial = lambda field: copied(e, e.read(arm, field, site, site.instruction), site)
        e.once(("original", found), lambda: original(e, arm))
        return found

    return each(value, lambda arm: e.once(("copied", arm, site), lambda: leaf(arm))) or value


def original(e: Encoding, value: Value) -> Value:
    """Return what a value is `copied` from, or the value itself."""
    return e.recall(("original", value)) or value


def call(e: Encoding, site: Site) -> Value | None:
    step = site.instruction
    if site.frame.static:
        return None
    if "**" in step.data and only_external(e, site) == "builtins.dict":
        return _spread(e, site)
    method = step.args[0].data if is_attribute(step.args[0]) else ""
    is_a_dump = method in ("model_dump", "dict") and not step.data
    if (is_a_dump or (method == "model_copy" and set(step.data) <= {"update", "deep"})) and (model := _model(e, site)):
        return _dump(e, model, site) if is_a_dump else _model_copy(e, model, site)
    return None


def _spread(e: Encoding, site: Site) -> Value | None:
    """Return `dict(**first, **second, key=value)`, which is also how a `TypedDict` is called."""
    step = site.instruction
    if not all(role == "**" or role.isidentifier() for role in step.data):
        return None
    found = e.symbol(Role.WIDENED, site, step, (builtin("dict"),))
    found.is_fresh = True

    def initial(field: Field) -> Value | None:
        if field.kind != "item":
            return None
        if field.key in step.data:
            return e.operand(site, 1 + step.data.index(field.key))
        value: Value = ABSENT
        for source in (e.operand(site, index) for index, role in enumerate(step.data, 1) if role == "**"):
            held = e.read(source, field, site, step)
            value = held if value is ABSENT else choice(eq(tag(held), ABSENT_TAG), value, held)
        return value

    found.initial = initial
    return found


def _model(e: Encoding, site: Site) -> Symbol | None:
    """Return a method's receiver, if that is a new instance of a seen class and the method is pydantic's own."""
    method = site.instruction.args[0]
    owner = e.value(site.frame, method.args[0])
    if type(owner) is not Symbol or not owner.is_fresh or owner.avals[0].kind != "instance":
        return None
    classes, cls = e.program.classes, owner.avals[0]
    is_a_model = any(str(base.of).endswith(".BaseModel") for base in classes.unseen_bases(cls.of))
    return owner if is_a_model and not classes.defines(cls, method.data, "__copy__", "__deepcopy__") else None


def _dump(e: Encoding, model: Symbol, site: Site) -> Value | None:
    ancestors = e.program.classes.order(model.avals[0].of)
    if any(word in ast.unparse(cls.node) for cls in ancestors for word in _ALTERS_A_DUMP):
        return None
    found = e.symbol(Role.WIDENED, site, site.instruction, (builtin("dict"),))
    found.is_fresh = True

    def initial(field: Field) -> Value | None:
        if not any(field.key in cls.body.annotations for cls in ancestors) or str(field.key).startswith("_"):
            return None
        held = e.read(model, Field("attribute", field.key), site, site.instruction)
        return held if is_surely(held, *_SCALARS) else None

    found.initial = initial
    return found


def _model_copy(e: Encoding, model: Symbol, site: Site) -> Value | None:
    step = site.instruction
    given = arguments(e, site.frame, step)
    update = given.keywords["update"]() if "update" in given.keywords else None
    if update is not None and not is_surely(update, "dict"):
        return None
    found = e.symbol(Role.WIDENED, site, step, (model.avals[0], *ANYTHING))
    found.is_fresh = True

    def initial(field: Field) -> Value | None:
        if field.kind != "attribute":
            return None
        new = e.read(update, Field("item", field.key), site, step) if update else ABSENT
        held = choice(eq(tag(new), ABSENT_TAG), e.read(model, field, site, step), new)
        # Where the containers in it go is not followed.
        return held if is_surely(held, *_SCALARS) else None

    found.initial = initial
    return found

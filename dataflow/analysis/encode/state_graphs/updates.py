"""What a node is given, and what its result has for a key."""

from __future__ import annotations

from dataflow.analysis.encode.arguments import arguments
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.models import METHODS, Call
from dataflow.analysis.encode.state_graphs.copies import copied
from dataflow.analysis.encode.state_graphs.library import Command, made_as
from dataflow.analysis.encode.values import (
    ABSENT,
    Const,
    Head,
    Symbol,
    Value,
    choice,
    each,
    is_only,
    is_outside,
    is_surely,
    project,
    tag,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, builtin
from dataflow.analysis.facts.classes import members
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.ir import ITEM, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim, users
from dataflow.analysis.logic.relation import ABSENT_TAG, NONE_TAG, Role, Var
from dataflow.analysis.logic.terms import TRUE, Term, and_, eq, not_


def snapshot(e: Encoding, site: Site) -> Symbol:
    step = site.instruction
    found = e.symbol(Role.WIDENED, site, step, (builtin("dict"),))
    found.is_fresh, found.label = True, "state"
    values = {key.data: value for key, value in zip(step.args[1::2], step.args[2::2], strict=True)}

    def dropped(result: Value, key: str) -> Value:
        is_a_dict = made_as(e, result) is None and not _record(result)
        return written(e, result, key, site, is_a_count=True) if is_a_dict else ABSENT

    def initial(field: Field) -> Value | None:
        if field.kind != "item" or not isinstance(key := field.key, str):
            return None
        if key in values:
            return e.value(site.frame, values[key])
        return each(e.operand(site, 0), lambda arm: dropped(arm, key))

    found.initial = initial
    return found


def call(e: Encoding, site: Site) -> Value | None:
    """Return `state.get(...)`, where the state is annotated as a class that cannot be seen."""
    step = site.instruction
    if site.frame.static or not is_attribute(step.args[0]) or step.args[0].data != "get":
        return None
    if not any(aval.detail == "declared" for aval in e.resolver.abstract_values(step.args[0].args[0])):
        return None
    owner = e.value(site.frame, step.args[0].args[0])
    if type(owner) is not Symbol or owner.source is None or not is_prim(owner.source, "snapshot"):
        return None
    given = arguments(e, site.frame, step)
    given = given._replace(positional=[lambda: owner, *given.positional])
    return None if given.is_open else METHODS["get"](Call(e, site, "get", given))


def is_there(value: Value) -> Term:
    """Return the condition for an update to have a key, given what it has under it."""

    def leaf(arm: Value) -> Term:
        source = arm.source if type(arm) is Symbol else None
        if source is None or source.data is ITEM or (source.code.kind == "graph" and source.op is not Op.CHOOSE):
            return not_(eq(tag(arm), ABSENT_TAG))
        if source.op is Op.CALL and isinstance(kind := tag(arm), Var):  # So a later `key in state` knows it too.
            kind.facts = and_(kind.facts, not_(eq(kind, ABSENT_TAG)))
        return TRUE

    return project(value, leaf)


def written(e: Encoding, result: Value, key: str | None, site: Site, *, is_a_count: bool) -> Value:
    """Return what a node's result has for a key, or with no key the whole update. It is `ABSENT` if there is none."""

    def leaf(arm: Value) -> Value:
        made = made_as(e, arm)
        if isinstance(made, Command) and key is None:  # It names channels, and such a state has none.
            return ABSENT if is_surely(made.update(), "dict", "NoneType") else unknown(e, site)
        if isinstance(made, Command):
            return written(e, made.update(), key, site, is_a_count=is_a_count)
        if made is not None or (type(arm) is Const and arm.value is None):
            return ABSENT
        if key is None:
            return arm if not is_only(arm, "list", "tuple") else unknown(e, site)
        if not isinstance(arm, Symbol) or is_only(arm, "list", "tuple"):
            return unknown(e, site)
        if cls := _record(arm):
            return _field(e, arm, cls, key, site)
        if arm.shape.types is None and not e.is_in_target(arm.site):
            return unknown(e, site)
        found = _item(e, arm, key, site)
        # An answer may be the whole update, but nobody says that a model sets a count back.
        return each(found, lambda one: unknown(e, site) if is_a_count and _is_forwarded(one) else one) or found

    return each(result, leaf) or ABSENT


def unknown(e: Encoding, site: Site) -> Symbol:
    found = e.symbol(Role.WIDENED, site, None, ANYTHING)
    e.obstacles[found] = f"it turns on what `{site.instruction.text}` returns, which could not be followed"
    return found


def _is_forwarded(value: Value) -> bool:
    return type(value) is Symbol and value.source is not None and value.source.data is ITEM and is_outside(value)


def _item(e: Encoding, update: Symbol, key: str, site: Site) -> Value:
    field, made = Field("item", key), update.site
    is_direct = made is not None and type(update) is not Head and update.is_fresh and _goes_straight_back(e, made)
    given = update.initial(field) if is_direct and update.initial else None
    return given or e.read(update, field, site, site.instruction)


def _goes_straight_back(e: Encoding, made: Site) -> bool:
    """Whether an object is returned to LangGraph as soon as it is made, so that nothing can write to it."""

    def is_returned(value: Instruction) -> bool:
        return all(user.op is Op.RETURN for user in users(value))

    return made.frame is not e.root and all(
        is_returned(at.instruction) for at in made.chain() if at.frame is not e.root
    )


def _record(value: Value) -> AbstractValue | None:
    """Return the class of an update that is an instance, whose attributes are its keys."""
    avals = value.avals if isinstance(value, Symbol) else ()
    return next((aval for aval in avals if aval.kind == "instance"), None)


def _field(e: Encoding, record: Symbol, cls: AbstractValue, key: str, site: Site) -> Value:
    classes = e.program.classes
    ancestors = classes.order(cls.of)
    is_a_dict = any(str(base.of).startswith(("builtins.dict", "collections.")) for base in classes.unseen_bases(cls.of))
    if not record.is_fresh or is_a_dict:
        return unknown(e, site)
    if not any(key in one.body.annotations for one in ancestors):
        is_set = any(key in members(one) for one in ancestors) or e.resolver.stored((cls,), key)
        is_plain = all(str(base.of).endswith(".BaseModel") for base in classes.unseen_bases(cls.of))
        return ABSENT if is_plain and not is_set and not classes.defines(cls, "__getattr__") else unknown(e, site)
    if e.resolver.lookup_code(cls, key):
        return unknown(e, site)
    found = copied(e, e.read(record, Field("attribute", key), site, site.instruction), site)
    # A model's field that was left at a default of None is no update.
    is_a_snapshot = record.site is not None and record.site.frame is e.root
    return found if is_a_snapshot else choice(lambda: and_(eq(tag(found), NONE_TAG), e.flag(site)), ABSENT, found)

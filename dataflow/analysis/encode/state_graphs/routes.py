"""Where the result of a router, or the `Command` of a node, leads."""

from __future__ import annotations

from dataflow.analysis import limits
from dataflow.analysis.encode.comparisons import equal
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.state_graphs.library import Command, Send, made_as
from dataflow.analysis.encode.values import (
    NONE,
    NUMERIC,
    Const,
    Items,
    Symbol,
    Value,
    amount,
    choice,
    each,
    is_only,
    is_set,
    is_surely,
    project,
    tag,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin
from dataflow.analysis.facts.writers import LENGTH, Field
from dataflow.analysis.ir.channels import Case
from dataflow.analysis.logic.relation import OTHER_TAG, Role
from dataflow.analysis.logic.terms import FALSE, ONE, ZERO, Term, and_, boolean, eq, le, lt, or_
from dataflow.graph.channels import END, AnyKey, Sent
from dataflow.syntax.known import Member

_PLAIN = ("str", "NoneType", "_Absent", *NUMERIC)


def goto(e: Encoding, result: Value, site: Site) -> Value:
    def leaf(arm: Value) -> Value:
        made = made_as(e, arm)
        if made is not None:
            return made.goto() if isinstance(made, Command) else arm
        is_a_record = type(arm) is Symbol and arm.is_fresh and arm.avals[0].kind == "instance"
        is_an_update = type(arm) is Const or is_surely(arm, "dict", "NoneType")
        if is_an_update or (is_a_record and isinstance(arm, Symbol) and not _may_be_a_command(e, arm)):
            return NONE
        return _any(e, arm, site)

    return each(result, leaf) or NONE


def _may_be_a_command(e: Encoding, record: Symbol) -> bool:
    bases = e.program.classes.unseen_bases(record.avals[0].of)
    return not all(str(base.of).endswith(".BaseModel") for base in bases)


def target(e: Encoding, answer: Value, site: Site) -> Value:
    """Return any item of a list of targets, None for an empty one, or else the answer itself."""

    def leaf(arm: Value) -> Value:
        if made_as(e, arm) is not None or is_surely(arm, *_PLAIN) or (type(arm) is Const and type(arm.value) is Member):
            return arm
        items = _items(e, arm, site)
        if items is not None:
            found = target(e, items[0], site) if items else NONE
            for item in items[1:]:
                found = choice(e.flag(site, Role.OUTSIDE), target(e, item, site), found)
            return found
        if not isinstance(arm, Symbol):
            return _any(e, arm, site)
        if is_only(arm, "list"):
            return choice(le(ONE, amount(e.read(arm, LENGTH, site, site.instruction))), _any(e, arm, site), NONE)
        # What may be a list of targets equals none of them, and is no less able to lead to one.
        return choice(or_(eq(tag(arm), OTHER_TAG), lt(tag(arm), ZERO)), _any(e, arm, site), arm)

    return each(answer, leaf) or NONE


def _items(e: Encoding, value: Value, site: Site) -> list[Value] | None:
    if type(value) is Items:
        return [item() for item in value.items]
    if type(value) is Const and type(value.value) is tuple:
        return list(map(Const, value.value))
    size = e.read(value, LENGTH, site, site.instruction) if is_surely(value, "list") else None
    if type(size) is not Const or size.value > limits.LISTED_ITEMS:
        return None
    return [e.read(value, Field("item", index), site, site.instruction) for index in range(size.value)]


def _any(e: Encoding, cause: Value, site: Site) -> Symbol:
    found = e.derived(site, (cause,), ANYTHING)
    found.source = None
    e.obstacles[found] = e.obstacles.get(cause) or f"where `{site.instruction.text}` leads could not be followed"
    return found


def leads(e: Encoding, value: Value, case: Case, site: Site) -> Term:
    return project(value, lambda arm: _leads(e, arm, case, site))


def _leads(e: Encoding, value: Value, case: Case, site: Site) -> Term:
    key, made = case.key, made_as(e, value)

    def perhaps(cause: Value) -> Term:
        return is_set(e.derived(site, (cause,), (builtin("bool"),)))

    if isinstance(made, Send):
        if isinstance(key, Sent) and not key.node.startswith("{"):
            return equal(e, made.node(), Const(key.node), site)
        return perhaps(made.node()) if isinstance(key, AnyKey | Sent) else FALSE
    if made is not None or type(key) is tuple:
        return e.flag(site)
    if isinstance(key, Sent) or (isinstance(key, AnyKey) and case.label == "Send"):
        is_vague = isinstance(value, Symbol) and not is_surely(value, *_PLAIN)
        return and_(eq(tag(value), OTHER_TAG), perhaps(value)) if is_vague else FALSE
    if isinstance(key, AnyKey):
        if type(value) is not Const:
            return perhaps(value)
        return FALSE if value.value in (None, END) else e.flag(site, Role.OUTSIDE)
    if type(value) is Const and Member in (type(key), type(value.value)):
        return boolean(_is_same_member(key, value.value))
    return perhaps(value) if type(key) is Member else equal(e, value, Const(key), site)


def _is_same_member(left: object, right: object) -> bool:
    """The reader of the graph and the encoder each have their own way to tell the members of an enum apart."""
    if isinstance(left, Member) and isinstance(right, Member):
        return left.name == right.name or left.value == right.value
    return bool(getattr(left, "value", left) == getattr(right, "value", right))

"""Whether a value is true."""

from __future__ import annotations

from dataflow.analysis.encode.arithmetic import length
from dataflow.analysis.encode.effects import SIZED
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.usage import epochs, is_used_as_a_container
from dataflow.analysis.encode.values import (
    ABSENT,
    NUMERIC,
    Const,
    Head,
    Items,
    Number,
    Stream,
    Symbol,
    Truth,
    Value,
    amount,
    is_only,
    is_set,
    is_surely,
    project,
)
from dataflow.analysis.facts.abstract_values import may_be_seen
from dataflow.analysis.ir import Op
from dataflow.analysis.logic.relation import (
    ABSENT_TAG,
    NONE_TAG,
    OTHER_TAG,
    TEXT_TAG,
    Role,
    is_number,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Term,
    and_,
    boolean,
    eq,
    ite,
    lt,
    not_,
    or_,
)


def truth(e: Encoding, value: Value, site: Site) -> Term:
    return project(value, lambda arm: _truth(e, arm, site))


def _truth(e: Encoding, value: Value, site: Site) -> Term:
    if type(value) is Const:
        return boolean(value.value) if value is not ABSENT else FALSE
    if type(value) is Truth:
        return value.term
    if type(value) is Number:
        return not_(eq(value.term, ZERO))
    if type(value) is Items:
        return boolean(value.items)
    if not isinstance(value, Symbol):
        return TRUE if type(value) is not Stream else e.flag(site) if value.length is None else lt(ZERO, value.length)
    kinds = value.shape.types
    if is_only(value, *SIZED):
        return and_(
            TRUE if "NoneType" not in (kinds or ()) else not_(eq(value.tag, NONE_TAG)), lt(ZERO, length(e, value, site))
        )
    if is_surely(value, "bool"):
        return is_set(value)
    kind = value.tag
    is_other = eq(kind, OTHER_TAG)
    could_be_other = is_other is not FALSE and (kinds is None or bool(kinds - NUMERIC - {"NoneType", "str"}))
    when = (site.frame, epochs(site.frame.code).get(site.instruction))
    as_object = e.once(("truth", value, when), lambda: _truth_of_object(e, value, site)) if could_be_other else TRUE
    is_false = or_(
        eq(kind, NONE_TAG), eq(kind, ABSENT_TAG), eq(kind, TEXT_TAG), and_(is_number(kind), eq(amount(value), ZERO))
    )
    if kinds is None and is_used_as_a_container(
        site.instruction.args[0] if site.instruction.args else site.instruction
    ):
        return and_(not_(eq(kind, NONE_TAG)), not_(eq(kind, ABSENT_TAG)), lt(ZERO, length(e, value, site)))
    return ite(is_other, as_object, not_(is_false))


def _truth_of_object(e: Encoding, value: Symbol, site: Site) -> Term:
    classes = e.program.classes
    instances = [aval for aval in value.avals if aval.kind == "instance"]
    if any(classes.defines(aval, "__bool__", "__len__") for aval in instances):
        given = e.result(site) if site.instruction.op is Op.PRIM else None
        return e.truth(given, site) if given else e.flag(site)
    if not any(may_be_seen(aval) or aval.kind == "external" for aval in value.avals):
        is_builtin = any(
            str(base.of).startswith(("builtins.", "collections."))
            for one in instances
            for base in classes.unseen_bases(one.of)
        )
        return e.flag(site) if is_builtin else TRUE
    is_settled = type(value) is Symbol and not e.is_in_target(value.site)
    # A node and its router often test the same answer, and a proof may need them to agree.
    if e.deep and (is_settled or (e.is_of_a_state_graph and not e.is_fast)):
        return lt(ZERO, length(e, value, site))
    # It is not worth a search for who may empty an answer within the pass: a proof allows for it, a witness need not.
    e.has_skipped |= is_settled
    as_got = lt(
        ZERO,
        length(e, value, site) if type(value) is Head and e.deep else value.size if type(value) is Symbol else ZERO,
    )
    is_known = type(value) is Symbol and not is_settled
    return (
        as_got
        if type(value) is Head and e.deep
        else ite(e.flag(site, Role.LIKELY if is_known else Role.WIDENED), e.flag(site), as_got)
    )

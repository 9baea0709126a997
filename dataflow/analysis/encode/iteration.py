"""What a `for` goes through, and subscripts and slices."""

from __future__ import annotations

from dataflow.analysis import limits
from dataflow.analysis.encode.arithmetic import length, sized
from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.usage import is_used_as_a_container
from dataflow.analysis.encode.values import (
    NUMERIC,
    Const,
    Items,
    Stream,
    Symbol,
    Value,
    amount,
    arms,
    is_only,
    is_outside,
    project,
    tag,
    types,
)
from dataflow.analysis.facts.abstract_values import builtin, types_of, union
from dataflow.analysis.facts.writers import LENGTH, Change, Field
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.logic.relation import NONE_TAG, Role
from dataflow.analysis.logic.terms import TRUE, ZERO, Term, add, and_, eq, ite, le, lt, not_, sub


def as_stream(e: Encoding, value: Value, source: Instruction) -> Stream:
    """Return how a value is gone through. `source` gives it."""
    if type(value) is Stream and (value.made_by is None or (value.made_by is source and len(users(source)) == 1)):
        return value

    def has_more(done: Term, site: Site) -> Term:
        return project(value, lambda arm: _has_more(e, arm, source, done, site))

    return Stream(has_more, lambda done, site: e.once(("item", site, value), lambda: _item(e, value, site)))


def _item(e: Encoding, value: Value, site: Site) -> Value:
    return e.derived(site, (value,))


def _has_more(e: Encoding, value: Value, source: Instruction, done: Term, site: Site) -> Term:
    is_target = site.frame is e.root and site.block.loop is e.target
    if type(value) is Stream:
        if value.made_by is None:
            return value.has_more(done, site)
        # Others may have taken some of its items.
        more = value.has_more(done, site) if value.callee is None and value.length is not None else None
        return TRUE if value.has_more(done, site) is TRUE else and_(more or TRUE, e.flag(site))
    if _is_a_sequence(e, value, source, is_target=is_target):
        return lt(done, length(e, value, site))
    if is_only(value, *SIZED, "NoneType") and is_target and _is_unmodified(e, value, site):
        return lt(done, length(e, value, site))
    why = f"it ends when `{source.text}` does, which could not be followed"
    # The end of a finite input is no outside answer. Within a pass, any number of items will do for a witness.
    is_free = not is_target and (is_outside(value) or (isinstance(value, Symbol) and value.role is Role.GIVEN))
    more = e.flag(site, Role.OUTSIDE if is_free else Role.WIDENED, why)
    if is_free and type(value) is Symbol and "tag" in vars(value):
        # A witness that has tested it for having items must go through them.
        return ite(and_(eq(done, ZERO), not_(e.flag(site, Role.LIKELY))), e.truth(value, site), more)
    return more


def _is_a_sequence(e: Encoding, value: Value, source: Instruction, *, is_target: bool) -> bool:
    if type(value) in (Const, Items):
        return is_only(value, "str", "tuple", "bytes")
    if not isinstance(value, Symbol) or not (is_target or value.is_fresh or value.is_immutable):
        return False
    if types(value) is not None:
        return is_only(value, "list", "tuple", "str", "NoneType")
    flow = e.points_to.origins(source)
    made = union(map(e.resolver.abstract_values, flow.origins))
    is_listed = not made or (types_of(made) or {""}) <= {"list", "tuple", "str", "NoneType"}
    return flow.is_complete and is_listed and (is_used_as_a_container(source) or (bool(made) and not flow.is_given))


def _is_unmodified(e: Encoding, value: Value, site: Site) -> bool:
    """A set that is changed as it is gone through may give any number of items, whatever its length."""
    if not isinstance(value, Symbol) or value.source is None or e.target is None:
        return False
    found = e.interferences.of(e.place(LENGTH, value))
    return not found.anytime and not any(step.block in e.target for step in found.at)


def stream_of(e: Encoding, site: Site) -> tuple[Stream, Term]:
    """Return what a `next` takes from, and how many items it has taken."""
    iterator, loop = site.instruction.args[0], site.block.loop
    source = iterator.args[0] if is_prim(iterator, "iter", "aiter") else iterator
    assert loop is not None
    stream = e.once(("stream", site), lambda: as_stream(e, e.value(site.frame, source), source))
    return stream, e.relation(site.frame, loop).iterations


def subscript(e: Encoding, site: Site) -> Value:
    step, owner = site.instruction, e.operand(site, 0)
    if is_prim(step.args[1], "slice"):
        return _slice(e, site, owner, step.args[1])
    key = e.operand(site, 1)
    if (field := field_for(key)) is not None and not is_only(owner, "str"):
        return e.read(owner, field, site, step)
    found = e.derived(site, (owner,), (builtin("str"),) if is_only(owner, "str") else None)
    if type(owner) is Symbol and is_only(key, *NUMERIC) and not e.is_in_target(owner.site) and e.deep:
        # One index gives one item, if nothing changes the items.
        same = e.once(("subscripts", owner), list[tuple[Term, Symbol]])
        if same and _keeps_its_items(e, owner):
            found.aliases = [(eq(amount(key), index), alias) for index, alias in same[-limits.ALIASED_SUBSCRIPTS :]]
        same.append((amount(key), found))
    return found


def _keeps_its_items(e: Encoding, owner: Symbol) -> bool:
    if owner.is_immutable or owner.source is None or e.target is None:
        return owner.is_immutable
    found = e.interferences.of(e.place(Field("item", -2), owner))
    return found.anytime == Change.NONE and not any(step.block in e.target for step in (*found.at, *found.handed))


def _slice(e: Encoding, site: Site, owner: Value, bounds: Instruction) -> Value:
    kinds = (types(owner) or frozenset()) - {"NoneType", "_Absent"}
    start, stop, step = (e.value(site.frame, part) for part in bounds.args)
    is_plain = all(not any(t.kind == "instance" for t in arm.avals) for arm in arms(owner) if isinstance(arm, Symbol))
    if type(step) is not Const or step.value is not None or not is_plain or site.frame.static:
        return e.derived(site, (owner,))

    def size() -> Term:
        whole = length(e, owner, site)

        def clamped(bound: Value, default: Term) -> Term:
            index = amount(bound)
            inside = ite(
                lt(index, ZERO),
                ite(lt(add(whole, index), ZERO), ZERO, add(whole, index)),
                ite(le(whole, index), whole, index),
            )
            return ite(eq(tag(bound), NONE_TAG), default, inside)

        count = sub(clamped(stop, whole), clamped(start, ZERO))
        return ite(lt(count, ZERO), ZERO, count)

    found = sized(e, site, next(iter(kinds)) if len(kinds) == 1 else "list", size, (owner,))
    if len(kinds) != 1:
        found.avals, found.shape = e.resolver.abstract_values(site.instruction), found.shape._replace(types=None)
    return found


def unpacked(e: Encoding, site: Site) -> Value:
    value, count, star = e.operand(site, 0), site.instruction.args[1].data, site.instruction.args[2].data
    if star is None and all(type(arm) is Items or type(arm) is Const for arm in arms(value)):
        return value
    parts = [e.derived(site, (value,)) for _ in range(count)]
    loads = {load.args[1].data: load for load in users(site.instruction) if load.op is Op.LOAD}
    for index, part in enumerate(parts):
        part.source, part.avals = loads[index], e.resolver.abstract_values(loads[index])
        part.shape = part.shape._replace(types=None)
    return Items([lambda part=part: part for part in parts])

"""The nodes of a state graph: one handler for each action of `dataflow.graph.channels`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, Term, and_, le, not_, or_
from dataflow.analysis.supersteps import agents, hazards, usage
from dataflow.analysis.supersteps.library import Send
from dataflow.analysis.supersteps.nodes import LAST, RESULT, SEEN, SENT, Step
from dataflow.analysis.supersteps.overlaps import schedule_of
from dataflow.analysis.supersteps.stores import LABEL, Stores
from dataflow.analysis.symbolic.calls import Arguments
from dataflow.analysis.symbolic.handlers import Outcomes, follow, handles, split
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.scalars import is_only, project
from dataflow.analysis.symbolic.values import (
    ABSENT,
    LEN,
    NONE,
    Const,
    Items,
    Obj,
    Origin,
    Value,
    arms,
    choice,
    map_arms,
)
from dataflow.graph import Edge, Graph, Node, On, channels
from dataflow.graph.channels import END, AnyKey, Builtin, Overlap, Sent, StateModel, Update
from dataflow.syntax.known import Function

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

Edges = tuple[Edge, ...]
_SMALL_ROUTER = 10  # Statements.
_COLLECTIONS = frozenset({"list", "tuple", "set", "dict", "deque", "view"})


def begin(m: Machine, model: StateModel) -> None:
    """Give the root graph its first state."""
    counts = [key for key, channel in model.channels.items() if channel.kind == "int"]
    fields = [*counts, *usage.tested_fields(m.sites, m.graph, model)]
    m.precision.tracked.update((kind, key) for key in fields for kind in ("key", "attr"))
    if model.focus is not None:
        m.precision.tracked.update((kind, key) for key in model.focus for kind in ("key", "attr", "channel"))
        m.precision.opened.update(usage.calls_to_open(m.sites, m.graph, model.focus))
    store = Stores(m, model).first()
    m.state.vars.update({(m.root, LABEL): store, (m.root, SEEN): store, (m.root, SENT): ABSENT, (m.root, RESULT): NONE})


@handles(Update)
def update(m: Machine, action: Update, node: Node, edges: Edges) -> Outcomes:
    step = Step(m)
    schedule, routers = schedule_of(step.graph), hazards.routers_of(step.graph)
    overlap, store = schedule.overlaps.get(node.id, Overlap()), step.get(LABEL)
    step.interfere(node.id, "earlier routers", routers.before[node.id], store)
    if overlap.before:
        anything = step.stores.make((node.id, "waiting"), lambda key: m.unknown())
        earlier = [
            step.sibling(other, anything, surely=False)._replace(repeated=True) for other in sorted(overlap.before)
        ]
        store = step.commit(store, earlier * 2, NONE, (step.key(node.id), "before"))
    result = step.run(node.id, store, step.get(SENT))
    writes = [step.written(node.id, result)]
    seen = after = step.commit(store, writes, result, (step.key(node.id), "own"))
    if overlap.always or overlap.maybe:
        writes += [step.sibling(other, store, surely=True) for other in sorted(overlap.always)]
        writes += [step.sibling(other, store, surely=False) for other in sorted(overlap.maybe)]
        after = step.commit(store, writes, result, (step.key(node.id), "all"))
    reducers = (channel.reducer for channel in step.model.channels.values())
    step.interfere(node.id, "reducers", (reducer for reducer in reducers if isinstance(reducer, Function)))
    step.interfere(node.id, "routers", routers.beside[node.id], seen)
    step.set(LABEL, after)
    step.set(SEEN, seen)
    step.set(RESULT, result)
    step.set(SENT, ABSENT)
    if schedule.finishers:
        step.set(LAST, Const(node.id))
    return follow(m, edges)


@handles(channels.Decide)
def decide(m: Machine, action: channels.Decide, node: Node, edges: Edges) -> Outcomes:
    step = Step(m)
    cached = any(source.cached and source.name == action.source for source in channels.updates(step.graph).values())
    answer = step.unless_replayed(cached, lambda: _ask(step, action, node))
    return _route(step, answer, edges, lists=action.several or action.lists)


def _ask(step: Step, action: channels.Decide, node: Node) -> Value:
    """Return what a router answers."""
    m = step.m
    if action.func is Builtin.OPAQUE:
        return m.unknown(m.origin(Role.GIVEN))
    # A router that does not declare what it takes also sees the keys of the update that the graph dropped.
    result, heap = step.get(RESULT), m.state.heap
    dropped = step.written(node.id, result)
    view = action.view or step.model.view
    state = step.stores.snapshot(step.get(SEEN), view, (step.key(node.id), "state"), None if action.typed else dropped)
    scope = agents.scope_of(action.func)
    if node.loop is None and m.frame is m.root and scope and len(scope.statements) > _SMALL_ROUTER:
        # It only leads up to the cycles, and would draw all that it reads into their proofs.
        arguments = Arguments([state], {}, step.key(node.id))
        m.calls.closed(m.calls.site(arguments, (action.func,)), arguments)
        return m.unknown(m.origin(Role.OUTSIDE))
    if action.func is not Builtin.TOOLS_CONDITION:
        return step.call(action.func, state, node.id)
    m.precision.tracked.update((("key", -1), ("attr", "tool_calls"), LEN))
    last = m.objects.field(step.stores.read(step.get(SEEN), "messages", heap), ("key", -1))
    asks = m.flag("asks for a tool", m.origin(Role.OUTSIDE, m.derived(last).causes & _openable(last)))
    never = project(last, lambda arm: _asks_for_nothing(m, arm))
    return choice(and_(asks, not_(never)), Const("tools"), Const(END))


def _openable(value: Value) -> frozenset[Hashable]:
    causes = (cause for arm in arms(value) if isinstance(arm, Obj) for cause in arm.origin.causes)
    return frozenset(cause for cause in causes if not isinstance(cause, Site) or cause.node is None)


def _asks_for_nothing(m: Machine, message: Value) -> Term:
    if not (isinstance(message, Obj) and message.fresh):
        return FALSE
    return not_(m.operators.truth(m.objects.field(message, ("attr", "tool_calls"))))


@handles(channels.Follow)
def follow_command(m: Machine, action: channels.Follow, node: Node, edges: Edges) -> Outcomes:
    step = Step(m)

    def goto(arm: Value) -> Value:
        made = m.graph_library.made.get(arm)
        if made is not None:
            return arm if isinstance(made, Send) else NONE if made.to_parent else made.goto
        source = next(u for u in channels.updates(step.graph).values() if u.name == action.source)
        relayed = step.model.lenient == "last" and agents.only_relays(m.sites, source.func, step.model)
        if isinstance(source.func, Builtin | Graph) or (relayed and isinstance(arm, Obj) and not arm.fresh):
            return m.unknown(m.origin(Role.OUTSIDE))
        plain = isinstance(arm, Const) or is_only(arm, {"dict"})
        return NONE if plain else m.unknown(m.derived(arm)._replace(role=Role.WIDENED))

    return _route(step, map_arms(step.get(RESULT), goto), edges, lists=action.several or action.lists)


def _route(step: Step, result: Value, edges: Edges, *, lists: bool) -> Outcomes:
    """Take the edge of a target. Of several, any one may begin the chain that is followed."""
    m, made = step.m, step.m.graph_library.made
    target = map_arms(result, lambda arm: _one_of(m, arm, lists))
    outcomes = []
    for edge in sorted((edge for edge in edges if edge.on is On.CASE), key=lambda edge: isinstance(edge.key, AnyKey)):
        matches = project(target, lambda arm: _matches(m, arm, edge.key))  # noqa: B023
        twins = [other for other in edges if other.on is On.CASE and other.key == edge.key]
        if edge is not twins[-1]:
            matches = and_(matches, m.flag("built so", Origin(Role.GIVEN, 0)))
        state = m.state.where(matches)
        if isinstance(edge.key, Sent | AnyKey):
            plain = ABSENT if isinstance(edge.key, AnyKey) and edge.label != "Send" else m.unknown()
            sent = map_arms(target, lambda arm: found.argument if isinstance(found := made.get(arm), Send) else plain)  # noqa: B023
            state.vars[step.slot(SENT)] = sent
        outcomes.append((edge, state))
        m.assume(not_(matches))
    return outcomes + [(edge, m.state) for edge in edges if edge.on is On.DEFAULT]


def _one_of(m: Machine, value: Value, lists: bool) -> Value:
    """Return any item of a list of targets; None for an empty one."""
    items: list[Value | None] | None = list(value.items) if isinstance(value, Items) else None
    if isinstance(value, Obj) and is_only(value, {"list"}):
        size = m.objects.field(value, LEN)
        if not (isinstance(size, Const) and size.value <= 8):
            if getattr(m.graph.context, "lenient", None) == "last" and not value.origin.causes:
                return m.unknown(m.origin(Role.OUTSIDE))
            element = m.unknown(m.origin(Role.OUTSIDE, m.derived(value, size).causes))
            return choice(le(ONE, m.operators.size(value)), element, NONE)
        items = [m.objects.field(value, ("key", index)) for index in range(size.value)]
    if items is None:
        # What may be a list of targets equals none of them, and is no less able to lead to one.
        if not isinstance(value, Obj) or value in m.graph_library.made:
            return value
        vague = (lists and not value.immutable) or not _COLLECTIONS.isdisjoint(value.kinds or ())
        return m.unknown(m.derived(value)) if vague else value
    found = items[0] if items else NONE
    for item in items[1:]:
        found = choice(m.flag("this one", m.origin(Role.OUTSIDE)), item, found)  # type: ignore[arg-type]
    assert found is not None
    return found


def _matches(m: Machine, target: Value, key: object) -> Term:
    made = m.graph_library.made.get(target)
    if isinstance(made, Send):
        if isinstance(key, Sent):
            return m.operators.equal(made.node, Const(key.node))
        return m.flag("names it", m.derived(made.node)) if isinstance(key, AnyKey) else FALSE
    if isinstance(key, Sent):
        return m.flag("is sent", m.derived(target)) if isinstance(target, Obj) and not target.immutable else FALSE
    if isinstance(key, AnyKey):
        if isinstance(target, Const):
            return FALSE if target.value in (None, END) else m.flag("names it", Origin(Role.GIVEN, 0))
        return m.flag("names it", m.derived(target))
    return m.operators.equal(target, Items(tuple(map(Const, key))) if type(key) is tuple else Const(key))


@handles(channels.Spread)
def spread(m: Machine, action: channels.Spread, node: Node, edges: Edges) -> Outcomes:
    outcomes = []
    for edge in edges[:-1]:
        taken = m.flag("this branch", m.origin(Role.OUTSIDE))
        outcomes.append((edge, m.state.where(taken)))
        m.assume(not_(taken))
    return [*outcomes, (edges[-1], m.state)]


@handles(channels.Gather)
def gather(m: Machine, action: channels.Gather, node: Node, edges: Edges) -> Outcomes:
    """The chain goes on only from a node that can be the last to arrive."""
    step = Step(m)
    last, finishers = step.get(LAST), schedule_of(step.graph).finishers.get(node.id, {})
    m.assume(
        or_(
            *(
                and_(m.operators.equal(last, Const(n)), TRUE if sure else m.flag("is last"))
                for n, sure in finishers.items()
            )
        )
    )
    return follow(m, edges)


@handles(channels.Option)
def option(m: Machine, action: channels.Option, node: Node, edges: Edges) -> Outcomes:
    return split(m, edges, m.graph_library.option(action))


@handles(channels.Unresolved)
def unresolved(m: Machine, action: channels.Unresolved, node: Node, edges: Edges) -> Outcomes:
    return follow(m, edges)

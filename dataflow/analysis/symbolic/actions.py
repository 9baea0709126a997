"""The nodes of a pipeline's graph: one handler for each of `dataflow.graph.actions`."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import NONE_TAG, Role
from dataflow.analysis.logic.terms import or_
from dataflow.analysis.symbolic.calls import Arguments
from dataflow.analysis.symbolic.handlers import Outcomes, follow, handles, select, split, value_of
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.scalars import has_tag
from dataflow.analysis.symbolic.values import NONE, Curried, Obj, Ref, Value, objects
from dataflow.graph import Edge, Graph, Kind, Node, On, actions
from dataflow.graph.regions import between
from dataflow.syntax.known import Constant, External, Known, Partial

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

Edges = tuple[Edge, ...]
X = "x"


def callables(graph: Graph) -> Iterator[object]:
    """Yield everything that a graph's nodes may call."""
    for node in graph.nodes.values():
        yield from _callables(node)


def _callables(node: Node) -> Iterator[object]:
    for name in ("func", "input", "output", "items", "copy", "question", "apply"):
        if (func := getattr(node.action, name, None)) is not None:
            yield func


def _invoke(m: Machine, func: object, node: Node, role: str, *args: Value) -> Value:
    if func is actions.placeholder:
        return args[0]
    return m.calls.apply(value_of(m, func), Arguments(args, {}, (node.id, role), at_once=True))


def _x(m: Machine) -> Value:
    return m.state.vars[m.frame, X]


def _go_on(m: Machine, edges: Edges, value: Value) -> Outcomes:
    if isinstance(value, Obj) and not value.label:
        value.label = X
    m.state.vars[m.frame, X] = m.unknown() if m.walker.shared else value
    return follow(m, edges)


@handles(actions.Call)
def call(m: Machine, action: actions.Call, node: Node, edges: Edges) -> Outcomes:
    counter = [m.walker.counter(action.counter)] if action.counter else []
    result = _invoke(m, action.func, node, "call", *counter, _x(m))
    if node.kind is Kind.OPERATOR:
        if isinstance(result, Obj) and not result.fresh and isinstance(value_of(m, action.func), Ref):
            # Any operator counts as an agent, even a library's pure function.
            result = m.unknown(m.origin(Role.OUTSIDE)) if result.home[0] == "value" else result
        return _go_on(m, edges, result)
    if isinstance(result, Obj) and not isinstance(action.func, Known) and _has_no_source(m, action.func):
        # An operator's result is an outside answer. A guard that cannot be read may be anything, a cap too.
        result.origin = result.origin._replace(role=Role.WIDENED)
        m.unread[node.id] = node.label
    if node.kind is Kind.SWITCH:
        outcomes = select(m, edges, result)
        if not m.state.dead and all(edge.on is not On.DEFAULT for edge in edges):
            m.walker.stops.add(node.id)
        return outcomes
    return split(m, edges, m.operators.truth(result, node.id))


def _has_no_source(m: Machine, func: object) -> bool:
    known = m.names.live.describe(func)
    return not any(m.effects.scopes_of(known)) and known != External("builtins.bool")


@handles(actions.Cap)
def cap(m: Machine, action: actions.Cap, node: Node, edges: Edges) -> Outcomes:
    limit = value_of(m, action.limit)
    holds = m.operators.below(m.walker.counter(action.counter), limit, strict=True)
    # Only a while loop, which has a condition too, takes None for no cap.
    is_optional = action.counter in m.graph.loops and len(m.graph.loops[action.counter].tests) > 1
    return split(m, edges, or_(has_tag(limit, NONE_TAG), holds) if is_optional else holds)


@handles(actions.Fail)
def fail(m: Machine, action: actions.Fail, node: Node, edges: Edges) -> Outcomes:
    return []


@handles(actions.Attempt)
def attempt(m: Machine, action: actions.Attempt, node: Node, edges: Edges) -> Outcomes:
    value = m.state.vars[m.frame, (node.id, X)] = _x(m)
    retries = action.retries.value if isinstance(action.retries, Constant) else action.retries
    if action.input is not None:
        value = _invoke(m, action.input, node, "input", value)
    if retries != 0:
        # Earlier attempts may have got any distance before they failed.
        _may_have_run(m, node, (_x(m), value))
    return _go_on(m, edges, value)


@handles(actions.Conclude)
def conclude(m: Machine, action: actions.Conclude, node: Node, edges: Edges) -> Outcomes:
    kept = m.state.vars.pop((m.frame, (action.opener, X)), NONE)
    return _go_on(m, edges, _x(m) if action.output is None else _invoke(m, action.output, node, "output", kept, _x(m)))


@handles(actions.Split)
def fork(m: Machine, action: actions.Split, node: Node, edges: Edges) -> Outcomes:
    """Each branch is walked for its own loops. What follows the join goes on from here, with their effects."""
    original = _x(m)
    shared = (original,) if action.items is None else (original, _invoke(m, action.items, node, "items", original))
    copied = action.copy in (copy.deepcopy, External("copy.deepcopy"))
    if copied and m.names.project.having("methods", "__deepcopy__"):
        m.notes["`__deepcopy__` gives a branch nothing of the original"] = None
    _may_have_run(m, node, () if copied else shared)
    _note_siblings(m, node, edges, mapped=action.items is not None)
    outcomes = []
    for edge in edges:
        state = m.state.where(m.state.guard)
        state.vars[m.frame, X] = m.unknown(m.origin(Role.OUTSIDE))
        outcomes.append((edge, state))
    join = m.walker.closer(node.id)
    if not copied:
        m.walker.sharing.update(m.walker.between(node.id))
    return [*outcomes, (Edge(node.id, join), m.state)]


@handles(actions.Merge)
def join(m: Machine, action: actions.Merge, node: Node, edges: Edges) -> Outcomes:
    results = m.unknown(m.origin(Role.OUTSIDE), "list")
    return _go_on(m, edges, results if action.func is None else _invoke(m, action.func, node, "merge", _x(m), results))


@handles(actions.Question)
def ask(m: Machine, action: actions.Question, node: Node, edges: Edges) -> Outcomes:
    question = value_of(m, action.question)
    if callable(action.question) or (isinstance(action.question, Known) and not isinstance(action.question, Constant)):
        m.calls.apply(question, Arguments([_x(m)], {}, (node.id, "question"), at_once=True))
    answer = m.unknown(m.origin(Role.OUTSIDE))
    return _go_on(m, edges, answer if action.apply is None else _invoke(m, action.apply, node, "apply", _x(m), answer))


def _may_have_run(m: Machine, opener: Node, values: tuple[Value, ...]) -> None:
    """Allow for the effects of everything between a node and the one that closes it."""
    known = _described(m, (opener.id, *m.walker.between(opener.id), m.walker.closer(opener.id)))
    partials = [m.variables.value_of(func) for func in known if isinstance(func, Partial)]
    m.heap.interfere(Site((opener.id, "inside"), known, text=opener.label), tuple(objects((*values, *partials))))
    for partial in partials:
        if isinstance(partial, Curried) and isinstance(partial.func, Ref):
            # No summary tells what a library's function, such as `setattr`, does with what it was bound to.
            for obj in objects((partial,)):
                m.heap.clobber(obj, ("attr",))


def _note_siblings(m: Machine, fork: Node, edges: Edges, *, mapped: bool) -> None:
    """Let other branches take a turn before each node of a branch that has a loop. A map's body is its own sibling."""
    everywhere = list(m.walker.between(fork.id))
    for edge in edges:
        branch = {edge.target, *between(m.graph, edge.target, m.walker.closer(fork.id))}
        if any(m.graph.nodes[node].loop != fork.loop for node in branch):
            others = _described(m, (node for node in everywhere if mapped or node not in branch))
            site = Site((edge.target, "beside"), others, text=fork.label, forked=m.now())
            for node in branch:
                known = m.walker.siblings.get(node, [])
                m.walker.siblings[node] = [*(other for other in known if other != site), site]


def _described(m: Machine, nodes: Iterable[str]) -> tuple[Known, ...]:
    return tuple(m.names.live.describe(func) for node in nodes for func in _callables(m.graph.nodes[node]))

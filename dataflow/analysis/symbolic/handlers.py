"""The table of what each kind of node does, and the ways in which a node hands its state on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from dataflow.analysis.logic.terms import Term, not_
from dataflow.analysis.symbolic.state import State
from dataflow.analysis.symbolic.values import Const, Value
from dataflow.graph import Edge, Node, On

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

Outcomes = list[tuple[Edge, State]]
Handler = Callable[["Machine", Any, Node, tuple[Edge, ...]], Outcomes]
H = TypeVar("H", bound=Handler)

# By the type of a node's action. A handler starts from `m.state`, and returns the state on each edge.
HANDLERS: dict[type, Handler] = {}


def handles(action: type) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS[action] = handler
        return handler

    return register


def follow(m: Machine, edges: tuple[Edge, ...]) -> Outcomes:
    return [(edge, m.state) for edge in edges if edge.on is On.NEXT]


def split(m: Machine, edges: tuple[Edge, ...], condition: Term) -> Outcomes:
    tests = {On.TRUE: condition, On.FALSE: not_(condition)}
    return [(edge, m.state.where(tests[edge.on])) for edge in edges if edge.on in tests]


def select(m: Machine, edges: tuple[Edge, ...], key: Value) -> Outcomes:
    """Take the edge whose key this is, or else the default. With none, the run ends in an error."""
    outcomes = []
    for edge in edges:
        if edge.on is On.CASE:
            matches = m.operators.equal(key, Const(edge.key))
            outcomes.append((edge, m.state.where(matches)))
            m.assume(not_(matches))
    return outcomes + [(edge, m.state) for edge in edges if edge.on is On.DEFAULT]

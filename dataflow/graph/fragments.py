"""What the lowerings of several shapes share."""

from __future__ import annotations

from collections.abc import Generator
from enum import Enum
from typing import Any, NamedTuple

from dataflow.graph.actions import RECOVER, STALLED, Cap, Detect
from dataflow.graph.builder import DanglingEdge, Fragment, GraphBuilder
from dataflow.graph.model import Kind, On, Position
from dataflow.graph.shapes import Detector

Lowering = Generator[Any, Fragment, Fragment]


class Place(NamedTuple):
    """Where a shape stands: under which named pipelines, and at which line."""

    path: str
    position: Position | None

    def child(self, name: str) -> str:
        return f"{self.path}/{name}" if self.path else name

    def inside(self, name: str | None, position: Position | None) -> Place:
        return Place(self.child(name) if name else self.path, position or self.position)


def cap_test(
    builder: GraphBuilder, counter: str, cap: Any, position: Position | None, name: str = "i"
) -> tuple[DanglingEdge, DanglingEdge]:
    """Add the node that tests a counter against a cap, and return its true and false edges."""
    node = builder.add(Kind.CONDITION, f"{name} < {cap}", Cap(counter, cap), position)
    return DanglingEdge(node, On.TRUE, label="true"), DanglingEdge(node, On.FALSE, label="false", exit="max_loop")


class StallTest(NamedTuple):
    """The edges out of a test for a stall: with none found, after its `then` has run, and out of the loop."""

    passed: DanglingEdge
    recovered: list[DanglingEdge]
    stalled: DanglingEdge


def stall_test(
    builder: GraphBuilder,
    edges: list[DanglingEdge],
    stall: Detector,
    counter: str,
    start: int,
    position: Position | None,
) -> Generator[Any, Fragment, StallTest]:
    """Lead edges to a new node that tests for a stall, and add the body that it runs at one."""
    func, name = stall.key or (None, "x")
    label = f"{'the key' if name == '<lambda>' else name} repeats {stall.repeats} times"
    node = builder.add(Kind.SWITCH, label, Detect(counter, start, stall.repeats, func), position)
    builder.connect(edges, node)
    recovered = [] if stall.then is None else builder.enter([case_edge(node, RECOVER)], (yield stall.then))
    stalled = DanglingEdge(node, On.CASE, STALLED, STALLED if stall.then is None else "still stalled", exit="stalled")
    return StallTest(DanglingEdge(node, On.DEFAULT, label="no"), recovered, stalled)


def case_edge(node: str, key: Any) -> DanglingEdge:
    """Return the edge that a switch takes for `key`."""
    return DanglingEdge(node, On.CASE, key, _key_text(key))


def _key_text(key: Any) -> str:
    """Return a key as text that is the same in every process: no address, no hash order."""
    if isinstance(key, Enum):
        return f"{type(key).__name__}.{key.name}"
    if isinstance(key, str):
        return key
    if isinstance(key, type):
        return key.__name__
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))})"
    if isinstance(key, frozenset):
        return f"{{{', '.join(sorted(map(_key_text, key)))}}}"
    text = repr(key)
    return getattr(key, "__name__", type(key).__name__) if " at 0x" in text else text

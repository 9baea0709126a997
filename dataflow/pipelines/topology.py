"""A pipeline of named nodes, wired freely."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Final, Self

from dataflow.errors import PipelineTypeError, PipelineValueError, did_you_mean
from dataflow.graph import Position
from dataflow.graph.shapes import Goto, Limit, Route, Shape, Target, Terminal, Wiring
from dataflow.pipelines.base import PipelineBase, caller_position
from dataflow.pipelines.operators import (
    AnyBody,
    Body,
    Predicate,
)
from dataflow.pipelines.stall import Stall, detector_of
from dataflow.typevars import State

START: Final = Terminal.START
END: Final = Terminal.END


class Topology(PipelineBase[State, State]):
    """Any wiring of bodies, cycles included.

    Each node, `START` too, has exactly one `edge` or `route`. Nodes and wires may be given in any
    order, and every method returns the topology, so calls chain.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self._bodies: dict[str, AnyBody] = {}
        self._ways: dict[Target, Goto | Route] = {}
        self._limits: dict[str, Limit] = {}

    def add(self, name: str, body: Body[State, State]) -> Self:
        """Add a node."""
        if not isinstance(name, str):
            raise PipelineTypeError(f"{self._place()}: a node's name must be a string, not {name!r}")
        if name in self._bodies:
            raise self._mistake(f"node {name!r} was added already. Give this one another name.")
        self._body(f"node {name!r}", body)
        self._bodies[name] = body
        self.participants.append(body)
        return self

    def edge(self, a: Target, b: Target) -> Self:
        """After `a`, go to `b`."""
        return self._wire(a, Goto(self._target(b), caller_position(self)))

    def route(
        self,
        a: Target,
        func: Predicate[State],
        targets: Mapping[Any, Target],
        default: Target | None = None,
    ) -> Self:
        """After `a`, go to `targets[func(x)]`. A key that is not there goes to `default`, or raises."""
        guard = self._guard("func", func, "x")
        if not isinstance(targets, Mapping):
            raise PipelineTypeError(
                f"{self._place()}: the targets of the route from {a!r} are a {type(targets).__name__}. "
                "Give a mapping: {key: node, ...}."
            )
        if not targets and default is None:
            raise self._mistake(f"the route from {a!r} leads nowhere. Give it targets or a default.")
        cases = {key: self._target(target) for key, target in targets.items()}
        otherwise = None if default is None else self._target(default)
        return self._wire(a, Route(guard, cases, otherwise, caller_position(self)))

    def limit(self, a: str, max_loop: int, then: Target = END, *, stall: Stall[State] | None = None) -> Self:
        """Let `a` run at most `max_loop` times each time the topology is entered; then divert to `then`.

        `stall` looks at the `x` that comes back to `a`, and diverts early if that repeats itself.
        """
        if not isinstance(a, str):
            raise self._mistake(f"only a node can have a limit, and {a!r} is none.")
        if a in self._limits:
            raise self._mistake(f"node {a!r} has a limit already ({self._limits[a].position}).")
        try:
            cap = int(operator.index(max_loop))
        except TypeError:
            raise PipelineTypeError(
                f"{self._place()}: max_loop of node {a!r} must be an integer, not {max_loop!r}"
            ) from None
        diversions = [a, self._target(then)]
        while (last := diversions[-1]) in self._limits and isinstance(last, str):
            diversions.append(self._limits[last].then)
        if diversions[-1] == a:
            raise self._mistake(
                f"the limits divert in a cycle ({' -> '.join(map(str, diversions))}), which never ends "
                "once they are used up. Send one of them to END, or to a node with no limit."
            )
        self._limits[a] = Limit(cap, then, caller_position(self), detector_of(self, stall))
        return self

    def _wire(self, source: Target, way: Goto | Route) -> Self:
        if source is not START and not isinstance(source, str):
            raise self._mistake(f"an edge cannot leave {source!r}. It leaves START, or a node by its name.")
        if source in self._ways:
            raise self._mistake(
                f"{source!r} has an edge or route already ({self._ways[source].position}). "
                "A node has exactly one: use one route to choose among several targets."
            )
        self._ways[source] = way
        return self

    def _target(self, target: Any) -> Target:
        if target is END or isinstance(target, str):
            return target
        raise self._mistake(f"an edge cannot lead to {target!r}. It leads to END, or to a node by its name.")

    def _mistake(self, message: str, position: Position | None = None) -> PipelineValueError:
        name = f" {self.name!r}" if self.name else ""
        return PipelineValueError(f"Topology{name} ({position or caller_position(self)}): {message}")

    def _mentions(self) -> Iterator[tuple[Target | None, Position | None]]:
        for source, way in self._ways.items():
            targets = [way.target] if isinstance(way, Goto) else [*way.targets.values(), way.default]
            for name in (source, *targets):
                yield name, way.position
        for name, limit in self._limits.items():
            yield name, limit.position
            yield limit.then, limit.position

    def _shape(self) -> Shape:
        for name, position in self._mentions():
            if isinstance(name, str) and name not in self._bodies:
                raise self._mistake(self._unknown(name), position)
        sources: list[Target] = [START, *self._bodies]
        for name in sources:
            if name not in self._ways:
                example = "<first node>" if name is START else "END"
                raise self._mistake(
                    f"{name!r} is not wired to anything. Add .edge({name!r}, {example}) or a .route(...).",
                    self._position,
                )
        bodies = {name: self._body(f"node {name!r}", body) for name, body in self._bodies.items()}
        return Wiring(bodies, dict(self._ways), dict(self._limits), self.name, self._position)

    def _unknown(self, name: str) -> str:
        if name.strip("_").upper() in ("START", "END"):
            return f"unknown node {name!r}. Use the constant dataflow.{name.strip('_').upper()}, not a string."
        return f"unknown node {name!r}.{did_you_mean(name, self._bodies)} A node is added with .add({name!r}, body)."

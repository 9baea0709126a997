"""The structures that a pipeline is made of, as a front end describes them to `lower`.

A *body* here is whatever the front end's `describe` function turns into a shape, so a front end
unfolds its own objects one level at a time, and without recursion.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from dataflow.graph.actions import Attempt, Split
from dataflow.graph.model import Graph, Kind, Position


class Structured:
    """An operator in memory that is made of shapes. A back end that meets one in code can ask for its graph."""

    def _own_graph(self) -> Graph:
        """Return the graph that the base class's `__call__` traverses."""
        raise NotImplementedError

    def _is_transparent(self) -> bool:
        """Return whether a call does nothing but traverse that graph."""
        raise NotImplementedError

    async def _awaited(self, x: Any = None) -> Any:
        """As a call, on an event loop."""
        raise NotImplementedError


class Terminal(Enum):
    """The two ends of a wiring."""

    START = "START"
    END = "END"

    def __repr__(self) -> str:
        return self.value

    __str__ = __repr__


Target = str | Terminal


class Guard(NamedTuple):
    """A function that decides, and what to call it."""

    func: Any
    label: str


class Leaf(NamedTuple):
    """One node. Without a position it takes that of the shape around it."""

    label: str
    action: object
    kind: Kind = Kind.OPERATOR
    position: Position | None = None


class Chain(NamedTuple):
    """One body after another; there is at least one."""

    bodies: Sequence[Any]
    name: str | None = None
    position: Position | None = None


class Branch(NamedTuple):
    """One of two bodies, by the truth of a guard."""

    guard: Guard
    then: Any
    otherwise: Any
    name: str | None = None
    position: Position | None = None


class Select(NamedTuple):
    """One of many bodies, by the key that a guard gives."""

    guard: Guard
    cases: Mapping[Any, Any]
    default: Any
    name: str | None = None
    position: Position | None = None


class Detector(NamedTuple):
    """A test for a stall, before each pass but the first. `then` is a body, which runs if it finds one."""

    repeats: Any
    key: Guard | None = None
    then: Any = None


class Repeat(NamedTuple):
    """A loop: test `cap`, ask `condition(i, x)`, test for a `stall`, run the body, ask `stop(x)`. Any may be absent."""

    body: Any
    cap: Any = None
    condition: Guard | None = None
    stop: Guard | None = None
    on_cap: Any = None
    name: str | None = None
    position: Position | None = None
    stall: Detector | None = None


class Policy(NamedTuple):
    """A body between an `Attempt` and its `Conclude`."""

    body: Any
    attempt: Attempt
    output: Any = None
    name: str | None = None
    position: Position | None = None


class ForkJoin(NamedTuple):
    """Bodies side by side, between a fork and its join."""

    bodies: Sequence[Any]
    split: Split
    merge: Any = None
    name: str | None = None
    position: Position | None = None


class Goto(NamedTuple):
    """A plain edge of a wiring."""

    target: Target
    position: Position | None = None


class Route(NamedTuple):
    """A switch of a wiring. Without a default, a key that has no target is an error."""

    guard: Guard
    targets: Mapping[Any, Target]
    default: Target | None = None
    position: Position | None = None


class Limit(NamedTuple):
    """A gate before a node of a wiring, which diverts every arrival after the first `cap`, and one at a `stall`."""

    cap: Any
    then: Target
    position: Position | None = None
    stall: Detector | None = None


class Wiring(NamedTuple):
    """Named bodies, wired freely. `ways` has an entry for each of them and for `START`."""

    bodies: Mapping[str, Any]
    ways: Mapping[Target, Goto | Route]
    limits: Mapping[str, Limit]
    name: str | None = None
    position: Position | None = None


Shape = Leaf | Chain | Branch | Select | Repeat | Policy | ForkJoin | Wiring

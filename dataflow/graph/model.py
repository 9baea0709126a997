"""The graph: plain, immutable data that front ends make and back ends read.

A token travels along the edges, carrying a value and the open counters. There is no loop
construct: an edge into a loop resets the loop's counter, a back-edge steps it, and a guard reads it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import networkx

CounterChange = Literal["reset", "step"]
Exit = Literal["condition", "break", "max_loop", "stalled"]
Origin = Literal["pipeline", "while", "for", "recursion", "langgraph", "flow"]

NO_COUNTERS: Mapping[str, CounterChange] = MappingProxyType({})


class Kind(StrEnum):
    """The closed set of node kinds."""

    START = "start"
    END = "end"
    OPERATOR = "operator"
    CONDITION = "condition"
    BREAK = "break"
    SWITCH = "switch"
    FORK = "fork"
    JOIN = "join"
    ASK = "ask"


class On(StrEnum):
    """The outcome of a node that sends the token along an edge."""

    NEXT = "next"
    TRUE = "true"
    FALSE = "false"
    CASE = "case"
    DEFAULT = "default"
    RAISE = "raise"


class Position(NamedTuple):
    """A place in a source file. Lines and columns count from 1."""

    path: str
    line: int
    column: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Node(NamedTuple):
    """One thing to do or to decide.

    `action` says what: one of `dataflow.graph.actions`; in a flow, of `dataflow.graph.statements`; in a function that
    was only read, of `dataflow.syntax.steps`. `loop` names the innermost loop that holds the node.
    """

    id: str
    kind: Kind
    label: str
    action: object = None
    position: Position | None = None
    loop: str | None = None


class Edge(NamedTuple):
    """A way from one node to the next, and what taking it does to the counters.

    It first ends the loops in `leaves` (innermost first) for the reason in `exit`, then applies
    `counters`. A back-edge names the loop that it `repeats`. `key` belongs to `On.CASE`.
    """

    source: str
    target: str
    on: On = On.NEXT
    key: Any = None
    label: str = ""
    repeats: str | None = None
    counters: Mapping[str, CounterChange] = NO_COUNTERS
    leaves: tuple[str, ...] = ()
    exit: Exit = "condition"

    @property
    def back(self) -> bool:
        return self.repeats is not None


class Loop(NamedTuple):
    """A cycle, keyed by its path; its counter has the same name.

    `tests` are the nodes asked before a pass begins: a token that leaves from one of them has made
    `i` passes, and any other `i + 1`. Two nested loops may share a header.
    """

    name: str
    header: str
    parent: str | None = None
    tests: tuple[str, ...] = ()
    position: Position | None = None
    origin: Origin = "pipeline"


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A compiled pipeline, or a function or agent graph that was read from a file.

    `loops` lists outer loops before inner ones. `context` is whatever the graph's code needs in order
    to be understood (its module, its state's schema); a graph that has one was read, and cannot run.
    `_vertices` has, for each node of a topology, the name under which its body was added.
    """

    name: str
    nodes: Mapping[str, Node]
    edges: tuple[Edge, ...]
    loops: Mapping[str, Loop]
    start: str
    end: str
    position: Position | None = None
    context: object = None
    _vertices: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        sizes = f"{len(self.nodes)} nodes, {len(self.edges)} edges, {len(self.loops)} loops"
        return f"<Graph {self.name!r}: {sizes}>"

    @cached_property
    def outgoing(self) -> Mapping[str, tuple[Edge, ...]]:
        """The edges that leave each node, in the order of `edges`."""
        found: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in self.edges:
            found[edge.source].append(edge)
        return MappingProxyType({node: tuple(edges) for node, edges in found.items()})

    def enclosing(self, loop: str | None) -> Iterator[str]:
        """Yield `loop` and the loops around it, innermost first."""
        while loop is not None:
            yield loop
            loop = self.loops[loop].parent

    def to_networkx(self) -> networkx.MultiDiGraph[str]:
        """Return a copy for networkx. Without its back-edges it is acyclic."""
        import networkx

        graph: networkx.MultiDiGraph[str] = networkx.MultiDiGraph(name=self.name)
        for node in self.nodes.values():
            graph.add_node(node.id, kind=node.kind.value, label=node.label, loop=node.loop)
        for edge in self.edges:
            graph.add_edge(edge.source, edge.target, label=edge.label, back=edge.back, counters=dict(edge.counters))
        return graph

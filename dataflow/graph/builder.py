"""Put a graph together. The counters on each edge follow from the loops that hold its two ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any, NamedTuple

from dataflow.errors import PipelineValueError
from dataflow.graph.invariants import check_invariants
from dataflow.graph.model import (
    NO_COUNTERS,
    CounterChange,
    Edge,
    Exit,
    Graph,
    Kind,
    Loop,
    Node,
    On,
    Origin,
    Position,
)

MAX_NODES = 500_000
MAX_DEPTH = 250


class DanglingEdge(NamedTuple):
    """An edge that has a source and no target yet. `steps` names counters that belong to no loop."""

    source: str
    on: On = On.NEXT
    key: Any = None
    label: str = ""
    exit: Exit = "condition"
    steps: tuple[str, ...] = ()


class Fragment(NamedTuple):
    """Part of a graph, with one way in. `resets` names counters that belong to no loop."""

    entry: str
    exits: list[DanglingEdge]
    resets: tuple[str, ...] = ()


class GraphBuilder:
    """Collects nodes, loops and edges. New nodes go into the loop that `self.loop` names, and its `vertex`."""

    def __init__(self, name: str, position: Position | None = None, *, prefix: str | None = None) -> None:
        """Nodes are numbered, unless there is a `prefix`: then each has that and its `key` for its id."""
        self._prefix = prefix
        self._keys: Counter[str] = Counter()
        self.name = name
        self.position = position
        self.loop: str | None = None
        self.vertex: str | None = None
        self._vertices: dict[str, str] = {}
        self.nodes: dict[str, Node] = {}
        self._edges: list[Edge] = []
        self._loops: dict[str, Loop] = {}
        self._chains: dict[str | None, tuple[str, ...]] = {None: ()}
        self._repeats: dict[str, int] = {}
        self.start = self.add(Kind.START, "start", position=position)

    def add(
        self, kind: Kind, label: str, action: object = None, position: Position | None = None, key: str = ""
    ) -> str:
        """Add a node and return its id."""
        count = len(self.nodes)
        if count >= MAX_NODES:
            raise PipelineValueError(
                f"{self.name!r} has more than {MAX_NODES:,} nodes, which is the limit. "
                "Repeat work with a loop rather than with copies of it."
            )
        node = f"n{count}"
        if self._prefix is not None:
            node = f"{self._prefix}/{key or f'({label})'}"
            self._keys[node] += 1
            node += f"#{self._keys[node]}" if self._keys[node] > 1 else ""
        self.nodes[node] = Node(node, kind, label, action, position, self.loop)
        if self.vertex is not None:
            self._vertices[node] = self.vertex
        return node

    def unique(self, path: str) -> str:
        """Return `path` as the name of a new counter, with `#2`, `#3`... on a repeat."""
        name = path
        while name in self._repeats:
            self._repeats[path] += 1
            name = f"{path}#{self._repeats[path]}"
        self._repeats[name] = 1
        return name

    def open_loop(self, path: str, position: Position | None, origin: Origin) -> str:
        """Start a loop inside the current one, make it current, and return its name."""
        name = self.unique(path)
        self._loops[name] = Loop(name, "", self.loop, (), position, origin)
        self._chains[name] = (*self._chains[self.loop], name)
        self.loop = name
        return name

    def close_loop(self, name: str, header: str, tests: Iterable[str] = ()) -> None:
        """Say where a loop begins, and make its parent current."""
        loop = self._loops[name] = self._loops[name]._replace(header=header, tests=tuple(tests))
        self.loop = loop.parent

    def connect(
        self, edges: Iterable[DanglingEdge], target: str, resets: tuple[str, ...] = (), repeats: str | None = None
    ) -> None:
        """Lead dangling edges to `target`: as back-edges, if they repeat a loop."""
        inside = self._chains[self.nodes[target].loop]
        for edge in edges:
            outside = self._chains[self.nodes[edge.source].loop]
            kept = _shared(outside, inside) if repeats is None else len(self._chains[repeats])
            counters = NO_COUNTERS
            if repeats is not None or edge.steps or resets or kept < len(inside):
                changes: dict[str, CounterChange] = dict.fromkeys(edge.steps, "step")
                if repeats is not None:
                    changes[repeats] = "step"
                changes.update(dict.fromkeys(resets + inside[kept:], "reset"))
                counters = MappingProxyType(changes)
            leaves = outside[kept:][::-1]
            self._edges.append(
                Edge(edge.source, target, edge.on, edge.key, edge.label, repeats, counters, leaves, edge.exit)
            )

    def enter(
        self, edges: Iterable[DanglingEdge], fragment: Fragment, repeats: str | None = None
    ) -> list[DanglingEdge]:
        """Lead dangling edges into a fragment, and return the fragment's own."""
        self.connect(edges, fragment.entry, fragment.resets, repeats)
        return fragment.exits

    def finish(self, exits: Iterable[DanglingEdge], context: object = None) -> Graph:
        """Lead the last dangling edges to the end, and return the graph with its invariants checked."""
        end = self.add(Kind.END, "end", position=self.position)
        self.connect(exits, end)
        nodes, loops = MappingProxyType(self.nodes), MappingProxyType(self._loops)
        graph = Graph(
            self.name, nodes, tuple(self._edges), loops, self.start, end, self.position, context, self._vertices
        )
        check_invariants(graph)
        return graph


def _shared(left: tuple[str, ...], right: tuple[str, ...]) -> int:
    """Return how many outer loops two chains have in common."""
    count = min(len(left), len(right))
    while count and left[count - 1] != right[count - 1]:
        count -= 1
    return count

"""Find the loops of a freely wired graph, nested and irreducible ones included.

This is the loop nesting forest of Ramalingam, "On loops, dominators, and dominance frontiers"
(2002), with one header a loop: a loop is a strongly connected component, the edges from inside to
its header are its back-edges, and what is still strongly connected without them is an inner loop.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from dataflow.errors import PipelineValueError
from dataflow.graph.builder import MAX_DEPTH, GraphBuilder
from dataflow.graph.model import Origin, Position

V = TypeVar("V", bound=Hashable)


class Cycle(NamedTuple, Generic[V]):
    """A loop, with the members of its inner loops. `parent` is the header of the loop around it."""

    header: V
    members: frozenset[V]
    parent: V | None


def find_cycles(vertices: Sequence[V], edges: Iterable[tuple[V, V]], start: V) -> list[Cycle[V]]:
    """Return the loops, outer before inner. A header is the loop's earliest entry in `vertices`.

    >>> [(c.header, sorted(c.members)) for c in find_cycles("sab", ["sa", "ab", "bb", "ba"], "s")]
    [('a', ['a', 'b']), ('b', ['b'])]
    """
    import networkx

    whole: networkx.DiGraph[V] = networkx.DiGraph()
    whole.add_nodes_from(vertices)
    whole.add_edges_from(edges)
    rank = {vertex: index for index, vertex in enumerate(vertices)}
    reachable = networkx.descendants(whole, start) | {start}

    found: list[Cycle[V]] = []
    regions: list[tuple[networkx.DiGraph[V], V | None, int]] = [(whole, None, 0)]
    while regions:
        region, parent, depth = regions.pop()
        cycles = []
        for members in networkx.strongly_connected_components(region):
            if len(members) == 1 and not region.has_edge(*members, *members):
                continue
            entries = [v for v in members if any(u in reachable and u not in members for u in whole.pred[v])]
            cycles.append(Cycle(min(entries or members, key=rank.__getitem__), frozenset(members), parent))
        if cycles and depth >= MAX_DEPTH:
            raise PipelineValueError(f"loops nest more than {MAX_DEPTH} deep, which is the limit")
        for cycle in sorted(cycles, key=lambda cycle: rank[cycle.header]):
            found.append(cycle)
            inner: networkx.DiGraph[V] = networkx.DiGraph()
            inner.add_edges_from(
                (u, v) for u in cycle.members for v in region[u] if v in cycle.members and v != cycle.header
            )
            regions.append((inner, cycle.header, depth + 1))
    return found


class WiredLoops(Generic[V]):
    """The loops that some links form, opened in a builder inside its current loop.

    A link is a source, a target and the statement that made it. A loop is placed at its last back-edge, and
    `name_of` names it after its header. `names` has each loop's name by header.
    """

    def __init__(
        self,
        builder: GraphBuilder,
        vertices: Sequence[V],
        links: Sequence[tuple[V, V, Position | None]],
        name_of: Callable[[V], str],
        position: Position | None,
        origin: Origin,
    ) -> None:
        """The first of `vertices` is the start."""
        cycles = find_cycles(vertices, [(source, target) for source, target, _ in links], vertices[0])
        self._outside = builder.loop
        self._members = {cycle.header: cycle.members for cycle in cycles}
        closing = {target: at for source, target, at in links if source in self._members.get(target, ())}
        self.names: dict[V, str] = {}
        for header, _, parent in cycles:
            builder.loop = self._outside if parent is None else self.names[parent]
            self.names[header] = builder.open_loop(name_of(header), closing[header] or position, origin)
        builder.loop = self._outside
        self._homes = {vertex: self.names[cycle.header] for cycle in cycles for vertex in cycle.members}

    def home(self, vertex: V) -> str | None:
        """Return the innermost loop that holds a vertex."""
        return self._homes.get(vertex, self._outside)

    def repeated_by(self, source: V, target: V) -> str | None:
        """Return the loop of which this link is a back-edge, if any."""
        return self.names[target] if source in self._members.get(target, ()) else None

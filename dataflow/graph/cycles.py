"""Find the loops of a freely wired graph, nested and irreducible ones included.

This is the loop nesting forest of Ramalingam, "On loops, dominators, and dominance frontiers"
(2002), with one header a loop: a loop is a strongly connected component, the edges from inside to
its header are its back-edges, and what is still strongly connected without them is an inner loop.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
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
    rank = {vertex: index for index, vertex in enumerate(vertices)}
    whole: dict[V, list[V]] = {vertex: [] for vertex in vertices}
    sources: dict[V, list[V]] = {vertex: [] for vertex in vertices}
    for source, target in edges:
        whole[source].append(target)
        sources[target].append(source)
    reachable = set(_postorder(whole, start, set()))

    found: list[Cycle[V]] = []
    regions: list[tuple[dict[V, list[V]], V | None, int]] = [(whole, None, 0)]
    while regions:
        region, parent, depth = regions.pop()
        cycles = []
        for members in cyclic_components(region):
            entries = [v for v in members if any(u in reachable and u not in members for u in sources[v])]
            cycles.append(Cycle(min(entries or members, key=rank.__getitem__), members, parent))
        if cycles and depth >= MAX_DEPTH:
            raise PipelineValueError(f"loops nest more than {MAX_DEPTH} deep, which is the limit")
        for cycle in sorted(cycles, key=lambda cycle: rank[cycle.header]):
            found.append(cycle)
            inner = {u: [v for v in region[u] if v in cycle.members and v != cycle.header] for u in cycle.members}
            regions.append((inner, cycle.header, depth + 1))
    return found


def cyclic_components(targets: Mapping[V, Sequence[V]]) -> list[frozenset[V]]:
    """Return the strongly connected components that have a cycle (Kosaraju's algorithm). Each target must be a key.

    Not networkx's: importing it takes longer than checking most graphs.
    """
    sources: dict[V, list[V]] = {vertex: [] for vertex in targets}
    for source, onward in targets.items():
        for target in onward:
            sources[target].append(source)
    seen: set[V] = set()
    order = [vertex for root in targets for vertex in _postorder(targets, root, seen)]
    seen.clear()
    components = ((root, _postorder(sources, root, seen)) for root in reversed(order) if root not in seen)
    return [frozenset(members) for root, members in components if len(members) > 1 or root in targets[root]]


def _postorder(targets: Mapping[V, Sequence[V]], root: V, seen: set[V]) -> list[V]:
    """Return the vertices that a depth-first search adds to `seen`, in the order in which it leaves them."""
    found: list[V] = []
    stack = [] if root in seen else [(root, iter(targets[root]))]
    seen.add(root)
    while stack:
        for target in stack[-1][1]:
            if target not in seen:
                seen.add(target)
                stack.append((target, iter(targets[target])))
                break
        else:
            found.append(stack.pop()[0])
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

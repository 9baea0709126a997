"""Which nodes run in the same superstep, found by listing the sets of nodes that can be active together."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from dataflow.analysis import limits
from dataflow.graph import Graph, channels
from dataflow.graph.channels import Overlap, Update, updates

# What one node sets off: nodes, and joins at which it arrives.
Targets = frozenset[str]


@dataclass
class Schedule:
    """`finishers` has the nodes that can arrive last at each join: true for one that always does."""

    overlaps: dict[str, Overlap] = field(default_factory=dict)
    finishers: dict[str, dict[str, bool]] = field(default_factory=dict)


class _TooMany(Exception):
    pass


_cache: WeakKeyDictionary[Graph, Schedule] = WeakKeyDictionary()


def schedule_of(graph: Graph) -> Schedule:
    """Return the overlap of each node that has any. If there are too many sets, any node may overlap any."""
    if graph not in _cache:
        nodes = updates(graph)
        try:
            _cache[graph] = _Search(graph, nodes).run()
        except _TooMany:
            everyone = frozenset(nodes)
            overlaps = {
                n: Overlap(maybe=everyone, before=everyone if u.deferred else frozenset()) for n, u in nodes.items()
            }
            joins = [node.id for node in graph.nodes.values() if isinstance(node.action, channels.Gather)]
            _cache[graph] = Schedule(overlaps, {join: dict.fromkeys(nodes, False) for join in joins})
    return _cache[graph]


class _Search:
    def __init__(self, graph: Graph, nodes: dict[str, Update]) -> None:
        self.graph, self.nodes = graph, nodes
        self.work = 0
        actions = [node.action for node in graph.nodes.values()]
        self.spreads = any(isinstance(a, channels.Spread) or getattr(a, "several", False) for a in actions)
        self.choices: dict[str, set[Targets]] = {}
        self.arrivals: dict[str, dict[str, set[bool]]] = {}

    def run(self) -> Schedule:
        # The active nodes, the deferred ones that wait, and the sources that each join has seen.
        first: tuple[Targets, Targets, frozenset[tuple[str, str]]] = (
            frozenset({self.graph.start}),
            frozenset(),
            frozenset(),
        )
        states, seen = [first], {first}
        beside: dict[str, list[Targets]] = {}
        before: dict[str, set[str]] = {}
        for active, waiting, marks in states:
            for node in active:
                beside.setdefault(node, []).append(active - {node})
            for node in waiting:
                before.setdefault(node, set()).update(active)
            for picks in self._product(self._after(node) for node in sorted(active)):
                state = self._advance(dict(zip(sorted(active), picks, strict=True)), waiting, marks)
                if state not in seen:
                    seen.add(state)
                    states.append(state)
        overlaps = {}
        for node in self.nodes.keys() & beside.keys():
            always = frozenset.intersection(*beside[node])
            maybe = frozenset().union(*beside[node]) - always
            repeated = {other for other in (node, *always) if self._is_repeated(other)}
            overlap = Overlap(always - repeated, maybe | repeated, frozenset(before.get(node, ())))
            if any(overlap):
                overlaps[node] = overlap
        finishers = {
            join: {node: outcomes == {True} for node, outcomes in found.items() if True in outcomes}
            for join, found in self.arrivals.items()
        }
        return Schedule(overlaps, finishers)

    def _is_repeated(self, node: str) -> bool:
        """Whether one superstep can hold several runs of a node."""
        return self.spreads and (self.nodes[node].sent or self.nodes[node].many)

    def _advance(
        self, picks: dict[str, Targets], waiting: Targets, marks: frozenset[tuple[str, str]]
    ) -> tuple[Targets, Targets, frozenset[tuple[str, str]]]:
        targets = frozenset().union(*picks.values())
        found = {target for target in targets if target in self.nodes}
        for join in targets - found:
            arrived = [node for node, picked in picks.items() if join in picked]
            marks |= {(join, self.nodes[node].name if node in self.nodes else channels.START) for node in arrived}
            action = self.graph.nodes[join].action
            assert isinstance(action, channels.Gather)
            needed = {(join, source) for source in action.sources}
            for node in arrived:
                self.arrivals.setdefault(join, {}).setdefault(node, set()).add(needed <= marks)
            if needed <= marks:
                onward = self._after(join)
                if len(onward) > 1:
                    raise _TooMany
                found.update(*onward)
                marks -= needed
        deferred = waiting | {node for node in found if self.nodes[node].deferred}
        active = frozenset(found - deferred)
        return (active, deferred, marks) if active else (deferred, frozenset(), marks)

    def _after(self, node: str) -> set[Targets]:
        """Return each set of nodes and joins that the edges from a node can set off at once."""
        if node not in self.choices:
            action = self.graph.nodes[node].action
            options = [self._at(target) for target in dict.fromkeys(e.target for e in self.graph.outgoing[node])]
            if getattr(action, "several", False):
                options = [option | {frozenset()} for option in options]
            if isinstance(action, channels.Spread) or getattr(action, "several", False):
                self.choices[node] = {frozenset().union(*picks) for picks in self._product(options)}
            else:
                self.choices[node] = set().union(*options) or {frozenset()}
        return self.choices[node]

    def _at(self, node: str) -> set[Targets]:
        stops = node in self.nodes or isinstance(self.graph.nodes[node].action, channels.Gather)
        return {frozenset({node})} if stops else self._after(node)

    def _product(self, options: Iterable[set[Targets]]) -> Iterable[tuple[Targets, ...]]:
        for picks in itertools.product(*options):
            self.work += 1
            if self.work > limits.ACTIVE_SETS + 10 * len(self.graph.edges):
                raise _TooMany
            yield picks


def concurrent_nodes(graph: Graph) -> set[str]:
    """Return the nodes that may run beside another, or while a deferred one waits."""
    overlaps = schedule_of(graph).overlaps
    return {other for overlap in overlaps.values() for group in overlap for other in group} | overlaps.keys()


def routers_beside(graph: Graph) -> set[str]:
    """Return the routers that may run though a chain of nodes does not pass through them."""
    is_concurrent, found = concurrent_nodes(graph), set[str]()
    for node in (graph.start, *updates(graph)):
        ways = [graph.nodes[node]]
        for way in ways:
            onward = (graph.nodes[edge.target] for edge in graph.outgoing[way.id])
            ways += [one for one in onward if not isinstance(one.action, Update) and one not in ways]
        if node in is_concurrent or any(isinstance(way.action, channels.Spread) for way in ways):
            found.update(way.id for way in ways[1:])
    return found

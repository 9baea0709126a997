"""The most calls of each operator in one run.

Two bounds are worked out and the lower is taken: the costliest path through the graph, and the sum over an
operator's nodes of the bounds of the loops and limits around them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Set

from dataflow.graph import Edge, Graph, Kind, Loop, Node, On, actions
from dataflow.graph.regions import between, regions_of
from dataflow.syntax.known import Constant

Counts = dict[str, float]


def count_calls(
    graph: Graph, bounds: Mapping[str, int | None], reached: Set[str], stops: Set[str]
) -> dict[str, int | None]:
    """`stops` are the nodes at which a run is seen to fail: a bound may rest on that."""
    charges: dict[str, Counts] = {node.id: {node.label: 1} for node in graph.nodes.values() if _is_counted(node)}
    return _count(graph, bounds, charges, reached, stops)


def count_charges(graph: Graph, bounds: Mapping[str, int | None], charges: Mapping[str, int]) -> int | None:
    """Return the most that one run is charged, if each visit of some nodes has a price."""
    nodes = graph.nodes.keys()
    return _count(graph, bounds, {node: {"": price} for node, price in charges.items()}, nodes, nodes).get("", 0)


def _count(
    graph: Graph, bounds: Mapping[str, int | None], charges: Mapping[str, Counts], reached: Set[str], stops: Set[str]
) -> dict[str, int | None]:
    passes = {name: math.inf if bound is None else bound for name, bound in bounds.items()}
    counter = _Counter(graph, passes, charges, reached, stops)
    by_path = _greatest([counts for _, counts in counter.region(None, [graph.start])])
    by_node: Counts = {}
    for node, counts in charges.items():
        _plus(by_node, counts, counter.visits(node))
    most = {label: min(count, by_path.get(label, 0)) for label, count in by_node.items()}
    return {label: None if count == math.inf else int(count) for label, count in most.items()}


def _is_counted(node: Node) -> bool:
    func = getattr(node.action, "func", None)
    return node.kind is Kind.OPERATOR and func is not None and func is not actions.placeholder


def _number(value: object) -> float:
    value = value.value if isinstance(value, Constant) else value
    return max(0, value) if isinstance(value, int) else math.inf


def _times(left: float, right: float) -> float:
    return left * right if left and right else 0


def _greatest(options: list[Counts]) -> Counts:
    """Return the greatest count of each label. The first option is reused."""
    found = options[0] if options else {}
    for counts in options[1:]:
        for label, count in counts.items():
            if count > found.get(label, 0):
                found[label] = count
    return found


def _plus(counts: Counts, more: Counts, factor: float = 1) -> Counts:
    for label, count in more.items():
        counts[label] = counts.get(label, 0) + _times(count, factor)
    return counts


class _Counter:
    def __init__(
        self,
        graph: Graph,
        bounds: Mapping[str, float],
        charges: Mapping[str, Counts],
        reached: Set[str],
        stops: Set[str],
    ) -> None:
        self.graph, self.bounds, self.charges, self.reached, self.stops = graph, bounds, charges, reached, stops
        self.regions = regions_of(graph)
        self.weights: dict[str, float] = {}
        self.joins: dict[str, str] = {}
        for node in graph.nodes.values():
            if isinstance(node.action, actions.Conclude | actions.Merge):
                opening = graph.nodes[node.action.opener].action
                if isinstance(opening, actions.Attempt):
                    factor = _number(opening.retries) + 1
                else:
                    self.joins[node.action.opener] = node.id
                    factor = (
                        _number(opening.max_items)
                        if isinstance(opening, actions.Split) and opening.items is not None
                        else 1
                    )
                for inner in between(graph, node.action.opener, node.id) if factor != 1 else ():
                    self.weights[inner] = _times(self.weights.get(inner, 1), factor)
        self.gates: dict[str, list[Node]] = {}
        for gate in graph.nodes.values():
            if isinstance(gate.action, actions.Cap) and gate.action.counter not in graph.loops:
                for inner in self._behind(gate):
                    self.gates.setdefault(inner, []).append(gate)

    def region(self, loop: Loop | None, starts: list[str]) -> list[tuple[Edge | None, Counts]]:
        """Return the most calls on each way out of a region; under None, where a run may stop inside it."""
        name = loop.name if loop else None
        inbox: dict[str, list[Counts]] = {node: [{}] for node in starts}
        leaving: list[tuple[Edge | None, Counts]] = []
        # Branches all run, so each is counted on from wherever the one before it got to.
        branches: dict[str, str] = {}
        for item in self.regions.order[name]:
            entry_nodes = self.regions.entries[item.name] if isinstance(item, Loop) else [item]
            arrivals = [counts for entry_node in entry_nodes for counts in inbox.pop(entry_node, ())]
            if not arrivals:
                continue
            if join := next((branches[entry_node] for entry_node in entry_nodes if entry_node in branches), None):
                arrivals += [*map(dict, inbox.get(join, ())), *(dict(c) for edge, c in leaving if edge is None)]
            if isinstance(item, Loop):
                outcomes = self._loop(item, _greatest(arrivals))
            else:
                outcomes = self._node(self.graph.nodes[item], _greatest(arrivals))
                if item in self.joins:
                    branches.update((edge.target, self.joins[item]) for edge, _ in outcomes if edge)
            for edge, counts in outcomes:
                if edge is None or name in edge.leaves or (edge.back and edge.repeats == name):
                    leaving.append((edge, counts))
                else:
                    inbox.setdefault(edge.target, []).append(counts)
        return leaving

    def _node(self, node: Node, counts: Counts) -> list[tuple[Edge | None, Counts]]:
        if node.id in self.charges and node.id in self.reached:
            _plus(counts, self.charges[node.id], self.weights.get(node.id, 1))
        edges = self.graph.outgoing[node.id]
        if node.kind is Kind.FORK and node.id not in self.joins:
            # Several tokens go their own ways, and may each come round: there is no path to count along.
            counts = dict.fromkeys((label for one in self.charges.values() for label in one), math.inf)
        ways = [*edges, None] if node.id in self.stops or not edges else edges
        return [(edge, counts if edge is ways[-1] else dict(counts)) for edge in ways]

    def _loop(self, loop: Loop, before: Counts) -> list[tuple[Edge | None, Counts]]:
        entry_nodes = self.regions.entries[loop.name]
        passes = self.bounds.get(loop.name, math.inf) + (len(entry_nodes) > 1)
        ways = self.region(loop, entry_nodes)
        iteration = _greatest([counts for edge, counts in ways if edge and edge.repeats == loop.name])
        found: list[tuple[Edge | None, Counts]] = [(None, _plus(dict(before), iteration, passes))]
        for edge, counts in ways:
            if edge is not None and edge.source in loop.tests and edge.repeats != loop.name:
                found.append((edge, _plus(_plus(dict(before), iteration, passes), counts)))
            elif passes and (edge is None or edge.repeats != loop.name):
                found.append((edge, _plus(_plus(dict(before), iteration, passes - 1), counts)))
        if not loop.tests and passes < math.inf:
            # The last pass of a bounded cycle does not come round.
            found[0] = None, _plus(dict(before), iteration, max(0, passes - 1))
        return found

    def _behind(self, gate: Node) -> Iterator[str]:
        """Yield the nodes that a run gets to only through a limit, in each pass of the loops around that."""
        graph = self.graph
        around = [graph.start, *(graph.loops[name].header for name in graph.enclosing(gate.loop))]
        seen = set(around)
        for node in around:
            for edge in graph.outgoing[node]:
                if edge.target not in seen and not (node == gate.id and edge.on is On.TRUE):
                    seen.add(edge.target)
                    around.append(edge.target)
        return (node for node in graph.nodes if node not in seen)

    def visits(self, node: str) -> float:
        if node not in self.reached:
            return 0
        loops = list(self.graph.enclosing(self.graph.nodes[node].loop))
        found = self._product(loops, node)
        for gate in self.gates.get(node, ()):
            assert isinstance(gate.action, actions.Cap)
            resets = [edge.source for edge in self.graph.edges if edge.counters.get(gate.action.counter) == "reset"]
            entries = sum(self._product(list(self.graph.enclosing(self.graph.nodes[s].loop)), s) for s in resets)
            inside = [name for name in loops if name not in self.graph.enclosing(gate.loop)]
            found = min(found, _times(_times(entries, _number(gate.action.limit)), self._product(inside, node)))
        return found

    def _product(self, loops: list[str], node: str) -> float:
        """A loop's test runs once more than its body."""
        found = self.weights.get(node, 1)
        for name in loops:
            tested = node in self.graph.loops[name].tests
            found = _times(found, self.bounds.get(name, math.inf) + (len(self.regions.entries[name]) > 1) + tested)
        return found

"""The most calls of each node of a state graph in one run.

Each run of a node is set off along some edge, so the runs that flow into it bound its own. Where nodes never
share a superstep there is one path, and the costliest path is a bound too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace

from dataflow.analysis.cost.counting import count_calls
from dataflow.analysis.lower.supersteps import schedule_of
from dataflow.graph import Graph, Loop
from dataflow.graph.channels import Decide, Gather, Overlap, Spread, StateModel, Update, updates
from dataflow.graph.regions import regions_of

Bounds = Mapping[str, int | None]


def count_node_calls(graph: Graph, bounds: Bounds, stops: Set[str]) -> dict[str, int | None]:
    """Return the calls by label, with retries and with the nodes of subgraphs. `bounds` are the proved ones."""
    found = _calls(graph, bounds, stops, is_root=True)
    return {label: None if most == math.inf else int(most) for label, most in found.items()}


def _calls(graph: Graph, bounds: Bounds, stops: Set[str], *, is_root: bool) -> dict[str, float]:
    graph = _with_lists(graph)
    model, overlaps = graph.context, schedule_of(graph).overlaps
    assert isinstance(model, StateModel)
    flow = _Flow(graph, bounds)
    by_path = {} if overlaps else count_calls(graph, bounds, graph.nodes.keys(), stops)
    limit = model.limit.most if is_root and model.limit and model.limit.binds else None
    found: dict[str, float] = defaultdict(float)
    for node, action in updates(graph).items():
        label = graph.nodes[node].label
        runs = min(flow.runs[node], _number(by_path.get(label)))
        if not flow.is_repeated(node):
            runs = min(runs, _number(limit))
        calls = math.inf if model.gaps or action.many else _times(runs, _number(action.attempts))
        found[label] += calls
        if isinstance(action.func, Graph):
            # A subgraph's own bounds rest on its own inputs, which are not what its parent gives it.
            for inner, most in _calls(action.func, {}, set(), is_root=False).items():
                found[inner] += _times(calls, most)
    return found


def _with_lists(graph: Graph) -> Graph:
    """Return a graph in which each router that may return a list does."""
    vague = {
        node.id: node._replace(action=node.action._replace(several=True))
        for node in graph.nodes.values()
        if isinstance(node.action, Decide) and node.action.vague
    }
    return replace(graph, nodes={**graph.nodes, **vague}) if vague else graph


def _number(value: object) -> float:
    return value if isinstance(value, int) else math.inf


def _times(left: float, right: float) -> float:
    return left * right if left and right else 0


class _Flow:
    """`runs` has the most runs of each vertex."""

    def __init__(self, graph: Graph, bounds: Bounds) -> None:
        self.graph, self.bounds = graph, bounds
        self.regions, self.overlaps = regions_of(graph), schedule_of(graph).overlaps
        self.runs: dict[str, float] = defaultdict(lambda: math.inf)
        self.arrivals: dict[str, list[float]] = defaultdict(list, {graph.start: [1]})
        # The supersteps in which a vertex may run; -1 stands for any.
        self.steps: dict[str, set[int]] = defaultdict(set, {graph.start: {0}})
        self.exits: dict[str, float] = {}
        self._region(None)

    def is_repeated(self, node: str) -> bool:
        return node in self.overlaps.get(node, Overlap()).maybe

    def _region(self, loop: str | None) -> None:
        for item in self.regions.order[loop]:
            if isinstance(item, Loop):
                self._enter(item)
                self._region(item.name)
            else:
                self._visit(item)

    def _enter(self, loop: Loop) -> None:
        graph, entry_nodes = self.graph, self.regions.entries[loop.name]
        entries = sum(sum(self.arrivals[entry_node]) for entry_node in entry_nodes)
        actions = [node.action for node in graph.nodes.values() if loop.name in graph.enclosing(node.loop)]
        waits = any(isinstance(action, Update) and action.deferred for action in actions)
        passes = math.inf if waits else _number(self.bounds.get(loop.name)) + (len(entry_nodes) > 1)
        for entry_node in entry_nodes:
            self.arrivals[entry_node] = [_times(entries, passes)]
            self.steps[entry_node].add(-1)
        forks = any(isinstance(action, Spread) or getattr(action, "several", False) for action in actions)
        self.exits[loop.name] = math.inf if forks else entries

    def _visit(self, node: str) -> None:
        action, arrivals, steps = self.graph.nodes[node].action, self.arrivals[node], self.steps[node]
        runs = sum(arrivals)
        if isinstance(action, Gather) and len(arrivals) == len(set(action.sources)):
            runs = max(arrivals)
        if isinstance(action, Update):
            steps = {-1} if -1 in steps or action.deferred else {step + 1 for step in steps}
            if self.is_repeated(node):
                runs = _times(runs, math.inf)
            elif -1 not in steps:
                runs = min(runs, len(steps))
        self.runs[node] = runs
        onward = {edge.target: edge for edge in self.graph.outgoing[node] if not edge.back}
        for target, edge in onward.items():
            self.arrivals[target].append(min([runs, *(self.exits[name] for name in edge.leaves)]))
            self.steps[target] |= steps

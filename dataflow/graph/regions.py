"""The order in which to walk a graph: each loop is one item of the region around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from dataflow.graph.model import Graph, Loop


@dataclass
class Regions:
    """`order` has, for each loop and for None, its nodes and inner loops with every edge going forward.

    `entries` has the nodes at which edges enter each loop, the header first.
    """

    order: dict[str | None, list[str | Loop]]
    entries: dict[str, list[str]]


_cache: WeakKeyDictionary[Graph, Regions] = WeakKeyDictionary()


def regions_of(graph: Graph) -> Regions:
    if graph not in _cache:
        _cache[graph] = _find(graph)
    return _cache[graph]


def _find(graph: Graph) -> Regions:
    entries = {name: {loop.header: None} for name, loop in graph.loops.items()}
    items: list[str | Loop] = [*graph.nodes, *graph.loops.values()]
    onward: dict[str | Loop, list[str | Loop]] = {item: [] for item in items}
    waiting = dict.fromkeys(onward, 0)
    for edge in graph.edges:
        entered = [name for name, change in edge.counters.items() if change == "reset" and name in graph.loops]
        for name in entered:
            entries[name][edge.target] = None
        if not edge.back:
            source = graph.loops[edge.leaves[-1]] if edge.leaves else edge.source
            target = graph.loops[entered[0]] if entered else edge.target
            onward[source].append(target)
            waiting[target] += 1
    order: dict[str | None, list[str | Loop]] = {name: [] for name in (None, *graph.loops)}
    # Depth first, so that the arms of a branch are finished before what they join.
    ready = [item for item, count in waiting.items() if not count][::-1]
    while ready:
        item = ready.pop()
        order[item.parent if isinstance(item, Loop) else graph.nodes[item].loop].append(item)
        for target in reversed(onward[item]):
            waiting[target] -= 1
            if not waiting[target]:
                ready.append(target)
    return Regions(order, {name: list(nodes) for name, nodes in entries.items()})


def between(graph: Graph, opener: str, closer: str) -> Iterator[str]:
    """Yield the nodes of a step's or a fork's bodies."""
    found, seen = [opener], {opener, closer}
    for node in found:
        for edge in graph.outgoing[node]:
            if edge.target not in seen:
                seen.add(edge.target)
                found.append(edge.target)
                yield edge.target

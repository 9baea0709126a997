"""Which edges of a graph each witness takes."""

from collections.abc import Iterator, Mapping, Sequence

from dataflow.graph import Edge, Graph, Loop, On
from dataflow.graph.invariants import forward_order
from dataflow.render.overlays import Verdict

_NONE: frozenset[str] = frozenset()


def witnesses_by_edge(graph: Graph, verdicts: Mapping[str, Verdict]) -> list[frozenset[str]]:
    """Return, for each edge, the loops whose witness takes it."""
    found: dict[int, frozenset[str]] = {}
    for name, verdict in verdicts.items():
        loop = graph.loops.get(name)
        if loop is not None and loop.origin == "recursion" and verdict.witness:
            edges = _way_to_the_call(graph, loop, verdict)
        else:
            edges = _witness_edges(graph, name, verdict.cycle)
        for edge in edges:
            found[id(edge)] = found.get(id(edge), _NONE) | {name}
    return [found.get(id(edge), _NONE) for edge in graph.edges]


def _witness_edges(graph: Graph, loop: str, cycle: Sequence[str]) -> Iterator[Edge]:
    """Yield the edges that join the nodes of a cycle. It may span several passes, which part and meet again."""
    order = {node: index for index, node in enumerate(cycle)}
    last_into: dict[str, Edge] = {}
    entered = set()
    for node in order:
        ways = [edge for edge in graph.outgoing[node] if loop not in edge.leaves and edge.repeats in (None, loop)]
        onward = [edge for edge in ways if edge.target in order] or [edge for edge in ways if edge.counters]
        last_into.update({edge.target: edge for edge in onward})
        if onward:
            edge = min(onward, key=lambda way: (way.back, order.get(way.target, 0), way.on is On.RAISE))
            entered.add(edge.target)
            yield edge
    yield from (edge for node, edge in last_into.items() if node in order and node not in entered)


def _way_to_the_call(graph: Graph, loop: Loop, verdict: Verdict) -> Iterator[Edge]:
    """Yield the path to a recursive call that fits a witness best. Its `cycle` stops at the last test."""
    taken = set(verdict.cycle)
    named = {(path, line) for path, line, _ in verdict.witness}
    best: dict[str, tuple[int, Edge | None]] = {loop.header: (0, None)}
    for node in forward_order(graph):
        for edge in graph.outgoing[node] if node in best else ():
            score = best[node][0] + (1 if edge.target in taken else -1)
            if not edge.back and (edge.target not in best or score > best[edge.target][0]):
                best[edge.target] = score, edge

    def fit(call: Edge) -> tuple[bool, int]:
        position = graph.nodes[call.source].position
        return position is not None and position[:2] in named, best[call.source][0]

    last = max(
        (edge for edge in graph.edges if edge.repeats == loop.name and edge.source in best), key=fit, default=None
    )
    while last is not None:
        yield last
        last = best[last.source][1]

"""Live variables: the locals whose values a later statement may read. A checkpoint holds no others."""

from __future__ import annotations

from collections.abc import Mapping

from dataflow.graph import Graph, On


def live_variables(
    graph: Graph, reads: Mapping[str, frozenset[str]], writes: Mapping[str, frozenset[str]]
) -> dict[str, frozenset[str]]:
    """Return what is live on entry to each node. A node may have written nothing if it raises, or if its test fails."""
    live: dict[str, frozenset[str]] = dict.fromkeys(graph.nodes, frozenset())
    sources: dict[str, list[str]] = {node: [] for node in graph.nodes}
    for edge in graph.edges:
        sources[edge.target].append(edge.source)
    waiting = dict.fromkeys(graph.nodes)
    while waiting:
        node, _ = waiting.popitem()
        found, written = reads.get(node, frozenset()), writes.get(node, frozenset())
        for edge in graph.outgoing[node]:
            found |= live[edge.target] if edge.on in (On.RAISE, On.FALSE) else live[edge.target] - written
        if found != live[node]:
            live[node] = found
            waiting.update(dict.fromkeys(sources[node]))
    return live

"""Make cycles that all pass through one node into a single loop, by loop peeling.

A reviewer that sends work back to either of two nodes closes two nested loops, and one count caps both. With the
reviewer for its header there is one loop, and that count rises in each of its passes.
"""

from __future__ import annotations

from collections.abc import Hashable, Set
from typing import NamedTuple

from dataflow.analysis.lower.supersteps import schedule_of
from dataflow.graph import Graph, Kind, Position
from dataflow.graph.channels import updates
from dataflow.graph.cycles import cyclic_components
from dataflow.graph.networks import Link, lower_network
from dataflow.graph.shapes import Leaf, Terminal


class Peeled(NamedTuple):
    """A graph that runs as the original does, in which `loop` counts the runs of the original's node `cutpoint`."""

    graph: Graph
    loop: str
    cutpoint: str


def peel(graph: Graph, loop: str) -> Peeled | None:
    """Return None unless a loop has inner loops, runs one node at a time, and has a node on all its cycles."""
    members = {node.id: node for node in graph.nodes.values() if loop in graph.enclosing(node.loop)}
    is_concurrent = not members.keys().isdisjoint(schedule_of(graph).overlaps)
    if is_concurrent or any(node.kind is Kind.JOIN for node in members.values()):
        return None
    if all(node.loop == loop for node in members.values()):
        return None
    cutpoint = next((n for n in updates(graph) if n in members and _is_acyclic(graph, members.keys() - {n})), None)
    if cutpoint is None:
        return None

    # A vertex is a node, and whether it is the copy that runs before the cutpoint is first reached.
    vertices: dict[Hashable, Leaf] = {}
    links = []
    queue: list[tuple[Hashable, str, bool]] = [(Terminal.START, graph.start, False)]
    for source, name, early in queue:
        for edge in graph.outgoing[name]:
            node = graph.nodes[edge.target]
            copied = node.id in members and node.id != cutpoint and (early or name not in members)
            target: Hashable = Terminal.END if node.id == graph.end else (node.id, copied)
            if target is not Terminal.END and target not in vertices:
                vertices[target] = Leaf(node.label, node.action, node.kind, node.position)
                queue.append((target, node.id, copied))
            links.append(Link(source, target, edge.on, edge.key, edge.label))
    made = lower_network(graph.name, vertices, links, graph.position or Position("", 0), "langgraph", graph.context)
    headed = (name for name, one in made.loops.items() if made.nodes[one.header].action is members[cutpoint].action)
    return next((Peeled(made, name, cutpoint) for name in headed), None)


def _is_acyclic(graph: Graph, nodes: Set[str]) -> bool:
    return not cyclic_components(
        {n: [edge.target for edge in graph.outgoing[n] if edge.target in nodes] for n in nodes}
    )

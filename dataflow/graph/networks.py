"""Lower a network: nodes and edges that are given one by one, with any number of edges from a node."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from dataflow.graph.builder import DanglingEdge, GraphBuilder
from dataflow.graph.cycles import WiredLoops
from dataflow.graph.model import Graph, On, Origin, Position
from dataflow.graph.shapes import Leaf, Terminal


class Link(NamedTuple):
    """An edge, with the statement that made it and that statement's place in time."""

    source: Hashable
    target: Hashable
    on: On = On.NEXT
    key: Any = None
    label: str = ""
    position: Position | None = None
    order: int = 0


def lower_network(
    name: str, vertices: dict[Hashable, Leaf], links: list[Link], position: Position, origin: Origin, context: object
) -> Graph:
    """Return the graph. A loop is named after its earliest entry in `vertices`, and placed at its last back-edge."""
    builder = GraphBuilder(name, position)
    order = [Terminal.START, *vertices, Terminal.END]
    made = [(link.source, link.target, link.position) for link in sorted(links, key=lambda link: link.order)]
    loops = WiredLoops(builder, order, made, lambda header: vertices[header].label, position, origin)
    ids: dict[Hashable, str] = {Terminal.START: builder.start}
    for vertex, leaf in vertices.items():
        builder.loop = loops.home(vertex)
        ids[vertex] = builder.add(leaf.kind, leaf.label, leaf.action, leaf.position or position)
    exits = []
    for link in links:
        edge = DanglingEdge(ids[link.source], link.on, link.key, link.label)
        if link.target is Terminal.END:
            exits.append(edge)
        else:
            builder.connect([edge], ids[link.target], repeats=loops.repeated_by(link.source, link.target))
    for header, loop in loops.names.items():
        builder.close_loop(loop, ids[header])
    builder.loop = None
    return builder.finish(exits, context)

"""Simplify a pipeline's graph down to what its author wrote.

The nodes that open and close a `Step` give way to a region, and the placeholder in an empty arm to a plain edge.
A list of unknown length is shown by one test. Nodes keep their ids, and a run's counts are carried over.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dataflow.graph import Graph, Kind, Node, On
from dataflow.graph.actions import Attempt, Call, Conclude, placeholder
from dataflow.graph.gaps import UNKNOWN_OPERATORS
from dataflow.render.overlays import AnnotatedGraph, Trace
from dataflow.render.simplify.contraction import Path, contract_trace, paths_of
from dataflow.syntax.known import Expression


class Region(NamedTuple):
    """What is left of a `Step`: the node that opened it, the nodes of its body, and the retries that a run made."""

    opener: Node
    body: tuple[str, ...]
    retried: int


def simplify_pipeline(
    annotated: AnnotatedGraph, witnesses: Sequence[frozenset[str]]
) -> tuple[AnnotatedGraph, list[frozenset[str]], list[Region]]:
    """Return the simplified graph with its run, the witnesses on its edges, and its steps, outer before inner."""
    graph, trace = annotated.graph, annotated.trace
    graph, hidden = _without_stand_ins(graph)
    edges = paths_of(annotated._replace(graph=graph), witnesses)
    hidden.update(node.id for node in _bookkeeping(graph, trace))
    if not hidden:
        return annotated, list(witnesses), []
    onward = {path.edge.source: path for path in edges if path.edge.source in hidden}
    into = {path.edge.target: path.edge.source for path in edges}

    def through(path: Path) -> Path:
        while path.edge.target in hidden:
            path = path.then(onward[path.edge.target], path.taken)
        return path

    def following(name: str) -> str:
        return through(onward[name]).edge.target if name in hidden else name

    def box_of(name: str) -> str:
        """An opener is shown by what it opens, and the rest by what they follow."""
        while name in hidden and name in into and not isinstance(graph.nodes[name].action, Attempt):
            name = into[name]
        return following(name)

    paths = [through(path) for path in edges if path.edge.source not in hidden]
    simplified = replace(
        graph,
        nodes={name: node for name, node in graph.nodes.items() if name not in hidden},
        edges=tuple(path.edge for path in paths),
        loops={name: loop._replace(header=following(loop.header)) for name, loop in graph.loops.items()},
    )
    regions = _regions(graph, hidden, _retries(edges, trace))
    if trace is not None:
        # The wait before a retry is no time of the operator's.
        seconds = {name: spent for name, spent in trace.node_seconds.items() if name not in hidden}
        trace = contract_trace(trace._replace(node_seconds=seconds), paths, box_of)
    return annotated._replace(graph=simplified, trace=trace), [path.witnesses for path in paths], regions


def _without_stand_ins(graph: Graph) -> tuple[Graph, set[str]]:
    """Return the operators that flank a sample item, which only a proof needs, with their words on its test."""
    pairs: dict[int, list[Node]] = {}
    for node in graph.nodes.values():
        func = node.action.func if isinstance(node.action, Call) else None
        if isinstance(func, Expression) and isinstance(func.node, ast.Name) and func.node.id == UNKNOWN_OPERATORS:
            pairs.setdefault(id(func), []).append(node)
    flanks = [pair for pair in pairs.values() if len(pair) == 2]
    if not flanks:
        return graph, set()
    tests = {graph.outgoing[first.id][0].target: first.label for first, _ in flanks}
    nodes = {name: node._replace(label=tests.get(name, node.label)) for name, node in graph.nodes.items()}
    edges = tuple(
        edge._replace(label="each" if edge.on is On.TRUE else "none") if edge.source in tests else edge
        for edge in graph.edges
    )
    return replace(graph, nodes=nodes, edges=edges), {node.id for pair in flanks for node in pair}


def _bookkeeping(graph: Graph, trace: Trace | None) -> Iterator[Node]:
    """Yield the nodes to leave out. One that follows the work stays if a run stopped at it, to bear the mark."""
    stopped = trace.stopped_at if trace else ()
    entries = Counter(edge.target for edge in graph.edges)
    arms = {edge.target for edge in graph.edges if graph.nodes[edge.source].kind in (Kind.CONDITION, Kind.SWITCH)}
    for node in graph.nodes.values():
        is_empty = isinstance(node.action, Call) and node.action.func is placeholder and node.label == "placeholder"
        # As the whole body of a loop, it is what the back-edge goes round.
        is_empty_arm = is_empty and node.id in arms and entries[node.id] == 1 and not _is_whole_body(graph, node)
        is_after = (is_empty_arm or isinstance(node.action, Conclude)) and node.id not in stopped
        if is_after or isinstance(node.action, Attempt):
            yield node


def _is_whole_body(graph: Graph, node: Node) -> bool:
    (edge,) = graph.outgoing[node.id]
    return edge.back and any(way.target == node.id for way in graph.outgoing[edge.target])


def _retries(edges: Sequence[Path], trace: Trace | None) -> Counter[str]:
    """A retry starts again at the opener, so it leaves that node once more without having entered it."""
    balance: Counter[str] = Counter(trace.stopped_at if trace else ())
    for path in edges:
        balance[path.edge.source] += path.taken
        balance[path.edge.target] -= path.taken
    return +balance


def _regions(graph: Graph, hidden: set[str], retries: Counter[str]) -> list[Region]:
    """A step's nodes are listed between its opener and its closer."""
    bodies: dict[str, list[str]] = {}
    opened: list[str] = []
    for node in graph.nodes.values():
        if isinstance(node.action, Attempt):
            opened.append(node.id)
            bodies[node.id] = []
        elif isinstance(node.action, Conclude):
            opened.pop()
        for opener in () if node.id in hidden else opened:
            bodies[opener].append(node.id)
    return [Region(graph.nodes[opener], tuple(body), retries[opener]) for opener, body in bodies.items()]

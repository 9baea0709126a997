"""The part of a graph that a position depends on, so that a run is resumed only where it fits.

Operator bodies, guards, caps and policies are left out: they may be mended between two calls.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dataflow.errors import ResumeError
from dataflow.graph import Graph, Kind, Node
from dataflow.graph.actions import Cap, Split


class Structure(NamedTuple):
    """`nodes` maps each id to a description; an edge is its source, its target and its label."""

    nodes: dict[str, str]
    edges: list[tuple[str, str, str]]


def structure_of(graph: Graph) -> Structure:
    nodes = {node.id: _describe(node) for node in graph.nodes.values()}
    return Structure(nodes, [(edge.source, edge.target, edge.label) for edge in graph.edges])


def require_same(before: Structure, graph: Graph, run_id: str) -> None:
    """Raise `ResumeError`, with what differs, unless `graph` has the structure that the run began with."""
    now = structure_of(graph)
    if now == before:
        return
    changes = _differences(list(before.nodes.values()), list(now.nodes.values())) or _differences(
        _edge_lines(before), _edge_lines(now)
    )
    if len(changes) > 10:
        changes[10:] = [f"and {len(changes) - 10} more"]
    raise ResumeError(
        f"the structure of the pipeline has changed since run {run_id!r} began:\n"
        + "".join(f"  {change}\n" for change in changes)
        + "Resume with the structure as it was (operator bodies, guards and caps may differ), or start a new run."
    )


def _describe(node: Node) -> str:
    if isinstance(node.action, Cap):
        text = f"cap of {node.action.counter!r}"
    elif node.kind in (Kind.OPERATOR, Kind.ASK, Kind.FORK):
        mapped = isinstance(node.action, Split) and node.action.items is not None
        role = type(node.action).__name__
        kind = "map" if mapped else "step" if role in ("Attempt", "Conclude") else node.kind.value
        text = f"{kind} {node.label!r}"
    else:
        text = node.kind.value
    return text if node.loop is None else f"{text} in loop {node.loop!r}"


def _edge_lines(structure: Structure) -> list[str]:
    nodes = structure.nodes
    return [
        f"edge {f'{label!r} ' if label else ''}from {nodes[source]} ({source}) to {nodes[target]} ({target})"
        for source, target, label in structure.edges
    ]


def _differences(before: Sequence[str], now: Sequence[str]) -> list[str]:
    from difflib import SequenceMatcher

    changes = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, now).get_opcodes():
        if tag != "equal":
            changes += [f"removed: {line}" for line in before[start:end]]
            changes += [f"added: {line}" for line in now[new_start:new_end]]
    return changes

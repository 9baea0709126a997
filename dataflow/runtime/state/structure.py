"""The part of a graph that a position depends on, so that a run is resumed only where it fits.

Operator bodies, guards, caps and policies are left out: they may be mended between two calls. A store keeps
the structure, so it holds no wording of messages or diagrams.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dataflow.errors import ResumeError
from dataflow.graph import Graph, Kind, Node, On
from dataflow.graph.actions import Attempt, Cap, Conclude, Detect, Split
from dataflow.graph.statements import Enter, Statement


class Structure(NamedTuple):
    """`nodes` has by id a role, a name and a loop. An edge is its source, its target, its outcome and a case's key.

    The `labels`, and the names of a topology's `vertices`, may differ in a plain resume. An upgrade goes by them.
    """

    nodes: dict[str, tuple[str, str, str | None]]
    edges: list[tuple[str, str, str, str]]
    labels: dict[str, str]
    vertices: dict[str, str]

    def is_like(self, other: Structure) -> bool:
        return self[:2] == other[:2] and not self.reordered(other)

    def reordered(self, other: Structure) -> list[str]:
        """Return the statements that have changed places with namesakes, which their ids cannot show."""
        before = {(node.partition("#")[0], label) for node, label in other.labels.items()}
        return [
            label
            for node, label in self.labels.items()
            if self.nodes[node][0] == "statement"
            and label != other.labels.get(node)
            and (node.partition("#")[0], label) in before
        ]

    def digest(self) -> str:
        from hashlib import sha256

        return sha256(ascii(self[:2]).encode()).hexdigest()[:12]


def structure_of(graph: Graph) -> Structure:
    return Structure(
        {node.id: (*_role_and_name(node), node.loop) for node in graph.nodes.values()},
        [(edge.source, edge.target, edge.on.value, edge.label if edge.on is On.CASE else "") for edge in graph.edges],
        {node.id: node.label for node in graph.nodes.values()},
        dict(graph._vertices),
    )


_DIGESTS: WeakKeyDictionary[Graph, str] = WeakKeyDictionary()


def digest_of(graph: Graph) -> str:
    """Return a short name for a graph's structure."""
    if graph not in _DIGESTS:
        _DIGESTS[graph] = structure_of(graph).digest()
    return _DIGESTS[graph]


def require_same(before: Structure, graph: Graph, run_id: str) -> None:
    """Raise `ResumeError`, with what differs, unless `graph` has the structure that the run began with."""
    now = structure_of(graph)
    if now.is_like(before):
        return
    changes = _differences(_node_lines(before), _node_lines(now)) or _differences(_edge_lines(before), _edge_lines(now))
    changes = changes or [f"moved: {label}" for label in now.reordered(before)]
    if len(changes) > 10:
        changes[10:] = [f"and {len(changes) - 10} more"]
    is_flow = type(graph.nodes[graph.start].action) is Enter
    subject = f"the flow `{graph.name}`" if is_flow else "the pipeline"
    free = "arguments, tests and the bodies of helpers" if is_flow else "operator bodies, guards and caps"
    raise ResumeError(
        f"the structure of {subject} has changed since run {run_id!r} began:\n"
        + "".join(f"  {change}\n" for change in changes)
        + f"Resume with upgrade=True (--upgrade), or with the structure as it was ({free} may differ)."
    )


def _role_and_name(node: Node) -> tuple[str, str]:
    match node.action:
        case Cap(counter=counter):
            return "cap", counter
        case Detect(counter=counter):
            return "stall test", counter
        case Attempt():
            return "step", node.label
        case Statement():
            return "statement", node.id
        case Conclude():
            return "end of step", ""
        case Split(items=items) if items is not None:
            return "map", node.label
    return node.kind.value, node.label if node.kind in (Kind.OPERATOR, Kind.ASK, Kind.FORK) else ""


def _node_lines(structure: Structure) -> list[str]:
    return [
        f"{'cap of' if role == 'cap' else role}{name and f' {name!r}'}{f' in loop {loop!r}' if loop else ''}"
        for role, name, loop in structure.nodes.values()
    ]


def _edge_lines(structure: Structure) -> list[str]:
    nodes = dict(zip(structure.nodes, _node_lines(structure), strict=True))
    return [
        f"edge {'' if on == On.NEXT else f'{key or on!r} '}"
        f"from {nodes[source]} ({source}) to {nodes[target]} ({target})"
        for source, target, on, key in structure.edges
    ]


def _differences(before: Sequence[str], now: Sequence[str]) -> list[str]:
    from difflib import SequenceMatcher

    changes = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, now).get_opcodes():
        if tag != "equal":
            changes += [f"removed: {line}" for line in before[start:end]]
            changes += [f"added: {line}" for line in now[new_start:new_end]]
    return changes

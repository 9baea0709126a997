from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.report import Finding
from dataflow.analysis.rules.rule import rule
from dataflow.analysis.rules.subject import Subject
from dataflow.graph import Edge, Graph, Kind, On, Position, actions
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import walk

_TEXT = """
No run can reach a node of a pipeline or graph.

Nothing leads to it, or the guard before it never chooses it. Often a route was forgotten, or a key is misspelt.

```python
team = Topology().add("writer", writer).add("critic", critic)
team.edge(START, "writer").edge("writer", END).edge("critic", "writer")
```

Lead an edge or a route to it, or remove it. A default case, and a branch that a setting switches off, are not
reported.
"""


@rule("warning", _TEXT)
def unreachable_node(subject: Subject) -> Iterator[Finding]:
    graph = subject.graph
    if graph is None:
        return
    # Walk on from each excusable edge, and report the first operator of each stretch that is left.
    excused = [
        edge.target for edge in graph.edges if edge.source in subject.reached and _is_excused(subject, graph, edge)
    ]
    covered = set(subject.reached)
    _cover(graph, excused, covered)
    for node in graph.nodes.values():
        func = getattr(node.action, "func", actions.placeholder)
        if node.id not in covered and node.kind is Kind.OPERATOR and func is not actions.placeholder:
            _cover(graph, [node.id], covered)
            path, line, column = node.position or Position("", 0)
            help = "lead an edge or a route to it, or remove it"
            yield Finding(
                "unreachable-node",
                "warning",
                path,
                line,
                column,
                f"`{node.label}` can never run",
                help,
                [],
                "no run gets to it",
            )


def _cover(graph: Graph, starts: list[str], covered: set[str]) -> None:
    for node in starts:
        if node not in covered:
            covered.add(node)
            starts += [edge.target for edge in graph.outgoing[node]]


def _is_excused(subject: Subject, graph: Graph, edge: Edge) -> bool:
    """Whether an edge that is never taken is meant to be, or has a finding of its own."""
    if edge.target in subject.reached:
        return False
    node = graph.nodes[edge.source]
    tested = node.loop is not None and node.id in graph.loops[node.loop].tests
    endless = any(loop.name in edge.leaves and loop.outcome.verdict == "infinite" for loop in subject.loops)
    if edge.on is On.DEFAULT or endless or (tested and edge.on is On.TRUE) or isinstance(node.action, actions.Fail):
        return True
    return subject.reads_a_setting(node)


def reads_a_setting(guard: Scope) -> bool:
    """Whether a guard tests anything but its arguments."""
    returned = {id(s.value) for s in guard.statements if isinstance(s, ast.Return) and len(guard.statements) > 1}
    names = (node for node in walk(guard.body) if isinstance(node, ast.Name) and id(node) not in returned)
    return bool(guard.defaults) or any(node.id not in guard.bindings or node.id == guard.receiver for node in names)

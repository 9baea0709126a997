"""A function's graph in a form that can be folded: blocks and links, with exceptions simplified.

The graph spells out how an exception travels: every statement in a `try` has an edge to a chain of
handlers, context managers and `finally` blocks. Here it has a link straight to each handler's body,
and an exception that nobody raises in so many words, and nobody catches, has none.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dataflow.graph import Edge, Graph, Kind, Node, On
from dataflow.render.simplify.reachability import reachable
from dataflow.render.simplify.summaries import Line, Weight, call_lines, statement_lines, variables
from dataflow.render.text import WIDTH, clip
from dataflow.syntax import steps
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import last_name

_JUMPS = {ast.Break: "break", ast.Continue: "continue", ast.Return: "return", ast.Raise: "raise"}
_CATCHES_ALL = ("except", "except Exception", "except BaseException")


class Link(NamedTuple):
    """An edge, or a path through what was folded away. `caught` marks one that any statement may take."""

    target: str
    on: On
    words: tuple[str, ...]
    repeats: str | None
    witnesses: frozenset[str]
    caught: bool = False

    @property
    def goal(self) -> tuple[str, str | None]:
        return self.target, self.repeats

    def then(self, other: Link) -> Link:
        """Return this link continued along another."""
        words = tuple(dict.fromkeys(self.words + other.words))
        on = On.RAISE if self.on is On.NEXT and other.on is On.RAISE else self.on
        return Link(other.target, on, words, other.repeats, self.witnesses & other.witnesses, self.caught)


@dataclass(eq=False)
class Block:
    """Nodes that are drawn as one. It has a `test` while it is a single decision, and else shows its `lines`."""

    nodes: list[Node]
    loop: str | None
    lines: list[Line]
    test: str | None = None
    links: list[Link] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.nodes[0].id

    @property
    def ways(self) -> list[Link]:
        """The links that are taken without an exception."""
        return [link for link in self.links if not link.caught]

    @property
    def weight(self) -> Weight:
        return max((line.weight for line in self.lines), default=Weight.OTHER)


def make_blocks(graph: Graph, witnesses: Sequence[frozenset[str]]) -> dict[str, Block]:
    """Return a block for each node that can be reached, and for the end, in the graph's order."""
    linker = _Linker(graph, witnesses)
    tested = _tested(graph)
    blocks: dict[str, Block] = {}

    def add(name: str) -> Iterator[str]:
        node = graph.nodes[name]
        block = blocks[name] = _block(graph, node, tested[node.loop])
        block.links = list(linker.links(node))
        return (link.target for link in block.links)

    reachable([graph.end, graph.start], add)
    # The end of a `finally` block goes on only for the reasons that still lead into it.
    deferred = {step for block in blocks.values() if isinstance(step := block.nodes[0].action, steps.Defer)}
    for block in blocks.values():
        if isinstance(step := block.nodes[0].action, steps.Resume):
            ways = [e for e in graph.outgoing[block.id] if steps.Defer(step.statement, e.key) in deferred]
            block.links = [link for edge in ways for link in linker.follow(edge, edge.key == "raise")]
            block.test = block.test if len(block.links) > 1 else None
    return {name: blocks[name] for name in graph.nodes if name in blocks}


def _tested(graph: Graph) -> dict[str | None, set[str]]:
    """Return, for each loop, the names that are read by the tests that may end it or a `while` around it."""
    exits = {edge.source for edge in graph.edges if edge.leaves and edge.label != "raises"}
    exits |= {edge.source for edge in graph.edges if edge.target in exits}
    tested: dict[str | None, set[str]] = {name: set() for name in (None, *graph.loops)}
    for name in exits:
        node = graph.nodes[name]
        if isinstance(node.action, steps.Test) and node.loop is not None:
            tested[node.loop] |= variables(node.action.test)
    for loop in graph.loops.values():
        tested[loop.name] |= tested[loop.parent]
    return tested


def _block(graph: Graph, node: Node, tested: set[str]) -> Block:
    assert isinstance(graph.context, Scope)
    block = Block([node], node.loop, [])
    number = node.position.line if node.position else 0
    match node.action:
        case steps.Run(statements):
            block.lines = list(statement_lines(statements, graph.context.module, tested))
        case steps.Test(test):
            block.lines = list(call_lines(test))[:1]
        case steps.Advance(statement):
            block.lines = list(call_lines(statement.iter))[:1]
        case steps.Begin() | steps.Enter() | steps.Subject():
            block.lines = [Line(number, clip(node.label, WIDTH), Weight.OTHER)]
        case steps.Recur(syntax):
            # Its arguments are what a recursion's exits test.
            block.lines = [Line(number, clip(graph.context.module.source(syntax), 2 * WIDTH - 4), Weight.PROGRESS)]
            return block
    if node.kind in (Kind.CONDITION, Kind.SWITCH):
        block.test = node.label
    return block


class _Linker:
    def __init__(self, graph: Graph, witnesses: Sequence[frozenset[str]]) -> None:
        self.graph = graph
        self.witnesses = {id(edge): names for edge, names in zip(graph.edges, witnesses, strict=True)}
        self.resumes = {n.action.statement: n.id for n in graph.nodes.values() if isinstance(n.action, steps.Resume)}

    def links(self, node: Node) -> Iterator[Link]:
        last = node.action.statements[-1] if isinstance(node.action, steps.Run) else None
        for edge in self.graph.outgoing[node.id]:
            if isinstance(last, ast.Raise):
                links = self.follow(edge, True, last_name(last.exc) if last.exc else "")
            elif edge.on is On.RAISE:
                links = self._handlers(self._link(edge)._replace(words=(), caught=True))
            else:
                is_assert = isinstance(node.action, steps.Test) and isinstance(node.action.statement, ast.Assert)
                fails = is_assert and edge.on is On.FALSE
                links = (way._replace(words=way.words + ("raise",) * fails) for way in self.follow(edge, fails))
            for link in links:
                is_jump = type(last) in _JUMPS and not link.caught
                yield link._replace(words=(_JUMPS[type(last)], *link.words)) if last and is_jump else link

    def follow(self, edge: Edge, raised: bool, error: str = "") -> Iterator[Link]:
        return self._handlers(self._link(edge), error) if raised else iter([self._link(edge)])

    def _link(self, edge: Edge) -> Link:
        words = (edge.label,) if edge.label else ()
        return Link(edge.target, edge.on, words, edge.repeats, self.witnesses[id(edge)])

    def _handlers(self, link: Link, error: str = "") -> Iterator[Link]:
        """Yield a link to each place where the exception that travels along `link` may come down."""
        while True:
            node = self.graph.nodes[link.target]
            ways = {edge.key or edge.on: self._link(edge)._replace(words=()) for edge in self.graph.outgoing[node.id]}
            if isinstance(node.action, steps.Catch):
                yield link.then(ways[On.TRUE]._replace(words=(clip(node.label, 56),)))
                if On.FALSE not in ways or node.label in (*_CATCHES_ALL, f"except {error}"):
                    return
                link = link.then(ways[On.FALSE])
            elif isinstance(node.action, steps.Leave):
                is_suppress = last_name(node.action.item.context_expr) == "suppress"
                if is_suppress or link.witnesses & ways[On.TRUE].witnesses:
                    yield link.then(ways[On.TRUE]._replace(words=("suppressed",)))
                link = link.then(ways[On.FALSE])
            elif isinstance(node.action, steps.Defer) and link.caught:
                onward = [e for e in self.graph.outgoing[self.resumes[node.action.statement]] if e.key == "raise"]
                link = link.then(self._link(onward[0])._replace(words=()))
            else:
                if not link.caught:
                    yield link
                return

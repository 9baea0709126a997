"""What the lowerings of all graphs share: blocks in the order of regions, loops with their counters, and calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator

from dataflow.analysis.ir import Block, Instruction, Op, Storage, Variable
from dataflow.analysis.ir import Loop as Cycle
from dataflow.analysis.ir.builder import Builder
from dataflow.graph import Edge, Graph, Loop, Node
from dataflow.graph.regions import regions_of
from dataflow.syntax.known import Function, Known, Method, Partial


def call_described(b: Builder, known: Known, *args: Instruction, **given: Instruction) -> Instruction:
    """Call what is described, and wait for its result."""
    keywords: dict[str, Known] = {}
    while isinstance(known, Method | Partial):
        first = (known.owner,) if isinstance(known, Method) else known.args
        keywords = {**getattr(known, "keywords", {}), **keywords}
        known, args = known.func, (*map(b.const, first), *args)
    if isinstance(known, Function) and known.wrappers:
        callee = b.const(Function(known.scope, known.captured, known.live))
        for wrapper in known.wrappers:
            callee = b.call(b.const(wrapper), callee)
    else:
        callee = b.const(known)
    given |= {name: b.const(value) for name, value in keywords.items()}
    call = b.emit(Op.CALL, (callee, *args, *given.values()), ("",) * len(args) + tuple(given))
    return b.emit(Op.SUSPEND, (call,), "await")


class GraphLowering(ABC):
    """`prefix` goes before the names of its loops, and keeps a subgraph's apart from its parent's."""

    def __init__(self, graph: Graph, builder: Builder, prefix: str = "") -> None:
        self.graph, self.b, self.prefix = graph, builder, prefix
        self.regions = regions_of(graph)
        self._variables: dict[tuple[str, str], Variable] = {}
        self._blocks: dict[str | Loop, Block] = {}
        self._cycles: dict[str, Cycle] = {}

    @abstractmethod
    def node(self, node: Node) -> None:
        """Start a node's block, and end it by taking its edges."""

    def walk(self) -> None:
        b = self.b
        b.jump(self.block(self.graph.start))
        stack: list[Iterator[str | Loop]] = [iter(self.regions.order[None])]
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
                if stack and b.loop is not None:
                    b.close_loop(b.loop)
            elif isinstance(item, Loop):
                self.open(item)
                stack.append(iter(self.regions.order[item.name]))
            else:
                self.node(self.graph.nodes[item])

    def block(self, item: str | Loop) -> Block:
        return self._blocks.get(item) or self._blocks.setdefault(item, self.b.new_block())

    def entrance(self, loop: Loop) -> Block:
        """Return the block by which a loop is entered from outside."""
        return self.block(loop)

    def variable(self, kind: str, name: str) -> Variable:
        label = "i" if kind == "counter" else f"{kind}%"
        return self._variables.setdefault((kind, name), Variable(label, Storage.LOCAL, self.b.code))

    def open(self, loop: Loop) -> None:
        """A loop that has side entries gets a header of its own, which goes on to the one that was asked for."""
        b, entries = self.b, self.regions.entries[loop.name]
        b.node = loop
        cycle = self._cycles[loop.name] = b.open_loop(self.prefix + loop.name, loop.origin, self.block(loop))
        cycle.counter = self.variable("counter", loop.name)
        for index, node in enumerate(entries[1:], 1):
            cycle.side_entry = self.variable("entry", loop.name)
            aside = b.prim("truth", b.prim("eq", b.load(cycle.side_entry), b.const(index)))
            b.require(b.prim("not", aside), self._towards(node, loop.name))
        if not loop.tests:
            b.emit(Op.TICK, (), cycle)
        b.jump(self._towards(loop.header, loop.name))

    def _towards(self, node: str, region: str | None) -> Block:
        """Return a node's block, or the header of the outermost loop within a region that holds it."""
        loops = list(self.graph.enclosing(self.graph.nodes[node].loop))
        inner = loops[: loops.index(region)] if region else loops
        return self.entrance(self.graph.loops[inner[-1]]) if inner else self.block(node)

    def take(self, edge: Edge) -> None:
        b, graph = self.b, self.graph
        loop = graph.loops.get(graph.nodes[edge.source].loop or "")
        if (
            loop
            and edge.source in loop.tests
            and loop.name not in edge.leaves
            and (edge.back or edge.target not in loop.tests)
        ):
            b.emit(Op.TICK, (), self._cycles[loop.name])
        entered = None
        for name, change in edge.counters.items():
            counter = self.variable("counter", name)
            b.store(counter, b.const(0) if change == "reset" else b.prim("add", b.load(counter), b.const(1)))
            if name in graph.loops:
                entered = entered or graph.loops[name]
                if len(entries := self.regions.entries[name]) > 1:
                    b.store(
                        self.variable("entry", name), b.const(entries.index(edge.target) if change == "reset" else 0)
                    )
        if edge.repeats:
            b.jump(self.block(graph.loops[edge.repeats]))
        else:
            b.jump(self.entrance(entered) if entered else self.block(edge.target))

    def choose(self, condition: Instruction, edge: Edge) -> None:
        """Take an edge if a bool is true, and else go on."""
        self.b.require(condition, otherwise := self.b.new_block())
        self.take(edge)
        self.b.start(otherwise)

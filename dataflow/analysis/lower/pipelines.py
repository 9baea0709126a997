"""Lower a pipeline's graph. Its token's value is the variable `x`, and each counter is a variable too.

Branches that run side by side are not interleaved. Each is lowered by itself, for its own loops, and leads nowhere;
what follows the join goes on from the fork. A call of a function that calls all their parts stands for their effects.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.ir.ops import Body, Parameter
from dataflow.analysis.lower.graphs import GraphLowering, call_described
from dataflow.graph import Edge, Graph, Kind, Node, On, actions
from dataflow.graph.regions import between
from dataflow.syntax.known import Constant, External, Known

# The names of those functions: for branches that get deep copies, and for any others.
COPIES, SHARERS = "<branches with copies>", "<other parts>"
Describe = Callable[[Any], Known]


def lower_graph(graph: Graph, describe: Describe) -> Code:
    """`describe` says what is known of a callable or a setting that a node holds."""
    code = Code(graph.name, "graph", graph.nodes[graph.start], None, None)
    code.lower = lambda code: _Lowering(graph, describe, code).run()
    return code


def callables(graph: Graph) -> Iterator[object]:
    """Yield everything that a graph's nodes may call."""
    for node in graph.nodes.values():
        yield from callables_of(node)


def callables_of(node: Node) -> Iterator[object]:
    for name in ("func", "input", "output", "items", "copy", "question", "apply"):
        if (func := getattr(node.action, name, None)) is not None:
            yield func


class _Lowering(GraphLowering):
    def __init__(self, graph: Graph, describe: Describe, code: Code) -> None:
        super().__init__(graph, Builder(code))
        self.describe = describe
        self.x = code.variables["x"] = Variable("x", Storage.LOCAL, code)
        self._closers = {opener: n.id for n in graph.nodes.values() if (opener := getattr(n.action, "opener", None))}
        self._siblings: dict[str, list[Callable[[], None]]] = {}

    def run(self) -> Body:
        b = self.b
        b.body.parameters.append(b.emit(Op.PARAM, (), Parameter("x", "either")))
        b.store(self.x, b.body.parameters[0])
        self.walk()
        return b.finish()

    def take(self, edge: Edge) -> None:
        b, graph = self.b, self.graph
        closer = graph.nodes[edge.target].action
        if isinstance(closer, actions.Merge) and edge.source != closer.opener:
            value = b.load(self.x)
            b.end(Op.RETURN, (value,))
            value.block.end.data = edge.leaves  # The loops that the branch's end is an exit of.
            return
        super().take(edge)

    def node(self, node: Node) -> None:
        b, edges = self.b, self.graph.outgoing[node.id]
        b.node = node
        b.start(self.block(node.id))
        for interleave in self._siblings.get(node.id, ()):
            interleave()
        action = node.action
        if isinstance(action, actions.Split):
            self.fork(node, action)
        elif isinstance(action, actions.Detect):
            self.detect(action, edges)
        elif node.kind is Kind.SWITCH and isinstance(action, actions.Call):
            self.switch(self.invoke(action.func, action.counter), edges)
        elif node.kind in (Kind.CONDITION, Kind.BREAK) and isinstance(action, actions.Call | actions.Cap):
            holds = self.cap(action) if isinstance(action, actions.Cap) else self.invoke(action.func, action.counter)
            taken, other = (next(edge for edge in edges if edge.on is on) for on in (On.TRUE, On.FALSE))
            self.choose(b.prim("truth", holds), taken)
            self.take(other)
        elif isinstance(action, actions.Fail):
            b.end(Op.RAISE, (b.const(action.error),))
        else:
            b.store(self.x, self.operator(node))
            for edge in edges[:-1]:
                self.choose(b.prim("truth", b.emit(Op.CHOOSE, (), "edge")), edge)
            self.take(edges[-1]) if edges else b.end(Op.RETURN, (b.load(self.x),))

    def invoke(self, func: Any, counter: str | None = None, *more: Instruction) -> Instruction:
        b = self.b
        if func is actions.placeholder:
            return b.load(self.x)
        first = [b.load(self.variable("counter", counter))] if counter else []
        return call_described(b, self.describe(func), *first, b.load(self.x), *more)

    def operator(self, node: Node) -> Instruction:
        b = self.b
        match node.action:
            case actions.Call(func, counter):
                return self.invoke(func, counter)
            case actions.Attempt(given, retries):
                b.store(self.variable("kept", node.id), b.load(self.x))
                value = b.load(self.x) if given is None else self.invoke(given)
                if self.describe(retries) != Constant(0):
                    # Earlier attempts may have got any distance before they failed.
                    self.may_have_run(self._within(node), SHARERS, b.load(self.x), value)
                return value
            case actions.Conclude(opener, output) if output is not None:
                return call_described(b, self.describe(output), b.load(self.variable("kept", opener)), b.load(self.x))
            case actions.Merge(opener, func):
                results = b.load(self.variable("results", opener))
                return results if func is None else self.invoke(func, None, results)
            case actions.Question(question, apply):
                if callable(question) or (isinstance(question, Known) and not isinstance(question, Constant)):
                    self.invoke(question)
                answer = b.emit(Op.CHOOSE, (), node.label)
                return answer if apply is None else self.invoke(apply, None, answer)
            case None | actions.Conclude():
                return b.load(self.x)
        return b.emit(Op.HAVOC, (b.load(self.x),), node.label)

    def cap(self, action: actions.Cap) -> Instruction:
        b, loop = self.b, self.graph.loops.get(action.counter)
        limit, counter = b.const(self.describe(action.limit)), self.variable("counter", action.counter)
        # Only a while loop, which has a condition too, takes None for no cap.
        if loop is None or not any(isinstance(self.graph.nodes[test].action, actions.Call) for test in loop.tests):
            return b.prim("lt", b.load(counter), limit)
        holds, after = b.temporary(), b.new_block()
        b.store(holds, b.const(True))
        b.require(b.prim("not", b.prim("is", limit, b.const(None))), after)
        b.store(holds, b.prim("lt", b.load(counter), limit))
        b.start(after)
        return b.load(holds)

    def detect(self, action: actions.Detect, edges: tuple[Edge, ...]) -> None:
        """Keys may repeat at any pass or at none, so a stall is a way out that nothing can count on."""
        b, passed = self.b, self.b.new_block()
        counter = b.load(self.variable("counter", action.counter))
        b.require(b.prim("truth", b.prim("gt", counter, b.const(action.start))), passed)
        if action.func is not None:
            self.invoke(action.func)
        for edge in edges:
            if edge.on is On.CASE:
                self.choose(b.prim("truth", b.emit(Op.CHOOSE, (), "stall")), edge)
        b.start(passed)
        self.take(next(edge for edge in edges if edge.on is On.DEFAULT))

    def switch(self, result: Instruction, edges: tuple[Edge, ...]) -> None:
        b = self.b
        for edge in edges:
            if edge.on is On.CASE:
                self.choose(b.prim("truth", b.prim("eq", result, b.const(self.describe(edge.key)))), edge)
        default = next((edge for edge in edges if edge.on is On.DEFAULT), None)
        self.take(default) if default else b.end(Op.RAISE, (b.const(KeyError),))

    def fork(self, node: Node, action: actions.Split) -> None:
        b, graph, join = self.b, self.graph, self._closers[node.id]
        is_copied = action.copy in (copy.deepcopy, External("copy.deepcopy"))
        given = b.load(self.x)
        if action.items is not None:
            given = b.emit(Op.LOAD, (self.invoke(action.items), b.emit(Op.CHOOSE, (), "index")), ITEM)
        shared = self.variable("shared", node.id)
        b.store(shared, b.emit(Op.CHOOSE, (), node.label) if is_copied else given)
        name, everywhere = COPIES if is_copied else SHARERS, list(between(graph, node.id, join))
        result = self.may_have_run([node.id, *everywhere], name, b.load(shared))
        results = b.emit(Op.CHOOSE, (), node.label)
        if not is_copied:
            b.emit(Op.STORE, (results, b.emit(Op.CHOOSE, (), "index"), result), ITEM)
        b.store(self.variable("results", node.id), results)
        for edge in graph.outgoing[node.id]:
            branch = {edge.target, *between(graph, edge.target, join)}
            if any(graph.nodes[inside].loop != node.loop for inside in branch):
                others = [inside for inside in everywhere if action.items is not None or inside not in branch]
                helper = self._helper(others, name)
                for inside in branch:
                    self._siblings.setdefault(inside, []).append(partial(self._interleave, helper, shared))
            b.require(b.prim("truth", b.emit(Op.CHOOSE, (), "branch")), otherwise := b.new_block())
            b.store(self.x, b.load(shared) if is_copied or action.copy is None else self._copied(action.copy, shared))
            self.take(edge)
            b.start(otherwise)
        b.jump(self.block(join))

    def _copied(self, func: Any, shared: Variable) -> Instruction:
        return call_described(self.b, self.describe(func), self.b.load(shared))

    def _interleave(self, helper: Instruction, shared: Variable) -> None:
        self.b.call(helper, self.b.load(shared), self.b.load(shared))

    def _within(self, opener: Node) -> list[str]:
        closer = self._closers[opener.id]
        return [opener.id, *between(self.graph, opener.id, closer), closer]

    def may_have_run(self, nodes: Iterable[str], name: str, *values: Instruction) -> Instruction:
        return self.b.call(self._helper(nodes, name), values[0], values[-1])

    def _helper(self, nodes: Iterable[str], name: str) -> Instruction:
        """Return a function that calls each part of some nodes on anything that it or they have given."""
        parts = [(self.graph.nodes[node], func) for node in nodes for func in callables_of(self.graph.nodes[node])]
        code = Code(name, "graph", self.b.node, None, self.b.code)

        def lower(code: Code) -> Body:
            b = Builder(code)
            pool = b.temporary()
            for parameter in ("first", "second"):
                b.body.parameters.append(b.emit(Op.PARAM, (), Parameter(parameter, "only")))
                b.store(pool, b.body.parameters[-1])
            for b.node, func in parts:
                known = self.describe(func)
                if (
                    func is not actions.placeholder
                    and known != External("copy.deepcopy")
                    and not isinstance(known, Constant)
                ):
                    b.store(pool, call_described(b, known, *[b.load(pool)] * (2 if _takes_two(b.node, func) else 1)))
            b.end(Op.RETURN, (b.load(pool),))
            return b.finish()

        code.lower = lower
        code.made_by = self.b.emit(Op.CLOSURE, (), code)
        self.b.body.children.append(code)
        return code.made_by


def _takes_two(node: Node, func: object) -> bool:
    action = node.action
    is_second = func is getattr(action, "output", None) or func is getattr(action, "apply", None)
    return (
        is_second or isinstance(action, actions.Merge) or (type(action) is actions.Call and action.counter is not None)
    )

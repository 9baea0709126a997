"""Link a graph for one run, so that its nodes and edges are joined by reference and not by id."""

from __future__ import annotations

from functools import partial
from inspect import CO_COROUTINE, iscoroutinefunction
from types import FunctionType
from typing import Any

from dataflow.errors import AsyncError, GraphError, PipelineValueError, RunError
from dataflow.graph import Edge, Graph, Kind, Node, On
from dataflow.graph.actions import Attempt, Call, Cap, Conclude, Detect, Fail, Merge, Question, Split, placeholder
from dataflow.graph.callees import is_flow
from dataflow.graph.statements import Enter, Statement

# What a node does. The traversal tests these in order, so the commonest come first.
OPERATE, DECIDE, COMPARE, SELECT, BEGIN, FINISH, STATEMENT, INVOKE, CONSTRUCT = range(9)

_CALLS = {Kind.OPERATOR: OPERATE, Kind.CONDITION: DECIDE, Kind.BREAK: DECIDE, Kind.SWITCH: SELECT}
_CONSTRUCTS = (Attempt, Conclude, Split, Merge, Question, Detect, Fail)


class LinkedEdge:
    """An edge, and how often this run took it. `steps` is its counter, if all it does is to step one."""

    __slots__ = ("changes", "edge", "index", "is_raising", "steps", "taken", "target")

    def __init__(self, index: int, edge: Edge, target: LinkedNode) -> None:
        self.index = index
        self.edge = edge
        self.target = target
        self.taken = 0
        self.is_raising = edge.on is On.RAISE
        self.changes = bool(edge.counters or edge.leaves)
        self.steps = edge.repeats if len(edge.counters) == 1 and not edge.leaves else None


class LinkedNode:
    """A node, and the seconds that this run spent in it.

    `next` is the only edge, the one for true, or a switch's default; `other` is the one for false, and `raises` leads
    to a flow's handlers. `id` is the node's, made unique in the run. A node `is_step` if a budget counts it.
    """

    __slots__ = (
        "action",
        "cases",
        "counter",
        "edges",
        "func",
        "id",
        "is_step",
        "join",
        "next",
        "node",
        "op",
        "other",
        "program",
        "raises",
        "seconds",
    )

    func: Any
    counter: Any
    next: LinkedEdge
    other: LinkedEdge
    edges: list[LinkedEdge]
    cases: dict[Any, LinkedEdge]
    join: LinkedNode

    def __init__(self, node: Node, program: Program) -> None:
        self.node = node
        self.program = program
        self.id = program.node_prefix + node.id
        self.seconds = 0.0
        self.raises: LinkedEdge | None = None
        self.action: Any = node.action
        action = node.action
        if type(action) is Call:
            self.op = _CALLS[node.kind]
            self.func, self.counter = action
            if self.op == SELECT:
                self.cases = {}
            elif self.op == OPERATE and is_flow(self.func):
                self.op = INVOKE
        elif type(action) is Statement:
            self.op = STATEMENT
            self.cases = {}
        elif type(action) is Cap:
            self.op = COMPARE
            self.counter = action.counter
        elif node.kind is Kind.START:
            self.op = BEGIN
        elif node.kind is Kind.END:
            self.op = FINISH
        elif isinstance(action, _CONSTRUCTS):
            self.op = CONSTRUCT
            self.edges, self.cases = [], {}
        else:
            raise GraphError(f"{describe(node)} has an action that cannot be run: {action!r}")
        self.is_step = self.op == OPERATE or (type(action) is Statement and action.is_step)


class Program:
    """The linked nodes and edges of one graph. It is `plain` if it has only operators and guards.

    The prefixes set the nodes and loops of a pipeline that a flow calls apart from those of other graphs in the run.
    """

    def __init__(self, graph: Graph, node_prefix: str = "", loop_prefix: str = "") -> None:
        if graph.context is not None:
            raise RunError(
                f"the graph {graph.name!r} was read from a file, so it can be drawn and checked but not run. "
                "Import the pipeline and run that."
            )
        self.graph = graph
        self.node_prefix, self.loop_prefix = node_prefix, loop_prefix
        self.nodes = nodes = {node.id: LinkedNode(node, self) for node in graph.nodes.values()}
        self.edges: list[LinkedEdge] = []
        for index, edge in enumerate(graph.edges):
            linked_edge, source = LinkedEdge(index, edge, nodes[edge.target]), nodes[edge.source]
            self.edges.append(linked_edge)
            if edge.on is On.FALSE:
                source.other = linked_edge
            elif edge.on is On.CASE:
                source.cases[edge.key] = linked_edge
            elif edge.on is On.RAISE:
                source.raises = None if edge.target == graph.end else linked_edge
            else:
                source.next = linked_edge
                if source.op == CONSTRUCT:
                    source.edges.append(linked_edge)
        constructs = [linked_node for linked_node in nodes.values() if linked_node.op == CONSTRUCT]
        self.plain = all(linked_node.op < STATEMENT for linked_node in nodes.values())
        for linked_node in constructs:
            if isinstance(linked_node.action, Merge):
                nodes[linked_node.action.opener].join = linked_node
            elif (
                isinstance(linked_node.action, Conclude) and nodes[linked_node.action.opener].action.timeout is not None
            ):
                self._refuse_sync_work(nodes[linked_node.action.opener].node, linked_node.node)

    def functions(self) -> list[tuple[Node, Any]]:
        """Return every function of the user's that the graph can call, with its node."""
        found = []
        for linked_node in self.nodes.values():
            if linked_node.op == CONSTRUCT:
                fields = (part for part in linked_node.action if callable(part) and not _is_exception(part))
                found += [(linked_node.node, func) for func in fields]
            elif type(linked_node.action) in (Call, Enter):
                found.append((linked_node.node, linked_node.action.func))
        return found

    def looks_async(self) -> bool:
        return any(is_async(func) for _, func in self.functions())

    def refuse_async(self) -> None:
        """Raise if anything in the graph can be seen to be async."""
        for node, func in self.functions():
            if is_async(func):
                raise async_error(node, "is async")

    def _refuse_sync_work(self, opener: Node, closer: Node) -> None:
        inside, seen = [opener.id], {opener.id, closer.id}
        for node in inside:
            linked_node = self.nodes[node]
            if linked_node.op in (OPERATE, INVOKE) and not can_time_out(linked_node.func):
                raise timeout_error(f"Step {opener.label!r} ({opener.position})", linked_node.node.label)
            fresh = {edge.target for edge in self.graph.outgoing[node]} - seen
            seen |= fresh
            inside += sorted(fresh)


def statement_at(at: LinkedNode) -> Statement | None:
    """Return the statement that a flow's token comes to next, unless the flow has none."""
    action = at.next.target.action if type(at.action) is Enter else at.action
    return action if type(action) is Statement else None


def describe(node: Node) -> str:
    """Name a node for a message."""
    if type(node.action) is Enter:
        return f"the flow {node.action.routine.name!r} ({node.position})"
    if type(node.action) is Statement:
        return f"the statement {node.label!r} ({node.position})"
    return f"{node.kind} node {node.label!r}" + (f" ({node.position})" if node.position else "")


def is_async(func: Any) -> bool:
    """Return whether calling `func` can be seen to give a coroutine."""
    if type(func) is FunctionType and not func.__dict__:
        return bool(func.__code__.co_flags & CO_COROUTINE)
    while isinstance(func, partial):
        func = func.func
    return iscoroutinefunction(func) or iscoroutinefunction(type(func).__call__)


def can_time_out(operator: Any) -> bool:
    """Return whether a timeout can be kept with `operator` at work."""
    return operator is placeholder or is_async(operator)


def async_error(node: Node, fault: str) -> AsyncError:
    return AsyncError(
        f"{describe(node)} {fault}, and this run is sync. Use `await dataflow.arun(p, x)`, or astream or aresume."
    )


def timeout_error(step: str, operator: str) -> PipelineValueError:
    return PipelineValueError(
        f"{step} has a timeout, but its operator {operator!r} is sync, and sync work cannot be stopped. "
        "Write the operator with `async def`, or set the timeout on the client that it calls."
    )


def _is_exception(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)

"""Lower shapes to a graph.

Each shape has one like-named function here (a wiring's is in `wiring.py`). They are generators, which
yield a body and are sent the fragment that it became, so nesting costs no Python stack.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

from dataflow.errors import PipelineValueError
from dataflow.graph.actions import Call, Conclude, Merge
from dataflow.graph.builder import MAX_DEPTH, DanglingEdge, Fragment, GraphBuilder
from dataflow.graph.fragments import Lowering, Place, cap_test, case_edge, stall_test
from dataflow.graph.model import Graph, Kind, On
from dataflow.graph.shapes import Branch, Chain, ForkJoin, Leaf, Policy, Repeat, Select, Shape, Wiring
from dataflow.graph.wiring import lower_wiring


def lower(root: Any, describe: Callable[[Any], Shape], name: str, context: object = None) -> Graph:
    """Return the graph of `root`, which `describe` unfolds into shapes one body at a time."""
    shape = describe(root)
    builder = GraphBuilder(name, shape.position)
    place = Place("", shape.position)
    stack: list[tuple[Any, Lowering, Place, int]] = []
    open_bodies: set[int] = set()
    body, depth = root, 0
    while True:
        fragment: Fragment | None = None
        if isinstance(shape, Leaf):
            node = builder.add(shape.kind, shape.label, shape.action, shape.position or place.position)
            fragment = Fragment(node, [DanglingEdge(node)])
        else:
            # A bare list of operators has no position, and is no level of nesting to its author.
            depth += shape.position is not None
            place = place.inside(shape.name, shape.position)
            _refuse_endless(shape, place, id(body) in open_bodies, depth)
            open_bodies.add(id(body))
            stack.append((body, _LOWERINGS[type(shape)](builder, shape, place), place, depth))
        while stack:
            parent, lowering, place, depth = stack[-1]
            try:
                body = next(lowering) if fragment is None else lowering.send(fragment)
                break
            except StopIteration as done:
                fragment = done.value
                open_bodies.remove(id(parent))
                stack.pop()
        else:
            assert fragment is not None
            return builder.finish(builder.enter([DanglingEdge(builder.start)], fragment), context)
        shape = describe(body)


def _refuse_endless(shape: Shape, place: Place, repeated: bool, depth: int) -> None:
    if not repeated and depth <= MAX_DEPTH:
        return
    name = getattr(shape, "name", None)
    subject = f"the pipeline {f'{name!r} ' if name else ''}made at {place.position}"
    if repeated:
        raise PipelineValueError(
            f"{subject} contains itself. To go round again, use a loop pipeline or a cycle in a Topology."
        )
    raise PipelineValueError(
        f"{subject} is nested more than {MAX_DEPTH} deep, which is the limit. "
        "Put steps side by side in one list, or wire them in a Topology."
    )


def _chain(builder: GraphBuilder, shape: Chain, place: Place) -> Lowering:
    bodies = iter(shape.bodies)
    first = yield next(bodies)
    exits = first.exits
    for body in bodies:
        exits = builder.enter(exits, (yield body))
    return Fragment(first.entry, exits, first.resets)


def _branch(builder: GraphBuilder, shape: Branch, place: Place) -> Lowering:
    node = builder.add(Kind.CONDITION, shape.guard.label, Call(shape.guard.func), place.position)
    then = builder.enter([DanglingEdge(node, On.TRUE, label="true")], (yield shape.then))
    otherwise = builder.enter([DanglingEdge(node, On.FALSE, label="false")], (yield shape.otherwise))
    return Fragment(node, then + otherwise)


def _select(builder: GraphBuilder, shape: Select, place: Place) -> Lowering:
    node = builder.add(Kind.SWITCH, shape.guard.label, Call(shape.guard.func), place.position)
    exits = []
    for key, body in shape.cases.items():
        exits += builder.enter([case_edge(node, key)], (yield body))
    exits += builder.enter([DanglingEdge(node, On.DEFAULT, label="default")], (yield shape.default))
    return Fragment(node, exits)


def _repeat(builder: GraphBuilder, shape: Repeat, place: Place) -> Lowering:
    path = place.path if shape.name else place.child("while" if shape.condition else "for")
    loop = builder.open_loop(path, place.position, "pipeline")
    tests: list[str] = []
    onward: list[DanglingEdge] = []
    capped: list[DanglingEdge] = []
    exits: list[DanglingEdge] = []

    def ask_condition(edges: list[DanglingEdge]) -> list[DanglingEdge]:
        if shape.condition is None:
            return edges
        node = builder.add(Kind.CONDITION, shape.condition.label, Call(shape.condition.func, loop), place.position)
        builder.connect(edges, node)
        tests.append(node)
        exits.append(DanglingEdge(node, On.FALSE, label="false"))
        return [DanglingEdge(node, On.TRUE, label="true")]

    if shape.cap is not None:
        passed, refused = cap_test(builder, loop, shape.cap, place.position)
        tests.append(passed.source)
        onward, capped = [passed], [refused]
    onward = ask_condition(onward)
    if shape.stall is not None:
        before = len(builder.nodes)
        test = yield from stall_test(builder, onward, shape.stall, loop, 0, place.position)
        tests.append(test.passed.source)
        exits.append(test.stalled)
        if test.recovered and shape.condition is not None:
            # `then` may change `x`, so the condition is asked again, and the pass has not begun until it holds.
            tests += islice(builder.nodes, before + 1, None)
            onward = [test.passed, *ask_condition(test.recovered)]
        else:
            onward = [test.passed, *test.recovered]
    onward = builder.enter(onward, (yield shape.body))
    if shape.stop is not None:
        node = builder.add(Kind.BREAK, shape.stop.label, Call(shape.stop.func), place.position)
        builder.connect(onward, node)
        onward = [DanglingEdge(node, On.FALSE, label="false")]
        exits.append(DanglingEdge(node, On.TRUE, label="true", exit="break"))
    builder.connect(onward, tests[0], repeats=loop)
    builder.close_loop(loop, tests[0], tests)
    if capped and shape.on_cap is not None:
        capped = builder.enter(capped, (yield shape.on_cap))
    return Fragment(tests[0], capped + exits)


def _policy(builder: GraphBuilder, shape: Policy, place: Place) -> Lowering:
    label = shape.name or "step"
    opener = builder.add(Kind.OPERATOR, label, shape.attempt, place.position)
    exits = builder.enter([DanglingEdge(opener)], (yield shape.body))
    closer = builder.add(Kind.OPERATOR, f"end of {label}", Conclude(opener, shape.output), place.position)
    builder.connect(exits, closer)
    return Fragment(opener, [DanglingEdge(closer)])


def _fork_join(builder: GraphBuilder, shape: ForkJoin, place: Place) -> Lowering:
    mapped = shape.split.items is not None
    fork = builder.add(Kind.FORK, shape.name or ("map" if mapped else "parallel"), shape.split, place.position)
    exits = []
    for body in shape.bodies:
        exits += builder.enter([DanglingEdge(fork, label="each item" if mapped else "")], (yield body))
    join = builder.add(Kind.JOIN, "join", Merge(fork, shape.merge), place.position)
    builder.connect(exits, join)
    return Fragment(fork, [DanglingEdge(join)])


_LOWERINGS: dict[type, Callable[[GraphBuilder, Any, Place], Lowering]] = {
    Chain: _chain,
    Branch: _branch,
    Select: _select,
    Repeat: _repeat,
    Policy: _policy,
    ForkJoin: _fork_join,
    Wiring: lower_wiring,
}

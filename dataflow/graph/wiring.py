"""Lower a wiring: named bodies joined by edges, routes and limits, with the loops that they form."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dataflow.graph.actions import Call, placeholder
from dataflow.graph.builder import DanglingEdge, Fragment, GraphBuilder
from dataflow.graph.cycles import WiredLoops
from dataflow.graph.fragments import Lowering, Place, cap_test, case_edge, stall_test
from dataflow.graph.model import Kind, On, Position
from dataflow.graph.shapes import Goto, Route, Target, Terminal, Wiring


class _Stop(NamedTuple):
    """A vertex of the wiring. A limit's gate is one of its own, as a cycle may hold it and not its body."""

    name: Target
    gate: bool = False


_START, _END = _Stop(Terminal.START), _Stop(Terminal.END)


def lower_wiring(builder: GraphBuilder, shape: Wiring, place: Place) -> Lowering:
    links = list(_links(shape))
    stops = [_START, *(stop for name in shape.bodies for stop in _stops(shape, name)), _END]
    outside, vertex = builder.loop, builder.vertex
    loops = WiredLoops(builder, stops, links, lambda header: place.child(str(header.name)), place.position, "pipeline")

    fragments: dict[_Stop, Fragment] = {}
    pending: list[tuple[_Stop, list[DanglingEdge], _Stop]] = []
    limits: list[str] = []
    tests: dict[_Stop, list[str]] = {}
    first = shape.ways[Terminal.START]
    entry = _START
    if isinstance(first, Route):
        fragments[_START] = _leave(builder, shape, _START, None, pending)
    elif first.target is Terminal.END:
        node = builder.add(Kind.OPERATOR, "placeholder", Call(placeholder), place.position)
        fragments[_START] = _leave(builder, shape, _START, Fragment(node, [DanglingEdge(node)]), pending)
    else:
        entry = _arrival(shape, first.target)
    for name, body in shape.bodies.items():
        stop, builder.vertex = _Stop(name), name
        if (limit := shape.limits.get(name)) is not None:
            gate = _Stop(name, gate=True)
            builder.loop = loops.home(gate)
            counter = builder.unique(f"{place.child(name)}.limit")
            limits.append(counter)
            passed, refused = cap_test(builder, counter, limit.cap, limit.position, f"runs of {name}")
            fragments[gate] = Fragment(passed.source, [])
            tests[gate] = [passed.source]
            onward, diverted = [passed._replace(steps=(counter,))], [refused]
            if limit.stall is not None:
                # An arrival is counted before this test, so the limit bounds the test and its `then` too.
                test = yield from stall_test(builder, onward, limit.stall, counter, 1, limit.position)
                tests[gate].append(test.passed.source)
                onward, diverted = [test.passed, *test.recovered], [refused, test.stalled]
            pending.append((gate, onward, stop))
            pending.append((gate, diverted, _arrival(shape, limit.then)))
        builder.loop = loops.home(stop)
        fragments[stop] = _leave(builder, shape, stop, (yield body), pending)

    exits: list[DanglingEdge] = []
    for source, edges, target in pending:
        if target == _END:
            exits += edges
        else:
            builder.enter(edges, fragments[target], loops.repeated_by(source, target))
    for header, loop in loops.names.items():
        builder.close_loop(loop, fragments[header].entry, tests.get(header, ()))
    builder.loop, builder.vertex = outside, vertex
    return Fragment(fragments[entry].entry, exits, (*limits, *fragments[entry].resets))


def _stops(shape: Wiring, name: str) -> list[_Stop]:
    return [_Stop(name, gate=True), _Stop(name)] if name in shape.limits else [_Stop(name)]


def _arrival(shape: Wiring, target: Target) -> _Stop:
    return _Stop(target, gate=target in shape.limits)


def _links(shape: Wiring) -> Iterator[tuple[_Stop, _Stop, Position | None]]:
    """Yield every edge between stops, with the statement that made it."""
    for name, way in shape.ways.items():
        targets = [way.target] if isinstance(way, Goto) else [*way.targets.values(), way.default]
        for target in targets:
            if target is not None:
                yield _Stop(name), _arrival(shape, target), way.position
    for name, limit in shape.limits.items():
        yield _Stop(name, gate=True), _Stop(name), limit.position
        yield _Stop(name, gate=True), _arrival(shape, limit.then), limit.position


def _leave(
    builder: GraphBuilder,
    shape: Wiring,
    stop: _Stop,
    body: Fragment | None,
    pending: list[tuple[_Stop, list[DanglingEdge], _Stop]],
) -> Fragment:
    """Note in `pending` the edges out of a stop, and return the fragment that it begins with."""
    way = shape.ways[stop.name]
    if isinstance(way, Goto):
        assert body is not None
        pending.append((stop, body.exits, _arrival(shape, way.target)))
        return body
    node = builder.add(Kind.SWITCH, way.guard.label, Call(way.guard.func), way.position)
    for key, target in way.targets.items():
        pending.append((stop, [case_edge(node, key)], _arrival(shape, target)))
    if way.default is not None:
        pending.append((stop, [DanglingEdge(node, On.DEFAULT, label="default")], _arrival(shape, way.default)))
    if body is None:
        return Fragment(node, [])
    builder.connect(body.exits, node)
    return body

"""Merge what several paths give into one value or one condition, by the branches that choose among them.

This is gated single assignment (Ballance, Maccabe and Ottenstein, 1990). A branch whose two sides give the same is
never looked at, which is what slices the loop. An inner loop is seen in its last pass, so its back edges are not taken.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.encode.values import Value, choice
from dataflow.analysis.ir import Block, Op
from dataflow.analysis.ir.cfg import Edge, control_flow, edges_from
from dataflow.analysis.ir.ops import IN_PLACE
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, and_, ite


def ways_out(block: Block) -> list[Edge]:
    """Return a block's edges, with first the one that `Encoding.condition` is about."""
    edges = list(edges_from(block))
    return edges[::-1] if block.handler is not None else edges


def endings(frame: Frame, op: Op) -> list[Edge]:
    """Return an edge to itself for each block that leaves a function by a `RETURN`, or by a `RAISE`."""
    flow = control_flow(frame.code)
    ends = (block for block in frame.code.blocks if block.end.op is op and block.handler is None)
    return [Edge(block, block) for block in ends if flow.is_live[block.number]]


def merge(
    e: Encoding, frame: Frame, edges: list[Edge], start: Block | None, leaf: Callable[[Edge], Value | None]
) -> Value | None:
    """Return what `leaf` gives for whichever of some edges is taken. `start` dominates them all."""
    given = {edge: leaf(edge) for edge in edges}
    distinct = {value for value in given.values() if value is not None}
    if len(distinct) < 2:
        return distinct.pop() if distinct else None
    flow = control_flow(frame.code)
    found: dict[Block, Value | None] = {}
    roots: list[Value] = []
    for block in flow.leading_to(edges, start):
        e.spend()
        ways = ways_out(block) or [Edge(block, block)]
        first, second, *_ = *(given[way] if way in given else _onward(found, way) for way in ways), None
        both = first and second and choice(partial(e.condition, frame, block), first, second)
        value = found[block] = both or first or second
        if value and (block is start or not flow.entries[block.number]):
            roots.append(value)
    result = roots.pop()
    for other in roots:  # Only in code that cannot be reached.
        result = choice(e.flag(Site(frame, edges[0].source, 0)), other, result)
    return result


def _onward(found: dict[Block, Value | None], edge: Edge) -> Value | None:
    return found.get(edge.target) if edge.target.number > edge.source.number else None


def reaches(
    e: Encoding,
    frame: Frame,
    start: Block,
    blocks: list[Block],
    goal: Callable[[Edge], bool | None],
    *,
    on_raise: Term = FALSE,
) -> Term:
    """Return the condition for control to go from `start` to an edge for which `goal` is true.

    For an edge that leads on among `blocks`, which come last first, `goal` is None. `on_raise` is the answer where an
    instruction with no handler raises as it is meant to.
    """
    found: dict[Block, Term | None] = {}
    for block in blocks:
        e.spend()
        sides: list[Term | None] = []
        for way in ways_out(block) or [Edge(block, block)]:
            verdict = goal(way)
            if verdict is not None:
                sides.append(TRUE if verdict else FALSE)
            elif way.target.number > block.number:
                sides.append(found.get(way.target, FALSE))
            else:
                sides.append(None if block.targets else FALSE)
        first, second, *_ = *sides, None
        result = first or second if None in (first, second) or first is second else None
        if first and second and result is None:
            result = ite(e.condition(frame, block), first, second)
        if result is not None and result is not on_raise:
            result = ite(block_completes(e, Site(frame, block, len(block.instructions))), result, on_raise)
        found[block] = result
    return found.get(start) or FALSE


def block_completes(e: Encoding, end: Site) -> Term:
    """Return what it takes for a block's instructions before a point not to raise out of the function."""
    frame, block, count = end
    if block.handler is not None:
        return TRUE
    return and_(
        *(
            e.completes(Site(frame, block, step.index))
            for step in block.instructions[:count]
            if step.op in _MAY_END or (step.op is Op.PRIM and step.data in IN_PLACE)
        )
    )


_MAY_END = frozenset({Op.CALL, Op.LOAD, Op.SUSPEND, Op.STORE})


def guard(e: Encoding, site: Site, start: Block | None) -> Term:
    """Return the condition for control to get to a point from a block that dominates it in the same call."""
    frame, block, index = site
    flow = control_flow(frame.code)
    here = block_completes(e, site) if index > 0 else TRUE
    if block is start or not flow.entries[block.number]:
        return here
    blocks = flow.leading_to(flow.entries[block.number], start)
    inner = {edge.source for header in blocks for edge in flow.latches.get(header, ())}
    # An inner loop's other blocks are no way out, as they would be if they were left out.
    for latch in sorted(inner - set(blocks), key=lambda one: one.number):
        header = next(target for target in latch.targets if target.number <= latch.number)
        if header.loop is not None and block not in header.loop:
            blocks = sorted({*blocks, *flow.repeating(header.loop)}, key=lambda one: -one.number)

    def goal(edge: Edge) -> bool | None:
        if edge.target.number <= edge.source.number:
            return False if edge.target.loop is not None and block in edge.target.loop else None
        return True if edge.target is block else None

    return and_(reaches(e, frame, blocks[-1], blocks, goal), here)

"""The calls in a loop or a function, and the ways through it."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Iterator

from dataflow.analysis.ir import Block, Code, Instruction, Loop, Op
from dataflow.syntax.trees import Def, dotted

_TIMEOUTS = frozenset("timeout timeout_at fail_after move_on_after fail_at move_on_at".split())


def calls_in(blocks: Iterable[Block]) -> Iterator[Instruction]:
    """Yield the calls that the author wrote, with those in lambdas and comprehensions."""
    for block in blocks:
        for one in block.instructions:
            if one.op is Op.CALL:
                if is_written(one):
                    yield one
            elif one.op is Op.CLOSURE and not isinstance(one.data.node, Def | ast.ClassDef):
                yield from calls_in(one.data.blocks)


def is_written(call: Instruction) -> bool:
    """Tell `f()` from the calls that `with f():` and `@f()` make of its result."""
    node = call.node
    return type(node) is ast.Call and call.args[0].node is not node


def timeouts_round(block: Block, line: int) -> Iterator[Instruction]:
    """Yield the call of each `with asyncio.timeout(...)` or the like that stands round a line of a block."""
    for call in calls_in(block.code.blocks[: block.number]):
        if name_of(call).rpartition(".")[2] in _TIMEOUTS:
            statements = (one for one in ast.walk(block.code.node) if isinstance(one, ast.With | ast.AsyncWith))
            around = (one for one in statements if one.lineno < line <= (one.end_lineno or 0))
            if any(item.context_expr is call.node for one in around for item in one.items):
                yield call


def name_of(value: Instruction) -> str:
    """Return the dotted name that a value is written as, or that a call is of."""
    return dotted(value.node) if isinstance(value.node, ast.AST) else ""


def successors(block: Block, *, raising: bool) -> tuple[Block, ...]:
    """Return where control may go next, taking it that a `with` swallows no exception unless it says so."""
    targets = block.targets
    if len(targets) == 2 and (end := targets[0].end).op is Op.RAISE and isinstance(end.node, ast.expr):
        targets = targets if "suppress" in name_of(end) else targets[:1]
    return (*targets, block.handler) if raising and block.handler else targets


def reached(starts: Iterable[Block], avoided: Container[Block], loop: Loop | None, *, raising: bool) -> set[Block]:
    """Return the blocks that control can come to from some, within one pass of a loop. Those just outside count."""
    found: set[Block] = set()
    queue = [block for block in starts if block not in avoided]
    for block in queue:
        for other in successors(block, raising=raising):
            if other not in found and other not in avoided:
                found.add(other)
                if loop is None or (other in loop and other is not loop.header):
                    queue.append(other)
    return found


def each_pass_meets(loop: Loop, blocks: Container[Block], *, raising: bool = False) -> bool:
    """Whether the loop can go round, but only by way of one of some blocks."""
    header = loop.header
    if header in reached([header], blocks, loop, raising=raising):
        return False
    if not raising and header not in reached([header], (), loop, raising=False):
        return each_pass_meets(loop, blocks, raising=True)
    return any(block in blocks for block in loop.blocks)


def each_call_meets(code: Code, blocks: Container[Block]) -> bool:
    """Whether a function returns only by way of one of some blocks."""
    first = code.blocks[0]
    ends = () if first in blocks else (first, *reached([first], blocks, None, raising=False))
    return any(block in blocks for block in code.blocks) and not any(block.end.op is Op.RETURN for block in ends)


def repeated(loop: Loop) -> list[Block]:
    """Return the blocks from which a loop can go round. What is done on the way out is done once."""
    sources: dict[Block, list[Block]] = {}
    for block in loop.blocks:
        for other in successors(block, raising=True):
            sources.setdefault(other, []).append(block)
    queue, found = [loop.header], set()
    for block in queue:
        fresh = [other for other in sources.get(block, ()) if other not in found]
        found.update(fresh)
        queue += fresh
    return [block for block in loop.blocks if block in found]


def can_be_left(loop: Loop) -> bool:
    """Whether the body has a `break` or `return` that is reached with no exception."""
    first = next((block for block in loop.blocks if any(one.op is Op.TICK for one in block.instructions)), loop.header)
    found = {first, *reached([first], (), loop, raising=False)}
    return any(block not in loop or block.end.op is Op.RETURN for block in found)

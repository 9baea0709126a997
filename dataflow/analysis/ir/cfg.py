"""The shape of one function's control flow: predecessors, dominators, and the blocks of a loop that can repeat."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dataflow.analysis.ir.chains import per_code
from dataflow.analysis.ir.ops import Block, Code, Instruction, Loop, Op


class Edge(NamedTuple):
    source: Block
    target: Block
    is_raised: bool = False


class ControlFlow:
    """Back edges are left out of all but `latches`. Code that cannot be reached is no predecessor of code that can."""

    def __init__(self, code: Code) -> None:
        blocks = code.blocks
        self.entries: list[list[Edge]] = [[] for _ in blocks]
        self.latches: dict[Block, list[Edge]] = {}
        self.dominator: list[Block | None] = [None] * len(blocks)
        self.is_live = [False] * len(blocks)
        self._depth = [0] * len(blocks)
        self._repeating: dict[Loop, list[Block]] = {}
        for block in blocks:
            number, entries = block.number, self.entries[block.number]
            self.is_live[number] = not number or any(self.is_live[edge.source.number] for edge in entries)
            if self.is_live[number]:
                entries[:] = [edge for edge in entries if self.is_live[edge.source.number]]
            found = entries[-1].source if entries else None
            for edge in reversed(entries[:-1]):
                found = self.common_dominator(found, edge.source)
            self.dominator[number] = found
            self._depth[number] = self._depth[found.number] + 1 if found else 0
            for edge in edges_from(block):
                if edge.target.number > number:
                    self.entries[edge.target.number].append(edge)
                elif self.is_live[number] or not self.is_live[edge.target.number]:
                    self.latches.setdefault(edge.target, []).append(edge)

    def common_dominator(self, left: Block | None, right: Block | None) -> Block | None:
        while left is not None and right is not None and left is not right:
            if self._depth[left.number] > self._depth[right.number]:
                left = self.dominator[left.number]
            else:
                right = self.dominator[right.number]
        return left if left is right else None

    def leading_to(self, edges: list[Edge], start: Block | None) -> list[Block]:
        """Return the blocks from `start` on that lead to some edges, the last first."""
        found = dict.fromkeys(edge.source for edge in edges)
        queue = list(found)
        for block in queue:
            for edge in self.entries[block.number] if block is not start else ():
                if edge.source not in found:
                    found[edge.source] = None
                    queue.append(edge.source)
        return sorted(queue, key=lambda block: -block.number)

    def repeating(self, loop: Loop) -> list[Block]:
        """Return the blocks of a loop that may run in a pass which comes round."""
        if loop not in self._repeating:
            found = dict.fromkeys(self.leading_to(self.latches.get(loop.header, []), loop.header))
            for block in list(found):
                if block.loop is not loop and block.loop is not None and block is block.loop.header:
                    found |= dict.fromkeys(self.repeating(block.loop))
            self._repeating[loop] = list(found)
        return self._repeating[loop]


@per_code
def control_flow(code: Code) -> ControlFlow:
    return ControlFlow(code)


def edges_from(block: Block) -> Iterator[Edge]:
    for target in block.targets:
        yield Edge(block, target)
    if block.handler is not None:
        yield Edge(block, block.handler, True)


def raiser(block: Block) -> Instruction:
    """Return the instruction of a block that its handler is for."""
    return block.end if block.end.op is Op.RAISE else block.instructions[-2]


def may_follow(first: Instruction, second: Instruction) -> bool:
    """Whether one call of a function can run an instruction after another."""
    seen, queue = set[Block](), [first.block]
    for block in queue:
        for edge in edges_from(block):
            if edge.target not in seen:
                seen.add(edge.target)
                queue.append(edge.target)
    return second.block in seen or (first.block is second.block and first.index < second.index)

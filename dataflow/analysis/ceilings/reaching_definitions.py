"""Which assignments a variable's value comes from at a point of one function, and under which tests."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence

from dataflow.analysis.ceilings.formulas import UNKNOWN, Formula, either, make
from dataflow.analysis.ir import Block, Instruction, Op
from dataflow.analysis.ir.cfg import Edge, control_flow


class Definitions:
    """Reaching definitions as a gated value. A method gives None where nothing has been assigned."""

    def __init__(self, stores: Sequence[Instruction], value_of: Callable[[Instruction], Formula]) -> None:
        self._stores = sorted(stores, key=lambda store: store.order)
        self._orders = [store.order for store in self._stores]
        self._value_of = value_of
        self._flow = control_flow(stores[0].code)
        self._known: dict[Block, Formula | None] = {}

    def before(self, block: Block, index: int) -> Formula | None:
        place = bisect_left(self._orders, (block.number, index))
        if place and (store := self._stores[place - 1]).block is block:
            return self._value_of(store.args[-1]) if store.op is Op.STORE else None
        loop = block.loop
        if loop is not None and block is loop.header and self._is_stored(block.number, loop.last + 1):
            return UNKNOWN
        if block not in self._known:
            self._known[block] = self._merged(block)
        return self._known[block]

    def _after(self, block: Block) -> Formula | None:
        return self.before(block, len(block.instructions))

    def _is_stored(self, first: int, stop: int) -> bool:
        return bisect_left(self._orders, (first, -1)) < bisect_left(self._orders, (stop, -1))

    def _merged(self, block: Block) -> Formula | None:
        dominator, edges = self._flow.dominator[block.number], self._flow.entries[block.number]
        if dominator is None:
            return None
        if not self._is_stored(dominator.number + 1, block.number):
            return self._after(dominator)
        values = {edge: value for edge in edges if (value := self._after(edge.source)) is not None}
        if dominator.end.op is Op.BRANCH and len(set(values.values())) > 1:
            sides = [
                [values[edge] for edge in values if self._follows(edge, dominator, way)] for way in dominator.targets
            ]
            if all(sides) and sum(map(len, sides)) == len(values):
                return make("if", None, self._value_of(dominator.end.args[0]), *map(either, sides))
        return either(values.values()) if values else None

    def _follows(self, edge: Edge, branch: Block, way: Block) -> bool:
        """Whether an edge is taken only after a branch has gone one way."""
        if edge.source is branch:
            return edge.target is way and not edge.is_raised
        is_its_own = len(self._flow.entries[way.number]) == 1
        return is_its_own and self._flow.common_dominator(way, edge.source) is way

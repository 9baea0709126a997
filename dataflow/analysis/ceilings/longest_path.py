"""The costliest way through one function: the longest path of each loop's body, from the innermost loop out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from typing import NamedTuple

from dataflow.analysis.ceilings.costs import ZERO, Cost, greatest, repeated
from dataflow.analysis.ir import Block, Code, Instruction, Loop, Op, Variable
from dataflow.analysis.ir.chains import is_prim


class Passes(NamedTuple):
    """The most times that a loop's body is entered. The last of so many passes gets to no block that is `late`."""

    most: Cost
    late: Collection[Block] = ()


class _Stage(IntEnum):
    TEST = 0
    BODY = 1
    LATE = 2


class _State(NamedTuple):
    """`way` is the variable and value by which the `finally` that was entered last will go on."""

    stage: _Stage = _Stage.TEST
    way: tuple[Variable, int] | None = None


# The costs of leaving a region for a block, or under None, of leaving the function.
_Exits = dict[tuple[Block | None, _State], Cost]
# It is told the blocks of the loop that cost something.
Bounder = Callable[[Loop, list[Block]], Passes]


def longest_path(code: Code, costs: Mapping[Instruction, Cost], bound: Bounder) -> Cost:
    """An exception may end the function anywhere, and the call that raised it counts."""
    by_block: dict[Block, Cost] = {}
    for site, cost in costs.items():
        if cost:
            by_block[site.block] = by_block.get(site.block, ZERO) + cost
    return greatest(_Walk(code, by_block, bound).region(None, ()).values()) if by_block else ZERO


class _Walk:
    def __init__(self, code: Code, costs: dict[Block, Cost], bound: Bounder) -> None:
        self._code, self._costs, self._bound = code, costs, bound
        self._loops: dict[Loop, _Exits] = {}

    def region(self, loop: Loop | None, late: Collection[Block]) -> _Exits:
        """Return the ways out of one pass. The way round is the one to the header."""
        blocks = loop.blocks if loop else self._code.blocks
        arrivals: dict[Block, dict[_State, Cost]] = {blocks[0]: {_State(): ZERO}}
        exits: _Exits = {}
        for block in blocks:
            for state, before in arrivals.pop(block, {}).items():
                state = state._replace(stage=_Stage.LATE) if block in late else state
                for (target, after), cost in self._onward(block, loop, state).items():
                    if target is None or (loop is not None and (target not in loop or target is loop.header)):
                        exits[target, after] = exits.get((target, after), ZERO) | before + cost
                    else:
                        known = arrivals.setdefault(target, {})
                        known[after] = known.get(after, ZERO) | before + cost
        return exits

    def _onward(self, block: Block, loop: Loop | None, state: _State) -> _Exits:
        if block.loop is not None and block.loop is not loop:
            inner = self._loop(block.loop)
            return {(target, state._replace(way=after.way)): cost for (target, after), cost in inner.items()}
        for step in block.instructions:
            if step.op is Op.TICK:
                state = state._replace(stage=max(state.stage, _Stage.BODY))
            elif step.op is Op.STORE and _is_a_way(step.data):
                state = state._replace(way=(step.data, step.args[0].data))
        targets: list[Block | None] = [*_feasible(block, state)]
        if block.handler is not None or not block.targets or block in self._costs:
            targets.append(block.handler)
        return {(target, state): self._costs.get(block, ZERO) for target in targets}

    def _loop(self, loop: Loop) -> _Exits:
        if loop not in self._loops:
            ways = self.region(loop, ())
            whole = greatest(cost for (target, _), cost in ways.items() if target is loop.header)
            passes = Passes(ZERO)
            if whole:
                passes = self._bound(loop, [block for block in loop.blocks if block in self._costs])
                ways = self.region(loop, passes.late) if passes.late else ways
            found = self._loops[loop] = {}
            for (target, state), cost in ways.items():
                # A pass that may come round may also be cut short by an exception that nothing here catches.
                key = None if target is loop.header else target, _State(way=state.way)
                total = _leaving(passes, state.stage, whole, cost) if whole else cost
                found[key] = found.get(key, ZERO) | total
        return self._loops[loop]


def _leaving(passes: Passes, stage: _Stage, whole: Cost, last: Cost) -> Cost:
    if stage is _Stage.TEST:
        return passes.most * whole + last
    fewer = passes.most.less_one() if stage is _Stage.LATE else None
    return repeated(passes.most if fewer is None else fewer, whole, last)


def _is_a_way(place: object) -> bool:
    return isinstance(place, Variable) and place.name.startswith("way%")


def _feasible(block: Block, state: _State) -> tuple[Block, ...]:
    test = block.end.args[0] if block.end.op is Op.BRANCH else None
    if test is not None and state.way is not None and is_prim(test, "is") and test.args[0].data is state.way[0]:
        return block.targets[:1] if test.args[1].data == state.way[1] else block.targets[1:]
    return block.targets

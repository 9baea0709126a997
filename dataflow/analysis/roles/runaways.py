"""What holds a loop that has no proof: a limiter on every way round it, or nothing."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from dataflow.analysis.facts.defaults import defaults_of, is_no_limit
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice, is_deliberate
from dataflow.analysis.ir import Block, Instruction, Op
from dataflow.analysis.ir.chains import is_prim, tested, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.roles.dependence import dominators, is_temporary, name_of_place, only_after, place_of
from dataflow.analysis.roles.limiters import Limiter, Limiters, Source
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.passes import calls_in, name_of
from dataflow.analysis.roles.rounds import Rounds
from dataflow.analysis.roles.sketch import Sketch
from dataflow.analysis.roles.spelling import counts_attempts, counts_failures, words
from dataflow.analysis.roles.supplies import Supplies

_STOPS = frozenset("stop abort cancel finish terminate exit halt shutdown".split())
_TIMEOUTS = frozenset("timeout timeout_at fail_after move_on_after fail_at move_on_at".split())


class Runaway:
    """One pass is `blocks`. A recursion comes round by its calls `again`.

    A pass costs something if it runs one of `spending`, and waits for someone if it runs one of `waiting`.
    """

    def __init__(
        self,
        program: Program,
        sketch: Sketch,
        models: Models,
        blocks: list[Block],
        again: tuple[Instruction, ...],
        spending: Collection[Block],
        waiting: Collection[Block],
    ) -> None:
        self._program, self._blocks, self._spending, self._waiting = program, blocks, spending, waiting
        self._limiters = Limiters(program, sketch, blocks, again)
        self._supplies = Supplies(models, self._limiters, blocks, again)
        self._again = {call.block for call in again}
        self._rounds = Rounds(blocks, self._again)
        self._branches = [block for block in blocks if block.end.op is Op.BRANCH]

    def path(self, counts: Callable[[Limiter], bool] = lambda limiter: True) -> list[Block] | None:
        """Return a pass that costs something and can repeat for ever, for all the limiters that count."""
        tests: dict[Block, list[Limiter]] = {}
        for limiter, block in self.limiters.items():
            for where in (block, *(switch for switch, _ in limiter.switches)) if counts(limiter) else ():
                tests.setdefault(where, []).append(limiter)
        return self._rounds.endless(tests, self._capped(tests) or self._spending, self._waiting.__contains__)

    def _capped(self, tests: Mapping[Block, list[Limiter]]) -> set[Block]:
        """Return the calls that stand behind a cap. If there are any, the others are taken for side paths."""
        caps = {
            block
            for block, found in tests.items()
            for one in found
            if _is_a_cap(one) and block.loop is self._blocks[0].loop
        }
        return {block for block in self._spending if not caps.isdisjoint(dominators(block))}

    @cached_property
    def limiters(self) -> dict[Limiter, Block]:
        """Each limiter that an exit depends on, with the block of the loop that tests it."""
        found = dict.fromkeys(self._timeouts(), self._blocks[0])
        found.update((one, one.test.block) for one in self._supplies.descents())
        for block in self._branches:
            is_exit = block in self._exits
            if is_exit or self._leads_to_an_exit(block):
                behind = self._limiters.behind(block.end.args[0])
                found.update((one, block) for one in behind if is_exit or one.kind in ("count", "clock", "length"))
            if is_exit:
                found.update((one, block) for one in self._supplies.behind(block.end))
        for call in calls_in(self._blocks):
            if call.code is self._blocks[0].code:
                found.update((one, call.block) for one in self._limiters.raised_by(call))
        return found

    def is_exact(self, limiter: Limiter) -> bool:
        """Whether a witness knows better than this guess. It does not know what a library or a source will do."""
        if self.limiters[limiter].loop is not self._blocks[0].loop:
            return False  # It may take an inner loop for one that never runs.
        return limiter.kind == "count" or (limiter.kind == "length" and limiter.test.data in ("eq", "ne"))

    @cached_property
    def _exits(self) -> set[Block]:
        return {block for block in self._branches if self._rounds.is_an_exit(block)}

    @cached_property
    def _readers(self) -> dict[Hashable, set[Block]]:
        """The exits that test each place."""
        found: dict[Hashable, set[Block]] = {}
        for block in self._exits:
            value = tested(block.end)[0]
            for one in data_slice([value, *value.args], through_calls=False):
                if (place := place_of(one)) is not None and not is_temporary(place):
                    found.setdefault(place, set()).add(block)
        return found

    def _leads_to_an_exit(self, branch: Block) -> bool:
        """Whether one side of a branch may leave, sets what an exit tests, or takes the model's tools away."""
        loop = self._blocks[0].loop
        for block in (block for side in (0, 1) for block in only_after(branch, side)):
            if (loop is not None and block not in loop) or block in self._exits or block in self._again:
                return True
            for one in block.instructions:
                if one.op is Op.RETURN or (one.op is Op.RAISE and is_deliberate(one)):
                    return True
                if one.op is Op.CALL and _STOPS.intersection(name_of(one).rpartition(".")[2].split("_")):
                    return True
                if one.op is Op.STORE and (_holds_tools(one) or self._lasts_to_an_exit(one)):
                    return True
        return False

    def _lasts_to_an_exit(self, store: Instruction) -> bool:
        place = place_of(store)
        if place not in self._readers:
            return False
        others = (
            one for block in self._blocks for one in block.instructions if one.op is Op.STORE and one is not store
        )
        return self._rounds.reaches(
            store.block, self._readers[place], {one.block for one in others if place_of(one) == place}
        )

    def _timeouts(self) -> Iterator[Limiter]:
        """Yield a limiter for each `with asyncio.timeout(...)` or the like that stands round the loop."""
        start = self._blocks[0]
        if start.loop is None or start.code.module is None:
            return
        for call in calls_in(start.code.blocks[: start.number]):
            if name_of(call).rpartition(".")[2] in _TIMEOUTS:
                statements = (one for one in ast.walk(start.code.node) if isinstance(one, ast.With | ast.AsyncWith))
                around = (one for one in statements if one.lineno < start.loop.node.lineno <= (one.end_lineno or 0))
                if any(item.context_expr is call.node for one in around for item in one.items):
                    yield Limiter("clock", call)

    def switched_off(self, limiter: Limiter) -> str:
        """Say which default switches a limiter off, as in "`limit` is None", or nothing."""
        for branch, side in limiter.switches:
            value, truth = tested(branch.end)
            for setting, default in self._defaults(value.args[:1] if value.op is Op.PRIM else [value]):
                outcome = _outcome(value, default)
                if outcome is not None and (outcome == truth) == bool(side):
                    return f"`{setting}` is {_shown(default)}"
        for setting, default in self._defaults(one.step for one in limiter.limit):
            if is_no_limit(default) or (self.may_be_no_limit(limiter) and (not default or default == -1)):
                return f"`{setting}` is {_shown(default)}"
        return ""

    def may_be_no_limit(self, limiter: Limiter) -> bool:
        """Whether a limit is infinity or `sys.maxsize` in some case, as in `limit or sys.maxsize`."""
        if any(name_of(one.step) == "min" for one in limiter.limit):
            return False
        return any(self._is_no_limit(one) for one in limiter.limit)

    def _is_no_limit(self, source: Source) -> bool:
        return any(map(is_no_limit, defaults_of(self._program, self._program.hasty_tracer, source.step, every=True)))

    def _defaults(self, values: Iterable[Instruction]) -> Iterator[tuple[str, Any]]:
        for value in values:
            if (value.op is Op.LOAD or place_of(value) is not None) and not is_temporary(value.data):
                yield from ((value.text, one) for one in defaults_of(self._program, self._program.hasty_tracer, value))


def _is_a_cap(limiter: Limiter) -> bool:
    name = limiter.counter
    return limiter.kind == "count" and not (limiter.resets or counts_failures(name) or counts_attempts(name))


def _holds_tools(store: Instruction) -> bool:
    names = [name_of_place(place_of(store))]
    if is_temporary(store.data):
        loads = [one for one in store.code.instructions if one.op is Op.LOAD and one.data is store.data]
        for load, user in ((one, user) for one in loads for user in users(one)):
            is_argument = user.op is Op.CALL and load in user.args[1:]
            names.append(user.data[user.args.index(load) - 1] if is_argument else name_of_place(place_of(user)))
    return any("tools" in words(name) or {"tool", "choice"} <= words(name) for name in names)


def _outcome(test: Instruction, setting: Any) -> bool | None:
    """Return what a test gives for one value of the setting that it is of, if that can be told."""
    if test.op is not Op.PRIM:
        return bool(setting)
    if not is_prim(test, "is", "eq", "ne", *ORDERINGS) or test.args[1].op is not Op.CONST:
        return None
    try:
        return bool(getattr(operator, "eq" if test.data == "is" else test.data)(setting, test.args[1].data))
    except TypeError:
        return None


def _shown(default: Any) -> str:
    return "`sys.maxsize`" if type(default) is int and is_no_limit(default) else repr(default)

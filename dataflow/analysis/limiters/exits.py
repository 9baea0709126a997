"""Find the limiters that a loop's exits depend on."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from dataflow.analysis import limits
from dataflow.analysis.facts.summaries import data_slice, is_deliberate
from dataflow.analysis.ir import Block, Code, Instruction, Op
from dataflow.analysis.ir.chains import accesses, is_prim, per_code, tested, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.counters import limiters_in
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.path_search import PathSearch
from dataflow.analysis.limiters.slices import Calls, Pass, Source
from dataflow.analysis.limiters.work_lists import WorkLists
from dataflow.analysis.roles import name_hints
from dataflow.analysis.roles.control_dependence import (
    controllers,
    is_in_a_handler,
    is_temporary,
    name_of_place,
    only_after,
    place_of,
)
from dataflow.analysis.roles.loop_bodies import calls_in, each_call_meets, name_of, timeouts_round

_STOPS = frozenset("stop abort cancel finish terminate exit halt shutdown".split())


class Exits:
    def __init__(self, one: Pass, path_search: PathSearch, work_lists: WorkLists) -> None:
        self._pass, self._path_search, self._work_lists = one, path_search, work_lists
        self._branches = [block for block in one.blocks if block.end.op is Op.BRANCH]
        self._exits = {block for block in self._branches if path_search.is_an_exit(block)}
        self._raising: dict[Code, list[Limiter]] = {}

    def limiters(self) -> Iterator[tuple[Limiter, Block]]:
        """Yield each limiter, with the block of the pass that tests it."""
        yield from ((one, self._pass.start) for one in self._timeouts())
        yield from ((one, one.test.block) for one in self._work_lists.descents())
        for block in self._branches:
            if block in self._exits:
                found = [*limiters_behind(self._pass, block.end.args[0]), *self._work_lists.behind(block.end)]
                yield from ((one, block) for one in found)
            elif self._leads_to_an_exit(block):
                # What only a name shows to be a budget must end the loop outright.
                yield from (
                    (one, block) for one in limiters_behind(self._pass, block.end.args[0]) if one.kind != "budget"
                )
        for call in self._pass.steps:
            if call.op is Op.CALL:
                yield from ((one, call.block) for one in self._raised_by(call))

    def _raised_by(self, call: Instruction, calls: Calls = ()) -> Iterator[Limiter]:
        """Yield the limiters at which a call raises."""
        codes, inner = self._pass.callees(call), (*calls, call)
        found = (
            [Limiter("budget", call)] if not (codes or users(call)) and name_hints.tests_a_limit(name_of(call)) else []
        )
        for code in codes if len(calls) < limits.SUMMARY_DEPTH else ():
            if code not in self._raising:
                self._raising[code] = []
                own = [
                    one
                    for branch in _before_raising(code)
                    for one in limiters_behind(self._pass, branch.end.args[0], inner)
                ]
                deeper = {step: list(self._raised_by(step, inner)) for step in calls_in(code.blocks)}
                later = [
                    one for step, some in deeper.items() if some and not is_in_a_handler(step.block) for one in some
                ]
                self._raising[code] = own + later
            found += self._raising[code]
        return (replace(one, switches=[*one.switches, *self._pass.switches(call.block)]) for one in found)

    def _leads_to_an_exit(self, branch: Block) -> bool:
        """Whether one side of a branch may leave, sets what an exit tests, or takes the model's tools away."""
        for block in (block for side in (0, 1) for block in only_after(branch, side)):
            if block.end not in self._pass or block in self._exits or block.end.op is Op.RETURN:
                return True
            for one in block.instructions:
                if (one.op is Op.RAISE and is_deliberate(one)) or one in self._pass.again:
                    return True
                if one.op is Op.CALL and not _STOPS.isdisjoint(name_of(one).rpartition(".")[2].split("_")):
                    return True
                if one.op is Op.STORE and (_holds_tools(one) or self._lasts_to_an_exit(one)):
                    return True
        return False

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

    def _lasts_to_an_exit(self, store: Instruction) -> bool:
        if (place := place_of(store)) not in self._readers:
            return False
        others = (one for one in self._pass.steps if one.op is Op.STORE and one is not store and place_of(one) == place)
        return self._path_search.reaches(store.block, self._readers[place], {one.block for one in others})

    def _timeouts(self) -> Iterator[Limiter]:
        """Yield a limiter for each `with asyncio.timeout(...)` or the like that stands round the loop."""
        if (loop := self._pass.start.loop) is not None:
            yield from (Limiter("clock", call) for call in timeouts_round(self._pass.start, loop.node.lineno))


def limiters_behind(within: Pass, value: Instruction, calls: Calls = ()) -> Iterator[Limiter]:
    """Yield the limiters that the truth of a value rests on."""
    queue, seen = [Source(value, calls)], {value}
    for source in queue:
        if found := limiters_in(within, source):
            blocks = [source.step.block, *(call.block for call in source.calls)]
            switches = [switch for block in blocks for switch in within.switches(block)]
            yield from (replace(one, switches=switches) for one in found if _is_for_each_pass(within, one, source))
        elif not is_prim(source.step, *ORDERINGS) and len(queue) < limits.LIMITER_STEPS:
            fresh = [one for one in within.control_dependencies(source) if one.step not in seen]
            seen.update(one.step for one in fresh)
            queue += fresh


def _is_for_each_pass(within: Pass, limiter: Limiter, source: Source) -> bool:
    """Whether a helper's limiter is for its caller's loop, and not for the failures that it handles itself."""
    block, size = limiter.test.block, len(limiter.test.code.instructions)
    if source.calls and block.loop is not None and block.loop.node.lineno == limiter.test.node.lineno:
        return False  # It is the test of the helper's own `while`.
    if limiter.kind == "source":
        return len(source.calls) == 1 and size <= limits.HELPER_FUNCTION
    if not source.calls or each_call_meets(block.code, {block, *dict(within.switches(block))}):
        return True
    if limiter.kind == "budget" and size > limits.HELPER_FUNCTION and not _guards_a_raise(block):
        return False
    name = limiter.counter
    return not (is_in_a_handler(block) or name_hints.counts_failures(name) or name_hints.counts_attempts(name))


@per_code
def _before_raising(code: Code) -> list[Block]:
    """The branches that decide whether a function raises on purpose."""
    ends = (block for block in code.blocks if block.end.op is Op.RAISE and is_deliberate(block.end))
    return list(
        dict.fromkeys(branch for end in ends for branch, _ in islice(controllers(end), limits.LIMITERS_BEFORE_RAISE))
    )


def _guards_a_raise(block: Block) -> bool:
    return block in _before_raising(block.code)


def _holds_tools(store: Instruction) -> bool:
    names = [name_of_place(place_of(store))]
    for load in accesses(store.code)[store.data] if is_temporary(store.data) else ():
        for user in users(load):
            is_argument = user.op is Op.CALL and load in user.args[1:]
            names.append(user.data[user.args.index(load) - 1] if is_argument else name_of_place(place_of(user)))
    return any("tools" in said or {"tool", "choice"} <= said for said in map(name_hints.words, names))

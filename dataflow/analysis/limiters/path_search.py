"""Search for a way round a loop that can be taken again and again, following the flags that it sets and tests."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts.summaries import is_deliberate
from dataflow.analysis.ir import Block, Instruction, Loop, Op
from dataflow.analysis.ir.cfg import raiser
from dataflow.analysis.ir.chains import is_prim, tested
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.roles.control_dependence import is_in_a_handler, is_temporary, place_of
from dataflow.analysis.roles.loop_bodies import name_of, successors

Flags = frozenset[tuple[Hashable, Any]]
_NOTHING: frozenset[Any] = frozenset()
# The stand-ins for a value of which only the truth is known.
_TRUTHY, _FALSY = (0,), ()


class TooManyPaths(Exception):
    pass


class State(NamedTuple):
    """A point in a pass. The sets are of the limiters that were tested, whose counters were stepped, and set back."""

    block: Block
    flags: Flags
    tested: frozenset[Limiter] = _NOTHING
    stepped: frozenset[Limiter] = _NOTHING
    reset: frozenset[Limiter] = _NOTHING
    has_spent: bool = False


class PathSearch:
    """A pass is `blocks`, and begins at the first. It comes round there, or for a recursion in one of `again`."""

    def __init__(self, blocks: Sequence[Block], again: Collection[Block] = ()) -> None:
        self._start, self._inside, self._again = blocks[0], set(blocks), again
        steps = [one for block in blocks for one in block.instructions]
        constant = {place_of(one) for one in steps if one.op is Op.STORE and one.args[-1].op is Op.CONST}
        self._flags = constant & {_flag_tested(one)[0] for one in steps if one.op is Op.BRANCH} - {None}
        self._stores: dict[Block, list[Instruction]] = {}
        for one in steps:
            if one.op is Op.STORE and one.data is not None and place_of(one) in self._flags:
                self._stores.setdefault(one.block, []).append(one)
        self._work = 0

    def is_an_exit(self, branch: Block) -> bool:
        """Whether one side of a branch ends the loop, in this pass or in the next, and the other need not."""
        return any(self.ends(branch, 0, raising) != self.ends(branch, 1, raising) for raising in (True, False))

    def ends(self, branch: Block, side: int, raising: bool) -> bool:
        first = branch.targets[side]
        queue = [(first, _refined_flags(branch.end, side, _NOTHING, self._flags), first is self._start)]
        seen = set(queue)
        while queue:
            block, flags, is_second = queue.pop()
            if block in self._again:
                return False
            may_raise = raising and not is_deliberate(block.end)
            for target, after in self._ways(block, flags, raising=may_raise) if block in self._inside else ():
                if target is self._start and (is_second or not after):
                    return False
                if (state := (target, after, is_second or target is self._start)) not in seen:
                    seen.add(state)
                    queue.append(state)
        return True

    def reaches(self, start: Block, goals: Collection[Block], avoided: Collection[Block]) -> bool:
        """Whether control can come from one block to some others with no exception, in this pass or a later one."""
        found = {start: None}
        queue = [start]
        for block in queue:
            fresh = [one for one in successors(block, raising=False) if one in self._inside and one not in found]
            found.update(dict.fromkeys(fresh))
            queue += [one for one in fresh if one not in avoided]
        return any(block in goals for block in queue)

    def endless(
        self, tests: Mapping[Block, list[Limiter]], spending: Collection[Block], closed: Collection[Block]
    ) -> list[Block] | None:
        """Return a pass that runs one of `spending`, that no limiter holds, and that can follow itself.

        `tests` has the limiters that each block tests. No pass goes through one of `closed`.
        """
        starts, onward = [_NOTHING], dict[Flags, set[Flags]]()
        costly: list[tuple[Flags, Flags, list[Block]]] = []
        for flags in starts:
            for end, path in self._passes(flags, tests, spending, closed):
                after = frozenset(pair for pair in end.flags if _outlasts_a_pass(pair[0]))
                after = frozenset(pair for pair in after if type(pair[0]) is str or not self._again)
                if end.has_spent and after == flags:
                    return path()
                if end.has_spent and not any(one[:2] == (flags, after) for one in costly):
                    costly.append((flags, after, path()))
                onward.setdefault(flags, set()).add(after)
                starts += [] if after in starts else [after]
        return next((path for before, after, path in costly if before in _closure(after, onward)), None)

    def _passes(
        self,
        flags: Flags,
        tests: Mapping[Block, list[Limiter]],
        spending: Collection[Block],
        closed: Collection[Block],
    ) -> Iterator[tuple[State, Callable[[], list[Block]]]]:
        limiters = {one for found in tests.values() for one in found}
        always = frozenset(one for one in limiters if one.steps is None)
        is_retry = all(is_in_a_handler(block, self._start) for block in spending)
        first = State(self._start, flags, stepped=always)
        queue, before = [first], dict[State, State | None]({first: None})

        def path(end: State | None) -> list[Block]:
            found = []
            while end is not None:
                found.append(end.block)
                end = before[end]
            return found[::-1]

        while queue:
            state = queue.pop()
            block = state.block
            if block not in self._inside or block in closed:
                continue
            now = state._replace(
                tested=state.tested.union(tests.get(block, ())),
                stepped=state.stepped.union(one for one in limiters if block in (one.steps or ())),
                reset=state.reset.union(one for one in limiters if block in one.resets),
                has_spent=state.has_spent or block in spending,
            )
            held = now.tested & now.stepped
            if any(not one.resets for one in held):
                continue
            if block in self._again and held <= now.reset:
                yield now._replace(has_spent=True), lambda state=state: path(state)  # type: ignore[misc]
            # What comes before a model's call is taken to succeed, or any cap in a `try` could be skipped.
            may_fail = now.has_spent or is_retry or block.end.op is Op.RAISE
            for target, after in self._ways(block, state.flags, raising=may_fail):
                following = now._replace(block=target, flags=after)
                if target is self._start:
                    if held <= now.reset:
                        yield following, lambda state=state: path(state)  # type: ignore[misc]
                elif following not in before:
                    before[following] = state
                    queue.append(following)

    def _ways(self, block: Block, flags: Flags, *, raising: bool) -> Iterator[tuple[Block, Flags]]:
        """Yield where control may go next, with the flags as they then are. The likeliest way comes last."""
        self._work += 1
        if self._work > limits.PATH_STEPS:
            raise TooManyPaths
        if raising and block.handler and _may_fail(raiser(block)):
            yield block.handler, flags
        known = dict(flags)
        for store in self._stores.get(block, ()):
            known.pop(place_of(store), None)
            if store.args[-1].op is Op.CONST:
                known[place_of(store)] = store.args[-1].data
        end, targets, inner = block.end, successors(block, raising=False), block.loop
        if inner and inner.header is not self._start and end.op is Op.BRANCH and is_prim(end.args[0], "done"):
            # A `for` within is taken to make a pass: one over a reply's tool calls comes after a test that it has some.
            if known.pop(inner, False):
                yield block.targets[0], frozenset(known.items())
            else:
                yield block.targets[1], frozenset([*known.items(), (inner, True)])
            return
        flags = frozenset(known.items())
        if len(targets) < 2:
            yield from ((target, flags) for target in targets)
            return
        place, outcome = _flag_tested(end)
        decided = outcome(known[place]) if place in known else None
        for side in (0, 1) if decided is None else (int(not decided),):
            yield targets[side], flags if place in known else _refined_flags(end, side, flags, self._flags)


def _outlasts_a_pass(flag: Hashable) -> bool:
    return not is_temporary(flag) and not isinstance(flag, Loop)


def _may_fail(step: Instruction) -> bool:
    return step.op in (Op.SUSPEND, Op.RAISE) or (step.op is Op.CALL and name_of(step) not in ("len", "print"))


def _flag_tested(branch: Instruction) -> tuple[Hashable | None, Callable[[Any], bool | None]]:
    """Return the place that a branch tests, and whether a value of it leads to the first target."""
    value, truth = tested(branch)
    if is_prim(value, "is", "eq", "ne") and value.args[1].op is Op.CONST and value.args[0].op is Op.LOAD:
        constant, truth = value.args[1].data, truth != (value.data == "ne")
        return _flag(value.args[0]), lambda held: None if type(held) is tuple else (held == constant) == truth
    return _flag(value), lambda held: bool(held) == truth


def _flag(value: Instruction) -> Hashable | None:
    return place_of(value) if value.op is Op.LOAD and value.data is not None else None


def _refined_flags(branch: Instruction, side: int, flags: Flags, followed: Collection[Hashable]) -> Flags:
    value, truth = tested(branch)
    if (place := _flag(value)) not in followed or type(place) is str:  # Any call may change an attribute.
        return flags
    return flags | {(place, _TRUTHY if truth != bool(side) else _FALSY)}


def _closure(start: Flags, onward: Mapping[Flags, set[Flags]]) -> list[Flags]:
    found = [start]
    for one in found:
        found += [other for other in onward.get(one, ()) if other not in found]
    return found

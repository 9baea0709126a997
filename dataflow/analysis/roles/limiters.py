"""Tell whether a test is of a count, a clock or a budget, wherever its parts are kept."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import bindings
from dataflow.analysis.facts.classes import is_constructor
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice, is_deliberate
from dataflow.analysis.ir import Block, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, returns, tested, users
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS
from dataflow.analysis.roles import spelling
from dataflow.analysis.roles.callees import decorated, functions_of, is_a_stub
from dataflow.analysis.roles.dependence import (
    controllers,
    is_in_a_handler,
    is_temporary,
    name_of_place,
    only_after,
    place_of,
)
from dataflow.analysis.roles.passes import calls_in, each_call_meets, name_of
from dataflow.analysis.roles.sketch import Sketch

_STEPS = ("add", "iadd", "sub", "isub", "mul", "imul", "floordiv", "ifloordiv", "truediv", "itruediv")
_NUMERIC = frozenset("len min max int float sum abs round bool".split())
_CLOCKS = frozenset(name.rpartition(".")[2] for name in library.CLOCKS) | {"clock"}

# `length` is that of a list which grows. `budget` is a number that only its name shows to be counted.
Kind = Literal["count", "length", "clock", "budget", "work", "source"]
Calls = tuple[Instruction, ...]


class Source(NamedTuple):
    """A value, and the calls that lead from the loop's function to its own."""

    step: Instruction
    calls: Calls = ()


@dataclass(eq=False)
class Limiter:
    """A test that ends a loop once it has gone round often enough.

    With `steps`, it holds only a pass that runs one of them. It holds no pass that runs one of its `resets`.
    """

    kind: Kind
    test: Instruction
    counter: str = ""
    steps: frozenset[Block] | None = None
    resets: frozenset[Block] = frozenset()
    limit: list[Source] = field(default_factory=list)
    switches: list[tuple[Block, int]] = field(default_factory=list)  # Tests of settings, with the side that keeps it.


class Limiters:
    """Finds those of one loop, whose pass is `blocks`; or of one recursion, where `again` are the calls of itself."""

    def __init__(self, program: Program, sketch: Sketch, blocks: list[Block], again: Calls = ()) -> None:
        self._program, self._sketch, self._again = program, sketch, again
        self._blocks, self._inside, self._code = blocks, set(blocks), blocks[0].code
        self._raising: dict[Code, list[Limiter]] = {}
        self._written = {place_of(one) for block in blocks for one in block.instructions if one.op is Op.STORE}

    def behind(self, value: Instruction, calls: Calls = ()) -> Iterator[Limiter]:
        """Yield the limiters that the truth of a value rests on."""
        queue, seen = [Source(value, calls)], {value}
        for count, source in enumerate(queue):
            if count == limits.LIMITER_STEPS:
                return
            if found := self._as_limiter(source):
                yield from (self._in_place(one, source) for one in found if self._is_general(one, source))
            elif not is_prim(source.step, *ORDERINGS):
                fresh = [one for one in self._deciders(source) if one.step not in seen]
                seen.update(one.step for one in fresh)
                queue += fresh

    def raised_by(self, call: Instruction, calls: Calls = ()) -> Iterator[Limiter]:
        """Yield the limiters at which a call raises."""
        codes = self.callees(call)
        if not codes and spelling.tests_a_limit(name_of(call)) and not users(call):
            yield Limiter("budget", call, switches=self.switches(call.block))
        inner = (*calls, call)
        for code in codes if len(calls) < limits.SUMMARY_DEPTH else ():
            if code not in self._raising:
                self._raising[code] = []
                own = (one for test in _before_raising(code) for one in self.behind(test, inner))
                later = (one for one in calls_in(code.blocks) if not is_in_a_handler(one.block))
                self._raising[code] = [*own, *(one for step in later for one in self.raised_by(step, inner))]
            for one in self._raising[code]:
                yield replace(one, switches=[*one.switches, *self.switches(call.block)])

    def switches(self, block: Block) -> list[tuple[Block, int]]:
        """Return the tests of settings that stand right before a block."""
        found = []
        for branch, side in controllers(block, self._blocks[0] if block in self._inside else None):
            if not self._is_a_setting(branch.end):
                break
            found.append((branch, side))
        return found

    def _is_a_setting(self, branch: Instruction) -> bool:
        steps = [branch.args[0]]
        for step in steps:
            is_plain = step.op is not Op.CALL or name_of(step).endswith(("isinstance", "getattr", "hasattr", ".get"))
            if not is_plain or is_prim(step, "next", "anext", "matches"):
                return False
            if branch.block in self._inside and step.op is Op.LOAD and place_of(step) in self._written:
                stores = [one for one in _stores_of(step) if one.block in self._inside]
                if len(stores) != 1 or len(steps) > limits.SMALL_FUNCTION:
                    return False
                steps.append(stores[0].args[0])
            steps += step.args
        return any(step.op is Op.LOAD for step in steps)

    def callees(self, call: Instruction) -> list[Code]:
        """Return the functions that a call or a property runs. A few that only have its name will do."""
        if call.op is not Op.CALL:
            resolver = self._program.resolver
            owners = [owner for owner in resolver.things(call.args[0]) if owner.kind == "instance"]
            return [
                one.of for owner in owners for one in resolver.lookup_code(owner, call.data) if one.kind == "getter"
            ]
        codes = functions_of(self._program, call.args[0])
        if not codes and call.code.module is not None:
            name = name_of(call)
            named = self._sketch.callees(self._sketch.around(call.code), name) if spelling.is_telling(name) else []
            codes = decorated(self._sketch, call.args[0]) or [one.code for one in named[: limits.INLINE_TARGETS]]
        elif not codes:
            codes = [code for code, _ in self._program.calls.targets(call).functions]
        wanted = (code for code in codes if code.kind == "function" and code is not self._code and not is_a_stub(code))
        return [code for code in wanted if not is_constructor(code)][: limits.INLINE_TARGETS]

    def _deciders(self, source: Source) -> Iterator[Source]:
        step, calls = source
        if step.op is Op.CALL or is_attribute(step):
            for code in self.callees(step) if len(calls) < limits.SUMMARY_DEPTH else ():
                yield from (Source(one, (*calls, step)) for one in _before_returning(code))
        if (
            is_attribute(step)
            and not calls
            and not any(user.args[0] is step for user in users(step) if user.op is Op.CALL)
        ):
            # A flag that another method sets.
            for store in self._stores(step):
                if store.code is not self._code and not is_constructor(store.code):
                    tests = [store.args[-1], *(branch.end.args[0] for branch, _ in controllers(store.block))]
                    yield from (Source(one, (step,)) for one in tests)
        if step.op is Op.CALL:
            is_test = name_of(step) in ("bool", "any", "all", "isinstance") or place_of(step) is not None
            yield from (Source(one, calls) for one in (step.args if is_test else ()))
        else:
            yield from self._values(source) or (Source(one, calls) for one in step.args)

    def _values(self, source: Source) -> list[Source]:
        """Return what a parameter or a function's own variable is given."""
        step, calls = source
        if step.op is Op.PARAM and calls and calls[-1].op is Op.CALL:
            call = calls[-1]
            bound = self._program.calls.offsets(call, step.code)[-1]
            given = bindings(call, step.code, bound)
            return [Source(one, calls[:-1]) for one, taker, is_spread, _ in given if taker is step and not is_spread]
        return [Source(store.args[0], calls) for store in _stores_of(step)]

    def operands_of(self, value: Instruction, calls: Calls = ()) -> list[Source]:
        """Return all that a number is computed from."""
        queue, seen = [Source(value, calls)], {value}
        for current in queue:
            step, calls = current
            parts = self._values(current)
            if is_prim(step, *ARITHMETIC, *IN_PLACE, "neg", "next", "iter", "unpack", "aiter", "anext"):
                parts = [Source(one, calls) for one in step.args]
            elif step.op is Op.LOAD and step.data is None and is_prim(step.args[0], "unpack"):
                parts = [Source(step.args[0], calls)] if step.args[1].data == 0 else []
            elif step.op is Op.CALL and name_of(step) in _NUMERIC:
                parts = [Source(one, calls) for one in step.args[1:]]
            elif step.op is Op.CALL and name_of(step).endswith(".total_seconds"):
                parts = [Source(step.args[0].args[0], calls)]
            elif (step.op is Op.CALL or is_attribute(step)) and len(calls) < limits.SUMMARY_DEPTH:
                small = (code for code in self.callees(step) if len(code.instructions) <= limits.SMALL_FUNCTION)
                parts = [Source(one, (*calls, step)) for code in small for one in returns(code)]
            fresh = [one for one in parts if one.step not in seen] if len(queue) < limits.LIMITER_STEPS else []
            seen.update(one.step for one in fresh)
            queue += fresh
        return queue

    def _as_limiter(self, source: Source) -> list[Limiter]:
        step, calls = source
        if is_prim(step, *ORDERINGS, "eq", "ne"):
            if any(one.op is Op.CONST and type(one.data) not in (int, float) for one in step.args):
                return []
            if any(is_prim(one, "mod") for one in step.args):
                return []
            left, right = (self.operands_of(one, calls) for one in step.args)
            found = [*self._measuring(step, left, right), *self._measuring(step, right, left)]
            named = ((left, right), (right, left)) if not found else ()
            return (
                found
                or [one for a, b in named if not self._stands_still(a[0].step) for one in _by_name(source, a, b)][:1]
            )
        if step.op is Op.LOAD and any(is_prim(user, "truth") for user in users(step)):
            counters = [one for one in self._counters(step, [source]) if _is_counted_down(self._stores(step))]
            if counters or (is_temporary(step.data) or _stores_of(step)):
                return counters
        if calls and is_attribute(step) and _is_a_latch(step):
            return [Limiter("source", step)]
        is_opaque = (is_attribute(step) or step.op is Op.CALL) and not calls
        if is_opaque and spelling.tests_a_limit(name_of(step)) and not self.callees(step):
            return [Limiter("budget", step)]
        return []

    def _stands_still(self, load: Instruction) -> bool:
        """Whether an attribute is the project's own, and is only ever given constants."""
        stores = self._stores(load) if is_attribute(load) else []
        return bool(stores) and all(store.args[-1].op is Op.CONST for store in stores)

    def _measuring(self, test: Instruction, measure: list[Source], limit: list[Source]) -> list[Limiter]:
        clocks = [one for one in measure if one.step.op is Op.CALL and name_of(one.step).split(".")[-1] in _CLOCKS]
        if clocks:
            return [Limiter("clock", test, limit=limit)] if self._outlasts_a_pass(test, clocks, limit) else []
        found = self._counters(test, measure)
        is_trivial = len(limit) == 1 and limit[0].step.op is Op.CONST and limit[0].step.data in (0, 1)
        if is_trivial and (test.code is not self._code or (found[:1] and found[0].kind == "length")):
            # Against 0 or 1, a count that rises only tells the first pass from the rest.
            loads = (one.step for one in measure if one.step.op is Op.LOAD)
            is_falling = any(is_prim(one.step, "sub") for one in measure)
            found = found if is_falling or any(_is_counted_down(self._stores(one)) for one in loads) else []
        return [replace(one, limit=limit) for one in found]

    def _outlasts_a_pass(self, test: Instruction, clocks: list[Source], limit: list[Source]) -> bool:
        """Tell a deadline from the timeout of one request, and from the age of something that is cached."""
        readings = {one.step for one in (*clocks, *limit) if name_of(one.step).split(".")[-1] in _CLOCKS}
        readings = {one for one in readings if one.op is Op.CALL}
        if test.code is self._code:
            return len(readings) < 2 or bool(self._again) or not all(one.block in self._inside for one in readings)
        names = " ".join(name_of(one.step) for one in limit)
        is_named = spelling.names_a_time(names) or spelling.names_a_limit(names)
        return is_named and sum(one.code is test.code for one in readings) < 2

    def _counters(self, test: Instruction, measure: list[Source]) -> list[Limiter]:
        found: dict[Hashable, Limiter | None] = {}
        is_a_length = any(one.step.op is Op.CALL and name_of(one.step) == "len" for one in measure)
        is_a_length &= not any(is_prim(one.step, "truediv") for one in measure)  # As in a mean.
        for step, _ in measure:
            place = place_of(step)
            if is_prim(step, "next", "anext") and step.block in self._inside and step.block is self._blocks[0]:
                found[step] = Limiter("count", test) if _gives_an_index(step) else None
            elif step.op is Op.PARAM and step.code is self._code and self._again:
                found[step] = self._depth(test, step)
            elif place is not None and place not in found and not is_temporary(place):
                found[place] = self._counter(test, step) or (self._length(test, step) if is_a_length else None)
        return [one for one in found.values() if one is not None]

    def _counter(self, test: Instruction, load: Instruction) -> Limiter | None:
        stores = [one for store in self._stores(load) for one in _arms(store)]
        steps = [store for store in stores if _is_a_step(store, place_of(load))]
        name = name_of_place(place_of(load))
        if type(load.data) is Variable and load.data.storage is Storage.LOCAL:
            steps = [store for store in steps if store.block in self._inside]
        if not steps or any(one.op is Op.CALL and name_of(one) == "len" for one in users(load)):
            return None
        resets = [store for store in stores if store.args[-1].op is Op.CONST and not is_constructor(store.code)]
        elsewhere = {store.code for store in resets} - {self._code}
        is_kept_together = spelling.counts_failures(name) and elsewhere & {store.code for store in steps}
        if is_kept_together or (elsewhere and spelling.names_a_streak(name)):
            return None  # It counts failures in a row.
        moves = [store for store in stores if store.block in self._inside and store not in resets]
        is_in_sight = all(store.block in self._inside for store in steps) and not spelling.names_a_cost(name)
        is_in_sight &= all(store.block.loop is self._blocks[0].loop for store in moves) or spelling.counts_failures(
            name
        )
        own = frozenset(store.block for store in resets if store.block in self._inside)
        moving = [block for one in moves for block in (one.block, *dict(self.switches(one.block)))]
        return Limiter("count", test, load.text, frozenset(moving) if is_in_sight else None, own)

    def _depth(self, test: Instruction, parameter: Instruction) -> Limiter | None:
        """Return the limiter of a parameter that recursive calls step. A call that leaves it out sets it back."""
        stepping, omitting, own = set(), set(), set()
        for call in self._again:
            if name_of(call).rpartition(".")[2] != self._code.name:
                own.add(call.block)  # It goes round by another function, where it may be stepped.
                continue
            given = bindings(call, self._code, self._program.calls.offsets(call, self._code)[-1])
            values = [one for one, taker, _, _ in given if taker is parameter]
            if any(is_prim(one, *_STEPS) for one in data_slice(values, through_calls=False)):
                stepping.add(call.block)
            elif not values:
                omitting.add(call.block)
        if not stepping and not (own and spelling.names_a_count(parameter.data.name)):
            return None
        return Limiter("count", test, parameter.data.name, frozenset(stepping | own), frozenset(omitting))

    def _length(self, test: Instruction, container: Instruction) -> Limiter | None:
        place = place_of(container)
        # A set that is given what it has already does not grow.
        growing = [one for one in changes(self._blocks, place) if grows(one) and not name_of(one).endswith(".add")]
        if growing and not any(store.block in self._inside and not grows(store) for store in self._stores(container)):
            is_in_sight = type(place) is Variable and all(one.block.loop is self._blocks[0].loop for one in growing)
            steps = frozenset(one.block for one in growing) if is_in_sight else None
            return Limiter("length", test, f"len({container.text})", steps)
        return None

    def _stores(self, load: Instruction) -> list[Instruction]:
        """Return the assignments to a place, anywhere. Those to an unknown object's attribute are looked for nearby."""
        place, resolver = place_of(load), self._program.resolver
        if type(load.data) is Variable:
            return [one for one in resolver.uses.assignments(load.data) if one.op is Op.STORE]
        if is_attribute(load) and (owners := tuple(t for t in resolver.things(load.args[0]) if t.kind == "instance")):
            found = (one.instruction for one in resolver.touches.stores(load.data, owners))
            stores = (one for one in found if one.op is Op.STORE and type(one.data) is str)
            return [one for one in stores if resolver.classes.may_meet(resolver.things(one.args[0]), owners)]
        codes = dict.fromkeys((self._code, load.code))
        return [one for code in codes for one in _heap_stores(code).get(place, ())]

    def _is_general(self, limiter: Limiter, source: Source) -> bool:
        """Whether a helper's limiter is for every pass, and not for the failures that it handles."""
        block = limiter.test.block
        if limiter.kind == "source":
            return len(source.calls) == 1 and len(block.code.instructions) <= 4 * limits.SMALL_FUNCTION
        if not source.calls or each_call_meets(block.code, {block, *(one for one, _ in self.switches(block))}):
            return True
        name = limiter.counter
        if limiter.kind == "budget" and not any(
            is_deliberate(one.end) for side in (0, 1) for one in _after(block, side)
        ):
            return len(block.code.instructions) <= 2 * limits.SMALL_FUNCTION
        return not (is_in_a_handler(block) or spelling.counts_failures(name) or spelling.counts_attempts(name))

    def _in_place(self, limiter: Limiter, source: Source) -> Limiter:
        blocks = [limiter.test.block, *(call.block for call in source.calls)]
        return replace(limiter, switches=[one for block in blocks for one in self.switches(block)])


def _by_name(source: Source, measure: list[Source], limit: list[Source]) -> list[Limiter]:
    """Return the limiter of a number that unseen code keeps, if both sides are named as that and its limit are."""
    test, calls = source
    if not is_prim(test, *ORDERINGS):
        return []
    bounds = " ".join(name_of(one.step) or name_of_place(place_of(one.step)) for one in limit)
    if {"context", "window"} & spelling.words(bounds):
        return []
    if name_of(measure[0].step) == "len" and is_attribute(listed := measure[0].step.args[-1]):
        is_a_cap = spelling.names_a_limit(bounds) and _is_rooted(listed) and not calls
        return [Limiter("length", test, measure[0].step.text, limit=limit)] if is_a_cap else []
    # A helper's own numbers begin again with each call.
    kept = [one.step for one in measure if not one.calls or (is_attribute(one.step) and _is_rooted(one.step))]
    kept = [one for one in kept if one.op in (Op.LOAD, Op.CALL) and not (_stores_of(one) and _is_fixed(one))]
    for name in (name_of(one) or name_of_place(place_of(one)) for one in kept):
        last = name.rpartition(".")[2]
        is_spent = spelling.names_a_cost(name) or spelling.names_a_time(last) or spelling.names_a_count(last)
        is_spent |= "count" in spelling.words(last)
        if not is_spent or spelling.counts_failures(name) or spelling.words(last) & {"max", "limit", "timeout"}:
            continue
        is_literal = limit[0].step.op is Op.CONST and not calls
        is_left = bool(spelling.words(last) & {"remaining", "left", "budget"})
        if (
            spelling.names_a_limit(bounds)
            or spelling.names_a_time(bounds)
            or (is_literal and (is_left or limit[0].step.data > 1))
        ):
            return [Limiter("budget", test, name, limit=limit)]
    return []


def _after(block: Block, side: int) -> Iterable[Block]:
    return only_after(block, side) if block.end.op is Op.BRANCH else ()


def _is_rooted(load: Instruction) -> bool:
    """Whether an attribute is of something that its function is given, and not of something that it makes."""
    while is_attribute(load):
        load = load.args[0]
    return load.op is Op.LOAD and all(store.args[0].op is Op.PARAM for store in _stores_of(load))


def _is_a_latch(load: Instruction) -> bool:
    """Whether a function tests a flag and sets it, and never clears it, so that it does something once."""
    values = [store.args[-1] for store in _heap_stores(load.code).get(load.data, ())]
    is_tested = any(is_prim(user, "truth") for user in users(load))
    return is_tested and bool(values) and all(one.op is Op.CONST and one.data is True for one in values)


def _is_fixed(load: Instruction) -> bool:
    return all(store.args[0].op in (Op.CONST, Op.PARAM) for store in _stores_of(load))


def _stores_of(load: Instruction) -> list[Instruction]:
    """Return the assignments, in the same function, to the variable that is loaded."""
    if load.op is not Op.LOAD or type(load.data) is not Variable:
        return []
    return [one for one in accesses(load.code)[load.data] if one.op is Op.STORE]


@per_code
def _heap_stores(code: Code) -> dict[Hashable, list[Instruction]]:
    found: dict[Hashable, list[Instruction]] = {}
    for one in code.instructions:
        if one.op is Op.STORE and type(one.data) is not Variable:
            found.setdefault(place_of(one), []).append(one)
    return found


def _arms(store: Instruction) -> list[Instruction]:
    """Return the assignments of each arm of `x = a if test else b`, or else the one that is given."""
    return _stores_of(store.args[-1]) if is_temporary(store.args[-1].data) else [store]


def _is_a_step(store: Instruction, place: Hashable | None) -> bool:
    """Whether a place is given a number that is computed from its old one."""
    sums = (one for one in data_slice([store.args[-1]], through_calls=False) if is_prim(one, *_STEPS))
    numeric = [one for one in sums if not any(_is_no_number(arg) for arg in one.args)]
    return any(place_of(one) == place for one in data_slice(numeric, through_calls=False))


def _is_no_number(value: Instruction) -> bool:
    return (
        value.op is Op.NEW or is_prim(value, "concat", "format") or (value.op is Op.CONST and type(value.data) is str)
    )


def _is_counted_down(stores: Iterable[Instruction]) -> bool:
    return any(is_prim(store.args[-1], "sub", "isub") for store in stores)


def _gives_an_index(item: Instruction) -> bool:
    return any(
        name_of(one).endswith(("count", "enumerate", "range")) for one in data_slice([item]) if one.op is Op.CALL
    )


def changes(blocks: Iterable[Block], place: Hashable | None) -> Iterator[Instruction]:
    """Yield the calls of a container's methods that change it, and the assignments and deletions of it."""
    for one in (one for block in blocks for one in block.instructions):
        if one.op is Op.CALL and is_attribute(method := one.args[0]):
            if method.data in library.MUTATING and place_of(method.args[0]) == place:
                yield one
        elif (one.op is Op.DELETE or (one.op is Op.STORE and one.data is not None)) and place_of(one) == place:
            yield one


def grows(change: Instruction) -> bool:
    if change.op is Op.CALL:
        return change.args[0].data in library.GROWING
    return change.op is Op.STORE and is_prim(change.args[-1], "add", "iadd")


@per_code
def _before_raising(code: Code) -> list[Instruction]:
    """The tests that decide whether a function raises on purpose."""
    ends = (block for block in code.blocks if block.end.op is Op.RAISE and is_deliberate(block.end))
    nearest = (branch for end in ends for branch, _ in list(controllers(end))[:2])
    return list(dict.fromkeys(branch.end.args[0] for branch in nearest))


@per_code
def _before_returning(code: Code) -> list[Instruction]:
    """What a function returns, and the tests that decide that or what it yields."""
    results = {place_of(one) for one in data_slice(returns(code), through_calls=False)} - {None}

    def decides(step: Instruction) -> bool:
        is_yield = step.op is Op.SUSPEND and step.data != "await"
        return step.op is Op.RETURN or is_yield or (step.op is Op.STORE and place_of(step) in results)

    tests = (
        tested(block.end)[0]
        for block in code.blocks
        if block.end.op is Op.BRANCH
        and any(decides(one) for side in (0, 1) for after in only_after(block, side) for one in after.instructions)
    )
    return [*tests, *returns(code)]

"""Follow a value back from one pass of a loop: through variables, helpers, properties and their parameters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import bindings
from dataflow.analysis.facts.classes import is_constructor
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import Block, Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, returns, tested, users
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE
from dataflow.analysis.roles.call_graph import NameCallGraph
from dataflow.analysis.roles.callees import decorated, functions_of, is_a_stub
from dataflow.analysis.roles.control_dependence import controllers, only_after, place_of
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.name_hints import is_distinctive

_NUMERIC = frozenset("len min max int float sum abs round bool".split())
_LOGICAL = frozenset("bool any all isinstance".split())
_LOOKUPS = ("isinstance", "getattr", "hasattr", ".get")

Calls = tuple[Instruction, ...]


class Source(NamedTuple):
    """A value, and the calls that lead from the loop's function to its own."""

    step: Instruction
    calls: Calls = ()


class Pass:
    """One pass of a loop is `blocks`. A recursion has its whole function, and comes round by the calls `again`."""

    def __init__(self, program: Program, name_graph: NameCallGraph, blocks: list[Block], again: Calls = ()) -> None:
        self.program, self._name_graph, self.again = program, name_graph, again
        self.blocks, self.start, self.code = blocks, blocks[0], blocks[0].code
        self.steps = [one for block in blocks for one in block.instructions]
        self._inside = set(blocks)
        self._written = {place_of(one) for one in self.steps if one.op is Op.STORE}
        self._callees: dict[Instruction, list[Code]] = {}

    def __contains__(self, step: Instruction) -> bool:
        return step.block in self._inside

    def is_direct(self, step: Instruction) -> bool:
        """Whether an instruction is in the pass, and in no loop within it."""
        return step in self and step.block.loop is self.start.loop

    @cached_property
    def helpers(self) -> list[Code]:
        """The functions that it calls itself."""
        return list(dict.fromkeys(code for one in self.steps if one.op is Op.CALL for code in self.callees(one)))

    def callees(self, call: Instruction) -> list[Code]:
        """Return the functions that a call or a property runs. A few that only have its name will do."""
        if call not in self._callees:
            codes = self._called(call) if call.op is Op.CALL else self._getters(call)
            own = (code for code in codes if code.kind == "function" and code is not self.code)
            wanted = [code for code in own if not is_a_stub(code) and not is_constructor(code)]
            self._callees[call] = wanted[: limits.INLINE_TARGETS]
        return self._callees[call]

    def _called(self, call: Instruction) -> list[Code]:
        if (codes := functions_of(self.program, call.args[0])) or call.code.module is None:
            return codes or [code for code, _ in self.program.calls.targets(call).functions]
        name = name_of(call)
        named = self._name_graph.callees(self._name_graph.around(call.code), name) if is_distinctive(name) else []
        return decorated(self._name_graph, call.args[0]) or [one.code for one in named[: limits.INLINE_TARGETS]]

    def _getters(self, load: Instruction) -> list[Code]:
        resolver = self.program.resolver
        owners = (owner for owner in resolver.abstract_values(load.args[0]) if owner.kind == "instance")
        return [one.of for owner in owners for one in resolver.lookup_code(owner, load.data) if one.kind == "getter"]

    def arguments(self, call: Instruction, parameter: Instruction) -> list[Instruction]:
        given = bindings(call, parameter.code, self.program.calls.offsets(call, parameter.code)[-1])
        return [one for one, taker, is_spread, _ in given if taker is parameter and not is_spread]

    def stores(self, load: Instruction) -> list[Instruction]:
        """Return the assignments to a place. Those to an item, or in an unknown object, are looked for nearby."""
        resolver = self.program.resolver
        if type(load.data) is Variable:
            return [one for one in resolver.uses.assignments(load.data) if one.op is Op.STORE]
        if is_attribute(load) and (
            owners := tuple(t for t in resolver.abstract_values(load.args[0]) if t.kind == "instance")
        ):
            found = (one.instruction for one in resolver.attribute_accesses.stores(load.data, owners))
            stores = (one for one in found if one.op is Op.STORE and type(one.data) is str)
            return [one for one in stores if resolver.classes.may_meet(resolver.abstract_values(one.args[0]), owners)]
        codes = dict.fromkeys((self.code, load.code, *self.helpers))
        return [one for code in codes for one in heap_stores(code).get(place_of(load), ())]

    def control_dependencies(self, source: Source) -> Iterator[Source]:
        """Yield what the truth of a value rests on, one step back."""
        step, calls = source
        if (step.op is Op.CALL or is_attribute(step)) and len(calls) < limits.SUMMARY_DEPTH:
            yield from (Source(one, (*calls, step)) for code in self.callees(step) for one in _before_returning(code))
        if is_attribute(step) and not calls and not _is_called(step):
            yield from (Source(one, (step,)) for one in self._before_setting(step))
        if step.op is not Op.CALL:
            yield from self._values(source) or (Source(one, calls) for one in step.args)
        elif name_of(step) in _LOGICAL or place_of(step) is not None:
            yield from (Source(one, calls) for one in step.args)

    def _before_setting(self, flag: Instruction) -> Iterator[Instruction]:
        """Yield what other functions give an attribute, and the tests on their way to that."""
        for store in self.stores(flag):
            if store.code is not self.code and not is_constructor(store.code):
                yield store.args[-1]
                yield from (branch.end.args[0] for branch, _ in controllers(store.block))

    def operands(self, value: Instruction, calls: Calls = ()) -> list[Source]:
        """Return a number, and all that it is computed from."""
        queue, seen = [Source(value, calls)], {value}
        for source in queue:
            fresh = [one for one in self._parts(source) if one.step not in seen and len(queue) < limits.LIMITER_STEPS]
            seen.update(one.step for one in fresh)
            queue += fresh
        return queue

    def _parts(self, source: Source) -> list[Source]:
        step, calls = source
        parts: Iterable[Instruction]
        if is_prim(step, *ARITHMETIC, *IN_PLACE, "neg", "next", "iter", "unpack", "aiter", "anext"):
            parts = step.args
        elif step.op is Op.LOAD and step.data is None and is_prim(step.args[0], "unpack"):
            parts = step.args[:1] if step.args[1].data == 0 else ()  # The index that `enumerate` gives.
        elif step.op is Op.CALL and name_of(step) in _NUMERIC:
            parts = step.args[1:]
        elif step.op is Op.CALL and name_of(step).endswith(".total_seconds"):
            parts = step.args[0].args
        elif (step.op is Op.CALL or is_attribute(step)) and len(calls) < limits.SUMMARY_DEPTH:
            small = (code for code in self.callees(step) if len(code.instructions) <= limits.SMALL_FUNCTION)
            return [Source(one, (*calls, step)) for code in small for one in returns(code)]
        else:
            return self._values(source)
        return [Source(one, calls) for one in parts]

    def _values(self, source: Source) -> list[Source]:
        """Return what a parameter or a function's own variable is given."""
        step, calls = source
        if step.op is Op.PARAM and calls and calls[-1].op is Op.CALL:
            return [Source(one, calls[:-1]) for one in self.arguments(calls[-1], step)]
        return [Source(store.args[0], calls) for store in local_stores(step)]

    def switches(self, block: Block) -> list[tuple[Block, int]]:
        """Return the tests of settings that stand right before a block, each with the side that leads to it."""
        found = []
        for branch, side in controllers(block, self.start if block in self._inside else None):
            if not self._is_of_a_setting(branch.end):
                break
            found.append((branch, side))
        return found

    def _is_of_a_setting(self, branch: Instruction) -> bool:
        steps = [branch.args[0]]
        for step in steps:
            if (step.op is Op.CALL and not name_of(step).endswith(_LOOKUPS)) or is_prim(step, "done", "matches"):
                return False
            if branch in self and step.op is Op.LOAD and place_of(step) in self._written:
                stores = [one for one in local_stores(step) if one in self]
                if len(stores) != 1 or len(steps) > limits.SMALL_FUNCTION:
                    return False
                steps.append(stores[0].args[0])
            steps += step.args
        return any(step.op is Op.LOAD for step in steps)


def local_stores(load: Instruction) -> list[Instruction]:
    """Return the assignments, in the same function, to the variable that is loaded."""
    if load.op is not Op.LOAD or type(load.data) is not Variable:
        return []
    return [one for one in accesses(load.code)[load.data] if one.op is Op.STORE]


@per_code
def heap_stores(code: Code) -> dict[Hashable, list[Instruction]]:
    found: dict[Hashable, list[Instruction]] = {}
    for one in code.instructions:
        if one.op is Op.STORE and type(one.data) is not Variable:
            found.setdefault(place_of(one), []).append(one)
    return found


def changes(steps: Iterable[Instruction], place: Hashable | None) -> Iterator[Instruction]:
    """Yield the calls of a container's methods that change it, and the assignments and deletions of it."""
    for one in steps if place is not None else ():
        if one.op is Op.CALL and is_attribute(method := one.args[0]):
            if method.data in library.MUTATING and place_of(method.args[0]) == place:
                yield one
        elif (one.op is Op.DELETE or (one.op is Op.STORE and one.data is not None)) and place_of(one) == place:
            yield one


def grows(change: Instruction) -> bool:
    if change.op is Op.CALL:
        return change.args[0].data in library.GROWING
    return change.op is Op.STORE and is_prim(change.args[-1], "add", "iadd")


def _is_called(value: Instruction) -> bool:
    return any(user.op is Op.CALL and user.args[0] is value for user in users(value))


@per_code
def _before_returning(code: Code) -> list[Instruction]:
    """What a function returns, and the tests that decide that or what it yields."""
    results = {place_of(one) for one in data_slice(returns(code), through_calls=False)} - {None}

    def decides(step: Instruction) -> bool:
        is_yield = step.op is Op.SUSPEND and step.data != "await"
        return step.op is Op.RETURN or is_yield or (step.op is Op.STORE and place_of(step) in results)

    deciding = {block for block in code.blocks if any(map(decides, block.instructions))}
    branches = (block for block in code.blocks if block.end.op is Op.BRANCH)
    tests = (tested(one.end)[0] for one in branches if any(not deciding.isdisjoint(only_after(one, s)) for s in (0, 1)))
    return [*tests, *returns(code)]

"""Limiters that are no numbers: a work list that is drained, and a source of data that runs out."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import receiver_of
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import Block, Instruction, Op, Variable
from dataflow.analysis.ir.chains import base_of, is_attribute, is_prim, tested
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.slices import Pass, changes, grows
from dataflow.analysis.roles.control_dependence import controllers, is_in_a_handler, name_of_place, place_of
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee, gives_the_next, names_a_count, words

_ENDLESS = ("count", "cycle", "repeat")


class WorkLists:
    def __init__(self, models: Models, one: Pass) -> None:
        self._models, self._pass = models, one

    def behind(self, branch: Instruction) -> Iterator[Limiter]:
        """Yield those that an exit's test is of."""
        value = tested(branch)[0]
        if is_prim(value, "done"):
            yield from self._iterated(value)
            return
        if is_prim(value, "in"):
            # As where each thing is tried once, or each option is dropped in turn.
            is_changed = any(grows(one) or _shrinks(one) for one in changes(self._pass.steps, place_of(value.args[1])))
            yield from [Limiter("source", value)] if is_changed and not self.is_an_answer(value.args[0]) else []
            return
        subject = value.args[0] if is_prim(value, "is", "eq", "ne", *ORDERINGS) else value
        if subject.op is Op.CALL and name_of(subject) == "len" and subject.args[1:]:
            subject = subject.args[1]
        if subject.op is Op.LOAD and (found := self._work_list(value, subject)):
            yield found
        elif (self._is_taken(subject) or self._is_passed_anew(value)) and not self.is_an_answer(value):
            yield Limiter("source", value)

    def _is_passed_anew(self, test: Instruction) -> bool:
        """Whether a recursion tests a parameter that it gives something else, as in `again(retry=False)`."""
        steps = [
            test,
            *(one for call in data_slice([test]) if name_of(call) in ("isinstance", "len") for one in call.args),
        ]
        given = (one for one in data_slice(steps, through_calls=False) if one.op is Op.PARAM)
        names = {one.data.name for one in given if one is not receiver_of(one.code)}
        code = self._pass.code
        changed = {name_of_place(place_of(one)) for one in code.instructions if _changes_a_parameter(one)}
        passed = ({name_of(one) for one in call.args[1:]} for call in self._pass.again)
        return not (is_prim(test, *ORDERINGS) and any(map(names_a_count, names))) and any(
            names - (kept - changed) for kept in passed
        )

    def descents(self) -> Iterator[Limiter]:
        """Yield one for each recursive call that is given a part of what its caller was, as in a walk of a tree."""
        for call in self._pass.again:
            for value in call.args[1:]:
                steps = list(data_slice([value]))
                is_part = value.op is Op.LOAD and (
                    type(value.data) is not Variable or any(is_prim(s, "next") for s in steps)
                )
                wholes = {one.data.name for one in steps if one.op is Op.PARAM and one is not receiver_of(one.code)}
                passed = {name_of(one) for one in call.args[1:] if type(one.data) is Variable}
                if is_part and wholes - passed and not self.is_an_answer(value):
                    yield Limiter("source", call)

    def is_an_answer(self, value: Instruction) -> bool:
        """Whether a value is computed from what a model or a tool says."""
        calls = (one for one in data_slice([value]) if one.op is Op.CALL and one in self._pass)
        return any(self._models.reached_by(call) for call in calls if call not in self._pass.again)

    def _is_taken(self, value: Instruction) -> bool:
        steps = [one for one in data_slice([value]) if one in self._pass]
        calls = [name_of(one) for one in steps if one.op is Op.CALL]
        held = [name_of_place(place_of(one)) for one in data_slice([value], through_calls=False)]
        return bool(calls) and (any(map(gives_the_next, [*calls, *held])) or self._is_a_librarys_state(value, steps))

    def _is_a_librarys_state(self, value: Instruction, steps: list[Instruction]) -> bool:
        """Whether a test is of an object that a library's function is given, and gives back one step on."""
        place, targets = place_of(base_of(value)), self._pass.program.calls.targets
        calls = (one for one in steps if one.op is Op.CALL and place in map(place_of, one.args[1:]))
        return is_attribute(value) and any(targets(one).externals and not targets(one).functions for one in calls)

    def _iterated(self, test: Instruction) -> Iterator[Limiter]:
        """A `for` ends when its items do, unless it is one of the few kinds that are made to be endless."""
        if not self._pass.is_direct(test):
            return
        iterable = test.args[0].args[0].args[0]
        while iterable.op is Op.CALL and name_of(iterable).endswith(("enumerate", "tqdm")) and iterable.args[1:]:
            iterable = iterable.args[1]
        made = [one for one in data_slice([iterable], through_calls=False) if one.op is Op.CALL]
        if stops := [stop for call in made for stop in _stops(call)]:
            yield Limiter("count", iterable, limit=[one.step for stop in stops for one in self._pass.operands(stop)])
        elif not (made and all(map(_is_endless, made))):
            yield Limiter("work", iterable, resets=self._refills(place_of(iterable)))

    def _work_list(self, test: Instruction, container: Instruction) -> Limiter | None:
        place = place_of(container)
        takes = [one for one in changes(self._pass.steps, place) if _shrinks(one)]
        if is_prim(test, "gt") and test.args[1].data == 1 and type(test.args[1].data) is int:
            # Parts are merged until one is left.
            takes += [
                one for one in changes(self._pass.steps, place) if one.op is Op.STORE and container is not test.args[0]
            ]
            return Limiter("work", test, container.text) if takes else None
        helpers = self._pass.helpers if is_attribute(container) else []
        elsewhere = [one for code in helpers for one in changes(code.instructions, place)]
        if not takes and not any(map(_shrinks, elsewhere)):
            return None
        if any(grows(one) and self._models.within(one.code) is Callee.MODEL for one in elsewhere):
            return None
        is_visible = not elsewhere and all(self._pass.is_direct(one) for one in takes)
        steps = frozenset(one.block for one in takes) if is_visible else None
        return Limiter("work", test, container.text, steps, self._refills(place))

    def _refills(self, place: Hashable | None) -> frozenset[Block]:
        """Return where a list gets what a model asks for, or gets back what failed, with no test of how often."""
        found, start = set(), self._pass.start
        for change in changes(self._pass.steps, place):
            tests = (tested(branch.end)[0] for branch, _ in controllers(change.block, start))
            if _shrinks(change) or any(is_prim(test, "in", *ORDERINGS) for test in tests if test.block is not start):
                continue
            if is_in_a_handler(change.block, start) or self.is_an_answer(change.args[-1]):
                found.add(change.block)
        return frozenset(found)


def _changes_a_parameter(step: Instruction) -> bool:
    return step.op in (Op.STORE, Op.DELETE) and not (step.args and step.args[-1].op is Op.PARAM)


def _stops(call: Instruction) -> tuple[Instruction, ...]:
    """Return the argument at which a `range` stops, or an `islice` of something endless."""
    name, given = name_of(call).rpartition(".")[2], call.args[1:]
    if name == "islice" and given and given[0].op is Op.CALL and _is_endless(given[0]):
        return given[1:3][-1:]
    return given[:2][-1:] if name == "range" else ()


def _is_endless(call: Instruction) -> bool:
    name = name_of(call)
    if name == "iter":
        return len(call.args) == 3
    module, _, last = name.rpartition(".")
    is_sized = last == "repeat" and len(call.args) > 2
    return last in _ENDLESS and words(module) <= {"itertools", "it"} and not is_sized


def _shrinks(change: Instruction) -> bool:
    if change.op is Op.CALL:
        return change.args[0].data in library.SHRINKING | {"difference_update"}
    if change.op is Op.DELETE:
        return True
    value = change.args[-1]
    is_rest = value.op is Op.LOAD and value.data is None and is_prim(value.args[1], "slice")
    return (is_rest or is_prim(value, "sub", "isub")) and place_of(value.args[0]) == place_of(change)

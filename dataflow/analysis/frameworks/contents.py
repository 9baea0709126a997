"""What a call's arguments, a dict, a list or a library's record hold, once the changes to them are counted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from dataflow.analysis.facts.abstract_values import external
from dataflow.analysis.facts.classes import is_receiver
from dataflow.analysis.facts.library import GROWING, MUTATING, REORDERING
from dataflow.analysis.facts.points_to import ValueFlow
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.reaching_definitions import between, dominates
from dataflow.analysis.frameworks.values import (
    ABSENT,
    UNKNOWN,
    Frame,
    Source,
    Value,
    Values,
    coming_from,
    distinct,
    written_as,
)
from dataflow.analysis.ir import ITEM, Instruction, Op
from dataflow.analysis.ir.cfg import may_follow
from dataflow.analysis.ir.chains import is_attribute, is_prim, users
from dataflow.analysis.ir.ops import IN_PLACE

_DICT_COPIES = ("builtins.dict", "copy.copy", "copy.deepcopy")
_LIST_COPIES = ("builtins.list", "builtins.tuple")
_RECORD_COPIES = ("model_copy", "copy", "replace")


class Contents:
    """`read` has the calls, displays and stores in which a setting was found."""

    def __init__(self, program: Program, follow: Callable[[Instruction, Frame], Values]) -> None:
        self._program, self._follow = program, follow
        self.read: set[Instruction] = set()

    def argument(self, call: Instruction, frame: Frame, name: str, positional: Sequence[str] = ()) -> Values:
        """Return what a call gives a parameter. `positional` are the parameters that can be given by position."""
        given, roles = call.args[1:], call.data
        place = roles.index(name) if name in roles else None
        if place is None and name in positional:
            before = [role for role in roles if role in ("", "*")][: positional.index(name) + 1]
            if "*" in before:
                return [UNKNOWN]
            place = len(before) - 1 if len(before) > positional.index(name) else None
        if place is not None:
            return self._found(given[place], frame, call)
        found = [ABSENT]
        for spread in (value for value, role in zip(given, roles, strict=True) if role == "**"):
            found = _over(found, self._items(spread, frame, name, call))
        return found

    def field(self, record: Value, name: str, positional: Sequence[str]) -> Values:
        """Return a setting of one of a library's objects, which keeps its arguments as attributes or items."""
        made = record.at
        assert made is not None
        found = self.argument(made, record.frame, name, positional)
        if not any(map(self._program.uses.count, (name, "setattr", *_RECORD_COPIES))):
            return found
        flow = self._program.points_to.onward(made)
        for step, value in sorted(self._assignments(record, name, flow), key=lambda pair: pair[0].order):
            frame = record.frame if step.code is made.code else ()
            new = coming_from(self._found(value, frame, step), Source.PASSED) if value else [UNKNOWN]
            found = new if self._is_prompt(made, step, flow) else [*found, *new]
        return distinct(found)

    def _assignments(
        self, record: Value, name: str, flow: ValueFlow
    ) -> Iterator[tuple[Instruction, Instruction | None]]:
        resolver, owners = self._program.resolver, (external(f"{record.data}()"),)
        for step, receiver, value, _ in resolver.attribute_accesses.stores(name, owners):
            assert receiver is not None and record.at is not None
            avals = resolver.abstract_values(receiver)
            # A decorator leaves its own object in an attribute of the function, as `retry` does.
            is_inside = any(aval.kind == "external" and aval.of.startswith(f"{record.data}()()") for aval in avals)
            is_own = (
                is_receiver(receiver) and is_receiver(record.at.args[0].args[0]) if record.at.args[0].args else False
            )
            is_possible = (is_own or not flow.is_complete) and resolver.classes.may_meet(avals, owners)
            if receiver in flow.aliases or is_inside or is_possible:
                yield step, value
        for alias in flow.aliases:
            for step in users(alias):
                if step.op is Op.STORE and step.data is ITEM and step.args[0] is alias:
                    if resolver.may_name(step.args[1], name):
                        yield step, step.args[2] if step.args[1].op is Op.CONST else None
                elif is_attribute(step) and step.data in _RECORD_COPIES:
                    for call in (one for one in users(step) if one.op is Op.CALL and one.args[0] is step):
                        updates = [one for one, role in zip(call.args[1:], call.data, strict=True) if role == "update"]
                        if any(self._items(update, (), name, call) != [ABSENT] for update in updates):
                            yield call, None
                elif step.op is Op.CALL and step.args[1:2] == (alias,):
                    callees = resolver.abstract_values(step.args[0])
                    is_a_copy = callees in ((external("dataclasses.replace"),), (external("copy.replace"),))
                    is_a_store = callees == (external("builtins.setattr"),)
                    is_computed = is_a_store and any(key.op is not Op.CONST for key in step.args[2:3])
                    if is_a_copy and name in step.data:
                        yield step, step.args[1 + step.data.index(name)]
                    elif is_computed or (is_a_copy and self.argument(step, (), name) != [ABSENT]):
                        yield step, None

    def item(self, holder: Value, key: str, reader: Instruction) -> Values:
        """Return what a dict has under a key when an instruction reads it."""
        made = holder.data if holder.kind == "keywords" else holder.at
        found = self._first_item(holder, key)
        if made is None or found == [UNKNOWN] or (holder.kind == "given" and made.op is not Op.PARAM):
            return found
        frame = (*holder.frame, holder.at) if holder.kind == "keywords" and holder.at else holder.frame
        for step, is_sure in self._changes(made, reader):
            new = self._changed(found, step, key, frame if step is None or step.code is made.code else ())
            if step is not None and step.code is not reader.code and not is_sure:
                new = coming_from([one for one in new if one not in found], Source.ASSIGNED)
            found = new if is_sure else distinct([*found, *new])
        return coming_from(found, holder.source)

    def _first_item(self, holder: Value, key: str) -> Values:
        made, frame = holder.at, holder.frame
        if made is None:
            return [UNKNOWN]
        if holder.kind == "given":
            return [replace(holder, written=None, is_set=False)]
        if holder.kind == "keywords":
            is_taken = any(one.data.name == key for one in holder.data.code.body.parameters)
            return [ABSENT] if is_taken else self.argument(made, frame, key)
        if holder.kind == "display" and holder.data == "dict":
            found = [ABSENT]
            for name, value in zip(made.args[::2], made.args[1::2], strict=True):
                found = self._stored(found, name, key, value, frame, made)
            return found
        if holder.kind == "operation" and holder.data == "or":
            return _over(*(self._items(operand, frame, key, made) for operand in made.args))
        if holder.kind == "object" and holder.data in _DICT_COPIES:
            first = self._items(made.args[1], frame, key, made) if made.data[:1] == ("",) else [ABSENT]
            return _over(first, self.argument(made, frame, key))
        if holder.kind == "object" and holder.data == "builtins.dict().copy":
            return self._items(made.args[0].args[0], frame, key, made)
        return [UNKNOWN]

    def _changed(self, before: Values, step: Instruction | None, key: str, frame: Frame) -> Values:
        if step is None:
            return [UNKNOWN]
        if step.op is Op.STORE or step.op is Op.DELETE:
            return self._stored(before, step.args[1], key, step.args[2] if step.args[2:] else None, frame, step)
        if step.op is Op.PRIM:
            return _over(before, self._items(step.args[1], frame, key, step))
        method, given = step.args[0].data, step.args[1:]
        if method == "update":
            first = self._items(given[0], frame, key, step) if step.data[:1] == ("",) else [ABSENT]
            return _over(_over(before, first), self.argument(step, frame, key))
        if method == "pop" and given:
            return self._stored(before, given[0], key, None, frame, step)
        if method == "setdefault" and given[1:]:
            return _over(self._stored([ABSENT], given[0], key, given[1], frame, step), before)
        return [ABSENT] if method == "clear" else [UNKNOWN]

    def _stored(
        self, before: Values, name: Instruction, key: str, value: Instruction | None, frame: Frame, at: Instruction
    ) -> Values:
        names = self._follow(name, frame)
        if any(one.kind != "const" for one in names):
            return [UNKNOWN]
        if all(one.data != key for one in names):
            return before
        new = self._found(value, frame, at) if value else [ABSENT]
        return new if len(names) == 1 else [*before, *new]

    def elements(self, holder: Value, reader: Instruction) -> list[Values]:
        """Return what each element of a list may be. One that may not be there may be `absent`."""
        made, frame = holder.at, holder.frame
        if made is None or not is_a_list(holder):
            return [[holder]]
        if holder.kind == "display":
            found = [self._follow(element, frame) for element in made.args]
        else:
            found = [one for part in made.args[made.op is Op.CALL :] for one in self._elements(part, frame, made)]
        for step, is_sure in self._changes(made, reader):
            method = step and (step.args[0].data if step.op is Op.CALL else step.data)
            if step is None or method not in (*GROWING, *REORDERING, "iadd"):
                return [[UNKNOWN]]
            inner = frame if step.code is made.code else ()
            if method in ("extend", "iadd"):
                new = self._elements(step.args[-1], inner, step)
            else:
                new = [self._follow(step.args[-1], inner)] if method in GROWING else []
            found += new if is_sure else [[*one, ABSENT] for one in new]
        return found

    def _elements(self, value: Instruction, frame: Frame, reader: Instruction) -> list[Values]:
        options = self._follow(value, frame)
        found = [element for one in options for element in self.elements(one, reader)]
        return found if len(options) == 1 else [[*one, ABSENT] for one in found]

    def _items(self, value: Instruction, frame: Frame, key: str, reader: Instruction) -> Values:
        holders = [one for one in self._follow(value, frame) if not one.is_none]
        return distinct([one for holder in holders for one in self.item(holder, key, reader)]) or [ABSENT]

    def _found(self, value: Instruction, frame: Frame, at: Instruction) -> Values:
        self.read.add(at)
        return written_as(self._follow(value, frame), value)

    def _changes(self, made: Instruction, reader: Instruction) -> Iterator[tuple[Instruction | None, bool]]:
        """Yield what may change a container before it is read, and whether it surely does. None may be anything."""
        if list(users(made)) == [reader]:
            return
        flow = self._program.points_to.onward(made)
        is_near = made.code is reader.code and (made.code.kind == "module" or not flow.is_shared)
        steps = {step: alias for alias in flow.aliases for step in _changing(alias)}
        for step in sorted(steps, key=lambda one: (one.code is not made.code, one.order)):
            is_here = is_near and step.code is made.code
            if is_here and not may_follow(step, reader):
                continue
            if step.op is Op.PRIM and step.data in IN_PLACE and reader is step:
                continue
            is_it = steps[step] is made or [one.at for one in self._follow(steps[step], ())] == [made]
            yield step, is_it and ((is_here and dominates(step, reader)) or self._is_prompt(made, step, flow))
        # The library's own calls only read it, though the search may not know them for the library's.
        if flow.overflowed or not all(_is_like(step, reader) for step in flow.escapes):
            yield None, False

    def _is_prompt(self, made: Instruction, step: Instruction, flow: ValueFlow) -> bool:
        """Whether a change surely follows the making of an object, before anything can use that."""
        steps = between(made, step)
        if steps is None:
            return False
        for call in (one for one in steps if one.op is Op.CALL):
            operands = (*call.args, *call.args[0].args[:1])
            is_a_change = is_attribute(call.args[0]) and call.args[0].data in MUTATING
            is_used = not is_a_change and any(one in flow.aliases for one in operands)
            if is_used or (flow.is_shared and self._program.calls.targets(call).functions):
                return False
        return True


def is_a_list(value: Value) -> bool:
    if value.kind == "display":
        return bool(value.data != "dict")
    return (value.kind, value.data) == ("operation", "add") or (value.kind == "object" and value.data in _LIST_COPIES)


def _is_like(step: Instruction, call: Instruction) -> bool:
    """Whether a step is a call of the same method, or of another method of the same object."""
    if (
        step.op is not Op.CALL
        or call.op is not Op.CALL
        or not (is_attribute(step.args[0]) and is_attribute(call.args[0]))
    ):
        return step is call
    ours, theirs = call.args[0], step.args[0]
    return ours.data == theirs.data or (step.code.top is call.code.top and ours.args[0].text == theirs.args[0].text)


def _changing(alias: Instruction) -> Iterator[Instruction]:
    for step in users(alias):
        if step.args[0] is not alias:
            continue
        if is_prim(step, "append", "extend", "merge", *IN_PLACE) or (
            step.op in (Op.STORE, Op.DELETE) and step.data is ITEM
        ):
            yield step
        elif is_attribute(step) and step.data in MUTATING:
            yield from (call for call in users(step) if call.op is Op.CALL and call.args[0] is step)


def _over(under: Values, over: Values) -> Values:
    """Return an item of one dict once another is merged into it."""
    found = [one for one in over if one.kind != "absent"]
    if len(found) == len(over) and not any(one.kind == "given" and not one.written for one in over):
        return found
    source = max((one.source for one in over if one.kind == "absent"), default=Source.WRITTEN)
    return distinct([*found, *coming_from(under, source)])

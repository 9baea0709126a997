"""The instructions that may write a place, anywhere in the project."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Literal, NamedTuple

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import (
    AbstractValue,
    AbstractValues,
    is_open,
    is_standard,
    may_be_seen,
    type_name,
    types_of,
    union,
)
from dataflow.analysis.facts.classes import is_receiver
from dataflow.analysis.facts.points_to import PointsTo, ValueFlow
from dataflow.analysis.facts.uses import Reflection, ReflectionKind, TooCommon, direct_call, reflections_in
from dataflow.analysis.ir import ITEM, Code, Instruction, Loop, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, users
from dataflow.analysis.ir.ops import IN_PLACE

_WRITING: tuple[ReflectionKind, ...] = ("store", "namespace", "exec")


class Change(IntFlag):
    """Which way a write may move a number or a length."""

    NONE = 0
    UP = 1
    DOWN = 2
    ANY = 3


class Field(NamedTuple):
    kind: Literal["variable", "attribute", "item", "length"]
    key: Hashable = None


LENGTH = Field("length")


class Place(NamedTuple):
    """A field of the object that `source` gives, which is one of `avals`. A variable needs neither.

    `until` is an outermost loop of the source's function, after which a container's contents no longer matter.
    """

    field: Field
    source: Instruction | None = None
    avals: AbstractValues = ()
    until: Loop | None = None


class Write(NamedTuple):
    instruction: Instruction
    change: Change = Change.ANY
    is_own: bool = False  # It is to the `self` of the method that it stands in.


@dataclass
class Writes:
    found: list[Write] = field(default_factory=list)
    unbounded: Change = Change.NONE  # What may happen at any time, in code that could not be pinned down.
    cause: Instruction | None = None
    handed: dict[Instruction, None] = field(default_factory=dict)  # The calls that give the container to unseen code.
    reflective_uses: dict[Reflection, None] = field(default_factory=dict)
    is_given: bool = False
    is_partial: bool = False  # A search stopped early.

    def are_all_by(self, key: Hashable) -> bool:
        """Whether each write spells the attribute or the variable, so that the resolver has seen its value."""
        names = (key, getattr(key, "name", key))
        steps = (write.instruction for write in self.found)
        return not self.unbounded and all(step.data in names or is_prim(step, "import all") for step in steps)


class Writers:
    def __init__(self, points_to: PointsTo) -> None:
        self._points_to, self._resolver = points_to, points_to.resolver
        self._uses, self._classes = self._resolver.uses, self._resolver.classes

    def of(self, place: Place) -> Writes:
        writes, (kind, key) = Writes(), place.field
        try:
            if isinstance(key, Variable):
                self._variable(writes, key)
            elif kind == "attribute":
                self._attribute(writes, place, str(key))
            else:
                assert place.source is not None
                self._contents(writes, self._points_to.aliases_until(place.source, place.until), place.field)
        except TooCommon:
            writes.unbounded = Change.ANY
        return writes

    def may_be(self, value: Instruction, place: Place) -> bool | None:
        """Whether a value may be the object that has a place, or None if the search for that gave up."""
        avals = self._resolver.abstract_values(value)
        if not self._classes.may_meet(avals, place.avals):
            return False
        if place.source is None or any(aval.kind in ("class", "module") for aval in avals):
            return True
        if is_receiver(value) and not is_open(place.avals):
            return True
        if self._points_to.is_fast:
            return not is_open(avals) or _has_same_syntax(value, place.source)
        flow = self._points_to.aliases(place.source)
        if value in flow.aliases:
            return True
        sources = self._points_to.origins(value)
        if self._may_be_its_class(value, sources, place):
            return True
        if flow.handed and not flow.origins.keys().isdisjoint(sources.origins):  # Unseen code may hand it back.
            return True
        if flow.is_complete and not flow.reflective_uses:
            # What unseen code gives may be one object twice, unless their classes differ.
            return flow.is_given and sources.is_given and self._may_both_be_given(value, place)
        made = tuple(
            t for origin in sources.origins for t in self._resolver.abstract_values(origin) if not may_be_seen(t)
        )
        if self._classes.may_meet(made, place.avals):
            return True
        if sources.is_complete and not (sources.is_unpacked and flow.escapes):
            return sources.is_given and self._may_both_be_given(value, place)
        return None if sources.overflowed and (flow.overflowed or not flow.escapes) else True

    def _may_be_its_class(self, value: Instruction, sources: ValueFlow, place: Place) -> bool:
        """A store to a class shows through in each instance that has no such attribute of its own."""
        classes = tuple(aval for aval in self._points_to.made(sources) if aval.kind == "class")
        if self._classes.may_meet(classes, place.avals) or (sources.is_introspected and is_open(place.avals)):
            return True
        if sources.is_complete and not (sources.is_unpacked or sources.is_introspected):
            return False
        flows = (self._points_to.instantiations(cls.of) for cls in self._classes_with(place))
        return any(sources.is_introspected or value in flow.aliases or flow.escapes for flow in flows)

    def _classes_with(self, place: Place) -> AbstractValues:
        """Return the classes whose member an object's attribute may be."""
        assert place.source is not None
        made = self._points_to.made(self._points_to.aliases(place.source))
        instances = (aval for aval in (*place.avals, *made) if aval.kind == "instance")
        members = (one for aval in instances for one in self._resolver.definitions(aval, str(place.field.key)))
        return union([AbstractValue("class", one.owner, False)] for one in members if self._uses.assignments(one))

    def _may_both_be_given(self, value: Instruction, place: Place) -> bool:
        avals = self._resolver.abstract_values(value)
        is_typed = any(aval.kind == "instance" for aval in avals) and not is_open(place.avals)
        if is_typed or place.source is None or value.code is place.source.code:
            return is_typed or place.source is not None
        return (
            not self._points_to.origins(value)
            .given_to.keys()
            .isdisjoint(self._points_to.origins(place.source).given_to)
        )

    def _variable(self, writes: Writes, variable: Variable) -> None:
        writes.found += [Write(store, step_of(store)) for store in self._uses.assignments(variable)]
        if variable.owner.module is None:
            return
        writes.found += map(Write, self._resolver.star_imports_of(variable))
        for reflection in self._uses.reflections_beside(variable.owner):
            kind, word, (instruction, receiver, *_) = reflection
            is_global = word == "globals" or instruction.code.kind == "module"
            if variable.storage is Storage.GLOBAL and kind == "variables" and is_global:
                self._contents(writes, self._points_to.onward(instruction), Field("item", variable.name))
            elif variable.storage is Storage.GLOBAL and kind == "exec" and receiver is None:
                writes.found.append(Write(instruction))
        if variable.storage is Storage.GLOBAL:
            module = Place(Field("attribute", variable.name), None, (AbstractValue("module", variable.owner.module),))
            self._attribute(writes, module, variable.name)
        elif self._uses.project.units("stores", "cell_contents"):
            writes.unbounded = Change.ANY

    def _attribute(self, writes: Writes, place: Place, name: str) -> None:
        for instruction, receiver, *_ in self._uses.stores("__dict__"):
            is_restored = instruction.code.name == "__setstate__"
            if receiver and not is_restored and self.may_be(receiver, place):  # Its attributes may now be shared.
                writes.unbounded, writes.cause = Change.ANY, instruction
        for instruction, receiver, *_ in self._resolver.attribute_accesses.stores(name, place.avals):
            assert receiver is not None
            if self._classes.may_meet(self._resolver.abstract_values(receiver), place.avals):
                writes.is_partial |= self._points_to.is_fast and not self.may_be(receiver, place)
                writes.found.append(Write(instruction, step_of(instruction), is_receiver(receiver)))
        for owner in place.avals:
            if owner.kind == "module" and place.source is not None:
                self._variable(writes, self._resolver.global_variable(owner.of, name))
        if not self._points_to.is_fast:
            near, far = (
                self._points_to.reflections(_WRITING, place.avals),
                self._points_to.untraced(_WRITING, place.avals, name),
            )
            writes.reflective_uses |= dict.fromkeys(far)
            for reflection in dict.fromkeys([*near, *(self._reflections_met(place) if far else ())]):
                self._reflection(writes, reflection, place, name)
            self._named_to_a_library(writes, name, place.avals)

    def _reflections_met(self, place: Place) -> Iterator[Reflection]:
        """Yield the reflection that a place's object is seen to reach."""
        flow = self._points_to.aliases(place.source) if place.source else ValueFlow()
        for code in dict.fromkeys(value.code for value in (*flow.aliases, *flow.escapes)):
            for one in reflections_in(code):
                is_met = one.access.receiver in flow.aliases or one.access.instruction in flow.escapes
                if is_met and one.kind in _WRITING and self._points_to.may_apply(one, place.avals):
                    yield one

    def _reflection(self, writes: Writes, reflection: Reflection, place: Place, name: str) -> None:
        kind, _, (instruction, receiver, _, computed) = reflection
        if not self._resolver.may_name(computed, name):
            return
        found = Writes()
        if kind == "namespace":
            self._contents(found, self._points_to.onward(instruction), Field("item", name))
            if not found.found and not found.unbounded:
                return
        if kind == "exec":
            verdict = self._is_visible(instruction, receiver, place)
        elif receiver is None:
            verdict = True
        elif place.source is None:
            verdict = self._points_to.reflects_on(reflection, place.avals)
        else:
            verdict = self.may_be(receiver, place)
        if verdict is None:
            writes.reflective_uses[reflection] = None
        elif verdict:
            is_own = receiver is not None and kind != "exec" and is_receiver(receiver)
            at = [write.instruction for write in found.found] if kind == "namespace" else [instruction]
            writes.found += [Write(one, Change.ANY, is_own and one.code is instruction.code) for one in at]
            if found.unbounded or (kind == "exec" and instruction.op is not Op.CALL):
                writes.unbounded, writes.cause = Change.ANY, instruction

    def _is_visible(self, call: Instruction, namespace: Instruction | None, place: Place) -> bool | None:
        """Whether the code that `exec` is given may get at the object."""
        if place.source is None:
            return call.op is not Op.CALL or self._is_handed_to(call, namespace, place.avals)
        flow = self._points_to.aliases(place.source)
        if call in flow.escapes or (namespace is None and call.code.top in (*flow.files, place.source.code.top)):
            return True
        if (classes := self._classes_with(place)) and self._is_handed_to(call, namespace, classes):
            return True
        has_escaped = bool(flow.escapes) and any(self._points_to.contents(given).escapes for given in call.args[2:])
        has_variables = namespace is not None and any(
            kind == "variables" and access.instruction.code is call.code
            for kind, _, access in self._uses.reflections_beside(call.code)
        )
        if has_escaped or (has_variables and call.code.top in flow.files):
            return self._uses.traces_all or call.code.module is self._uses.checked_module or None
        return None if flow.overflowed else False

    def _is_handed_to(self, call: Instruction, namespace: Instruction | None, owners: AbstractValues) -> bool | None:
        """The same for a class or a module."""
        flows = [self._points_to.instantiations(owner.of) for owner in owners if owner.kind in ("class", "instance")]
        if any(call in flow.escapes or (namespace is None and call.code.top in flow.files) for flow in flows):
            return True
        verdict: bool | None = False
        for given in call.args[2:]:
            contents = self._points_to.contents(given)
            made = tuple(aval for aval in self._points_to.made(contents) if not may_be_seen(aval))
            if self._classes.may_meet(made, owners) or (contents.escapes and any(flow.escapes for flow in flows)):
                return True
            verdict = verdict if contents.is_complete else None
        return verdict if verdict is not None else self._points_to.may_reach(owners, call) or None

    def _named_to_a_library(self, writes: Writes, name: str, owners: AbstractValues) -> None:
        """A library that is told an attribute's name, as `mock.patch.object` is, may write it."""
        for call in self._resolver.attribute_accesses.mentions(name, owners):
            if call.op is Op.CALL and any(
                type(arg.data) is str and arg.op is Op.CONST and arg.data.rpartition(".")[2] == name
                for arg in call.args[1:]
            ):
                for callee in self._resolver.abstract_values(call.args[0]):
                    if callee.kind == "external" and not callee.of.startswith("builtins.") and "()." not in callee.of:
                        is_decorator = call.code.kind == "class" and "valid" in callee.of
                        is_unknown = is_standard(callee.of) and library.effect_of(callee.of) is library.Effect.UNKNOWN
                        if is_decorator or (is_unknown and not callee.of.startswith(_TAKE_KEYS)):
                            writes.unbounded, writes.cause = Change.ANY, call

    def _contents(self, writes: Writes, flow: ValueFlow, field: Field) -> None:
        writes.is_partial |= flow.overflowed
        if flow.escapes or (flow.overflowed and not self._points_to.is_fast):
            writes.unbounded, writes.cause = Change.ANY, writes.cause or next(iter(flow.escapes), None)
        for origin in flow.origins:
            if not all(self._is_plain(aval, field) for aval in self._resolver.abstract_values(origin)):
                writes.unbounded, writes.cause = Change.ANY, writes.cause or origin
        writes.handed |= flow.handed
        writes.reflective_uses |= flow.reflective_uses
        writes.is_given |= flow.is_given
        writes.found += [Write(run) for run in flow.runs]
        for value in flow.aliases:
            for user in users(value):
                if user.args[0] is value:
                    writes.found += self._changes(flow, user, field)
        for call in flow.handed:  # Unseen code may hand back what it was given.
            for value in _local_aliases(call) if any(arg in flow.aliases for arg in call.args[1:]) else ():
                plain = (
                    u
                    for u in users(value)
                    if u.args[0] is value and (not is_attribute(u) or u.data in library.MUTATING)
                )
                writes.found += [write for user in plain for write in self._changes(flow, user, field)]
        files = () if self._points_to.is_fast else filter(None, (top.module for top in flow.files))
        for _, _, (instruction, namespace, *_) in self._uses.reflections_of(("exec",), files):
            if namespace is None:
                writes.found.append(Write(instruction))
        if flow.wrappers and flow.handed:
            writes.unbounded, writes.cause = Change.ANY, next(iter(flow.handed))

    def _is_plain(self, aval: AbstractValue, field: Field) -> bool:
        """Whether a value's length and items change only as those of a list or a dict do."""
        if aval.kind == "instance":
            hooks = "__len__ __bool__ __getitem__ __setitem__ __delitem__ __missing__ __iadd__ __contains__".split()
            bases = [str(base.of) for base in self._classes.unseen_bases(aval.of)]
            is_container = any(base.startswith(("builtins.", "collections.")) for base in bases)
            hooks += [*library.MUTATING, *library.PROTOCOL_METHODS, "get", "__iter__"] if is_container else []
            hooks += library.SHRINKING if field == LENGTH else []
            return not self._classes.defines(aval, *hooks)
        if aval.kind == "external" and aval.of.endswith("()") and is_standard(aval.of) and not type_name(aval):
            is_typed = aval.detail == "declared"
            return is_typed or library.effect_of(aval.of[:-2]) in (library.Effect.READS, library.Effect.COPIES)
        return aval.kind != "deferred"

    def _changes(self, flow: ValueFlow, user: Instruction, field: Field) -> Iterator[Write]:
        """Yield what one use of a container does to its length, or to one item."""
        is_length = field == LENGTH
        if user.op in (Op.STORE, Op.DELETE) and user.data is ITEM:
            key = user.args[1]
            if is_length:
                is_item = user.op is Op.STORE and not is_prim(key, "slice")
                if not (is_item and types_of(self._resolver.abstract_values(user.args[0])) == frozenset({"list"})):
                    yield Write(user, Change.UP if is_item else Change.DOWN if user.op is Op.DELETE else Change.ANY)
            elif self._may_be_key(key, field.key) or (user.op is Op.DELETE and not isinstance(field.key, str)):
                yield Write(user, step_of(user))
        elif user.op is Op.LOAD and user.data is ITEM and is_length:
            if any(
                "defaultdict" in str(t.of) for origin in flow.origins for t in self._resolver.abstract_values(origin)
            ):
                yield Write(user, Change.UP)
        elif user.op is Op.PRIM and (user.data in IN_PLACE or user.data in ("append", "extend", "merge")):
            grows = user.data in ("iadd", "ior", "append", "extend", "merge")
            yield Write(user, Change.UP if is_length and grows else Change.ANY)
        elif is_attribute(user) and user.data not in library.READING:
            for call in (call for call in users(user) if direct_call(user, call)):
                if is_length and user.data not in library.REORDERING:
                    yield Write(call, _resizing(user.data))
                elif not is_length and (self._may_touch(call, user.data, field.key) or self._may_shift(flow, field)):
                    yield Write(call)

    def _may_be_key(self, key: Instruction, wanted: Hashable) -> bool:
        if not isinstance(wanted, str):
            return not (key.op is Op.CONST and type(key.data) is str)
        return self._resolver.may_name(key, wanted) if not is_prim(key, "slice") else False

    def _may_shift(self, flow: ValueFlow, field: Field) -> bool:
        """Whether a container may be a deque, which drops its first item when it is full."""
        return isinstance(field.key, int) and "deque" in map(type_name, self._points_to.made(flow))

    def _may_touch(self, call: Instruction, method: str, key: Hashable) -> bool:
        if method in library.GROWING - {"insert", "appendleft", "extendleft"}:
            return not isinstance(key, str) and not (isinstance(key, int) and key >= 0)
        if method in ("pop", "setdefault") and call.data[:1] == ("",) and isinstance(key, str):
            return self._may_be_key(call.args[1], key)
        return method != "update" or not all(role.isidentifier() and role != key for role in call.data)


# These take the name of a key, an option or a field, and write no attribute of an object that exists.
_TAKE_KEYS = ("operator.itemgetter", "operator.attrgetter", "collections.", "typing.", "argparse.", "contextvars.")


def _resizing(method: str) -> Change:
    if method in library.GROWING or method in ("update", "setdefault"):
        return Change.UP
    return Change.DOWN if method in library.SHRINKING else Change.ANY


def _has_same_syntax(left: Instruction, right: Instruction) -> bool:
    names = [str(getattr(value.data, "name", value.data)).lstrip("_") for value in (left, right)]
    return names[0] == names[1]


def _local_aliases(value: Instruction) -> list[Instruction]:
    found = [value]
    for one in found:
        for user in users(one):
            if user.op is Op.SUSPEND and user.data == "await":
                found.append(user)
            elif user.op is Op.STORE and type(user.data) is Variable:
                found += [load for load in accesses(one.code)[user.data] if load.op is Op.LOAD and load not in found]
    return found


def step_of(store: Instruction) -> Change:
    """Return which way a store moves its place: up or down only if it is `place += constant`, or as good as."""
    value = store.args[-1] if store.op is Op.STORE else store
    if not is_prim(value, "add", "iadd", "sub", "isub"):
        return Change.ANY
    old, step = value.args
    if step.op is not Op.CONST or type(step.data) is not int or old.op is not Op.LOAD or old.data != store.data:
        return Change.ANY
    if len(old.args) + 1 != len(store.args) or not all(map(_same, old.args, store.args)):
        return Change.ANY
    return Change.UP if (step.data >= 0) == ("add" in value.data) else Change.DOWN


def _same(left: Instruction, right: Instruction) -> bool:
    """Whether two operands of one statement are spelt alike, with no call in them."""
    if left is right:
        return True
    is_plain = left.op is right.op and left.op in (Op.LOAD, Op.CONST) and left.data == right.data
    return is_plain and all(map(_same, left.args, right.args))


def function_of(code: Code) -> Code:
    """Return the function that a reader would say some code is part of."""
    while code.name == "<genexpr>" and code.parent is not None:
        code = code.parent
    return code

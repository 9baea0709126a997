"""What a call may call, and which of its arguments each parameter gets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dataflow.analysis.facts.abstract_values import ANY, AbstractValue, AbstractValues, constant, may_be_seen, type_name
from dataflow.analysis.facts.classes import class_of, members
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.facts.uses import TooCommon
from dataflow.analysis.ir import Code, Instruction
from dataflow.analysis.ir.chains import is_attribute
from dataflow.syntax.trees import CONSTRUCTORS


@dataclass
class Targets:
    """Each function comes with the number of its parameters that are bound already."""

    functions: dict[tuple[Code, int], None] = field(default_factory=dict)
    classes: list[AbstractValue] = field(default_factory=list)
    externals: list[str] = field(default_factory=list)
    method: str = ""  # It may be this method of a builtin container, or of an object whose class is not seen.
    guessed: bool = False  # Some of `functions` are there for their name alone.
    is_indirect: bool = False  # It may be any function that is handed about.

    @property
    def is_certain(self) -> bool:
        """Whether it is one of `functions` or `classes`."""
        return not (self.externals or self.method or self.guessed or self.is_indirect)


class Calls:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._targets: dict[Instruction, Targets] = {}
        self._methods: dict[str, list[AbstractValue]] = {}

    def targets(self, call: Instruction) -> Targets:
        if call not in self._targets:
            self._targets[call] = self.of_callee(call.args[0])
        return self._targets[call]

    def of_callee(self, callee: Instruction) -> Targets:
        resolver, found = self._resolver, Targets()
        if not is_attribute(callee):
            self.add(found, resolver.abstract_values(callee))
            return found
        owners = resolver.abstract_values(callee.args[0])
        vague = [owner for owner in owners if may_be_seen(owner) or type_name(owner) or owner.kind == "deferred"]
        if len(vague) < len(owners):
            known = [owner for owner in owners if owner not in vague]
            self.add(
                found,
                (t for o in known for t in resolver.attribute(o, callee.data))
                if vague
                else resolver.abstract_values(callee),
            )
        if vague and vague != [constant(None)]:
            found.method = callee.data
        if vague := [owner for owner in vague if may_be_seen(owner)]:
            self._guess(found, tuple(vague), callee.data)
        return found

    def _guess(self, found: Targets, owners: AbstractValues, name: str) -> None:
        """Add every method and stored callable of that name which the objects may have."""
        resolver, count = self._resolver, len(found.functions)
        try:
            instances = [one for one in self.definers(name) if resolver.classes.may_meet(owners, (one,))]
        except TooCommon:
            found.is_indirect = True
            return
        for instance in instances:
            for member in resolver.member(members(instance.of)[name]):
                if member.kind in ("function", "classmethod", "static"):
                    found.functions[member.of, member.kind != "static"] = None
                elif member.kind != "const":
                    found.is_indirect = True
        stored = resolver.stored(owners, name)
        self.add(found, (AbstractValue("function", one.of) if one.kind == "static" else one for one in stored))
        found.guessed |= len(found.functions) > count

    def definers(self, name: str) -> list[AbstractValue]:
        """Return an instance of each class that has a `def` of that name."""
        if name not in self._methods:
            codes = self._resolver.uses.codes("defines", name)
            self._methods[name] = [
                AbstractValue("instance", c, False) for c in codes if c.kind == "class" and name in members(c)
            ]
        return self._methods[name]

    def add(self, found: Targets, callees: Iterable[AbstractValue]) -> None:
        resolver = self._resolver
        for callee in callees:
            if callee.kind in ("function", "method"):
                found.functions[callee.of, callee.kind == "method"] = None
            elif callee.kind == "class" and resolver.classes.is_a_typed_dict(callee.of):
                found.externals.append("builtins.dict")
            elif callee.kind == "class":
                found.classes.append(callee)
                for name in CONSTRUCTORS if resolver.classes.defines(callee, *CONSTRUCTORS) else ():
                    self._add_members(found, callee, name)
            elif callee.kind == "instance" and resolver.classes.defines(callee, "__call__"):
                self._add_members(found, callee, "__call__")
            elif callee.kind == "instance":
                bases = resolver.classes.unseen_bases(callee.of)
                self.add(
                    found, [AbstractValue("external", f"{b.of}()") if b.kind == "external" else ANY for b in bases]
                )
            elif callee.kind == "external":
                found.externals.append(callee.of)
            elif callee.kind != "const":
                found.is_indirect = True

    def _add_members(self, found: Targets, owner: AbstractValue, name: str) -> None:
        for variable in self._resolver.definitions(owner, name):
            for member in self._resolver.member(variable):
                if member.kind == "function":
                    found.functions[member.of, 1] = None
                else:
                    found.is_indirect = True

    def offsets(self, call: Instruction, code: Code) -> list[int]:
        """Return how many parameters may be bound already when a call turns out to call some code."""
        found = [bound for function, bound in self.targets(call).functions if function is code]
        return found or ([0, 1] if class_of(code) or is_attribute(call.args[0]) else [0])


def bindings(call: Instruction, code: Code, bound: int) -> Iterator[tuple[Instruction, Instruction, bool, object]]:
    """Yield each argument with a parameter that it may go to.

    Then comes whether the argument is spread, and for `*args` and `**kwargs` the key that it is kept under.
    """
    parameters = code.body.parameters
    positional = [one for one in parameters if one.data.kind in ("only", "either")][bound:]
    by_name = {one.data.name: one for one in parameters if one.data.kind in ("either", "keyword")}
    rest = {kind: [one for one in parameters if one.data.kind == kind] for kind in ("*", "**")}
    place, is_exact = 0, True
    for argument, role in zip(call.args[1:], call.data, strict=True):
        if role in ("", "*"):
            is_exact &= role == ""
            formals = (positional[place : place + 1] or rest["*"]) if is_exact else positional[place:] + rest["*"]
            place += is_exact
        elif role == "**":
            formals = [*by_name.values(), *rest["**"]]
        else:
            formals = [by_name[role]] if role in by_name else rest["**"]
        for formal in formals:
            key = formal.data.name if role == "**" and formal.data.kind != "**" else role
            yield argument, formal, role in ("*", "**"), key

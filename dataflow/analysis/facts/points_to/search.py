"""The work list of one search, and its rules for variables, attributes and results, which go both ways."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Protocol

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValue, AbstractValues, is_open
from dataflow.analysis.facts.calls import Calls, Targets
from dataflow.analysis.facts.classes import members, receiver_of
from dataflow.analysis.facts.points_to.result import ITSELF, AccessPath, Attribute, Form, Result, ValueFlow
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.facts.uses import Reflection, ReflectionKind, TooCommon
from dataflow.analysis.ir import Code, Instruction, Loop, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, named
from dataflow.syntax.trees import CONSTRUCTORS

Node = Instruction | Variable | Attribute | Result


class Context(Protocol):
    """What a search asks of other searches."""

    resolver: Resolver
    calls: Calls
    graph: Code | None
    is_fast: bool

    def spend(self, steps: int) -> None: ...
    def callers(self, code: Code) -> ValueFlow: ...
    def instantiations(self, cls: Code) -> ValueFlow: ...
    def origins(self, value: Instruction) -> ValueFlow: ...
    def made(self, flow: ValueFlow) -> AbstractValues: ...
    def targets(self, call: Instruction) -> Targets: ...
    def reflections(self, kinds: tuple[ReflectionKind, ...], owners: AbstractValues) -> list[Reflection]: ...
    def untraced(self, kinds: tuple[ReflectionKind, ...], owners: AbstractValues, name: str) -> list[Reflection]: ...
    def reflects_on(self, reflection: Reflection, owners: AbstractValues) -> bool | None: ...


class Search:
    """Without `onward`, only the origins are looked for."""

    def __init__(self, context: Context, *, onward: bool = True) -> None:
        self.context, self.resolver = context, context.resolver
        self.uses, self.classes = self.resolver.uses, self.resolver.classes
        self.found = ValueFlow()
        self.is_code = False  # The object is a function or a class.
        self.defers = False  # The object is a function whose calls give generators or coroutines.
        self.until: Loop | None = None  # What becomes of the object once this loop is over is of no interest.
        self.queue: deque[tuple[bool, Node, AccessPath]] = deque()
        self.goes_onward = onward
        self._seen: set[tuple[bool, Node, AccessPath]] = set()

    def forward(self, node: Node, access_path: AccessPath) -> None:
        """Note that a node may hold the object, and go on to wherever its value goes."""
        if (self.goes_onward or access_path.sought) and (task := (True, node, access_path)) not in self._seen:
            self._seen.add(task)
            self.queue.append(task)

    def back(self, node: Node, access_path: AccessPath) -> None:
        """The same, and go back to wherever its value comes from."""
        if (task := (False, node, access_path)) not in self._seen:
            self._seen.add(task)
            self.queue.append(task)
            self.forward(node, access_path)

    def put(self, container: Instruction, access_path: AccessPath) -> None:
        """Note that the object goes into a container, and so into all that may be that container."""
        if access_path.path:
            self.back(container, access_path._replace(sought=0))

    def escape(self, at: Instruction) -> None:
        self.found.escapes[at] = None

    def absorb(self, other: ValueFlow) -> None:
        """Take on the gaps of a search that this one relies on."""
        self.found.overflowed |= other.overflowed
        self.found.escapes |= other.escapes
        self.found.reflective_uses |= other.reflective_uses

    def check_budget(self, name: str) -> None:
        """Give up on a name before its uses are lowered, if a fast search should not open so many."""
        if self.context.is_fast and self.uses.count(name) > limits.FAST_UNITS_PER_NAME:
            raise TooCommon(name)

    def instances(self, cls: Code) -> None:
        """Take the object for an instance of a class: each method may have it as `self`."""
        for relative in self.classes.family(cls):
            for method in relative.body.children:
                if receiver := receiver_of(method):
                    self.forward(receiver, ITSELF)

    def owners_of(self, variable: Variable) -> AbstractValues:
        """Return what has a variable as an attribute."""
        if variable.storage is Storage.GLOBAL:
            return (AbstractValue("module", variable.owner.module),)
        return (AbstractValue("class", variable.owner, False),) if variable.storage is Storage.MEMBER else ()

    def loads_of(self, attribute: Attribute, access_path: AccessPath) -> Iterator[Instruction]:
        """Yield the instructions that touch an attribute by its name."""
        avals, meets = self.resolver.abstract_values, self.classes.may_meet
        limit = limits.FAST_UNITS_PER_NAME if self.context.is_fast else limits.UNITS_PER_NAME
        touching = list(self.resolver.attribute_accesses.loads(*attribute, limit))
        if access_path.form is Form.PROPERTY:
            touching += self.resolver.attribute_accesses.stores(*attribute)
        self.context.spend(len(touching) // 4)
        for access in touching:
            assert access.receiver is not None
            if meets(avals(access.receiver), attribute.owners):
                yield access.instruction
        for owner in attribute.owners if attribute.name == "__init__" else ():
            for relative in self.classes.family(owner.of) if owner.kind == "class" else ():
                for method in relative.body.children:
                    yield from filter(is_attribute, named(method).get("__init__", ()))

    def reflections_on(self, attribute: Attribute, *kinds: ReflectionKind) -> Iterator[Reflection]:
        """Yield the uses of reflection that may get at an attribute."""
        if attribute.name in CONSTRUCTORS or self.context.is_fast:
            return
        if not self.found.reflective_uses:
            self.found.reflective_uses |= dict.fromkeys(self.context.untraced(kinds, attribute.owners, attribute.name))
        for reflection in self.context.reflections(kinds, attribute.owners):
            if self.resolver.may_name(reflection.access.name, attribute.name):
                verdict = self.context.reflects_on(reflection, attribute.owners)
                if verdict is None:
                    self.found.reflective_uses[reflection] = None
                elif verdict:
                    yield reflection

    def namespaces_of(self, variable: Variable) -> Iterator[Instruction]:
        """Yield the calls of `globals` and `locals` whose result has a variable."""
        if variable.owner.module is None:
            return
        for kind, word, access in self.uses.reflections_beside(variable.owner):
            code = access.instruction.code
            is_global = word == "globals" or code.kind == "module"
            sees = code is variable.owner or (variable.storage is Storage.CELL and code in variable.owner.nested())
            if kind == "variables" and (variable.storage is Storage.GLOBAL if is_global else sees):
                yield access.instruction

    def may_define(self, value: Instruction, *methods: str) -> bool:
        """Whether a value may be of one of the project's classes that has one of some special methods."""
        avals, context = self.resolver.abstract_values(value), self.context
        if is_open(avals) and not context.is_fast and any(self.uses.project.units("defines", m) for m in methods):
            avals += context.made(context.origins(value))
        return any(aval.kind == "instance" and self.classes.defines(aval, *methods) for aval in avals)

    def accessors(self, receiver: Instruction, name: str, kind: str) -> Iterator[Code]:
        """Yield the getters or setters that touching an attribute may run."""
        resolver, owners = self.resolver, self.resolver.abstract_values(receiver)
        for definer in self.context.calls.definers(name):
            if self.classes.may_meet(owners, (definer,)):
                yield from (one.of for one in resolver.member(members(definer.of)[name]) if one.kind == kind)
        for owner in owners:
            if owner.kind == "instance":
                yield from (one.of for one in resolver.lookup_code(owner, name) if one.kind == kind)


def is_yield(instruction: Instruction) -> bool:
    return instruction.op is Op.SUSPEND and instruction.data != "await"


def fields(classes: list[Code]) -> list[str]:
    """Return the attributes that a generated constructor, such as a dataclass's, may take by position."""
    return [name for cls in classes for name in cls.body.annotations if not name.startswith(".")]

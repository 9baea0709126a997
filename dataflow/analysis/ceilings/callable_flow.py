"""Follow a callable forwards, to wherever it is called or handed to a library.

It is field-based (Feldthaus and others, 2013): an attribute is known by its name and class, and nothing is followed
backwards but a container that is filled. That keeps it small where the search of `facts.flow`, which must
find every alias, takes in a whole package.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ceilings import libraries
from dataflow.analysis.ceilings.access_paths import ITSELF, AccessPath, key_of
from dataflow.analysis.ceilings.constructors import fields_in_order
from dataflow.analysis.ceilings.receivers import Fit, fit
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import AbstractValue, AbstractValues, is_open, is_standard
from dataflow.analysis.facts.calls import bindings
from dataflow.analysis.facts.classes import OF_A_CLASS, members
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.points_to.search import fields
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.facts.uses import codes_with, direct_call, is_only_called
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_a_decorator, is_attribute, is_prim, named, returns, users
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE
from dataflow.analysis.roles.loop_bodies import is_written, name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee, is_an_act, is_distinctive

_PROPERTIES = ("builtins.property", "functools.cached_property")
_PUTTING = library.GROWING | {"setdefault", "update"}
_OF_CONTAINERS = library.READING | library.MUTATING
_TAKING_APART = ("iter", "aiter", "next", "anext", "unpack", "tuple", "rest", "positional")
_COPYING = frozenset([f"builtins.{name}" for name in "list tuple set sorted reversed".split()] + ["copy.deepcopy"])
_ITSELF_AGAIN = ("__call__", "__func__", "__wrapped__")


class Attribute(NamedTuple):
    name: str
    owners: AbstractValues


Node = Instruction | Variable | Attribute
Instructions = dict[Instruction, None]


@dataclass
class CallableFlow:
    aliases: Instructions = field(default_factory=dict)
    wrappers: Instructions = field(default_factory=dict)
    calls: Instructions = field(default_factory=dict)  # Of an alias or a wrapper.
    property_accesses: Instructions = field(default_factory=dict)  # Of a property.
    handed: Instructions = field(default_factory=dict)  # The calls that give it to a library.
    factory_of: dict[Code, None] = field(default_factory=dict)  # The classes that call it for a field's default.
    sure: set[Instruction] = field(default_factory=set)  # The aliases, wrappers and touches that are no guess.
    surely_handed: set[Instruction] = field(default_factory=set)
    has_escaped: bool = False


def library_names(resolver: Resolver, callee: Instruction) -> list[str]:
    """Return the dotted names that a callee has in libraries, with those of their objects' methods."""
    return [aval.of for aval in resolver.abstract_values(callee) if aval.kind == "external"]


class FlowAnalysis:
    def __init__(self, program: Program, models: Models) -> None:
        self.program, self.models = program, models
        self._functions: dict[Code, CallableFlow] = {}
        self._nesting = self.steps = 0

    def follow(self, starts: Iterable[tuple[Node, AccessPath]]) -> CallableFlow:
        return _Search(self, CallableFlow()).run(starts)

    def function(self, code: Code) -> CallableFlow:
        if code not in self._functions and self._nesting < limits.CALLABLE_FLOW_NESTING:
            self._functions[code] = CallableFlow(
                has_escaped=True
            )  # For a function that is found by way of its own result.
            self._nesting += 1
            try:
                self._functions[code] = self.follow([(code.made_by, ITSELF)] if code.made_by else [])
            finally:
                self._nesting -= 1
        return self._functions.get(code) or CallableFlow(has_escaped=True)


class _Search:
    def __init__(self, flow_analysis: FlowAnalysis, found: CallableFlow) -> None:
        self._flow_analysis, self._found = flow_analysis, found
        self._program, self._resolver = flow_analysis.program, flow_analysis.program.resolver
        self._seen: set[tuple[Node, AccessPath]] = set()
        self._queue: list[tuple[Node, AccessPath]] = []
        self._filled: set[tuple[Instruction, AccessPath]] = set()
        self._left = limits.CALLABLE_FLOW_STEPS

    def run(self, starts: Iterable[tuple[Node, AccessPath]]) -> CallableFlow:
        for start in starts:
            self._forward(*start)
        for node, access_path in self._queue:
            if not self._may_go_on(access_path):
                continue
            if type(node) is Instruction:
                (self._found.wrappers if access_path.is_wrapped else self._found.aliases)[node] = None
                self._found.sure.update(() if access_path.is_guess else [node])
                for user in users(node):
                    self._use(node, user, access_path)
            elif type(node) is Variable:
                self._variable(node, access_path)
            elif type(node) is Attribute:
                self._attribute(node, access_path)
        return self._found

    def _may_go_on(self, access_path: AccessPath) -> bool:
        """Take a step. A project has only so many for guesses, which in a large one go everywhere."""
        self._left -= 1
        self._flow_analysis.steps += access_path.is_guess
        is_spent = self._left < 0 or (access_path.is_guess and self._flow_analysis.steps > limits.GUESSED_STEPS)
        self._found.has_escaped |= is_spent
        return not is_spent

    def _forward(self, node: Node, access_path: AccessPath | None) -> None:
        if access_path is not None and (node, access_path) not in self._seen:
            self._seen.update([(node, access_path), (node, access_path.guessed())])
            self._queue.append((node, access_path))

    def _variable(self, variable: Variable, access_path: AccessPath) -> None:
        for access in self._program.uses.of_variable(variable):
            if access.op is Op.LOAD:
                self._forward(access, access_path._replace(is_property=False))
        if variable.storage is Storage.MEMBER:
            self._member(variable, access_path)
        elif variable.storage is Storage.GLOBAL:
            self._global(variable, access_path)

    def _member(self, member: Variable, access_path: AccessPath) -> None:
        cls, name, property_accesses = member.owner, member.name, self._resolver.attribute_accesses
        owners = (AbstractValue("class", cls, False),)
        found = [
            *property_accesses.loads(name, owners, limits.LARGE_PROJECT),
            *(property_accesses.stores(name, owners) if access_path.is_property else ()),
        ]
        accesses = [(one.instruction, one.receiver) for one in found]
        if name == "__init__":  # The index leaves out `super().__init__`.
            methods = (one for relative in self._program.classes.family(cls) for one in relative.body.children)
            accesses += [
                (load, load.args[0]) for one in methods for load in named(one).get(name, ()) if is_attribute(load)
            ]
        for access, receiver in accesses:
            is_used = access_path.is_property or access_path.may_be_a_container or is_only_called(access)
            verdict = fit(self._program, receiver, cls, name) if receiver else Fit.NO
            if verdict is Fit.YES or (verdict and is_used):
                if access_path.is_property:
                    self._found.property_accesses[access] = None
                    self._found.sure.update([access] if verdict is Fit.YES else ())
                else:
                    self._forward(access, access_path.guessed(verdict is Fit.BY_NAME))
        self._reflected(name, owners, access_path)

    def _global(self, variable: Variable, access_path: AccessPath) -> None:
        name, project = variable.name, self._program.uses.project
        module = AbstractValue("module", variable.owner.module)
        for load, receiver, *_ in self._resolver.attribute_accesses.loads(name, (module,), limits.LARGE_PROJECT):
            avals = self._resolver.abstract_values(receiver) if receiver else ()
            if module in avals:
                self._forward(load, access_path)
            elif (
                is_open(avals)
                and is_only_called(load)
                and is_distinctive(name)
                and not self._program.calls.definers(name)
            ):
                self._forward(load, access_path.guessed())
        for other in project.having("names.imported", "*"):
            for code in codes_with(other, "mentions", name) if other is not module.of else ():
                for access in named(code).get(name, ()):
                    if type(access.data) is Variable and self._resolver.star_imports_of(access.data):
                        self._forward(access.data, access_path)
        for _, word, (namespace, *_) in self._program.uses.reflections_beside(variable.owner):
            if word == "globals":
                self._forward(namespace, access_path.within(name))
        self._reflected(name, (module,), access_path)

    def _attribute(self, attribute: Attribute, access_path: AccessPath) -> None:
        for load, receiver, *_ in self._resolver.attribute_accesses.loads(*attribute, limits.LARGE_PROJECT):
            avals = self._resolver.abstract_values(receiver) if receiver else ()
            if self._program.classes.may_meet(avals, attribute.owners):
                is_sure = self._program.classes.may_meet(_known(avals), _known(attribute.owners))
                self._forward(load, access_path.guessed(not is_sure))

    def _reflected(self, name: str, owners: AbstractValues, access_path: AccessPath) -> None:
        """Go on from each `getattr` whose object is known to have it."""
        resolver = self._resolver
        for _, word, (call, receiver, _, computed) in resolver.attribute_accesses.reflections(("load",), owners):
            is_a_lookup = word == "getattr" and not access_path.is_property and resolver.may_name(computed, name)
            if (
                is_a_lookup
                and receiver
                and self._program.classes.may_meet(_known(resolver.abstract_values(receiver)), owners)
            ):
                self._forward(call, access_path._replace(is_doubtful=True))

    def _use(self, value: Instruction, user: Instruction, access_path: AccessPath) -> None:
        match user.op:
            case Op.CALL:
                if user.args[0] is value and not access_path.path:
                    self._called(user, access_path)
                for role, argument in zip(user.data, user.args[1:], strict=True):
                    if argument is value:
                        self._argument(user, value, role, access_path)
            case Op.LOAD if user.args[0] is value:
                self._load(user, access_path)
            case Op.STORE if type(user.data) is Variable:
                self._forward(user.data, access_path)
            case Op.STORE if user.args[-1] is value and user.data is not ITEM:
                self._forward(Attribute(user.data, self._resolver.abstract_values(user.args[0])), access_path)
            case Op.STORE if user.args[0] is not value:
                is_slice = is_prim(user.args[1], "slice")
                self._put(
                    user.args[0], access_path.at_any_depth() if is_slice else access_path.within(key_of(user.args[1]))
                )
            case Op.NEW:
                for place in (place for place, item in enumerate(user.args) if item is value):
                    is_keyed = user.data == "dict" and place % 2
                    self._forward(user, access_path.within(key_of(user.args[place - 1]) if is_keyed else None))
            case Op.PRIM:
                self._primitive(value, user, access_path)
            case Op.SUSPEND if user.data == "await":
                self._forward(user, access_path)
            case Op.SUSPEND:
                self._result(user.code, access_path.within() if user.data == "yield" else access_path.at_any_depth())
            case Op.RETURN if access_path.may_be_a_container or not _is_a_parameter(self._resolver, value):
                self._result(user.code, access_path)
            case Op.CLOSURE:
                for parameter in user.data.body.parameters:
                    if parameter.data.default is not None and user.args[parameter.data.default] is value:
                        self._forward(parameter, access_path)
                        self._found.has_escaped |= _gives_back(self._resolver, parameter)
            case Op.HAVOC:
                self._found.has_escaped = True

    def _primitive(self, value: Instruction, user: Instruction, access_path: AccessPath) -> None:
        name = user.data
        if name in ("append", "extend", "merge"):
            if user.args[1] is value:
                self._forward(user.args[0], access_path.within() if name == "append" else access_path.rekeyed())
        elif name in ("next", "anext"):
            self._forward(user, access_path.item())
        elif name == "positional" or (name == "unpack" and user.args[2].data is not None):
            self._forward(user, access_path.at_any_depth() if access_path.may_be_a_container else None)
        elif name in _TAKING_APART or name in ARITHMETIC or name in IN_PLACE:
            self._forward(user, access_path.rekeyed() or (access_path if access_path.is_wrapped else None))

    def _load(self, load: Instruction, access_path: AccessPath) -> None:
        name = load.data
        if name is ITEM:
            self._forward(
                load,
                access_path.rekeyed() if is_prim(load.args[1], "slice") else access_path.item(key_of(load.args[1])),
            )
        elif access_path.may_be_a_container and name in _OF_CONTAINERS:
            for call in (user for user in users(load) if direct_call(load, user)):
                if name in library.TAKING:
                    self._forward(call, access_path.item(key_of(call.args[1]) if call.args[1:] else None))
                elif name in ("values", "keys", "copy", "popitem", "union"):
                    self._forward(call, access_path.rekeyed())
                elif name == "items":
                    self._forward(call, (access_path.rekeyed() or access_path).within())
        elif access_path.path:
            return
        elif name in _ITSELF_AGAIN:
            self._forward(load, access_path)
        elif access_path.is_wrapped and (is_only_called(load) or is_an_act(name) or name in ("func", "fn")):
            self._forward(load, access_path.wrapped().guessed(not is_an_act(name)))

    def _called(self, call: Instruction, access_path: AccessPath) -> None:
        callee = call.args[0]
        names = library_names(self._resolver, callee)
        if access_path.is_wrapped and is_attribute(callee) and libraries.gives_its_like(names, callee.data):
            self._forward(call, access_path)
        elif libraries.runs_a_pipeline(names):
            self._handed(call, access_path)
        elif not (access_path.is_property or (names and all(map(library.builds_a_pipeline, names)))):
            self._found.calls[call] = None

    def _result(self, code: Code, access_path: AccessPath) -> None:
        callers = self._flow_analysis.function(code)
        self._found.has_escaped |= callers.has_escaped
        # What a shared helper gives one caller, it need not give the rest.
        access_path = access_path.guessed(len(callers.calls) > limits.INLINE_TARGETS)
        for call in callers.calls:
            self._forward(call, access_path.guessed(call.args[0] not in callers.sure))
        for touch in callers.property_accesses:
            self._forward(touch, access_path.guessed(touch not in callers.sure))

    def _handed(self, call: Instruction, access_path: AccessPath) -> None:
        self._found.handed[call] = None
        self._found.surely_handed.update(() if access_path.is_guess else [call])

    def _put(self, container: Instruction, access_path: AccessPath) -> None:
        """Go back from a container that is given the callable to wherever else it is known."""
        if (container, access_path) in self._filled or not self._may_go_on(access_path):
            return
        self._filled.add((container, access_path))
        self._forward(container, access_path)
        sources: Iterable[Instruction] = ()
        if type(container.data) is Variable:
            self._forward(container.data, access_path)
            sources = [store.args[0] for store in self._program.uses.assignments(container.data) if store.args]
        elif is_attribute(container):
            owners = self._resolver.abstract_values(container.args[0])
            modules = [owner.of for owner in owners if owner.kind == "module"]
            for module in modules:
                self._forward(self._resolver.global_variable(module, container.data), access_path)
            self._forward(Attribute(container.data, owners), access_path)
        elif container.op is Op.LOAD or is_prim(container, *_TAKING_APART):
            self._put(container.args[0], access_path.at_any_depth())
        elif container.op is Op.CALL:
            callee = container.args[0]
            sources = [one for code, _ in self._program.calls.targets(container).functions for one in returns(code)]
            if is_attribute(callee) and callee.data in library.TAKING:
                self._put(callee.args[0], access_path.within())
        elif container.op is Op.PARAM:
            callers = self._flow_analysis.function(container.code)
            self._found.has_escaped |= callers.has_escaped
            given = (one for call in callers.calls for bound in (0, 1) for one in bindings(call, container.code, bound))
            sources = [argument for argument, parameter, *_ in given if parameter is container]
        for source in sources:
            if source.op is not Op.CONST:
                self._put(source, access_path)

    def _argument(self, call: Instruction, value: Instruction, role: str, access_path: AccessPath) -> None:
        targets, is_spread = self._program.calls.targets(call), role in ("*", "**")
        access_path = access_path.guessed(bool(targets.guessed and targets.functions))
        for code, bound in targets.functions:
            for argument, parameter, _, _ in bindings(call, code, bound):
                if argument is value and "*" in parameter.data.kind:
                    self._forward(parameter, access_path if is_spread else access_path.within(role or None))
                elif argument is value:
                    given = (
                        access_path.item(parameter.data.name if role == "**" else None) if is_spread else access_path
                    )
                    self._forward(parameter, given)
                    self._forward(call, given if _gives_back(self._resolver, parameter) else None)
        if is_spread:
            if (item := access_path.item()) is None:
                return
            access_path = item
        is_unseen = bool(
            targets.externals or targets.is_indirect or (targets.method and not self._is_a_seen_method(call))
        )
        for cls in targets.classes:
            order = self._program.classes.order(cls.of)
            if not any("__init__" in members(one) for one in order):
                for name in [role] if role.isidentifier() else _fields_for(call, value, order):
                    self._forward(Attribute(name, (cls._replace(kind="instance"),)), access_path)
                bases = self._program.classes.unseen_bases(cls.of)
                is_unseen |= any(not str(base.of).startswith(library.PASSIVE_BASES) for base in bases)
        is_plain = all(map(is_standard, library_names(self._resolver, call.args[0])))
        if is_plain and targets.method in _PUTTING:
            is_bulk_insert = targets.method.startswith(("extend", "update")) and not role.isidentifier()
            self._put(call.args[0].args[0], access_path.at_any_depth() if is_bulk_insert else access_path.within())
        elif is_plain and targets.method in _OF_CONTAINERS and role != "key":
            if targets.method in library.TAKING:
                self._forward(call, access_path)
        elif is_unseen:
            self._to_a_library(call, value, role, access_path)

    def _to_a_library(self, call: Instruction, value: Instruction, role: str, access_path: AccessPath) -> None:
        callee, targets = call.args[0], self._program.calls.targets(call)
        names = library_names(self._resolver, callee)
        is_a_method = is_attribute(callee) and (targets.method or any("()." in name for name in names))
        receiver = callee.args[0] if is_a_method and not self._is_seen(callee.args[0]) else None
        if any(name.startswith(_PROPERTIES) for name in names) or self._is_of_a_property(callee):
            self._forward(call, access_path._replace(is_property=True))
        elif names and all(map(libraries.gives_a_function, names)) and (call.data == ("",) or not _is_made_by(call)):
            self._forward(call, access_path)
        elif names == ["builtins.setattr"] and value is call.args[-1]:
            is_named = call.args[2].op is Op.CONST
            if is_named:
                self._forward(Attribute(call.args[2].data, self._resolver.abstract_values(call.args[1])), access_path)
            self._found.has_escaped |= not is_named
        elif names == ["dataclasses.replace"] and role.isidentifier():
            self._forward(Attribute(role, self._resolver.abstract_values(call.args[1])), access_path)
        elif names == ["builtins.getattr"]:
            if access_path.is_wrapped or value is not call.args[1]:
                self._forward(call, access_path)
        elif role == "default_factory" and call.code.kind == "class":
            self._found.factory_of[call.code] = None
        elif names and all(map(libraries.only_looks, names)):
            return
        elif names and access_path != ITSELF and all(libraries.takes_data(name, role) for name in names):
            if names == ["builtins.dict"] and role.isidentifier():
                self._forward(call, access_path.within(role))
            elif all(name in _COPYING for name in names):
                self._forward(call, access_path.rekeyed())
            elif access_path.is_doubtful and any(library.effect_of(name) is not Effect.READS for name in names):
                self._forward(call, access_path.at_any_depth())
        elif libraries.only_keeps(names, targets.method) or (is_a_decorator(call) and callee.node is call.node):
            self._forward(call, access_path.wrapped()._replace(is_doubtful=access_path.is_doubtful))
            if receiver and names and library.builds_a_pipeline(names[0]):
                self._put(receiver, access_path.wrapped())
        else:
            self._hand_over(call, names, receiver, access_path)

    def _hand_over(
        self, call: Instruction, names: list[str], receiver: Instruction | None, access_path: AccessPath
    ) -> None:
        """A library may call what it is given at once, or later through its result or the object that was asked."""
        targets = self._program.calls.targets(call)
        if is_written(call) and self._flow_analysis.models.direct(call) is Callee.MODEL:
            if not access_path.may_be_a_container or libraries.runs_its_tools(name_of(call)):
                self._handed(call, access_path)
            return
        if libraries.runs_a_pipeline(names) or libraries.calls_once(names, targets.method):
            self._handed(call, access_path)
            return
        if access_path.is_guess and access_path.is_wrapped:
            return  # Followed any further, it is soon in every object of a large project.
        access_path = access_path.guessed(
            access_path.is_wrapped or (access_path.is_doubtful and not names) or any(map(is_standard, names))
        )
        self._handed(call, access_path)
        self._found.has_escaped |= targets.is_indirect and not targets.method and not access_path.is_doubtful
        if not access_path.is_doubtful or (names and not any(map(is_standard, names))):
            self._forward(call, access_path.wrapped())
        if receiver and not access_path.is_doubtful:
            self._put(receiver, access_path.wrapped().guessed())

    def _is_a_seen_method(self, call: Instruction) -> bool:
        callee, codes = call.args[0], (code for code, _ in self._program.calls.targets(call).functions)
        classes = (
            code.parent for code in codes if code.parent and code.parent.kind == "class" and code.name == callee.data
        )
        return any(fit(self._program, callee.args[0], cls, callee.data) is Fit.YES for cls in classes)

    def _is_of_a_property(self, callee: Instruction) -> bool:
        """Whether it is like `name.setter`."""
        owners = self._resolver.abstract_values(callee.args[0]) if is_attribute(callee) else ()
        return any(owner.kind in ("getter", "setter") for owner in owners)

    def _is_seen(self, value: Instruction) -> bool:
        return bool(_known(self._resolver.abstract_values(value)))


def _known(avals: AbstractValues) -> AbstractValues:
    return tuple(one for one in avals if one.kind in (*OF_A_CLASS, "module"))


def _fields_for(call: Instruction, value: Instruction, order: list[Code]) -> list[str]:
    """Return the fields that an argument with no keyword may fill."""
    names, place = fields_in_order(order), call.args.index(value, 1) - 1
    return names[place : place + 1] if names and not any(call.data[: place + 1]) else fields(order)


def _is_made_by(call: Instruction) -> bool:
    """Whether a call makes a decorator, and is none itself."""
    return any(direct_call(call, user) for user in users(call))


def _is_a_parameter(resolver: Resolver, value: Instruction) -> bool:
    """What a function gives back as it got it goes only to the call that it came from."""
    avals = resolver.abstract_values(value) if type(value.data) is Variable else ()
    return len(avals) == 1 and avals[0].kind == "param" and avals[0].of.code is value.code


def _gives_back(resolver: Resolver, parameter: Instruction) -> bool:
    loads = (value for value in returns(parameter.code) if type(value.data) is Variable)
    return any(resolver.abstract_values(value) == (AbstractValue("param", parameter),) for value in loads)

"""The functions that may lead to a model call, and the instructions in each that do. It works up from the calls."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ceilings import model_uses
from dataflow.analysis.ceilings.access_paths import ITSELF
from dataflow.analysis.ceilings.callable_flow import CallableFlow, FlowAnalysis
from dataflow.analysis.ceilings.instances import classes_like, instances_of
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import class_of, is_constructor, is_special, members
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.uses import codes_of
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, users
from dataflow.analysis.roles.call_graph import COMMON, Function, NameCallGraph
from dataflow.analysis.roles.libraries import SENDERS
from dataflow.analysis.roles.loop_bodies import calls_in, name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee
from dataflow.syntax.index import TOP
from dataflow.syntax.modules import Module

Form = Literal["function", "class", "instance", "wrapper"]
_MANAGING = ("__enter__", "__exit__", "__aenter__", "__aexit__")


class CallableRef(NamedTuple):
    """A function that leads to a model, or a load of a model's method; and what a value is to it."""

    model_caller: Code | Instruction
    form: Form = "function"

    @property
    def name(self) -> str:
        return self.model_caller.qualname if isinstance(self.model_caller, Code) else name_of(self.model_caller)


@dataclass
class Site:
    """The ways in which one instruction may lead to a model."""

    is_model: bool = False
    is_call: bool = False  # Its callee is among the holders.
    accessors: list[Code] = field(default_factory=list)
    factories: list[Code] = field(default_factory=list)  # The class that it calls has them for its fields.
    handed: list[CallableRef] = field(default_factory=list)  # A library gets these.
    implied: CallableRef | None = None  # It may run this with no call that can be counted.
    follows: set[Code | None] = field(default_factory=set)  # What it leads to by more than a guess; None is a model.


class ModelCallGraph:
    def __init__(self, program: Program, name_graph: NameCallGraph, models: Models) -> None:
        self._program, self._resolver, self._name_graph, self._models = program, program.resolver, name_graph, models
        self._flow_analysis = FlowAnalysis(program, models)
        self.sites: dict[Code, dict[Instruction, Site]] = {}
        self.holders: dict[Instruction, dict[CallableRef, None]] = {}
        self.sure: set[tuple[Instruction, Code | Instruction]] = set()  # Holders, and what each holds by no guess.
        self._callers: dict[Code | Instruction | None, dict[Code, None]] = {}  # Those that are more than a guess.
        self._certain: set[Code | None] = {None}  # Those that lead to a model by more than a guess; None is a model.
        self._waiting: dict[Code, None] = {}  # Those whose callers have yet to be found.
        self._visited: set[Code] = set()
        self._requests: list[Instruction] = []
        self._escaped: dict[Code | Instruction, CallableRef] = {}
        self._searched: set[tuple[Code, str]] = set()

    def find(self, modules: Iterable[Module]) -> None:
        for module in modules:
            for code in model_uses.suspects(module, self._name_graph, self._models):
                self._visit(code)
        guesses = limits.GUESSED_MODEL_CALLERS
        while codes := [one for one in self._waiting if one in self._certain] or list(islice(self._waiting, guesses)):
            for code in codes:
                del self._waiting[code]
                guesses -= code not in self._certain
                self._follow(code)
            for call in self._requests:
                self._find_sends(call)
            self._requests.clear()
            for code in list(self.sites) if self._escaped and not (guesses and self._waiting) else ():
                self._find_escaped_calls(code)

    @cached_property
    def model_callers(self) -> set[Code]:
        """The functions that lead to a model by more than a guess, once all are found."""
        for code in self.sites:
            if code not in self._certain and self._models.within(code) is Callee.MODEL:
                self._confirm(code)
        return {code for code in self.sites if code in self._certain}

    def _confirm(self, model_caller: Code) -> None:
        """Note that a function leads to a model by more than a guess, and so do its callers."""
        queue = [model_caller]
        for code in queue:
            queue += () if code in self._certain else self.callers_of(code)
            self._certain.add(code)

    def is_a_guess(self, step: Instruction) -> bool:
        return not any(one is None or one in self.model_callers for one in self.sites[step.code][step].follows)

    def callers_of(self, callee: Code) -> Iterable[Code]:
        return self._callers.get(callee, ())

    def _site(self, step: Instruction, model_caller: Code | Instruction | None = None, *, is_sure: bool = True) -> Site:
        if step.code not in self.sites:
            self.sites[step.code] = {}
            self._waiting[step.code] = None
        site, target = (
            self.sites[step.code].setdefault(step, Site()),
            model_caller if isinstance(model_caller, Code) else None,
        )
        if is_sure:
            self._callers.setdefault(target, {})[step.code] = None
            site.follows.add(target)
            if target in self._certain:
                self._confirm(step.code)
        return site

    def _visit(self, code: Code) -> None:
        if code in self._visited:
            return
        self._visited.add(code)
        values = list(model_uses.model_values(code, self._models))
        for call in model_uses.model_calls(code, self._models, values):
            self._site(call).is_model = True
            self._requests.append(call)
        for value in values:
            self._take(CallableRef(value), self._flow_analysis.follow([(value, ITSELF)]))

    def _follow(self, code: Code) -> None:
        self._visit(code)
        self._take(CallableRef(code), self._flow_analysis.function(code))
        if (cls := class_of(code)) is None:
            return
        if is_constructor(code):
            self._take(CallableRef(code, "class"), classes_like(self._flow_analysis, cls))
        elif code.name == "__call__":
            self._take(CallableRef(code, "instance"), instances_of(self._flow_analysis, cls))
        elif is_special(code.name) or self._is_called_by_its_base(code, cls):
            self._follow_instances(code, cls)

    def _take(self, refs: CallableRef, flow: CallableFlow) -> None:
        model_caller = refs.model_caller
        self.sure.update((value, model_caller) for value in flow.sure)
        for values, each in ((flow.aliases, refs), (flow.wrappers, CallableRef(model_caller, "wrapper"))):
            for value in values:
                self.holders.setdefault(value, {})[each] = None
        for call in flow.calls:
            if refs.form != "class" or self._may_construct(call, model_caller):
                self._site(call, model_caller, is_sure=call.args[0] in flow.sure).is_call = True
                self._follow_result(call, refs)
        for step in flow.property_accesses if isinstance(model_caller, Code) else ():
            assert isinstance(model_caller, Code)
            self._site(step, model_caller, is_sure=step in flow.sure).accessors.append(model_caller)
        for call in flow.handed:
            is_sure = call in flow.surely_handed and refs.form != "class"
            self._site(call, model_caller, is_sure=is_sure).handed.append(refs)
        for cls in flow.factory_of if isinstance(model_caller, Code) else ():
            assert isinstance(model_caller, Code)
            for call in classes_like(self._flow_analysis, cls).calls:
                self._site(call, model_caller).factories.append(model_caller)
        if flow.has_escaped:
            self._escaped.setdefault(model_caller, refs)

    def _may_construct(self, call: Instruction, constructor: Code | Instruction) -> bool:
        targets = self._program.calls.targets(call)
        return not targets.is_certain or any(code is constructor for code, _ in targets.functions)

    def _follow_result(self, call: Instruction, refs: CallableRef) -> None:
        """A generator is counted where it is made. One that is kept for later is run by whoever takes it up."""
        if not isinstance(refs.model_caller, Code) or not refs.model_caller.is_deferred:
            return
        stores = (user for user in users(call) if user.op is Op.STORE)
        if any(type(one.data) is not Variable or one.data.storage is Storage.GLOBAL for one in stores):
            for value in self._flow_analysis.follow([(call, ITSELF.guessed())]).aliases:
                if value.op is Op.LOAD and value.code is not call.code:
                    self._site(value, refs.model_caller, is_sure=False).implied = refs

    def _is_called_by_its_base(self, method: Code, cls: Code) -> bool:
        """Whether a method that no seen code calls may be one that a library's class leaves to its subclasses."""
        bases = self._resolver.classes.unseen_bases(cls)
        is_active = any(base.kind != "external" or not base.of.startswith(library.PASSIVE_BASES) for base in bases)
        return is_active and not self._callers.get(method)

    def _follow_instances(self, method: Code, cls: Code) -> None:
        refs, instance = CallableRef(method, "instance"), AbstractValue("instance", cls, False)
        flow = instances_of(self._flow_analysis, cls)
        for value, user in ((alias, one) for alias in flow.aliases for one in users(alias)):
            is_sure = value in flow.sure
            if is_attribute(user) and user.data == method.name:
                self._take(CallableRef(method), self._flow_analysis.follow([(user, ITSELF.guessed(not is_sure))]))
            elif not is_special(method.name):
                is_inherited = is_attribute(user) and not self._resolver.classes.defines(instance, user.data)
                for call in users(user) if is_inherited and name_of(value) != "self" else ():
                    if call.op is Op.CALL and call.args[0] is user:
                        self._site(call, method, is_sure=is_sure).implied = refs
            elif method.name not in _MANAGING and self._may_call_a_special(user, method.name):
                self._site(user, method, is_sure=is_sure and user.op is not Op.CALL).implied = refs

    def _may_call_a_special(self, use: Instruction, name: str) -> bool:
        if use.op is Op.CALL:
            return not self._program.calls.targets(use).is_certain
        return use.may_raise and (type(use.data) is not str or use.op is Op.PRIM or "attr" in name)

    def _find_sends(self, call: Instruction, depth: int = limits.SUMMARY_DEPTH) -> None:
        """A call may be a model's by its name or its payload, while the seen code behind it sends that many times."""
        targets = self._program.calls.targets(call)
        for code in () if targets.guessed else (code for code, _ in targets.functions):
            if code in self.sites or (code, "sends") in self._searched:
                continue
            self._searched.add((code, "sends"))
            for inner in calls_in(code.blocks):
                name = name_of(inner)
                if depth and self._name_graph.callees(self._name_graph.around(code), name):
                    self._find_sends(inner, depth - 1)
                if name.rpartition(".")[2] in SENDERS and not model_uses.is_a_request_object(inner):
                    self._site(inner, is_sure=False).is_model = True

    def _find_escaped_calls(self, root: Code) -> None:
        """A function that has escaped may be behind any call of a value whose sources are not all found."""
        queue = [(root, limits.SUMMARY_DEPTH)]
        for code, depth in queue:
            if (code, "escaped") in self._searched:
                continue
            self._searched.add((code, "escaped"))
            function = self._name_graph.around(code)
            for call in calls_in(code.blocks):
                if callees := self._name_graph.plain_callees(function, name_of(call)) or self._methods(call):
                    queue += [(one.code, depth - 1) for one in callees if depth]
                elif self._may_be_any_function(call.args[0]):
                    self._add_escaped_call(call)

    def _methods(self, call: Instruction) -> list[Function]:
        name = name_of(call)
        found = self._name_graph.callees(self._name_graph.around(call.code), name)
        return [one for one in found if one.name == name.rpartition(".")[2]]

    def _may_be_any_function(self, callee: Instruction) -> bool:
        if is_attribute(callee):
            uses, name = self._resolver.uses, callee.data
            if name in COMMON or uses.units("defines", name):
                return False
            outside = (
                code for module, line in uses.units("mentions", name) if line == TOP for code in codes_of(module, TOP)
            )
            if not uses.units("stores", name) and not any(
                code.kind == "class" and name in members(code) for code in outside
            ):
                return False
        return any(aval.kind in ("any", "param", "instance") for aval in self._resolver.abstract_values(callee))

    def _add_escaped_call(self, call: Instruction) -> None:
        origins = self._program.fast_points_to.origins(call.args[0])
        named = self._resolver.abstract_values(call.args[0])
        for aval in (*named, *self._program.fast_points_to.made(origins)):
            callables = members(aval.of).get("__call__") if aval.kind == "instance" else None
            codes = [one.of for one in self._resolver.member(callables)] if callables else [aval.of]
            for refs in (self._escaped[code] for code in codes if isinstance(code, Code) and code in self._escaped):
                self.holders.setdefault(call.args[0], {})[refs] = None
                is_sure = aval in named
                self.sure.update([(call.args[0], refs.model_caller)] if is_sure else ())
                self._site(call, refs.model_caller, is_sure=is_sure).is_call = True
        if not origins.is_complete:
            self._site(call, is_sure=False).implied = next(iter(self._escaped.values()))

"""Which calls reach a model, an agent or a tool."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import is_standard
from dataflow.analysis.facts.classes import class_of, is_receiver
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, named, returns
from dataflow.analysis.roles import call_shapes, libraries
from dataflow.analysis.roles.call_graph import Function, NameCallGraph, Search, names_in
from dataflow.analysis.roles.callees import decorated, functions_of, handed, is_a_stub
from dataflow.analysis.roles.loop_bodies import calls_in, name_of
from dataflow.analysis.roles.name_hints import (
    Callee,
    callee_named,
    is_an_act,
    is_an_agent,
    is_distinctive,
    is_named_after,
    is_unambiguous,
    keeps_callbacks,
    names_agents,
    spelt,
    words,
)
from dataflow.syntax.modules import Module

_PROMPT_KEYS = frozenset({"messages", "prompt", "contents"})
# An agent's base class leaves these to subclasses that may not be seen.
_TURNS = frozenset(f"self.{name}" for name in ("step", "astep", "_step", "think", "act"))
_TEAMS = ("agents", "llms", "models", "operators")
_SENDING = frozenset("post request http stream send fetch call urlopen".split())


class _Traits(NamedTuple):
    """What a file's outline shows."""

    has_a_library: bool
    has_agents: bool
    has_prompts: bool
    has_a_request: bool


class Models:
    """`model_calls` are more dotted names, or patterns for them, that count as calling a model."""

    def __init__(self, program: Program, name_graph: NameCallGraph, model_calls: Iterable[str]) -> None:
        self._program, self._name_graph = program, name_graph
        self._patterns = [form for name in model_calls for form in (name, f"*.{name}")]
        self._search = Search(name_graph, self._may_be_one, limits.MODEL_DEPTH)
        self._sending = Search(name_graph, lambda _, name: _is_a_sender(name), limits.SUMMARY_DEPTH)
        self._suspects: dict[tuple[Module, str], bool] = {}
        self._traits: dict[Module, _Traits] = {}
        self._direct: dict[Instruction, Callee] = {}
        self._within: dict[tuple[Code, int], Callee] = {}

    def may_call(self, function: Function, calls: str) -> bool:
        """Whether some calls in a function's row may reach one."""
        return self._search.may_lead(function, calls.replace("&", "").split() if self._patterns else names_in(calls))

    def first(self, blocks: Iterable[Block], least: Callee) -> Instruction | None:
        """Return the first call that is of that kind at least, or else the first that leads to such a call."""
        calls = list(self._suspected(blocks))
        direct = next((call for call in calls if self.direct(call) >= least), None)
        return direct or next((call for call in calls if self._through(call, limits.MODEL_DEPTH) >= least), None)

    def reached_by(self, call: Instruction) -> Callee:
        """Return the most that one call is, or leads to."""
        if not self._is_suspected(call):
            return Callee.OTHER
        found = self.direct(call)
        return found if found is Callee.MODEL else max(found, self._through(call, limits.MODEL_DEPTH))

    def direct(self, call: Instruction) -> Callee:
        """Return what a call itself is of."""
        if call not in self._direct:
            callables = [call.args[0], *(one for one in handed(call) if self._is_run(one))]
            found = Callee.OTHER if _is_a_getter(call) else max(map(self._callee, callables))
            is_one = found < Callee.MODEL and (self._is_a_request(call) or (not found and self._is_a_turn(call)))
            self._direct[call] = Callee.MODEL if is_one else found
        return self._direct[call]

    def _is_a_turn(self, call: Instruction) -> bool:
        """Whether a call of unseen code is used as one of a model is."""
        if not (call_shapes.is_given_a_prompt(call) or call_shapes.gives_a_reply(call)):
            return False
        avals = self._program.resolver.abstract_values(call.args[0])
        if any(one.kind == "class" or (one.kind == "external" and is_standard(one.of)) for one in avals):
            return False
        alike = self._name_graph.callees(self._name_graph.around(call.code), name_of(call))
        return all(map(is_a_stub, functions_of(self._program, call.args[0]))) and all(is_a_stub(f.code) for f in alike)

    def _may_be_one(self, module: Module, name: str) -> bool:
        if (module, name) not in self._suspects:
            self._suspects[module, name] = self._is_suspect(module, name)
        return self._suspects[module, name]

    def _is_suspect(self, module: Module, name: str) -> bool:
        full = self._name_graph.in_full(module, name)
        owner, _, method = name.rpartition(".")
        if self._is_given(name, full) or (owner and any(one.endswith((f".{method}", "*")) for one in self._patterns)):
            return True
        traits = self._traits_of(module)
        if traits.has_a_request and not _SENDING.isdisjoint(spelt(method)):
            return True
        if is_standard(full):
            return False
        if name in _TURNS and any(map(names_agents, self._name_graph.index(module).classes)):
            return True
        if callee_named(name) or libraries.serves_models(full):
            return True
        if traits.has_prompts and call_shapes.may_take_a_turn(name):
            return True
        if traits.has_agents and owner.isidentifier() and owner != "self" and is_an_act(name):
            return True  # It may be one of them.
        if full:
            return bool(owner) and method in libraries.MODEL_METHODS and is_distinctive(method)
        is_object = owner in ("", "self") and method not in self._name_graph.index(module).functions
        return traits.has_a_library and (is_object or method.startswith(libraries.MODEL_METHODS))

    def _traits_of(self, module: Module) -> _Traits:
        if module not in self._traits:
            index = self._name_graph.index(module)
            mentions = index.mentions
            addresses = [name for name in mentions if name.endswith(("url", "URL", "endpoint", "ENDPOINT"))]
            self._traits[module] = _Traits(
                any(map(libraries.serves_models, index.imported.values())),
                any(name.endswith(_TEAMS) for name in mentions),
                not call_shapes.PROMPT_NAMES.isdisjoint(mentions) or any(map(is_an_agent, mentions)),
                bool(libraries.MODEL_PATHS.search(index.paths))
                or ("model" in mentions and not _PROMPT_KEYS.isdisjoint(mentions))
                or any(name in index.imported or _names_a_models_address(name) for name in addresses),
            )
        return self._traits[module]

    def _is_given(self, *names: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns for name in names)

    def _suspected(self, blocks: Iterable[Block]) -> Iterator[Instruction]:
        return filter(self._is_suspected, calls_in(blocks))

    def _is_suspected(self, call: Instruction) -> bool:
        if call.code.module is None:
            return False
        function = self._name_graph.around(call.code)
        names = [name_of(call), *(name_of(one) for one in handed(call) if self._is_handed(one, function))]
        return self.may_call(function, " ".join(names)) or call_shapes.gives_a_reply(call)

    def _is_handed(self, value: Instruction, function: Function) -> bool:
        if function.name and "&" not in function.calls:
            return False
        return not function.name or f"&{name_of(value)} " in f"{function.calls} "

    def _is_run(self, value: Instruction) -> bool:
        """Whether an argument is a method that is handed over to be called, as to `asyncio.to_thread`."""
        name = name_of(value)
        is_method = is_attribute(value) and name.rpartition(".")[2].startswith(libraries.MODEL_METHODS)
        return is_method and self._is_handed(value, self._name_graph.around(value.code))

    def _callee(self, callee: Instruction) -> Callee:
        name, module = name_of(callee), callee.code.module
        assert module is not None
        if not self._may_be_one(module, name):
            return Callee.OTHER
        full = self._name_graph.in_full(module, name)
        if self._is_given(name, full):
            return Callee.MODEL
        guess = Callee.OTHER if is_standard(full) else callee_named(name)
        if guess is Callee.MODEL and name.rpartition(".")[0] not in ("", "self") and is_an_act(name):
            return guess  # Resolving it would take the most time, and change the least.
        avals = self._program.resolver.abstract_values(callee)
        externals = [
            aval.of.replace(".__await__()", "").replace(".__enter__()", "") for aval in avals if aval.kind == "external"
        ]
        if any(libraries.calls_a_model(one) or self._is_given(one.replace("()", "")) for one in externals):
            return Callee.MODEL
        if len(externals) == len(avals) and all(map(is_standard, externals)):
            return Callee.OTHER
        if name in _TURNS and names_agents(self._name_graph.around(callee.code).owner):
            codes = functions_of(self._program, callee)
            return Callee.MODEL if all(map(is_a_stub, codes)) else Callee.OTHER
        if guess and not is_unambiguous(name) and any(aval.kind in ("function", "method") for aval in avals):
            return Callee.OTHER  # Its code is seen, and will tell.
        if not guess and is_attribute(callee) and is_an_act(name) and _is_one_of_the_agents(callee.args[0]):
            return Callee.MODEL
        if (
            not guess
            and is_attribute(callee)
            and call_shapes.may_take_a_turn(name)
            and not functions_of(self._program, callee)
        ):
            return max(
                (callee_named(f"{one}.{callee.data}") for one in self._other_names(callee.args[0])), default=guess
            )
        return guess

    def _other_names(self, value: Instruction) -> list[str]:
        """Return what is assigned to a variable or an attribute of `self`, as `llm` is in `self.inner = llm`."""
        stores: Iterable[Instruction] = ()
        if type(value.data) is Variable:
            stores = self._program.uses.assignments(value.data)
        elif is_attribute(value) and is_receiver(value.args[0]) and (cls := class_of(value.code)):
            stores = (one for method in cls.body.children for one in named(method).get(value.data, ()))
        return [name_of(one.args[-1]) for one in stores if one.op is Op.STORE and one.args[-1].op is Op.LOAD]

    def _is_a_request(self, call: Instruction) -> bool:
        """Whether a call sends a model's path or a model's payload, or hands them to a function that may."""
        name = name_of(call)
        function, is_sender = self._name_graph.around(call.code), _is_a_sender(name)
        if not self._traits_of(function.module).has_a_request:
            return False
        if not is_sender and not any(map(self._sending.reaches, self._name_graph.callees(function, name))):
            return False
        texts = {*call.data}
        for value in self._data_sources(call.args[1:]):
            if value.op is Op.CONST and type(value.data) is str:
                if libraries.MODEL_PATHS.search(value.data) and " " not in value.data:
                    return True
                texts.add(value.data)
            elif value.op is Op.CALL:
                texts.update(value.data)
            elif value.op is Op.LOAD and _names_a_models_address(name_of(value)):
                return True
        return is_sender and "model" in texts and not _PROMPT_KEYS.isdisjoint(texts)

    def _data_sources(self, roots: Iterable[Instruction]) -> list[Instruction]:
        """Return what some values are put together from."""
        uses, found = self._program.uses, dict.fromkeys(roots)
        queue = list(found)
        for count, value in enumerate(queue):
            if count == limits.URL_STEPS:
                break
            parts: Iterable[Instruction | None] = value.args
            if value.op is Op.LOAD and type(value.data) is Variable:
                parts = (store.args[0] for store in uses.assignments(value.data) if store.op is Op.STORE)
            elif value.op is Op.CALL and _is_an_address(name_of(value)):
                results = (one for code in functions_of(self._program, value.args[0]) for one in returns(code))
                parts = (*value.args[1:], *results)
            elif is_attribute(value) and _is_an_address(value.data):
                avals = self._program.resolver.abstract_values(value)
                parts = [one.value for one in uses.stores(value.data) if one.instruction.code.top is value.code.top]
                parts += [Instruction(Op.CONST, (), t.of, None, value.block, -1) for t in avals if t.kind == "const"]
            elif is_attribute(value) and value.data not in ("encode", "format"):
                continue
            for part in parts:
                if part is not None and part not in found:
                    found[part] = None
                    queue += [part] if part.op is not Op.CONST else []
        return list(found)

    def _through(self, call: Instruction, depth: int) -> Callee:
        """Return the most that the functions which a call runs reach."""
        function, name = self._name_graph.around(call.code), name_of(call)
        codes: list[Code] = []
        found = Callee.OTHER
        if any(map(self._search.reaches, self._name_graph.callees(function, name))):
            targets = self._program.calls.targets(call)
            codes = [code for code, _ in targets.functions]
            if targets.guessed:
                found, codes = self._by_name(name, codes, depth), functions_of(self._program, call.args[0])
            codes += decorated(self._name_graph, call.args[0]) if not targets.is_certain or len(codes) < 2 else []
        for value in () if keeps_callbacks(name) else handed(call):
            if self._is_handed(value, function) and self.may_call(function, name_of(value)):
                codes += functions_of(self._program, value)
        for code in codes:
            if found < Callee.MODEL:
                found = max(found, self.within(code, depth - 1))
        return found

    def _by_name(self, name: str, codes: list[Code], depth: int) -> Callee:
        """Return what a method of an unknown object reaches, if its name or its object's says whose it is."""
        owner, _, method = name.rpartition(".")
        fitting = [code for code in codes if code.parent and is_named_after(owner, code.parent.name)]
        if not fitting and not is_distinctive(method):
            return Callee.OTHER
        found = sorted(self.within(code, depth - 1) for code in fitting or codes if not is_a_stub(code))
        return found[-1 if fitting else len(found) // 2] if found else Callee.OTHER

    def within(self, code: Code, depth: int = limits.MODEL_DEPTH) -> Callee:
        """Return the most that a function's calls reach."""
        if (code, depth) not in self._within:
            found = Callee.OTHER
            if code.module is not None and self._search.reaches(self._name_graph.around(code)):
                calls = list(self._suspected(code.blocks))
                found = max(map(self.direct, calls), default=found)
                for call in calls:
                    if depth > 0 and found < Callee.MODEL:
                        found = max(found, self._through(call, depth))
            self._within[code, depth] = found
        return self._within[code, depth]


def _is_a_getter(call: Instruction) -> bool:
    """Whether a method is given nothing, and is named for a thing, as in `error.chain()` or `part.model_response()`."""
    callee = call.args[0]
    return not call.args[1:] and is_attribute(callee) and spelt(callee.data)[:1] in (("model",), ("chain",))


def _is_a_sender(name: str) -> bool:
    return name.rpartition(".")[2] in libraries.SENDERS


def _is_an_address(name: str) -> bool:
    return bool(words(name.rpartition(".")[2]) & {"url", "uri", "endpoint"})


def _names_a_models_address(name: str) -> bool:
    said = words(name.rpartition(".")[2])
    return _is_an_address(name) and bool(said & {"completion", "completions", "llm"} or {"chat", "api"} <= said)


def _is_one_of_the_agents(value: Instruction) -> bool:
    """Whether a variable holds an item of something like `self.agents`."""
    stores = accesses(value.code).get(value.data, ()) if type(value.data) is Variable else ()
    for source in (store.args[0] for store in stores if store.op is Op.STORE):
        is_item = False
        while is_prim(source, "next", "iter") or (source.op is Op.LOAD and source.data is ITEM):
            source, is_item = source.args[0], True
        if is_item and source.op is Op.LOAD and names_agents(name_of(source).rpartition(".")[2]):
            return True
    return False

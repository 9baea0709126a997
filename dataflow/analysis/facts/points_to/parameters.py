"""Where a parameter's value comes from: calls, defaults, libraries that call back, and the runs of a pipeline."""

from __future__ import annotations

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import AbstractValue, is_open
from dataflow.analysis.facts.calls import bindings
from dataflow.analysis.facts.classes import class_of, is_constructor, is_special, receiver_of
from dataflow.analysis.facts.points_to.result import SOME_KEY, AccessPath, Form
from dataflow.analysis.facts.points_to.search import Search
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.channels import StateGraphCode


def back_from_parameter(search: Search, parameter: Instruction, access_path: AccessPath) -> None:
    code = parameter.code
    search.found.is_given = True
    search.found.given_to[code] = None
    if isinstance(code, StateGraphCode):
        search.escape(parameter)
        return
    if code.kind == "graph" and code.made_by is None:
        _input(search, code, access_path)
        return
    if (cls := class_of(code)) and parameter is receiver_of(code):
        back_to_instances(search, parameter, cls, access_path)
        for call in search.context.callers(code).calls if search.goes_onward and not is_constructor(code) else ():
            callee = call.args[0] if call.op is Op.CALL else call
            if type(callee.data) is str and is_open(search.resolver.abstract_values(callee.args[0])):
                search.back(callee.args[0], access_path)
        return
    if code.made_by is not None and parameter.data.default is not None:
        search.back(code.made_by.args[parameter.data.default], access_path)
    callers = search.context.callers(code)
    search.absorb(callers)
    calls = [(call, bound) for call in callers.calls for bound in _offsets(search, call, code)]
    if cls and (is_constructor(code) or code.name == "__call__"):
        made = search.context.instantiations(cls)
        search.absorb(made)
        calls += [(call, 1) for call in made.calls if call.op is Op.CALL and code.name != "__call__"]
        _indirectly(search, cls, [*made.runs, *made.handed], access_path)
    if cls and is_special(code.name) and not is_constructor(code) and code.name != "__call__":
        search.escape(parameter)
    for call, bound in calls:
        for argument, taker, is_spread, key in bindings(call, code, bound):
            if taker is parameter:
                _argument(search, argument, parameter, is_spread, key, access_path)
    for store in callers.calls:
        if store.op is Op.STORE:
            search.back(store.args[-1], access_path)
    _indirectly(
        search, code, [*(() if code.is_deferred and callers.calls else callers.runs), *callers.handed], access_path
    )


def _offsets(search: Search, call: Instruction, code: Code) -> list[int]:
    return search.context.calls.offsets(call, code) if call.op is Op.CALL else []


def _argument(
    search: Search, value: Instruction, parameter: Instruction, spread: bool, key: object, access_path: AccessPath
) -> None:
    if parameter.data.kind not in ("*", "**"):
        search.back(value, access_path.within(key if key != "*" else SOME_KEY, seeking=True) if spread else access_path)
    elif access_path.sought:
        for item in [access_path] if spread else access_path.items(key or SOME_KEY):
            search.back(value, item)


def _indirectly(search: Search, callee: Code, sites: list[Instruction], access_path: AccessPath) -> None:
    """A library that calls a function may hand it whatever it was given with it."""
    for site in sites:
        names = search.context.calls.targets(site).externals if site.op is Op.CALL else []
        if names and all(library.builds_a_pipeline(name) or library.only_inspects(name) for name in names):
            continue
        for value in site.args[1:] if site.op is Op.CALL else ():
            avals = search.resolver.abstract_values(value)
            if not all(aval.kind == "const" or (aval.kind != "instance" and aval.of is callee) for aval in avals):
                search.back(value, access_path)
                search.back(value, access_path.at_any_depth(seeking=True))


def _input(search: Search, graph: Code, access_path: AccessPath) -> None:
    """A pipeline's input is what its runs are given."""
    for constant in dict.fromkeys(arg for step in graph.instructions for arg in step.args if arg.op is Op.CONST):
        for aval in search.resolver.abstract_values(constant):
            if aval.kind in ("function", "method"):
                for run in search.context.callers(aval.of).runs:
                    names = search.context.calls.targets(run).externals if run.op is Op.CALL else []
                    if any(map(library.runs_a_pipeline, names)):
                        for value in run.args[1:]:
                            search.back(value, access_path)


def back_to_instances(search: Search, value: Instruction, cls: Code, access_path: AccessPath) -> None:
    """The value may be any instance of a class."""
    if access_path.path:
        # Its class decides what it does with an item.
        if is_a_container(search, cls):
            search.escape(value)
        return
    search.found.origins[value] = None
    if access_path.form is Form.ITSELF and search.goes_onward:
        search.instances(cls)
        made = search.context.instantiations(cls)
        search.absorb(made)
        for call in (*made.calls, *made.runs):
            search.forward(call, access_path)


def is_a_container(search: Search, cls: Code) -> bool:
    names = ("__getitem__", "__setitem__", "__iter__", "__next__", "__aiter__", "__anext__")
    bases = search.classes.unseen_bases(cls)
    is_builtin = any(base.kind == "external" and base.of.startswith(("builtins.", "collections.")) for base in bases)
    return is_builtin or search.classes.defines(AbstractValue("instance", cls, False), *names)

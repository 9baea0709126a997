"""Follow a class, or its instances, for the sake of the methods that Python calls without naming them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dataflow.analysis.ceilings.access_paths import ITSELF, AccessPath
from dataflow.analysis.ceilings.callable_flow import Attribute, CallableFlow, FlowAnalysis, Node
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import decorators, receiver_of, statement_of
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Code
from dataflow.analysis.ir.chains import named, users
from dataflow.analysis.lower.python import code_of


def classes_like(flow_analysis: FlowAnalysis, cls: Code) -> CallableFlow:
    """Follow a class and its subclasses. The standard library is taken to look at a class, and not to call it."""
    program = flow_analysis.program
    starts = [statement_of(one) for one in program.classes.subclasses(cls)]
    for method in _methods(program, cls):
        receiver = receiver_of(method)
        starts += [receiver] if receiver and "classmethod" in decorators(method) else []
        typed = (call for load in named(method).get("type", ()) for call in users(load))
        values = (*typed, *named(method).get("__class__", ()))
        starts += [
            value for value in values if any(one.kind == "class" for one in program.resolver.abstract_values(value))
        ]
    return flow_analysis.follow((start, ITSELF) for start in starts)


def instances_of(flow_analysis: FlowAnalysis, cls: Code) -> CallableFlow:
    program = flow_analysis.program
    methods = (method for method in _methods(program, cls) if "classmethod" not in decorators(method))
    made = [*classes_like(flow_analysis, cls).calls, *filter(None, map(receiver_of, methods))]
    return flow_analysis.follow([*((value, ITSELF) for value in made), *_declared(program, cls)])


def _methods(program: Program, cls: Code) -> Iterator[Code]:
    return (method for relative in program.classes.family(cls) for method in relative.body.children)


def _declared(program: Program, cls: Code) -> Iterator[tuple[Node, AccessPath]]:
    """Yield the parameters and fields whose annotations name a class or its relatives: unseen code may fill them."""
    for name in dict.fromkeys(relative.name for relative in program.classes.family(cls)):
        word = re.compile(rf"\b{re.escape(name)}\b")
        for module in program.uses.project.having("words", name):
            for scope in module.scope.descendants(name):
                code = code_of(scope)
                for parameter in code.body.parameters:
                    if parameter.data.annotation and word.search(module.source(parameter.data.annotation)):
                        yield parameter, ITSELF.at_any_depth()
                for field, annotation in code.body.annotations.items() if code.kind == "class" else ():
                    if word.search(module.source(annotation)):
                        yield Attribute(field, (AbstractValue("instance", code, False),)), ITSELF.at_any_depth()

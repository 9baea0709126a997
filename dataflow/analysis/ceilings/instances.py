"""Follow a class, or its instances, for the sake of the methods that Python calls without naming them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dataflow.analysis.ceilings.following import Attribute, Follower, Node, Trail
from dataflow.analysis.ceilings.holds import ITSELF, Hold
from dataflow.analysis.facts.classes import decorators, receiver_of, statement_of
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.things import Thing
from dataflow.analysis.ir import Code
from dataflow.analysis.ir.chains import named, users
from dataflow.analysis.lower.python import code_of


def classes_like(follower: Follower, cls: Code) -> Trail:
    """Follow a class and its subclasses. The standard library is taken to look at a class, and not to call it."""
    program = follower.program
    starts = [statement_of(one) for one in program.classes.subclasses(cls)]
    for method in _methods(program, cls):
        receiver = receiver_of(method)
        starts += [receiver] if receiver and "classmethod" in decorators(method) else []
        typed = (call for load in named(method).get("type", ()) for call in users(load))
        values = (*typed, *named(method).get("__class__", ()))
        starts += [value for value in values if any(one.kind == "class" for one in program.resolver.things(value))]
    return follower.follow((start, ITSELF) for start in starts)


def instances_of(follower: Follower, cls: Code) -> Trail:
    program = follower.program
    methods = (method for method in _methods(program, cls) if "classmethod" not in decorators(method))
    made = [*classes_like(follower, cls).calls, *filter(None, map(receiver_of, methods))]
    return follower.follow([*((value, ITSELF) for value in made), *_declared(program, cls)])


def _methods(program: Program, cls: Code) -> Iterator[Code]:
    return (method for kin in program.classes.family(cls) for method in kin.body.children)


def _declared(program: Program, cls: Code) -> Iterator[tuple[Node, Hold]]:
    """Yield the parameters and fields whose annotations name a class or its relatives: unseen code may fill them."""
    for name in dict.fromkeys(kin.name for kin in program.classes.family(cls)):
        word = re.compile(rf"\b{re.escape(name)}\b")
        for module in program.uses.project.having("words", name):
            for scope in module.scope.descendants(name):
                code = code_of(scope)
                for parameter in code.body.parameters:
                    if parameter.data.annotation and word.search(module.source(parameter.data.annotation)):
                        yield parameter, ITSELF.buried()
                for field, annotation in code.body.annotations.items() if code.kind == "class" else ():
                    if word.search(module.source(annotation)):
                        yield Attribute(field, (Thing("instance", code, False),)), ITSELF.buried()

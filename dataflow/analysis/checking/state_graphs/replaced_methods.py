"""Find a node or a router that is a method, and that some code may assign over."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts.abstract_values import AbstractValue, types_of
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.uses import OutOfReadingSteps, TooCommon
from dataflow.analysis.lower.python import code_of
from dataflow.graph import Graph
from dataflow.syntax import known
from dataflow.syntax.modules import Scope


def replaced_method(program: Program, graph: Graph) -> str:
    """Say which method may be replaced, and where; or return nothing."""
    resolver = program.resolver
    for method in dict.fromkeys(_functions(graph)):
        if method.parent is None or not method.parent.is_class:
            continue
        owners = (AbstractValue("instance", code_of(method.parent), False),)
        try:
            for store in resolver.attribute_accesses.stores(method.name, owners):
                if store.receiver is None or (store.value and types_of(resolver.abstract_values(store.value))):
                    continue  # Plain data cannot be called.
                if resolver.classes.may_meet(resolver.abstract_values(store.receiver), owners):
                    return f"`{method.qualname}` may be replaced at {store.instruction.position}"
        except (TooCommon, OutOfReadingSteps):
            return f"`{method.qualname}` may be replaced, as too much code assigns to that name"
    return ""


def _functions(value: object) -> Iterator[Scope]:
    match value:
        case Graph():
            for node in value.nodes.values():
                yield from _functions(getattr(node.action, "func", None))
        case known.Function(scope):
            yield scope
        case known.Method(func) | known.Partial(func):
            yield from _functions(func)
        case known.Either(options):
            for option in options:
                yield from _functions(option)

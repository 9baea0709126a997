"""Which schema LangGraph gives a function its state as. It reads the annotation of the first parameter."""

from __future__ import annotations

import ast
import builtins

from dataflow.source.evaluation import objects
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import Closure, Table, Type, Unknown, Value
from dataflow.source.langgraph.node_values import signature_of
from dataflow.source.langgraph.schemas import expanded
from dataflow.syntax.known import External
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import last_name

_NO_SCHEMAS = ("builtins.", "typing.", "typing_extensions.", "collections.")


def view_of(ev: Evaluator, func: Value) -> Value:
    """Return a function's schema, which may be one that cannot be seen; or None if it takes the graph's."""
    found = signature_of(ev, func)
    parameters = found[0].scope.parameters[found[1] :] if found else []
    if found is None or not parameters or parameters[0].annotation is None or not _has_hints(found[0]):
        return None
    annotation, frame = expanded(ev, parameters[0].annotation, found[0].frame)
    cls = ev.value(annotation, frame) if isinstance(annotation, ast.Name | ast.Attribute) else None
    if isinstance(cls, Type):
        bases = (base for base in ev.names.classes.ancestry(cls.scope) if isinstance(base, str))
        inherits = any(not base.startswith((*_NO_SCHEMAS, "pydantic.", "abc.")) for base in bases)
        return cls if objects.fields(ev, cls) or inherits else None
    if isinstance(cls, External):
        return None if cls.name.startswith(_NO_SCHEMAS) else cls
    is_a_variable = isinstance(cls, Unknown) and last_name(cls.site.node) == "TypeVar"
    return cls if isinstance(cls, Table | Unknown) and not is_a_variable else None


def _has_hints(func: Closure) -> bool:
    """Whether `get_type_hints` can evaluate a function's annotations. It sees only what the module has when it runs."""
    scope = func.scope
    is_postponed = any(name == "annotations" for name in scope.top.bindings)
    for annotation in (*(one.annotation for one in scope.parameters), getattr(scope.node, "returns", None)):
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            try:
                annotation = ast.parse(annotation.value.strip(), mode="eval").body
            except (SyntaxError, ValueError):
                return False
        elif annotation is None or not is_postponed:
            continue
        if not all(_exists(scope.top, node.id) for node in ast.walk(annotation) if isinstance(node, ast.Name)):
            return False
    return True


def _exists(module: Scope, name: str) -> bool:
    guards = (one for one in module.statements if isinstance(one, ast.If) and last_name(one.test) == "TYPE_CHECKING")
    never_run = {node for guard in guards for statement in guard.body for node in ast.walk(statement)}
    is_bound = any(binding.node not in never_run for binding in module.bindings.get(name, ()))
    return is_bound or hasattr(builtins, name) or "*" in module.bindings

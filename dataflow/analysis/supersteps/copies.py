"""Ways in which a node makes its update from the whole state: `deepcopy`, `model_dump`, and `State(**state)`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.supersteps.stores import LABEL
from dataflow.analysis.symbolic.heap import class_of
from dataflow.analysis.symbolic.scalars import amount, is_only, tag
from dataflow.analysis.symbolic.values import Field, Named, Obj, Ref, Value, map_arms
from dataflow.syntax.known import Class, External
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.calls import Arguments
    from dataflow.analysis.symbolic.machine import Machine

# With any of these in a model's class, its dump may lack a field or hold something else for it.
_ALTERS_A_DUMP = ("serializ", "Serializ", "exclude")


def call(m: Machine, callee: Value, given: Arguments) -> Value | None:
    """Return the result of a call that copies the state, or None."""
    known = callee.known if isinstance(callee, Ref) else None
    if given.spread:
        return _spread(m, known.scope, given) if isinstance(known, Class) else None
    if known == External("copy.deepcopy") and len(given.values) == len(given.args) == 1:
        state = given.args[0]
        if isinstance(state, Obj) and state.label == LABEL and is_only(state, {"dict"}):
            return _deep(m, state, "key", given)
    if isinstance(callee, Named) and callee.name in ("model_dump", "dict") and not given.values:
        state = callee.owner
        if isinstance(state, Obj) and state.label == LABEL and state.fresh and _dumps_plainly(m, class_of(state)):
            return _deep(m, state, "attr", given)
    return None


def _spread(m: Machine, cls: Scope, given: Arguments) -> Value | None:
    is_typed_dict = any(str(base).endswith("TypedDict") for base in m.names.classes.ancestry(cls))
    if not is_typed_dict or not isinstance(given.node, ast.Call) or given.node.args:
        return None
    sources = [source for item in given.spread if isinstance(item, Obj) and (source := item.container)]
    if len(sources) < len(given.spread):
        return None
    named = m.containers.mapping(given.node, {("key", key): value for key, value in given.keywords.items()})
    return m.containers.overlay(given.node, [*sources, named])


def _dumps_plainly(m: Machine, cls: Scope | None) -> bool:
    bases = m.names.classes.ancestry(cls) if cls else []
    texts = [base.text for base in bases if isinstance(base, Scope)]
    is_model = any(str(base).endswith("BaseModel") for base in bases)
    return is_model and not any(word in text for text in texts for word in _ALTERS_A_DUMP)


def _deep(m: Machine, state: Obj, kind: str, given: Arguments) -> Obj:
    """Return a dict with the state's plain values. Of a container in it, nothing is known but its type."""
    heap, origin = m.state.heap, m.origin(Role.WIDENED)

    def copied(value: Value) -> Value:
        if not isinstance(value, Obj) or value.immutable:
            return value
        made = Obj(origin, ("made", (given.node, "inner")), value.kinds)
        made.sort = value.sort
        made.scalars.update(tag=tag(value), amount=amount(value))
        return made

    def initial(field: Field) -> Value | None:
        if field[0] != "key":
            return None
        m.precision.tracked.add((kind, field[1]))
        return map_arms(m.heap.read(state, (kind, field[1]), heap), copied)

    return m.objects.fresh(given.node, "dict", initial)

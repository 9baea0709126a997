"""What looks into types, attributes and the running program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import BOOL_TAG, NONE_TAG, Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, Term, and_, not_, or_
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.models.table import Call, models
from dataflow.analysis.symbolic.scalars import has_tag, is_number, is_text, kinds, project
from dataflow.analysis.symbolic.values import (
    NONE,
    Const,
    Curried,
    Items,
    Number,
    Obj,
    Ref,
    Value,
    arms,
    from_truth,
    objects,
)
from dataflow.syntax.known import Class, External, Instance

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine


def is_instance(m: Machine, value: Value, classes: Value) -> Term:
    if isinstance(classes, Items):
        names = {getattr(getattr(item, "known", None), "name", "") for item in classes.items}
        numeric = is_number(value) if names >= {"builtins.int", "builtins.float"} else FALSE
        return or_(numeric, *(is_instance(m, value, item) for item in classes.items))
    if not isinstance(classes, Ref):
        return m.flag("is an instance", m.derived(value))
    return project(value, lambda arm: _is_instance(m, arm, classes))


def _is_instance(m: Machine, value: Value, cls: Ref) -> Term:
    name = cls.known.name.removeprefix("builtins.") if isinstance(cls.known, External) else ""
    if name in ("str", "bool"):
        return is_text(value) if name == "str" else has_tag(value, BOOL_TAG)
    found = kinds(value)
    if name in ("int", "float", "list", "dict", "tuple", "set") and found is not None and "object" not in found:
        matching = {"int", "bool"} if name == "int" else {name}
        if found <= matching or (found.isdisjoint(matching) and not isinstance(value, Number)):
            return TRUE if found <= matching else FALSE
    known = value.known if isinstance(value, Obj) and isinstance(cls.known, Class) else None
    made_by = known.cls if isinstance(known, Instance) and known.exact else None
    bases = m.names.classes.ancestry(made_by.scope) if isinstance(made_by, Class) else []
    if isinstance(cls.known, Class) and cls.known.scope in bases:
        return TRUE
    if name == "int" and isinstance(value, Obj) and value.sort <= Sort.PRESUMED:
        return is_number(value)
    holds = m.operators.truth(m.objects.field(value, ("pure", "isinstance", cls.known)))
    if name in ("int", "float"):
        return and_(holds, is_number(value) if name == "int" else TRUE)
    return holds if name in ("object", "types.NoneType") else and_(holds, not_(has_tag(value, NONE_TAG)))


@models("isinstance")
def _isinstance(m: Machine, call: Call) -> Value | None:
    return from_truth(is_instance(m, *call.args)) if len(call.args) == 2 else None


@models("typing.cast")
def _cast(m: Machine, call: Call) -> Value | None:
    return call.args[1] if len(call.args) == 2 else None


@models("functools.partial")
def _partial(m: Machine, call: Call) -> Value | None:
    return Curried(call.args[0], tuple(call.args[1:]), call.keywords) if call.args else None


@models("getattr", "hasattr")
def _getattr(m: Machine, call: Call) -> Value | None:
    if len(call.args) < 2:
        return None
    owner, name = call.args[:2]
    if not (isinstance(name, Const) and isinstance(name.value, str)):
        if len(call.args) == 2 and call.name.endswith("getattr"):
            m.may_raise(m.derived(owner, name))
        answered = m.derived(owner).role is Role.OUTSIDE
        found = m.unknown(m.derived(owner) if answered else None)
        found.label = "getattr(...)"
        m.calls.dispatched.add(found)
        return found
    missing = m.objects.field(owner, ("attr", f"<lacks {name.value}>"))
    lacks = or_(has_tag(owner, NONE_TAG), m.operators.truth(missing))
    if m.effects.writers(("attr", name.value)):
        lacks = m.flag("lacks the attribute")
    if call.name.endswith("hasattr"):
        return from_truth(not_(lacks))
    if len(call.args) == 2:
        return m.attributes.get(owner, name.value, call.node)
    return m.branch(lacks, lambda: call.args[2], lambda: m.attributes.get(owner, name.value, call.node))


@models("setattr", "delattr")
def _setattr(m: Machine, call: Call) -> Value | None:
    if len(call.args) == 3 and isinstance(call.args[1], Const):
        m.attributes.set(call.args[0], str(call.args[1].value), call.args[2], call.node)
        return NONE
    for obj in objects(call.args[:1]):
        m.heap.clobber(obj, ("attr",))
    if any(isinstance(arm, Ref) for arg in call.args[:1] for arm in arms(arg)):
        m.heap.clobber(None, ("attr", "var"))
    return NONE


@models("vars")
def _vars(m: Machine, call: Call) -> Value | None:
    return m.attributes.get(call.args[0], "__dict__", call.node) if call.args else _exec(m, call)


@models("exec", "eval", "globals", "locals")
def _exec(m: Machine, call: Call) -> Value | None:
    if len(call.args) > 1:
        return None
    # The code may be a literal in plain sight, and can reach whatever this scope can.
    m.heap.clobber(None, (*CONTENTS, "attr", "var"))
    return m.unknown(m.derived(*call.args))


@models("print")
def _print(m: Machine, call: Call) -> Value | None:
    if "file" in call.keywords and not isinstance(call.keywords["file"], Ref):
        m.may_raise()
    return NONE


@models("sys.exit", "os._exit", "exit", "quit", "os.abort")
def _exit(m: Machine, call: Call) -> Value | None:
    m.throw(TRUE, "SystemExit")
    return NONE


@models("dataflow.context")
def _context(m: Machine, call: Call) -> Value | None:
    counter = m.state.vars.get((m.root, ("counter", m.walker.node.loop)))
    return m.objects.fresh(call.node, "object", lambda field: counter if field == ("attr", "i") else None)

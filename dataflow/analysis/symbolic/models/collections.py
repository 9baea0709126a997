"""Containers, texts and copies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow.analysis.logic.terms import ONE, ZERO, eq, number
from dataflow.analysis.symbolic import texts
from dataflow.analysis.symbolic.models.table import Call, models
from dataflow.analysis.symbolic.scalars import is_only, kinds
from dataflow.analysis.symbolic.values import NONE, Obj, Value, from_number, objects
from dataflow.syntax.known import External

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine


@models("len")
def _len(m: Machine, call: Call) -> Value | None:
    def one(arm: Value) -> Value:
        if hook := m.attributes.special(arm, "__len__"):
            return m.calls.call(hook, [], {}, call.node)
        return from_number(m.containers.length(arm) or m.operators.size(arm))

    return m.each(call.args[0], one) if len(call.args) == 1 else None


@models("str", "repr")
def _str(m: Machine, call: Call) -> Value | None:
    value = call.args[0] if call.name.endswith("str") and len(call.args) == 1 else NONE
    if isinstance(value, Obj) and value.head is None and is_only(value, {"str"}):
        return value
    return texts.shown(m, value) or m.unknown(m.derived(*call.args), "str")


@models("list", "tuple", "sorted", "set", "frozenset", "collections.deque")
def _collection(m: Machine, call: Call) -> Value | None:
    kind = {"sorted": "list", "frozenset": "set"}.get(short := call.name.rpartition(".")[2], short)
    if m.calls.runs_code([*call.args, *call.keywords.values()]):
        return None
    size = m.containers.length(call.args[0]) if call.args else ZERO
    capped = kind == "deque" and (len(call.args) > 1 or "maxlen" in call.keywords)
    if size is not None and call.args and (kind == "set" or capped):
        size = m.containers.count(high=size)
    if call.args and size is None:
        m.may_raise(m.derived(*call.args))
    made = m.containers.make(call.node, "object" if capped else kind, size, *call.args)
    made.known = External(f"{call.name}()")
    return made


@models("dict")
def _dict(m: Machine, call: Call) -> Value | None:
    containers = m.containers
    named = containers.mapping(call.node, {("key", key): value for key, value in call.keywords.items()})
    if not call.args:
        return named
    # Pairs in a list are no mapping, though they answer `in` as one does.
    pairs = any(kind not in ("dict", "none", "absent") for kind in kinds(call.args[0]) or ()) or any(
        obj.home[0] == "value" for obj in objects(call.args)
    )
    return (
        containers.make(call.node, "dict", None, *call.args)
        if pairs
        else containers.overlay(call.node, [call.args[0], named])
    )


@models("types.SimpleNamespace")
def _namespace(m: Machine, call: Call) -> Value | None:
    made = m.objects.fresh(call.node, "object")
    for name, value in call.keywords.items():
        m.heap.write(made, ("attr", name), value)
    return made


@models("copy.copy")
def _copy(m: Machine, call: Call) -> Value | None:
    hooked = m.names.project.having("methods", "__copy__")
    return m.containers.copy(call.node, call.args[0]) if call.args and not hooked else None


@models("dataclasses.replace")
def _replace(m: Machine, call: Call) -> Value | None:
    changes = {("attr", name): value for name, value in call.keywords.items()}
    project = m.names.project
    reruns = project.having("methods", "__post_init__") or any(
        "init=" in m.text for m in project.having("words", "init")
    )
    return m.containers.copy(call.node, call.args[0], changes) if call.args and not reruns else None


@models("heapq.heappush", "heapq.heappop")
def _heap(m: Machine, call: Call) -> Value | None:
    heap = call.args[0] if call.args else None
    if not isinstance(heap, Obj):
        return None
    if pushing := call.name.endswith("push"):
        m.heap.keep(heap, None, call.args[-1])
    else:
        m.throw(eq(m.operators.size(heap), ZERO), "IndexError")
    m.containers.resize(heap, ONE if pushing else number(-1))
    m.heap.clobber(heap, ("key",))
    return NONE if pushing else m.containers.element(heap)

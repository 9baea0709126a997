"""The methods of lists, dicts, sets and deques."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import ABSENT_TAG
from dataflow.analysis.logic.terms import ONE, ZERO, eq, ite, number, scale
from dataflow.analysis.symbolic.containers import SIZED, key_field
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.scalars import has_tag, is_only
from dataflow.analysis.symbolic.summaries import MUTATORS, READERS
from dataflow.analysis.symbolic.values import ABSENT, LEN, NONE, Const, Obj, Value, choice, from_number, only
from dataflow.syntax.known import External

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

METHODS = MUTATORS | READERS


def call(
    m: Machine, obj: Obj, name: str, args: Sequence[Value], keywords: Mapping[str, Value], node: Hashable
) -> Value | None:
    """Apply a method as a builtin container would. Return None if its result is not modelled."""
    containers = m.containers
    m.may_reject(obj, *(args if name in ("add", "extend", "update") else ()))
    if name == "sort":
        m.may_raise(m.derived(obj))
    field = key_field(args[0]) if args else None
    textual = field is not None and isinstance(field[1], str)
    if name == "copy" and not args and not keywords:
        return containers.copy(node, obj)
    if name in ("get", "pop", "setdefault") and field and (textual or is_only(obj, {"dict"})) and not keywords:
        found = m.heap.read(obj, field)
        missing = has_tag(found, ABSENT_TAG)
        value = choice(missing, args[1] if len(args) > 1 else NONE, found)
        if name == "pop" and len(args) == 1:
            m.throw(missing, "KeyError")
        if name != "get":
            containers.resize(obj, ite(missing, ZERO, number(-1)) if name == "pop" else ite(missing, ONE, ZERO))
            m.heap.write(obj, field, ABSENT if name == "pop" else value)
        return value
    if name in READERS:
        return _read(m, obj, name, args, node)
    if name == "update" and len(args) <= 1 and (args or keywords):
        layers = [*args, containers.mapping(node, {("key", key): value for key, value in keywords.items()})]
        m.heap.overlay(obj, containers.overlay(node, layers))
        containers.resize(obj, containers.count())
        return None
    for arg in args:
        m.heap.keep(obj, None, arg)
    _change_length(m, obj, name, args)
    m.heap.clobber(obj, ("key",), m.derived(obj, *args))
    return containers.element(obj) if name.startswith("pop") or name == "setdefault" else None


def _read(m: Machine, obj: Obj, name: str, args: Sequence[Value], node: Hashable) -> Value | None:
    if name in ("keys", "values", "items") and not args:
        view = m.containers.make(node, "view", None, obj)
        m.escapes.leak([view])  # It changes with its dict.
        return view
    if not is_only(obj, SIZED | {"none"}):
        return None
    if name in ("index", "count"):
        m.may_raise(m.derived(obj, *args))
        return from_number(m.containers.count(m.derived(obj, *args)))
    item = m.containers.element(obj, args[0] if args else None)
    return choice(m.flag("found", m.derived(item)), item, args[1]) if name == "get" and len(args) > 1 else item


def _change_length(m: Machine, obj: Obj, name: str, args: Sequence[Value]) -> None:
    containers = m.containers
    # A deque with a `maxlen` drops an item for each that it takes.
    capped = obj.kinds != only("deque") and obj.kinds != only("list") and obj.known == External("collections.deque()")
    if name in ("append", "appendleft", "insert") and not capped:
        containers.resize(obj, ONE, f"`{name}`")
    elif name in ("add", "setdefault", "append", "appendleft"):
        containers.resize(obj, containers.count(m.derived(obj, *args), high=ONE))
    elif name in ("extend", "extendleft", "__iadd__") and args and not capped:
        added = containers.length(args[0])
        containers.resize(obj, added or containers.count(m.derived(args[0])), f"`{name}`")
    elif name in ("pop", "popleft", "popitem", "remove") and len(args) <= 1:
        if args:
            m.may_raise(m.derived(obj, *args))
        m.throw(eq(m.operators.size(obj), ZERO), m.unknown(m.derived(obj)) if name != "popleft" else "IndexError")
        containers.resize(obj, number(-1), f"`{name}`")
    elif name in ("pop", "discard"):
        containers.resize(obj, scale(containers.count(high=ite(eq(m.operators.size(obj), ZERO), ZERO, ONE)), -1))
    elif name == "clear":
        m.heap.write(obj, LEN, Const(0))
    elif name not in ("sort", "reverse", "rotate"):
        m.heap.clobber(obj, CONTENTS)

"""Abstract values (`aval` for short): what a value may be, whenever its instruction runs."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

Kind = Literal[
    "any",
    "param",  # Anything too, but a call knows which of its arguments. of: the `PARAM` instruction.
    "const",  # of: the value; detail: its type.
    "function",  # of: a `Code`.
    "method",  # A function that is bound to its first argument.
    "static",
    "classmethod",
    "getter",
    "setter",  # Or deleter.
    "descriptor",  # One whose code is not known.
    "class",  # detail: whether no subclass can stand in for it.
    "instance",
    "super",
    "deferred",  # A generator or coroutine of the `Code`.
    "module",  # of: a `Module`.
    "external",  # of: a dotted name, in which `()` marks a result: `threading.Lock()`.
]


class AbstractValue(NamedTuple):
    kind: Kind
    of: Any = None
    detail: Any = None


# In the order found, so that no answer depends on addresses.
AbstractValues = tuple[AbstractValue, ...]
ANY = AbstractValue("any")
ANYTHING: AbstractValues = (ANY,)
NO_SOURCE = AbstractValue("external", "<no source>")

IMMUTABLE = frozenset("int float bool str bytes tuple frozenset range NoneType complex slice".split())
CONTAINERS = frozenset("list dict set deque OrderedDict defaultdict Counter bytearray".split())


def union(parts: Iterable[Iterable[AbstractValue]]) -> AbstractValues:
    return tuple(dict.fromkeys([aval for part in parts for aval in part]))


def constant(value: Any) -> AbstractValue:
    return AbstractValue("const", value, type(value))


def external(name: str) -> AbstractValue:
    return AbstractValue("external", name)


def builtin(name: str) -> AbstractValue:
    """Return an instance of a builtin type."""
    return AbstractValue("external", f"builtins.{name}()")


def is_open(avals: AbstractValues) -> bool:
    return any(aval.kind in ("any", "param") for aval in avals)


def type_name(aval: AbstractValue) -> str:
    """Return the name of a value's type if that is a builtin scalar or container, and else nothing."""
    if aval.kind == "const":
        return str(aval.detail.__name__)
    if aval.kind == "external" and aval.of.endswith("()"):
        module, _, name = aval.of[:-2].partition(".")
        if module in ("builtins", "collections") and (name in IMMUTABLE or name in CONTAINERS):
            return str(name)
    return ""


def types_of(avals: AbstractValues) -> frozenset[str] | None:
    """Return the builtin types that some values have, or None if any may be something else."""
    found = frozenset(map(type_name, avals))
    return None if "" in found or not found else found


def is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def may_be_seen(aval: AbstractValue) -> bool:
    """Whether a value of no known class may yet be an object of one of the project's classes."""
    if aval.kind != "external":
        return aval.kind in ("any", "param")
    name: str = aval.of
    if type_name(aval):
        return aval.detail == "declared" and type_name(aval) in CONTAINERS
    return aval.detail == "declared" or ("()" in name and not is_standard(name))

"""What a value may be, whenever its instruction runs."""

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


class Thing(NamedTuple):
    kind: Kind
    of: Any = None
    detail: Any = None


# In the order found, so that no answer depends on addresses.
Things = tuple[Thing, ...]
ANY = Thing("any")
ANYTHING: Things = (ANY,)
NO_SOURCE = Thing("external", "<no source>")

IMMUTABLE = frozenset("int float bool str bytes tuple frozenset range NoneType complex slice".split())
CONTAINERS = frozenset("list dict set deque OrderedDict defaultdict Counter bytearray".split())


def union(parts: Iterable[Iterable[Thing]]) -> Things:
    return tuple(dict.fromkeys([thing for part in parts for thing in part]))


def constant(value: Any) -> Thing:
    return Thing("const", value, type(value))


def external(name: str) -> Thing:
    return Thing("external", name)


def builtin(name: str) -> Thing:
    """Return an instance of a builtin type."""
    return Thing("external", f"builtins.{name}()")


def is_open(things: Things) -> bool:
    return any(thing.kind in ("any", "param") for thing in things)


def type_name(thing: Thing) -> str:
    """Return the name of a thing's type if that is a builtin scalar or container, and else nothing."""
    if thing.kind == "const":
        return str(thing.detail.__name__)
    if thing.kind == "external" and thing.of.endswith("()"):
        module, _, name = thing.of[:-2].partition(".")
        if module in ("builtins", "collections") and (name in IMMUTABLE or name in CONTAINERS):
            return str(name)
    return ""


def types_of(things: Things) -> frozenset[str] | None:
    """Return the builtin types that some things have, or None if any may be something else."""
    found = frozenset(map(type_name, things))
    return None if "" in found or not found else found


def is_standard(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def may_be_seen(thing: Thing) -> bool:
    """Whether a thing of no known class may yet be an object of one of the project's classes."""
    if thing.kind != "external":
        return thing.kind in ("any", "param")
    name: str = thing.of
    if type_name(thing):
        return thing.detail == "declared" and type_name(thing) in CONTAINERS
    return thing.detail == "declared" or ("()" in name and not is_standard(name))

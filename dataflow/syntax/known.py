"""What can be known of a value without running anything.

Names in files and objects in memory are both described this way, so one prover reads both. Where a
pipeline's graph holds a callable or a cap, a graph that was read from a file holds one of these.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataflow.syntax.modules import Module, Scope

# The known values of some variables, each under the scope that owns it and its name.
Captured = Mapping[tuple["Scope", str], "Known"]


class Known:
    """Base class of the descriptions."""


@dataclass(frozen=True)
class Constant(Known):
    """`None`, a boolean, number, string or bytes, a `Member`, or a tuple of such."""

    value: Any

    def __str__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Member:
    """A member of an enum that is neither a string nor a number. Aliases are equal."""

    enum: str
    value: Any
    name: str = field(compare=False)
    namesake: Hashable = 0  # Tells apart enums that have one name.

    def __repr__(self) -> str:
        return f"{self.enum}.{self.name}"


@dataclass(frozen=True)
class External(Known):
    """Something whose code cannot be seen, by its dotted name. `()` marks a result: `threading.Lock()`."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Namespace(Known):
    """A module among the files."""

    module: Module


@dataclass(frozen=True)
class Function(Known):
    """A `def` or lambda. A `live` one takes its globals, closure and defaults from memory.

    `wrappers` are decorators whose effect is not known: they may call it any number of times.
    """

    scope: Scope
    captured: Captured = field(default_factory=dict, compare=False)
    live: Any = None
    wrappers: tuple[Known, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Class(Known):
    scope: Scope


@dataclass(frozen=True)
class Instance(Known):
    """An object of a class or, unless `exact`, of any subclass."""

    cls: Class
    exact: bool = False


@dataclass(frozen=True)
class Method(Known):
    """A callable that is bound to its first argument."""

    func: Known
    owner: Known


@dataclass(frozen=True)
class Property(Known):
    getter: Known
    setter: Known | None = None


@dataclass(frozen=True)
class Partial(Known):
    func: Known
    args: tuple[Known, ...] = ()
    keywords: Mapping[str, Known] = field(default_factory=dict, compare=False)


@dataclass(frozen=True, eq=False)
class Live(Known):
    """An object in memory: an instance, container, class or module, or a callable that has no source."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Live) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@dataclass(frozen=True)
class Either(Known):
    """One of several things."""

    options: tuple[Known, ...]


@dataclass(frozen=True)
class Expression(Known):
    """Whatever this syntax gives in this scope: nothing more is known."""

    node: ast.expr
    scope: Scope
    captured: Captured = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return ast.unparse(self.node)


def options(known: Known) -> tuple[Known, ...]:
    return known.options if isinstance(known, Either) else (known,)


def either(candidates: Iterable[Known]) -> Known:
    """Return the one thing that all candidates are, or else an `Either`."""
    found = tuple({_identity(option): option for known in candidates for option in options(known)}.values())
    return found[0] if len(found) == 1 else Either(found)


def _identity(known: Known) -> object:
    if isinstance(known, Constant):
        return known, type(known.value)
    if isinstance(known, Method):
        return _identity(known.func), known.owner
    # Functions and partials that compare equal may still have captured different values.
    return id(known) if getattr(known, "captured", None) or isinstance(known, Partial) else known

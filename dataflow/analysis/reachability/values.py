"""What a variable may hold: an object in memory, or one that a run would make. Numbers and strings are left out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from dataflow.analysis.ir import Code, Instruction
from dataflow.syntax.known import Live


@dataclass(frozen=True)
class Frame:
    """Some code, and the function in memory that it is or is within. As a value it is a function, class or module.

    There is no `function` in a file that has not been imported yet.
    """

    code: Code
    function: Live | None = None


@dataclass(frozen=True)
class Made:
    """The instances that a run makes of a class, or the containers that a display makes."""

    maker: Live | Frame | Instruction


@dataclass(frozen=True)
class Bound:
    """A method of an object."""

    function: Live | Frame
    receiver: Live | Frame | Made


@dataclass(frozen=True)
class Super:
    """An object, as `super()` gives it in a method of the class that has this name."""

    after: str
    receiver: Live | Frame | Made


Value = Live | Frame | Made | Bound | Super
Values = frozenset[Value]
NOTHING: Values = frozenset()


def union(parts: Iterable[Iterable[Value]]) -> Values:
    return NOTHING.union(*parts)


@dataclass(frozen=True)
class Arguments:
    """Those of one call. What is `spread` may go to any parameter that has no other."""

    positional: tuple[Values, ...] = ()
    keywords: Mapping[str, Values] = field(default_factory=dict, hash=False)
    spread: Values = NOTHING

    def after(self, *first: Values) -> Arguments:
        return replace(self, positional=(*first, *self.positional))

    @property
    def values(self) -> Values:
        return union([*self.positional, *self.keywords.values(), self.spread])

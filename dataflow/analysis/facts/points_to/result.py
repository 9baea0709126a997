"""Access paths from a value to the object that is followed, and the result of a points-to query."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValues
from dataflow.analysis.facts.uses import Reflection
from dataflow.analysis.ir import Code, Instruction, Op

SOME_KEY = ("some key",)
ANY_DEPTH = ("any depth",)


class Form(IntEnum):
    ITSELF = 0
    WRAPPED = 1  # Using it may run or change the object: a bound `append`, a partial, a generator, a pipeline.
    PROPERTY = 2  # The object is a function that runs when an attribute is touched.


class AccessPath(NamedTuple):
    """`path` has the keys that lead from a value to the object, and is empty if the value is the object.

    For the first `sought` of them, the object came out of the container, so what else goes in there may be it too.
    """

    path: tuple[Hashable, ...] = ()
    form: Form = Form.ITSELF
    sought: int = 0

    @property
    def is_it(self) -> bool:
        return not self.path and self.form is Form.ITSELF

    def within(self, key: Hashable, *, seeking: bool = False) -> AccessPath:
        """Return the access path of a container that has this value under a key."""
        sought = self.sought + 1 if seeking or self.sought else 0
        if len(self.path) >= limits.ACCESS_PATH_DEPTH or ANY_DEPTH in self.path:
            return AccessPath((ANY_DEPTH,), self.form, min(sought, 1))
        return AccessPath((key, *self.path), self.form, sought)

    def at_any_depth(self, *, seeking: bool = False) -> AccessPath:
        """Return the access path of something that has this value, or its items, anywhere inside."""
        return AccessPath((ANY_DEPTH,), self.form, int(seeking or self.sought > 0))

    def rekeyed(self) -> AccessPath:
        """Return the access path of a container with the same items under other keys."""
        return self if self.path[:1] in ((), (ANY_DEPTH,)) else self._replace(path=(SOME_KEY, *self.path[1:]))

    def items(self, key: Hashable = SOME_KEY) -> Iterator[AccessPath]:
        """Yield the access paths that the item under a key may have."""
        if self.path == (ANY_DEPTH,):
            yield from (self, AccessPath((), self.form))
        elif self.path and (SOME_KEY in (key, self.path[0]) or key == self.path[0]):
            yield AccessPath(self.path[1:], self.form, max(0, self.sought - 1))


ITSELF, WRAPPED = AccessPath(), AccessPath((), Form.WRAPPED)


def key_of(key: Instruction) -> Hashable:
    """Only a string tells an item from the others: those of a list move."""
    return key.data if key.op is Op.CONST and type(key.data) is str else SOME_KEY


class Attribute(NamedTuple):
    """An attribute of whatever may be one of `owners`."""

    name: str
    owners: AbstractValues


class Result(NamedTuple):
    code: Code


Instructions = dict[Instruction, None]


@dataclass
class ValueFlow:
    """What is listed is so even if the search `overflowed`; only then may there be more."""

    aliases: Instructions = field(default_factory=dict)  # The values that may be the object.
    wrappers: Instructions = field(default_factory=dict)
    origins: Instructions = field(default_factory=dict)  # Where it may have been made.
    sources: Instructions = field(default_factory=dict)  # The values that it may have come by.
    calls: Instructions = field(default_factory=dict)  # Of the object itself.
    runs: Instructions = field(default_factory=dict)  # Where a wrapper is used, or a library may call or change it.
    handed: Instructions = field(default_factory=dict)  # The calls that give it, or a holder, to unseen code.
    streams: Instructions = field(default_factory=dict)  # The calls of a state graph whose chunks may hold it.
    escapes: Instructions = field(default_factory=dict)
    reflective_uses: dict[Reflection, None] = field(
        default_factory=dict
    )  # These may get at it, for all that could be told.
    files: dict[Code, None] = field(default_factory=dict)  # The modules in which something holds it.
    entered: dict[Code, None] = field(default_factory=dict)  # The functions that may get it from another call.
    given_to: dict[Code, None] = field(default_factory=dict)  # The functions whose parameters it came through.
    is_given: bool = False  # It may come from unseen code.
    is_unpacked: bool = False  # It may be an attribute of an object of unknown class, where a library may have put it.
    is_introspected: bool = False  # Python itself may give it, as it does an object's class.
    is_shared: bool = False  # An attribute, a default or a variable that is not local, holds it.
    is_kept: bool = False  # A wrapper is stored where it outlives a call.
    overflowed: bool = False

    @property
    def is_complete(self) -> bool:
        return not (self.overflowed or self.escapes)

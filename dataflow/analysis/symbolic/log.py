"""The heap's history: a chain of what happened to it, which a read follows backwards."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dataflow.analysis.logic.terms import Term
from dataflow.analysis.symbolic.values import Field, Obj, Origin, Value
from dataflow.graph import Position
from dataflow.syntax.known import Known

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.loops import LoopRun


@dataclass(frozen=True)
class Site:
    """A call that was not opened. As a cause, it asks for the call to be opened.

    `targets` are the visible callables that it may enter; `name` is set if a method of that name on an
    unknown object may be one too.
    """

    key: Hashable
    targets: tuple[Known, ...] = ()
    name: str = ""
    openable: bool = False
    text: str = ""
    position: Position | None = None
    node: ast.AST | None = None
    is_a_pause: bool = False  # It is no call, but the moment between two passes.

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Site) and other.key == self.key


class Entry:
    """The beginning of history, and the base class of what follows."""

    def __init__(self, previous: Entry | None = None, time: int = 0) -> None:
        self.previous = previous
        self.time = time
        self.memo: dict[tuple[Obj, Field], Value] = {}


class Stored(Entry):
    def __init__(self, previous: Entry, time: int, obj: Obj, field: Field, value: Value) -> None:
        super().__init__(previous, time)
        self.obj, self.field, self.value = obj, field, value


class Clobbered(Entry):
    """Fields of these kinds (`len`, `key`, `attr`, `var`) may now hold anything: on `obj`, or on every object.

    `alone` says that the object is no builtin container, so that it is not one of those under another name.
    """

    def __init__(self, previous: Entry, obj: Obj | None, kinds: tuple[str, ...], origin: Origin, alone: bool) -> None:
        super().__init__(previous, origin.time)
        self.obj, self.kinds, self.origin, self.alone = obj, kinds, origin, alone


class Overlaid(Entry):
    """`obj.update(source)`."""

    def __init__(self, previous: Entry, time: int, obj: Obj, source: Obj) -> None:
        super().__init__(previous, time)
        self.obj, self.source = obj, source


class Interfered(Entry):
    """Other code ran, and was handed some objects."""

    def __init__(self, previous: Entry, time: int, site: Site, handed: tuple[Obj, ...]) -> None:
        super().__init__(previous, time)
        self.site, self.handed = site, handed


class Merged(Entry):
    def __init__(self, condition: Term, then: Entry, otherwise: Entry) -> None:
        super().__init__(None, max(then.time, otherwise.time))
        self.condition, self.then, self.otherwise = condition, then, otherwise


class Looped(Entry):
    """Any number of passes of a loop were made."""

    def __init__(self, previous: Entry, loop: LoopRun) -> None:
        super().__init__(previous, loop.began)
        self.loop = loop

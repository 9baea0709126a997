"""Where a container may end up once it is handed to a call that is not opened."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from dataflow.analysis.symbolic.aliases import ELEMENT, LEAKED, STRAYED
from dataflow.analysis.symbolic.fates import DEPTH, fate_of
from dataflow.analysis.symbolic.summaries import variable
from dataflow.analysis.symbolic.values import Obj, Value, objects
from dataflow.syntax.known import Function, Instance
from dataflow.syntax.trees import CONSTRUCTORS

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.calls import Arguments
    from dataflow.analysis.symbolic.machine import Machine

# Modules whose functions and objects may give back, or wrap, what they were given.
_KEEPERS = frozenset(
    "builtins collections queue contextvars contextlib functools weakref types asyncio concurrent random".split()
)


class Escapes:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.given: dict[Obj, tuple[Obj, ...]] = {}  # The arguments behind each result of unseen code.

    def leak(self, handed: Iterable[Obj]) -> None:
        """Let anything at all change these containers."""
        for obj in handed:
            if not obj.immutable and not isinstance(obj.known, Instance):
                self.m.aliases.join(obj.home, LEAKED)

    def into_function(self, function: Function, given: Arguments) -> None:
        """Note the attributes and closures in which a visible function keeps its arguments."""
        scope = function.scope
        bound = {**dict(zip((p.arg for p in scope.parameters), given.args, strict=False)), **given.keywords}
        for name, value in bound.items():
            for obj in objects((value,)) if name != scope.receiver else ():
                if not obj.immutable:
                    depth = DEPTH if scope.name in CONSTRUCTORS else 0
                    fate = fate_of(self.m.effects, scope, variable(scope, name), depth)
                    for home in fate.kept:
                        self.m.aliases.join(obj.home, home)
                    if fate.strays:
                        self.m.aliases.hold(STRAYED, obj.home)

    def may_give_back(self, obj: Obj, found: Obj) -> bool:
        """Whether `found` is, or was read from, the result of unseen code that was handed the object."""
        return obj in self.given.get(found, ()) or (found.parent is not None and self.may_give_back(obj, found.parent))

    def into_library(self, name: str, values: Iterable[Value], result: Obj) -> None:
        """Note that the standard library's containers and wrappers give back what is put in."""
        if name.lstrip("_").partition(".")[0] in _KEEPERS:
            result.home = ELEMENT
            for obj in objects(values):
                if not obj.immutable:
                    self.m.aliases.join(obj.home, ELEMENT)

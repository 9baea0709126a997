"""The table of models. One returns None if it has nothing to say about its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dataflow.analysis.encode.arguments import Arguments
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import (
    Value,
    unknown,
)
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import (
    Sort,
    Term,
)


class Call(NamedTuple):
    """For a method, the receiver is the first argument."""

    e: Encoding
    site: Site
    name: str
    given: Arguments

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.given.positional)

    def arg(self, index: int) -> Value:
        return self.given.positional[index]()

    @property
    def args(self) -> list[Value]:
        return [thunk() for thunk in self.given.positional]

    def takes(self, least: int, most: int) -> bool:
        return least <= self.count <= most and not self.given.keywords

    def integer(self, role: Role = Role.WIDENED) -> Term:
        return unknown("", Sort.INT, role, self.site)


Model = Callable[[Call], Value | None]
FUNCTIONS: dict[str, Model] = {}
METHODS: dict[str, Model] = {}


def models(table: dict[str, Model], *names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        table.update(dict.fromkeys(names, model))
        return model

    return register

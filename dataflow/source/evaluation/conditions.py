"""Conditions over the tests that cannot be decided, as reduced ordered binary decision diagrams.

See Bryant, "Graph-based algorithms for Boolean function manipulation" (1986). Equal conditions are one object.
"""

from __future__ import annotations

import itertools

from dataflow.graph import Position
from dataflow.syntax import limits

_serials = itertools.count()


class TooComplex(Exception):
    """Conditions have grown past their limit."""


class Test:
    """A question with one answer for each build. It keeps the conditions that begin with it, and frees them."""

    def __init__(self, text: str, position: Position | None) -> None:
        self.serial = next(_serials)
        self.text = text
        self.position = position
        self.nodes: dict[tuple[Condition, Condition], Condition] = {}

    def __lt__(self, other: Test) -> bool:
        return self.serial < other.serial


class Condition:
    """`then` if the test holds, else `otherwise`. `ALWAYS` and `NEVER` have no test."""

    __slots__ = ("_memo", "otherwise", "test", "then", "weight")

    def __init__(self, test: Test | None = None, then: Condition | None = None, otherwise: Condition | None = None):
        self.test = test
        self.then: Condition = then or self
        self.otherwise: Condition = otherwise or self
        self.weight: int = then.weight + otherwise.weight if then and otherwise else 1  # Its paths.
        self._memo: dict[object, Condition] = {}

    def __and__(self, other: Condition) -> Condition:
        if self is NEVER or other is ALWAYS or self is other:
            return self
        if self.test is None or other.test is None:
            return other
        if self._memo.get("not") is other:
            return NEVER
        if other not in self._memo:
            test = max(self.test, other.test)
            (a, b), (c, d) = self._arms(test), other._arms(test)
            self._memo[other] = _node(test, a & c, b & d)
        return self._memo[other]

    def __invert__(self) -> Condition:
        if self.test is None:
            return NEVER if self is ALWAYS else ALWAYS
        if "not" not in self._memo:
            self._memo["not"] = _node(self.test, ~self.then, ~self.otherwise)
            self._memo["not"]._memo["not"] = self
        return self._memo["not"]

    def __or__(self, other: Condition) -> Condition:
        return ~(~self & ~other)

    def implies(self, other: Condition) -> bool:
        return self & ~other is NEVER

    def tests(self) -> list[Test]:
        """Return the tests that it depends on, earliest first."""
        seen, stack = {self}, [self]
        for condition in stack:
            stack += {condition.then, condition.otherwise} - seen
            seen.update((condition.then, condition.otherwise))
        return sorted({condition.test for condition in stack if condition.test})

    def _arms(self, test: Test) -> tuple[Condition, Condition]:
        return (self.then, self.otherwise) if self.test is test else (self, self)


ALWAYS, NEVER = Condition(), Condition()


def undecided(text: str, position: Position | None = None) -> Condition:
    """Return a new condition, independent of all others."""
    return holds(Test(text, position))


def holds(test: Test) -> Condition:
    return _node(test, ALWAYS, NEVER)


def decided(value: object) -> Condition:
    return ALWAYS if value else NEVER


def _node(test: Test, then: Condition, otherwise: Condition) -> Condition:
    if then is otherwise:
        return then
    if (then, otherwise) not in test.nodes:
        if len(test.nodes) >= limits.CONDITION_NODES or then.weight + otherwise.weight > limits.CONDITION_PATHS:
            raise TooComplex
        test.nodes[then, otherwise] = Condition(test, then, otherwise)
    return test.nodes[then, otherwise]

"""The state of a walk at one point: the condition for being there, the variables, and the heap."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from dataflow.analysis.logic.terms import FALSE, Term, and_, conjuncts, or_
from dataflow.analysis.symbolic.log import Entry, Merged
from dataflow.analysis.symbolic.values import Value, choice
from dataflow.syntax.known import Function
from dataflow.syntax.scopes import Scope


@dataclass(eq=False)
class Frame:
    """One activation of a function, or of a state graph (which has no scope).

    A `captured` frame has a closure that may outlive it, so its variables are kept after it returns.
    """

    scope: Scope | None
    function: Function | None
    closure: Frame | None
    time: int
    captured: bool = False
    shadows: dict[str, Value] = field(default_factory=dict)  # The variables of comprehensions.
    evaluated: bool = True  # False for a scope that only lends its names.


Slot = tuple[Frame, Hashable]


@dataclass(slots=True, eq=False)
class State:
    """`guard` is relative to the head of the innermost loop. `error` is the exception in flight."""

    guard: Term
    vars: dict[Slot, Value]
    heap: Entry
    error: Value | None = None

    @property
    def dead(self) -> bool:
        return self.guard is FALSE

    def where(self, condition: Term) -> State:
        """Return a copy for the paths on which a condition holds too."""
        guard = and_(self.guard, condition)
        return State(guard, {} if guard is FALSE else dict(self.vars), self.heap, self.error)


def merge(states: Sequence[State]) -> State:
    """Return one state for paths that exclude each other. The states given must not be used again."""
    alive = [state for state in states if not state.dead] or [states[0]]
    while len(alive) > 1:
        # Joining the nearest relatives first lets their guards cancel.
        last = len(alive) - 1
        pair = last - 1, last
        if 2 < len(alive) <= 8:
            parts = [set(conjuncts(state.guard)) for state in alive]
            pairs = [(a, b) for b in range(last, 0, -1) for a in range(b - 1, -1, -1)]
            pair = max(pairs, key=lambda p: len(parts[p[0]] & parts[p[1]]))
        second = alive.pop(pair[1])
        alive[pair[0]] = _join(alive[pair[0]], second)
    return alive[0]


def _join(first: State, second: State) -> State:
    shared = set(conjuncts(second.guard))
    condition = and_(*(part for part in conjuncts(first.guard) if part not in shared))
    merged = first.vars
    for slot, theirs in second.vars.items():
        ours = merged.setdefault(slot, theirs)
        if ours is not theirs:
            merged[slot] = choice(condition, ours, theirs)
    heap = first.heap if first.heap is second.heap else Merged(condition, first.heap, second.heap)
    error = choice(condition, first.error, second.error) if first.error and second.error else first.error
    return State(or_(first.guard, second.guard), merged, heap, error)

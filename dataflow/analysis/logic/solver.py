"""Answer questions about terms, within a limit that counts work and not time, so that answers repeat."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from dataflow.analysis import limits
from dataflow.analysis.logic.inequalities import TooHard
from dataflow.analysis.logic.search import Search
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, Term, and_, le, not_, number, plainly_implies

if TYPE_CHECKING:
    from dataflow.analysis.logic.engine import Engine

# In z3's units, what making a term and a step of the search are charged; and how many terms' worth a query is.
_TERM = 60
_STEP = 6
_QUERY = 20


# What the users of a solver have worked out. Solvers for one relation may share it, while that does not change.
Memo = dict[object, Any]


class OutOfWork(Exception):
    """The analysis of one loop has used up its share."""


class _Engines(threading.local):
    def __init__(self) -> None:
        self.started: dict[tuple[Sort, ...], Engine] = {}


_engines = _Engines()


@contextmanager
def solving() -> Iterator[None]:
    """Have the solvers within share one z3, and then drop it, so that no later answer depends on theirs."""
    try:
        yield
    finally:
        while _engines.started:
            _engines.started.popitem()[1].close()


class Solver:
    """One share of work. z3 starts only for a question that neither folds by itself nor yields to a short search."""

    def __init__(self, share: int | None = None, *, presume_integers: bool = True, memo: Memo | None = None) -> None:
        self.work = 0
        self.memo = {} if memo is None else memo
        self._share = limits.SOLVER_WORK if share is None else share
        self._integers = (Sort.INT, Sort.PRESUMED) if presume_integers else (Sort.INT,)

    def charge(self, terms: int) -> None:
        """Count the making of some terms against the limit."""
        self.work += terms * _TERM
        if self.work > self._share:
            raise OutOfWork

    def satisfiable(self, *terms: Term) -> bool:
        formula = and_(*terms)
        return formula is TRUE or self.model([formula], ()) is not None

    def valid(self, premise: Term, conclusion: Term) -> bool:
        """Whether `premise` implies `conclusion`."""
        return plainly_implies(premise, conclusion) or not self.satisfiable(premise, not_(conclusion))

    def model(self, terms: Iterable[Term], wanted: Sequence[Term]) -> dict[Term, Term] | None:
        """Return values for `wanted` under which all `terms` hold, or None if there are none."""
        formula = and_(*terms)
        if formula is FALSE:
            return None
        self.charge(_QUERY)
        search = Search(self._integers, limits.SEARCH_STEPS)
        try:
            return search.model(formula, wanted)
        except TooHard:
            return self._ask_z3(formula, wanted)
        finally:
            self.work += search.steps * _STEP

    def _ask_z3(self, formula: Term, wanted: Sequence[Term]) -> dict[Term, Term] | None:
        from dataflow.analysis.logic.engine import Engine, Undecided

        if self._integers not in _engines.started:
            _engines.started[self._integers] = Engine(self._integers)
        engine = _engines.started[self._integers]
        before = engine.work + engine.terms * _TERM
        try:
            return engine.model(formula, wanted)
        except Undecided:
            raise OutOfWork from None
        finally:
            self.work += engine.work + engine.terms * _TERM - before

    def maximum(self, premise: Term, term: Term, ceiling: int = 2**31) -> int | None:
        """Return the least integer, from 0 up, that `term` never exceeds; None if it may pass `ceiling`."""
        if not self.valid(premise, le(term, number(ceiling))):
            return None
        low, high = -1, 1
        while not self.valid(premise, le(term, number(high))):
            low, high = high, high * 8
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.valid(premise, le(term, number(middle))) else (middle, high)
        return high

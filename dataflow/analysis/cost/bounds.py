"""Turn a ranking into the most passes that a loop can make."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction

from dataflow.analysis import limits
from dataflow.analysis.cost.expressions import Bound, at_least, plus, quotient, show
from dataflow.analysis.logic.naming import spell
from dataflow.analysis.logic.relation import (
    variables,
)
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import (
    ZERO,
    Rational,
    Sort,
    Term,
    add,
    and_,
    le,
    linear,
    lt,
    not_,
    number,
    or_,
    plainly_implies,
    scale,
    total,
)
from dataflow.analysis.proof.ranking import FLOOR, Measure, Ranking
from dataflow.analysis.proof.system import System
from dataflow.analysis.proof.unrolling import Unrolling


def find_bound(ranking: Ranking, *, changing: bool = False) -> Bound | None:
    """Return the bound. With `changing`, its names may mean values on entry."""
    system = ranking.system
    bound: Bound | None = None
    with suppress(OutOfWork):
        counter = _Counter(ranking, system.relation.names(system.theory.rewrite, changing=changing))
        if ranking.alone:
            found = [counter.alone(measure) for measure in ranking.measures]
            numbers = [one for one in found if isinstance(one, int)]
            known = [one for one in found if one is not None]
            bound = min(numbers) if numbers else min(known, key=lambda one: len(show(one)), default=None)
        else:
            bound = counter.together()
        affordable = min(limits.UNROLLED_PASSES, limits.UNROLLED_TERMS // system.size)
        if _is_plain(ranking) and bound is not None:
            return bound
        if isinstance(bound, int) and bound <= affordable:
            return Unrolling(system).most(bound)
        concrete = all(system.entry[var].op == "const" for measure in ranking.measures for var in measure.heads)
        if isinstance(bound, int | None) and (concrete or not ranking.alone):
            exact = Unrolling(system).bound(affordable if concrete else 2)
            bound = bound if exact is None else exact
    return bound


def last_pass_where(ranking: Ranking, condition: Term) -> Bound | None:
    """Return the number of the last pass in which a condition can hold. Its names may mean values on entry."""
    system = ranking.system
    with suppress(OutOfWork):
        counter = _Counter(ranking, system.relation.names(system.theory.rewrite, changing=True))
        test = and_(system.counted, system.theory.rewrite(condition))
        found = (counter.while_it_holds(measure, test) for measure in ranking.measures if ranking.alone)
        return next((bound for bound in found if bound is not None), None)
    return None


def _is_plain(ranking: Ranking) -> bool:
    """Whether the loop is one counter with one step and one test, so that its measure's bound is exact."""
    system = ranking.system
    tests = [atom for atom in system.atoms if system.depends(atom)[0]]
    return ranking.alone and len(system.heads) == len(tests) == 1 and ranking.measures[0].change.op == "const"


class _Counter:
    def __init__(self, ranking: Ranking, names: Mapping[Term, str]) -> None:
        self.ranking, self.names = ranking, names
        self.system: System = ranking.system
        self.solver = self.system.solver
        self.onward = and_(self.system.followed, le(self.system.side_entry, ZERO))
        self.passes = and_(ranking.known, self.onward)
        self.counted = and_(ranking.known, self.system.counted)

    def _step(self, measure: Measure) -> Rational | None:
        return next((s for s in measure.steps if self.solver.valid(self.passes, measure.falls_by(number(s)))), None)

    def while_it_holds(self, measure: Measure, test: Term) -> Bound | None:
        step = self._step(measure)
        room = None if step is None else self._room(measure, test)
        return None if step is None or room is None else self._count(measure, room, step, 0)

    def alone(self, measure: Measure) -> Bound | None:
        if (step := self._step(measure)) is None:
            return None
        # The test may come before the body, or in it: then the last pass counts though it fails the test.
        if (room := self._room(measure, self.system.counted)) is not None:
            return self._count(measure, room, step, 0)
        room = self._room(measure, self.onward)
        return None if room is None else self._count(measure, room, step, 1)

    def together(self) -> Bound | None:
        """Add up the passes that each measure allows, if none is ever reset."""
        counts: list[Bound | None] = []
        passes, tested = self.passes, []
        earlier: list[Term] = []
        for measure in self.ranking.measures:
            if not self.solver.valid(and_(self.ranking.known, self.system.followed), le(measure.change, ZERO)):
                return None
            step = number(measure.steps[-1])
            if not self.solver.valid(and_(passes, measure.progress), measure.falls_by(step)):
                return None
            room = self._room(measure, and_(self.onward, *map(not_, earlier), measure.progress))
            counts.append(room and self._count(measure, room, measure.steps[-1], 0, clamp=True))
            passes = and_(passes, not_(measure.progress))
            earlier.append(measure.progress)
            if room is not None:
                tested.append((lt if room[1] else le)(ZERO, room[0]))
        last = 0 if self.solver.valid(self.counted, or_(*tested)) else 1
        known = [count for count in counts if count is not None]
        return plus(*known, last) if len(known) == len(counts) else None

    def _room(self, measure: Measure, test: Term) -> tuple[Term, bool] | None:
        """Return the measure less the least value that a test allows it, and whether it stays above that."""
        rooms = [
            (add(measure.term, number(-floor)), strict) for floor in range(0, FLOOR - 1, -1) for strict in (True, False)
        ]
        # A test's own words are as tight as it gets, which an invariant's need not be.
        for follows, given in ((plainly_implies, test), (self.solver.valid, and_(self.ranking.known, test))):
            for room, strict in rooms:
                if follows(given, (lt if strict else le)(ZERO, room)):
                    return room, strict
        return None

    def _count(
        self, measure: Measure, room: tuple[Term, bool], step: Rational, extra: int, *, clamp: bool = False
    ) -> Bound | None:
        """Return how many passes fit, each lowering `room` by `step`, and `extra` more. With `clamp`, never below 0."""
        start, strict = self.system.initially(room[0]), room[1]
        if start.op != "const":
            named = self._symbolic(start, strict, step, extra, clamp)
            plain = all(part.op == "var" and not variables([part])[0].loop for part, _ in linear(start)[1])
            limit = None if named and plain else self.solver.maximum(self.system.initially(self.ranking.known), start)
            if limit is None:
                return named or self._symbolic(self._without_negatives(start), strict, step, extra, clamp)
            start = number(limit)
        steps = Fraction(start.data) / step
        return max(0, math.ceil(steps) if strict else math.floor(steps) + 1) + extra

    def _without_negatives(self, start: Term) -> Term:
        """Drop the parts that have no name and can only shorten the loop."""
        offset, parts = linear(start)
        known = self.system.initially(self.ranking.known)
        kept = (
            (part, weight)
            for part, weight in parts
            if spell(part, self.names) or not self.solver.valid(known, le(scale(part, weight), ZERO))
        )
        return total(kept, offset)

    def _symbolic(self, start: Term, strict: bool, step: Rational, extra: int, clamp: bool) -> Bound | None:
        if not isinstance(step, int):
            return None
        if start.sort > Sort.PRESUMED and step > 1:
            return None
        dividend = add(start, number(step - strict + extra * step))
        named = spell(dividend, self.names)
        if named is None or start.op == "const":
            return None
        bound = quotient(named, step)
        return at_least(extra, bound) if (extra or clamp) and not self._reaches(dividend, extra * step) else bound

    def _reaches(self, term: Term, floor: int) -> bool:
        """Whether a number is known to be at least `floor` on entry."""
        known = self.system.initially(self.ranking.known)
        with suppress(OutOfWork):
            # A solver of its own, as a neater bound is not worth the work that finding one may need.
            is_constrained = set(variables([term])) <= set(variables([known]))
            return is_constrained and Solver(limits.SIMPLIFYING_WORK).valid(known, le(number(floor), term))
        return False

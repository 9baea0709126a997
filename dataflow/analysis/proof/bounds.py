"""Turn a ranking into the most passes that a loop can make."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction

from dataflow.analysis.logic.solver import OutOfWork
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
from dataflow.analysis.proof.naming import Namer
from dataflow.analysis.proof.ranking import FLOOR, Measure, Ranking
from dataflow.analysis.proof.system import System
from dataflow.analysis.proof.unrolling import MAX_PASSES, Unrolling
from dataflow.analysis.symbolic.values import variables

Bound = int | str | None
_UNROLLED_TERMS = 5_000


def find_bound(ranking: Ranking, *, changing: bool = False) -> Bound:
    """Return the bound. With `changing`, its names may mean values on entry."""
    system = ranking.system
    bound: Bound = None
    with suppress(OutOfWork):
        counter = _Counter(ranking, Namer(system, changing=changing))
        if ranking.alone:
            found = [counter.alone(measure) for measure in ranking.measures]
            numbers, texts = [b for b in found if isinstance(b, int)], [b for b in found if isinstance(b, str)]
            bound = min(numbers) if numbers else min(texts, key=len, default=None)
        else:
            bound = counter.together()
        affordable = min(MAX_PASSES, _UNROLLED_TERMS // system.size)
        if _is_plain(ranking) and bound is not None:
            return bound
        if isinstance(bound, int) and bound <= affordable:
            return Unrolling(system).most(bound)
        concrete = all(system.entry[var].op == "const" for measure in ranking.measures for var in measure.heads)
        if not isinstance(bound, str) and (concrete or not ranking.alone):
            exact = Unrolling(system).bound(affordable if concrete else 2)
            bound = bound if exact is None else exact
    return bound


def _is_plain(ranking: Ranking) -> bool:
    """Whether the loop is one counter with one step and one test, so that its measure's bound is exact."""
    system = ranking.system
    tests = [atom for atom in system.atoms if system.depends(atom)[0]]
    return ranking.alone and len(system.heads) == len(tests) == 1 and ranking.measures[0].change.op == "const"


class _Counter:
    def __init__(self, ranking: Ranking, namer: Namer) -> None:
        self.ranking, self.namer = ranking, namer
        self.system: System = ranking.system
        self.solver = self.system.solver
        self.onward = and_(self.system.followed, le(self.system.door, ZERO))
        self.passes = and_(ranking.known, self.onward)
        self.counted = and_(ranking.known, self.system.counted)

    def alone(self, measure: Measure) -> Bound:
        step = next((s for s in measure.steps if self.solver.valid(self.passes, measure.falls_by(number(s)))), None)
        if step is None:
            return None
        # The test may come before the body, or in it: then the last pass counts though it fails the test.
        if (room := self._room(measure, self.system.counted)) is not None:
            return self._count(measure, room, step, 0)
        room = self._room(measure, self.onward)
        return None if room is None else self._count(measure, room, step, 1)

    def together(self) -> Bound:
        """Add up the passes that each measure allows, if none is ever reset."""
        counts: list[Bound] = []
        passes, tested = self.passes, []
        earlier: list[Term] = []
        for measure in self.ranking.measures:
            if not self.solver.valid(and_(self.ranking.known, self.system.followed), le(measure.change, ZERO)):
                return None
            step = number(measure.steps[-1])
            if not self.solver.valid(and_(passes, measure.progress), measure.falls_by(step)):
                return None
            room = self._room(measure, and_(self.onward, *map(not_, earlier), measure.progress))
            counts.append(room and self._count(measure, room, measure.steps[-1], 0))
            passes = and_(passes, not_(measure.progress))
            earlier.append(measure.progress)
            if room is not None:
                tested.append((lt if room[1] else le)(ZERO, room[0]))
        last = 0 if self.solver.valid(self.counted, or_(*tested)) else 1
        if None in counts:
            return None
        names = [f"max(0, {count})" for count in counts if isinstance(count, str)]
        constant = last + sum(count for count in counts if isinstance(count, int))
        return " + ".join([*names, *([str(constant)] if constant else [])]) if names else constant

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

    def _count(self, measure: Measure, room: tuple[Term, bool], step: Rational, extra: int) -> Bound:
        """Return how many passes fit, each lowering `room` by `step`, and `extra` more."""
        start, strict = self.system.initially(room[0]), room[1]
        if start.op != "const":
            text = self._symbolic(start, strict, step, extra)
            plain = all(part.op == "var" and not variables([part])[0].loop for part, _ in linear(start)[1])
            limit = None if text and plain else self.solver.maximum(self.system.initially(self.ranking.known), start)
            if limit is None:
                return text or self._symbolic(self._without_negatives(start), strict, step, extra)
            start = number(limit)
        quotient = Fraction(start.data) / step
        return max(0, math.ceil(quotient) if strict else math.floor(quotient) + 1) + extra

    def _without_negatives(self, start: Term) -> Term:
        """Drop the parts that have no name and can only shorten the loop."""
        offset, parts = linear(start)
        known = self.system.initially(self.ranking.known)
        kept = (
            (part, weight)
            for part, weight in parts
            if self.namer.term(part) or not self.solver.valid(known, le(scale(part, weight), ZERO))
        )
        return total(kept, offset)

    def _symbolic(self, start: Term, strict: bool, step: Rational, extra: int) -> str | None:
        if not isinstance(step, int):
            return None
        if start.sort > Sort.PRESUMED and step > 1:
            return None
        text = self.namer.term(add(start, number(step - strict + extra * step)))
        if text is None or start.op == "const":
            return None
        text = text if step == 1 else f"({text}) // {step}"
        return f"max(1, {text})" if extra else text

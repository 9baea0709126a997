"""Find measures that a loop cannot lower for ever.

Candidates come from the loop's own comparisons. One that no pass raises rules out endless repeats of the
passes that lower it; what is left is searched again (a lexicographic ranking: Bradley, Manna and Sipma, 2005).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import (
    Var,
    variables,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Rational,
    Sort,
    Term,
    add,
    and_,
    cases,
    conjuncts,
    eq,
    ite,
    le,
    linear,
    lt,
    not_,
    number,
    or_,
    plainly_implies,
    scale,
    sub,
    substitute,
    subterms,
    total,
)
from dataflow.analysis.proof.invariants import is_tag
from dataflow.analysis.proof.system import System

# A test and a step may come in either order, so a measure may dip a little below where it is tested.
FLOOR = -2
SMALLEST_STEP = Fraction(1, 2**20)


@dataclass
class Measure:
    """A number at the loop's head. A `flag` is 1 until something has happened, and then 0."""

    system: System
    term: Term
    flag: bool = False

    @cached_property
    def change(self) -> Term:
        return sub(self.system.after(self.term), self.term)

    @cached_property
    def changes(self) -> list[Term]:
        return cases(self.change)

    @property
    def may_fall(self) -> bool:
        """Whether it is worth asking the solver. Most variables are just assigned something new in each pass."""
        return len(self.changes) >= limits.STEP_CASES or any(map(self._may_be_a_step, self.changes))

    def _may_be_a_step(self, change: Term) -> bool:
        if change.op == "const":
            return bool(change.data < 0)
        system = self.system
        sources = variables([add(change, self.term)])
        inputs = [var for var in sources if var.loop is None and system.relation.contains(var)]
        changing = [var for var in sources if var.loop is not None and system.relation.contains(var)]
        # One unknown object's field taking the place of another's, as in a walk up a tree, is no step.
        if any(var in self.heads or var.aspect is None or var.loop is not system.relation for var in changing):
            return True
        return bool(inputs) and all(var.aspect is None or var in system.compared for var in inputs)

    @cached_property
    def steps(self) -> list[Rational]:
        """The constant amounts by which it may be shown to fall, greatest first."""
        found = {-linear(change)[0] for change in self.changes if linear(change)[0] < 0}
        if self.term.sort <= Sort.PRESUMED and self.change.sort <= Sort.PRESUMED:
            return sorted({min(found, default=1), 1}, reverse=True)
        least = min(found, default=1)
        return [step for step in (least, least - 2 * SMALLEST_STEP, SMALLEST_STEP) if step > 0]

    @cached_property
    def strides(self) -> list[Term]:
        """The amounts, fixed for the loop but not constant, by which it may fall."""
        return [scale(c, -1) for c in self.changes if c.op != "const" and self.system.depends(c) == (False, False)]

    def falls_by(self, step: Term) -> Term:
        return le(add(self.change, step), ZERO)

    @cached_property
    def progress(self) -> Term:
        """The condition for a pass to be one of finitely many."""
        falls = [and_(lt(ZERO, stride), self.falls_by(stride)) for stride in self.strides]
        return and_(le(number(FLOOR), self.term), or_(self.falls_by(number(self.steps[-1])), *falls))

    @cached_property
    def heads(self) -> list[Var]:
        return [var for var in variables([self.term]) if var.loop is self.system.relation]


@dataclass
class Ranking:
    """Measures that together end the loop. If `alone`, each does so by itself. `known` holds in every pass."""

    system: System
    known: Term
    measures: list[Measure]
    alone: bool = False


def numeric_measures(system: System) -> list[Measure]:
    if Measure not in system.memo:
        system.memo[Measure] = _numeric_measures(system)
    measures: list[Measure] = system.memo[Measure]
    return measures


def _numeric_measures(system: System) -> list[Measure]:
    found: dict[Term, None] = {}
    for atom in (*system.atoms, *_inherited_limits(system)):
        if system.depends(atom)[0] and not any(
            isinstance(part, Var) and is_tag(part) for part, _ in linear(atom.args[0])[1]
        ):
            for difference in (atom.args[0], *cases(atom.args[0], limits.TESTED_CASES)):
                offset, parts = linear(difference)
                term = total(((part, weight) for part, weight in parts if not system.depends(part)[1]), offset)
                if system.depends(term)[0]:
                    found.update({term: None, scale(term, -1): None})
    return [measure for term in found if (measure := Measure(system, term)).may_fall][: limits.MEASURES]


def _inherited_limits(system: System) -> Iterator[Term]:
    """Yield what is known of a value that a variable is assigned, such as a place in a text, as if of the variable."""
    for head in system.heads:
        for value in cases(system.next[head], limits.TESTED_CASES) if head.sort is not Sort.BOOL else ():
            for part, weight in linear(value)[1]:
                if isinstance(part, Var) and weight == 1 and part.aspect is None and part in system.facts:
                    # One by one, as "it is past the variable" is false of the variable, and would take the rest along.
                    atoms = (term for term in subterms([system.facts[part]]) if term.op == "le")
                    known = subterms(substitute(atom, {part: head}) for atom in atoms)
                    yield from (term for term in known if term.op == "le")


def _flags(system: System) -> Iterator[Measure]:
    flags = [var for var in system.heads if var.sort is Sort.BOOL]
    tests = [*conjuncts(system.back), *(atom for atom in system.atoms if atom.op == "eq")]
    for test in list(dict.fromkeys(flags + [t for t in tests if system.depends(t) == (True, False)]))[
        : limits.FLAG_MEASURES
    ]:
        yield Measure(system, ite(test, ONE, ZERO), flag=True)
        yield Measure(system, ite(test, ZERO, ONE), flag=True)


def plain_ranking(system: System) -> Ranking | None:
    """Return a ranking that takes no solver to see: a counter with one step, which every pass tests."""
    if system.followed is FALSE:
        return Ranking(system, system.premise, [])
    numbers = numeric_measures(system)
    plain = [m for m in numbers if m.change.op == "const" and plainly_implies(system.followed, m.progress)]
    enough = (
        plain and (len(plain) == len(numbers) or system.size > limits.IMPROVED_TERMS) and not system.has_huge_floats
    )
    return Ranking(system, system.premise, plain, alone=True) if enough else None


def can_stall(system: System, given: Term = TRUE) -> bool:
    """Whether the very first pass can move no measure at all. No invariant will then help to rank it."""
    if can_stall not in system.memo:
        still = (eq(measure.change, ZERO) for measure in (*numeric_measures(system), *_flags(system)))
        system.memo[can_stall] = system.initially(and_(system.premise, system.followed, system.first_passes, *still))
    return system.solver.satisfiable(system.memo[can_stall], system.initially(given))


def find_ranking(system: System, known: Term) -> Ranking | None:
    """Return measures for the passes in which `known` holds, or None if none are found."""
    solver = system.solver
    passes = and_(known, system.followed)
    if system.has_huge_floats:
        return None
    numbers = numeric_measures(system)
    steady = [measure for measure in numbers if solver.valid(passes, le(measure.change, ZERO))]
    # A pass that begins at a side entry comes only first.
    passes = and_(passes, le(system.side_entry, ZERO))
    if alone := [measure for measure in steady if solver.valid(passes, measure.progress)]:
        return Ranking(system, known, alone, alone=True)

    sums = (Measure(system, add(a.term, b.term)) for a, b in itertools.combinations(numbers, 2))
    useful = (m for m in sums if m.may_fall and system.depends(m.term)[0])
    waiting = [
        *steady,
        *(m for m in numbers if m not in steady),
        *_flags(system),
        *itertools.islice(useful, limits.SUM_MEASURES),
    ]
    chosen: list[Measure] = []
    while waiting or chosen:
        found = _next_measure(system, passes, waiting)
        if found is None:
            break
        chosen.append(found)
        passes = and_(passes, not_(found.progress))
    return None if solver.satisfiable(passes) else Ranking(system, known, chosen)


def _next_measure(system: System, passes: Term, waiting: list[Measure]) -> Measure | None:
    """Take from `waiting` a measure that none of the passes raises and some lower."""
    solver = system.solver
    rising: set[int] = set()
    for measure in list(waiting):
        if id(measure) in rising:
            continue
        # One pass that raises this measure often rules out others too.
        rises = [lt(ZERO, other.change) for other in waiting]
        values = solver.model([passes, lt(ZERO, measure.change)], rises)
        if values is not None:
            rising.update(id(other) for other, rise in zip(waiting, rises, strict=True) if values[rise].data)
            continue
        waiting[:] = [other for other in waiting if other is not measure]
        if solver.satisfiable(passes, measure.progress):
            return measure
    return None

"""Show that a loop can go on for ever: outside answers, and a set of states that they never leave.

A candidate comes from a model of a few passes. It counts only once it is proved to repeat whatever the
widened values are (a recurrent set: Gupta, Henzinger, Majumdar, Rybalchenko and Xu, 2008).
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import (
    Relation,
    Role,
    Var,
    variables,
)
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import (
    TRUE,
    ZERO,
    Rational,
    Sort,
    Term,
    and_,
    eq,
    implies,
    le,
    modulo,
    not_,
    number,
    or_,
    sub,
    substitute,
    total,
)
from dataflow.analysis.proof.invariants import houdini, is_tag
from dataflow.analysis.proof.system import Pass, System, Theory, assumptions, everything
from dataflow.analysis.witness.other_loops import OtherLoop, inner_loops_end

# How many cycles ahead a candidate is tried: past any modest setting, and a prime so as to miss any period.
_FAR = 1_000_003


@dataclass
class Witness:
    """`values` settles each of the relation's `observed` conditions, in a pass that repeats."""

    system: System
    values: dict[Term, Term]
    moves: dict[Term, Rational]  # How far each numeric head variable moves in one cycle.

    def holds(self, condition: Term) -> bool:
        return self.values.get(condition) is TRUE


def any_pass(system: System) -> Witness | None:
    """Return a pass that comes round, for a loop that is known never to end."""
    wanted = {term: system.theory.rewrite(term) for term in system.relation.observed}
    found = system.solver.model([system.premise, system.invariant, system.back], list(wanted.values()))
    return (
        None if found is None else Witness(system, {term: found[rewritten] for term, rewritten in wanted.items()}, {})
    )


def find_witness(solver: Solver, relation: Relation) -> Witness | None:
    theory = _theory(solver, relation)
    for search in _searches(theory, relation, relation.avoided):
        lassos = limits.LASSOS[: None if search.system.starts_known else 3 if search.system.heads else 1]
        for stem, period in lassos if search.may_be_forced() else ():
            if witness := search.lasso(stem, period):
                return witness
            if search.refuted >= limits.REFUTED_WITNESSES:
                break
    return None


def _theory(solver: Solver, relation: Relation) -> Theory:
    """A witness takes the likely facts for true, and lets whatever cannot be shown to raise return."""
    unsure = [var for var in everything(relation) if var.role is Role.LIKELY]
    return Theory(solver, assumptions(relation), denied=unsure)


def _searches(theory: Theory, relation: Relation, avoided: Term) -> Iterator[_Search]:
    """First let every other loop be in its first pass, then in its first or second, and then in any."""
    first, system = TRUE, theory.system(relation, [avoided])
    while first is not (first := system.first_passes):
        system = theory.system(relation, [avoided, first])
    # A loop whose variables are as on entry is not known to be in its last pass.
    if (ended := inner_loops_end(relation, but=system.others)) is not TRUE:
        first = and_(first, theory.rewrite(ended))
        system = theory.system(relation, [avoided, first])
    yield _Search(system, theory.rewrite(avoided), first)
    if any(not other.encloses(relation) for other in system.others):
        yield _with_other_loops(theory, relation, avoided)
    if system.others:
        ended = inner_loops_end(relation)
        yield _Search(
            theory.system(relation, [avoided, ended], deep=True), theory.rewrite(avoided), theory.rewrite(ended)
        )


def _with_other_loops(theory: Theory, relation: Relation, avoided: Term) -> _Search:
    """Let each loop that is not around this one come round once, or not at all."""
    other_loops: dict[Relation, OtherLoop] = {}
    obligation = granted = TRUE
    while True:
        system = theory.system(relation, [avoided, obligation, granted])
        around = [other for other in system.others if other.encloses(relation)]
        other_loops |= {
            other: OtherLoop(theory, other) for other in system.others if other not in (*other_loops, *around)
        }
        heads = [
            eq(var, other_loops[other].value(var)) for other in other_loops for var in system.others.get(other, ())
        ]
        heads += [eq(var, theory.rewrite(var.entry())) for other in around for var in system.others[other]]
        before = obligation, granted
        obligation = and_(*(other_loop.obligation for other_loop in other_loops.values()))
        granted = and_(*heads, theory.rewrite(inner_loops_end(relation, but=system.others)))
        if before == (obligation, granted):
            return _Search(system, and_(theory.rewrite(avoided), obligation), granted)
        theory.solver.charge(system.size)


class _Search:
    """What is known of free variables must be made true (`obligation`); what is known of the others is `granted`."""

    def __init__(self, system: System, avoided: Term, granted: Term) -> None:
        self.system, self.solver = system, system.solver
        self.free = set(filter(system.relation.is_free, system.inputs + system.fixed))
        self.refuted = 0
        self._needs: list[Term] = []  # What each pass must meet, so that what is not understood cannot end it.
        facts = system.facts.items()
        self.obligation = and_(system.back, avoided, *(fact for var, fact in facts if var in self.free))
        self.granted = and_(
            granted,
            system.reach,
            *system.finished.values(),
            *system.summaries.values(),
            *(f for var, f in facts if var not in self.free),
        )

    def may_be_forced(self) -> bool:
        """False if, from any state and for any answers, what is not understood can end the loop in that very pass."""
        universal = [var for var in self.system.inputs if var not in self.free]
        others = [var for var in self.system.variables if var in self.free or not self.system.relation.contains(var)]
        others += self.system.heads
        comes_round = implies(self.granted, self.obligation)
        for _ in range(limits.WITNESS_TRIES):
            if (values := self.solver.model([self.granted, self.obligation, *self._needs], others)) is None:
                return False
            if (
                not universal
                or (counterexample := self.solver.model([not_(substitute(comes_round, values))], universal)) is None
            ):
                break
            self._needs.append(substitute(comes_round, counterexample))
        return True

    def lasso(self, length: int, period: int) -> Witness | None:
        """Look for `length` passes and then a cycle of `period`."""
        system = self.system
        passes = list(itertools.islice(system.passes(), length + period))
        stem, cycle = passes[:length], passes[length:]
        start, second = cycle[0].state, system.following(cycle[-1])
        if length and not self.solver.satisfiable(*self._likely_lasso(passes, start, second)):
            return None
        later = self._later(cycle, second)
        wanted = self._likely_lasso([*passes, *later], start, second)
        wanted += [step.rename(need) for step in passes for need in self._needs]
        picked: dict[Term, None] = dict.fromkeys(var for var in system.fixed if var in self.free)
        picked.update((copy, None) for step in passes for var, copy in step.copies.items() if var in self.free)
        lasso = implies(
            *(and_(*(step.rename(part) for step in (*passes, *later))) for part in (self.granted, self.obligation))
        )
        universal = [var for var in variables([lasso]) if var not in picked]
        for _ in range(limits.WITNESS_TRIES):
            values = self.solver.model(wanted, list(dict.fromkeys([*picked, *start.values(), *second.values()])))
            if values is None:
                return None
            choices = {var: values[var] for var in picked}
            first, then = ({var: values[state[var]] for var in state} for state in (start, second))
            if (counterexample := self.solver.model([not_(substitute(lasso, dict(choices)))], universal)) is not None:
                self.refuted += 1
                wanted.append(substitute(lasso, counterexample))
            elif self._repeats(stem, cycle, dict(choices), first, then):
                moves: dict[Term, Rational] = {var: then[var].data - first[var].data for var in self._numbers}
                return Witness(system, self._observe(cycle, [*wanted, *itertools.starmap(eq, choices.items())]), moves)
            else:
                answers = (copy for step in cycle for copy in step.copies.values() if copy in picked)
                wanted.append(not_(and_(*(eq(copy, values[copy]) for copy in answers if copy.sort is Sort.BOOL))))
        return None

    @property
    def _numbers(self) -> list[Var]:
        return [var for var in self.system.heads if var.sort is not Sort.BOOL and not is_tag(var)]

    def _later(self, cycle: list[Pass], second: dict[Term, Term]) -> list[Pass]:
        """Return the next cycle with the same answers, and one far along the same line."""
        far = dict(second)
        far.update((var, total(((cycle[0].state[var], 1 - _FAR), (second[var], _FAR)))) for var in self._numbers)
        return [step for state in (second, far) for step in self._again(state, cycle)] if self._numbers else []

    def _likely_lasso(self, passes: list[Pass], start: dict[Term, Term], second: dict[Term, Term]) -> list[Term]:
        """Ask that the passes come round, that only numbers move, and that the settings are modest."""
        numbers = self._numbers
        wanted = [step.rename(and_(self.granted, self.obligation)) for step in passes]
        wanted += [eq(start[var], second[var]) for var in self.system.heads if var not in numbers]
        for var in self.system.fixed:
            if var.sort is not Sort.BOOL and not is_tag(var) and var in self.free:
                wanted += [le(number(-limits.WITNESS_SETTING), var), le(var, number(limits.WITNESS_SETTING))]
        return wanted

    def _observe(self, cycle: list[Pass], known: list[Term]) -> dict[Term, Term]:
        """Return whether each condition that a report may ask about holds somewhere in the cycle."""
        rewrite = self.system.theory.rewrite
        seen = {term: or_(*(step.rename(rewrite(term)) for step in cycle)) for term in self.system.relation.observed}
        values = self.solver.model(known, list(dict.fromkeys(seen.values()))) or {}
        return {term: values[somewhere] for term, somewhere in seen.items() if somewhere in values}

    def _again(self, state: dict[Term, Term], cycle: list[Pass]) -> list[Pass]:
        """Return the cycle's passes from another state, with the same outside answers."""
        found = []
        for step in cycle:
            found.append(
                self.system.one_pass(state, {var: copy for var, copy in step.copies.items() if var in self.free})
            )
            state = self.system.following(found[-1])
        return found

    def _repeats(
        self,
        stem: list[Pass],
        cycle: list[Pass],
        choices: dict[Term, Term],
        first: dict[Term, Term],
        second: dict[Term, Term],
    ) -> bool:
        """Whether the answers keep the loop going from every state of some set that holds the cycle's start."""
        system = self.system

        def chosen(term: Term) -> Term:
            return substitute(term, choices)

        passes = self._again({var: var for var in system.heads}, cycle)
        start = {var: chosen(term) for var, term in cycle[0].state.items()}
        following = {var: chosen(term) for var, term in system.following(passes[-1]).items()}
        granted = chosen(and_(*(step.rename(self.granted) for step in passes)))
        recurrent = houdini(
            self.solver,
            map(chosen, self._guesses(first, second, cycle[0].state)),
            chosen(and_(*(step.rename(self.granted) for step in (*stem, cycle[0])))),
            lambda term: substitute(term, start),
            granted,
            lambda term: substitute(term, following),
        )
        return self.solver.valid(
            and_(granted, recurrent), chosen(and_(*(step.rename(self.obligation) for step in passes)))
        )

    def _guesses(self, first: dict[Term, Term], second: dict[Term, Term], start: dict[Term, Term]) -> Iterator[Term]:
        numbers: list[Var] = []
        for var in self.system.heads:
            yield from (eq(var, first[var]), eq(var, start[var]))
            if var.sort is not Sort.BOOL and not is_tag(var):
                numbers.append(var)
                yield from (le(var, first[var]), le(first[var], var), le(var, start[var]), le(start[var], var))
                stride = abs(second[var].data - first[var].data)
                if var.sort <= Sort.PRESUMED and stride > 1:
                    yield eq(modulo(sub(var, first[var]), stride), ZERO)
        for left, right in itertools.combinations(numbers[: limits.PAIRED_NUMBERS], 2):
            gap, usual = sub(left, right), sub(first[left], first[right])
            yield from (le(gap, usual), le(usual, gap))
        for atom in self.system.atoms[: limits.GUESSED_TESTS]:
            if self.system.depends(atom) == (True, False):
                yield from (atom, not_(atom))

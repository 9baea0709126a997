"""Prove that a loop ends: outright, by a clock, or under a condition. Cheap attempts come first."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import (
    Relation,
    Role,
    Var,
    variables,
)
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import TRUE, ZERO, Sort, Term, and_, eq, ite, le, lt, scale, total
from dataflow.analysis.proof.invariants import is_tag
from dataflow.analysis.proof.ranking import Ranking, can_stall, find_ranking, numeric_measures, plain_ranking
from dataflow.analysis.proof.system import System, Theory, assumptions
from dataflow.analysis.proof.unrolling import Unrolling

# How many times later than anything that was fixed before the loop a clock is taken to be, in the end.
_LATE = 10**15


@dataclass
class Proof:
    """Why a loop ends: a `ranking`, an exact count of `passes`, or else a clock."""

    system: System
    ranking: Ranking | None = None
    passes: int | None = None
    assumes: list[str] = field(default_factory=list)

    @property
    def is_simple(self) -> bool:
        return self.ranking is None or self.ranking.alone


Attempt = Callable[[Theory, Relation], Proof | None]


def by_ranking(theory: Theory, relation: Relation) -> Proof | None:
    system = theory.shallow_system(relation)
    ranking = plain_ranking(system)
    if ranking is None and system.heads:
        if can_stall(system):
            return None
        ranking = find_ranking(system, system.premise)
        flags = system.others and any(var.sort is Sort.BOOL for var in system.heads)
        if ranking is None and (numeric_measures(system) or flags):
            system = theory.system(relation, deep=True)
            ranking = find_ranking(system, and_(system.premise, system.invariant))
    if ranking is not None:
        return Proof(system, ranking)
    if system.size > limits.EARLY_UNROLLED_TERMS and system.heads:
        return None
    passes = Unrolling(system).bound(limits.EARLY_UNROLLED_PASSES if system.heads else 1)
    return None if passes is None else Proof(system, passes=passes)


def by_unrolling(limit: int) -> Attempt:
    def attempt(theory: Theory, relation: Relation) -> Proof | None:
        if not theory.shallow_system(relation).starts_known:
            return None
        system = theory.system(relation, deep=True)
        passes = Unrolling(system).bound(limit)
        return None if passes is None else Proof(system, passes=passes)

    return attempt


def by_clock(theory: Theory, relation: Relation) -> Proof | None:
    """A clock passes any time in the end. Show that the loop cannot go on for ever after that."""
    system = theory.shallow_system(relation)
    clocks = [var for var in system.inputs if var.role is Role.CLOCK]
    if not clocks:
        return None
    sizes = [
        ite(lt(var, ZERO), scale(var, -1), var) for var in system.fixed if var.sort is not Sort.BOOL and not is_tag(var)
    ]
    late = total(((size, _LATE) for size in sizes), _LATE)
    known = and_(system.premise, *(le(late, clock) for clock in clocks))
    stalls = (eq(system.next[var], var) for var in system.heads)
    if system.solver.satisfiable(system.initially(and_(known, system.back, *stalls))):
        return None
    known = and_(known, system.invariant)
    rounds = itertools.islice(system.passes({var: var for var in system.heads}), 3)
    if not system.solver.satisfiable(*(step.rename(and_(known, system.back)) for step in rounds)):
        return Proof(system)
    return Proof(system) if find_ranking(system, known) else None


def prove(solver: Solver, relation: Relation, attempt: Attempt, given: Term = TRUE) -> Proof | None:
    """Make an attempt with as few assumptions as will do, and list them."""
    assumed = assumptions(relation)
    proof = attempt(Theory(solver, assumed, given), relation)
    if proof is None:
        return None
    if _drains(proof):
        # Unseen code that is handed a work list may well add to it.
        assumed = [var for var in assumed if var not in relation.length_assumptions]
        if (proof := attempt(Theory(solver, assumed, given), relation)) is None:
            return None
    try:
        for dropped in (
            [assumed, *([var] for var in assumed if 1 < len(assumed) <= limits.DROPPED_ASSUMPTIONS)] if assumed else ()
        ):
            rest = [var for var in assumed if var not in dropped]
            with_fewer_assumptions = (
                attempt(Theory(solver, rest, given), relation) if len(rest) < len(assumed) else None
            )
            if with_fewer_assumptions is not None and with_fewer_assumptions.is_simple >= proof.is_simple:
                assumed, proof = rest, with_fewer_assumptions
    except OutOfWork:
        pass
    notes = (var.note for var in proof.system.variables if var.note and var.role is not Role.ASSUMED)
    proof.assumes = [*(var.note for var in assumed), *notes, *_numeric_assumptions(proof, attempt), *relation.notes]
    proof.assumes = list(dict.fromkeys(proof.assumes))
    return proof


def _drains(proof: Proof) -> bool:
    """Whether a proof counts on a container getting shorter, under an assumption about unseen code."""
    system = proof.system
    if system.theory.assumed.isdisjoint(system.relation.length_assumptions):
        return False
    sizes = [var for var in system.heads if var.aspect == "len"]
    return any(system.solver.satisfiable(system.premise, system.back, lt(system.next[size], size)) for size in sizes)


def _numeric_assumptions(proof: Proof, attempt: Attempt) -> list[str]:
    """Say where a proof needs a number to be whole, or a float to be small."""
    system, found = proof.system, []
    measures = proof.ranking.measures if proof.ranking else []
    # Only an equality or a step can depend on it: a counter passes a limit of any kind.
    exact = [
        atom
        for atom in system.atoms
        if atom.op == "eq" and any(h in variables([atom]) for m in measures for h in m.heads)
    ]
    touched = variables(system.initially(term) for term in (*exact, *(measure.change for measure in measures)))
    if presumed := [
        var for var in (touched if measures else system.fixed) if var.sort is Sort.PRESUMED and proof.passes != 1
    ]:
        theory = Theory(Solver(presume_integers=False), system.theory.assumed, system.theory.given)
        try:
            # The least step, and so the bound, is 1 only for a whole number.
            steps = variables(measure.change for measure in measures)
            holds = not any(var in steps for var in presumed) and attempt(theory, system.relation) is not None
        except OutOfWork:
            holds = False
        found += [] if holds else [f"{_name(var)} is an integer" for var in presumed]
    for measure in proof.ranking.measures[:1] if proof.ranking else ():
        if system.initially(measure.term).op != "const":
            floats = [var for var in measure.heads if var.sort >= Sort.DYADIC]
            found += [f"{_name(var)} is an integer, or a float below 2**32 in size" for var in floats]
    return found


def _name(var: Var) -> str:
    return f"`{var.label}`" if var.label else "the limit"

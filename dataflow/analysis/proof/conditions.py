"""Find a condition on a loop's settings under which it ends: a cap that `None` or -1 switches off."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.logic.naming import spell
from dataflow.analysis.logic.relation import (
    BOOL_TAG,
    INF_TAG,
    NONE_TAG,
    Relation,
    Role,
    Setting,
    is_number,
    variables,
)
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import ZERO, Sort, Term, and_, eq, le, linear, lt, not_, number, scale
from dataflow.analysis.proof.ranking import can_stall, numeric_measures
from dataflow.analysis.proof.system import System, Theory, assumptions
from dataflow.analysis.proof.termination import Attempt, Proof, by_clock, by_ranking, prove


class Clause(NamedTuple):
    """A claim about one setting: as Python, as a term, and as a test of a constant."""

    text: str
    term: Term
    accepts: Callable[[Any], bool] = lambda value: True


@dataclass
class Conditional:
    """`off_by_default` tells a setting whose default fails its clause, as in "`limit` is None"."""

    proof: Proof
    clauses: list[str]
    off_by_default: str = ""


@dataclass
class _Candidate:
    setting: Setting | None
    clauses: list[Clause]  # Weakest first.


def find_condition(solver: Solver, relation: Relation, granted: Mapping[Term, str] | None = None) -> Conditional | None:
    """`granted` has claims about each pass, with their wording. They are part of any condition that is found."""
    theory = Theory(solver, assumptions(relation))
    base = and_(*map(theory.rewrite, granted or ()))
    system = Theory(solver, theory.assumed, base).shallow_system(relation)
    attempts: list[Attempt] = [by_ranking] if numeric_measures(system) else []
    attempts += [by_clock] if any(var.role is Role.CLOCK for var in system.inputs) else []
    caps, switches = _candidates(system) if attempts else ([], [])
    for attempt in attempts:

        def works(chosen: dict[int, Clause], attempt: Attempt = attempt) -> bool:
            given = and_(base, *(clause.term for clause in chosen.values()))
            if attempt is by_ranking and can_stall(system, given):
                return False
            proof = attempt(Theory(solver, system.theory.assumed, given), relation)
            return proof is not None and _is_a_cap(proof)

        # Every limit at its strongest, and at most one switch; then as little of that as will do.
        strongest = {index: setting.clauses[-1] for index, setting in enumerate(caps)}
        settings = caps + switches
        trials: list[dict[int, Clause]] = [{}] if caps or granted else []
        trials += [{len(caps) + i: c} for i, s in enumerate(switches) for c in s.clauses]
        chosen = next((both for trial in trials if works(both := strongest | trial)), None)
        if chosen is None:
            continue
        for index in list(strongest):
            others = {key: clause for key, clause in chosen.items() if key != index}
            weaker = [others] * bool(others or granted) + [
                others | {index: clause} for clause in settings[index].clauses[:-1]
            ]
            chosen = next((trial for trial in weaker if works(trial)), chosen)
        proof = prove(solver, relation, attempt, and_(base, *(clause.term for clause in chosen.values())))
        if proof is not None:
            off = (text for index, clause in chosen.items() for text in _defaults_that_fail(settings[index], clause))
            clauses = [*(f"`{clause.text}`" for clause in chosen.values()), *(granted or {}).values()]
            return Conditional(proof, list(dict.fromkeys(clauses)), next(off, ""))
    return None


def _is_a_cap(proof: Proof) -> bool:
    """A condition under which the loop never gets going is true, and tells nobody anything."""
    system = proof.system
    if not system.solver.satisfiable(system.initially(and_(system.premise, system.back))):
        return False
    counts = proof.ranking is not None and any(not measure.flag for measure in proof.ranking.measures)
    return counts or (proof.ranking is None and proof.passes is None)


def _candidates(system: System) -> tuple[list[_Candidate], list[_Candidate]]:
    """Return the named numbers and the other named values that are fixed for the loop and that it tests."""
    rewrite, fixed = system.theory.rewrite, set(system.fixed)
    counted = {var for m in numeric_measures(system) for var in variables([system.initially(m.term), m.change])}
    counted |= {var for atom in system.atoms if _has_clock(atom) for var in variables([atom])}

    def candidate(setting: Setting, clauses: Iterator[Clause]) -> _Candidate:
        return _Candidate(setting, [clause._replace(term=rewrite(clause.term)) for clause in clauses])

    caps, switches = [], []
    for setting in system.relation.settings(rewrite, system.fixed):
        if fixed.isdisjoint(variables([rewrite(setting.tag), rewrite(setting.amount)])):
            continue
        if not setting.is_truth and not counted.isdisjoint(variables([rewrite(setting.amount)])):
            caps.append(candidate(setting, _limit_clauses(setting)))
        elif setting.fixed:
            switches.append(candidate(setting, _switch_clauses(setting)))
    caps += [_Candidate(None, [clause]) for clause in _start_clauses(system)]
    return caps[: limits.SETTINGS], switches[: limits.SETTINGS]


def _has_clock(term: Term) -> bool:
    return any(var.role is Role.CLOCK for var in variables([term]))


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _limit_clauses(setting: Setting) -> Iterator[Clause]:
    name, numeric, size = setting.name, is_number(setting.tag), setting.amount
    yield Clause(f"{name} is not None", not_(eq(setting.tag, NONE_TAG)), lambda v: v is not None)
    if setting.may_be_infinite or math.inf in setting.defaults:
        yield Clause(f"{name} != math.inf", not_(eq(setting.tag, INF_TAG)), lambda v: v != math.inf)
    yield Clause(f"isinstance({name}, (int, float))", numeric, _is_finite)
    yield Clause(f"{name} >= 0", and_(numeric, le(ZERO, size)), lambda v: _is_finite(v) and v >= 0)
    yield Clause(f"{name} > 0", and_(numeric, lt(ZERO, size)), lambda v: _is_finite(v) and v > 0)


def _switch_clauses(setting: Setting) -> Iterator[Clause]:
    name = setting.name
    for truth in (False, True):
        term = and_(eq(setting.tag, BOOL_TAG), eq(setting.amount, number(int(truth))))
        yield Clause(f"{name} is {truth}", term, lambda v, truth=truth: bool(v) is truth)  # type: ignore[misc]
    yield Clause(f"{name} is None", eq(setting.tag, NONE_TAG), lambda v: not v)


def _start_clauses(system: System) -> Iterator[Clause]:
    """A count that is tested for equality has to start on the near side of its target."""
    names = system.relation.names(system.theory.rewrite, changing=True)
    equalities = {atom.args[0] for atom in system.atoms if atom.op == "eq"}
    for measure in numeric_measures(system):
        start = system.initially(measure.term)
        if {measure.term, scale(measure.term, -1)} & equalities and start.op == "sum" and start.sort <= Sort.PRESUMED:
            offset, parts = linear(start)
            if (offset not in (0, -1) or len(list(parts)) > 1) and (text := spell(start, names)):
                yield Clause(f"{text} >= 0", le(ZERO, start))


def _defaults_that_fail(candidate: _Candidate, clause: Clause) -> Iterator[str]:
    if setting := candidate.setting:
        yield from (f"`{setting.name}` is {default!r}" for default in setting.defaults if not clause.accepts(default))

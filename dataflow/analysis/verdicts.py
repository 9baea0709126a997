"""Decide one relation: the ways to a verdict, and the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from dataflow.analysis import limits
from dataflow.analysis.cost.bounds import find_bound
from dataflow.analysis.cost.expressions import Bound
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import Memo, OutOfWork, Solver
from dataflow.analysis.logic.terms import FALSE, TRUE, or_
from dataflow.analysis.proof.conditions import Conditional, find_condition
from dataflow.analysis.proof.system import Theory
from dataflow.analysis.proof.termination import Proof, by_clock, by_ranking, by_unrolling, prove
from dataflow.analysis.report import Verdict
from dataflow.analysis.witness.exits import never_leaves
from dataflow.analysis.witness.recurrent_sets import Witness, any_pass, find_witness

_OUT_OF_WORK = "the solver used up its share of work"


@dataclass
class Outcome:
    """A verdict, and the evidence for it. `relation` is None if the loop is never entered, or was not encoded."""

    verdict: Verdict
    relation: Relation | None = None
    bound: Bound | None = None
    proof: Proof | None = None
    assumes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # Those of `assumes` that make it conditional.
    off_by_default: str = ""
    witness: Witness | None = None
    obstacle: str = ""
    has_entry_bound: bool = True  # Whether the proof also bounds it by the values on entry of what it changes.
    counts_to_maxsize: bool = False  # It is `unbounded` only in that no run would live to reach its limit.
    remark: str = ""  # The reason, where the prover gave none; or more to say after its own.


Way = Callable[[Solver, Relation], Outcome | None]


def decide(relation: Relation, *, brief: Container[Way] = (), more: Iterable[Way] = ()) -> Outcome:
    """Try every way, the best verdict first, with `more` ways to a proof. Unrolling is costly and seldom works."""
    return first_of(relation, ranked, timed, conditional, *more, infinite, unbounded, finite, brief=brief)


def prove_bounded(relation: Relation, solver: Solver | None = None) -> Outcome:
    """Return `bounded` by a ranking, or `unknown`. A caller who passes the solver can read the work it took."""
    try:
        return ranked(solver or Solver(), relation) or Outcome("unknown", relation)
    except (OutOfWork, RecursionError):
        return Outcome("unknown", relation, obstacle=_OUT_OF_WORK)


def first_of(relation: Relation, *ways: Way, brief: Container[Way] = ()) -> Outcome:
    """Return the first verdict, or `unknown`. Each way has a share of work of its own: a small one, if `brief`."""
    obstacle, memo = "", Memo()
    for way in ways:
        # A condition takes several rankings, so there is little hope of one where a single ranking was too much.
        is_brief = way in brief or (way is conditional and bool(obstacle))
        try:
            if outcome := way(Solver(limits.BRIEF_WORK if is_brief else None, memo=memo), relation):
                return outcome
        except (OutOfWork, RecursionError):
            obstacle = obstacle if way in brief else _OUT_OF_WORK
    return Outcome("unknown", relation, obstacle=obstacle)


def ranked(solver: Solver, relation: Relation) -> Outcome | None:
    proof = prove(solver, relation, by_ranking)
    return None if proof is None else _proved("bounded", proof)


def timed(solver: Solver, relation: Relation) -> Outcome | None:
    proof = prove(solver, relation, by_clock)
    return None if proof is None else _proved("timed", proof)


def conditional(solver: Solver, relation: Relation) -> Outcome | None:
    found = find_condition(solver, relation)
    return None if found is None else under(found)


def under(found: Conditional) -> Outcome:
    outcome = _proved("conditional", found.proof, found.clauses)
    outcome.off_by_default = found.off_by_default
    return outcome


def infinite(solver: Solver, relation: Relation, coarser: Callable[[], Relation] | None = None) -> Outcome | None:
    """`coarser` gives the loop with less taken for granted, such as that no thread writes. It must not leave either."""
    if relation.avoided is not TRUE or not never_leaves(solver, relation):
        return None
    if coarser and (other := coarser()) is not relation and not never_leaves(solver, other):
        return None
    witness = find_witness(Solver(), relation)
    if witness is None and relation.back is not FALSE:
        witness = any_pass(Theory(Solver()).system(relation))
    return None if witness is None else Outcome("infinite", relation, witness=witness)


def unbounded(solver: Solver, relation: Relation) -> Outcome | None:
    witness = find_witness(solver, relation)
    return None if witness is None else Outcome("unbounded", relation, witness=witness)


def finite(solver: Solver, relation: Relation) -> Outcome | None:
    proof = prove(solver, relation, by_unrolling(limits.UNROLLED_PASSES))
    return None if proof is None else _proved("bounded", proof)


def _proved(verdict: Verdict, proof: Proof, conditions: list[str] | None = None) -> Outcome:
    bound = find_bound(proof.ranking) if proof.ranking else proof.passes
    system, conditions = proof.system, conditions or []
    if system.initially(or_(system.counted, system.back)) is FALSE:
        bound = 0
    return Outcome(verdict, proof.system.relation, bound, proof, [*conditions, *proof.assumes], conditions)

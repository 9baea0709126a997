"""Show that nothing ends a loop."""

from __future__ import annotations

from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import FALSE, and_
from dataflow.analysis.proof.system import Theory


def never_leaves(solver: Solver, relation: Relation) -> bool:
    """Whether no pass that begins can be followed by an exit. The first test may still keep the loop from starting."""
    if relation.exits is FALSE:
        return True
    system = Theory(solver).system(relation, [relation.exits])
    exits = system.theory.rewrite(relation.exits)
    if system.solver.satisfiable(system.initially(and_(system.premise, system.counted, exits))):
        return False
    known = and_(system.premise, system.invariant)
    second = system.one_pass(dict(system.next))
    return not system.solver.satisfiable(known, system.back, second.rename(and_(known, exits)))

"""Prove a loop that spends a budget of tokens or money, on the condition that each reply costs something."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.loops import Cycle
from dataflow.analysis.encode.path_conditions import guard
from dataflow.analysis.encode.values import amount, tag
from dataflow.analysis.logic.relation import Relation, is_number, variables
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import TRUE, Term, and_, implies, le, number
from dataflow.analysis.proof.conditions import find_condition
from dataflow.analysis.reasons import quote
from dataflow.analysis.roles.name_hints import names_a_cost, names_money
from dataflow.analysis.verdicts import Outcome, under

# Less than any reply costs, and more than a sum of floats is rounded by.
_LEAST_PRICE = "0.00001"


def budgeted(solver: Solver, relation: Relation) -> Outcome | None:
    charges = dict(_charges(relation)) if isinstance(relation, Cycle) else {}
    found = find_condition(solver, relation, charges) if charges else None
    # A bound of one pass for each token would be true, and of no use.
    return None if found is None else replace(under(found), bound=None, has_entry_bound=False)


def _charges(cycle: Cycle) -> Iterator[tuple[Term, str]]:
    """Yield the claim that each cost which a pass adds up is not nothing, as a term and in words."""
    for site in list(cycle.e.sums):
        total, cost = site.instruction.args
        names = f"{cost.text} {total.text}"
        if names_a_cost(names) and (is_run := _is_run(cycle, site)) is not None:
            value, least = cycle.e.operand(site, 1), _LEAST_PRICE if names_money(names) else "1"
            if any(cycle.contains(var) and var.loop is not cycle for var in variables([amount(value)])):
                claim = and_(is_number(tag(value)), le(number(Fraction(least)), amount(value)))
                yield implies(is_run, claim), f"each {quote(cost.text)} is at least {least}"


def _is_run(cycle: Cycle, site: Site) -> Term | None:
    """Return the condition for a pass to get to a point, unless it may get there several times or in several ways."""
    found: Term = TRUE
    for step in site.chain() if site.is_in(cycle.frame, cycle.loop) else ():
        is_own = step.frame is cycle.frame
        caller = step.frame.caller
        if step.block.loop is not (cycle.loop if is_own else None):
            return None
        if not is_own and (caller is None or len(cycle.e.callees(caller) or ()) != 1):
            return None
        found = and_(found, guard(cycle.e, step, cycle.header if is_own else step.frame.code.blocks[0]))
    return found if site.is_in(cycle.frame, cycle.loop) else None

"""Solve the cost of a function that calls itself, given how deep that can go."""

from __future__ import annotations

from collections.abc import Callable

from dataflow.analysis import limits
from dataflow.analysis.ceilings.binding import bind, closure
from dataflow.analysis.ceilings.costs import (
    ONE,
    ZERO,
    Atom,
    Blame,
    Cost,
    Count,
    Pending,
    Polynomial,
    count,
    endless,
    of_atom,
    repeated,
)
from dataflow.analysis.ceilings.formulas import UNKNOWN, Formula, apply
from dataflow.analysis.ir import Code, Instruction


class Recurrence:
    """`cost` is that of one call, in which the function's `calls` of itself are pending."""

    def __init__(self, code: Code, cost: Cost) -> None:
        self._code, self.cost = code, cost
        pending = (atom for atom in dict.fromkeys(cost.atoms()) if isinstance(atom, Pending))
        self.calls = [atom for atom in pending if atom.callee.kind == "closure" and atom.callee.data is code]

    def _given(self, inner: Cost) -> Cost:
        def replaced(atom: Atom) -> Cost:
            return inner if atom in self.calls else of_atom(atom)

        return self.cost.map(replaced)

    @property
    def own(self) -> Cost:
        """The cost of one level."""
        return self._given(ZERO)

    def changed_parameters(self, value_of: Callable[[Instruction], Formula]) -> dict[Instruction, Formula]:
        """Return those that are not passed down as they are, each as unknown."""
        bindings = [bind(call.callee, call.arguments, value_of) for call in self.calls]
        parameters = [*self._code.body.parameters, *(one.data for one in closure(self._code).args)]
        return {one: UNKNOWN for one in parameters if any(value(one) != value_of(one) for value in bindings)}

    def solved(self, levels: Cost, last: Cost) -> Cost:
        """Return the cost of all calls, of which only so many levels have a cost of their own, the deepest `last`."""
        if not self.calls:
            return self.cost
        if (depth := levels.number) is not None and depth <= limits.TREE_DEPTH:
            found = last if depth else ZERO
            for _ in range(depth - 1):
                found = self._given(found)
            return found
        if levels.endless:
            return levels * self.own
        branches = Cost(_branches(option, self.calls) for option in self.cost.options)
        if branches <= ONE:
            going_on = Cost(option for option in self.cost.options if _branches(option, self.calls))
            whole, fewer = Recurrence(self._code, going_on).own, levels.less_one()
            return repeated(levels, whole, last) | repeated(levels if fewer is None else fewer, whole, self.own)
        if blamed := branches.endless:
            return self.own * of_atom(blamed)
        blame = Blame(f"the recursion of `{self._code.qualname}`", self.calls[0].site.position)
        if not all(isinstance(atom, Count) for atom in branches.atoms()):
            return self.own * endless(blame.subject, blame.position, "branches any number of times")
        return self.own * count(apply("geometric sum", branches.formula(), levels.formula()), blame)


def _branches(option: Polynomial, calls: list[Pending]) -> Polynomial:
    """Return how many of some calls one option makes."""
    found: Polynomial = {}
    for monomial, weight in option.items():
        if monomial and monomial[-1] in calls:
            found[monomial[:-1]] = found.get(monomial[:-1], 0) + weight
    return found

"""What a witness may take the other loops to do: those inside the loop in hand, before it, and around it."""

from __future__ import annotations

from collections.abc import Container

from dataflow.analysis.logic.terms import Sort, Term, and_, conjuncts, implies, ite, not_, substitute
from dataflow.analysis.proof.system import Theory, everything
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.values import Origin, Role, Var, variables


class Detour:
    """Another loop, which the witness may have come round `once`, as a `for` does for one tool call."""

    def __init__(self, theory: Theory, run: LoopRun) -> None:
        self.theory, self.run = theory, run
        self.once = Var("it comes round", Sort.BOOL, Origin(Role.OUTSIDE, run.began))
        self._names: dict[Term, Term] = {}
        self._inner: dict[LoopRun, Detour] = {}

    @property
    def owed(self) -> Term:
        """What has to be made true for the passes that the values so far given rest on."""
        owed, count = self._in_first_pass(self.run.back), -1
        while count != (count := len(self._inner)):  # What one inner loop owes may speak of another.
            owed = and_(owed, *(self._in_first_pass(inner.owed) for inner in list(self._inner.values())))
        return implies(self.once, owed)

    def value(self, head: Var) -> Term:
        """Return what a head variable is in the last pass."""
        return ite(self.once, self._in_first_pass(head.next()), self.theory.rewrite(head.entry()))

    def _in_first_pass(self, term: Term) -> Term:
        return substitute(self.theory.rewrite(term), self._names, self._copy)

    def _copy(self, var: Var) -> Term:
        if var.loop is self.run:
            return self._in_first_pass(var.entry())
        if not self.run.began <= (var.loop.began if var.loop else var.origin.time) <= self.run.ended:
            return var
        if var.loop is not None:
            return self._in_first_pass(self._inner.setdefault(var.loop, Detour(self.theory, var.loop)).value(var))
        copy = self._names[var] = Var(var.data, var.sort, var.origin)
        copy.subject, copy.facts = var.subject, self._in_first_pass(var.facts)
        return copy


def inner_loops_end(run: LoopRun, but: Container[LoopRun] = ()) -> Term:
    """A verdict takes it as given that each pass ends, and so that each loop within it does."""
    inner = [other for other in run.m.runs if run.began < other.began < run.ended and other not in but]
    tested, known = set(everything(run) if inner else ()), set(conjuncts(run.reach))
    return and_(
        *(
            implies(and_(*(part for part in conjuncts(other.reach) if part not in known)), not_(other.back))
            for other in inner
            if not tested.isdisjoint(variables([other.back]))
        )
    )

"""What a witness may take the other loops to do: those inside the loop in hand, before it, and around it."""

from __future__ import annotations

from collections.abc import Container

from dataflow.analysis.logic.relation import (
    Relation,
    Var,
    variables,
)
from dataflow.analysis.logic.terms import Term, and_, conjuncts, implies, ite, not_, substitute
from dataflow.analysis.proof.system import Theory, everything


class OtherLoop:
    """Another loop, which the witness may have come round `once`, as a `for` does for one tool call."""

    def __init__(self, theory: Theory, relation: Relation) -> None:
        self.theory, self.relation = theory, relation
        self.once = relation.new_choice("it comes round")
        self._names: dict[Term, Term] = {}
        self._inner: dict[Relation, OtherLoop] = {}

    @property
    def obligation(self) -> Term:
        """What has to be made true for the passes that the values so far given rest on."""
        obligation, count = self._in_first_pass(self.relation.back), -1
        while count != (count := len(self._inner)):  # One inner loop's obligation may speak of another.
            obligations = [and_(inner.obligation, inner.relation.finished) for inner in self._inner.values()]
            obligation = and_(obligation, *map(self._in_first_pass, obligations))
        return implies(self.once, obligation)

    def value(self, head: Var) -> Term:
        """Return what a head variable is in the last pass."""
        return ite(self.once, self._in_first_pass(head.next()), self.theory.rewrite(head.entry()))

    def _in_first_pass(self, term: Term) -> Term:
        return substitute(self.theory.rewrite(term), self._names, self._copy)

    def _copy(self, var: Var) -> Term:
        if var.loop is self.relation:
            return self._in_first_pass(var.entry())
        if not (self.relation.encloses(var.loop) if var.loop else self.relation.contains(var)):
            return var
        if var.loop is not None:
            return self._in_first_pass(self._inner.setdefault(var.loop, OtherLoop(self.theory, var.loop)).value(var))
        copy = self._names[var] = var.copy()
        copy.facts = self._in_first_pass(var.facts)
        return copy


def inner_loops_end(relation: Relation, but: Container[Relation] = ()) -> Term:
    """A verdict takes it as given that each pass ends, and so that each loop within it does."""
    inner = [other for other in relation.inner if other not in but]
    tested, known = set(everything(relation) if inner else ()), set(conjuncts(relation.reach))
    return and_(
        *(
            implies(and_(*(part for part in conjuncts(other.reach) if part not in known)), not_(other.back))
            for other in inner
            if not tested.isdisjoint(variables([other.back]))
        )
    )

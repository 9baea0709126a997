"""A loop as a transition system, cut down to what its coming round depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import (
    FLOAT_RANGE,
    Relation,
    Role,
    Var,
    variables,
)
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Sort,
    Term,
    and_,
    conjuncts,
    eq,
    implies,
    linear,
    substitute,
    subterms,
)
from dataflow.analysis.proof.invariants import guess_invariants, houdini, is_tag


class Theory:
    """The terms of one encoding under some assumptions, and what has been proved of its loops."""

    def __init__(
        self, solver: Solver, assumed: Iterable[Var] = (), given: Term = TRUE, denied: Iterable[Var] = ()
    ) -> None:
        self.solver = solver
        self.assumed = frozenset(assumed)
        self.given = given
        self._decided: dict[Term, Term] = {**dict.fromkeys(self.assumed, TRUE), **dict.fromkeys(denied, FALSE)}
        self._key = frozenset(self._decided.items())
        self._rewritten: dict[Term, Term] = solver.memo.setdefault(self._key, dict(self._decided))
        self._summaries: dict[tuple[Relation, frozenset[Var]], Term] = {}
        self._open: list[Relation] = []

    def rewrite(self, term: Term) -> Term:
        """Apply the assumptions. What they leave unchanged by a loop is its value on entry."""
        return substitute(term, self._rewritten, self._variable)

    def _variable(self, var: Var) -> Term:
        if var.loop is not None and substitute(var.next(), self._decided) is var:
            return self.rewrite(var.entry())
        return var

    def system(self, relation: Relation, extra: Iterable[Term] = (), *, deep: bool = False) -> System:
        """Return a loop's system. A `deep` one has what is known of the loops inside, before and around it."""
        self._open.append(relation)
        try:
            return System(self, relation, list(extra), deep and len(self._open) <= limits.INVARIANT_NESTING)
        finally:
            self._open.pop()

    def shallow_system(self, relation: Relation) -> System:
        """Return a loop's system with no extras. It is made once for all ways, and each in turn takes it over."""
        key = relation, self._key, self.given
        if key not in self.solver.memo:
            self.solver.memo[key] = self.system(relation)
        system: System = self.solver.memo[key]
        system.theory, system.solver = self, self.solver
        return system

    def first_pass(self, relation: Relation, wanted: Iterable[Var]) -> Term:
        """Return the fact that before a loop's first pass, its head variables are as on entry."""
        return implies(
            eq(self.rewrite(relation.iterations), ZERO), and_(*(eq(var, self.rewrite(var.entry())) for var in wanted))
        )

    def summary(self, relation: Relation, wanted: Iterable[Var]) -> Term:
        """Return what holds of some of another loop's head variables, after any number of its passes."""
        key = (relation, frozenset(wanted))
        if relation in self._open:
            return TRUE
        if key not in self._summaries:
            ordered = sorted(key[1], key=lambda var: var.serial)
            system = self.system(relation, [*ordered, relation.iterations], deep=True)
            self._summaries[key] = and_(self.first_pass(relation, ordered), implies(system.reach, system.invariant))
        return self._summaries[key]


@dataclass
class Pass:
    """One pass of an unrolled loop. `rename` turns any term of the system into that of this pass."""

    state: dict[Term, Term]
    names: dict[Term, Term]
    copies: dict[Var, Term] = field(default_factory=dict)

    def rename(self, term: Term) -> Term:
        return substitute(term, self.names)


class System:
    """Variables are of three kinds: `heads`, which the loop changes; `inputs`, new in each pass; and `fixed`.

    If `premise` holds and so does `back`, the loop comes round with each head at its `next`.
    """

    def __init__(self, theory: Theory, relation: Relation, extra: list[Term], deep: bool) -> None:
        self.theory, self.solver, self.relation = theory, theory.solver, relation
        self.back, self.counted = theory.rewrite(relation.back), theory.rewrite(relation.counted)
        self.side_entry, self.iterations = theory.rewrite(relation.side_entry), theory.rewrite(relation.iterations)
        self.heads: list[Var] = []
        self.inputs: list[Var] = []
        self.fixed: list[Var] = []
        self.entry: dict[Term, Term] = {}
        self.next: dict[Term, Term] = {}
        self.facts: dict[Var, Term] = {}
        self.others: dict[Relation, list[Var]] = {}
        self.memo: dict[object, Any] = {}  # What other modules have worked out for it.
        self.finished: dict[Relation, Term] = {}  # What is known of the other loops that have been left.
        self._dependence: dict[Term, tuple[bool, bool]] = {}
        self._seen: dict[Term, object] = {}
        self._take([self.back, self.counted, self.side_entry, theory.given, *map(theory.rewrite, extra)])
        self.reach = and_(self._relevant(theory.rewrite(relation.reach)), theory.given)
        self.summaries: dict[Relation, Term] = {}
        # In a large system, only what flows into the loop's own numbers is worth the search.
        numbers: list[Term] = [var for var in self.heads if var.sort is not Sort.BOOL and (not is_tag(var))]
        counted = (
            set(everything(relation, numbers, conditions=False))
            if deep and self.size > limits.INVARIANT_TERMS
            else None
        )
        for _ in range(limits.INVARIANT_ROUNDS if deep else 0):
            before = sum(map(len, self.others.values()))
            for other, wanted in list(self.others.items()):
                if wanted := [var for var in wanted if counted is None or var in counted]:
                    self.summaries[other] = theory.summary(other, wanted)
                    self._take([self.summaries[other]])
            if before == sum(map(len, self.others.values())):
                break
        self.premise = and_(self.reach, *self.facts.values(), *self.finished.values(), *self.summaries.values())
        self._forward = dict(self.next)
        self._initial = dict(self.entry)

    def _take(self, roots: list[Term]) -> None:
        while roots:
            found = subterms(roots, self._seen)
            self._seen.update(dict.fromkeys(found))
            roots = []
            for var in (term for term in found if isinstance(term, Var)):
                if var.facts is not TRUE:
                    self.facts[var] = self.theory.rewrite(var.facts)
                    roots.append(self.facts[var])
                if var.loop is self.relation:
                    self.heads.append(var)
                    self.entry[var], self.next[var] = self.theory.rewrite(var.entry()), self.theory.rewrite(var.next())
                    roots += (self.entry[var], self.next[var])
                    continue
                (self.inputs if self.relation.contains(var) else self.fixed).append(var)
                if var.loop is not None:
                    if var.loop not in self.others and not var.loop.encloses(self.relation):
                        self.finished[var.loop] = self.theory.rewrite(var.loop.finished)
                        roots.append(self.finished[var.loop])
                    self.others.setdefault(var.loop, []).append(var)

    def _relevant(self, reach: Term) -> Term:
        """Return those conditions for reaching the loop that speak of the system's variables."""
        parts = {part: subterms([part]) for part in conjuncts(reach)}
        kept = []
        for _ in range(2):
            found = [
                part
                for part, inside in parts.items()
                if len(inside) <= limits.CONDITION_TERMS
                and any(term.op == "var" and term in self._seen for term in inside)
            ]
            kept += found
            self._take(found)
            parts = {part: inside for part, inside in parts.items() if part not in found}
        return and_(*kept)

    @property
    def starts_known(self) -> bool:
        """Whether some number that the loop tests and steps starts as a constant, so that unrolling gets somewhere."""
        tested = set(variables(self.atoms))
        plain = [var for var in self.heads if var.aspect in (None, "len")]
        return any(self.entry[var].op == "const" and (var in tested or var.sort is Sort.BOOL) for var in plain)

    @property
    def size(self) -> int:
        return len(self._seen)

    @property
    def variables(self) -> list[Var]:
        return self.heads + self.inputs + self.fixed

    def after(self, term: Term) -> Term:
        """Return a term of the head as it is in the next pass."""
        return substitute(term, self._forward)

    def initially(self, term: Term) -> Term:
        return substitute(term, self._initial)

    def depends(self, term: Term) -> tuple[bool, bool]:
        """Return whether a term has a head variable, and whether it has an input."""
        known = self._dependence
        for part in subterms([term], known):
            if isinstance(part, Var):
                known[part] = (
                    part.loop is self.relation,
                    part.loop is not self.relation and self.relation.contains(part),
                )
            else:
                known[part] = any(known[arg][0] for arg in part.args), any(known[arg][1] for arg in part.args)
        return known[term]

    @cached_property
    def atoms(self) -> list[Term]:
        """The comparisons that a pass makes."""
        roots = [self.counted, self.back, *self.next.values()]
        return [term for term in subterms(roots[::-1]) if term.op in ("le", "eq")][::-1]

    @cached_property
    def compared(self) -> set[Var]:
        """The variables that are compared with a head variable."""
        return {var for atom in self.atoms if atom.op == "le" and self.depends(atom)[0] for var in variables([atom])}

    @cached_property
    def first_passes(self) -> Term:
        """The condition for every other loop to be in its first pass."""
        theory = self.theory
        return and_(
            *(
                and_(eq(theory.rewrite(relation.iterations), ZERO), theory.first_pass(relation, heads))
                for relation, heads in self.others.items()
            )
        )

    @cached_property
    def followed(self) -> Term:
        """The condition for a pass to come round and the next to begin. Only such passes need make progress."""
        tests = [test for test in conjuncts(self.counted) if self.depends(test) == (True, False)]
        return and_(self.back, *map(self.after, tests))

    @cached_property
    def invariant(self) -> Term:
        """What holds at the head in every pass."""
        rewrite = self.theory.rewrite
        tests = [atom for atom in self.atoms if self.depends(atom) == (True, False)]
        guesses = [
            *guess_invariants(self.heads, self.entry, self.next, self.iterations, tests),
            *(rewrite(guess) for var in self.heads for guess in self.relation.guesses(var)),
        ]
        # What is known of a pass holds of the first pass too, and may be all that tells of the entry.
        start, step = self.initially(self.premise), and_(self.premise, self.back)
        return houdini(self.solver, guesses, start, self.initially, step, self.after)

    @cached_property
    def has_huge_floats(self) -> bool:
        """Whether a float is counted in a range where adding to it may do nothing."""
        floats = [var for var in self.heads if var.sort >= Sort.DYADIC]
        sums = [term for term in subterms([self.back, *self.next.values()]) if term.sort >= Sort.DYADIC]
        entries = [term for term in subterms(self.entry[var] for var in floats) if term.op == "const"]
        return bool(floats) and any(not -FLOAT_RANGE < 2 * linear(term)[0] < FLOAT_RANGE for term in sums + entries)

    def one_pass(self, state: dict[Term, Term], inputs: dict[Var, Term] | None = None) -> Pass:
        """Return a pass from `state`, with the given inputs and new copies of the others."""
        self.solver.charge(self.size)
        copies = {var: (inputs or {}).get(var) or var.copy() for var in self.inputs}
        return Pass(state, {**state, **copies}, copies)  # type: ignore[dict-item]

    def following(self, step: Pass) -> dict[Term, Term]:
        return {var: step.rename(self.next[var]) for var in self.heads}

    def passes(self, state: dict[Term, Term] | None = None) -> Iterator[Pass]:
        """Yield one pass after another, from the entry or from `state`."""
        state = dict(self.entry) if state is None else state
        while True:
            step = self.one_pass(state)
            yield step
            state = self.following(step)


def everything(relation: Relation, roots: list[Term] | None = None, *, conditions: bool = True) -> list[Var]:
    """Return the variables that a loop's coming round, or some numbers, may depend on; through other loops too.

    Without `conditions`, what only chooses between two values is left out.
    """
    found: list[Var] = []
    queue = [relation.back, relation.counted] if roots is None else list(roots)
    seen = set(queue)
    for term in queue:
        parts = term.args[1:] if term.op == "ite" and not conditions else term.args
        if isinstance(term, Var):
            found.append(term)
            parts = (term.facts, term.entry(), term.next())
            other = term.loop
            if conditions and other is not None and other is not relation and not other.encloses(relation):
                parts += (other.finished,)
        queue += [part for part in parts if part not in seen]
        seen.update(parts)
    return list(dict.fromkeys(found))


def assumptions(relation: Relation) -> list[Var]:
    return sorted((var for var in everything(relation) if var.role is Role.ASSUMED), key=lambda var: var.serial)

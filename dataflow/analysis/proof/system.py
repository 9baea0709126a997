"""A loop as a transition system, cut down to what its coming round depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import (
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
from dataflow.analysis.proof.invariants import find_invariants
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.operators import FLOAT_RANGE
from dataflow.analysis.symbolic.values import Role, Var, variables

# Conditions on the way to the loop that are larger than this are left out, which is always sound.
_MAX_CONDITION = 120
_MAX_NESTING = 4


class Theory:
    """The terms of one walk under some assumptions, and what has been proved of its loops."""

    def __init__(self, solver: Solver, assumed: Iterable[Var] = (), given: Term = TRUE) -> None:
        self.solver = solver
        self.assumed = frozenset(assumed)
        self.given = given
        self._decided: dict[Term, Term] = dict.fromkeys(self.assumed, TRUE)
        self._rewritten: dict[Term, Term] = dict(self._decided)
        self._summaries: dict[tuple[LoopRun, frozenset[Var]], Term] = {}
        self._open: list[LoopRun] = []

    def rewrite(self, term: Term) -> Term:
        """Apply the assumptions. What they leave unchanged by a loop is its value on entry."""
        return substitute(term, self._rewritten, self._variable)

    def _variable(self, var: Var) -> Term:
        if var.loop is not None and substitute(var.next(), self._decided) is var:
            return self.rewrite(var.entry())
        return var

    def system(self, run: LoopRun, extra: Iterable[Term] = (), *, deep: bool = False) -> System:
        """Return a loop's system. A `deep` one has what is known of the loops inside, before and around it."""
        self._open.append(run)
        try:
            return System(self, run, list(extra), deep and len(self._open) <= _MAX_NESTING)
        finally:
            self._open.pop()

    def summary(self, run: LoopRun, wanted: Iterable[Var]) -> Term:
        """Return what holds of some of another loop's head variables, after any number of its passes."""
        key = (run, frozenset(wanted))
        if run in self._open:
            return TRUE
        if key not in self._summaries:
            ordered = sorted(key[1], key=lambda var: var.serial)
            system = self.system(run, [*ordered, run.laps], deep=True)
            fresh = implies(eq(system.laps, ZERO), and_(*(eq(var, system.entry[var]) for var in ordered)))
            self._summaries[key] = and_(fresh, implies(system.reach, system.invariant))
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

    def __init__(self, theory: Theory, run: LoopRun, extra: list[Term], deep: bool) -> None:
        self.theory, self.solver, self.run = theory, theory.solver, run
        self.back, self.counted, self.door, self.laps = map(theory.rewrite, (run.back, run.counted, run.door, run.laps))
        self.heads: list[Var] = []
        self.inputs: list[Var] = []
        self.fixed: list[Var] = []
        self.entry: dict[Term, Term] = {}
        self.next: dict[Term, Term] = {}
        self.facts: dict[Var, Term] = {}
        self.others: dict[LoopRun, list[Var]] = {}
        self._seen: dict[Term, object] = {}
        self._take([self.back, self.counted, self.door, theory.given, *map(theory.rewrite, extra)])
        self.reach = and_(self._relevant(theory.rewrite(run.reach)), theory.given)
        self.summaries: dict[LoopRun, Term] = {}
        for _ in range(3 if deep else 0):
            before = sum(map(len, self.others.values()))
            for other, wanted in list(self.others.items()):
                self.summaries[other] = theory.summary(other, wanted)
                self._take([self.summaries[other]])
            if before == sum(map(len, self.others.values())):
                break
        self.premise = and_(self.reach, *self.facts.values(), *self.summaries.values())
        self._forward = dict(self.next)
        self._initial = dict(self.entry)

    def _take(self, roots: list[Term]) -> None:
        while roots:
            found = list(subterms(roots, self._seen))
            self._seen.update(dict.fromkeys(found))
            roots = []
            for var in (term for term in found if isinstance(term, Var)):
                if var.facts is not TRUE:
                    self.facts[var] = self.theory.rewrite(var.facts)
                    roots.append(self.facts[var])
                if var.loop is self.run:
                    self.heads.append(var)
                    self.entry[var], self.next[var] = self.theory.rewrite(var.entry()), self.theory.rewrite(var.next())
                    roots += (self.entry[var], self.next[var])
                    continue
                (self.inputs if var.origin.time >= self.run.began else self.fixed).append(var)
                if var.loop is not None:
                    self.others.setdefault(var.loop, []).append(var)

    def _relevant(self, reach: Term) -> Term:
        """Return those conditions for reaching the loop that speak of the system's variables."""
        parts = {part: list(subterms([part])) for part in conjuncts(reach)}
        kept = []
        for _ in range(2):
            found = [
                part
                for part, inside in parts.items()
                if len(inside) <= _MAX_CONDITION and any(term.op == "var" and term in self._seen for term in inside)
            ]
            kept += found
            self._take(found)
            parts = {part: inside for part, inside in parts.items() if part not in found}
        return and_(*kept)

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
        found = variables([term])
        return (
            any(var.loop is self.run for var in found),
            any(var.loop is not self.run and var.origin.time >= self.run.began for var in found),
        )

    @cached_property
    def atoms(self) -> list[Term]:
        """The comparisons that a pass makes."""
        roots = [self.counted, self.back, *self.next.values()]
        return [term for term in subterms(roots[::-1]) if term.op in ("le", "eq")][::-1]

    @cached_property
    def invariant(self) -> Term:
        """What holds at the head in every pass."""
        return find_invariants(self)

    @cached_property
    def has_huge_floats(self) -> bool:
        """Whether a float is counted in a range where adding to it may do nothing."""
        floats = [var for var in self.heads if var.sort >= Sort.DYADIC]
        sums = [term for term in subterms([self.back, *self.next.values()]) if term.sort >= Sort.DYADIC]
        entries = [term for term in subterms(self.entry[var] for var in floats) if term.op == "const"]
        return bool(floats) and any(abs(linear(term)[0]) > FLOAT_RANGE // 2 for term in sums + entries)

    def one_pass(self, state: dict[Term, Term], inputs: dict[Var, Term] | None = None) -> Pass:
        """Return a pass from `state`, with the given inputs and new copies of the others."""
        copies = {var: (inputs or {}).get(var) or Var(var.data, var.sort, var.origin) for var in self.inputs}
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


def everything(run: LoopRun) -> list[Var]:
    """Return the variables that a loop's coming round may depend on, through other loops too."""
    found: list[Var] = []
    seen: dict[Term, object] = {}
    roots = [run.back, run.counted]
    while roots:
        terms = list(subterms(roots, seen))
        seen.update(dict.fromkeys(terms))
        fresh = [term for term in terms if isinstance(term, Var)]
        found += fresh
        roots = [part for var in fresh for part in (var.facts, var.entry(), var.next())]
    return found


def assumptions(run: LoopRun) -> list[Var]:
    return sorted((var for var in everything(run) if var.origin.role is Role.ASSUMED), key=lambda var: var.serial)

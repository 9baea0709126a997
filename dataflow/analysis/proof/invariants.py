"""Inductive invariants, by guessing many and dropping those that fail (Houdini: Flanagan and Leino, 2001)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import (
    Var,
    is_number,
)
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Sort,
    Term,
    and_,
    cases,
    eq,
    implies,
    le,
    modulo,
    not_,
    sub,
)


def houdini(
    solver: Solver,
    guesses: Iterable[Term],
    start: Term,
    initially: Callable[[Term], Term],
    step: Term,
    after: Callable[[Term], Term],
) -> Term:
    """Return the strongest conjunction of guesses that holds given `start`, and that `step` preserves."""
    kept = [guess for guess in dict.fromkeys(guesses) if guess.op != "const"]
    for assume_kept, premise, move in ((False, start, initially), (True, step, after)):
        moved = {guess: move(guess) for guess in kept}
        kept = [guess for guess in kept if moved[guess] is not FALSE]
        while True:
            goals = list(dict.fromkeys(moved[guess] for guess in kept))
            broken = solver.model([premise, *(kept if assume_kept else ()), not_(and_(*goals))], goals)
            if broken is None:
                break
            kept = [guess for guess in kept if broken[moved[guess]] is TRUE]
    return and_(*kept)


def is_tag(var: Var) -> bool:
    return var.aspect == "type"


def guess_invariants(
    heads: Sequence[Var],
    entry: Mapping[Term, Term],
    following: Mapping[Term, Term],
    iterations: Term,
    tests: Sequence[Term],
) -> Iterator[Term]:
    """Yield candidates about the head variables. `tests` are the loop's comparisons of them."""
    numbers = []
    for var in heads:
        first = entry[var]
        yield eq(var, first)
        if var.sort is Sort.BOOL:
            yield from (implies(first, var), implies(var, first))
        elif is_tag(var):
            yield is_number(var)
        else:
            numbers.append(var)
            yield from (le(first, var), le(var, first), le(ZERO, var), le(ONE, var))
            steps = [step.data for step in cases(sub(following[var], var)) if step.op == "const"]
            if var.sort <= Sort.PRESUMED and all(type(step) is int for step in steps) and math.gcd(*steps) > 1:
                yield eq(modulo(sub(var, first), math.gcd(*steps)), ZERO)
    # The loop's own counter comes first: against it, a variable shows that it moves in every pass.
    numbers.sort(key=lambda var: var is not iterations)
    for left, right in itertools.combinations(numbers, 2):
        if left in numbers[: limits.PAIRED_NUMBERS] and (
            left is iterations or right in numbers[: limits.PAIRED_NUMBERS]
        ):
            moved, other = sub(left, entry[left]), sub(right, entry[right])
            yield from (le(moved, other), le(other, moved), le(moved, sub(ZERO, other)), le(sub(ZERO, other), moved))
            yield from (le(left, right), le(right, left))
    for atom in tests[: limits.GUESSED_TESTS]:
        difference = atom.args[0]
        yield from (le(difference, ZERO), le(ZERO, difference), le(difference, ONE), le(ONE, difference), not_(atom))

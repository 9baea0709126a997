"""Decide an easy formula without z3, which takes longer to be told a question than most take to answer.

The search gives reasons for the formula from the top down, so it never looks at what the answer does not turn on.
Each fact carries the choices that it rests on, as the bits of an integer, and a conflict goes back to the last of them
(conflict-directed backjumping: Prosser, 1993). Comparisons become bounds on sums, which `inequalities` solves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dataflow.analysis.logic.inequalities import Conflict, Inequalities, TooHard, normal
from dataflow.analysis.logic.terms import Rational, Sort, Term, boolean, number, subterms

# A term that has been given a truth value and no reason for it yet; the choices behind that; and the rest.
_WorkList = tuple[Term, bool, int, "_WorkList"] | None


@dataclass
class _Choice:
    """`take` is called with one option after another. `blame` has the earlier choices that failed those so far."""

    take: Callable[[Any, int], None]
    options: list[Any]
    blame: int
    truths: int
    bounds: int
    work_list: _WorkList


class Search:
    """One question. `steps` is the work done, and past `limit` it raises `TooHard`."""

    def __init__(self, integers: tuple[Sort, ...], limit: int) -> None:
        self._numbers = Inequalities(integers, limit)
        self._truths: dict[Term, tuple[bool, int]] = {}
        self._work_list: _WorkList = None
        self._choices: list[_Choice] = []

    @property
    def steps(self) -> int:
        return self._numbers.steps

    def model(self, formula: Term, wanted: Sequence[Term]) -> dict[Term, Term] | None:
        """Return values for `wanted` under which a formula holds, or None if there are none."""
        self._choose(partial(self._require, formula), [True], 0)
        try:
            while True:
                try:
                    self._take_next_option()
                    if (values := self._advance()) is not None:
                        return self._evaluate(values, wanted)
                except Conflict as conflict:
                    if not self._jump_back(conflict.blame):
                        return None
        finally:
            self._choices.clear()  # They refer to this search, which would then wait for the garbage collector.

    def _choose(self, take: Callable[[Any, int], None], options: list[Any], blame: int) -> None:
        self._choices.append(_Choice(take, options, blame, len(self._truths), self._numbers.mark, self._work_list))

    def _take_next_option(self) -> None:
        choice = self._choices[-1]
        choice.take(choice.options.pop(), 1 << len(self._choices) - 1)

    def _jump_back(self, blame: int) -> bool:
        """Undo the last choice that is to blame and has an option left. Return whether there is one."""
        while blame:
            del self._choices[blame.bit_length() :]
            choice = self._choices[-1]
            choice.blame |= blame ^ 1 << len(self._choices) - 1
            if choice.options:
                while len(self._truths) > choice.truths:
                    self._truths.popitem()
                self._numbers.undo(choice.bounds)
                self._work_list = choice.work_list
                return True
            blame = choice.blame
        return False

    def _advance(self) -> dict[Term, Rational] | None:
        """Work until there is a choice to make, or else return the numbers of a model."""
        while self._work_list is not None:
            term, truth, why, self._work_list = self._work_list
            if self._refute_a_part(term, why) if term.op in ("and", "ite") else self._compare(term, truth, why):
                return None
        values = self._numbers.solve()
        if (hole := self._numbers.hole_at(values)) is None:
            return values
        form, value, why = hole
        self._choose(partial(self._numbers.avoid, form, value), [True, False], why)
        return None

    def _require(self, term: Term, truth: bool, why: int) -> None:
        truths, goals = self._truths, [(term, truth)]
        for term, truth in goals:
            if term.op == "not":
                term, truth = term.args[0], not truth
            if (known := truths.get(term)) is not None:
                if known[0] is not truth:
                    raise Conflict(why | known[1])
                continue
            truths[term] = truth, why
            if term.op in ("le", "eq"):
                self._compare(term, truth, why, may_choose=False)
            elif term.args and truth:
                goals += [(part, True) for part in _parts(term)]
            elif term.args:
                self._work_list = term, truth, why, self._work_list
            elif term.op == "const" and term.data is not truth:
                raise Conflict(why)
        self._numbers.spend(len(goals))

    def _refute_a_part(self, conjunction: Term, why: int) -> bool:
        """Make a conjunction false. Return whether that takes a choice."""
        options = []
        self._numbers.spend(len(conjunction.args))
        for part in _parts(conjunction):
            is_negated = part.op == "not"
            known = self._truths.get(part.args[0] if is_negated else part)
            if known is None:
                options.append(part)
            elif known[0] is is_negated:
                return False
            else:
                why |= known[1]
        if not options:
            raise Conflict(why)
        if len(options) == 1:
            self._require(options[0], False, why)
            return False
        options.reverse()  # Older terms are smaller, and go first.
        self._choose(lambda part, why: self._require(part, False, why), options, why)
        return True

    def _compare(self, atom: Term, truth: bool, why: int, *, may_choose: bool = True) -> bool:
        """Bound a sum, if each `ite` in it is decided. Return whether a choice has been opened to decide one."""
        weights: dict[Term, Rational] = {}
        offset: Rational = 0
        parts: list[tuple[Term, Rational]] = [(atom.args[0], 1)]
        for term, weight in parts:
            self._numbers.spend(1)
            if term.op == "var":
                weights[term] = weights.get(term, 0) + weight
            elif term.op == "const":
                offset += weight * term.data
            elif term.op == "sum":
                offset += weight * term.data[0]
                parts += [(part, weight * term.data[place]) for place, part in enumerate(term.args, 1)]
            elif term.op != "ite":
                raise TooHard
            elif (known := self._truths.get(term.args[0])) is not None:
                why |= known[1]
                parts.append((term.args[1 if known[0] else 2], weight))
            else:
                self._work_list = atom, truth, why, self._work_list
                if may_choose:
                    self._choose(partial(self._require, term.args[0]), [True, False], 0)
                return may_choose
        form, value = normal(weights, -offset)
        self._numbers.add(atom.op, truth, form, value, why)
        return False

    def _evaluate(self, numbers: dict[Term, Rational], wanted: Sequence[Term]) -> dict[Term, Term]:
        """A variable that nothing has settled is false, or 0."""
        if not wanted:
            return {}
        values: dict[Term, Any] = {**numbers, **{term: known[0] for term, known in self._truths.items()}}
        for term in subterms(wanted, values):
            values[term] = _value(term, [values[arg] for arg in term.args])
        return {term: boolean(values[term]) if term.sort is Sort.BOOL else number(values[term]) for term in wanted}


def _parts(conjunction: Term) -> Sequence[Term]:
    """A Boolean `ite` is only ever made by `both`."""
    return conjunction.args if conjunction.op == "and" else conjunction.args[:2]


def _value(term: Term, args: list[Any]) -> Any:
    match term.op:
        case "not":
            return not args[0]
        case "and":
            return all(args)
        case "ite":
            return args[1] if args[0] else args[2]
        case "sum":
            return term.data[0] + sum(arg * weight for arg, weight in zip(args, term.data[1:], strict=True))
        case "le":
            return args[0] <= 0
        case "eq":
            return args[0] == 0
        case "floor":
            return math.floor(args[0])
    return term.data if term.op == "const" else 0

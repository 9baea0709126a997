"""Counts of model calls: the greatest of some polynomials, whose variables are never negative."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ceilings.formulas import Formula, alternatives, apply, const, either, is_printable, show
from dataflow.analysis.ir import Instruction
from dataflow.graph import Position


class Blame(NamedTuple):
    """Something in the source, and what is the matter with it."""

    subject: str
    position: Position | None
    fault: str = ""

    def told_in(self, path: str) -> str:
        at = self.position
        where = "" if at is None else f" (line {at.line})" if at.path == path else f" ({at})"
        return f"{self.subject}{where} {self.fault}"


@dataclass(frozen=True)
class Count:
    """A formula's value, rounded up, and 0 if it is negative. `blame` is the loop that it bounds."""

    formula: Formula
    blame: Blame = field(compare=False)

    @cached_property
    def text(self) -> str:
        return show(self.formula)


@dataclass(frozen=True)
class Endless:
    blame: Blame = field(compare=False)
    is_off: bool = field(default=False, compare=False)  # It is a cap that is switched off.
    is_guess: bool = field(default=False, compare=False)  # It may reach no model, so it is the last reason to give.


@dataclass(frozen=True)
class Pending:
    """The cost of a call that must wait: of a parameter, or of a function whose own cost is being worked out."""

    site: Instruction
    callee: Formula
    arguments: Formula


Atom = Count | Endless | Pending
Monomial = tuple[Atom, ...]
Polynomial = dict[Monomial, int]


class Cost:
    """No option is at most another. An endless one stands alone, unless a pending call may yet make it 0."""

    __slots__ = ("options",)

    def __init__(self, options: Iterable[Polynomial]) -> None:
        kept: list[Polynomial] = []
        for option in options:
            if not any(_is_at_most(option, other) for other in kept):
                kept = [*(other for other in kept if not _is_at_most(other, option)), option]
        if len(kept) > limits.CEILING_OPTIONS:
            kept = [reduce(lambda left, right: _combined(left, right, max), kept)]
        for monomial in (monomial for option in kept for monomial in option):
            if monomial and type(monomial[0]) is Endless and type(monomial[-1]) is not Pending:
                kept = [{monomial[:1]: 1}]
                break
        if any(len(option) > limits.CEILING_TERMS for option in kept):
            kept = [{(Endless(Blame("its count", None, "has too many terms to follow")),): 1}]
        self.options: tuple[Polynomial, ...] = tuple(kept) or ({},)

    def __bool__(self) -> bool:
        return bool(self.options[0])

    def __add__(self, other: Cost) -> Cost:
        if not (self and other):
            return self or other
        return Cost(_combined(left, right, int.__add__) for left in self.options for right in other.options)

    def __mul__(self, other: Cost) -> Cost:
        return Cost(_product(left, right) for left in self.options for right in other.options)

    def __or__(self, other: Cost) -> Cost:
        """Return the greater."""
        return Cost((*self.options, *other.options)) if self and other and self is not other else self or other

    def __le__(self, other: Cost) -> bool:
        return all(any(_is_at_most(mine, theirs) for theirs in other.options) for mine in self.options)

    def atoms(self) -> Iterator[Atom]:
        return (atom for option in self.options for monomial in option for atom in monomial)

    @property
    def endless(self) -> Endless | None:
        """What makes it endless, whatever its pending calls cost."""
        first = next(iter(self.options[0]), ())
        return first[0] if len(first) == 1 and isinstance(first[0], Endless) else None

    @property
    def number(self) -> int | None:
        return None if any(self.atoms()) else self.options[0].get((), 0)

    def map(self, cost_of: Callable[[Atom], Cost]) -> Cost:
        """Return it with a cost in the place of each atom."""
        found = {atom: cost_of(atom) for atom in dict.fromkeys(self.atoms())}
        if not found:
            return self

        def term(monomial: Monomial, weight: int) -> Cost:
            return reduce(Cost.__mul__, map(found.__getitem__, monomial), constant(weight))

        return greatest(sum((term(*one) for one in option.items()), ZERO) for option in self.options)

    def less_one(self) -> Cost | None:
        """Return one less, if that is a polynomial."""
        if not all(option.get(()) for option in self.options):
            return None
        return Cost(_combined(option, {(): 1}, int.__sub__) for option in self.options)

    def formula(self) -> Formula:
        """Return it as a formula that is right where no setting is negative. It must have only counts."""
        options = [_as_formula(option) for option in self.options]
        return options[0] if len(options) == 1 else Formula("apply", "max", tuple(options))


def constant(number: int) -> Cost:
    return Cost([{(): number} if number > 0 else {}])


def of_atom(atom: Atom) -> Cost:
    return Cost([{(atom,): 1}])


def endless(subject: str, position: Position | None, fault: str) -> Cost:
    return of_atom(Endless(Blame(subject, position, fault)))


def greatest(costs: Iterable[Cost]) -> Cost:
    found = ZERO
    for cost in costs:
        if (found := found | cost).endless:
            break
    return found


def repeated(passes: Cost, whole: Cost, last: Cost) -> Cost:
    """Return the cost of at most so many passes, of which all are `whole` but the `last`."""
    if not passes:
        return ZERO
    if (fewer := passes.less_one()) is not None:
        return fewer * whole + last
    # With no pass there is no last one, so the last is counted as a whole pass and what it has beyond that.
    costlier = [other for other in last.options if not Cost([other]) <= whole]
    beyond = ((one, _combined(other, one, int.__sub__)) for one in whole.options for other in costlier)
    return passes * whole | greatest(passes * Cost([one]) + Cost([more]) for one, more in beyond)


def count(formula: Formula, blame: Blame) -> Cost:
    """Return a guard-free formula as a count, or as more than that where only a part of it is known."""
    return greatest(_count(one, blame) for one in alternatives(formula))


def _count(formula: Formula, blame: Blame) -> Cost:
    name, args = formula.data if formula.kind == "apply" else "", formula.args
    if formula.kind == "const":
        if isinstance(formula.data, int) or (isinstance(formula.data, float) and math.isfinite(formula.data)):
            return constant(math.ceil(formula.data))
        return of_atom(Endless(blame._replace(fault="has its cap switched off"), is_off=True))
    if name == "max":
        return count(either(args), blame)
    if not is_printable(formula):
        if formula.kind == "if":
            return count(either(args[1:]), blame)
        if name == "min" and (known := [arg for arg in args if not _count(arg, blame).endless]):
            return _count(apply("min", *known) if known[1:] and all(map(is_printable, known)) else known[0], blame)
    weights, offset = _linear(formula)
    if offset >= 0 and all(weight > 0 for weight in weights.values()) and list(weights) != [formula]:
        return sum((constant(weight) * _count(part, blame) for part, weight in weights.items()), constant(offset))
    if weights == {formula: 1} and offset == 0 and is_printable(formula):
        return of_atom(Count(formula, blame))
    if not weights:
        return ZERO
    if all(map(is_printable, weights)):
        return of_atom(Count(_sum(weights, offset), blame))
    if offset < 0:
        return _count(_sum(weights, 0), blame)
    return of_atom(Endless(blame._replace(fault="has a bound that is not known before the call")))


def _linear(formula: Formula) -> tuple[dict[Formula, int], int]:
    if formula.kind == "const" and isinstance(formula.data, int):
        return {}, int(formula.data)
    if formula.kind == "apply" and formula.data in ("add", "sub", "mul"):
        (left, low), (right, high) = map(_linear, formula.args)
        if formula.data != "mul":
            sign = 1 if formula.data == "add" else -1
            weights = {part: left.get(part, 0) + sign * right.get(part, 0) for part in (*left, *right)}
            return {part: weight for part, weight in weights.items() if weight}, low + sign * high
        if not (left and right):
            factor = high if left else low
            return {part: weight * factor for part, weight in (left or right).items() if factor}, low * high
    return {formula: 1}, 0


def _sum(weights: dict[Formula, int], offset: int) -> Formula:
    terms = [
        (weight < 0, part if abs(weight) == 1 else apply("mul", const(abs(weight)), part))
        for part, weight in weights.items()
    ]
    terms += [(offset < 0, const(abs(offset)))] if offset else []
    terms.sort(key=lambda term: term[0])
    found = const(0) if not terms or terms[0][0] else terms.pop(0)[1]
    for is_negative, term in terms:
        found = Formula("apply", "sub" if is_negative else "add", (found, term))
    return found


def _as_formula(polynomial: Polynomial) -> Formula:
    def factor(atom: Atom) -> Formula:
        assert isinstance(atom, Count)
        may_be_negative = any(part.kind == "apply" and part.data == "sub" for part in atom.formula.parts())
        return Formula("apply", "max", (const(0), atom.formula)) if may_be_negative else atom.formula

    def joined(name: str, parts: list[Formula]) -> Formula:
        return reduce(lambda left, right: Formula("apply", name, (left, right)), parts)

    terms = [
        joined("mul", [const(weight)] * (weight != 1 or not monomial) + [*map(factor, monomial)])
        for monomial, weight in sorted(polynomial.items(), key=lambda term: -len(term[0]))
    ]
    return joined("add", terms or [const(0)])


def _is_at_most(left: Polynomial, right: Polynomial) -> bool:
    return all(weight <= right.get(monomial, 0) for monomial, weight in left.items())


def _combined(left: Polynomial, right: Polynomial, combine: Callable[[int, int], int]) -> Polynomial:
    weights = ((monomial, combine(left.get(monomial, 0), right.get(monomial, 0))) for monomial in (*left, *right))
    return {monomial: weight for monomial, weight in weights if weight > 0}


def _product(left: Polynomial, right: Polynomial) -> Polynomial:
    found: Polynomial = {}
    for first, weight in left.items():
        for second, other in right.items():
            monomial = tuple(sorted((*first, *second), key=_rank))
            found[monomial] = found.get(monomial, 0) + weight * other
    return found


def _rank(atom: Atom) -> tuple[int, str]:
    return (1, atom.text) if isinstance(atom, Count) else (0 if isinstance(atom, Endless) else 2, "")


ZERO, ONE = constant(0), constant(1)

"""Bounds on sums of variables, which can be taken back; solved by Fourier-Motzkin elimination.

A conflict is always a true one. Whole numbers are only rounded to, so where that fails the answer is `TooHard`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction

from dataflow.analysis.logic.terms import Rational, Sort, Term

# Variables in order of age, with whole coefficients that have no common factor.
Form = tuple[tuple[Term, int], ...]
# What a form is at most; whether it may equal that; and the choices that this rests on. The lesser is the tighter.
_Bound = tuple[Rational, bool, int]
_Rows = dict[Form, _Bound]


class TooHard(Exception):
    """The question is one for z3."""


class Conflict(Exception):
    """The choices that are the bits of `blame` cannot all stand."""

    def __init__(self, blame: int) -> None:
        self.blame = blame


def normal(weights: Mapping[Term, Rational], value: Rational) -> tuple[Form, Rational]:
    """Return a sum and the value that it is compared with, both scaled by the same positive number."""
    parts = [part for part in weights.items() if part[1]]
    if len(parts) > 1:
        parts.sort(key=lambda part: part[0].serial)
    if not parts or (all(type(weight) is int for _, weight in parts) and abs(parts[0][1]) == 1):
        return tuple(parts), value  # type: ignore[arg-type]
    factor = Fraction(math.lcm(*(w.denominator for _, w in parts)), math.gcd(*(w.numerator for _, w in parts)))
    return tuple((var, int(weight * factor)) for var, weight in parts), value * factor


def _negated(form: Form) -> Form:
    return tuple([(var, -weight) for var, weight in form])


def _divided(value: Rational, divisor: int) -> Rational:
    return value * divisor if abs(divisor) == 1 else Fraction(value, divisor)


class Inequalities:
    def __init__(self, integers: tuple[Sort, ...], limit: int) -> None:
        self.steps = 0
        self._integers, self._limit = integers, limit
        self._rows: _Rows = {}
        self._holes: dict[tuple[Form, Rational], int] = {}  # What forms must not equal. Each begins with a plus.
        self._trail: list[tuple[Form, _Bound | None] | None] = []  # The bounds that were replaced; None for a hole.

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._limit:
            raise TooHard

    @property
    def mark(self) -> int:
        return len(self._trail)

    def undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            if (change := self._trail.pop()) is None:
                self._holes.popitem()
            elif change[1] is None:
                del self._rows[change[0]]
            else:
                self._rows[change[0]] = change[1]

    def add(self, op: str, truth: bool, form: Form, value: Rational, why: int) -> None:
        """Take it that `form <= value`, or `form == value`, has the given truth."""
        if not form:
            if (value >= 0 if op == "le" else value == 0) is not truth:
                raise Conflict(why)
        elif truth:
            self._bound(form, (value, True, why))
            if op == "eq":
                self._bound(_negated(form), (-value, True, why))
        elif op == "le":
            self._bound(_negated(form), (-value, False, why))
        elif (hole := (form, value) if form[0][1] > 0 else (_negated(form), -value)) not in self._holes:
            self._holes[hole] = why
            self._trail.append(None)
            self._check_hole(form)

    def avoid(self, form: Form, value: Rational, below: bool, why: int) -> None:
        self._bound(form if below else _negated(form), (value if below else -value, False, why))

    def _bound(self, form: Form, bound: _Bound) -> None:
        self._trail.append((form, self._rows.get(form)))
        self._tighten(self._rows, form, bound)
        if self._holes:
            self._check_hole(form)

    def _tighten(self, rows: _Rows, form: Form, bound: _Bound) -> None:
        value, closed, why = bound
        if (not closed or type(value) is not int) and all(var.sort in self._integers for var, _ in form):
            value, closed, why = bound = math.floor(value) if closed else math.ceil(value) - 1, True, why
        if (known := rows.get(form)) is None or bound < known:
            rows[form] = bound
            opposite = rows.get(_negated(form))
            if opposite is not None and (value + opposite[0], closed and opposite[1]) < (0, True):
                raise Conflict(why | opposite[2])

    def _check_hole(self, form: Form) -> None:
        form, opposite = (form, _negated(form)) if form[0][1] > 0 else (_negated(form), form)
        upper, lower = self._rows.get(form), self._rows.get(opposite)
        if upper and lower and upper[0] == -lower[0] and (why := self._holes.get((form, upper[0]))) is not None:
            raise Conflict(why | upper[2] | lower[2])

    def hole_at(self, values: Mapping[Term, Rational]) -> tuple[Form, Rational, int] | None:
        """Return a form that has a value which it must not have, with that value and the choices behind it."""
        self.spend(len(self._holes))
        for (form, value), why in self._holes.items():
            if sum([values.get(var, 0) * weight for var, weight in form]) == value:
                return form, value, why
        return None

    def solve(self) -> dict[Term, Rational]:
        """Return small values that are within the bounds. They miss the holes in single variables, if they can."""
        rows = dict(self._rows)
        uses: dict[Term, list[Form]] = {form[0][0]: [] for form, _ in self._holes}
        for form in rows:
            for var, _ in form:
                uses.setdefault(var, []).append(form)
        self.spend(len(rows))
        order = sorted(uses, key=lambda var: len(uses[var]))
        eliminated = [(var, self._eliminate(var, rows, uses)) for var in order]
        values: dict[Term, Rational] = {}
        for var, bounds in reversed(eliminated):
            values[var] = self._pick(var, bounds, values)
        return values

    def _eliminate(self, var: Term, rows: _Rows, uses: dict[Term, list[Form]]) -> list[tuple[int, Form, _Bound]]:
        """Replace the rows that have a variable by what they say of the others. Return them, with its coefficients."""
        taken = [(dict(form)[var], form, rows.pop(form)) for form in uses[var] if form in rows]
        if all(len(row[1]) == 1 for row in taken):
            return taken
        uppers, lowers = [row for row in taken if row[0] > 0], [row for row in taken if row[0] < 0]
        self.spend(3 * len(uppers) * len(lowers))
        for (up, upper, high), (down, lower, low) in itertools.product(uppers, lowers):
            weights: dict[Term, Rational] = {other: -down * weight for other, weight in upper}
            for other, weight in lower:
                weights[other] = weights.get(other, 0) + up * weight
            form, value = normal(weights, up * low[0] - down * high[0])
            closed, why = high[1] and low[1], high[2] | low[2]
            if form:
                for other, _ in () if form in rows else form:
                    uses[other].append(form)
                self._tighten(rows, form, (value, closed, why))
            elif (value, closed) < (0, True):
                raise Conflict(why)
        return taken

    def _pick(self, var: Term, rows: list[tuple[int, Form, _Bound]], values: dict[Term, Rational]) -> Rational:
        """Return a value near 0 for a variable, given those of the others in its rows."""
        highs: list[tuple[Rational, bool]] = []
        lows: list[tuple[Rational, bool]] = []
        for own, form, (value, closed, _) in rows:
            rest = sum([values[other] * weight for other, weight in form if other is not var])
            (highs if own > 0 else lows).append((_divided(value - rest, abs(own)), closed))
        high, low = min(highs, default=None), min(lows, default=None)  # `low` bounds the variable's negative.
        top = math.inf if high is None else math.floor(high[0]) if high[1] else math.ceil(high[0]) - 1
        bottom = -math.inf if low is None else -math.floor(low[0]) if low[1] else 1 - math.ceil(low[0])
        if bottom > top:
            if var.sort in self._integers or high is None or low is None:
                raise TooHard
            return Fraction(high[0] - low[0], 2)
        nearest = int(max(bottom, min(top, 0)))
        step, alone = 1 if nearest < top else -1, ((var, 1),)
        while (alone, nearest) in self._holes and bottom <= nearest + step <= top:
            nearest += step
        return nearest

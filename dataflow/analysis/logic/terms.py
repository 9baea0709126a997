"""Terms of linear arithmetic, simplified as they are built.

Equal terms are one object, so `is` compares them. Most questions about an ordinary loop fold to a
constant here, and never reach the solver.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Sequence
from enum import IntEnum
from fractions import Fraction
from operator import attrgetter
from typing import Any

from dataflow.analysis import limits

Rational = int | Fraction

_serials = itertools.count()
_serial = attrgetter("serial")


class Sort(IntEnum):
    """What a term's values are. The numeric sorts are ordered: a sum has the greatest of its parts'."""

    BOOL = -1
    INT = 0
    PRESUMED = 1  # Taken for an integer; a proof that needs it to be one says so.
    DYADIC = 2  # A multiple of 1/1024, which floats add without rounding.
    REAL = 3


class Term:
    """`op` is one of: const, var, sum, ite, floor, le (`arg <= 0`), eq (`arg == 0`), not, and.

    A constant's `data` is its value, and a sum's is its offset and then a coefficient for each argument.
    """

    __slots__ = ("args", "data", "op", "serial", "sort", "users")

    def __init__(self, op: str, sort: Sort, args: tuple[Term, ...] = (), data: Any = None) -> None:
        self.op = op
        self.sort = sort
        self.args = args
        self.data = data
        self.serial = next(_serials)
        self.users: dict[Any, Term] = {}

    def __repr__(self) -> str:
        if not self.args:
            return str(self.data) if self.op == "const" else f"{self.data}#{self.serial}"
        return f"({self.op} {' '.join(map(repr, self.args))}{f' {self.data}' if self.data else ''})"


TRUE = Term("const", Sort.BOOL, data=True)
FALSE = Term("const", Sort.BOOL, data=False)
_constants: dict[Rational, Term] = {}


def _make(op: str, sort: Sort, args: tuple[Term, ...], data: Any = None) -> Term:
    # The table hangs off an argument, so that terms are freed with their variables.
    table, key = args[0].users, (op, args, data)
    return table.get(key) or table.setdefault(key, Term(op, sort, args, data))


def _plain(value: Rational) -> Rational:
    return value if type(value) is int or value.denominator != 1 else int(value)


def _sort_of(value: Rational) -> Sort:
    return Sort.INT if value.denominator == 1 else Sort.DYADIC if 1024 % value.denominator == 0 else Sort.REAL


def number(value: Rational) -> Term:
    return _constants.get(value) or _constants.setdefault(value, Term("const", _sort_of(value), data=_plain(value)))


ZERO, ONE = number(0), number(1)


def boolean(value: object) -> Term:
    return TRUE if value else FALSE


def linear(term: Term) -> tuple[Rational, Sequence[tuple[Term, Rational]]]:
    """Return a number as its offset, and its other parts with their coefficients."""
    if term.op == "const":
        return term.data, ()
    if term.op == "sum":
        return term.data[0], list(zip(term.args, term.data[1:], strict=True))
    return 0, ((term, 1),)


def total(parts: Iterable[tuple[Term, Rational]], offset: Rational = 0) -> Term:
    """Return the sum of terms, each times its coefficient."""
    weights: dict[Term, Rational] = {}
    for term, factor in parts:
        if term.op == "const":
            offset += term.data * factor
        elif term.op == "sum":
            offset += term.data[0] * factor
            for place, part in enumerate(term.args, 1):
                weights[part] = weights.get(part, 0) + term.data[place] * factor
        else:
            weights[term] = weights.get(term, 0) + factor
    args = [part for part in weights if weights[part]]
    if not args:
        return number(offset)
    args.sort(key=_serial)
    sort, data = _sort_of(offset), [_plain(offset)]
    for part in args:
        data.append(_plain(weights[part]))
        sort = max(sort, part.sort) if type(data[-1]) is int else Sort.REAL
    return args[0] if data == [0, 1] else _make("sum", sort, tuple(args), tuple(data))


def add(left: Term, right: Term) -> Term:
    return total(((left, 1), (right, 1)))


def sub(left: Term, right: Term) -> Term:
    return left if right is ZERO else total(((left, 1), (right, -1)))


def scale(term: Term, factor: Rational) -> Term:
    return total(((term, factor),))


def floor(term: Term) -> Term:
    if term.op == "const":
        return number(math.floor(term.data))
    return term if term.sort is Sort.INT else _make("floor", Sort.INT, (term,))


def modulo(term: Term, divisor: int) -> Term:
    return sub(term, scale(floor(scale(term, Fraction(1, divisor))), divisor))


def ite(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.op == "const" or then is otherwise:
        return then if condition is not FALSE else otherwise
    if condition.op == "not":
        condition, then, otherwise = condition.args[0], otherwise, then
    if then.sort is Sort.BOOL:
        return or_(and_(condition, then), and_(not_(condition), otherwise))
    if then.op == "ite" and then.args[0] is condition:
        return ite(condition, then.args[1], otherwise)
    if otherwise.op == "ite" and otherwise.args[0] is condition:
        return ite(condition, then, otherwise.args[2])
    return _make("ite", max(then.sort, otherwise.sort), (condition, then, otherwise))


def le(left: Term, right: Term) -> Term:
    return _compare("le", sub(left, right))


def lt(left: Term, right: Term) -> Term:
    return not_(le(right, left))


def eq(left: Term, right: Term) -> Term:
    if left.sort is Sort.BOOL:
        return TRUE if left is right else ite(left, right, not_(right))
    return _compare("eq", sub(left, right))


def _compare(op: str, difference: Term) -> Term:
    if difference.op == "const":
        return boolean(difference.data <= 0 if op == "le" else difference.data == 0)
    if op not in difference.users:
        difference.users[op] = _normal_comparison(op, difference)
    return difference.users[op]


def _normal_comparison(op: str, difference: Term) -> Term:
    offset, parts = linear(difference)
    (first, weight), *rest = parts
    if not rest and first.op == "ite" and "const" in (first.args[1].op, first.args[2].op):
        then, otherwise = (_compare(op, total(((arm, weight),), offset)) for arm in first.args[1:])
        return ite(first.args[0], then, otherwise)
    if weight < 0 and op == "eq":
        difference = scale(difference, -1)
    elif weight < 0 and difference.sort is Sort.INT:
        return not_(_make(op, Sort.BOOL, (sub(ONE, difference),)))
    return _make(op, Sort.BOOL, (difference,))


def not_(term: Term) -> Term:
    if term.op == "const":
        return FALSE if term.data else TRUE
    if term.op == "not":
        return term.args[0]
    return term.users.get("not") or term.users.setdefault("not", Term("not", Sort.BOOL, (term,)))


def conjuncts(term: Term) -> tuple[Term, ...]:
    return term.args if term.op == "and" else () if term is TRUE else (term,)


def and_(*terms: Term) -> Term:
    """Return the conjunction, with each clause cut down by the literals beside it (unit propagation)."""
    held: set[Term] = set()
    for term in terms:
        if term.op == "and":
            held.update(term.args)
        elif term is FALSE:
            return FALSE
        elif term is not TRUE:
            held.add(term)
    if terms and terms[0].op == "and" and len(held) == len(terms[0].args):
        return terms[0]
    changed = len(held) > 1
    while changed:
        changed = False
        denied = {part.args[0] for part in held if part.op == "not"}
        if not denied.isdisjoint(held):
            return FALSE
        clauses = [part for part in denied if part.op == "and"]
        if not clauses:
            break
        opposed = {part.users.get("not") for part in held}
        clauses.sort(key=_serial)
        for clause in clauses:
            if not denied.isdisjoint(clause.args) or not opposed.isdisjoint(clause.args):
                held.remove(not_(clause))
                denied.remove(clause)
            elif not held.isdisjoint(clause.args):
                rest = not_(and_(*[part for part in clause.args if part not in held]))
                if rest is FALSE:
                    return FALSE
                held.remove(not_(clause))
                held.update(conjuncts(rest))
                changed = True
                break
    if len(held) < 2:
        return held.pop() if held else TRUE
    return _make("and", Sort.BOOL, tuple(sorted(held, key=_serial)))


def both(left: Term, right: Term) -> Term:
    """Return a conjunction that is opaque to `and_`, so that adding to a long one costs nothing."""
    if "const" in (left.op, right.op):
        return and_(left, right)
    return _make("ite", Sort.BOOL, (left, right, FALSE))


def or_(*terms: Term) -> Term:
    if FALSE in terms:
        terms = tuple([term for term in terms if term is not FALSE])
    if len(terms) < 2:
        return terms[0] if terms else FALSE
    common = set(conjuncts(terms[0])).intersection(*map(conjuncts, terms[1:]))
    if common:
        terms = tuple(and_(*(part for part in conjuncts(term) if part not in common)) for term in terms)
        return and_(*common, or_(*terms))
    return not_(and_(*map(not_, terms)))


def implies(premise: Term, conclusion: Term) -> Term:
    return not_(and_(premise, not_(conclusion)))


def plainly_implies(premise: Term, conclusion: Term) -> bool:
    """Whether each part of a conclusion is a part of the premise, or a looser bound on the same sum."""
    held = set(conjuncts(premise))
    missing = [part for part in conjuncts(conclusion) if part not in held]
    bounds = [bound for part in held if (bound := _as_bound(part))] if missing else []
    return all((goal := _as_bound(part)) and any(_is_looser(goal, bound) for bound in bounds) for part in missing)


def _is_looser(goal: tuple[Term, bool], bound: tuple[Term, bool]) -> bool:
    gap = sub(goal[0], bound[0])
    return gap.op == "const" and (gap.data > 0 or (gap.data == 0 and bound[1] >= goal[1]))


def _as_bound(literal: Term) -> tuple[Term, bool] | None:
    """Return the number that a literal says is at least 0, and whether it says above 0."""
    if literal.op == "le":
        return scale(literal.args[0], -1), False
    if literal.op == "not" and literal.args[0].op == "le":
        room = literal.args[0].args[0]
        return (sub(room, ONE), False) if room.sort is Sort.INT else (room, True)
    return None


def subterms(roots: Iterable[Term], skip: Container[Term] = ()) -> list[Term]:
    """Return each distinct term under the roots, after its arguments. Those in `skip` are not entered."""
    found: list[Term] = []
    seen: set[Term] = set()
    path: list[Term] = []
    stack: list[Term | None] = [*roots]  # None closes the last term of the path.
    stack.reverse()
    while stack:
        term = stack.pop()
        if term is None:
            found.append(path.pop())
        elif term not in seen and term not in skip:
            seen.add(term)
            if term.args:
                path.append(term)
                stack.append(None)
                stack += term.args
            else:
                found.append(term)
    return found


def substitute(root: Term, known: dict[Term, Term], replace: Callable[[Any], Term] | None = None) -> Term:
    """Return a term with its variables replaced: as `known` says, or else by `replace`. `known` grows."""
    stack: list[Term | None] = [root]  # None says that the arguments of the term below it are done.
    while stack:
        if (term := stack.pop()) is not None:
            if term in known:
                continue
            if term.args:
                stack += (term, None, *term.args)
            else:
                known[term] = replace(term) if replace and term.op == "var" else term
            continue
        term = stack.pop()
        assert term is not None
        if term in known:  # `replace` has come to it meanwhile.
            continue
        args = tuple(map(known.__getitem__, term.args))
        if args == term.args:
            known[term] = term
        elif term.op == "sum":
            known[term] = total(zip(args, term.data[1:], strict=True), term.data[0])
        elif term.op in ("le", "eq"):
            known[term] = _compare(term.op, args[0])
        else:
            known[term] = _BUILDERS[term.op](*args)
    return known[root]


def cases(term: Term, limit: int = limits.STEP_CASES) -> list[Term]:
    """Return up to `limit` of the values that a number may have, with each `ite` in it decided."""
    found: dict[Term, None] = {}
    stack, seen = [term], {term}
    while stack and len(found) < limit and len(seen) < limits.TERMS_PER_CASE * limit:
        current = stack.pop()
        choice = next((part for part, _ in linear(current)[1] if part.op == "ite"), None)
        if choice is None:
            found[current] = None
            continue
        weight = dict(linear(current)[1])[choice]
        for arm in choice.args[1:]:
            decided = total(((current, 1), (choice, -weight), (arm, weight)))
            if decided not in seen:
                seen.add(decided)
                stack.append(decided)
    return list(found)


_BUILDERS: dict[str, Callable[..., Term]] = {"ite": ite, "floor": floor, "not": not_, "and": and_}

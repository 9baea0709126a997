"""Ask z3 about terms, within a limit that counts work and not time, so that answers repeat."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    Rational,
    Sort,
    Term,
    and_,
    boolean,
    le,
    not_,
    number,
    plainly_implies,
    subterms,
)

# In z3's own units (`rlimit`).
QUERY_WORK = 200_000
LOOP_WORK = 1_500_000
# What making a term is charged on top of z3's count, and how many terms' worth a query is.
_TERM = 60
_QUERY = 20

_TOKEN = re.compile(r"[()]|[^\s()]+")


class OutOfWork(Exception):
    """The analysis of one loop has used up its share."""


class _Engine(threading.local):
    """Starting z3 costs more than most proofs, so the solvers of one graph take turns at one instance."""

    context: Any = None
    owner: object = None


_engine = _Engine()


def start_afresh() -> None:
    """Drop this thread's z3, so that no answer depends on what was asked of it before."""
    _engine.context = _engine.owner = None


class Solver:
    """One loop's conversation with z3, which starts only when a question does not fold by itself.

    Terms go over as SMT-LIB text: building them through z3's Python objects costs more than solving.
    """

    def __init__(self, *, presume_integers: bool = True) -> None:
        self._integers = (Sort.INT, Sort.PRESUMED) if presume_integers else (Sort.INT,)
        self._token = object()
        self._counted = 0
        self._names: dict[Term, str] = {}
        self._terms = 0
        self._work = 0

    def charge(self, terms: int) -> None:
        """Count the making of some terms against the limit."""
        self._terms += terms
        if self.work > LOOP_WORK:
            raise OutOfWork

    @property
    def work(self) -> int:
        return self._work + self._terms * _TERM

    def satisfiable(self, *terms: Term) -> bool:
        formula = and_(*terms)
        return formula is TRUE or self.model([formula], ()) is not None

    def valid(self, premise: Term, conclusion: Term) -> bool:
        """Whether `premise` implies `conclusion`."""
        return plainly_implies(premise, conclusion) or not self.satisfiable(premise, not_(conclusion))

    def model(self, terms: Iterable[Term], wanted: Sequence[Term]) -> dict[Term, Term] | None:
        """Return values for `wanted` under which all `terms` hold, or None if there are none."""
        formula = and_(*terms)
        if formula is FALSE:
            return None
        self.charge(_QUERY)
        if _engine.owner is not self._token:
            self._take_over()
        known = len(self._names)
        script = self._define([formula, *wanted])
        self._terms += len(self._names) - known
        reply = self._send(f"{script}(push)(assert {self._names[formula]})(check-sat)(get-info :rlimit)").split()
        counted, self._counted = self._counted, int(reply[-1].rstrip(")"))
        self._work += self._counted - counted
        values = None
        if reply[0] == "sat":
            listed = " ".join(self._names[term] for term in wanted)
            pairs = _parse(self._send(f"(get-value ({listed}))")) if wanted else []
            values = {term: _constant(pair[1]) for term, pair in zip(wanted, pairs, strict=True)}
        self._send("(pop)")
        if reply[0] not in ("sat", "unsat"):
            raise OutOfWork
        return values

    def maximum(self, premise: Term, term: Term, ceiling: int = 2**31) -> int | None:
        """Return the least integer, from 0 up, that `term` never exceeds; None if it may pass `ceiling`."""
        if not self.valid(premise, le(term, number(ceiling))):
            return None
        low, high = -1, 1
        while not self.valid(premise, le(term, number(high))):
            low, high = high, high * 8
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.valid(premise, le(term, number(middle))) else (middle, high)
        return high

    def _take_over(self) -> None:
        """Clear z3 of what another solver has told it."""
        import z3

        _engine.context, _engine.owner = _engine.context or z3.Context(), self._token
        self._names.clear()
        options = f"(set-option :rlimit {QUERY_WORK})(set-option :smt.relevancy 0)"
        self._counted = int(self._send(f"(reset){options}(push)(pop)(get-info :rlimit)").split()[-1].rstrip(")"))

    def _send(self, script: str) -> str:
        import z3

        try:
            return str(z3.Z3_eval_smtlib2_string(_engine.context.ref(), script))
        except z3.Z3Exception as error:
            _engine.context = _engine.owner = None
            if "resource" in str(error) or "canceled" in str(error):
                raise OutOfWork from None
            raise

    def _define(self, roots: list[Term]) -> str:
        lines = []
        for term in subterms(roots, self._names):
            if term.op == "const":
                self._names[term] = str(term.data).lower() if term.sort is Sort.BOOL else _literal(term.data)
                continue
            name = f"t{len(self._names)}"
            sort = "Bool" if term.sort is Sort.BOOL else "Int" if term.sort in self._integers else "Real"
            if term.op == "var":
                lines.append(f"(declare-const {name} {sort})")
            else:
                lines.append(f"(define-fun {name} () {sort} {self._expression(term)})")
            self._names[term] = name
        return "".join(lines)

    def _expression(self, term: Term) -> str:
        args = [self._names[arg] for arg in term.args]
        if term.op in ("le", "eq"):
            return f"({'<=' if term.op == 'le' else '='} {args[0]} 0)"
        if term.op == "floor":
            return self._floor(term.args[0])
        if term.sort is not Sort.BOOL and term.sort not in self._integers:
            whole = [arg.sort in self._integers for arg in term.args]
            args = [f"(to_real {name})" if convert else name for name, convert in zip(args, whole, strict=True)]
        return _sum(args, term.data) if term.op == "sum" else f"({term.op} {' '.join(args)})"

    def _floor(self, term: Term) -> str:
        if term.op == "sum" and all(arg.sort in self._integers for arg in term.args):
            divisor = math.lcm(*(weight.denominator for weight in term.data))
            scaled = _sum([self._names[arg] for arg in term.args], [weight * divisor for weight in term.data])
            return f"(div {scaled} {divisor})"
        return self._names[term] if term.sort in self._integers else f"(to_int {self._names[term]})"


def _sum(names: list[str], weights: Sequence[Rational]) -> str:
    parts = (f"(* {_literal(weight)} {name})" for name, weight in zip(names, weights[1:], strict=True))
    return f"(+ {_literal(weights[0])} {' '.join(parts)})"


def _literal(value: Rational) -> str:
    if value < 0:
        return f"(- {_literal(-value)})"
    return str(value.numerator) if value.denominator == 1 else f"(/ {value.numerator}.0 {value.denominator}.0)"


def _parse(text: str) -> list[Any]:
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    parsed: list[Any] = stack[0][0]
    return parsed


def _constant(value: Any) -> Term:
    return boolean(value == "true") if value in ("true", "false") else number(_rational(value))


def _rational(value: Any) -> Fraction:
    if isinstance(value, str):
        return Fraction(value)
    return -_rational(value[1]) if value[0] == "-" else _rational(value[1]) / _rational(value[2])

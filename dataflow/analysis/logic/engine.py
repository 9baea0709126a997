"""Terms, put to z3.

This goes through z3's C functions, as its Python objects cost more than most solving. It sets no global option, so
a program's own use of z3 is not disturbed.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import z3

from dataflow.analysis import limits
from dataflow.analysis.logic.terms import FALSE, TRUE, Rational, Sort, Term, number, subterms


class Undecided(Exception):
    """A question took more than `limits.QUERY_WORK`."""


class Engine:
    """One instance of z3, which keeps each term that it was told. `work` and `terms` only grow."""

    def __init__(self, integers: tuple[Sort, ...]) -> None:
        self.work = 0
        self._integers = integers
        self._asts: dict[Term, Any] = {}
        self._numerals: dict[tuple[Rational, bool], Any] = {}
        self._models: deque[Any] = deque()
        config = z3.Z3_mk_config()
        self._c = c = z3.Z3_mk_context(config)  # This kind of context owns its terms: they need no counting.
        z3.Z3_del_config(config)
        self._handler = z3.Z3_set_error_handler(c, lambda context, code: None)  # The default ends the process.
        self._bool, self._int, self._real = z3.Z3_mk_bool_sort(c), z3.Z3_mk_int_sort(c), z3.Z3_mk_real_sort(c)
        self._solver = z3.Z3_mk_simple_solver(c)
        z3.Z3_solver_inc_ref(c, self._solver)
        options = z3.Z3_mk_params(c)
        z3.Z3_params_inc_ref(c, options)
        for name, value in (("rlimit", limits.QUERY_WORK), ("arith.solver", 2)):
            z3.Z3_params_set_uint(c, options, z3.Z3_mk_string_symbol(c, name), value)
        z3.Z3_solver_set_params(c, self._solver, options)
        z3.Z3_params_dec_ref(c, options)

    def close(self) -> None:
        for model in self._models:
            z3.Z3_model_dec_ref(self._c, model)
        z3.Z3_solver_dec_ref(self._c, self._solver)
        z3.Z3_del_context(self._c)

    @property
    def terms(self) -> int:
        return len(self._asts)

    def model(self, formula: Term, wanted: Sequence[Term]) -> dict[Term, Term] | None:
        """Return values for `wanted` under which a formula holds, or None if there are none."""
        for term in subterms([formula, *wanted], self._asts):
            self._asts[term] = self._translate(term)
        model = next((model for model in self._models if self._value(model, formula) is TRUE), None)
        model = model or self._search(formula)
        return None if model is None else {term: self._value(model, term) for term in wanted}

    def _search(self, formula: Term) -> Any:
        c, solver = self._c, self._solver
        z3.Z3_solver_push(c, solver)
        try:
            z3.Z3_solver_assert(c, solver, self._asts[formula])
            answer = z3.Z3_solver_check(c, solver)
            if answer == z3.Z3_L_TRUE:
                self._models.appendleft(z3.Z3_solver_get_model(c, solver))
                z3.Z3_model_inc_ref(c, self._models[0])
        except z3.Z3Exception as error:
            if "resource" not in str(error) and "canceled" not in str(error):
                raise
            answer = z3.Z3_L_UNDEF
        finally:
            z3.Z3_solver_pop(c, solver, 1)
        self.work = self._count()
        if len(self._models) > limits.MODELS_KEPT:
            z3.Z3_model_dec_ref(c, self._models.pop())
        if answer == z3.Z3_L_UNDEF:
            raise Undecided
        return self._models[0] if answer == z3.Z3_L_TRUE else None

    def _count(self) -> int:
        c = self._c
        figures = z3.Z3_solver_get_statistics(c, self._solver)
        z3.Z3_stats_inc_ref(c, figures)
        places = reversed(range(z3.Z3_stats_size(c, figures)))
        place = next(i for i in places if z3.Z3_stats_get_key(c, figures, i) == "rlimit count")
        count: int = z3.Z3_stats_get_uint_value(c, figures, place)
        z3.Z3_stats_dec_ref(c, figures)
        return count

    def _value(self, model: Any, term: Term) -> Term:
        if term.op == "const":
            return term
        result = (z3.Ast * 1)()
        if not z3.Z3_model_eval(self._c, model, self._asts[term], True, result):
            raise Undecided
        if term.sort is Sort.BOOL:
            return TRUE if z3.Z3_get_bool_value(self._c, result[0]) == z3.Z3_L_TRUE else FALSE
        text = z3.Z3_get_numeral_string(self._c, result[0])
        return number(Fraction(text) if "/" in text else int(text))

    def _translate(self, term: Term) -> Any:
        c, op, args = self._c, term.op, [self._asts[arg] for arg in term.args]
        whole = term.sort in self._integers
        if op == "not":
            return z3.Z3_mk_not(c, args[0])
        if op == "and":
            return z3.Z3_mk_and(c, len(args), (z3.Ast * len(args))(*args))
        if op in ("le", "eq"):
            zero = self._numeral(0, term.args[0].sort in self._integers)
            return (z3.Z3_mk_le if op == "le" else z3.Z3_mk_eq)(c, args[0], zero)
        if op == "var":
            sort = self._bool if term.sort is Sort.BOOL else self._int if whole else self._real
            return z3.Z3_mk_const(c, z3.Z3_mk_int_symbol(c, len(self._asts)), sort)
        if op == "const" and term.sort is Sort.BOOL:
            return z3.Z3_mk_true(c) if term.data else z3.Z3_mk_false(c)
        if op == "const":
            return self._numeral(term.data, whole)
        if op == "floor":
            return self._floor(term.args[0])
        if term.sort is not Sort.BOOL and not whole:
            pairs = zip(term.args, args, strict=True)
            args = [z3.Z3_mk_int2real(c, ast) if arg.sort in self._integers else ast for arg, ast in pairs]
        return self._sum(args, term.data, whole) if op == "sum" else z3.Z3_mk_ite(c, *args)

    def _floor(self, term: Term) -> Any:
        if term.op == "sum" and all(arg.sort in self._integers for arg in term.args):
            divisor = math.lcm(*(weight.denominator for weight in term.data))
            scaled = self._sum([self._asts[arg] for arg in term.args], [w * divisor for w in term.data], True)
            return z3.Z3_mk_div(self._c, scaled, self._numeral(divisor, True))
        return self._asts[term] if term.sort in self._integers else z3.Z3_mk_real2int(self._c, self._asts[term])

    def _sum(self, args: list[Any], weights: Sequence[Rational], whole: bool) -> Any:
        parts = [self._numeral(weights[0], whole)]
        for arg, weight in zip(args, weights[1:], strict=True):
            factors = (z3.Ast * 2)(self._numeral(weight, whole), arg)
            parts.append(arg if weight == 1 else z3.Z3_mk_mul(self._c, 2, factors))
        return z3.Z3_mk_add(self._c, len(parts), (z3.Ast * len(parts))(*parts))

    def _numeral(self, value: Rational, whole: bool) -> Any:
        if (value, whole) not in self._numerals:
            self._numerals[value, whole] = z3.Z3_mk_numeral(self._c, str(value), self._int if whole else self._real)
        return self._numerals[value, whole]

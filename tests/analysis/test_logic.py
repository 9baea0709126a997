import os
import random
from collections import Counter
from contextlib import closing, suppress
from fractions import Fraction

import pytest

from dataflow.analysis import limits
from dataflow.analysis.logic import solver, terms
from dataflow.analysis.logic.engine import Engine, Undecided
from dataflow.analysis.logic.inequalities import TooHard
from dataflow.analysis.logic.relation import Role, Var
from dataflow.analysis.logic.search import Search
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, and_, ite, le, lt, not_, number, or_, substitute

FLAGS = [Var(name, Sort.BOOL, Role.GIVEN) for name in "pqr"]
FORMULAS = int(os.environ.get("DATAFLOW_FORMULAS", "120"))
NUMBERS = [Var(name, Sort.INT, Role.GIVEN) for name in "ab"]


def random_number(rng, depth):
    """Return a term, and a function that works it out in plain Python."""
    kind = rng.randrange(5 if depth else 2)
    if kind == 0:
        value = rng.randint(-3, 3)
        return number(value), lambda values: value
    if kind == 1:
        var = rng.choice(NUMBERS)
        return var, lambda values: values[var]
    (left, f), (right, g) = random_number(rng, depth - 1), random_number(rng, depth - 1)
    if kind == 2:
        return terms.sub(left, right), lambda values: f(values) - g(values)
    if kind == 3:
        return terms.modulo(left, -3), lambda values: f(values) % -3
    test, h = random_test(rng, depth - 1)
    return ite(test, left, right), lambda values: f(values) if h(values) else g(values)


def random_test(rng, depth):
    kind = rng.randrange(6 if depth else 3)
    if kind == 0:
        var = rng.choice(FLAGS)
        return var, lambda values: values[var]
    if kind < 3:
        (left, f), (right, g) = (random_number(rng, max(0, depth - 1)) for _ in range(2))
        build, compare = (lt, int.__lt__) if kind == 1 else (terms.eq, int.__eq__)
        return build(left, right), lambda values: compare(f(values), g(values))
    (left, f), (right, g) = random_test(rng, depth - 1), random_test(rng, depth - 1)
    if kind == 3:
        return and_(left, not_(right)), lambda values: f(values) and not g(values)
    if kind == 4:
        return and_(left, right), lambda values: f(values) and g(values)
    return or_(left, right), lambda values: f(values) or g(values)


def test_simplifying_and_solving_keep_the_meaning():
    rng = random.Random(0)
    for count in range(400):
        term, meaning = random_test(rng, 4)
        values = {var: rng.random() < 0.5 for var in FLAGS} | {var: rng.randint(-4, 4) for var in NUMBERS}
        constants = {var: terms.boolean(v) if var.sort is Sort.BOOL else number(v) for var, v in values.items()}
        assert substitute(term, dict(constants)) is (TRUE if meaning(values) else FALSE)
        if count % 10 == 0:
            fixed = [terms.eq(var, value) for var, value in constants.items()]
            assert solver.Solver().satisfiable(term, *fixed) == bool(meaning(values))


def random_formula(rng, numbers, size):
    """Return a conjunction of tests that share their parts, with coefficients that whole numbers do not divide."""
    numbers, tests = [*numbers, number(0), number(2)], [*FLAGS]
    for _ in range(size):
        weights = (1, 1, -1, -1, 2, -3, Fraction(1, 2))
        parts = [(rng.choice(numbers), rng.choice(weights)) for _ in range(rng.randint(1, 2))]
        left, right = terms.total(parts, rng.randint(-2, 2)), rng.choice(numbers)
        tests.append(rng.choice([le, lt, terms.eq])(left, right))
        first, second = (rng.choice([test, not_(test)]) for test in rng.sample(tests, 2))
        tests.append(rng.choice([and_, or_, or_, terms.both])(first, second))
        numbers += [ite(rng.choice(tests), left, right)] * rng.randrange(2)
    return and_(*(rng.choice([test, not_(test)]) for test in rng.sample(tests, size // 2)))


@pytest.mark.parametrize("integers", [(Sort.INT,), (Sort.INT, Sort.PRESUMED)])
def test_the_search_agrees_with_z3(integers):
    rng, answers = random.Random(0), Counter()
    numbers = [*NUMBERS, Var("c", Sort.PRESUMED, Role.GIVEN), Var("d", Sort.REAL, Role.GIVEN)]
    for _ in range(FORMULAS):
        formula = random_formula(rng, rng.sample(numbers, rng.randint(1, 4)), rng.randint(4, 16))
        with suppress(TooHard, Undecided), closing(Engine(integers)) as engine:
            model = Search(integers, 5_000).model(formula, [*FLAGS, *numbers])
            if model is None:
                assert engine.model(formula, ()) is None
            else:
                assert all(model[var].sort is Sort.INT for var in numbers if var.sort in integers)
                assert substitute(formula, model) is TRUE
            answers[model is None] += 1
    assert min(answers[True], answers[False]) > FORMULAS / 5


def test_a_bound_implies_only_looser_ones():
    a = NUMBERS[0]
    assert terms.plainly_implies(lt(a, number(5)), le(a, number(4)))
    assert not terms.plainly_implies(lt(a, number(5)), le(a, number(3)))


def test_the_limit_counts_work(monkeypatch):
    monkeypatch.setattr(limits, "SOLVER_WORK", 10_000)
    one = solver.Solver()
    with pytest.raises(solver.OutOfWork):
        for limit in range(100):
            one.satisfiable(le(NUMBERS[0], number(limit)))


def test_solving_leaves_a_programs_own_z3_alone(monkeypatch):
    import z3

    monkeypatch.setattr(limits, "SEARCH_STEPS", 0)
    with solver.solving():
        assert solver.Solver().satisfiable(le(NUMBERS[0], NUMBERS[1]))
    assert (z3.get_param("rlimit"), z3.get_param("smt.relevancy")) == ("0", "2")

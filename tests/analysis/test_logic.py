import random

import pytest

from dataflow.analysis.logic import solver, terms
from dataflow.analysis.logic.relation import Role, Var
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, and_, ite, le, lt, not_, number, or_, substitute

FLAGS = [Var(name, Sort.BOOL, Role.GIVEN) for name in "pqr"]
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


def test_a_bound_implies_only_looser_ones():
    a = NUMBERS[0]
    assert terms.plainly_implies(lt(a, number(5)), le(a, number(4)))
    assert not terms.plainly_implies(lt(a, number(5)), le(a, number(3)))


def test_the_limit_counts_work(monkeypatch):
    monkeypatch.setattr(solver, "LOOP_WORK", 10_000)
    one = solver.Solver()
    with pytest.raises(solver.OutOfWork):
        for limit in range(100):
            one.satisfiable(le(NUMBERS[0], number(limit)))


def test_solving_leaves_a_programs_own_z3_alone():
    import z3

    with solver.solving():
        assert solver.Solver().satisfiable(le(NUMBERS[0], NUMBERS[1]))
    assert (z3.get_param("rlimit"), z3.get_param("smt.relevancy")) == ("0", "2")

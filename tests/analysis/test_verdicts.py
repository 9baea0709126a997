"""Each case's header gives its verdict, then perhaps its bound, then perhaps `assuming` and words of an assumption.

`unproved` marks a trap: a loop that need not end, for which `unknown` and a refutation are equally right. A case that
is headed `unknown` may well end, so a refutation would be wrong there.
"""

from pathlib import Path

import pytest

from tests.analysis.checking import first_loop, read_cases

ALLOWED = {"unproved": ("unbounded", "infinite", "unknown")}
FILES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
CASES = [pytest.param(*case[1:], id=f"{path.stem}: {case[0]}") for path in FILES for case in read_cases(path)]


@pytest.mark.parametrize(("expected", "source"), CASES)
def test_verdict(expected, source):
    claim, _, assumption = expected.partition(" assuming ")
    verdict, _, bound = claim.partition(" ")
    loop = first_loop(source)
    assert loop.verdict in ALLOWED.get(verdict, (verdict,)), loop.reason
    assert not bound or str(loop.bound) == bound
    assert not assumption or any(assumption in text for text in loop.assumes), loop.assumes
    assert bool(loop.witness) == (loop.verdict in ("unbounded", "infinite"))
    assert loop.reason


def test_a_helper_in_another_file_is_read():
    budget = """
        LIMIT = 4
        def spend(state):
            state["used"] += 1
        def left(state):
            return state["used"] < LIMIT
    """
    app = """
        import budget
        from budget import spend as charge
        def run():
            state = {"used": 0}
            while budget.left(state):
                charge(state)
    """
    loop = first_loop(app, budget=budget)
    assert (loop.verdict, loop.bound, loop.assumes) == ("bounded", 4, [])


def test_a_subclass_in_another_file_is_read():
    app = """
        class Agent:
            def run(self):
                while self.n < 3:
                    self.step()
            def step(self):
                self.n += 1
    """
    lazy = """
        from app import Agent as Base
        class Lazy(Base):
            def step(self):
                pass
    """
    assert first_loop(app).verdict == "bounded"
    assert first_loop(app, lazy=lazy).verdict == "unknown"


def test_a_constant_that_another_file_assigns_is_no_constant():
    app = """
        LIMIT = 3
        def run():
            n = 0
            while n < LIMIT:
                n += 1
    """
    assert first_loop(app, setup="import app\napp.LIMIT = 100").bound == "LIMIT"


def test_unknown_names_the_callback_that_stood_in_the_way():
    loop = first_loop("""
        class Agent:
            def reset(self):
                self.limit = self.limit * self.limit
            def run(self):
                log(self.reset)
                n = 0
                while n < self.limit:
                    n += 1
                    ask()
    """)
    assert loop.reason == "`self.limit` may be changed by way of `Agent.reset`, which may be called at any time"


def test_unknown_blames_what_the_count_rests_on_and_not_a_switch_beside_it():
    loop = first_loop("""
        class Agent:
            def stop(self):
                self.stopped = self.stopped * self.stopped
            def run(self, k):
                log(self.stop)
                n = 1
                while n < 9 and not self.stopped:
                    n = n * k
                    ask()
    """)
    assert loop.reason == "`n * k` is not linear, and such arithmetic is not followed"


@pytest.mark.parametrize(
    ("imported", "limit"),
    [("import store", "store.limit"), ("import store as s", "s.limit"), ("import store", "store.Quota.limit")],
)
def test_a_bound_names_another_modules_variable_as_the_loop_does(imported, limit):
    app = f"{imported}\ndef run():\n    n = 0\n    while n < {limit}:\n        n += 1\ndef lift():\n    {limit} += 2\n"
    assert first_loop(app, store="limit = 3\nclass Quota:\n    limit = 3").bound == limit

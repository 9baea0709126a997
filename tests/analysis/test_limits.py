"""A search that stops at its limit may cost a proof, and must not make one."""

import os
import random

import pytest

from dataflow.analysis import limits
from tests.analysis.checking import check_source, first_loop, read_cases
from tests.analysis.test_while_traps import FILES, split

SAMPLE = int(os.environ.get("DATAFLOW_LIMIT_CASES", "10"))
PROOFS = ("bounded", "conditional", "timed")
ENDLESS = [case for path in FILES for case in read_cases(path) if case[1] == "endless"]
TINY = {
    "RESOLUTION_DEPTH": 3,
    "READING_STEPS": 40,
    "UNITS_PER_NAME": 1,
    "FLOW_STEPS": 5,
    "INSTANCE_STEPS": 2,
    "ACCESS_PATH_DEPTH": 1,
    "CALLERS": 1,
    "CALLER_STEPS": 3,
    "REENTRY_CALLERS": 1,
    "STARTERS": 0,
    "COMPUTED_BASES": 0,
    "TRACED_REFLECTIONS": 0,
    "INLINE_DEPTH": 1,
    "INLINE_TARGETS": 1,
    "HORIZON": 1,
    "FIELD_DEPTH": 1,
}
AGENT = """
class Agent:
    limit = 3
    def run(self):
        self.n = 0
        while self.n < self.limit:
            self.n += 1
            self.step()
    def step(self):
        ask()
"""


def crowd(statement):
    """Return more functions with a statement than are opened for one name."""
    return "".join(f"def f{n}(x):\n    {statement}\n" for n in range(limits.UNITS_PER_NAME + 1))


@pytest.mark.parametrize("name", TINY)
def test_a_tiny_limit_proves_no_endless_loop_without_saying_what_was_left_out(name, monkeypatch):
    monkeypatch.setattr(limits, name, TINY[name])
    for title, _, case in random.Random(name).sample(ENDLESS, min(SAMPLE, len(ENDLESS))):
        modules, _ = split(case)
        loop = first_loop(modules.pop("app"), **modules)
        admits = any("itself" in text or "untraced reflection" in text for text in loop.assumes)
        assert loop.verdict not in PROOFS or admits, title


def test_a_loop_that_takes_too_much_reading_is_unknown_and_the_next_has_its_own_share(monkeypatch):
    names = "".join(f"ask{n + 1} = ask{n}\n" for n in range(100))
    loop = "def {}():\n    n = 0\n    while n < 3:\n        n += 1\n        {}()\n"
    source = "ask0 = ask\n" + names + loop.format("far", "ask100") + loop.format("near", "ask")
    monkeypatch.setattr(limits, "READING_STEPS", 60)
    far, near = check_source(source).loops
    assert (far.verdict, near.bound) == ("unknown", 3)
    assert "too large to follow" in far.reason


@pytest.mark.parametrize("length", [40, limits.RESOLUTION_DEPTH])
def test_a_long_chain_of_names_does_not_hide_what_it_stands_for(length):
    names = "".join(f"step{n + 1} = step{n}\n" for n in range(length))
    source = f"import itertools\nstep0 = itertools.count\n{names}def run():\n    for _ in step{length}():\n"
    [loop] = check_source(source + "        llm.invoke()\n").loops
    assert loop.verdict == ("infinite" if length == 40 else "unknown")


def test_a_library_that_is_told_a_common_name_may_still_write_it():
    patch = "from unittest import mock\nimport app\ndef lift():\n    mock.patch.object(app.Agent, 'limit', 9).start()\n"
    others = crowd("return x.limit")
    assert first_loop(AGENT, others=others).verdict == "bounded"
    assert first_loop(AGENT, others=others, patches=patch).verdict not in PROOFS


def test_an_import_of_a_module_with_a_common_name_may_still_run_it():
    source = "n = 0\ndef run():\n    global n\n    n = 0\n    while n < 3:\n        n += 1\n        import utils\n"
    loop = first_loop(source, utils="import app\napp.n = -5\n", others=crowd("return x.utils"))
    assert loop.bound is None


def test_a_way_back_into_the_function_that_is_too_long_to_follow_is_assumed_away_in_so_many_words():
    hops = limits.REENTRY_CALLERS + 5
    chain = "".join(f"    def hop{n}(self):\n        self.hop{n + 1}()\n" for n in range(hops))
    loop = first_loop(AGENT.replace("ask()", "self.hop0()") + chain + f"    def hop{hops}(self):\n        self.run()\n")
    assert loop.verdict not in PROOFS or "`Agent.run` does not change `self.n` by calling itself" in loop.assumes
    assert first_loop(AGENT).assumes == []


def test_among_many_computed_bases_one_in_a_file_that_names_the_class_still_extends_it():
    made = "def make{}(base):\n    class Made(base):\n        def step(self):\n            {}\n    return Made\n"
    others = "".join(made.format(n, "pass") for n in range(limits.COMPUTED_BASES + 1))
    again = "from app import Agent\n" + made.format("", "self.n = 0") + "Again = make(Agent)\n"
    assert first_loop(AGENT, others=others).verdict == "bounded"
    assert first_loop(AGENT, others=others, again=again).verdict not in PROOFS

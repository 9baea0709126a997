"""Verdicts on relations that are written out here, with no encoder behind them."""

import subprocess
import sys

import pytest

from dataflow.analysis.cost.expressions import at_least, maximum, named, plus, quotient, show
from dataflow.analysis.logic.relation import NONE_TAG, Relation, Role, Setting, Var
from dataflow.analysis.logic.terms import ONE, TRUE, ZERO, Sort, add, eq, le, lt, not_, number, or_
from dataflow.analysis.rules import RULES, CheckedLoop, Subject
from dataflow.analysis.verdicts import decide


class Counter(Var):
    def __init__(self, loop, name):
        super().__init__(name, Sort.INT, Role.HEAD)
        self.loop = self.made_in = loop

    def entry(self):
        return ZERO if self.loop else self

    def next(self):
        return add(self, ONE) if self.loop else self


class Loop(Relation):
    """A loop around no other, which counts `n` up from 0."""

    def __init__(self):
        self.n = self.iterations = Counter(self, "n")
        self.limit, self.tag = Var("limit", Sort.INT, Role.GIVEN), Var("type of limit", Sort.INT, Role.GIVEN)
        self.tag.aspect = "type"

    def flag(self, role):
        var = Var("flag", Sort.BOOL, role)
        var.made_in = self
        return var

    def contains(self, var):
        return getattr(var, "made_in", None) is self

    def encloses(self, other):
        return False

    def new_choice(self, data):
        return Var(data, Sort.BOOL, Role.OUTSIDE)

    def names(self, rewrite, *, changing):
        return {self.limit: "limit"}

    def settings(self, rewrite, fixed):
        return [Setting("limit", self.tag, self.limit, defaults=[None])]


def report(loop):
    return CheckedLoop("loop", "while", None, decide(loop)).report


@pytest.mark.parametrize(("least", "bound"), [(0, "max(1, limit)"), (1, "limit")])
def test_a_bound_has_a_floor_only_where_it_needs_one(least, bound):
    loop = Loop()
    loop.back, loop.reach = lt(add(loop.n, ONE), loop.limit), le(number(least), loop.limit)
    assert (report(loop).verdict, report(loop).bound) == ("bounded", bound)


def test_a_setting_gives_a_condition_and_a_finding():
    loop = Loop()
    loop.back = loop.counted = or_(eq(loop.tag, NONE_TAG), lt(loop.n, loop.limit))
    examined = CheckedLoop("loop", "while", None, decide(loop))
    examined.agent = "llm"
    [finding] = [finding for rule in RULES.values() for finding in rule.check(Subject([examined]))]
    assert examined.outcome.conditions == ["`limit is not None`"]
    assert (finding.rule, finding.label) == ("optional-cap", "by default `limit` is None")


@pytest.mark.parametrize(
    ("role", "verdict"), [(Role.OUTSIDE, "unbounded"), (Role.LIKELY, "unbounded"), (Role.WIDENED, "unknown")]
)
def test_a_witness_picks_only_what_it_may(role, verdict):
    loop = Loop()
    loop.exits = loop.flag(role)
    loop.back = not_(loop.exits)
    assert report(loop).verdict == verdict


@pytest.mark.parametrize("encloses", [False, True])
def test_another_loop_is_finished_unless_it_is_around_this_one(encloses):
    other, loop = Loop(), Loop()
    other.back, other.finished = TRUE, le(other.n, number(3))
    other.encloses = lambda inner: encloses and inner is loop
    loop.back = loop.counted = lt(loop.n, other.n)
    assert (report(loop).verdict, report(loop).bound) == ("bounded", None if encloses else 3)


def test_bounds_are_printed_in_their_simplest_form():
    a, b = named("a"), named("b - c")
    assert show(plus(a, 1, a, -3)) == "2 * a - 2"
    assert show(plus(at_least(0, a), at_least(0, b), -1)) == "max(0, a) + max(0, b - c) - 1"
    assert show(at_least(0, at_least(1, a))) == "max(1, a)"
    assert show(plus(quotient(a, 3), quotient(plus(a, 1), 2))) == "a // 3 + (a + 1) // 2"
    assert (maximum(2, 5), quotient(7, 2), plus(2, 3)) == (5, 3, 5)


def test_verdicts_and_rules_load_no_encoder_and_no_library():
    heavy = "dataflow.analysis.checking.state_graphs", "networkx", "z3"
    code = f"import sys, dataflow.analysis.rules, dataflow.analysis.verdicts; print(set({heavy}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

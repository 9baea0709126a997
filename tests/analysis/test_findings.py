"""Each case is judged twice: as the prover finds it, and as `unknown`, which in real code it often is."""

from pathlib import Path

import pytest

from dataflow.analysis.checking import statements
from dataflow.analysis.checking.deciding import Decision
from dataflow.analysis.verdicts import Outcome
from tests.analysis.checking import check_source, first_loop, read_cases

CASES = read_cases(Path(__file__).parent / "cases" / "findings" / "loops.txt")
each_case = pytest.mark.parametrize(("expected", "source"), [case[1:] for case in CASES], ids=[c[0] for c in CASES])


@pytest.fixture
def unproved(monkeypatch):
    for name in ("decide_loop", "decide_recursion"):
        monkeypatch.setattr(statements, name, lambda *_, **__: Decision(Outcome("unknown")))


def alarms(report):
    return [finding.rule for finding in report.findings if finding.severity != "note"]


@each_case
def test_with_the_prover(expected, source):
    found = alarms(check_source(source))
    if expected == "runaway":
        assert found in (["no-cap"], ["unbounded-loop"])
    else:
        assert found == (["optional-cap"] if expected == "off" else [])


@each_case
def test_without_a_verdict(expected, source, unproved):
    report = check_source(source)
    assert alarms(report) == {"runaway": ["no-cap"], "off": ["optional-cap"]}.get(expected, [])
    assert any(loop.limit for loop in report.loops if "request/" not in loop.name) == (expected in ("held", "off"))


def test_a_limit_that_holds_only_some_passes_is_pointed_out(unproved):
    source = next(source for title, _, source in CASES if title.startswith("a count of errors"))
    (finding,) = check_source(source).findings
    assert [(one.line, one.message) for one in finding.related] == [
        (4, "a pass can come round without advancing `errors`")
    ]


@pytest.mark.parametrize(
    ("step", "condition"),
    [
        ("used += reply.usage.total_tokens", "each `reply.usage.total_tokens` is at least 1"),
        ("used = used + reply.tokens_in + reply.tokens_out", "each `reply.tokens_in` is at least 1"),
        ("used += reply.cost", "each `reply.cost` is at least 0.00001"),
    ],
)
def test_a_budget_ends_a_loop_if_each_reply_costs_something(step, condition):
    loop = first_loop(f"def run(most):\n used = 0\n while used < most:\n  reply = llm.invoke('go')\n  {step}")
    assert (loop.verdict, loop.bound, loop.assumes[0]) == ("conditional", None, condition)


@pytest.mark.parametrize(
    "body",
    [
        "if reply.cached:\n   continue\n  used += reply.usage.total_tokens",
        "used += reply.usage.total_tokens\n  if reply.compacted:\n   used = 0",
        "used += len(reply.tool_calls)",
        "for part in reply.parts:\n   used += part.tokens",
        "tokens = 0\n  if reply.ok:\n   tokens = reply.tokens\n   used += tokens",
    ],
)
def test_a_budget_that_a_pass_can_avoid_is_no_proof(body):
    loop = first_loop(f"def run(most):\n used = 0\n while used < most:\n  reply = llm.invoke('go')\n  {body}")
    assert loop.verdict == "unbounded"


@pytest.mark.parametrize(
    ("limit", "verdict"), [("limit or sys.maxsize", "conditional"), ("sys.maxsize", "unbounded"), ("limit", "bounded")]
)
def test_counting_to_maxsize_is_no_bound(limit, verdict):
    assert first_loop(f"import sys\ndef run(limit):\n for _ in range({limit}):\n  llm.invoke('go')").verdict == verdict


@pytest.mark.parametrize(
    ("head", "rule"),
    [
        ("for _ in itertools.islice(itertools.count(), most):", "optional-cap"),
        ("left = most or sys.maxsize\n while left > 0:\n  left -= 1", "optional-cap"),
        ("left = sys.maxsize\n while left > 0:\n  left -= 1", "unbounded-loop"),
        ("for _ in range(sys.maxsize):", "unbounded-loop"),
    ],
)
def test_a_cap_that_no_run_would_reach_is_warned_about(head, rule):
    source = f"import itertools, sys\ndef run(most=None):\n {head}\n  if llm.invoke('go').done: return"
    assert alarms(check_source(source)) == [rule]


@pytest.mark.parametrize("test", ["attempt < retries", "retries > attempt"])
def test_the_counter_is_named_and_not_its_limit(test):
    (finding,) = check_source(f"def run(retries):\n attempt = 0\n while {test}:\n  llm.invoke('go')").findings
    assert finding.message == "nothing in the loop advances `attempt`"


def test_only_the_function_that_calls_the_model_speaks_for_a_recursion():
    report = check_source(
        """
        def turn(messages):
            reply = llm.invoke(messages)
            if reply.tool_calls:
                return after_tools(messages)
        def after_tools(messages):
            return turn(messages)
        """
    )
    assert [loop.name for loop in report.loops] == ["turn/recursion", "after_tools/recursion"]
    assert [finding.line for finding in report.findings] == [report.loops[0].line]


def test_a_list_from_a_long_outer_loop_has_its_old_items_where_none_was_added():
    padding = "".join(f"  if ask({n}): log({n})\n" for n in range(40))
    source = (
        f"def run():\n levels = [0]\n while True:\n{padding}  level = len(ask())\n"
        "  if level > levels[-1]: levels.append(level)\n  while level < levels[-1]: levels = levels[:-1]"
    )
    assert check_source(source).loops[-1].verdict == "unknown"

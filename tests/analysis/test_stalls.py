"""A stall takes no proof away from a loop, and gives none. Each program is checked in memory and as a file."""

import runpy

import pytest

import dataflow

HEAD = """
import os
from dataflow import *
def work(x): return x
def nudge(x): return x
def start(x): return {"n": 0}
def bump(x):
    x["n"] += 1
    return x
def reset(x):
    x["n"] = 0
    return x
def below(i, x): return x["n"] < 5
"""
COUNTED = """
def counted(body, stall): return SequentialPipeline([start, WhileLoopPipeline(body, below, stall=stall, name="loop")])
"""
CAPPED = [
    "ForLoopPipeline(work, 5, stall={}, name='loop')",
    "WhileLoopPipeline(work, lambda i, x: True, max_loop=5, stall={}, name='loop')",
    "WhileLoopPipeline(work, lambda i, x: i < 5, stall={}, name='loop')",
    "Topology().add('loop', work).edge(START, 'loop').edge('loop', 'loop').limit('loop', 5, stall={})",
]
RING = "Topology().add('loop', work).add('rest', work).edge(START, 'loop').edge('loop', 'rest').edge('rest', 'loop')"
STALLS = ["Stall()", "Stall(2, len, nudge)", "Stall(then=ForLoopPipeline(nudge, 2))", "Stall(then=[Ask(str), nudge])"]


@pytest.fixture(params=["memory", "file"])
def check(request, tmp_path):
    def check(pipeline):
        builder = COUNTED if "counted" in pipeline else ""
        (path := tmp_path / "app.py").write_text(f"{HEAD}{builder}p = {pipeline}\n")
        report = dataflow.check(path if request.param == "file" else runpy.run_path(str(path))["p"])
        assert report.errors == []
        return report

    return check


def verdict(report):
    (loop,) = (loop for loop in report.loops if loop.name == "loop")
    return loop.verdict, loop.bound


@pytest.mark.parametrize("stall", STALLS)
@pytest.mark.parametrize("loop", CAPPED)
def test_a_cap_is_still_the_bound(check, loop, stall):
    report = check(loop.format(stall))
    assert (verdict(report), report.findings) == (("bounded", 5), [])


@pytest.mark.parametrize("loop", CAPPED)
def test_a_pass_counts_though_then_cannot_come_before_it(check, loop):
    assert verdict(check(loop.replace("5", "1").format("Stall(then=nudge)"))) == ("bounded", 1)


@pytest.mark.parametrize("stall", ["None", "Stall()"])
def test_a_pass_that_a_limit_diverts_counts(check, stall):
    wired = (
        "Topology().add('loop', work).add('rest', work).edge(START, 'loop').edge('loop', 'loop').edge('rest', 'loop')"
    )
    kind, bound = verdict(check(f"{wired}.limit('loop', 4, 'rest', stall={stall}).limit('rest', 5)"))
    assert kind == "bounded" and bound >= 9


@pytest.mark.parametrize("loop", CAPPED)
def test_the_calls_of_then_are_counted(tmp_path, loop):
    (path := tmp_path / "app.py").write_text(f"{HEAD}p = {loop.format(STALLS[2])}\n")
    calls = dataflow.check(runpy.run_path(str(path))["p"]).calls
    assert calls["work"] == 5
    assert 8 <= calls["nudge"] <= 12


@pytest.mark.parametrize("stall", ["Stall()", "Stall(then=nudge)", "Stall(key=lambda x: x['n'], then=bump)"])
def test_a_count_in_x_is_still_a_bound(check, stall):
    assert verdict(check(f"counted(bump, {stall})")) == ("bounded", 5)


@pytest.mark.parametrize(
    "pipeline",
    [
        "counted(bump, Stall(key=len, then=reset))",
        "counted(bump, Stall(key=len, then=ForLoopPipeline(reset, 1)))",
        "counted(bump, Stall(key=len, then=Ask(str)))",
        "counted(bump, Stall(key=reset))",
        "counted(work, Stall(then=bump))",
        "counted(bump, Stall(key=reset) if os.getpid() else None)",
        "counted(work, None if os.getpid() else Stall(key=bump))",
        "counted(bump, Stall(**dict(os.environ.get('NOTHING', ()), key=reset)))",
        "counted(bump, None)\np.operators[1].stall = Stall(key=reset)",
        f"{RING}.limit('loop', 2, 'rest')",
        f"{RING}.limit('loop', 2, 'rest', stall=Stall())",
        "counted(Step(bump), Stall(key=len, then=ParallelPipeline([reset], lambda x, _: x, copy=None)))",
        "WhileLoopPipeline(work, lambda i, x: True, stall=Stall(), name='loop')",
    ],
)
def test_traps(check, pipeline):
    assert verdict(check(pipeline))[0] in ("unbounded", "unknown", "infinite")


def test_a_loop_with_only_a_stall_may_end_and_has_no_cap(check):
    report = check("WhileLoopPipeline(work, lambda i, x: True, stall=Stall(then=Ask(str)), name='loop')")
    assert (verdict(report), [finding.rule for finding in report.findings]) == (("unbounded", None), ["unbounded-loop"])


def test_a_stall_that_is_a_parameter_leaves_the_cap(tmp_path):
    source = "import dataflow\ndef build(work, n, stall):\n    return dataflow.ForLoopPipeline(work, n, stall=stall)\n"
    (tmp_path / "app.py").write_text(source)
    (loop,) = dataflow.check(tmp_path).loops
    assert (loop.verdict, "n" in loop.bound) == ("bounded", True)


MODELS = """
from dataflow import *
from openai import OpenAI
client = OpenAI()
def act(x): return client.responses.create(model="m", input=x)
def judge(x): return client.responses.create(model="m", input=x)
def nudge(x): return client.responses.create(model="m", input=x)
def main(task): return ForLoopPipeline(act, 5, stall=Stall(key=judge, then=nudge))(task)
"""


def test_a_ceiling_counts_the_model_calls_of_key_and_then(tmp_path):
    (tmp_path / "app.py").write_text(MODELS)
    (ceiling,) = (one for one in dataflow.check(tmp_path).ceilings if one.function == "main")
    assert 15 <= ceiling.calls <= 16


WATCHED = """
import dataflow
def capped(llm):
    x = {"n": 0}
    while x["n"] < 5:
        x["n"] += 1
        dataflow.watch(x)
def caught(llm):
    n = 0
    while n < 5:
        n += 1
        try:
            dataflow.watch(1)
        except dataflow.StalledError:
            n = 0
def endless(llm):
    while True:
        dataflow.watch(llm.invoke("go"))
"""


def test_watch_changes_nothing_and_bounds_nothing(tmp_path):
    (tmp_path / "app.py").write_text(WATCHED)
    capped, caught, endless = dataflow.check(tmp_path).loops
    assert (capped.verdict, capped.bound) == ("bounded", 5)
    assert {caught.verdict, endless.verdict} <= {"unbounded", "unknown", "infinite"}

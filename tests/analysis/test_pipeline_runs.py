"""Pipelines that are run, and checked both in memory and from their file.

A case makes `p`. Its header gives the calls of `work` or `endless`; `exactly` says that the count in memory is no
higher, and `assuming` gives words of the assumption that the run breaks. A line that begins with `>>>` runs it.
"""

import asyncio
import contextlib
import importlib.util
import sys
import types
from enum import Enum
from pathlib import Path

import pytest

import dataflow
from tests.analysis.checking import read_cases
from tests.analysis.test_while_traps import ENDLESS, Stop, split

FILES = sorted((Path(__file__).parent / "cases" / "pipelines").glob("*.txt"))
CASES = [pytest.param(*case[1:], id=f"{path.stem}: {case[0]}") for path in FILES for case in read_cases(path)]
PRELUDE = """
import dataflow
from dataflow import END, START, Ask, Step, Topology
from dataflow import ForLoopPipeline as For, MapPipeline as Map, ParallelPipeline as Parallel
from dataflow import SequentialPipeline as Seq, WhileLoopPipeline as While
from outside import ask, is_over, tick
def work(x):
    tick()
    return x
def zero(x):
    return {"n": 0}
def bump(x):
    x["n"] += 1
    return x
def below(i, x):
    return x["n"] < 3
"""
# It has no source, or the checker would (rightly) count it as a cap.
OUTSIDE = f"""
calls = []
def is_over(): return len(calls) >= {ENDLESS}
def tick():
    calls.append(1)
    if is_over(): raise Stop
def ask(): return "more"
"""


@pytest.mark.parametrize(("expected", "case"), CASES)
def test_no_report_promises_fewer_calls_than_a_run_makes(expected, case, tmp_path, monkeypatch):
    claim, _, assumption = expected.partition(" assuming ")
    modules, driver = split(case, "p(None)")
    path = tmp_path / "app.py"
    path.write_text(PRELUDE + modules["app"])
    outside = types.ModuleType("outside")
    outside.Stop = Stop
    exec(OUTSIDE, vars(outside))
    monkeypatch.setitem(sys.modules, "outside", outside)
    spec = importlib.util.spec_from_file_location("app", path)
    app = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "app", app)
    spec.loader.exec_module(app)

    live, read = dataflow.check(app.p), dataflow.check(path)
    with contextlib.suppress(Stop, ValueError, AssertionError, dataflow.DataflowError):
        exec(driver, {**vars(app), "arun": lambda p: asyncio.run(dataflow.arun(p))})
    made = min(len(outside.calls), ENDLESS)
    assert made == (ENDLESS if claim == "endless" else int(claim.removeprefix("exactly ")))
    assert live.calls["work"] == made or not claim.startswith("exactly")
    for report in (live, read):
        if claim == "endless":
            (loop,) = report.loops
            excused = bool(assumption) and any(assumption in text for text in loop.assumes)
            assert excused or loop.verdict in ("unbounded", "infinite", "unknown"), (loop.verdict, loop.assumes)
        else:
            assert report.calls["work"] is None or report.calls["work"] >= made
            assert all(loop.verdict != "infinite" for loop in report.loops)


def test_enums_of_one_name_have_different_members():
    ours, theirs = (Enum("Status", ["DONE"]) for _ in range(2))
    report = dataflow.check(dataflow.WhileLoopPipeline(print, lambda i, x: ours.DONE != theirs.DONE))
    assert report.loops[0].verdict == "infinite"

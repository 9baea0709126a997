"""Generated graphs, run on real LangGraph against a stubborn model: no run outlasts what was proved of it."""

import itertools
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

import dataflow
from tests.analysis.state_graph_programs import program

PROGRAMS = int(os.environ.get("DATAFLOW_GRAPH_PROGRAMS", "20"))
STEPS = 60
STATE_SIZE = 20_000  # A node that returns the whole state doubles a list that has a reducer.


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


def until_it_fails(calls):
    """`update_state` asks the routers, which may be wrong too."""
    with suppress(KeyError, TypeError, AttributeError):
        yield from calls


def runs(source, answers):
    """Yield, for each call of the graph, how often each node ran and whether the run had to be cut off."""
    from langgraph.errors import GraphRecursionError

    tries = itertools.cycle([True, False] if "RetryPolicy(" in source else [False])

    def flaky():
        if next(tries):
            raise OSError

    space = {"ask": itertools.cycle(answers).__next__, "flaky": flaky}
    exec(source, space)
    config = {"recursion_limit": STEPS, "max_concurrency": 1, "configurable": {"thread_id": "1"}}
    for stream in until_it_fails(space["calls"](config)):
        started = Counter()
        try:
            for task in (event["payload"] for event in stream if event["type"] == "task"):
                started[task["name"]] += 1
                if len(str(task["input"])) > STATE_SIZE:
                    raise GraphRecursionError
        except Exception as error:  # Many of the programs are wrong, as one that reads a key that it is not given.
            yield started, isinstance(error, GraphRecursionError)
            return
        yield started, False


def checked(folder, seed):
    source = program(random.Random(seed))
    (folder / "app.py").write_text(f"from outside import ask, flaky\n{source}")
    return source, dataflow.check(folder, cache=False)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_no_run_outlasts_a_proof(tmp_path, seed):
    source, report = checked(tmp_path, seed)
    assert report.loops and not any("fault" in loop.reason for loop in report.loops), source
    is_proved = all(loop.verdict == "bounded" for loop in report.loops)
    for answers in ([False], [False, False, True]):
        for started, was_cut_off in runs(source, answers):
            assert not (is_proved and was_cut_off), source
            for name, count in started.items():
                assert report.calls[name] is None or count <= report.calls[name], source
            if is_proved and len(report.loops) == 1 and isinstance(bound := report.loops[0].bound, int):
                assert started[report.loops[0].name] <= bound, source


def test_the_programs_are_of_both_kinds(tmp_path):
    seeds = range(20)
    proved = [all(loop.verdict == "bounded" for loop in checked(tmp_path, seed)[1].loops) for seed in seeds]
    endless = [any(cut for _, cut in runs(program(random.Random(seed)), [False])) for seed in seeds]
    assert sum(proved) >= 5 and sum(endless) >= 5

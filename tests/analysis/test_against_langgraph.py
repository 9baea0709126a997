"""Random small graphs, run on real LangGraph under every scripted answer: no false proof, and no missing edge."""

import itertools
import os
import random
from collections import Counter

import pytest

import dataflow
from dataflow.api.reading import read
from dataflow.graph.channels import Update

PROGRAMS = int(os.environ.get("DATAFLOW_WIRING_PROGRAMS", "15"))

STEPS = 40
# The answers come round in a cycle of this length, so each script also stands for an endless run.
PERIOD = 3

HEAD = """
import operator
from typing import Annotated, TypedDict
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

class State(TypedDict):
    n: int
    total: Annotated[int, operator.add]
    done: bool

g = StateGraph(State)
"""
UPDATES = ["{}", "{'n': s['n'] + 1}", "{'n': s['n'] + 1}", "{'total': 1}", "{'total': 1}", "{'total': -1}", "{'n': 0}"]
UPDATES += ["{'n': s['n'] + 1} if ask() else {}", "{'done': s['n'] >= 2, 'n': s['n'] + 1}", "{**s, 'total': 1}"]
TESTS = ["s['n'] >= 3", "s['total'] >= 3", "s['n'] >= 2 or ask()", "s['total'] > 1 or ask()", "s['done']", "ask()"]
TESTS += ["s['n'] == 2", "s['n'] >= 2 and ask()"]


def program(rng):
    names = list("abcd"[: rng.randint(1, 4)])
    lines = [HEAD, "g.add_edge(START, 'a')"]
    for index, name in enumerate(names):
        update, test = rng.choice(UPDATES), rng.choice(TESTS)
        later = [*map(repr, names[index + 1 :]), "END"]
        onward, other, anywhere = later[0], rng.choice(later), repr(rng.choice(names))
        way = rng.choice(["edge", "route", "route", "route", "command", "fork", "list", "send"])
        if way == "command":
            update = f"Command(update={update}, goto={onward} if {test} else {anywhere})"
        defer = ", defer=True" if rng.random() < 0.05 else ""
        lines += [f"def {name}(s):", f"    return {update}", f"g.add_node({name}{defer})"]
        if way in ("edge", "fork"):
            lines += [f"g.add_edge({name!r}, {target})" for target in ([onward] if way == "edge" else [onward, other])]
        elif way != "command":
            back = {"route": anywhere, "list": f"[{anywhere}, {other}]", "send": f"Send({anywhere}, {{**s, 'n': 1}})"}
            lines.append(f"g.add_conditional_edges({name!r}, lambda s: {onward} if {test} else {back[way]})")
    if len(names) > 2 and rng.random() < 0.2:
        lines.append(f"g.add_edge({rng.sample(names, 2)}, {rng.choice(names)!r})")
    lines += ["app = g.compile()", "def run():", "    return app.invoke({'n': 0, 'total': 0, 'done': False})"]
    return "\n".join(lines)


def runs(source):
    """Yield, for each script, the nodes of each superstep and whether the run was cut off."""
    from langgraph.errors import GraphRecursionError, InvalidUpdateError

    space = {}
    exec(source, space)
    for script in itertools.product((False, True), repeat=PERIOD if "ask()" in source else 0):
        space["ask"] = itertools.cycle(script).__next__
        steps, cut = {}, False
        config = {"recursion_limit": STEPS, "max_concurrency": 1}
        try:
            for event in space["app"].stream({"n": 0, "total": 0, "done": False}, config, stream_mode="debug"):
                if event["type"] == "task":
                    steps.setdefault(event["step"], []).append(event["payload"]["name"])
                    if len(steps[event["step"]]) > 20:
                        break  # Sends can double with each step.
        except GraphRecursionError:
            cut = True
        except InvalidUpdateError:
            pass
        yield list(steps.values()), cut


def successors(graph):
    found = {}
    for node in graph.nodes.values():
        onward = [edge.target for edge in graph.outgoing[node.id]]
        for target in onward:
            if not isinstance(graph.nodes[target].action, Update):
                onward += [edge.target for edge in graph.outgoing[target]]
        if isinstance(node.action, Update) or node.id == graph.start:
            found[node.label] = {graph.nodes[target].label for target in onward}
    return found


def longest_stay(graph, loop, steps):
    """Return the most runs of a loop's header while the run stays inside the loop, one node at a time."""
    inside = {node.label for node in graph.nodes.values() if loop.name in graph.enclosing(node.loop)}
    outer = {graph.nodes[graph.loops[name].header].label for name in graph.enclosing(loop.parent)}
    most = count = 0
    for names in steps:
        count = count * (set(names) <= inside - outer) + (graph.nodes[loop.header].label in names)
        most = max(most, count)
    return most


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_no_false_proof_and_no_missing_edge(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    source = program(random.Random(seed))
    (tmp_path / "app.py").write_text(f"from outside import ask\n{source}")
    ((graph,),) = read([tmp_path]).graphs.values()
    report = dataflow.check(tmp_path)
    verdicts = {loop.name: loop for loop in report.loops}
    edges = successors(graph)
    for steps, cut in runs(source):
        for index, names in enumerate(steps):
            sources = (
                ["start", *itertools.chain(*steps[:index])] if "defer" in source or not index else steps[index - 1]
            )
            assert set(names) <= set().union(*(edges[name] for name in sources)), source
        assert not (cut and all(loop.verdict == "bounded" for loop in verdicts.values())), source
        for name, count in Counter(itertools.chain(*steps)).items():
            assert report.calls[name] is None or count <= report.calls[name], source
        for name, loop in graph.loops.items():
            if verdicts[name].verdict == "bounded" and isinstance(verdicts[name].bound, int):
                assert longest_stay(graph, loop, steps) <= verdicts[name].bound, source

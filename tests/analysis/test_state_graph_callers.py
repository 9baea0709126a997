"""Code around a state graph that undoes its cap. Each program is run on real LangGraph, then checked."""

import runpy
import sys

import pytest
from langgraph.errors import GraphRecursionError

import dataflow

APP = """
import operator
from typing import Annotated, TypedDict
from langgraph.graph import END, START, StateGraph

class State(TypedDict):
    items: list

class Agent:
    def grow(self, s): return {"items": s["items"] + [1]}
    def route(self, s): return END if len(s["items"]) >= 3 else "a"
    def build(self):
        g = StateGraph(State).add_node("a", self.grow).add_edge(START, "a")
        return g.add_conditional_edges("a", self.route, ["a", END]).compile()
"""
RUN = 'agent.build().invoke({"items": []}, LIMIT)'
STREAM = 'agent.build().stream({"items": []}, LIMIT, stream_mode="%s")'
VALUES, UPDATES = STREAM % "values", STREAM % "updates"
TRAPS = {
    "a consumer clears a list": f"for state in {VALUES}:\n    state['items'].clear()",
    "a consumer clears an update": f"for chunk in {UPDATES}:\n    del chunk['a']['items'][:]",
    "a consumer's helper clears it": f"def wipe(s): s['items'].clear()\nfor state in {VALUES}:\n    wipe(state)",
    "a router is replaced": f"agent.route = lambda s: 'a'\n{RUN}",
    "a node is replaced": f"def mute(one): one.grow = lambda s: {{}}\nmute(agent)\n{RUN}",
    "a router is replaced by setattr": f"setattr(agent, 'route', lambda s: 'a')\n{RUN}",
    "a router is replaced on its class": f"Agent.route = lambda self, s: 'a'\n{RUN}",
}
HARMLESS = {
    "a consumer reads": f"for state in {VALUES}:\n    print(len(state['items']), state)",
    "another class has the name": f"class Trip: pass\ntrip = Trip()\ntrip.route = 1\n{RUN}",
}
in_either_file = pytest.mark.parametrize("is_apart", [False, True], ids=["in its file", "in another"])


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    monkeypatch.syspath_prepend(tmp_path)

    def write(caller, is_apart, app=APP):
        if is_apart:
            (tmp_path / "wired.py").write_text(app)
        head = "from wired import Agent" if is_apart else app
        (tmp_path / "main.py").write_text(f"{head}\nagent = Agent()\n{caller}\n")
        return str(tmp_path / "main.py")

    yield write
    sys.modules.pop("wired", None)


@in_either_file
@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_runs_on_and_is_not_proved(write, tmp_path, name, is_apart):
    with pytest.raises(GraphRecursionError):
        runpy.run_path(write(TRAPS[name].replace("LIMIT", '{"recursion_limit": 20}'), is_apart))
    write(TRAPS[name].replace("LIMIT", "None"), is_apart)
    report = dataflow.check(tmp_path)
    assert report.loops and not any("fault" in loop.reason for loop in report.loops)
    assert {loop.verdict for loop in report.loops if loop.origin == "langgraph"} & {"unknown", "unbounded", "infinite"}


@pytest.mark.parametrize("name", [name for name in TRAPS if "consumer" in name])
def test_a_consumer_may_change_a_list_that_has_a_reducer(write, tmp_path, name):
    app = APP.replace("items: list", "items: Annotated[list, operator.add]").replace('s["items"] + [1]', "[1]")
    write(HARMLESS["a consumer reads"].replace("LIMIT", "None"), True, app)
    assert [loop.verdict for loop in dataflow.check(tmp_path).loops] == ["bounded"]
    write(TRAPS[name].replace("LIMIT", "None"), True, app)
    assert [loop.verdict for loop in dataflow.check(tmp_path).loops] == ["unknown"]


@in_either_file
@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_caller_costs_no_proof(write, tmp_path, name, is_apart):
    write(HARMLESS[name].replace("LIMIT", "None"), is_apart)
    assert [loop.verdict for loop in dataflow.check(tmp_path).loops] == ["bounded"]

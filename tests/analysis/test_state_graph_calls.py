"""What a graph's callers, its other schemas and the graphs within it do to its verdicts and its findings."""

import textwrap

import pytest

import dataflow

HEAD = """
import operator
from typing import Annotated, TypedDict
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command
from models import llm
class State(TypedDict):
    n: int
    done: bool
def step(s): return {"n": s["n"] + 1, "done": llm.invoke("done?")}
def ask(s): return {"done": llm.invoke("done?")}
def capped(s): return END if s["done"] or s["n"] >= 3 else "a"
def uncapped(s): return END if s["done"] else "a"
"""
CYCLE = """
def cycle(node, router, schema=State, **schemas):
    return StateGraph(schema, **schemas).add_node("a", node).add_edge(START, "a").add_conditional_edges("a", router)
"""
AGENT = """
def agent(s): return {"messages": [llm.invoke(s["messages"])]}
g = StateGraph(MessagesState).add_node(agent).add_node(ToolNode([])).add_edge(START, "agent")
app = g.add_conditional_edges("agent", tools_condition).add_edge("tools", "agent").compile()
"""
SWARM = """
g = StateGraph(MessagesState).add_edge(START, "alice")
g.add_node("alice", create_react_agent(llm, [to("bob")])).add_node("bob", create_react_agent(llm, [to("alice")]))
app = g.compile()
"""
UNBOUNDED = [("unbounded", None)], ["unbounded-loop"]
NO_CAP = [("unknown", None)], ["no-cap"]

# Each has its verdicts with their bounds, and its findings that are no mere notes.
CASES = {
    "a cap on the size of a dict whose keys a model picks": (
        """
        class Found(TypedDict):
            results: dict
        def a(s):
            results = s["results"].copy()
            results[llm.invoke("name")] = 1
            return {"results": results}
        cycle(a, lambda s: END if len(s["results"]) >= 3 else "a", Found).compile()
        """,
        *NO_CAP,
    ),
    "a schema that cannot be seen": (
        """
        from elsewhere import Unseen
        def a(s: Unseen): return {"n": s.get("n", 0) + 1, "done": llm.invoke("done?")}
        def route(s: Unseen): return END if s["done"] or s.get("n", 0) >= 3 else "a"
        cycle(a, route, Unseen).compile()
        """,
        [("bounded", 3)],
        [],
    ),
    "a plan that loses its head": (
        """
        class Planned(TypedDict):
            plan: list[str]
        def a(s): return {"plan": s["plan"][1:]}
        cycle(a, lambda s: "a" if s["plan"] else END, Planned).compile()
        """,
        [("bounded", "len(input['plan']) + 1")],
        [],
    ),
    "a cap on the number of the step": (
        """
        def route(s, config): return END if s["done"] or config["metadata"]["langgraph_step"] > 9 else "a"
        cycle(ask, route).compile()
        """,
        [("unknown", None)],
        [],
    ),
    "a cap on what a helper counts": (
        """
        def replies(messages):
            found = 0
            for message in messages:
                if message.type == "ai":
                    found += 1
            return found
        def a(s): return {"messages": [llm.invoke(s["messages"])]}
        cycle(a, lambda s: END if replies(s["messages"]) > 5 else "a", MessagesState).compile()
        """,
        [("unknown", None)],
        [],
    ),
    "a function for `ainvoke` that does not count": (
        """
        async def later(s): return {"done": await llm.ainvoke("done?")}
        cycle(RunnableLambda(step, afunc=later), capped).compile().invoke({"n": 0})
        """,
        [("unbounded", None)],
        ["defeated-cap"],
    ),
    "a function for `ainvoke` that counts too": (
        """
        async def later(s): return step(s)
        cycle(RunnableLambda(step, afunc=later), capped).compile().invoke({"n": 0})
        """,
        [("bounded", 3)],
        [],
    ),
    "a reducer that only the output schema has": (
        """
        class Out(TypedDict):
            left: Annotated[int, operator.add]
        class Wider(State):
            left: int
        def back(s: Wider): return END if s["left"] <= -7 else "a"
        cycle(lambda s: {"left": -1}, back, output_schema=Out).compile().invoke({"n": 0})
        """,
        [("bounded", 7)],
        [],
    ),
    "a call that begins with a command": (
        """
        app = cycle(step, capped).compile(InMemorySaver())
        app.invoke({"n": 0})
        app.invoke(Command(goto="a", update={"n": -5}))
        """,
        [("bounded", None)],
        [],
    ),
    "a call that only answers a question": (
        """
        app = cycle(step, capped).compile(InMemorySaver())
        app.invoke({"n": 0})
        app.invoke(Command(resume="yes"))
        """,
        [("bounded", 3)],
        [],
    ),
    "an edited state": (
        """
        app = cycle(step, capped).compile(InMemorySaver())
        app.invoke({"n": 0})
        def grant(config): app.update_state(config, {"n": -5})
        """,
        [("bounded", None)],
        [],
    ),
    "a limit that is compiled in": (
        "cycle(ask, uncapped).compile().with_config(recursion_limit=5).invoke({})",
        [("conditional", 5)],
        [],
    ),
    "a limit that the call replaces": (
        "cycle(ask, uncapped).compile().with_config(recursion_limit=5).invoke({}, {'recursion_limit': 100})",
        [("conditional", 100)],
        [],
    ),
    "a limit that the call may replace": (
        """
        app = cycle(ask, uncapped).compile().with_config(recursion_limit=5)
        def run(config): app.invoke({}, config)
        """,
        [("conditional", "recursion_limit")],
        [],
    ),
    "a limit that a parent hands down": (
        """
        inner = cycle(ask, uncapped).compile().with_config(recursion_limit=5)
        StateGraph(State).add_node("b", inner).add_edge(START, "b").compile().invoke({}, {"recursion_limit": 40})
        """,
        [("conditional", "recursion_limit")],
        [],
    ),
    "a defeated cap under a limit": (
        "cycle(ask, capped).compile().invoke({'n': 0}, {'recursion_limit': 20})",
        [("conditional", 20)],
        ["defeated-cap"],
    ),
    "a cap above the limit": (
        "cycle(step, capped).compile().invoke({'n': -47}, {'recursion_limit': 25})",
        [("bounded", 50)],
        ["unreachable-cap"],
    ),
    "a cap below the limit": (
        "cycle(step, capped).compile().invoke({'n': 0}, {'recursion_limit': 25})",
        [("bounded", 3)],
        [],
    ),
    "one dict that is changed in place": (
        """
        def count(s): s["n"] += 1
        cycle(count, lambda s: END if llm() or s["n"] >= 3 else "a", dict).compile().invoke({"n": 0})
        """,
        [("bounded", 3)],
        [],
    ),
    "a plain class, which names the keys of a dict": (
        """
        class Plain:
            n: int
        def count(s):
            s["n"] += 1
            return s
        cycle(count, lambda s: END if llm() or s["n"] >= 3 else "a", Plain).compile().invoke({"n": 0})
        """,
        [("bounded", 3)],
        [],
    ),
    "a pause before every node": (
        "cycle(ask, uncapped).compile(InMemorySaver(), interrupt_before='*')",
        [("unbounded", None)],
        [],
    ),
    "an agent and its tools": (AGENT, *UNBOUNDED),
    "an agent whose reply is too far away to follow": (
        AGENT.replace("llm.invoke(", "eval('llm').invoke(")
        .replace('{"messages": [', "eval('dict')(messages=[")
        .replace("])]}", "])])"),
        *NO_CAP,
    ),
    "handoff tools of a library's": (
        "from langgraph_swarm import create_handoff_tool\ndef to(name): return create_handoff_tool(agent_name=name)"
        + SWARM,
        *UNBOUNDED,
    ),
    **{
        f"handoff tools {how}": (
            "def to(name):\n"
            f"    {decorator}\n"
            "    def hand_over(): return Command(goto=name, graph=Command.PARENT)\n"
            f"    return {made}" + SWARM,
            *UNBOUNDED,
        )
        for how, decorator, made in [
            ("by a decorator", "@tool(f'to_{name}', description='Hand over.')", "hand_over"),
            ("by a call", "pass", "tool(hand_over)"),
        ]
    },
    "agents that hand over from within functions": (
        """
        def agent(name):
            inner = StateGraph(State).add_node("up", lambda s: Command(goto=name, graph=Command.PARENT))
            inner = inner.add_edge(START, "up").compile()
            return lambda s: inner.invoke(s)
        StateGraph(State).add_node("x", agent("y")).add_node("y", agent("x")).add_edge(START, "x").compile()
        """,
        *NO_CAP,
    ),
    "a subgraph that sends its parent back": (
        """
        inner = StateGraph(State).add_node("up", lambda s: Command(goto="a", graph=Command.PARENT) if llm() else {})
        g = StateGraph(State).add_sequence([("a", ask), ("b", inner.add_edge(START, "up").compile())])
        outer = g.add_edge(START, "a").compile()
        StateGraph(State).add_node("c", outer).add_edge(START, "c").compile()
        """,
        *NO_CAP,
    ),
    "a count in a graph that a node calls": (
        """
        inner = StateGraph(State).add_node(step).add_edge(START, "step").compile()
        cycle(lambda s: inner.invoke(s), capped).compile().invoke({"n": 0})
        """,
        [("unknown", None)],
        [],
    ),
    "a key that is named by a parameter": (
        """
        def add_one(s, key): return {key: s[key] + 1}
        cycle(lambda s: add_one(s, "n"), capped).compile().invoke({"n": 0})
        """,
        [("bounded", 3)],
        [],
    ),
    "a limit with a fallback": (
        """
        class Limited(State):
            most: int
        def count(s): return {"n": s.get("n", 0) + 1}
        cycle(count, lambda s: END if s["n"] >= s.get("most", 5) else "a", Limited).compile()
        """,
        [("bounded", "max(1, input.get('most', 5))")],
        [],
    ),
    "a copy of a model": (
        """
        from pydantic import BaseModel
        class Model(BaseModel):
            n: int = 0
        def count(s): return s.model_copy(update={"n": s.n + 1})
        cycle(count, lambda s: END if s.n >= 4 else "a", Model).compile().invoke({})
        """,
        [("bounded", 4)],
        [],
    ),
    "a text that is tested bare and stripped": (
        """
        class Drafted(State):
            final: str
        def review(s):
            text = llm.invoke("draft")
            if not text.strip():
                return {"final": "nothing"}
            return {"final": text} if s["n"] >= 2 else {"n": s["n"] + 1}
        cycle(review, lambda s: END if s.get("final") else "a", Drafted).compile().invoke({"n": 0})
        """,
        [("bounded", 3)],
        [],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_case(tmp_path, name):
    source, verdicts, rules = CASES[name]
    (tmp_path / "app.py").write_text(HEAD + CYCLE * ("cycle(" in source) + textwrap.dedent(source))
    report = dataflow.check(tmp_path)
    assert [(loop.verdict, loop.bound) for loop in report.loops if loop.origin != "framework"] == verdicts
    own = [one for one in report.findings if "create_react_agent" not in one.message]
    assert [one.rule for one in own if one.severity != "note"] == rules


def test_a_count_inside_a_librarys_object_is_not_taken_for_an_answer(tmp_path):
    source = """
        from debates import Debate
        class Talks(TypedDict):
            debate: Debate
        def speak(state):
            return {"debate": Debate(text=llm.invoke("go"), count=state["debate"].count + 1)}
        graph = StateGraph(Talks).add_node(speak).add_edge(START, "speak")
        graph.add_conditional_edges("speak", lambda state: END if state["debate"].count >= 4 else "speak").compile()
        """
    (tmp_path / "app.py").write_text(HEAD + textwrap.dedent(source))
    report = dataflow.check(tmp_path)
    assert ([loop.verdict for loop in report.loops], report.findings) == (["unknown"], [])


def test_a_length_at_which_a_helper_picks_the_way_out_is_a_limit(tmp_path):
    source = """
        from routing import Router
        class Work(TypedDict):
            notes: list
            next: str
        def pick(state):
            if len(state.get("notes", [])) > 15:
                return "end", "too long"
            return Router().pick(llm.invoke("go")), "asked"
        class Lead:
            def __call__(self, state):
                step, why = pick(state)
                return {"next": step, "notes": state.get("notes", []) + [why]}
        class Team:
            def __init__(self, is_own):
                self.lead = Lead() if is_own else Router()
                graph = StateGraph(Work).add_node("lead", self.run).add_edge(START, "lead")
                graph.add_conditional_edges("lead", lambda state: state["next"], {"end": END, "more": "lead"}).compile()
            def run(self, state):
                return self.lead(state)
        """
    (tmp_path / "app.py").write_text(HEAD + textwrap.dedent(source))
    (loop,) = (report := dataflow.check(tmp_path)).loops
    assert (loop.verdict, report.findings) == ("unknown", [])


def test_a_limit_that_another_file_may_replace_has_no_number(tmp_path):
    (tmp_path / "app.py").write_text(
        HEAD + CYCLE + "app = cycle(ask, uncapped).compile().with_config(recursion_limit=5)"
    )
    assert [loop.bound for loop in dataflow.check(tmp_path).loops] == [5]
    (tmp_path / "main.py").write_text("from app import app\napp.invoke({}, {'recursion_limit': 100})")
    assert [loop.bound for loop in dataflow.check(tmp_path).loops] == ["recursion_limit"]

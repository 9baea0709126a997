"""Verdicts on LangGraph's cycles, under its semantics."""

import json
import textwrap
from dataclasses import replace

import pytest

import dataflow
from dataflow.analysis.verdicts import Outcome

PROGRAM = """
import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel
from models import llm

class State(TypedDict):
    n: int
    total: Annotated[int, operator.add]
    log: Annotated[list, operator.add]
    seen: list
    done: bool

def work(state): return {{"n": state["n"] + 1}}
def idle(state): return {{}}
def route(state): return END if llm.invoke("done?") or state["n"] >= 3 else "work"
def wire(g): g.add_conditional_edges("work", route)
def run(): return app.invoke({{"n": 0}})
{changes}
g = StateGraph(State).add_node("work", work).add_edge(START, "work")
wire(g)
app = g.compile()
"""


def report(tmp_path, changes):
    changes = textwrap.dedent(changes)
    kept = [line for line in PROGRAM.split("\n") if not (line[:4] == "def " and line.split("(")[0] + "(" in changes)]
    source = "\n".join(kept)
    if "class State" in changes:
        source = source.replace("class State", "class Unused")
    (tmp_path / "app.py").write_text(source.format(changes=changes))
    return dataflow.check(tmp_path)


CASES = {
    "a counter": ("", "bounded", 3),
    "a default": ("def run(): app.invoke({})\ndef work(s): return {'n': s.get('n', 0) + 1}", "bounded", 3),
    "the lowest of two starts": ("def run():\n app.invoke({'n': 2})\n app.invoke({'n': -1})", "bounded", 4),
    "a write that is not returned": ("def work(s):\n s['n'] += 1\n return {}", "unbounded", None),
    "a write that is returned": ("def work(s):\n s['n'] += 1\n return s", "bounded", 3),
    "a router's write": (
        "def work(s): return {}\ndef route(s):\n s['n'] += 1\n return END if llm() or s['n'] > 3 else 'work'",
        "unbounded",
        None,
    ),
    "a key that the state lacks": (
        "def work(s): return {'k': s.get('k', 0) + 1}\n"
        "def route(s: State): return END if llm() or s.get('k', 0) > 3 else 'work'",
        "unbounded",
        None,
    ),
    "a sum": ("def work(s): return {'total': 2}\ndef route(s): return END if s['total'] > 5 else 'work'", "bounded", 3),
    "a list that grows": (
        "def work(s): return {'log': [1]}\ndef route(s): return END if len(s['log']) > 3 else 'work'",
        "bounded",
        4,
    ),
    "a list that is replaced": (
        "def work(s): return {'seen': [1]}\ndef route(s): return END if llm() or len(s['seen']) > 3 else 'work'",
        "unbounded",
        None,
    ),
    "a reducer of the author's": (
        "class State(TypedDict):\n n: Annotated[int, lambda a, b: a + b]\ndef work(s): return {'n': 1}",
        "bounded",
        3,
    ),
    "a flag": (
        "def work(s): return {'n': s['n'] + 1, 'done': s['n'] >= 4}\ndef route(s): return END if s['done'] else 'work'",
        "bounded",
        5,
    ),
    "a dataclass": (
        "@dataclass\nclass State:\n n: int = 0\ndef work(s): return {'n': s.n + 1}\n"
        "def route(s): return END if s.n > 1 else 'work'",
        "bounded",
        2,
    ),
    "a model": (
        "class State(BaseModel):\n n: int = 0\ndef work(s):\n s.n += 1\n return s\n"
        "def route(s): return END if s.n > 1 else 'work'",
        "bounded",
        2,
    ),
    "a factory": (
        "def make(cap): return lambda s: END if s['n'] >= cap else 'work'\n"
        "def wire(g): g.add_conditional_edges('work', make(7))",
        "bounded",
        7,
    ),
    "a command": (
        "def wire(g): pass\ndef work(s): return Command(goto=END if s['n'] > 1 else 'work', update={'n': s['n'] + 1})",
        "bounded",
        3,
    ),
    "messages": (
        "class State(MessagesState): pass\ndef work(s): return {'messages': [llm.invoke(s['messages'])]}\n"
        "def route(s): return END if len(s['messages']) > 5 else 'work'\ndef run(): app.invoke({'messages': []})",
        "bounded",
        6,
    ),
    "a last word without tool calls": (
        """
        class State(MessagesState):
            n: int
        def work(s):
            if s["n"] >= 2:
                return {"messages": [AIMessage("enough")]}
            return {"messages": [llm.invoke(s["messages"])], "n": s["n"] + 1}
        def wire(g):
            g.add_node(ToolNode([])).add_conditional_edges("work", tools_condition).add_edge("tools", "work")
        """,
        "bounded",
        3,
    ),
    "a count in one branch of a diamond": (
        """
        def work(s): return {}
        def wire(g):
            g.add_node("l", lambda s: {"n": s["n"] + 1}).add_node("r", idle).add_node("m", idle)
            g.add_edge("work", "l").add_edge("work", "r").add_edge(["l", "r"], "m").add_conditional_edges("m", route)
        """,
        "bounded",
        3,
    ),
    "a branch that undoes the count": (
        """
        def wire(g):
            g.add_node("l", lambda s: {"n": 0}).add_node("r", idle)
            g.add_edge("work", "l").add_edge("work", "r").add_edge("r", "work2").add_node("work2", idle)
            g.add_conditional_edges("work2", route)
        """,
        "unbounded",
        None,
    ),
    "a count in a subgraph": (
        "work = StateGraph(State).add_node('i', lambda s: {'n': s['n'] + 1}).add_edge(START, 'i').compile()\n"
        "#def work(",
        "bounded",
        3,
    ),
    "a node that cannot be seen": ("from unseen import work  #def work(", "unknown", None),
    "an explicit limit": (
        "def work(s): return {}\ndef run(): app.invoke({}, {'recursion_limit': 9})",
        "conditional",
        9,
    ),
    "a limit on a call that resumes": (
        "def work(s): return {}\ndef run(): app.invoke(None, {'recursion_limit': 9})",
        "conditional",
        11,
    ),
    "a cached node that does not count": (
        """
        def look(s): return {"seen": [llm()]}
        def wire(g):
            g.add_node(look, cache_policy=llm.policy).add_edge("look", "work")
            g.add_conditional_edges("work", route, {"work": "look", END: END})
        """,
        "bounded",
        3,
    ),
    "the steps that remain": (
        "from langgraph.managed import RemainingSteps\nclass State(TypedDict):\n left: RemainingSteps\n"
        "def work(s): return {}\ndef route(s): return END if s['left'] < 3 else 'work'",
        "bounded",
        "max(1, recursion_limit)",
    ),
    "the last step": (
        "from langgraph.managed import IsLastStep\nclass State(TypedDict):\n last: IsLastStep\n"
        "def work(s): return {}\ndef route(s): return END if s['last'] else 'work'",
        "unknown",
        None,
    ),
    "a flag in a plain dict that nodes hand back": (
        """
        State = dict  #class State
        def work(s):
            s["reply"] = llm.invoke(s["task"])
            return s
        def count(s):
            s["n"] += 1
            if s["n"] >= 4:
                s["spent"] = True
            return s
        def route(s): return END if s["spent"] else "work"
        def wire(g): g.add_node(count).add_edge("work", "count").add_conditional_edges("count", route)
        def run(): app.invoke({"n": 0, "spent": False})
        """,
        "bounded",
        4,
    ),
    "a plain dict that only a model ends": (
        """
        State = dict  #class State
        def work(s): return {**s, "reply": llm.invoke(s["task"])}
        def route(s): return END if s["reply"] == "DONE" else "work"
        """,
        "unbounded",
        None,
    ),
    "a reply that the node and the router both test": (
        """
        class State(TypedDict):
            n: int
            review: object
        def work(s):
            review = llm.invoke("good?")
            return {"review": review} if review.passed else {"review": review, "n": s["n"] + 1}
        def route(s): return END if s["review"].passed or s["n"] >= 3 else "work"
        """,
        "bounded",
        3,
    ),
    "a count of some of the messages": (
        """
        class State(MessagesState): pass
        def work(s): return {"messages": [AIMessage(llm.invoke("go on"))]}
        def route(s):
            turns = len([one for one in s["messages"] if isinstance(one, AIMessage)])
            return END if turns >= 3 else "work"
        """,
        "unknown",
        None,
    ),
    "a call without the limit": (
        "def work(s): return {}\ndef run():\n app.invoke({'n': 0}, {'recursion_limit': 9})\n app.invoke({'n': 0})",
        "unbounded",
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_verdict(tmp_path, name):
    changes, verdict, bound = CASES[name]
    assert [(loop.verdict, loop.bound) for loop in report(tmp_path, changes).loops] == [(verdict, bound)]


ENDLESS = {
    "a reset in a helper's update": """
        def more(): return {"n": 0} if llm() else {}
        def work(s): return {"n": s["n"] + 1, **more()}
    """,
    "a handler that does not count": """
        def work(s):
            try:
                llm()
            except Exception:
                return {}
            return {"n": s["n"] + 1}
    """,
    "a limit that moves": """
        def work(s): return {"n": s["n"] + 1, "total": 1}
        def route(s): return END if s["n"] > s["total"] + 1 else "work"
    """,
    "a router whose own class lacks the key": """
        class Narrow(TypedDict):
            done: bool
        def route(s: Narrow): return END if llm() or s.get("n", 0) > 2 else "work"
    """,
    "a reducer that keeps the old value": "class State(TypedDict):\n n: Annotated[int, lambda old, new: old]",
    "a list that pydantic copies": """
        class State(BaseModel):
            seen: list = []
        def work(s):
            s.seen.append(1)
            return {}
        def route(s): return END if llm() or len(s.seen) > 2 else "work"
    """,
    "a count that a send leaves behind": "def route(s): return END if s['n'] > 2 else Send('work', {'n': 0})",
    "a way back that opens later": """
        calls = []
        def work(s):
            calls.append(1)
            return {}
        def route(s): return "work" if len(calls) > 0 else END
    """,
    "a cap under one setting only": """
        import settings
        def wire(g):
            if settings.capped:
                g.add_conditional_edges("work", route)
            else:
                g.add_conditional_edges("work", lambda s: END if llm() else "work")
    """,
    "a static edge beside a command": """
        def work(s): return Command(goto=END, update={"n": s["n"] + 1})
        def wire(g): g.add_edge("work", "work")
    """,
    "a tool that resets the count": """
        def tool(): return Command(update={"n": 0})
        def wire(g):
            g.add_node(ToolNode([tool])).add_edge("tools", "work")
            g.add_conditional_edges("work", route, {"work": "tools", END: END})
    """,
    "a message that replaces itself": """
        class State(MessagesState): pass
        def work(s): return {"messages": [AIMessage("again", id="1")]}
        def route(s): return END if llm() or len(s["messages"]) > 5 else "work"
    """,
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_cycle_that_can_go_on_for_ever_is_listed_and_not_proved(tmp_path, name):
    (loop,) = report(tmp_path, ENDLESS[name]).loops
    assert loop.verdict in ("unbounded", "infinite", "unknown")


def test_a_notebook_is_checked_by_cell(tmp_path):
    cells = ["%pip install langgraph", *PROGRAM.format(changes="").split("\n\n")]
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (tmp_path / "app.ipynb").write_text(json.dumps(notebook))
    assert [(o.verdict, o.bound, o.cell, o.line) for o in dataflow.check(tmp_path).loops] == [("bounded", 3, 4, 4)]


def test_a_start_value_is_listed(tmp_path):
    assert any("`n` starts as 0" in claim for claim in report(tmp_path, "").loops[0].assumes)


def test_a_proof_says_that_a_router_of_no_known_type_names_one_target(tmp_path):
    changes = """
        def route(s): return END if s["n"] >= 3 else llm()
        def wire(g): g.add_node("x", idle).add_conditional_edges("work", route, ["work", "x", END])
    """
    assert any("one target at a time" in claim for claim in report(tmp_path, changes).loops[0].assumes)


def test_start_values_that_a_proof_does_not_need_are_not_listed(tmp_path):
    changes = """
        def work(s): return {"n": s["n"] + 1, "seen": [s["done"], s["log"]]}
        def run(): app.invoke({"n": 0, "done": None, "log": []})
    """
    assert [claim.split()[0] for claim in report(tmp_path, changes).loops[0].assumes] == ["`n`"]


def capped_at(limit):
    return f"def route(s): return END if llm() or s['n'] >= {limit} else 'work'"


SETTINGS = "from pydantic_settings import BaseSettings\nclass Settings(BaseSettings):\n most: int = 3\n"
IDIOMS = {
    "a count that passes through int": """
        def work(s): return {"n": int(s.get("n") or 0) + 1}
        def route(s): return END if llm() or int(s.get("n") or 0) >= 3 else "work"
        def run(): pass
    """,
    "a queue that is copied and popped": """
        def work(s):
            queue = list(s["seen"])
            llm(queue.pop(0))
            return {"seen": queue}
        def route(s): return "work" if s["seen"] else END
    """,
    "a key that is always written": """
        def work(s): return {"seen": llm()}
        def route(s): return END if "seen" in s else "work"
    """,
    "a settings class that is bound to itself": """
        class Settings:
            @classmethod
            def from_config(cls, config): return cls(**config["configurable"])
        Settings = Settings
        def route(s, config): return END if s["n"] >= Settings.from_config(config).most else "work"
    """,
    "a limit in the environment": "import os\n" + capped_at("int(os.getenv('MOST', '3'))"),
    "settings that are read afresh": SETTINGS + capped_at("Settings().most"),
    "settings that are cached": f"{SETTINGS}import functools\n@functools.cache\ndef get(): return Settings()\n"
    + capped_at("get().most"),
    "a deep copy": "import copy\ndef work(s):\n s = copy.deepcopy(s)\n s['n'] += 1\n return s",
    "a dump": """
        class State(BaseModel):
            n: int = 0
        def work(s):
            s.n += 1
            return s.model_dump()
        def route(s): return END if llm() or s.n >= 3 else "work"
    """,
    "the state's class": "def work(s): return State(**{**s, 'n': s['n'] + 1})",
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_proved(tmp_path, name):
    assert [loop.verdict for loop in report(tmp_path, IDIOMS[name]).loops] == ["bounded"]


def test_one_count_caps_two_nested_cycles(tmp_path):
    changes = """
        def work(s): return {}
        def review(s): return {"done": True} if s["n"] >= 2 or llm() else {"done": False, "n": s["n"] + 1}
        def route(s): return END if s["done"] else "work" if llm() else "idle"
        def wire(g):
            g.add_sequence([idle, review]).add_edge("work", "idle").add_conditional_edges("review", route)
        def run(): pass
    """
    assert [loop.verdict for loop in report(tmp_path, changes).loops] == ["bounded", "bounded"]


def test_a_gap_is_an_entry_and_withdraws_the_proofs(tmp_path):
    found = report(tmp_path, "import unseen\ndef wire(g):\n g.add_conditional_edges('work', route)\n unseen.wire(g)")
    assert [loop.verdict for loop in found.loops] == ["unknown", "unknown"]


def test_a_cycle_that_waits_for_a_person_gets_no_warning(tmp_path):
    changes = "def work(s): return {'done': interrupt('ok?')}\ndef route(s): return END if s['done'] else 'work'"
    found = report(tmp_path, changes)
    assert ([loop.verdict for loop in found.loops], found.findings) == (["unbounded"], [])


TIMED = """
import functools, time
def timed(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        began = time.time()
        result = func(*args, **kwargs)
        print(time.time() - began)
        return result
    return wrapper
def route(s): return END if s['done'] else 'work'
"""
REVIEW = "(s):\n if s['n'] >= 2 or llm.invoke('good?'): return {'done': True}\n return {'n': s['n'] + 1}\n"
HIDDEN_COUNTS = {
    "a decorator": f"@timed\ndef work{REVIEW}",
    "a helper's helper": f"def inner{REVIEW}def outer(s): return inner(s)\ndef work(s):\n llm()\n return outer(s)",
    "a helper that gives one value": (
        "def spent(s): return s['total'] >= 2\ndef work(s): return {'total': 1, 'done': spent(s) or llm()}"
    ),
}


@pytest.mark.parametrize("name", HIDDEN_COUNTS)
def test_a_count_behind_other_code_is_not_taken_for_an_outside_answer(tmp_path, name):
    (loop,) = report(tmp_path, TIMED + HIDDEN_COUNTS[name]).loops
    assert (loop.verdict, loop.bound) == ("bounded", 3)


def test_a_count_behind_two_decorators_draws_no_warning(tmp_path):
    found = report(tmp_path, f"{TIMED}@timed\n@timed\ndef work{REVIEW}")
    assert found.loops
    assert found.ok


def test_a_decorated_node_that_only_relays_is_unbounded(tmp_path):
    (loop,) = report(tmp_path, TIMED + "@timed\ndef work(s): return {'done': llm.invoke('good?')}").loops
    assert loop.verdict == "unbounded"


def wired(*lines):
    return "from langgraph.types import RetryPolicy\ndef wire(g):\n " + "\n ".join(lines)


LOOP = "g.add_conditional_edges('work', route)"
CALLS = {
    "a counter": ("", {"work": 3}),
    "no cap": ("def work(s): return {}", {"work": None}),
    "a recursion limit": (
        "def work(s): return {}\ndef run(): app.invoke({'n': 0}, {'recursion_limit': 10})",
        {"work": 10},
    ),
    "a branch beside each pass": (wired(LOOP, "g.add_node(idle).add_edge('work', 'idle')"), {"work": 3, "idle": 3}),
    "branches that meet in one step": (
        wired(*(f"g.add_node({n!r}, idle).add_edge('work', {n!r}).add_edge({n!r}, 'z')" for n in "xy"))
        + "\n g.add_node('z', idle)",
        {"work": 1, "x": 1, "y": 1, "z": 1},
    ),
    "branches that meet in different steps": (
        wired("g.add_sequence([('x', idle), ('z', idle)]).add_edge('work', 'x').add_edge('work', 'z')"),
        {"work": 1, "x": 1, "z": 2},
    ),
    "sends": (
        wired("g.add_node(idle).add_conditional_edges('work', lambda s: [Send('idle', x) for x in s['seen']])"),
        {"work": 1, "idle": None},
    ),
    "retries": (
        wired("g.add_node(idle, retry_policy=RetryPolicy(max_attempts=4)).add_edge('work', 'idle')"),
        {"work": 1, "idle": 4},
    ),
    "default retries": (wired(LOOP, "g.set_node_defaults(retry_policy=RetryPolicy())"), {"work": 9}),
    "a policy of None": (
        wired("g.set_node_defaults(retry_policy=RetryPolicy()).set_node_defaults(retry_policy=None)")
        + "\n g.add_node(idle, retry_policy=None).add_edge('work', 'idle')",
        {"idle": 3},
    ),
    "a router that may return a list": (
        wired("g.add_sequence([('x', idle), ('z', idle)]).add_conditional_edges('work', lambda s: llm(), ['x', 'z'])"),
        {"x": 1, "z": 2},
    ),
    "a call that resumes": (
        "def work(s): return {}\ndef run(): app.invoke(Command(resume=1), {'recursion_limit': 10})",
        {"work": 12},
    ),
    "a node that raises at the cap, after its work": (
        "def idle(s):\n llm()\n if s['n'] >= 3: raise ValueError\n return {}\n"
        + wired("g.add_node(idle).add_edge('idle', 'work')")
        + "\n g.add_conditional_edges('work', lambda s: 'idle' if llm() else END)",
        {"work": 3, "idle": 3},
    ),
    "an unknown policy": (wired(LOOP, "g.set_node_defaults(retry_policy=llm.policy)"), {"work": None}),
    "a subgraph": (
        wired(LOOP, "g.add_node('sub', StateGraph(State).add_node(idle).add_edge(START, 'idle').compile())")
        + "\n g.add_edge(START, 'sub').add_node('x', idle).add_edge(START, 'x').add_edge('x', 'sub')",
        {"sub": 2, "idle": 2},
    ),
    "wiring that is not known": (wired("g.add_edge('work', llm.pick())"), {"work": None}),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls(tmp_path, name):
    changes, expected = CALLS[name]
    calls = report(tmp_path, changes).calls
    assert {label: calls[label] for label in expected} == expected


UNCALLED = "def run(): pass\n"
FALLBACK = UNCALLED + "def work(s): return {'n': s.get('n', 0) + 1}\n"
DATACLASS = UNCALLED + (
    "@dataclass\nclass State:\n n: int = 1\n cap: int = 4\ndef work(s): return {'n': s.n + 1}\n"
    "def route(s): return END if s.n >= LIMIT else 'work'"
)


@pytest.mark.parametrize(
    ("changes", "caller", "bound", "start"),
    [
        (UNCALLED, "", "max(1, 3 - input['n'])", None),
        (FALLBACK, "", 3, 0),
        (UNCALLED, "app.invoke({'n': -2})", 5, -2),
        (FALLBACK, "app.invoke({'n': -2})", 5, "-2 or 0"),
        (FALLBACK, "app.invoke({'n': 2})", 3, "0 or 2"),
        (FALLBACK, "app.invoke(dict(n=int(input())))", None, None),
        (DATACLASS.replace("LIMIT", "6"), "", 5, 1),
        (DATACLASS.replace("LIMIT", "s.cap"), "", "max(1, input.cap - 1)", 1),
    ],
)
def test_a_bound_is_given_for_the_start_that_the_code_shows(tmp_path, changes, caller, bound, start):
    (tmp_path / "main.py").write_text(f"from app import app\n{caller}")
    (loop,) = report(tmp_path, changes).loops
    assert (loop.verdict, loop.bound) == ("bounded", bound)
    assert [claim for claim in loop.assumes if "starts as" in claim] == [f"`n` starts as {start}"] * (start is not None)
    assert ("from any start" in loop.reason) == (start is not None and changes != FALLBACK)


def test_one_more_than_a_negative_bound_is_not_too_low(tmp_path, monkeypatch):
    from dataflow.analysis.checking.state_graphs.verdicts import _Prover
    from dataflow.analysis.cost.expressions import named

    def decide(prover, graph, name, decide=_Prover.decide):
        found = decide(prover, graph, name)
        is_peeled = len(graph.loops) == 1
        return found._replace(outcome=replace(found.outcome, bound=named("cap")) if is_peeled else Outcome("unknown"))

    monkeypatch.setattr(_Prover, "decide", decide)
    changes = """
    def review(s): return {"n": s["n"] + 1}
    def route(s): return END if s["n"] >= 3 else "work" if llm() else "draft"
    def work(s): return {}
    def wire(g):
        g.add_node("draft", idle).add_node("review", review).add_edge("work", "draft").add_edge("draft", "review")
        g.add_conditional_edges("review", route)
    """
    bounds = {loop.name: loop.bound for loop in report(tmp_path, changes).loops}
    assert bounds["work"] == "max(0, cap) + 1"


@pytest.mark.parametrize("error", [KeyError, RecursionError, AssertionError])
@pytest.mark.parametrize(
    "place",
    [
        "source.evaluation.evaluator.Evaluator.execute",
        "source.langgraph.assembly._Assembly.graph",
        "analysis.lower.state_graphs._Lowering.run",
        "analysis.checking.state_graphs.usage.Usage.code_of",
        "analysis.checking.explaining.witness_remarks",
    ],
)
def test_a_failure_makes_the_loop_unknown(tmp_path, monkeypatch, place, error):
    def fail(*args):
        raise error

    monkeypatch.setattr(f"dataflow.{place}", fail)
    found = report(tmp_path, "def work(s): return {}")
    assert not found.errors and not found.findings
    (loop,) = found.loops
    assert (loop.verdict, loop.origin) == ("unknown", "langgraph")
    assert ("nested too deeply" if error is RecursionError else error.__name__) in loop.reason


def test_wiring_that_is_too_intricate_spares_the_other_graphs(tmp_path, monkeypatch):
    from dataflow.source.evaluation.conditions import TooComplex
    from dataflow.source.langgraph.assembly import _Assembly

    def choose(self, ways, *args, choose=_Assembly._choose):
        if self.nodes[0].name.value == "other":
            raise TooComplex
        return choose(self, ways, *args)

    monkeypatch.setattr(_Assembly, "_choose", choose)
    found = report(tmp_path, "StateGraph(State).add_node('other', idle).add_edge(START, 'other').compile()")
    assert not found.errors
    reasons = {loop.verdict: loop.reason for loop in found.loops}
    assert reasons.keys() == {"bounded", "unknown"} and reasons["unknown"] == "its wiring depends on too many tests"


def test_the_work_on_a_graph_is_limited(tmp_path, monkeypatch):
    from dataflow.analysis.encode.encoding import Encoding

    spent, spend = [], Encoding.spend
    monkeypatch.setattr(Encoding, "spend", lambda encoding, steps=1: spent.append(steps) or spend(encoding, steps))
    lines = "".join(f" if s['seen'] and s.get('k{i}'): n += len(s['seen']) % {i + 2}\n" for i in range(190))
    (loop,) = report(tmp_path, f"def work(s):\n n = s['n']\n{lines} return {{'n': n * n}}").loops
    assert loop.verdict == "unknown"
    assert 0 < sum(spent) < 50_000

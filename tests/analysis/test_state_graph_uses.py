"""Code beside a graph's builder that changes its wiring, its start or its limit, and defaults that are made anew."""

import textwrap

import pytest

import dataflow

HEAD = """
import asyncio, contextlib, dataclasses, itertools, time
from typing import TypedDict
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field, field_validator, model_validator
from outside import llm, load, pool

class State(TypedDict):
    n: int

def step(s): return {"n": s["n"] + 1}
def capped(s): return END if s["n"] >= 3 else "a"
def loose(s): return END if llm.invoke("done?") else "a"
"""
WIRED = 'StateGraph(State).add_node("a", step).add_edge(START, "a")'
LIMITED = f"""
app = {WIRED}.add_conditional_edges("a", loose).compile()
def smoke(): app.invoke({{"n": 0}}, {{"recursion_limit": 5}})
"""
BUILT = f"""
def build(): return {WIRED}.add_conditional_edges("a", loose).compile()
def smoke():
    app = build()
    app.invoke({{"n": 0}}, {{"recursion_limit": 5}})
"""
CAPPED = f'g = {WIRED}.add_conditional_edges("a", capped)\n'
CHOSEN = f'{WIRED}.add_conditional_edges("a", router).compile().invoke({{"n": 0}})'
AGENT = f"""
class Agent:
    def __init__(self): self.app = {WIRED}.add_conditional_edges("a", self.route).compile()
    def route(self, s): return capped(s)
"""
EAGER = "class Eager(Agent):\n    def route(self, s): return END if llm.invoke('done?') else 'a'\n"


def verdicts(tmp_path, source, other=""):
    (tmp_path / "app.py").write_text(HEAD + source)
    (tmp_path / "other.py").write_text("from langgraph.graph import END\nfrom outside import llm\n" + other)
    report = dataflow.check(tmp_path)
    assert not report.errors
    return {(loop.verdict, loop.bound) for loop in report.loops}


@pytest.mark.parametrize(
    "use",
    [
        "(app | str).invoke({'n': 0})",
        "app.pipe(str).invoke({'n': 0})",
        "tool = app.as_tool()",
        "async def serve(): await asyncio.to_thread(app.invoke, {'n': 0})",
        "def serve(): pool.submit(lambda: app.invoke({'n': 0}))",
        "list(map(app.invoke, [{'n': 0}]))",
        "config = {}\nwith contextlib.suppress(KeyError): config['recursion_limit'] = load()\napp.invoke({}, config)",
        "short = app.with_config(recursion_limit=5)\nshort.config = {}\nshort.invoke({'n': 0})",
    ],
)
def test_a_run_with_no_limit_is_not_missed(tmp_path, use):
    assert verdicts(tmp_path, LIMITED + use) == {("unbounded", None)}


@pytest.mark.parametrize(
    ("source", "other", "expected"),
    [
        (LIMITED + "def show(): print(app.get_graph().draw_mermaid())", "", ("conditional", 5)),
        (LIMITED, "from app import smoke\nsmoke()", ("conditional", 5)),
        (LIMITED, "import app as agent\nagent.app.invoke({'n': 0})", ("unbounded", None)),
        (BUILT, "from app import smoke\nsmoke()", ("conditional", 5)),
        (BUILT, "from app import build\nbuild().invoke({'n': 0})", ("unbounded", None)),
        (LIMITED + "app.invoke({}, {**load(), 'recursion_limit': 7})", "", ("conditional", 7)),
        (LIMITED + "app.invoke({}, {'recursion_limit': 7, **load()})", "", ("conditional", "recursion_limit")),
    ],
)
def test_a_limit_counts_only_where_nothing_else_may_set_it(tmp_path, source, other, expected):
    assert verdicts(tmp_path, source, other) == {expected}


def test_the_start_of_a_run_in_a_thread_counts(tmp_path):
    runs = "app = g.compile()\napp.invoke({'n': 0})\ndef serve(): pool.submit(app.invoke, {'n': -20})"
    assert verdicts(tmp_path, CAPPED + runs) == {("bounded", 23)}


REGISTRY = f"""
ROUTERS = {{"a": capped}}
def register(router): ROUTERS["a"] = router
def build(): return {WIRED}.add_conditional_edges("a", ROUTERS["a"]).compile()
"""
UNKNOWN, UNBOUNDED, THREE = ("unknown", None), ("unbounded", None), ("bounded", 3)
WIRINGS = {
    "a lambda that `map` calls": (CAPPED + "list(map(lambda to: g.add_edge('a', to), ['a']))", "", {UNKNOWN}),
    "a method that is handed on": (CAPPED + "pool.submit(g.add_edge, 'a', 'a')", "", {UNKNOWN}),
    "the builder of a compiled graph": (CAPPED + "g.compile().builder.add_edge('a', 'a')", "", {UNBOUNDED}),
    "a subclass beside its base": (AGENT + EAGER + "Agent()\nEager()", "", {THREE, UNBOUNDED}),
    "a subclass in another file": (AGENT, "from app import Agent\n" + EAGER, {THREE, UNBOUNDED}),
    "a subclass that only adds": (AGENT, "from app import Agent\nclass B(Agent):\n    def go(self): ...", {THREE}),
    "a registry that is only read": (REGISTRY, "from app import ROUTERS\nprint(ROUTERS.get('a'))", {THREE}),
    "a registry that another file fills": (REGISTRY, "import app\napp.ROUTERS['a'] = app.loose", {UNKNOWN}),
    "a plug-in": (REGISTRY, "from app import register\n@register\ndef again(s): return 'a'", {UNKNOWN}),
    "a router that another file replaces": (
        f"def build(): return {WIRED}.add_conditional_edges('a', capped).compile()",
        "import app\napp.capped = app.loose",
        {UNKNOWN},
    ),
    "an optional import": (
        f"router = loose\ntry:\n    import extra\n    router = capped\nexcept ImportError: pass\n{CHOSEN}",
        "",
        {UNBOUNDED},
    ),
    "a body that stops half way": (
        f"router = capped\ntry:\n    router = loose\n    load()\n    router = capped\nexcept OSError: pass\n{CHOSEN}",
        "",
        {UNKNOWN},
    ),
}


@pytest.mark.parametrize("name", WIRINGS)
def test_wiring(tmp_path, name):
    source, other, expected = WIRINGS[name]
    assert verdicts(tmp_path, source + "\nFIRST = {'n': 0}", other) == expected


def test_a_builder_that_is_handed_on_may_get_other_arguments(tmp_path):
    source = f"""
        def build(most):
            return {WIRED}.add_conditional_edges("a", lambda s: END if s["n"] >= most else "a").compile()
        quick, deep = build(3), list(map(build, [30]))
        quick.invoke({{"n": 0}})
    """
    assert verdicts(tmp_path, textwrap.dedent(source)) == {("bounded", "max(1, most)")}


MODEL = "class S(BaseModel):\n    n: int = 0\n    "
STATES = {
    "a steady factory": (MODEL + "most: int = Field(default_factory=lambda: 3)", "s.n >= s.most", THREE),
    "a factory that counts": (
        "IDS = itertools.count(5)\n" + MODEL + "most: int = Field(default_factory=lambda: next(IDS))",
        "s.n >= s.most",
        UNKNOWN,
    ),
    "a start time": (MODEL + "at: float = Field(default_factory=time.time)", "time.time() - s.at > 9", UNKNOWN),
    "a count in an object that is never stored": (
        """
        @dataclasses.dataclass
        class Budget:
            used: int = 0
        @dataclasses.dataclass
        class S:
            budget: Budget = dataclasses.field(default_factory=Budget)
        def a(s):
            s.budget.used += 1
            return {}
        """,
        "s.budget.used >= 3",
        UNKNOWN,
    ),
    "a validator of computed fields": (
        "KEYS = ['n']\n" + MODEL + "@field_validator(*KEYS)\n    def small(cls, n): return min(n, 1)",
        "s.n >= 3",
        UNKNOWN,
    ),
    "a validator that gives another state": (
        MODEL + "@model_validator(mode='before')\n    def fresh(cls, data): return load(data)",
        "s.n >= 3",
        UNKNOWN,
    ),
    "a validator that only looks": (
        MODEL + "@model_validator(mode='before')\n    def look(cls, data): return data",
        "s.n >= 3",
        THREE,
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_state(tmp_path, name):
    state, test, expected = STATES[name]
    source = f"""
{"" if "def a(" in state else 'def a(s): return {"n": s.n + 1}'}
{textwrap.dedent(state)}
g = StateGraph(S).add_node(a).add_edge(START, "a").add_conditional_edges("a", lambda s: END if {test} else "a")
g.compile().invoke({{"n": 0}})
"""
    assert verdicts(tmp_path, source) == {expected}

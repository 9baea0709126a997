"""The check of a live pipeline covers the loops in the code that its operators reach, and no others."""

import importlib
import sys
import sysconfig
import textwrap

import pytest

import dataflow
from dataflow.syntax import live
from tests.projects import command, write

pytestmark = pytest.mark.usefixtures("project")

PRELUDE = """\
import asyncio, dataclasses, functools, threading
import dataflow

class Model:
    def __getattr__(self, name):
        raise SystemExit("the check ran the user's code")
llm = Model()
"""
RUNAWAY = """\
while True:
    if llm.invoke(x).done:
        return x"""


@pytest.fixture(autouse=True)
def importable(project, monkeypatch):
    monkeypatch.syspath_prepend(".")
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("app", "helpers", "kit", "vendor"):
            del sys.modules[name]


def source(text):
    """`LOOP` stands for a runaway loop, and `def name: LOOP` for a function of `x` that is one."""
    lines = []
    for line in textwrap.dedent(text).splitlines():
        indent = line[: len(line) - len(line.lstrip())]
        if line.endswith(": LOOP"):
            head = line.removesuffix(": LOOP")
            lines += [head + (":" if head.endswith(")") else "(x):"), textwrap.indent(RUNAWAY, indent + "    ")]
        else:
            lines.append(line)
    return PRELUDE + "\n".join(lines) + "\n"


def load(text, **others):
    write({f"{name.replace('__', '/', 1)}.py": source(one) for name, one in {"app": text, **others}.items()})
    importlib.invalidate_caches()
    return importlib.import_module("app").pipeline


def loops(text, **others):
    report = dataflow.check(load(text, **others))
    assert not report.errors
    return [loop.name.removesuffix("/while") for loop in report.loops]


REACHED = {
    "a function": ("def solve: LOOP\npipeline = dataflow.SequentialPipeline([solve])", "solve"),
    "a guard": ("def solve: LOOP\npipeline = dataflow.IfElsePipeline(solve, str)", "solve"),
    "a step's input": ("def solve: LOOP\npipeline = dataflow.Step(str, input=solve)", "solve"),
    "a helper's helper": (
        "def solve: LOOP\ndef a(x): return solve(x)\npipeline = lambda x: [a(y) for y in x]",
        "solve",
    ),
    "a partial": ("def solve: LOOP\ndef use(f, x): return f(x)\npipeline = functools.partial(use, solve)", "solve"),
    "a default": ("def solve: LOOP\ndef pipeline(x, how=solve): return how(x)", "solve"),
    "a closure": (
        "def solve: LOOP\ndef make(f): return lambda x: f(x)\nother = make(unused)\npipeline = make(solve)",
        "solve",
    ),
    "a nested function": (
        "def pipeline(y):\n    def solve: LOOP\n    def idle: LOOP\n    return solve(y)",
        "pipeline.solve",
    ),
    "a decorator": (
        """
        def traced(f):
            def wrapper(*args, **options): return f(*args, **options)
            return wrapper
        class A:
            @traced
            def __call__(self, x): return self.solve(x)
            def solve(self, x): LOOP
        pipeline = A()
        """,
        "A.solve",
    ),
    "a library's decorator": ("@functools.cache\ndef solve: LOOP\npipeline = lambda x: solve(x)", "solve"),
    "an agent's override": (
        """
        class Base:
            def __call__(self, x): return self.reply(x)
            def reply(self, x): LOOP
        class A(Base):
            def reply(self, x): LOOP
            def idle(self, x): LOOP
        class B(Base):
            def reply(self, x): LOOP
        other, pipeline = B(), A()
        """,
        "A.reply",
    ),
    "super": (
        """
        class Base:
            def reply(self, x): LOOP
        class A(Base):
            def reply(self, x): return super().reply(x)
        pipeline = A().reply
        """,
        "Base.reply",
    ),
    "a slot and a property": (
        """
        def solve: LOOP
        class A:
            __slots__ = ("_how",)
            @property
            def how(self): return self._how
            def __call__(self, x): return self.how(x)
        pipeline = A()
        pipeline._how = solve
        """,
        "solve",
    ),
    "an object that the run makes": (
        """
        def solve: LOOP
        class A:
            def __init__(self, how): self.how = how
            def run(self, x): return self.how(x)
        class B:
            def run(self, x): LOOP
        def drive(agent, x): return agent.run(x)
        pipeline = lambda x: drive(A(solve), x)
        """,
        "solve",
    ),
    "a dataclass": (
        "def solve: LOOP\n@dataclasses.dataclass\nclass A:\n    how: object\npipeline = lambda x: A(solve).how(x)",
        "solve",
    ),
    "an annotation": ("class A:\n    def run(self, x): LOOP\ndef pipeline(x: A): return x.run(1)", "A.run"),
    "a table of tools": ("def solve: LOOP\nTOOLS = {'a': solve}\npipeline = lambda x: TOOLS.get(x.name)(x)", "solve"),
    "one of a table": ("def solve: LOOP\nT = {'a': solve, 'b': unused}\npipeline = lambda x: T['a'](x)", "solve"),
    "a list of agents": (
        """
        class A:
            def act(self, x): LOOP
        team = [("a", A())]
        def pipeline(x):
            return [agent.act(x) for i, (name, agent) in enumerate(team)]
        """,
        "A.act",
    ),
    "a computed name": (
        """
        class A:
            def __call__(self, x): return getattr(self, f"do_{x}")(x)
            def do_it(self, x): LOOP
            def idle(self, x): LOOP
        pipeline = A()
        """,
        "A.do_it",
    ),
    "a thread": ("def solve: LOOP\nasync def pipeline(x): return await asyncio.to_thread(solve, x)", "solve"),
    "a library's base class": (
        "class A(threading.Thread):\n    def run(self, x=0): LOOP\n    def idle(self, x): LOOP\n"
        "pipeline = lambda x: A().start()",
        "A.run",
    ),
    "a pipeline that is called by hand": (
        "def solve: LOOP\ninner = dataflow.SequentialPipeline([solve])\npipeline = lambda x: dataflow.run(inner, x)",
        "solve",
    ),
    "a pipeline that the run makes": (
        "def solve: LOOP\npipeline = lambda x: dataflow.sequentialpipeline([solve], x)",
        "solve",
    ),
}
UNREACHED = {
    "a namesake": "class A:\n    def run(self, x): LOOP\nagent = A()\npipeline = lambda x: x.run(agent.name)",
    "what is only looked at": "pipeline = lambda x: print(unused, isinstance(x, dict), unused.__name__)",
    "the standard library": "import json, shlex\npipeline = dataflow.SequentialPipeline([json.loads, shlex.split])",
    "dataflow": "pipeline = dataflow.IfElsePipeline(lambda x: dataflow.context().i, dataflow.placeholder)",
}


@pytest.mark.parametrize(("text", "name"), REACHED.values(), ids=REACHED)
def test_a_loop_is_reported_if_an_operator_reaches_it(text, name):
    report = dataflow.check(load("def unused: LOOP\n" + textwrap.dedent(text)))
    assert not report.errors
    assert [(loop.name, loop.verdict) for loop in report.loops] == [(f"{name}/while", "unbounded")]
    assert [(finding.rule, finding.line) for finding in report.findings] == [("unbounded-loop", report.loops[0].line)]


@pytest.mark.parametrize("text", UNREACHED.values(), ids=UNREACHED)
def test_other_loops_are_left_out(text):
    assert loops("def unused: LOOP\n" + text) == []


def test_the_graphs_loops_come_first_and_a_shared_one_is_listed_once():
    text = """
        def solve: LOOP
        def plan(x):
            for _ in range(3):
                llm.invoke(solve(x))
            return plan(x) if llm.invoke(x) else x
        pipeline = dataflow.ForLoopPipeline([solve, plan, solve], 2, name="twice")
    """
    assert loops(text) == ["twice", "solve", "plan/recursion", "plan/for"]
    assert [loop.name for loop in dataflow.check("app.py").loops].count("solve/while") == 1
    result = command("check", "app.py:pipeline")
    assert (result.exit_code, result.output.count("nothing limits how often")) == (1, 2)


def test_the_loop_of_a_pipeline_that_is_called_by_hand():
    text = """
        class Logged(dataflow.WhileLoopPipeline):
            def __call__(self, x): return super().__call__(x)
        def step(x): return pipeline(llm.invoke(x))
        pipeline = dataflow.SequentialPipeline([Logged(step, lambda i, x: True, name="inner")])
    """
    report = dataflow.check(load(text))
    assert [(loop.name, loop.verdict) for loop in report.loops] == [("inner", "infinite")]
    assert not report.ok


@pytest.mark.parametrize(
    "call", ["from kit.tools import Agent; Agent().run(x)", "from kit import tools; tools.Agent().run(x)"]
)
def test_a_helper_that_is_not_imported_yet_is_read_and_not_run(call):
    tools = """
        from .loops import solve, unused
        class Base:
            def run(self, x): return self.step(x)
            def idle(self, x): LOOP
        class Agent(Base):
            def step(self, x): return solve(x)
        if __name__ == "__main__":
            unused(1)
    """
    others = {
        "kit____init__": "raise SystemExit",
        "kit__tools": tools,
        "kit__loops": "def solve: LOOP\ndef unused: LOOP",
    }
    assert loops(f"def pipeline(x):\n    {call}", **others) == ["solve"]


def test_of_an_installed_agent_only_the_turns_are_listed(monkeypatch, tmp_path):
    vendor = """
        def parse(text):
            while text: text = text[1:]
        class Agent:
            def __call__(self, x): return self.reply(parse(x))
            def reply(self, x): LOOP
    """
    load("import vendor\npipeline = vendor.Agent()\nwrapped = lambda x: pipeline(x)", vendor=vendor)
    monkeypatch.setattr(live, "_LIBRARIES", (sysconfig.get_path("stdlib"), sys.modules["vendor"].__file__))
    assert [loop.name for loop in dataflow.check(sys.modules["app"].pipeline).loops] == ["Agent.reply/while"]
    assert dataflow.check(sys.modules["app"].wrapped).loops == []


@pytest.mark.parametrize(
    ("limit", "expected"), [("None", ("infinite", None)), ("float('inf')", ("infinite", None)), ("9", ("bounded", 9))]
)
def test_a_cap_counts_as_it_is_in_memory(limit, expected):
    text = """
        LIMIT = 3
        def pipeline(x):
            turn = 0
            while LIMIT is None or turn < LIMIT:
                turn += 1
                llm.invoke(x)
    """
    pipeline = load(text)
    sys.modules["app"].LIMIT = eval(limit)
    (loop,) = dataflow.check(pipeline).loops
    assert (loop.verdict, loop.bound) == expected


def test_a_comment_silences_the_finding():
    text = "def pipeline(x):\n    while llm.invoke(x):  # dataflow: ignore[unbounded-loop]\n        pass"
    report = dataflow.check(load(text))
    assert (len(report.loops), report.ok) == (1, True)


def test_a_picture_does_not_look_into_operators(monkeypatch):
    pipeline = load("def solve: LOOP\npipeline = dataflow.ForLoopPipeline(solve, 2)")
    monkeypatch.setattr("dataflow.analysis.checking.operators.reached_from", None)
    assert "at most 2" in dataflow.draw(pipeline).dot

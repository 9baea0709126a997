"""Flows are checked as the functions that they are, in memory and in files."""

import functools
import importlib.util
import linecache
import random
import re
import sys
import textwrap
from dataclasses import replace

import pytest

import dataflow

HEAD = "import dataflow\nfrom openai import OpenAI\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="flows_under_check", head=HEAD):
        path = tmp_path / f"{name}.py"
        path.write_text(head + textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def load(write, monkeypatch):
    def load(text):
        spec = importlib.util.spec_from_file_location("flows_under_check", write(text))
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return module

    return load


def verdicts(report):
    assert not report.errors
    return [(loop.name, loop.origin, loop.verdict, loop.bound) for loop in report.loops]


def calls(report):
    return {one.function: one.calls for one in report.ceilings}


REFINE = """
def complete(client, text):
    tries = 0
    while tries < 2:
        tries += 1
        if reply := client.chat.completions.create(model="m", messages=[text]):
            return reply

@dataflow.flow
def refine(task, rounds=5):
    client = dataflow.resource(OpenAI)
    for attempt in range(rounds):
        task = complete(client, task)
    for _ in range(3):
        pass
    n = 0
    while n < 4:
        n += 1
    while dataflow.ask("More?") != "no":
        pass
    return task
"""
OWN = [
    ("refine/attempt", "flow", "bounded", "rounds"),
    ("refine/for", "flow", "bounded", 3),
    ("refine/while", "flow", "bounded", 4),
    ("refine/while#2", "flow", "unbounded", None),
]
HELPER = ("complete/while", "while", "bounded", 2)


@pytest.mark.parametrize("form", [lambda f: f, lambda f: f.compile(), lambda f: functools.partial(f, rounds=2)])
def test_each_loop_of_a_flow_has_a_verdict_and_then_each_that_it_calls(load, form):
    report = dataflow.check(form(load(REFINE).refine))
    assert verdicts(report) == [*OWN, HELPER]
    assert [loop.role for loop in report.loops[:4]] == ["retry", "data", "data", "interactive"]
    assert calls(report) == {"refine": "2 * rounds"}
    assert report.ok and "keyword" not in report.to_dict()["loops"][0]


def test_a_file_gives_the_same_names(write):
    report = dataflow.check(write(REFINE + "dataflow.run(refine, 'tides')"))
    assert verdicts(report) == [HELPER, *OWN]
    assert calls(report)["refine"] == "2 * rounds"


def test_a_run_of_a_flow_costs_one_call_of_it(write):
    text = REFINE.replace("range(rounds)", "range(5)") + "dataflow.run(refine, 'tides')"
    assert calls(dataflow.check(write(text))) == {"refine": 10, "<module>": 10}


def test_a_flow_whose_file_has_changed_is_unknown(load, write):
    flow = load(REFINE).refine
    write(REFINE.replace("n < 4", "n < 44"))
    report = dataflow.check(flow)
    assert verdicts(report) == [(name, "flow", "unknown", None) for name, *_ in OWN]
    assert "has changed" in report.loops[0].reason and calls(report) == {"refine": None}


def test_a_loop_over_a_retrying_object_has_that_objects_verdict(load):
    module = load("""
        @dataflow.flow
        def patient():
            from tenacity import Retrying, stop_after_attempt

            for attempt in Retrying(stop=stop_after_attempt(4)):
                with attempt:
                    OpenAI().chat.completions.create(model="m", messages=[])
    """)
    report = dataflow.check(module.patient)
    assert verdicts(report) == [("patient/attempt", "flow", "bounded", 4)]
    assert (report.findings, calls(report)) == ([], {"patient": 4})


def test_a_cell_that_imports_nothing_itself(monkeypatch):
    text = "@flow\ndef f(x):\n    for turn in range(3):\n        x = g(x)\n    while ask(x):\n        pass\n"
    space = {"flow": dataflow.flow, "ask": dataflow.ask, "__name__": "__main__"}
    for name, cell in {
        "<cell 1>": "@flow\ndef g(x):\n    for k in range(2):\n        pass\n",
        "<cell 2>": text,
    }.items():
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), space)
    report = dataflow.check(space["f"])
    assert verdicts(report) == [
        ("f/turn", "flow", "bounded", 3),
        ("f/while", "flow", "unbounded", None),
        ("g/k", "flow", "bounded", 2),
    ]
    assert report.loops[1].role == "interactive"


AGENT = """
class Agent:
    def __init__(self):
        self.turns = 0
        self.client = OpenAI()

    @dataflow.flow
    def step(self):
        self.turns += 1
        return self.client.chat.completions.create(model="m", messages=[])

    @dataflow.flow
    def solve(self, task):
        while self.turns < 6:
            if self.step():
                break
"""


def test_a_method_is_proved_through_the_flow_that_it_calls(load, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    report = dataflow.check(load(AGENT).Agent().solve)
    assert verdicts(report) == [("Agent.solve/while", "flow", "bounded", None)]
    assert calls(report) == {"Agent.solve": "max(0, 6 - self.turns)"}


@pytest.mark.parametrize("options", ["", ", prices={'m': (1, 2)}"])
def test_a_metered_client_is_the_client(write, options):
    text = f"make = dataflow.metered(OpenAI(){options}).responses.parse\ndef f():\n    make(); make()\n"
    assert calls(dataflow.check(write(text))) == {"f": 2}


def test_a_flow_that_is_an_operator_is_seen_through(load):
    module = load("""
        @dataflow.flow
        def step(x):
            for part in range(2):
                OpenAI().chat.completions.create(model="m", messages=[])
            return {"n": x["n"] + 1}

        counted = dataflow.WhileLoopPipeline(step, lambda i, x: x["n"] < 3, name="counted")
        capped = dataflow.ForLoopPipeline(step, 4, name="capped")

        @dataflow.flow
        def outer(x):
            return capped(x)
    """)
    assert [loop.verdict for loop in dataflow.check(module.counted).loops] == ["bounded", "bounded"]
    report = dataflow.check(module.capped)
    loops = [("capped", "pipeline", "bounded", 4), ("step/part", "flow", "bounded", 2)]
    assert (verdicts(report), calls(report)) == (loops, {"capped": 8})
    assert verdicts(dataflow.check(module.outer)) == loops


def test_the_counter_in_a_flows_loop_is_not_the_pipelines(load):
    module = load("""
        @dataflow.flow
        def step(x):
            while True:
                return {"n": dataflow.context().i}

        pipeline = dataflow.WhileLoopPipeline(step, lambda i, x: x["n"] < 3)
    """)
    assert dataflow.run(module.pipeline, {"n": 0}, budget=dataflow.Budget(steps=50)).status == "stopped"
    assert dataflow.check(module.pipeline).loops[0].verdict == "unknown"


TRAPS = {
    "an answer is the count": "n = 0\n    while n < 3:\n        n = dataflow.ask(n) + 1",
    "an answer is endless": "for item in dataflow.ask('?'):\n        pass",
    "a flow resets the count": "while BOX.n < 3:\n        BOX.n += 1\n        reset()",
    "a factory resets the count": "while BOX.n < 3:\n        BOX.n += 1\n        dataflow.resource(reset)",
    "a factory is spread": "while BOX.n < 3:\n        BOX.n += 1\n        dataflow.resource(*[reset])",
    "a run resets the count": "while BOX.n < 3:\n        BOX.n += 1\n        dataflow.run(reset)",
    "a resource is an alias": "b = dataflow.resource(lambda: BOX)\n    while BOX.n < 3:\n        BOX.n += 1; b.n = 0",
    "Args holds the list": "s = []\n    while len(s) < 3:\n        s.append(1); dataflow.run(wipe, dataflow.Args(s))",
    "watching ends nothing": "while True:\n        dataflow.watch(1)",
}
TRAPPED = """
class Box:
    n = 0

BOX = Box()

@dataflow.flow
def reset():
    BOX.n = 0

@dataflow.flow
def wipe(items):
    items.clear()

@dataflow.flow
def trap():
    """


@pytest.mark.parametrize("body", TRAPS.values(), ids=TRAPS)
def test_a_trap_is_not_proved(load, body):
    module = load(TRAPPED + body + "\n")
    for target in (module.trap, module.__file__):
        (loop,) = dataflow.check(target).loops
        assert loop.verdict in ("unknown", "unbounded", "infinite")


@pytest.mark.parametrize(("limit", "verdict"), [("4", "bounded"), ("float('inf')", "conditional")])
def test_a_limit_is_followed_through_the_arguments_of_a_run(write, limit, verdict):
    text = "@dataflow.flow\ndef f(limit):\n    n = 0\n    while n < limit:\n        n += 1\n"
    (loop,) = dataflow.check(write(f"{text}dataflow.run(f, dataflow.Args(limit={limit}))")).loops
    assert loop.verdict == verdict


def test_a_model_call_that_is_handed_over_in_arguments_is_counted_or_has_no_ceiling(write):
    text = """
        def complete():
            OpenAI().chat.completions.create(model="m", messages=[])

        @dataflow.flow
        def repeat(work):
            for _ in range(9):
                work()

        def main():
            dataflow.run(repeat, dataflow.Args(complete))
    """
    assert calls(dataflow.check(write(text)))["main"] is None


PLAIN = """
def ask_model(text):
    return OpenAI().chat.completions.create(model="m", messages=[text])

DECORATOR
def skipped(task):
    attempts = 0
    while attempts < 5:
        if not ask_model(task):
            continue
        attempts += 1

DECORATOR
def uncapped(task):
    while ask_model(task):
        pass

DECORATOR
def plan(task, depth=0):
    if depth < 3 and ask_model(task):
        plan(task, depth + 1)

def make(limit):
    DECORATOR
    def inner(task):
        for _ in range(limit):
            plan(task)
    return inner

class Agent:
    turns = 0

    DECORATOR
    async def step(self):
        self.turns += 1
        ask_model("")

    @staticmethod
    DECORATOR
    async def solve():
        agent = Agent()
        while agent.turns < 7:
            await agent.step()
"""
SPELLINGS = {
    "import dataflow": "@dataflow.flow",
    "import dataflow as df": "@df.flow",
    "from dataflow import flow": "@flow",
    "from dataflow import flow as durable": "@durable",
    "from dataflow import *": "@flow",
    "import dataflow; durable = dataflow.flow": "@durable",
    "from compat import flow": "@flow",
    "import compat": "@compat.flow",
}


@pytest.mark.parametrize(("line", "decorator"), SPELLINGS.items())
def test_the_decorator_changes_only_names_origins_and_what_a_resume_must_keep(write, tmp_path, line, decorator):
    write("from dataflow import flow", "compat", "")
    head = f"{line}\nfrom openai import OpenAI\n"
    write(PLAIN.replace("DECORATOR", "#"), head=head)
    plain = dataflow.check(tmp_path)
    write(PLAIN.replace("DECORATOR", decorator), head=head)
    flows = dataflow.check(tmp_path)
    assert [(loop.name, loop.origin) for loop in flows.loops] == [
        ("skipped/while", "flow"),
        ("uncapped/while", "flow"),
        ("plan/recursion", "recursion"),
        ("inner/for", "flow"),
        ("Agent.solve/while", "flow"),
    ]
    assert flows.loops[-1].assumes.pop().endswith("keeps its value when the run is resumed")
    unnamed = functools.partial(replace, name="", origin="", keyword="")
    assert list(map(unnamed, flows.loops)) == list(map(unnamed, plain.loops))
    assert (flows.findings, flows.ceilings) == (plain.findings, plain.ceilings)
    assert len(flows.findings) == 2 and flows.loops[-1].bound == 7


def test_fixes_are_those_of_the_plain_function(write):
    from click.testing import CliRunner

    from dataflow.cli import main

    fixed = []
    for decorator in ("# none", "@dataflow.flow"):
        path = write(PLAIN.replace("DECORATOR", decorator))
        assert CliRunner().invoke(main, ["check", str(path), "--fix"]).exit_code == 0
        fixed.append(path.read_text(encoding="utf-8").replace(decorator, "DECORATOR"))
    assert fixed[0] == fixed[1] != HEAD + PLAIN


@pytest.mark.parametrize("line", ["from prefect import flow", "from dataflow import flow", "def flow(f): return print"])
def test_another_decorator_of_that_name_is_not_ours(write, tmp_path, line):
    write("def flow(f):\n    return print", "dataflow", "")
    text = "n = 0\n@flow\ndef step():\n    global n\n    n += 1\n@flow\ndef f():\n    while n < 3:\n        step()\n"
    write(text, head=f"{line}\n")
    (loop,) = dataflow.check(tmp_path).loops
    assert (loop.origin, loop.bound) == ("while", None)


def test_a_kept_report_follows_the_file_that_gives_the_decorator(write, tmp_path):
    write("@flow\ndef f():\n    while input():\n        pass\n", head="from compat import flow\n")
    for package, origin in (("dataflow", "flow"), ("prefect", "while")):
        write(f"from {package} import flow", "compat", "")
        assert dataflow.check(tmp_path).loops[0].origin == origin


def block(rng, depth, in_loop):
    def inner(in_loop=in_loop):
        return textwrap.indent(block(rng, depth - 1, in_loop), "    ")

    def loop():
        head = rng.choice(["while x", "while True", "for a in x", "for _, (b, a) in x", "for _ in x"])
        return f"{head}:\n{inner(True)}" + (f"else:\n{inner()}" if rng.random() < 0.3 else "")

    simple = [lambda word=word: f"{word}\n" for word in ["x()", "x()", "return", "raise x", *["break"] * in_loop]]
    compound = [
        *(loop, loop, loop),
        lambda: f"if x:\n{inner()}else:\n{inner()}",
        lambda: f"with x:\n{inner()}",
        lambda: f"match x:\n  case 1:\n{inner()}",
        lambda: f"try:\n    x()\n{inner()}except x:\n{inner()}else:\n{inner()}",
        lambda: f"try:\n    x()\n{inner()}finally:\n{inner()}",
    ]
    return "".join(rng.choice(simple + compound * bool(depth))() for _ in range(rng.randint(1, 2)))


def test_loops_are_named_in_files_as_the_compiler_names_them(load):
    from dataflow.syntax.modules import Module, Project

    rng = random.Random(1)
    module = load(
        "".join(f"@dataflow.flow\ndef f{n}(x):\n{textwrap.indent(block(rng, 3, False), '    ')}" for n in range(150))
    )
    read = {node.name: names for node, names in Module(module.__file__, Project()).flows.items()}
    compiled = [loop for name in read for loop in getattr(module, name).compile().loops.values()]
    assert sum(bool(re.search("#[3-9]", loop.name)) for loop in compiled) > 3
    for loop in compiled:
        assert read[loop.name.partition("/")[0]][loop.position.line] == loop.name


@pytest.mark.parametrize(
    ("count", "is_stored"),
    [("n", True), ("own['n']", True), ("x['n']", True), ("N", False), ("SHARED['n']", False), ("self.n", False)],
)
def test_a_proof_says_which_counts_must_outlast_a_resume(write, count, is_stored):
    path = write(f"""
        N, SHARED = 0, {{"n": 0}}
        class Agent:
            @dataflow.flow
            def solve(self, x):
                global N
                n, own = 0, {{"n": 0}}
                while {count} < 3:
                    {count} += 1
                    dataflow.ask("more?")
    """)
    (loop,) = dataflow.check(path).loops
    assumed = [text for text in loop.assumes if "resumed" in text]
    assert loop.verdict == "bounded"
    assert assumed == ([] if is_stored else [f"`{count}` keeps its value when the run is resumed"])

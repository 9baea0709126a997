"""A fixed program does what it did until a cap is reached. Both are run against the same scripted model."""

import os
import random
from itertools import takewhile
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import pytest

import dataflow
from tests.projects import command, write

pytestmark = pytest.mark.usefixtures("project")

PROGRAMS = int(os.environ.get("DATAFLOW_FIXED_PROGRAMS", 15))
CAP = 6
OWN_LIMIT = 4
PATIENCE = 400


class Runaway(BaseException):
    pass


class Model:
    """Answers by a seed. A stubborn one is never done."""

    def __init__(self, seed, stubborn):
        self.random, self.stubborn, self.events = random.Random(seed), stubborn, []

    def invoke(self, *said):
        self.events.append(("call", *said))
        if len(self.events) > PATIENCE:
            raise Runaway
        done, empty, fails = (self.random.random() < chance for chance in (0.3, 0.4, 0.1))
        if fails and not self.stubborn:
            raise OSError("down")
        return SimpleNamespace(done=done and not self.stubborn, empty=empty)

    def note(self, *what):
        self.events.append(what)


def loop(choose, depth):
    """Return a runaway loop, which tells the model of each pass and each time that it is entered."""
    counter = choose([f"attempts_{depth}", f"count_{depth}", "turns" if depth else "passes"])
    start, header, last = choose(
        [
            ("", "while True:", ""),
            ("", "while not (asked := llm.invoke()).done:", ""),
            ("", f"for number_{depth} in itertools.count():", ""),
            (f"{counter} = 0", f"while {counter} < {OWN_LIMIT}:", f"{counter} += 1"),
            (f"{counter} = 0", f"while {counter} != {OWN_LIMIT + 1}:", f"{counter} += 2"),
            (f"{counter} = 0", f"while most is None or {counter} < most:", f"{counter} += 1"),
        ]
    )
    skip = "" if "!=" in header or "most" in header else "if reply.empty:\n    continue"
    body = [
        f"llm.note('pass', {depth})",
        choose(["reply = llm.invoke()", f"reply = llm.invoke({counter if start else 'turns'})"]),
        f"if reply.done:\n    {choose(['break', 'return 7'])}",
        choose(["", "llm.note((lambda: iterations)())"]),
        loop(choose, depth + 1) if depth == 0 and choose([True, False]) else "",
        skip,
    ]
    text = "\n".join(filter(None, body))
    if choose([True, False]) and (skip or not start):
        text = f"try:\n{indent(text, '    ')}\nexcept {choose(['OSError', 'Exception'])}:\n    llm.note('failed')"
    orelse = choose(["", "else:\n    llm.note('else')"])
    parts = [start, f"llm.note('enter', {depth})", header, indent(f"{text}\n{last}", "    "), orelse]
    return "\n".join(filter(None, [*parts, choose(["", f"llm.note({counter if start else 0})"])]))


def program(seed):
    choose = random.Random(seed).choice
    body = "\n".join(["turns = 0", loop(choose, 0), choose(["return 1", "yield 1"])])
    return f"import itertools\niterations = 'global'\ndef run(llm, most=None):\n{indent(body, '    ')}\n"


def trace(source, seed, stubborn=False, **arguments):
    exec(source, namespace := {})
    model = Model(seed, stubborn)
    try:
        result = namespace["run"](model, **arguments)
        model.note("result", list(result) if hasattr(result, "send") else result)
    except (Exception, Runaway) as error:
        model.note("raised", type(error).__name__)
    return model.events


def reached_a_cap(events):
    """Whether some loop has made as many passes since it was entered as the lowest cap allows."""
    passes = {}
    for kind, *depth in events:
        if kind in ("enter", "pass"):
            passes[depth[0]] = 0 if kind == "enter" else passes[depth[0]] + 1
    return max(passes.values(), default=0) >= OWN_LIMIT - 1


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_generated_program_is_the_same_until_a_cap_is_reached(seed):
    write({"a.py": (before := program(seed))})
    result = command("check", "--fix", "--cap", str(CAP), "--no-cache")
    after = Path("a.py").read_text()
    for script in range(30):
        old, new = trace(before, script), trace(after, script)
        same = [event for event, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))]
        assert old == new or reached_a_cap(same), after
    if {loop.verdict for loop in dataflow.check("a.py").loops} == {"bounded"}:
        assert trace(after, 0, stubborn=True)[-1] != ("raised", "Runaway"), after
    assert result.exit_code == 0, result.output
    command("check", "--fix", "--cap", str(CAP))
    assert Path("a.py").read_text() == after


def fixed(source, *options):
    write({"a.py": source})
    assert command("check", "--fix", *options).exit_code == 0
    return Path("a.py").read_text()


@pytest.mark.parametrize("cap", [1, 3, 25])
def test_the_cap_allows_just_that_many_passes(cap):
    source = fixed("def run(llm):\n    while True:\n        if llm.invoke().done:\n            break\n", f"--cap={cap}")
    assert trace(source, 0, stubborn=True) == [*[("call",)] * cap, ("raised", "RuntimeError")]


@pytest.mark.parametrize(
    ("off", "head"),
    [
        ("None", "while True:\n if most is not None and n >= most: break"),
        ("0", "while True:\n if most and n >= most: break"),
        ("-1", "while most < 0 or n < most:"),
        ("None", "limit = most or sys.maxsize\nwhile n < limit:"),
        ("float('inf')", "while n < most:"),
        ("sys.maxsize", "while n < most:"),
        ("None", "for _ in itertools.count() if most is None else range(most):"),
    ],
)
def test_a_limit_that_the_caller_sets_still_holds(off, head):
    body = f"n = 0\n{head}\n n += 1\n if llm.invoke().done: break\nreturn n\n"
    source = fixed(f"import itertools, sys\ndef run(llm, most={off}):\n{indent(body, ' ')}")
    assert trace(source, 0, stubborn=True, most=60)[-2:] == [("call",), ("result", 60)], source
    assert trace(source, 0, stubborn=True) == [*[("call",)] * 25, ("raised", "RuntimeError")], source


def test_a_higher_limit_of_the_loops_own_is_met_first():
    body = "errors = 0\nwhile True:\n r = llm.invoke()\n if r.done: return\n if r.empty is None: continue\n"
    body += " errors += 1\n if errors > 60: raise OSError\n"
    source = fixed(f"def run(llm):\n{indent(body, ' ')}")
    assert "RuntimeError" in source
    assert trace(source, 0, stubborn=True) == [*[("call",)] * 61, ("raised", "OSError")]


def test_a_fixed_pipeline_raises_at_its_cap():
    source = fixed(
        "import dataflow\ndef run(llm):\n    def ask(x):\n        return llm.invoke()\n"
        "    return dataflow.WhileLoopPipeline(ask, lambda i, x: not x or not x.done)(None)\n",
        "--cap=3",
    )
    assert trace(source, 0, stubborn=True) == [*[("call",)] * 3, ("raised", "RuntimeError")]


@pytest.mark.parametrize(
    ("default", "test", "given"),
    [
        ("None", "most and n >= most.steps", SimpleNamespace(steps=60)),
        ("{}", "'steps' in most and n >= most['steps']", {"steps": 60}),
        ("'none'", "isinstance(most, int) and n >= most", 60),
        ("1", "n >= most * 2", 30),
    ],
)
def test_a_limit_is_read_only_where_the_loop_reads_it(default, test, given):
    body = "n = 0\nwhile True:\n r = llm.invoke()\n if r.done: return\n if r.empty is not None: continue\n"
    body += f" n += 1\n if {test}: break\n"
    source = fixed(f"def run(llm, most={default}):\n{indent(body, ' ')}")
    assert trace(source, 0, stubborn=True) == [*[("call",)] * 25, ("raised", "RuntimeError")], source
    assert trace(source, 0, stubborn=True, most=given) == [*[("call",)] * 61, ("raised", "RuntimeError")], source

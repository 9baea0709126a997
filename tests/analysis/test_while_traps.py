"""Loops that look capped and are not, or that make more passes than they seem to. Each is run, then checked.

A case's header gives `endless`, or its passes and then its verdict and bound. Then may come `assuming`, and words of
the assumption that the run breaks.
`#: name` begins another module. A line that begins with `>>>` is run in place of `run()`; the checker does not see it.
"""

import ast
import sys
import types
from pathlib import Path

import pytest

from tests.analysis.checking import PRELUDE, first_loop, read_cases

ENDLESS = 200  # Passes.
FILES = sorted((Path(__file__).parent / "cases" / "run").glob("*.txt"))
CASES = [pytest.param(*case[1:], id=f"{path.stem}: {case[0]}") for path in FILES for case in read_cases(path)]


class Stop(BaseException):
    pass


class Bus:
    listener = staticmethod(id)

    def subscribe(self, listener):
        self.listener = listener

    def publish(self, message):
        self.listener(message)


def split(case, driver="run()"):
    """Return a case's modules by name, and the code that runs it."""
    lines = case.split("\n")
    driver = next((line.removeprefix(">>> ") for line in lines if line.startswith(">>> ")), driver)
    blocks = "\n".join(["app", *(line for line in lines if not line.startswith(">>> "))]).split("\n#: ")
    return dict(block.split("\n", 1) for block in blocks), driver


def count_passes(modules, driver, folder, monkeypatch):
    """Run a case with scripted answers, and return how often the body of its first `while` is entered."""
    passes = []

    def tick():
        passes.append(1)
        if len(passes) >= ENDLESS:
            raise Stop

    outside = types.ModuleType("outside")
    vars(outside).update(ask=lambda *_: "more", log=lambda *_: None, Bus=Bus, Holder=types.SimpleNamespace)
    outside.llm = types.SimpleNamespace(invoke=outside.ask)
    outside.settings = types.SimpleNamespace(limit=3)
    app = types.ModuleType("app")
    vars(app).update(tick=tick, Bus=Bus, Holder=outside.Holder)
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(PRELUDE + text)
    tree = ast.parse(PRELUDE + modules["app"])
    loop = min((node for node in ast.walk(tree) if isinstance(node, ast.While)), key=lambda node: node.lineno)
    loop.body[:0] = ast.parse("tick()").body
    monkeypatch.syspath_prepend(folder)
    sys.modules.update(outside=outside, app=app)
    try:
        exec(compile(ast.unparse(tree), "app.py", "exec"), vars(app))
        exec(driver, vars(app))
    except Stop:
        pass
    finally:
        for name in ("outside", *modules):
            sys.modules.pop(name, None)
    return len(passes)


@pytest.mark.parametrize(("expected", "case"), CASES)
def test_no_proof_promises_fewer_passes_than_a_run_makes(expected, case, tmp_path, monkeypatch):
    claim, _, assumption = expected.partition(" assuming ")
    claim, _, verdict = claim.partition(", ")
    modules, driver = split(case)
    passes = count_passes(modules, driver, tmp_path, monkeypatch)
    assert passes == (ENDLESS if claim == "endless" else int(claim))
    loop = first_loop(modules.pop("app"), **modules)
    if claim != "endless":
        assert verdict == (loop.verdict if loop.bound is None else f"{loop.verdict} {loop.bound}")
    if assumption and any(assumption in text for text in loop.assumes):
        return
    if claim == "endless":
        assert loop.verdict in ("unbounded", "infinite", "unknown"), (loop.verdict, loop.bound, loop.assumes)
    else:
        assert not isinstance(loop.bound, int) or loop.bound >= passes, (loop.verdict, loop.bound, loop.assumes)
        assert loop.verdict not in ("unbounded", "infinite"), loop.witness

"""Each case in `cases/` has a `main`, whose ceiling is in its header, and is run against a counting model.

`#### title: 3 * n = 6` gives the ceiling and its value by default, which some run must reach. With `>=` in place of
`=`, none may pass it. `none (words)` has no ceiling, for a reason with those words. `#--- name.py` starts a file.
"""

import re
from pathlib import Path
from textwrap import dedent

import pytest

import dataflow
from tests.analysis.ceilings.counting_model import imported, most_calls
from tests.projects import write

PRELUDE = "import asyncio, functools, os\nfrom library import llm, thrice\n"


def cases():
    for file in sorted(Path(__file__).with_name("cases").glob("*.txt")):
        _, *parts = re.split(r"^#### (.*?): (.*)\n", file.read_text(), flags=re.MULTILINE)
        for title, claim, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            yield pytest.param(claim, text, id=f"{file.stem}: {title}")


@pytest.mark.parametrize(("claim", "text"), [*cases()])
def test_a_case(claim, text, project):
    parts = ["app.py", *re.split(r"^#--- (.*)\n", text, flags=re.MULTILINE)]
    write({name: PRELUDE + source for name, source in zip(parts[::2], parts[1::2], strict=True)})
    report = dataflow.check(".", cache=False)
    assert not report.errors
    (ceiling,) = [one for one in report.ceilings if one.function.endswith("main")]
    if words := re.fullmatch(r"none \((.*)\)", claim):
        assert (ceiling.calls, ceiling.by_default) == (None, None)
        assert words[1] in ceiling.reason
        return
    calls, relation, default = re.fullmatch(r"(.*?)(?: (>?=) (\d+|none))?", claim).groups()
    assert str(ceiling.calls) == calls, ceiling.reason
    assert str(ceiling.by_default).lower() == (default or calls)
    if default != "none":
        with imported(project, "app") as (app, model):
            most, _ = most_calls(model, app.main if hasattr(app, "main") else lambda: app.Agent().main())
        assert 0 < most <= ceiling.by_default if relation == ">=" else most == ceiling.by_default


def test_an_sdks_method_is_not_taken_for_a_siblings_of_the_same_name(project):
    method = "    def create(self):\n        return self.client.chat.completions.create()\n"
    write({"app.py": f"class Base: ...\nclass First(Base):\n{method}class Second(Base):\n{method}"})
    assert [one.calls for one in dataflow.check(".", cache=False).ceilings] == [1, 1]


def test_what_only_a_guess_connects_to_a_model_is_not_listed(project):
    source = """
        from library import llm, register
        def think():
            llm.invoke("a")
        def set_up(state):
            state.name = register(think)
        def tidy(other):
            return other.name.strip()
        """
    write({"app.py": dedent(source)})
    assert [one.function for one in dataflow.check(".", cache=False).ceilings if one.calls is None] == ["set_up"]

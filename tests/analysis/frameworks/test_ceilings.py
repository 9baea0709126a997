"""Each case has a `main`, and its header gives the ceiling or some words of the reason why there is none."""

from pathlib import Path

import pytest

import dataflow
from tests.analysis.checking import read_cases
from tests.projects import write

CASES = read_cases(Path(__file__).with_name("ceilings.txt"))
RUNNERS = '[tool.dataflow]\nrunners = [{call = "acme.run", cap = "steps"}]'


@pytest.mark.parametrize(("expected", "source"), [case[1:] for case in CASES], ids=[case[0] for case in CASES])
def test_case(expected, source, project):
    write({"app.py": f"from outside import llm\n{source}", "pyproject.toml": RUNNERS})
    (ceiling,) = [one for one in dataflow.check(".").ceilings if one.function == "main"]
    if expected.startswith("none, "):
        assert ceiling.calls is None
        assert expected.removeprefix("none, ") in ceiling.reason
    else:
        assert str(ceiling.calls) == expected, ceiling.reason

import subprocess
import sys
from pathlib import Path

import pytest

import dataflow
from dataflow.analysis.frameworks.manual import page
from tests.projects import UNBOUNDED, command, notebook, write

pytestmark = pytest.mark.usefixtures("project")

MANUAL = Path(__file__).parents[3] / "docs" / "frameworks.md"
RUNNERS = """[tool.dataflow]
runners = [{call = "acme.Desk.solve", cap = "steps"}, {call = "acme.run", cap = "n", default = 9}]
"""
CALLS = "from acme import Desk, run as go\n\nDesk().solve('')\nDesk().solve('', steps=4)\ngo('')\n"


def test_the_manual_is_not_stale():
    assert MANUAL.read_text(encoding="utf-8") == page(), "run `make docs`"


def test_a_finding_points_at_what_only_looks_like_a_cap():
    lines = [
        "from langchain.agents import create_agent",
        "helper = create_agent('model', [print])",
        "config = {'configurable': {'recursion_limit': 9}}",
        "helper.invoke({}, config)",
    ]
    write({"app.py": "\n".join(lines)})
    report = dataflow.check(".")
    (loop,), (finding,) = report.loops, report.findings
    assert (loop.origin, loop.role, loop.line, finding.line) == ("framework", "agent", 2, 2)
    assert finding.help == "add `.with_config(recursion_limit=40)`"
    assert [(one.line, one.message) for one in finding.related] == [
        (4, "this run has no `recursion_limit`"),
        (3, "`recursion_limit` is no cap: it is read only at the top of the config"),
    ]
    assert "remedy" not in report.to_dict()["loops"][0]


def test_a_retry_is_placed_at_its_decorator_and_can_be_silenced():
    write({"a.ipynb": notebook("from tenacity import retry", "@retry  # dataflow: ignore[no-cap]\ndef fetch(): ...")})
    report = dataflow.check(".")
    assert [(one.origin, one.role, one.cell, one.line) for one in report.loops] == [("retry", "retry", 3, 1)]
    assert report.ok


def test_a_project_with_none_of_the_libraries_loads_no_reader_of_them():
    write({"a.py": UNBOUNDED})
    script = "import sys, dataflow; dataflow.check('.'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "dataflow.analysis.frameworks.detection" in loaded
    assert "dataflow.analysis.frameworks.cap_reader" not in loaded


@pytest.mark.parametrize(
    "source",
    [
        {},
        {
            "acme/__init__.py": "from acme.core import *",
            "acme/core.py": "def run(x, n=9): ...\nclass Desk:\n def solve(self, x, steps=None): ...",
        },
    ],
    ids=["installed", "in the project"],
)
def test_a_project_may_declare_its_own_runners(source):
    write({"app.py": CALLS, **source})
    assert dataflow.check(".").loops == []
    write({"pyproject.toml": RUNNERS})
    report = dataflow.check(".")
    assert [(loop.verdict, loop.bound) for loop in report.loops] == [
        ("unbounded", None),
        ("bounded", 4),
        ("bounded", 9),
    ]
    assert [finding.help for finding in report.findings] == ["give it a cap, such as `steps=20`"]


@pytest.mark.parametrize(
    ("runners", "cause"),
    [
        ('["acme.run"]', "must be a list of tables"),
        ('[{call = "run", cap = "n"}]', "needs a call with its package"),
        ('[{call = "acme.run"}]', "needs the keyword that caps acme.run"),
        ('[{call = "acme.run", caps = "n"}]', "unknown key 'caps'"),
        ('[{call = "acme.run", cap = "n", default = "9"}]', "has the default '9'"),
    ],
)
def test_a_wrong_runner_is_an_error(runners, cause):
    write({"app.py": CALLS, "pyproject.toml": f"[tool.dataflow]\nrunners = {runners}"})
    result = command("check")
    assert result.exit_code == 2
    assert cause in " ".join(result.output.split())

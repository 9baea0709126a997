import pytest

import dataflow
from tests.projects import BOUNDED, command, notebook, verdicts, write

pytestmark = pytest.mark.usefixtures("project")

AGENT = """\
from lib.steps import advance

def run(model):
    state = {"n": 0}
    while state["n"] < 3:
        state["n"] += 1
        advance(state, model)
"""
RESETS = """\
def advance(state, model):
    if model():
        state["n"] = 0

def spin():
    while True:
        pass
"""


@pytest.mark.parametrize(
    ("target", "files"),
    [
        (".", {"pyproject.toml": '[tool.dataflow]\nexclude = ["lib"]'}),
        (".", {".gitignore": "lib/"}),
        ("agent.py", {}),
    ],
    ids=["excluded", "ignored by git", "not among the targets"],
)
def test_a_proof_sees_imported_code_that_is_not_reported(target, files):
    write({"agent.py": AGENT, "lib/steps.py": "from .more import advance", "lib/more.py": RESETS, **files})
    assert verdicts(dataflow.check(target)) == {"agent.py": "unbounded"}


def test_exclusion_changes_no_verdict():
    agent = "class Agent:\n    def step(self):\n        pass\n    def run(self):\n        self.n = 0\n"
    agent += "        while self.n < 3:\n            self.n += 1\n            self.step()\n"
    write({"agent.py": agent, "pyproject.toml": '[tool.dataflow]\nexclude = ["old.py"]'})
    assert verdicts(dataflow.check(".")) == {"agent.py": "bounded"}
    write({"old.py": "from agent import Agent\nclass Old(Agent):\n    def step(self):\n        self.n = 0\n"})
    assert verdicts(dataflow.check("."))["agent.py"] == "unknown"


def test_an_import_never_means_a_notebook():
    harmless = notebook("def advance(state, model):\n    pass")
    write({"agent.py": AGENT, "lib/steps.ipynb": harmless, "lib/steps.py": RESETS})
    assert verdicts(dataflow.check("."))["agent.py"] == "unbounded"


def test_a_file_under_several_targets_is_checked_once(project):
    write({"src/a.py": BOUNDED})
    assert "1 loop in 1 file" in command("check", ".", "./src", str(project / "src" / "a.py")).stdout

import ast
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dataflow
from dataflow.api.scan import cache, scanner, storage, version
from dataflow.api.scan.first_pass import list_files
from dataflow.api.scan.scanner import Scanner
from dataflow.api.scan.scanning import scan
from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, command, notebook, verdicts, write

pytestmark = pytest.mark.usefixtures("project")

CAPPED = "from limits import LIMIT\n" + BOUNDED.replace("< 3", "< LIMIT")
AGENT = """\
class Agent:
    def step(self):
        pass
    def run(self):
        self.n = 0
        while self.n < 3:
            self.n += 1
            self.step()
"""
STATE_GRAPH = """\
from typing import TypedDict
from langgraph.graph import END, START, StateGraph
class State(TypedDict):
    turn: int
graph = StateGraph(State)
graph.add_node("begin", lambda state: {"turn": 0})
graph.add_node("step", lambda state: {"turn": state["turn"] + 1})
graph.add_edge(START, "begin")
graph.add_edge("begin", "step")
graph.add_conditional_edges("step", lambda state: "step" if state["turn"] < 3 else END)
app = graph.compile()
"""
SUBCLASS = "from agent import Agent\nclass Again(Agent):\n    def step(self):\n        self.n = 0\n"


@pytest.fixture
def checked(monkeypatch):
    """Check the folder with the cache and without; return the files that the first had to check."""
    paths = []
    real = Scanner.check
    monkeypatch.setattr(Scanner, "check", lambda self, path, *rest: paths.append(path) or real(self, path, *rest))

    def check():
        paths.clear()
        report, fresh = dataflow.check("."), set(paths)
        assert report == dataflow.check(".", cache=False)
        return fresh

    return check


def bounds():
    return {loop.path: loop.bound for loop in dataflow.check(".").loops}


def stored(folder):
    return sorted(folder.rglob("*.check"))


def test_a_second_check_parses_and_proves_nothing(checked, monkeypatch):
    write({"a.py": DEFEATED, "b/c.py": BOUNDED, "d.py": "x = 1", "e.ipynb": notebook("def (")})
    assert checked() == {"a.py", "b/c.py", "d.py", "e.ipynb"}
    assert checked() == set()
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", None)
        report = dataflow.check(".")
    assert report == dataflow.check(".", cache=False)


def test_a_second_check_imports_no_prover():
    write({"a.py": DEFEATED, "b.py": "x = 1", ".gitignore": "*.py[cod]\nbuild/\n", "pyproject.toml": "[project]"})
    script = "import sys, dataflow.cli\ntry: dataflow.cli.main(['check'])\nfinally: print(*sys.modules)"
    first, second = (subprocess.run([sys.executable, "-c", script], capture_output=True, text=True) for _ in range(2))
    assert "defeated-cap" in second.stdout and first.stdout.splitlines()[:-1] == second.stdout.splitlines()[:-1]
    loaded = set(second.stdout.splitlines()[-1].split())
    assert {name for name in loaded if name.startswith("dataflow.analysis.")} == {"dataflow.analysis.report"}
    assert not loaded & {"z3", "networkx", "pathspec", "tomllib", "dataflow.runtime", "dataflow.source.builds"}


def test_an_edit_has_only_the_files_that_rest_on_it_checked_again(checked):
    write({"a.py": CAPPED, "b.py": CAPPED, "limits.py": "LIMIT = 3", "other.py": BOUNDED})
    checked()
    before = os.stat("limits.py")
    write({"limits.py": "LIMIT = 4"})
    os.utime("limits.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert checked() == {"a.py", "b.py", "limits.py"}
    assert bounds() == {"a.py": 4, "b.py": 4, "other.py": 3}
    write({"other.py": DEFEATED})
    assert checked() == {"other.py"}


def test_a_file_that_comes_or_goes_counts_though_nothing_imports_it(checked):
    write({"agent.py": AGENT})
    checked()
    write({"unrelated.py": "x = 1"})
    assert checked() == {"unrelated.py"}
    write({"again.py": SUBCLASS})
    assert checked() == {"again.py", "agent.py"}
    assert bounds() == {"agent.py": None}
    os.remove("again.py")
    assert checked() == {"agent.py"}
    assert bounds() == {"agent.py": 3}


def test_an_import_that_comes_to_mean_another_file(checked):
    write({"app/a.py": CAPPED})
    for path, limit in (("limits.py", 4), ("app/limits.py", 5)):
        checked()
        write({path: f"LIMIT = {limit}"})
        assert "app/a.py" in checked()
        assert bounds() == {"app/a.py": limit}


def test_settings_hold_for_kept_results(checked):
    write({"a.py": UNBOUNDED.replace("client.chat.completions.create", "client.consult"), "b.py": DEFEATED})
    checked()
    write({"pyproject.toml": '[tool.dataflow]\nignore = ["defeated-cap"]'})
    assert checked() == set()
    write({"pyproject.toml": '[tool.dataflow]\nmodel-calls = ["consult"]'})
    assert checked() == {"a.py", "b.py"}


def test_paths_are_shown_as_they_were_named(project, monkeypatch):
    write({"src/a.py": BOUNDED})
    for path in ("src/a.py", str(project / "src/a.py")):
        assert verdicts(dataflow.check(path)) == {path: "bounded"}
    monkeypatch.chdir("src")
    assert verdicts(dataflow.check(".")) == {"a.py": "bounded"}


def test_what_workers_found_is_kept(checked):
    write({"a.py": CAPPED, "b.py": DEFEATED, "limits.py": "LIMIT = 3"})
    scan(list_files(["."]), jobs=2, cache=True)
    assert checked() == set()
    write({"limits.py": "LIMIT = 4"})
    assert checked() == {"a.py", "limits.py"}


@pytest.mark.parametrize("meanwhile", ["LIMIT = 9", None], ids=["edited", "deleted"])
def test_a_file_that_changes_during_a_scan_poisons_nothing(monkeypatch, meanwhile):
    def edit(stage, done, total):
        if (stage, done) == ("Reading", total):
            write({"limits.py": meanwhile}) if meanwhile else os.remove("limits.py")

    monkeypatch.setattr(scanner, "TREE_BUDGET", 0)
    write({"a.py": CAPPED, "limits.py": "LIMIT = 3"})
    scan(list_files(["."]), progress=edit, cache=True)
    write({"limits.py": "LIMIT = 3"})
    assert bounds() == {"a.py": 3}


@pytest.mark.parametrize(
    ("source", "failing"),
    [
        (BOUNDED, "dataflow.analysis.checking.statements.check_module"),
        (BOUNDED, "dataflow.analysis.verdicts.prove"),
        (STATE_GRAPH, "dataflow.analysis.verdicts.prove"),
        (STATE_GRAPH, "dataflow.source.builds._Session.graph_objects_of_module"),
    ],
    ids=["file", "loop", "state graph", "wiring"],
)
def test_a_fault_is_not_kept(monkeypatch, source, failing):
    def fail(*arguments):
        raise MemoryError

    write({"a.py": source})
    with monkeypatch.context() as patch:
        patch.setattr(failing, fail)
        assert verdicts(dataflow.check(".")).get("a.py", "unknown") == "unknown"
    assert bounds() == {"a.py": 3}


def test_another_version_uses_nothing(checked, monkeypatch):
    write({"a.py": BOUNDED})
    checked()
    monkeypatch.setattr(cache, "_version_in_use", lambda: b"another")
    assert checked() == {"a.py"}
    assert checked() == {"a.py"}  # It is not the version on disk, so its proofs are not kept.


def test_the_version_follows_the_source(monkeypatch):
    write({"copy/__init__.py": "", "copy/inner/rule.py": "x = 1"})
    monkeypatch.setattr(version, "PACKAGE_FOLDER", "copy")
    before = version.checker_version()
    write({"copy/__pycache__/a.pyc": ""})
    assert version.checker_version() == before
    write({"copy/inner/rule.py": "x = 2"})
    assert version.checker_version() != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"bounded", b"unknown"),
        lambda data: data * 2,
    ],
    ids=["empty", "cut short", "altered", "too long"],
)
def test_a_damaged_cache_is_made_again(checked, cache_folder, damage):
    write({"a.py": BOUNDED})
    checked()
    (path,) = stored(cache_folder)
    path.write_bytes(damage(path.read_bytes()))
    assert checked() == {"a.py"}
    assert checked() == set()


def test_a_cache_that_cannot_be_written(checked, monkeypatch):
    write({"a.py": BOUNDED, "taken": ""})
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", "taken")
    assert checked() == checked() == {"a.py"}


def test_checks_may_run_at_once(checked, cache_folder):
    write({f"part{n}/m.py": DEFEATED for n in range(5)})
    line = [sys.executable, "-m", "dataflow", "check", "--format", "json"]
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda _: subprocess.run(line, capture_output=True), range(3)))
    assert [json.loads(run.stdout) for run in runs] == [dataflow.check(".", cache=False).to_dict()] * 3
    assert checked() == set()
    assert not list(cache_folder.rglob("*.check.*"))


def test_the_least_recently_used_results_make_room(checked, cache_folder, monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 2 * storage._BLOCK)
    monkeypatch.setattr(storage, "TRIM_SECONDS", 0)
    write({"old/a.py": "", "used/a.py": ""})
    dataflow.check(".")
    write({"new/a.py": "", cache_folder / "dataflow-checks/notes.txt": "not ours"})
    for path in stored(cache_folder):
        os.utime(path, (0, 0))
    dataflow.check("used")
    dataflow.check("new")
    assert (cache_folder / "dataflow-checks/notes.txt").exists()
    assert checked() == {"old/a.py"}


def test_no_cache_writes_nothing(cache_folder):
    write({"a.py": BOUNDED})
    assert command("check", "--no-cache").exit_code == 0
    assert not cache_folder.exists()
    command("check")
    assert stored(cache_folder)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the folder does not follow the environment.")
def test_the_default_is_the_users_cache_folder(project, monkeypatch):
    monkeypatch.delenv("DATAFLOW_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "home"))
    write({"a.py": BOUNDED})
    dataflow.check("a.py")
    assert stored(Path("home/dataflow/dataflow-checks"))


def test_a_project_that_grows_very_large_has_its_plain_loops_checked_within_their_packages(checked, monkeypatch):
    monkeypatch.setattr("dataflow.analysis.limits.LARGE_PROJECT", 20)
    plain = BOUNDED.replace("client.chat.completions.create()", "pass")
    write({"pkg/__init__.py": "", "pkg/plain.py": plain, "pkg/model.py": BOUNDED})

    def assumed():
        checked()
        return {loop.path: loop.assumes for loop in dataflow.check(".").loops}

    assert assumed() == {"pkg/plain.py": [], "pkg/model.py": []}
    write({"many.py": "import pkg\n" + "".join(f"def f{n}(): pass\n" for n in range(30))})
    assert assumed() == {"pkg/plain.py": ["code outside its own package leaves its cap alone"], "pkg/model.py": []}
    write({"pkg/agent.py": AGENT})
    assert "pkg/agent.py" in checked() and bounds()["pkg/agent.py"] == 3
    write({"pkg/again.py": SUBCLASS.replace("from agent", "from .agent")})
    assert "pkg/agent.py" in checked() and bounds()["pkg/agent.py"] is None

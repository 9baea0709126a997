import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import dataflow
from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, command, notebook, write

pytestmark = pytest.mark.usefixtures("project")

OPTIONAL = """\
def run(client, cap=5):
    turn = 0
    while cap is None or turn < cap:
        client.chat.completions.create()
        turn += 1
"""


@pytest.mark.parametrize(
    ("program", "statuses"),
    [
        (BOUNDED, [0, 0, 0, 0]),
        (OPTIONAL, [1, 0, 0, 0]),
        (UNBOUNDED, [1, 1, 0, 0]),
        (DEFEATED, [1, 1, 1, 0]),
        ("def (", [2, 2, 2, 2]),
    ],
)
def test_exit_status_by_fail_on(program, statuses):
    write({"a.py": program})
    assert [
        command("check", "--fail-on", level).exit_code for level in ("note", "warning", "error", "never")
    ] == statuses
    assert command("check").exit_code == statuses[1]


def test_the_flag_overrides_fail_on_in_the_settings():
    write({"a.py": UNBOUNDED, "pyproject.toml": '[tool.dataflow]\nfail-on = "error"'})
    assert [command("check").exit_code, command("check", "--fail-on", "warning").exit_code] == [0, 1]


def test_json_is_the_report_of_the_library():
    write({"a.py": DEFEATED, "b.py": "def ("})
    assert json.loads(command("check", ".", "--format", "json").stdout) == dataflow.check(".").to_dict()


def test_paths_and_pipelines_in_one_report_which_no_print_disturbs():
    app = "import dataflow\nprint('hello')\np = dataflow.ForLoopPipeline(str, 4)\n"
    write({"a.py": BOUNDED, "noisy_app.py": app})
    report = json.loads(command("check", "a.py", "noisy_app.py:p", "--format", "json").stdout)
    assert [loop["bound"] for loop in report["loops"]] == [3, 4]
    assert report["calls"] == {"str": 4}


def test_a_target_that_does_not_exist():
    result = command("check", "absent.py")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "absent.py: no such file or folder" in result.stderr


@pytest.mark.parametrize(("name", "status"), [("a.py", 1), ("old/a.py", 0)])
def test_the_pre_commit_hook(name, status):
    (hook,) = yaml.safe_load((Path(__file__).parents[3] / ".pre-commit-hooks.yaml").read_text())
    write({name: DEFEATED, "pyproject.toml": '[tool.dataflow]\nexclude = ["old"]'})
    program, *arguments = shlex.split(hook["entry"])
    assert (program, command(*arguments, name).exit_code) == ("dataflow", status)


@pytest.mark.parametrize(
    "arguments", ["check . -j 1", "check . -j 2", "check app/agent.py", "draw . --format dot -o out"]
)
def test_checking_and_drawing_a_path_run_none_of_its_code(project, arguments):
    mark = f"open({str(project / 'ran')!r}, 'w')"
    agent = f"""
from dataflow import WhileLoopPipeline
from langgraph.graph import START, StateGraph
from .limits import LIMIT

@{mark}
def step(x={mark}) -> {mark}:
    {mark}

pipeline = WhileLoopPipeline(step, lambda i, x: {mark} and i < LIMIT, max_loop={mark})
graph = StateGraph(dict)
graph.add_node("step", step)
graph.add_edge(START, "step")
graph.add_conditional_edges("step", lambda state: {mark}, ["step"])
while {mark}:
    step()
"""
    # Python would import some of these unasked, or in place of a library, if their folder were on its path.
    others = ["app/__init__", "app/limits", "conftest", "sitecustomize", "z3", "networkx", "pickle", "click"]
    write({"app/agent.py": agent, "a.ipynb": notebook(mark), **{f"{name}.py": f"LIMIT = {mark}" for name in others}})
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    launcher = [str(Path(sys.executable).with_name("dataflow")), *arguments.split()]
    done = subprocess.run(launcher, capture_output=True, text=True, env=environment)
    assert done.returncode in (0, 1), done.stderr
    assert "3 loops" in done.stdout or len(list(Path("out").rglob("*.dot"))) == 3
    assert not Path("ran").exists()
    assert not list(project.rglob("__pycache__"))


def test_progress_is_shown_on_a_terminal_only():
    pty = pytest.importorskip("pty")
    write({"a.py": BOUNDED})
    program = (
        "from dataflow.cli import main, progress_bar; progress_bar.QUIET_SECONDS = 0; main(['check', '--no-cache'])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""
    terminal, device = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    done = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=device, env=environment)
    os.write(device, b".")  # Or with no bar the read would wait for ever.
    shown = os.read(terminal, 10_000)
    os.close(terminal)
    os.close(device)
    assert b"Reading" in shown
    assert done.stdout.endswith(b"No findings.\n1 loop in 1 file: 1 bounded.\n") and b"Proving" not in done.stdout


def test_the_report_after_a_fix_is_that_of_the_fixed_code():
    write({"a.py": UNBOUNDED, "b.py": DEFEATED, "c.py": OPTIONAL})
    result = command("check", "--fix", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, dataflow.check(".").to_dict())
    assert result.stderr.startswith(
        "Fixed 2 findings:\n  a.py:3: unbounded-loop: raise `RuntimeError` after 25 turns\n"
    )
    assert result.stderr.endswith("  c.py:3: optional-cap: it is a note\n")


def test_what_is_excluded_silenced_or_turned_off_is_not_fixed():
    files = {
        "old/a.py": UNBOUNDED,
        "b.py": UNBOUNDED.replace("True:", "True:  # dataflow: ignore"),
        "c.py": DEFEATED,
        "pyproject.toml": '[tool.dataflow]\nexclude = ["old"]\nignore = ["defeated-cap"]',
    }
    write(files)
    assert command("check", "--fix").exit_code == 0
    assert {name: Path(name).read_text() for name in files} == files


@pytest.mark.parametrize("option", ["--fix", "--diff"])
def test_a_file_that_cannot_be_read_stops_no_fix(option):
    write({"a.py": UNBOUNDED, "b.py": "def ("})
    result = command("check", option)
    assert (result.exit_code, "b.py: syntax error" in result.output, "1 finding:" in result.output) == (2, True, True)


def test_a_plain_check_loads_nothing_for_fixes_or_baselines():
    write({"a.py": UNBOUNDED})
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "dataflow", "check"], capture_output=True)
    assert b"dataflow.api.scan" in done.stderr
    assert not [name for name in (b"api.fixing", b"api.baselines", b"api.fingerprints") if name in done.stderr]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--diff --format json", "cannot go with --format json"),
        ("--diff --write-baseline b.json", "cannot go with --write-baseline"),
        ("--cap 3", "add --fix"),
        ("--fix --cap 0", "--cap"),
        ("--max-calls -1", "--max-calls"),
        ("--fix app.py:p", "name the file"),
    ],
)
def test_wrong_usage(arguments, said):
    write({"a.py": UNBOUNDED, "app.py": "import dataflow\np = dataflow.ForLoopPipeline(str, 4)\n"})
    result = command("check", *arguments.split())
    assert (result.exit_code, said in result.stderr, Path("a.py").read_text()) == (2, True, UNBOUNDED)


def test_max_calls_judges_the_fixed_code_and_overrides_the_setting():
    write({"a.py": UNBOUNDED, "pyproject.toml": "[tool.dataflow]\nmax-calls = 3"})
    result = command("check", "--fix", "--cap", "7", "--max-calls", "7")
    assert (result.exit_code, "too-many-calls" in result.output) == (0, False)
    assert [command("check", *flag).exit_code for flag in ([], ["--max-calls=6"], ["--max-calls=7"])] == [1, 1, 0]

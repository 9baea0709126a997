import json

import pytest

import dataflow
from tests.projects import command, write

pytestmark = pytest.mark.usefixtures("project")

# Its default was 25 steps up to LangGraph 1.0.5, and has been no cap since.
AGENT = "from langgraph.prebuilt import create_react_agent\n\ncreate_react_agent('model', [print])\n"
LOCK = '[[package]]\nname = "langgraph"\nversion = "{}"\n'


def checked(files):
    write({"src/app.py": AGENT, **files})
    report = dataflow.check(".")
    return report.loops[0], [(error.path, error.message) for error in report.errors]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("uv.lock", LOCK.format("1.0.5"), "1.0.5"),
        ("poetry.lock", LOCK.format("0.6.1"), "0.6.1"),
        ("pdm.lock", LOCK.format("0.6.1"), "0.6.1"),
        ("pylock.toml", LOCK.format("0.6.1").replace("package", "packages"), "0.6.1"),
        ("Pipfile.lock", json.dumps({"default": {"langgraph": {"version": "==0.6.1"}}}), "0.6.1"),
        ("requirements.txt", "# Pins\n-e .\nLangGraph[cli]==1.0.5 \\\n  --hash=sha256:00\n", "1.0.5"),
        ("requirements.txt", "langgraph<1.0.6 ; python_version > '3'\r\n".encode("utf-16"), "<1.0.6"),
        ("requirements.txt", "langgraph~=0.6.1", "~=0.6.1"),
        ("requirements.txt", "langgraph==0.*", "0.*"),
        ("pyproject.toml", '[project]\ndependencies = ["langgraph<1"]', "<1"),
        ("pyproject.toml", '[tool.poetry.dependencies]\nlanggraph = "^0.2.3"', ">=0.2.3,<0.3"),
    ],
)
def test_a_release_that_is_held_back_has_its_own_default(name, content, said):
    loop, errors = checked({name: content})
    assert (loop.verdict, loop.bound, errors) == ("bounded", 25, [])
    assert f"langgraph is {said}, as in {name}" in loop.assumes


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"requirements.txt": "langgraph>=0.2"},
        {"requirements.txt": "langgraph<=1.0.6"},
        {"requirements.txt": "langgraph~=1.0.2"},
        {"requirements.txt": "langgraph @ git+https://example.org/langgraph"},
        {"pyproject.toml": '[tool.poetry.dependencies]\nlanggraph = "^1.0.1"'},
        {"uv.lock": LOCK.format("0.6.1") + LOCK.format("1.2.0")},
        {"uv.lock": LOCK.format("1.2.0"), "src/pyproject.toml": '[project]\ndependencies = ["langgraph<1"]'},
    ],
)
def test_the_newest_release_that_is_allowed_is_taken(files):
    loop, errors = checked(files)
    assert (loop.verdict, errors) == ("unbounded", [])
    assert loop.assumes[0].startswith("langgraph ")


def test_requirements_may_include_others():
    loop, _ = checked({"requirements.txt": "-r pins/all.txt", "pins/all.txt": "-c ../requirements.txt\nlanggraph==0.6"})
    assert loop.bound == 25


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("uv.lock", "<<<<<<< HEAD\n", "is not valid TOML"),
        ("uv.lock", "package = 3", "does not list its packages"),
        ("Pipfile.lock", "{", "is not valid JSON"),
        ("requirements.txt", "click\nlanggraph=1.0", "'langgraph=1.0' at line 2"),
        ("requirements.txt", "-r gone.txt", "includes gone.txt, which cannot be read"),
        ("pyproject.toml", '[project]\ndependencies = "langgraph"', "does not list its packages"),
    ],
)
def test_a_broken_file_is_named_once_and_nothing_rests_on_it(name, content, cause):
    loop, [(path, message)] = checked({name: content, "src/other.py": AGENT})
    assert (loop.verdict, path) == ("unknown", name)
    assert cause in message


def test_a_broken_file_is_not_read_where_no_library_runs_a_loop():
    write({"app.py": "import langgraph", "uv.lock": "<<<<<<< HEAD\n"})
    assert command("check").exit_code == 0


def test_a_kept_report_rests_on_the_files_that_are_there_and_on_those_that_are_not():
    assert checked({})[0].bound is None
    assert checked({"requirements.txt": "-r pins.txt", "pins.txt": "langgraph==0.6"})[0].bound == 25
    assert checked({"pins.txt": "langgraph==1.2"})[0].bound is None
    assert checked({"uv.lock": LOCK.format("0.6")})[0].bound == 25


def test_a_setting_that_a_release_does_not_have_is_no_cap():
    source = "from strands import Agent\n\nAgent(tools=[print])('go', limits={'turns': 3})"
    assert checked({"src/app.py": source, "requirements.txt": "strands-agents==1.20"})[0].verdict == "unbounded"

"""Each command takes a flow."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from dataflow.cli import main

PROGRAM = """
import dataflow

@dataflow.flow
def refine(task: str, rounds: int = 2):
    for attempt in range(rounds):
        task += dataflow.ask(f"More for {task}?")
    return task

@dataflow.flow
def pair(a, b):
    return [a, b]

@dataflow.flow
def alone():
    return "alone"

class Agent:
    def __init__(self):
        self.seen = []

    @dataflow.flow
    async def note(self, x):
        self.seen.append(x)
        return self.seen

agent = Agent()
graph = pair.compile()
pipeline = dataflow.SequentialPipeline([str])
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "args.json").write_text('{"b": "é", "a": 1}', encoding="utf-16")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda line, **options: CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)
    sys.modules.pop("app", None)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('pair --args {"b":2,"a":1}', [1, 2]),
        ("pair --args [[1],null]", [[1], None]),
        ("graph --args [1,2]", [1, 2]),
        ("pair --args @args.json", [1, "é"]),
        ("pair --args -", [3, 4]),
        ("alone", "alone"),
        ("alone --args []", "alone"),
        ('agent.note --args {"x":1}', [1]),
        ("agent.note --input [1,2]", [[1, 2]]),
        ("agent.note", [None]),
    ],
)
def test_arguments(command, line, value):
    result = command(f"run app.py:{line}", input="[3, 4]")
    assert (result.exit_code, json.loads(result.stdout)) == (0, value)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('refine --args {"tsak":1}', "does not fit refine(task, rounds=2): got an unexpected keyword argument 'tsak'"),
        ("pair --args [1]", "missing a required argument: 'b'"),
        ("pair --args [1,2,3]", "too many positional arguments"),
        ("pair --args 1", "an object of keyword arguments, or an array"),
        ("pair --args {a}", "--args is not JSON"),
        ("pair --input 1", "cannot call pair(a, b): missing a required argument: 'b'. Give its arguments with --args"),
        ("pair", "Give its arguments with --args"),
        ("alone --input 1", "cannot call alone(): too many"),
        ("pair --args [1,2] --input 1", "give --args or --input, not both"),
        ("pair --args [1,2] --inputs args.json", "give --args or --inputs, not both"),
        ("pipeline --args [1]", "--args is for a flow, and app.py:pipeline is none"),
        ("nothing", "It has refine, pair, alone, graph, pipeline."),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run(command, line, words):
    result = command(f"run app.py:{line} --store runs.db")
    assert (result.exit_code, words in result.stderr, Path("runs.db").exists()) == (2, True, False), result.stderr


def test_a_stored_run_is_shown_drawn_and_resumed(command):
    stored = "--store runs.db"
    assert "More for a?" in command(f'run app.py:refine --args ["a"] {stored} --run-id r').stderr
    assert "More for ab?" in command(f"resume app.py:refine r {stored} --answer b").stderr
    assert "paused at task += dataflow.ask(" in command(f"runs show r {stored}").stdout
    assert "paused here" in command(f"draw app.py:refine {stored} --run-id r").stdout
    assert json.loads(command(f"resume app.py:refine r {stored} --answer c").stdout) == "abc"


@pytest.mark.parametrize("target", ["app.py:refine", "app.py"])
def test_check_and_draw(command, target):
    (loop,) = json.loads(command(f"check {target} --format json").stdout)["loops"]
    assert (loop["name"], loop["origin"], loop["bound"], loop["line"]) == ("refine/attempt", "flow", "rounds", 6)
    assert "refine/attempt · at most rounds" in command(f"draw {target} --format mmd").stdout


def test_each_input_has_its_own_self(command):
    lines = command("run app.py:agent.note --inputs -", input="1\n2\n").stdout.splitlines()
    assert [json.loads(line)["value"] for line in lines] == [[1], [2]]


def test_a_terminal_is_asked_each_question(command):
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "dataflow", "run", "app.py:refine", "--input", '"a"']
    with subprocess.Popen(line, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        os.write(ours, b"b\nc\n")
        screen = b""
        with suppress(OSError):  # How a terminal says that its program has ended.
            while chunk := os.read(ours, 4096):
                screen += chunk
        os.close(ours)
        assert json.loads(process.stdout.read()) == "abc"
    assert b"More for ab?" in screen

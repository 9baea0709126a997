"""`dataflow run`, `runs` and `resume`."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from dataflow.cli import main
from dataflow.cli.values import to_json

FLOWS = """
import dataclasses, time, dataflow as df
print("loading")

def add(x):
    print("adding")
    return x + 1

async def double(x):
    return x * 2

def ponder(x):
    time.sleep(0.4)
    return x

@dataclasses.dataclass
class Odd:
    parts: object

class Note:
    def to_dict(self):
        return {"content": "hi"}

note = df.SequentialPipeline([lambda x: Note()])
count = df.ForLoopPipeline(add, 3, name="count")
awaited = df.SequentialPipeline([add, double])
broken = df.ForLoopPipeline(lambda x: 1 / 0, 2, name="retry")
lost = df.Topology().route(df.START, str, {"a": df.END})
approve = df.ForLoopPipeline([ponder, df.Ask(lambda x: f"Send {x}?", lambda x, answer: [x, answer])], 1, name="review")
odd = df.SequentialPipeline([lambda x: Odd({(1, 2): {3}, "nan": float("nan")})])
echo = df.SequentialPipeline([df.placeholder])
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    (tmp_path / "flows.py").write_text(FLOWS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda line, **options: CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)
    sys.modules.pop("flows", None)


@pytest.mark.parametrize(
    ("name", "value"),
    [("count", 4), ("awaited", 4), ("odd", {"parts": {"[1, 2]": [3], "nan": "nan"}}), ("note", {"content": "hi"})],
)
def test_stdout_holds_only_the_value(command, name, value):
    result = command(f"run flows.py:{name} --input 1")
    assert (result.exit_code, json.loads(result.stdout)) == (0, value)
    assert "loading" in result.stderr


def test_progress_names_the_node_and_the_iteration(command):
    assert "add [count i=2]" in command("run flows.py:count --input 1").stderr
    assert "i=2" not in command("run flows.py:count --input 1 --quiet").stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_input_comes_from_a_file_or_stdin(command, tmp_path, encoding):
    (tmp_path / "x.json").write_bytes(data := '{"a": "é"}\r\n'.encode(encoding))
    for result in command("run flows.py:echo --input @x.json"), command("run flows.py:echo --input -", input=data):
        assert json.loads(result.stdout) == {"a": "é"}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("run flows.py:broken", 1, "iteration 0 of loop 'retry'"),
        ("run flows.py:lost", 1, "no target"),
        ("run flows.py:count --input 1 --max-steps 1", 1, "budget"),
        ("run flows.py:count --input {a}", 2, "not JSON"),
        ("run flows.py:count --input @absent", 2, "cannot read"),
        ("run flows.py:count --input -", 2, "standard input is empty"),
        ("run flows.py:count", 1, "give --input"),
        ("run flows.py:note --store runs.db", 1, "takes no codec"),
        ("run flows.py:approve", 2, "--store"),
        ("run flows.py:count --store flows.py", 2, "not a dataflow store"),
        ("runs --store absent.db", 2, "no store"),
        ("runs show --store absent.db", 2, "RUN_ID"),
    ],
)
def test_failures_and_mistakes_have_their_status_and_no_frame_of_ours(command, line, status, words):
    result = command(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert words in result.stderr and "traversal.py" not in result.stderr


def test_a_stored_run_is_paused_listed_shown_resumed_and_deleted(command):
    paused = command("run flows.py:approve --input 7 --store runs.db --run-id r1")
    assert (paused.exit_code, paused.stdout) == (0, "")
    assert (
        "Send 7?" in paused.stderr and "dataflow resume flows.py:approve r1 --store runs.db --answer" in paused.stderr
    )
    assert command("runs --store runs.db").stdout.splitlines()[1].split()[:3] == ["r1", "paused", "review"]
    shown = command("runs show r1 --store runs.db").stdout
    assert "paused at ask" in shown and "ponder [review i=0]" in shown
    assert shown.splitlines()[-1] in paused.stderr and shown.endswith(": Send 7?\n")
    assert json.loads(command("runs show r1 --store runs.db --format json").stdout)["steps"][-1]["label"] == "ponder"
    assert command("run flows.py:approve --store runs.db --run-id r1").exit_code == 2
    assert command("resume flows.py:count r1 --store runs.db").exit_code == 2
    assert json.loads(command("resume flows.py:approve r1 --store runs.db --answer yes").stdout) == [7, "yes"]
    assert command("runs delete r1 --store runs.db").exit_code == 0
    assert json.loads(command("runs --store runs.db --format json").stdout) == []


def test_a_stored_run_says_its_id_before_its_first_step(command):
    lines = command("run flows.py:count --input 1 --store runs.db").stderr.splitlines()
    (info,) = json.loads(command("runs --store runs.db --format json").stdout)
    assert lines[1:3] == [f"run {info['id']} is running", "add [count i=0]"]


def test_only_a_terminal_gets_text_as_it_is_written():
    value = {"题": "é\x9b\u202e\udc80"}
    ours, theirs = pty.openpty()
    with open(ours, encoding="ascii") as narrow, open(theirs, "w", encoding="utf-8") as terminal:
        assert to_json(value, terminal) == '{"题": "é\\u009b\\u202e\\udc80"}'
        assert to_json(value, narrow) == to_json(value) == json.dumps(value)


def test_a_terminal_shows_the_live_node_and_asks_the_person(command):
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "dataflow", "run", "flows.py:approve", "--input", "7"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(line, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=environment) as process:
        os.close(theirs)
        os.write(ours, b"go on\n")
        screen = b""
        with suppress(OSError):  # How a terminal says that its program has ended.
            while chunk := os.read(ours, 4096):
                screen += chunk
        os.close(ours)
        assert json.loads(process.stdout.read()) == [7, "go on"]
    assert b"ponder [review i=0]" in screen and b"Send 7?" in screen

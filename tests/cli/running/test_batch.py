"""`dataflow run --inputs`."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from dataflow.cli import inputs, main
from tests.servers import until

FLOWS = """
import os, time, dataflow as df
echo = df.SequentialPipeline([lambda x: print("noise") or x])
invert = df.SequentialPipeline([lambda x: 1 / x])
ask = df.Ask(str)

def held(x):
    with open("calls", "a") as calls:
        calls.write(f"{x}\\n")
    while x == 2 and os.path.exists("hold"):
        time.sleep(0.005)
    return x
"""
COMMAND = [sys.executable, "-m", "dataflow", "run"]


@pytest.fixture
def batch(project):
    (project / "many.py").write_text(FLOWS)

    def invoke(name, content, *options):
        (project / "in.jsonl").write_bytes(content)
        line = ["run", f"many.py:{name}", "--inputs", "in.jsonl", *options]
        result = CliRunner().invoke(main, line, input=content, catch_exceptions=False)
        return result, [json.loads(line) for line in result.stdout.splitlines()]

    yield invoke
    sys.modules.pop("many", None)


@pytest.mark.parametrize(
    "content",
    [
        '1\n"é\u2028"\nnull'.encode(),
        '\r\n1\r\n  \r\n"é\u2028"\r\nnull\r\n\r\n'.encode("utf-8-sig"),
        '1\r\n"é\u2028"\r\nnull\r\n'.encode("utf-16"),
        '1\r\ufeff"é\u2028"\rnull\r'.encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(batch, content):
    _, clean = batch("echo", b'1\n"\\u00e9\\u2028"\nnull\n', "--store", "runs.db")
    result, records = batch("echo", content, "--store", "runs.db")
    assert [(each["id"], each["value"]) for each in records] == [(each["id"], each["value"]) for each in clean]
    assert result.exit_code == 0 and "3 of 3 runs ended: 3 done (3 of them already" in result.stderr


def test_bad_lines_are_reported_by_number_before_anything_runs(batch, monkeypatch):
    result, records = batch("echo", b'1\n\n{"a":\n"\xe9"\n' + b"[" * 100_000)
    assert (result.exit_code, records, "noise" in result.stderr) == (2, [], False)
    assert all(part in result.stderr for part in ["line 3: not JSON", "line 4: not UTF-8", "line 5: too large"])
    monkeypatch.setattr(inputs, "MAX_LINE", 5)
    assert "line 2: longer than" in batch("echo", b"1\n1234567")[0].stderr


def test_a_json_array_is_pointed_out_on_one_line_or_many(batch):
    result, records = batch("echo", b"[\n  1,\n  2\n]\n")
    assert (result.exit_code, records, "JSON array" in result.stderr) == (2, [], True)
    result, (record,) = batch("echo", b"[1, 2]\n")
    assert record["value"] == [1, 2] and "its array is one input" in result.stderr
    assert "array" not in batch("echo", b"[1, 2]\n[3]\n")[0].stderr + batch("echo", b"[1, 2]\n[3\n")[0].stderr


def test_an_empty_file_is_pointed_out(batch):
    result, records = batch("echo", b"\n")
    assert (result.exit_code, records) == (0, []) and "in.jsonl has no inputs" in result.stderr


def test_a_bad_line_in_a_pipe_ends_the_batch_after_those_before_it(batch):
    result, records = batch("echo", b"1\n2\nthree\n4", "--inputs", "-")
    assert (result.exit_code, [each["value"] for each in records]) == (2, [1, 2])
    assert "standard input, line 3" in result.stderr


def test_a_failure_is_a_line_among_the_rest(batch):
    result, records = batch("invert", b"1\n\n0\n2\n")
    assert [(each["line"], each.get("value")) for each in records] == [(1, 1), (3, None), (4, 0.5)]
    assert result.exit_code == 1 and records[1]["error"].startswith("ZeroDivisionError")
    assert "line 3 is the first to fail" in result.stderr


def test_a_paused_input_is_answered_with_resume(batch):
    result, (record,) = batch("ask", b"1", "--store", "runs.db")
    assert (result.exit_code, list(record["questions"].values())) == (0, ["1"])
    CliRunner().invoke(main, ["resume", "many.py:ask", record["id"], "--store", "runs.db", "--answer", "7"])
    assert batch("ask", b"1", "--store", "runs.db")[1][0]["value"] == 7
    assert batch("ask", b"1")[0].exit_code == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [("--inputs none.jsonl", "cannot read"), ("--workers 2", "--inputs"), ("--inputs - --input 1", "not both")],
)
def test_wrong_usage_is_named(batch, options, message):
    result = CliRunner().invoke(main, ["run", "many.py:echo", *options.split()])
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_results_are_written_as_they_come_and_a_batch_that_was_ended_goes_on(batch, project, how):
    (project / "in.jsonl").write_text("0\n1\n2\n3\n")
    (project / "hold").touch()
    command = [*COMMAND, "many.py:held", "--inputs", "in.jsonl", "--store", "runs.db", "--workers", "1"]
    heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=heeding) as process:
        assert [json.loads(process.stdout.readline())["value"] for _ in range(2)] == [0, 1]
        until(lambda: "2" in (project / "calls").read_text())
        process.send_signal(how)
        (project / "hold").unlink()
    assert [json.loads(line)["value"] for line in subprocess.check_output(command).splitlines()] == [0, 1, 2, 3]
    assert "".join((project / "calls").read_text().split()) == ("01223" if how == signal.SIGKILL else "0123")


def test_a_terminal_gets_a_bar_and_stdout_only_the_results(batch, project):
    (project / "in.jsonl").write_text("1\n2\n")
    ours, theirs = pty.openpty()
    command = [*COMMAND, "many.py:echo", "--inputs", "in.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as child:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        assert [json.loads(line)["value"] for line in child.stdout] == [1, 2]
    assert b"2/2" in shown and b"2 done" in shown

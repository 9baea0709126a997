import re
import threading
from urllib.parse import unquote

import pytest
from click.testing import CliRunner

from dataflow.cli import main, progress_bar
from tests.render.tools import write

PIPELINE = """
    from dataflow import Ask, ForLoopPipeline
    print("importing")
    pipeline = ForLoopPipeline([str, Ask(str)], 3, name="rounds")
"""
COUNT = "def {}():\n    n = 0\n    while n < 3:\n        n += 1\n"
ENDLESS = "def chat(client):\n    while True:\n        client.messages.create()\n"


def dataflow(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_only_the_diagram_goes_to_stdout(project):
    write(project, "drawn_flow.py", PIPELINE)
    result = dataflow("draw", "drawn_flow.py:pipeline")
    assert result.exit_code == 0 and result.stdout.startswith("digraph") and "at most 3" in result.stdout
    result = dataflow("draw", "drawn_flow.py:pipeline", "--format", "mmd", "--direction", "lr", "--legend")
    assert result.stdout.startswith("flowchart LR") and "Legend" in result.stdout


def test_a_stored_run(project):
    write(project, "stored_flow.py", PIPELINE)
    dataflow("run", "stored_flow.py:pipeline", "--store", "runs.db", "--run-id", "r1")
    result = dataflow("draw", "stored_flow.py:pipeline", "--store", "runs.db", "--run-id", "r1", "-o", "run.svg")
    assert result.exit_code == 0 and "paused here" in (project / "run.svg").read_text(encoding="utf-8")
    result = dataflow("draw", "stored_flow.py:pipeline", "--store", "runs.db", "--run-id", "r2")
    assert result.exit_code == 2 and "r2" in result.stderr


def test_a_folder_gets_a_file_a_graph_and_an_index_with_danger_first(project):
    write(project, "src/a.py", COUNT.format("go") + COUNT.format("Go") + "def flat():\n    pass\n")
    write(project, "src/工具 #1/z.py", ENDLESS)
    write(project, "src/index.py", "while input():\n    pass\n")
    assert dataflow("draw", "src", "-o", "out").exit_code == 0
    links = list(map(unquote, re.findall(r'href="(.*?)"', (project / "out/index.html").read_text(encoding="utf-8"))))
    assert links == ["工具_1.z.chat.svg", "a.go.svg", "a.Go-2.svg", "index.module.svg"]
    assert {path.name for path in (project / "out").iterdir()} == {*links, "index.html"}


def test_a_broken_file_is_reported_and_the_rest_are_drawn(project):
    write(project, "src/good.py", COUNT.format("go"))
    write(project, "src/bad.py", "while (:")
    result = dataflow("draw", "src", "-o", "out", "--format", "mmd")
    assert result.exit_code == 2 and "bad.py" in result.stderr
    assert (project / "out/good.go.mmd").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.py", "-o", "a.gif"], ".svg, .png"),
        (["a.py", "-o", "a.svg", "--format", "png"], "the ending decides"),
        (["a.py", "--run-id", "r1"], "go together"),
        (["a.py", "--run-id", "r1", "--store", "runs.db"], "a.py:NAME"),
        (["a.py", "--name", "stop"], "named 'stop'"),
        (["empty.py"], "nothing to draw"),
        (["missing.py"], "no such file"),
    ],
)
def test_mistakes(project, arguments, message):
    write(project, "a.py", COUNT.format("go"))
    write(project, "empty.py", "")
    result = dataflow("draw", *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_a_slow_layout_is_announced(project, monkeypatch):
    said = threading.Event()
    monkeypatch.setattr(progress_bar, "SLOW_SECONDS", 0)
    monkeypatch.setattr(progress_bar, "print", lambda *text, **how: (print(*text, **how), said.set()), raising=False)
    monkeypatch.setattr("dataflow.Diagram.render", lambda *_: b"drawn" * said.wait(60))
    write(project, "a.py", COUNT.format("go"))
    result = dataflow("draw", "a.py", "--format", "svg")
    assert result.stdout == "drawn" and result.stderr.startswith("Laying out a graph of 5 nodes.")

import gc
import os
import subprocess
import sys

import pytest

import dataflow
from dataflow.analysis import Checker
from dataflow.analysis.encode.encoder import Encoder
from dataflow.api.scan import garbage_collection, scanner, scanning, workers
from dataflow.api.scan.first_pass import list_files
from dataflow.api.scan.scanning import scan
from dataflow.syntax.files import MAX_BYTES
from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, notebook, verdicts, write

pytestmark = pytest.mark.usefixtures("project")

ORDINARY = {
    "bom": b"\xef\xbb\xbf" + BOUNDED.encode(),
    "crlf": BOUNDED.replace("\n", "\r\n"),
    "cr": BOUNDED.replace("\n", "\r"),
    "tabs": BOUNDED.replace("    ", "\t"),
    "form feed": BOUNDED.replace("def", "\fdef"),
    "no last newline": BOUNDED.rstrip(),
    "coding line": "# coding: latin-1\né = 0\nwhile é < 3:\n    é += 1\n".encode("latin-1"),
    "names not in ASCII": BOUNDED.replace("turn", "回合"),
    "long chain": BOUNDED + "    return " + " + ".join(["turn"] * 300),
}
UNREADABLE = {
    "syntax error at line 1": "def (",
    "newer syntax": "lazy import json",
    "null bytes": b"x = 1\0",
    "not valid utf-8": b"\n\nx = 'caf\xe9'",
    "UTF-16": BOUNDED.encode("utf-16"),
    "bad encoding": "# coding: klingon\n",
    "nested too deeply": "x = " + "(" * 500 + ")" * 500,
    "too large": "#" * (MAX_BYTES + 1),
}


@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_a_file_as_people_save_it(content):
    write({"a.py": content})
    report = dataflow.check("a.py")
    assert ([(loop.line, loop.bound) for loop in report.loops], report.errors) == ([(3, 3)], [])


def assert_one_error(path, words, report=None):
    write({"good.py": BOUNDED})
    report = report or dataflow.check(".")
    assert [error.path for error in report.errors] == [path]
    assert words in report.errors[0].message
    assert verdicts(report)["good.py"] == "bounded"
    assert not report.ok
    return report


@pytest.mark.parametrize("words", UNREADABLE)
def test_an_unreadable_file_is_an_error_and_the_others_are_checked(words):
    write({"bad.py": UNREADABLE[words]})
    assert_one_error("bad.py", words)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: os.symlink("nowhere.py", path), "dangling link"),
        (lambda path: os.symlink(path, path), "too many levels of symbolic links"),
        (os.mkfifo, "not an ordinary file"),
    ],
)
def test_what_is_no_file_is_an_error(make, words):
    make("bad.py")
    assert_one_error("bad.py", words)


def test_a_path_that_does_not_exist_is_not_ok():
    assert "no such file" in dataflow.check("absent").errors[0].message


@pytest.mark.parametrize(("fault", "words"), [(RecursionError, "nested too deeply"), (KeyError, "a fault in dataflow")])
def test_a_fault_in_one_proof_costs_no_other(monkeypatch, fault, words):
    def relation(self, frame, loop, real=Encoder.relation):
        if loop.header.code.node.name == "cursed":
            raise fault
        return real(self, frame, loop)

    monkeypatch.setattr(Encoder, "relation", relation)
    write({"bad.py": BOUNDED + BOUNDED.replace("run", "cursed") + BOUNDED.replace("run", "later")})
    report = dataflow.check(".")
    assert ([loop.verdict for loop in report.loops], report.errors) == (["bounded", "unknown", "bounded"], [])
    assert words in report.loops[1].reason


@pytest.mark.parametrize(("fault", "words"), [(RecursionError, "nested too deeply"), (KeyError, "a fault in dataflow")])
def test_a_fault_in_one_graph_costs_no_other(monkeypatch, fault, words):
    def check(self, graph, real=Checker.check):
        if graph.name == "cursed":
            raise fault
        return real(self, graph)

    monkeypatch.setattr(Checker, "check", check)
    pipelines = (f"{name} = ForLoopPipeline([print], 3)\n" for name in ("first", "cursed", "later"))
    write({"bad.py": "from dataflow import ForLoopPipeline\n" + "".join(pipelines)})
    report = assert_one_error("bad.py", words)
    assert [loop.line for loop in report.loops if loop.path == "bad.py"] == [2, 4]


def test_a_notebook_has_positions_by_cell_and_a_broken_cell_is_an_error():
    write({"a.ipynb": notebook("%pip install openai\nimport os", "def (", DEFEATED)})
    report = assert_one_error("a.ipynb", "cell 3: syntax error")
    (finding,) = report.findings
    assert (report.loops[0].cell, report.loops[0].line) == (finding.cell, finding.line) == (4, 3)
    assert (4, 6) in [(remark.cell, remark.line) for remark in finding.related]
    assert "line 7" in finding.help


@pytest.fixture
def tree():
    programs = [BOUNDED, DEFEATED, UNBOUNDED, "def (", "x = 1"]
    write({f"part{n % 3}/m{n}.py": programs[n % 5] for n in range(40)} | {"a.ipynb": notebook(DEFEATED)})
    listing = list_files(["."])
    report = scan(listing, jobs=1)
    assert (len(report.loops), len(report.findings), len(report.errors)) == (25, 17, 8)
    return listing, report


def test_the_report_is_the_same_however_the_work_is_split(tree, monkeypatch):
    listing, report = tree
    with monkeypatch.context() as patch:
        patch.setattr(scanner.Scanner, "check", None)  # Not in this process.
        assert scan(listing, jobs=3) == report
    monkeypatch.setattr(scanner, "TREE_BUDGET", 2000)
    assert scan(listing, jobs=1) == report
    assert gc.get_threshold()[0] < garbage_collection._COLLECT_AFTER


def test_the_work_is_done_here_if_no_process_can_start(tree, monkeypatch):
    listing, report = tree
    monkeypatch.setattr(sys, "executable", os.path.abspath("no-python"))
    assert scan(listing, jobs=2) == report


@pytest.mark.parametrize("method", ["outline", "check"])
def test_a_worker_that_dies_costs_one_file(monkeypatch, method):
    dying = f"""
import os
from dataflow.api.scan.scanner import Scanner
real = Scanner.{method}
Scanner.{method} = lambda self, path, *rest: os._exit(7) if path == "bad.py" else real(self, path, *rest)
serve("""
    monkeypatch.setattr(workers, "_BOOTSTRAP", workers._BOOTSTRAP.replace("\nserve(", dying))
    write({"bad.py": BOUNDED, "good.py": BOUNDED})
    assert_one_error("bad.py", "died (status 7)", scan(list_files(["."]), jobs=2))


def test_a_large_tree_from_a_thread_of_a_script_with_no_main_guard():
    write({f"tree/m{n}.py": BOUNDED + "#" * (scanning.PARALLEL_BYTES // 4) for n in range(4)})
    script = """
import concurrent.futures, dataflow
print("started")
print(len(concurrent.futures.ThreadPoolExecutor().submit(dataflow.check, "tree").result().loops))
"""
    write({"script.py": script})
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "started\n4\n"


def test_a_small_tree_starts_no_process(monkeypatch):
    monkeypatch.setattr(workers, "Workers", None)
    write({"a.py": BOUNDED, "b.py": BOUNDED})
    assert len(dataflow.check(".").loops) == 2

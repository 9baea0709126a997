"""A fix leaves every other byte of a file as it was, and a diff does just what the fix would."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

import dataflow
from dataflow.api.fixing.fixer import plan_fixes
from dataflow.api.scan.first_pass import list_files
from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, command, notebook, write

pytestmark = pytest.mark.usefixtures("project")

BEFORE = f"# café\n{UNBOUNDED}\n\n{DEFEATED}"
AFTER = """\
# café
def run(client):
    turns = 0
    while True:
        turns += 1
        if turns > 25:
            raise RuntimeError("The loop in run did not end in 25 turns")
        if client.chat.completions.create():
            break


def run(client):
    attempts = 0
    while attempts < 5:
        attempts += 1
        reply = client.chat.completions.create()
        if not reply:
            continue
"""


def in_notebook(text, form=lambda cell: cell.splitlines(keepends=True), **style):
    cells = [{"cell_type": "markdown", "source": ["while True: 😀"]}]
    for source in ('%pip install x\nprint("😀\\n")', *text.rstrip().split("\n\n\n")):
        cells.append({"cell_type": "code", "outputs": [{"source": "\\ ] }", "n": 1.0}], "source": form(source)})
    return json.dumps({"metadata": {"cells": []}, "cells": cells, "nbformat": 4}, **style).encode()


SAVED = {
    "lf.py": str.encode,
    "crlf.py": lambda text: text.replace("\n", "\r\n").encode(),
    "cr.py": lambda text: text.replace("\n", "\r").encode(),
    "mixed.py": lambda text: "\n\n\n".join([(p := text.split("\n\n\n"))[0], p[1].replace("\n", "\r\n")]).encode(),
    "bom.py": lambda text: text.encode("utf-8-sig"),
    "latin.py": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "tabs.py": lambda text: text.replace("    ", "\t").encode(),
    "unended.py": lambda text: text.rstrip().encode(),
    "paged.py": lambda text: text.replace("\n\n\n", "\n\f\n# \u2028\x1c\n").encode(),
    'my app/é "x".py': str.encode,
    "my app/a b.py": str.encode,
    "jupyter.ipynb": lambda text: in_notebook(text, indent=1, ensure_ascii=False),
    "colab.ipynb": lambda text: in_notebook(text, separators=(",", ":")),
    "strings.ipynb": lambda text: in_notebook(text, form=str, indent="\t"),
    "windows.ipynb": lambda text: in_notebook(text, indent=2).replace(b"\n", b"\r\n"),
}


def contents():
    return {name: Path(name).read_bytes() for name in SAVED}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_is_saved_as_it_was(name):
    write({name: SAVED[name](BEFORE)})
    result = command("check", "--fix")
    assert Path(name).read_bytes() == SAVED[name](AFTER), result.output
    assert result.exit_code == 0


@pytest.mark.parametrize("tool", ["git apply", "patch --binary -p1"])
def test_a_diff_writes_nothing_and_applies(tool):
    if not shutil.which(tool.split()[0]):
        pytest.skip(f"needs {tool}")
    write(before := {name: save(BEFORE) for name, save in SAVED.items()})
    result = command("check", "--diff")
    assert (result.exit_code, contents()) == (1, before)
    assert f"Would fix {2 * len(SAVED)} findings" in result.stderr
    subprocess.run(tool.split(), input=result.stdout_bytes, check=True, capture_output=True)
    assert contents() == {name: save(AFTER) for name, save in SAVED.items()}
    assert (command("check", "--diff").exit_code, command("check", "--diff").stdout) == (0, "")


def test_a_link_and_a_mode_stay(project):
    write({"real.py": BEFORE})
    Path("real.py").chmod(0o750)
    Path("link.py").symlink_to("real.py")
    assert command("check", "--diff").stdout.count("--- a/real.py") == 1
    assert command("check", "--fix").exit_code == 0
    assert (os.readlink("link.py"), stat.S_IMODE(os.stat("real.py").st_mode)) == ("real.py", 0o750)
    assert Path("real.py").read_bytes().decode() == AFTER
    assert sorted(os.listdir()) == [".git", "link.py", "real.py"]


def test_a_file_that_changed_since_it_was_read_is_left_alone():
    write({"a.py": UNBOUNDED, "b.py": UNBOUNDED, "c.py": UNBOUNDED})
    listing, report = list_files(["."]), dataflow.check(".")
    write({"a.py": BOUNDED})
    plan = plan_fixes(listing, report, 25)
    write({"b.py": UNBOUNDED + "# Saved meanwhile.\n"})
    done = plan.written()
    assert [revision.document.path for revision in done.revisions] == ["c.py"]
    assert [(finding.path, "changed" in reason) for finding, reason in done.refusals] == [
        ("a.py", True),
        ("b.py", True),
    ]
    assert [Path(name).read_text() for name in ("a.py", "b.py")] == [BOUNDED, UNBOUNDED + "# Saved meanwhile.\n"]


def test_a_write_that_fails_leaves_the_file_whole(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write({"a.py": UNBOUNDED})
    monkeypatch.setattr(os, "fsync", full)
    result = command("check", "--fix")
    assert "cannot be written: no space left on device" in result.stdout
    assert (result.exit_code, Path("a.py").read_text(), sorted(os.listdir())) == (1, UNBOUNDED, [".git", "a.py"])


def test_a_cell_that_ipython_rewrites_is_not_fixed():
    write({"a.ipynb": (text := notebook("".join(f"  {line}" for line in UNBOUNDED.splitlines(keepends=True))))})
    assert "a.ipynb:cell 2:2: unbounded-loop: its cell has" in command("check", "--fix").stdout
    assert Path("a.ipynb").read_text() == text


def test_a_fix_is_listed_at_its_new_line():
    write({"a.py": BEFORE, "b.ipynb": notebook(UNBOUNDED, f"{UNBOUNDED}\n{UNBOUNDED}")})
    listed = command("check", "--fix").stdout.partition("Fixed 5 findings:\n")[2].splitlines()
    places = [line.split(": ")[0].strip() for line in listed]
    assert places == ["a.py:4", "a.py:14", "b.ipynb:cell 2:3", "b.ipynb:cell 3:3", "b.ipynb:cell 3:12"]

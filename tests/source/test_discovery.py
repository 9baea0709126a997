import os
import random
import shutil
import subprocess

import pytest

from dataflow.source.discovery import Imports, find_files
from tests.projects import write

pytestmark = pytest.mark.usefixtures("project")


def touch(names):
    write(dict.fromkeys(names.split(), ""))


def test_source_files_and_notebooks_are_found_in_order():
    touch("b.py a.ipynb notes.txt z/a.py c/d/e.py c/f.py .hidden/g.py")
    assert list(find_files("./")) == ["a.ipynb", "b.py", ".hidden/g.py", "c/f.py", "c/d/e.py", "z/a.py"]
    assert list(find_files("notes.txt")) == ["notes.txt"]


def test_environments_are_skipped_whatever_their_name():
    touch("py/pyvenv.cfg py/bin/a.py conda/conda-meta/history conda/a.py .venv/a.py venv/a.py lib/site-packages/a.py")
    touch(".ipynb_checkpoints/a.ipynb env/gym.py tools/venv/__init__.py")
    assert list(find_files(".")) == ["env/gym.py", "tools/venv/__init__.py"]
    assert list(find_files("py")) == ["py/bin/a.py"]


def test_links_to_folders_are_not_followed():
    touch("a/b.py")
    os.symlink("..", "a/up")
    assert list(find_files(".")) == ["a/b.py"]


def test_ignore_files_above_and_below_the_root_hold():
    touch("src/a.py src/made.py src/mine.py src/keep/made.py src/out/a.py")
    write({".gitignore": "\ufeffmade.py\r\n/src/out/\r\n!\r\nbad\\\r\n", "src/keep/.gitignore": "!made.py"})
    write({".git/info/exclude": "mine.py"})
    assert list(find_files("src")) == ["src/a.py", "src/keep/made.py"]


def test_what_is_named_outright_is_never_ignored():
    touch("out/deep/a.py")
    write({".gitignore": "out/"})
    assert list(find_files(".")) == []
    for root in ("out", "out/deep", "out/deep/a.py"):
        assert list(find_files(root)) == ["out/deep/a.py"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_random_ignore_files_agree_with_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    subprocess.run(["git", "init", "-q"], check=True)
    folders = ["", "a/", "b/", "a/b/", "a/b/a/"]
    touch(" ".join(folder + name for folder in folders for name in ("x.py", "y.py")))
    patterns = ["a", "a/", "/b", "b/", "*", "*/", "*.py", "x.py", "/y.py", "a/*", "a/**", "**/b/x.py", "[xz].py"]
    for seed in range(100):
        rng = random.Random(seed)
        lines = [[rng.choice(["", "", "!"]) + p for p in rng.sample(patterns, rng.randint(0, 3))] for _ in range(2)]
        write({".gitignore": "\n".join(lines[0]), "a/.gitignore": "\n".join(lines[1])})
        listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", "*.py"], text=True)
        assert sorted(find_files(".")) == sorted(listed.split()), lines


@pytest.mark.parametrize(
    ("importer", "name", "expected"),
    [
        ("src/app/a.py", ".b.helper", "src/app/__init__.py src/app/b.py"),
        ("src/app/sub/c.py", "..b", "src/app/__init__.py src/app/b.py"),
        ("src/app/a.py", "app.sub.c.helper", "src/app/__init__.py src/app/sub/__init__.py src/app/sub/c.py"),
        ("scripts/run.py", "beside", "scripts/beside.py"),
        ("scripts/run.py", "app.b", "src/app/__init__.py src/app/b.py"),
        ("scripts/run.py", "openai", ""),
        ("site-packages/one/__init__.py", "other", ""),
    ],
)
def test_the_files_that_an_import_names(importer, name, expected):
    touch("src/app/__init__.py src/app/a.py src/app/b.py src/app/sub/__init__.py src/app/sub/c.py")
    touch("scripts/run.py scripts/beside.py site-packages/one/__init__.py site-packages/other.py")
    assert [os.path.relpath(path) for path in Imports(["src"]).files(importer, [name])] == expected.split()

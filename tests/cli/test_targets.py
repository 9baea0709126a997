import sys
from pathlib import Path

import pytest

from dataflow.cli.errors import CommandError
from dataflow.cli.targets import load, resolve

APP = """
from dataflow import SequentialPipeline
from flows_neighbour import shout

pipeline = SequentialPipeline([shout])
graph = pipeline.compile()
count = 3

class Team:
    main = pipeline

if __name__ == "__main__":
    raise AssertionError("run as a script")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "flows_app.py").write_text(APP)
    (tmp_path / "flows_neighbour.py").write_text("shout = str.upper\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.parametrize("target", ["flows_app.py:pipeline", "flows_app:pipeline", "./flows_app.py:Team.main"])
def test_a_named_pipeline_is_imported(target):
    assert resolve(target)("hi") == "HI"


def test_a_file_finds_its_neighbours_from_any_folder(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert load(f"{folder}/flows_app.py:pipeline")("hi") == "HI"


def test_a_file_is_imported_once():
    assert load("flows_app.py:graph") is load("flows_app.py:graph")


@pytest.mark.parametrize("name", ["flows_app.py", ".", "odd:name"])
def test_a_path_is_not_imported(name):
    Path("odd:name").touch()
    assert resolve(name) == Path(name)
    assert "flows_app" not in sys.modules


def test_a_file_named_like_a_loaded_module_does_not_replace_it():
    Path("pathlib.py").write_text("pipeline = str.upper\n")
    assert load("pathlib.py:pipeline")("hi") == "HI"
    assert sys.modules["pathlib"].Path is Path


def test_a_file_in_a_package_may_use_relative_imports():
    Path("flows_package").mkdir()
    Path("flows_package/__init__.py").touch()
    Path("flows_package/steps.py").write_text("shout = str.upper\n")
    Path("flows_package/app.py").write_text("from .steps import shout\nfrom flows_package.steps import shout as loud\n")
    assert load("flows_package/app.py:shout") is load("flows_package/app.py:loud") is str.upper


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("missing.py", "missing.py: no such file or folder"),
        ("missing.py:pipeline", "missing.py: no such file."),
        ("missing.inner:pipeline", "no module named 'missing.inner'"),
        ("flows_app.py:pipelin", "Did you mean 'pipeline'?"),
        ("flows_app.py:zzz", "It has pipeline, graph."),
        ("flows_app.py:count", "is of type int, not a pipeline"),
    ],
)
def test_a_wrong_target_is_a_mistake(target, words):
    with pytest.raises(CommandError) as caught:
        resolve(target)
    assert words in caught.value.message
    assert caught.value.exit_code == 2


def test_a_path_alone_names_no_pipeline():
    with pytest.raises(CommandError, match=r"Write FILE\.py:NAME or MODULE:NAME"):
        load("flows_app.py")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("import absent", "'absent'"),
        ("exit(3)", "SystemExit"),
    ],
)
def test_a_failed_import_shows_only_the_programs_own_frames(code, words):
    Path("flows_broken.py").write_text(code)
    with pytest.raises(CommandError) as caught:
        load("flows_broken.py:pipeline")
    assert words in caught.value.message
    assert 'flows_broken.py", line 1' in caught.value.message
    assert "targets.py" not in caught.value.message

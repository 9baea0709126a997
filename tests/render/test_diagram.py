import os
import shutil

import pytest

import dataflow as df
from dataflow.errors import DrawError
from dataflow.render.layout import engine
from tests.render.tools import AWKWARD_NAMES, Agent, refine, svg_labels

BEGINNINGS = {
    "dot": b"digraph",
    "mmd": b"flowchart TB",
    "svg": b"<svg",
    "png": b"\x89PNG",
    "pdf": b"%PDF",
    "html": b"<!doctype html>",
}


@pytest.fixture
def no_dot(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shutil.which("dot") is None


@pytest.fixture
def no_graphviz(no_dot, monkeypatch):
    monkeypatch.setattr(engine.importlib.util, "find_spec", lambda name: None)


def check_every_format(folder):
    diagram = df.draw(refine())
    for ending, beginning in BEGINNINGS.items():
        assert diagram.save(folder / "new folder" / f"图.{ending.upper()}").read_bytes().startswith(beginning)
    assert svg_labels(diagram.svg, "cluster") == ["refine\nat most 5"]
    assert diagram._picture.faults == (0, 0)


def test_each_ending_gives_its_format(tmp_path):
    check_every_format(tmp_path)


def test_pygraphviz_stands_in_for_dot(tmp_path, no_dot):
    check_every_format(tmp_path)


def test_names_are_text_in_an_image():
    diagram = df.draw(df.SequentialPipeline(list(map(Agent, AWKWARD_NAMES)), name='<a> "b" \\'))
    assert diagram._picture.faults == (0, 0)
    assert svg_labels(diagram.svg, "node") == ["start", *AWKWARD_NAMES, "end"]


def test_without_graphviz_text_works_and_an_image_says_what_to_install(tmp_path, no_graphviz):
    diagram = df.draw(refine(), check=False)
    for ending in ("dot", "mmd"):
        assert diagram.save(tmp_path / f"a.{ending}").read_bytes().startswith(BEGINNINGS[ending])
    with pytest.raises(df.DataflowError, match=r"install graphviz.*pip install pygraphviz"):
        diagram.save(tmp_path / "a.svg")
    assert diagram._repr_mimebundle_()["text/markdown"].startswith("```mermaid\nflowchart")


def test_a_notebook_gets_svg():
    diagram = df.draw(refine(), check=False)
    assert diagram._repr_mimebundle_() == {"image/svg+xml": diagram.svg}


@pytest.mark.parametrize("name", ["a.jpeg", "a"])
def test_an_unknown_ending_lists_the_known_ones(tmp_path, name):
    with pytest.raises(ValueError, match=r"\.dot, \.mmd, \.svg, \.png, \.pdf, \.html"):
        df.draw(refine(), check=False).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for dot is a shell script")
def test_a_failed_render_leaves_the_file_as_it_was(tmp_path, no_dot):
    (tmp_path / "dot").write_text("#!/bin/sh\necho '<svg half'\necho 'out of memory' >&2\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    (tmp_path / "a.svg").write_text("earlier")
    with pytest.raises(DrawError, match="out of memory"):
        df.draw(refine(), check=False).save(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["a.svg", "dot"]


def test_a_place_that_cannot_be_written_is_named_and_left_clean(tmp_path):
    (tmp_path / "a.dot").mkdir()
    with pytest.raises(DrawError, match=r"a\.dot cannot be written"):
        df.draw(refine(), check=False).save(tmp_path / "a.dot")
    assert os.listdir(tmp_path) == ["a.dot"]


def test_saving_through_a_link_keeps_the_link(tmp_path):
    (tmp_path / "link.dot").symlink_to(tmp_path / "real.dot")
    df.draw(refine(), check=False).save(tmp_path / "link.dot")
    assert (tmp_path / "link.dot").is_symlink() and (tmp_path / "real.dot").read_text().startswith("digraph")


def test_directions():
    assert "rankdir=LR" in df.draw(refine(), direction="lr", check=False).dot
    with pytest.raises(ValueError, match="TB, LR, BT, RL, not 'sideways'"):
        df.draw(refine(), direction="sideways", check=False)


def test_too_large_an_image_is_refused_at_once():
    with pytest.raises(DrawError, match="5,003 nodes"):
        df.draw(df.SequentialPipeline([Agent("a")] * 5001)).render("svg")

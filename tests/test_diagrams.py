"""The committed diagrams are those that `make diagrams` would write, and are clean."""

import re
import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "diagrams"


@pytest.fixture(scope="module")
def diagrams():
    return dict(runpy.run_path(str(FOLDER / "make.py"))["diagrams"]())


def test_the_dot_is_not_stale(diagrams):
    stored = {path.stem: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.dot")}
    assert stored == {stem: diagram.dot for stem, diagram in diagrams.items()}, "run `make diagrams`"
    assert {path.stem for path in FOLDER.glob("*.svg")} == set(stored)


def test_no_label_is_covered(diagrams):
    assert [stem for stem, diagram in diagrams.items() if diagram._picture.faults.overlaps] == []


def test_the_manual_shows_them_all(diagrams):
    manual = (FOLDER.parent / "docs/diagrams.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\.\./diagrams/(\w+)\.svg", manual)) == set(diagrams)

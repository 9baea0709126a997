"""Each case is headed by its loops' verdicts and bounds, with `;` between, and then by the rule that warns, if any."""

from pathlib import Path

import pytest

import dataflow
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.detection import libraries_in
from dataflow.analysis.frameworks.sites import Sites
from dataflow.analysis.frameworks.table import LIBRARIES
from dataflow.syntax.modules import Module, Project
from tests.analysis.checking import read_cases
from tests.projects import write

FOLDER = Path(__file__).parent / "cases"
CASES = [case for path in sorted(FOLDER.glob("*.txt")) for case in read_cases(path)]


def files_of(source):
    """A line `## name.py` begins another file."""
    first, *others = source.split("\n## ")
    return {"app.py": first, **dict(other.split("\n", 1) for other in others)}


@pytest.mark.parametrize(("expected", "source"), [case[1:] for case in CASES], ids=[case[0] for case in CASES])
def test_case(expected, source, tmp_path):
    write(files_of(source), tmp_path)
    report = dataflow.check(tmp_path)
    loops = [f"{loop.verdict} {'' if loop.bound is None else loop.bound}".strip() for loop in report.loops]
    rules = [f"!{finding.rule}" for finding in report.findings if finding.severity != "note"]
    assert " ".join(["; ".join(loops) or "nothing", *rules]) == expected
    assert not report.errors
    assert not any("fault" in loop.reason.split() for loop in report.loops)


def test_each_row_of_the_table_has_a_case():
    met = set()
    for _, _, source in read_cases(FOLDER / "libraries.txt"):
        project = Project()
        module = project.add(Module("app.py", project, lambda _, source=source: source))
        met |= {id(site.row) for site in Sites(Program(project), libraries_in(project)).in_file(module)}
    assert [row.calls for library in LIBRARIES for row in library.rows if id(row) not in met] == []

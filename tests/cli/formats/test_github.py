from dataflow.analysis.report import FileError, Finding, Remark, Report
from dataflow.cli.formats.github import as_github
from tests.projects import BOUNDED, DEFEATED, command, notebook, write


def test_commands_are_escaped(project):
    finding = Finding("optional-cap", "note", "a,b:c.py", 3, 5, "n % 2", "set it", [Remark("d.py", 4, "off")])
    assert as_github(Report(findings=[finding], errors=[FileError("e.py", "two\nlines")])).splitlines() == [
        "::notice file=a%2Cb%3Ac.py,line=3,col=5,title=dataflow (optional-cap)::"
        "a,b:c.py:3: n %25 2%0Ad.py:4: off%0Ahelp: set it",
        "::error file=e.py,title=dataflow::e.py: two%0Alines",
    ]


def test_paths_are_from_the_top_of_the_repository(project, monkeypatch):
    write({"app/a.py": DEFEATED, "app/b.ipynb": notebook(DEFEATED)})
    monkeypatch.chdir("app")
    first, second = command("check", "--format", "github").stdout.splitlines()
    assert first.startswith("::error file=app/a.py,line=3,col=")
    assert second.startswith("::error file=app/b.ipynb,line=1,title=dataflow (defeated-cap)::b.ipynb:cell 2:3: ")


def test_nothing_is_printed_when_all_is_well(project):
    write({"a.py": BOUNDED})
    assert command("check", "--format", "github").stdout == ""

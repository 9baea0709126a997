import pytest

import dataflow
from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, command, rules, verdicts, write

pytestmark = pytest.mark.usefixtures("project")


def configure(lines, folder="."):
    write({"pyproject.toml": f"[tool.dataflow]\n{lines}\n"}, folder)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", ["defeated-cap", "unbounded-loop"]),
        ('select = ["unbounded-loop"]', ["unbounded-loop"]),
        ('ignore = ["unbounded-loop"]', ["defeated-cap"]),
        ('select = ["defeated-cap"]\nignore = ["defeated-cap"]', []),
        ("select = []", []),
    ],
)
def test_select_and_ignore_change_findings_and_no_verdict(lines, expected):
    write({"a.py": DEFEATED, "b.py": UNBOUNDED})
    configure(lines)
    report = dataflow.check(".")
    assert [finding.rule for finding in report.findings] == expected
    assert verdicts(report) == {"a.py": "unbounded", "b.py": "unbounded"}


@pytest.mark.parametrize("pattern", ["old", "old/", "./old", "old/*", "old/**", "**/deep", "*_v1.py"])
def test_exclude(pattern):
    write({"a.py": BOUNDED, "old/deep/a_v1.py": DEFEATED, "old/deep/broken_v1.py": "def ("})
    configure(f'exclude = ["{pattern}"]')
    report = dataflow.check(".")
    assert verdicts(report) == {"a.py": "bounded"}
    assert report.ok


def test_what_is_named_outright_is_checked_unless_exclusion_is_forced():
    write({"old/a.py": DEFEATED})
    configure('exclude = ["old"]')
    for target in ("old", "old/a.py"):
        assert command("check", target).exit_code == 1
        assert command("check", target, "--force-exclude").exit_code == 0


@pytest.mark.parametrize("key", ["model-calls", "model_calls"])
def test_extra_names_of_model_calls(key):
    write({"a.py": "from house import frobnicate\ndef run():\n    while not frobnicate():\n        pass\n"})
    assert rules(dataflow.check("a.py")) == []
    configure(f'{key} = ["frobnicate"]')
    assert rules(dataflow.check("a.py")) == [("a.py", "unbounded-loop")]


def test_the_nearest_table_holds_from_any_folder(project, monkeypatch):
    write({"a/a.py": UNBOUNDED, "a/pyproject.toml": "[project]", "b/b.py": UNBOUNDED})
    configure('ignore = ["unbounded-loop"]')
    configure("", "b")
    assert rules(dataflow.check(".")) == [("b/b.py", "unbounded-loop")]
    monkeypatch.chdir(project.parent)
    assert dataflow.check(project / "a" / "a.py").ok


def test_a_table_outside_the_repository_does_not_hold():
    write({"inner/.git": "", "inner/a.py": UNBOUNDED})
    configure("select = []")
    assert not dataflow.check("inner").ok


def test_a_broken_file_that_says_nothing_to_us_is_passed_over():
    write({"template/pyproject.toml": "name = {{ name }}", "template/a.py": BOUNDED})
    assert dataflow.check(".").ok


def test_a_table_saved_on_windows():
    write({"a.py": UNBOUNDED, "pyproject.toml": "\ufeff[tool.dataflow]\r\nselect = []\r\n"})
    assert dataflow.check(".").ok


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("exlude = []", "unknown key 'exlude'. Did you mean 'exclude'?"),
        ("zzz = 1", "The keys are exclude, select, ignore, model-calls, runners, fail-on, max-calls."),
        ('max-calls = "9"', "max-calls must be a whole number, 0 or more, not '9'."),
        ('ignore = ["defeated_cap"]', "unknown rule 'defeated_cap'. Did you mean 'defeated-cap'?"),
        ('exclude = "old"', 'write exclude = ["old"]'),
        ("select = [1]", "must be a list of strings"),
        ('fail-on = "errors"', "Did you mean 'error'?"),
        ("model-calls = []\nmodel_calls = []", "model-calls twice"),
        ("exclude = [", "is not valid TOML"),
    ],
)
def test_a_wrong_table_is_an_error_that_names_the_file_and_the_mend(lines, words):
    configure(lines)
    result = command("check", ".")
    assert result.exit_code == 2
    assert words in result.stderr
    assert "pyproject.toml" in result.stderr

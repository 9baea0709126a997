import pytest

import dataflow
from dataflow.api.scan.comments import ignored_rules
from tests.projects import DEFEATED, verdicts, write


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("while a:  # dataflow: ignore[x]\n    b\n", {1: {"x"}}),
        ("while a:  # noqa #dataflow:ignore[ x, y ] it is a game\n    b\n", {1: {"x", "y"}}),
        ("while a:  # dataflow: ignore\n    b\n", {1: {"*"}}),
        ("# dataflow: ignore[x]\n# Why.\nwhile a:\n    b\n", {3: {"x"}}),
        ("while (\n    a\n):  # dataflow: ignore[x]\n    b\n", {1: {"x"}, 3: {"x"}}),
        ("while (\n    a  # dataflow: ignore[x]\n):\n    b\n", {1: {"x"}, 2: {"x"}}),
        ("p = Outer([\n    Inner(\n        a,\n    ),  # dataflow: ignore[x]\n])\n", {2: {"x"}, 4: {"x"}}),
        ("a = 1  # dataflow: ignore[x]\nwhile a:\n    b\n", {1: {"x"}}),
        ("while a:\n    # dataflow: ignore[x]\n    while b:\n        c\n", {3: {"x"}}),
        ("while a != '# dataflow: ignore[x]':\n    b\n", {}),
        ("while a:  # dataflow: ignored\n    b\n", {}),
        ("while a:  # dataflow: ignore[x\n    b\n", {}),
        ("while a:  # dataflow: ignore[]\n    b\n", {}),
    ],
)
def test_the_lines_that_a_comment_speaks_of(text, expected):
    assert ignored_rules(text) == expected


def commented(rule):
    write({"a.py": DEFEATED.replace("< 5:", f"< 5:  # dataflow: ignore[{rule}]")})
    return dataflow.check("a.py")


def test_a_comment_silences_its_own_rule_and_keeps_the_verdict(project):
    report = commented("defeated-cap")
    assert (report.findings, verdicts(report)) == ([], {"a.py": "unbounded"})
    assert not commented("no-exit").ok


def test_a_mistyped_rule_silences_nothing_and_is_pointed_out(project):
    (finding,) = commented("defeted-cap").findings
    assert "Did you mean 'defeated-cap'?" in finding.help


def test_a_comment_on_a_pipeline_in_memory():
    loud = dataflow.WhileLoopPipeline(str, lambda *args: True)
    quiet = dataflow.WhileLoopPipeline(str, lambda *args: True)  # dataflow: ignore[no-exit]
    assert [dataflow.check(loud).ok, dataflow.check(quiet).ok] == [False, True]

import pytest
from click import unstyle

from dataflow.analysis.report import Ceiling, FileError, Finding, LoopReport, Remark, Report
from dataflow.cli.formats.text import as_text
from tests.projects import DEFEATED, command, notebook, write

pytestmark = pytest.mark.usefixtures("project")


def shown(path, line, column, related=(), cell=None):
    finding = Finding("no-exit", "error", path, line, column, "it spins", "stop it", list(related), "here", cell)
    return unstyle(as_text(Report(findings=[finding])))


def test_a_finding_shows_its_lines():
    write({"a.py": "\n" * 6 + DEFEATED, "b.py": "n = 0  # again\n"})
    related = [Remark("a.py", 12, "comes back"), Remark("b.py", 1, "resets")]
    assert shown("a.py", 9, 5, related).splitlines()[:10] == [
        "error[no-exit]: it spins",
        "  --> a.py:9:5",
        " 9 |     while attempts < 5:",
        "   |           ^^^^^^^^^^^^ here",
        "12 |             continue",
        "   |             -------- comes back",
        "  --> b.py:1",
        " 1 | n = 0  # again",
        "   | ----- resets",
        "help: stop it",
    ]


def test_carets_line_up_under_tabs_and_wide_letters():
    write({"a.py": "if a:\n\twhile 回合 != '#':  # why\n\t\tpass\n"})
    assert "2 |     while 回合 != '#':  # why\n  |           ^^^^^^^^^^^ here" in shown("a.py", 2, 2)


def test_a_notebook_is_shown_by_cell():
    write({"a.ipynb": notebook("import os", DEFEATED)})
    assert "--> a.ipynb:cell 3:3:5\n3 |     while attempts < 5:" in shown("a.ipynb", 3, 5, cell=3)


def test_a_finding_with_no_source():
    assert "--> <stdin>:1:1\n  | line 1: here\nhelp" in shown("<stdin>", 1, 1)


def test_control_characters_are_shown_and_not_sent():
    write({"a.py": "while '\x07':\n    pass\n"})
    assert "while '\\x07':" in shown("a.py", 1, 1)


def test_every_loop_and_the_closing_count():
    loops = [
        LoopReport("retry", "a.py", 3, "while", "conditional", "cap", "n rises", ["cap is not None"]),
        LoopReport("chat", "a.py", 9, "while", "unbounded", witness=[Remark("a.py", 10, "no reply")]),
        LoopReport("once", "b.py", 1, "while", "bounded", 1),
    ]
    report = Report(loops, errors=[FileError("c.py", "is too large")])
    assert unstyle(as_text(report, files=3, every_loop=True)).splitlines() == [
        "error: c.py: is too large",
        "",
        "a.py:3: retry: conditional, at most cap passes",
        "    n rises",
        "    assumes cap is not None",
        "a.py:9: chat: unbounded",
        "    line 10: no reply",
        "b.py:1: once: bounded, at most 1 pass",
        "",
        "No agent loop or model call was found.",
        "If there is one, name its function under `model-calls` in [tool.dataflow].",
        "",
        "No findings. 1 file could not be checked in full.",
        "3 loops in 3 files: 1 bounded, 1 conditional, 1 unbounded.",
    ]
    assert "retry" not in as_text(report)


def test_a_pipe_gets_no_colour():
    write({"a.py": DEFEATED})
    output = command("check").stdout
    assert output.startswith("error[defeated-cap]: ")
    assert output.endswith("Found 1 error.\n1 loop in 1 file: 1 unbounded.\n")


def test_calls_with_and_without_a_number_stand_apart_on_short_lines():
    calls = {"writer": 3, "critic": None} | {f"reviewer_{n}": 12 for n in range(20)}
    lines = as_text(Report(calls=calls), every_loop=True).splitlines()
    assert lines[0].startswith("Most calls in one run: writer 3, reviewer_0 12, ")
    assert "No number of calls for: critic" in lines and max(map(len, lines)) <= 120


def test_agent_loops_are_listed_with_what_holds_each_and_the_loosest_first():
    loops = [
        LoopReport("a", "a.py", 1, "for", "bounded", "n", role="agent"),
        LoopReport("b", "a.py", 2, "while", "conditional", "cap", assumes=["`cap > 0`", "it is so"], role="agent"),
        LoopReport("c", "a.py", 3, "while", "timed", role="agent"),
        LoopReport("d", "a.py", 4, "while", "unknown", role="agent", limit="used < budget"),
        LoopReport("e", "a.py", 5, "while", "unbounded", role="agent"),
        LoopReport("f", "a.py", 6, "for", "bounded", 3, role="retry"),
        LoopReport("g", "a.py", 7, "while", "unknown", role="retry", limit="tries < 3"),
        LoopReport("h", "a.py", 8, "while", "unknown"),
    ]
    assert unstyle(as_text(Report(loops))).splitlines()[:8] == [
        "Agent and retry loops, and what holds each:",
        "  a.py:5: e: nothing",
        "  a.py:4: d: `used < budget`, which is not proved",
        "  a.py:7: g: `tries < 3`, which is not proved",
        "  a.py:2: b: at most cap passes, if `cap > 0`",
        "  a.py:3: c: a deadline",
        "  a.py:1: a: at most n passes",
        "Also 1 retry loop, proved to end.",
    ]


def test_ceilings_are_listed_with_the_dearest_first():
    ceilings = [
        Ceiling("chat", "a.py", 1, None, "its loop never ends"),
        Ceiling("ask", "a.py", 2, 1, by_default=1),
        Ceiling("solve", "a.py", 3, "3 * max_turns", by_default=30),
        Ceiling("each", "a.ipynb", 4, "len(items)", cell=2),
    ]
    assert unstyle(as_text(Report(ceilings=ceilings))).splitlines()[:7] == [
        "Model calls:",
        "  a.ipynb:cell 2:4: each: at most len(items)",
        "  a.py:3: solve: at most 3 * max_turns (30 by default)",
        "  a.py:2: ask: at most 1",
        "  a.py:1: chat: no ceiling: its loop never ends",
        "",
        "No agent loop was found.",
    ]


def test_long_lists_are_cut_unless_all_is_asked_for():
    loops = [LoopReport(f"loop{n}", "a.py", n, "for", "bounded", 3, role="agent") for n in range(40)]
    report = Report(loops, ceilings=[Ceiling(f"entry{n}", "a.py", n, 3, by_default=3) for n in range(40)])
    assert as_text(report).count("and 35 more, which --all lists") == 2 and len(as_text(report).splitlines()) < 20
    assert "entry39: at most 3" in (whole := as_text(report, every_loop=True)) and "more, which" not in whole

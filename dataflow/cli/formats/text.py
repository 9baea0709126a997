"""A report for people: each finding with its lines of source, the ceilings, the agent loops, and a count by verdict."""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby, takewhile
from typing import get_args

from click import style
from rich.cells import cell_len

from dataflow.analysis.report import Ceiling, Finding, LoopReport, Remark, Report, Severity, Verdict
from dataflow.api.scan.scanner import open_module
from dataflow.cli.formats.places import Placed, place, shown
from dataflow.errors import SourceError
from dataflow.source.notebooks import Notebook
from dataflow.syntax.modules import Project

_COLOURS = {
    **dict.fromkeys(("error", "infinite"), "red"),
    **dict.fromkeys(("warning", "unbounded"), "yellow"),
    **dict.fromkeys(("note", "conditional", "timed"), "cyan"),
    "bounded": "green",
}
_WIDEST = 160
_LISTED = 6  # Ceilings, and agent loops, that are shown without `--all`.
_HELD = ("bounded", "conditional", "timed")
# Control characters in a file or its name must not steer the terminal.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE = re.compile(r"""(?:[^#'"]|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|['"])*""")
_KEYWORD = re.compile(r"(?:while|if|elif)\b\s*(?=\S)")


def as_text(report: Report, *, files: int | None = None, every_loop: bool = False) -> str:
    """Return the report, in colour. `files` is how many were checked, if any path was."""
    source = _Source()
    blocks = ["\n".join(_diagnostic(finding, source)) for finding in report.findings]
    if report.errors:
        blocks.append("\n".join(_heading("error", "", f"{shown(e.path)}: {e.message}") for e in report.errors))
    if every_loop and report.loops:
        blocks.append("\n".join(line for loop in report.loops for line in _verdict(loop)))
    if every_loop and report.calls:
        blocks.append("\n".join(_calls(report.calls)))
    if report.ceilings:
        ceilings = sorted(report.ceilings, key=_dearest_first)
        blocks.append(_listing("Model calls:", [*map(_ceiling, ceilings)], every_loop))
    blocks.append(_agent_loops(report, every_loop))
    return "\n\n".join([*blocks, _summary(report, files)])


class _Source:
    """The lines of files, by cell and number."""

    def __init__(self) -> None:
        self._lines = cache(self._read)

    def line(self, entry: Placed) -> str:
        return self._lines(entry.path).get((entry.cell, entry.line), "")

    def _read(self, path: str) -> dict[tuple[int | None, int], str]:
        module = open_module(path, Project())
        try:
            lines = enumerate(module.lines, 1)
        except SourceError:
            return {}
        return {module.locate(n) if isinstance(module, Notebook) else (None, n): line for n, line in lines}


def _diagnostic(finding: Finding, source: _Source) -> Iterator[str]:
    yield _heading(finding.severity, f"[{finding.rule}]", finding.message)
    marks: list[Finding | Remark] = [finding, *finding.related]
    width = max(len(str(mark.line)) for mark in marks)
    arrow = " " * width + style("-->", fg="blue", bold=True)
    yield f"{arrow} {_plain(place(finding))}:{finding.column}"
    file = finding.path, finding.cell
    for (path, cell, _), group in groupby(marks, key=lambda mark: (mark.path, mark.cell, mark.line)):
        same_line = list(group)
        if (path, cell) != file:
            file = path, cell
            yield f"{arrow} {_plain(place(same_line[0]))}"
        yield from _excerpt(source.line(same_line[0]), same_line, width)
    if finding.help:
        yield f"{style('help', bold=True)}: {_plain(finding.help)}"


def _excerpt(line: str, marks: list[Finding | Remark], width: int) -> Iterator[str]:
    """Yield a line of source, and under it each thing that is said of it."""
    line = line.rstrip()
    text = _plain(line[:_WIDEST]).expandtabs(4) + "..." * (len(line) > _WIDEST)
    gutter = style(f"{'':{width}} |", fg="blue", bold=True)
    if line:
        yield f"{style(f'{marks[0].line:{width}} |', fg='blue', bold=True)} {text}"
    for mark in marks:
        if isinstance(mark, Finding):
            column, dash, label, colour = mark.column, "^", mark.label, _COLOURS[mark.severity]
        else:
            column, dash, label, colour = 1, "-", mark.message, "blue"
        if line:
            start, end = (cell_len(_plain(line[:at]).expandtabs(4)) for at in _span(line[:_WIDEST], column))
            underline = f"{dash * max(1, end - start)} {_plain(label)}".rstrip()
            yield f"{gutter} {' ' * start}{style(underline, fg=colour, bold=True)}"
        elif label:
            yield f"{gutter} line {mark.line}: {_plain(label)}"


def _span(line: str, column: int) -> tuple[int, int]:
    """Return where the code from `column` on starts and ends; of a `while` or an `if`, only its test."""
    start = min(max(column - 1, len(line) - len(line.lstrip())), len(line))
    if keyword := _KEYWORD.match(line, start):
        start = keyword.end()
    code = _CODE.match(line, start)
    return start, start + len(code[0].rstrip().removesuffix(":") if code else "")


def _verdict(loop: LoopReport) -> Iterator[str]:
    bound = "" if loop.bound is None else f", at most {loop.bound} {'pass' if loop.bound == 1 else 'passes'}"
    verdict = style(loop.verdict, fg=_COLOURS.get(loop.verdict), bold=True)
    yield f"{_plain(place(loop))}: {_plain(loop.name)}: {verdict}{_plain(bound)}"
    if loop.reason:
        yield f"    {_plain(loop.reason)}"
    for assumption in loop.assumes:
        yield f"    assumes {_plain(assumption)}"
    for step in loop.witness:
        where = f"line {step.line}" if (step.path, step.cell) == (loop.path, loop.cell) else place(step)
        yield _plain(f"    {where}: {step.message}")


def _calls(calls: dict[str, int | None]) -> Iterator[str]:
    """A bound that is an expression gives no number either, so none does not mean that there is no limit."""
    counted = [f"{label} {most}" for label, most in calls.items() if most is not None]
    others = [label for label, most in calls.items() if most is None]
    for heading, entries in (("Most calls in one run", counted), ("No number of calls for", others)):
        if entries:
            yield textwrap.fill(
                _plain(f"{heading}: {', '.join(entries)}"),
                120,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )


def _dearest_first(ceiling: Ceiling) -> tuple[bool, float]:
    return ceiling.calls is None, -(math.inf if ceiling.by_default is None else ceiling.by_default)


def _ceiling(ceiling: Ceiling) -> str:
    if ceiling.calls is None:
        most = f"no ceiling: {ceiling.reason}"
    else:
        is_plain = ceiling.by_default is None or ceiling.by_default == ceiling.calls
        most = f"at most {ceiling.calls}" + ("" if is_plain else f" ({ceiling.by_default:,} by default)")
    return f"{place(ceiling)}: {ceiling.function}: {most}"


def _agent_loops(report: Report, every_loop: bool) -> str:
    """Say what was found, so that a report with no findings is not taken for one that saw nothing."""
    spenders = [loop for loop in report.loops if loop.role in ("agent", "retry")]
    listed = [loop for loop in spenders if loop.role == "agent" or loop.verdict not in _HELD]
    retries = len(spenders) - len(listed)
    besides = f"{_count(retries, 'retry loop')}, proved to end"
    if listed:
        lines = [f"{place(loop)}: {loop.name}: {_what_holds(loop)}" for loop in sorted(listed, key=_loosest_first)]
        listing = _listing("Agent and retry loops, and what holds each:", lines, every_loop)
        return f"{listing}\nAlso {besides}." if retries else listing
    if report.ceilings or any(loop.role != "retry" and loop.origin not in ("while", "flow") for loop in report.loops):
        return f"No agent loop was found{f'; {besides}' if retries else ''}."
    return (
        f"No agent loop or model call was found{f'; {besides}' if retries else ''}."
        "\nIf there is one, name its function under `model-calls` in [tool.dataflow]."
    )


def _loosest_first(loop: LoopReport) -> tuple[bool, bool, bool]:
    return loop.verdict == "bounded", loop.verdict in _HELD, bool(loop.limit)


def _what_holds(loop: LoopReport) -> str:
    if loop.verdict == "timed":
        return "a deadline"
    if loop.verdict not in _HELD:
        return f"`{loop.limit}`, which is not proved" if loop.limit else "nothing" if loop.limit == "" else "not known"
    passes = "call" if loop.origin == "recursion" else "pass"
    passes += "" if loop.bound == 1 else "s" if passes == "call" else "es"
    most = "a proved limit" if loop.bound is None else f"at most {loop.bound} {passes}"
    conditions = [*takewhile(re.compile("`[^`]+`").fullmatch, loop.assumes)] or loop.assumes[:1]
    return f"{most}, if {' and '.join(conditions)}" if loop.verdict == "conditional" else most


def _listing(heading: str, lines: list[str], is_whole: bool) -> str:
    if not is_whole and len(lines) > _LISTED:
        lines = [*lines[: _LISTED - 1], f"and {len(lines) - _LISTED + 1:,} more, which --all lists"]
    return "\n".join([style(heading, bold=True), *(f"  {_plain(line)}" for line in lines)])


def _summary(report: Report, files: int | None) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = [_count(severities[severity], severity) for severity in get_args(Severity) if severities[severity]]
    unread = len({error.path for error in report.errors})
    findings = f"Found {', '.join(found)}." if found else "No findings."
    if unread:
        findings += f" {_count(unread, 'file')} could not be checked in full."
    verdicts = Counter(loop.verdict for loop in report.loops)
    counts = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in get_args(Verdict) if verdicts[verdict])
    where = "" if files is None else f" in {_count(files, 'file')}"
    return f"{findings}\n{_count(len(report.loops), 'loop')}{where}{f': {counts}' if counts else ''}."


def _heading(severity: str, rule: str, message: str) -> str:
    return style(severity + rule, fg=_COLOURS[severity], bold=True) + style(f": {_plain(message)}", bold=True)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _plain(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)

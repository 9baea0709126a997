"""A report for people: each finding with its lines of source, and a count by verdict."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import get_args

from click import style
from rich.cells import cell_len

from dataflow.analysis.report import Finding, LoopReport, Remark, Report, Severity, Verdict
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

"""Make a report what the user asked for: in order, less what is turned off, and with notebooks' lines by cell."""

import linecache
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, TypeVar

from dataflow.analysis.report import Ceiling, Finding, LoopReport, Remark, Report
from dataflow.api.scan.comments import unsilenced
from dataflow.api.scan.scanner import open_module
from dataflow.api.scan.settings import Settings
from dataflow.errors import SourceError
from dataflow.source.notebooks import Notebook
from dataflow.syntax.modules import Project

Placed = TypeVar("Placed", LoopReport, Finding, Remark, Ceiling)

_LINE = re.compile(r"\bline (\d+)\b")


def finish(
    report: Report, settings_of: Callable[[str], Settings], *, live: bool = False, max_calls: int | None = None
) -> Report:
    """Return a report as it is shown. That of a `live` pipeline keeps its order of loops, and its lines."""
    found = [*report.findings, *_over_the_limit(report.ceilings, settings_of, max_calls)]
    distinct = {(f.path, f.line, f.column, f.rule, f.message): f for f in found}
    findings = []
    for path, keys in groupby(sorted(distinct), key=lambda key: key[0]):
        wanted = [distinct[key] for key in keys if settings_of(path).reports(distinct[key].rule)]
        findings += unsilenced(wanted, _text(path))
    if live:
        return replace(report, findings=findings)
    loops = sorted(report.loops, key=lambda loop: (loop.path, loop.line))
    notebook = cache(lambda path: Notebook(path, Project()))
    return Report(
        [_by_cell(loop, notebook) for loop in loops],
        [_by_cell(finding, notebook) for finding in findings],
        sorted(report.errors, key=lambda error: error.path),
        report.calls,
        [_by_cell(ceiling, notebook) for ceiling in sorted(report.ceilings, key=lambda one: (one.path, one.line))],
    )


def _over_the_limit(
    ceilings: list[Ceiling], settings_of: Callable[[str], Settings], max_calls: int | None
) -> Iterator[Finding]:
    for ceiling in ceilings:
        if (allowed := settings_of(ceiling.path).max_calls if max_calls is None else max_calls) is not None:
            from dataflow.analysis.rules.too_many_calls import Allowance, too_many_calls

            yield from too_many_calls.check(Allowance([], ceilings=[ceiling], max_calls=allowed))


def _text(path: str) -> str:
    """Return the code in a file, or in the cell of a running notebook; nothing for code typed at a prompt."""
    try:
        return open_module(path, Project()).text
    except SourceError:
        return "".join(linecache.getlines(path))


def _by_cell(entry: Placed, notebook: Callable[[str], Notebook]) -> Placed:
    """Turn the lines of a notebook's joined code into lines of its cells, in positions and in prose."""
    changes: dict[str, Any] = {}
    for field in ("witness", "related"):
        if remarks := getattr(entry, field, None):
            changes[field] = [_by_cell(remark, notebook) for remark in remarks]
    if entry.path.endswith(".ipynb"):
        locate = notebook(entry.path).locate
        changes["cell"], changes["line"] = locate(entry.line)

        def reword(match: re.Match[str]) -> str:
            cell, line = locate(int(match[1]))
            return f"line {line}" if cell == changes["cell"] else f"cell {cell}, line {line}"

        for field in ("message", "help", "reason", "label"):
            if text := getattr(entry, field, None):
                changes[field] = _LINE.sub(reword, text)
    return replace(entry, **changes) if changes else entry

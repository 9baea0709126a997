"""A snapshot of one file's verdicts and findings, in a form that can be compared across an edit."""

from collections.abc import Mapping
from typing import NamedTuple

from dataflow.analysis.report import LoopReport, Report
from dataflow.api.fingerprints import RUNAWAY, kind_of

_STRENGTH = {"bounded": 2, "conditional": 1, "timed": 1}


class Snapshot(NamedTuple):
    loops: dict[int, list[LoopReport]]
    warnings: set[tuple[int, str]]  # The line and kind of each warning and error.
    errors: int

    def runs_away(self, line: int) -> bool:
        return (line, RUNAWAY) in self.warnings and line in self.loops

    def strength(self, line: int) -> int:
        return min((_STRENGTH.get(loop.verdict, 0) for loop in self.loops.get(line, ())), default=0)


def snapshot(report: Report, path: str, origins: Mapping[int, int] | None = None) -> Snapshot:
    """`origins` gives the line that each line was before the edit. What is in other files has negative lines."""

    def line_of(place: str, line: int) -> int:
        return -line if place != path else line if origins is None else origins.get(line, 0)

    loops: dict[int, list[LoopReport]] = {}
    for loop in report.loops:
        loops.setdefault(line_of(loop.path, loop.line), []).append(loop)
    warnings = {(line_of(one.path, one.line), kind_of(one)) for one in report.findings if one.severity != "note"}
    return Snapshot(loops, warnings, len(report.errors))


def is_worse(before: Snapshot, after: Snapshot) -> bool:
    is_weaker = any(after.strength(line) < before.strength(line) for line in before.loops)
    return is_weaker or not after.warnings <= before.warnings or after.errors > before.errors


def can_worsen(loop: LoopReport) -> bool:
    """Whether a loop has a proof to lose, or is of a kind that is warned about."""
    return loop.verdict in _STRENGTH or loop.role in ("agent", "retry")

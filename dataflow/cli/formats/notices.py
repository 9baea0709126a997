"""What `check` says besides its report: what was fixed, and what a baseline held back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dataflow.cli.formats.places import place, shown

if TYPE_CHECKING:
    from pathlib import Path

    from dataflow.analysis.report import Finding, Report
    from dataflow.api.baselines import Comparison
    from dataflow.api.fixing.fixer import Plan


def of_fixes(plan: Plan, *, written: bool) -> Iterator[str]:
    fixed, unfixed = ("Fixed", "Could not fix") if written else ("Would fix", "Cannot fix")
    fixes = [(fix.finding, fix.patch.description) for revision in plan.revisions for fix in revision.fixes]
    if fixes:
        yield f"{fixed} {_findings(len(fixes))}:"
        yield from _listed(fixes)
    if plan.refusals:
        yield f"{unfixed} {_findings(len(plan.refusals))}:"
        yield from _listed(list(plan.refusals))
    if not fixes and not plan.refusals:
        yield "Nothing to fix."


def of_baseline(comparison: Comparison, path: Path) -> Iterator[str]:
    yield f"Held back {_findings(len(comparison.held))} in the baseline {path}."
    if stale := comparison.stale:
        entries = "1 entry no longer matches" if stale == 1 else f"{stale:,} entries no longer match"
        yield f"{entries} a finding: --write-baseline drops {'it' if stale == 1 else 'them'}."


def of_new_baseline(count: int, path: Path) -> str:
    return f"Wrote {_findings(count)} to the baseline {path}."


def of_errors(report: Report) -> Iterator[str]:
    return (_printable(f"error: {shown(error.path)}: {error.message}") for error in report.errors)


def _listed(entries: list[tuple[Finding, str]]) -> Iterator[str]:
    for finding, text in sorted(entries, key=lambda entry: (entry[0].path, entry[0].cell or 0, entry[0].line)):
        yield _printable(f"  {place(finding)}: {finding.rule}: {text}")


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def _findings(count: int) -> str:
    return f"{count:,} finding{'s' * (count != 1)}"

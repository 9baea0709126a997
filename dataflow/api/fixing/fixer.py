"""Choose a proved patch for each finding that has one."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.report import Finding, LoopReport, Report
from dataflow.api.fingerprints import is_runaway
from dataflow.api.fixing.caps import added_caps
from dataflow.api.fixing.counters import repairs
from dataflow.api.fixing.documents import Document, open_document
from dataflow.api.fixing.edits import Edit, Patch, Point, Unfixable, moved
from dataflow.api.fixing.layout import Layout, Loop
from dataflow.api.fixing.overlays import OverlayScanner
from dataflow.api.fixing.pipelines import pipeline_cap
from dataflow.api.fixing.settings import setting_patches
from dataflow.api.fixing.snapshots import Snapshot, can_worsen, is_worse, snapshot
from dataflow.api.scan.first_pass import Listing
from dataflow.errors import SourceError, fault
from dataflow.syntax.modules import Module

if TYPE_CHECKING:
    from dataflow.api.scan.scanning import Progress


class Fix(NamedTuple):
    finding: Finding
    patch: Patch


class Refusal(NamedTuple):
    finding: Finding
    reason: str


class Revision(NamedTuple):
    """The fixes of one file. Every edit is to the file as it was read."""

    document: Document
    fixes: list[Fix]

    @property
    def edits(self) -> list[Edit]:
        return [edit for fix in self.fixes for edit in fix.patch.edits]

    def relocated(self, finding: Finding) -> Finding:
        """Return a finding of this file at the line that the edits move it to."""
        line, lines = self.document.line_of(finding), self.document.lines
        top = self.document.place_of(line)[1]
        return replace(finding, line=moved(line, (e for e in self.edits if e.start.line >= top), lines) - top + 1)


@dataclass
class Plan:
    revisions: list[Revision] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    def written(self) -> Plan:
        """Write each file, and return what was done, with every finding at its new line."""
        done: dict[str, Revision] = {}
        refusals = list(self.refusals)
        for revision in self.revisions:
            try:
                revision.document.write(revision.edits)
                done[revision.document.path] = revision
            except Unfixable as error:
                refusals += [Refusal(fix.finding, str(error)) for fix in revision.fixes]

        def relocated(finding: Finding) -> Finding:
            return done[finding.path].relocated(finding) if finding.path in done else finding

        return Plan(
            [Revision(document, [Fix(relocated(f), patch) for f, patch in fixes]) for document, fixes in done.values()],
            [Refusal(relocated(finding), reason) for finding, reason in refusals],
        )

    def leaving(self, report: Report) -> Plan:
        """Return the plan with a refusal for just those findings that a check of the fixed code still has."""
        reasons = {(one.path, one.cell, one.line): reason for one, reason in self.refusals if is_runaway(one)}
        refusals = [
            Refusal(one, _has_no_fix(one) or reasons.get((one.path, one.cell, one.line), "it came after the fixes"))
            for one in report.findings
        ]
        return Plan(self.revisions, refusals)


def plan_fixes(
    listing: Listing,
    report: Report,
    cap: int,
    *,
    cache: bool = False,
    separately: bool = False,
    progress: Progress | None = None,
) -> Plan:
    """Work out fixes for the findings of a scan, and write nothing. With `separately`, each must also hold alone."""
    plan = Plan()
    wanted: dict[str, list[Finding]] = {}
    for finding in report.findings:
        if reason := _has_no_fix(finding):
            plan.refusals.append(Refusal(finding, reason))
        elif finding.path not in listing.checked:
            plan.refusals.append(Refusal(finding, "its file is not among the targets"))
        else:
            wanted.setdefault(finding.path, []).append(finding)
    if not wanted:
        return plan

    overlay = OverlayScanner(listing, cache=cache)
    fixers: dict[str, _FileFixer] = {}
    for done, (path, findings) in enumerate(wanted.items(), 1):
        try:
            if twin := fixers.get(os.path.realpath(path)):
                raise Unfixable(f"its file is the same as {twin.path}")
            fixers[os.path.realpath(path)] = fixer = _FileFixer(overlay, path, findings, cap)
        except Exception as error:
            plan.refusals += [Refusal(finding, _reason(error)) for finding in findings]
        else:
            fixer.fix()
        if progress:
            progress("Fixing", done, len(wanted))
    # A fix in one file may have made one in another provable.
    while len(fixers) > 1 and any(fixer.fix() for fixer in fixers.values() if fixer.pending):
        pass
    _protect_other_files(overlay, listing, report, list(fixers.values()))
    for fixer in fixers.values():
        if separately:
            fixer.keep_those_that_hold_alone()
        plan.refusals += [Refusal(finding, reason) for finding, reason in fixer.pending]
        if fixer.fixes:
            plan.revisions.append(Revision(fixer.document, fixer.fixes))
    return plan


class _FileFixer:
    """Tries patches on top of those that it has taken. Lines are those of the file as it was read."""

    def __init__(self, overlay: OverlayScanner, path: str, findings: list[Finding], cap: int) -> None:
        if (module := overlay.module(path)) is None:
            raise Unfixable("the file changed while it was being checked")
        self.path = path
        self.document = open_document(module)
        self.fixes: list[Fix] = []
        self.pending = [Refusal(finding, "") for finding in findings]
        self._overlay = overlay
        self._cap = cap
        self._layout = Layout(self.document)
        self._first = self._now = self._examine([])

    def fix(self) -> bool:
        """Return whether any fix was added. One can make another provable, so each failure is tried again after it."""
        before = len(self.fixes)
        tried_after: dict[int, int] = {}
        while stale := [one for one in self.pending if tried_after.get(id(one.finding)) != len(self.fixes)]:
            finding = min(stale, key=lambda one: tried_after.get(id(one.finding), -1)).finding
            tried_after[id(finding)] = len(self.fixes)
            self.pending = [one for one in self.pending if one.finding is not finding]
            try:
                self.fixes.append(Fix(finding, self._choose(finding)))
            except Exception as error:
                self.pending.append(Refusal(finding, _reason(error)))
        self.show(self.edits)
        return len(self.fixes) > before

    def show(self, edits: list[Edit]) -> Module:
        """Have the rest of the project see the file with these edits."""
        return self._overlay.put(self.path, self.document.edited(edits))

    @property
    def edits(self) -> list[Edit]:
        return Revision(self.document, self.fixes).edits

    def agrees_with(self, report: Report) -> bool:
        """Whether a later check of the edited file is no worse than the one that its last fix passed."""
        return not is_worse(self._now, self._snapshot(report, self.edits))

    def withdraw(self, fixes: list[Fix], reason: str) -> None:
        self.pending += [Refusal(fix.finding, reason) for fix in fixes]
        self.fixes = [fix for fix in self.fixes if fix not in fixes]
        self.show(self.edits)

    def keep_those_that_hold_alone(self) -> None:
        dependent = []
        for fix in self.fixes if len(self.fixes) > 1 else ():
            try:
                self._prove(self.document.line_of(fix.finding), fix.patch.edits, self._first)
            except Unfixable:
                dependent.append(fix)
        self.withdraw(dependent, "its fix holds only together with another")

    def _examine(self, edits: list[Edit]) -> Snapshot:
        try:
            draft = self.show(edits)
        except SourceError as error:
            raise Unfixable(f"with the edit, the file could not be read: {error}") from None
        if draft.text.rstrip("\n") != self.document.edited_text(edits).rstrip("\n"):
            raise Unfixable("the edit would change how the rest of the file is read")
        return self._snapshot(self._overlay.report(self.path)[0], edits)

    def _snapshot(self, report: Report, edits: list[Edit]) -> Snapshot:
        lines = self.document.lines
        origins = {moved(line, edits, lines): line for line in range(1, len(lines) + 1)}
        return snapshot(report, self.path, origins)

    def _choose(self, finding: Finding) -> Patch:
        line = self.document.line_of(finding)
        if not self._first.runs_away(line):
            raise Unfixable("a check of its own file does not give it: it comes from another, or the file has changed")
        if not self._now.runs_away(line):
            return Patch("another fix in this file mends it too", [])
        error = Unfixable()
        for patch in self._patches(finding, line):
            try:
                self._now = self._prove(line, [*self.edits, *patch.edits], self._now)
            except Unfixable as failure:
                error = failure
            else:
                return patch
        raise error

    def _prove(self, line: int, edits: list[Edit], before: Snapshot) -> Snapshot:
        after = self._examine(edits)
        loops = after.loops.get(line, [])
        if unproved := next((loop for loop in loops if loop.verdict != "bounded"), None):
            raise Unfixable(f"even with a cap, its verdict would be `{unproved.verdict}`")
        if not loops or after.runs_away(line):
            raise Unfixable("even with a cap, it would not be proved")
        if is_worse(before, after):
            raise Unfixable("a cap would cost another loop its proof, or bring a new finding")
        return after

    def _patches(self, finding: Finding, line: int) -> Iterator[Patch]:
        layout, start = self._layout, Point(line, finding.column - 1)
        report = self._now.loops[line][0]
        loop = next((node for node in layout.nodes_at(line) if isinstance(node, Loop)), None)
        if report.origin == "pipeline":
            yield pipeline_cap(layout, start, self._cap, self._names(layout.nodes_at(line)[:1]))
        elif remedy := next((one.remedy for one in self._first.loops[line] if one.remedy), None):
            yield from setting_patches(layout, remedy, self._cap, self.edits)
        elif report.origin in ("while", "for", "flow") and loop is not None:
            if finding.rule == "defeated-cap":
                yield from repairs(layout, loop, finding.message)
            unit = "attempts" if report.role == "retry" else "turns"
            endless = {at for at, others in self._now.loops.items() if any(map(_is_endless, others))}
            yield from added_caps(layout, loop, finding, self._cap, unit, self._names([loop]), endless)
        else:
            raise Unfixable("only `while` and `for` statements, loop pipelines and libraries' loops are fixed")

    def _names(self, nodes: list[ast.stmt | ast.expr]) -> set[str]:
        """Return the names that other fixes have bound in the scope of these nodes."""
        layout = self._layout
        scopes = set(map(layout.scope, nodes))
        return {
            fix.patch.name
            for fix in self.fixes
            if not scopes.isdisjoint(map(layout.scope, layout.nodes_at(self.document.line_of(fix.finding))))
        }


def _has_no_fix(finding: Finding) -> str:
    return "" if is_runaway(finding) else "it is a note" if finding.severity == "note" else "its rule has no fix"


def _reason(error: Exception) -> str:
    """Say why a finding is not fixed. A fault in one fix must not cost the others, or the report."""
    if isinstance(error, SourceError):
        return f"the file {error}"
    return str(error) if isinstance(error, Unfixable) else fault(error)


def _is_endless(loop: LoopReport) -> bool:
    """Whether it goes round by itself, with nothing that looks like a cap."""
    is_uncapped = loop.verdict in ("unbounded", "infinite") or (loop.verdict == "unknown" and not loop.limit)
    return is_uncapped and "while" in (loop.origin, loop.keyword) and loop.role in ("agent", "retry", "poll")


def _protect_other_files(overlay: OverlayScanner, listing: Listing, report: Report, fixers: list[_FileFixer]) -> None:
    """Withdraw the fixes of any file that costs a loop in another its proof, or that gives it a finding."""
    edited = {fixer.path: fixer for fixer in fixers if fixer.fixes}
    paths = {loop.path for loop in report.loops if edited and loop.path in listing.checked and can_worsen(loop)}
    for path in sorted(paths - overlay.unaffected(paths)):
        if not (edited.keys() - {path}) or overlay.module(path) is None:
            continue
        checked, read = overlay.report(path)
        after = snapshot(checked, path)
        suspects = [fixer for other, fixer in edited.items() if other != path and other in read]
        if not suspects or (edited[path].agrees_with(checked) if path in edited else _agrees(report, checked, path)):
            continue
        for fixer in suspects:
            fixer.show([])
        is_harmed = is_worse(snapshot(overlay.report(path)[0], path), after)
        for fixer in suspects:
            if is_harmed:
                edited.pop(fixer.path).withdraw(fixer.fixes, f"a cap would make a loop in {path} worse")
            else:
                fixer.show(fixer.edits)


def _agrees(scanned: Report, checked: Report, path: str) -> bool:
    """Whether a file is plainly no worse than the scan found it, which saves checking it without the edits."""
    loops = [loop for loop in scanned.loops if loop.path == path]
    before = Report(loops, [finding for finding in scanned.findings if finding.path == path])
    return not any(loop.cell for loop in loops) and not is_worse(snapshot(before, path), snapshot(checked, path))

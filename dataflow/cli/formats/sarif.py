"""A report in SARIF 2.1.0, the OASIS format that code scanning services read."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import dataflow
from dataflow.analysis.report import Finding, Remark, Report
from dataflow.analysis.rules import RULES
from dataflow.api.fingerprints import Identifier
from dataflow.cli.formats.places import from_repository, in_cell

if TYPE_CHECKING:
    from dataflow.api.fixing.documents import Document
    from dataflow.api.fixing.edits import Patch
    from dataflow.api.fixing.fixer import Plan

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, Any]


def as_sarif(report: Report, plan: Plan | None = None, held: Iterable[Finding] = ()) -> Json:
    """Return a log of one run. A file that could not be checked is a notification, and no result.

    `held` are the findings that a baseline holds back. They are counted, so that a copy has a fingerprint of its own.
    """
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.explanation, "markdown": rule.explanation},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    notifications = [
        {
            "level": "error",
            "message": _message(f"{error.path}: {error.message}"),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(error.path)}}],
        }
        for error in report.errors
    ]
    fixes = {
        id(finding): _fix(document, patch)
        for document, fixes in (plan.revisions if plan else ())
        for finding, patch in fixes
    }
    fingerprints = _fingerprints([*held, *report.findings])
    results = [_result(finding, fingerprints[id(finding)], fixes.get(id(finding))) for finding in report.findings]
    run = {
        "tool": {"driver": {"name": "dataflow", "version": dataflow.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": results,
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, fingerprint: str, fix: Json | None) -> Json:
    text = in_cell(finding, finding.message) + (f"\nhelp: {finding.help}" if finding.help else "")
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _message(text),
        "locations": [_location(finding)],
        "partialFingerprints": {"dataflow/v1": fingerprint},
    }
    if fix:
        result["fixes"] = [fix]
    if finding.related:
        steps = [{**_location(step), "message": _message(in_cell(step, step.message))} for step in finding.related]
        result["relatedLocations"] = [{"id": number, **step} for number, step in enumerate(steps, 1)]
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in steps]}]}]
    return result


def _fingerprints(findings: list[Finding]) -> dict[int, str]:
    """Return each finding's fingerprint, with its number among those that share it, by the finding's `id`."""
    identifier, found = Identifier(), {}
    seen: Counter[str] = Counter()
    for finding in findings:
        fingerprint = identifier.identify(finding).fingerprint
        seen[fingerprint] += 1
        found[id(finding)] = f"{fingerprint}:{seen[fingerprint]}"
    return found


def _fix(document: Document, patch: Patch) -> Json:
    """Replacements come last first, so that each has its place whether or not the others were made before it."""
    replacements = []
    for start, end, text in reversed(document.replacements(patch.edits)):
        (first, left), (last, right) = document.position(start), document.position(end)
        region = {"startLine": first, "startColumn": left + 1, "endLine": last, "endColumn": right + 1}
        replacements.append({"deletedRegion": region, "insertedContent": {"text": text}})
    change = {"artifactLocation": _artifact(document.path), "replacements": replacements}
    return {"description": _message(patch.description), "artifactChanges": [change]}


def _location(entry: Finding | Remark) -> Json:
    region = {"startLine": 1 if entry.cell else max(entry.line, 1)}
    if isinstance(entry, Finding) and not entry.cell:
        region["startColumn"] = max(entry.column, 1)
    location: Json = {"physicalLocation": {"artifactLocation": _artifact(entry.path), "region": region}}
    if entry.cell:
        location["properties"] = {"cell": entry.cell, "line": entry.line}
    return location


def _artifact(path: str) -> Json:
    file = from_repository(path)
    return {"uri": file.as_uri() if file.is_absolute() else quote(os.fsencode(file.as_posix()))}


def _message(text: str) -> Json:
    """Keep code such as `tools[0](x)` from being read as a link, and `{0}` as a placeholder (section 3.11)."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("[", "\\[").replace("]", "\\]") if "](" in text else text}

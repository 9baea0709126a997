"""A report in SARIF 2.1.0, the OASIS format that code scanning services read."""

import os
from typing import Any
from urllib.parse import quote

import dataflow
from dataflow.analysis.report import Finding, Remark, Report
from dataflow.analysis.rules import RULES
from dataflow.cli.formats.places import from_repository, in_cell

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, Any]


def as_sarif(report: Report) -> Json:
    """Return a log of one run. A file that could not be checked is a notification, and no result."""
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
    run = {
        "tool": {"driver": {"name": "dataflow", "version": dataflow.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in report.findings],
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> Json:
    text = in_cell(finding, finding.message) + (f"\nhelp: {finding.help}" if finding.help else "")
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _message(text),
        "locations": [_location(finding)],
    }
    if finding.related:
        steps = [{**_location(step), "message": _message(in_cell(step, step.message))} for step in finding.related]
        result["relatedLocations"] = [{"id": number, **step} for number, step in enumerate(steps, 1)]
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in steps]}]}]
    return result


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

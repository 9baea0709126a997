"""A file of known findings, so that only new ones count. `docs/ci.md` has its format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dataflow.analysis.report import Finding, Report
from dataflow.api.fingerprints import Identifier, Identity
from dataflow.errors import DataflowError
from dataflow.syntax.writing import write_whole

VERSION = 1

_FORMAT = "dataflow-baseline"
_KEYS = ("path", *Identity._fields)
_AGAIN = "Restore it, or make it again with --write-baseline."


class BaselineError(DataflowError, ValueError):
    """A baseline cannot be read or written."""


class Entry(NamedTuple):
    path: str
    identity: Identity
    calls: float = math.inf  # The highest ceiling at which a `too-many-calls` is still the known one.


class Comparison(NamedTuple):
    """A report with only its new findings; those that were held back; how many entries matched none."""

    report: Report
    held: list[Finding]
    stale: int


# What a finding and an entry must share to be the same, surest first. Of two copies of a loop, the one that has not
# moved is the old one. The last is for a loop that was edited where it stands.
_LIKENESSES: list[Callable[[Entry], Hashable]] = [
    lambda entry: (entry.path, entry.identity),
    lambda entry: entry.identity,
    lambda entry: (entry.path, entry.identity.fingerprint),
    lambda entry: entry.identity.fingerprint,
    lambda entry: (PurePosixPath(entry.path).name, entry.identity._replace(fingerprint="")),
]


def read_baseline(path: Path) -> list[Entry]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise BaselineError(f"The baseline {path} does not exist. Make it with --write-baseline {path}.") from None
    except OSError as error:
        raise BaselineError(f"The baseline {path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BaselineError(f"The baseline {path} is not valid JSON: {error}. {_AGAIN}") from None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise BaselineError(
            f'{path} is not a baseline: it lacks "format": "{_FORMAT}". Make one with --write-baseline.'
        )
    version, findings = content.get("version"), content.get("findings")
    if isinstance(version, int) and version > VERSION:
        raise BaselineError(
            f"The baseline {path} has version {version}, and this dataflow reads up to {VERSION}. Upgrade dataflow."
        )
    if version != VERSION or not isinstance(findings, list):
        raise BaselineError(f'The baseline {path} is damaged: it needs a "version" and a list of "findings". {_AGAIN}')
    for number, entry in enumerate(findings, 1):
        for key in _KEYS:
            if not isinstance(entry, dict) or not isinstance(entry.get(key), str):
                raise BaselineError(f'The baseline {path} is damaged: finding {number} has no text "{key}". {_AGAIN}')
        if type(entry.get("calls", 0)) is not int:
            raise BaselineError(f'The baseline {path} is damaged: "calls" of finding {number} is no integer. {_AGAIN}')
    return [
        Entry(entry["path"], Identity(*(entry[key] for key in Identity._fields)), _or_any(entry.get("calls")))
        for entry in findings
    ]


def write_baseline(path: Path, report: Report, checked: Collection[str]) -> list[Entry]:
    """Record every finding of a check of these files, and return the entries."""
    entries = sorted(_entries(report, _root(checked), Identifier()))
    lines = ",".join(f"\n    {_as_json(entry)}" for entry in entries)
    text = f'{{\n  "format": "{_FORMAT}",\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'
    try:
        write_whole(path, text.encode())
    except OSError as error:
        raise BaselineError(f"The baseline {path} cannot be written: {error.strerror}.") from None
    return entries


def compare(report: Report, baseline: list[Entry], checked: Collection[str]) -> Comparison:
    """Hold back one finding for each entry. `checked` are the files that the report covers."""
    root, identifier = _root(checked), Identifier()
    covered = {_relative(path, root) for path in checked} - {_relative(error.path, root) for error in report.errors}
    found = dict(enumerate(_entries(report, root, identifier)))
    covered |= {entry.path for entry in found.values()}
    # A file that was not checked keeps its entries, unless their code has left it.
    elsewhere = {entry.path for entry in baseline if entry.path not in covered and os.path.isfile(root / entry.path)}
    fingerprints = {entry.identity.fingerprint for entry in found.values()}
    spare = [
        entry
        for entry in baseline
        if entry.path not in elsewhere
        or (entry.identity.fingerprint in fingerprints and not identifier.count(str(root / entry.path), entry.identity))
    ]
    for likeness in _LIKENESSES:
        offered: dict[Hashable, list[Entry]] = {}
        for entry in sorted(spare, key=lambda entry: entry.calls):
            offered.setdefault(likeness(entry), []).append(entry)
        for index, entry in list(found.items()):
            alike = offered.get(likeness(entry), [])
            if known := next((one for one in alike if entry.calls <= one.calls), None):
                alike.remove(known)
                del found[index]
        spare = [entry for alike in offered.values() for entry in alike]
    new = [report.findings[index] for index in found]
    held = [finding for index, finding in enumerate(report.findings) if index not in found]
    return Comparison(replace(report, findings=new), held, len(spare))


def _entries(report: Report, root: Path, identifier: Identifier) -> list[Entry]:
    ceilings = {(one.path, one.cell, one.line): one.by_default for one in report.ceilings}
    entries = []
    for finding in report.findings:
        calls = ceilings.get((finding.path, finding.cell, finding.line)) if finding.rule == "too-many-calls" else None
        entries.append(Entry(_relative(finding.path, root), identifier.identify(finding), _or_any(calls)))
    return entries


def _or_any(calls: int | None) -> float:
    return math.inf if calls is None else calls


def _as_json(entry: Entry) -> str:
    calls = {} if entry.calls == math.inf else {"calls": entry.calls}
    return json.dumps({"path": entry.path, **entry.identity._asdict(), **calls})


def _root(checked: Collection[str]) -> Path:
    """Return the top of the files' repository; or else the current folder, if they are in it; or else their own."""
    here = Path.cwd()
    common = Path(os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in checked] or [str(here)]))
    tops = (folder for folder in (common, *common.parents) if os.path.exists(folder / ".git"))
    return next(tops, here if common.is_relative_to(here) else common)


def _relative(path: str, root: Path) -> str:
    file = Path(os.path.abspath(path))
    return file.relative_to(root).as_posix() if file.is_relative_to(root) else file.name

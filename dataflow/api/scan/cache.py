"""Keep each file's outline and report from one scan to the next.

An outline is good while its file has the same content, and a report while its `Dependencies` holds. The entries of one
source folder are stored together, so that a scan opens few files and an edit rewrites one.
"""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from typing import Any

from dataflow.api.scan.dependencies import Answers, Dependencies
from dataflow.api.scan.scanner import Checked, Outlined, open_module
from dataflow.api.scan.serialization import pack, unpack
from dataflow.api.scan.storage import Storage
from dataflow.api.scan.version import checker_version
from dataflow.errors import SourceError
from dataflow.syntax.modules import Project

# The digest of a file and its packed outline, and then the settings, dependencies and report of each scope.
_Entry = tuple[Any, ...]
# What a report is about: one file, or the group of files that begins with it.
FILE, GROUP = "file", "group"
_MALFORMED = (ValueError, TypeError, LookupError, EOFError)


class Cache:
    """The entries that one scan reads and makes. Nothing is written before `save`."""

    def __init__(self) -> None:
        self._storage = Storage()
        # Paths are kept as they are shown, so they mean something only with the current folder.
        self._prefix = _version_in_use() + os.fsencode(os.getcwd()) + b"\0"
        self._folders: dict[str, dict[str, _Entry]] = {}
        self._changed: set[str] = set()
        self._has_new_proofs = False

    @classmethod
    def open(cls) -> Cache | None:
        """Return None where results cannot be keyed or placed, as in a frozen program or for a user with no home."""
        try:
            return cls()
        except (OSError, ValueError, RuntimeError):
            return None

    def outline(self, path: str) -> Outlined | None:
        with suppress(SourceError, *_MALFORMED):
            digest, outline, _ = self._entries(path)[path]
            module = open_module(path, Project())
            module.read()
            if module.digest == digest:
                return Outlined(digest, unpack(outline))
        return None

    def keep_outline(self, path: str, outlined: Outlined) -> None:
        self._keep(path, (outlined.digest, pack(outlined.outline), {}))

    def report(self, path: str, settings: object, answers: Answers, scope: str = FILE) -> Checked | None:
        with suppress(*_MALFORMED):
            kept_settings, kept_dependencies, report = self._entries(path)[path][2][scope]
            if kept_settings == settings and answers.are_current(dependencies := Dependencies(*kept_dependencies)):
                return Checked(unpack(report), dependencies)
        return None

    def keep_report(self, path: str, settings: object, checked: Checked, scope: str = FILE) -> None:
        if checked.dependencies is not None:
            with suppress(ValueError):  # It holds something that is not plain data.
                *outlined, reports = self._entries(path)[path]
                kept = settings, tuple(checked.dependencies), pack(checked.report)
                self._keep(path, (*outlined, {**reports, scope: kept}))
                self._has_new_proofs |= bool(checked.report.loops or checked.report.ceilings)

    def save(self) -> None:
        with suppress(OSError):
            # The prover is imported late. If dataflow was replaced meanwhile, either may have made the proofs.
            if not self._changed or (self._has_new_proofs and checker_version() != _version_in_use()):
                return
            for folder in self._changed:
                entries = {path: entry for path, entry in self._folders[folder].items() if os.path.exists(path)}
                self._storage.write(self._prefix + os.fsencode(folder), entries)
            self._storage.trim()

    def _keep(self, path: str, entry: _Entry) -> None:
        self._entries(path)[path] = entry
        self._changed.add(os.path.dirname(path))

    def _entries(self, path: str) -> dict[str, _Entry]:
        folder = os.path.dirname(path)
        if folder not in self._folders:
            found = self._storage.read(self._prefix + os.fsencode(folder))
            self._folders[folder] = found if isinstance(found, dict) else {}
        return self._folders[folder]


@cache
def _version_in_use() -> bytes:
    """A process keeps the code that it has imported, whatever becomes of the files."""
    return checker_version()

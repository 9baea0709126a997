"""Check a project with edits that are not on disk."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from dataflow.analysis.report import FileError, Report
from dataflow.api.scan.cache import Cache
from dataflow.api.scan.comments import unsilenced
from dataflow.api.scan.dependencies import Answers
from dataflow.api.scan.first_pass import Listing, survey
from dataflow.api.scan.scanner import Outlined, Scanner
from dataflow.source.notebooks import Notebook
from dataflow.syntax import files
from dataflow.syntax.modules import CONTENT, Module, Project


class _Draft(Module):
    data: bytes

    def read(self) -> bytes:
        self.note_use()
        self._saw(files.digest(self.data))
        return self.data


class _NotebookDraft(_Draft, Notebook):
    pass


class _DraftProject(Project):
    def add(self, module: Module) -> Module:
        """Add a module, in place of any that has its path."""
        if old := self._modules.get(module.path):
            for namesakes in self._by_name.values():
                if old in namesakes:
                    namesakes.remove(old)
            old.release()
        return super().add(module)


class OverlayScanner(Scanner):
    """A scanner whose files can be swapped for drafts. It reads the cache, and never writes to it."""

    def __init__(self, listing: Listing, *, cache: bool) -> None:
        super().__init__()
        self.project = _DraftProject()
        self._settings = listing.checked
        self._cache = Cache.open() if cache else None
        self.adopt(survey(listing, self._outlines)[0])

    def module(self, path: str) -> Module | None:
        return self._opened.get(path)

    def put(self, path: str, data: bytes) -> Module:
        """Have the project see this content in a file. Raise `SourceError`, and change nothing, if it is not valid."""
        old = self._opened[path]
        draft = (_NotebookDraft if isinstance(old, Notebook) else _Draft)(path, self.project)
        draft.data = data
        draft.adopt(files.digest(data), draft.outline)
        self._opened[path] = self.project.add(draft)
        return draft

    def report(self, path: str) -> tuple[Report, set[str]]:
        """Return a file's report, less the findings that are turned off, and the files that its check read."""
        settings = self._settings[path]
        self.answers = Answers(self.project)  # The old ones may be about other drafts.
        report, dependencies = self.check(path, *settings.for_a_check, to_keep=True)
        wanted = sorted((one for one in report.findings if settings.reports(one.rule)), key=lambda one: one.path)
        findings = [
            finding
            for place, group in groupby(wanted, key=lambda one: one.path)
            for finding in unsilenced(group, self._opened[place].text)
        ]
        read = (
            {question[2] for question in dependencies.queries if question[1] == CONTENT}
            if dependencies
            else set(self._opened)
        )
        return replace(report, findings=findings), read

    def unaffected(self, paths: Iterable[str]) -> set[str]:
        """Return those files whose kept report is known to hold with the drafts too."""
        cache, answers = self._cache, Answers(self.project)
        return {path for path in paths if cache and cache.report(path, self._settings[path].for_a_check, answers)}

    def _outlines(self, paths: list[str]) -> list[Outlined | FileError]:
        return [(self._cache and self._cache.outline(path)) or self.outline(path) for path in paths]

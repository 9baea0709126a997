"""The first pass: which files to report on, which others their proofs must see, and the outline of each."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dataflow.analysis.report import FileError
from dataflow.api.scan.scanner import Outlined
from dataflow.api.scan.settings import Settings, SettingsFinder
from dataflow.source.discovery import Imports, find_files


class Listing(NamedTuple):
    """The files under the targets. Those in `excluded` are read, as their code may bear on a proof, not reported."""

    checked: dict[str, Settings]
    excluded: list[str]
    errors: list[FileError]

    @property
    def paths(self) -> list[str]:
        return [*self.checked, *self.excluded]


def list_files(targets: Iterable[str], *, force_exclude: bool = False) -> Listing:
    """List each file once. What is named outright is checked though excluded, unless `force_exclude` is set."""
    finder = SettingsFinder()
    paths: dict[str, str] = {}
    checked: dict[str, Settings] = {}
    errors = []
    for target in targets:
        named = not force_exclude and finder.of(target).excludes(target, is_folder=os.path.isdir(target))
        for found in find_files(target):
            path = found if isinstance(found, str) else found[0]
            path = paths.setdefault(os.path.abspath(path), path) if isinstance(found, str) else path
            settings = finder.of(path)
            if not named and settings.excludes(path, is_folder=not isinstance(found, str)):
                continue
            if isinstance(found, str):
                checked[path] = settings
            else:
                errors.append(FileError(path, str(found[1])))
    return Listing(checked, [path for path in paths.values() if path not in checked], errors)


def survey(
    listing: Listing, outline: Callable[[list[str]], Iterable[Outlined | FileError]]
) -> tuple[dict[str, Outlined], list[FileError]]:
    """Return the outlines of the listed files and of all that they import from their project, and the errors."""
    roots = {settings.folder for settings in listing.checked.values() if settings.folder}
    here = os.path.join(os.getcwd(), "")
    if any(os.path.abspath(path).startswith(here) for path in listing.checked):
        roots.add(os.curdir)
    imports = Imports(folder for root in sorted(roots) for folder in (root, os.path.join(root, "src")))
    relative = not any(map(os.path.isabs, listing.checked))

    outlines: dict[str, Outlined] = {}
    errors = list(listing.errors)
    paths = listing.paths if listing.checked else []
    seen = set(map(os.path.abspath, paths))
    while paths:
        imported: set[str] = set()
        for path, found in zip(paths, outline(paths), strict=True):
            if isinstance(found, Outlined):
                outlines[path] = found
                imported.update(imports.files(path, found.outline.imports))
            elif path in listing.checked:
                errors.append(found)
        paths = [path.removeprefix(here) if relative else path for path in sorted(imported - seen)]
        seen |= imported
    return outlines, errors

"""Which release of a library a file runs with, by the nearest lock file or requirements above it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from dataflow.analysis.frameworks.requirements import FILES, Ceiling, read_requirements
from dataflow.analysis.frameworks.table import LIBRARIES
from dataflow.errors import SourceError
from dataflow.syntax.modules import Module


class Release(NamedTuple):
    """With no `ceiling` it is the newest. `said` is for a loop's `assumes`."""

    said: str
    ceiling: Ceiling | None = None
    is_unread: bool = False  # A file that may say is broken.

    def reaches(self, release: str) -> bool:
        return self.ceiling is None or self.ceiling >= (Version(release), True)


class Versions:
    """`errors` has the cause for each file that could not be read."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._files: dict[str, dict[str, tuple[str, Ceiling | None]] | None] = {}
        self.errors: dict[str, str] = {}

    def of(self, distribution: str) -> Release:
        libraries = [one for one in LIBRARIES if one.distribution == distribution]
        names = [distribution, *(alias for one in libraries for alias in one.aliases.split())]
        for path in self._paths():
            if (required := self._read(path)) is None:
                return Release(f"the release of {distribution} is not known", is_unread=True)
            for name in names:
                text, ceiling = required.get(canonicalize_name(name), ("", None))
                if ceiling is not None:
                    return Release(f"{name} is {text}, as in {os.path.basename(path)}", ceiling)
        read = " and ".join(one.release for one in libraries)
        return Release(f"{distribution} behaves as in {read}: no lock file or requirement holds it back")

    def _paths(self) -> Iterator[str]:
        """Yield the files of each folder, up to the top of the project. A workspace has its lock file further up."""
        project, folder = self._module.project, os.path.dirname(os.path.abspath(self._module.path))
        folders = [folder]
        while os.path.dirname(folder) != folder and not project.has_file(os.path.join(folder, ".git")):
            folders.append(folder := os.path.dirname(folder))
        if os.path.dirname(folder) == folder:  # Outside a repository, only the nearest project's own files count.
            own = (one for one in folders if any(project.has_file(os.path.join(one, name)) for name in FILES))
            folders = [*own][:1]
        paths = (os.path.join(one, name) for one in folders for name in FILES)
        yield from filter(project.has_file, sorted(paths, key=lambda path: path.endswith("pyproject.toml")))

    def _read(self, path: str) -> dict[str, tuple[str, Ceiling | None]] | None:
        if path not in self._files:
            try:
                self._files[path] = read_requirements(path, self._module.project.file)
            except SourceError as error:
                self._files[path] = None
                self.errors[path if os.path.isabs(self._module.path) else os.path.relpath(path)] = str(error)
        return self._files[path]

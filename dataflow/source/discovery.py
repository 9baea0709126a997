"""Find the source files under a path, as git and other linters would, and the files that an import names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from dataflow.errors import SourceError
from dataflow.syntax.files import read_bytes

ENDINGS = (".py", ".ipynb")

_TOOLS = {".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "node_modules"}
_INSTALLED = {"site-packages", "dist-packages", "__pypackages__", ".eggs"}
_SKIPPED = _TOOLS | _INSTALLED | {".venv", ".tox", ".nox", ".direnv"}


class Patterns:
    """Lines in the syntax of `.gitignore`, which speak of the paths below one folder.

    pathspec lets a pattern fit all that is below a folder, where git asks of each name in turn. The two differ once
    `!` is used, so each pattern is shown only the part of a path that git would show it.
    """

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix = os.path.join(os.path.abspath(folder), "")
        self._patterns = [_Pattern(line) for line in reversed(list(lines)) if line.strip()]  # Last first.

    def verdict(self, path: str, *, is_folder: bool = False) -> bool | None:
        """Return whether the last pattern that fits a path leaves it out, or None if none fits."""
        return self._verdict(self._names(path), is_folder)

    def covers(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether a path, or a folder that holds it, is left out."""
        names = self._names(path)
        return any(self._verdict(names[:end], is_folder or end < len(names)) for end in range(1, len(names) + 1))

    def _names(self, path: str) -> list[str]:
        below = os.path.abspath(path).removeprefix(self._prefix)
        return [] if os.path.isabs(below) else below.split(os.sep)

    def _verdict(self, names: list[str], is_folder: bool) -> bool | None:
        path = "/".join(names)
        for pattern in self._patterns if names else ():
            if pattern.literal not in path or (pattern.for_folders and not is_folder):
                continue
            parts = pattern.parts
            if len(parts) == 1 or (parts[0] == "**" and "**" not in parts[1:]):
                shown = names[-max(1, len(parts) - 1) :]
            else:
                shown = names if "**" in parts or len(names) == len(parts) - (not parts[0]) else []
            if shown and (found := pattern.verdict("/".join(shown))) is not None:
                return found
        return None


class _Pattern:
    """One line. It is compiled only for a path that has its `literal`, since pathspec is slow to load and compile."""

    def __init__(self, line: str) -> None:
        self.for_folders = line.rstrip().endswith("/")
        self._glob = line.rstrip().removesuffix("/") if self.for_folders else line
        self.parts = self._glob.removeprefix("!").split("/")
        plain, *special = re.split(r"[\[\\]", self._glob.removeprefix("!"), maxsplit=1)
        self.literal = max(re.split(r"[*?/\s]", plain), key=len)
        self._goes_on = bool(special)

    def verdict(self, path: str) -> bool | None:
        if self._goes_on and self.literal not in path[:-1]:  # As `*.py[cod]` is, for every source file.
            return None
        return next((bool(found.include) for found in self._compiled if found.match_file(path)), None)

    @cached_property
    def _compiled(self) -> list[Any]:
        from pathspec import GitIgnoreSpec

        try:
            return [found for found in GitIgnoreSpec.from_lines([self._glob]).patterns if found.include is not None]
        except (ValueError, re.error):  # To git, a malformed pattern fits nothing.
            return []


def find_files(root: str) -> Iterator[str | tuple[str, SourceError]]:
    """Yield the path of each file to read, in order; or the path and the error of what cannot be listed.

    What git ignores, virtual environments and links to folders are passed over. `root` itself never is, and a
    file that is named outright is read whatever its ending.
    """
    root = tidy(root)
    if not os.path.isdir(root):
        yield root
        return
    folders = [(root, _inherited_ignores(root))]
    while folders:
        folder, ignores = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            yield folder, SourceError(f"cannot be listed: {(error.strerror or str(error)).lower()}")
            continue
        if folder != root and _is_environment(folder, entries.keys()):
            continue
        if ".gitignore" in entries:
            ignores = [*_read_ignores(folder, ".gitignore"), *ignores]
        inner = []
        for name, entry in sorted(entries.items()):
            path = name if folder == os.curdir else entry.path
            if entry.is_dir(follow_symlinks=False):
                if name not in _SKIPPED and not _is_ignored(path, ignores, is_folder=True):
                    inner.append((path, ignores))
            elif name.endswith(ENDINGS) and not _is_ignored(path, ignores):
                yield path
        folders += reversed(inner)


def tidy(path: str) -> str:
    """Drop `./` and doubled slashes. `..` stays, since after a link it is not the step back that it seems."""
    return str(Path(path)) if path else path


class Imports:
    """Finds on disk the files of the same project that imports name. `roots` are further folders to import from."""

    def __init__(self, roots: Iterable[str] = ()) -> None:
        self._roots = [os.path.abspath(root) for root in roots]
        self._listings: dict[str, frozenset[str]] = {}

    def files(self, importer: str, names: Iterable[str]) -> Iterator[str]:
        """Yield the absolute path of each file that importing the dotted names would run."""
        folder = top = os.path.dirname(os.path.abspath(importer))
        package = ""
        while "__init__.py" in self._listing(top) and os.path.dirname(top) != top:
            top, package = os.path.split(top)
        for name in names:
            parts = name.lstrip(".").split(".")
            if level := len(name) - len(name.lstrip(".")):
                yield from self._along(os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1))), parts)
                continue
            for root in dict.fromkeys((top, folder, *self._roots)):
                # What is installed beside a package is another project.
                if os.path.basename(root) not in _INSTALLED or parts[0] == package:
                    yield from self._along(root, parts, relative=False)

    def _along(self, folder: str, parts: list[str], *, relative: bool = True) -> Iterator[str]:
        if relative and "__init__.py" in self._listing(folder):
            yield os.path.join(folder, "__init__.py")
        for part in parts:
            names = self._listing(folder)
            if f"{part}.py" in names:
                yield os.path.join(folder, f"{part}.py")
            if part not in names:
                return
            folder = os.path.join(folder, part)
            if "__init__.py" in self._listing(folder):
                yield os.path.join(folder, "__init__.py")

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]


def _is_environment(folder: str, names: Iterable[str]) -> bool:
    if "pyvenv.cfg" in names or "conda-meta" in names:
        return True
    return os.path.basename(folder) == "venv" and "__init__.py" not in names


def _is_ignored(path: str, ignores: list[Patterns], *, is_folder: bool = False) -> bool:
    """The nearest file that has something to say of the path decides."""
    verdicts = (patterns.verdict(path, is_folder=is_folder) for patterns in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _read_ignores(folder: str, name: str) -> list[Patterns]:
    try:
        data = read_bytes(os.path.join(folder, name))
    except SourceError:
        return []
    return [Patterns(folder, data.decode("utf-8-sig", "surrogateescape").splitlines())]


def _inherited_ignores(root: str) -> list[Patterns]:
    """Return the patterns of the folders above `root`, nearest first: up to its repository's, or else to this one."""
    here = Path(os.path.abspath(root))
    line = [here, *here.parents]
    repository = next((folder for folder in line if os.path.exists(folder / ".git")), None)
    top = repository or (Path.cwd() if Path.cwd() in line else here)
    ignores = [found for above in line[1 : line.index(top) + 1] for found in _read_ignores(str(above), ".gitignore")]
    if repository:
        ignores += _read_ignores(str(repository), os.path.join(".git", "info", "exclude"))
    # Whoever names an ignored folder wants to see what is in it.
    inside = any(_is_ignored(str(folder), ignores, is_folder=True) for folder in line[: line.index(top)])
    return [] if inside else ignores

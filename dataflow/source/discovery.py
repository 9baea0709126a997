"""Find the source files under a path."""

import os
from collections.abc import Iterator

from dataflow.errors import SourceError

_SKIPPED = frozenset({".git", ".hg", "__pycache__", "node_modules"})


def find_files(root: str) -> Iterator[str | tuple[str, SourceError]]:
    """Yield the path of each file to read, in order; or the path and the error of what cannot be listed.

    A file that is named outright is read whatever its ending. Links to folders are not followed.
    """
    if not os.path.isdir(root):
        yield root
        return
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield folder, SourceError(f"cannot be listed: {(error.strerror or str(error)).lower()}")
            continue
        inner = []
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in _SKIPPED:
                    inner.append(entry.path)
            elif entry.name.endswith(".py"):
                yield os.path.normpath(entry.path)
        folders += reversed(inner)

"""What every result rests on: dataflow's own source, Python, and z3."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from dataflow.syntax.files import digest

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


def checker_version() -> bytes:
    """Return a digest of them all, as they are on disk now. Raise `OSError` if they are not there to be read."""
    parts = [sys.version, sys.flags.optimize, *_sources(PACKAGE_FOLDER, "")]
    return digest(ascii([*parts, _release("z3")]).encode())


def _sources(folder: str, prefix: str) -> Iterator[tuple[str, bytes]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_file():
            with open(entry.path, "rb", buffering=0) as file:
                yield prefix + entry.name, digest(file.read())
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path, f"{prefix}{entry.name}/")


def _release(library: str) -> object:
    """Tell a library's release by its metadata folder's name. Importing it, or `importlib.metadata`, takes too long."""
    spec = find_spec(library)
    if spec is None or spec.origin is None:
        return None
    beside = os.listdir(os.path.dirname(os.path.dirname(spec.origin)))
    names = sorted(name for name in beside if name.startswith(library) and name.endswith(".dist-info"))
    return names or (spec.origin, os.stat(spec.origin).st_mtime_ns)

"""Plain data under a key, in the user's cache folder. What is damaged or cannot be read is simply not there."""

import marshal
import os
import re
import time
from contextlib import suppress
from typing import Any

from dataflow.syntax.files import DIGEST_BYTES, digest

MAX_BYTES = 256_000_000
# Trimming looks at every file, which is too slow for each check.
TRIM_SECONDS = 3600

_BLOCK = 4096  # The least room that a file takes.
_OURS = re.compile(r"[0-9a-f]{32}\.check(\.[0-9a-f]{16})?")
# Backup tools pass over a folder that has this file. Its time is that of the last trim.
_TAG = "CACHEDIR.TAG"
_NOTICES = {_TAG: "Signature: 8a477f597d28d172789f06886806bc55\n", ".gitignore": "*\n"}


class Storage:
    """One file a key, replaced whole, so that any number of processes may use the folder at once."""

    def __init__(self) -> None:
        self._folder = os.path.abspath(os.path.join(_cache_folder(), "dataflow-checks"))

    def read(self, key: bytes) -> Any:
        path = self._path(key)
        try:
            with open(path, "rb") as file:
                checksum, data = file.read(DIGEST_BYTES), file.read()
            value = marshal.loads(data) if checksum == digest(key + data) else None
        except (OSError, ValueError, EOFError, TypeError):
            return None
        with suppress(OSError):
            os.utime(path)  # It was used, so it is among the last to be trimmed.
        return value

    def write(self, key: bytes, value: Any) -> None:
        data, path = marshal.dumps(value), self._path(key)
        draft = f"{path}.{os.urandom(8).hex()}"
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)  # Private: it holds pieces of the user's code.
            with open(draft, "xb") as file:
                file.write(digest(key + data) + data)
            os.replace(draft, path)
        except OSError:
            with suppress(OSError):
                os.remove(draft)

    def trim(self) -> None:
        """If it is due, delete the least recently used files until the rest fit."""
        with suppress(OSError):
            if abs(time.time() - os.path.getmtime(os.path.join(self._folder, _TAG))) < TRIM_SECONDS:
                return
        found = []
        with suppress(OSError):
            for name, text in _NOTICES.items():
                with open(os.path.join(self._folder, name), "w", encoding="ascii") as file:
                    file.write(text)
        with suppress(OSError):
            for name in filter(_OURS.fullmatch, os.listdir(self._folder)):
                with suppress(OSError):
                    status = os.stat(path := os.path.join(self._folder, name))
                    found.append((status.st_mtime, max(status.st_size, _BLOCK), path))
        total = 0
        for _, size, path in sorted(found, reverse=True):
            total += size
            if total > MAX_BYTES:
                with suppress(OSError):
                    os.remove(path)

    def _path(self, key: bytes) -> str:
        return os.path.join(self._folder, f"{digest(key).hex()}.check")


def _cache_folder() -> str:
    if chosen := os.environ.get("DATAFLOW_CACHE_DIR"):
        return os.path.expanduser(chosen)
    from platformdirs import user_cache_dir

    return user_cache_dir("dataflow", appauthor=False)

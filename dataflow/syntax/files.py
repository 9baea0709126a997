"""Read and parse one source file, as Python itself would, with errors that name the cause."""

import ast
import hashlib
import io
import os
import stat
import sys
import tokenize
import warnings

from dataflow.errors import SourceError

MAX_BYTES = 5_000_000
MAX_LOCK_BYTES = 50_000_000
DIGEST_BYTES = 16


class NewerSyntaxError(SourceError):
    """Source that needs Python `version`, which is later than this one."""

    version: tuple[int, int]


def read_bytes(path: str, limit: int = MAX_BYTES) -> bytes:
    """Return the contents of an ordinary file of at most `limit` bytes."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("is not an ordinary file")
        if status.st_size > limit:
            raise SourceError(f"is too large: {status.st_size:,} bytes, and the limit is {limit:,}")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            raise SourceError(f"is a dangling link: {os.readlink(path)} does not exist") from None
        raise SourceError(f"cannot be read: {(error.strerror or str(error)).lower()}") from None


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:DIGEST_BYTES]


def decode(data: bytes) -> str:
    """Return a file's text by its BOM or coding line, with every line ending as `\\n`."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise SourceError("is saved as UTF-16, which Python does not read: save it as UTF-8")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SourceError(
            f"line {line} is not valid {error.encoding}: save the file as UTF-8, or give it a coding line"
        ) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise SourceError(f"has a bad encoding ({error}): save it as UTF-8") from None


def parse(text: str, path: str) -> ast.Module:
    """Return the syntax tree of a module."""
    if "\0" in text:
        raise SourceError("holds null bytes, so it is not Python source")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _parse_or_blame_version(text, path)
    except (RecursionError, MemoryError):
        raise SourceError("is nested too deeply for Python to parse") from None
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise SourceError(f"is nested too deeply for Python to parse (line {error.lineno}: {error.msg})") from None
        raise SourceError(f"syntax error at line {error.lineno}: {error.msg}") from None
    except ValueError as error:
        raise SourceError(f"cannot be parsed: {error}") from None


def _parse_or_blame_version(text: str, path: str) -> ast.Module:
    try:
        return ast.parse(text, path)
    except SyntaxError:
        from dataflow.syntax.versions import newer_feature

        if (feature := newer_feature(text)) is None:
            raise
    needed, running = ("{}.{}".format(*version) for version in (feature.version, sys.version_info))
    error = NewerSyntaxError(
        f"line {feature.line} has {feature.name}, which is newer syntax than Python {running} reads. "
        f"Install dataflow under Python {needed} or newer, and run it there: `python{needed} -m dataflow check`"
    )
    error.version = feature.version
    raise error

"""Fixes as a unified diff, for `git apply` or `patch -p1`."""

import difflib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dataflow.api.fixing.fixer import Plan

_NEEDS_QUOTES = re.compile(rb'["\\\x00-\x1f]')


def as_diff(plan: Plan) -> bytes:
    """Return bytes, since each line must keep its file's encoding and its ending."""
    return b"".join(
        line
        for revision in plan.revisions
        for line in _lines(revision.document.path, revision.document.data, revision.document.edited(revision.edits))
    )


def _lines(path: str, old: bytes, new: bytes) -> Iterator[bytes]:
    real, here = Path(os.path.realpath(path)), Path.cwd()  # Neither tool patches through a link.
    name = os.fsencode(real.relative_to(here if real.is_relative_to(here) else real.anchor).as_posix())
    before, after = (io.BytesIO(data).readlines() for data in (old, new))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, _label(b"a/" + name), _label(b"b/" + name)):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _label(name: bytes) -> bytes:
    if _NEEDS_QUOTES.search(name):
        return b'"%s"' % _NEEDS_QUOTES.sub(lambda found: b"\\%03o" % found[0][0], name)
    return name + b"\t" if b" " in name else name

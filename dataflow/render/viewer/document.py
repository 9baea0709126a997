"""What every HTML page shares: it loads nothing, keeps a user's text as text, and names no folder of this machine."""

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from html import escape
from importlib import resources
from typing import Any

from dataflow.render.text import printable


def json_script(name: str, facts: Mapping[str, Any]) -> str:
    # With no `<` in it, nothing that a user wrote can close the element.
    data = json.dumps(facts, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script id="{name}" type="application/json">{data}</script>'


def document(title: str, body: str, script: str = "", *, style: str = "", framed_script: str = "") -> str:
    """Return a page that is forbidden to load anything, or to run any script but its own and that of its frames."""
    digests = (hashlib.sha256(text.encode()).digest() for text in (script, framed_script) if text)
    allowed = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests) or "'none'"
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src {allowed}"
    return printable(
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{escape(title)}</title>\n<style>\n{asset('viewer/page.css')}{style}</style>\n</head>\n<body>\n{body}\n"
        + (f"<script>{script}</script>\n" if script else "")
        + "</body>\n</html>\n"
    )


def shown_path(path: str, root: str = "") -> str:
    """Return a path from `root` or the working folder, or else its last part: a page is made to be passed on."""
    base, full = os.path.join(os.path.abspath(root), ""), os.path.abspath(path)
    return full.removeprefix(base) if full.startswith(base) else os.path.basename(path)


def asset(name: str) -> str:
    """Return a script or a style sheet, by its path in this package."""
    return resources.files("dataflow.render").joinpath(name).read_text(encoding="utf-8")

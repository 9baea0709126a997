"""Small projects on disk, for tests of `dataflow check`."""

import json
from pathlib import Path

from click.testing import CliRunner

from dataflow.cli import main

BOUNDED = """\
def run(client):
    turn = 0
    while turn < 3:
        client.chat.completions.create()
        turn += 1
"""
DEFEATED = """\
def run(client):
    attempts = 0
    while attempts < 5:
        reply = client.chat.completions.create()
        if not reply:
            continue
        attempts += 1
"""
UNBOUNDED = """\
def run(client):
    while True:
        if client.chat.completions.create():
            break
"""


def write(files, root="."):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def notebook(*cells):
    """Return a notebook of one Markdown cell and then these code cells."""
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Agent"}, *code], "nbformat": 4}, indent=1)


def command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def verdicts(report):
    return {loop.path: loop.verdict for loop in report.loops}


def rules(report):
    return [(finding.path, finding.rule) for finding in report.findings]

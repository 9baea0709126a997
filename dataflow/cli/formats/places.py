"""Paths and positions as they are shown."""

import os
from pathlib import Path

from dataflow.analysis.report import Ceiling, Finding, LoopReport, Remark

Placed = Finding | LoopReport | Remark | Ceiling


def shown(path: str) -> str:
    """Return a path from the current folder, if it is below it."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def place(entry: Placed) -> str:
    """Return `agent.py:14`, or `agent.ipynb:cell 3:2`."""
    return f"{shown(entry.path)}:{f'cell {entry.cell}:' if entry.cell else ''}{entry.line}"


def in_cell(entry: Placed, message: str) -> str:
    """Put the cell into a message, for a format that knows only the lines of files."""
    return f"Cell {entry.cell}, line {entry.line}: {message}" if entry.cell else message


def from_repository(path: str) -> Path:
    """Return a path as code hosts want it, from the top of the repository that the command runs in."""
    here, file = Path.cwd(), Path(os.path.abspath(path))
    top = next((folder for folder in (here, *here.parents) if os.path.exists(folder / ".git")), here)
    return file.relative_to(top) if file.is_relative_to(top) else file

"""The `dataflow` command. Exit status: 0 fine, 1 a finding or a failed run, 2 wrong usage or unreadable input.

Start at `commands`, each of which is imported only when it is used. They share `options`, `running`, the `formats` of a
report, a `progress_bar` and `errors`; and `targets`, `inputs` and JSON `values` read what they are given.
"""

from collections import UserDict
from importlib import import_module
from typing import Any

import click

import dataflow
from dataflow.cli.errors import Commands


class _ByName(UserDict[str, Any]):
    def __getitem__(self, name: str) -> click.Command:
        command: click.Command = self.data[name] or getattr(import_module(f"dataflow.cli.commands.{name}"), name)
        return command


@click.group(
    cls=Commands,
    commands=_ByName.fromkeys(["check", "draw", "explain", "resume", "run", "runs"]),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(dataflow.__version__, prog_name="dataflow")
def main() -> None:
    """Run, draw and check the loops of LLM agent systems.

    A TARGET is a file or folder, which is read and never run, or FILE.py:NAME or MODULE:NAME, which is imported.
    """

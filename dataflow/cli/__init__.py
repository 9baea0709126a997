"""The `dataflow` command. Exit status: 0 fine, 1 a finding or a failed run, 2 wrong usage or unreadable input.

Each command has the module of its name. A command's heavy imports are inside it, so that the others start quickly.
"""

import click

import dataflow
from dataflow.cli.check import check
from dataflow.cli.draw import draw
from dataflow.cli.explain import explain
from dataflow.cli.mistakes import Commands
from dataflow.cli.resume import resume
from dataflow.cli.run import run
from dataflow.cli.runs import runs


@click.group(
    cls=Commands,
    commands=[check, draw, explain, resume, run, runs],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(dataflow.__version__, prog_name="dataflow")
def main() -> None:
    """Run, draw and check the loops of LLM agent systems.

    A TARGET is a file or folder, which is read and never run, or FILE.py:NAME or MODULE:NAME, which is imported.
    """

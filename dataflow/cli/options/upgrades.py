"""The options that say how a run goes on under changed code."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

import dataflow
from dataflow.cli import targets
from dataflow.cli.errors import CommandError

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = [
    click.option("--upgrade", is_flag=True, help="Go on though the structure has changed."),
    click.option("--renamed", metavar="OLD=NEW", multiple=True, help="Upgrade, with this name changed. Repeatable."),
    click.option("--migrate", metavar="FILE.py:NAME", help="Upgrade, and pass the value through this function once."),
]


def upgrade_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read_upgrade(options: dict[str, Any]) -> "dataflow.Upgrade | None":
    """Take those options out of a command's."""
    is_asked, pairs, migrate = (options.pop(name) for name in ("upgrade", "renamed", "migrate"))
    renamed = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not old or not new:
            raise CommandError(f"--renamed takes OLD=NEW, not {pair!r}.")
        renamed[old] = new
    if not (is_asked or renamed or migrate):
        return None
    return dataflow.Upgrade(renamed, None if migrate is None else targets.load(migrate))

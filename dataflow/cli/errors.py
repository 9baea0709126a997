"""Report a user's mistake in a line or two, with no traceback of ours."""

from typing import Any

import click

from dataflow.errors import DataflowError


class CommandError(click.ClickException):
    """Wrong usage or unreadable input."""

    exit_code = 2


class Commands(click.Group):
    """A group whose commands may simply raise the library's errors."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DataflowError as error:
            raise CommandError(str(error)) from None

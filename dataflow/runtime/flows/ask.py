"""`ask`, which a flow's statement never really calls: it sees what it is about to call, and pauses."""

from __future__ import annotations

import sys
from typing import Any

from dataflow.errors import RunError


class CannotPause(RunError):
    """A mistake in the program, which a flow's own retries must not swallow."""

    __module__, __qualname__ = RunError.__module__, RunError.__qualname__


def ask(question: Any) -> Any:
    """Pause the run with a question, and return the answer that it is resumed with.

    It may stand anywhere in an expression of a flow's own statements. Nothing before it runs again.
    """
    frame = sys._getframe(1)
    name = frame.f_code.co_name
    raise CannotPause(
        f"`ask` was called in `{name}` ({frame.f_code.co_filename}:{frame.f_lineno}), and can pause only a flow's own "
        "statements. Decorate that function with @dataflow.flow and call it from a flow, or ask in its caller."
    )


def question_of(question: Any) -> Any:
    """Take the arguments of `ask`."""
    return question


question_of.__qualname__ = ask.__qualname__

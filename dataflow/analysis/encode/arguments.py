"""The arguments of a call, with what is spread into it laid out where that is known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame
from dataflow.analysis.encode.values import Items, Thunk
from dataflow.analysis.ir import Instruction


class Arguments(NamedTuple):
    """If it is `open`, more are spread into the call than are known."""

    positional: Sequence[Thunk] = ()
    keywords: dict[str, Thunk] = {}  # noqa: RUF012
    is_open: bool = False


def arguments(e: Encoding, frame: Frame, call: Instruction) -> Arguments:
    positional: list[Thunk] = []
    keywords: dict[str, Thunk] = {}
    is_open = False
    for value, role in zip(call.args[1:], call.data, strict=True):
        if role == "*" and not is_open and type(spread := e.value(frame, value)) is Items:
            positional += spread.items
        elif role == "**" and (passed_on := e.recall(("keywords", e.value(frame, value)))) is not None:
            keywords |= passed_on
        elif role in ("*", "**"):
            is_open = True
        elif role:
            keywords[role] = e.thunk(frame, value)
        elif not is_open:
            positional.append(e.thunk(frame, value))
    return Arguments(positional, keywords, is_open)

"""The events of a run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from dataflow.runtime.names import ByLoop
from dataflow.runtime.results import Run
from dataflow.runtime.state.tokens import Branch, Token

EventKind = Literal["start", "emit", "finish", "retry", "pause", "end"]


class Event(NamedTuple):
    """Something that happened at the node with the label `node` and the id `node_id`.

    By `kind`, `value` is: for "start" an operator's input, for "emit" what it emitted, for "finish" its
    result, for "retry" the error, for "pause" the question, and for "end", the last event, the `Run`.
    Values are not copied.
    """

    kind: EventKind
    node: str | None
    loops: Mapping[str, int]
    branch: Branch
    value: Any
    node_id: str | None = None


def last_event(run: Run) -> Event:
    return Event("end", None, ByLoop({}), (), run)


def event_at(token: Token, kind: EventKind, value: Any) -> Event:
    return Event(kind, token.at.node.label, ByLoop(token.loops()), token.branch, value, token.at.id)

"""What travels along the edges. The tokens of a run are its complete position.

There is one root token. A token that waits at a fork has a `Fan`, which holds a token for each branch
that has started. `dump` and `restore` turn them into plain lists and back: that is what an unfinished
`Run` holds, and what a store keeps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import inf
from time import monotonic
from typing import Any, Literal

from dataflow.graph import Edge
from dataflow.runtime.program import Station
from dataflow.runtime.run_state import RunState

Status = Literal["done", "paused", "stopped", "failed"]
Branch = tuple[int, ...]
Dump = list[Any]


class Frame:
    """An open `Step`: the `x` that it keeps, what each attempt is given, and the counters to start again with."""

    __slots__ = ("counters", "deadline", "failures", "given", "kept", "opener")

    def __init__(self, opener: Station, kept: Any, given: Any, counters: dict[str, int], failures: int = 0) -> None:
        self.opener = opener
        self.kept = kept
        self.given = given
        self.counters = counters
        self.failures = failures
        self.wind()

    def wind(self) -> None:
        """Start the clock of an attempt."""
        timeout = self.opener.action.timeout
        self.deadline: float = inf if timeout is None else monotonic() + timeout


class Fan:
    """An open fork: the items of a map, and the branches that have started."""

    __slots__ = ("branches", "items")

    def __init__(self, items: list[Any] | None) -> None:
        self.items = items
        self.branches: dict[int, Token] = {}


class Token:
    """A value and its counters, at a node.

    `ended` has the passes and the exit of each loop that the token has left. `asked` is empty, or holds
    the question of the `Ask` that it waits at and then the answer. `home` is the fork that made a branch.
    """

    __slots__ = (
        *("asked", "at", "branch", "counters", "ended", "error", "fan", "frames"),
        *("home", "outer", "run", "since", "status", "value"),
    )

    def __init__(self, run: RunState, at: Station, value: Any) -> None:
        self.run = run
        self.at = at
        self.value = value
        self.counters: dict[str, int] = {}
        self.ended: dict[str, tuple[int, str]] = {}
        self.frames: list[Frame] = []
        self.fan: Fan | None = None
        self.asked: list[Any] = []
        self.branch: Branch = ()
        self.home: Station | None = None
        self.outer: Frame | None = None
        self.status: Status = "stopped"
        self.error: BaseException | None = None
        self.since = 0.0

    def spawn(self, index: int, value: Any) -> Token:
        """Return a new token for a branch of the fork that this one waits at."""
        assert self.fan is not None
        child = self.fan.branches[index] = Token(self.run, self.at, value)
        child.counters = dict(self.counters)
        child.branch = (*self.branch, index)
        child.home = self.at
        child.outer = self.most_urgent()
        return child

    def cross(self, edge: Edge) -> None:
        """Do to the counters what an edge says."""
        counters = self.counters
        for name in edge.leaves:
            in_a_pass = edge.source not in self.run.graph.loops[name].tests
            self.ended[name] = (counters.pop(name) + in_a_pass, edge.exit)
        for name, change in edge.counters.items():
            counters[name] = counters[name] + 1 if change == "step" else 0

    def most_urgent(self) -> Frame | None:
        """Return the step around this token whose timeout comes first, if any has one."""
        found = self.outer
        for frame in self.frames:
            if frame.deadline < (inf if found is None else found.deadline):
                found = frame
        return found

    def loops(self) -> dict[str, int]:
        """Return the counter of each open loop, outermost first."""
        loops = self.run.graph.loops
        return {name: count for name, count in self.counters.items() if name in loops}

    def key(self) -> str:
        return visit_key(self.run.id, self.at.node.id, self.loops().values(), self.branch)

    def family(self) -> Iterator[Token]:
        """Yield this token and all its branches, each before its own, in branch order."""
        stack = [self]
        while stack:
            token = stack.pop()
            yield token
            if token.fan is not None:
                stack += [branch for _, branch in sorted(token.fan.branches.items(), reverse=True)]

    def dump(self) -> Dump:
        """Return this token, less its branches, as plain lists.

        The outermost `x` always comes first, so that a store finds it where it was a step ago.
        """
        values = [value for frame in self.frames for value in (frame.kept, frame.given)]
        values.append(self.value)
        frames = [[frame.opener.node.id, frame.counters, frame.failures] for frame in self.frames]
        fan = None if self.fan is None else [self.fan.items]
        # A token that is merging waits at its fork again, with every branch done.
        node = self.at.action.opener if fan and self.at.node.kind == "join" else self.at.node.id
        return [values, fan, self.asked, node, self.counters, self.ended, frames]


def visit_key(run_id: str, node: str, passes: Iterable[int], branch: Branch) -> str:
    """Return a name for a visit. Without its back-edges the graph is acyclic, so no other has it."""
    i, b = ".".join(map(str, passes)), ".".join(map(str, branch))
    return f"{run_id}:{node}" + (i and f":i{i}") + (b and f":b{b}")


def restore(run: RunState, dumps: Mapping[Branch, Dump]) -> Token:
    """Return the root of the tokens that were dumped."""
    stations = run.program.stations
    tokens: dict[Branch, Token] = {}
    for branch in sorted(dumps):
        values, fan, asked, node, counters, ended, frames = dumps[branch]
        token = tokens[branch[:-1]].spawn(branch[-1], values[-1]) if branch else Token(run, stations[node], values[-1])
        token.at = stations[node]
        token.fan = None if fan is None else Fan(fan[0])
        token.asked, token.counters, token.ended = list(asked), dict(counters), dict(ended)
        token.frames = [
            Frame(stations[opener], values[2 * depth], values[2 * depth + 1], dict(opened_with), failures)
            for depth, (opener, opened_with, failures) in enumerate(frames)
        ]
        tokens[branch] = token
    return tokens[()]

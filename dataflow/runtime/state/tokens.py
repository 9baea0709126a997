"""What travels along the edges. The tokens of a run are its complete position.

There is one root token. A token that waits at a fork has an `OpenFork`, which holds a token for each branch
that has started. A token inside a flow or a pipeline that was called has a `CallSite` for each caller.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from dataflow.errors import StepTimeoutError
from dataflow.graph import Edge
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.signals import Status
from dataflow.runtime.stalls.detection import Histories
from dataflow.runtime.state.keys import Keys, Place
from dataflow.runtime.state.program import LinkedNode, Program, statement_at
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.structure import digest_of

Branch = tuple[int, ...]


class Frame:
    """An open `Step`: the `x` that it keeps, what each attempt is given, and what to start again with."""

    __slots__ = ("counters", "deadline", "failures", "given", "histories", "kept", "opener")

    def __init__(
        self,
        opener: LinkedNode,
        kept: Any,
        given: Any,
        counters: dict[str, int],
        histories: Histories,
        failures: int = 0,
    ) -> None:
        self.opener = opener
        self.kept = kept
        self.given = given
        self.counters = counters
        self.histories = histories
        self.failures = failures
        self.start_clock()

    def start_clock(self) -> None:
        """Start the clock of an attempt."""
        timeout = self.opener.action.timeout
        self.deadline: float = inf if timeout is None else monotonic() + timeout


class OpenFork:
    """An open fork: the items of a map, and the branches that have started."""

    __slots__ = ("branches", "items")

    def __init__(self, items: list[Any] | None) -> None:
        self.items = items
        self.branches: dict[int, Token] = {}


class CallSite(NamedTuple):
    """A token's place in one graph. For a caller, that is the node that waits for the call to return.

    `loops` has the open loops of this graph and of those that called it, and `outer` the most urgent step around it.
    """

    at: LinkedNode
    value: Any
    counters: dict[str, int]
    frames: list[Frame]
    outer: Frame | None
    caller: CallSite | None
    depth: int
    loops: dict[str, int]

    def place(self, keys: Keys) -> Place:
        graph, node = self.at.program.graph, self.at.node.id
        passes = [count for name, count in self.counters.items() if name in graph.loops]
        suspensions = self.value.suspensions if type(self.value) is Activation else 0
        return Place(keys.name(digest_of(graph), node) if keys.names else node, passes, suspensions)


class Savepoint:
    """Where a token stood before a step of a flow. If the step's `error` ends the run, a resume starts from there."""

    __slots__ = ("error", "is_over", "undo")

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.is_over = False
        self.undo: list[Callable[[], None]] = []


class Token:
    """A value and its counters, at a node.

    `ended` has the passes and the exit of each loop that the token has left. `asked` is empty, or holds
    the question of the `Ask` that it waits at and then the answer. `home` is the fork that made a branch, and
    `floor` the site that the fork was called from: the callers from there down are the parent's. `histories` are
    those of its stall tests, in every open call; they are replaced, and never changed.
    """

    __slots__ = (
        *("asked", "at", "branch", "counters", "ended", "error", "fork", "frames", "histories"),
        *("floor", "home", "is_halting", "is_unsaved", "savepoint", "outer", "run", "since", "site", "status", "value"),
    )

    def __init__(self, run: RunState, at: LinkedNode, value: Any) -> None:
        self.run = run
        self.at = at
        self.value = value
        self.counters: dict[str, int] = {}
        self.ended: dict[str, tuple[int, str]] = {}
        self.histories: Histories = {}
        self.frames: list[Frame] = []
        self.fork: OpenFork | None = None
        self.asked: list[Any] = []
        self.branch: Branch = ()
        self.home: LinkedNode | None = None
        self.outer: Frame | None = None
        self.status: Status = "stopped"
        self.error: BaseException | None = None
        self.since = 0.0
        self.site: CallSite | None = None
        self.floor: CallSite | None = None
        self.savepoint: Savepoint | None = None
        self.is_halting = self.is_unsaved = False

    def spawn(self, index: int, value: Any) -> Token:
        """Return a new token for a branch of the fork that this one waits at."""
        assert self.fork is not None
        child = self.fork.branches[index] = Token(self.run, self.at, value)
        child.counters = dict(self.counters)
        child.branch = (*self.branch, index)
        child.home = self.at
        child.outer = self.most_urgent()
        child.site = child.floor = self.site
        return child

    @property
    def depth(self) -> int:
        """How many calls are open."""
        return 0 if self.site is None else self.site.depth + 1

    @property
    def x(self) -> Any:
        """The value as a user sees it: in a flow, the live locals by name."""
        return visible(self.at, self.value)

    def here(self) -> CallSite:
        return CallSite(
            self.at, self.value, self.counters, self.frames, self.outer, self.site, self.depth, self.loops()
        )

    def sites(self, floor: CallSite | None = None) -> list[CallSite]:
        """Return the token's place in each graph, outermost first, less those from `floor` down."""
        found = [self.here()]
        while (caller := found[-1].caller) is not floor and caller is not None:
            found.append(caller)
        return found[::-1]

    def push(self, program: Program, value: Any) -> None:
        """Go to the start of a graph that the node calls."""
        self.site, self.outer = self.here(), self.most_urgent()
        self.at, self.value, self.counters, self.frames = program.nodes[program.graph.start], value, {}, []

    def pop(self) -> None:
        """Go back to the node that called the graph. Loops that are still open end by an exception."""
        site, program = self.site, self.at.program
        assert site is not None
        for name, count in self.counters.items():
            if name in program.graph.loops:
                self.ended[program.loop_prefix + name] = (count + 1, "break")
        if self.histories:
            self.histories = {key: kept for key, kept in self.histories.items() if key.depth <= site.depth}
        self.at, self.value, self.counters, self.frames, self.outer, self.site = site[:6]
        self.counters, self.frames = dict(self.counters), list(self.frames)  # A `Savepoint` may yet put the site back.
        self.fork, self.asked = None, []

    def save(self) -> Callable[[], None]:
        """Return what puts the token back where it is now."""
        place = self.at, self.value, dict(self.counters), list(self.frames), self.outer, self.site
        rest = dict(self.ended), self.fork, self.asked, self.histories
        restore_locals = self.value.save() if type(self.value) is Activation else None

        def restore() -> None:
            self.at, self.value, self.counters, self.frames, self.outer, self.site = place
            self.ended, self.fork, self.asked, self.histories = rest
            if restore_locals is not None:
                restore_locals()

        return restore

    def has_timed_out(self, error: BaseException) -> bool:
        """Return whether an error is the timeout of a step around the token's graph."""
        return isinstance(error, StepTimeoutError) and self.outer is not None and self.outer.deadline <= monotonic()

    def cross(self, edge: Edge) -> None:
        """Do to the counters what an edge says."""
        counters, program = self.counters, self.at.program
        for name in edge.leaves:
            in_a_pass = edge.source not in program.graph.loops[name].tests
            self.ended[program.loop_prefix + name] = (counters.pop(name) + in_a_pass, edge.exit)
        for name, change in edge.counters.items():
            counters[name] = counters[name] + 1 if change == "step" else 0
        if self.histories:
            resets = [name for name, change in edge.counters.items() if change == "reset"]
            over = {(self.depth, name) for name in (*edge.leaves, *resets)}
            self.histories = {key: kept for key, kept in self.histories.items() if key[:2] not in over}

    def most_urgent(self) -> Frame | None:
        """Return the step around this token whose timeout comes first, if any has one."""
        found = self.outer
        for frame in self.frames:
            if frame.deadline < (inf if found is None else found.deadline):
                found = frame
        return found

    def loops(self) -> dict[str, int]:
        """Return the counter of each open loop, outermost first. In a recursion, a name means the innermost."""
        loops, prefix = self.at.program.graph.loops, self.at.program.loop_prefix
        own = {prefix + name: count for name, count in self.counters.items() if name in loops}
        if self.site is None:
            return own
        return {name: count for name, count in self.site.loops.items() if name not in own} | own

    def passes(self) -> dict[str, int]:
        """Return the loops that the token is in a pass of. A loop's test is before a pass, not in one."""
        program = self.at.program
        tested = [program.loop_prefix + name for name in self.counters if self._is_at_test(name)]
        return {name: count for name, count in self.loops().items() if name not in tested}

    def _is_at_test(self, name: str) -> bool:
        loop = self.at.program.graph.loops.get(name)
        return loop is not None and self.at.node.id in loop.tests

    def key(self) -> str:
        keys = self.run.keys
        return f"{self.run.id}:{keys.of([site.place(keys) for site in self.sites()], self.branch)}"

    def all_sites(self) -> list[CallSite]:
        """Return the places of this token and of all its branches, each once."""
        return [site for token in self.family() for site in token.sites(token.floor)]

    def family(self) -> Iterator[Token]:
        """Yield this token and all its branches, each before its own, in branch order."""
        stack = [self]
        while stack:
            token = stack.pop()
            yield token
            if token.fork is not None:
                stack += [branch for _, branch in sorted(token.fork.branches.items(), reverse=True)]


def visible(at: LinkedNode, value: Any) -> Any:
    if type(value) is not Activation:
        return value
    statement = value.statement or statement_at(at)
    return value.bound(value.live(statement) if statement else ())

"""The entries of a stored run, and how they add up to where it stands."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import msgspec

from dataflow.errors import StoreError
from dataflow.store.base import Store
from dataflow.store.errors import damaged, require_version
from dataflow.store.records import RunInfo
from dataflow.store.values.codec import Tree
from dataflow.store.values.delta import Patch, apply, finish

# Of a run's records. Each run has its own, so a later release can add runs of a new format to an old store.
RUN_VERSION = 2

Branch = tuple[int, ...]
# A node's id, the counters of the open loops, the branch, the index of the edge taken, and the seconds spent.
Row = tuple[str, dict[str, int], Branch, int | None, float]
# The steps, seconds, cost and tokens that a whole run may use.
Limits = tuple[int | None, float | None, float | None, int | None]
NO_LIMITS: Limits = (None, None, None, None)
# In a visit: the edge that it took was removed by an upgrade.
GONE = -1


class Header(msgspec.Struct, array_like=True, omit_defaults=True):
    """The structure of the graph that the run began on (see `runtime.state.structure`), and the names of its nodes."""

    version: int
    nodes: dict[str, tuple[str, str, str | None]]
    edges: list[tuple[str, str, str, str]]
    labels: dict[str, str]
    vertices: dict[str, str] = {}


class _AnyHeader(msgspec.Struct, array_like=True):
    """What the headers of all versions begin with."""

    version: int


class Change(msgspec.Struct, array_like=True):
    """An upgrade: the run's name and graph from here on. The entry that has it begins every token afresh.

    `nodes` has, for each node of a graph that changed, its new id and the new indices of the edges that leave it. One
    that is gone gets an id that no graph has, and is in `labels`. `states` has the new name of each state that is kept.
    `keys` are the fields of `runtime.keys.Keys`.
    """

    name: str
    header: Header
    nodes: dict[str, tuple[str, dict[int, int]]]
    labels: dict[str, str]
    counters: dict[str, str]
    states: dict[str, str]
    keys: tuple[int, dict[str, dict[str, str]], dict[str, str]]

    def moved(self, row: Row) -> Row:
        """Return a visit in the terms of the new graph."""
        node, counters, branch, edge, seconds = row
        if node in self.nodes:
            node, edges = self.nodes[node]
            edge = None if edge is None else edges.get(edge, GONE)
        return node, {self.counters.get(name, name): i for name, i in counters.items()}, branch, edge, seconds


class Entry(msgspec.Struct, array_like=True, omit_defaults=True):
    """One commit.

    Each of `moves` patches the token of a branch, and closes the branches below it; a branch's first
    patch is to its parent. `states` patches operators' states. The last entry of a call has an `outcome`.
    `called` has by digest the graphs that tokens have gone into for the first time. `cost` and `usage` (steps,
    seconds and tokens) are the run's totals so far. `limits` replaces the run's budget. `migration` names one that the
    moves have applied.
    """

    moves: list[tuple[Branch, Patch]] = []
    visits: list[Row] = []
    states: dict[str, Patch] = {}
    cost: float = 0.0
    outcome: tuple[str, list[str], str | None] | None = None
    called: dict[str, Header] = {}
    usage: tuple[int, float, int] | None = None
    limits: Limits | None = None
    stop_reason: str | None = None
    change: Change | None = None
    migration: str | None = None


class Trees(dict[Branch, Tree]):
    """The committed tree of each open branch."""

    def __init__(self) -> None:
        self._children: dict[Branch, list[Branch]] = {}

    def base(self, branch: Branch) -> Tree:
        """Return the tree that the next patch of a branch applies to."""
        return self.get(branch) or self.get(branch[:-1])

    def move(self, branch: Branch, tree: Tree) -> list[Branch]:
        """Set a branch's tree, and return the branches that this closes."""
        below = [branch]
        for closing in below:
            below += self._children.pop(closing, ())
        for closed in below[1:]:
            del self[closed]
        if branch and branch not in self:
            self._children.setdefault(branch[:-1], []).append(branch)
        self[branch] = tree
        return below[1:]


class Replay(NamedTuple):
    """A stored run, as far as it was committed. `stopped_at` is `None` unless its last call ended in good order.

    It has `length` records, of which number `moved_at` was the last to move a token. `changes` are its upgrades, and
    `migrations` each that was applied, and those since the last change by their bare names too.
    """

    info: RunInfo
    header: Header
    trees: Trees
    states: dict[str, Tree]
    edge_counts: tuple[int, ...]
    node_seconds: dict[str, float]
    cost: float
    stopped_at: list[str] | None
    error: str | None
    called: dict[str, Header]
    steps: int
    seconds: float
    tokens: int
    limits: Limits
    stop_reason: str | None
    length: int
    moved_at: int
    changes: list[Change]
    migrations: frozenset[str]

    @property
    def name(self) -> str:
        return self.changes[-1].name if self.changes else self.info.name


pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.Decoder(Entry).decode


def replay(store: Store, run_id: str, length: int | None = None) -> Replay:
    """Add up the entries of a run or, as a stopped run, those among its first `length` records."""
    info = store.info(run_id)
    trees, entry = Trees(), Entry()
    states: dict[str, Tree] = {}
    taken: Counter[int | None] = Counter()
    changes: list[Change] = []
    migrations: set[str] = set()
    sequence = moved_at = 0
    seconds: dict[str, float] = {}
    called: dict[str, Header] = {}
    steps, elapsed, tokens, limits = 0, 0.0, 0, NO_LIMITS
    with understanding(run_id):
        header, entries = open_run(store, run_id)
        for sequence, entry in enumerate(islice(entries, length and length - 1), 1):
            if (change := entry.change) is not None:
                changes.append(change)
                taken, seconds = _carried_over(change, header, taken, seconds)
                states = {new: states[old] for old, new in change.states.items()}
                header, trees, migrations = change.header, Trees(), {one for one in migrations if "~" in one}
            if entry.migration is not None:
                migrations |= {entry.migration, entry.migration.partition("~")[0]}
            moved_at = sequence if entry.moves else moved_at
            called.update(entry.called)
            for branch, patch in entry.moves:
                trees.move(branch, apply(trees.base(branch), patch, draft=True))
            for name, patch in entry.states.items():
                states[name] = apply(states.get(name), patch, draft=True)
            for node, _, _, edge, spent in entry.visits:
                if node in header.nodes:
                    taken[edge] += 1
                    seconds[node] = seconds.get(node, 0.0) + spent
                    # Version 1 has no `usage`, so its visits stand in for it.
                    steps, elapsed = steps + (header.nodes[node][0] == "operator"), elapsed + spent
            steps, elapsed, tokens = entry.usage or (steps, elapsed, tokens)
            limits = entry.limits or limits
        finish(trees)
        finish(states)
    if length is not None:
        info, entry = info._replace(status="stopped"), Entry(cost=entry.cost, outcome=("stopped", [], None))
    status, stopped_at, error = entry.outcome or (info.status, None, None)
    if info.status not in ("running", "interrupted") and (entry.outcome is None or status != info.status):
        if store.info(run_id) == info:
            raise damaged(f"run {run_id!r}", "its last entries are missing")
        status = "running" if entry.outcome is None else status  # It was resumed after `info` was read.
    counts = tuple(taken[index] for index in range(len(header.edges)))
    info = info._replace(status=status)
    rest = steps, elapsed, tokens, limits, entry.stop_reason, sequence + 1, moved_at, changes, frozenset(migrations)
    return Replay(info, header, trees, states, counts, seconds, entry.cost, stopped_at, error, called, *rest)


def _carried_over(
    change: Change, before: Header, taken: Counter[int | None], seconds: dict[str, float]
) -> tuple[Counter[int | None], dict[str, float]]:
    counts: Counter[int | None] = Counter()
    for index, (source, *_) in enumerate(before.edges):
        counts[change.moved((source, {}, (), index, 0.0))[3]] += taken[index]
    moved = {change.moved((node, {}, (), None, 0.0))[0]: spent for node, spent in seconds.items()}
    return counts, {node: spent for node, spent in moved.items() if node in change.header.nodes}


def visits(store: Store, run_id: str) -> list[Row]:
    """Return the visits of a run in the order of commit, in the terms of its latest graph."""
    rows: list[Row] = []
    with understanding(run_id):
        for entry in open_run(store, run_id)[1]:
            if entry.change is not None:
                rows = list(map(entry.change.moved, rows))
            rows += entry.visits
    return rows


def follow(store: Store, run_id: str, pause: Callable[[], object]) -> Iterator[Row]:
    """Yield the visits of a run as they are committed, for as long as it has an owner. `pause` waits between looks."""
    with understanding(run_id):
        open_run(store, run_id)
    sequence, is_running = 1, True
    while is_running:
        is_running = store.info(run_id).status == "running"  # Before the read, so that the last commits are not missed.
        start = sequence
        rows: list[Row] = []
        with understanding(run_id):
            for entry in map(_unpack, store.read(run_id, start=start)):
                sequence += 1
                if entry.change is not None:
                    rows = list(map(entry.change.moved, rows))
                rows += entry.visits
        yield from rows
        if is_running and sequence == start:
            pause()


def open_run(store: Store, run_id: str) -> tuple[Header, Iterator[Entry]]:
    records = store.read(run_id)
    first = next(records)
    require_version(f"run {run_id!r}", msgspec.msgpack.decode(first, type=_AnyHeader).version, RUN_VERSION)
    return msgspec.msgpack.decode(first, type=Header), map(_unpack, records)


@contextmanager
def understanding(run_id: str) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except (msgspec.MsgspecError, LookupError, TypeError, AttributeError) as error:
        raise damaged(f"run {run_id!r}", error) from error

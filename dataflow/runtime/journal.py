"""Commit a run to a store as it goes, and take it up again from there.

A token is committed when it comes to rest having moved: before the next function of the user's, and when
it halts. A failure commits no value, so what an operator left half done is never stored.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dis import get_instructions
from functools import partial
from types import FunctionType
from typing import Any

from dataflow.errors import CodecError, StoreError
from dataflow.runtime.engines import Engine
from dataflow.runtime.observers import Observer
from dataflow.runtime.program import COMPARE, CONSTRUCT, DECIDE, OPERATE, Arc, Station
from dataflow.runtime.results import Run
from dataflow.runtime.resuming import Bookmark
from dataflow.runtime.run_state import RunState
from dataflow.runtime.states import Keeper, find_keepers
from dataflow.runtime.structure import Structure, require_same, structure_of
from dataflow.runtime.tokens import Branch, Token
from dataflow.store import Lease, open_store
from dataflow.store.addresses import error_text
from dataflow.store.codec import Encoder, Tree, Unstorable, decode, require_codec
from dataflow.store.delta import diff
from dataflow.store.forms import Codec
from dataflow.store.log import RUN_VERSION, Entry, Header, Replay, Row, Trees, pack, replay

# How the names begin of the instructions that neither call nor store.
_LOOKING = tuple("LOAD_ BINARY_ UNARY_ COMPARE_ IS_ TO_BOOL POP_ JUMP_ COPY SWAP RESUME RETURN_ NOP NOT_TAKEN".split())


class Journal(Observer):
    """The owner of one stored run, for one call. `create`, `load`, `take_up`, `finish` and `close` block."""

    def __init__(self, place: object, codec: Any) -> None:
        self._place = place
        self._codec = require_codec(codec)
        self._closing = ExitStack()
        self._lease: Lease
        self._keepers: dict[str, Keeper] = {}
        self._trees = Trees()
        self._states: dict[str, Tree] = {}
        self._encoders: dict[Branch | str, Encoder] = {}
        self._trails: dict[Branch, list[Row]] = {}
        self._plain_tests: set[str] = set()
        self._lock = threading.Lock()
        self._sound = True
        self._fault: StoreError | None = None

    def create(self, root: Token) -> None:
        """Add a new run, unless its input cannot be stored."""
        run, graph = root.run, root.run.graph
        self._keepers = find_keepers(run.program)
        header = Header(RUN_VERSION, *structure_of(graph), {node.id: node.label for node in graph.nodes.values()})
        entry = self._entry(run, [root], self._keepers)
        store = open_store(self._place, create=True)
        self._closing.callback(store.close)
        self._lease = store.create(run.id, graph.name, pack(header), pack(entry))
        self._closing.callback(self._lease.release)
        self._sound = True

    def load(self, run: RunState) -> Bookmark:
        """Own a stored run and return where it stands. Nothing is written, and no operator touched."""
        store = open_store(self._place)
        self._closing.callback(store.close)
        if store.info(run.id).status != "done":  # Anyone may read a finished run.
            self._lease = store.acquire(run.id)
            self._closing.callback(self._lease.release)
        stored = replay(store, run.id)
        self._trees, self._states = stored.trees, stored.states
        return bookmark_of(stored, run, self._codec)

    def take_up(self, run: RunState, answered: list[Token]) -> None:
        """Commit the answers, which also shuts out any earlier owner, and give operators their state back."""
        self._keepers = find_keepers(run.program)
        states = {name: decode(tree, self._codec) for name, tree in self._states.items() if name in self._keepers}
        for name, state in states.items():
            self._keepers[name].load(state)
        self._lease.append(pack(self._entry(run, answered, ())), status="running")
        self._sound = True

    def began(self, root: Token) -> None:
        # A budget halts tokens at operators, and where a run halts it is committed.
        if root.run.budget is None:
            self._plain_tests = {node for node, at in root.run.program.stations.items() if _only_compares(at)}

    def left(self, token: Token, arc: Arc, seconds: float) -> None:
        self._note(token, arc.index, seconds)

    def failed(self, token: Token, error: BaseException, seconds: float) -> None:
        self._note(token, None, seconds)

    async def settle(self, token: Token, changed: bool, engine: Engine) -> None:
        if changed or (token.branch in self._trails and not self._can_wait(token)):
            try:
                await engine.block(partial(self._commit, token, changed))
            except StoreError as error:
                token.run.store_errors.append(error)
                raise

    def finish(self, run: Run) -> None:
        """Commit how the call ended."""
        failures = [row for trail in self._trails.values() for row in trail if row[3] is None]
        error = None if run.error is None else error_text(run.error)
        entry = Entry(visits=failures, cost=run.cost, outcome=(run.status, list(run.stopped_at), error))
        # A run that has an error reports that one; without this entry it is listed as interrupted.
        with self._lock, suppress(*([StoreError] if run.error is not None or not self._sound else [])):
            self._sound = False
            self._lease.append(pack(entry), status=run.status)

    def close(self) -> None:
        with self._lock:
            self._sound = False
            self._closing.close()

    def _can_wait(self, token: Token) -> bool:
        """Return whether all that the token did since its last commit is to pass tests that can be made again."""
        tests = self._plain_tests
        return token.at.op == OPERATE and all(row[0] in tests for row in self._trails[token.branch])

    def _note(self, token: Token, edge: int | None, seconds: float) -> None:
        self._trails.setdefault(token.branch, []).append((token.at.node.id, token.loops(), token.branch, edge, seconds))

    def _commit(self, token: Token, changed: bool) -> None:
        trail = self._trails.get(token.branch, [])
        visited = {row[0] for row in trail} | ({token.at.node.id} if changed else set())
        stations = token.run.program.stations
        # A guard's answer is not worth a wait for the disk: after a power cut it is asked again.
        durable = changed or any(stations[node].op in (OPERATE, CONSTRUCT) for node in visited)
        # While branches run, the operators of the others may be half way through a call.
        keepers = [name for name, keeper in self._keepers.items() if not token.branch or keeper.nodes & visited]
        with self._lock:
            if not self._sound:
                # Whichever branch's error is reported, it must tell the cause.
                raise self._fault or StoreError(f"run {token.run.id!r} stops, as a write was cut short. Resume it.")
            entry = self._entry(token.run, [token], keepers)
            entry.visits = trail
            try:
                self._lease.append(pack(entry), durable=durable)
            except StoreError as error:
                self._fault = error
                raise
            self._sound = True
            self._trails.pop(token.branch, None)

    def _entry(self, run: RunState, tokens: list[Token], keepers: Iterable[str]) -> Entry:
        """Return the entry for what changed. Until it is committed, the journal is ahead of the store."""
        trees = [(token.branch, self._token_tree(token)) for token in tokens]
        states = {name: self._state_tree(name) for name in keepers}
        entry = Entry(cost=run.earlier_cost + run.cost)
        self._sound = False
        for branch, tree in trees:
            entry.moves.append((branch, diff(self._trees.base(branch), tree)))
            for closed in self._trees.move(branch, tree):
                self._encoders.pop(closed, None)
                self._trails.pop(closed, None)
        for name, tree in states.items():
            if name not in self._states or tree != self._states[name]:
                entry.states[name] = diff(self._states.get(name), tree)
                self._states[name] = tree
        return entry

    def _encoder(self, subject: Branch | str) -> Encoder:
        if subject not in self._encoders:
            self._encoders[subject] = Encoder(self._codec)
        return self._encoders[subject]

    def _token_tree(self, token: Token) -> Tree:
        try:
            return self._encoder(token.branch).encode(token.dump())
        except Unstorable as problem:
            trail, nodes = self._trails.get(token.branch, []), token.run.program.stations
            makers = [nodes[row[0]].node.label for row in trail if nodes[row[0]].op == OPERATE]
            problem.fault += f" It was there after {makers[-1]!r} ran." if makers else ""
            part, index = [index for index, _ in problem.trail[:2]] or (0, 0)
            raise problem.error(
                ("x", "items(x)", ("the question", "the answer")[index > 0])[part], 2
            ) from problem.__cause__

    def _state_tree(self, name: str) -> Tree:
        keeper = self._keepers[name]
        try:
            state = keeper.save()
        except Exception as error:
            raise CodecError(f"cannot store the state of {keeper.label!r}: state_dict() raised {error!r}") from error
        try:
            return self._encoder(name).encode(state)
        except Unstorable as problem:
            raise problem.error(f"{keeper.label}.state_dict()") from problem.__cause__


def bookmark_of(stored: Replay, run: RunState, codec: Codec) -> Bookmark:
    """Return where a stored run stands, with its values rebuilt."""
    structure = Structure(stored.header.nodes, stored.header.edges)
    require_same(structure, run.graph, run.id)
    dumps = {branch: decode(tree, codec) for branch, tree in stored.trees.items()}
    return Bookmark(structure, dumps, stored.info.status, stored.cost, stored.edge_counts, stored.node_seconds)


def _only_compares(station: Station) -> bool:
    """Return whether a node is a cap, or a guard that calls and stores nothing: `lambda i, x: x["n"] < 8`."""
    if station.op != DECIDE or type(station.func) is not FunctionType:
        return station.op == COMPARE
    return all(step.opname.startswith(_LOOKING) for step in get_instructions(station.func))

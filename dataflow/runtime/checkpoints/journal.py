"""Commit a run to a store as it goes, and resume it from there.

A token is committed when it comes to rest having moved: after a function of the user's, and when
it halts. A failure commits no value, so what an operator left half done is never stored.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any

from dataflow.errors import CodecError, StoreError
from dataflow.runtime.budget import Meter
from dataflow.runtime.checkpoints.entries import (
    change_of,
    header_of,
    limits_of,
    snapshot_of,
    totals_entry,
)
from dataflow.runtime.checkpoints.saving import Saver
from dataflow.runtime.checkpoints.unstorable import Postponed, explain
from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.results import Run
from dataflow.runtime.resume.operator_state import StateAccessor, carry_over, find_accessors, saved_under
from dataflow.runtime.resume.snapshots import Snapshot
from dataflow.runtime.state.program import CONSTRUCT, DECIDE, FINISH, INVOKE, OPERATE, SELECT, STATEMENT, LinkedEdge
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.serialization import called_graphs, dump
from dataflow.runtime.state.tokens import Branch, Token
from dataflow.runtime.upgrades.options import Upgrade
from dataflow.runtime.upgrades.upgrader import Upgrader
from dataflow.store import Lease, Store, open_store
from dataflow.store.log import Entry, Replay, Row, Trees, pack, replay
from dataflow.store.urls import error_text
from dataflow.store.values.codec import Encoder, Tree, Unstorable, decode, require_codec
from dataflow.store.values.delta import diff

# A flow's loop that calls nothing is committed after this many visits, so that they do not fill the memory.
_MOST_UNCOMMITTED = 10_000
# A commit waits for at most so many steps of a handler, which a budget meanwhile allows.
_MOST_WAITS = 25
# Each commit learns whether the run was cancelled. After this many seconds without one, the store is asked.
_LONGEST_SILENCE = 1.0


class _Uncommitted:
    """What a token has done since its last commit.

    Attributes:
        is_due: A function of the user's has returned, which must not be called again.
        has_worked: A step has ended. A guard's answer is not worth a wait for the disk: a power cut repeats it.
        waits: How often its commit has been postponed.
        operator: The label of the last operator.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.is_due = self.has_worked = False
        self.waits = 0
        self.operator: str | None = None


class Journal(Observer):
    """The owner of one stored run, for one call. `create`, `load`, `commit_resume`, `finish` and `close` block."""

    def __init__(self, place: object, codec: Any) -> None:
        self._place = place
        self._codec = require_codec(codec)
        self._closing = ExitStack()
        self._store: Store
        self._lease: Lease
        self._accessors: dict[str, StateAccessor] = {}
        self._trees = Trees()
        self._states: dict[str, Tree] = {}
        self._encoders: dict[str, Encoder] = {}
        self._savers: dict[Branch, Saver] = {}
        self._uncommitted: defaultdict[Branch, _Uncommitted] = defaultdict(_Uncommitted)
        self._called: set[str] = set()
        self._stored: Replay
        self._lock = threading.RLock()  # `state_dict()`, or a finalizer, may report spending during a commit.
        self._examined = 0
        self._spent_at_the_end: tuple[float, int] | None = None  # The cost and the tokens, once the run is done.
        self._sound = True
        self._fault: StoreError | None = None
        self._heard = monotonic()

    def create(self, root: Token, metadata: Mapping[str, Any] | None) -> None:
        """Add a new run, unless its input cannot be stored."""
        run, graph = root.run, root.run.graph
        self._accessors = find_accessors(run.program)
        header, entry = header_of(run.program), self._certain_entry(run, [root], self._accessors)
        entry.limits = None if run.meter.lasting_budget is None else limits_of(run.meter.lasting_budget)
        store = open_store(self._place, create=True)
        self._closing.callback(store.close)
        self._lease = store.create(run.id, graph.name, pack(header), pack(entry), metadata=metadata)
        self._closing.callback(self._lease.release)
        self._sound = True

    def load(self, run: RunState) -> Replay:
        """Own a stored run and return it. Nothing is written, and no operator touched."""
        store = open_store(self._place)
        self._closing.callback(store.close)
        if store.info(run.id).status != "done":  # Anyone may read a finished run.
            self._lease = store.acquire(run.id)
            self._closing.callback(self._lease.release)
        return self._adopt(replay(store, run.id))

    def load_earlier(self, run: RunState, length: int, upgrade: Upgrade | None) -> Snapshot:
        """Return where a run stood when it had `length` records, without owning it."""
        self._store = open_store(self._place)
        self._closing.callback(self._store.close)
        self._adopt(replay(self._store, run.id, length))
        self._accessors = find_accessors(run.program, saved_under(self._states))
        return self.snapshot(run, upgrade, runs_code=True)

    def snapshot(self, run: RunState, upgrade: Upgrade | None, *, runs_code: bool = False) -> Snapshot:
        """If it `runs_code`, resources are made, and objects found where the operators' states have put them."""
        return snapshot_of(self._stored, run, self._codec, upgrade, runs_code=runs_code)

    def load_states(self, run: RunState, upgrader: Upgrader | None) -> None:
        """Give operators their state back."""
        self._accessors = find_accessors(run.program, saved_under(self._states))
        names = carry_over(self._states, self._accessors, upgrader)
        states = {new: decode(self._states[old], self._codec) for old, new in names.items()}
        for name, state in states.items():
            self._accessors[name].load(state)

    def commit_resume(
        self, run: RunState, changed: list[Token], upgrader: Upgrader | None, migration: str | None
    ) -> None:
        """Commit the answers, edits and upgrade all at once, which also shuts out any earlier owner."""
        entry, limits = self._opening(run, changed, upgrader, migration), limits_of(run.meter.lasting_budget)
        entry.limits = None if limits == self._stored.limits else limits
        self._hear(run, self._lease.append(pack(entry), status="running"))
        self._sound = True

    def create_fork(self, root: Token, at: Sequence[str], upgrader: Upgrader | None, migration: str | None) -> None:
        """Add a stopped run that has the records that were loaded, and then these tokens."""
        run, source = root.run, self._stored.info
        entry = self._opening(run, list(root.family()), upgrader, migration)
        entry.outcome = "stopped", list(at), None
        records = [*islice(self._store.read(source.id), self._stored.length), pack(entry)]
        self._store.create(run.id, run.graph.name, *records, status="stopped", metadata=source.metadata).release()

    @property
    def length(self) -> int:
        """How many records the run has."""
        return self._lease.sequence

    def _adopt(self, stored: Replay) -> Replay:
        self._stored = stored
        self._trees, self._states, self._called = stored.trees, stored.states, set(stored.called)
        return stored

    def _opening(self, run: RunState, tokens: list[Token], upgrader: Upgrader | None, migration: str | None) -> Entry:
        change = None
        if upgrader is not None and upgrader.has_changed:
            change = change_of(run, upgrader, carry_over(self._states, self._accessors, upgrader))
            self._trees, self._states = Trees(), {new: self._states[old] for old, new in change.states.items()}
            self._called = set()  # So that its labels come after those of the graphs that it had.
        entry = self._certain_entry(run, tokens, ())
        entry.change, entry.migration = change, migration
        return entry

    def spent(self, run: RunState) -> None:
        """Commit the totals, without a wait for the disk. If that fails, so does the step's own commit."""
        with self._lock:
            if not self._sound or self._spent_at_the_end is not None:
                return
            self._sound = False
            try:
                self._hear(run, self._lease.append(pack(totals_entry(run.meter)), durable=False))
            except StoreError as error:
                self._fault = error
            else:
                self._sound = True

    def polled(self, run: RunState) -> None:
        self._listen(run)

    def returned(self, token: Token, error: BaseException | None) -> None:
        uncommitted = self._uncommitted[token.branch]
        # If no handler takes a step's exception, the run fails, and a resume must find it before that step.
        uncommitted.is_due, uncommitted.has_worked = error is None, True

    def left(self, token: Token, linked_edge: LinkedEdge, seconds: float) -> None:
        uncommitted, op = self._note(token, linked_edge.index, seconds), token.at.op
        uncommitted.is_due |= op in (DECIDE, SELECT, CONSTRUCT)
        uncommitted.has_worked |= op == CONSTRUCT
        uncommitted.operator = token.at.node.label if op in (OPERATE, INVOKE) else uncommitted.operator
        if op == STATEMENT and linked_edge.edge.repeats is not None and monotonic() - self._heard > _LONGEST_SILENCE:
            self._listen(token.run)  # A loop in a block that is one step reaches no safepoint.

    def failed(self, token: Token, error: BaseException, seconds: float) -> None:
        self._note(token, None, seconds).has_worked |= token.at.is_step

    async def safepoint(self, token: Token, changed: bool, engine: Engine) -> None:
        if changed or self._is_time(token):
            try:
                await engine.block(partial(self._commit, token, changed))
            except StoreError as error:
                token.run.store_errors.append(error)
                raise
        if monotonic() - self._heard > _LONGEST_SILENCE:
            await engine.block(partial(self._listen, token.run))

    def finish(self, run: Run, meter: Meter) -> None:
        """Commit how the call ended, unless its last step's commit has said so, and nothing was spent since."""
        if self._spent_at_the_end == meter.total()[2:]:
            return
        failures = [row for uncommitted in self._uncommitted.values() for row in uncommitted.rows if row[3] is None]
        error = None if run.error is None else error_text(run.error)
        entry = totals_entry(meter)
        entry.visits, entry.outcome = failures, (run.status, list(run.stopped_at), error)
        entry.stop_reason = run.stop_reason
        # A run that has an error reports that one; without this entry it is listed as interrupted.
        with self._lock, suppress(*([StoreError] if run.error is not None or not self._sound else [])):
            self._sound = False
            self._lease.append(pack(entry), status=run.status)

    def close(self) -> None:
        with self._lock:
            self._sound = False
            self._closing.close()

    def _listen(self, run: RunState) -> None:
        self._heard = monotonic()
        with suppress(StoreError):  # The next commit reports it.
            self._hear(run, self._lease.is_cancelled())

    def _hear(self, run: RunState, is_cancelled: bool) -> None:
        self._heard = monotonic()
        run.meter.is_cancelled |= is_cancelled

    def _is_time(self, token: Token) -> bool:
        """Return whether a token is to be committed now. Caps, and statements that call nothing, can be done again."""
        uncommitted = self._uncommitted.get(token.branch)
        if uncommitted is None:
            return False
        is_before_a_call = token.at.op != STATEMENT or token.at.is_step
        is_long = len(uncommitted.rows) > _MOST_UNCOMMITTED
        return uncommitted.is_due or token.is_halting or is_long or (uncommitted.has_worked and is_before_a_call)

    def _note(self, token: Token, edge: int | None, seconds: float) -> _Uncommitted:
        uncommitted = self._uncommitted[token.branch]
        uncommitted.rows.append((token.at.id, token.loops(), token.branch, edge, seconds))
        return uncommitted

    def _commit(self, token: Token, changed: bool) -> None:
        uncommitted = self._uncommitted[token.branch]
        if len(token.run.stateful) > self._examined:
            self._add_accessors(token.run)
        accessors: Iterable[str] = self._accessors
        if token.branch:  # While branches run, the operators of the others may be half way through a call.
            visited = {row[0] for row in uncommitted.rows} | ({token.at.id} if changed else set())
            visited.update(site.at.id for site in token.sites()[:-1])
            accessors = [name for name, accessor in self._accessors.items() if accessor.nodes & visited]
        with self._lock:
            if not self._sound:
                # Whichever branch's error is reported, it must tell the cause.
                raise self._fault or StoreError(f"run {token.run.id!r} stops, as a write was cut short. Resume it.")
            is_needed = bool(token.asked or token.fork)  # An answer, or a branch, must have a checkpoint to go on from.
            can_wait = not is_needed and not token.is_halting and uncommitted.waits < _MOST_WAITS
            try:
                entry = self._entry(token.run, [token], accessors, can_wait=can_wait)
            except Postponed as wait:
                if is_needed:
                    raise wait.error from wait.error.__cause__
                uncommitted.is_due, uncommitted.waits, token.is_unsaved = False, uncommitted.waits + 1, can_wait
                return
            entry.visits, token.is_unsaved = uncommitted.rows, False
            # A run's last step and its end are one commit, which is a third of a short run's.
            is_last = token.is_halting and token.at.op == FINISH and token.site is None and not token.branch
            entry.outcome, status = (("done", [], None), "done") if is_last else (None, None)
            try:
                durable = changed or uncommitted.has_worked
                self._hear(token.run, self._lease.append(pack(entry), status=status, durable=durable))
                self._spent_at_the_end = token.run.meter.total()[2:] if is_last else None
            except StoreError as error:
                self._fault = error
                raise
            self._sound = True
            self._uncommitted.pop(token.branch, None)

    def _add_accessors(self, run: RunState) -> None:
        """Keep the states of the objects that flows have picked at run time."""
        with self._lock:
            used, is_saved = run.stateful.copy(), saved_under(self._accessors)
            found = find_accessors(
                run.program, lambda path, one: id(one) in used or bool(is_saved and is_saved(path, one))
            )
            self._accessors, self._examined = found | self._accessors, len(used)

    def _certain_entry(self, run: RunState, tokens: list[Token], accessors: Iterable[str]) -> Entry:
        try:
            return self._entry(run, tokens, accessors)
        except Postponed as wait:
            raise wait.error from wait.error.__cause__

    def _entry(self, run: RunState, tokens: list[Token], accessors: Iterable[str], *, can_wait: bool = False) -> Entry:
        """Return the entry for what changed. Until it is committed, the journal is ahead of the store."""
        trees = [(token.branch, self._token_tree(token, can_wait)) for token in tokens]
        states = {name: self._state_tree(name) for name in accessors}
        entry = totals_entry(run.meter)
        self._sound = False
        for token in tokens:
            called = called_graphs(token.sites(token.floor)) if token.site is not token.floor else {}
            entry.called.update({digest: header_of(called[digest]) for digest in called.keys() - self._called})
            self._called.update(called)
        for branch, tree in trees:
            entry.moves.append((branch, diff(self._trees.base(branch), tree)))
            for closed in self._trees.move(branch, tree):
                self._savers.pop(closed, None)
                self._uncommitted.pop(closed, None)
        for name, tree in states.items():
            if name not in self._states or tree != self._states[name]:
                entry.states[name] = diff(self._states.get(name), tree)
                self._states[name] = tree
        return entry

    def _token_tree(self, token: Token, can_wait: bool) -> Tree:
        if token.branch not in self._savers:
            self._savers[token.branch] = Saver(self._codec)
        dumped = dump(token)
        try:
            return self._savers[token.branch].encode(token, dumped, can_wait=can_wait)
        except Unstorable as problem:
            if (error := explain(problem, token, dumped[0])) is not None:
                raise error from problem.__cause__
            maker = self._uncommitted[token.branch].operator
            problem.fault += f" It was there after {maker!r} ran." if maker else ""
            part, index = [index for index, _ in problem.path[:2]] or (0, 0)
            raise problem.error(
                ("x", "items(x)", ("the question", "the answer")[index > 0])[part], 2
            ) from problem.__cause__

    def _state_tree(self, name: str) -> Tree:
        accessor = self._accessors[name]
        try:
            state = accessor.save()
        except Exception as error:
            raise CodecError(f"cannot store the state of {accessor.label!r}: state_dict() raised {error!r}") from error
        try:
            return self._encoders.setdefault(name, Encoder(self._codec)).encode(state)
        except Unstorable as problem:
            raise problem.error(f"{accessor.label}.state_dict()") from problem.__cause__

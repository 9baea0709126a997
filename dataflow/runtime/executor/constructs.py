"""What a token does at the nodes of steps, forks, asks and stall tests. Each handler returns the edge to leave by."""

from __future__ import annotations

import reprlib
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sized
from itertools import islice
from time import monotonic, perf_counter
from typing import Any

from dataflow.errors import PipelineTypeError, PipelineValueError, RunError
from dataflow.graph.actions import RECOVER, STALLED, Attempt, Conclude, Detect, Merge, Question, Split
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.signals import Halt, WrappedError
from dataflow.runtime.stalls.detection import History, Watcher, digest_of_key
from dataflow.runtime.state.program import LinkedEdge, describe
from dataflow.runtime.state.tokens import Frame, OpenFork, Token

Traverse = Callable[[Execution, Token], Coroutine[Any, Any, None]]


async def perform(execution: Execution, token: Token, traverse: Traverse) -> LinkedEdge:
    """Do what the token's node says. `traverse` moves the branches of a fork."""
    action = token.at.action
    match action:
        case Attempt():
            return await _attempt(execution, token, action)
        case Conclude():
            return await _conclude(execution, token, action)
        case Split() if token.home is token.at:
            return await _branch_off(execution, token, action)
        case Split():
            return await _split(execution, token, action, traverse)
        case Merge():
            raise Halt("done")  # Only branches arrive here: the token that forked merges in `_split`.
        case Question():
            return await _question(execution, token, action)
        case Detect():
            return await _detect(execution, token, action)
    await execution.admit(token)
    raise action.error(action.message)


async def retry(execution: Execution, token: Token, error: Exception) -> bool:
    """Send a token back to the innermost step that will try again after `error`; return whether one will."""
    if isinstance(error, RunError):
        return False  # The run was started in the wrong way, which no attempt can mend.
    urgent = token.most_urgent()
    depth = len(token.frames)
    if urgent is not None and urgent.deadline <= monotonic():
        # The steps inside one that has timed out have no time left to try again in.
        depth = token.frames.index(urgent) + 1 if urgent in token.frames else 0
    for index in reversed(range(depth)):
        frame = token.frames[index]
        policy: Attempt = frame.opener.action
        if frame.failures < policy.retries and isinstance(error, policy.retry_on):
            frame.failures += 1
            del token.frames[index + 1 :]
            token.at, token.value, token.counters = frame.opener, frame.given, dict(frame.counters)
            token.fork, token.asked, token.histories = None, [], frame.histories
            for observer in execution.observers:
                observer.retried(token, error)
            await execution.safepoint(token, changed=True)
            return True
    return False


async def _attempt(execution: Execution, token: Token, policy: Attempt) -> LinkedEdge:
    at = token.at
    if token.frames and token.frames[-1].opener is at:
        frame = token.frames[-1]
        if policy.backoff and frame.failures:
            frame.deadline = float("inf")
            await execution.sleep(token, policy.backoff * 2.0 ** min(frame.failures - 1, 64))
        frame.start_clock()
        return at.next
    given = token.value
    if policy.input is not None:
        given = await execution.apply(token, policy.input, given)
    token.frames.append(Frame(at, token.value, given, dict(token.counters), token.histories))
    token.value = given
    return at.next


async def _conclude(execution: Execution, token: Token, action: Conclude) -> LinkedEdge:
    if action.output is not None:
        await execution.admit(token)
        # The body is done, so its policy must not retry or time `output`; but a resumed run needs the frame.
        frame = token.frames[-1]
        frame.failures, frame.deadline = frame.opener.action.retries, float("inf")
        token.value = await execution.invoke(token, action.output, frame.kept, token.value)
    token.frames.pop()
    return token.at.next


async def _split(execution: Execution, token: Token, split: Split, traverse: Traverse) -> LinkedEdge:
    fork = token.at
    if token.fork is None:
        await execution.admit(token)
        token.fork = OpenFork(None if split.items is None else await _items(execution, token, split))
        fork.seconds += perf_counter() - token.since
        await execution.safepoint(token, changed=True)
    opened = token.fork
    count = len(fork.edges if opened.items is None else opened.items)
    waiting = deque(i for i in range(count) if i not in opened.branches or opened.branches[i].at is not fork.join)
    failures: list[int] = []

    async def work(index: int) -> None:
        while True:
            branch = opened.branches.get(index) or token.spawn(
                index, token.value if opened.items is None else opened.items[index]
            )
            await traverse(execution, branch)
            if branch.error is not None:
                failures.append(index)
            if failures or execution.stopping:
                return
            try:
                index = waiting.popleft()
            except IndexError:
                return

    first = [waiting.popleft() for _ in range(min(len(waiting), split.max_workers or execution.engine.width))]
    await execution.engine.gather(work, first, is_sized=bool(split.max_workers))
    token.since = perf_counter()

    if failures:
        error = opened.branches[min(failures)].error
        assert error is not None
        raise WrappedError(error)
    unfinished = {branch.status for branch in opened.branches.values() if branch.at is not fork.join}
    if unfinished or waiting:
        raise Halt("stopped" if waiting or "stopped" in unfinished else "paused")
    return await _merge(execution, token, [opened.branches[index] for index in range(count)])


async def _items(execution: Execution, token: Token, split: Split) -> list[Any]:
    place = describe(token.at.node)
    given = await execution.invoke(token, split.items, token.value)
    if not isinstance(given, Iterable):
        raise PipelineTypeError(f"{place}: items(x) gave {reprlib.repr(given)}. It must give a list or other iterable.")
    # One more than the limit is enough to refuse, also where there is no end to them.
    items: list[Any] = await execution.invoke(
        token, list, islice(given, None if split.max_items is None else split.max_items + 1)
    )
    if split.max_items is not None and len(items) > split.max_items:
        count = len(given) if isinstance(given, Sized) else f"more than {split.max_items}"
        raise PipelineValueError(
            f"{place}: items(x) gave {count} items, and max_items is {split.max_items}. Give fewer, or raise max_items."
        )
    return items


async def _branch_off(execution: Execution, token: Token, split: Split) -> LinkedEdge:
    if split.copy is not None:
        token.value = await execution.apply(token, split.copy, token.value)
    return token.at.edges[0 if split.items is not None else token.branch[-1]]


async def _merge(execution: Execution, token: Token, branches: list[Token]) -> LinkedEdge:
    token.at = join = token.at.join
    results = [branch.value for branch in branches]
    merge = join.action.func
    token.value = results if merge is None else await execution.apply(token, merge, token.value, results)
    for branch in branches:
        token.ended.update(branch.ended)
    token.fork = None
    return join.next


async def _question(execution: Execution, token: Token, ask: Question) -> LinkedEdge:
    if not execution.can_pause:
        raise RunError(
            f"{describe(token.at.node)} has a question, and `p(x)` cannot pause. "
            "Use `run = dataflow.run(p, x)`, then `dataflow.resume(p, run, answer=...)`."
        )
    if not token.asked:
        token.asked = [await execution.apply(token, ask.question, token.value)]
        await execution.safepoint(token, changed=True)
    if len(token.asked) == 1:
        for observer in execution.observers:
            observer.paused(token, token.asked[0])
        raise Halt("paused")
    answer = token.asked[1]
    token.value = answer if ask.apply is None else await execution.apply(token, ask.apply, token.value, answer)
    token.asked = []
    return token.at.next


async def _detect(execution: Execution, token: Token, detect: Detect) -> LinkedEdge:
    at = token.at
    if token.counters[detect.counter] == detect.start:
        return at.next
    key = token.value if detect.func is None else await execution.apply(token, detect.func, token.value)
    is_exempt = key is None and detect.func is not None
    watcher = Watcher(token.depth, detect.counter)
    history = token.histories.get(watcher, History()).after(None if is_exempt else digest_of_key(key))
    period = history.period(detect.repeats)
    token.histories = {**token.histories, watcher: history if period is None else History(since=0)}
    if period is None:
        return at.next
    return at.cases[RECOVER if RECOVER in at.cases and not history.is_relapse(detect.repeats, period) else STALLED]

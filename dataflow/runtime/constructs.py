"""What a token does at the nodes of steps, forks and asks. Each handler returns the arc to leave by."""

from __future__ import annotations

import reprlib
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Sized
from itertools import islice
from time import monotonic, perf_counter
from typing import Any

from dataflow.errors import PipelineTypeError, PipelineValueError, RunError
from dataflow.graph.actions import Attempt, Conclude, Merge, Question, Split
from dataflow.runtime.program import Arc, describe
from dataflow.runtime.signals import Carried, Halt
from dataflow.runtime.tokens import Fan, Frame, Token

Traverse = Callable[[Token], Coroutine[Any, Any, None]]


async def perform(token: Token, traverse: Traverse) -> Arc:
    """Do what the token's node says. `traverse` moves the branches of a fork."""
    action = token.at.action
    match action:
        case Attempt():
            return await _attempt(token, action)
        case Conclude():
            return await _conclude(token, action)
        case Split() if token.home is token.at:
            return await _branch_off(token, action)
        case Split():
            return await _split(token, action, traverse)
        case Merge():
            raise Halt("done")  # Only branches arrive here: the token that forked merges in `_split`.
        case Question():
            return await _question(token, action)
    await token.run.admit(token)
    raise action.error(action.message)


async def retry(token: Token, error: Exception) -> bool:
    """Send a token back to the innermost step that will try again after `error`; return whether one will."""
    if any(error is ours for ours in token.run.store_errors):
        return False  # The operator did its work, and must not do it again.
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
            token.fan, token.asked = None, []
            for observer in token.run.observers:
                observer.retried(token, error)
            await token.run.settle(token, changed=True)
            return True
    return False


async def _attempt(token: Token, policy: Attempt) -> Arc:
    run, at = token.run, token.at
    if token.frames and token.frames[-1].opener is at:
        frame = token.frames[-1]
        if policy.backoff and frame.failures:
            frame.deadline = float("inf")
            await run.sleep(token, policy.backoff * 2.0 ** min(frame.failures - 1, 64))
        frame.wind()
        return at.next
    given = token.value
    if policy.input is not None:
        given = await run.apply(token, policy.input, given)
    token.frames.append(Frame(at, token.value, given, dict(token.counters)))
    token.value = given
    return at.next


async def _conclude(token: Token, action: Conclude) -> Arc:
    if action.output is not None:
        await token.run.admit(token)
        # The body is done, so its policy must not retry or time `output`; but a resumed run needs the frame.
        frame = token.frames[-1]
        frame.failures, frame.deadline = frame.opener.action.retries, float("inf")
        token.value = await token.run.invoke(token, action.output, frame.kept, token.value)
    token.frames.pop()
    return token.at.next


async def _split(token: Token, split: Split, traverse: Traverse) -> Arc:
    run, fork = token.run, token.at
    if token.fan is None:
        await run.admit(token)
        token.fan = Fan(None if split.items is None else await _items(token, split))
        fork.seconds += perf_counter() - token.since
        await run.settle(token, changed=True)
    fan = token.fan
    count = len(fork.arcs if fan.items is None else fan.items)
    waiting = deque(i for i in range(count) if i not in fan.branches or fan.branches[i].at is not fork.join)
    failures: list[int] = []

    async def work(index: int) -> None:
        while True:
            branch = fan.branches.get(index) or token.spawn(
                index, token.value if fan.items is None else fan.items[index]
            )
            await traverse(branch)
            if branch.error is not None:
                failures.append(index)
            if failures or run.stopping:
                return
            try:
                index = waiting.popleft()
            except IndexError:
                return

    first = [waiting.popleft() for _ in range(min(len(waiting), split.max_workers or run.engine.width))]
    await run.engine.gather(work, first)
    token.since = perf_counter()

    if failures:
        error = fan.branches[min(failures)].error
        assert error is not None
        raise Carried(error)
    unfinished = {branch.status for branch in fan.branches.values() if branch.at is not fork.join}
    if unfinished or waiting:
        raise Halt("stopped" if waiting or "stopped" in unfinished else "paused")
    return await _merge(token, [fan.branches[index] for index in range(count)])


async def _items(token: Token, split: Split) -> list[Any]:
    run, place = token.run, describe(token.at.node)
    given = await run.invoke(token, split.items, token.value)
    if not isinstance(given, Iterable):
        raise PipelineTypeError(f"{place}: items(x) gave {reprlib.repr(given)}. It must give a list or other iterable.")
    # One more than the limit is enough to refuse, also where there is no end to them.
    items: list[Any] = await run.invoke(
        token, list, islice(given, None if split.max_items is None else split.max_items + 1)
    )
    if split.max_items is not None and len(items) > split.max_items:
        count = len(given) if isinstance(given, Sized) else f"more than {split.max_items}"
        raise PipelineValueError(
            f"{place}: items(x) gave {count} items, and max_items is {split.max_items}. Give fewer, or raise max_items."
        )
    return items


async def _branch_off(token: Token, split: Split) -> Arc:
    if split.copy is not None:
        token.value = await token.run.apply(token, split.copy, token.value)
    return token.at.arcs[0 if split.items is not None else token.branch[-1]]


async def _merge(token: Token, branches: list[Token]) -> Arc:
    token.at = join = token.at.join
    results = [branch.value for branch in branches]
    merge = join.action.func
    token.value = results if merge is None else await token.run.apply(token, merge, token.value, results)
    for branch in branches:
        token.ended.update(branch.ended)
    token.fan = None
    return join.next


async def _question(token: Token, ask: Question) -> Arc:
    run = token.run
    if not run.can_pause:
        raise RunError(
            f"{describe(token.at.node)} has a question, and `p(x)` cannot pause. "
            "Use `run = dataflow.run(p, x)`, then `dataflow.resume(p, run, answer=...)`."
        )
    if not token.asked:
        token.asked = [await run.apply(token, ask.question, token.value)]
        await run.settle(token, changed=True)
    if len(token.asked) == 1:
        for observer in run.observers:
            observer.paused(token, token.asked[0])
        raise Halt("paused")
    answer = token.asked[1]
    token.value = answer if ask.apply is None else await run.apply(token, ask.apply, token.value, answer)
    token.asked = []
    return token.at.next

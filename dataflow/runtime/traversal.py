"""The one traversal, for sync, async, streamed and stored runs.

It is a coroutine. An event loop drives it in an async run; in a sync run nothing that it awaits ever
suspends, so one `send` runs it to the end. Unless the run is `watched` (by a budget, an observer or an
event loop, or because it has steps, forks or asks), it calls operators and guards directly.
"""

from __future__ import annotations

import reprlib
from time import perf_counter
from types import CoroutineType
from typing import Any

from dataflow.errors import RouteError
from dataflow.runtime import constructs
from dataflow.runtime.current import CURRENT
from dataflow.runtime.engines import refuse_coroutine
from dataflow.runtime.execution import Execution
from dataflow.runtime.program import Arc, Station, describe
from dataflow.runtime.signals import Carried, Halt
from dataflow.runtime.tokens import Token


async def traverse(execution: Execution, token: Token) -> None:
    """Move a token as far as it goes. Its `status` and `error` then say why it went no further."""
    outer = CURRENT.set((execution, token))
    token.error = None
    try:
        while True:
            token.since = perf_counter()
            reason = await _advance(execution, token)
            if isinstance(reason, Halt):
                await execution.settle(token)
                token.status = reason.status
                return
            error = reason.error if isinstance(reason, Carried) else reason
            execution.failed(token, error)
            if not isinstance(error, Exception) or not await constructs.retry(execution, token, error):
                break
    except BaseException as fault:
        error = fault
    finally:
        CURRENT.reset(outer)
    token.status, token.error = "failed", error
    if not isinstance(error, Exception):
        execution.engine.stop(error)


async def _advance(execution: Execution, token: Token) -> BaseException:
    """Follow edges until something is raised, and return that."""
    at, x, counters = token.at, token.value, token.counters
    watched, metered = execution.watched, execution.metered
    kind_of, coroutine, clock = type, CoroutineType, perf_counter
    then = clock()
    try:
        while True:
            # Only `p(x)` has shortcuts: the same moves as below, less the tests of what else is to be done.
            while (onward := at.onward) is not None:
                func = at.func
                if at.counter is None:
                    x = func(x)
                    if kind_of(x) is coroutine:
                        refuse_coroutine(at.node, x)
                    if at.steps is not None:
                        counters[at.steps] += 1
                elif (answer := func(counters[at.counter], x)) is not True and _side(at, answer) is at.other:
                    token.cross(at.other.edge)
                    token.at = at = at.other.target
                    continue
                token.at = at = onward
            op = at.op
            # The codes of `program`, as literals: a global costs a tenth of a step.
            if op == 0:  # OPERATE
                func = at.func
                x = await execution.visit(token, x) if watched else func(x)
                if kind_of(x) is coroutine:
                    refuse_coroutine(at.node, x)
                arc = at.next
            elif op == 1:  # DECIDE
                func, counter = at.func, at.counter
                if counter is None:
                    answer = await execution.visit(token, x) if watched else func(x)
                elif watched:
                    answer = await execution.visit(token, counters[counter], x)
                else:
                    answer = func(counters[counter], x)
                arc = at.next if answer is True else at.other if answer is False else _side(at, answer)
            elif op == 2:  # COMPARE
                arc = at.next if counters[at.counter] < at.action.limit else at.other
            elif op == 3:  # SELECT
                arc = _case(at, await execution.visit(token, x) if watched else at.func(x))
            elif op == 4:  # BEGIN
                arc = at.next
            elif op == 5:  # FINISH
                raise Halt("done")
            else:
                token.value = x
                arc = await constructs.perform(execution, token, traverse)
                at, x = token.at, token.value

            if metered:
                if watched:
                    token.value = x
                    execution.left(token, arc)
                else:
                    now = clock()
                    at.seconds += now - then
                    then = now
                    arc.taken += 1
            if arc.changes:
                if arc.steps is None:
                    token.cross(arc.edge)
                else:
                    counters[arc.steps] += 1
            token.at = at = arc.target
    except BaseException as reason:
        token.value = x
        if not watched:
            token.since = then
        return reason


def _side(guard: Station, answer: Any) -> Arc:
    if type(answer) is CoroutineType:
        refuse_coroutine(guard.node, answer)
    return guard.next if answer else guard.other


def _case(switch: Station, key: Any) -> Arc:
    if type(key) is CoroutineType:
        refuse_coroutine(switch.node, key)
    arc = switch.cases.get(key) or getattr(switch, "next", None)
    if arc is None:
        raise RouteError(
            f"{describe(switch.node)} gave the key {reprlib.repr(key)}, which has no target. The route knows "
            f"{', '.join(map(repr, switch.cases))}. Add the key to it, or give it a default=."
        )
    return arc

"""The one traversal, for sync, async, streamed and stored runs.

It is a coroutine. An event loop drives it in an async run; in a sync run nothing that it awaits ever
suspends, so one `send` runs it to the end. Unless the run is `watched` (by a budget, an observer or an
event loop, or because it has more than operators and guards), it calls those directly.
"""

from __future__ import annotations

import reprlib
from time import perf_counter
from types import CoroutineType
from typing import Any

from dataflow.errors import RouteError
from dataflow.runtime.engines.sync_engine import Engine, drive, refuse_coroutine
from dataflow.runtime.executor import calls, constructs, recovery, statements
from dataflow.runtime.executor.context import CURRENT
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.arguments import Args
from dataflow.runtime.signals import Halt, Interrupt, WrappedError
from dataflow.runtime.state.program import BEGIN, FINISH, INVOKE, STATEMENT, LinkedEdge, LinkedNode, describe
from dataflow.runtime.state.tokens import CallSite, Token


class _NeedsThread(Exception):
    """An async run has come to a sync flow."""


async def traverse(execution: Execution, token: Token) -> None:
    """Move a token as far as it goes. Its `status` and `error` then say why it went no further."""
    token.error = None
    try:
        reason = await _travel(execution, token, token.floor)
        if isinstance(reason, Halt):
            await execution.halt(token)
            token.status = reason.status
            return
    except BaseException as fault:
        reason = fault
    recovery.rewind(token, reason)
    if isinstance(reason, Interrupt):
        token.status = "stopped"
        return
    token.status, token.error = "failed", reason
    if not isinstance(reason, Exception):
        execution.engine.stop(reason)


async def _travel(execution: Execution, token: Token, floor: CallSite | None) -> BaseException:
    """Return why a token has halted, or the error that nothing above the caller `floor` has dealt with."""
    outer = CURRENT.set((execution, token))
    try:
        while True:
            token.since = perf_counter()
            reason = await _advance(execution, token, floor)
            if type(reason) is _NeedsThread:
                site = token.site
                reason = await _in_a_thread(execution, token)
                if isinstance(reason, Halt) and reason.status == "done" and site is not floor:
                    continue
            elif not isinstance(reason, Halt):
                reason = reason.error if isinstance(reason, WrappedError) else reason
                execution.failed(token, reason)
            if isinstance(reason, Halt):
                return reason
            if (error := await recovery.recover(execution, token, reason, floor)) is not None:
                return error
    finally:
        CURRENT.reset(outer)


async def _in_a_thread(execution: Execution, token: Token) -> BaseException:
    """Run a sync flow to its end in one thread and one context, which its locks and connections count on."""

    def work(engine: Engine) -> BaseException:
        return drive(_travel(execution.on(engine), token, token.site))

    return await execution.engine.run_sync(work)


async def _advance(execution: Execution, token: Token, floor: CallSite | None) -> BaseException:
    """Follow edges until something is raised, and return that."""
    at, x, counters = token.at, token.value, token.counters
    watched, metered, interrupted = execution.watched, execution.metered, token.run.interrupted
    kind_of, coroutine, clock = type, CoroutineType, perf_counter
    then = clock()
    try:
        while True:
            op = at.op
            # The codes of `program`, as literals: a global costs a tenth of a step.
            if op == 0:  # OPERATE
                if watched:
                    x = token.value = await execution.visit(token, x)
                    execution.returned(token, None)
                else:
                    func = at.func
                    x = func(x)
                    if kind_of(x) is coroutine:
                        refuse_coroutine(at.node, x)
                linked_edge = at.next
            elif op == 1:  # DECIDE
                func, counter = at.func, at.counter
                if counter is None:
                    answer = await execution.visit(token, x) if watched else func(x)
                elif watched:
                    answer = await execution.visit(token, counters[counter], x)
                else:
                    answer = func(counters[counter], x)
                linked_edge = at.next if answer is True else at.other if answer is False else _side(at, answer)
            elif op == 2:  # COMPARE
                linked_edge = at.next if counters[at.counter] < at.action.limit else at.other
            elif op == 3:  # SELECT
                linked_edge = _case(at, await execution.visit(token, x) if watched else at.func(x))
            else:
                token.value = x
                try:
                    onward = await _perform(execution, token, floor)
                finally:
                    at, x, counters = token.at, token.value, token.counters
                if onward is None:
                    continue
                linked_edge = onward

            if metered:
                if watched:
                    token.value = x
                    execution.left(token, linked_edge)
                elif interrupted:
                    x = token.value
                    raise Interrupt
                else:
                    token.value = x
                    now = clock()
                    at.seconds += now - then
                    then = now
                    linked_edge.taken += 1
            if linked_edge.changes:
                if linked_edge.steps is None:
                    token.cross(linked_edge.edge)
                else:
                    counters[linked_edge.steps] += 1
            token.at = at = linked_edge.target
    except BaseException as reason:
        token.value = x
        if not watched:
            token.since = then
        return reason


async def _perform(execution: Execution, token: Token, floor: CallSite | None) -> LinkedEdge | None:
    """Do what a node that is no operator or guard says. With no edge to leave by, the token has been moved already."""
    at = token.at
    if at.op == STATEMENT:
        if execution.engine.blocks_others and not _is_on_the_loop(token):
            raise _NeedsThread
        return await statements.perform(execution, token)
    if at.op == BEGIN:
        if type(token.value) is Activation and at.next.target.op == FINISH:
            token.value = None  # A flow with nothing in it.
        return at.next
    if at.op == INVOKE:
        calls.enter(execution, token, at.func, token.value if type(token.value) is Args else Args(token.value))
        return None
    if at.op != FINISH:
        return await constructs.perform(execution, token, traverse)
    if token.site is floor:
        raise Halt("done")
    result = token.value
    token.pop()
    if token.at.op == INVOKE:
        token.value = result
        return token.at.next
    token.value.temporaries[token.value.point], token.value.callee = result, None
    return None


def _is_on_the_loop(token: Token) -> bool:
    """Return whether the token is in an async flow, or in a sync one that such a flow has called itself."""
    value, site = token.value, token.site
    while not value.routine.is_async and site is not None and type(site.value) is Activation:
        value, site = site.value, site.caller
    return bool(value.routine.is_async)


def _side(guard: LinkedNode, answer: Any) -> LinkedEdge:
    if type(answer) is CoroutineType:
        refuse_coroutine(guard.node, answer)
    return guard.next if answer else guard.other


def _case(switch: LinkedNode, key: Any) -> LinkedEdge:
    if type(key) is CoroutineType:
        refuse_coroutine(switch.node, key)
    linked_edge = switch.cases.get(key) or getattr(switch, "next", None)
    if linked_edge is None:
        raise RouteError(
            f"{describe(switch.node)} gave the key {reprlib.repr(key)}, which has no target. The route knows "
            f"{', '.join(map(repr, switch.cases))}. Add the key to it, or give it a default=."
        )
    return linked_edge

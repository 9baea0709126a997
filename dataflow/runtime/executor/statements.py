"""What a token does at a statement of a flow."""

from __future__ import annotations

from inspect import CO_COROUTINE
from typing import Any

from dataflow.graph.statements import Statement
from dataflow.runtime.engines.sync_engine import drive
from dataflow.runtime.executor import calls
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.flows.activation import Activation, Suspension
from dataflow.runtime.flows.ask import CannotPause, ask
from dataflow.runtime.flows.blocks import Block, Pending
from dataflow.runtime.signals import Halt, Interrupt, WrappedError, reraise, set_context
from dataflow.runtime.state.program import FINISH, LinkedEdge
from dataflow.runtime.state.tokens import Savepoint, Token


async def perform(execution: Execution, token: Token) -> LinkedEdge | None:
    """Run the token's statement, and return the edge to leave by; or none, if the statement is to be visited again."""
    activation: Activation = token.value
    if activation.blocks and activation.hold is not None:
        return await _clean_up(execution, token)
    if activation.callee is ask:
        _answer(execution, token)
        return None
    if token.at.is_step:
        await execution.admit(token)
        return await _take_step(execution, token)
    await execution.admit_statement(token)
    outcome = _run(activation, token.at.action)
    if not activation.blocks or not activation.blocks[-1].holds:
        if isinstance(outcome, BaseException):
            execution.savepoint(token, outcome)
        return _onward(token, outcome)
    # Only now is a `for` seen to be over something that cannot be stored, which makes the whole loop a step.
    cursor = activation.blocks.pop()
    await execution.admit(token)
    return await _take_step(execution, token, cursor)


def catch(token: Token, error: BaseException) -> LinkedEdge | None:
    """Return the edge that takes an exception to the flow's own handlers, if it has any here."""
    linked_edge, activation = token.at.raises, token.value
    if linked_edge is None or type(activation) is not Activation:
        return None
    if isinstance(error, Interrupt) and activation.can_pause:
        # A stop is no exception to the flow. But a step that will be repeated must first close what it has opened.
        hold = activation.hold
        if hold is None or linked_edge.target.action.depth - 1 <= hold:
            return None
    is_fatal = isinstance(error, Interrupt | CannotPause) or token.has_timed_out(error)
    activation.leaving = Pending("raise", error, is_fatal=is_fatal)
    activation.arrive(linked_edge.target.action)
    return linked_edge


def raised_by_callee(token: Token, error: BaseException, *, is_chained: bool = False) -> BaseException:
    """Return the error of the call that the token's statement waits for, with that call in its traceback.

    That of a flow `is_chained` already to what its caller is handling.
    """
    activation: Activation = token.value
    context, activation.temporaries[0] = error.__context__, error
    outcome = activation.call(token.at.action.code, -activation.point)
    if token.at.action.code.co_flags & CO_COROUTINE:
        drive(outcome)
    is_chained = is_chained or context is not None or activation.handled is error
    set_context(error, context if is_chained else activation.handled)
    return error


def leaving_flow(activation: Activation, error: BaseException) -> BaseException:
    """Return what the caller of a flow gets for an exception that leaves it."""
    if not activation.routine.is_async or not isinstance(error, StopIteration):
        return error
    converted = RuntimeError("coroutine raised StopIteration")
    converted.__cause__ = converted.__context__ = error
    return converted


def _answer(execution: Execution, token: Token) -> None:
    if len(token.asked) == 1:
        for observer in execution.observers:
            observer.paused(token, token.asked[0])
        raise Halt("paused")
    token.value.temporaries[token.value.point], token.value.callee = token.asked[1], None
    token.asked = []


async def _take_step(execution: Execution, token: Token, cursor: Block | None = None) -> LinkedEdge | None:
    activation: Activation = token.value
    savepoint = execution.savepoint(token)
    try:
        ended: LinkedEdge | Suspension = await execution.step(token, _step, (execution, token, savepoint, cursor))
    except BaseException as reason:
        savepoint.error = reason.error if isinstance(reason, WrappedError) else reason
        for undo in savepoint.undo if savepoint.is_over else ():  # The engine has thrown the step's result away.
            undo()
        raise
    token.run.stateful.update(activation.stateful)
    savepoint.error = activation.handled if isinstance(ended, LinkedEdge) and ended.is_raising else None
    token.savepoint = None if savepoint.error is None else savepoint
    execution.returned(token, savepoint.error)
    if isinstance(ended, LinkedEdge):
        return ended
    activation.point, activation.callee = ended.point, ended.func
    activation.suspensions += 1
    ended.__traceback__ = None
    if ended.func is ask:
        token.asked = list(ended.given.args)
        await execution.safepoint(token, changed=True)
        return None
    try:
        calls.enter(execution, token, ended.func, ended.given)
    except Exception as error:
        token.savepoint, savepoint.error = savepoint, error
        raise WrappedError(raised_by_callee(token, error.with_traceback(None))) from None
    return None


async def _step(
    execution: Execution, token: Token, savepoint: Savepoint, cursor: Block | None
) -> LinkedEdge | Suspension:
    """Run a statement, and on through any block that it opens and that cannot be stored."""
    activation: Activation = token.value
    outcome: Any = None
    if cursor is None:
        outcome = await _run_awaiting(activation, token.at.action)
    else:
        activation.blocks.append(cursor)
    ended: LinkedEdge | Suspension = outcome
    if type(outcome) is not Suspension:
        ended = await _hold(execution, token, activation, _onward(token, outcome))
    savepoint.is_over = True
    return ended


async def _clean_up(execution: Execution, token: Token) -> LinkedEdge:
    """Run the handlers of an interruption that came from outside the flow's own statements."""
    activation: Activation = token.value
    linked_edge = _onward(token, await _run_awaiting(activation, token.at.action))
    linked_edge = await _hold(execution, token, activation, linked_edge)
    if execution.engine.stopping:
        raise Interrupt
    return linked_edge


async def _hold(execution: Execution, token: Token, activation: Activation, linked_edge: LinkedEdge) -> LinkedEdge:
    """Follow edges until no open block holds. Nothing here waits but the user's own code, as in plain Python."""
    while activation.blocks and activation.hold is not None:
        execution.move(token, linked_edge)
        outcome: Any
        is_ending = any(type(block) is Pending and block.holds for block in activation.blocks)
        if linked_edge.edge.repeats is not None and not is_ending and execution.is_out_of_time_or_money(token):
            outcome = Interrupt()
        else:
            outcome = await _run_awaiting(activation, token.at.action)
        linked_edge = _onward(token, outcome)
    return linked_edge


def _onward(token: Token, outcome: Any) -> LinkedEdge:
    """Return the edge for a statement's outcome, with the activation ready for its target."""
    at, activation = token.at, token.value
    if isinstance(outcome, BaseException):
        caught = catch(token, outcome)
        if caught is not None:
            return caught
        if isinstance(outcome, Exception):
            raise WrappedError(outcome)
        reraise(outcome)
    linked_edge = at.other if outcome is False else at.cases[outcome] if at.cases else at.next
    if linked_edge.target.op == FINISH:
        token.value = None if activation.leaving is None else activation.leaving.value
        activation.close(0)
    else:
        activation.arrive(linked_edge.target.action)
    return linked_edge


def _run(activation: Activation, statement: Statement) -> Any:
    handled = activation.handled if activation.blocks else activation.inherited
    if handled is None:
        return activation.call(statement.code)
    trace, context = handled.__traceback__, handled.__context__
    try:
        raise handled
    except BaseException:
        set_context(handled.with_traceback(trace), context)
        return activation.call(statement.code)


async def _run_awaiting(activation: Activation, statement: Statement) -> Any:
    if not statement.code.co_flags & CO_COROUTINE:
        return _run(activation, statement)
    handled = activation.handled
    if handled is None:
        return await activation.call(statement.code)
    trace, context = handled.__traceback__, handled.__context__
    try:
        raise handled
    except BaseException:
        set_context(handled.with_traceback(trace), context)
        return await activation.call(statement.code)

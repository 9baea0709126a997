"""Where a token goes after an error: to a `Step` that tries again, to a flow's handler, or out to its callers."""

from __future__ import annotations

from dataflow.runtime.executor import constructs, statements
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.signals import Interrupt
from dataflow.runtime.state.program import STATEMENT
from dataflow.runtime.state.tokens import CallSite, Token


async def recover(
    execution: Execution, token: Token, error: BaseException, floor: CallSite | None
) -> BaseException | None:
    """Move the token to where it goes on, and return nothing; or return the error that reaches the caller `floor`."""
    # After a store's error the step has done its work, and must not do it again.
    if (isinstance(error, Interrupt) and execution.can_pause) or any(error is ours for ours in token.run.store_errors):
        return error
    savepoint = execution.savepoint(token, error)
    while True:
        if token.at.op == STATEMENT and (linked_edge := statements.catch(token, error)) is not None:
            execution.move(token, linked_edge)
            return None
        if isinstance(error, Exception) and await constructs.retry(execution, token, error):
            token.savepoint = None
            return None
        if type(token.value) is Activation:
            error = savepoint.error = statements.leaving_flow(token.value, error)
        if token.site is floor:
            return error
        is_of_a_flow = type(token.value) is Activation
        token.pop()
        if token.at.op == STATEMENT:
            savepoint.undo.append(token.value.save())
            error = statements.raised_by_callee(token, error, is_chained=is_of_a_flow)


def rewind(token: Token, error: BaseException) -> None:
    """Put a token that goes no further back before the step that failed, which is where a store has it."""
    savepoint, token.savepoint = token.savepoint, None
    if savepoint is not None and (savepoint.error is error or isinstance(error, Interrupt)):
        for undo in reversed(savepoint.undo):
            undo()

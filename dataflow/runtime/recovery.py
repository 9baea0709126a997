"""Where a token goes after an error: to a `Step` that tries again, to a flow's handler, or out to its callers."""

from __future__ import annotations

from dataflow.runtime import constructs
from dataflow.runtime.execution import Execution
from dataflow.runtime.flows import statements
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.program import STATEMENT
from dataflow.runtime.signals import Interrupt
from dataflow.runtime.tokens import Site, Token


async def recover(execution: Execution, token: Token, error: BaseException, floor: Site | None) -> BaseException | None:
    """Move the token to where it goes on, and return nothing; or return the error that reaches the caller `floor`."""
    # After a store's error the step has done its work, and must not do it again.
    if (isinstance(error, Interrupt) and execution.can_pause) or any(error is ours for ours in token.run.store_errors):
        return error
    mark = execution.mark(token, error)
    while True:
        if token.at.op == STATEMENT and (arc := statements.catch(token, error)) is not None:
            execution.move(token, arc)
            return None
        if isinstance(error, Exception) and await constructs.retry(execution, token, error):
            token.mark = None
            return None
        if type(token.value) is Activation:
            error = mark.error = statements.leaving_flow(token.value, error)
        if token.site is floor:
            return error
        token.pop()
        if token.at.op == STATEMENT:
            mark.undo.append(token.value.save())
            error = statements.raised_by_callee(token, error)


def rewind(token: Token, error: BaseException) -> None:
    """Put a token that goes no further back before the step that failed, which is where a store has it."""
    mark, token.mark = token.mark, None
    if mark is not None and (mark.error is error or isinstance(error, Interrupt)):
        for undo in reversed(mark.undo):
            undo()

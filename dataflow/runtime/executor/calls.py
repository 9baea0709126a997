"""Take a token into the graph of a flow or a pipeline that its node calls, and back out.

The callers stay on the token, as a stack of sites. So they are stored as one value with the callee's, and an object
that they share comes back as one.
"""

from __future__ import annotations

import sys
from typing import Any

from dataflow.graph.callees import Compiled, callee_of
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.flows.activation import Activation, activate
from dataflow.runtime.flows.arguments import Args
from dataflow.runtime.state.tokens import Token


def enter(execution: Execution, token: Token, func: Any, given: Args) -> None:
    """Move a token to the start of what it calls. If the call is wrong, raise and leave it where it is."""
    callee = callee_of(func)
    assert callee is not None
    if token.depth >= sys.getrecursionlimit():
        raise RecursionError("maximum recursion depth exceeded")
    value: Any
    if isinstance(callee.target, Compiled):
        value = activate(callee, given.args, given.kwargs)
        value.can_pause = execution.can_pause
        value.inherited = token.value.handled if type(token.value) is Activation else None
    else:
        value = _input(*(callee.args + given.args), **(callee.kwargs | given.kwargs))
    program = token.run.link(callee, token.at)
    if not execution.engine.is_async:
        program.refuse_async()
    token.push(program, value)


def _input(x: Any = None) -> Any:
    return x


_input.__qualname__ = "a pipeline's __call__"

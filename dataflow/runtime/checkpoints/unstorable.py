"""Say which of a flow's locals cannot be stored, and whether the commit can wait for it to go."""

from __future__ import annotations

import reprlib
from typing import Any

from dataflow.errors import CodecError
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.descriptions import RAISED
from dataflow.runtime.state.tokens import Token
from dataflow.store.values.codec import Unstorable


class Postponed(Exception):
    """The token holds an exception, or part of a statement, that cannot be stored. It soon will not."""

    def __init__(self, error: CodecError) -> None:
        self.error = error


def is_in_an_exception(problem: Unstorable) -> bool:
    return isinstance(problem.culprit, BaseException) or any(step == f"[{RAISED!r}]" for _, step in problem.path)


def explain(problem: Unstorable, token: Token, values: list[Any]) -> CodecError | None:
    """Return the error for a fault in the locals of a flow, if that is where it is; or raise `Postponed`."""
    steps = [index for index, _ in problem.path]
    if len(steps) < 3 or steps[0] != 0 or type(activation := values[steps[1]]) is not Activation:
        return None
    site = next(site for site in token.sites() if site.value is activation)
    position, flow = site.at.node.position, activation.routine.name
    assert position is not None
    culprit = problem.culprit
    if steps[2] == 2:
        name = list(activation.cells)[steps[3] // 2]
        lines = activation.routine.bound_at.get(name, (position.line,))
        line = max((line for line in lines if line < position.line), default=lines[0])
        inside = "".join(step for _, step in problem.path[4:24])
        if inside == "" and culprit is not None and "codec={" in problem.fault and "encrypted" not in problem.fault:
            codec = problem.fault[problem.fault.index("codec={") :]
            problem.fault = (
                f"{reprlib.repr(culprit)} is a {type(culprit).__qualname__}, which has no stored form. If it is "
                f"a client, write `{name} = dataflow.resource(factory, ...)`, and a resume makes it again. If it is "
                f"used once, as a stream or a task is, use it in the statement that makes it. Or give {codec}"
            )
        else:
            problem.fault += " What is made by `dataflow.resource(factory, ...)` is made again on resume instead."
        subject = (
            f"the local `{name}{inside}` of `{flow}` ({position.path}:{line}), which is live at line {position.line}"
        )
    elif steps[2] == 4:
        subject = f"what the statement around {position} loops over, matches, handles or returns, in `{flow}`"
    else:
        subject = f"what the statement at {position} has evaluated so far, in `{flow}`"
    error = CodecError(f"cannot store {subject}: {problem.fault}")
    error.__cause__ = problem.__cause__
    if is_in_an_exception(problem) or steps[2] == 5:
        raise Postponed(error)
    return error

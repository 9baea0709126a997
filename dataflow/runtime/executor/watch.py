"""`watch`: stall detection for the loops of a flow."""

from __future__ import annotations

import dis
import reprlib
import sys
import threading
from functools import lru_cache
from types import CodeType, FrameType

from dataflow.errors import RunError, StalledError
from dataflow.runtime.executor.context import CURRENT
from dataflow.runtime.stalls.detection import History, Watcher, digest_of_key, require_repeats
from dataflow.runtime.state.program import STATEMENT
from dataflow.runtime.state.tokens import Token

_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
# The threads of one step share its token.
_LOCK = threading.Lock()


def watch(value: object, *, repeats: int = 3) -> None:
    """Raise `StalledError` when a value, or a short cycle of values, has come here `repeats` times in a row.

    Each call in the code has its own history, for each entry of the loop around it. That starts afresh after the
    error, so a flow may catch it and go on. `None` is exempt.
    """
    caller = sys._getframe(1)
    place = f"watch() in `{caller.f_code.co_name}` ({caller.f_code.co_filename}:{caller.f_lineno})"
    repeats = require_repeats(repeats, place)
    current = CURRENT.get(None)
    if current is None or current[1].at.op != STATEMENT:
        raise RunError(
            f"{place} was called outside a flow. Decorate the function that loops with @dataflow.flow; "
            "in a pipeline, give the loop stall=dataflow.Stall()."
        )
    token = current[1]
    watcher, digest = _watcher(token, caller), None if value is None else digest_of_key(value)
    with _LOCK:
        history = token.histories.get(watcher, History()).after(digest)
        period = history.period(repeats)
        token.histories = {**token.histories, watcher: history if period is None else History()}
    if period is not None:
        shown = reprlib.repr(value)
        seen = shown if period == 1 else f"a cycle of {period} values, ending in {shown},"
        raise StalledError(f"the loop has stalled: {place} was given {seen} {repeats} times in a row")


def _watcher(token: Token, caller: FrameType) -> Watcher:
    """A history belongs to the innermost open loop, which may be a calling flow's; with none, to the flow's call."""
    sites = token.sites(token.floor)
    looping = next((site for site in reversed(sites) if site.at.node.loop is not None), sites[-1])
    # Each node once, so that a recursion does not make histories without end.
    nodes = dict.fromkeys(site.at.node.id for site in sites if site.depth >= looping.depth)
    call = f"{caller.f_code.co_qualname}#{_rank(caller.f_code, caller.f_lasti)}"
    return Watcher(looping.depth, looping.at.node.loop, ">".join([*nodes, call]))


@lru_cache(maxsize=1024)
def _rank(code: CodeType, offset: int) -> int:
    """Number a call among those of its code. Unlike a line or an offset, that outlasts most edits."""
    return sum(one.opname in _CALLS and one.offset <= offset for one in dis.get_instructions(code))

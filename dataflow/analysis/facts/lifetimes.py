"""When other code may run between the start of a function and its end: a consumer, a task or a thread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import is_a_decorator


class Span(NamedTuple):
    """A stretch of a function in which the root may be under way. With no end, it was handed to a task or a thread."""

    first: Instruction
    last: Instruction | None
    is_threaded: bool = False

    def has(self, write: Instruction) -> bool:
        first, last, _ = self
        if last is None:
            return write.order > first.order or (write is not first and self._repeats_with(write, first))
        if write is last:
            return last.op is Op.CALL  # It may call something else between two items, as `max` does its key.
        return write.order > first.order and (write.order < last.order or self._repeats_with(write, last))

    def _repeats_with(self, write: Instruction, other: Instruction) -> bool:
        """Whether two instructions share a loop which does not start the root afresh."""
        loop = write.block.loop
        while loop is not None and (other.block not in loop or (self.last is not None and self.first.block in loop)):
            loop = loop.parent
        return loop is not None


class _Caller(NamedTuple):
    code: Code
    suspends: bool  # The root may be suspended while this function is.
    is_outlived: bool = False  # The root may go on after it returns.
    is_threaded: bool = False


class Lifetime:
    """`is_kept` says that the root's generator is stored, so that any code may run between two of its steps."""

    def __init__(self, points_to: PointsTo, root: Code) -> None:
        self._points_to = points_to
        self.spans: dict[Code, list[Span]] = {}
        self.is_kept = False
        queue = [_Caller(root, root.is_deferred)]
        for rank, caller in enumerate(queue):
            is_consumed = caller.suspends and caller.code.body.is_generator
            if caller.code.made_by is not None and rank <= (limits.CALLERS if is_consumed else limits.STARTERS):
                queue += [above for above in dict.fromkeys(self._visit(caller)) if above not in queue]

    def _visit(self, caller: _Caller) -> Iterator[_Caller]:
        """Note the spans around the uses of a function, and yield the functions that have those."""
        code, suspends = caller.code, caller.suspends
        flow = self._points_to.callers(code)
        is_untracked = not flow.is_complete and not code.is_async
        self.is_kept |= suspends and (flow.is_kept or is_untracked or _is_an_iterator(code))
        spawns = [site for site in (*flow.escapes, *flow.handed) if not is_a_decorator(site)]
        calls = [site for site in (*flow.calls, *flow.runs) if suspends or not self._is_guessed(site)]
        uses = [(site, True, caller.is_threaded or not code.is_deferred) for site in spawns]
        uses += [(site, caller.is_outlived, caller.is_threaded) for site in calls]
        for site, is_outlived, is_threaded in uses:
            if is_outlived:
                self.spans.setdefault(site.code, []).append(Span(site, None, is_threaded))
            elif suspends and site in flow.runs:
                firsts = (first for first in flow.wrappers if first.code is site.code)
                self.spans.setdefault(site.code, []).extend(Span(first, site) for first in firsts)
            yield _Caller(site.code, suspends and site.code.is_deferred, is_outlived, is_threaded)

    def _is_guessed(self, site: Instruction) -> bool:
        return site.op is Op.CALL and self._points_to.calls.targets(site).guessed


def _is_an_iterator(code: Code) -> bool:
    """Whether Python itself starts a generator, so that its consumers cannot be found by name."""
    return code.body.is_generator and code.name.startswith("__")

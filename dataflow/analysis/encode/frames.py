"""Calls that have been opened, and points in them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dataflow.analysis.ir import Block, Code, Instruction, Loop


class Frame:
    """One call of a function. A `static` one ran before the root did, as a module's body does: only the constants
    and functions that it made are still as it left them.

    `known` describes the function if it is a pipeline's, and has the values of its free variables.
    """

    def __init__(
        self,
        code: Code,
        caller: Site | None = None,
        closure: Frame | None = None,
        known: Any = None,
        *,
        static: bool = False,
    ) -> None:
        self.code, self.caller, self.closure, self.known = code, caller, closure, known
        self.static: bool = static or (caller is not None and caller.frame.static)
        self.depth: int = caller.frame.depth + 1 if caller else 0
        self.may_reject = False  # Its arguments may not fit its parameters.
        self.arguments: dict[Instruction, Callable[[], Any]] = {}

    def __repr__(self) -> str:
        return f"<Frame {self.code.qualname}>"

    def owner(self, code: Code) -> Frame | None:
        """Return the call of an enclosing function whose variables this one sees."""
        frame: Frame | None = self
        while frame is not None and frame.code is not code:
            frame = frame.closure
        return frame


class Site(NamedTuple):
    """The point before one instruction of a block, in one call. An `index` of -1 is before a loop's header is run."""

    frame: Frame
    block: Block
    index: int  # type: ignore[assignment]

    @property
    def instruction(self) -> Instruction:
        return self.block.instructions[max(0, self.index)]

    def chain(self) -> Iterator[Site]:
        """Yield this point, and that of each call that it is within."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.frame.caller

    def within(self, frame: Frame) -> Site | None:
        site: Site | None = self
        while site is not None and site.frame is not frame:
            site = site.frame.caller
        return site

    def is_in(self, frame: Frame, loop: Loop | None) -> bool:
        """Whether it is within a pass of a loop, or with no loop within a call."""
        site = self.within(frame)
        return site is not None and (loop is None or site.block in loop)

    @property
    def time(self) -> list[tuple[int, int]]:
        """What orders the points of one pass."""
        return [(site.block.number, site.index) for site in self.chain()][::-1]


def site_of(frame: Frame, instruction: Instruction) -> Site:
    return Site(frame, instruction.block, instruction.index)


def end_of(frame: Frame, block: Block) -> Site:
    return Site(frame, block, len(block.instructions) - 1)

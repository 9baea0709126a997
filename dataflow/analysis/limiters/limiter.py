from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from dataflow.analysis.ir import Block, Instruction

# `length` is that of a list which grows. `budget` is a number that only its name shows to be counted.
Kind = Literal["count", "length", "clock", "budget", "work", "source"]


@dataclass(eq=False)
class Limiter:
    """A test that ends a loop once it has gone round often enough.

    With `steps`, it holds only a pass that runs one of them. It holds no pass that runs one of its `resets`.
    """

    kind: Kind
    test: Instruction
    counter: str = ""
    steps: frozenset[Block] | None = None
    resets: frozenset[Block] = frozenset()
    limit: list[Instruction] = field(default_factory=list)  # All that its limit is computed from.
    start: list[Instruction] = field(default_factory=list)  # What a count that runs down is first given.
    switches: list[tuple[Block, int]] = field(default_factory=list)  # Tests of settings, with the side that keeps it.

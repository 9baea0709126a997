"""What a setting may be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

from dataflow.analysis.ir import Instruction

Kind = Literal[
    "unknown",
    "again",  # The value that is being followed, met on the way to itself. data: its instruction and frame.
    "absent",  # The argument or the item is left out.
    "given",  # Whatever a caller or the environment gives. data: whether it comes by `**kwargs`.
    "number",  # Some finite number.
    "const",  # data: the value.
    "name",  # One of a library's globals. data: its dotted name.
    "object",  # What a library's callable gives. data: the callable's dotted name.
    "own",  # One of the project's own functions, classes or objects.
    "display",  # data: "list", "set", "tuple" or "dict".
    "keywords",  # The `**kwargs` that the call `at` gives. data: that parameter.
    "operation",  # data: "or", "and" or "add", on operands that are no numbers.
]
# The calls that were entered to reach an instruction, which say what its function's parameters are.
Frame = tuple[Instruction, ...]


class Source(IntEnum):
    WRITTEN = 0  # One of the ways that the code may go.
    ASSIGNED = 1  # What other code makes it, at a time that is not known.
    DEFAULT = 2  # What it is when a caller says nothing.
    PASSED = 3  # What some seen caller, or a later assignment, makes it.


@dataclass(frozen=True)
class Value:
    """`at` makes it, and `written` is the expression by which it is given as a setting."""

    kind: Kind
    data: Any = None
    at: Instruction | None = None
    frame: Frame = ()
    source: Source = Source.WRITTEN
    written: Instruction | None = None
    is_set: bool = False  # It has been tested, and is not `None`.

    @property
    def is_none(self) -> bool:
        return self.kind == "const" and self.data is None

    @property
    def is_a_number(self) -> bool:
        return self.kind == "number" or (self.kind == "const" and type(self.data) in (int, float))


Values = list[Value]
UNKNOWN, ABSENT = Value("unknown"), Value("absent")


def written_as(values: Values, expression: Instruction) -> Values:
    return [one if one.written else replace(one, written=expression) for one in values]


def coming_from(values: Values, source: Source) -> Values:
    """A caller or an assignment is sure to give a value only if it has no other to give."""
    if source is not Source.DEFAULT and len(values) > 1:
        return values
    return [one if one.source >= Source.DEFAULT else replace(one, source=max(one.source, source)) for one in values]


def distinct(values: Values) -> Values:
    return list(dict.fromkeys(values))

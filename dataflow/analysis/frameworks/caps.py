"""What ends a library's loop, and how several such things combine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

from dataflow.analysis.frameworks.values import Source
from dataflow.analysis.ir import Instruction

T = TypeVar("T")
Kind = Literal["unlisted", "count", "budget", "clock", "unknown", "person", "none"]
# From the best to the worst.
_ORDER: tuple[Kind, ...] = ("unlisted", "count", "budget", "clock", "unknown", "person", "none")


class Passes(NamedTuple):
    """The value of an expression, if there is one, plus a number."""

    expression: Instruction | None
    number: int
    counts_zero: bool = True  # Whether 0 is a number like any other, and does not mean no cap or the default.


@dataclass(frozen=True)
class Cap:
    """A count allows the most of any `passes`. `remarks` are on what looks like a cap, or switches one off."""

    kind: Kind
    reason: str = ""
    passes: tuple[Passes, ...] = ()
    conditions: tuple[str, ...] = ()
    assumes: tuple[str, ...] = ()
    remarks: tuple[tuple[Instruction, str], ...] = ()
    source: Source = Source.WRITTEN  # Of a lack of one.
    switch: Instruction | None = None  # The constant that switches a count off.

    @property
    def holds(self) -> bool:
        return self.kind in ("count", "budget", "clock")

    @property
    def number(self) -> int | None:
        is_known = bool(self.passes) and all(one.expression is None for one in self.passes)
        return max(one.number for one in self.passes) if is_known else None


NO_CAP = Cap("none")


def first_met(caps: Sequence[Cap]) -> Cap:
    """Return the cap of a loop that ends when any of several is met."""
    if not caps:
        return NO_CAP

    def rank(cap: Cap) -> tuple[bool, int, float]:
        is_sure = cap.kind == "unlisted" or (cap.holds and not cap.conditions)
        return not is_sure, _ORDER.index(cap.kind), float("inf") if cap.number is None else cap.number

    best = min(caps, key=rank)
    return _lacking(caps) if best.kind == "none" else best


def all_met(caps: Sequence[Cap]) -> Cap:
    """Return the cap of a loop that ends only when each of several is met, or of the worst of several runs."""
    listed = [cap for cap in caps if cap.kind != "unlisted"] or list(caps)
    worst = max(listed, key=lambda cap: _ORDER.index(cap.kind), default=NO_CAP)
    if worst.kind == "none":
        return _lacking([cap for cap in caps if cap.kind == "none"])
    if not worst.holds:
        return worst
    if worst.kind == "count":
        worst = max(listed, key=lambda cap: float("inf") if cap.number is None else cap.number)
    return replace(
        worst,
        passes=_joined(cap.passes for cap in listed) if all(cap.passes for cap in listed) else (),
        conditions=_joined(cap.conditions for cap in listed),
        assumes=_joined(cap.assumes for cap in listed),
    )


def one_of(caps: Sequence[Cap], condition: str) -> Cap:
    """Return the cap of a loop whose settings may give any of several. Under `condition`, they do give one."""
    lacking = [cap for cap in caps if cap.kind == "none"]
    others = [cap for cap in caps if cap.kind != "none"]
    if not others or any(cap.source >= Source.DEFAULT for cap in lacking):
        return _lacking(lacking)
    if any(cap.source is Source.ASSIGNED for cap in lacking):
        return Cap("unknown", "other code may take its cap away")
    found = all_met(others)
    return replace(found, conditions=_joined([found.conditions, [condition]])) if lacking and found.holds else found


def _lacking(caps: Sequence[Cap]) -> Cap:
    return Cap(
        "none",
        next((cap.reason for cap in sorted(caps, key=lambda cap: -cap.source) if cap.reason), ""),
        remarks=tuple(dict.fromkeys(remark for cap in caps for remark in cap.remarks)),
        source=max((cap.source for cap in caps), default=Source.WRITTEN),
        switch=next((cap.switch for cap in caps if cap.switch), None),
    )


def _joined(parts: Iterable[Iterable[T]]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(one for part in parts for one in part))

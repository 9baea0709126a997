"""Bounds as values, simplified as they are built, and their one printer.

A loop's bound counts as 0 where it is negative. The arithmetic here is Python's, so pass such a bound through
`at_least(0, ...)` before adding it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from dataflow.analysis.logic.naming import Linear, Symbol
from dataflow.analysis.logic.terms import Rational


@dataclass(frozen=True)
class Quotient:
    """A division that rounds down."""

    dividend: Bound
    divisor: int


@dataclass(frozen=True)
class Max:
    options: tuple[Bound, ...]


@dataclass(frozen=True)
class Sum:
    parts: tuple[Bound, ...]


Bound = int | Linear | Quotient | Max | Sum


def named(source: str) -> Bound:
    """Return the bound that some Python source stands for."""
    return Linear(((Symbol(source), 1),))


def quotient(dividend: Bound, divisor: int) -> Bound:
    if isinstance(dividend, int):
        return dividend // divisor
    return dividend if divisor == 1 else Quotient(dividend, divisor)


def maximum(first: Bound, *others: Bound) -> Bound:
    flat = [part for one in (first, *others) for part in (one.options if isinstance(one, Max) else (one,))]
    symbolic = list(dict.fromkeys(part for part in flat if not isinstance(part, int)))
    constant = max((part for part in flat if isinstance(part, int)), default=None)
    options: list[Bound] = [*symbolic]
    if constant is not None and all(least(part) < constant for part in symbolic):
        options.insert(0, constant)
    return options[0] if len(options) == 1 else Max(tuple(options))


def at_least(floor: int, bound: Bound) -> Bound:
    return maximum(floor, bound)


def plus(*bounds: Bound) -> Bound:
    weights: dict[Symbol, Rational] = {}
    offset: Rational = 0
    parts: list[Bound] = []
    for part in (part for one in bounds for part in (one.parts if isinstance(one, Sum) else (one,))):
        if isinstance(part, int):
            offset += part
        elif isinstance(part, Linear):
            offset += part.offset
            for symbol, weight in part.parts:
                weights[symbol] = weights.get(symbol, 0) + weight
        else:
            parts.append(part)
    kept = tuple((symbol, weight) for symbol, weight in weights.items() if weight)
    if kept or offset.denominator != 1:
        parts.append(Linear(kept, offset))
    elif offset or not parts:
        parts.append(int(offset))
    return parts[0] if len(parts) == 1 else Sum(tuple(parts))


def least(bound: Bound) -> float:
    """Return a value that a bound is never below, going by its form alone."""
    match bound:
        case int():
            return bound
        case Linear():
            lengths = all(
                weight > 0 and getattr(symbol.term, "aspect", None) == "len" for symbol, weight in bound.parts
            )
            return math.floor(bound.offset) if lengths else -math.inf
        case Quotient():
            dividend = least(bound.dividend)
            return dividend if dividend == -math.inf else dividend // bound.divisor
        case Max():
            return max(map(least, bound.options))
        case Sum():
            return sum(map(least, bound.parts))


def show(bound: Bound) -> str:
    """Return a bound as a Python expression."""
    match bound:
        case int() | Linear():
            return str(bound)
        case Quotient():
            return f"{_operand(bound.dividend)} // {bound.divisor}"
        case Max():
            return f"max({', '.join(map(show, bound.options))})"
        case Sum():
            first, *rest = map(show, bound.parts)
            # A leading minus stays apart from a division, which would round the other way without it.
            signs = (isinstance(part, int | Linear) for part in bound.parts[1:])
            return first + "".join(
                f" - {text[1:]}" if is_linear and text.startswith("-") else f" + {text}"
                for text, is_linear in zip(rest, signs, strict=True)
            )


def reported(bound: Bound | None) -> int | str | None:
    """Return a bound as a report has it."""
    return bound if bound is None or isinstance(bound, int) else show(bound)


def _operand(bound: Bound) -> str:
    if isinstance(bound, Linear) and bound.symbol:
        return bound.symbol.operand
    return show(bound) if isinstance(bound, int | Max) else f"({show(bound)})"

"""Write a number as Python, over the names that a relation gives to its parts."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from dataflow.analysis.logic.terms import Rational, Term, linear


@dataclass(frozen=True)
class Symbol:
    """Python source for a number, and the term that it stands for if there is one."""

    name: str
    term: Term | None = field(default=None, compare=False)

    @property
    def operand(self) -> str:
        """The name, in brackets if an operator beside it would split it."""
        try:
            is_whole = isinstance(ast.parse(f"{self.name}.real", mode="eval").body, ast.Attribute)
        except SyntaxError:
            is_whole = False
        return self.name if is_whole else f"({self.name})"


@dataclass(frozen=True)
class Linear:
    """A sum of symbols, each with its coefficient, and a constant."""

    parts: tuple[tuple[Symbol, Rational], ...]
    offset: Rational = 0

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if there is nothing else to it."""
        return self.parts[0][0] if not self.offset and [weight for _, weight in self.parts] == [1] else None

    def __str__(self) -> str:
        if self.symbol:
            return self.symbol.name
        pieces = [
            (weight < 0, symbol.operand if weight in (1, -1) else f"{_size(weight)} * {symbol.operand}")
            for symbol, weight in self.parts
        ]
        pieces += [(self.offset < 0, _size(self.offset))] if self.offset or not self.parts else []
        pieces.sort(key=lambda piece: piece[0])
        text = "".join(f" {'-' if negative else '+'} {piece}" for negative, piece in pieces)
        return text[3:] if text.startswith(" + ") else f"-{text[3:]}"


def spell(term: Term, names: Mapping[Term, str]) -> Linear | None:
    """Return a number over named parts, or None if a part of it has no name."""
    if term.op != "const" and (name := names.get(term)):
        return Linear(((Symbol(name, term), 1),))
    offset, parts = linear(term)
    # A variable that holds the sum, give or take a constant, reads better than the parts.
    for known in names if term.op == "sum" else ():
        if known.op == "sum" and linear(known)[1] == parts:
            return Linear(((Symbol(names[known], known), 1),), offset - linear(known)[0])
    named = tuple((Symbol(name, part), weight) for part, weight in parts if (name := names.get(part)))
    return Linear(named, offset) if len(named) == len(parts) else None


def _size(value: Rational) -> str:
    return (str(value) if value.denominator == 1 else repr(float(value))).lstrip("-")

"""Lower the patterns of `match` to tests and loads."""

from __future__ import annotations

import ast

from dataflow.analysis.ir import ITEM, Block, Instruction, Op, Variable
from dataflow.analysis.lower.expressions import Expressions


class Patterns:
    """What a case captures waits in `captures` until the whole of its pattern has matched."""

    def __init__(self, expressions: Expressions) -> None:
        self.e, self.b = expressions, expressions.b
        self.captures: dict[str, Variable] = {}

    def match(self, pattern: ast.pattern, subject: Instruction, failed: Block) -> None:
        b, outer = self.b, self.b.node
        b.node = pattern
        match pattern:
            case ast.MatchValue(value):
                b.require(self.e.truth(b.prim("eq", subject, self.e.value(value))), failed)
            case ast.MatchSingleton(value):
                b.require(b.prim("is", subject, b.const(value)), failed)
            case ast.MatchAs(inner, name):
                if inner is not None:
                    self.match(inner, subject, failed)
                self._capture(name, subject)
            case ast.MatchStar(name):
                self._capture(name, subject)
            case ast.MatchOr(options):
                matched = b.new_block()
                for option in options[:-1]:
                    self.match(option, subject, other := b.new_block())
                    b.jump(matched)
                    b.start(other)
                self.match(options[-1], subject, failed)
                b.start(matched)
            case ast.MatchSequence(parts):
                self._sequence(parts, subject, failed)
            case ast.MatchMapping():
                self._mapping(pattern, subject, failed)
            case ast.MatchClass():
                self._instance(pattern, subject, failed)
            case _:
                b.require(self.e.truth(b.emit(Op.HAVOC, (subject,), type(pattern).__name__)), failed)
        b.node = outer

    def _capture(self, name: str | None, value: Instruction) -> None:
        if name is not None:
            self.b.store(self.captures.setdefault(name, self.b.temporary(name)), value)

    def _sequence(self, parts: list[ast.pattern], subject: Instruction, failed: Block) -> None:
        b = self.b
        star = next((i for i, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
        is_open = star is not None
        b.require(b.prim("is sequence", subject, b.const(len(parts) - is_open), b.const(is_open)), failed)
        items = b.prim("unpack", subject, b.const(len(parts)), b.const(star))
        for index, part in enumerate(parts):
            self.match(part, b.emit(Op.LOAD, (items, b.const(index)), ITEM), failed)

    def _mapping(self, pattern: ast.MatchMapping, subject: Instruction, failed: Block) -> None:
        b = self.b
        b.require(b.prim("is mapping", subject), failed)
        keys = [self.e.value(key) for key in pattern.keys]
        for key in keys:
            b.require(b.prim("in", key, subject), failed)
        for key, part in zip(keys, pattern.patterns, strict=True):
            self.match(part, b.emit(Op.LOAD, (subject, key), ITEM), failed)
        if pattern.rest is not None:
            self._capture(pattern.rest, b.prim("rest", subject, *keys))

    def _instance(self, pattern: ast.MatchClass, subject: Instruction, failed: Block) -> None:
        b, cls = self.b, self.e.value(pattern.cls)
        b.require(b.prim("is instance", subject, cls), failed)
        values = []
        for index in range(len(pattern.patterns)):
            values.append(b.prim("positional", subject, cls, b.const(index)))
            b.require(b.prim("not", b.prim("done", values[-1])), failed)
        for name in pattern.kwd_attrs:
            b.require(b.prim("has attribute", subject, b.const(name)), failed)
            values.append(b.emit(Op.LOAD, (subject,), name))
        for value, part in zip(values, (*pattern.patterns, *pattern.kwd_patterns), strict=True):
            self.match(part, value, failed)

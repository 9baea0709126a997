"""Write terms as Python, over the names that the loop's author would use."""

from __future__ import annotations

from dataflow.analysis.logic.terms import Rational, Term, linear
from dataflow.analysis.proof.system import System
from dataflow.analysis.symbolic.loops import describe_field
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, kinds
from dataflow.analysis.symbolic.values import LEN, Head, Obj, Value, Var, same


class Namer:
    """With `changing`, a name may be one that the loop changes, and then means its value on entry."""

    def __init__(self, system: System, *, changing: bool = False) -> None:
        self.system, self.run, self.changing = system, system.run, changing
        self.values: dict[Value, str] = {}
        self._terms: dict[Term, str] = {}
        for slot, value in self.run.entry.vars.items():
            own = slot[0] is self.run.frame and (changing or slot not in self.run.slots)
            if own and isinstance(name := slot[1], str) and name.isidentifier():
                self._learn(value, name)
        for (obj, field), found in list(self.run.fields.items()):
            owner = "" if field[0] == "var" else self.object(obj.head.entry if changing and obj.head else obj)
            if (name := describe_field(owner or "", field)) and (changing or not self._changes(found)):
                self._learn(found.entry if isinstance(found, Head) else found, name)

    def _changes(self, found: Value | Head) -> bool:
        if not isinstance(found, Head):
            return False
        now = amount(found.value)
        return self.system.theory.rewrite(now) is now

    def _learn(self, value: Value, name: str) -> None:
        self.values.setdefault(value, name)
        types = kinds(value)
        if types is None or types & NUMERIC:
            self._terms.setdefault(self.system.theory.rewrite(amount(value)), name)

    def object(self, obj: Value) -> str | None:
        if obj in self.values or not isinstance(obj, Obj):
            return self.values.get(obj)
        if obj.parent is not None and obj.head is None:
            holds = same(self.run.m.heap.read(obj.parent, obj.field, self.run.entry.heap), obj)
            if holds and (self.changing or not self._changes(self.run.fields.get((obj.parent, obj.field), obj))):
                return describe_field(self.object(obj.parent) or "", obj.field) or None
        return obj.label or None if obj.home[0] == "object" or self.changing else None

    def term(self, term: Term) -> str | None:
        """Return a number as an expression, or None if a part of it has no name."""
        if term in self._terms and term.op != "const":
            return self._terms[term]
        if isinstance(term, Var):
            return self._variable(term)
        if term.op not in ("sum", "const"):
            return None
        offset, parts = linear(term)
        # A variable that holds the sum, give or take a constant, reads better than the parts.
        for known, name in self._terms.items():
            if known.op == "sum" and list(linear(known)[1]) == list(parts):
                return _join([(name, 1)], offset - linear(known)[0])
        named = [(self.term(part), weight) for part, weight in parts]
        return None if any(name is None for name, _ in named) else _join([(str(n), w) for n, w in named], offset)

    def _variable(self, var: Var) -> str | None:
        if var.subject is None or var.subject[1] == "type" or (name := self.object(var.subject[0])) is None:
            return None
        obj = var.subject[0]
        if var.subject[1] == "value":
            return (
                name
                if name.replace(".", "_").isidentifier() or (name.endswith(("]", ")")) and " " not in name)
                else f"({name})"
            )
        current = amount(self.run.m.heap.read(obj, LEN, self.run.entry.heap))
        changes = self._changes(self.run.fields.get((obj, LEN), obj))
        return f"len({name})" if self.system.theory.rewrite(current) is var and (self.changing or not changes) else None


def _join(parts: list[tuple[str, Rational]], offset: Rational) -> str:
    pieces = [(weight < 0, name if weight in (1, -1) else f"{_size(weight)} * {name}") for name, weight in parts]
    pieces += [(offset < 0, _size(offset))] if offset or not parts else []
    pieces.sort(key=lambda piece: piece[0])
    text = "".join(f" {'-' if negative else '+'} {piece}" for negative, piece in pieces)
    return text[3:] if text.startswith(" + ") else f"-{text[3:]}"


def _size(value: Rational) -> str:
    return (str(value) if value.denominator == 1 else repr(float(value))).lstrip("-")

"""Names, as the loop's author would write them, for the values that it starts with."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.memory import Memory, spelt
from dataflow.analysis.encode.values import (
    NUMERIC,
    Choice,
    Const,
    Head,
    Symbol,
    Truth,
    Value,
    amount,
    arms,
    shape_of,
    tag,
    types,
)
from dataflow.analysis.facts.defaults import defaults_of
from dataflow.analysis.ir import Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses
from dataflow.analysis.logic.naming import spell
from dataflow.analysis.logic.relation import Rewrite, Setting
from dataflow.analysis.logic.terms import Term

_PURE = ("min", "max", "int", "len", "abs")


class Naming:
    """With `changing`, a name may be one that the loop changes, and then means its value on entry."""

    def __init__(self, e: Encoding, memory: Memory, head: Site, rewrite: Rewrite, *, changing: bool) -> None:
        self.e, self.head, self.rewrite, self.changing = e, head, rewrite, changing
        self.values: dict[Value, str] = {}
        self.changed: set[Value] = set()
        start = Site(head.frame, head.block, 0)
        for value, name in e.named.items():
            self.values[value] = name
        for location, source in list(e.locations.items()):
            holder, (kind, key) = location
            if isinstance(key, Variable):
                is_ours = (
                    holder is head.frame
                    or (holder is None and key.owner.top is source.code.top)
                    or (getattr(holder, "static", False) and source.code is not key.owner)
                )
                name = (
                    key.name
                    if is_ours
                    and key.name.isidentifier()
                    and (holder is not None or source.code is head.frame.code or head.frame.code.kind == "graph")
                    else ""
                )
            else:
                name = spelt(owner, location.field) if (owner := self._object(holder)) else ""
            if name and not (isinstance(holder, Symbol) and type(holder) is not Head and e.is_in_target(holder.site)):
                reader = memory.reader(location, source)
                is_bound = isinstance(holder, Symbol) and holder.is_immutable
                if kind == "variable" and reader.is_local and not self._is_set_before(key, holder):
                    continue
                if (value := reader.initial if is_bound else reader.before(start)) is not None:
                    self._learn(value, name)

    def _is_set_before(self, variable: object, holder: object) -> bool:
        assert isinstance(variable, Variable)
        first = next((step for step in accesses(self.head.frame.code).get(variable, ()) if step.op is Op.STORE), None)
        return first is not None and first.block.number < self.head.block.number

    def _learn(self, value: Value, name: str) -> None:
        if type(value) is Head and value.site == self.head:
            is_same = self._is_kept(value)
            if is_same:
                self.values.setdefault(value, name)
            if is_same or self.changing:
                self.values.setdefault(value.entry, name)
                self.changed.update(() if is_same else (value.entry,))
                self.values.setdefault(value, name)
        else:
            self.values.setdefault(value, name)

    def _is_kept(self, head: Head) -> bool:
        if all(arm is head for arm in arms(head.next)):
            return True
        now = amount(head)
        return bool((types(head) or NUMERIC) & NUMERIC) and now.op == "var" and self.rewrite(now) is not now

    def _object(self, holder: Value) -> str:
        if holder in self.values:
            return self.values[holder]
        is_static = isinstance(holder, Symbol) and holder.site is None and holder.parent is None and "." in holder.label
        return holder.label if isinstance(holder, Symbol) and is_static else ""

    def numbers(self) -> dict[Term, str]:
        found: dict[Term, str] = {}
        for value, name in self.values.items():
            is_number = (types(value) or NUMERIC) & NUMERIC and not (type(value) is Head and value.site == self.head)
            if is_number and type(value) is not Const:
                found.setdefault(self.rewrite(amount(value)), name)
        for thing in self.e.library_values:
            found.setdefault(self.rewrite(amount(thing)), thing.label)
        for site in self.e.operands:
            is_header = (
                site.frame is self.head.frame
                and self.head.block.loop is not None
                and getattr(self.head.block.loop.node, "iter", None) is not None
            )
            for operand in (
                site.instruction.args[1:]
                if is_header and site.instruction.node.lineno >= self.head.block.loop.node.lineno
                else ()
            ):  # type: ignore[union-attr]
                term = self.rewrite(amount(self.e.value(site.frame, operand)))
                if term.op != "const" and spell(term, found) is None and _is_pure(operand):
                    found[term] = operand.text
        return found

    def settings(self) -> list[Setting]:
        found = []
        for value, name in self._settings():
            symbols = [arm for arm in arms(value) if isinstance(arm, Symbol)]
            is_one = len(symbols) == 1 and symbols[0].source is not None
            defaults = (
                defaults_of(self.e.program, self.e.tracer, symbols[0].source) if is_one and symbols[0].source else []
            )
            # A pipeline's `x` is data that its operators fill in, and no setting.
            is_data = self.head.frame.code.kind == "graph" and name.startswith(("x[", "x."))
            is_fixed = value not in self.changed and not is_data
            infinite = shape_of(value).may_be_infinite
            found.append(Setting(name, tag(value), amount(value), type(value) is Truth, is_fixed, defaults, infinite))
        return found

    def _settings(self) -> Iterator[tuple[Value, str]]:
        for value, name in list(self.values.items()):
            is_head = type(value) is Head and value.site == self.head
            is_used = isinstance(value, Symbol) and ("tag" in vars(value) or "amount" in vars(value))
            is_new = type(value) is Choice and any(
                isinstance(arm, Symbol) and arm not in self.values for arm in arms(value)
            )
            if not is_head and not name.startswith("len(") and (is_used or is_new or type(value) is Truth):
                yield value, name
        yield from ((value, value.label) for value in self.e.library_values)


def _is_pure(value: Instruction) -> bool:
    """Whether an expression can be evaluated again, just after it has been, and give the same."""
    if not isinstance(value.node, ast.expr):
        return False
    for node in ast.walk(value.node):
        if isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom):
            return False
        if (
            isinstance(node, ast.Call)
            and getattr(node.func, "id", "") not in _PURE
            and getattr(node.func, "attr", "") != "get"
        ):
            return False
    return True

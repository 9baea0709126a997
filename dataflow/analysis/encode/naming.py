"""Names, as the loop's author would write them, for the values that it starts with."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from dataflow.analysis.encode.encoding import Encoding, Location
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
from dataflow.analysis.encode.variables import as_written
from dataflow.analysis.facts.defaults import defaults_of
from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses
from dataflow.analysis.ir.channels import is_channel_primitive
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
        self.values.update(e.named)
        for parameter in head.frame.code.body.parameters if e.is_recursive else ():
            self._learn(e.value(head.frame, parameter), parameter.data.name)
        for location, source in list(e.locations.items()):
            holder = location.holder
            if name := self._name_of(location, source):
                reader = memory.reader(location, source)
                held = reader.initial if isinstance(holder, Symbol) and holder.is_immutable else reader.before(start)
                if held is not None:
                    self._learn(held, name)

    def _name_of(self, location: Location, source: Instruction) -> str:
        """Return what a location is called where the loop begins, or nothing if it has no name there."""
        holder, variable, code = location.holder, location.field.key, self.head.frame.code
        if not isinstance(variable, Variable):
            is_new = type(holder) is Symbol and self.e.is_in_target(holder.site)
            return spelt(owner, location.field) if (owner := self._object(holder)) and not is_new else ""
        if holder is self.head.frame:
            stores = (step for step in accesses(code).get(variable, ()) if step.op is Op.STORE)
            is_visible = any(store.block.number < self.head.block.number for store in islice(stores, 1))
            is_visible |= variable.storage is Storage.CELL
        else:
            is_visible = (holder is None or holder.static) and (source.code is code or code.kind == "graph")
            if is_visible and variable.owner.top is not source.code.top:
                return as_written(variable, source)
        return variable.name if is_visible and variable.name.isidentifier() else ""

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
        for aval in self.e.library_values:
            found.setdefault(self.rewrite(amount(aval)), aval.label)
        for operand in self._in_header():
            term = self.rewrite(amount(self.e.value(self.head.frame, operand)))
            if term.op != "const" and spell(term, found) is None and _is_pure(operand):
                found[term] = operand.text
        return found

    def _in_header(self) -> Iterator[Instruction]:
        """Yield the arguments of a `range` that is written in the `for` itself."""
        loop = self.head.block.loop
        written = list(ast.walk(loop.node.iter)) if loop is not None and loop.origin == "for" else []
        for site in self.e.operands:
            if site.frame is self.head.frame and site.instruction.node in written:
                yield from site.instruction.args[1:]

    def settings(self) -> list[Setting]:
        found = []
        for value, name in self._settings():
            symbols = [arm for arm in arms(value) if isinstance(arm, Symbol)]
            is_one = len(symbols) == 1 and symbols[0].source is not None
            defaults = (
                defaults_of(self.e.program, self.e.points_to, symbols[0].source) if is_one and symbols[0].source else []
            )
            # A pipeline's `x` is data that its operators fill in, and no setting.
            is_data = self.head.frame.code.kind == "graph" and name.startswith(("x[", "x.", "input[", "input."))
            is_data |= any(one.source is not None and is_channel_primitive(one.source) for one in symbols) and (
                value not in self.e.named
            )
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

"""The names that a loop's author would use for its numbers and settings."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import Rewrite, Setting
from dataflow.analysis.logic.terms import Term
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, kinds, tag
from dataflow.analysis.symbolic.values import (
    LEN,
    Choice,
    Head,
    Obj,
    Truth,
    Value,
    Var,
    arms,
    describe_field,
    same,
    variables,
)

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.loops import LoopRun


class Namer(Mapping[Term, str]):
    """Lists what variables and fields hold, and names any other unknown value on request.

    With `changing`, a name may be one that the loop changes, and then means its value on entry.
    """

    def __init__(self, run: LoopRun, rewrite: Rewrite, *, changing: bool = False) -> None:
        self.run, self.rewrite, self.changing = run, rewrite, changing
        self.named: dict[Value, str] = {}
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
        return self.rewrite(now) is now

    def _learn(self, value: Value, name: str) -> None:
        self.named.setdefault(value, name)
        types = kinds(value)
        if types is None or types & NUMERIC:
            self._terms.setdefault(self.rewrite(amount(value)), name)

    def object(self, obj: Value) -> str | None:
        if obj in self.named or not isinstance(obj, Obj):
            return self.named.get(obj)
        if obj.parent is not None and obj.head is None:
            holds = same(self.run.m.heap.read(obj.parent, obj.field, self.run.entry.heap), obj)
            if holds and (self.changing or not self._changes(self.run.fields.get((obj.parent, obj.field), obj))):
                return describe_field(self.object(obj.parent) or "", obj.field) or None
        return obj.label or None if obj.home[0] == "object" or self.changing else None

    def __getitem__(self, term: Term) -> str:
        name = self._terms.get(term) or (self._variable(term) if isinstance(term, Var) else None)
        if name is None:
            raise KeyError(term)
        return name

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)

    def __len__(self) -> int:
        return len(self._terms)

    def _variable(self, var: Var) -> str | None:
        if var.subject is None or var.aspect == "type" or (name := self.object(var.subject)) is None:
            return None
        obj = var.subject
        if var.aspect == "value":
            return (
                name
                if name.replace(".", "_").isidentifier() or (name.endswith(("]", ")")) and " " not in name)
                else f"({name})"
            )
        current = amount(self.run.m.heap.read(obj, LEN, self.run.entry.heap))
        changes = self._changes(self.run.fields.get((obj, LEN), obj))
        return f"len({name})" if self.rewrite(current) is var and (self.changing or not changes) else None


def find_settings(run: LoopRun, rewrite: Rewrite, fixed: Sequence[Var]) -> Iterator[Setting]:
    """Yield the named values that are made of some `fixed` variables."""
    namer, constant = Namer(run, rewrite, changing=True), Namer(run, rewrite)
    values: dict[Value, str] = {}
    for var in fixed:
        if var.subject and var.aspect != "len" and var.loop is None and (name := namer.object(var.subject)):
            values.setdefault(var.subject, name)
    for value, name in namer.named.items():
        unnamed = isinstance(value, Choice) and any(arm not in values for arm in arms(value) if isinstance(arm, Obj))
        if (unnamed or isinstance(value, Truth)) and not set(variables([tag(value), amount(value)])).isdisjoint(fixed):
            values.setdefault(value, name)
    for value, name in values.items():
        # A pipeline's `x` is data that its operators fill in, and no setting.
        is_data = run.frame.scope is None and name.startswith(("x[", "x."))
        defaults = [arm.defaults() for arm in arms(value) if isinstance(arm, Obj)]
        yield Setting(
            name,
            tag(value),
            amount(value),
            is_truth=isinstance(value, Truth),
            fixed=not is_data and constant.object(value) is not None,
            defaults=defaults[0] if len(defaults) == 1 else (),
            may_be_infinite=any(math.inf in some for some in defaults),
        )

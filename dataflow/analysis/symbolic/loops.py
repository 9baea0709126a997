"""One walk of one loop, from a head at which everything that it changes is a variable.

What a loop changes is found by trying: a place is first taken to keep its value, and the walk is redone
whenever it turns out not to, or to hold a type that was not foreseen. The findings only grow.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.logic.relation import Relation, Rewrite, Role, Setting
from dataflow.analysis.logic.relation import Var as AnyVar
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Sort, Term, and_, le, not_
from dataflow.analysis.proof.system import everything
from dataflow.analysis.symbolic.log import Looped, Site
from dataflow.analysis.symbolic.naming import Namer, find_settings
from dataflow.analysis.symbolic.origins import is_free
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, kinds, project
from dataflow.analysis.symbolic.state import Frame, Slot, State
from dataflow.analysis.symbolic.values import (
    LEN,
    Const,
    Field,
    Head,
    Number,
    Obj,
    Origin,
    Truth,
    Value,
    Var,
    arms,
    describe_field,
    objects,
    only,
    same,
)
from dataflow.graph import Edge, Graph, Loop
from dataflow.syntax.known import Instance, Known
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

# How many fields deep the object in a changing variable is followed. `node = node.parent` has no end.
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Shape:
    """What a changing place has been seen to hold."""

    kinds: frozenset[str] | None = frozenset()
    sort: Sort = Sort.INT
    types: frozenset[Known | None] = frozenset()
    infinite: bool = False
    odd: bool = False  # It has held NaN, or an instance of a visible class, whose operators may do anything.

    def widened_by(self, value: Value) -> Shape:
        found = kinds(value)
        sorts = [amount(arm).sort for arm in arms(value) if (k := kinds(arm)) is None or k & NUMERIC]
        sorts += [Sort.DYADIC] if found and "float" in found else []
        types = {obj.known if isinstance(obj.known, Instance) else None for obj in arms(value) if isinstance(obj, Obj)}
        return Shape(
            None if found is None or self.kinds is None else self.kinds | found,
            max((self.sort, *sorts)),
            self.types | types,
            self.infinite or any("inf" in (kinds(arm) or ()) for arm in arms(value)),
            self.odd or any(types) or any(isinstance(arm, Const) and arm.value != arm.value for arm in arms(value)),
        )


@dataclass
class Memory:
    """What earlier walks found out about a loop: the variables that it assigns, and every changing place."""

    slots: dict[tuple[Scope | None, Hashable], None] = field(default_factory=dict)
    shapes: dict[Hashable, Shape] = field(default_factory=dict)
    doubted: set[Hashable] = field(default_factory=set)  # Slots that only a coarser walk has seen change.

    def forget_types(self) -> None:
        """A closer look may show that a place holds less than a coarse one feared."""
        self.doubted = set(self.slots)
        self.shapes.update({key: Shape() for key, shape in self.shapes.items() if shape.kinds is None or shape.sort})


class Comparison(NamedTuple):
    """A comparison that a pass may make: the makings of a cap."""

    node: ast.Compare
    scope: Scope
    left: Value
    right: Value
    outcome: Term

    @property
    def may_be_a_cap(self) -> bool:
        """Whether it orders two things, or tests a number for equality."""
        ordered = not isinstance(self.node.ops[0], ast.Eq | ast.NotEq)
        return ordered or any(isinstance(side, Number) for side in (self.left, self.right))


@dataclass(eq=False)
class LoopRun(Relation):
    """The relation that a walk leaves. What was made between `began` and `ended` belongs to a pass."""

    m: Machine
    graph: Graph
    loop: Loop
    frame: Frame
    entry: State
    reach: Term = field()
    parent: LoopRun | None
    began: int
    ended: int = 0
    exits: Term = FALSE
    after: State | None = None
    heads: list[Head] = field(default_factory=list)
    slots: dict[Slot, Head] = field(default_factory=dict)
    fields: dict[tuple[Obj, Field], Value | Head] = field(default_factory=dict)
    trail: list[tuple[Term, Edge]] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    sites: dict[Site, Term] = field(default_factory=dict)
    _settled: int = 0

    def __post_init__(self) -> None:
        self.notes, self.length_assumptions = self.m.notes, self.m.length_assumptions

    def contains(self, var: AnyVar) -> bool:
        assert isinstance(var, Var)
        return var.origin.time >= self.began

    def encloses(self, other: Relation) -> bool:
        return self.began < as_run(other).began < self.ended

    def new_choice(self, data: str) -> Var:
        return Var(data, Sort.BOOL, Origin(Role.OUTSIDE, self.began))

    def is_free(self, var: AnyVar) -> bool:
        assert isinstance(var, Var)
        return is_free(self.m.sites, var.origin)

    def names(self, rewrite: Rewrite, *, changing: bool) -> Mapping[Term, str]:
        return Namer(self, rewrite, changing=changing)

    def settings(self, rewrite: Rewrite, fixed: Sequence[AnyVar]) -> list[Setting]:
        return list(find_settings(self, rewrite, walked(fixed)))

    @cached_property
    def inner(self) -> list[LoopRun]:  # type: ignore[override]
        return list(filter(self.encloses, self.m.runs))

    @cached_property
    def avoided(self) -> Term:  # type: ignore[override]
        return and_(*(not_(guard) for site, guard in self.sites.items() if self.m.sites.may_cap(site)))

    @cached_property
    def observed(self) -> list[Term]:  # type: ignore[override]
        outcomes = (comparison.outcome for comparison in self.comparisons)
        return [*(guard for guard, _ in self.trail), *outcomes, *self.sites.values()]

    def sources(self, roots: list[Term] | None = None, *, conditions: bool = True) -> list[Var]:
        """Return the variables that its coming round, or some numbers, may depend on."""
        return walked(everything(self, roots, conditions=conditions))

    @property
    def memory(self) -> Memory:
        return self.m.precision.loops.setdefault((self.graph, self.loop.name), Memory())

    def start(self) -> State:
        """Return the state at the head."""
        state = State(TRUE, dict(self.entry.vars), Looped(self.entry.heap, self))
        frames = dict.fromkeys((self.frame, *(frame for frame, _ in state.vars)))
        for scope, name in self.memory.slots:
            for frame in frames:
                if frame.scope is scope:
                    self._vary((frame, name), state)
        return state

    def _vary(self, slot: Slot, state: State) -> None:
        entry = state.vars.get(slot)

        def find_next() -> Value:
            return self.after.vars.get(slot, head.value) if self.after else head.value

        label = slot[1] if isinstance(slot[1], str) else "i" if slot[1] == ("counter", self.loop.name) else ""
        head = self.slots[slot] = self._head(_slot_key(slot), entry, find_next, label)
        state.vars[slot] = head.value

    def read(self, obj: Obj, name: Field) -> Value:
        """Return a field as it is at the head."""
        if (obj, name) not in self.fields:
            self.fields[obj, name] = self._field(obj, name)
        found = self.fields[obj, name]
        return found.value if isinstance(found, Head) else found

    def _field(self, obj: Obj, name: Field) -> Value | Head:
        heap, owner = self.m.heap, obj.head if obj.head and obj.head.loop is self else None
        key = (owner.key if owner else obj.home, name)
        if owner is not None and owner.depth >= _MAX_DEPTH:
            return heap.unknown(obj, name, Origin(Role.WIDENED, self.began))
        entry = self.m.objects.field(owner.entry if owner else obj, name, self.entry.heap)
        if owner is None and key not in self.memory.shapes:
            return entry

        def find_next() -> Value:
            if self.after is None:
                return head.value
            return self.m.objects.field(owner.next if owner else obj, name, self.after.heap)

        head = self._head(key, entry, find_next, describe_field(obj.label, name), owner.depth + 1 if owner else 1)
        if name == LEN:
            size = amount(head.value)
            assert isinstance(size, Var)
            size.facts = le(ZERO, size)
            size.stand_for(obj, "len")
        elif isinstance(head.value, Obj):
            head.value.parent, head.value.field = obj, name
            self.m.aliases.join(head.value.home, heap.home(name))
            heap.hold(obj, name, head.value)
        return head

    def _head(
        self, key: Hashable, entry: Value | None, find_next: Callable[[], Value], label: str, depth: int = 0
    ) -> Head:
        shapes = self.memory.shapes
        shape = shapes.get(key, Shape())
        shape = shapes[key] = shape.widened_by(entry) if entry else shape
        origin = Origin(Role.HEAD, self.began)
        if shape.kinds == only("bool"):
            value: Value = Truth(Var(label, Sort.BOOL, origin))
        elif shape.kinds is not None and shape.kinds <= {"int", "float"}:
            value = Number(Var(label, shape.sort, origin))
        else:
            value = Obj(origin, ("head", self.loop, key), shape.kinds)
            value.label, value.sort, value.odd = label, shape.sort, shape.odd
            value.known = next(iter(shape.types)) if len(shape.types) == 1 else None
            if shape.infinite:
                value.defaults = lambda: [float("inf")]
        head = Head(self, key, entry or self._unbound(value), find_next, depth)
        head.value = value
        if isinstance(value, Obj):
            value.head = head
        else:
            assert isinstance(value, Number | Truth) and isinstance(value.term, Var)
            self.own(value.term, head, amount if isinstance(value, Number) else _as_flag)
        self.heads.append(head)
        return head

    def _unbound(self, like: Value) -> Value:
        """Return the entry value of a variable that is first assigned inside the loop."""
        origin = Origin(Role.WIDENED, self.began - 1)
        if isinstance(like, Number | Truth):
            return type(like)(Var("unbound", like.term.sort, origin))
        assert isinstance(like, Obj)
        unbound = Obj(origin, like.home, like.kinds)
        unbound.sort = like.sort
        return unbound

    def own(self, var: Var, head: Head, projection: Callable[[Value], Term]) -> None:
        """Make a variable one aspect of a changing place."""
        var.loop = self
        var.place = head, projection

    def settle(self) -> bool:
        """Work out each changing place's next value. Return false if the head turns out too narrow."""
        shapes, holds = self.memory.shapes, True
        for slot, value in self.after.vars.items() if self.after else ():
            old = self.entry.vars.get(slot)
            if slot not in self.slots and slot[0].time < self.began and not (old and same(old, value)):
                holds = False
                key = _slot_key(slot)
                self.memory.slots[key] = None
                shapes[key] = shapes.get(key, Shape()).widened_by(value)
        for slot, head in self.slots.items() if self.after else ():
            if (key := _slot_key(slot)) in self.memory.doubted:
                self.memory.doubted.remove(key)
                if isinstance(head.value, Obj) and slot in self.entry.vars and head.find_next() is head.value:
                    del self.memory.slots[key]
                    holds = False
        checked = 0
        while self._settled < len(self.heads) or checked < len(self.fields):
            for head in self.heads[self._settled :]:
                self._settled += 1
                wider = shapes[head.key].widened_by(head.next)
                holds &= _fits(head.value, wider)
                shapes[head.key] = wider
                for obj in objects((head.entry, head.next)):
                    if isinstance(head.value, Obj) and not obj.immutable:
                        self.m.aliases.join(obj.home, head.value.home)
            for (obj, name), found in list(self.fields.items())[checked:]:
                checked += 1
                if self.after and not isinstance(found, Head) and not (obj.head and obj.head.loop is self):
                    value = self.m.heap.read(obj, name, self.after.heap)
                    if not same(value, found):
                        holds = False
                        shapes[obj.home, name] = shapes.get((obj.home, name), Shape()).widened_by(value)
        return holds


def as_run(relation: Relation) -> LoopRun:
    """Return a relation that a proof hands back as what it is."""
    assert isinstance(relation, LoopRun)
    return relation


def walked(found: Iterable[AnyVar]) -> list[Var]:
    """Return variables that a proof hands back as what they are."""
    return [var for var in found if isinstance(var, Var)]


def _fits(value: Value, shape: Shape) -> bool:
    if isinstance(value, Obj):
        known = next(iter(shape.types)) if len(shape.types) == 1 else None
        infinite = bool(value.defaults())
        foreseen = (value.kinds, value.sort, value.known, infinite, value.odd)
        return foreseen == (shape.kinds, shape.sort, known, shape.infinite, shape.odd)
    if isinstance(value, Truth):
        return shape.kinds == only("bool")
    return shape.kinds is not None and shape.kinds <= {"int", "float"} and shape.sort == amount(value).sort


def _slot_key(slot: Slot) -> tuple[Scope | None, Hashable]:
    return slot[0].scope, slot[1]


def _as_flag(value: Value) -> Term:
    return project(value, lambda arm: arm.term if isinstance(arm, Truth) else _is_true(arm))


def _is_true(value: Value) -> Term:
    if isinstance(value, Const):
        return TRUE if value.value else FALSE
    return le(amount(Const(1)), amount(value))

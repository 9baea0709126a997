"""Read and write the fields of objects: attributes, items under constant keys, lengths and shared variables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Sort, Term, and_, le, not_
from dataflow.analysis.symbolic.aliases import ELEMENT
from dataflow.analysis.symbolic.log import Clobbered, Entry, Interfered, Looped, Merged, Overlaid, Site, Stored
from dataflow.analysis.symbolic.scalars import has_tag, kinds
from dataflow.analysis.symbolic.values import LEN, Field, Home, Number, Obj, Origin, Value, Var, choice, objects
from dataflow.syntax.known import Instance
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

CONTENTS = ("len", "key")


def class_of(obj: Obj) -> Scope | None:
    known = obj.known
    return known.cls.scope if isinstance(known, Instance) else None


class Heap:
    """A field is (`attr`, name), (`key`, constant), `LEN`, (`var`, owner, name), or (`pure`, ...), which is
    a function of an immutable value such as `text.strip()`."""

    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._first: dict[tuple[Obj, Field], Value] = {}
        self._aliases: dict[tuple[Obj, Obj, bool], Term] = {}

    def read(self, obj: Obj, field: Field, entry: Entry | None = None) -> Value:
        """Return a field as it is now, or as it was at `entry`."""
        entry = entry or self.m.state.heap
        if obj.immutable and obj.head is None:
            return self._initial(obj, field)
        pending = self.m.precision.pending(obj.origin.causes)
        # Every truth test reads a length, so each object's is tracked by itself.
        name = (*field, obj.home) if field == LEN and not obj.fresh else field
        untouched = entry.time < obj.origin.time
        if name not in self.m.precision.tracked and field[0] != "pure" and not untouched:
            pending |= {name}
        if pending:
            return self.unknown(obj, field, self.m.origin(Role.WIDENED, pending))
        return self._read(entry, obj, field)

    def write(self, obj: Obj, field: Field, value: Value) -> None:
        self.keep(obj, field, value)
        if self.m.repeating:
            value = self.unknown(obj, field, self.m.origin(Role.WIDENED))
        self.m.state.heap = Stored(self.m.state.heap, self.m.now(), obj, field, value)

    def keep(self, obj: Obj, field: Field | None, value: Value) -> None:
        """Tell the alias analysis that a value is kept in a field of an object, or anywhere in it."""
        for kept in objects((value,)):
            if not kept.immutable:
                self.m.aliases.join(kept.home, self.home(field))
                self.hold(obj, field, kept)

    def hold(self, obj: Obj, field: Field | None, kept: Obj) -> None:
        # Code that gets at an attribute has to name it; an item goes wherever its container goes.
        if field is None or field[0] == "key":
            self.m.aliases.hold(obj.home, kept.home)

    def clobber(
        self, obj: Obj | None, fields: tuple[str, ...], origin: Origin | None = None, *, alone: bool = False
    ) -> None:
        origin = self.m.origin(origin.role, origin.causes) if origin else self.m.origin(Role.WIDENED)
        self.m.state.heap = Clobbered(self.m.state.heap, obj, fields, origin, alone)

    def overlay(self, obj: Obj, source: Obj) -> None:
        self.m.aliases.share(obj.home, source.home)
        if self.m.repeating:
            self.clobber(obj, ("key",))
        else:
            self.m.state.heap = Overlaid(self.m.state.heap, self.m.now(), obj, source)

    def interfere(self, site: Site, handed: tuple[Obj, ...] = ()) -> None:
        self.m.state.heap = Interfered(self.m.state.heap, self.m.now(), site, handed)

    def home(self, field: Field | None) -> Home:
        if field is None or (field[0] == "key" and not isinstance(field[1], str)):
            return ELEMENT
        return field

    def unknown(self, obj: Obj, field: Field, origin: Origin) -> Value:
        """Return a new value for a field of which nothing is known but its type."""
        if field == LEN:
            size = Var(f"len({obj.label or '?'})", Sort.INT, origin)
            size.facts = le(ZERO, size)
            size.stand_for(obj, "len")
            return Number(size)
        value = Obj(origin, self.home(field))
        value.parent, value.field = obj, field
        self.hold(obj, field, value)
        self.m.objects.furnish(value, obj, field)
        return value

    def alias(self, left: Obj, right: Obj, *, contents: bool) -> Term:
        """Return the condition for two objects to be one.

        For `contents`, two that nothing is seen to connect differ by an assumption; a write to the same
        attribute or key is always taken seriously.
        """
        key = (left, right, contents) if id(left) < id(right) else (right, left, contents)
        if key not in self._aliases:
            self._aliases[key] = self._alias(left, right, contents)
        return self._aliases[key]

    def _alias(self, left: Obj, right: Obj, contents: bool) -> Term:
        if left is right:
            return TRUE
        older, newer = sorted((left, right), key=lambda obj: (obj.origin.time, obj.fresh))
        if newer.fresh or left.immutable or right.immutable or self._differ(left, right):
            return FALSE
        if contents and newer.container is older:
            return not_(self.m.assumption(f"`{older.label or '…'}` is not one of its own items"))
        homes = self.m.aliases.homes(older.home)
        # A field of what a library gave back may be what the library was given.
        wrapped = ELEMENT in homes and newer.parent is not None and newer.parent.home == ELEMENT
        connected = newer.home in homes or wrapped or (newer.home == ELEMENT and any(h[0] == "key" for h in homes))
        causes = self.m.precision.pending(left.origin.causes | right.origin.causes)
        wild = any(obj.home[0] == "value" and obj.origin.role is Role.WIDENED for obj in (left, right))
        escaped = (wild and len(homes) > 1) or self.m.escapes.may_give_back(older, newer)
        if older.fresh and not connected and not escaped:
            return FALSE
        if connected or wild or causes or not contents:
            return Var("aliased", Sort.BOOL, Origin(Role.WIDENED, newer.origin.time, causes))
        names = sorted(f"`{obj.label}`" if obj.label else "another container" for obj in (left, right))
        return not_(self.m.assumption(f"{names[0]} and {names[1]} are different objects"))

    def _differ(self, left: Obj, right: Obj) -> bool:
        first, second = kinds(left), kinds(right)
        if first is not None and second is not None and first.isdisjoint(second):
            return True
        one, other = class_of(left), class_of(right)
        return one is not None and other is not None and not self.m.names.classes.related(one, other)

    def _read(self, start: Entry, obj: Obj, field: Field) -> Value:
        place = (obj, field)
        # Writes that may or may not have hit the field, newest first.
        doubtful: list[tuple[Entry, Term, Value]] = []
        entry = start
        while True:
            self.m.spend(on_heap=True)
            if place in entry.memo:
                value = entry.memo[place]
                break
            if entry.time < obj.origin.time or (entry.previous is None and not isinstance(entry, Merged)):
                value = self._initial(obj, field)
                break
            if isinstance(entry, Merged):
                value = choice(
                    entry.condition, self._read(entry.then, obj, field), self._read(entry.otherwise, obj, field)
                )
                break
            if isinstance(entry, Looped):
                value = entry.loop.read(obj, field)
                break
            if not obj.immutable and field[0] != "pure" and (effect := self._effect(entry, obj, field)):
                if effect[0] is TRUE:
                    value = effect[1]
                    break
                doubtful.append((entry, *effect))
            assert entry.previous is not None
            entry = entry.previous
        entry.memo[place] = value
        for entry, condition, written in reversed(doubtful):
            value = entry.memo[place] = choice(condition, written, value)
        start.memo[place] = value
        return value

    def _effect(self, entry: Entry, obj: Obj, field: Field) -> tuple[Term, Value] | None:
        """Return when an entry changes a field, and to what; None if it never does."""
        if isinstance(entry, Interfered):
            found = self.m.interference.effect(entry, obj, field)
            return found and (found[0], self.unknown(obj, field, found[1]))
        if isinstance(entry, Stored) and entry.field == field:
            if field[0] == "var":
                return (TRUE, entry.value) if entry.obj is obj else None
            if obj.fresh and field[0] == "attr" and self.m.attributes.holds_a_class(entry.obj):
                return self.m.flag("is inherited"), entry.value
            condition = self.alias(entry.obj, obj, contents=field == LEN)
            return None if condition is FALSE else (condition, entry.value)
        if isinstance(entry, Overlaid) and field[0] == "key":
            value = self.read(entry.source, field, entry.previous)
            condition = and_(not_(has_tag(value, ABSENT_TAG)), self.alias(entry.obj, obj, contents=False))
            return None if condition is FALSE else (condition, value)
        if isinstance(entry, Clobbered) and field[0] in entry.kinds:
            if entry.alone and entry.obj and entry.obj.home not in self.m.aliases.homes(obj.home):
                return None
            condition = self.alias(entry.obj, obj, contents=field[0] != "attr") if entry.obj else TRUE
            return None if condition is FALSE else (condition, self.unknown(obj, field, entry.origin))
        return None

    def _initial(self, obj: Obj, field: Field) -> Value:
        if (obj, field) not in self._first:
            value = obj.initial(field) if obj.initial else None
            self._first[obj, field] = value or self.unknown(obj, field, obj.origin)
        return self._first[obj, field]

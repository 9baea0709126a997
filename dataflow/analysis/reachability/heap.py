"""What attributes and items may hold: what is in memory now, and what reached code stores."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from dataflow.analysis.ir import ITEM, Instruction
from dataflow.analysis.reachability import objects
from dataflow.analysis.reachability.objects import held, is_a
from dataflow.analysis.reachability.values import NOTHING, Arguments, Bound, Frame, Made, Super, Value, Values, union
from dataflow.syntax.known import Live
from dataflow.syntax.live import own_attributes

BASES = "<bases>"
FIELDS = "<fields>"  # What a constructor with no source was given by position, as a dataclass's is.

_Owner = Live | Frame | Made


class Heap:
    """Sets of values that only grow, each under a place. A frame that read one is `stale` once it has grown."""

    def __init__(self, call: Callable[[Values, Arguments], Values]) -> None:
        self.reader: Frame | None = None
        self.stale: dict[Frame | None, None] = {}
        self._call = call
        self._held: dict[Hashable, Values] = {}
        self._readers: dict[Hashable, dict[Frame | None, None]] = {}

    def read(self, *place: Hashable) -> Values:
        self._readers.setdefault(place, {})[self.reader] = None
        return self._held.get(place, NOTHING)

    def write(self, values: Values, *place: Hashable) -> None:
        if not values <= (before := self._held.get(place, NOTHING)):
            self._held[place] = before | values
            self.stale.update(self._readers.get(place, {}))

    def is_a_container(self, value: Value) -> bool:
        return objects.is_a_container(value) or (isinstance(value, Made) and isinstance(value.maker, Instruction))

    def items(self, values: Values, key: object = None) -> Values:
        """What is no container stands for its own items, as what a library returns stands for what it was given."""
        found = []
        for value in values:
            found.append(self.read(value, ITEM) if self.is_a_container(value) else {value})
            if isinstance(value, Live) and objects.is_a_container(value):
                found.append(objects.items(value.value, key))
        return union(found)

    def attribute(self, owner: Value, name: str) -> Values:
        if isinstance(owner, Super):
            return self._member(owner.receiver, name, owner.after)
        if isinstance(owner, Bound):
            return NOTHING
        found = self.read(owner, name)
        if isinstance(owner, Live) and not is_a(owner, type) and (own := objects.stored(owner.value, name)):
            return found | held(own)
        if isinstance(owner, Frame) and owner.code.kind != "class":
            return found
        return (NOTHING if is_a_class(owner) else found) | self._member(owner, name) or self._field(owner, name)

    def _field(self, owner: _Owner, name: str) -> Values:
        return NOTHING if name.startswith("__") else self.read(owner, FIELDS)

    def names(self, owner: Value) -> set[str]:
        """Return the names of an object's attributes."""
        if isinstance(owner, Bound | Super):
            return set()
        found = set(own_attributes(owner.value)) if isinstance(owner, Live) else set()
        for cls in self._classes(owner):
            found.update(objects.namespace(cls.value) if isinstance(cls, Live) else cls.code.variables)
        return {name for name in found if type(name) is str}

    def _classes(self, owner: _Owner) -> list[Live | Frame]:
        """Return the classes in which an attribute is looked for, in order."""
        first = owner.maker if isinstance(owner, Made) else owner
        if isinstance(first, Instruction):
            return []
        if isinstance(first, Live) and not is_a_class(first):
            first = Live(type(first.value))
        found = [first]
        for cls in found:
            bases = map(Live, objects.ancestors(cls.value)) if isinstance(cls, Live) else self.read(cls, BASES)
            found += [one for one in bases if isinstance(one, Live | Frame) and is_a_class(one) and one not in found]
        return found

    def _member(self, owner: _Owner, name: str, after: str = "") -> Values:
        classes = self._classes(owner)
        names = [cls.value.__name__ if isinstance(cls, Live) else cls.code.name for cls in classes]
        for cls in classes[names.index(after) + 1 if after in names else 0 :]:
            found = {bound for one in self.read(cls, name) for bound in self._bound(one, owner)}
            if isinstance(cls, Live) and name in (members := objects.namespace(cls.value)):
                return union([found, self._in_memory(members[name], owner, classes[0])])
            if found:
                return frozenset(found)
        return NOTHING

    def _in_memory(self, member: Any, owner: _Owner, cls: Live | Frame) -> Values:
        kind = type(member)
        if kind is staticmethod:
            return held([member.__func__])
        if kind is classmethod:
            return frozenset({Bound(Live(member.__func__), cls)})
        if kind in (property, functools.cached_property):
            getter = member.fget if kind is property else member.func
            return NOTHING if is_a_class(owner) else self._call(held([getter]), Arguments((frozenset({owner}),)))
        if kind is types.MemberDescriptorType:
            return NOTHING
        return union(self._bound(one, owner) for one in held([member]))

    def _bound(self, member: Value, owner: _Owner) -> Iterator[Value]:
        if isinstance(member, Frame) and member.code.kind == "function":
            decorators = {getattr(one, "id", "") for one in getattr(member.code.node, "decorator_list", ())}
            binds = "classmethod" in decorators or not (is_a_class(owner) or "staticmethod" in decorators)
            yield Bound(member, owner) if binds else member
        elif isinstance(member, Live) and not is_a_class(owner) and _is_a_descriptor(member.value):
            yield Bound(member, owner)
        else:
            yield member


def is_a_class(value: Value) -> bool:
    return is_a(value, type) or (isinstance(value, Frame) and value.code.kind == "class")


def _is_a_descriptor(member: object) -> bool:
    return any("__get__" in objects.namespace(cls) for cls in objects.ancestors(type(member)))

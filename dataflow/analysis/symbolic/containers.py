"""Lists, dicts, sets and texts: their lengths, and their items under constant keys."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Sort,
    Term,
    add,
    and_,
    eq,
    floor,
    ite,
    le,
    lt,
    not_,
    number,
    or_,
    scale,
    sub,
)
from dataflow.analysis.symbolic.aliases import ELEMENT
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, has_tag, is_only, kinds, project
from dataflow.analysis.symbolic.values import (
    ABSENT,
    LEN,
    NONE,
    Const,
    Field,
    Items,
    Keywords,
    Marker,
    Obj,
    Origin,
    Span,
    Value,
    Var,
    arms,
    choice,
    from_number,
    from_truth,
    map_arms,
    objects,
    only,
)
from dataflow.syntax.known import External, Member

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.loops import LoopRun
    from dataflow.analysis.symbolic.machine import Machine

SEQUENCES = frozenset({"list", "tuple", "str"})
SIZED = SEQUENCES | {"dict", "set", "deque"}


def key_field(key: Value) -> Field | None:
    """Return the field for a subscript, if that is a constant."""
    return ("key", key.value) if isinstance(key, Const) and isinstance(key.value, str | int | Member) else None


class _Read(NamedTuple):
    loop: LoopRun
    version: Value
    place: Term
    item: Value


class Containers:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._last_read: dict[Obj, _Read] = {}

    def count(self, origin: Origin | None = None, low: Term = ZERO, high: Term | None = None) -> Term:
        """Return a whole number of which only the range is known."""
        var = Var("count", Sort.INT, origin or self.m.origin(Role.WIDENED))
        # The range may be empty on paths that never get here, and a fact must hold on all.
        var.facts = le(low, var) if high is None else or_(lt(high, low), and_(le(low, var), le(var, high)))
        return var

    def make(self, node: Hashable, kind: str, size: Term | None, *sources: Value) -> Obj:
        """Return a new container of unknown contents, which come from the sources."""
        length = None if size is None else from_number(size)
        origin = self.m.derived(*sources)
        origin = origin._replace(
            causes=origin.causes if size is None else origin.causes - self.m.precision.pending(origin.causes)
        )
        made = self.m.objects.fresh(node, kind, lambda field: length if field == LEN else None, origin)
        if kind != "str":
            for source in objects(sources):
                self.m.aliases.hold(made.home, ELEMENT)
                self.m.aliases.hold(source.home, ELEMENT)
        return made

    def sequence(self, node: Hashable, kind: str, items: Sequence[Value]) -> Obj:
        fields: dict[Field, Value] = {LEN: Const(len(items))}
        if kind == "list":
            fields.update((("key", index), item) for index, item in enumerate(items))
        elif len(items) > 1:
            fields[LEN] = from_number(self.count(low=ONE, high=number(len(items))))
        made = self.m.objects.fresh(node, kind, fields.get)
        for item in items:
            self.m.heap.keep(made, None, item)
        return made

    def mapping(self, node: Hashable, items: Mapping[Field, Value]) -> Obj:
        def initial(field: Field) -> Value | None:
            return Const(len(items)) if field == LEN else items.get(field, ABSENT) if field[0] == "key" else None

        made = self.m.objects.fresh(node, "dict", initial)
        for field, item in items.items():
            self.m.heap.keep(made, field, item)
        return made

    def overlay(self, node: Hashable, layers: Sequence[Value]) -> Obj:
        """Return `{**a, **b, ...}`."""
        self.m.may_reject(*layers)
        heap, read = self.m.state.heap, self.m.objects.field

        def initial(field: Field) -> Value | None:
            if field[0] != "key":
                return read(layers[0], field, heap) if len(layers) == 1 and field == LEN else None
            value: Value = ABSENT
            for layer in layers:
                found = read(layer, field, heap)
                value = found if value is ABSENT else choice(has_tag(found, ABSENT_TAG), value, found)
            return value

        made = self.m.objects.fresh(node, "dict", initial)
        for layer in objects(layers):
            self.m.aliases.share(made.home, layer.home)
        return made

    def copy(self, node: Hashable, source: Value, changes: Mapping[Field, Value] | None = None) -> Value:
        """Return a shallow copy of any object, with some fields changed."""

        def one(original: Value) -> Value:
            if not isinstance(original, Obj) or original.immutable:
                return original
            heap = self.m.state.heap
            made = self.m.objects.fresh(
                node, "object", lambda f: (changes or {}).get(f) or self.m.heap.read(original, f, heap)
            )
            made.kinds, made.describe = original.kinds, lambda: original.known
            self.m.aliases.share(made.home, original.home)
            return made

        return map_arms(source, one)

    def concatenate(self, left: Value, right: Value, node: Hashable) -> Value:
        if isinstance(left, Items) and isinstance(right, Items):
            return Items(left.items + right.items)
        known = {kind for value in (left, right) for kind in kinds(value) or ()} - {"none", "absent"}
        size = self.m.operators.size
        return (
            self.make(node, min(known), add(size(left), size(right)), left, right)
            if len(known) == 1
            else self.m.unknown()
        )

    def element(self, container: Value, index: Value | None = None) -> Value:
        """Return an item of which nothing is known but where it comes from."""
        origin = self.m.derived(container)
        if index is not None and origin.role is Role.GIVEN:
            origin = self.m.derived(container, index)
        if is_only(container, {"str", "none"}):
            return self.m.unknown(origin, "str")
        item = Obj(origin, ELEMENT)
        item.container = container
        for obj in objects((container,)):
            self.m.aliases.hold(obj.home, ELEMENT)
            if isinstance(container, Items) and not obj.immutable:
                self.m.aliases.join(obj.home, ELEMENT)
        return item

    def get(self, container: Value, key: Value, node: Hashable) -> Value:
        """Evaluate `container[key]`."""
        return self.m.each(container, lambda arm: self._get(arm, key, node))

    def _get(self, container: Value, key: Value, node: Hashable) -> Value:
        m = self.m
        if hook := m.attributes.special(container, "__getitem__"):
            return m.calls.call(hook, [key], {}, node)
        if is_only(container, SEQUENCES | {"none"}) and is_only(key, NUMERIC):
            size, index = m.operators.size(container), amount(key)
            m.throw(or_(le(size, index), lt(add(index, size), ZERO)), "IndexError")
        elif _fills_itself(container):
            assert isinstance(container, Obj)
            self.resize(container, self.count(high=ONE))
            return self.element(container)
        field = key_field(key)
        if field is None:
            m.may_raise(m.derived(container, key))
            return self._indexed(container, key)
        m.may_misuse(container)
        value = m.objects.field(container, field)
        is_dict = kinds(container) == only("dict")
        if field[1] != 0 or is_dict:
            plainly = project(value, lambda arm: TRUE if arm is ABSENT else FALSE)
            error = "KeyError" if is_dict or not isinstance(field[1], int) else m.unknown(m.derived(container))
            m.throw(has_tag(value, ABSENT_TAG) if m.catching else plainly, error)
        else:
            m.may_raise(m.derived(container))
        return value

    def _indexed(self, container: Value, key: Value) -> Value:
        """Return an item by a computed index. A scanner's inner loop often reads first what its outer one just did."""
        m, item = self.m, self.element(container, key)
        if not isinstance(container, Obj) or not isinstance(item, Obj) or m.loop is None or not is_only(key, {"int"}):
            return item
        if container.kinds in (only("dict"), only("object")):
            return item
        # A key that nothing has: it reads the same for as long as no item is changed by a computed key.
        version = m.heap.read(container, ("key", Marker.ABSENT))
        earlier = self._last_read.get(container)
        if earlier is None or earlier.loop not in (m.loop, m.loop.parent):
            self._last_read[container] = _Read(m.loop, version, amount(key), item)
            return item
        if isinstance(version, Obj):
            item.origin = item.origin._replace(causes=item.origin.causes | m.precision.pending(version.origin.causes))
        unchanged = project(version, lambda a: project(earlier.version, lambda b: TRUE if a is b else FALSE))
        if earlier.loop is m.loop and earlier.place is not amount(key):
            self._last_read[container] = _Read(m.loop, version, amount(key), item)
            return item
        return choice(and_(unchanged, eq(earlier.place, amount(key))), earlier.item, item)

    def slice(self, container: Value, bounds: Sequence[Value], node: Hashable) -> Value:
        """Evaluate `container[low:high:step]`."""
        m = self.m
        found = (kinds(container) or frozenset()) - {"none", "absent"}
        if any(m.attributes.special(arm, "__getitem__") for arm in arms(container)):
            return self.get(container, m.unknown(), node)
        m.may_reject(container, *bounds)
        size = m.operators.size(container)

        def clamp(bound: Value, default: Term) -> Term:
            def one(arm: Value) -> Term:
                if isinstance(arm, Const) and arm.value is None:
                    return default
                index = amount(arm) if amount(arm).sort <= Sort.PRESUMED and is_only(arm, NUMERIC) else self.count()
                return ite(lt(index, ZERO), _greater(add(size, index), ZERO), ite(le(index, size), index, size))

            return project(bound, one)

        stepped = not (isinstance(bounds[2], Const) and bounds[2].value in (None, 1))
        length = (
            self.count(high=size) if stepped else _greater(sub(clamp(bounds[1], size), clamp(bounds[0], ZERO)), ZERO)
        )
        made = self.make(node, min(found) if len(found) == 1 else "list", length, container)
        made.kinds = found or SEQUENCES
        if made.origin.role is not Role.OUTSIDE or any(obj.head for obj in objects((container,))):
            made.origin = made.origin._replace(role=Role.WIDENED)
        return made

    def set(self, container: Value, key: Value | None, value: Value, node: Hashable) -> None:
        """Evaluate `container[key] = value`, or delete the item if that is `ABSENT`. No key means a slice."""

        def one(arm: Value) -> Value:
            deleting = value is ABSENT
            if hook := self.m.attributes.special(arm, "__delitem__" if deleting else "__setitem__"):
                return self.m.calls.call(hook, [key or self.m.unknown(), *([] if deleting else [value])], {}, node)
            if isinstance(arm, Obj):
                self._set(arm, key, value)
            return NONE

        self.m.each(container, one)

    def _set(self, obj: Obj, key: Value | None, value: Value) -> None:
        m = self.m
        field = None if key is None else key_field(key)
        m.heap.keep(obj, field, value)
        m.may_reject(obj)
        if key is None:
            m.heap.clobber(obj, CONTENTS)
            return
        if field is None or value is ABSENT:
            m.may_raise(m.derived(obj, key))
        if value is ABSENT:
            self.resize(obj, number(-1), "deleting from it")
        elif not is_only(obj, {"list", "none"}):
            known = field is not None and isinstance(field[1], str)
            added = (
                ite(has_tag(m.heap.read(obj, field), ABSENT_TAG), ONE, ZERO)
                if field and known
                else self.count(low=ite(eq(m.operators.size(obj), ZERO), ONE, ZERO) if obj.fresh else ZERO, high=ONE)
            )
            self.resize(obj, added)
        # An index may name the same item as a negative one, and deleting it moves the rest.
        if field is None or (isinstance(field[1], int) and obj.kinds != only("dict")):
            m.heap.clobber(obj, ("key",))
        if field is not None and not (value is ABSENT and isinstance(field[1], int)):
            m.heap.write(obj, field, value)

    def resize(self, obj: Obj, change: Term, how: str = "") -> None:
        """Change a length. `how` names an operation that only a builtin container is sure to honour."""
        m = self.m
        size: Value = from_number(add(m.operators.size(obj), change))
        if how and not is_only(obj, SIZED | {"none"}):
            claim = f"{f'`{obj.label}`' if obj.label else 'the container'} is a builtin one, whose length {how} changes"
            size = choice(m.assumption(claim), size, from_number(self.count()))
        m.heap.write(obj, LEN, size)

    def contains(self, container: Value, item: Value, node: Hashable) -> Term:
        """Return the condition for `item in container`."""
        m = self.m

        def one(arm: Value) -> Value:
            if hook := m.attributes.special(arm, "__contains__"):
                return from_truth(m.operators.truth(m.calls.call(hook, [item], {}, node)))
            if isinstance(arm, Items):
                return from_truth(or_(*(m.operators.equal(item, part) for part in arm.items)))
            if isinstance(arm, Span) and is_only(item, {"int"}) and arm.step == 1:
                return from_truth(and_(le(arm.start, amount(item)), lt(amount(item), arm.stop)))
            if isinstance(item, Const) and isinstance(item.value, str) and not isinstance(arm, Keywords):
                return from_truth(not_(has_tag(m.objects.field(arm, ("key", item.value)), ABSENT_TAG)))
            origin = m.derived(arm, item)
            if any(obj.head for obj in objects((arm,))) or not isinstance(arm, Obj) or arm.fresh:
                origin = m.derived(item) if m.derived(arm).role is not Role.OUTSIDE else origin
            found = m.flag("contains", origin)
            is_used_up = isinstance(arm, Obj) and (arm.kinds == only("view") or arm in m.calls.suspended)
            return from_truth(found if is_used_up else m.operators.as_before((item, "in", arm), found))

        m.may_reject(container)
        return m.operators.truth(m.each(container, one))

    def length(self, iterable: Value) -> Term | None:
        """Return how many items iterating gives, if that is sure."""
        if isinstance(iterable, Span):
            steps = scale(floor(scale(sub(iterable.start, iterable.stop), Fraction(1, iterable.step))), -1)
            return _greater(steps, ZERO)
        return self.m.operators.size(iterable) if is_only(iterable, SIZED | {"none"}) else None

    def item_at(self, iterable: Value, index: Term) -> Value:
        """Return the item that iterating gives after `index` others."""
        if isinstance(iterable, Span):
            return from_number(add(iterable.start, scale(index, iterable.step)))
        if isinstance(iterable, Items) and 0 < len(iterable.items) <= 8:
            value = iterable.items[-1]
            for place, item in enumerate(iterable.items[:-1]):
                value = choice(eq(index, number(place)), item, value)
            return value
        return self.element(iterable)


def _greater(left: Term, right: Term) -> Term:
    return ite(le(right, left), left, right)


def _fills_itself(container: Value) -> bool:
    """Whether reading a missing key adds it, or at least does not raise."""
    known = container.known if isinstance(container, Obj) and container.kinds in (None, only("object")) else None
    return known in (External("collections.defaultdict()"), External("collections.Counter()"))

"""The state of a graph as a value.

A *store* has a field for each channel. No node ever gets it, so nothing changes it: each superstep makes a new
one, whose fields are worked out only when something reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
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
    ite,
    le,
    not_,
    number,
    scale,
    sub,
)
from dataflow.analysis.symbolic.aliases import ELEMENT
from dataflow.analysis.symbolic.fates import fate_of
from dataflow.analysis.symbolic.scalars import amount, has_tag, is_only, tag
from dataflow.analysis.symbolic.summaries import variable
from dataflow.analysis.symbolic.values import (
    ABSENT,
    LEN,
    NO,
    Const,
    Field,
    Items,
    Number,
    Obj,
    Origin,
    Value,
    arms,
    choice,
    from_number,
    map_arms,
)
from dataflow.graph.channels import RESUMED_STEPS, Builtin, Channel, Start, StateModel, View
from dataflow.syntax.known import Instance, Known

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.log import Entry
    from dataflow.analysis.symbolic.machine import Machine

LABEL = "state"
_GIVEN = Origin(Role.GIVEN, 0)
_UNDECLARED = Channel()


class Written(NamedTuple):
    """What one node wrote: `value` gives it for a key, or `ABSENT`. A `repeated` node may have run many times."""

    value: Callable[[str], Value]
    node: str
    repeated: bool = False
    sets_ids: Callable[[], bool] = bool  # Whether it may choose the ids of its messages.
    spells_out: Callable[[str], Term] = lambda key: FALSE  # When it surely has a key, whatever the value is.


def channel_field(key: str) -> Field:
    return ("channel", key)


class Stores:
    def __init__(self, machine: Machine, model: StateModel) -> None:
        self.m, self.model = machine, model

    def channel(self, key: str) -> Channel | None:
        """Return a key's channel, or None if the graph drops what is written to it."""
        found = self.model.channels.get(key)
        if self.model.closed or (found and not found.guessed):
            return found
        if self.model.is_one_value:
            return found or _UNDECLARED
        if key == "messages":
            return Channel(Builtin.MESSAGES, "list")
        self.m.notes[f"`{key}`, whose declaration cannot be seen, is a key of the state and has no reducer"] = None
        return found or _UNDECLARED

    def read(self, store: Value, key: str, heap: Entry) -> Value:
        self.m.precision.tracked.add(channel_field(key))
        return self.m.objects.field(store, channel_field(key), heap)

    def make(self, node: Hashable, value: Callable[[str], Value]) -> Obj:
        m, heap, time = self.m, self.m.state.heap, self.m.now()

        def initial(field: Field) -> Value | None:
            with m.recalling(heap, time):
                return value(field[1]) if field[0] == "channel" else None

        made = m.objects.fresh(node, "object", initial)
        made.label = LABEL
        return made

    def first(self) -> Obj:
        """Return the store that a run begins with: that of any visible call, or else anything."""
        m, starts = self.m, self.model.starts
        picks = [m.flag("this call", _GIVEN) for _ in starts[1:]]

        def value(key: str) -> Value:
            channel = self.channel(key)
            if channel is None:
                return ABSENT
            unknown = self._given(key, channel)
            found = self._started(starts[0], key, channel) if starts else None
            result = found or unknown
            for pick, start in zip(picks, starts[1:], strict=True):
                result = choice(pick, self._started(start, key, channel) or unknown, result)
            return result

        return self.make("first", value)

    def _given(self, key: str, channel: Channel) -> Value:
        by_attribute = self.model.view.style in ("attributes", "model")
        label = f"input.{key}" if by_attribute else f"input[{key!r}]"
        if channel.reducer is Builtin.IS_LAST_STEP:
            return NO  # It is true only at the recursion limit, which is judged apart.
        value = Obj(_GIVEN, ("object", "input", key))
        value.label = label
        if channel.reducer is Builtin.REMAINING_STEPS:
            value.label, value.kinds, value.sort = "recursion_limit", frozenset({"int"}), Sort.INT
            return from_number(add(amount(value), number(RESUMED_STEPS)))
        if channel.kind == "int" and channel.reducer is Builtin.ADD:
            value.kinds, value.sort = frozenset({"int"}), Sort.INT
            return value
        if channel.declared is not None:
            self.m.objects.annotate(value, channel.declared.node, channel.declared.scope)
        if channel.kind == "int" and channel.declared and not isinstance(getattr(channel.default, "value", 0), float):
            value.kinds = frozenset({"int", "none"})
        if channel.reducer is Builtin.MESSAGES or (channel.kind == "list" and channel.reducer):
            value.kinds = frozenset({"list"})
        elif value.kinds is not None and not by_attribute:
            value.kinds |= {"absent"}
        if channel.default is not None and channel.default.value != ():
            self.m.objects.set_defaults(value, [channel.default.value])
        return value

    def _started(self, start: Start, key: str, channel: Channel) -> Value | None:
        """Return what a visible call gives a key, and note that a proof which reads it rests on that."""
        plain = channel.reducer in (None, Builtin.ADD, Builtin.MESSAGES)
        known = start.values.get(key) or (channel.default if key in start.absent and not channel.reducer else None)
        found: Value
        if not plain or (known is None and key not in start.absent):
            return None
        if known is not None:
            empty = known.value == ()
            found, text = (self._empty(key), "[]") if empty else (Const(known.value), repr(known.value))
        elif channel.reducer is None and self.model.view.style == "keys":
            found, text = ABSENT, "missing"
        elif channel.reducer and channel.kind in ("int", "list") and not channel.optional:
            found, text = (Const(0), "0") if channel.kind == "int" else (self._empty(key), "[]")
        else:
            return None
        self.m.notes[f"`{key}` starts as {text}, as in the call at line {start.position.line}"] = None
        return found

    def _empty(self, key: str) -> Obj:
        made = self.m.containers.sequence(("start", key), "list", [])
        made.origin = _GIVEN
        return made

    def snapshot(self, store: Value, view: View, node: Hashable, extra: Written | None = None) -> Obj:
        """Return what a node or router is handed. It is new each time, so writes to it are lost."""
        m, heap = self.m, self.m.state.heap
        kinds = {"keys": ("key",), "unknown": ("key", "attr")}.get(view.style, ("attr",))

        def initial(field: Field) -> Value | None:
            if field == LEN:
                return Const(1) if kinds == ("attr",) else None
            if field[0] not in kinds or not isinstance(key := field[1], str):
                return None
            channel = self.channel(key)
            if channel is None or (view.keys is not None and key not in view.keys):
                return (extra.value(key) if extra else ABSENT) if field[0] == "key" else None
            if self.model.focus is not None and key not in self.model.focus:
                return m.unknown(Origin(Role.WIDENED, made.origin.time))
            value = self.read(store, key, heap)
            if key in view.validated:
                value = m.unknown(Origin(Role.WIDENED, made.origin.time))
            elif view.style == "model" and channel.kind in ("list", "dict", "set"):
                value = map_arms(value, lambda arm: self._copy(arm, (node, key), heap, made.origin))
            m.heap.keep(made, field, value)
            return value

        made = m.objects.fresh(node, "dict" if view.style == "keys" else "object", initial, m.origin(Role.OUTSIDE))
        made.label = LABEL
        if view.style == "unknown":
            made.kinds = frozenset({"dict", "object"})
        elif view.style != "keys" and view.schema is not None:
            made.known = Instance(view.schema, exact=True)
        return made

    def _copy(self, value: Value, node: Hashable, heap: Entry, origin: Origin) -> Value:
        """Return the copy of a container that pydantic makes when it validates the state."""
        if not isinstance(value, Obj):
            return value
        made = self.m.objects.fresh(node, "object", lambda field: self.m.heap.read(value, field, heap), origin)
        made.kinds, made.label = value.kinds, value.label
        made.scalars["tag"] = tag(value)
        return made

    def merged(self, store: Value, writes: list[Written], node: Hashable) -> Obj:
        """Return the store after a superstep."""
        m = self.m
        # A reducer of the author's is code, which has to be walked here and now.
        called = {
            key: self._reduce_all(store, writes, key, channel, m.state.heap, node)
            for key, channel in self.model.channels.items()
            if isinstance(channel.reducer, Known) and channel_field(key) in m.precision.tracked
        }
        heap, origin = m.state.heap, m.origin(Role.WIDENED)

        def value(key: str) -> Value:
            channel = self.channel(key)
            if channel is None:
                return ABSENT
            if channel.reducer is Builtin.REMAINING_STEPS:
                return from_number(sub(amount(self.read(store, key, heap)), ONE))
            if isinstance(channel.reducer, Known):
                return called.get(key) or m.unknown(origin._replace(causes=frozenset({("reducer", key)})))
            return self._reduce_all(store, writes, key, channel, heap, node)

        return self.make(node, value)

    def _reduce_all(
        self, store: Value, writes: list[Written], key: str, channel: Channel, heap: Entry, node: Hashable
    ) -> Value:
        value = self.read(store, key, heap)
        for index, written in enumerate(writes):
            new = written.value(key)
            skipped = and_(has_tag(new, ABSENT_TAG), not_(written.spells_out(key)))
            if skipped is not TRUE:
                changed = self._reduce(channel, value, new, written, (node, key, index), alone=len(writes) == 1)
                value = choice(skipped, value, changed)
        return value

    def _reduce(
        self, channel: Channel, old: Value, new: Value, written: Written, node: Hashable, *, alone: bool
    ) -> Value:
        m, reducer = self.m, channel.reducer
        if reducer is None:
            return _present(new)
        overwrites = m.graph_library.overwrites
        if any(self._may_overwrite(arm) for arm in arms(new) if arm not in overwrites):
            origin = m.origin(Role.WIDENED, m.derived(new).causes)
            if reducer is Builtin.MESSAGES:  # Only its length is in doubt: it still ends with what the node wrote.
                return self._grown(node, m.containers.count(origin), _present(new), written)
            return m.unknown(origin)
        if any(arm in overwrites for arm in arms(new)):
            if not alone or isinstance(reducer, Known):
                return m.unknown()

            def one(arm: Value) -> Value:
                if arm not in overwrites:
                    return self._reduce(channel, old, arm, written, node, alone=True)
                value = overwrites[arm]
                return self._grown(node, m.operators.size(value), value, written) if channel.kind == "list" else value

            return map_arms(_present(new), one)
        if reducer is Builtin.MESSAGES:
            return map_arms(_present(new), lambda arm: self._add_messages(old, arm, written, node))
        if reducer is Builtin.ADD:
            return self._add(channel, old, _present(new), written, node)
        if not isinstance(reducer, Known) or written.repeated or not alone:
            return m.unknown()
        for scope in m.effects.scopes_of(reducer):
            # One that changes its argument does so again for each router.
            for name in [p.arg for p in scope.parameters if p.arg != scope.receiver][:1]:
                if fate_of(m.effects, scope, variable(scope, name)).changed or (
                    channel.kind != "int" and f"{name} +=" in scope.text
                ):
                    return m.unknown()
        func = m.variables.value_of(reducer)
        m.precision.opened.add(node)
        # A channel whose type gives it no first value takes its first update as it is.
        skip = has_tag(new, ABSENT_TAG)
        first = FALSE if channel.kind and not channel.optional else has_tag(old, ABSENT_TAG)
        return m.branch(ite(skip, TRUE, first), lambda: new, lambda: m.calls.call(func, [old, _present(new)], {}, node))

    def _may_overwrite(self, new: Value) -> bool:
        """Whether an update may be an `Overwrite` that was not seen being made, or its form as a dict."""
        if not isinstance(new, Obj) or is_only(new, {"list", "str", "int", "float", "bool", "none", "absent"}):
            return False
        return any(self.m.names.project.having("words", word) for word in ("Overwrite", "__overwrite__"))

    def _add(self, channel: Channel, old: Value, new: Value, written: Written, node: Hashable) -> Value:
        m = self.m
        if channel.kind in ("int", "float") and not channel.optional:
            step = amount(new)
            if written.repeated:
                step = scale(m.containers.count(), step.data) if step.op == "const" else amount(m.unknown())
            total = add(amount(old), step)
            return from_number(total) if total.sort <= Sort.PRESUMED else Number(m.operators.rounded(total))
        if channel.kind != "list" or channel.optional:
            return m.unknown(m.origin(Role.WIDENED, m.derived(old, new).causes))
        grown = m.containers.count() if written.repeated else m.operators.size(new)
        return self._grown(node, add(m.operators.size(old), grown), new, written)

    def _add_messages(self, old: Value, new: Value, written: Written, node: Hashable) -> Value:
        """A message replaces one that has its id, and a `RemoveMessage` deletes it. Any other is appended."""
        m = self.m
        before = m.operators.size(old)
        items = self._items(new)
        size: Term
        if m.names.project.having("words", "RemoveMessage"):
            size = m.containers.count()
        elif items is not None and all(map(_is_new, items)) and not written.repeated:
            claim = m.assumption(f"each message that `{written.node}` returns is new, and replaces no earlier one")
            given = ONE if items == [new] else m.operators.size(new)
            size = ite(claim, add(before, _distinct(given, written, before)), m.containers.count(low=before))
            if written.sets_ids():
                size = m.containers.count(low=size)
        elif is_only(new, {"list"}) and not written.repeated:
            given = m.operators.size(new)
            claim = m.assumption(f"the messages that `{written.node}` returns differ from one another")
            apart = ite(le(ONE, given), ONE, given) if written.sets_ids() else given
            least = ite(claim, ite(le(before, apart), apart, before), before)
            size = m.containers.count(m.origin(Role.WIDENED, m.derived(new).causes), least, add(before, given))
        else:
            size = m.containers.count(m.origin(Role.WIDENED, m.derived(new).causes), before)
        return self._grown(node, size, new, written)

    def _items(self, new: Value) -> list[Value] | None:
        """Return the items that a short list was written with; a lone message or reply stands for itself."""
        if isinstance(new, Items | Const) or is_only(new, {"str", "object", "dict"}):
            return [new]
        if not isinstance(new, Obj):
            return None
        if new.home[0] == "result" and getattr(new.home[1], "text", "").endswith("invoke"):
            return [new]
        size = new.initial(LEN) if new.initial and new.fresh else None
        if not isinstance(size, Const) or size.value > 8 or new.initial is None:
            return None
        items = [new.initial(("key", index)) for index in range(size.value)]
        return [item for item in items if item] if all(items) else None

    def _grown(self, node: Hashable, size: Term, new: Value, written: Written) -> Obj:
        """Return a list that ends with what a node wrote."""
        m, heap = self.m, self.m.state.heap
        origin = m.origin(
            Role.OUTSIDE, {cause for arm in arms(new) if isinstance(arm, Obj) for cause in arm.origin.causes}
        )
        items = None if written.repeated else self._items(new)

        def initial(field: Field) -> Value | None:
            if (
                field == ("key", -1)
                and items
                and all(isinstance(arm, Obj) and not is_only(arm, {"dict", "str"}) for arm in arms(items[-1]))
            ):
                now = Const(1) if items == [new] else m.objects.field(new, LEN, heap)
                return choice(eq(amount(now), number(len(items))), items[-1], Obj(origin, ELEMENT))
            return from_number(size) if field == LEN else None

        return m.objects.fresh(node, "list", initial, origin)


def _distinct(given: Term, written: Written, before: Term) -> Term:
    """Return how many of some messages are surely appended. Those with chosen ids may all replace earlier ones."""
    return ite(and_(le(before, ZERO), le(ONE, given)), ONE, ZERO) if written.sets_ids() else given


def _present(value: Value) -> Value:
    """Return a value without its absent arms, for use where it is known to be there."""
    stand_in = next((arm for arm in arms(value) if arm is not ABSENT), value)
    return map_arms(value, lambda arm: stand_in if arm is ABSENT else arm)


def _is_new(message: Value) -> bool:
    """Whether nothing suggests that a message was taken from the state."""
    return all(
        not isinstance(arm, Obj)
        or arm.fresh
        or arm.home[0] == "result"
        or (arm.origin.role is Role.OUTSIDE and _from_call(arm))
        for arm in arms(message)
    )


def _from_call(obj: Obj) -> bool:
    return obj.home[0] == "result" or (obj.parent is not None and _from_call(obj.parent))

"""What a variable or a field holds at a point: look back for the instructions that may have written it.

The facts say which those are. All others leave it alone, and are not looked at.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.encode.concurrent_writers import ConcurrentWriters
from dataflow.analysis.encode.effects import Effects
from dataflow.analysis.encode.encoding import Encoding, Location, among, shape_for
from dataflow.analysis.encode.frames import Frame, Site, end_of, site_of
from dataflow.analysis.encode.path_conditions import endings, merge
from dataflow.analysis.encode.values import (
    Const,
    Head,
    Items,
    Number,
    Shape,
    Stream,
    Symbol,
    Value,
    arms,
    choice,
    each,
    has_more_ways_than,
    shape_of,
    unknown,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin
from dataflow.analysis.facts.interference import Interference
from dataflow.analysis.facts.writers import LENGTH, Change, Field, Place
from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Loop, Op, Storage, Variable
from dataflow.analysis.ir.cfg import Edge, control_flow, raiser
from dataflow.analysis.ir.chains import accesses
from dataflow.analysis.logic.relation import Relation, Role
from dataflow.analysis.logic.terms import ZERO, Sort, le

# How a head's next value is found, given what reads a place at a point.
Following = Callable[[Callable[[Site], Value | None]], Value | None]


class Memory:
    def __init__(
        self, e: Encoding, check: Callable[[Value], Value], following: Callable[[Relation], Following]
    ) -> None:
        self.e, self.check, self.following = e, check, following
        self.concurrent_writers = ConcurrentWriters(e)
        self._readers: dict[Location, Reader] = {}

    def reader(self, location: Location, source: Instruction) -> Reader:
        if location not in self._readers:
            self.e.locations[location] = source
            self._readers[location] = Reader(self, location, source)
        return self._readers[location]

    def load(self, holder: Value, field: Field, site: Site, source: Instruction, *, as_stored: bool = False) -> Value:
        """Return an object's field. Unless it is wanted `as_stored`, that allows for code which may run at any time."""

        def leaf(arm: Value) -> Value | None:
            if not isinstance(arm, Symbol):
                return self._of_plain(arm, field, site, _load_of(None, field, source))
            reader = self.reader(Location(arm, field), _load_of(arm.source, field, source))
            if arm.is_immutable:
                return reader.initial
            return reader.before(site) or reader.initial if as_stored else reader.load(site)

        if has_more_ways_than(holder, limits.CHOICES) or sum(1 for _ in arms(holder)) > limits.INLINE_TARGETS * 4:
            return self.unknown(field, Role.WIDENED, site, _load_of(None, field, source))
        return each(holder, leaf) or self.unknown(field, Role.WIDENED, site, _load_of(None, field, source))

    def _of_plain(self, arm: Value, field: Field, site: Site, source: Instruction) -> Value | None:
        """Return None where the load would raise."""
        kind, key = field
        plain = arm.value if type(arm) is Const and isinstance(arm.value, str | bytes | tuple) else None
        count = len(arm.items) if type(arm) is Items else None if plain is None else len(plain)
        if count is not None and kind == "length":
            return Const(count)
        if count is not None and kind == "item" and type(key) is int and -count <= key < count:
            return arm.items[key]() if type(arm) is Items else Const(plain and plain[key])
        if type(arm) is Stream and kind == "length" and arm.length is not None:
            return Number(arm.length)
        if (type(arm) is Const and arm.value is None) or (kind == "length" and type(arm) in (Const, Number)):
            return None
        return self.unknown(field, Role.WIDENED, site, source)

    def unknown(self, field: Field, role: Role, site: Site | None, source: Instruction) -> Value:
        if field != LENGTH:
            return self.e.symbol(role, site, source)
        size = unknown("", Sort.INT, role, site)
        size.facts = le(ZERO, size)
        return Number(size)


class Reader:
    """Reads one location. A method gives None for a path on which its object does not exist."""

    def __init__(self, memory: Memory, location: Location, source: Instruction) -> None:
        self.memory, self.e, self.location, self.source = memory, memory.e, location, source
        self.holder, self.field = location
        self.object = self.holder if isinstance(self.holder, Symbol) else None
        variable = self.field.key if isinstance(self.field.key, Variable) else None
        self.variable = variable
        self.is_local = variable is not None and variable.storage in (Storage.LOCAL, Storage.MEMBER)
        self.allocation_site = self.object.site if self.object else self.holder.caller if self.holder else None
        self._entries: dict[tuple[Frame, Block], Value | None] = {}
        self._afters: dict[Site, Value | None] = {}
        self._writers: dict[Frame, tuple[list[tuple[int, int]], list[Instruction]]] = {}

    @cached_property
    def place(self) -> Place:
        return self.e.place(self.field, self.object) if self.object else Place(self.field)

    @cached_property
    def interference(self) -> Interference:
        if self.object is not None and self.object.source is None and self.field.kind != "attribute":
            return Interference(anytime=Change.ANY, is_threaded=True)
        found = self.e.interferences.of(self.place)
        steps = [step for step, change in found.direct.items() if change != Change.ANY and self.field != LENGTH]
        self.e.is_unsure |= any(found.is_partial or step.code is not self.e.root.code for step in steps)
        return found

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.e, self.location, self.source, self.place, self.interference, self.label)

    @property
    def label(self) -> str:
        if self.variable is not None:
            return self.variable.name if "%" not in self.variable.name else ""
        owner = self.object.label if self.object else ""
        return spelt(owner, self.field) if owner else ""

    def load(self, site: Site) -> Value:
        """Return what a load gives."""
        if self.is_local:
            return self.before(site) or self.initial
        if site.frame.static:
            return self.e.symbol(Role.GIVEN, None, self.source) if self.field != LENGTH else self.snapshot(None)
        self.e.reads_shared_state |= self.object is None or not self.object.is_fresh
        if self._is_new(site):
            return self.initial
        stored = self.before(site) or self.initial
        return self.memory.concurrent_writers.applied(stored, site, self.effects)

    def _is_new(self, site: Site) -> bool:
        """Whether the object was got in this very block, and only loads have run since."""
        made = self.object.site if self.object and not self.object.is_fresh and type(self.object) is Symbol else None
        if made is None or made[:2] != site[:2]:
            return False
        between = site.block.instructions[made.index + 1 : site.index]
        return all(step.op is Op.LOAD or (step.op is Op.STORE and step.args[1:] == ()) for step in between) and not any(
            step in self.interference.at for step in between if type(step.data) is str and step.data != self.field.key
        )

    def before(self, site: Site) -> Value | None:
        frame = site.frame
        if self.is_local and self.variable is not None and len(stores := self._writers_in(frame)[1]) == 1:
            return self.e.value(frame, stores[0].args[0]) if self._is_settled(stores[0], site) else self._walk(site)
        return self._walk(site)

    def _is_settled(self, store: Instruction, site: Site) -> bool:
        """Whether a variable's only store gave it the value that it has at a point."""
        return store.op is Op.STORE and store.block.loop is None and store.order < (site.block.number, site.index)

    def _walk(self, site: Site) -> Value | None:
        frame, block, index = site
        # A snapshot is taken before the instruction at its site, so its object is there already.
        if site == self.allocation_site and self.object is not None and (not index or site.instruction is block.end):
            return self.initial
        orders, writers = self._writers_in(frame)
        place = bisect_left(orders, (block.number, index)) - 1
        if place >= 0 and writers[place].block is block:
            return self.after(site_of(frame, writers[place]))
        return self._on_entry(frame, block)

    def _writers_in(self, frame: Frame) -> tuple[list[tuple[int, int]], list[Instruction]]:
        if frame not in self._writers:
            code = frame.code
            if self.is_local:
                assert self.variable is not None
                found = [access for access in accesses(code).get(self.variable, ()) if access.op is not Op.LOAD]
            else:
                made = self._made_in(frame)
                found = sorted({*self.effects.writers_in(code), *([made.instruction] if made else ())}, key=_order)
            self._writers[frame] = [step.order for step in found], found
        return self._writers[frame]

    def _made_in(self, frame: Frame) -> Site | None:
        """Return the instruction of a call by which the object came to be."""
        made = self.allocation_site.within(frame) if self.allocation_site else None
        return made if made is not None and made.index >= 0 else None

    def after(self, site: Site) -> Value | None:
        if site not in self._afters:
            self.e.spend()
            self._afters[site] = self._after(site)
        return self._afters[site]

    def _after(self, site: Site) -> Value | None:
        e, step = self.e, site.instruction
        if self.is_local:
            return e.operand(site, 0) if step.op is Op.STORE else None
        made = self._made_in(site.frame)
        if made is not None and made.time > site.time:
            return None
        is_constructed = (
            self.object is not None and self.object.is_fresh and [t.kind for t in self.object.avals] == ["instance"]
        )
        if self.object is not None and self.object.site == site and not is_constructed:
            return self.initial
        if not self.effects.runs_code(step) and made != site:
            return self.effects.direct(site, lambda: self.before(site))
        if made != site and (self.effects.is_put_off(step) or self.effects.is_of_copies(step)):
            return self.before(site)
        callees = e.callees(site) if made == site or self.effects.is_worth_opening(site) else None
        if callees is None:
            return self.effects.opaque(site, lambda: self.before(site), is_new=made == site)
        if not callees and made == site:
            return self.initial
        return among(callees, lambda callee: self._at_exit(callee.frame)) if callees else self.before(site)

    def _at_exit(self, frame: Frame) -> Value | None:
        edges = endings(frame, Op.RETURN)
        return merge(self.e, frame, edges, frame.code.blocks[0], lambda edge: self._walk(end_of(frame, edge.source)))

    def on_edge(self, frame: Frame, edge: Edge) -> Value | None:
        if not edge.is_raised:
            return self._walk(end_of(frame, edge.source))
        return self._when_raising(site_of(frame, raiser(edge.source)))

    def _when_raising(self, site: Site) -> Value | None:
        """An instruction that raises may have done any part of its work."""
        step = site.instruction
        if self.is_local or not self.effects.is_written_by(step) or self.effects.is_put_off(step):
            return self._walk(site)
        if not self.effects.runs_code(step) and step.op in (Op.STORE, Op.DELETE):
            return self._walk(site)
        callees = self.e.callees(site) if self.effects.runs_code(step) and self.effects.is_worth_opening(site) else None
        if callees is None or not self.effects.is_counted:
            return self.effects.opaque(site, lambda: self._walk(site), is_new=False)
        states: dict[Value | None, None] = (
            {self._walk(site): None} if any(one.frame.may_reject for one in callees) else {}
        )
        for frame, *_ in callees:
            for block in frame.code.blocks:
                if block.handler is None and control_flow(frame.code).is_live[block.number]:
                    inside = (site_of(frame, one) for one in block.instructions if one.may_raise)
                    states.update((self._when_raising(one), None) for one in inside if self.e.may_raise(one))
        found: Value | None = None
        for state in states:
            found = choice(self.e.flag(site), state, found) if state and found else state or found
        return found or self._walk(site)

    def _on_entry(self, frame: Frame, start: Block) -> Value | None:
        flow, block, passed = control_flow(frame.code), start, []
        orders = self._writers_in(frame)[0]
        while (frame, block) not in self._entries:
            passed.append(block)
            above, loop = (
                flow.dominator[block.number],
                block.loop if block.loop and block.loop.header is block else None,
            )
            if loop is not None and self._is_carried(frame, loop):
                self._entries[frame, block] = self._head(frame, loop)
            elif above is None or self._is_far(frame, block):
                self._entries[frame, block] = self._at_start(frame, block)
            elif loop is not None and self._stops_at(frame, loop):
                self._entries[frame, block] = self.snapshot(self._outside(frame, loop))
            elif bisect_left(orders, (above.number, 0)) != bisect_left(orders, (block.number, 0)) or self._has_loops(
                frame, above, block
            ):
                self._entries[frame, block] = self._merged(frame, block)
            else:
                block = above
        found = self._entries[frame, block]
        self._entries.update(((frame, one), found) for one in passed)
        return found

    def _has_loops(self, frame: Frame, above: Block, block: Block) -> bool:
        """Whether the object itself comes from the head of a loop that a step up to the dominator would pass over."""
        made = self.object.site.within(frame) if type(self.object) is Head and self.object.site else None
        return made is not None and above.number < made.block.number < block.number

    def _merged(self, frame: Frame, block: Block) -> Value | None:
        flow = control_flow(frame.code)
        edges = flow.entries[block.number]
        return merge(self.e, frame, edges, flow.dominator[block.number], lambda edge: self.on_edge(frame, edge))

    def _is_far(self, frame: Frame, block: Block) -> bool:
        target = self.e.target
        if frame is not self.e.root or target is None or block.loop is not None or frame.code.kind == "graph":
            return False
        return block.number < target.header.number - limits.HORIZON

    def _stops_at(self, frame: Frame, loop: Loop) -> bool:
        """Whether other code may have run before the loop in hand, though none does within it."""
        is_target = frame is self.e.root and loop is self.e.target and not self.is_local
        return is_target and self.memory.concurrent_writers.runs_only_before_loop(self.interference)

    def _outside(self, frame: Frame, loop: Loop) -> Site:
        return end_of(frame, control_flow(frame.code).dominator[loop.header.number] or frame.code.blocks[0])

    def _is_carried(self, frame: Frame, loop: Loop) -> bool:
        if type(self.object) is Head and self.object.site == Site(frame, loop.header, -1):
            return True
        orders, writers = self._writers_in(frame)
        inside = writers[bisect_left(orders, (loop.header.number, 0)) : bisect_left(orders, (loop.last + 1, 0))]
        if not inside or (self.allocation_site and self.allocation_site.is_in(frame, loop)):
            return False
        repeating = self.e.once(("repeating", loop), lambda: set(control_flow(frame.code).repeating(loop)))
        return any(step.block in repeating for step in inside)

    def _at_start(self, frame: Frame, block: Block) -> Value | None:
        if block.number:
            return self.snapshot(Site(frame, block, 0))
        if self.is_local or frame is self.holder:
            return None
        if frame.caller is not None:
            is_being_made = self.object is not None and self.object.site == frame.caller
            return self.initial if is_being_made else self._walk(frame.caller)
        if self.object is not None and self.object.site is not None and type(self.object) is not Head:
            return None
        if self.e.is_recursive and type(self.object) is not Head and self.effects.is_written:
            return self.head(self.e.relation(frame, None), Site(frame, block, -1), self.initial)
        return self.initial

    def snapshot(self, site: Site | None) -> Value:
        found = self.memory.unknown(self.field, Role.WIDENED if site else Role.GIVEN, site, self.source)
        if isinstance(found, Symbol):
            found.label = self.label
        return found

    @cached_property
    def initial(self) -> Value:
        """What the field held when its object was made or got, or the variable when the root was called."""
        owner = self.object
        if type(owner) is Head:
            return self._field_of(owner)
        if owner is not None and owner.initial and (given := owner.initial(self.field)):
            return given
        if owner is not None and self.field == LENGTH:
            return Number(owner.size)
        if owner is None and (given := self.e.in_memory.get(self.location)):
            return given
        role = Role.WIDENED if self.is_local or (owner and owner.is_fresh) else owner.role if owner else Role.GIVEN
        found = self.e.symbol(role, owner.site if owner else None, self.source)
        found.label, found.parent, found.causes = self.label, owner, owner.causes if owner else ()
        if self.field.kind == "item" and found.shape.types is not None and not (owner and owner.is_immutable):
            found.shape = found.shape._replace(types=None)
        return found

    def _head(self, frame: Frame, loop: Loop) -> Value | None:
        if type(self.object) is Head and self.object.site == Site(frame, loop.header, -1):
            return self.initial
        is_cut = frame.static or (not self.e.is_in_target(end_of(frame, loop.header)) and self._is_remote(frame, loop))
        if is_cut:
            return self.snapshot(None if frame.static else Site(frame, loop.header, 0))
        is_start = self._stops_at(frame, loop)
        entry = self.snapshot(self._outside(frame, loop)) if is_start else self._merged(frame, loop.header)
        if entry is None and not control_flow(frame.code).entries[loop.header.number]:
            entry = self.snapshot(None)
        return self.head(self.e.relation(frame, loop), Site(frame, loop.header, -1), entry)

    def _is_remote(self, frame: Frame, loop: Loop) -> bool:
        target = self.e.target
        if frame is not self.e.root or target is None or frame.code.kind == "graph":
            return False
        if loop.last - loop.header.number > limits.NEIGHBOURING_LOOP + len(target.blocks) * (target.header in loop):
            return True
        if target.header in loop:
            return False
        places = self.e.once("loop places", lambda: _places(frame.code))
        return places[target] - places[loop] > limits.EARLIER_LOOPS

    def head(self, relation: Relation, site: Site, entry: Value | None) -> Head:
        def following(head: Head) -> Value:
            return self.memory.following(relation)(self._walk) or head

        return self._new_head(relation, site, entry, following)

    def _field_of(self, owner: Head) -> Value:
        """A field of what a variable holds is, in the next pass, that field of what it then holds."""
        e, memory, site = self.e, self.memory, owner.site
        assert site is not None
        if owner.depth >= limits.FIELD_DEPTH:
            return memory.unknown(self.field, Role.WIDENED, Site(site.frame, site.block, 0), self.source)

        def at(holder: Value) -> Callable[[Site], Value | None]:
            return lambda point: memory.load(holder, self.field, point, self.source, as_stored=True)

        def following(head: Head) -> Value:
            return memory.following(owner.loop)(at(owner.next)) or head

        flow = control_flow(site.frame.code)
        edges, above = flow.entries[site.block.number], flow.dominator[site.block.number]
        if edges and site.block.number:
            entry = merge(e, site.frame, edges, above, lambda edge: at(owner.entry)(end_of(site.frame, edge.source)))
        else:
            entry = each(
                owner.entry,
                lambda arm: (
                    memory.reader(Location(arm, self.field), self.source).initial if isinstance(arm, Symbol) else None
                ),
            )
        head = self._new_head(owner.loop, site, entry, following)
        head.depth = owner.depth + 1
        return head

    def _new_head(
        self, relation: Relation, site: Site, entry: Value | None, following: Callable[[Head], Value]
    ) -> Head:
        is_bound = entry is not None
        entry = self.memory.check(entry) if entry else self.memory.unknown(self.field, Role.WIDENED, None, self.source)
        key = (self._key(), tuple(point.block for point in site.chain()))
        head = Head(relation, site, key, entry, following)
        head.source, head.label, head.is_length = self.source, self.label, self.field == LENGTH
        head.avals = (builtin("int"),) if head.is_length else self.e.resolver.abstract_values(self.source) or ANYTHING
        head.may_be_stale = (
            head.is_length
            and not (self.object and self.object.is_immutable)
            and bool(self.interference.anytime | self.interference.paused)
        )
        head.shape = shape_of(entry) if is_bound else Shape()
        if key in self.e.refinements.shapes:
            head.shape = head.shape.join(self.e.refinements.shapes[key])
        elif self._takes_an_answer(site):
            head.shape = head.shape.join(Shape())
        elif not head.is_length and head.shape.types is not None and not head.shape.types & {"int", "float", "_Absent"}:
            expected = shape_for(head.avals, Role.WIDENED)
            is_own = self.is_local and (expected.types is None) and not head.shape.types <= {"NoneType"}
            head.shape = (
                head.shape
                if is_own or head.shape.types == {"bool"}
                else head.shape.join(
                    expected._replace(sort=expected.sort if expected.types is None else head.shape.sort)
                )
            )
        self.e.heads.append(head)
        return head

    def _takes_an_answer(self, site: Site) -> bool:
        """Guess whether a local is assigned something of no known type, which saves a restart."""
        if not self.is_local or site.block.loop is None:
            return False
        values = (
            store.args[0] for store in self._writers_in(site.frame)[1] if store.block in site.block.loop and store.args
        )
        calls = (value.args[0] if value.op is Op.SUSPEND else value for value in values)
        return any(
            call.op is Op.CALL
            and self.e.program.calls.targets(call).method not in _COUNTING
            and not self.e.program.calls.targets(call).functions
            for call in calls
        )

    def _key(self) -> Hashable:
        owner = self.object
        return (owner.key if type(owner) is Head else owner.source if owner else None), self.field


_COUNTING = ("", "find", "rfind", "index", "count", "copy", "strip", "lstrip", "rstrip", "replace")


def _load_of(holder: Instruction | None, field: Field, requester: Instruction) -> Instruction:
    """Return an instruction that gives a field's value, for the facts. The one that asks may give something else."""
    place = field.key if field.kind == "attribute" else ITEM
    if field == LENGTH or (requester.op is Op.LOAD and requester.data == place):
        return requester

    def made(op: Op, args: tuple[Instruction, ...], data: object) -> Instruction:
        return Instruction(op, args, data, requester.node, requester.block, -1)

    owner = holder or made(Op.HAVOC, (), "an object that no instruction gives")
    return made(Op.LOAD, (owner,) if place else (owner, made(Op.CONST, (), field.key)), place)


def _places(code: Code) -> dict[Loop, int]:
    return {loop: place for place, loop in enumerate(code.body.loops)}


def _order(step: Instruction) -> tuple[int, int]:
    return step.order


def spelt(owner: str, field: Field) -> str:
    """Return a field as Python source."""
    kind, key = field
    return f"len({owner})" if kind == "length" else f"{owner}.{key}" if kind == "attribute" else f"{owner}[{key!r}]"

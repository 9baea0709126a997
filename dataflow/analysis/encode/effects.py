"""What one instruction does to one location. Where there is no rule, the location is havocked."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.encode.encoding import Encoding, Location
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import (
    ABSENT,
    NUMERIC,
    Const,
    Number,
    Symbol,
    Value,
    amount,
    choice,
    each,
    is_only,
    is_outside,
    tag,
    types,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, is_standard, types_of
from dataflow.analysis.facts.interference import Interference
from dataflow.analysis.facts.writers import LENGTH, Change, Field, Place
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import base_of, is_attribute, is_prim, per_code, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import ONE, TRUE, ZERO, Sort, Term, add, and_, eq, implies, le, number, sub
from dataflow.analysis.lower.pipelines import COPIES

Before = Callable[[], Value | None]
SIZED = ("list", "tuple", "str", "set", "frozenset", "dict", "deque", "bytes", "range")


class Effects:
    def __init__(
        self, e: Encoding, location: Location, source: Instruction, place: Place, interference: Interference, label: str
    ) -> None:
        self.e, self.source, self.place, self.interference, self.label = e, source, place, interference, label
        self.holder, self.field = location
        self.name = self.holder.label if isinstance(self.holder, Symbol) and self.holder.label else "the container"

    @cached_property
    def _by_code(self) -> dict[Code, list[Instruction]]:
        found: dict[Code, list[Instruction]] = {}
        for step in (*self.interference.at, *self.interference.handed):
            found.setdefault(step.code, []).append(step)
        return found

    @property
    def is_written(self) -> bool:
        return bool(self._by_code)

    def writers_in(self, code: Code) -> Iterator[Instruction]:
        yield from self._by_code.get(code, ())
        if self.interference.is_given and self.field.kind in ("item", "length") and code is self.e.root.code:
            yield from filter(self._may_write_an_alias, _mutations(code))

    def _may_write_an_alias(self, step: Instruction) -> bool:
        """Whether a write in the loop is to another container that the caller gave, and may have given twice."""
        target, container = self.e.target, _container(step)
        if step in self.interference.at or (target is not None and step.block not in target):
            return False
        if self.field.kind == "item" and step.op is Op.STORE and step.args[1].op is Op.CONST:
            if step.args[1].data != self.field.key:
                return False
        elif self.field.kind == "item" and step.op is Op.CALL and step.args[0].data in library.GROWING:
            return False
        root = base_of(container)
        avals = self.e.resolver.abstract_values(root)
        return type(root.data) is Variable and (
            root is not container or any(t.kind == "param" or t.detail == "declared" for t in avals)
        )

    def is_written_by(self, step: Instruction) -> bool:
        return step in self.interference.at

    def runs_code(self, step: Instruction) -> bool:
        """Whether an instruction writes by way of a function of the project."""
        return step in self.interference.at and step not in self.interference.direct

    @cached_property
    def is_counted(self) -> bool:
        """Whether the place is stepped, or is set by a function that tests a count."""
        stores = [step for step in self.interference.direct if step.op is Op.STORE]
        if self.field == LENGTH:
            return any(user.op is Op.PRIM and user.data in ORDERINGS for user in users(self.source))
        if any(is_prim(store.args[-1], "add", "iadd", "sub", "isub") for store in stores):
            return True
        return any(self.e.program.summaries.tests_a_count(step.code) for step in stores[: limits.INLINE_TARGETS * 2])

    @cached_property
    def is_a_flag(self) -> bool:
        values = [step.args[-1] if step.op is Op.STORE else step for step in self.interference.direct]
        return bool(values) and all(
            v.op is Op.CONST and (v.data is None or type(v.data) in (bool, str)) for v in values
        )

    def is_worth_opening(self, site: Site) -> bool:
        return self.is_counted or self.e.may_inline(site)

    def is_put_off(self, step: Instruction) -> bool:
        """Whether a call only makes a generator or a coroutine."""
        if step.op is not Op.CALL or step in self.interference.direct:
            return False
        targets = self.e.program.calls.targets(step)
        return targets.is_certain and not targets.classes and all(code.is_deferred for code, _ in targets.functions)

    def is_of_copies(self, step: Instruction) -> bool:
        """Whether a step stands for a pipeline's other branches, which have copies of all that only `x` leads to."""
        source = self.holder.source if isinstance(self.holder, Symbol) else None
        if source is None or step.op is not Op.CALL or getattr(step.args[0].data, "name", "") != COPIES:
            return False
        flow = self.e.points_to.aliases(source)
        return flow.is_complete and not flow.is_shared

    def opaque(self, site: Site, before: Before, *, is_new: bool) -> Value | None:
        step = site.instruction
        change = Change.ANY if is_new else self.interference.at.get(step, Change.ANY)
        self.e.has_skipped = True
        line = f" (line {step.position.line})" if step.position else ""
        return self.havoc(
            site, change, before, f"it turns on what `{step.text}` does{line}, which could not be followed"
        )

    def havoc(
        self, site: Site, change: Change, before: Before, why: str = "", role: Role = Role.WIDENED
    ) -> Value | None:
        """Return a value that has moved by any amount, one way or either."""
        old = before() if change != Change.ANY else None
        if change != Change.ANY and old is None:
            return None
        if old is not None and (self.field == LENGTH or (types(old) or NUMERIC) <= NUMERIC):
            step = unknown("", Sort.INT, role, site)
            moved = add(amount(old), step) if change == Change.UP else sub(amount(old), step)
            step.facts = le(ZERO, step)
            self.e.obstacles[step] = why
            return Number(moved)
        if self.field == LENGTH:
            size = unknown("", Sort.INT, role, site)
            size.facts = le(ZERO, size)
            self.e.obstacles[size] = why
            return Number(size)
        found = self.e.symbol(role, site, self.source, ANYTHING if self.field.kind == "item" else None)
        found.label, self.e.obstacles[found] = self.label, why
        return found

    def direct(self, site: Site, before: Before) -> Value | None:
        step = site.instruction
        if step not in self.interference.at:
            return self._assumed_unchanged(site, before)
        if type(step.data) is Variable:
            return self._variable(site, before)
        if self._is_through_its_module(site):
            return self.e.operand(site, 1)
        receiver = self._receiver(step)
        # A call may write it by a rule, and also run code that does.
        if receiver is None or self.interference.at[step] != self.interference.direct.get(step):
            return self.opaque(site, before, is_new=False)

        def leaf(arm: Value) -> Value | None:
            verdict = self._is_it(arm, receiver)
            if verdict is False:
                return before()
            written = self._written(site, before) if arm is self.holder or self._is_an_instance(arm) else None
            written = written or self.opaque(site, before, is_new=False)
            old = None if verdict else before()
            return choice(self.e.flag(site), written, old) if written and old else written

        return each(self.e.value(site.frame, receiver), leaf)

    def _assumed_unchanged(self, site: Site, before: Before) -> Value | None:
        step, old = site.instruction, before()
        if old is None:
            return None
        if step in self.interference.handed:
            callee = _spelling(step.args[0]) or "unseen code"
            what = f"the length of `{self.name}`" if self.field == LENGTH else f"`{self.label or self.name}`"
            assumed = self.e.assumption(f"`{callee}` does not change {what}")
            if self.field == LENGTH and assumed not in self.e.length_assumptions:
                self.e.length_assumptions.append(assumed)
        else:
            assumed = self.e.assumption(f"`{self.name}` and `{_container(step).text}` are different objects")
        return choice(assumed, old, self.havoc(site, Change.ANY, before) or old)

    def _variable(self, site: Site, before: Before) -> Value | None:
        step = site.instruction
        if step.data is not self.field.key or not isinstance(step.data, Variable):
            return self.opaque(site, before, is_new=False)
        value = self.e.operand(site, 0) if step.op is Op.STORE else self.e.widened(site)
        holder = self.e.holder_of(site.frame, step.data)
        if holder is self.holder:
            return value
        old = before()
        is_other = holder is not None and self.holder is not None and not (holder.static or self.holder.static)
        return old if is_other or old is None else choice(self.e.flag(site), value, old)

    def _is_through_its_module(self, site: Site) -> bool:
        """Whether an instruction is `module.name = value`, and the location is that very variable."""
        step, variable = site.instruction, self.field.key
        if not isinstance(variable, Variable) or step.op is not Op.STORE or step.data != variable.name:
            return False
        owner = self.e.operand(site, 0)
        is_global = variable.storage is Storage.GLOBAL
        return (
            is_global and isinstance(owner, Symbol) and owner.avals == (AbstractValue("module", variable.owner.module),)
        )

    def _receiver(self, step: Instruction) -> Instruction | None:
        """Return the object that an instruction writes, if there is a rule for how."""
        if step.op in (Op.STORE, Op.DELETE):
            is_named = step.data == self.field.key if self.field.kind == "attribute" else step.data is ITEM
            return step.args[0] if is_named and self.field.kind != "variable" else None
        if self.field.kind == "variable":
            return None
        if self.field.kind == "attribute":
            is_setattr = step.op is Op.CALL and step.data == ("", "", "") and step.args[2].op is Op.CONST
            return (
                step.args[1]
                if is_setattr and self.e.program.calls.targets(step).externals == ["builtins.setattr"]
                else None
            )
        if step.op is Op.PRIM:
            return step.args[0] if step.data in ("append", "extend", "merge", "iadd") else None
        is_method = step.op is Op.CALL and is_attribute(step.args[0]) and step.args[0].data in library.MUTATING
        return step.args[0].args[0] if is_method and not {"*", "**"} & set(step.data) else None

    def _is_it(self, value: Value, receiver: Instruction) -> bool | None:
        """Whether a value is the object, or None if it may be."""
        holder = self.holder
        if value is holder:
            return True
        if not isinstance(value, Symbol) or not isinstance(holder, Symbol):
            return False if isinstance(holder, Symbol) else None
        if self._is_an_instance(value) and (_is_newer(value, holder) or _is_newer(holder, value)):
            return False
        if self.field.kind != "attribute":
            return None
        if not self.e.program.classes.may_meet(value.avals, holder.avals):
            return False
        return False if self.e.interferences.writers.may_be(receiver, self.place) is False else None

    def _is_an_instance(self, value: Value) -> bool:
        """A store to a class shows through in each instance that has no such attribute of its own."""
        return isinstance(value, Symbol) and all(aval.kind not in ("class", "module") for aval in value.avals)

    def _written(self, site: Site, before: Before) -> Value | None:
        """Return what the field holds after an instruction writes the object, or None if there is no rule."""
        e, step = self.e, site.instruction
        if self.field.kind == "attribute":
            is_named = self.field.key == (step.args[2].data if step.op is Op.CALL else step.data)
            return e.operand(site, -1) if is_named and step.op is not Op.DELETE else None
        if step.op in (Op.STORE, Op.DELETE):
            if step.data is not ITEM or is_prim(step.args[1], "slice"):
                return None
            key = e.operand(site, 1)
            if self.field == LENGTH:
                return self._resized(
                    site,
                    before,
                    *(
                        (-1, -is_only(self.holder, "list", "dict", "deque"))
                        if step.op is Op.DELETE
                        else (0, int(not is_only(self.holder, "list")))
                    ),
                )
            return self._keyed(site, key, e.operand(site, 2) if step.op is Op.STORE else ABSENT, before)
        name = step.data if step.op is Op.PRIM else step.args[0].data
        name = {"iadd": "extend", "merge": "update"}.get(name, name)
        roles = step.data if step.op is Op.CALL else ("",)
        return self._length(site, name, before) if self.field == LENGTH else self._item(site, name, roles, before)

    def _keyed(self, site: Site, key: Value, value: Value, before: Before) -> Value | None:
        wanted = self.field.key
        if value is ABSENT and not (isinstance(wanted, str) and self._is_plain):
            return None

        def leaf(arm: Value) -> Value | None:
            if type(arm) is Const and (arm.value == wanted or _differ(arm.value, wanted)):
                return value if arm.value == wanted else before()
            old = before()
            is_it = eq(tag(arm), tag(Const(wanted))) if isinstance(wanted, str) else self.e.flag(site)
            return choice(is_it, value, old) if old else None

        return each(key, leaf)

    def _item(self, site: Site, name: str, roles: tuple[str, ...], before: Before) -> Value | None:
        e, key = self.e, self.field.key
        if not self._is_plain:
            return None
        if name == "append" and key == -1 and roles == ("",):
            return e.operand(site, 1)
        if not isinstance(key, str) and name != "update":
            return None
        if name == "clear":
            return ABSENT
        if name == "pop" and roles:
            return self._keyed(site, e.operand(site, 1), ABSENT, before)
        if name == "setdefault" and roles == ("", "") and (old := before()):
            return self._keyed(
                site, e.operand(site, 1), choice(eq(tag(old), ABSENT_TAG), e.operand(site, 2), old), before
            )
        if name != "update":
            return None
        if key in roles:
            return e.operand(site, 1 + roles.index(str(key)))
        if roles[:1] != ("",) or (old := before()) is None:
            return before()
        other = e.operand(site, 1)
        if not is_only(other, "dict") and site.instruction.op is Op.CALL and not is_outside(other):
            return None
        given = e.read(other, self.field, site, self.source)
        return given if old is ABSENT else choice(eq(tag(given), ABSENT_TAG), old, given)

    def _length(self, site: Site, name: str, before: Before) -> Value | None:
        count = len(site.instruction.args) - 1
        if name == "clear":
            return Const(0)
        if name in ("append", "appendleft", "insert"):
            return self._resized(site, before, int(self._takes_all), 1)
        if name in ("add", "setdefault"):
            return self._resized(site, before, 0, 1)
        if name in ("popleft", "popitem", "remove") or (name == "pop" and count < 2):
            return self._resized(site, before, -1, -1)
        if name in ("pop", "discard"):
            return self._resized(site, before, -1, 0)
        if name in ("extend", "extendleft") and count == 1 and self._takes_all and (old := before()):
            other = self.e.operand(site, 1)
            if is_only(other, *SIZED):
                return Number(add(amount(old), amount(self.e.read(other, LENGTH, site, self.source))))
            return self.havoc(site, Change.UP, before, role=Role.OUTSIDE if is_outside(other) else Role.WIDENED)
        return None

    @cached_property
    def _is_plain(self) -> bool:
        """Whether it is a list or a dict, and none of their kin, which treat a missing key or an update otherwise."""
        if is_only(self.holder, "list", "dict") and self.holder.is_fresh:
            return True
        made = self.e.points_to.aliases(self.holder.source).origins if self.holder.source else ()
        avals = (*self.holder.avals, *(aval for origin in made for aval in self.e.resolver.abstract_values(origin)))
        return not any(
            str(aval.of).startswith(("collections.", "typing.Counter", "typing.DefaultDict")) for aval in avals
        )

    @cached_property
    def _takes_all(self) -> bool:
        """Whether an item that is appended makes it longer, as it need not a set or a deque with a `maxlen`."""
        if is_only(self.holder, "list"):
            return True
        if self.holder.source is None:
            return False
        flow = self.e.points_to.aliases(self.holder.source)
        is_given_deque = flow.is_given and is_only(self.holder, "deque") and not flow.origins
        return not is_given_deque and all(map(self._has_no_cap, flow.origins))

    def _has_no_cap(self, origin: Instruction) -> bool:
        avals = self.e.resolver.abstract_values(origin)
        if origin.op is Op.CALL and self.e.program.calls.targets(origin).externals == ["collections.deque"]:
            return origin.data in ((), ("",))
        is_unseen = all(aval.kind == "external" and not is_standard(aval.of) for aval in avals)
        return is_unseen or (types_of(avals) or {""}) <= {"list", "NoneType"} or is_prim(origin, "add", "iadd", "mul")

    def _resized(self, site: Site, before: Before, least: int, most: int) -> Value | None:
        old = before()
        if old is None:
            return None
        step: Term = number(least)
        old_is_exact = not (self.interference.anytime | self.interference.paused)
        if least != most:
            step = var = unknown("", Sort.INT, Role.WIDENED, site)
            var.facts = and_(
                le(number(least), var),
                le(var, number(most)),
                implies(eq(amount(old), ZERO), eq(var, ONE)) if most > 0 and old_is_exact else TRUE,
            )
        return Number(add(amount(old), step)) if step is not ONE or type(old) is not Const else Const(old.value + 1)


def _differ(left: Hashable, right: Hashable) -> bool:
    """Whether two unequal keys name different items. An index from the end may not."""
    return not (isinstance(left, int) and isinstance(right, int)) or (left < 0) == (right < 0)


def _is_newer(value: Symbol, other: Symbol) -> bool:
    if not value.is_fresh or value.site is None:
        return value.is_live and other.is_live
    if other.is_fresh:
        return True
    return (other.site is None or other.site.time < value.site.time) and not _may_be_appended(other)


def _may_be_appended(value: Symbol) -> bool:
    """An `append` counts as no write of `items[0]`, so what is there may be newer than the list."""
    load = value.source
    if load is not None and load.data is ITEM and type(load.args[1].data) is not str:
        return True
    return value.parent is not None and _may_be_appended(value.parent)


def _spelling(value: Instruction) -> str:
    return value.text if len(value.text) < limits.LABEL_LENGTH else ""


def _container(step: Instruction) -> Instruction:
    return step.args[0].args[0] if step.op is Op.CALL else step.args[0]


@per_code
def _mutations(code: Code) -> list[Instruction]:
    return [
        step
        for step in code.instructions
        if (step.op in (Op.STORE, Op.DELETE) and step.data is ITEM)
        or (step.op is Op.CALL and is_attribute(step.args[0]) and step.args[0].data in library.MUTATING)
    ]


def field_for(key: Value) -> Field | None:
    """Return the field that a subscript names, if its key is a constant."""
    is_plain = type(key) is Const and key is not ABSENT and not isinstance(key.value, float | tuple | complex)
    return (
        Field("item", int(key.value) if type(key.value) is bool else key.value)
        if type(key) is Const and is_plain
        else None
    )

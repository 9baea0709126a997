"""What an instruction gives. As terms, a value is a *tag*, which tells its type, and an *amount* if it is a number."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.facts.abstract_values import ANYTHING, IMMUTABLE, AbstractValues
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.ir import Code, Instruction
from dataflow.analysis.logic.relation import (
    ABSENT_TAG,
    BOOL_TAG,
    INF_TAG,
    NONE_TAG,
    NUMBER_TAG,
    OTHER_TAG,
    TEXT_TAG,
    Aspect,
    Relation,
    Role,
    Var,
)
from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term, and_, eq, implies, ite, le, number, or_
from dataflow.syntax.known import Member

NUMERIC = frozenset({"int", "float", "bool"})
_BOOL = frozenset({"bool"})
Types = frozenset[str] | None  # The builtin types that a value may have, or None for any.


class Value:
    """Values are compared by identity: one `Value` is one object."""


Thunk = Callable[[], Value]


@dataclass(eq=False)
class Const(Value):
    value: Any


class _Absent:
    """What a dict has under a key that it does not have."""


NONE, ABSENT, INFINITY = Const(None), Const(_Absent()), Const(math.inf)


@dataclass(eq=False)
class Number(Value):
    term: Term


@dataclass(eq=False)
class Truth(Value):
    term: Term


class Choice(Value):
    """One of two values. Its condition is worked out only if they turn out to differ in what is asked of them."""

    def __init__(self, condition: Callable[[], Term], then: Value, otherwise: Value) -> None:
        self._condition, self.then, self.otherwise = condition, then, otherwise
        self.memo: dict[Hashable, Any] = {}

    @cached_property
    def condition(self) -> Term:
        return self._condition()


@dataclass(eq=False)
class Items(Value):
    """A tuple."""

    items: Sequence[Thunk]


@dataclass(eq=False)
class Function(Value):
    code: Code
    closure: Frame | None = None  # The call that made it.
    known: Any = None


@dataclass(eq=False)
class Bound(Value):
    """A method or a partial."""

    function: Value
    args: Sequence[Thunk]
    keywords: Mapping[str, Thunk] = field(default_factory=dict)


@dataclass(eq=False)
class Stream(Value):
    """What a `for` goes through. Both functions take the number of items so far, and where the next is asked for."""

    has_more: Callable[[Term, Site], Term]
    item: Callable[[Term, Site], Value]
    made_by: Instruction | None = None  # For an iterator, which others may take from unless the `for` makes it.
    length: Term | None = None
    callee: Value | None = None  # What `iter(f, sentinel)` calls.


class Shape(NamedTuple):
    """What is known of a value without a variable for it."""

    types: Types = None
    sort: Sort = Sort.REAL
    may_be_infinite: bool = False
    is_irregular: bool = False  # It may be NaN or minus infinity, or have operators of its own.

    def join(self, other: Shape) -> Shape:
        types = None if self.types is None or other.types is None else self.types | other.types
        infinite = self.may_be_infinite or other.may_be_infinite
        return Shape(types, max(self.sort, other.sort), infinite, self.is_irregular or other.is_irregular)


class Unknown(Var):
    """A variable, and the point from which it has its value: None if that is before the root is called."""

    site: Site | None = None
    owner: Symbol | None = None

    @property
    def label(self) -> str:
        name = (self.owner.label if self.owner else "") or str(self.data)
        return f"len({name})" if name and self.aspect == "len" and not name.startswith("len(") else name


def unknown(data: str, sort: Sort, role: Role, site: Site | None, note: str = "") -> Unknown:
    var = Unknown(data, sort, role, note)
    var.site = site
    return var


class Symbol(Value):
    """A value that is not known. `source` gives it, and says where to ask the facts about it.

    With `causes`, it is computed from those, and is an outside answer if one of them is.
    """

    def __init__(
        self,
        role: Role,
        site: Site | None,
        source: Instruction | None = None,
        avals: AbstractValues = ANYTHING,
        shape: Shape = Shape(),  # noqa: B008
        label: str = "",
    ) -> None:
        self.role, self.site, self.source, self.avals, self.shape, self.label = (
            role,
            site,
            source,
            avals,
            shape,
            label,
        )
        self.causes: Sequence[Value] = ()
        self.parent: Symbol | None = None  # It is a field of that.
        self.is_fresh = False  # It is made at `site`, so it is no other object.
        self.is_live = False  # It is in memory, so it is no other object in memory.
        self.is_checked = False  # Whether `shape` allows for all that seen code may give it.
        self.note = ""
        self.initial: Callable[[Field], Value | None] | None = None
        self.fields: dict[Field, Value] = {}
        self.aliases: list[tuple[Term, Symbol]] = []  # It is each of these, under a condition.

    def __repr__(self) -> str:
        return f"<Symbol {self.label or self.source}>"

    @property
    def is_immutable(self) -> bool:
        return self.shape.types is not None and self.shape.types <= IMMUTABLE

    def variable(self, aspect: Aspect, sort: Sort) -> Unknown:
        var = unknown("", sort, self.role, self.site)
        var.owner = self
        var.aspect = (
            None if aspect == "value" and self.shape.types is not None and self.shape.types <= NUMERIC else aspect
        )
        return var

    @cached_property
    def tag(self) -> Term:
        types = self.shape.types
        tags = {_TAGS.get(name, OTHER_TAG) for name in types or ()}
        is_finite = not self.shape.may_be_infinite and (self.is_checked or "float" not in (types or ()))
        if len(tags) == 1 and tags != {TEXT_TAG} and is_finite:
            return tags.pop()
        var = self.variable("type", Sort.INT)
        options = [le(TEXT_TAG, var) if one is TEXT_TAG else eq(var, one) for one in sorted(tags, key=lambda t: t.data)]
        if options and is_finite and not isinstance(self, Head):
            var.facts = or_(*options)
        return self._tie(var, "tag")

    @cached_property
    def amount(self) -> Term:
        var = self.variable("value", self.shape.sort)
        var.note = self.note
        if self.shape.types == _BOOL:
            var.facts = and_(le(ZERO, var), le(var, ONE))
        return self._tie(var, "amount")

    @cached_property
    def size(self) -> Term:
        """Its length, until something changes that."""
        var = self.variable("len", Sort.INT)
        var.facts = le(ZERO, var)
        if "tag" in vars(self) and self.tag.op == "var":
            var.facts = and_(var.facts, implies(le(TEXT_TAG, self.tag), eq(eq(self.tag, TEXT_TAG), eq(var, ZERO))))
        return self._tie(var, "size")

    def _tie(self, var: Unknown, aspect: str) -> Term:
        for condition, alias in self.aliases:
            var.facts = and_(var.facts, implies(condition, eq(var, getattr(alias, aspect))))
        return var


class HeadVariable(Unknown):
    of: Callable[[Value], Term]
    head: Head

    def entry(self) -> Term:
        return self._entry if self.loop else self

    def next(self) -> Term:
        return self._next if self.loop else self

    @cached_property
    def _entry(self) -> Term:
        return self.of(self.head.entry)

    @cached_property
    def _next(self) -> Term:
        return self.of(self.head.next)


class Head(Symbol):
    """What a place holds at the head of a loop. `key` names it from one encoding to the next."""

    def __init__(
        self, loop: Relation, site: Site, key: Hashable, entry: Value, following: Callable[[Head], Value]
    ) -> None:
        super().__init__(Role.HEAD, site)
        self.loop, self.key, self.entry, self._following = loop, key, entry, following
        self.is_checked = True
        self.is_length = False
        self.is_pending = False  # `next` is being worked out, so it must not be asked for.
        self.may_be_stale = False  # Other code may have added to it, so it may stand below what the place holds.
        self.depth = 0  # How many fields it is from a variable of the loop.

    @cached_property
    def next(self) -> Value:
        self.is_pending = True
        try:
            return self._following(self)
        finally:
            self.is_pending = False

    def variable(self, aspect: Aspect, sort: Sort) -> Unknown:
        is_truth = aspect == "value" and self.shape.types == _BOOL
        var = HeadVariable("", Sort.BOOL if is_truth else sort, Role.HEAD)
        var.site, var.owner, var.head, var.loop = self.site, self, self, self.loop
        var.of = tag if aspect == "type" else is_set if is_truth else amount
        is_plain = aspect == "value" and self.shape.types is not None and self.shape.types <= NUMERIC
        var.aspect = "len" if self.is_length else None if is_plain else aspect
        var.facts = le(ZERO, var) if self.is_length and not self.may_be_stale else TRUE
        return var

    @cached_property
    def amount(self) -> Term:
        var = self.variable("value", self.shape.sort)
        return ite(var, ONE, ZERO) if var.sort is Sort.BOOL else var


_TAGS = {"NoneType": NONE_TAG, "int": NUMBER_TAG, "float": NUMBER_TAG, "bool": BOOL_TAG, "str": TEXT_TAG}
_TAGS["_Absent"] = ABSENT_TAG


def choice(condition: Term | Callable[[], Term], then: Value, otherwise: Value) -> Value:
    if then is otherwise or condition is TRUE or condition is FALSE:
        return otherwise if condition is FALSE else then
    if type(then) is Const and type(otherwise) is Const and _is_same(then.value, otherwise.value):
        return then
    return Choice((lambda: condition) if isinstance(condition, Term) else condition, then, otherwise)


def _is_same(left: Any, right: Any) -> bool:
    return type(left) is type(right) and type(left) is not tuple and left == right


def arms(value: Value, *, decided: bool = False) -> Iterator[Value]:
    """Yield each value that a choice may take. If `decided`, the conditions are worked out to rule some out."""
    stack, seen = [value], {value}
    while stack:
        current = stack.pop()
        if type(current) is not Choice:
            yield current
            continue
        condition = current.condition if decided else None
        for arm, never in ((current.otherwise, TRUE), (current.then, FALSE)):
            if arm not in seen and condition is not never:
                seen.add(arm)
                stack.append(arm)


def has_more_ways_than(value: Value, count: int) -> bool:
    """Whether more than some number of tests choose among a value's arms."""
    tests = [value] if type(value) is Choice else []
    seen = set(tests)
    for test in tests:
        for side in (test.then, test.otherwise):
            if type(side) is Choice and side not in seen:
                seen.add(side)
                tests.append(side)
        if len(tests) > count:
            return True
    return False


def project(value: Value, leaf: Callable[[Value], Term], key: Hashable = None) -> Term:
    """Return the term that `leaf` gives for whichever arm a value takes. A `key` keeps the answer."""
    if type(value) is not Choice:
        return leaf(value)
    done: dict[Value, Term] = {}

    def visit(current: Value) -> Term:
        if current not in done:
            if type(current) is not Choice:
                done[current] = leaf(current)
            elif key in current.memo:
                done[current] = current.memo[key]
            else:
                then, otherwise = visit(current.then), visit(current.otherwise)
                done[current] = then if then is otherwise else ite(current.condition, then, otherwise)
                if key is not None:
                    current.memo[key] = done[current]
        return done[current]

    return visit(value)


def each(value: Value, leaf: Callable[[Value], Value | None]) -> Value | None:
    """Return the choice of what `leaf` gives for each arm. An arm for which it gives None cannot be taken."""
    done: dict[Value, Value | None] = {}

    def visit(current: Value) -> Value | None:
        if current not in done:
            if type(current) is not Choice:
                done[current] = leaf(current)
            else:
                then, otherwise = visit(current.then), visit(current.otherwise)
                done[current] = (
                    choice(lambda: current.condition, then, otherwise) if then and otherwise else then or otherwise
                )
        return done[current]

    return visit(value)


def tag(value: Value) -> Term:
    return project(value, _tag, "tag")


def amount(value: Value) -> Term:
    return project(value, _amount, "amount")


def is_set(value: Value) -> Term:
    """Return the truth of a bool."""
    return project(value, lambda arm: arm.term if type(arm) is Truth else le(ONE, _amount(arm)), "is set")


def _tag(value: Value) -> Term:
    if isinstance(value, Symbol):
        return value.tag
    if type(value) is not Const:
        return NUMBER_TAG if type(value) is Number else BOOL_TAG if type(value) is Truth else OTHER_TAG
    plain = value.value
    if type(plain) is float and not math.isfinite(plain):
        return INF_TAG if plain > 0 else OTHER_TAG
    if type(plain) is str and plain:
        return number(_digest(plain))
    if type(plain) is Member:
        return number(-_digest(repr((plain.enum, plain.value, plain.namesake))))
    return _TAGS.get(type(plain).__name__, OTHER_TAG)


def _digest(text: str) -> int:
    return 100 + int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest())


def _amount(value: Value) -> Term:
    if isinstance(value, Symbol):
        return value.amount if value.shape.types is None or value.shape.types & NUMERIC else ZERO
    if type(value) is Number:
        return value.term
    if type(value) is Truth:
        return ite(value.term, ONE, ZERO)
    if (
        type(value) is Const
        and isinstance(value.value, int | float)
        and (type(value.value) is not float or math.isfinite(value.value))
    ):
        return number(Fraction(value.value) if type(value.value) is float else int(value.value))
    return ZERO


def shape_of(value: Value) -> Shape:
    if type(value) is not Choice:
        return _shape(value)
    first, *rest = map(_shape, arms(value))
    for other in rest:
        first = first.join(other)
    return first


def _shape(value: Value) -> Shape:
    if isinstance(value, Symbol):
        is_number = value.shape.types is None or value.shape.types & NUMERIC
        return value.shape if is_number else value.shape._replace(sort=Sort.INT)
    if type(value) is Number:
        return Shape(frozenset({"int" if value.term.sort <= Sort.PRESUMED else "float"}), value.term.sort)
    if type(value) is Const:
        plain = value.value
        if type(plain) is float and not math.isfinite(plain):
            return Shape(frozenset({"float"}), Sort.INT, plain > 0, not plain > 0)
        sort = max(Sort.DYADIC, _amount(value).sort) if type(plain) is float else Sort.INT
        return Shape(
            None if type(plain) is Member else frozenset({type(plain).__name__}), sort, False, type(plain) is complex
        )
    name = "bool" if type(value) is Truth else "tuple" if type(value) is Items else None
    return Shape(frozenset({name}) if name else None, Sort.INT)


def types(value: Value) -> Types:
    return shape_of(value).types


def is_only(value: Value, *names: str) -> bool:
    """Whether a value has one of some types, if it is there and is not None."""
    found = (types(value) or frozenset()) - {"NoneType", "_Absent"}
    return bool(found) and found <= set(names)


def is_surely(value: Value, *names: str) -> bool:
    found = types(value)
    return found is not None and found <= set(names)


def from_term(term: Term) -> Value:
    if term.op == "const" and (term.sort is Sort.BOOL or type(term.data) is int):
        return Const(term.data)
    return Truth(term) if term.sort is Sort.BOOL else Number(term)


def is_outside(
    value: Value, is_new: Callable[[Site | None], bool] | None = None, visiting: frozenset[Value] = frozenset()
) -> bool:
    """Whether a value is an outside answer, is computed from one, or carries one from the pass before.

    With `is_new`, only an answer that is got at such a point counts.
    """
    for arm in arms(value):
        if type(arm) is Head and arm not in visiting and not arm.is_pending:
            others = [one for one in arms(arm.next) if one is not arm and type(one) is not Const]
            if others and all(is_outside(one, is_new, visiting | {arm}) for one in others):
                return True
        elif type(arm) is Symbol:
            is_answer = arm.role is Role.OUTSIDE and (is_new is None or is_new(arm.site))
            if is_answer or any(is_outside(cause, is_new, visiting) for cause in arm.causes):
                return True
    return False

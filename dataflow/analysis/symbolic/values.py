"""Symbolic values, and the variables that they are made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.analysis.logic import relation
from dataflow.analysis.logic.relation import Aspect, Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Sort, Term, subterms
from dataflow.syntax.known import Function, Known

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.loops import LoopRun
    from dataflow.analysis.symbolic.state import Frame


class Origin(NamedTuple):
    """Where a value comes from. `time` orders it against the beginning of each loop."""

    role: Role
    time: int
    causes: frozenset[Hashable] = frozenset()


class Var(relation.Var):
    """A variable of the walk, which knows where it came from."""

    subject: Obj | None = None  # The object of which it is an `aspect`.
    place: tuple[Head, Callable[[Value], Term]] | None = None  # For a head variable: what it is read from, and how.

    def __init__(self, name: str, sort: Sort, origin: Origin, note: str = "") -> None:
        super().__init__(name, sort, origin.role, note)
        self.origin = origin

    def stand_for(self, obj: Obj, aspect: Aspect) -> None:
        self.subject, self.aspect = obj, aspect

    @property
    def label(self) -> str:
        return self.subject.label if self.subject and self.aspect != "len" else str(self.data)

    def entry(self) -> Term:
        return self.place[1](self.place[0].entry) if self.loop and self.place else self

    def next(self) -> Term:
        return self.place[1](self.place[0].next) if self.loop and self.place else self


def variables(terms: Iterable[Term]) -> list[Var]:
    return [term for term in subterms(terms) if isinstance(term, Var)]


class Marker(Enum):
    ABSENT = "absent"  # What a container has under a key that it lacks.


class Value:
    """Base class."""

    __slots__ = ()


@dataclass(frozen=True, slots=True, eq=False)
class Const(Value):
    value: Any


@dataclass(frozen=True, slots=True, eq=False)
class Number(Value):
    term: Term


@dataclass(frozen=True, slots=True, eq=False)
class Truth(Value):
    term: Term


@dataclass(frozen=True, slots=True, eq=False)
class Choice(Value):
    """One of two values. `memo` keeps what was worked out for it, as choices share their arms."""

    condition: Term
    then: Value
    otherwise: Value
    memo: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Items(Value):
    """A tuple."""

    items: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Span(Value):
    """A `range` with a constant step."""

    start: Term
    stop: Term
    step: int


@dataclass(frozen=True, slots=True, eq=False)
class Keywords(Value):
    """A function's `**kwargs`, where it does nothing but hand them on."""

    named: Mapping[str, Value]


@dataclass(frozen=True, slots=True, eq=False)
class Func(Value):
    """A visible function, with the frame that defined it if that was executed."""

    function: Function
    closure: Frame | None = None
    defaults: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Curried(Value):
    """A callable with some of its arguments: a bound method, or a partial."""

    func: Value
    args: tuple[Value, ...]
    keywords: Mapping[str, Value] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Named(Value):
    """A method of a builtin type or of an object whose class cannot be seen."""

    owner: Value
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Ref(Value):
    """A module, a class, or something from a library, which may be any value: `stand_in` is that value."""

    known: Known
    stand_in: Obj | None = None


Field = tuple[Any, ...]
Home = tuple[Any, ...]
LEN: Field = ("len",)
IMMUTABLE = frozenset({"none", "bool", "int", "float", "inf", "str", "tuple", "absent"})


def only(kind: str) -> frozenset[str]:
    return frozenset({kind})


class Obj(Value):
    """A value that has an identity and fields, and may be of any type in `kinds` (None: of any at all).

    `home` is where it was found, for the alias analysis. A *fresh* one was made by the code under
    analysis, and `initial` gives its first fields. A *head* one stands for whatever a variable holds at
    the head of a loop.
    """

    def __init__(self, origin: Origin, home: Home, kinds: frozenset[str] | None = None) -> None:
        self.origin = origin
        self.home = home
        self.kinds = kinds
        self.sort = Sort.PRESUMED if origin.role is Role.GIVEN else Sort.REAL
        self.label = ""
        self.parent: Obj | None = None  # With `field`: where it was read from.
        self.field: Field = ()
        self.container: Value | None = None  # What it is some item of.
        self.fresh = False
        self.odd = False  # It may be of a visible class, though `known` does not say which.
        self.initial: Callable[[Field], Value | None] | None = None
        self.head: Head | None = None
        self.defaults: Callable[[], list[Any]] = list
        self.describe: Callable[[], Known | None] | None = None
        self.scalars: dict[str, Term] = {}
        self._known: Known | None = None

    def __repr__(self) -> str:
        return f"<{self.origin.role.name.lower()} {self.label or self.home}>"

    @property
    def known(self) -> Known | None:
        """Its class, or the live object that it is. Finding out may mean parsing, so it waits to be asked."""
        if self.describe is not None:
            describe, self.describe = self.describe, None
            self._known = describe()
        return self._known

    @known.setter
    def known(self, known: Known | None) -> None:
        self._known, self.describe = known, None

    @property
    def immutable(self) -> bool:
        return self.kinds is not None and self.kinds <= IMMUTABLE


@dataclass(eq=False)
class Head:
    """A place that a loop changes: its value on entry, at the head, and when the pass comes round."""

    loop: LoopRun
    key: Hashable
    entry: Value
    find_next: Callable[[], Value]
    depth: int = 0
    value: Value = field(init=False)

    @cached_property
    def next(self) -> Value:
        return self.find_next()


RAISES = "<raises>"  # The name of each variable for whether something fails.
NONE, YES, NO, ABSENT = Const(None), Const(True), Const(False), Const(Marker.ABSENT)


def same(left: Value, right: Value) -> bool:
    """Whether two values are plainly one."""
    if left is right:
        return True
    if type(left) is not type(right):
        return False
    if isinstance(left, Const) and isinstance(right, Const):
        return type(left.value) is type(right.value) and bool(left.value == right.value)
    if isinstance(left, Number | Truth) and isinstance(right, Number | Truth):
        return left.term is right.term
    return isinstance(left, Ref) and isinstance(right, Ref) and left.known == right.known


def choice(condition: Term, then: Value, otherwise: Value) -> Value:
    if condition is TRUE or same(then, otherwise):
        return then
    return otherwise if condition is FALSE else Choice(condition, then, otherwise)


def from_truth(term: Term) -> Value:
    return YES if term is TRUE else NO if term is FALSE else Truth(term)


def from_number(term: Term) -> Value:
    return Const(term.data) if term.op == "const" and term.sort is Sort.INT else Number(term)


def arms(value: Value) -> Iterator[Value]:
    """Yield each value that a choice may come to, once."""
    seen: set[int] = set()
    stack = [value]
    while stack:
        current = stack.pop()
        if id(current) not in seen:
            seen.add(id(current))
            if isinstance(current, Choice):
                stack += (current.otherwise, current.then)
            else:
                yield current


def objects(values: Iterable[Value]) -> Iterator[Obj]:
    """Yield the objects that whoever has these values can get at without reading a field."""
    for value in values:
        for arm in arms(value):
            match arm:
                case Obj():
                    yield arm
                case Items():
                    yield from objects(arm.items)
                case Curried():
                    yield from objects((arm.func, *arm.args, *arm.keywords.values()))
                case Keywords():
                    yield from objects(arm.named.values())
                case Named():
                    yield from objects((arm.owner,))


def map_arms(value: Value, convert: Callable[[Value], Value]) -> Value:
    """Return the same choice among the converted arms."""
    done: dict[int, Value] = {}

    def visit(current: Value) -> Value:
        if id(current) not in done:
            if isinstance(current, Choice):
                done[id(current)] = choice(current.condition, visit(current.then), visit(current.otherwise))
            else:
                done[id(current)] = convert(current)
        return done[id(current)]

    return visit(value) if isinstance(value, Choice) else convert(value)


def describe_field(owner: str, name: Field) -> str:
    """Return the expression for a field, or nothing if its object has none."""
    if name[0] == "var":
        return str(name[2])
    if not owner or name[0] == "pure":
        return ""
    return f"len({owner})" if name == LEN else f"{owner}.{name[1]}" if name[0] == "attr" else f"{owner}[{name[1]!r}]"

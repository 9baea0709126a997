"""What the standard library's functions and the methods of builtin types give, where a loop may count on it.

A model returns None if it has nothing to say about these arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from dataflow.analysis.encode.calls import Arguments
from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.iteration import as_stream
from dataflow.analysis.encode.operators import (
    below,
    check,
    equal,
    is_infinite,
    length,
    may_be_a_number,
    opinion,
    parse_float,
    sized,
)
from dataflow.analysis.encode.values import (
    ABSENT,
    NONE,
    NUMERIC,
    Bound,
    Const,
    Items,
    Number,
    Shape,
    Stream,
    Symbol,
    Value,
    amount,
    arms,
    choice,
    from_term,
    is_only,
    is_outside,
    project,
    shape_of,
    tag,
    types,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import statement_of
from dataflow.analysis.facts.things import ANYTHING, builtin, external
from dataflow.analysis.facts.writers import LENGTH
from dataflow.analysis.ir import Code, Op
from dataflow.analysis.ir.chains import users
from dataflow.analysis.logic.relation import ABSENT_TAG, INF_TAG, NONE_TAG, TEXT_TAG, Role, is_number
from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Rational,
    Sort,
    Term,
    add,
    and_,
    boolean,
    eq,
    floor,
    implies,
    ite,
    le,
    lt,
    not_,
    number,
    or_,
    scale,
    sub,
    total,
)
from dataflow.syntax.known import Member

_SECONDS: dict[str, Rational] = {
    "days": 86_400,
    "seconds": 1,
    "microseconds": Fraction(1, 10**6),
    "milliseconds": Fraction(1, 1000),
}
_SECONDS |= {"minutes": 60, "hours": 3600, "weeks": 604_800}


class Call(NamedTuple):
    """For a method, the receiver is the first argument."""

    e: Encoding
    site: Site
    name: str
    given: Arguments

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.given.positional)

    def arg(self, index: int) -> Value:
        return self.given.positional[index]()

    @property
    def args(self) -> list[Value]:
        return [thunk() for thunk in self.given.positional]

    def takes(self, least: int, most: int) -> bool:
        return least <= self.count <= most and not self.given.keywords

    def integer(self, role: Role = Role.WIDENED) -> Term:
        return unknown("", Sort.INT, role, self.site)


Model = Callable[[Call], Value | None]
FUNCTIONS: dict[str, Model] = {}
METHODS: dict[str, Model] = {}


def _models(table: dict[str, Model], *names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        table.update(dict.fromkeys(names, model))
        return model

    return register


@_models(FUNCTIONS, "builtins.len")
def _len(c: Call) -> Value | None:
    if not c.takes(1, 1):
        return None
    has_own = any(t.kind == "instance" for arm in arms(c.arg(0)) if isinstance(arm, Symbol) for t in arm.things)
    return (c.e.result(c.site) if has_own else None) or c.e.read(c.arg(0), LENGTH, c.site, c.site.instruction)


@_models(FUNCTIONS, "builtins.min", "builtins.max")
def _extreme(c: Call) -> Value | None:
    if not c.takes(2, 8) or not all(may_be_a_number(check(c.e, value)) for value in c.args):
        return None
    best, *others = c.args
    for other in others:
        low, high = (other, best) if c.name == "builtins.min" else (best, other)
        best = choice(below(c.e, low, high, c.site, strict=True), other, best)
    return best


@_models(FUNCTIONS, "builtins.abs")
def _abs(c: Call) -> Value | None:
    size = _finite(c)
    return None if size is None else Number(ite(lt(size, ZERO), scale(size, -1), size))


def _finite(c: Call) -> Term | None:
    is_plain = c.takes(1, 1) and may_be_a_number(check(c.e, c.arg(0))) and is_infinite(c.arg(0)) is FALSE
    return amount(c.arg(0)) if is_plain else None


@_models(FUNCTIONS, "builtins.int", "math.floor", "math.ceil", "math.trunc")
def _whole(c: Call) -> Value | None:
    size = _finite(c)
    if size is None or (c.name == "builtins.int" and not is_only(c.arg(0), *NUMERIC)):
        return None
    down, up = floor(size), scale(floor(scale(size, -1)), -1)
    return from_term(down if c.name == "math.floor" else up if c.name == "math.ceil" else ite(lt(size, ZERO), up, down))


@_models(FUNCTIONS, "builtins.float")
def _float(c: Call) -> Value | None:
    if not c.takes(1, 1):
        return None
    value = c.arg(0)
    if type(value) is Const and isinstance(value.value, str | int | float):
        parsed = parse_float(str(value.value))
        return None if parsed is None else Const(parsed)
    if is_only(value, *NUMERIC):
        return value if is_infinite(check(c.e, value)) is not FALSE or shape_of(value).is_odd else Number(amount(value))
    found = c.e.derived(c.site, [value], (builtin("float"),))
    texts = [parse_float(arm.value) for arm in arms(value) if type(arm) is Const and type(arm.value) is str]
    infinite = math.inf in texts or shape_of(check(c.e, value)).may_be_infinite
    found.is_checked, found.note = True, f"`{c.site.instruction.text}` is no NaN"
    found.shape = found.shape._replace(may_be_infinite=infinite, is_odd=any(t != t or t == -math.inf for t in texts))
    return found


@_models(FUNCTIONS, "builtins.bool")
def _bool(c: Call) -> Value | None:
    return from_term(c.e.truth(c.arg(0), c.site)) if c.takes(1, 1) else None


@_models(FUNCTIONS, "builtins.any", "builtins.all")
def _any(c: Call) -> Value | None:
    source = c.site.instruction.args[-1]
    if not c.takes(1, 1) or source.op is not Op.NEW or source.data == "dict" or len(users(source)) > 1:
        return None
    truths = [c.e.truth(c.e.value(c.site.frame, element), c.site) for element in source.args]
    return from_term(or_(*truths) if c.name == "builtins.any" else and_(*truths))


@_models(FUNCTIONS, "builtins.isinstance")
def _isinstance(c: Call) -> Value | None:
    return from_term(is_instance(c.e, c.arg(0), c.arg(1), c.site)) if c.takes(2, 2) else None


def is_instance(e: Encoding, value: Value, wanted: Value, site: Site) -> Term:
    if type(wanted) is not Items:
        return project(value, lambda arm: _is_instance(e, arm, wanted, site))
    classes = [item() for item in wanted.items]
    takes_numbers = {"builtins.int", "builtins.float"} <= {getattr(cls, "label", "") for cls in classes}
    numeric = or_(is_number(tag(value)), eq(tag(value), INF_TAG)) if takes_numbers else FALSE
    return or_(numeric, *(is_instance(e, value, cls, site) for cls in classes))


def _is_instance(e: Encoding, value: Value, wanted: Value, site: Site) -> Term:
    cls = wanted.things[0] if type(wanted) is Symbol and len(wanted.things) == 1 else None
    name = cls.of.removeprefix("builtins.") if cls and cls.kind == "external" else ""
    # Only a constant and what was just made have exactly the type that they are known to have.
    is_exact = type(value) in (Const, Items) or (type(value) is Symbol and value.is_fresh)
    kind, *others = (types(value) if is_exact else None) or ("",)
    if kind and not others and name in (*SIZED, *NUMERIC):
        return boolean(kind == name or (name, kind) == ("int", "bool"))
    if cls and cls.kind == "class" and (decided := _is_of_class(e, value, cls.of)) is not None:
        return boolean(decided)
    if name == "str":
        return le(TEXT_TAG, tag(value))
    if type(value) is Number and name in SIZED:
        return FALSE
    is_possible = is_number(tag(value)) if name in ("int", "bool") else TRUE
    is_possible = not_(eq(tag(value), NONE_TAG)) if name in (*SIZED, "float") else is_possible
    return and_(is_possible, _fixed_opinion(e, site, value, wanted))


def _is_of_class(e: Encoding, value: Value, cls: Code) -> bool | None:
    classes = e.program.classes
    is_nominal = not classes.is_structural(cls) and not any(
        statement_of(one).args[2].args for one in classes.order(cls)
    )
    if type(value) is Const and type(value.value) is not Member:
        return False if is_nominal and not classes.unseen_bases(cls) else None
    things = value.things if isinstance(value, Symbol) else ()
    if len(things) != 1 or things[0].kind != "instance" or classes.is_uncertain(things[0].of):
        return None
    if cls in classes.order(things[0].of):
        return True
    return (
        False
        if things[0].detail and is_nominal and "abc.ABC" not in str([classes.bases(one) for one in classes.order(cls)])
        else None
    )


def _fixed_opinion(e: Encoding, site: Site, value: Value, wanted: Value) -> Term:
    """An object's class does not change, so one that is given decides the test for good."""
    if type(value) is Symbol and value.role is Role.GIVEN:
        return e.once(("is instance", value, wanted), lambda: e.flag(value.site, Role.GIVEN))
    return e.once(
        ("is instance", value, wanted, site.frame, site.block.loop),
        lambda: opinion(e, site, "is instance", value, wanted),
    )


@_models(FUNCTIONS, "typing.cast", "typing_extensions.cast")
def _cast(c: Call) -> Value | None:
    return c.arg(1) if c.takes(2, 2) else None


@_models(FUNCTIONS, "functools.wraps()", "abc.abstractmethod", "typing.final", "typing.override")
def _same(c: Call) -> Value | None:
    return c.arg(0) if c.takes(1, 1) else None


@_models(FUNCTIONS, "functools.partial")
def _partial(c: Call) -> Value | None:
    return Bound(c.arg(0), c.given.positional[1:], c.given.keywords) if c.count else None


@_models(FUNCTIONS, "builtins.getattr")
def _getattr(c: Call) -> Value | None:
    name = c.arg(1) if c.takes(2, 3) else None
    if type(name) is not Const or type(name.value) is not str:
        return None
    value = c.e.attribute(c.arg(0), name.value, c.site)
    return value if c.count == 2 else choice(eq(tag(value), ABSENT_TAG), c.arg(2), value)


@_models(FUNCTIONS, *(f"builtins.{name}" for name in ("list", "tuple", "sorted", "dict", "set")), "collections.deque")
@_models(FUNCTIONS, "copy.copy", "copy.deepcopy")
@_models(METHODS, "copy")
def _copy(c: Call) -> Value | None:
    e, site, keywords = c.e, c.site, c.given.keywords
    source, kind = c.arg(0) if c.count else None, c.name.rpartition(".")[2].replace("sorted", "list")
    if "copy" in kind:
        found = types(source) if source and not keywords else None
        is_dict = (
            found is None
            and source is not None
            and kind == "copy"
            and c.name == "copy"
            and not e.program.calls.targets(site.instruction).functions
        )
        if found not in (frozenset({"list"}), frozenset({"dict"})) and not is_dict:
            return None
        kind = "dict" if is_dict else next(iter(found or ()))
    if c.count > 1 or (kind == "deque" and keywords):
        return None
    made = e.derived(
        site, [source] if source else [], (external("collections.deque()") if kind == "deque" else builtin(kind),)
    )
    made.is_fresh = not site.frame.static
    if c.name == "copy" and source is not None and types(source) is None:
        made.things, made.shape = ANYTHING, Shape()

    def initial(field: object) -> Value | None:
        if field == LENGTH and not (keywords and kind == "dict"):
            is_counted = source is not None and (
                is_only(source, *SIZED) or (type(source) is Stream and source.length is not None)
            )
            return (
                Const(0)
                if source is None
                else Number(length(e, source, site))
                if is_counted and kind not in ("set", "dict")
                else None
            )
        key = getattr(field, "key", None)
        if kind != "dict" or not isinstance(key, str):
            return None
        if key in keywords or source is None:
            return keywords[key]() if key in keywords else ABSENT
        if not (is_only(source, "dict") or types(source) is None):
            return None
        held = e.read(source, field, site, site.instruction)  # type: ignore[arg-type]
        return held if c.name != "copy.deepcopy" or is_only(held, *NUMERIC, "str", "NoneType", "_Absent") else None

    made.initial = initial if made.is_fresh else None
    return made


@_models(FUNCTIONS, *library.CLOCKS)
def _clock(c: Call) -> Value:
    return Number(unknown("", Sort.REAL, Role.GIVEN if c.site.frame.static else Role.CLOCK, c.site))


@_models(FUNCTIONS, "datetime.timedelta")
def _timedelta(c: Call) -> Value | None:
    parts = {**dict(zip(_SECONDS, c.given.positional, strict=False)), **c.given.keywords}
    if not all(unit in _SECONDS and may_be_a_number(check(c.e, part())) for unit, part in parts.items()):
        return None
    c.e.has_durations = True
    return Number(total((amount(part()), _SECONDS[unit]) for unit, part in parts.items()))


@_models(METHODS, "total_seconds", "timestamp")
def _seconds(c: Call) -> Value | None:
    return c.arg(0) if c.count == 1 and all(type(arm) is Number for arm in arms(c.arg(0))) else None


@_models(FUNCTIONS, "random.randrange", "random.randint", "random.uniform", "random.random")
def _random(c: Call) -> Value | None:
    if not c.takes(0, 2) or not all(may_be_a_number(check(c.e, value)) for value in c.args):
        return None
    low, high = (ZERO, ZERO, *map(amount, c.args))[-2:] if c.count else (ZERO, ONE)
    var = unknown(
        "",
        Sort.INT if c.name.startswith("random.randi") or c.name.endswith("range") else Sort.REAL,
        Role.WIDENED,
        c.site,
    )
    is_open = c.name.endswith("range")
    var.facts = implies((lt if is_open else le)(low, high), and_(le(low, var), (lt if is_open else le)(var, high)))
    return Number(var)


@_models(FUNCTIONS, "builtins.range", "tqdm.trange", "tqdm.auto.trange")
def _range(c: Call) -> Value | None:
    if not 1 <= c.count <= 3:
        return None
    numbers = [amount(value) for value in c.args]
    start, stop, step = (ZERO, numbers[0], ONE) if c.count == 1 else (*numbers, ONE)[:3]
    c.e.operands.append(c.site)
    if step.op != "const" or not step.data:
        count = unknown("", Sort.INT, Role.WIDENED, c.site)
        return Stream(
            lambda done, _: lt(done, count), lambda done, site: Number(unknown("", Sort.INT, Role.WIDENED, site))
        )

    def item(done: Term) -> Term:
        return add(start, scale(done, step.data))

    size = ite(lt(start, stop), sub(stop, start), ZERO) if step is ONE else None
    return Stream(
        lambda done, _: lt(item(done), stop) if step.data > 0 else lt(stop, item(done)),
        lambda done, _: from_term(item(done)),
        None,
        size,
    )


@_models(FUNCTIONS, "itertools.count")
def _count(c: Call) -> Value | None:
    parts = {**dict(zip(("start", "step"), c.given.positional, strict=False)), **c.given.keywords}
    start, step = (parts[name]() if name in parts else Const(default) for name, default in (("start", 0), ("step", 1)))
    is_linear = (
        type(step) is Const
        and type(step.value) is int
        and may_be_a_number(check(c.e, start))
        and is_infinite(start) is FALSE
    )

    def item(done: Term, site: Site) -> Value:
        return from_term(add(amount(start), scale(done, amount(step).data))) if is_linear else c.e.widened(site)

    return Stream(lambda done, _: TRUE, item, c.site.instruction)


@_models(FUNCTIONS, "builtins.enumerate")
def _enumerate(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.count else None
    first = c.given.keywords.get("start") or (c.given.positional[1] if c.count > 1 else None)
    if inner is None:
        return None

    def item(done: Term, site: Site) -> Value:
        return Items([lambda: from_term(add(amount(first()), done) if first else done), lambda: inner.item(done, site)])

    return Stream(inner.has_more, item, c.site.instruction)


def _inner(c: Call, index: int) -> Stream | None:
    source = c.site.instruction.args[1 + index] if c.site.instruction.data[index : index + 1] == ("",) else None
    return as_stream(c.e, c.arg(index), source) if source else None


@_models(FUNCTIONS, "builtins.zip")
def _zip(c: Call) -> Value | None:
    inner = [stream for index in range(c.count) if (stream := _inner(c, index))]
    if len(inner) < max(1, c.count):
        return None
    return Stream(
        lambda done, site: and_(*(one.has_more(done, site) for one in inner)),
        lambda done, site: Items([lambda one=one: one.item(done, site) for one in inner]),
        c.site.instruction,
    )


@_models(FUNCTIONS, "itertools.islice")
def _islice(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.takes(2, 2) else None
    if inner is None:
        return None
    stop = c.arg(1)
    return Stream(
        lambda done, site: and_(inner.has_more(done, site), or_(eq(tag(stop), NONE_TAG), lt(done, amount(stop)))),
        inner.item,
        c.site.instruction,
    )


@_models(FUNCTIONS, "builtins.reversed")
def _reversed(c: Call) -> Value | None:
    if not c.takes(1, 1) or not (is_only(c.arg(0), "list", "tuple", "str") or getattr(c.arg(0), "length", None)):
        return None
    count = length(c.e, c.arg(0), c.site)
    return Stream(
        lambda done, site: and_(lt(done, count), or_(boolean(type(c.arg(0)) is Stream), c.e.flag(site))),
        lambda _, site: c.e.widened(site),
        c.site.instruction,
    )


@_models(FUNCTIONS, "tqdm.tqdm", "tqdm.auto.tqdm", "tqdm.notebook.tqdm", "rich.progress.track")
def _progress(c: Call) -> Value | None:
    inner = _inner(c, 0) if c.count else None
    return inner and Stream(inner.has_more, inner.item, c.site.instruction)


@_models(FUNCTIONS, "builtins.iter")
def _iter(c: Call) -> Value | None:
    e = c.e
    if c.takes(1, 1):
        return _progress(c)
    if not c.takes(2, 2):
        return None
    source = c.site.instruction.args[1]

    def item(done: Term, site: Site) -> Value:
        def make() -> Value:
            targets = e.program.calls.of_callee(source)
            is_answer = any(map(library.is_outside, targets.externals)) or bool(
                targets.method and targets.method not in library.READING | library.MUTATING
            )
            return e.result(site) or e.symbol(
                Role.OUTSIDE if is_answer and not targets.functions else Role.WIDENED, site, site.instruction
            )

        return e.once(("called", site), make)

    return Stream(
        lambda done, site: not_(equal(e, item(done, site), c.arg(1), site)), item, c.site.instruction, None, c.arg(0)
    )


@_models(METHODS, "keys", "values", "items")
def _view(c: Call) -> Value | None:
    is_walked = all(user.op is Op.PRIM and user.data == "iter" for user in users(c.site.instruction))
    inner = (
        as_stream(c.e, c.arg(0), c.site.instruction.args[0].args[0])
        if c.takes(1, 1) and is_walked and is_only(c.arg(0), "dict")
        else None
    )
    return inner and Stream(inner.has_more, inner.item, c.site.instruction)


@_models(METHODS, "get")
def _get(c: Call) -> Value | None:
    field = field_for(c.arg(1)) if c.takes(2, 3) else None
    if field is None or not isinstance(field.key, str):
        return None
    value = c.e.read(c.arg(0), field, c.site, c.site.instruction)
    return choice(lambda: eq(tag(value), ABSENT_TAG), c.arg(2) if c.count == 3 else NONE, value)


@_models(METHODS, "find", "index")
def _find(c: Call) -> Value | None:
    """What is found lies within the text, and not before where the search began."""
    if not c.takes(2, 4) or not (
        is_only(c.arg(0), "str", "bytes") or (c.name == "find" and types(c.arg(0)) is None and c.count > 2)
    ):
        return None
    found = unknown("", Sort.INT, Role.OUTSIDE if is_outside(c.arg(0)) else Role.WIDENED, c.site)
    start = amount(c.arg(2)) if c.count > 2 else ZERO
    needle = length(c.e, c.arg(1), c.site) if is_only(c.arg(1), "str", "bytes") else ZERO
    within = and_(le(ZERO, found), le(start, found), le(add(found, needle), length(c.e, c.arg(0), c.site)))
    found.facts = or_(eq(found, number(-1)), within)
    if not is_only(c.arg(0), "str", "bytes"):
        label = getattr(c.arg(0), "label", "")
        found.note = f"`{label}` is a text" if label else "what `find` searches is a text"
    return Number(found)


@_models(METHODS, "strip", "lstrip", "rstrip", "removeprefix", "removesuffix")
def _strip(c: Call) -> Value | None:
    if not is_only(c.arg(0), "str") or is_outside(c.arg(0)):
        return None

    def size() -> Term:
        left = unknown("", Sort.INT, Role.WIDENED, c.site)
        left.facts = and_(le(ZERO, left), le(left, length(c.e, c.arg(0), c.site)))
        return left

    return sized(c.e, c.site, "str", size, (c.arg(0),))


@_models(METHODS, "lower", "upper", "casefold")
def _recased(c: Call) -> Value | None:
    """One text gives one result."""
    text = c.arg(0)
    if c.count > 1 or type(text) is not Symbol:
        return None

    def make() -> Symbol:
        found = c.e.derived(c.site, [text], (builtin("str"),))
        found.site = text.site
        return found

    return c.e.once((c.name, text), make)


@_models(METHODS, *(name for name, kind in library.TEXT_METHODS.items() if kind == "bool"))
def _predicate(c: Call) -> Value | None:
    return from_term(opinion(c.e, c.site, c.name, *c.args, is_pure=True))

"""Arithmetic, comparisons and truth. Only what is linear is followed: the rest is not known, and is no answer."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import Any

from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.encoding import Comparison, Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import (
    ABSENT,
    INFINITY,
    NUMERIC,
    Choice,
    Const,
    Head,
    Items,
    Number,
    Shape,
    Stream,
    Symbol,
    Truth,
    Value,
    amount,
    arms,
    choice,
    from_term,
    is_only,
    is_set,
    is_surely,
    project,
    shape_of,
    tag,
    types,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.things import ANYTHING, Things, builtin, external, may_be_seen
from dataflow.analysis.facts.writers import LENGTH
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, users
from dataflow.analysis.ir.ops import IN_PLACE
from dataflow.analysis.logic.relation import (
    ABSENT_TAG,
    BOOL_TAG,
    INF_TAG,
    NONE_TAG,
    NUMBER_TAG,
    OTHER_TAG,
    TEXT_TAG,
    Role,
    is_number,
    variables,
)
from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Sort,
    Term,
    add,
    and_,
    boolean,
    eq,
    floor,
    ite,
    le,
    lt,
    modulo,
    not_,
    number,
    or_,
    scale,
    sub,
)
from dataflow.syntax.known import Member

# Below `FLOAT_RANGE`, no sum of floats is further than this from the true one.
_ROUNDING = Fraction(1, 2**21)
_OPERATORS = [f"__{side}{name}__" for name in ("add", "sub", "mul", "floordiv") for side in ("", "r", "i")]
_OPERATORS += ["__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__", "__neg__"]
_SPECIAL_WORDS = ("inf", "Inf", "INF", "infinity", "Infinity", "nan", "NaN", "max", "Decimal", "Fraction")
_INFINITE = {"math.inf", "numpy.inf", "datetime.datetime.max", "datetime.timedelta.max"}


def special_constant(name: str) -> Value | None:
    """Return the value of a library's constant, where that bears on a proof."""
    if name in _INFINITE:
        return INFINITY
    return Const(math.nan) if name in ("math.nan", "numpy.nan") else Const(2**63 - 1) if name == "sys.maxsize" else None


def check(e: Encoding, value: Value) -> Value:
    """Note of each unknown number whether seen code may make it infinite, NaN, or an object with its own operators."""
    for arm in arms(value):
        if type(arm) is Symbol and not arm.is_checked:
            arm.is_checked = True
            is_number = arm.shape.types is None or "float" in arm.shape.types
            is_answer = arm.role is Role.OUTSIDE and not any(thing.kind == "instance" for thing in arm.things)
            if is_number and arm.source is not None and not is_answer:
                infinite, odd = _specials(e, arm)
                arm.shape = arm.shape._replace(may_be_infinite=infinite, is_odd=odd or arm.shape.is_odd)
    return value


def _specials(e: Encoding, symbol: Symbol) -> tuple[bool, bool]:
    assert symbol.source is not None
    project, classes = e.program.uses.project, e.program.classes
    is_possible = e.once(
        "has special numbers",
        lambda: (
            not project.complete
            or any(project.units("mentions", word) for word in _SPECIAL_WORDS if word != "max")
            or any(project.units("defines", name) for name in _OPERATORS)
        ),
    )
    origins = e.tracer.origins(symbol.source).origins if is_possible else ()
    things = [*symbol.things, *(thing for origin in origins for thing in e.resolver.things(origin))]
    values = [thing.of for thing in things if thing.kind == "const" and type(thing.of) is float]
    values += [
        found.value
        for thing in things
        if thing.kind == "external" and type(found := special_constant(thing.of)) is Const
    ]
    for origin in origins:
        if origin.op is Op.CALL and e.resolver.things(origin.args[0]) == (external("builtins.float"),):
            values += [
                parse_float(arg.data) or 0.0 for arg in origin.args[1:] if arg.op is Op.CONST and type(arg.data) is str
            ]
        elif is_prim(origin, "neg") and special_constant(str(e.resolver.things(origin.args[0])[0].of)) is INFINITY:
            values.append(-math.inf)
    has_operators = any(thing.kind == "instance" and classes.defines(thing, *_OPERATORS) for thing in things)
    is_decimal = any(thing.kind == "external" and thing.of.startswith(("decimal.", "fractions.")) for thing in things)
    is_odd = any(value != value or value == -math.inf for value in values)
    return math.inf in values, has_operators or is_decimal or is_odd


def parse_float(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def is_infinite(value: Value) -> Term:
    def leaf(arm: Value) -> Term:
        if isinstance(arm, Symbol):
            return eq(arm.tag, INF_TAG) if arm.shape.may_be_infinite else FALSE
        return boolean(type(arm) is Const and type(arm.value) is float and arm.value == math.inf)

    return project(value, leaf, "is infinite")


def may_be_a_number(value: Value) -> bool:
    """Whether arithmetic on a value is that of numbers, unless it raises."""
    found = shape_of(value)
    plain = all(type(arm) in (Const, Number, Truth) or isinstance(arm, Symbol) for arm in arms(value))
    is_member = any(type(arm) is Const and type(arm.value) is Member for arm in arms(value))
    is_other = found.types is not None and (
        not found.types & NUMERIC or bool(found.types - NUMERIC - {"NoneType", "_Absent", "str"})
    )
    return plain and not found.is_odd and not is_member and not is_other


def arithmetic(e: Encoding, site: Site) -> Value:
    step = site.instruction
    name = IN_PLACE.get(step.data, step.data)
    left, right = e.operand(site, 0), e.operand(site, 1)
    if type(left) is Const and type(right) is Const and (folded := _fold(name, left.value, right.value)):
        return folded
    if step.data in IN_PLACE and is_only(left, "list", "dict", "set", "deque"):
        return left
    if name == "add" and any(is_only(side, kind) for side in (left, right) for kind in ("str", "list", "tuple")):
        return _joined(e, site, left, right)
    if not (may_be_a_number(check(e, left)) and may_be_a_number(check(e, right))):
        found = e.derived(site, (left, right))
        found.shape = found.shape._replace(is_odd=shape_of(left).is_odd or shape_of(right).is_odd)
        found.is_checked = True
        return found
    if name == "sub" and type(right) is Choice and left in (right.then, right.otherwise) and is_infinite(left) is FALSE:
        # As in `left -= min(step, left)`: a float less itself is exactly 0.
        rests = [
            ZERO if arm is left else _linear(name, amount(left), amount(arm), site)
            for arm in (right.then, right.otherwise)
        ]
        if rests[0] and rests[1] and is_infinite(right) is FALSE:
            return Number(ite(right.condition, rests[0], rests[1]))
    term = _linear(name, amount(left), amount(right), site)
    if term is None or (e.has_durations and name in ("floordiv", "mod")):
        return _nonlinear(e, site, name, left, right)
    if step.data in IN_PLACE and types(left) is None and types(right) is None and is_used_as_a_container(step.args[0]):
        return e.widened(site)
    is_float = name == "truediv" or any(type(side) is Const and type(side.value) is float for side in (left, right))
    result = Number(term) if is_float else from_term(term)
    is_vague = [types(side) is None for side in (left, right)]
    if all(is_vague) or (name == "mul" and any(is_vague)):
        result = _perhaps_a_number(e, site, term, left, right)
    infinite = or_(is_infinite(left), is_infinite(right))
    if infinite is FALSE:
        return result
    odd = e.symbol(Role.WIDENED, site, step, (builtin("float"),))
    odd.shape, odd.is_checked = Shape(frozenset({"float"}), is_odd=True), True
    stays = name == "add" or (name == "sub" and is_infinite(right) is FALSE)
    return choice(infinite, INFINITY if stays else odd, result)


def _perhaps_a_number(e: Encoding, site: Site, term: Term, left: Value, right: Value) -> Symbol:
    """Return a result that is this number if its operands are numbers, and may else be a text, a list or a set."""
    found = e.derived(site, (left, right), ANYTHING)
    found.shape, found.is_checked = Shape(None, term.sort), True
    found.amount = term
    found.tag = ite(and_(is_number(tag(left)), is_number(tag(right))), NUMBER_TAG, found.tag)
    return found


def _fold(name: str, left: object, right: object) -> Value | None:
    if not all(type(side) in (int, float, bool) for side in (left, right)) and not (
        name == "add" and type(left) is type(right) is str
    ):
        return None
    if name in ("pow", "lshift") and not (abs(right) <= 128 and abs(left) <= 2**64):  # type: ignore[arg-type]
        return None
    try:
        return Const(getattr(operator, name if name not in ("or", "and") else f"{name}_")(left, right))
    except (ArithmeticError, TypeError, ValueError):
        return None


def _linear(name: str, left: Term, right: Term, site: Site) -> Term | None:
    found: Term | None = None
    if name in ("add", "sub"):
        found = add(left, right) if name == "add" else sub(left, right)
    elif name == "mul" and "const" in (left.op, right.op):
        found = scale(right, left.data) if left.op == "const" else scale(left, right.data)
    elif right.op == "const" and right.data:
        is_whole = left.sort <= Sort.PRESUMED and type(right.data) is int
        if name == "truediv":
            found = scale(left, 1 / Fraction(right.data))
        elif name == "floordiv" and is_whole:
            return floor(scale(left, Fraction(1, right.data)))
        elif name == "mod" and is_whole:
            return modulo(left, right.data)
        elif name in ("rshift", "lshift") and is_whole and 0 < right.data <= 64:
            return floor(scale(left, Fraction(2) ** (right.data if name == "lshift" else -right.data)))
    if found is None or found.sort is not Sort.REAL or any(var.role is Role.CLOCK for var in variables([found])):
        return found
    error = unknown("", Sort.REAL, Role.WIDENED, site)
    error.facts = and_(le(number(-_ROUNDING), error), le(error, number(_ROUNDING)))
    return add(found, error)


def _nonlinear(e: Encoding, site: Site, name: str, left: Value, right: Value) -> Value:
    """Only the sign of a product is known, and the range of a remainder."""
    a, b = amount(left), amount(right)
    is_whole = max(a.sort, b.sort) <= Sort.PRESUMED and name not in ("truediv", "pow")
    if types(left) is None and types(right) is None and name not in ("mul", "truediv", "floordiv", "pow"):
        return e.widened(site)  # It may be an operator of sets or of text.
    var = unknown("", max(a.sort, b.sort) if is_whole else Sort.REAL, Role.WIDENED, site)
    if name == "mul" and is_whole:
        var.facts = or_(lt(a, ZERO), lt(b, ZERO), le(ZERO, var))
    elif name == "mod" and is_whole and is_only(left, *NUMERIC):
        var.facts = or_(le(b, ZERO), and_(le(ZERO, var), lt(var, b)))
    e.obstacles[var] = f"`{site.instruction.text}` is not linear, and such arithmetic is not followed"
    if is_infinite(left) is not FALSE or is_infinite(right) is not FALSE or name == "pow":
        found = e.widened(site, e.obstacles[var])
        found.shape, found.is_checked = (
            Shape(None, Sort.REAL, is_odd=name != "pow" or is_infinite(left) is not FALSE),
            True,
        )
        return found
    return Number(var)


def _joined(e: Encoding, site: Site, left: Value, right: Value) -> Value:
    kind = next(kind for kind in ("str", "list", "tuple") if is_only(left, kind) or is_only(right, kind))
    if site.instruction.data in IN_PLACE and not is_only(left, "str", "tuple"):
        return left if is_only(left, "list") else e.derived(site, (left, right), ANYTHING)
    return sized(e, site, kind, lambda: add(length(e, left, site), length(e, right, site)), (left, right))


def sized(e: Encoding, site: Site, kind: str, size: Callable[[], Term], causes: tuple[Value, ...] = ()) -> Symbol:
    """Return a new string or container of some length."""
    found = e.derived(site, causes, (builtin(kind),))
    found.is_fresh = not site.frame.static
    if found.is_fresh:
        found.initial = lambda field: Number(size()) if field == LENGTH else None
    return found


def length(e: Encoding, value: Value, site: Site) -> Term:
    return amount(e.read(value, LENGTH, site, site.instruction))


def negative(e: Encoding, site: Site) -> Value:
    value = check(e, e.operand(site, 0))
    if not may_be_a_number(value) or is_infinite(value) is not FALSE or site.instruction.data == "invert":
        found = e.widened(site)
        found.shape, found.is_checked = Shape(is_odd=True), True
        return found
    return from_term(scale(amount(value), -1 if site.instruction.data == "neg" else 1))


def below(e: Encoding, left: Value, right: Value, site: Site, *, strict: bool) -> Term:
    if not (may_be_a_number(check(e, left)) and may_be_a_number(check(e, right))):
        is_odd = shape_of(left).is_odd or shape_of(right).is_odd
        return e.flag(site) if is_odd else opinion(e, site, ("below", strict), left, right)
    finite = (lt if strict else le)(amount(left), amount(right))
    return ite(is_infinite(right), not_(is_infinite(left)) if strict else TRUE, and_(not_(is_infinite(left)), finite))


def comparison(e: Encoding, site: Site) -> Value:
    name, left, right = site.instruction.data, e.operand(site, 0), e.operand(site, 1)
    if name in ("eq", "ne"):
        outcome = equal(e, left, right, site)
        outcome = outcome if name == "eq" else not_(outcome)
    else:
        low, high = (left, right) if name in ("lt", "le") else (right, left)
        outcome = below(e, low, high, site, strict=name in ("lt", "gt"))
    e.comparisons.append(Comparison(site, left, right, outcome))
    return from_term(outcome)


def equal(e: Encoding, left: Value, right: Value, site: Site) -> Term:
    if type(left) is Const and type(right) is not Const:
        left, right = right, left
    if type(right) is Const and (right.value is None or type(right.value) in (str, Member)):
        has_own = any(isinstance(arm, Symbol) and _has_operators(e, arm.things) for arm in arms(left))
        if has_own or (type(right.value) is Member and any(type(arm) is Number for arm in arms(left))):
            return e.flag(site)
        if right.value == "" and is_surely(left, "str"):
            return eq(length(e, left, site), ZERO)
        return eq(tag(left), tag(right))
    if shape_of(check(e, left)).is_odd or shape_of(check(e, right)).is_odd:
        return e.flag(site)
    numbers = and_(is_number(tag(left)), is_number(tag(right)), e.flag(site) if e.has_durations else TRUE)
    if is_only(left, *NUMERIC) or is_only(right, *NUMERIC):
        return or_(and_(numbers, eq(amount(left), amount(right))), and_(is_infinite(left), is_infinite(right)))
    if all(type(arm) is Const and type(arm.value) is not tuple for side in (left, right) for arm in arms(side)):
        return ite(
            numbers, eq(amount(left), amount(right)), and_(eq(tag(left), tag(right)), _same_if_other(e, left, site))
        )
    return ite(numbers, eq(amount(left), amount(right)), opinion(e, site, "equal", left, right))


def _same_if_other(e: Encoding, value: Value, site: Site) -> Term:
    return or_(not_(eq(tag(value), OTHER_TAG)), e.flag(site))


def _has_operators(e: Encoding, things: Things) -> bool:
    return any(thing.kind == "instance" and e.program.classes.defines(thing, "__eq__", "__ne__") for thing in things)


def identical(e: Encoding, left: Value, right: Value, site: Site) -> Term:
    if type(left) is Const and type(right) is not Const:
        left, right = right, left

    def leaf(arm: Value) -> Term:
        if arm is right:
            return TRUE
        if type(right) is Const and (right.value is None or type(right.value) is Member):
            return eq(tag(arm), tag(right))
        if type(right) is Const and type(right.value) is bool:
            return and_(eq(tag(arm), BOOL_TAG), eq(amount(arm), amount(right)))
        if type(right) is Const and type(arm) is Const:
            is_same = type(arm.value) is type(right.value) and arm.value == right.value
            is_unique = type(arm.value) is int and 0 <= arm.value <= 256  # Python keeps one of each of these.
            return and_(boolean(is_same), TRUE if is_unique else e.flag(site))
        if (
            isinstance(arm, Symbol)
            and isinstance(right, Symbol)
            and arm.is_fresh
            and right.is_fresh
            and not arm.is_immutable
        ):
            return FALSE
        # Two values of one tag may yet be two objects.
        return and_(eq(tag(arm), tag(right)), opinion(e, site, "is", arm, right))

    return project(left, leaf)


def contains(e: Encoding, item: Value, container: Value, site: Site) -> Term:
    source = site.instruction.args[1]
    if type(container) is Items or (source.op is Op.NEW and source.data in ("list", "set")):
        members = container.items if type(container) is Items else [e.thunk(site.frame, arg) for arg in source.args]
        if len(users(source)) == 1 or type(container) is Items:
            return or_(*(equal(e, item, member(), site) for member in members))
    if type(container) is Const and type(container.value) is tuple:
        return or_(*(equal(e, item, Const(member), site) for member in container.value))
    field = field_for(item)
    if field is not None and (is_only(container, "dict") or _is_used_as_a_dict(source, field.key)):
        return not_(eq(tag(e.read(container, field, site, site.instruction)), ABSENT_TAG))
    is_used_up = any(
        type(arm) is Stream or any(t.kind == "deferred" for t in getattr(arm, "things", ())) for arm in arms(container)
    )
    return e.flag(site) if is_used_up else opinion(e, site, "in", item, container)


def opinion(e: Encoding, site: Site, question: Hashable, *values: Value, is_pure: bool = False) -> Term:
    """Return a Boolean that some values decide. It is the same when asked again, if nothing may have changed them."""
    keys: tuple[Any, ...] = tuple(
        (type(value.value), value.value) if type(value) is Const else value for value in values
    )
    is_fixed = is_pure or all(type(value) is Const or is_only(value, "str", "int", "NoneType") for value in values)
    when = None if is_fixed and question != "below" else (site.frame, _epochs(site.frame.code)[site.instruction])

    def make() -> Symbol:
        found = e.derived(site, values, (builtin("bool"),))
        for index, value in enumerate(values) if is_fixed else ():
            for condition, twin in value.twins if isinstance(value, Symbol) else ():
                other = e.recall(("opinion", question, (*keys[:index], twin, *keys[index + 1 :]), None))
                found.twins += [(condition, other)] if other else []
        return found

    return is_set(e.once(("opinion", question, keys, when), make))


@per_code
def _epochs(code: Code) -> dict[Instruction, int]:
    """Number the stretches of a function in which nothing writes to the heap, and no loop begins or ends."""
    found, epoch, loop = {}, 0, None
    for block in code.blocks:
        epoch += block.loop is not loop
        loop = block.loop
        for step in block.instructions:
            found[step] = epoch
            is_local = type(step.data) is Variable
            epoch += step.op in (Op.CALL, Op.SUSPEND, Op.HAVOC) or (step.op in (Op.STORE, Op.DELETE) and not is_local)
            epoch += step.op is Op.PRIM and (
                step.data in ("next", "anext")
                or (step.data in IN_PLACE and type(step.args[1].data) not in (int, float))
            )
    return found


def truth(e: Encoding, value: Value, site: Site) -> Term:
    return project(value, lambda arm: _truth(e, arm, site))


def _truth(e: Encoding, value: Value, site: Site) -> Term:
    if type(value) is Const:
        return boolean(value.value) if value is not ABSENT else FALSE
    if type(value) is Truth:
        return value.term
    if type(value) is Number:
        return not_(eq(value.term, ZERO))
    if type(value) is Items:
        return boolean(value.items)
    if not isinstance(value, Symbol):
        return TRUE if type(value) is not Stream else e.flag(site) if value.length is None else lt(ZERO, value.length)
    kinds = value.shape.types
    if is_only(value, *SIZED):
        return and_(
            TRUE if "NoneType" not in (kinds or ()) else not_(eq(value.tag, NONE_TAG)), lt(ZERO, length(e, value, site))
        )
    if is_surely(value, "bool"):
        return is_set(value)
    kind = value.tag
    is_other = eq(kind, OTHER_TAG)
    could_be_other = is_other is not FALSE and (kinds is None or bool(kinds - NUMERIC - {"NoneType", "str"}))
    as_object = _truth_of_object(e, value, site) if could_be_other else TRUE
    is_false = or_(
        eq(kind, NONE_TAG), eq(kind, ABSENT_TAG), eq(kind, TEXT_TAG), and_(is_number(kind), eq(amount(value), ZERO))
    )
    if kinds is None and is_used_as_a_container(
        site.instruction.args[0] if site.instruction.args else site.instruction
    ):
        return and_(not_(eq(kind, NONE_TAG)), not_(eq(kind, ABSENT_TAG)), lt(ZERO, length(e, value, site)))
    return ite(is_other, as_object, not_(is_false))


def _truth_of_object(e: Encoding, value: Symbol, site: Site) -> Term:
    classes = e.program.classes
    instances = [thing for thing in value.things if thing.kind == "instance"]
    if any(classes.defines(thing, "__bool__", "__len__") for thing in instances):
        given = e.result(site) if site.instruction.op is Op.PRIM else None
        return e.truth(given, site) if given else e.flag(site)
    if not any(may_be_seen(thing) or thing.kind == "external" for thing in value.things):
        is_builtin = any(
            str(base.of).startswith(("builtins.", "collections."))
            for one in instances
            for base in classes.unseen_bases(one.of)
        )
        return e.flag(site) if is_builtin else TRUE
    is_settled = type(value) is Symbol and not e.is_in_target(value.site)
    if is_settled and e.deep:
        return lt(ZERO, length(e, value, site))
    # It is not worth a search for who may empty an answer within the pass: a proof allows for it, a witness need not.
    e.has_skipped |= is_settled
    as_got = lt(
        ZERO,
        length(e, value, site) if type(value) is Head and e.deep else value.size if type(value) is Symbol else ZERO,
    )
    is_known = type(value) is Symbol and not is_settled
    return (
        as_got
        if type(value) is Head and e.deep
        else ite(e.flag(site, Role.LIKELY if is_known else Role.WIDENED), e.flag(site), as_got)
    )


def _same_place(left: Instruction, right: Instruction) -> bool:
    return left.op is right.op is Op.LOAD and left.data is not None and left.data == right.data


def _uses_of_place(value: Instruction) -> list[Instruction]:
    """Return what a function does with the variable or attribute that a value is loaded from."""
    if value.op is not Op.LOAD or value.data is None:
        return []
    if type(value.data) is Variable:
        loads = accesses(value.code)[value.data]
    else:
        loads = _attribute_loads(value.code).get(value.data, [])
    return [user for load in loads if _same_place(load, value) for user in users(load) if load in user.args[:2]]


@per_code
def _attribute_loads(code: Code) -> dict[str, list[Instruction]]:
    found: dict[str, list[Instruction]] = {}
    for step in filter(is_attribute, code.instructions):
        found.setdefault(step.data, []).append(step)
    return found


def is_used_as_a_container(value: Instruction) -> bool:
    for user in _uses_of_place(value):
        if is_attribute(user) and user.data in library.GROWING | library.SHRINKING:
            return True
        if user.op is Op.CALL and getattr(user.args[0].data, "name", "") == "len":
            return True
        if user.op is Op.LOAD and user.data is None and is_prim(user.args[1], "slice"):
            return True
    return False


def _is_used_as_a_dict(value: Instruction, key: Hashable) -> bool:
    subscripts = (user for user in _uses_of_place(value) if user.op in (Op.LOAD, Op.STORE) and user.data is None)
    return isinstance(key, str) and any(user.args[1].op is Op.CONST and user.args[1].data == key for user in subscripts)

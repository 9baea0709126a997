"""Classes, attributes and wrappers."""

from __future__ import annotations

from dataflow.analysis.encode.comparisons import uninterpreted
from dataflow.analysis.encode.effects import SIZED
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.models.table import FUNCTIONS, Call, models
from dataflow.analysis.encode.values import (
    NUMERIC,
    Bound,
    Const,
    Items,
    Number,
    Symbol,
    Value,
    choice,
    from_term,
    project,
    tag,
    types,
)
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, union
from dataflow.analysis.facts.classes import statement_of
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.ir import Code, Op
from dataflow.analysis.logic.relation import ABSENT_TAG, INF_TAG, NONE_TAG, TEXT_TAG, Role, is_number
from dataflow.analysis.logic.terms import (
    FALSE,
    TRUE,
    Term,
    and_,
    boolean,
    eq,
    le,
    not_,
    or_,
)
from dataflow.syntax.known import Member
from dataflow.syntax.trees import CONSTRUCTORS


@models(FUNCTIONS, "builtins.isinstance")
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
    cls = wanted.avals[0] if type(wanted) is Symbol and len(wanted.avals) == 1 else None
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
    return and_(is_possible, _uninterpreted_class_test(e, site, value, wanted))


def _is_of_class(e: Encoding, value: Value, cls: Code) -> bool | None:
    classes = e.program.classes
    is_nominal = not classes.is_structural(cls) and not any(
        statement_of(one).args[2].args for one in classes.order(cls)
    )
    if type(value) is Const and type(value.value) is not Member:
        return False if is_nominal and not classes.unseen_bases(cls) else None
    avals = value.avals if isinstance(value, Symbol) else ()
    if len(avals) != 1 or avals[0].kind != "instance" or classes.is_uncertain(avals[0].of):
        return None
    if cls in classes.order(avals[0].of):
        return True
    return (
        False
        if avals[0].detail and is_nominal and "abc.ABC" not in str([classes.bases(one) for one in classes.order(cls)])
        else None
    )


def _uninterpreted_class_test(e: Encoding, site: Site, value: Value, wanted: Value) -> Term:
    """An object's class does not change, so one that is given decides the test for good."""
    if type(value) is Symbol and value.role is Role.GIVEN:
        return e.once(("is instance", value, wanted), lambda: e.flag(value.site, Role.GIVEN))
    return e.once(
        ("is instance", value, wanted, site.frame, site.block.loop),
        lambda: uninterpreted(e, site, "is instance", value, wanted),
    )


@models(FUNCTIONS, "typing.cast", "typing_extensions.cast")
def _cast(c: Call) -> Value | None:
    return c.arg(1) if c.takes(2, 2) else None


@models(FUNCTIONS, "functools.wraps()", "abc.abstractmethod", "typing.final", "typing.override")
def _same(c: Call) -> Value | None:
    return c.arg(0) if c.takes(1, 1) else None


@models(FUNCTIONS, "functools.partial")
def _partial(c: Call) -> Value | None:
    return Bound(c.arg(0), c.given.positional[1:], c.given.keywords) if c.count else None


@models(FUNCTIONS, "builtins.getattr")
def _getattr(c: Call) -> Value | None:
    name = c.arg(1) if c.takes(2, 3) else None
    if type(name) is not Const or type(name.value) is not str:
        return None
    value = c.e.attribute(c.arg(0), name.value, c.site)
    return value if c.count == 2 else choice(eq(tag(value), ABSENT_TAG), c.arg(2), value)


@models(FUNCTIONS, "dataclasses.replace")
def _replace(c: Call) -> Value | None:
    e, site, source = c.e, c.site, c.site.instruction.args[1]
    flow = e.points_to.origins(source) if c.count == 1 and not site.frame.static else None
    made = (
        union(map(e.resolver.abstract_values, flow.origins))
        if flow and (e.points_to.is_fast or not flow.overflowed)
        else ()
    )
    records = tuple(aval for aval in made if aval.kind == "instance")
    if not records or not all(_only_keeps_fields(e, aval) for aval in records):
        return None
    found = e.symbol(Role.WIDENED, site, site.instruction, union([records, ANYTHING]))
    found.is_fresh = True

    def initial(field: Field) -> Value | None:
        given = c.given.keywords.get(str(field.key))
        is_field = field.kind == "attribute"
        return (given() if given else e.read(c.arg(0), field, site, site.instruction)) if is_field else None

    found.initial = initial
    return found


def _only_keeps_fields(e: Encoding, record: AbstractValue) -> bool:
    classes = e.program.classes
    ancestors = [one for cls in classes.of(record) for one in classes.order(cls)]
    has_options = any("init" in step.data for one in ancestors for step in one.instructions if step.op is Op.CALL)
    return not has_options and not classes.defines(record, *CONSTRUCTORS, "__setattr__")

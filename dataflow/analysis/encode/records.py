"""What a new object holds before its seen constructor runs: class constants, and the fields of records."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.encode.arguments import Arguments, arguments
from dataflow.analysis.encode.attributes import class_constant
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import Const, Value
from dataflow.analysis.facts.abstract_values import AbstractValue, is_open
from dataflow.analysis.facts.classes import decorators, members, statement_of
from dataflow.analysis.ir import Code, Op
from dataflow.analysis.ir.chains import users
from dataflow.syntax.trees import dotted

_DATACLASS = ("dataclasses.dataclass", "pydantic.dataclasses.dataclass")
_PLAIN_OPTIONS = frozenset({"frozen", "slots", "eq", "order", "repr"})
_NO_FIELDS = (".ClassVar", ".KW_ONLY", ".InitVar")


def initial_attribute(e: Encoding, site: Site, cls: AbstractValue, given: Arguments, name: str) -> Value | None:
    """Return what a class's body, or the constructor that a library makes for it, surely puts in an attribute."""
    classes = e.program.classes
    order = classes.order(cls.of)
    if any(decorators(one) and not _is_a_dataclass(e, one) for one in order):
        return None
    has_base = any(str(base.of).startswith(("pydantic.", "typing.NamedTuple")) for base in classes.unseen_bases(cls.of))
    is_record = has_base or any(map(decorators, order))
    if is_record and any("valid" in word for one in order for child in one.body.children for word in decorators(child)):
        return None
    declarers = [one for one in order if name in one.body.annotations]
    if is_record and declarers:
        is_made = not classes.defines(cls, "__init__") and all(_is_a_field(e, one, name) for one in declarers)
        if is_made:
            return _field(e, site, cls, given, name, has_base=has_base)
        if any(map(decorators, order[1:])) or given.is_open or name in given.keywords or given.positional:
            return None
    elif is_record and name in given.keywords:
        return None
    default = class_constant(e, (cls,), name, site)
    return default if type(default) is Const else None


def _field(e: Encoding, site: Site, cls: AbstractValue, given: Arguments, name: str, *, has_base: bool) -> Value | None:
    classes = e.program.classes
    order = classes.order(cls.of)
    if name in given.keywords:
        return given.keywords[name]()
    is_plain = all(map(_has_plain_options, order)) or (len(order) == 1 and has_base)
    if given.is_open or not (is_plain or has_base):
        return None
    if given.positional:
        names = list(dict.fromkeys(name for one in order[::-1] for name in _positional_fields(e, one)))
        if "" in names or not is_plain:
            return None
        if name in names[: len(given.positional)]:
            return given.positional[names.index(name)]()
    # Fields are not inherited in the order that attributes are, and a plain assignment may not override one.
    first, *others = (one for one in order if name in members(one))
    if name not in first.body.annotations or (others and any(len(classes.bases(one)) > 1 for one in order)):
        return None
    default = _declared_default(e, first, name) if is_plain or has_base else None
    return default if type(default) is Const else None


def _is_a_dataclass(e: Encoding, cls: Code) -> bool:
    call = users(statement_of(cls))[0]
    if len(decorators(cls)) != 1 or call.op is not Op.CALL:
        return False
    maker = call.args[0].args[0] if call.args[0].op is Op.CALL else call.args[0]
    return all(aval.kind == "external" and aval.of in _DATACLASS for aval in e.resolver.abstract_values(maker))


def _has_plain_options(cls: Code) -> bool:
    options = {keyword.arg for decorator in cls.node.decorator_list for keyword in getattr(decorator, "keywords", ())}
    return bool(decorators(cls)) and options <= _PLAIN_OPTIONS


def _is_a_field(e: Encoding, cls: Code, name: str) -> bool:
    """Whether an annotation surely declares something that the constructor stores."""
    head = cls.body.annotations[name]
    if isinstance(head, ast.Constant):
        path = str(head.value).partition("[")[0].partition("|")[0].strip()
    else:
        path = dotted(head.value if isinstance(head, ast.Subscript) else head)
    avals = e.resolver.named(path.split("."), cls) if path and not isinstance(head, ast.BinOp) else ()
    return not is_open(avals) and not any(str(aval.of).endswith(_NO_FIELDS) for aval in avals)


def _positional_fields(e: Encoding, cls: Code) -> Iterator[str]:
    """Yield a record's fields in order, with an empty name if any of them may not be given by position."""
    yield from (name if _is_a_field(e, cls, name) else "" for name in cls.body.annotations)
    if any({"init", "kw_only", "**"} & set(step.data) for step in cls.instructions if step.op is Op.CALL):
        yield ""


def _declared_default(e: Encoding, cls: Code, name: str) -> Value | None:
    """Return a field's default. The constructor keeps it, whatever is later stored on the class."""
    stores = e.program.uses.assignments(members(cls)[name])
    if len(stores) != 1 or stores[0].op is not Op.STORE or stores[0].block is not cls.blocks[0]:
        return None
    frame, value = e.static_frame(cls), stores[0].args[0]
    if value.op is not Op.CALL:
        return e.value(frame, value)
    is_known = e.program.calls.targets(value).externals in (["dataclasses.field"], ["pydantic.Field"])
    if not is_known or {"alias", "validation_alias", "init", "*", "**"} & set(value.data):
        return None
    given = arguments(e, frame, value)
    default = given.keywords.get("default") or next(iter(given.positional), None)
    return default() if default else None

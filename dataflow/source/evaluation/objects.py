"""Attributes of modules, classes and instances, and what annotations say of unknown values."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from dataflow.source.evaluation.conditions import ALWAYS
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    Arguments,
    Bound,
    Closure,
    Frame,
    Items,
    Object,
    Selector,
    Site,
    Super,
    Table,
    Type,
    Unknown,
    Value,
    constant,
)
from dataflow.syntax.classes import annotated_types
from dataflow.syntax.known import Class, Constant, External, Member, Namespace, options
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import GETTERS, Def, last_name


def attribute(ev: Evaluator, owner: Value, name: str, site: Site) -> Value:
    match owner:
        case External():
            return ev.external(f"{owner.name}.{name}")
        case Namespace(module):
            inner = ev.names.project.find(module, name, 1) if module.parts[-1] == "__init__" else None
            return ev.exported(module, name) or (Namespace(inner) if inner else None)
        case Type():
            return _of_class(ev, owner, name, site)
        case Object():
            return _of_object(ev, owner, name, site)
        case Super(owner=Object() as this):
            found = member(ev, this.cls, name, owner.after)
            return _bound(ev, found, this, name, site) if found else Selector(owner, name)
        case Closure() | Bound() if name == "__name__":
            return name_of(owner)
        case Constant(value=Member() as found) if name in ("name", "value"):
            return None if isinstance(getattr(found, name), tuple) else Constant(getattr(found, name))
        case Constant() if name == "value":
            return owner  # A member of an enum of strings or numbers.
        case Model() if name == "name" and getattr(owner, name, None):
            return getattr(owner, name)
        case Model() if (kept := owner.attribute(name)) is not None:
            return kept
        case Items() | Table() | Model() | Constant():
            return Selector(owner, name)
        case Unknown():
            cls = declared_class(ev, owner)
            found = member(ev, cls, name) if cls and name not in owner.stores else None
            if cls and found and isinstance(found[0], Closure) and not GETTERS & set(found[0].scope.decorators):
                this = owner.memo.setdefault("object", Object(cls, owner.site, exact=False))
                return _bound(ev, found, this, name, site)
            return part(ev, owner, name, site)
    return None


def part(ev: Evaluator, owner: Unknown, key: Hashable, site: Site) -> Value:
    """Return an attribute or item of an unknown value."""
    if key in owner.stores:
        return owner.stores[key]
    if ("part", key) not in owner.memo:
        cls = declared_class(ev, owner)
        declared = field_annotation(ev, cls, key) if cls and isinstance(key, str) else None
        owner.memo["part", key] = Unknown(site, owner.varying, owner.given, owner, key, declared)
    return owner.memo["part", key]


def store(ev: Evaluator, owner: Value, name: str, value: Value) -> None:
    match owner:
        case Object():
            owner.attributes[name] = ev.updated(owner.attributes.get(name), value, owner.created_when)
            if isinstance(owner.base, Model):
                owner.base.assign(ev, name, value)
        case Unknown():
            owner.stores[name] = ev.updated(part(ev, owner, name, owner.site), value, ALWAYS)
        case Closure() if name == "__name__":
            owner.name = value
        case Model():
            owner.assign(ev, name, value)


def name_of(value: Value) -> Value:
    """Return a callable's `__name__`, or None."""
    match value:
        case Closure():
            return value.name or (name_of(value.wraps) if value.wraps else Constant(value.scope.name))
        case Bound(method=True):
            return name_of(value.func)
        case External() if not value.name.endswith(")"):
            return Constant(value.name.rpartition(".")[2])
    return None


def type_of(ev: Evaluator, scope: Scope) -> Type:
    assert scope.parent is not None
    return ev.types.get(scope) or Type(scope, ev.frame_of(scope.parent))


def member(ev: Evaluator, cls: Type, name: str, after: Scope | None = None) -> tuple[Value, Scope] | None:
    """Return what a class or its bases define under a name, and the class that does."""
    bases = ev.names.classes.ancestry(cls.scope)
    for base in bases[bases.index(after) + 1 :] if after in bases else bases:
        if isinstance(base, Scope) and name in base.bindings:
            outer = cls.frame if base is cls.scope else type_of(ev, base).frame
            key = ("member", base, outer, name)
            if key not in ev.memo:
                ev.memo[key] = None  # Ends a cycle of members.
                ev.memo[key] = _own_member(ev, base, outer, name)
            return (ev.memo[key], base) if ev.memo[key] else None
    return None


def _own_member(ev: Evaluator, cls: Scope, outer: Frame, name: str) -> Value:
    frame = ev.memo.setdefault(("class", cls, outer), Frame(cls, outer))
    bindings = [b for b in cls.bindings[name] if "setter" not in map(last_name, getattr(b.node, "decorator_list", ()))]
    node, value = bindings[-1] if bindings else (None, None)
    with ev.isolated():
        if isinstance(node, Def | ast.ClassDef):
            ev.run([node], frame)
        elif isinstance(value, ast.expr):
            for used in {n.id for n in ast.walk(value) if isinstance(n, ast.Name)} & cls.bindings.keys():
                member(ev, Type(cls, outer), used)
            frame.vars[name] = ev.value(value, frame)
    return frame.vars.get(name)


def enum_members(ev: Evaluator, cls: Type) -> list[Value] | None:
    if not any(str(base).startswith("enum.") for base in ev.names.classes.ancestry(cls.scope)):
        return None
    names = [name for name, found in cls.scope.bindings.items() if found[0].value and not name.startswith("_")]
    members = [ev.names.attribute(Class(cls.scope), name) for name in names]
    return list(dict.fromkeys(members)) if all(isinstance(found, Constant) for found in members) else None


def _of_class(ev: Evaluator, cls: Type, name: str, site: Site) -> Value:
    if name == "__name__":
        return Constant(cls.scope.name)
    if isinstance(known := ev.names.attribute(Class(cls.scope), name), Constant):
        return known
    found = member(ev, cls, name)
    if found and "classmethod" in _decorators(found[1], name):
        return Bound(found[0], (cls,), method=True)
    return found[0] if found else None


def _decorators(cls: Scope, name: str) -> set[str]:
    return {last_name(d) for node, _ in cls.bindings[name] for d in getattr(node, "decorator_list", ())}


def _of_object(ev: Evaluator, owner: Object, name: str, site: Site) -> Value:
    if name in owner.attributes:
        value = owner.attributes[name]
        return value if not ev.late or ev.is_final(name, value) else ev.derived(site, name, owner)
    if name == "__class__":
        return owner.cls
    found = member(ev, owner.cls, name)
    is_field = field_annotation(ev, owner.cls, name) is not None and is_record(ev, owner.cls)
    if found and not is_field and (owner.exact or isinstance(found[0], Closure)):
        return _bound(ev, found, owner, name, site)
    if isinstance(owner.base, Model):
        return attribute(ev, owner.base, name, site)
    unknown = Unknown(site, given=True, key=name, declared=field_annotation(ev, owner.cls, name))
    return owner.attributes.setdefault(name, unknown)


def _bound(ev: Evaluator, found: tuple[Value, Scope], owner: Object, name: str, site: Site) -> Value:
    value, decorators = found[0], _decorators(found[1], name)
    if not isinstance(value, Closure) or "staticmethod" in decorators:
        return value
    method = Bound(value, (owner.cls if "classmethod" in decorators else owner,), method=True)
    if not decorators & GETTERS:
        return method
    result = ev.call(method, Arguments(site))
    if "cached_property" in decorators:
        owner.attributes[name] = result
    return result


def is_record(ev: Evaluator, cls: Type) -> bool:
    """Whether a class takes its fields as arguments, as dataclasses and pydantic's models do."""
    return any(
        not {"dataclass", "define"}.isdisjoint(base.decorators)
        if isinstance(base, Scope)
        else base.endswith(("BaseModel", "BaseSettings", "NamedTuple", "TypedDict"))
        for base in ev.names.classes.ancestry(cls.scope)
    )


def fields(ev: Evaluator, cls: Type) -> dict[str, tuple[ast.AnnAssign, Frame]]:
    """Return the annotated names of a class and its bases, each with the frame around its class."""
    if ("fields", cls) not in ev.memo:
        ev.memo["fields", cls] = {
            statement.target.id: (statement, cls.frame if base is cls.scope else type_of(ev, base).frame)
            for base in _declarers(ev, cls.scope)
            for statement in base.statements
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
            if last_name(statement.annotation) != "ClassVar"
        }
    found: dict[str, tuple[ast.AnnAssign, Frame]] = ev.memo["fields", cls]
    return found


def _declarers(ev: Evaluator, cls: Scope) -> list[Scope]:
    """Return a class and its visible bases, each after those that it overrides. A `TypedDict`'s last base wins."""
    ancestry = ev.names.classes.ancestry(cls)
    if not any(str(base).endswith("TypedDict") for base in ancestry):
        return [base for base in reversed(ancestry) if isinstance(base, Scope)]
    assert isinstance(cls.node, ast.ClassDef) and cls.parent is not None
    nodes = (node.value if isinstance(node, ast.Subscript) else node for node in cls.node.bases)
    bases = [
        base.scope for node in nodes for base in options(ev.names.resolve(node, cls.parent)) if isinstance(base, Class)
    ]
    inherited = (base for base in bases if cls not in ev.names.classes.ancestry(base))
    return [*(scope for base in inherited for scope in _declarers(ev, base)), cls]


def field_annotation(ev: Evaluator, cls: Type, name: str) -> Site | None:
    found = fields(ev, cls).get(name)
    return Site(found[0].annotation, found[1]) if found else None


def declare(value: Value, annotation: Site) -> None:
    if isinstance(value, Unknown) and value.declared is None:
        value.declared = annotation


def declared_type(ev: Evaluator, value: Unknown) -> Value:
    """Return the one type that an unknown value is declared to have, or None."""
    if "type" not in value.memo and value.declared and isinstance(value.declared.node, ast.expr):
        named = annotated_types(value.declared.node)
        with ev.isolated():
            value.memo["type"] = ev.value(named[0], value.declared.frame) if len(named) == 1 else None
    return value.memo.get("type")


def declared_class(ev: Evaluator, value: Unknown) -> Type | None:
    found = declared_type(ev, value)
    return found if isinstance(found, Type) else None


def construct(ev: Evaluator, cls: Type, arguments: Arguments) -> Value:
    bases = ev.names.classes.ancestry(cls.scope)
    if (members := enum_members(ev, cls)) is not None:
        first = arguments.get(0)
        return first if first in members or isinstance(first, Unknown) else None
    if any(str(base).endswith("TypedDict") for base in bases):
        return ev.call(External("builtins.dict"), arguments)
    made = Object(cls, arguments.site, ev.path)
    initialiser = member(ev, cls, "__init__")
    if initialiser:
        ev.call(Bound(initialiser[0], (made,), method=True), arguments)
    elif is_record(ev, cls):
        _fill(ev, made, arguments)
    else:
        initialise_base(ev, made, arguments)
    return made


def initialise_base(ev: Evaluator, made: Object, arguments: Arguments) -> None:
    """Call the constructor of the first base that cannot be seen, in case it is modelled."""
    base = next((b for b in ev.names.classes.ancestry(made.cls.scope) if isinstance(b, str)), None)
    found = ev.call(External(base), arguments) if base else None
    made.base = found if isinstance(found, Model) else None
    for cls in ev.names.classes.ancestry(made.cls.scope) if made.base else ():
        for name in cls.bindings if isinstance(cls, Scope) else ():
            if made.base and name != "name" and made.base.attribute(name) is not None:
                made.base.assign(ev, name, ev.unknown(arguments.site))  # A property may answer anything.


def _fill(ev: Evaluator, made: Object, arguments: Arguments) -> None:
    settings = any(str(base).endswith("BaseSettings") for base in ev.names.classes.ancestry(made.cls.scope))
    for index, (name, (statement, frame)) in enumerate(fields(ev, made.cls).items()):
        value = arguments.get(index, name)
        if value is None and not arguments.open and not settings:
            value = default_of(ev, statement, frame)
        if value is not None:
            made.attributes[name] = value
    for hook in ("__post_init__", "model_post_init"):
        if found := member(ev, made.cls, hook):
            ev.call(Bound(found[0], (made,), method=True), Arguments(arguments.site, open=True))


def default_of(ev: Evaluator, statement: ast.AnnAssign, frame: Frame) -> Value:
    """Return the default of a record's field, or None."""
    node = statement.value
    if not isinstance(node, ast.Call) or last_name(node) not in ("field", "Field"):
        return ev.value(node, frame) if node else None
    keywords = {keyword.arg: keyword.value for keyword in node.keywords}
    if "default_factory" in keywords:
        return ev.call(ev.value(keywords["default_factory"], frame), Arguments(Site(node, frame)))
    given = keywords.get("default") or next(iter(node.args), None)
    found = ev.value(given, frame) if given else None
    return None if constant(found, type(...)) else found

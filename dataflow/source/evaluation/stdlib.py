"""The builtins and the few functions of the standard library that builders use."""

from __future__ import annotations

import itertools
import string

from dataflow.source.evaluation import containers, objects, operators
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    Arguments,
    Bound,
    Closure,
    Item,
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
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, External

PACKAGES = ("builtins.", "functools.", "itertools.", "typing.", "typing_extensions.", "copy.", "logging.", "inspect.")
STRING_METHODS = frozenset(
    [
        "lower",
        "upper",
        "strip",
        "lstrip",
        "rstrip",
        "title",
        "capitalize",
        "casefold",
        "replace",
        "removeprefix",
        "removesuffix",
        "startswith",
        "endswith",
        "format",
        "join",
        "split",
    ]
)
_SEQUENCES = {"list": "list", "tuple": "tuple", "set": "set", "frozenset": "set", "iter": "list"}


def call(ev: Evaluator, dotted: str, arguments: Arguments) -> Value:
    """Return the result of a function, or None. None of them changes what it is given, `setattr` apart."""
    name, args, site = dotted.rpartition(".")[2], arguments.args, arguments.site
    first = arguments.get(0)
    match name, args:
        case "partial", [func, *rest]:
            return None if arguments.open else Bound(func, tuple(rest), dict(arguments.keywords))
        case "cast", [_, value]:
            return value
        case "update_wrapper", [func, *_]:
            return func
        case "staticmethod", [func]:
            return Bound(func, ())
        case "TypedDict", [_, Table() as table]:
            return table
        case "super", _:
            return _super(ev, site)
        case "dict" | "OrderedDict", _ if not arguments.open:
            table = Table(site, created_when=ev.path)
            containers.method(ev, table, "update", arguments)
            return table
        case "copy" | "deepcopy", [Items() | Table() as value]:
            return containers.copied(ev, value, site)
        case "copy" | "deepcopy", [Model() as model]:
            return model.copied(site)
        case "getattr", [owner, key, *_]:
            return ev.each(key, lambda k: ev.attribute(owner, k.value, site) if constant(k, str) else None, site)
        case "setattr", [owner, Constant(value=str(key)), value]:
            ev.each(owner, lambda arm: objects.store(ev, arm, key, value), site)
        case "hasattr", [Object() as owner, Constant(value=str(key))] if objects.member(ev, owner.cls, key):
            return Constant(True)
        case "hasattr", [Object() as owner, Constant(value=str(key))] if owner.exact and not ev.late:
            if key not in owner.attributes and ev.names.project.having("own_stores", key):
                return Constant(False)
        case "callable", [Closure() | Bound()]:
            return Constant(True)
        case "iscoroutinefunction", [Closure() as func]:
            return Constant(type(func.scope.node).__name__ == "AsyncFunctionDef")
        case "isinstance", [value, kinds]:
            return ev.each(value, lambda arm: _is_instance(ev, arm, kinds, site), site)
        case "type", [Object() as value]:
            return value.cls
        case "bool", [value]:
            return operators.boolean(ev.truth(value, site))
        case "str", [value]:
            return operators.joined(ev, [value], site)
        case "int", [Constant(value=int())]:
            return first
        case "len", [Items() | Table()] if (found := containers.exact(ev, first, site)) is not None:
            return Constant(len(found))
        case "range", [_, *_] if all(constant(arg, int) for arg in args) and len(args) < 4:
            numbers = range(*(arg.value for arg in args)) if args[2:] != [Constant(0)] else range(0)
            if not numbers[limits.CONTAINER_ITEMS :]:
                return Items(site, [Item(Constant(number)) for number in numbers])
        case "len" | "range", [_, *_]:
            return ev.derived(site, name, *args)
    found = _iteration(ev, name, arguments)
    if found is None:  # It may call what it is given, as `map` does.
        ev.escape([one for one in arguments.values() if isinstance(one, Closure | Bound | Selector)], site)
    return found


def _iteration(ev: Evaluator, name: str, arguments: Arguments) -> Value:
    args, site = arguments.args, arguments.site
    if name in _SEQUENCES and not arguments.open:
        return Items(site, containers.members(ev, args[0], site) if args else [], _SEQUENCES[name], ev.path)
    if name == "chain":
        return Items(site, [item for arg in args for item in containers.members(ev, arg, site)], created_when=ev.path)
    if name not in ("reversed", "sorted", "enumerate", "zip", "pairwise") or not args:
        return None
    rows = [containers.exact(ev, arg, site) for arg in (args if name == "zip" else args[:1])]
    members, start = containers.members(ev, args[0], site), arguments.get(1, "start") or Constant(0)
    if name == "reversed":
        return Items(site, members[::-1], created_when=ev.path)
    if name == "sorted":
        if rows[0] is not None and not arguments.keywords and all(constant(v, str) for v in rows[0]):
            return Items(site, sorted(members, key=lambda item: item.value.value), created_when=ev.path)
        return Items(site, [item._replace(many=True) for item in members], created_when=ev.path)
    known = [row for row in rows if row is not None]
    if len(known) < len(rows) or (name == "enumerate" and not constant(start, int)):
        index = containers.members(ev, ev.derived(site, "indexes", args[0]), site)[0].value
        pairs = [item._replace(value=_tuple(site, index, item.value)) for item in members]
        return Items(site, pairs, created_when=ev.path) if name == "enumerate" else None
    if name == "enumerate":
        known.insert(0, [Constant(start.value + offset) for offset in range(len(known[0]))])
    tuples = itertools.pairwise(known[0]) if name == "pairwise" else zip(*known, strict=False)
    return Items(site, [Item(_tuple(site, *row)) for row in tuples], created_when=ev.path)


def _tuple(site: Site, *values: Value) -> Items:
    return Items(site, [Item(value) for value in values], "tuple")


def _super(ev: Evaluator, site: Site) -> Value:
    scope = site.frame.scope
    this = ev.lookup(scope.receiver, site.frame) if scope.receiver else None
    return Super(this, scope.parent) if this and scope.parent else None


def _is_instance(ev: Evaluator, value: Value, kinds: Value, site: Site) -> Value:
    options = [item.value for item in kinds.items] if isinstance(kinds, Items) else [kinds]
    if isinstance(value, Object) and all(isinstance(kind, Type) for kind in options) and value.exact:
        return Constant(any(kind.scope in ev.names.classes.ancestry(value.cls.scope) for kind in options))
    own = {Table: "dict", Closure: "function", Bound: "function"}.get(type(value)) or getattr(value, "kind", None)
    own = type(value.value).__name__ if constant(value, (str, type(None))) else own
    if own and all(isinstance(kind, External) and kind.name.startswith("builtins.") for kind in options):
        return Constant(External(f"builtins.{own}") in options)
    return ev.derived(site, "isinstance", value, *options)


def string_method(ev: Evaluator, owner: Value, name: str, arguments: Arguments) -> Value:
    args, site = arguments.args, arguments.site
    if isinstance(owner, Unknown) or arguments.open:
        return ev.derived(site, name, owner, *arguments.values())
    if name == "format":
        return _format(ev, owner.value, arguments)
    if name == "join":
        found = containers.exact(ev, args[0], site) if args else None
        return None if found is None else operators.joined(ev, [p for v in found for p in (owner, v)][1:], site)
    if not all(constant(arg, (str, int)) for arg in args) or sum(len(str(a)) for a in args) > limits.ARGUMENT_TEXT:
        return None
    try:
        result = getattr(owner.value, name)(*(arg.value for arg in args))
    except (TypeError, ValueError):
        return None
    if isinstance(result, list):
        return Items(site, [Item(Constant(part)) for part in result], created_when=ev.path)
    return Constant(result) if len(str(result)) < limits.TEXT_LENGTH else None


def _format(ev: Evaluator, template: str, arguments: Arguments) -> Value:
    parts: list[Value] = []
    places = itertools.count()
    try:
        for text, key, spec, conversion in string.Formatter().parse(template):
            parts.append(Constant(text))
            if key is not None:
                index = int(key) if key.isdecimal() else None if key else next(places)
                parts.append(None if spec or conversion else arguments.get(index, key))
    except ValueError:
        return None
    return operators.joined(ev, parts, arguments.site) if all(parts) else None

"""Lists, tuples, sets and dicts, whose members may be conditional or of unknown number."""

from __future__ import annotations

from dataflow.source.evaluation import objects
from dataflow.source.evaluation.conditions import ALWAYS, NEVER
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    NONE,
    Arguments,
    Choice,
    Item,
    Items,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    arms,
    choose,
    constant,
)
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, External


def members(ev: Evaluator, value: Value, site: Site) -> list[Item]:
    """Return what iterating over a value gives."""
    match value:
        case Items():
            return [item for item in value.items if item.when & ev.path is not NEVER]
        case Table():
            return [item._replace(value=key) for key, item in entries(ev, value)]
        case Choice():
            options = arms(value, ev.path)
            return [i._replace(when=i.when & when) for when, arm in options for i in members(ev, arm, site)]
        case Constant(value=None):
            return []
        case Type() if (found := objects.enum_members(ev, value)) is not None:
            return [Item(member) for member in found]
    element = ev.derived(site, "element", value)
    element.varying = True
    return [Item(element, many=True)]


def entries(ev: Evaluator, table: Table) -> list[tuple[Value, Item]]:
    return [(key, item) for key, item in table.entries.items() if item.when & ev.path is not NEVER]


def exact(ev: Evaluator, value: Value, site: Site) -> list[Value] | None:
    """Return the members of a container, if it is certain which they are."""
    found = members(ev, value, site)
    return None if any(i.many or not ev.path.implies(i.when) for i in found) else [i.value for i in found]


def holds_model(value: Value) -> bool:
    return any(isinstance(arm, Model) for _, arm in arms(value))


def may_keep_count(container: Items | Table) -> bool:
    """Whether a container from the build looks like one that nodes change: it is empty, or holds numbers or flags."""
    items = container.items if isinstance(container, Items) else list(container.entries.values())
    plain = not items or any(constant(item.value, (int, float, type(None))) for item in items)
    return plain and not container.site.frame.late and getattr(container, "kind", "") != "tuple"


def append(ev: Evaluator, items: Items, value: Value) -> None:
    extend(ev, items, Items(items.site, [Item(value)]), items.site)


def extend(ev: Evaluator, items: Items, more: Value, site: Site) -> None:
    when = ALWAYS if items.created_when.implies(ev.path) else ev.path
    items.items += [Item(i.value, i.when & when, i.many or ev.repeating > 0) for i in members(ev, more, site)]
    if len(items.items) > limits.CONTAINER_ITEMS:
        ev.escape([items], site)
        items.items = members(ev, ev.unknown(site), site)


def forget(ev: Evaluator, container: Items | Table, site: Site) -> None:
    """Note that a container may have been changed in any way."""
    ev.escape([container], site)  # What it held can still be taken out.
    anything = ev.unknown(site)
    anything.varying = True
    if isinstance(container, Table):
        container.entries = {anything: Item(ev.derived(site, "value", anything), many=True)}
    elif container.kind != "tuple":
        container.items = [Item(anything, many=True)]


def store(ev: Evaluator, owner: Value, key: Value, value: Value, site: Site) -> None:
    if isinstance(owner, Table):
        old = owner.entries.get(key)
        when = ALWAYS if owner.created_when.implies(ev.path) else ev.path | (old.when if old else NEVER)
        many = isinstance(key, Unknown) and key.varying
        owner.entries[key] = Item(ev.updated(old and old.value, value, owner.created_when), when, many)
    elif isinstance(owner, Items):
        found = exact(ev, owner, site)
        if found and constant(key, int) and -len(found) <= key.value < len(found) == len(owner.items):
            owner.items[key.value] = Item(ev.updated(found[key.value], value, owner.created_when))
        else:
            forget(ev, owner, site)
    elif isinstance(owner, Unknown) and isinstance(key, Constant):
        objects.store(ev, owner, key.value, value)


def update(ev: Evaluator, table: Table, other: Value, site: Site) -> None:
    before = ev.path
    for when, arm in arms(other, before):
        ev.path = when
        if isinstance(arm, Items):
            pairs = [(nth(ev, i.value, 0, site), i._replace(value=nth(ev, i.value, 1, site))) for i in arm.items]
        else:
            pairs = _pairs(ev, arm, site)
        for key, item in pairs:
            for ev.path, one in arms(key, when & item.when):
                store(ev, table, one, item.value, site)
    ev.path = before


def _pairs(ev: Evaluator, mapping: Value, site: Site) -> list[tuple[Value, Item]]:
    if isinstance(mapping, Table):
        return entries(ev, mapping)
    return [(i.value, i._replace(value=ev.derived(site, "item", mapping, i.value))) for i in members(ev, mapping, site)]


def remove(ev: Evaluator, owner: Value, key: Value, site: Site) -> None:
    for when, arm in arms(owner, ev.path):
        if isinstance(arm, Table) and isinstance(key, Constant):
            if old := arm.entries.get(key):
                arm.entries[key] = old._replace(when=old.when & ~when)
        elif isinstance(arm, Items | Table):
            forget(ev, arm, site)


def nth(ev: Evaluator, value: Value, index: int, site: Site) -> Value:
    return ev.each(value, lambda arm: item(ev, arm, Constant(index), site), site)


def item(ev: Evaluator, owner: Value, key: Value, site: Site, default: Value = None) -> Value:
    """Return `owner[key]`, or `default` where the key is missing."""
    match owner:
        case Type() | External():
            return owner if isinstance(owner, Type) or owner.name.rpartition(".")[2][:1].isupper() else None
        case Unknown() if isinstance(key, Constant):
            return objects.part(ev, owner, key.value, site)
        case Table():
            return _entry(ev, owner, key, site, default)
        case Items():
            found = exact(ev, owner, site)
            if found and constant(key, int) and -len(found) <= key.value < len(found):
                return found[key.value]
            options = members(ev, owner, site)
            if (
                constant(key, int)
                and len(options) < limits.CONDITIONAL_ITEMS
                and not any(option.many for option in options)
            ):
                return _first(options if key.value == 0 else options[::-1]) if key.value in (0, -1) else None
            return _any_of(ev, [option.value for option in options], (owner, key), site)
    return ev.derived(site, "item", owner, key)


def _first(options: list[Item]) -> Value:
    found, rest = [], ALWAYS
    for option in options:
        found.append((rest & option.when, option.value))
        rest &= ~option.when
    return choose(found)


def _entry(ev: Evaluator, table: Table, key: Value, site: Site, default: Value) -> Value:
    pairs = entries(ev, table)
    found = table.entries.get(key)
    later = pairs[[k for k, _ in pairs].index(key) + 1 :] if found and (key, found) in pairs else pairs
    if isinstance(key, Constant) and any(not isinstance(k, Constant) for k, _ in later):
        return ev.derived(site, "item", table, key)
    if found:
        return choose([(found.when, found.value), *([(~found.when, default)] if default else [])])
    if isinstance(key, Constant):
        return default
    return _any_of(ev, [i.value for _, i in pairs] + ([default] if default else []), (table, key), site)


def _any_of(ev: Evaluator, values: list[Value], key: tuple[Value, Value], site: Site) -> Value:
    """Return one of some values, picked by an unknown key."""
    if (
        not values
        or len(values) > limits.COMPARED_VALUES
        or (ev.repeating and isinstance(key[1], Unknown) and key[1].varying)
    ):
        return ev.derived(site, "item", *key)
    options = [Item(value, ev.question((*key, index), site)) for index, value in enumerate(values[:-1])]
    return _first([*options, Item(values[-1])])


def sliced(ev: Evaluator, owner: Value, ends: list[Value], site: Site) -> Value:
    if not all(constant(end, (int, type(None))) for end in ends) or ends[2] == Constant(0):
        return None
    part = slice(*(end.value for end in ends))
    if constant(owner, str):
        return Constant(owner.value[part])
    found = exact(ev, owner, site) if isinstance(owner, Items) else None
    return None if found is None else Items(site, [Item(value) for value in found[part]], owner.kind, ev.path)


def method(ev: Evaluator, owner: Items | Table | Unknown, name: str, arguments: Arguments) -> Value:
    """Return the result of a container's method. Of an unknown object, only those that read a mapping are known."""
    site, first = arguments.site, arguments.get(0)
    if not isinstance(owner, Items) and name in ("keys", "values", "items"):
        pairs = _pairs(ev, owner, site)
        made = {
            "keys": lambda key, value: key,
            "values": lambda key, value: value,
            "items": lambda key, value: Items(site, [Item(key), Item(value)], "tuple"),
        }[name]
        return Items(site, [i._replace(value=made(key, i.value)) for key, i in pairs], created_when=ev.path)  # type: ignore[no-untyped-call]
    if not isinstance(owner, Items) and name == "get" and first:
        default = arguments.get(1, "default") or NONE
        return ev.each(first, lambda key: item(ev, owner, key, site, default), site)
    if isinstance(owner, Unknown):
        return None
    if name == "copy":
        return copied(ev, owner, site)
    if isinstance(owner, Table):
        return _change_table(ev, owner, name, arguments)
    if name in ("append", "add") and first:
        append(ev, owner, first)
    elif name in ("extend", "update") and first:
        extend(ev, owner, first, site)
    elif name == "insert" and constant(first, int) and len(arguments.args) == 2 and not ev.repeating:
        if first.value and exact(ev, owner, site) is None:
            forget(ev, owner, site)
        else:
            owner.items.insert(first.value, Item(arguments.args[1], ev.path))
    elif name not in ("index", "count", "union", "intersection", "difference", "issubset", "issuperset"):
        forget(ev, owner, site)
    return None


def copied(ev: Evaluator, owner: Items | Table, site: Site) -> Value:
    if isinstance(owner, Table):
        return Table(site, dict(owner.entries), ev.path)
    return Items(site, list(owner.items), owner.kind, ev.path)


def _change_table(ev: Evaluator, table: Table, name: str, arguments: Arguments) -> Value:
    site, first = arguments.site, arguments.get(0)
    if name == "update" and not arguments.open:
        if first:
            update(ev, table, first, site)
        for key, value in arguments.keywords.items():
            store(ev, table, Constant(key), value, site)
        return NONE
    if name in ("pop", "setdefault") and isinstance(first, Constant):
        found = _entry(ev, table, first, site, arguments.get(1) or NONE) or ev.unknown(site)
        if name == "pop":
            remove(ev, table, first, site)
        else:
            store(ev, table, first, found, site)
        return found
    forget(ev, table, site)
    return None

"""Attributes: of modules, classes and instances. Methods are bound, properties are called, and the rest is memory."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from itertools import takewhile

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import Bound, Const, Function, Head, Symbol, Value, choice, each, is_outside
from dataflow.analysis.encode.variables import of_things
from dataflow.analysis.facts.classes import decorators, is_special, members, statement_of
from dataflow.analysis.facts.summaries import is_abstract
from dataflow.analysis.facts.things import ANYTHING, Thing, Things, constant, is_open, is_standard, may_be_seen, union
from dataflow.analysis.facts.uses import TooCommon
from dataflow.analysis.facts.writers import Field, Place
from dataflow.analysis.ir import Code, Op, Variable
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.logic.relation import Role
from dataflow.syntax.known import Member

_HOOKS = ("__getattribute__", "__setattr__")


def load_attribute(e: Encoding, owner: Value, name: str, site: Site) -> Value:
    source = site.instruction.args[0] if site.instruction.op is Op.LOAD else site.instruction
    if source.op is Op.CALL and len(source.args) == 3 and is_prim(source.args[1], "own class"):
        return _method(e, e.value(site.frame, source.args[2]), e.resolver.things(source), name, site) or e.widened(site)
    return each(owner, lambda arm: _of_arm(e, arm, name, site)) or e.widened(site)


def _of_arm(e: Encoding, owner: Value, name: str, site: Site) -> Value | None:
    if not isinstance(owner, Symbol):
        if type(owner) is Const and owner.value is None:
            return None
        return e.derived(site, (owner,))
    things = classes_of(e, owner)
    kinds = {thing.kind for thing in things}
    if kinds == {"module"} and len(things) == 1:
        found = e.resolver.attribute(things[0], name)
        if not e.resolver.binds(things[0].of, name):
            return e.widened(site) if is_open(found) else of_things(e, found, site.instruction)
        return e.variable(e.resolver.global_variable(things[0].of, name), site)
    if kinds == {"external"} and owner.site is None and "()" not in things[0].of and not _is_stored(e, name):
        return of_things(
            e,
            e.resolver.things(site.instruction) if site.instruction.op is Op.LOAD else (Thing("any"),),
            site.instruction,
        )
    if name == "i" and any(
        str(thing.of).startswith("dataflow.") and thing.of.endswith("context()") for thing in things
    ):
        return _counter(e, site)
    if issubclass(cls := e.live_classes.get(owner, object), enum.Enum) and name in cls.__members__:
        return e.described(e.resolver.memory.reader.describe(cls[name]), site.instruction)
    if any(_is_a_library_object(thing) for thing in things):
        return e.derived(site, owner.causes) if owner.role is not Role.OUTSIDE else e.derived(site, (owner,))
    if kinds == {"class"}:
        return _of_class(e, owner, things, name, site)
    if why := _is_computed(e, owner, things, name):
        return e.result(site) if why == "property" and e.result(site) else _opaque(e, owner, name, site)
    if kinds == {"instance"} and any(e.resolver.lookup_code(thing, name) for thing in things):
        return _method(e, owner, things, name, site) or e.widened(site)
    if kinds == {"instance"} and any(
        one.kind == "function" for thing in things for one in e.resolver.lookup(thing, name)
    ):
        return e.widened(site)
    return e.read(owner, Field("attribute", name), site, site.instruction)


def _is_a_library_object(thing: Thing) -> bool:
    """Whether a thing is one of the standard library's objects that keep their own state, as a process does."""
    is_result = thing.kind == "external" and "()" in thing.of and is_standard(thing.of)
    return is_result and not thing.of.startswith(("types.SimpleNamespace", "argparse.", "typing.", "builtins."))


def _is_stored(e: Encoding, name: str) -> bool:
    return bool(e.program.uses.project.units("stores", name))


def _opaque(e: Encoding, owner: Symbol, name: str, site: Site) -> Value:
    if is_outside(owner):
        return e.derived(site, (owner,))
    e.has_skipped = True
    return e.widened(site, f"`{site.instruction.text}` may be computed by code that could not be followed")


def classes_of(e: Encoding, owner: Symbol) -> Things:
    """Return what an object may be. One that is given is taken to be of the classes that seen code gives."""
    things = tuple(thing for thing in owner.things if thing != constant(None))
    if not is_open(things) or owner.source is None or owner.role is Role.OUTSIDE or owner.causes:
        return things
    flow = e.tracer.origins(owner.source)
    made = tuple(t for t in union(map(e.resolver.things, flow.origins)) if t != constant(None))
    if made and flow.is_complete and all(thing.kind == "instance" for thing in made):
        if flow.is_given:
            names = " or ".join(dict.fromkeys(f"`{thing.of.name}`" for thing in made))
            e.notes[f"`{owner.label or owner.source.text}` is of the class that seen code gives: {names}"] = None
        return made
    return union([things, (thing for thing in made if thing.kind == "instance")])


def _is_computed(e: Encoding, owner: Symbol, things: Things, name: str) -> str:
    """Say whether an attribute is a `property`, or may be made by `other` code."""
    resolver, classes = e.resolver, e.program.classes
    instances = [thing for thing in things if thing.kind == "instance"]
    found = [one for thing in instances for one in resolver.lookup(thing, name)]
    if any(
        one.kind == "descriptor"
        or (one.kind == "instance" and classes.defines(one, "__get__", "__set__") and _is_a_member(e, instances, name))
        for one in found
    ):
        return "other"
    if any(one.kind in ("getter", "setter") for one in found):
        return "property" if len(instances) == len(things) and not _is_cached(found) else "other"
    is_method = bool(found) and all(one.kind in ("function", "static", "classmethod") for one in found)
    if any(classes.defines(thing, *_HOOKS[: 1 if is_method else 2]) for thing in instances):
        return "other"
    if any(
        classes.defines(thing, "__getattr__")
        and not resolver.definitions(thing, name)
        and not resolver.stored((thing,), name)
        for thing in instances
    ):
        return "other"
    if _is_decorated(e, instances, name):
        return "other"
    if vague := tuple(thing for thing in things if may_be_seen(thing)):
        try:
            definers = (one for one in e.program.calls.definers(name) if classes.may_meet(vague, (one,)))
            return "other" if any(_is_an_accessor(one.of, name) for one in definers) else ""
        except TooCommon:
            return "other"
    return ""


def _is_a_member(e: Encoding, instances: list[Thing], name: str) -> bool:
    return any(e.program.uses.assignments(one) for thing in instances for one in e.resolver.definitions(thing, name))


def _is_cached(found: list[Thing]) -> bool:
    return any(one.detail == "functools.cached_property" for one in found)


def _is_an_accessor(cls: Code, name: str) -> bool:
    return any(
        child.name == name
        and decorators(child)
        and "staticmethod" not in decorators(child)
        and "classmethod" not in decorators(child)
        for child in cls.body.children
    )


def _is_decorated(e: Encoding, instances: list[Thing], name: str) -> bool:
    """Whether a `def` of that name has a decorator that is not understood, which may make it a property."""
    for variable in (one for thing in instances for one in e.resolver.definitions(thing, name)):
        is_def = any(child.name == name for child in variable.owner.body.children if child.kind == "function")
        if is_def and any(one.kind in ("any", "param", "external") for one in e.resolver.member(variable)):
            return True
    return False


def implementations(e: Encoding, things: Things, name: str) -> list[Variable]:
    """Return the members that a lookup may find, less abstract methods that others stand in for."""
    found = list(dict.fromkeys(one for thing in things for one in e.resolver.definitions(thing, name)))
    concrete = [
        one
        for one in found
        if not any(t.kind in ("function", "getter") and _is_never_run(e, t.of) for t in e.resolver.member(one))
    ]
    return concrete or found


def _is_never_run(e: Encoding, method: Code) -> bool:
    """An abstract method with a body is run like any other, unless its class is an ABC."""
    if not is_abstract(method) or "abstractmethod" not in decorators(method) or method.parent is None:
        return is_abstract(method)
    ancestors = e.program.classes.order(method.parent)
    return any("ABC" in ast.unparse(part) for one in ancestors for part in (*one.node.bases, *one.node.keywords))


def _method(e: Encoding, owner: Value, things: Things, name: str, site: Site) -> Value | None:
    """Return a method, bound to its object, if nothing puts anything else in its place."""
    resolver = e.resolver
    if not all(thing.kind in ("instance", "super", "class") for thing in things):
        return None
    if any(resolver.stored((thing,), name) or not _is_sure_to_have(e, thing, name) for thing in things):
        return None
    if _may_be_replaced(e, owner, things, name):
        return None
    found: Value | None = None
    for member in implementations(e, things, name):
        options = list(_members(e, member, owner, is_class=things[0].kind == "class"))
        if not options:
            return None
        for option in options:
            found = choice(e.flag(site), option, found) if found else option
    return found


def _may_be_replaced(e: Encoding, owner: Value, things: Things, name: str) -> bool:
    """Whether reflection or a library may store over a method, by the rules for any other attribute."""
    if e.tracer.is_hasty or is_special(name):
        return False
    source = owner.source if isinstance(owner, Symbol) and things[0].kind != "class" else None
    place = Place(Field("attribute", name), source, things)
    return not e.once(("replaced", place), lambda: e.interferences.writers.of(place).are_all_by(name))


def _is_sure_to_have(e: Encoding, thing: Thing, name: str) -> bool:
    """Whether the lookup of a name ends in seen code, for each class that has it at all."""
    classes = e.program.classes
    if classes.is_extended_unseen(thing.of) and not thing.detail:
        return False
    for cls in classes.of(thing):
        order = classes.order(cls)
        if thing.of not in order and all(len(classes.bases(one)) == 1 for one in order):
            continue  # Its one computed base is among these classes, or it is no subclass at all.
        if classes.is_uncertain(cls):
            return False
        has_it = any(
            name in members(one)
            for one in (order[order.index(thing.of) + 1 :] if thing.kind == "super" and thing.of in order else order)
        )
        if not has_it and classes.unseen_bases(cls):
            return False
        for ancestor in takewhile(lambda one: name not in members(one), order):
            kinds = [
                base[0].kind
                for base in classes.bases(ancestor)
                if base[0] in classes.unseen_bases(ancestor) or base[0].kind == "class"
            ]
            if "external" in kinds and "class" in kinds[kinds.index("external") :]:
                return False
    return True


def _members(e: Encoding, member: Variable, owner: Value, *, is_class: bool) -> Iterator[Value]:
    things = e.resolver.member(member)
    stores = e.program.uses.assignments(member)
    if not all(thing.kind in ("function", "static", "classmethod") for thing in things):
        return
    for thing in things:
        function: Value = Function(thing.of)
        if thing.of.parent.kind == "function":  # A decorator's wrapper, which needs what it has closed over.
            if len(stores) > 1 or thing.kind != "function":
                return
            function = e.value(e.static_frame(member.owner), stores[0].args[0])
        if thing.kind == "classmethod":
            cls = owner if is_class else _class_of(e, owner)
            yield Bound(function, [lambda cls=cls: cls])
        else:
            yield function if thing.kind == "static" or is_class else Bound(function, [lambda: owner])


def _class_of(e: Encoding, owner: Value) -> Value:
    things = tuple(
        thing._replace(kind="class") for thing in getattr(owner, "things", ()) if thing.kind in ("instance", "class")
    )
    if len(things) == 1 and things[0].detail:
        return e.static(things[0])
    return e.once(
        ("class of", owner), lambda: e.symbol(Role.WIDENED, getattr(owner, "site", None), None, things or ANYTHING)
    )


def _of_class(e: Encoding, owner: Symbol, things: Things, name: str, site: Site) -> Value:
    resolver = e.resolver
    if any(resolver.lookup_code(thing, name) for thing in things):
        return _method(e, owner, things, name, site) or e.widened(site)
    classes = e.program.classes
    ancestors = [one for thing in things for cls in classes.of(thing) for one in classes.order(cls)]
    has_metaclass = any(
        t.kind == "class" for one in ancestors for arg in statement_of(one).args[2].args for t in resolver.things(arg)
    )
    has_descriptor = any(
        one.kind == "instance" and classes.defines(one, "__get__")
        for thing in things
        for one in resolver.lookup(thing, name)
    )
    is_local = any(one.parent is e.root.code and one.made_by and one.made_by.block.loop for one in ancestors)
    if has_metaclass or has_descriptor or is_local:
        return e.widened(site)
    value = class_constant(e, things, name, site)
    return value or e.read(owner, Field("attribute", name), site, site.instruction)


def class_constant(e: Encoding, things: Things, name: str, site: Site) -> Value | None:
    """Return what a class's body gives a member, if nothing else assigns it."""
    found = list(dict.fromkeys(one for thing in things for one in e.resolver.definitions(thing, name)))
    stores = e.program.uses.assignments(found[0]) if len(found) == 1 else []
    if len(stores) != 1 or stores[0].op is not Op.STORE:
        return None
    cls = found[0].owner
    bases = [str(base.of) for base in e.program.classes.unseen_bases(cls)]
    value = e.value(e.static_frame(cls), stores[0].args[0])
    if any(base.startswith("enum.") for base in bases):
        return _enum_member(e, cls, bases, name, value)
    owners = (Thing("class", cls, False),)
    for store in e.resolver.touches.stores(name, owners):
        assert store.receiver is not None
        if any(
            t.kind != "instance" and e.program.classes.may_meet((t,), owners) for t in e.resolver.things(store.receiver)
        ):
            return None
    writes = e.interferences.writers.of(Place(Field("attribute", name), None, owners))
    is_reflected = any(write.instruction.data != name and not write.is_own for write in writes.found)
    return None if writes.unbounded or is_reflected or type(value) is Head else value


def _enum_member(e: Encoding, cls: Code, bases: list[str], name: str, value: Value) -> Value:
    def make() -> Value:
        assert cls.module is not None
        namesake = (*cls.module.parts[-2:], cls.qualname)
        is_mixed = any(base != "enum.Enum" for base in bases)
        has_hooks = e.program.classes.defines(
            Thing("instance", cls, True), "__eq__", "__bool__", "__new__", "_missing_", "_generate_next_value_"
        )
        is_auto = isinstance(value, Symbol) and any(
            thing.of == "enum.auto()" or is_open((thing,)) for thing in value.things
        )
        has_hooks |= not e.program.uses.project.complete  # Those in memory are told apart in another way.
        if (
            type(value) is Const
            and type(value.value) in (int, str)
            and not has_hooks
            and not any("Flag" in base for base in bases)
        ):
            return Const(value.value if is_mixed else Member(cls.name, value.value, name, namesake))
        is_all_auto = all(
            s.op is Op.CALL or s.op is Op.CLOSURE
            for m in members(cls).values()
            for s in (t.args[0] for t in e.program.uses.assignments(m) if t.args)
        )
        if is_auto and is_all_auto and not name.startswith("_") and not is_mixed and not has_hooks:
            return Const(Member(cls.name, (name,), name, namesake))
        found = e.symbol(Role.GIVEN, None, None, (Thing("instance", cls, True),))
        found.label, found.role = f"{cls.name}.{name}", Role.WIDENED
        return found

    return e.once(("member", cls, name), make)


def _counter(e: Encoding, site: Site) -> Value:
    """Return `dataflow.context().i`: the counter of the pipeline's innermost loop."""
    outer = site.within(e.root)
    loop = outer.block.loop if outer else None
    codes = (one.frame.code for one in site.chain())
    # A flow on the way has loops of its own.
    if (
        outer is None
        or loop is None
        or loop.counter is None
        or any(c.module and c.node in c.module.flows for c in codes)
    ):
        return e.widened(site)
    return e.variable(loop.counter, outer)

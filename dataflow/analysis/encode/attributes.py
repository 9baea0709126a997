"""Attributes: of modules, classes and instances. Methods are bound, properties are called, and the rest is memory."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterator
from itertools import takewhile

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import Bound, Const, Function, Head, Symbol, Value, choice, each, is_outside
from dataflow.analysis.encode.variables import of_abstract_values
from dataflow.analysis.facts.abstract_values import (
    ANYTHING,
    AbstractValue,
    AbstractValues,
    constant,
    is_open,
    is_standard,
    may_be_seen,
    union,
)
from dataflow.analysis.facts.classes import decorators, is_special, members, statement_of
from dataflow.analysis.facts.summaries import is_abstract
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
        return _method(
            e, e.value(site.frame, source.args[2]), e.resolver.abstract_values(source), name, site
        ) or e.widened(site)
    return each(owner, lambda arm: _of_arm(e, arm, name, site)) or e.widened(site)


def _of_arm(e: Encoding, owner: Value, name: str, site: Site) -> Value | None:
    if not isinstance(owner, Symbol):
        if type(owner) is Const and owner.value is None:
            return None
        return e.derived(site, (owner,))
    avals = classes_of(e, owner)
    kinds = {aval.kind for aval in avals}
    if kinds == {"module"} and len(avals) == 1:
        found = e.resolver.attribute(avals[0], name)
        if not e.resolver.binds(avals[0].of, name):
            return e.widened(site) if is_open(found) else of_abstract_values(e, found, site.instruction)
        return e.variable(e.resolver.global_variable(avals[0].of, name), site)
    if kinds == {"external"} and owner.site is None and "()" not in avals[0].of and not _is_stored(e, name):
        return of_abstract_values(
            e,
            e.resolver.abstract_values(site.instruction) if site.instruction.op is Op.LOAD else (AbstractValue("any"),),
            site.instruction,
        )
    if name == "i" and any(str(aval.of).startswith("dataflow.") and aval.of.endswith("context()") for aval in avals):
        return _counter(e, site)
    if issubclass(cls := e.live_classes.get(owner, object), enum.Enum) and name in cls.__members__:
        return e.described(e.resolver.memory.reader.describe(cls[name]), site.instruction)
    if any(_is_a_library_object(aval) for aval in avals):
        return e.derived(site, owner.causes) if owner.role is not Role.OUTSIDE else e.derived(site, (owner,))
    if kinds == {"class"}:
        return _of_class(e, owner, avals, name, site)
    if why := _is_computed(e, owner, avals, name):
        return e.result(site) if why == "property" and e.result(site) else _opaque(e, owner, name, site)
    if kinds == {"instance"} and any(e.resolver.lookup_code(aval, name) for aval in avals):
        return _method(e, owner, avals, name, site) or e.widened(site)
    if kinds == {"instance"} and any(one.kind == "function" for aval in avals for one in e.resolver.lookup(aval, name)):
        return e.widened(site)
    return e.read(owner, Field("attribute", name), site, site.instruction)


def _is_a_library_object(aval: AbstractValue) -> bool:
    """Whether a value is one of the standard library's objects that keep their own state, as a process does."""
    is_result = aval.kind == "external" and "()" in aval.of and is_standard(aval.of)
    return is_result and not aval.of.startswith(("types.SimpleNamespace", "argparse.", "typing.", "builtins."))


def _is_stored(e: Encoding, name: str) -> bool:
    return bool(e.program.uses.project.units("stores", name))


def _opaque(e: Encoding, owner: Symbol, name: str, site: Site) -> Value:
    if is_outside(owner):
        return e.derived(site, (owner,))
    e.has_skipped = True
    return e.widened(site, f"`{site.instruction.text}` may be computed by code that could not be followed")


def classes_of(e: Encoding, owner: Symbol) -> AbstractValues:
    """Return what an object may be. One that is given is taken to be of the classes that seen code gives."""
    avals = tuple(aval for aval in owner.avals if aval != constant(None))
    if not is_open(avals) or owner.source is None or owner.role is Role.OUTSIDE or owner.causes:
        return avals
    flow = e.points_to.origins(owner.source)
    made = tuple(t for t in union(map(e.resolver.abstract_values, flow.origins)) if t != constant(None))
    if made and flow.is_complete and all(aval.kind == "instance" for aval in made):
        if flow.is_given:
            names = " or ".join(dict.fromkeys(f"`{aval.of.name}`" for aval in made))
            e.notes[f"`{owner.label or owner.source.text}` is of the class that seen code gives: {names}"] = None
        return made
    return union([avals, (aval for aval in made if aval.kind == "instance")])


def _is_computed(e: Encoding, owner: Symbol, avals: AbstractValues, name: str) -> str:
    """Say whether an attribute is a `property`, or may be made by `other` code."""
    resolver, classes = e.resolver, e.program.classes
    instances = [aval for aval in avals if aval.kind == "instance"]
    found = [one for aval in instances for one in resolver.lookup(aval, name)]
    if any(
        one.kind == "descriptor"
        or (one.kind == "instance" and classes.defines(one, "__get__", "__set__") and _is_a_member(e, instances, name))
        for one in found
    ):
        return "other"
    if any(one.kind in ("getter", "setter") for one in found):
        return "property" if len(instances) == len(avals) and not _is_cached(found) else "other"
    is_method = bool(found) and all(one.kind in ("function", "static", "classmethod") for one in found)
    if any(classes.defines(aval, *_HOOKS[: 1 if is_method else 2]) for aval in instances):
        return "other"
    if any(
        classes.defines(aval, "__getattr__")
        and not resolver.definitions(aval, name)
        and not resolver.stored((aval,), name)
        for aval in instances
    ):
        return "other"
    if _is_decorated(e, instances, name):
        return "other"
    if vague := tuple(aval for aval in avals if may_be_seen(aval)):
        try:
            definers = (one for one in e.program.calls.definers(name) if classes.may_meet(vague, (one,)))
            return "other" if any(_is_an_accessor(one.of, name) for one in definers) else ""
        except TooCommon:
            return "other"
    return ""


def _is_a_member(e: Encoding, instances: list[AbstractValue], name: str) -> bool:
    return any(e.program.uses.assignments(one) for aval in instances for one in e.resolver.definitions(aval, name))


def _is_cached(found: list[AbstractValue]) -> bool:
    return any(one.detail == "functools.cached_property" for one in found)


def _is_an_accessor(cls: Code, name: str) -> bool:
    return any(
        child.name == name
        and decorators(child)
        and "staticmethod" not in decorators(child)
        and "classmethod" not in decorators(child)
        for child in cls.body.children
    )


def _is_decorated(e: Encoding, instances: list[AbstractValue], name: str) -> bool:
    """Whether a `def` of that name has a decorator that is not understood, which may make it a property."""
    for variable in (one for aval in instances for one in e.resolver.definitions(aval, name)):
        is_def = any(child.name == name for child in variable.owner.body.children if child.kind == "function")
        if is_def and any(one.kind in ("any", "param", "external") for one in e.resolver.member(variable)):
            return True
    return False


def implementations(e: Encoding, avals: AbstractValues, name: str) -> list[Variable]:
    """Return the members that a lookup may find, less abstract methods that others stand in for."""
    found = list(dict.fromkeys(one for aval in avals for one in e.resolver.definitions(aval, name)))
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


def _method(e: Encoding, owner: Value, avals: AbstractValues, name: str, site: Site) -> Value | None:
    """Return a method, bound to its object, if nothing puts anything else in its place."""
    resolver = e.resolver
    if not all(aval.kind in ("instance", "super", "class") for aval in avals):
        return None
    if any(resolver.stored((aval,), name) or not _is_sure_to_have(e, aval, name) for aval in avals):
        return None
    if _may_be_replaced(e, owner, avals, name):
        return None
    found: Value | None = None
    for member in implementations(e, avals, name):
        options = list(_members(e, member, owner, is_class=avals[0].kind == "class"))
        if not options:
            return None
        for option in options:
            found = choice(e.flag(site), option, found) if found else option
    return found


def _may_be_replaced(e: Encoding, owner: Value, avals: AbstractValues, name: str) -> bool:
    """Whether reflection or a library may store over a method, by the rules for any other attribute."""
    if e.points_to.is_fast or is_special(name):
        return False
    source = owner.source if isinstance(owner, Symbol) and avals[0].kind != "class" else None
    place = Place(Field("attribute", name), source, avals)
    return not e.once(("replaced", place), lambda: e.interferences.writers.of(place).are_all_by(name))


def _is_sure_to_have(e: Encoding, aval: AbstractValue, name: str) -> bool:
    """Whether the lookup of a name ends in seen code, for each class that has it at all."""
    classes = e.program.classes
    if classes.is_extended_unseen(aval.of) and not aval.detail:
        return False
    for cls in classes.of(aval):
        order = classes.order(cls)
        if aval.of not in order and all(len(classes.bases(one)) == 1 for one in order):
            continue  # Its one computed base is among these classes, or it is no subclass at all.
        if classes.is_uncertain(cls):
            return False
        has_it = any(
            name in members(one)
            for one in (order[order.index(aval.of) + 1 :] if aval.kind == "super" and aval.of in order else order)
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
    avals = e.resolver.member(member)
    stores = e.program.uses.assignments(member)
    if not all(aval.kind in ("function", "static", "classmethod") for aval in avals):
        return
    for aval in avals:
        function: Value = Function(aval.of)
        if aval.of.parent.kind == "function":  # A decorator's wrapper, which needs what it has closed over.
            if len(stores) > 1 or aval.kind != "function":
                return
            function = e.value(e.static_frame(member.owner), stores[0].args[0])
        if aval.kind == "classmethod":
            cls = owner if is_class else _class_of(e, owner)
            yield Bound(function, [lambda cls=cls: cls])
        else:
            yield function if aval.kind == "static" or is_class else Bound(function, [lambda: owner])


def _class_of(e: Encoding, owner: Value) -> Value:
    avals = tuple(
        aval._replace(kind="class") for aval in getattr(owner, "avals", ()) if aval.kind in ("instance", "class")
    )
    if len(avals) == 1 and avals[0].detail:
        return e.static(avals[0])
    return e.once(
        ("class of", owner), lambda: e.symbol(Role.WIDENED, getattr(owner, "site", None), None, avals or ANYTHING)
    )


def _of_class(e: Encoding, owner: Symbol, avals: AbstractValues, name: str, site: Site) -> Value:
    resolver = e.resolver
    if any(resolver.lookup_code(aval, name) for aval in avals):
        return _method(e, owner, avals, name, site) or e.widened(site)
    classes = e.program.classes
    ancestors = [one for aval in avals for cls in classes.of(aval) for one in classes.order(cls)]
    has_metaclass = any(
        t.kind == "class"
        for one in ancestors
        for arg in statement_of(one).args[2].args
        for t in resolver.abstract_values(arg)
    )
    has_descriptor = any(
        one.kind == "instance" and classes.defines(one, "__get__")
        for aval in avals
        for one in resolver.lookup(aval, name)
    )
    is_local = any(one.parent is e.root.code and one.made_by and one.made_by.block.loop for one in ancestors)
    if has_metaclass or has_descriptor or is_local:
        return e.widened(site)
    value = class_constant(e, avals, name, site)
    return value or e.read(owner, Field("attribute", name), site, site.instruction)


def class_constant(e: Encoding, avals: AbstractValues, name: str, site: Site) -> Value | None:
    """Return what a class's body gives a member, if nothing else assigns it."""
    found = list(dict.fromkeys(one for aval in avals for one in e.resolver.definitions(aval, name)))
    stores = e.program.uses.assignments(found[0]) if len(found) == 1 else []
    if len(stores) != 1 or stores[0].op is not Op.STORE:
        return None
    cls = found[0].owner
    bases = [str(base.of) for base in e.program.classes.unseen_bases(cls)]
    value = e.value(e.static_frame(cls), stores[0].args[0])
    if any(base.startswith("enum.") for base in bases):
        return _enum_member(e, cls, bases, name, value)
    owners = (AbstractValue("class", cls, False),)
    for store in e.resolver.attribute_accesses.stores(name, owners):
        assert store.receiver is not None
        if any(
            t.kind != "instance" and e.program.classes.may_meet((t,), owners)
            for t in e.resolver.abstract_values(store.receiver)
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
            AbstractValue("instance", cls, True), "__eq__", "__bool__", "__new__", "_missing_", "_generate_next_value_"
        )
        is_auto = isinstance(value, Symbol) and any(
            aval.of == "enum.auto()" or is_open((aval,)) for aval in value.avals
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
        found = e.symbol(Role.GIVEN, None, None, (AbstractValue("instance", cls, True),))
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

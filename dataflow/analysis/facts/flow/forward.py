"""Where a value goes. Each rule is about one use of a value that holds the object."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import class_of, is_special
from dataflow.analysis.facts.flow import channels
from dataflow.analysis.facts.flow.arguments import POURING, follow_argument, follow_callbacks
from dataflow.analysis.facts.flow.result import (
    ANY_DEPTH,
    SOME_KEY,
    WRAPPED,
    Attribute,
    Form,
    Hold,
    Result,
    key_of,
)
from dataflow.analysis.facts.flow.search import Node, Search
from dataflow.analysis.facts.things import Thing
from dataflow.analysis.facts.uses import direct_call, is_only_called, star_imports
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, is_prim, users
from dataflow.analysis.ir.channels import StateGraphCode, is_channel_primitive
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS

# These look at their operands, and give nothing that holds them.
_LOOKING = ORDERINGS.union(
    "eq ne is in truth not done format concat neg pos invert matches slice".split(),
    ("is instance", "is sequence", "is mapping", "has attribute"),
)
_ONLY_IDENTITY = frozenset({"is", "not", "done", "truth"})
_SUBSCRIPTS = {Op.LOAD: "__getitem__", Op.STORE: "__setitem__", Op.DELETE: "__delitem__"}
_GETATTR = Thing("external", "builtins.getattr")


def go_forth(search: Search, node: Node, hold: Hold) -> None:
    found = search.found
    if type(node) is Instruction:
        if not hold.path:
            (found.aliases if hold.form is Form.ITSELF else found.wrappers)[node] = None
        code = node.block.code
        found.files[code.top] = None
        if node.op is Op.PARAM:
            found.entered[code] = None
        until = search.until if search.until and search.until.header.code is code else None
        for user in users(node):
            if until is None or (user.block.number <= until.last and user.op is not Op.RETURN):
                _use(search, node, user, hold)
    elif type(node) is Variable:
        _variable(search, node, hold)
    elif type(node) is Attribute:
        found.is_kept |= hold.form is Form.WRAPPED
        found.is_shared = True
        _attribute(search, node, hold)
    else:
        assert isinstance(node, Result)
        _result(search, node.code, hold)


def _variable(search: Search, variable: Variable, hold: Hold) -> None:
    for access in search.uses.of_variable(variable):
        if access.op is Op.LOAD:
            search.forth(access, hold)
    for namespace in search.namespaces_of(variable):
        search.forth(namespace, hold.within(variable.name))
    search.found.is_kept |= hold.form is Form.WRAPPED and variable.storage is not Storage.LOCAL
    search.found.is_shared |= variable.storage is not Storage.LOCAL
    if owners := search.owners_of(variable):
        search.forth(Attribute(variable.name, owners), hold)


def _attribute(search: Search, attribute: Attribute, hold: Hold) -> None:
    touching = list(search.loads_of(attribute, hold))
    touching += [found.access.instruction for found in search.reflections_on(attribute, "load")]
    for access in touching:
        if hold.form is Form.PROPERTY and not hold.path:
            search.found.calls[access] = None
            # `@name.setter` makes a property that has this function too.
            is_on_class = access.op is Op.LOAD and any(
                t.kind == "class" for t in search.resolver.things(access.args[0])
            )
            if is_on_class:
                search.forth(access, WRAPPED)
        elif access.op is Op.CALL and search.resolver.things(access.args[0]) != (_GETATTR,):
            search.lose(access)
        else:
            search.forth(access, hold)
    for namespace in search.reflections_on(attribute, "namespace"):
        search.forth(namespace.access.instruction, hold.within(attribute.name))
    if any(owner.kind in ("module", "any", "param") for owner in attribute.owners):
        _as_a_global(search, attribute, hold)


def _as_a_global(search: Search, attribute: Attribute, hold: Hold) -> None:
    """A module's attribute is its variable, and that of each module which imports all of it."""
    for access in search.uses.named(attribute.name):
        variable = access.data
        if type(variable) is Variable and variable.storage is Storage.GLOBAL:
            is_its = Thing("module", variable.owner.module) in attribute.owners
            sources = (thing for value in star_imports(variable.owner) for thing in search.resolver.things(value))
            if is_its or any(thing.kind == "module" for thing in sources):
                search.forth(variable, hold)


def _result(search: Search, code: Code, hold: Hold) -> None:
    if code.kind == "graph":
        return
    callers = search.context.callers(code)
    graph = search.context.graph
    # What other callers get from a state graph's node, they have made it return.
    is_a_node = isinstance(graph, StateGraphCode) and any(call.code is graph for call in callers.calls)
    if is_a_node and not search.found.is_shared:
        for call in callers.calls:
            search.forth(call, hold)
        search.found.overflowed |= callers.overflowed
        return
    search.absorb(callers)
    is_entered = hold.is_it and code.name in ("__enter__", "__aenter__")  # A `with` calls these by name.
    if is_special(code.name) and code.made_by and class_of(code) and not is_entered:
        search.lose(code.made_by)
    for call in callers.calls:
        search.forth(call, hold)
    for run in () if code.is_deferred and not callers.handed else callers.runs:
        _anywhere_in(search, run, hold)
    search.found.handed |= {site: None for site in callers.handed if not (is_a_node and channels.only_wires(site))}


def _anywhere_in(search: Search, node: Instruction, hold: Hold) -> None:
    search.forth(node, hold)
    search.forth(node, hold.buried())


def _use(search: Search, value: Instruction, user: Instruction, hold: Hold) -> None:
    op, args = user.op, user.args
    if hold == WRAPPED and _may_run(search, value, user):
        search.found.runs[user] = None
    if op in _SUBSCRIPTS and user.data is ITEM and args[1] is value and search.may_define(args[0], _SUBSCRIPTS[op]):
        search.lose(user)
    if op is Op.LOAD:
        if args[0] is value:
            _load(search, user, hold)
    elif op is Op.STORE:
        _store(search, value, user, hold)
    elif op is Op.CALL:
        if args[0] is value:
            _called(search, user, hold)
        for index in range(1, len(args)):
            if args[index] is value and not channels.follow_argument(search, user, index, hold):
                follow_argument(search, user, index, hold)
    elif is_channel_primitive(user):
        channels.go_forth(search, value, user, hold)
    elif op is Op.PRIM:
        _primitive(search, value, user, hold)
    elif op is Op.NEW:
        for index in (index for index, arg in enumerate(args) if arg is value):
            search.forth(user, hold.within(key_of(args[index - 1]) if user.data == "dict" and index % 2 else SOME_KEY))
    elif op is Op.RETURN:
        search.forth(Result(user.code), hold)
    elif op is Op.SUSPEND:
        if user.data != "yield" and hold != WRAPPED:
            search.forth(user, hold)
        if user.data != "await":
            search.forth(Result(user.code), hold.within(SOME_KEY) if user.data == "yield" else hold.rekeyed())
    elif op is Op.CLOSURE:
        for parameter in user.data.body.parameters:
            if parameter.data.default is not None and args[parameter.data.default] is value:
                search.found.is_shared = True
                search.forth(parameter, hold)
    elif op is Op.RAISE and hold.is_it:
        search.found.calls[user] = None  # A class is called, and an instance is caught somewhere.
        search.lose(user)
    elif op not in (Op.BRANCH, Op.DELETE):
        search.lose(user)


def _may_run(search: Search, wrapper: Instruction, user: Instruction) -> bool:
    """Whether a use may run what a wrapper wraps. A seen function that is handed it is searched in its turn."""
    if user.op is Op.CALL and user.args[0] is not wrapper and not search.defers:
        targets = search.context.targets(user)
        is_inert = all(library.only_inspects(name) or library.builds_a_pipeline(name) for name in targets.externals)
        return bool(not is_inert or targets.method or targets.classes or targets.is_indirect)
    return user.op not in (Op.STORE, Op.RETURN, Op.NEW) and not is_prim(user, "iter", *_ONLY_IDENTITY)


def _load(search: Search, load: Instruction, hold: Hold) -> None:
    name = load.data
    if hold.form is not Form.ITSELF and not hold.path:
        search.forth(load, hold)
    elif name is ITEM:
        if hold.path and is_prim(load.args[1], "slice"):
            search.forth(load, hold)
        elif hold.path:
            for item in hold.items(key_of(load.args[1])):
                search.forth(load, item)
        elif any(thing.kind == "class" for thing in search.resolver.things(load.args[0])):
            search.forth(load, hold)
    elif hold.path:
        calls = [user for user in users(load) if direct_call(load, user)]
        for call in calls:
            _method_of_holder(search, call, name, hold)
        if len(calls) < len(users(load)) and (hold.path == (ANY_DEPTH,) or hasattr(dict, name) or hasattr(list, name)):
            for item in hold.buried().items():
                search.forth(load, item)
            if hold.sought and name in library.MUTATING:
                search.lose(load)
    elif name in library.MUTATING or name in ("__func__", "__wrapped__", "__call__", "__get__"):
        if not is_only_called(load) or name not in library.MUTATING:
            search.forth(load, WRAPPED)
    elif name in library.READING and not is_only_called(load) and search.uses.count("__self__"):
        search.forth(load, hold.buried())


def _method_of_holder(search: Search, call: Instruction, name: str, hold: Hold) -> None:
    given = call.args[1:]
    if name in library.TAKING:
        for item in hold.items(key_of(given[0]) if given else SOME_KEY):
            search.forth(call, item)
    elif name == "copy":
        search.forth(call, hold)
    elif name in ("values", "keys"):
        search.forth(call, hold.rekeyed())
    elif name == "items":
        search.forth(call, hold.rekeyed().within(SOME_KEY))
    elif name == "popitem" or name not in library.MUTATING | library.READING:
        _anywhere_in(search, call, hold.buried())
        search.forth(call, Hold((), hold.form))
    if name == "sort" and given:
        follow_callbacks(search, call, hold)
    if hold.sought and name not in library.READING | library.SHRINKING:
        for value, role in zip(given, call.data, strict=True):
            if name in POURING and not role.isidentifier():
                search.back(value, hold.buried(seeking=True) if name == "update" else hold.rekeyed())
            for item in hold.items(role if role.isidentifier() else SOME_KEY) if name not in POURING or role else ():
                search.back(value, item)


def _store(search: Search, value: Instruction, store: Instruction, hold: Hold) -> None:
    place, args = store.data, store.args
    if type(place) is Variable:
        search.forth(place, hold)
    elif place is ITEM:
        if args[0] is value and hold.sought:
            is_slice = is_prim(args[1], "slice")
            for item in [hold] if is_slice else hold.items(key_of(args[1])):
                search.back(args[2], item)
        if args[2] is value or args[1] is value:
            is_slice = is_prim(args[1], "slice") and args[2] is value
            search.put(args[0], hold.rekeyed() if is_slice else hold.within(key_of(args[1])))
    elif args[1] is value:
        search.forth(Attribute(place, search.resolver.things(args[0])), hold)
        if place == "__dict__" or (is_special(place) and search.is_code and not hold.path):  # Python may call it.
            search.lose(store)
        for setter in (*search.accessors(args[0], place, "setter"), *_store_hooks(search, args[0], place)):
            for parameter in setter.body.parameters[1:][-1:]:
                search.forth(parameter, hold if parameter.data.kind != "*" else hold.within(SOME_KEY))


def _store_hooks(search: Search, receiver: Instruction, name: str) -> Iterator[Code]:
    """Yield the methods `__setattr__` and `__set__` that storing an attribute may run."""
    classes, resolver = search.classes, search.resolver
    for owner in (thing for thing in resolver.things(receiver) if thing.kind == "instance"):
        held = [thing for member in resolver.definitions(owner, name) for thing in resolver.member(member)]
        for thing, hook in [(owner, "__setattr__"), *((one, "__set__") for one in held if one.kind == "instance")]:
            yield from (code for cls in classes.relatives(thing) for code in cls.body.children if code.name == hook)


def _primitive(search: Search, value: Instruction, user: Instruction, hold: Hold) -> None:
    name, args = user.data, user.args
    if name not in _ONLY_IDENTITY and name not in ("append", "extend", "merge", "class"):
        method = "__contains__" if name == "in" else f"__{name}__"
        forms = (method, f"__r{name}__", f"__{IN_PLACE.get(name)}__")
        if any(search.may_define(arg, *forms) for arg in args if arg is not value):
            search.lose(user)
    if name in _LOOKING:
        return
    if name in ("iter", "aiter"):
        if not hold.is_it:
            search.forth(user, hold.rekeyed())
    elif name in ("next", "anext"):
        for item in hold.items():
            search.forth(user, item)
    elif name in ("unpack", "tuple", "rest"):
        if hold.path and args[0] is value:
            search.forth(user, hold.rekeyed() if name != "rest" else hold)
            if name == "unpack" and args[2].data is not None:
                search.forth(user, hold.rekeyed().within(SOME_KEY))
    elif name in ("append", "extend", "merge"):
        if args[1] is value:
            search.put(args[0], hold.within(SOME_KEY) if name == "append" else hold)
        elif hold.sought:
            for item in hold.items() if name == "append" else [hold]:
                search.back(args[1], item)
    elif name in ARITHMETIC or name in IN_PLACE:
        if hold.path or (name in IN_PLACE and args[0] is value):
            search.forth(user, hold)
        if name in IN_PLACE and args[1] is value:
            search.put(args[0], hold)
            for pair in hold.items() if name == "ior" else ():
                search.put(args[0], pair.rekeyed())
        elif name in IN_PLACE and hold.sought:
            search.back(args[1], hold)
    elif name == "class" and hold.path and args[1] is value:
        search.forth(user, Hold((), hold.form))  # A subclass stands in for its base.
    elif name == "positional":
        if args[0] is value:
            for item in (hold, *hold.items()):
                search.forth(user, item)
    elif name != "class" or args[0] is not value:
        search.lose(user)


def _called(search: Search, call: Instruction, hold: Hold) -> None:
    if hold.is_it:
        search.found.calls[call] = None
        if search.defers:
            search.forth(call, WRAPPED)
    elif hold.path:
        for item in hold.buried().items():
            search.forth(call, item)
    elif hold.form is Form.PROPERTY or search.defers or is_attribute(call.args[0]):
        search.forth(call, hold)  # As `topology.add(...)` does, it may give the wrapper back.

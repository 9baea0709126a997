"""Where a value goes. Each rule is about one use of a value that holds the object."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import class_of, is_special
from dataflow.analysis.facts.points_to import channels
from dataflow.analysis.facts.points_to.arguments import BULK_INSERTS, follow_argument, follow_callbacks
from dataflow.analysis.facts.points_to.result import (
    ANY_DEPTH,
    SOME_KEY,
    WRAPPED,
    AccessPath,
    Attribute,
    Form,
    Result,
    key_of,
)
from dataflow.analysis.facts.points_to.search import Node, Search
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
_GETATTR = AbstractValue("external", "builtins.getattr")


def go_forward(search: Search, node: Node, access_path: AccessPath) -> None:
    found = search.found
    if type(node) is Instruction:
        if not access_path.path:
            (found.aliases if access_path.form is Form.ITSELF else found.wrappers)[node] = None
        code = node.block.code
        found.files[code.top] = None
        if node.op is Op.PARAM:
            found.entered[code] = None
        until = search.until if search.until and search.until.header.code is code else None
        for user in users(node):
            if until is None or (user.block.number <= until.last and user.op is not Op.RETURN):
                _use(search, node, user, access_path)
    elif type(node) is Variable:
        _variable(search, node, access_path)
    elif type(node) is Attribute:
        found.is_kept |= access_path.form is Form.WRAPPED
        found.is_shared = True
        _attribute(search, node, access_path)
    else:
        assert isinstance(node, Result)
        _result(search, node.code, access_path)


def _variable(search: Search, variable: Variable, access_path: AccessPath) -> None:
    for access in search.uses.of_variable(variable):
        if access.op is Op.LOAD:
            search.forward(access, access_path)
    for namespace in search.namespaces_of(variable):
        search.forward(namespace, access_path.within(variable.name))
    search.found.is_kept |= access_path.form is Form.WRAPPED and variable.storage is not Storage.LOCAL
    search.found.is_shared |= variable.storage is not Storage.LOCAL
    if owners := search.owners_of(variable):
        search.forward(Attribute(variable.name, owners), access_path)


def _attribute(search: Search, attribute: Attribute, access_path: AccessPath) -> None:
    touching = list(search.loads_of(attribute, access_path))
    touching += [found.access.instruction for found in search.reflections_on(attribute, "load")]
    for access in touching:
        if access_path.form is Form.PROPERTY and not access_path.path:
            search.found.calls[access] = None
            # `@name.setter` makes a property that has this function too.
            is_on_class = access.op is Op.LOAD and any(
                t.kind == "class" for t in search.resolver.abstract_values(access.args[0])
            )
            if is_on_class:
                search.forward(access, WRAPPED)
        elif access.op is Op.CALL and search.resolver.abstract_values(access.args[0]) != (_GETATTR,):
            search.escape(access)
        else:
            search.forward(access, access_path)
    for namespace in search.reflections_on(attribute, "namespace"):
        search.forward(namespace.access.instruction, access_path.within(attribute.name))
    if any(owner.kind in ("module", "any", "param") for owner in attribute.owners):
        _as_a_global(search, attribute, access_path)


def _as_a_global(search: Search, attribute: Attribute, access_path: AccessPath) -> None:
    """A module's attribute is its variable, and that of each module which imports all of it."""
    for access in search.uses.named(attribute.name):
        variable = access.data
        if type(variable) is Variable and variable.storage is Storage.GLOBAL:
            is_its = AbstractValue("module", variable.owner.module) in attribute.owners
            sources = (
                aval for value in star_imports(variable.owner) for aval in search.resolver.abstract_values(value)
            )
            if is_its or any(aval.kind == "module" for aval in sources):
                search.forward(variable, access_path)


def _result(search: Search, code: Code, access_path: AccessPath) -> None:
    if code.kind == "graph":
        return
    callers = search.context.callers(code)
    graph = search.context.graph
    # What other callers get from a state graph's node, they have made it return.
    is_a_node = isinstance(graph, StateGraphCode) and any(call.code is graph for call in callers.calls)
    if is_a_node and not search.found.is_shared:
        for call in callers.calls:
            search.forward(call, access_path)
        search.found.overflowed |= callers.overflowed
        return
    search.absorb(callers)
    is_entered = access_path.is_it and code.name in ("__enter__", "__aenter__")  # A `with` calls these by name.
    if is_special(code.name) and code.made_by and class_of(code) and not is_entered:
        search.escape(code.made_by)
    for call in callers.calls:
        search.forward(call, access_path)
    for run in () if code.is_deferred and not callers.handed else callers.runs:
        _anywhere_in(search, run, access_path)
    search.found.handed |= {site: None for site in callers.handed if not (is_a_node and channels.only_wires(site))}


def _anywhere_in(search: Search, node: Instruction, access_path: AccessPath) -> None:
    search.forward(node, access_path)
    search.forward(node, access_path.at_any_depth())


def _use(search: Search, value: Instruction, user: Instruction, access_path: AccessPath) -> None:
    op, args = user.op, user.args
    if access_path == WRAPPED and _may_run(search, value, user):
        search.found.runs[user] = None
    if op in _SUBSCRIPTS and user.data is ITEM and args[1] is value and search.may_define(args[0], _SUBSCRIPTS[op]):
        search.escape(user)
    if op is Op.LOAD:
        if args[0] is value:
            _load(search, user, access_path)
    elif op is Op.STORE:
        _store(search, value, user, access_path)
    elif op is Op.CALL:
        if args[0] is value:
            _called(search, user, access_path)
        for index in range(1, len(args)):
            if args[index] is value and not channels.follow_argument(search, user, index, access_path):
                follow_argument(search, user, index, access_path)
    elif is_channel_primitive(user):
        channels.go_forward(search, value, user, access_path)
    elif op is Op.PRIM:
        _primitive(search, value, user, access_path)
    elif op is Op.NEW:
        for index in (index for index, arg in enumerate(args) if arg is value):
            search.forward(
                user, access_path.within(key_of(args[index - 1]) if user.data == "dict" and index % 2 else SOME_KEY)
            )
    elif op is Op.RETURN:
        search.forward(Result(user.code), access_path)
    elif op is Op.SUSPEND:
        if user.data != "yield" and access_path != WRAPPED:
            search.forward(user, access_path)
        if user.data != "await":
            search.forward(
                Result(user.code), access_path.within(SOME_KEY) if user.data == "yield" else access_path.rekeyed()
            )
    elif op is Op.CLOSURE:
        for parameter in user.data.body.parameters:
            if parameter.data.default is not None and args[parameter.data.default] is value:
                search.found.is_shared = True
                search.forward(parameter, access_path)
    elif op is Op.RAISE and access_path.is_it:
        search.found.calls[user] = None  # A class is called, and an instance is caught somewhere.
        search.escape(user)
    elif op not in (Op.BRANCH, Op.DELETE):
        search.escape(user)


def _may_run(search: Search, wrapper: Instruction, user: Instruction) -> bool:
    """Whether a use may run what a wrapper wraps. A seen function that is handed it is searched in its turn."""
    if user.op is Op.CALL and user.args[0] is not wrapper and not search.defers:
        targets = search.context.targets(user)
        is_inert = all(library.only_inspects(name) or library.builds_a_pipeline(name) for name in targets.externals)
        return bool(not is_inert or targets.method or targets.classes or targets.is_indirect)
    return user.op not in (Op.STORE, Op.RETURN, Op.NEW) and not is_prim(user, "iter", *_ONLY_IDENTITY)


def _load(search: Search, load: Instruction, access_path: AccessPath) -> None:
    name = load.data
    if access_path.form is not Form.ITSELF and not access_path.path:
        search.forward(load, access_path)
    elif name is ITEM:
        if access_path.path and is_prim(load.args[1], "slice"):
            search.forward(load, access_path)
        elif access_path.path:
            for item in access_path.items(key_of(load.args[1])):
                search.forward(load, item)
        elif any(aval.kind == "class" for aval in search.resolver.abstract_values(load.args[0])):
            search.forward(load, access_path)
    elif access_path.path:
        calls = [user for user in users(load) if direct_call(load, user)]
        for call in calls:
            _method_of_container(search, call, name, access_path)
        if len(calls) < len(users(load)) and (
            access_path.path == (ANY_DEPTH,) or hasattr(dict, name) or hasattr(list, name)
        ):
            for item in access_path.at_any_depth().items():
                search.forward(load, item)
            if access_path.sought and name in library.MUTATING:
                search.escape(load)
    elif name in library.MUTATING or name in ("__func__", "__wrapped__", "__call__", "__get__"):
        if not is_only_called(load) or name not in library.MUTATING:
            search.forward(load, WRAPPED)
    elif name in library.READING and not is_only_called(load) and search.uses.count("__self__"):
        search.forward(load, access_path.at_any_depth())


def _method_of_container(search: Search, call: Instruction, name: str, access_path: AccessPath) -> None:
    given = call.args[1:]
    if name in library.TAKING:
        for item in access_path.items(key_of(given[0]) if given else SOME_KEY):
            search.forward(call, item)
    elif name == "copy":
        search.forward(call, access_path)
    elif name in ("values", "keys"):
        search.forward(call, access_path.rekeyed())
    elif name == "items":
        search.forward(call, access_path.rekeyed().within(SOME_KEY))
    elif name == "popitem" or name not in library.MUTATING | library.READING:
        _anywhere_in(search, call, access_path.at_any_depth())
        search.forward(call, AccessPath((), access_path.form))
    if name == "sort" and given:
        follow_callbacks(search, call, access_path)
    if access_path.sought and name not in library.READING | library.SHRINKING:
        for value, role in zip(given, call.data, strict=True):
            if name in BULK_INSERTS and not role.isidentifier():
                search.back(
                    value, access_path.at_any_depth(seeking=True) if name == "update" else access_path.rekeyed()
                )
            for item in (
                access_path.items(role if role.isidentifier() else SOME_KEY) if name not in BULK_INSERTS or role else ()
            ):
                search.back(value, item)


def _store(search: Search, value: Instruction, store: Instruction, access_path: AccessPath) -> None:
    place, args = store.data, store.args
    if type(place) is Variable:
        search.forward(place, access_path)
    elif place is ITEM:
        if args[0] is value and access_path.sought:
            is_slice = is_prim(args[1], "slice")
            for item in [access_path] if is_slice else access_path.items(key_of(args[1])):
                search.back(args[2], item)
        if args[2] is value or args[1] is value:
            is_slice = is_prim(args[1], "slice") and args[2] is value
            search.put(args[0], access_path.rekeyed() if is_slice else access_path.within(key_of(args[1])))
    elif args[1] is value:
        search.forward(Attribute(place, search.resolver.abstract_values(args[0])), access_path)
        if place == "__dict__" or (
            is_special(place) and search.is_code and not access_path.path
        ):  # Python may call it.
            search.escape(store)
        for setter in (*search.accessors(args[0], place, "setter"), *_store_hooks(search, args[0], place)):
            for parameter in setter.body.parameters[1:][-1:]:
                search.forward(parameter, access_path if parameter.data.kind != "*" else access_path.within(SOME_KEY))


def _store_hooks(search: Search, receiver: Instruction, name: str) -> Iterator[Code]:
    """Yield the methods `__setattr__` and `__set__` that storing an attribute may run."""
    classes, resolver = search.classes, search.resolver
    for owner in (aval for aval in resolver.abstract_values(receiver) if aval.kind == "instance"):
        held = [aval for member in resolver.definitions(owner, name) for aval in resolver.member(member)]
        for aval, hook in [(owner, "__setattr__"), *((one, "__set__") for one in held if one.kind == "instance")]:
            yield from (code for cls in classes.relatives(aval) for code in cls.body.children if code.name == hook)


def _primitive(search: Search, value: Instruction, user: Instruction, access_path: AccessPath) -> None:
    name, args = user.data, user.args
    if name not in _ONLY_IDENTITY and name not in ("append", "extend", "merge", "class"):
        method = "__contains__" if name == "in" else f"__{name}__"
        forms = (method, f"__r{name}__", f"__{IN_PLACE.get(name)}__")
        if any(search.may_define(arg, *forms) for arg in args if arg is not value):
            search.escape(user)
    if name in _LOOKING:
        return
    if name in ("iter", "aiter"):
        if not access_path.is_it:
            search.forward(user, access_path.rekeyed())
    elif name in ("next", "anext"):
        for item in access_path.items():
            search.forward(user, item)
    elif name in ("unpack", "tuple", "rest"):
        if access_path.path and args[0] is value:
            search.forward(user, access_path.rekeyed() if name != "rest" else access_path)
            if name == "unpack" and args[2].data is not None:
                search.forward(user, access_path.rekeyed().within(SOME_KEY))
    elif name in ("append", "extend", "merge"):
        if args[1] is value:
            search.put(args[0], access_path.within(SOME_KEY) if name == "append" else access_path)
        elif access_path.sought:
            for item in access_path.items() if name == "append" else [access_path]:
                search.back(args[1], item)
    elif name in ARITHMETIC or name in IN_PLACE:
        if access_path.path or (name in IN_PLACE and args[0] is value):
            search.forward(user, access_path)
        if name in IN_PLACE and args[1] is value:
            search.put(args[0], access_path)
            for pair in access_path.items() if name == "ior" else ():
                search.put(args[0], pair.rekeyed())
        elif name in IN_PLACE and access_path.sought:
            search.back(args[1], access_path)
    elif name == "class" and access_path.path and args[1] is value:
        search.forward(user, AccessPath((), access_path.form))  # A subclass stands in for its base.
    elif name == "positional":
        if args[0] is value:
            for item in (access_path, *access_path.items()):
                search.forward(user, item)
    elif name != "class" or args[0] is not value:
        search.escape(user)


def _called(search: Search, call: Instruction, access_path: AccessPath) -> None:
    if access_path.is_it:
        search.found.calls[call] = None
        if search.defers:
            search.forward(call, WRAPPED)
    elif access_path.path:
        for item in access_path.at_any_depth().items():
            search.forward(call, item)
    elif access_path.form is Form.PROPERTY or search.defers or is_attribute(call.args[0]):
        search.forward(call, access_path)  # As `topology.add(...)` does, it may give the wrapper back.

"""Where a value goes. Each rule is about one use of a value that holds the object."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import Targets, bindings, direct_call
from dataflow.analysis.facts.classes import class_of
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
from dataflow.analysis.facts.flow.search import Node, Search, fields
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.resolver import star_imports
from dataflow.analysis.facts.things import ANYTHING, Thing, is_standard, may_be_seen
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS

# These look at their operands, and give nothing that holds them.
_LOOKING = ORDERINGS.union(
    "eq ne is in truth not done format concat neg pos invert matches slice".split(),
    ("is instance", "is sequence", "is mapping", "has attribute"),
)
_ONLY_IDENTITY = frozenset({"is", "not", "done", "truth"})
_PUTTING = frozenset("append appendleft add insert setdefault __setitem__".split())
_POURING = frozenset("extend extendleft update __iadd__ __ior__ __init__".split())
_SUBSCRIPTS = {Op.LOAD: "__getitem__", Op.STORE: "__setitem__", Op.DELETE: "__delitem__"}
_DESCRIPTORS = ("builtins.property", "functools.cached_property")


def go_forth(search: Search, node: Node, hold: Hold) -> None:
    found = search.found
    if type(node) is Instruction:
        if not hold.path:
            (found.aliases if hold.form is Form.ITSELF else found.wrappers)[node] = None
        code = node.block.code
        found.files[code.top] = None
        if node.op is Op.PARAM:
            found.entered[code] = None
        for user in users(node):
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
        elif access.op is Op.CALL and not search.resolver.things(access.args[0]) == (_GETATTR,):
            search.lose(access)
        else:
            search.forth(access, hold)
    for namespace in search.reflections_on(attribute, "namespace"):
        search.forth(namespace.access.instruction, hold.within(attribute.name))
    if any(owner.kind in ("module", "any", "param") for owner in attribute.owners):
        _as_a_global(search, attribute, hold)


_GETATTR = Thing("external", "builtins.getattr")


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
    search.absorb(callers)
    if code.name.startswith("__") and code.name.endswith("__") and code.made_by and class_of(code):
        if code.name not in ("__enter__", "__aenter__", "__call__"):
            search.lose(code.made_by)
        elif not (hold.is_it and code.name != "__call__"):
            search.lose(code.made_by)
    for call in callers.calls:
        search.forth(call, hold)
    for run in () if code.is_deferred and not callers.handed else callers.runs:
        _anywhere_in(search, run, hold)
    search.found.handed |= callers.handed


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
            if args[index] is value:
                _argument(search, user, index, hold)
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
    return user.op not in (Op.STORE, Op.RETURN, Op.NEW) and not is_prim(user, *_ONLY_IDENTITY)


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
        if not all(direct_call(load, user) for user in users(load)) or name not in library.MUTATING:
            search.forth(load, WRAPPED)
    elif name in library.READING and search.uses.count("__self__"):
        if not all(direct_call(load, user) for user in users(load)):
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
        _callbacks(search, call, hold)
    if hold.sought and name not in library.READING | library.SHRINKING:
        for value, role in zip(given, call.data, strict=True):
            if name in _POURING and not role.isidentifier():
                search.back(value, hold.buried(seeking=True) if name == "update" else hold.rekeyed())
            for item in hold.items(role if role.isidentifier() else SOME_KEY) if name not in _POURING or role else ():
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
            _put(search, args[0], hold.rekeyed() if is_slice else hold.within(key_of(args[1])))
    elif args[1] is value:
        search.forth(Attribute(place, search.resolver.things(args[0])), hold)
        if place == "__dict__":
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


def _put(search: Search, container: Instruction, hold: Hold) -> None:
    if hold.path:
        search.back(container, hold._replace(sought=0))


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
            _put(search, args[0], hold.within(SOME_KEY) if name == "append" else hold)
        elif hold.sought:
            for item in hold.items() if name == "append" else [hold]:
                search.back(args[1], item)
    elif name in ARITHMETIC or name in IN_PLACE:
        if hold.path or (name in IN_PLACE and args[0] is value):
            search.forth(user, hold)
        if name in IN_PLACE and args[1] is value:
            _put(search, args[0], hold)
            for pair in hold.items() if name == "ior" else ():
                _put(search, args[0], pair.rekeyed())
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
    elif hold.form is Form.PROPERTY or search.defers or _builds_a_wrapper(search, call):
        search.forth(call, hold)


def _builds_a_wrapper(search: Search, call: Instruction) -> bool:
    """Whether a call is like `topology.add(...)`, and not like a run of a pipeline or a partial."""
    return call.args[0].op is Op.LOAD and type(call.args[0].data) is str


def _argument(search: Search, call: Instruction, index: int, hold: Hold) -> None:
    value, role = call.args[index], call.data[index - 1]
    targets = search.context.targets(call)
    for code, bound in targets.functions:
        pass_to(search, call, code, bound, value, hold)
    held = list(hold.items()) if role in ("*", "**") else [hold]
    for cls in targets.classes:
        _into_fields(search, call, cls, role, hold)
    for item in held:
        if targets.method:
            _into_method(search, call, targets.method, role, item)
        for name in targets.externals:
            _into_library(search, call, name, index, item)
        if targets.is_indirect:
            search.lose(call)


def pass_to(search: Search, call: Instruction, code: Code, bound: int, value: Instruction, hold: Hold) -> None:
    for argument, parameter, is_spread, key in bindings(call, code, bound):
        if argument is not value:
            continue
        if parameter.data.kind in ("*", "**"):
            is_keyword = parameter.data.kind == "**"
            search.forth(parameter, hold if is_spread else hold.within(key if is_keyword else SOME_KEY))
        else:
            for item in hold.items(key if key != "*" else SOME_KEY) if is_spread else [hold]:
                search.forth(parameter, item)


def _into_fields(search: Search, call: Instruction, cls: Thing, role: str, hold: Hold) -> None:
    """A class whose constructor is not seen keeps each argument under its name."""
    classes = search.classes
    if any(str(base.of).endswith(("Error", "Exception")) for base in classes.unseen_bases(cls.of)):
        search.forth(call, hold.buried())  # It has them as `args`, whatever its constructor does.
    if all("__init__" in one.variables for one in classes.of(cls)):
        return
    ancestors = [one for sub in classes.of(cls) for one in classes.order(sub)]
    names, owners = [role] if role.isidentifier() else fields(ancestors), (cls._replace(kind="instance"),)
    for name in names:
        for item in hold.items(name) if role == "**" else hold.items() if role == "*" else [hold]:
            search.forth(Attribute(name, owners), item)
    bases = classes.unseen_bases(cls.of)
    if any(base.kind != "external" or is_standard(base.of) for base in bases):
        search.forth(call, hold.buried())  # It is a tuple, a dict or an exception too.
    elif bases:
        search.found.handed[call] = None


def _into_method(search: Search, call: Instruction, name: str, role: str, hold: Hold) -> None:
    receiver = call.args[0].args[0] if call.args[0].args else None
    if receiver is None or type(call.args[0].data) is not str:
        search.lose(call)
        return
    owners = search.resolver.things(receiver)
    if name in library.TAKING:
        search.forth(call, hold)
    if name in _PUTTING or (name in _POURING and role.isidentifier()):
        _put(search, receiver, hold.within(role if role.isidentifier() else SOME_KEY))
    elif name in _POURING:
        _put(search, receiver, hold)
        for pair in hold.items() if name == "update" else ():
            _put(search, receiver, pair.rekeyed())
    elif name == "sort":
        search.found.runs[call] = None
    elif name in library.READING | library.MUTATING:
        if hold.path and name in ("union", "__add__", "__or__"):
            search.forth(call, hold)
    elif any(owner.kind == "deferred" for owner in owners) or not any(map(may_be_seen, owners)):
        search.lose(call)
    else:
        # The receiver may be the standard library's, such as a queue or an executor, under another name.
        for owner in search.context.targets(call).externals or ["<unseen>"]:
            if library.effect_of(owner) is Effect.UNSEEN:
                _hand_over(search, call, role, hold)


def _hand_over(search: Search, call: Instruction, role: str, hold: Hold) -> None:
    search.found.handed[call] = None
    if role.isidentifier() and not call.args[0].data == "update" and _is_a_constructor(search, call):
        search.forth(Attribute(role, search.resolver.things(call)), hold)
    _callbacks(search, call, hold, certain=True)


def _is_a_constructor(search: Search, call: Instruction) -> bool:
    names = search.context.targets(call).externals
    return any(name.rpartition(".")[2][:1].isupper() or name.endswith(".__init__") for name in names)


def _into_library(search: Search, call: Instruction, name: str, index: int, hold: Hold) -> None:
    effect, role, args = library.effect_on(name, index), call.data[index - 1], call.args
    if name.startswith(_DESCRIPTORS):
        search.forth(call, hold._replace(form=Form.PROPERTY))
    elif name in ("builtins.staticmethod", "builtins.classmethod"):
        search.forth(call, hold)
    elif name == "builtins.getattr" and index == 1:
        _by_getattr(search, call, hold)
    elif name == "functools.wraps" or (name in _REFLECTIVE and index == 1):
        pass  # Reflection is followed from the attribute.
    elif name in ("builtins.setattr", "builtins.object.__setattr__") and index == 3:
        is_named = args[2].op is Op.CONST and type(args[2].data) is str
        if is_named:
            search.forth(Attribute(args[2].data, search.resolver.things(args[1])), hold)
        else:
            search.lose(call)
    elif effect is Effect.SAME or name == "builtins.getattr":
        if index == len(args) - 1 or any(call.data):
            search.forth(call, hold)
    elif effect is Effect.READS and _is_callable(search, hold) and library.may_keep_a_callable(name):
        search.lose(call)
    elif effect is Effect.UNSEEN:
        _hand_over(search, call, role, hold)
    elif effect is Effect.UNKNOWN:
        search.lose(call)
    elif effect is Effect.PIPELINE:
        _into_pipeline(search, call, hold)
    elif effect is Effect.MUTATES:
        if index == 1 and hold.is_it:
            search.found.runs[call] = None
        elif index > 1:
            _put(search, args[1], hold.within(SOME_KEY))
        elif hold.sought:
            for value in args[2:]:
                for item in hold.items():
                    search.back(value, item)
    else:
        _through(search, call, effect, index, hold)


def _is_callable(search: Search, hold: Hold) -> bool:
    return not search.defers and (search.is_code or hold.form is not Form.ITSELF)


def _by_getattr(search: Search, call: Instruction, hold: Hold) -> None:
    """Follow a container into a method of it. What is stored in an attribute is followed from there."""
    receiver, name = call.args[1], call.args[2] if call.args[2:] else None
    if search.is_code or all(t.kind in ("instance", "class", "module") for t in search.resolver.things(receiver)):
        return
    if hold.path and any(search.resolver.may_name(name, method) for method in library.TAKING | {"values", "items"}):
        search.forth(call, hold.buried())
    elif not hold.path and any(search.resolver.may_name(name, method) for method in library.MUTATING):
        search.forth(call, WRAPPED)


_REFLECTIVE = frozenset(
    [f"builtins.{name}" for name in ("getattr", "setattr", "delattr", "vars", "type", "super", "object.__setattr__")]
)


def _through(search: Search, call: Instruction, effect: Effect, index: int, hold: Hold) -> None:
    """Follow a value through a function that changes nothing."""
    role = call.data[index - 1]
    is_code = hold.form is not Form.ITSELF or search.is_code
    if is_code and not hold.path:
        if not _only_inspects(search, call):
            search.found.runs[call] = None
        if effect in (Effect.ITERATES, Effect.PASSES):
            search.forth(call, WRAPPED)
    if effect is Effect.COPIES and index == 1 and not role.isidentifier():
        if hold.path:
            is_dict = "builtins.dict" in search.context.targets(call).externals
            search.forth(call, hold)
            for pair in hold.items() if is_dict else ():
                search.forth(call, pair.rekeyed()) if pair.path else None
            search.forth(call, hold.rekeyed()) if not is_dict and role == "*" else None
    elif effect is Effect.COPIES:
        search.forth(call, hold.within(role if role.isidentifier() else SOME_KEY))
        if hold.path and (role == "**" or "builtins.dict" not in search.context.targets(call).externals):
            search.forth(call, hold)  # It may be the items, given by keyword.
    elif effect is Effect.PASSES or (effect is Effect.ITERATES and hold.path):
        search.forth(call, hold.buried())
        if effect is Effect.PASSES:
            for item in (hold, *hold.buried().items()):
                search.forth(call, item) if item.path or not _gives_an_item(search, call, index, hold) else None
    if hold.path or effect is Effect.PASSES:
        _callbacks(search, call, hold, certain=effect is Effect.READS)


def _only_inspects(search: Search, call: Instruction) -> bool:
    return all(map(library.only_inspects, search.context.targets(call).externals))


def _gives_an_item(search: Search, call: Instruction, index: int, hold: Hold) -> bool:
    """Whether a call such as `max(items)` is given the object itself, and so cannot return it."""
    names = ("builtins.iter", "builtins.next", "builtins.min", "builtins.max", "random.choice")
    is_alone = index == 1 and (len(call.args) == 2 or call.data[1] != "")
    return hold.is_it and is_alone and all(name in names for name in search.context.targets(call).externals)


def _callbacks(search: Search, call: Instruction, hold: Hold, *, certain: bool = False) -> None:
    """A library may give the object to a callable that it is handed with it. With `certain`, to plain ones only."""
    names = search.context.targets(call).externals
    takes_one = any(name in ("builtins.map", "builtins.filter", "functools.partial") for name in names)
    for place, (value, role) in enumerate(zip(call.args[1:], call.data, strict=True)):
        is_callback = not certain and (role == "key" or (takes_one and place == 0))
        callees = Targets()
        things = search.resolver.things(value)
        search.context.calls.add(callees, things if is_callback else [t for t in things if t.kind in _CODE])
        for code, _ in callees.functions:
            for parameter in code.body.parameters:
                for item in hold.buried().items():
                    search.forth(parameter, item)
        is_harmless = all(library.effect_of(name) in _HARMLESS for name in callees.externals)
        if callees.is_indirect or callees.classes or not is_harmless:
            if value not in search.found.aliases and value not in search.found.wrappers:
                search.lose(call)


_CODE = ("function", "method")
_HARMLESS = (Effect.READS, Effect.COPIES, Effect.UNSEEN)


def _into_pipeline(search: Search, call: Instruction, hold: Hold) -> None:
    """What is handed to dataflow is a part of a pipeline, or its input."""
    graph = search.context.graph
    if search.is_code or hold.form is not Form.ITSELF:
        search.forth(call, WRAPPED)
        if _builds_a_wrapper(search, call) and search.resolver.things(call.args[0].args[0]) != ANYTHING:
            search.back(call.args[0].args[0], WRAPPED) if "()" in str(search.context.targets(call).externals) else None
        return
    if not any(map(library.runs_a_pipeline, search.context.targets(call).externals)):
        return  # An operator or a setting. What an operator's code does with it is followed from there.
    search.found.runs[call] = None
    search.forth(call, hold)
    if graph is None:
        search.lose(call)
    else:
        search.forth(graph.body.parameters[0], hold)

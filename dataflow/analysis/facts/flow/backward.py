"""Where a value comes from. Each rule is about the instruction that gives a value which holds the object."""

from __future__ import annotations

from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import is_constructor, is_special, members
from dataflow.analysis.facts.flow import channels
from dataflow.analysis.facts.flow.parameters import back_from_parameter, back_to_instances, is_a_container
from dataflow.analysis.facts.flow.result import SOME_KEY, Attribute, Form, Hold, Result, key_of
from dataflow.analysis.facts.flow.search import Node, Search, fields, is_yield
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.things import ANYTHING, IMMUTABLE, NO_SOURCE, Thing, is_open, is_standard, types_of
from dataflow.analysis.facts.uses import star_imports
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_prim, returns
from dataflow.analysis.ir.channels import is_channel_primitive
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.lower.symbols import global_variable
from dataflow.syntax import known

_VIEWS = ("keys", "values", "items")


def go_back(search: Search, node: Node, hold: Hold) -> None:
    if type(node) is Instruction:
        if not hold.path:
            search.found.sources[node] = None
        _instruction(search, node, hold)
    elif type(node) is Variable:
        _variable(search, node, hold)
    elif type(node) is Attribute:
        _attribute(search, node, hold)
    else:
        assert isinstance(node, Result)
        _result(search, node.code, hold)


def _variable(search: Search, variable: Variable, hold: Hold) -> None:
    stores = [store for store in search.uses.assignments(variable) if store.op is Op.STORE]
    for store in stores:
        search.back(store.args[0], hold)
    for namespace in search.namespaces_of(variable) if variable.storage is Storage.GLOBAL else ():
        search.forth(namespace, hold.within(variable.name, seeking=True))
    if variable.fallback is not None:
        search.back(variable.fallback, hold)
    if variable.storage is Storage.GLOBAL:
        search.found.is_given |= not stores
        for value in star_imports(variable.owner):
            search.back(Attribute(variable.name, search.resolver.things(value)), hold)
        _assigned(search, Attribute(variable.name, search.owners_of(variable)), hold)


def _assigned(search: Search, attribute: Attribute, hold: Hold) -> None:
    for store in search.resolver.touches.stores(attribute.name, attribute.owners):
        assert store.receiver is not None
        if store.value and search.classes.may_meet(search.resolver.things(store.receiver), attribute.owners):
            search.back(store.value, hold)


def _attribute(search: Search, attribute: Attribute, hold: Hold) -> None:
    resolver, (name, owners) = search.resolver, attribute
    _assigned(search, attribute, hold)
    channels.back_from_attribute(search, name, hold)
    for kind, _, access in search.reflections_on(attribute, "store", "namespace"):
        if kind == "namespace":
            search.forth(access.instruction, hold.within(name, seeking=True))
        elif access.value is not None:
            search.back(access.value, hold)
    classes = [
        cls for owner in owners if owner.kind in ("instance", "class", "super") for cls in search.classes.of(owner)
    ]
    for owner in owners:
        if owner.kind == "module":
            search.back(global_variable(code_of(owner.of.scope), name), hold)
        else:
            search.found.is_given = True
    if is_open(owners):
        search.afford(name)
        classes += [
            code for code in search.uses.codes("mentions", name) if code.kind == "class" and name in members(code)
        ]
        classes += [definer.of for definer in search.context.calls.definers(name)]
    for cls in dict.fromkeys(classes):
        order = search.classes.order(cls)
        for member in (members(one)[name] for one in order if name in members(one)):
            getters = [thing.of for thing in resolver.member(member) if thing.kind == "getter"]
            for getter in getters:
                search.back(Result(getter), hold)
            if not getters:
                search.back(member, hold)
        if name in fields(order) and "__init__" not in members(cls):
            _constructed(search, cls, name, hold)
    if not all(owner.kind in ("module", "class") for owner in owners):
        _keywords(search, attribute, hold, has_fields=any(name in fields([cls]) for cls in classes))


def _constructed(search: Search, cls: Code, name: str, hold: Hold) -> None:
    made = search.context.instantiations(cls)
    search.absorb(made)
    for call in made.calls:
        for value, role in zip(call.args[1:], call.data, strict=True) if call.op is Op.CALL else ():
            if role in ("", name):
                search.back(value, hold)
            elif role in ("*", "**"):
                search.back(value, hold.within(name if role == "**" else SOME_KEY, seeking=True))


def _keywords(search: Search, attribute: Attribute, hold: Hold, *, has_fields: bool) -> None:
    """A constructor that is not seen, such as that of `SimpleNamespace`, may keep a keyword as an attribute."""
    is_plain = all(o.kind == "instance" and not search.classes.unseen_bases(o.of) for o in attribute.owners)
    if is_plain and not has_fields:
        return
    search.afford(attribute.name)
    for call in search.uses.named(attribute.name):
        if call.op is Op.CALL and attribute.name in call.data and search.context.calls.targets(call).externals:
            search.back(call.args[1 + call.data.index(attribute.name)], hold)


def _result(search: Search, code: Code, hold: Hold) -> None:
    if search.until and code is search.until.header.code:
        search.found.entered[code] = None
    for value in returns(code):
        search.back(value, hold)
    for step in filter(is_yield, code.instructions) if code.body.is_generator and hold.sought else ():
        for item in hold.items() if step.data == "yield" else [hold]:
            search.back(step.args[0], item)


def _instruction(search: Search, value: Instruction, hold: Hold) -> None:
    op, data, args = value.op, value.data, value.args
    if op is Op.LOAD and type(data) is Variable:
        search.back(data, hold)
    elif op is Op.LOAD and data is ITEM:
        if any(thing.kind == "module" for thing in search.resolver.things(value)):
            _made(search, value, hold)
        elif not is_prim(args[1], "slice"):
            search.back(args[0], hold.within(key_of(args[1]), seeking=True))
        elif hold.path:
            if hold.sought:
                search.back(args[0], hold)
        else:
            search.found.origins[value] = None
    elif op is Op.LOAD:
        _loaded(search, value, args[0], data, hold)
    elif op is Op.PARAM:
        back_from_parameter(search, value, hold)
    elif op is Op.CALL:
        if not channels.back_from_call(search, value, hold):
            _call(search, value, hold)
    elif is_channel_primitive(value):
        channels.go_back(search, value, hold)
    elif op is Op.PRIM:
        _primitive(search, value, hold)
    elif op is Op.SUSPEND and data != "yield":
        search.back(args[0], hold)
    elif op is Op.CONST and isinstance(data, known.Known):
        _made(search, value, hold)
        _known(search, data, hold)
        for load in args:
            search.back(load, hold)
    elif op in (Op.NEW, Op.CONST, Op.CLOSURE):
        _made(search, value, hold)
        for index, element in enumerate(args) if op is Op.NEW and hold.sought else ():
            for item in hold.items(key_of(args[index - 1]) if data == "dict" and index % 2 else SOME_KEY):
                if data != "dict" or index % 2 or element.op is not Op.CONST:
                    search.back(element, item)
    elif op is Op.CHOOSE:
        search.found.is_given = True
    else:
        search.lose(value)


def _made(search: Search, value: Instruction, hold: Hold) -> None:
    if not hold.path:
        search.found.origins[value] = None


def _loaded(search: Search, load: Instruction, receiver: Instruction, name: str, hold: Hold) -> None:
    owners = search.resolver.things(receiver)
    search.found.is_introspected |= is_special(name)
    if name == "__dict__":
        _namespace(search, load, receiver, hold)
    elif any(owner.kind == "external" and "()" in owner.of and is_standard(owner.of) for owner in owners):
        _made(search, load, hold)
        search.back(receiver, hold.buried(seeking=True))
    elif is_open(owners):
        search.found.is_unpacked = True
        if _is_kept_by_python(name):
            search.back(receiver, hold.buried(seeking=True))
    if hold.sought and any(map(_is_a_standard_table, search.resolver.things(load))):
        search.lose(load)
    is_a_method = name in library.MUTATING or name in library.READING
    if not hold.path and (is_a_method or any(t.kind in ("method", "external") for t in search.resolver.things(load))):
        _made(search, load, hold)
    search.back(Attribute(name, owners), hold)


def _is_kept_by_python(name: str) -> bool:
    """Whether Python itself may fill an attribute, as it does an exception's `args` and a method's `__self__`."""
    return name in ("args", "exceptions", "keywords", "__self__", "__cause__", "__context__", "__wrapped__")


def _is_a_standard_table(thing: Thing) -> bool:
    """Whether a thing is a variable of the standard library that may hold the program's objects, as `sys.modules`."""
    is_variable = thing.kind == "external" and is_standard(thing.of) and "()" not in thing.of
    return is_variable and not thing.of.startswith(library.TEXT_TABLES) and not library.is_a_class(thing.of)


def _namespace(search: Search, value: Instruction, receiver: Instruction | None, hold: Hold) -> None:
    """The object is in an object's `__dict__`, and so is an attribute."""
    name = hold.path[0] if hold.path else None
    if receiver is None or not isinstance(name, str):
        search.lose(value)
        return
    for item in hold.items(name):
        (search.back if hold.sought else search.forth)(Attribute(name, search.resolver.things(receiver)), item)


def _primitive(search: Search, value: Instruction, hold: Hold) -> None:
    name, args = value.data, value.args
    if name in ("next", "anext"):
        search.back(args[0], hold.within(SOME_KEY, seeking=True))
    elif name in ("iter", "aiter", "unpack", "tuple", "rest"):
        _made(search, value, hold)
        if hold.sought:
            search.back(args[0], hold.rekeyed())
            for inner in hold.items() if name == "unpack" and args[2].data is not None else ():
                if inner.sought:
                    search.back(args[0], inner)
    elif name in ARITHMETIC or name in IN_PLACE:
        _made(search, value, hold)
        if name in IN_PLACE:
            search.back(args[0], hold)
        for operand in args if hold.sought else ():
            search.back(operand, hold)
        if any(thing.kind == "instance" for operand in args for thing in search.resolver.things(operand)):
            search.lose(value)
    elif name in ("positional", "caught", "handled") or (name == "import" and hold.path):
        search.lose(value)
    else:
        _made(search, value, hold)


def _call(search: Search, call: Instruction, hold: Hold) -> None:
    targets, given = search.context.targets(call), call.args[1:]
    for code, _ in targets.functions:
        if not (is_constructor(code) and targets.classes) or code.name == "__new__":
            if code.body.is_generator:
                _made(search, call, hold)
            search.back(Result(code), hold)
    for cls in targets.classes:
        _made(search, call, hold)
        if hold.is_it and search.goes_onward:
            search.instances(cls.of)
        elif hold.path and is_a_container(search, cls.of):
            search.lose(call)
    if targets.is_indirect:
        search.lose(call)
    if targets.method:
        _method(search, call, targets.method, hold)
    for name in targets.externals:
        effect = library.effect_of(name)
        _made(search, call, hold)
        search.found.is_introspected |= name == "builtins.type"
        if name == "builtins.getattr" and len(given) > 1 and given[1].op is Op.CONST and type(given[1].data) is str:
            search.back(Attribute(given[1].data, search.resolver.things(given[0])), hold)
            for default in given[2:]:
                search.back(default, hold)
        elif name == "builtins.vars" and given:
            _namespace(search, call, given[0], hold)
        elif name in ("builtins.globals", "builtins.vars") and hold.path and isinstance(hold.path[0], str):
            for item in hold.items():
                search.back(global_variable(call.code, hold.path[0]), item)
        elif effect is Effect.SAME:
            for value in given if any(call.data) else given[-1:]:
                search.back(value, hold)
        elif effect is Effect.UNSEEN:
            search.found.is_given = True
        elif library.builds_a_pipeline(name) or search.resolver.things(call) == (NO_SOURCE,):
            continue
        elif effect is Effect.UNKNOWN or effect is Effect.PIPELINE:
            is_empty_and_new = _is_a_class(name) and not (hold.sought or given or "()." in name)
            if hold.form is Form.ITSELF and not is_empty_and_new:
                search.lose(call)
        elif effect is Effect.PASSES or (effect is not Effect.READS and hold.sought):
            for value in given:
                if not (types_of(search.resolver.things(value)) or {"list"}) <= IMMUTABLE - {"tuple"}:
                    _from_argument(search, value, effect, hold, is_plain=len(given) == 1 and name != "builtins.dict")
                elif effect is Effect.PASSES:
                    search.back(value, hold)


def _is_a_class(name: str) -> bool:
    return name.rpartition(".")[2][:1].isupper() or name == "builtins.object"


def _from_argument(search: Search, value: Instruction, effect: Effect, hold: Hold, *, is_plain: bool) -> None:
    if effect is Effect.COPIES and is_plain:
        search.back(value, hold)
        return
    for source in hold.buried(seeking=True).items() if hold.path else (hold, hold.buried(seeking=True)):
        search.back(value, source)
    for thing in search.resolver.things(value):
        if thing.kind in ("function", "method"):
            for source in hold.buried(seeking=True).items():
                search.back(Result(thing.of), source)


def _method(search: Search, call: Instruction, name: str, hold: Hold) -> None:
    if type(call.args[0].data) is not str:
        search.lose(call)
        return
    receiver, given = call.args[0].args[0], call.args[1:]
    search.found.is_introspected |= is_special(name)
    if name in library.TAKING:
        search.back(receiver, hold.within(key_of(given[0]) if given else SOME_KEY, seeking=True))
        for default in given[1:]:
            search.back(default, hold)
    elif name == "copy":
        _made(search, call, hold)
        if hold.sought:
            search.back(receiver, hold)
    elif name in _VIEWS and not hold.path:
        search.lose(call)  # It changes with what it is a view of.
    elif name in (*_VIEWS, "popitem", "__iter__", "__next__", "send", "union"):
        if hold.sought or not hold.path:
            search.back(receiver, hold.buried(seeking=True))
    else:
        _made(search, call, hold)
        search.found.is_given = True


def _known(search: Search, value: known.Known, hold: Hold) -> None:
    """Go on from a constant of a pipeline to the code that made it, or that names it."""
    memory = search.resolver.memory
    if isinstance(value, known.Expression):
        for instruction in memory.instructions(value):
            search.back(instruction, hold)
    elif isinstance(value, known.Either):
        for option in value.options:
            _known(search, option, hold)
    elif isinstance(value, known.Live):
        for kind, scope, name in memory.reader.names_of(value.value):
            if kind == "attr":
                search.back(Attribute(name, ANYTHING), hold)
            for variable in memory.variables(scope, name) if kind in ("var", "argument") else ():
                search.back(variable, hold)
    for thing in memory.things(value):
        if thing.kind == "instance" and (made := thing.of.made_by):
            back_to_instances(search, made, thing.of, hold)

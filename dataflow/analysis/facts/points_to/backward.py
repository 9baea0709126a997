"""Where a value comes from. Each rule is about the instruction that gives a value which holds the object."""

from __future__ import annotations

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import (
    ANYTHING,
    IMMUTABLE,
    NO_SOURCE,
    AbstractValue,
    is_open,
    is_standard,
    types_of,
)
from dataflow.analysis.facts.classes import is_constructor, is_special, members
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.points_to import channels
from dataflow.analysis.facts.points_to.parameters import back_from_parameter, back_to_instances, is_a_container
from dataflow.analysis.facts.points_to.result import SOME_KEY, AccessPath, Attribute, Form, Result, key_of
from dataflow.analysis.facts.points_to.search import Node, Search, fields, is_yield
from dataflow.analysis.facts.uses import star_imports
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_prim, returns
from dataflow.analysis.ir.channels import is_channel_primitive
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.lower.symbols import global_variable
from dataflow.syntax import known

_VIEWS = ("keys", "values", "items")


def go_back(search: Search, node: Node, access_path: AccessPath) -> None:
    if type(node) is Instruction:
        if not access_path.path:
            search.found.sources[node] = None
        _instruction(search, node, access_path)
    elif type(node) is Variable:
        _variable(search, node, access_path)
    elif type(node) is Attribute:
        _attribute(search, node, access_path)
    else:
        assert isinstance(node, Result)
        _result(search, node.code, access_path)


def _variable(search: Search, variable: Variable, access_path: AccessPath) -> None:
    stores = [store for store in search.uses.assignments(variable) if store.op is Op.STORE]
    for store in stores:
        search.back(store.args[0], access_path)
    for namespace in search.namespaces_of(variable) if variable.storage is Storage.GLOBAL else ():
        search.forward(namespace, access_path.within(variable.name, seeking=True))
    if variable.fallback is not None:
        search.back(variable.fallback, access_path)
    if variable.storage is Storage.GLOBAL:
        search.found.is_given |= not stores
        for value in star_imports(variable.owner):
            search.back(Attribute(variable.name, search.resolver.abstract_values(value)), access_path)
        _assigned(search, Attribute(variable.name, search.owners_of(variable)), access_path)


def _assigned(search: Search, attribute: Attribute, access_path: AccessPath) -> None:
    for store in search.resolver.attribute_accesses.stores(attribute.name, attribute.owners):
        assert store.receiver is not None
        if store.value and search.classes.may_meet(search.resolver.abstract_values(store.receiver), attribute.owners):
            search.back(store.value, access_path)


def _attribute(search: Search, attribute: Attribute, access_path: AccessPath) -> None:
    resolver, (name, owners) = search.resolver, attribute
    _assigned(search, attribute, access_path)
    channels.back_from_attribute(search, name, access_path)
    for kind, _, access in search.reflections_on(attribute, "store", "namespace"):
        if kind == "namespace":
            search.forward(access.instruction, access_path.within(name, seeking=True))
        elif access.value is not None:
            search.back(access.value, access_path)
    classes = [
        cls for owner in owners if owner.kind in ("instance", "class", "super") for cls in search.classes.of(owner)
    ]
    for owner in owners:
        if owner.kind == "module":
            search.back(global_variable(code_of(owner.of.scope), name), access_path)
        else:
            search.found.is_given = True
    if is_open(owners):
        search.check_budget(name)
        classes += [
            code for code in search.uses.codes("mentions", name) if code.kind == "class" and name in members(code)
        ]
        classes += [definer.of for definer in search.context.calls.definers(name)]
    for cls in dict.fromkeys(classes):
        order = search.classes.order(cls)
        for member in (members(one)[name] for one in order if name in members(one)):
            getters = [aval.of for aval in resolver.member(member) if aval.kind == "getter"]
            for getter in getters:
                search.back(Result(getter), access_path)
            if not getters:
                search.back(member, access_path)
        if name in fields(order) and "__init__" not in members(cls):
            _constructed(search, cls, name, access_path)
    if not all(owner.kind in ("module", "class") for owner in owners):
        _keywords(search, attribute, access_path, has_fields=any(name in fields([cls]) for cls in classes))


def _constructed(search: Search, cls: Code, name: str, access_path: AccessPath) -> None:
    made = search.context.instantiations(cls)
    search.absorb(made)
    for call in made.calls:
        for value, role in zip(call.args[1:], call.data, strict=True) if call.op is Op.CALL else ():
            if role in ("", name):
                search.back(value, access_path)
            elif role in ("*", "**"):
                search.back(value, access_path.within(name if role == "**" else SOME_KEY, seeking=True))


def _keywords(search: Search, attribute: Attribute, access_path: AccessPath, *, has_fields: bool) -> None:
    """A constructor that is not seen, such as that of `SimpleNamespace`, may keep a keyword as an attribute."""
    is_plain = all(o.kind == "instance" and not search.classes.unseen_bases(o.of) for o in attribute.owners)
    if is_plain and not has_fields:
        return
    search.check_budget(attribute.name)
    for call in search.uses.named(attribute.name):
        if call.op is Op.CALL and attribute.name in call.data and search.context.calls.targets(call).externals:
            search.back(call.args[1 + call.data.index(attribute.name)], access_path)


def _result(search: Search, code: Code, access_path: AccessPath) -> None:
    if search.until and code is search.until.header.code:
        search.found.entered[code] = None
    for value in returns(code):
        search.back(value, access_path)
    for step in filter(is_yield, code.instructions) if code.body.is_generator and access_path.sought else ():
        for item in access_path.items() if step.data == "yield" else [access_path]:
            search.back(step.args[0], item)


def _instruction(search: Search, value: Instruction, access_path: AccessPath) -> None:
    op, data, args = value.op, value.data, value.args
    if op is Op.LOAD and type(data) is Variable:
        search.back(data, access_path)
    elif op is Op.LOAD and data is ITEM:
        if any(aval.kind == "module" for aval in search.resolver.abstract_values(value)):
            _made(search, value, access_path)
        elif not is_prim(args[1], "slice"):
            search.back(args[0], access_path.within(key_of(args[1]), seeking=True))
        elif access_path.path:
            if access_path.sought:
                search.back(args[0], access_path)
        else:
            search.found.origins[value] = None
    elif op is Op.LOAD:
        _loaded(search, value, args[0], data, access_path)
    elif op is Op.PARAM:
        back_from_parameter(search, value, access_path)
    elif op is Op.CALL:
        if not channels.back_from_call(search, value, access_path):
            _call(search, value, access_path)
    elif is_channel_primitive(value):
        channels.go_back(search, value, access_path)
    elif op is Op.PRIM:
        _primitive(search, value, access_path)
    elif op is Op.SUSPEND and data != "yield":
        search.back(args[0], access_path)
    elif op is Op.CONST and isinstance(data, known.Known):
        _made(search, value, access_path)
        _known(search, data, access_path)
        for load in args:
            search.back(load, access_path)
    elif op in (Op.NEW, Op.CONST, Op.CLOSURE):
        _made(search, value, access_path)
        for index, element in enumerate(args) if op is Op.NEW and access_path.sought else ():
            for item in access_path.items(key_of(args[index - 1]) if data == "dict" and index % 2 else SOME_KEY):
                if data != "dict" or index % 2 or element.op is not Op.CONST:
                    search.back(element, item)
    elif op is Op.CHOOSE:
        search.found.is_given = True
    else:
        search.escape(value)


def _made(search: Search, value: Instruction, access_path: AccessPath) -> None:
    if not access_path.path:
        search.found.origins[value] = None


def _loaded(search: Search, load: Instruction, receiver: Instruction, name: str, access_path: AccessPath) -> None:
    owners = search.resolver.abstract_values(receiver)
    search.found.is_introspected |= is_special(name)
    if name == "__dict__":
        _namespace(search, load, receiver, access_path)
    elif any(owner.kind == "external" and "()" in owner.of and is_standard(owner.of) for owner in owners):
        _made(search, load, access_path)
        search.back(receiver, access_path.at_any_depth(seeking=True))
    elif is_open(owners):
        search.found.is_unpacked = True
        if _is_kept_by_python(name):
            search.back(receiver, access_path.at_any_depth(seeking=True))
    if access_path.sought and any(map(_is_a_standard_table, search.resolver.abstract_values(load))):
        search.escape(load)
    is_a_method = name in library.MUTATING or name in library.READING
    if not access_path.path and (
        is_a_method or any(t.kind in ("method", "external") for t in search.resolver.abstract_values(load))
    ):
        _made(search, load, access_path)
    search.back(Attribute(name, owners), access_path)


def _is_kept_by_python(name: str) -> bool:
    """Whether Python itself may fill an attribute, as it does an exception's `args` and a method's `__self__`."""
    return name in ("args", "exceptions", "keywords", "__self__", "__cause__", "__context__", "__wrapped__")


def _is_a_standard_table(aval: AbstractValue) -> bool:
    """Whether a value is a variable of the standard library that may hold the program's objects, as `sys.modules`."""
    is_variable = aval.kind == "external" and is_standard(aval.of) and "()" not in aval.of
    return is_variable and not aval.of.startswith(library.TEXT_TABLES) and not library.is_a_class(aval.of)


def _namespace(search: Search, value: Instruction, receiver: Instruction | None, access_path: AccessPath) -> None:
    """The object is in an object's `__dict__`, and so is an attribute."""
    name = access_path.path[0] if access_path.path else None
    if receiver is None or not isinstance(name, str):
        search.escape(value)
        return
    for item in access_path.items(name):
        (search.back if access_path.sought else search.forward)(
            Attribute(name, search.resolver.abstract_values(receiver)), item
        )


def _primitive(search: Search, value: Instruction, access_path: AccessPath) -> None:
    name, args = value.data, value.args
    if name in ("next", "anext"):
        search.back(args[0], access_path.within(SOME_KEY, seeking=True))
    elif name in ("iter", "aiter", "unpack", "tuple", "rest"):
        _made(search, value, access_path)
        if access_path.sought:
            search.back(args[0], access_path.rekeyed())
            for inner in access_path.items() if name == "unpack" and args[2].data is not None else ():
                if inner.sought:
                    search.back(args[0], inner)
    elif name in ARITHMETIC or name in IN_PLACE:
        _made(search, value, access_path)
        if name in IN_PLACE:
            search.back(args[0], access_path)
        for operand in args if access_path.sought else ():
            search.back(operand, access_path)
        if any(aval.kind == "instance" for operand in args for aval in search.resolver.abstract_values(operand)):
            search.escape(value)
    elif name in ("positional", "caught", "handled") or (name == "import" and access_path.path):
        search.escape(value)
    else:
        _made(search, value, access_path)


def _call(search: Search, call: Instruction, access_path: AccessPath) -> None:
    targets, given = search.context.targets(call), call.args[1:]
    for code, _ in targets.functions:
        if not (is_constructor(code) and targets.classes) or code.name == "__new__":
            if code.body.is_generator:
                _made(search, call, access_path)
            search.back(Result(code), access_path)
    for cls in targets.classes:
        _made(search, call, access_path)
        if access_path.is_it and search.goes_onward:
            search.instances(cls.of)
        elif access_path.path and is_a_container(search, cls.of):
            search.escape(call)
    if targets.is_indirect:
        search.escape(call)
    if targets.method:
        _method(search, call, targets.method, access_path)
    for name in targets.externals:
        effect = library.effect_of(name)
        _made(search, call, access_path)
        search.found.is_introspected |= name == "builtins.type"
        if name == "builtins.getattr" and len(given) > 1 and given[1].op is Op.CONST and type(given[1].data) is str:
            search.back(Attribute(given[1].data, search.resolver.abstract_values(given[0])), access_path)
            for default in given[2:]:
                search.back(default, access_path)
        elif name == "builtins.vars" and given:
            _namespace(search, call, given[0], access_path)
        elif (
            name in ("builtins.globals", "builtins.vars") and access_path.path and isinstance(access_path.path[0], str)
        ):
            for item in access_path.items():
                search.back(global_variable(call.code, access_path.path[0]), item)
        elif effect is Effect.SAME:
            for value in given if any(call.data) else given[-1:]:
                search.back(value, access_path)
        elif effect is Effect.UNSEEN:
            search.found.is_given = True
        elif library.builds_a_pipeline(name) or search.resolver.abstract_values(call) == (NO_SOURCE,):
            continue
        elif effect is Effect.UNKNOWN or effect is Effect.PIPELINE:
            is_empty_and_new = _is_a_class(name) and not (access_path.sought or given or "()." in name)
            if access_path.form is Form.ITSELF and not is_empty_and_new:
                search.escape(call)
        elif effect is Effect.PASSES or (effect is not Effect.READS and access_path.sought):
            for value in given:
                if not (types_of(search.resolver.abstract_values(value)) or {"list"}) <= IMMUTABLE - {"tuple"}:
                    _from_argument(
                        search, value, effect, access_path, is_plain=len(given) == 1 and name != "builtins.dict"
                    )
                elif effect is Effect.PASSES:
                    search.back(value, access_path)


def _is_a_class(name: str) -> bool:
    return name.rpartition(".")[2][:1].isupper() or name == "builtins.object"


def _from_argument(
    search: Search, value: Instruction, effect: Effect, access_path: AccessPath, *, is_plain: bool
) -> None:
    if effect is Effect.COPIES and is_plain:
        search.back(value, access_path)
        return
    for source in (
        access_path.at_any_depth(seeking=True).items()
        if access_path.path
        else (access_path, access_path.at_any_depth(seeking=True))
    ):
        search.back(value, source)
    for aval in search.resolver.abstract_values(value):
        if aval.kind in ("function", "method"):
            for source in access_path.at_any_depth(seeking=True).items():
                search.back(Result(aval.of), source)


def _method(search: Search, call: Instruction, name: str, access_path: AccessPath) -> None:
    if type(call.args[0].data) is not str:
        search.escape(call)
        return
    receiver, given = call.args[0].args[0], call.args[1:]
    search.found.is_introspected |= is_special(name)
    if name in library.TAKING:
        search.back(receiver, access_path.within(key_of(given[0]) if given else SOME_KEY, seeking=True))
        for default in given[1:]:
            search.back(default, access_path)
    elif name == "copy":
        _made(search, call, access_path)
        if access_path.sought:
            search.back(receiver, access_path)
    elif name in _VIEWS and not access_path.path:
        search.escape(call)  # It changes with what it is a view of.
    elif name in (*_VIEWS, "popitem", "__iter__", "__next__", "send", "union"):
        if access_path.sought or not access_path.path:
            search.back(receiver, access_path.at_any_depth(seeking=True))
    else:
        _made(search, call, access_path)
        search.found.is_given = True


def _known(search: Search, value: known.Known, access_path: AccessPath) -> None:
    """Go on from a constant of a pipeline to the code that made it, or that names it."""
    memory = search.resolver.memory
    if isinstance(value, known.Expression):
        for instruction in memory.instructions(value):
            search.back(instruction, access_path)
    elif isinstance(value, known.Either):
        for option in value.options:
            _known(search, option, access_path)
    elif isinstance(value, known.Live):
        for kind, scope, name in memory.reader.names_of(value.value):
            if kind == "attr":
                search.back(Attribute(name, ANYTHING), access_path)
            for variable in memory.variables(scope, name) if kind in ("var", "argument") else ():
                search.back(variable, access_path)
    for aval in memory.abstract_values(value):
        if aval.kind == "instance" and (made := aval.of.made_by):
            back_to_instances(search, made, aval.of, access_path)

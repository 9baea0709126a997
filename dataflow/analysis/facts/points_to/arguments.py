"""Where a value goes when it is handed to a function, a class, a method of a container or a library."""

from __future__ import annotations

from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, is_standard, may_be_seen
from dataflow.analysis.facts.calls import Targets, bindings
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.facts.points_to.result import (
    SOME_KEY,
    WRAPPED,
    AccessPath,
    Attribute,
    Form,
)
from dataflow.analysis.facts.points_to.search import Search, fields
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute

_PUTTING = frozenset("append appendleft add insert setdefault __setitem__".split())
BULK_INSERTS = frozenset("extend extendleft update __iadd__ __ior__ __init__".split())
_DESCRIPTORS = ("builtins.property", "functools.cached_property")
_REFLECTIVE = frozenset(
    [f"builtins.{name}" for name in ("getattr", "setattr", "delattr", "vars", "type", "super", "object.__setattr__")]
)
_CODE = ("function", "method")
_HARMLESS = (Effect.READS, Effect.COPIES, Effect.UNSEEN)


def follow_argument(search: Search, call: Instruction, index: int, access_path: AccessPath) -> None:
    value, role = call.args[index], call.data[index - 1]
    targets = search.context.targets(call)
    for code, bound in targets.functions:
        _pass_to(search, call, code, bound, value, access_path)
    held = list(access_path.items()) if role in ("*", "**") else [access_path]
    for cls in targets.classes:
        _into_fields(search, call, cls, role, access_path)
    for item in held:
        if targets.method:
            _into_method(search, call, targets.method, role, item)
        for name in targets.externals:
            _into_library(search, call, name, index, item)
        if targets.is_indirect:
            search.escape(call)


def _pass_to(
    search: Search, call: Instruction, code: Code, bound: int, value: Instruction, access_path: AccessPath
) -> None:
    for argument, parameter, is_spread, key in bindings(call, code, bound):
        if argument is not value:
            continue
        if parameter.data.kind in ("*", "**"):
            is_keyword = parameter.data.kind == "**"
            search.forward(parameter, access_path if is_spread else access_path.within(key if is_keyword else SOME_KEY))
        else:
            for item in access_path.items(key if key != "*" else SOME_KEY) if is_spread else [access_path]:
                search.forward(parameter, item)


def _into_fields(search: Search, call: Instruction, cls: AbstractValue, role: str, access_path: AccessPath) -> None:
    """A class whose constructor is not seen keeps each argument under its name."""
    classes = search.classes
    if any(str(base.of).endswith(("Error", "Exception")) for base in classes.unseen_bases(cls.of)):
        search.forward(call, access_path.at_any_depth())  # It has them as `args`, whatever its constructor does.
    if all("__init__" in one.variables for one in classes.of(cls)):
        return
    ancestors = [one for sub in classes.of(cls) for one in classes.order(sub)]
    names, owners = [role] if role.isidentifier() else fields(ancestors), (cls._replace(kind="instance"),)
    for name in names:
        for item in access_path.items(name) if role == "**" else access_path.items() if role == "*" else [access_path]:
            search.forward(Attribute(name, owners), item)
    bases = classes.unseen_bases(cls.of)
    if any(base.kind != "external" or is_standard(base.of) for base in bases):
        search.forward(call, access_path.at_any_depth())  # It is a tuple, a dict or an exception too.
    elif bases:
        search.found.handed[call] = None


def _into_method(search: Search, call: Instruction, name: str, role: str, access_path: AccessPath) -> None:
    receiver = call.args[0].args[0] if call.args[0].args else None
    if receiver is None or type(call.args[0].data) is not str:
        search.escape(call)
        return
    owners = search.resolver.abstract_values(receiver)
    if name in library.TAKING:
        search.forward(call, access_path)
    if name in _PUTTING or (name in BULK_INSERTS and role.isidentifier()):
        search.put(receiver, access_path.within(role if role.isidentifier() else SOME_KEY))
    elif name in BULK_INSERTS:
        search.put(receiver, access_path)
        for pair in access_path.items() if name == "update" else ():
            search.put(receiver, pair.rekeyed())
    elif name == "sort":
        search.found.runs[call] = None
    elif name in library.READING | library.MUTATING:
        if access_path.path and name in ("union", "__add__", "__or__"):
            search.forward(call, access_path)
    elif any(owner.kind == "deferred" for owner in owners) or not any(map(may_be_seen, owners)):
        search.escape(call)
    else:
        # The receiver may be the standard library's, such as a queue or an executor, under another name.
        for owner in search.context.targets(call).externals or ["<unseen>"]:
            if library.effect_of(owner) is Effect.UNSEEN:
                _hand_over(search, call, role, access_path)


def _hand_over(search: Search, call: Instruction, role: str, access_path: AccessPath) -> None:
    search.found.handed[call] = None
    if role.isidentifier() and call.args[0].data != "update" and _is_a_constructor(search, call):
        search.forward(Attribute(role, search.resolver.abstract_values(call)), access_path)
    follow_callbacks(search, call, access_path, certain=True)


def _is_a_constructor(search: Search, call: Instruction) -> bool:
    names = search.context.targets(call).externals
    return any(name.rpartition(".")[2][:1].isupper() or name.endswith(".__init__") for name in names)


def _into_library(search: Search, call: Instruction, name: str, index: int, access_path: AccessPath) -> None:
    effect, role, args = library.effect_on(name, index), call.data[index - 1], call.args
    if name.startswith(_DESCRIPTORS):
        search.forward(call, access_path._replace(form=Form.PROPERTY))
    elif name in ("builtins.staticmethod", "builtins.classmethod"):
        search.forward(call, access_path)
    elif name == "builtins.getattr" and index == 1:
        _by_getattr(search, call, access_path)
    elif name == "functools.wraps" or (name in _REFLECTIVE and index == 1):
        pass  # Reflection is followed from the attribute.
    elif name in ("builtins.setattr", "builtins.object.__setattr__") and index == 3:
        is_named = args[2].op is Op.CONST and type(args[2].data) is str
        if is_named:
            search.forward(Attribute(args[2].data, search.resolver.abstract_values(args[1])), access_path)
        else:
            search.escape(call)
    elif effect is Effect.SAME or name == "builtins.getattr":
        if index == len(args) - 1 or any(call.data):
            search.forward(call, access_path)
    elif effect is Effect.READS and _is_callable(search, access_path) and library.may_keep_a_callable(name):
        search.escape(call)
    elif effect is Effect.UNSEEN:
        _hand_over(search, call, role, access_path)
    elif effect is Effect.UNKNOWN:
        search.escape(call)
    elif effect is Effect.PIPELINE:
        _into_pipeline(search, call, access_path)
    elif effect is Effect.MUTATES:
        if index == 1 and access_path.is_it:
            search.found.runs[call] = None
        elif index > 1:
            search.put(args[1], access_path.within(SOME_KEY))
        elif access_path.sought:
            for value in args[2:]:
                for item in access_path.items():
                    search.back(value, item)
    else:
        _through(search, call, effect, index, access_path)


def _is_callable(search: Search, access_path: AccessPath) -> bool:
    return not search.defers and (search.is_code or access_path.form is not Form.ITSELF)


def _by_getattr(search: Search, call: Instruction, access_path: AccessPath) -> None:
    """Follow a container into a method of it. What is stored in an attribute is followed from there."""
    receiver, name = call.args[1], call.args[2] if call.args[2:] else None
    if search.is_code or all(
        t.kind in ("instance", "class", "module") for t in search.resolver.abstract_values(receiver)
    ):
        return
    if access_path.path and any(
        search.resolver.may_name(name, method) for method in library.TAKING | {"values", "items"}
    ):
        search.forward(call, access_path.at_any_depth())
    elif not access_path.path and any(search.resolver.may_name(name, method) for method in library.MUTATING):
        search.forward(call, WRAPPED)


def _through(search: Search, call: Instruction, effect: Effect, index: int, access_path: AccessPath) -> None:
    """Follow a value through a function that changes nothing."""
    role = call.data[index - 1]
    is_code = access_path.form is not Form.ITSELF or search.is_code
    if is_code and not access_path.path:
        if index == 1 and call.data == ("", "") and search.context.targets(call).externals == ["builtins.iter"]:
            search.forward(call, WRAPPED)  # With a sentinel, it calls nothing yet and never gives the callable.
            return
        if not _only_inspects(search, call):
            search.found.runs[call] = None
        if effect in (Effect.ITERATES, Effect.PASSES):
            search.forward(call, WRAPPED)
    if effect is Effect.COPIES and index == 1 and not role.isidentifier():
        if access_path.path:
            is_dict = "builtins.dict" in search.context.targets(call).externals
            search.forward(call, access_path)
            for pair in access_path.items() if is_dict else ():
                if pair.path:
                    search.forward(call, pair.rekeyed())
            if not is_dict and role == "*":
                search.forward(call, access_path.rekeyed())
    elif effect is Effect.COPIES:
        search.forward(call, access_path.within(role if role.isidentifier() else SOME_KEY))
        if access_path.path and (role == "**" or "builtins.dict" not in search.context.targets(call).externals):
            search.forward(call, access_path)  # It may be the items, given by keyword.
    elif effect is Effect.PASSES or (effect is Effect.ITERATES and access_path.path):
        search.forward(call, access_path.at_any_depth())
        if effect is Effect.PASSES:
            for item in (access_path, *access_path.at_any_depth().items()):
                if item.path or not _gives_an_item(search, call, index, access_path):
                    search.forward(call, item)
    if access_path.path or effect is Effect.PASSES:
        follow_callbacks(search, call, access_path, certain=effect is Effect.READS)


def _only_inspects(search: Search, call: Instruction) -> bool:
    return all(map(library.only_inspects, search.context.targets(call).externals))


def _gives_an_item(search: Search, call: Instruction, index: int, access_path: AccessPath) -> bool:
    """Whether a call such as `max(items)` is given the object itself, and so cannot return it."""
    names = ("builtins.iter", "builtins.next", "builtins.min", "builtins.max", "random.choice")
    is_alone = index == 1 and (len(call.args) == 2 or call.data[1] != "")
    return access_path.is_it and is_alone and all(name in names for name in search.context.targets(call).externals)


def follow_callbacks(search: Search, call: Instruction, access_path: AccessPath, *, certain: bool = False) -> None:
    """A library may give the object to a callable that it is handed with it. With `certain`, to plain ones only."""
    names = search.context.targets(call).externals
    takes_one = any(name in ("builtins.map", "builtins.filter", "functools.partial") for name in names)
    for place, (value, role) in enumerate(zip(call.args[1:], call.data, strict=True)):
        is_callback = not certain and (role == "key" or (takes_one and place == 0))
        callees = Targets()
        avals = search.resolver.abstract_values(value)
        search.context.calls.add(callees, avals if is_callback else [t for t in avals if t.kind in _CODE])
        for code, _ in callees.functions:
            for parameter in code.body.parameters:
                for item in access_path.at_any_depth().items():
                    search.forward(parameter, item)
        is_harmless = all(library.effect_of(name) in _HARMLESS for name in callees.externals)
        is_the_object = value in search.found.aliases or value in search.found.wrappers
        if (callees.is_indirect or callees.classes or not is_harmless) and not is_the_object:
            search.escape(call)


def _into_pipeline(search: Search, call: Instruction, access_path: AccessPath) -> None:
    """What is handed to dataflow is a part of a pipeline, or its input."""
    graph = search.context.graph
    is_run = any(map(library.runs_a_pipeline, search.context.targets(call).externals))
    if search.is_code or access_path.form is not Form.ITSELF:
        if is_run:  # A flow is run as it is, with no pipeline round it.
            search.found.runs[call] = None
        search.forward(call, WRAPPED)
        # A method such as `topology.add` puts it into its receiver.
        is_added = is_attribute(call.args[0]) and any("()" in name for name in search.context.targets(call).externals)
        if is_added and search.resolver.abstract_values(call.args[0].args[0]) != ANYTHING:
            search.back(call.args[0].args[0], WRAPPED)
        return
    if not is_run:
        return  # An operator or a setting. What an operator's code does with it is followed from there.
    search.found.runs[call] = None
    search.forward(call, access_path)
    if graph is None:
        search.escape(call)
    else:
        search.forward(graph.body.parameters[0], access_path)

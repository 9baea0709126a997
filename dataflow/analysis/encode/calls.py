"""Open calls: find the functions, bind their parameters, and merge what they return."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from dataflow.analysis import limits
from dataflow.analysis.encode.arguments import Arguments, arguments
from dataflow.analysis.encode.attributes import classes_of, implementations
from dataflow.analysis.encode.encoding import Callee, Encoding, among
from dataflow.analysis.encode.frames import Frame, Site, site_of
from dataflow.analysis.encode.path_conditions import endings, merge
from dataflow.analysis.encode.records import initial_attribute
from dataflow.analysis.encode.values import (
    Bound,
    Choice,
    Const,
    Function,
    Items,
    Stream,
    Symbol,
    Thunk,
    Value,
    arms,
    project,
)
from dataflow.analysis.encode.variables import abstract_class
from dataflow.analysis.facts.abstract_values import AbstractValue, builtin
from dataflow.analysis.facts.classes import decorators, members
from dataflow.analysis.facts.library import PASSIVE_BASES
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, users
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import TRUE, Term, boolean


def awaited_call(step: Instruction) -> Instruction | None:
    """Return the call whose result an instruction awaits there and then."""
    if step.op is Op.SUSPEND and step.data == "await" and step.args[0].op is Op.CALL:
        return step.args[0]
    return None


def callees(e: Encoding, site: Site, *, deferred: bool = False) -> Sequence[Callee] | None:
    """With `deferred`, a call of a generator or a coroutine is opened as if it ran at once."""
    is_spent = e.opened >= limits.INLINED_CALLS and not _is_a_node(e, site)
    if not (e.deep or deferred) or site.frame.depth >= limits.INLINE_DEPTH or is_spent:
        e.has_skipped = True
        return None
    frame, step = site.frame, site.instruction
    call = awaited_call(step) or step
    if call.op is Op.CALL:
        targets = e.program.calls.targets(call)
        if not (targets.functions or targets.classes or targets.is_indirect):
            return _special(e, site, 1, "__len__") if targets.externals == ["builtins.len"] and call is step else None
        callee, given = e.value(frame, call.args[0]), arguments(e, frame, call)
    elif is_prim(step, "truth"):
        return _special(e, site, 0, "__bool__") or _special(e, site, 0, "__len__")
    elif is_prim(step, "next") and step.args[0].args:
        stream = e.value(frame, step.args[0].args[0])
        if type(stream) is not Stream or stream.callee is None:
            return None
        callee, given = stream.callee, Arguments()
    elif step.op in (Op.LOAD, Op.STORE) and type(step.data) is str:
        return _accessors(e, site)
    else:
        return None
    found = _open(e, site, callee, given)
    waits = call is not step
    is_run = found is not None and all(
        (one.frame.code.is_async and not one.frame.code.body.is_generator) if waits else not one.frame.code.is_deferred
        for one in found
    )
    return found if (is_run and (found or not waits)) or deferred else None


def _is_a_node(e: Encoding, site: Site) -> bool:
    """Whether a call is LangGraph's own, of a node, a router or a schema. However many there are, all are opened."""
    return e.is_of_a_state_graph and site.frame is e.root


def _open(e: Encoding, site: Site, callee: Value, given: Arguments) -> list[Callee] | None:
    options = [arm for arm in arms(callee, decided=True) if not (type(arm) is Const and arm.value is None)]
    if len(options) > limits.INLINE_TARGETS or not options:
        return None
    found: list[Callee] = []
    for arm in options:
        opened = _open_one(e, site, arm, given)
        if opened is None or (not opened and len(options) > 1):
            return None
        for one in opened:
            found.append(one._replace(when=_both(callee, arm, one.when)))
    return found


def _both(callee: Value, arm: Value, inner: Callable[[], Term]) -> Callable[[], Term]:
    if type(callee) is not Choice:
        return inner
    return lambda: project(callee, lambda one: inner() if one is arm else boolean(False))


def _open_one(e: Encoding, site: Site, callee: Value, given: Arguments) -> list[Callee] | None:
    if type(callee) is Bound:
        merged = Arguments([*callee.args, *given.positional], {**callee.keywords, **given.keywords}, given.is_open)
        return _open(e, site, callee.function, merged)
    if type(callee) is Function:
        frame = _frame(e, site, callee, given)
        return None if frame is None else [Callee(frame, lambda: TRUE)]
    if (cls := abstract_class(callee)) is not None:
        made = instance(e, site, cls, given)
        name = "__init__" if e.program.classes.defines(cls, "__init__") else "__post_init__"
        if made is None or e.program.classes.defines(cls, "model_post_init", "__attrs_post_init__"):
            return None
        if not e.program.classes.defines(cls, name):
            return None if _has_another_constructor(e, cls) else []
        before = takewhile(lambda one: "__init__" not in members(one), e.program.classes.order(cls.of))
        if name == "__init__" and any(map(decorators, before)):
            return None  # A decorator may have given it a constructor of its own.
        found = _open_one(e, site, e.attribute(made, name, site), given if name == "__init__" else Arguments())
        return found and [one._replace(result=made) for one in found]
    if isinstance(callee, Symbol) and all(aval.kind == "instance" for aval in classes_of(e, callee)):
        method = e.attribute(callee, "__call__", site)
        return _open(e, site, method, given) if not any(isinstance(arm, Symbol) for arm in arms(method)) else None
    if isinstance(callee, Symbol) and len(callee.avals) == 1 and callee.avals[0].kind == "function":
        return _open_one(e, site, Function(callee.avals[0].of), given)
    return None


def _special(e: Encoding, site: Site, index: int, name: str) -> list[Callee] | None:
    owner = e.operand(site, index)
    avals = classes_of(e, owner) if isinstance(owner, Symbol) else ()
    if not avals or not all(aval.kind == "instance" and e.program.classes.defines(aval, name) for aval in avals):
        return None
    return _open(e, site, e.attribute(owner, name, site), Arguments())


def _accessors(e: Encoding, site: Site) -> list[Callee] | None:
    step, owner = site.instruction, e.operand(site, 0)
    avals = classes_of(e, owner) if isinstance(owner, Symbol) else ()
    if not avals or not all(aval.kind == "instance" for aval in avals):
        return None
    kind, found = "getter" if step.op is Op.LOAD else "setter", []
    given = Arguments([lambda: owner, *(e.thunk(site.frame, arg) for arg in step.args[1:])])
    if not all(
        e.resolver.definitions(AbstractValue("instance", cls, True), step.data)
        for one in avals
        for cls in e.program.classes.of(one)
    ) and e.resolver.stored(avals, step.data):
        return None
    for member in implementations(e, avals, step.data):
        accessors = e.resolver.member(member)
        codes = [
            one.of for one in accessors if one.kind == kind and (kind == "getter" or len(one.of.body.parameters) == 2)
        ]
        frame = _frame(e, site, Function(codes[0]), given) if len(codes) == 1 else None
        if frame is None or not all(one.kind in ("getter", "setter") for one in accessors):
            return None
        found.append(Callee(frame, lambda member=member: e.once(("accessor", site, member), lambda: e.flag(site))))  # type: ignore[misc]
    return found if 0 < len(found) <= limits.INLINE_TARGETS else None


def _frame(e: Encoding, site: Site, function: Function, given: Arguments) -> Frame | None:
    code = function.code
    is_open = any(point.frame.code is code for point in site.chain())
    if code.kind == "graph" or (is_open and not (e.is_recursive and code is e.root.code and e.is_seeking_calls)):
        return None
    e.opened += not _is_a_node(e, site)
    frame = Frame(code, site, function.closure, function.known)
    parameters = code.body.parameters
    positional = [one for one in parameters if one.data.kind in ("only", "either")]
    frame.arguments.update(zip(positional, given.positional, strict=False))
    keywords = dict(given.keywords)
    for parameter in parameters:
        name, kind, default, _ = parameter.data
        if kind in ("either", "keyword") and name in keywords:
            frame.arguments[parameter] = keywords.pop(name)
        elif kind == "*" and not given.is_open:
            frame.arguments[parameter] = _constant(Items(given.positional[len(positional) :]))
        elif kind == "**" and not given.is_open:
            frame.arguments[parameter] = _constant(_keywords(e, frame, parameter, keywords))
        elif parameter not in frame.arguments and default is not None and not given.is_open:
            frame.arguments[parameter] = _default(e, function, parameter)
    kinds = {one.data.kind for one in parameters}
    has_more = (len(given.positional) > len(positional) and "*" not in kinds) or (keywords and "**" not in kinds)
    is_twice = any(
        one.data.name in given.keywords and one.data.kind == "either" for one in positional[: len(given.positional)]
    )
    frame.may_reject = bool(given.is_open or has_more or is_twice or len(frame.arguments) < len(parameters))
    return frame


def _constant(value: Value) -> Thunk:
    return lambda: value


def _keywords(e: Encoding, frame: Frame, parameter: Instruction, keywords: dict[str, Thunk]) -> Value:
    found = e.symbol(Role.WIDENED, site_of(frame, parameter), parameter, (builtin("dict"),))
    found.initial = lambda field: keywords[str(field.key)]() if field.kind == "item" and field.key in keywords else None
    loads = [one for one in accesses(frame.code)[users(parameter)[0].data] if one.op is Op.LOAD]
    is_spread = (
        user.op is Op.CALL and user.data[user.args.index(load) - 1] == "**" for load in loads for user in users(load)
    )
    if all(is_spread) and users(parameter)[0].data.storage.name == "LOCAL":
        e.once(("keywords", found), lambda: keywords)
    return found


def _default(e: Encoding, function: Function, parameter: Instruction) -> Thunk:
    code, index = function.code, parameter.data.default
    live = getattr(function.known, "live", None)
    if live is not None:
        held = (
            live.__kwdefaults__[parameter.data.name] if parameter.data.kind == "keyword" else live.__defaults__[index]
        )
        return lambda: e.described(e.resolver.memory.reader.describe(held), parameter)
    assert code.made_by is not None and code.parent is not None
    frame = function.closure or e.static_frame(code.parent)
    if function.known is not None and function.known.captured:
        frame = Frame(code.parent, None, None, function.known, static=True)
    return e.thunk(frame, code.made_by.args[index])


def returned(e: Encoding, found: Sequence[Callee]) -> Value | None:
    def leaf(callee: Callee) -> Value | None:
        frame = callee.frame
        edges = endings(frame, Op.RETURN)
        return callee.result or merge(
            e, frame, edges, frame.code.blocks[0], lambda edge: e.value(frame, edge.source.end.args[0])
        )

    return among(found, leaf)


def instance(e: Encoding, site: Site, cls: AbstractValue, given: Arguments) -> Symbol | None:
    """Return the object that a call of a class makes, if that is a new one of that very class."""
    classes = e.program.classes
    bases = [str(base.of) for base in classes.unseen_bases(cls.of)]
    if (
        not cls.detail
        or classes.defines(cls, "__new__")
        or e.resolver.has_metaclass(cls.of)
        or any(b.startswith("enum.") for b in bases)
    ):
        return None

    def make() -> Symbol:
        found = e.symbol(Role.WIDENED, site, site.instruction, (AbstractValue("instance", cls.of, True),))
        found.is_fresh = not site.frame.static
        is_as_written = all(base.startswith(PASSIVE_BASES) for base in bases) and not _has_another_constructor(e, cls)
        if _is_a_node(e, site):  # A snapshot. What its class may change has been left unknown.
            found.label = "state"
            found.initial = lambda field: given.keywords[str(field.key)]() if field.key in given.keywords else None
        elif found.is_fresh and is_as_written:
            found.initial = lambda field: (
                initial_attribute(e, site, cls, given, str(field.key)) if field.kind == "attribute" else None
            )
        return found

    return e.once(("instance", site, cls), make)


def _has_another_constructor(e: Encoding, cls: AbstractValue) -> bool:
    stores = e.program.uses.stores("__init__")
    return any(
        e.program.classes.may_meet(e.resolver.abstract_values(one.receiver), (cls,)) for one in stores if one.receiver
    )


def method_name(call: Instruction) -> str:
    return str(call.args[0].data) if is_attribute(call.args[0]) else ""

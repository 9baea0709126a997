"""Variables, and the values of things in memory."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from dataflow.analysis.encode.encoding import Encoding, Location
from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.encode.memory import Memory
from dataflow.analysis.encode.numbers import special_constant
from dataflow.analysis.encode.values import ABSENT, Bound, Const, Function, Shape, Symbol, Value, choice
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue, AbstractValues
from dataflow.analysis.facts.writers import LENGTH, Field, Place
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import base_of
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import Sort
from dataflow.analysis.lower.python import code_of
from dataflow.syntax import known


def load_variable(e: Encoding, memory: Memory, variable: Variable, site: Site) -> Value:
    frame, step = site.frame, site.instruction
    field = Field("variable", variable)
    if variable.storage is Storage.LOCAL or variable.storage is Storage.MEMBER:
        reader = memory.reader(Location(frame, field), step)
        if variable.fallback is not None and not e.program.uses.assignments(variable):
            return e.variable(variable.fallback, site)
        value = reader.load(site)
        if type(value) is Symbol and not value.label and variable.name.isidentifier():
            value.label = variable.name
        return value
    holder, now = holder_of(e, frame, variable), _in_memory(e, frame, variable)
    is_around = any(code is variable.owner for code in _enclosing(e.root.code))
    if variable.storage is Storage.CELL and holder is None and now is None and not is_around and not frame.static:
        return e.widened(site)  # It is of some call of a function, and which is not known.
    stores = _settled_stores(e, variable, holder, is_described=now is not None)
    if stores is None and _may_be_other_code(e, variable):
        return e.symbol(Role.WIDENED, site, step, ANYTHING)
    if stores is None:
        if now is not None and Location(holder, field) not in e.in_memory:
            e.in_memory[Location(holder, field)] = e.described(now, step)
        return memory.reader(Location(holder, field), step).load(site)
    if now is not None:
        value = e.described(now, step)
    elif stores:
        value = e.value(holder or e.static_frame(variable.owner), stores[0].args[0])
    else:
        value = e.once(("unbound", variable), lambda: of_abstract_values(e, e.resolver.variable(variable), step))
    if isinstance(value, Symbol) and not value.label:
        value.label = variable.name
    is_near = frame is e.root or (frame.caller and frame.caller.frame is e.root and e.root.code.kind == "graph")
    if holder is e.root or (variable.owner is e.root.code.top and variable.storage is Storage.GLOBAL):
        e.named.setdefault(value, variable.name)
    elif is_near and (name := as_written(variable, step)):
        e.named.setdefault(value, name)
    return value


def as_written(variable: Variable, load: Instruction) -> str:
    """Return how a load names a variable, which may be as `module.name`, or nothing if that holds only there."""
    root = base_of(load)
    if root is load:
        return variable.name if type(load.data) is Variable else ""
    return load.text if type(root.data) is Variable and root.data.storage is Storage.GLOBAL else ""


def _settled_stores(
    e: Encoding, variable: Variable, holder: Frame | None, *, is_described: bool
) -> list[Instruction] | None:
    """Return a variable's one store, or none, if nothing changes it afterwards."""
    if variable.owner is e.root.code and variable.storage is Storage.GLOBAL and e.program.uses.assignments(variable):
        return None

    def work() -> list[Instruction] | None:
        writes = e.interferences.writers.of(Place(Field("variable", variable)))
        stores = [write.instruction for write in writes.found]
        is_own = all(store.code is variable.owner and store.data is variable for store in stores)
        is_once = len(stores) < 2 and all(store.op is Op.STORE and store.block.loop is None for store in stores)
        is_once &= not (stores and e.resolver.may_be_builtin(variable))
        for reflection in (
            list(writes.reflective_uses)[:1] if any(s.args and s.args[0].op is Op.CONST for s in stores) else ()
        ):
            e.doubt(reflection)
        return stores if is_own and (is_once or is_described) and not writes.unbounded else None

    return e.once(("settled", variable, is_described), work)


def _may_be_other_code(e: Encoding, variable: Variable) -> bool:
    """Whether reflection may put something else in the place of a function or a class."""

    def work() -> bool:
        is_code = any(aval.kind in ("function", "class") for aval in e.resolver.variable(variable))
        return is_code and not e.interferences.writers.of(Place(Field("variable", variable))).are_all_by(variable)

    return e.once(("replaced", variable), work)


def _enclosing(code: Code | None) -> Iterator[Code]:
    while code is not None:
        yield code
        code = code.parent


def of_abstract_values(e: Encoding, avals: AbstractValues, source: Instruction) -> Value:
    if len(avals) == 1 and avals[0].kind == "external" and (special := special_constant(avals[0].of)):
        return special
    is_one = len(avals) == 1 and (avals[0].kind in ("class", "module", "external") and "()" not in str(avals[0].of))
    return e.static(avals[0], source) if is_one else e.symbol(Role.GIVEN, None, source, avals)


def holder_of(e: Encoding, frame: Frame, variable: Variable) -> Frame | None:
    if variable.storage is Storage.GLOBAL:
        return None
    owner = frame.owner(variable.owner)
    function = _described_function(frame)
    if owner is None and function is not None and function.live is not None:
        found = e.resolver.memory.reader.variable(function.live, variable.name)
        return found and e.once(("cell", id(found[0])), lambda: Frame(variable.owner, static=True))
    return owner


def _described_function(frame: Frame | None) -> known.Function | None:
    while frame is not None and frame.known is None:
        frame = frame.closure
    function: known.Function | None = frame.known if frame else None
    return function


def _in_memory(e: Encoding, frame: Frame, variable: Variable) -> known.Known | None:
    """Return what a free variable of a pipeline's function holds, or a global of a module that is in memory."""
    function = _described_function(frame)
    if function is None and not frame.static:
        return e.resolver.memory.global_now(variable)
    owner = frame.owner(variable.owner)
    if function is None or (owner is not None and not owner.static):
        return None
    if function.live is not None:
        found = e.resolver.memory.reader.variable(function.live, variable.name)
        return found[1] if found and variable.owner.top is frame.code.top else None
    captured = function.captured.items()
    return next(
        (held for (scope, name), held in captured if name == variable.name and scope.node is variable.owner.node), None
    )


def described(e: Encoding, value: known.Known, source: Instruction) -> Value:
    key = value if isinstance(value, known.Live | known.External | known.Class | known.Namespace) else id(value)
    found = e.once(("described", key), lambda: (value, _described(e, value, source)))[1]
    if isinstance(value, known.Live) and issubclass(type(value.value), type):
        e.live_classes[found] = value.value
    return found


def _described(e: Encoding, value: known.Known, source: Instruction) -> Value:
    def later(part: known.Known) -> Any:
        return lambda: e.described(part, source)

    match value:
        case known.Constant(plain):
            return Const(plain)
        case known.Function(scope, wrappers=()):
            return Function(code_of(scope), None, value)
        case known.Method(func, owner):
            return Bound(e.described(func, source), [later(owner)])
        case known.Partial(func, args, keywords):
            return Bound(e.described(func, source), list(map(later, args)), {k: later(v) for k, v in keywords.items()})
        case known.Either(options):
            found = e.described(options[-1], source)
            for option in options[:-1]:
                found = choice(e.flag(None), e.described(option, source), found)
            return found
        case known.Expression():
            return _expression(e, value, source)
        case known.External() | known.Class() | known.Namespace():
            return of_abstract_values(e, e.resolver.memory.abstract_values(value), source)
    origin = source if source.data is value else Instruction(Op.CONST, (source,), value, source.node, source.block, -1)
    avals = e.resolver.memory.abstract_values(value)
    if len(avals) == 1 and avals[0].kind in ("class", "module"):
        return e.static(avals[0], source)
    symbol = e.symbol(Role.GIVEN, None, origin, avals)
    if isinstance(value, known.Instance) and e.is_of_a_state_graph:
        symbol.label = e.named[symbol] = "self"
    if isinstance(value, known.Live):
        symbol.is_live = symbol.is_checked = True
        is_irregular = hasattr(type(value.value), "__sub__") or (
            hasattr(type(value.value), "__add__") and not symbol.shape.types
        )
        symbol.shape = Shape(symbol.shape.types, Sort.REAL, is_irregular=is_irregular and not symbol.shape.types)
        symbol.initial = lambda field: _live_field(e, value.value, field, origin)
    return symbol


def _expression(e: Encoding, value: known.Expression, source: Instruction) -> Value:
    code = code_of(value.scope)
    function = known.Function(value.scope, value.captured)
    # Two expressions of one function may be of two calls of it.
    frame = Frame(code, None, None, function, static=True) if code.kind == "function" else e.static_frame(code)
    step = next(e.resolver.memory.instructions(value), None)
    if step is None and isinstance(value.node, ast.Name) and value.scope.parent is None:
        stores = e.program.uses.assignments(e.resolver.global_variable(value.scope.module, value.node.id))
        step = stores[0].args[0] if len(stores) == 1 and stores[0].op is Op.STORE else None
    found = e.value(frame, step) if step else e.symbol(Role.GIVEN, None, source, ANYTHING)
    if isinstance(found, Symbol):
        found.label = str(value)
    e.named.setdefault(found, str(value))
    return found


def _live_field(e: Encoding, held: object, field: Field, source: Instruction) -> Value | None:
    reader = e.resolver.memory.reader
    kind, key = field
    found: known.Known | None = None
    if field == LENGTH and type(held) in (list, dict, set, tuple, frozenset):
        return Const(len(held))  # type: ignore[arg-type]
    if kind == "attribute":
        found = reader.attribute(held, str(key))
    elif type(held) is dict and isinstance(key, str | int):
        if key not in held:
            return ABSENT
        found = reader.describe(held[key])
    elif (
        type(held) in (list, tuple)
        and isinstance(held, list | tuple)
        and type(key) is int
        and -len(held) <= key < len(held)
    ):
        found = reader.describe(held[key])
    if found is None:
        return None
    place = key if kind == "attribute" else None
    operands = (source,) if kind == "attribute" else (source, Instruction(Op.CONST, (), key, None, source.block, -1))
    return e.described(found, Instruction(Op.LOAD, operands, place, source.node, source.block, -1))


def abstract_class(value: Value) -> AbstractValue | None:
    """Return the class that a value surely is."""
    avals = value.avals if type(value) is Symbol else ()
    return avals[0] if len(avals) == 1 and avals[0].kind == "class" else None

"""What a run starts with: the values of any visible call, or else anything of the declared type."""

from __future__ import annotations

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import ABSENT, Const, Number, Shape, Symbol, Value, amount, choice, tag
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValues, builtin
from dataflow.analysis.facts.writers import LENGTH, Field
from dataflow.analysis.ir.channels import StateGraphCode
from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import Sort, add, eq, number
from dataflow.analysis.lower.python import code_of
from dataflow.graph.channels import RESUMED_STEPS, Builtin, Channel, Start, StateModel
from dataflow.syntax.known import Constant


def model_in(e: Encoding) -> StateModel:
    assert isinstance(e.root.code, StateGraphCode)
    return e.root.code.model


def start_of(e: Encoding, site: Site, key: str | None) -> Value:
    model = model_in(e)
    if key is None:
        state = e.symbol(Role.GIVEN, None, site.instruction, ANYTHING)
        state.label = e.named[state] = "input"
        state.initial = lambda field: _item(e, site, field)
        return state
    channel = model.channels[key]
    if channel.reducer is Builtin.REMAINING_STEPS:
        return Number(
            add(amount(_given(e, site, "recursion_limit", Channel(Builtin.ADD, "int"))), number(RESUMED_STEPS))
        )
    label = f"input.{key}" if model.view.style in ("attributes", "model") else f"input[{key!r}]"
    given = _given(e, site, label, channel)
    for default in channel.fallbacks if "keys" in model.styles else ():
        e.named[choice(eq(tag(given), ABSENT_TAG), Const(default), given)] = f"input.get({key!r}, {default})"
    return _among_starts(e, site, key, channel, given)


def _item(e: Encoding, site: Site, field: Field) -> Value | None:
    """Return a number or a flag that the calls put into a state that is one dict."""
    key, model = field.key, model_in(e)
    if field.kind != "item" or not isinstance(key, str) or not model.starts:
        return None
    if not all(key in start.values and start.values[key] != Constant(()) for start in model.starts):
        return None
    return _among_starts(e, site, key, Channel(), ABSENT)


def _among_starts(e: Encoding, site: Site, key: str, channel: Channel, otherwise: Value) -> Value:
    found: Value | None = None
    for index, start in enumerate(model_in(e).starts):
        value = _started(e, site, start, key, channel) or otherwise
        found = choice(e.once(("call", index), lambda: e.flag(None, Role.GIVEN)), value, found) if found else value
    return found or otherwise


def _given(e: Encoding, site: Site, label: str, channel: Channel) -> Symbol:
    found = e.symbol(Role.GIVEN, None, site.instruction, _declared(e, channel))
    found.label = e.named[found] = label
    return as_declared(e, found, channel)


def as_declared(e: Encoding, value: Symbol, channel: Channel) -> Symbol:
    """Give a new value the type that its channel is declared with."""
    kind = channel.kind
    if kind == "int" and isinstance(getattr(channel.default, "value", 0), float):
        kind = "float"
    if kind is not None and not channel.guessed:
        types = {kind} if channel.has_a_start else {kind, "NoneType"}
        types |= {"_Absent"} if "keys" in model_in(e).styles and not channel.has_a_start else set()
        value.shape = Shape(frozenset(types), Sort.REAL if kind == "float" else Sort.INT)
    return value


def _declared(e: Encoding, channel: Channel) -> AbstractValues:
    declared = channel.declared
    found = e.resolver.declared(declared.node, code_of(declared.scope)) if declared is not None else ()
    return found or ANYTHING


def _started(e: Encoding, site: Site, start: Start, key: str, channel: Channel) -> Value | None:
    """Return what a call gives a key, and note that a proof which reads it rests on that."""
    if channel.reducer not in (None, Builtin.ADD, Builtin.MESSAGES) and not model_in(e).reduces_its_start(key):
        return None
    known = start.values.get(key)
    found: Value | None = None
    if known is None and key in start.absent:
        if model_in(e).reduces_its_start(key):
            found, text = ABSENT, "missing"
        elif channel.has_a_start:
            known = {"int": Constant(0), "list": Constant(())}.get(channel.kind or "")
        elif channel.reducer is None and model_in(e).styles == {"keys"}:
            found, text = ABSENT, "missing"
        elif channel.reducer is None and "keys" not in model_in(e).styles:
            known = channel.default
    if known is not None:
        found, text = (_empty(e, site, key), "[]") if known.value == () else (Const(known.value), repr(known.value))
    if found is not None and start.position is not None:
        e.notes[f"`{key}` starts as {text}, as in the call at line {start.position.line}"] = None
    return found


def _empty(e: Encoding, site: Site, key: str) -> Symbol:
    def make() -> Symbol:
        found = e.symbol(Role.GIVEN, None, site.instruction, (builtin("list"),))
        found.label, found.initial = key, lambda field: Const(0) if field == LENGTH else None
        return found

    return e.once(("empty", key), make)

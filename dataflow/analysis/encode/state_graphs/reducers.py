"""What a channel holds once an update is merged in, by the reducers that LangGraph and Python bring."""

from __future__ import annotations

from collections.abc import Callable

from dataflow.analysis import limits
from dataflow.analysis.encode.arithmetic import length, sum_of
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.numbers import check, is_infinite, may_be_a_number
from dataflow.analysis.encode.state_graphs.inputs import model_in
from dataflow.analysis.encode.state_graphs.updates import is_there, unknown, written
from dataflow.analysis.encode.values import (
    ABSENT,
    NUMERIC,
    Const,
    Items,
    Number,
    Symbol,
    Value,
    amount,
    arms,
    choice,
    each,
    is_only,
    is_outside,
    is_surely,
)
from dataflow.analysis.encode.values import unknown as variable
from dataflow.analysis.facts.abstract_values import builtin
from dataflow.analysis.facts.writers import LENGTH, Field
from dataflow.analysis.ir import ITEM, Code, Instruction, Op
from dataflow.analysis.ir.chains import per_code
from dataflow.analysis.ir.channels import Write
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Sort, Term, add, ite, le, number
from dataflow.graph.channels import Builtin

_LAST = Field("item", -1)


def updated(e: Encoding, site: Site) -> Value:
    write: Write = site.instruction.args[2].data
    channel = write.channel
    is_a_count = channel.kind in ("int", "float") or (channel.kind is None and channel.declared is None)
    new = written(e, e.operand(site, 1), write.key, site, is_a_count=is_a_count)
    present = each(new, lambda arm: None if arm is ABSENT else arm)
    if present is None:
        return e.operand(site, 0)
    if channel.guessed and channel.reducer is None:
        e.notes[f"`{write.key}`, whose declaration cannot be seen, is a key of the state and has no reducer"] = None
    if write.repeated:
        return _repeatedly(e, site, write, present)
    merged = present if channel.reducer is None else _reduced(e, site, write, present)
    if all(is_there(arm) is TRUE for arm in arms(new)):
        return merged
    return choice(lambda: is_there(new), merged, e.operand(site, 0))


def _may_overwrite(e: Encoding, new: Value) -> bool:
    return model_in(e).may_overwrite and not is_surely(new, "list", "str", *NUMERIC, "NoneType", "_Absent")


def _reduced(e: Encoding, site: Site, write: Write, new: Value) -> Value:
    old, channel = e.operand(site, 0), write.channel
    if channel.reducer is Builtin.MESSAGES:
        return _list(e, site, lambda: _count_of_messages(e, site, write, old, new), new)
    if channel.reducer is not Builtin.ADD or _may_overwrite(e, new):
        return e.derived(site, (new,)) if channel.kind not in ("int", "float") else unknown(e, site)
    if channel.kind == "list" or is_only(new, "list"):
        return _list(e, site, lambda: add(_length(e, old, site), length(e, new, site)), new)
    is_a_number = channel.kind in ("int", "float") or is_only(new, *NUMERIC)
    if is_a_number and all(arm is ABSENT or _is_finite(e, arm) for side in (old, new) for arm in arms(side)):
        return sum_of(old, new, site)
    return e.derived(site, (new,))


def _is_finite(e: Encoding, value: Value) -> bool:
    return may_be_a_number(check(e, value)) and is_infinite(value) is FALSE


def _repeatedly(e: Encoding, site: Site, write: Write, new: Value) -> Value:
    """Only which way a sum or a length moves is known."""
    old, channel = e.operand(site, 0), write.channel
    if _may_overwrite(e, new):
        return unknown(e, site)
    if channel.reducer in (Builtin.ADD, Builtin.MESSAGES) and channel.kind == "list":
        floor = ZERO if channel.reducer is Builtin.MESSAGES and _may_remove(e) else _length(e, old, site)
        return _list(e, site, lambda: _at_least(floor, site), e.derived(site, (new,)))
    rises = all(type(arm) is Const and type(arm.value) is int and arm.value >= 0 for arm in arms(new))
    if channel.reducer is Builtin.ADD and channel.has_a_start and rises and _is_finite(e, old):
        return Number(_at_least(amount(old), site))
    return e.derived(site, (new,)) if channel.kind not in ("int", "float") else unknown(e, site)


def _at_least(floor: Term, site: Site) -> Term:
    more = variable("", Sort.INT, Role.WIDENED, site)
    more.facts = le(ZERO, more)
    return add(floor, more)


def _length(e: Encoding, value: Value, site: Site) -> Term:
    return amount(each(value, lambda arm: Const(0) if arm is ABSENT else Number(length(e, arm, site))) or Const(0))


def _list(e: Encoding, site: Site, size: Callable[[], Term], new: Value) -> Symbol:
    """Return a new list that ends with what a node wrote."""
    found = e.derived(site, (new,), (builtin("list"),))
    found.is_fresh = True
    has_answers = any(is_outside(item) for arm in arms(new) for item in _items(e, arm, site) or ())
    if has_answers or any(_is_filled_from_outside(e, arm) for arm in arms(new)):
        found.causes = (e.symbol(Role.OUTSIDE, site, None),)

    def last(arm: Value) -> Value:
        items = _items(e, arm, site)
        write: Write = site.instruction.args[2].data
        if write.channel.reducer is Builtin.MESSAGES and items:
            # Anything else is converted, and a message that replaces another takes its place.
            is_kept = all(_is_an_object(one) for one in arms(items[-1])) and not _sets_ids(e, site)
            items = items if is_kept and not _may_remove(e) else None
        return items[-1] if items else e.derived(site, found.causes)

    found.initial = lambda field: Number(size()) if field == LENGTH else each(new, last) if field == _LAST else None
    return found


def _is_filled_from_outside(e: Encoding, value: Value) -> bool:
    """Whether a list is one that a node made, in a function that gets answers."""
    made = value.site if isinstance(value, Symbol) and value.is_fresh else None
    calls = (step for step in made.frame.code.instructions if step.op is Op.CALL) if made else ()
    return made is not None and made.frame is not e.root and any(map(e.program.summaries.is_answer, calls))


def _is_an_object(value: Value) -> bool:
    return _is_new(value) and not is_only(value, "str", "dict", "tuple")


def _items(e: Encoding, new: Value, site: Site) -> list[Value] | None:
    """Return the items of a short list. A lone message or reply stands for itself."""
    if not isinstance(new, Symbol) or is_only(new, "str", "dict") or _is_a_reply(e, new):
        return [new]
    size = e.read(new, LENGTH, site, site.instruction) if is_only(new, "list") and new.is_fresh else None
    if type(size) is not Const or size.value > limits.LISTED_ITEMS:
        return None
    return [e.read(new, Field("item", index), site, site.instruction) for index in range(size.value)]


def _is_a_reply(e: Encoding, value: Symbol) -> bool:
    call = _call_behind(value)
    name = getattr(call.args[0].data, "name", call.args[0].data) if call else ""
    return value.shape.types is None and str(name).endswith(("invoke", "Message"))


def _call_behind(value: Symbol) -> Instruction | None:
    source = value.source
    source = source.args[0] if source is not None and source.op is Op.SUSPEND else source
    return source if source is not None and source.op is Op.CALL else None


def _is_new(message: Value) -> bool:
    """Whether nothing suggests that a message was there before the node ran."""
    if not isinstance(message, Symbol):
        return type(message) in (Const, Items)
    call = _call_behind(message)
    if call is not None and call.args[0].text.endswith("copy"):  # It keeps the id.
        return False
    is_a_result = call is not None and message.site is not None and is_outside(message)
    return (
        message.is_fresh
        or is_a_result
        or (message.parent is not None and _is_new(message.parent) and is_outside(message))
    )


def _count_of_messages(e: Encoding, site: Site, write: Write, old: Value, new: Value) -> Term:
    """A message replaces one that has its id, and a `RemoveMessage` deletes it. Any other is appended."""
    if _may_remove(e) or _may_overwrite(e, new):
        return _at_least(ZERO, site)
    before = _length(e, old, site)

    def leaf(arm: Value) -> Value:
        items = _items(e, arm, site)
        if items is None or _sets_ids(e, site) or not all(_is_new(one) for item in items for one in arms(item)):
            return Number(_at_least(before, site))
        claim = e.assumption(f"each message that `{write.node}` returns is new, and replaces no earlier one")
        return Number(ite(claim, add(before, number(len(items))), _at_least(before, site)))

    return amount(each(new, leaf) or Number(_at_least(before, site)))


def _may_remove(e: Encoding) -> bool:
    return bool(e.program.uses.project.having("words", "RemoveMessage"))


def _sets_ids(e: Encoding, site: Site) -> bool:
    """Whether the node whose update is merged gives an id to something that may be a message."""

    def work() -> bool:
        node = site.instruction.args[2].data.node
        calls = (one for one in e.root.code.instructions if one.op is Op.CALL and one.text == node)
        codes = [code for call in calls for code, _ in e.points_to.targets(call).functions]
        for code in codes:
            if len(codes) < limits.GRAPH_HELPERS:
                near = (*e.program.summaries.callees(code), *code.body.children)
                codes += [one for one in dict.fromkeys(near) if one not in codes]
        return any(map(_gives_an_id, codes))

    return e.once(("sets ids", site.instruction.args[2].data.node), work)


@per_code
def _gives_an_id(code: Code) -> bool:
    for step in code.instructions:
        if step.op is Op.STORE and (step.args[1].data if step.data is ITEM else step.data) == "id":
            return True
        is_a_dict = step.op is Op.NEW and step.data == "dict"
        names = {key.data for key in step.args[::2] if key.op is Op.CONST} if is_a_dict else set()
        if step.op is Op.CALL:
            is_a_message = str(getattr(step.args[0].data, "name", step.args[0].data)).endswith("Message")
            names = {*step.data, *(["content"] if is_a_message else [])}
        if "id" in names and (names == {"id"} or "content" in names):
            return True
    return False

"""When an instruction under a handler raises. Any may, unless a rule here says that it cannot."""

from __future__ import annotations

import ast
from itertools import islice

from dataflow.analysis import limits
from dataflow.analysis.encode.calls import awaited_call, callees, method_name
from dataflow.analysis.encode.completion import functions_run
from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame, Site, site_of
from dataflow.analysis.encode.numbers import check, may_be_a_number
from dataflow.analysis.encode.values import (
    NUMERIC,
    Head,
    Items,
    Stream,
    Symbol,
    Value,
    arms,
    is_outside,
    is_surely,
    project,
    tag,
    types,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import AbstractValue, AbstractValues, is_open, union
from dataflow.analysis.facts.classes import is_receiver, statement_of
from dataflow.analysis.facts.summaries import data_slice, is_deliberate
from dataflow.analysis.ir import ITEM, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import is_prim, named, users
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS
from dataflow.analysis.logic.relation import ABSENT_TAG, NONE_TAG, Role, is_number
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, and_, boolean, eq, not_, or_
from dataflow.syntax.known import Known
from dataflow.syntax.trees import last_name

_NEVER_RAISE = frozenset({"builtins.isinstance", "builtins.callable", "typing.cast", *library.CLOCKS})
_LOOKUP_ERRORS = frozenset({"LookupError", "IndexError", "KeyError"})
# These say nothing of which statement is expected to fail.
_GENERAL_ERRORS = frozenset({"BaseException", "Exception", "KeyboardInterrupt", "CancelledError", "EOFError"})


def raises(e: Encoding, site: Site) -> Term:
    """Return the condition for an instruction to raise."""
    step = site.instruction
    if step.op is Op.RAISE:
        return TRUE
    on_purpose = not_(e.completes(site)) if step.op in (Op.CALL, Op.LOAD, Op.SUSPEND, Op.STORE) else FALSE
    return or_(on_purpose, raises_unexpectedly(e, site))


def _raises_unexpectedly(e: Encoding, site: Site) -> Term:
    step = site.instruction
    if step.op is Op.CALL or step.op is Op.SUSPEND:
        return _call_raises(e, site)
    if _is_expected(step) and not is_outside(e.operand(site, 0)):
        return and_(not_(_is_safe(e, site)), e.flag(site, Role.WIDENED))
    if e.is_fast and (step.op is not Op.PRIM or not e.deep or step.data == "truth"):
        return e.flag(site, Role.LIKELY)
    ahead = _next_event(e, step)
    if ahead == "the same":
        return FALSE
    is_aside = e.is_coarse and not any(_is_arithmetic(one) for one in (step, *users(step), *step.args[1:]))
    if (ahead == "a failure" or is_aside) and not is_prim(step, "next", "anext"):
        return e.flag(site, Role.LIKELY)
    if (safe := _is_safe(e, site)) is TRUE:
        return FALSE
    operands = [e.value(site.frame, operand) for operand in step.args] if e.deep and step.op is Op.PRIM else []
    is_free = (step.op is Op.PRIM and step.data in ("next", "anext")) or any(map(is_outside, operands))
    # What fails on values of known types may well fail every time.
    is_plain = step.op is Op.PRIM and step.data in ARITHMETIC and bool(operands) and all(map(types, operands))
    role = Role.OUTSIDE if is_free and step.data != "truth" else Role.WIDENED if is_plain else Role.LIKELY
    return and_(not_(safe), e.flag(site, role))


def _is_expected(step: Instruction) -> bool:
    """Whether a handler that leaves the loop names what a subscript or a call may raise. A witness must allow it."""
    if step.op is not Op.CALL and step.data is not ITEM:
        return False
    handler = step.block.handler
    while handler is not None:
        for clause in getattr(handler.instructions[0].node, "handlers", ()):
            names = {last_name(one) for one in getattr(clause.type, "elts", [clause.type]) if one}
            is_its = names - _GENERAL_ERRORS if step.op is Op.CALL else names & _LOOKUP_ERRORS
            if is_its and any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(clause)):
                return True
        handler = handler.handler
    return False


def _is_arithmetic(step: Instruction) -> bool:
    return step.op is Op.PRIM and (step.data in ARITHMETIC or step.data in IN_PLACE or step.data in ORDERINGS)


def _next_event(e: Encoding, step: Instruction) -> str:
    """Say what comes next that bears on whether it matters if an instruction raises.

    That is unseen code, which may raise in `the same` state or else is `a failure`; or `progress`.
    """
    if step.op in (Op.STORE, Op.DELETE):
        return "progress"
    code, is_same = step.code, True
    for block in code.blocks[step.block.number : step.block.number + limits.SMALL_FUNCTION]:
        if block.handler is not step.block.handler and any(one.may_raise for one in block.instructions):
            break
        for later in block.instructions[step.index + 1 if block is step.block else 0 :]:
            if later.op is Op.RAISE or (later.op is Op.BRANCH and step.block.handler is None):
                return "progress"
            if later.op is Op.CALL and _is_unseen(e, later):
                return "the same" if is_same else "a failure"
            if _is_progress(later):
                return "progress"
            if later.op is Op.CALL and e.program.calls.targets(later).functions:
                return "progress" if e.deep and _may_count(e, later) else "a failure"
            is_same &= (
                later.op in (Op.LOAD, Op.NEW, Op.CLOSURE)
                or is_prim(later, "concat", "format", "slice")
                or (later.op is Op.JUMP and block.targets[0].number == block.number + 1)
            )
    return "progress" if step.op is Op.PRIM or step.block.handler is None else "a failure"


def _may_count(e: Encoding, call: Instruction) -> bool:
    """Whether a call is of a function that steps something, or of one so small that it may only pass that on."""
    codes = [code for code, _ in e.program.calls.targets(call).functions][: limits.INLINE_TARGETS]
    steps = (step for code in codes for step in code.instructions if step.op is Op.STORE)
    is_small = any(len(code.instructions) <= limits.SMALL_FUNCTION for code in codes)
    return is_small or any(is_prim(step.args[-1], "add", "iadd", "sub", "isub") for step in steps)


def _is_progress(step: Instruction) -> bool:
    if step.op is Op.STORE:
        return step.args[-1].op is Op.CONST or is_prim(step.args[-1], "add", "iadd", "sub", "isub")
    return is_prim(step, *ORDERINGS)


def _is_unseen(e: Encoding, call: Instruction) -> bool:
    """Whether a call is of unseen code alone, and so may always raise before it has done anything."""
    targets = e.program.calls.targets(call)
    is_outside = any(map(library.is_outside, targets.externals)) or (
        targets.method and targets.method not in library.READING | library.MUTATING
    )
    return bool(is_outside) and (targets.guessed or not targets.functions)


def _call_raises(e: Encoding, site: Site) -> Term:
    step, summaries = site.instruction, e.program.summaries
    call = awaited_call(step) or step
    if call.op is not Op.CALL:
        return e.flag(site, Role.LIKELY)
    safe = _is_a_safe_call(e, site) if call is step else FALSE
    if safe is not FALSE:
        return and_(not_(safe), e.flag(site, Role.LIKELY))
    if not e.deep:
        return e.flag(site, Role.WIDENED)
    if summaries.reaches_outside(call):
        return e.flag(site, Role.OUTSIDE)
    targets = e.program.calls.targets(call)
    is_small = all(len(code.instructions) <= limits.SMALL_FUNCTION for code, _ in targets.functions)
    found = e.callees(site) if targets.is_certain and is_small and e.may_inline(site) else None
    if found and not any(_may_fail(e, callee.frame) for callee in found):
        return FALSE
    sources = (one for one in islice(data_slice([call]), limits.SMALL_FUNCTION) if one.op is Op.CALL)
    if any(summaries.is_answer(one, 1) for one in sources):
        return e.flag(site, Role.OUTSIDE)
    return e.flag(site, Role.WIDENED if _is_expected(step) else Role.LIKELY)


def _is_a_safe_call(e: Encoding, site: Site) -> Term:
    """Return a condition under which a call that runs none of the project's code cannot raise."""
    call = site.instruction
    targets, given = e.program.calls.targets(call), call.args[1:]
    if any(call.data) and not targets.functions:
        return FALSE
    if targets.functions:
        is_put_off = (
            targets.is_certain and not targets.classes and all(code.is_deferred for code, _ in targets.functions)
        )
        found = callees(e, site, deferred=True) if is_put_off else None
        return boolean(found and not any(callee.frame.may_reject for callee in found))
    if targets.method == "append" and len(given) == 1 and not targets.is_indirect:
        owner = e.value(site.frame, call.args[0].args[0])
        return boolean(
            all(
                is_surely(arm, "list", "deque")
                or (_is_given(arm, "list", "deque") and not types(arm) and not _may_be_given_none(e, arm))
                for arm in arms(owner)
            )
        )
    name = (
        targets.externals[0]
        if len(targets.externals) == 1 and not (targets.classes or targets.is_indirect or targets.method)
        else ""
    )
    if name == "builtins.len" and len(given) == 1:
        return boolean(_is_a_container(e, e.operand(site, 1)))
    if name == "builtins.range" and 1 <= len(given) <= 2:
        return boolean(all(arg.op is Op.CONST and type(arg.data) is int for arg in given))
    if (name in ("builtins.min", "builtins.max") and len(given) > 1) or (name == "builtins.abs" and len(given) == 1):
        return and_(*(_is_a_number(e, e.value(site.frame, arg), arg) for arg in given))
    return boolean(name in _NEVER_RAISE)


def _may_fail(e: Encoding, frame: Frame) -> bool:
    """Whether a call may raise other than as `completes` allows for."""
    if frame.may_reject:
        return True
    is_capped = frame.caller is not None and e.completes(frame.caller) is not TRUE
    for block in (block for block in frame.code.blocks if block.handler is None):
        if block.end.op is Op.RAISE:
            if not (is_capped and is_deliberate(block.end)):
                return True
        elif any(
            raises_unexpectedly(e, site_of(frame, step)) is not FALSE for step in block.instructions if step.may_raise
        ):
            return True
    return False


def raises_unexpectedly(e: Encoding, site: Site) -> Term:
    return e.once(("unexpected", site), lambda: _raises_unexpectedly(e, site))


def _is_a_container(e: Encoding, value: Value) -> bool:
    return all(
        is_surely(arm, *SIZED) or (_is_given(arm, *SIZED) and not _may_be_given_none(e, arm)) for arm in arms(value)
    )


def _may_be_given_none(e: Encoding, value: Value) -> bool:
    """Whether seen code may give None, or another constant, for an object."""
    source = value.source if isinstance(value, Symbol) else None
    if source is None or is_receiver(source):
        return False
    return any(
        origin.op is Op.CONST and not isinstance(origin.data, Known) for origin in e.points_to.origins(source).origins
    )


def _is_a_sum(value: Value) -> bool:
    return type(value) is Symbol and bool(value.causes) and "amount" in vars(value) and not is_outside(value)


def _is_given(value: Value, *wanted: str) -> bool:
    """What a caller gives has the type that the code uses it as. What the loop assigns must be of a `wanted` one."""
    if type(value) is Head and value.is_pending:
        return False
    if type(value) is Head:
        sources = (arm for start in (value.entry, value.next) for arm in arms(start) if arm is not value)
        return all(
            (type(arm) is Symbol and arm.role is Role.GIVEN) or is_surely(arm, *wanted, "NoneType") or _is_a_sum(arm)
            for arm in sources
        )
    return type(value) is Symbol and value.role is Role.GIVEN


def _is_a_number(e: Encoding, value: Value, source: Instruction) -> Term:
    def leaf(arm: Value) -> Term:
        if is_surely(arm, *NUMERIC):
            return TRUE
        if not isinstance(arm, Symbol) or not may_be_a_number(check(e, arm)):
            return FALSE
        if not _is_given(arm, *NUMERIC) or arm.source is None:
            return is_number(tag(arm))
        # It is a number, unless seen code may make it something else.
        made = (
            aval for origin in e.points_to.origins(arm.source).origins for aval in e.resolver.abstract_values(origin)
        )
        is_other = any(aval.kind == "const" and not isinstance(aval.of, int | float) for aval in made)
        return is_number(tag(arm)) if is_other else TRUE

    return project(value, leaf)


def _is_safe(e: Encoding, site: Site) -> Term:
    """Return a condition under which an instruction other than a call cannot raise."""
    step, name = site.instruction, IN_PLACE.get(site.instruction.data, site.instruction.data)
    if step.op is Op.PRIM:
        if name in ("add", "sub", "mul", "neg", "pos", *ORDERINGS):
            operands = [(e.value(site.frame, arg), arg) for arg in step.args]
            if name == "add" and any(all(is_surely(value, kind) for value, _ in operands) for kind in ("str", "list")):
                return TRUE
            return and_(*(_is_a_number(e, value, arg) for value, arg in operands))
        if (
            name in ("floordiv", "mod", "truediv")
            and step.args[1].op is Op.CONST
            and type(step.args[1].data) in (int, float)
        ):
            return and_(boolean(step.args[1].data), _is_a_number(e, e.operand(site, 0), step.args[0]))
        if name in ("truth", "eq", "ne", "format", "matches"):
            is_plain = name != "format" or (step.args[2].op is Op.CONST and not step.args[2].data)
            avals = (aval for arg in step.args for aval in _may_be(e, arg))
            hooks = ("__bool__", "__len__", "__eq__", "__ne__", "__format__", "__str__", "__repr__")
            return boolean(
                is_plain and not any(t.kind == "instance" and e.program.classes.defines(t, *hooks) for t in avals)
            )
        if name in ("iter", "next"):
            source = step.args[0] if name == "iter" else next(iter(step.args[0].args), step.args[0])
            value = e.value(site.frame, source)
            return boolean(
                is_surely(value, "list", "tuple", "str") or (type(value) is Stream and value.made_by is None)
            )
        if name == "unpack":
            value = e.operand(site, 0)
            return boolean(type(value) is Items and len(value.items) == step.args[1].data)
        return boolean(name == "append" and step.args[0].data == "list")
    if step.op not in (Op.LOAD, Op.STORE) or type(step.data) is Variable:
        return FALSE
    if step.data is ITEM:
        return _has_item(e, site)
    return _has_attribute(e, site)


def _may_be(e: Encoding, value: Instruction) -> AbstractValues:
    """Return what a value may be. For a parameter or the like, that includes what seen code gives."""
    avals = e.resolver.abstract_values(value)
    return union([avals, e.points_to.made(e.points_to.origins(value))]) if is_open(avals) else avals


def _has_item(e: Encoding, site: Site) -> Term:
    step, owner = site.instruction, e.operand(site, 0)
    if is_prim(step.args[1], "slice"):
        bounds = step.args[1].args
        is_plain = (
            all(one.op is Op.CONST and isinstance(one.data, int | None) for one in bounds) and bounds[2].data != 0
        )
        return boolean(step.op is Op.LOAD and is_plain and is_surely(owner, "list", "str", "tuple"))
    field = field_for(e.operand(site, 1))
    if field is None or not isinstance(field.key, str):
        return boolean(step.op is Op.LOAD and is_prim(step.args[0], "unpack"))
    has_own = any(aval.kind == "instance" for aval in _may_be(e, step.args[0]))
    if has_own or not all(
        is_surely(arm, "dict") or (_is_given(arm, "dict") and not _may_be_given_none(e, arm)) for arm in arms(owner)
    ):
        return FALSE
    # A key that is loaded where nothing would catch its absence is there.
    unguarded = (
        one for one in step.code.instructions if one.op is Op.LOAD and one.data is ITEM and not one.block.handler
    )
    if step.op is Op.STORE or any(one.text == step.text and _is_just_before(one, step) for one in unguarded):
        return TRUE
    return not_(eq(tag(e.value(site.frame, step)), ABSENT_TAG))


def _is_just_before(first: Instruction, second: Instruction) -> bool:
    """Whether an instruction runs on every way to another, with no call between that could undo what it showed."""
    between = (
        step for block in first.code.blocks[first.block.number : second.block.number + 1] for step in block.instructions
    )
    is_undone = any(
        first.order < step.order < second.order and (step.op is Op.DELETE or method_name(step) in library.MUTATING)
        for step in between
        if step.op in (Op.DELETE, Op.CALL)
    )
    return control_flow(first.code).common_dominator(first.block, second.block) is first.block and not is_undone


def _has_attribute(e: Encoding, site: Site) -> Term:
    """No handler is entered because an attribute was never set; but None has none, and an answer may be anything."""
    step, classes = site.instruction, e.program.classes
    avals = e.resolver.abstract_values(step.args[0])
    if all(aval.kind in ("module", "class") or (aval.kind == "external" and "()" not in aval.of) for aval in avals):
        return TRUE
    if functions_run(e, step):
        found = e.callees(site)
        return boolean(found is not None and not any(_may_fail(e, callee.frame) for callee in found))
    for aval in _may_be(e, step.args[0]):
        if aval.kind == "instance" and (
            classes.defines(aval, "__getattribute__", "__setattr__") or _is_frozen(e, aval, step)
        ):
            return FALSE
        if aval.kind == "instance" and any(
            one.kind in ("getter", "descriptor") for one in e.resolver.lookup(aval, step.data)
        ):
            return FALSE

    if not e.deep and not is_receiver(step.args[0]):
        return FALSE

    def leaf(arm: Value) -> Term:
        if not isinstance(arm, Symbol) or arm.role is Role.OUTSIDE or arm.causes:
            return FALSE
        is_typed = any(aval.kind == "instance" for aval in arm.avals)
        if not (_is_given(arm) or is_typed):
            return FALSE
        return TRUE if arm.is_fresh or not _may_be_given_none(e, arm) else not_(eq(tag(arm), NONE_TAG))

    return project(e.operand(site, 0), leaf)


def _is_frozen(e: Encoding, aval: AbstractValue, step: Instruction) -> bool:
    for cls in (
        (one for sub in e.program.classes.of(aval) for one in e.program.classes.order(sub))
        if step.op is Op.STORE
        else ()
    ):
        calls = [
            *named(cls).get("frozen", ()),
            *(one for one in named(statement_of(cls).code).get("frozen", ()) if one.node in cls.node.decorator_list),
        ]
        has_keyword = any(key.data == "frozen" for key in statement_of(cls).args[2].args[::2])
        if calls or has_keyword or any("NamedTuple" in str(base.of) for base in e.program.classes.unseen_bases(cls)):
            return True
    return False

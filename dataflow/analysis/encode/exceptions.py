"""When an instruction raises, what it raises, and which handler takes that.

Under a handler, any instruction may raise unless a rule here says that it cannot.
"""

from __future__ import annotations

import builtins
from itertools import islice

from dataflow.analysis import limits
from dataflow.analysis.encode.calls import awaited_call, callees, method_name
from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.encoding import Callee, Encoding, among
from dataflow.analysis.encode.frames import Frame, Site, site_of
from dataflow.analysis.encode.gates import endings, merge, reaches
from dataflow.analysis.encode.operators import check, length, may_be_a_number
from dataflow.analysis.encode.values import (
    NUMERIC,
    Const,
    Head,
    Items,
    Stream,
    Symbol,
    Value,
    amount,
    arms,
    choice,
    is_only,
    is_outside,
    is_surely,
    project,
    tag,
    types,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.classes import statement_of
from dataflow.analysis.facts.summaries import data_slice, is_abstract, is_deliberate
from dataflow.analysis.facts.things import ANYTHING, Thing
from dataflow.analysis.facts.writers import is_receiver
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import Edge, control_flow, raiser
from dataflow.analysis.ir.chains import accesses, is_prim, named
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, ORDERINGS
from dataflow.analysis.logic.relation import ABSENT_TAG, NONE_TAG, Role, is_number
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Term, and_, boolean, eq, ite, le, lt, not_, or_, scale
from dataflow.syntax.known import Known

_NEVER_RAISE = frozenset({"builtins.isinstance", "builtins.callable", "typing.cast", *library.CLOCKS})


def completes(e: Encoding, site: Site) -> Term:
    step = site.instruction
    if step.op is Op.CALL and (e.deep or str(step.args[0].data) in ("exit", "_exit")):
        names = e.program.calls.targets(step).externals
        if names and set(names) <= library.EXITS:
            return FALSE
    if not e.deep or type(step.data) is Variable or site.frame.static:
        return TRUE
    if step.op is Op.PRIM:
        return _operator_completes(e, site)
    if step.op is Op.LOAD and step.data is ITEM:
        return _is_in_range(e, site)
    if step.op is Op.CALL and (term := _is_not_used_up(e, site)):
        return term
    codes = _callees(e, step)
    summaries = e.program.summaries
    is_told = bool(codes) and e.is_told_a_count(site, awaited_call(step) or step)
    if not any(
        summaries.may_raise_at_a_cap(code, is_told) or _never_returns(code)
        for code in codes[: 2 * limits.INLINE_TARGETS]
    ):
        return TRUE
    found = e.callees(site)
    if found is not None:
        return _returns(e, list(found))
    call = awaited_call(step) or step
    line = f" (line {call.position.line})" if call.position else ""
    is_guess = call.op is Op.CALL and e.program.calls.targets(call).guessed
    why = f"it turns on what `{call.args[0].text}` does{line}, which could not be followed"
    return not_(e.flag(site, Role.LIKELY if is_guess and len(codes) > 1 else Role.WIDENED, why))


def _operator_completes(e: Encoding, site: Site) -> Term:
    """An operator of the project's own may raise at a cap."""
    step = site.instruction
    owners = (thing for operand in step.args[:1] for thing in e.resolver.things(operand) if thing.kind == "instance")
    methods = (
        one.of
        for owner in owners
        for one in e.resolver.lookup_code(owner, f"__{step.data}__")
        if one.kind == "function"
    )
    return e.flag(site) if any(map(e.program.summaries.may_raise_at_a_cap, methods)) else TRUE


def _callees(e: Encoding, step: Instruction) -> list[Code]:
    """Return the functions that an instruction runs there and then."""
    call = awaited_call(step) or step
    if call.op is Op.CALL:
        targets = e.program.calls.targets(call)
        is_plain = targets.guessed and targets.method in library.READING | library.MUTATING
        codes = [] if is_plain else [code for code, _ in targets.functions if code.kind == "function"]
        return [code for code in codes if (code.is_async if call is not step else not code.is_deferred)]
    if type(step.data) is not str or step.op not in (Op.LOAD, Op.STORE):
        return []
    kind = "getter" if step.op is Op.LOAD else "setter"
    owners = [thing for thing in e.resolver.things(step.args[0]) if thing.kind == "instance"]
    return [one.of for owner in owners for one in e.resolver.lookup_code(owner, step.data) if one.kind == kind]


def _never_returns(code: Code) -> bool:
    flow = control_flow(code)
    return not is_abstract(code) and not any(b.end.op is Op.RETURN and flow.is_live[b.number] for b in code.blocks)


def _returns(e: Encoding, called: list[Callee]) -> Term:
    found = TRUE
    for index, (frame, when, _) in enumerate(reversed(called)):
        blocks = frame.code.blocks
        term = reaches(e, frame, blocks[0], blocks[::-1], lambda edge: _is_a_return(edge, frame))  # noqa: B023
        found = ite(when(), term, found) if index and term is not found else term
    return found


def _is_a_return(edge: Edge, frame: Frame) -> bool | None:
    if edge.source is not edge.target or edge.source.targets:
        return None
    return edge.source.end.op is Op.RETURN or is_abstract(frame.code)


def _moves(e: Encoding, site: Site, value: Instruction) -> bool:
    """Whether a value is a local that the loop in hand assigns, give or take a constant."""
    if is_prim(value, "add", "sub"):
        return any(_moves(e, site, operand) for operand in value.args)
    if value.op is not Op.LOAD or type(value.data) is not Variable or site.frame is not e.root or e.target is None:
        return False
    stores = (store for store in accesses(value.code)[value.data] if store.op is Op.STORE and store.block in e.target)
    return any(is_prim(store.args[0], "add", "iadd", "sub", "isub") for store in stores)


def _is_in_range(e: Encoding, site: Site) -> Term:
    step = site.instruction
    if not _moves(e, site, step.args[1]):
        return TRUE
    owner, index = e.operand(site, 0), e.operand(site, 1)
    if not may_be_a_number(index) or is_only(owner, "dict"):
        return TRUE
    if not is_only(owner, "list", "tuple", "str", "bytes"):
        return e.flag(site, why=f"`{step.text}` may run off the end")
    size = length(e, owner, site)
    return and_(lt(amount(index), size), le(scale(size, -1), amount(index)))


def _is_not_used_up(e: Encoding, site: Site) -> Term | None:
    """A loop may be meant to end when `next` or `pop` has nothing more to give."""
    step, name = site.instruction, method_name(site.instruction)
    is_next = (str(step.args[0].data) in ("next", "anext") and len(step.args) == 2) or name in ("__next__", "__anext__")
    if is_next:
        return e.flag(site, why=f"`{step.text}` may be used up")
    if name not in ("pop", "popleft", "popitem") or len(step.args) > 2 or site.frame is not e.root:
        return None
    owner = e.value(site.frame, step.args[0].args[0])
    if is_outside(owner) or e.program.calls.targets(step).is_certain:
        return None
    return lt(ZERO, length(e, owner, site))


def raises(e: Encoding, site: Site) -> Term:
    """Return the condition for an instruction to raise."""
    step = site.instruction
    if step.op is Op.RAISE:
        return TRUE
    on_purpose = not_(e.completes(site)) if step.op in (Op.CALL, Op.LOAD, Op.SUSPEND, Op.STORE) else FALSE
    return or_(on_purpose, _accident(e, site))


def _by_accident(e: Encoding, site: Site) -> Term:
    step = site.instruction
    if step.op is Op.CALL or step.op is Op.SUSPEND:
        return _call_raises(e, site)
    ahead = _next_event(e, step)
    if ahead == "the same":
        return FALSE
    if ahead == "a failure" and not is_prim(step, "next", "anext"):
        return e.flag(site, Role.LIKELY)
    if (safe := _is_safe(e, site)) is TRUE:
        return FALSE
    operands = [e.value(site.frame, operand) for operand in step.args] if e.deep and step.op is Op.PRIM else []
    is_free = (step.op is Op.PRIM and step.data in ("next", "anext")) or any(map(is_outside, operands))
    # What fails on values of known types may well fail every time.
    is_plain = step.op is Op.PRIM and step.data in ARITHMETIC and bool(operands) and all(map(types, operands))
    role = Role.OUTSIDE if is_free and step.data != "truth" else Role.WIDENED if is_plain else Role.LIKELY
    return and_(not_(safe), e.flag(site, role))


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
            if _is_progress(later) or (later.op is Op.CALL and e.program.calls.targets(later).functions):
                return "progress"
            is_same &= (
                later.op in (Op.LOAD, Op.NEW, Op.CLOSURE)
                or is_prim(later, "concat", "format", "slice")
                or (later.op is Op.JUMP and block.targets[0].number == block.number + 1)
            )
    return "progress" if step.op is Op.PRIM or step.block.handler is None else "a failure"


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
    found = e.callees(site) if targets.is_certain and is_small and e.can_afford(site) else None
    if found and not any(_may_fail(e, callee.frame) for callee in found):
        return FALSE
    sources = (one for one in islice(data_slice([call]), limits.SMALL_FUNCTION) if one.op is Op.CALL)
    return e.flag(site, Role.OUTSIDE if any(summaries.is_answer(one, 1) for one in sources) else Role.LIKELY)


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
                or (_is_given(arm) and not types(arm) and not _may_be_given_none(e, arm))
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
        elif any(_accident(e, site_of(frame, step)) is not FALSE for step in block.instructions if step.may_raise):
            return True
    return False


def _accident(e: Encoding, site: Site) -> Term:
    return e.once(("accident", site), lambda: _by_accident(e, site))


def _is_a_container(e: Encoding, value: Value) -> bool:
    return all(is_surely(arm, *SIZED) or (_is_given(arm) and not _may_be_given_none(e, arm)) for arm in arms(value))


def _may_be_given_none(e: Encoding, value: Value) -> bool:
    """Whether seen code may give None, or another constant, for an object."""
    source = value.source if isinstance(value, Symbol) else None
    if source is None or is_receiver(source):
        return False
    return any(
        origin.op is Op.CONST and not isinstance(origin.data, Known) for origin in e.tracer.origins(source).origins
    )


def _is_given(value: Value) -> bool:
    """What a caller gives has the type that the code uses it as."""
    if type(value) is Head:
        return all(_is_given(arm) or types(arm) is not None for arm in arms(value.entry)) and not is_outside(value)
    return type(value) is Symbol and value.role is Role.GIVEN


def _is_a_number(e: Encoding, value: Value, source: Instruction) -> Term:
    def leaf(arm: Value) -> Term:
        if is_surely(arm, *NUMERIC):
            return TRUE
        if not isinstance(arm, Symbol) or not may_be_a_number(check(e, arm)):
            return FALSE
        if not _is_given(arm) or arm.source is None:
            return is_number(tag(arm))
        # It is a number, unless seen code may make it something else.
        made = (thing for origin in e.tracer.origins(arm.source).origins for thing in e.resolver.things(origin))
        is_other = any(thing.kind == "const" and not isinstance(thing.of, int | float) for thing in made)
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
            things = (thing for arg in step.args for thing in e.resolver.things(arg))
            hooks = ("__bool__", "__len__", "__eq__", "__ne__", "__format__", "__str__", "__repr__")
            return boolean(
                is_plain and not any(t.kind == "instance" and e.program.classes.defines(t, *hooks) for t in things)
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
    has_own = any(thing.kind == "instance" for thing in e.resolver.things(step.args[0]))
    if has_own or not all(
        is_surely(arm, "dict") or (_is_given(arm) and not _may_be_given_none(e, arm)) for arm in arms(owner)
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
    things = e.resolver.things(step.args[0])
    if all(
        thing.kind in ("module", "class") or (thing.kind == "external" and "()" not in thing.of) for thing in things
    ):
        return TRUE
    if _callees(e, step):
        found = e.callees(site)
        return boolean(found is not None and not any(_may_fail(e, callee.frame) for callee in found))
    for thing in things:
        if thing.kind == "instance" and (
            classes.defines(thing, "__getattribute__", "__setattr__") or _is_frozen(e, thing, step)
        ):
            return FALSE
        if thing.kind == "instance" and any(
            one.kind in ("getter", "descriptor") for one in e.resolver.lookup(thing, step.data)
        ):
            return FALSE

    def leaf(arm: Value) -> Term:
        if not isinstance(arm, Symbol) or is_outside(arm):
            return FALSE
        is_typed = any(thing.kind == "instance" for thing in arm.things)
        if not (_is_given(arm) or is_typed):
            return FALSE
        return TRUE if arm.is_fresh or not _may_be_given_none(e, arm) else not_(eq(tag(arm), NONE_TAG))

    return project(e.operand(site, 0), leaf)


def _is_frozen(e: Encoding, thing: Thing, step: Instruction) -> bool:
    for cls in (
        (one for sub in e.program.classes.of(thing) for one in e.program.classes.order(sub))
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


def caught(e: Encoding, site: Site) -> Value:
    frame, block = site.frame, site.block
    flow = control_flow(frame.code)
    accident = e.symbol(Role.OUTSIDE, site, site.instruction, ANYTHING)
    edges = flow.entries[block.number]
    found = merge(
        e,
        frame,
        edges,
        flow.dominator[block.number],
        lambda edge: _raised(e, site_of(frame, raiser(edge.source)), accident),
    )
    return found or accident


def _raised(e: Encoding, site: Site, accident: Value) -> Value:
    step = site.instruction
    if step.op is Op.RAISE:
        error = e.operand(site, 0)
        # Raising a class calls it, which may fail if it has a constructor.
        classes = [thing for thing in getattr(error, "things", ()) if thing.kind == "class"]
        may_fail = any(e.program.classes.defines(cls, "__init__", "__new__") for cls in classes)
        is_plain = len(step.args) < 2 or not any(
            t.kind == "const" and t.of is not None for t in e.resolver.things(step.args[1])
        )
        return error if is_plain and not may_fail else choice(e.flag(site), accident, error)
    if not e.deep or not _callees(e, step) or e.completes(site) is TRUE or not (found := e.callees(site)):
        return accident

    def leaf(callee: Callee) -> Value | None:
        frame = callee.frame
        inner = [
            site_of(frame, one) for one in frame.code.instructions if one.block.handler is None and _callees(e, one)
        ]
        value = merge(
            e,
            frame,
            endings(frame, Op.RAISE),
            frame.code.blocks[0],
            lambda edge: e.value(frame, edge.source.end.args[0]),
        )
        if frame.code.is_deferred and value and any("Stop" in str(_lineage(e, arm)) for arm in arms(value)):
            return accident  # Python makes a `RuntimeError` of it.
        for point in inner:
            if e.completes(point) is not TRUE:
                value = (
                    choice(e.flag(site), _raised(e, point, accident), value) if value else _raised(e, point, accident)
                )
        return value

    # Where the cap's own exception is on its way, another may yet come first.
    own = among(found, leaf) or accident
    return choice(
        lambda: or_(e.completes(site), _accident(e, site)),
        accident,
        own,
    )


def matches(e: Encoding, site: Site) -> Term:
    error, wanted = e.operand(site, 0), e.operand(site, 1)
    handlers = [item() for item in wanted.items] if type(wanted) is Items else [wanted]
    return project(error, lambda arm: or_(*(_is_caught(e, arm, handler, site) for handler in handlers)))


def _is_caught(e: Encoding, error: Value, handler: Value, site: Site) -> Term:
    wanted = handler.things[0] if type(handler) is Symbol and len(handler.things) == 1 else None
    name = wanted.of if wanted and wanted.kind == "external" else ""
    lineage = _lineage(e, error)
    if name == "builtins.BaseException":
        return TRUE
    if lineage is not None and wanted is not None and wanted.kind in ("class", "external"):
        if wanted.of in lineage or (name.startswith("builtins.") and getattr(builtins, name[9:], None) in lineage):
            return TRUE
        if wanted.kind == "class" or name.startswith("builtins."):
            return FALSE
    is_accident = type(error) is Symbol and error.role is Role.OUTSIDE
    return e.once(
        ("matches", error, handler),
        lambda: e.flag(getattr(error, "site", None) or site, Role.OUTSIDE if is_accident else Role.WIDENED),
    )


def _lineage(e: Encoding, error: Value) -> list[object] | None:
    """Return all the classes that an exception is an instance of, if they are known."""
    if type(error) is Const and isinstance(error.value, type):
        return list(error.value.__mro__)
    thing = error.things[0] if type(error) is Symbol and len(error.things) == 1 else None
    if thing is None or thing.kind not in ("class", "instance", "external") or thing.detail in (False, "declared"):
        return None
    seen = [] if thing.kind == "external" else e.program.classes.order(thing.of)
    names = (
        [thing.of.removesuffix("()")]
        if thing.kind == "external"
        else [str(base.of) for base in e.program.classes.unseen_bases(thing.of)]
    )
    found = [
        getattr(builtins, name.removeprefix("builtins."), None) if name.startswith("builtins.") else None
        for name in names
    ]
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in found):
        return None
    return [*seen, *(base for cls in found for base in cls.__mro__)]  # type: ignore[union-attr]

"""What a call gives: by a model, by opening it, as an outside answer, or as a value that is not known."""

from __future__ import annotations

import ast

from dataflow.analysis import limits
from dataflow.analysis.encode.arguments import Arguments, arguments
from dataflow.analysis.encode.calls import awaited_call, instance, method_name, returned
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.encode.models import FUNCTIONS, METHODS, Call
from dataflow.analysis.encode.values import Const, Symbol, Truth, Value, arms, is_outside
from dataflow.analysis.encode.variables import abstract_class
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin, is_open, is_standard, may_be_seen
from dataflow.analysis.facts.calls import Targets
from dataflow.analysis.facts.points_to.queries import UNSEEN
from dataflow.analysis.facts.summaries import data_slice, is_abstract
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, per_code, returns, users
from dataflow.analysis.logic.relation import Role
from dataflow.graph import Kind

_EXITS = ("__exit__", "__aexit__")


def result_of_call(e: Encoding, site: Site) -> Value:
    call = site.instruction
    targets = e.program.calls.targets(call)
    is_library = not (targets.functions or targets.classes or targets.is_indirect or targets.method)
    if is_library and len(targets.externals) == 1 and (value := _modelled(e, site, targets.externals[0], None)):
        return value
    is_builtin = targets.method in METHODS and not targets.externals and _is_builtin(e, site, targets)
    if is_builtin and (value := _modelled(e, site, targets.method, call.args[0].args[0])):
        return value
    if method_name(call) in _EXITS and (value := _swallows(e, site, targets)):
        return value
    if targets.classes and not targets.externals and (cls := abstract_class(e.operand(site, 0))):
        given = arguments(e, site.frame, call)
        if (made := instance(e, site, cls, given)) is not None:
            return made
    if not e.deep and (targets.functions or targets.is_indirect):
        e.has_skipped = True
        return e.widened(site)
    if targets.is_indirect and (value := _through_a_variable(e, site)):
        return value
    return _opened(e, site, call) or unopened(e, site, call)


def result_of_await(e: Encoding, site: Site) -> Value:
    call = awaited_call(site.instruction)
    if call is not None and e.deep and (value := _opened(e, site, call)):
        return value
    awaited = e.operand(site, 0)
    is_coroutine = any(
        aval.kind == "deferred" for arm in arms(awaited) if isinstance(arm, Symbol) for aval in arm.avals
    )
    if site.frame.code.kind == "graph" and not is_coroutine:
        return awaited
    if call is not None and is_coroutine:
        return unopened(e, site, call) if e.deep else e.widened(site)
    if site.instruction.data == "await" and call is not None and method_name(call) in _EXITS:
        return awaited
    return e.derived(site, (awaited,))


def _modelled(e: Encoding, site: Site, name: str, receiver: Instruction | None) -> Value | None:
    model = (FUNCTIONS if receiver is None else METHODS).get(name)
    given = arguments(e, site.frame, site.instruction) if model else Arguments()
    if model is None or given.is_open:
        return None
    if receiver is not None:
        given = given._replace(positional=[e.thunk(site.frame, receiver), *given.positional])
    return model(Call(e, site, name, given))


def _is_builtin(e: Encoding, site: Site, targets: Targets) -> bool:
    """Whether a method that a builtin type has is surely that one."""
    receiver = site.instruction.args[0].args[0]
    avals = e.resolver.abstract_values(receiver)
    if any(
        aval.kind == "external" and may_be_seen(aval) and aval.detail == "declared" and not is_standard(aval.of)
        for aval in avals
    ):
        return False
    if not targets.functions and not targets.is_indirect:
        return True
    if not targets.guessed and not targets.is_indirect:
        return False
    value = e.value(site.frame, receiver)
    if all(
        not isinstance(arm, Symbol) or (arm.is_fresh and arm.avals[0].kind == "external") or is_outside(arm)
        for arm in arms(value)
    ):
        return True
    flow = e.points_to.origins(receiver)
    return flow.is_complete and not any(
        t.kind == "instance" for origin in flow.origins for t in e.resolver.abstract_values(origin)
    )


def _through_a_variable(e: Encoding, site: Site) -> Value | None:
    """A clock may be a parameter or an attribute, so that tests can give their own."""
    targets = e.points_to.targets(site.instruction)
    clocks = [name for name in targets.externals if name != UNSEEN]
    if not clocks or targets.functions or targets.is_indirect or not set(clocks) <= library.CLOCKS:
        return None
    e.notes[f"`{site.instruction.args[0].text}` is a clock"] = None
    return _modelled(e, site, clocks[0], None)


def _swallows(e: Encoding, site: Site, targets: Targets) -> Value | None:
    """Return whether a context manager takes an exception, where the manager is not a class of the project."""
    manager = site.instruction.args[0].args[0]
    avals = e.resolver.abstract_values(manager)
    if manager.op is Op.CALL and is_open(avals):
        avals = e.resolver.abstract_values(manager.args[0])
    names = [str(aval.of) for aval in avals if aval.kind == "external"]
    if len(names) == len(avals) and all(map(library.lets_exceptions_through, names)):
        return Const(False)
    if names and all(name.startswith("contextlib.suppress") for name in names):
        return e.symbol(Role.OUTSIDE, site, site.instruction, (builtin("bool"),))
    if names and len(names) == len(avals) and all("contextmanager" in name for name in names) and manager.op is Op.CALL:
        generators = _wrapped(e, manager.args[0])
        if generators and not any(map(_catches, generators)):
            return Const(False)
    if targets.is_certain:
        return None
    return Truth(
        e.flag(site, Role.LIKELY, "a `with` statement may swallow an exception, and skip the rest of its block")
    )


def _wrapped(e: Encoding, callee: Instruction) -> list[Code]:
    """Return the generators that a function made by `contextmanager` may stand for."""
    flow = e.points_to.origins(callee)
    codes = [origin.data for origin in flow.origins if origin.op is Op.CLOSURE]
    return codes if not flow.overflowed else []


def _catches(generator: Code) -> bool:
    """Whether a generator may go on after an exception is thrown in at its `yield`."""
    for step in (step for step in generator.instructions if step.op is Op.SUSPEND and step.data != "await"):
        if step.data == "yield from":
            return True
        queue = [step.block.handler] if step.block.handler else []
        for block in queue:
            if block.end.op is Op.RETURN or any(
                one.op is Op.SUSPEND and one.data == "yield" for one in block.instructions
            ):
                return True
            # The end of a `finally` that an exception entered raises that again.
            is_onward = block.end.op is Op.BRANCH and isinstance(block.end.node, ast.Try)
            targets = block.targets[1:] if is_onward else block.targets
            queue += [target for target in (*targets, block.handler) if target and target not in queue]
    return False


def _opened(e: Encoding, site: Site, call: Instruction) -> Value | None:
    """Return the result of the functions that are called, unless they only fetch an answer."""
    targets, summaries = e.program.calls.targets(call), e.program.summaries
    codes = [code for code, _ in targets.functions]
    if not (codes or targets.is_indirect):
        return None
    if codes and all(is_abstract(code) for code in codes):
        return None
    if _may_count(e, site, call, codes) or (e.is_of_a_state_graph and _gives_an_update(e, site)):
        return e.result(site)
    size = max((len(code.instructions) for code in codes[: limits.INLINE_TARGETS + 1]), default=0)
    is_an_operator = site.frame.code.kind == "graph" and not summaries.is_answer(call)
    passes_on_state = size <= limits.STATE_HELPER and any(map(summaries.passes_on_state, codes))
    is_worthwhile = size <= limits.SMALL_FUNCTION or is_an_operator or passes_on_state
    return e.result(site) if is_worthwhile and e.may_inline(site) else None


def _gives_an_update(e: Encoding, site: Site) -> bool:
    """Whether a call's result is what a node or a router returns, or is spread into that."""
    return all(point.instruction in _returned(point.frame.code) for point in site.chain() if point.frame is not e.root)


@per_code
def _returned(code: Code) -> set[Instruction]:
    found = list(returns(code))
    for value in found:
        sources: list[Instruction] = []
        if value.op is Op.LOAD and type(value.data) is Variable:
            sources = [store.args[0] for store in accesses(code)[value.data] if store.op is Op.STORE]
        elif value.op is Op.CALL and "update" in value.data:
            sources = [value.args[1 + value.data.index("update")]]
        elif value.op is Op.SUSPEND:
            sources = [value.args[0]]
        for user in users(value):
            if is_prim(user, "merge"):
                sources.append(user.args[1])
            elif is_attribute(user) and user.data == "update":
                sources += [arg for call in users(user) for arg in call.args[1:]]
        if value.op is Op.LOAD and type(value.data) is Variable:
            sources += [load for load in accesses(code)[value.data] if load.op is Op.LOAD]
        found += [source for source in dict.fromkeys(sources) if source not in found]
    return set(found)


def _may_count(e: Encoding, site: Site, call: Instruction, codes: list[Code]) -> bool:
    summaries, codes = e.program.summaries, codes[: 2 * limits.INLINE_TARGETS]
    is_told = e.is_told_a_count(site, call)
    return any(summaries.may_count(code) or (is_told and summaries.orders_a_parameter(code)) for code in codes)


def unopened(e: Encoding, site: Site, call: Instruction) -> Value:
    """Return an unknown value, which a witness may pick if it comes from outside."""
    frame, step = site.frame, site.instruction
    targets = e.program.calls.targets(call)
    if targets.is_indirect and e.deep:
        callee = e.value(frame, call.args[0])
        named = [aval for arm in arms(callee) if isinstance(arm, Symbol) for aval in arm.avals]
        is_unseen = bool(named) and all(aval.kind == "external" and library.is_outside(aval.of) for aval in named)
        targets = Targets(externals=[UNSEEN]) if is_unseen else e.points_to.targets(call)
    codes = [code for code, _ in targets.functions]
    if frame.code.kind == "graph" and not codes:
        if call.node.kind is Kind.OPERATOR or call.node.kind in (Kind.ASK, Kind.JOIN, Kind.FORK):
            return e.symbol(Role.OUTSIDE, site, step, ANYTHING)
        return e.widened(site, f"the source of the guard `{call.node.label}` cannot be read")
    line = f" (line {call.position.line})" if call.position else ""
    why = f"it turns on what `{call.args[0].text}` does{line}, which could not be followed"
    is_plain = targets.method in library.READING | library.MUTATING
    if (codes and not is_plain and _may_count(e, site, call, codes)) or (targets.is_indirect and not targets.method):
        return e.widened(site, why)
    is_client = targets.method and any(
        t.kind == "external" and not is_standard(t.of) and t.detail == "declared"
        for t in e.resolver.abstract_values(call.args[0].args[0])
    )
    if (
        is_client
        or any(map(library.is_outside, targets.externals))
        or (targets.method and not is_plain and not _is_standard(e, call))
    ):
        return e.symbol(Role.OUTSIDE, site, step)
    if codes and not targets.classes and not is_plain:
        is_answer = any(e.program.summaries.answers(code) for code in codes[: 2 * limits.INLINE_TARGETS])
        return e.symbol(Role.OUTSIDE, site, step) if is_answer else _computed(e, site, call, why)
    return _computed(e, site, call, why)


def _is_standard(e: Encoding, call: Instruction) -> bool:
    """Whether a method's receiver turns out to be the standard library's, such as a counter or an iterator."""
    if not e.deep:
        return False
    value = e.points_to.targets(call)
    return (value.is_indirect and not value.functions) or any(
        is_standard(name) and not library.is_outside(name) for name in value.externals
    )


def _computed(e: Encoding, site: Site, call: Instruction, why: str) -> Value:
    frame = site.frame
    operands = [*call.args[1:], *(call.args[0].args[:1] if method_name(call) else ())]
    is_stateful = e.program.calls.targets(call).externals[:1] in (
        ["builtins.next"],
        ["itertools.islice"],
        ["builtins.anext"],
    )
    causes = (
        []
        if is_stateful or method_name(call) in library.SHRINKING
        else [e.value(frame, operand) for operand in operands]
        if e.deep
        else []
    )
    if call.args[1:] and (generator := call.args[1]).op is Op.CALL and generator.args[0].op is Op.CLOSURE and e.deep:
        if e.program.summaries.answers(generator.args[0].data):
            causes.append(e.symbol(Role.OUTSIDE, site, generator))
        elif generator.args[1:] and is_prim(generator.args[1], "iter"):
            causes.append(e.value(frame, generator.args[1].args[0]))
    if e.deep and causes and any(_holds_answers(e, frame, operand) for operand in operands):
        causes.append(e.symbol(Role.OUTSIDE, site, call))
    found = e.derived(site, causes)
    e.obstacles[found] = why
    return found


def _holds_answers(e: Encoding, frame: Frame, operand: Instruction) -> bool:
    """Whether an operand is a container, or goes through one, that the function fills with outside answers."""
    if operand.op is Op.CALL and operand.args[0].op is Op.CLOSURE and is_prim(operand.args[-1], "iter"):
        operand = operand.args[-1].args[0]
    value = e.value(frame, operand)
    is_filled = type(value) is Symbol and value.is_fresh and e.is_in_target(value.site) and not value.is_immutable
    return is_filled and any(
        step.op is Op.CALL and e.program.summaries.is_answer(step) for step in data_slice([operand])
    )


def result(e: Encoding, site: Site) -> Value | None:
    found = e.callees(site)
    return returned(e, found) if found else None

"""What it takes for an instruction not to raise, where a loop may be meant to end by that: a cap in a helper, an
index that runs off the end, an iterator that is used up.
"""

from __future__ import annotations

from dataflow.analysis import limits
from dataflow.analysis.encode.arithmetic import length
from dataflow.analysis.encode.calls import awaited_call, method_name
from dataflow.analysis.encode.encoding import Callee, Encoding
from dataflow.analysis.encode.frames import Frame, Site
from dataflow.analysis.encode.numbers import may_be_a_number
from dataflow.analysis.encode.path_conditions import reaches
from dataflow.analysis.encode.values import (
    amount,
    is_only,
    is_outside,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.summaries import is_abstract
from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Variable
from dataflow.analysis.ir.cfg import Edge, control_flow
from dataflow.analysis.ir.chains import accesses, is_prim
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Term, and_, ite, le, lt, not_, scale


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
    codes = functions_run(e, step)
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
    owners = (
        aval for operand in step.args[:1] for aval in e.resolver.abstract_values(operand) if aval.kind == "instance"
    )
    methods = (
        one.of
        for owner in owners
        for one in e.resolver.lookup_code(owner, f"__{step.data}__")
        if one.kind == "function"
    )
    return e.flag(site) if any(map(e.program.summaries.may_raise_at_a_cap, methods)) else TRUE


def functions_run(e: Encoding, step: Instruction) -> list[Code]:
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
    owners = [aval for aval in e.resolver.abstract_values(step.args[0]) if aval.kind == "instance"]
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
    return any(_is_a_step(store.args[0], value.data) for store in stores)


def _is_a_step(value: Instruction, variable: Variable) -> bool:
    is_by_a_helper = value.op is Op.CALL and any(arg.data is variable for arg in value.args[1:])
    return is_by_a_helper or is_prim(value, "add", "iadd", "sub", "isub")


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

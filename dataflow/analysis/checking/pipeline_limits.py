"""Guess whether a pipeline's loop has an exit that depends on a count, a clock or a budget."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis import limits
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.facts.uses import OutOfReadingSteps, TooCommon
from dataflow.analysis.ir import Code, Instruction, Loop, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, returns, users
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.exits import limiters_behind
from dataflow.analysis.limiters.slices import Pass
from dataflow.analysis.roles import Roles
from dataflow.analysis.roles.control_dependence import place_of
from dataflow.analysis.roles.loop_bodies import calls_in, name_of
from dataflow.graph import Graph, Kind, Node, actions

_DECIDING = (Kind.CONDITION, Kind.BREAK, Kind.SWITCH)


def limit_of(program: Program, roles: Roles, graph: Graph, loop: Loop) -> str | None:
    """Return such a test as it is written, nothing if there is none, and None if that is not known."""
    try:
        return _limit(program, roles, graph, loop)
    except (TooCommon, OutOfReadingSteps):
        return None


def _limit(program: Program, roles: Roles, graph: Graph, loop: Loop) -> str | None:
    guards: list[Code] = []
    others: list[Code] = []
    for call in (one for block in loop.blocks for one in block.instructions if isinstance(one.node, Node)):
        node = call.node
        # An inner loop's own tests end that loop, and not this one.
        is_inner = node.loop != loop.name and node.loop is not None and node.id in graph.loops[node.loop].tests
        if isinstance(node.action, actions.Cap) and not is_inner:
            return str(node.label)
        if call.op is Op.CALL:
            targets = program.calls.targets(call)
            codes = [code for code, _ in targets.functions]
            if node.kind not in _DECIDING or is_inner:
                others += codes
            elif not (codes and targets.is_certain):
                return None
            elif getattr(node.action, "counter", None) and (use := _use_of_the_counter(targets.functions)):
                return use.text
            else:
                guards += codes
    guards, others = _with_callees(program, guards), _with_callees(program, others)
    counted = {place for code in (*guards, *others) for place in stepped_in(code)}
    for code in guards:
        if test := next(_limits_in(program, roles, code, counted), None):
            return test.text
    # An operator may set what a guard reads, or raise, at a limit of its own.
    return None if any(next(_limits_in(program, roles, code, counted), None) for code in others) else ""


def _use_of_the_counter(functions: dict[tuple[Code, int], None]) -> Instruction | None:
    for code, _ in functions:
        # `i` comes before `x`, after whatever a method or a partial has bound.
        for parameter in [one for one in code.body.parameters if one.data.default is None][
            -2:-1
        ] or code.body.parameters:
            loads = (one for one in accesses(code)[users(parameter)[0].data] if one.op is Op.LOAD)
            if load := next(loads, None):
                return next((test for test in comparisons_in(code) if load in data_slice([test])), load)
    return None


def _with_callees(program: Program, codes: list[Code]) -> list[Code]:
    found = dict.fromkeys(codes, 0)
    queue = list(found)
    for code in queue:
        for call in calls_in(code.blocks) if found[code] < limits.SUMMARY_DEPTH else ():
            for callee, _ in program.calls.targets(call).functions:
                if callee not in found:
                    found[callee] = found[code] + 1
                    queue.append(callee)
    return queue


def stepped_in(code: Code) -> Iterator[object]:
    """Yield the attributes, keys and shared variables to which some code gives a sum or a difference."""
    for step in code.instructions:
        if step.op is Op.STORE and _is_a_sum(step.args[-1]):
            if not (type(step.data) is Variable and step.data.storage is Storage.LOCAL):
                yield place_of(step)
        elif step.op is Op.CALL:  # As in `replace(x, turn=x.turn + 1)`.
            yield from (name for name, arg in zip(step.data, step.args[1:], strict=True) if _is_a_sum(arg))
        elif step.op is Op.NEW and step.data == "dict":
            pairs = zip(step.args[::2], step.args[1::2], strict=True)
            yield from (key.data for key, value in pairs if key.op is Op.CONST and _is_a_sum(value))


def _is_a_sum(value: Instruction) -> bool:
    """Whether a value is a sum or a difference, or a local variable that is given one."""
    is_local = type(value.data) is Variable and value.data.storage is Storage.LOCAL
    given = (
        [store.args[0] for store in accesses(value.code)[value.data] if store.op is Op.STORE] if is_local else [value]
    )
    return any(is_prim(one, "add", "iadd", "sub", "isub") for one in given)


def comparisons_in(code: Code) -> Iterator[Instruction]:
    for test in code.instructions:
        is_of_text = any(one.op is Op.CONST and type(one.data) not in (int, float) for one in test.args)
        if is_prim(test, *ORDERINGS, "eq", "ne") and not is_of_text:
            yield test


def _limits_in(program: Program, roles: Roles, code: Code, counted: set[object]) -> Iterator[Instruction]:
    for test in comparisons_in(code):
        for part in data_slice([test]):
            is_length = part.op is Op.CALL and name_of(part) == "len"
            is_counter = is_attribute(part) and part.data == "i"  # Of `dataflow.context()`.
            if is_length or is_counter or ((place := place_of(part)) and place in counted):
                yield test
    within = Pass(program, roles.name_graph, code.blocks)
    branches = (block.end.args[0] for block in code.blocks if block.end.op is Op.BRANCH)
    for value in (*branches, *returns(code), *comparisons_in(code)):
        yield from (limiter.test for limiter in limiters_behind(within, value))

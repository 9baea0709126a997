"""A witness as lines of source, and what stood in the way of a verdict."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.encode.encoder import Encoder
from dataflow.analysis.encode.frames import Site, end_of
from dataflow.analysis.encode.loops import Cycle
from dataflow.analysis.encode.path_conditions import ways_out
from dataflow.analysis.encode.recursion import Recursion
from dataflow.analysis.encode.values import Head, Symbol, arms
from dataflow.analysis.ir import Block, Instruction, Op
from dataflow.analysis.ir.cfg import Edge, control_flow, raiser
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.logic.relation import Relation, Role, Var
from dataflow.analysis.logic.terms import not_, subterms
from dataflow.analysis.proof.system import everything
from dataflow.analysis.reasons import no_limit_found, quote, remark
from dataflow.analysis.report import Remark
from dataflow.analysis.witness.recurrent_sets import Witness
from dataflow.graph import Kind, Position, actions
from dataflow.syntax.live import source_text

_MAX_REMARKS = 8
_MAX_ANSWERS = 2


def taken_edges(encoder: Encoder, witness: Witness) -> list[tuple[Edge, bool]]:
    """Return the edges of the pass that repeats, each with whether the witness needs it to go that way."""
    cycle = witness.system.relation
    assert isinstance(cycle, Cycle)
    flow = control_flow(cycle.frame.code)
    if isinstance(cycle, Recursion):
        ends = [site.block for one in cycle.reentries if (site := one.site.within(cycle.frame))]
        onward = {*ends, *flow.leading_to([edge for end in ends for edge in flow.entries[end.number]], None)}
    else:
        assert cycle.loop is not None
        onward = set(flow.repeating(cycle.loop))
    found, queue = [], [cycle.header]
    for block in queue:
        ways, condition = ways_out(block), encoder.conditions.get(end_of(cycle.frame, block))
        if condition is None or len(ways) < 2:
            options = [(way, False) for way in ways if not way.is_raised or len(ways) < 2]
        else:
            options = [
                (way, True) for way, term in zip(ways, (condition, not_(condition)), strict=True) if witness.holds(term)
            ]
        for way, is_needed in options:
            if way.target in onward:
                found.append((way, is_needed))
                queue += [] if way.target in queue else [way.target]
    return found


def witness_remarks(encoder: Encoder, witness: Witness, position: Position | None) -> list[Remark]:
    """Return what the outside answers, and which way each test goes."""
    edges = taken_edges(encoder, witness)
    answers = list(dict.fromkeys(_answers(encoder, witness, {edge.source for edge, _ in edges})))[:_MAX_ANSWERS]
    path = [found for edge, is_needed in edges for found in _on_edge(encoder, edge, is_needed)]
    cycle = witness.system.relation
    if isinstance(cycle, Recursion):
        calls = (one.site.instruction for one in cycle.reentries)
        path += [remark(call.position, f"{quote(call.text)} calls it again") for call in calls][:1]
    if encoder.root.code.kind == "graph":
        path = [*answers, *path]
    else:
        path = sorted(
            [*path, *answers], key=lambda found: (position is None or found.path != position.path, found.line)
        )
    path = list(dict.fromkeys(path))
    path = path if len(path) <= _MAX_REMARKS else [*path[: _MAX_REMARKS // 2], *path[-_MAX_REMARKS // 2 :]]
    return path or [remark(position, "every pass comes back here")]


def _answers(encoder: Encoder, witness: Witness, blocks: set[Block]) -> Iterator[Remark]:
    for var in witness.system.inputs:
        for site in _sources(var) if witness.system.relation.is_free(var) else ():
            outer, step = site.within(encoder.root), site.instruction
            call = step.args[0] if step.op is Op.SUSPEND else step
            if call.op is Op.CALL and outer is not None and (outer.block in blocks or encoder.is_recursive):
                text = call.args[0].text if isinstance(call.node, ast.Call) else call.text
                is_exit = str(call.args[0].data).endswith("exit__")
                yield from (
                    []
                    if is_exit
                    else [remark(call.position, f"{quote(text)} can keep answering so that the tests go this way")]
                )


def _sources(var: Var) -> Iterator[Site]:
    """Yield the calls whose answer a variable is, or is computed from."""
    owner: Symbol | None = getattr(var, "owner", None)
    if owner is None:
        yield from filter(None, [getattr(var, "site", None)])
    queue = [owner] if owner else []
    for symbol in queue:
        if symbol.role is Role.OUTSIDE and symbol.site is not None:
            yield symbol.site
        sources = [symbol.next] if type(symbol) is Head else symbol.causes
        queue += [arm for value in sources for arm in arms(value) if isinstance(arm, Symbol) and arm not in queue]


def _on_edge(encoder: Encoder, edge: Edge, is_needed: bool) -> Iterator[Remark]:
    end = edge.source.end
    is_first = edge == ways_out(edge.source)[0]
    if isinstance(end.node, ast.Continue) and not edge.is_raised:
        yield remark(end.position, "`continue` goes back to the top")
    elif edge.is_raised and is_needed and isinstance(handler := _bare_handler(edge.target), ast.ExceptHandler):
        yield remark(_position(raiser(edge.source), handler), "`except` takes an exception, which can come every time")
    elif end.op is Op.BRANCH and is_needed:
        yield from _test(encoder, end, is_first)


def _bare_handler(block: Block) -> ast.AST | None:
    handlers = getattr(block.instructions[0].node, "handlers", ())
    return handlers[0] if handlers and handlers[0].type is None else None


def _position(step: Instruction, node: ast.AST) -> Position | None:
    return step.code.module.position(node) if step.code.module else None


def _test(encoder: Encoder, end: Instruction, outcome: bool) -> Iterator[Remark]:
    test, node, module = end.args[0], end.node, end.code.module
    if module is None:
        yield from _guard(encoder, end, outcome)
    elif isinstance(node, ast.ExceptHandler) and node.type is not None:
        if outcome:
            yield remark(
                end.position,
                f"{quote('except ' + module.source(node.type))} takes an exception, which can come every time",
            )
    elif is_prim(test, "not") and test.args[0].args and _is_an_exit(test.args[0].args[0]):
        if not outcome:
            yield remark(end.position, "this swallows an exception, and the rest of the block is skipped")
    elif isinstance(node, ast.pattern):
        if outcome and not isinstance(node, ast.MatchAs):
            yield remark(end.position, f"{quote('case ' + end.text)} matches")
    elif isinstance(node, ast.expr) and not is_prim(test, "done") and not _is_a_header(end):
        yield remark(end.position, f"{quote(end.text)} is {'true' if outcome else 'false'}")


def _is_an_exit(value: Instruction) -> bool:
    call = value.args[0] if value.op is Op.SUSPEND else value
    return call.op is Op.CALL and str(call.args[0].data).endswith("exit__")


def _is_a_header(end: Instruction) -> bool:
    loop = end.block.loop
    test = getattr(loop.node, "test", None) if loop else None
    return test is not None and (end.node.end_lineno, end.node.end_col_offset) <= (test.end_lineno, test.end_col_offset)


def _guard(encoder: Encoder, end: Instruction, outcome: bool) -> Iterator[Remark]:
    node = end.node
    if encoder.is_of_a_state_graph:
        if is_prim(end.args[0], "leads") and outcome:
            yield remark(node.position, f"{quote(node.label)} leads to `{end.args[0].args[1].data.label}`")
        return
    if getattr(node, "kind", None) not in (Kind.CONDITION, Kind.BREAK, Kind.SWITCH) or not is_prim(
        end.args[0], "truth"
    ):
        return
    text, position = node.label, node.position
    if isinstance(node.action, actions.Detect):
        if outcome and end.args[0].args[0].op is Op.CHOOSE:
            yield remark(position, "the loop stalls, and `then` runs")
        return
    if (func := getattr(node.action, "func", None)) is not None:
        known = encoder.resolver.memory.reader.describe(func)
        codes = [
            aval.of for aval in encoder.resolver.memory.abstract_values(known) if aval.kind in ("function", "method")
        ]
        text = source_text(known) or text
        position = codes[0].module.position(codes[0].node) if codes else position
    if node.kind is not Kind.SWITCH:
        yield remark(position, f"{quote(text)} is {'true' if outcome else 'false'}")
    elif outcome:
        yield remark(position, f"{quote(text)} gives {end.args[0].args[0].args[1].data}")


def obstacle(encoder: Encoder, relation: Relation) -> str:
    """Say what could not be seen through: first what a counter or its limit rests on, and then any other."""
    tests = (term for term in subterms([relation.back, relation.counted]) if term.op == "le")
    groups = (everything(relation, [test], conditions=False) for test in tests)
    compared = {var for group in groups if any(var.loop is relation for var in group) for var in group}
    found = []
    for var in everything(relation):
        owner: Symbol | None = getattr(var, "owner", None)
        while owner is not None and owner not in encoder.obstacles and owner.parent is not None:
            owner = owner.parent
        why = encoder.obstacles.get(var) or (encoder.obstacles.get(owner) if owner else None)
        if why and not relation.is_free(var):
            rank = (
                var.role is Role.LIKELY,
                "cannot be read" not in why,
                var not in compared,
                "may be changed" not in why,
            )
            found.append((rank, why))
    return min(found, key=lambda entry: entry[0])[1] if found else no_limit_found(relation)

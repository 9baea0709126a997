"""Which loops of a file are listed, and the role of each."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TypeGuard

from dataflow.analysis.facts.abstract_values import is_standard
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import Block, Code, Loop, Op
from dataflow.analysis.ir.chains import per_code
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.report import Role
from dataflow.analysis.roles import retries, waiting
from dataflow.analysis.roles.call_graph import RECEIVERS, Function, NameCallGraph, names_in
from dataflow.analysis.roles.control_dependence import controllers, dominators
from dataflow.analysis.roles.human_input import HumanPrompts, handles_a_terminal
from dataflow.analysis.roles.loop_bodies import calls_in, can_be_left, each_pass_meets, name_of, reached, repeated
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee, sleeps
from dataflow.analysis.roles.recursion import Recursion, Recursions, calls_again, in_order, is_a_retry
from dataflow.syntax.known import Known
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import walk


def may_hold_loops(module: Module) -> bool:
    """Whether `Roles.listed` may find anything. It reads this file's outline, and nothing else."""
    index = module.outline.names
    if index.whiles or any(calls or "flow" in module.outline.words for _, _, _, calls, _, _ in index.fors):
        return True
    name_graph = NameCallGraph(module.project)
    for name in (name for rows in index.functions.values() for row in rows for name in names_in(row[2])):
        owner, _, last = name.rpartition(".")
        if last in index.functions or last in index.classes or owner in RECEIVERS or "*" in index.imported:
            return True
        if (full := name_graph.in_full(module, name)) and not is_standard(full):
            return True
    return False


class Roles:
    """`model_calls` are more dotted names, or patterns for them, that count as calling a model."""

    def __init__(self, program: Program, model_calls: Iterable[str] = ()) -> None:
        self.name_graph = NameCallGraph(program.uses.project)
        self.models = Models(program, self.name_graph, model_calls)
        self._people = HumanPrompts(program, self.name_graph, self.models)
        self._recursions = Recursions(program, self.name_graph)
        self.program = program
        self._waits_for_input: dict[Loop | Recursion, bool] = {}

    def listed(self, module: Module) -> list[Loop | Recursion]:
        """Return in source order each `while`, and each `for` and recursion that drives a model, agent or retry."""
        index = self.name_graph.index(module)
        found: list[tuple[int, Loop | Recursion]] = [(n, loop) for n in index.whiles for loop in _loops_at(module, n)]
        for line, name, start, calls, head, is_left in index.fors:
            may_retry = retries.may_retry(head, calls, is_left)
            if may_retry or self.models.may_call(self.name_graph.function(module, name, start), calls):
                for loop in _loops_at(module, line):
                    least = Callee.TOOL if retries.repeats(loop) else Callee.MODEL
                    if (may_retry and retries.tries_again(loop)) or self.models.first(repeated(loop), least):
                        found.append((line, loop))
        for one in self._recursions.of(module, self._may_matter):
            if is_a_retry(one.cycle) or self.models.first(_blocks(one), Callee.MODEL):
                found.append((one.code.node.lineno, one))
        return [one for _, one in sorted(found, key=lambda pair: pair[0])]

    def agent(self, loop: Loop | Recursion) -> str | None:
        """Return the dotted name, as written, of a call in it that reaches a model or an agent, or else a tool."""
        blocks = _blocks(loop)
        call = self.models.first(blocks, Callee.MODEL) or self.models.first(blocks, Callee.TOOL)
        return None if call is None else name_of(call)

    def waits_for_input(self, loop: Loop | Recursion) -> bool:
        """Whether each pass waits for a person, a request to serve, or whoever feeds or consumes its data."""
        if self._has_a_person(loop):
            return True
        return _is_while(loop) and (self._serves(loop) or waiting.drains(loop) or self._polls_a_run(loop))

    def spending(self, blocks: list[Block]) -> set[Block]:
        """Return those that call a model; or if there are none, a tool; or else those that pause after a failure."""
        return self._calling(blocks) or self._backing_off(blocks)

    def waiting(self, blocks: list[Block]) -> set[Block]:
        """Return those that wait for a person or a request, or that only a person sets off."""
        return {*self._people.prompts(blocks), *waiting.receiving(blocks), *retries.interruptions(blocks)}

    def recurs_on_an_answer(self, recursion: Recursion) -> bool:
        """Whether a failure or a model's answer decides a recursive call, and not the shape of the arguments."""
        codes = in_order(recursion.cycle)
        calls = [call for code in codes for call in calls_again(code, recursion.cycle)]
        tests = [branch.end.args[0] for call in calls for branch, _ in controllers(call.block)]
        asked = (one for one in data_slice(tests) if one.op is Op.CALL and one not in calls)
        return is_a_retry(recursion.cycle) or not tests or any(map(self.models.reached_by, asked))

    def _backing_off(self, blocks: list[Block]) -> set[Block]:
        """Return the pauses after a failure. With no pause, what is tried again has most often been mended first."""
        failed = set(retries.failures_in(blocks, blocks[0].code.node))
        pauses = (call.block for call in calls_in(blocks) if sleeps(name_of(call)))
        return {block for block in pauses if not failed.isdisjoint(dominators(block))}

    def is_representative(self, recursion: Recursion) -> bool:
        """Whether a function gets its cycle's warnings: those that only pass a call on do not."""

        def calls_a_model(code: Code) -> bool:
            again = calls_again(code, recursion.cycle)
            return any(
                self.models.reached_by(call) is Callee.MODEL for call in calls_in(code.blocks) if call not in again
            )

        codes = in_order(recursion.cycle)
        representatives = [*filter(calls_a_model, codes)] or [
            one for one in codes if retries.failures_in(one.blocks, one.node)
        ]
        return recursion.code in (representatives or codes)

    def _calling(self, blocks: list[Block]) -> set[Block]:
        """Return the blocks that call a model, or if there is none, a tool."""
        reached = {block: max(map(self.models.reached_by, calls_in([block])), default=0) for block in blocks}
        most = max(reached.values())
        return {block for block in blocks if reached[block] == most > Callee.OTHER}

    def _polls_a_run(self, loop: Loop) -> bool:
        """A hosted run ends or expires by itself, though it may ask for tools on the way."""
        if not (waiting.watches(loop) and self.agent(loop)):
            return False
        calls = (call for call in calls_in(loop.blocks) if self.models.reached_by(call) is Callee.MODEL)
        return not each_pass_meets(loop, {call.block for call in calls if "submit" not in name_of(call)})

    def role(self, loop: Loop | Recursion) -> Role:
        if self._has_a_person(loop):
            return "interactive"
        if isinstance(loop, Recursion):
            return "retry" if is_a_retry(loop.cycle) else "agent" if self.agent(loop) else "data"
        if _is_while(loop) and waiting.drains(loop):
            return "data"
        if _is_while(loop) and self._serves(loop):
            return "poll" if waiting.has_a_deadline(loop) and can_be_left(loop) and not self.agent(loop) else "service"
        if _is_while(loop) and self._polls_a_run(loop):
            return "poll"
        failed = retries.failures(loop)
        is_named = retries.is_named_a_retry(loop)
        only_on_failure = each_pass_meets(loop, set(failed), raising=True)
        if self.agent(loop):
            return "retry" if only_on_failure or is_named else "agent"
        if only_on_failure and not waiting.has_a_deadline(loop):
            return "retry"
        if is_named and (failed or not waiting.polls(loop) or not _is_while(loop)):
            return "retry"
        if waiting.polls(loop):
            return "poll"
        return "retry" if loop.origin == "for" and retries.tries_again(loop) else "data"

    def failures(self, loop: Loop) -> list[Block]:
        """Return the first blocks of the handlers and branches in a loop that mean "it failed, try again"."""
        return retries.failures(loop)

    def is_a_person(self, operator: Known) -> bool:
        """Whether a pipeline's operator stands for a person, or asks one."""
        return self._people.is_a_person(operator)

    def _serves(self, loop: Loop) -> bool:
        return waiting.serves(loop, has_agent=self.agent(loop) is not None) or retries.restarts_on_a_signal(loop)

    def _may_matter(self, group: list[Function]) -> bool:
        return any(self.models.may_call(one, one.calls) for one in group) or self._recursions.may_retry(group)

    def _has_a_person(self, loop: Loop | Recursion) -> bool:
        if loop not in self._waits_for_input:
            self._waits_for_input[loop] = self._waits_for_a_person(loop)
        return self._waits_for_input[loop]

    def _waits_for_a_person(self, loop: Loop | Recursion) -> bool:
        if isinstance(loop, Recursion):
            return any(self._asks_before_it_recurs(code, loop) for code in in_order(loop.cycle, loop.code))
        prompts = self._people.prompts(loop.blocks)
        if each_pass_meets(loop, set(prompts)):
            return True
        if not (prompts := self._people.prompts(loop.blocks, surely=False)):
            return handles_a_terminal(block for block in loop.blocks if block.loop is loop)
        if (call := self.models.first(repeated(loop), Callee.MODEL)) is None:
            return True
        # A chat may take a queued line in place of a typed one. What is asked after the model's turn is an approval,
        # and a loop that counts its passes is meant to run by itself.
        is_counted = loop.origin == "for" or any(type(node) is ast.Compare for node in walk([loop.node.test]))
        return not is_counted and prompts[0].loop is loop and prompts[0].number < call.block.number

    def _asks_before_it_recurs(self, code: Code, recursion: Recursion) -> bool:
        prompts, first = set(self._people.prompts(code.blocks)), code.blocks[0]
        unasked = reached([first], prompts, None, raising=False) | ({first} - prompts)
        again = calls_again(code, recursion.cycle)
        return bool(prompts and again) and not any(call.block in unasked for call in again)


def _is_while(loop: Loop | Recursion) -> TypeGuard[Loop]:
    return isinstance(loop, Loop) and isinstance(loop.node, ast.While)


def _blocks(loop: Loop | Recursion) -> list[Block]:
    if isinstance(loop, Loop):
        return repeated(loop)
    return [block for code in in_order(loop.cycle, loop.code) for block in code.blocks]


def _loops_at(module: Module, line: int) -> list[Loop]:
    return _loops_by_line(code_of(module.scope.around(line))).get(line, [])


@per_code
def _loops_by_line(code: Code) -> dict[int, list[Loop]]:
    return {loop.node.lineno: [loop] for loop in code.body.loops if loop.origin != "comprehension"}

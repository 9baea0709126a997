"""Which calls and loops wait for a person."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from dataflow.analysis import limits
from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Block, Code, Instruction, Variable
from dataflow.analysis.ir.chains import is_prim
from dataflow.analysis.roles import libraries
from dataflow.analysis.roles.call_graph import NameCallGraph, Search
from dataflow.analysis.roles.callees import decorated, handed, is_a_stub
from dataflow.analysis.roles.loop_bodies import calls_in, each_call_meets, name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import asks_a_person, words
from dataflow.syntax.known import Known, Live, Method
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import last_name

_PERSON = re.compile(r"(^|\.)(User|Human)\w*Agent(\(\))?$|(User|Human)(Proxy)?(Agent)?(\(\))?$")
# A helper that is named so is there to ask, though it may have ways round its prompt.
_ASKING = frozenset("read readline input prompt ask choose select".split())


class HumanPrompts:
    def __init__(self, program: Program, name_graph: NameCallGraph, models: Models) -> None:
        self._program, self._name_graph, self._models = program, name_graph, models
        self._search = Search(name_graph, self._is_a_prompt, limits.PERSON_DEPTH)
        self._asking: dict[tuple[Code, int, bool], bool] = {}

    def prompts(self, blocks: Iterable[Block], *, surely: bool = True) -> list[Block]:
        """Return the blocks that wait for a person. Unless `surely`, a helper may have ways round its prompt."""
        return self._prompts(blocks, limits.PERSON_DEPTH, surely)

    def _prompts(self, blocks: Iterable[Block], depth: int, surely: bool) -> list[Block]:
        return [block for block in blocks if any(self._waits(call, depth, surely) for call in calls_in([block]))]

    def is_a_person(self, operator: Known) -> bool:
        """Whether an operator stands for a person, as AgentScope's `UserAgent` does, or asks one."""
        known = operator.owner if isinstance(operator, Method) else operator
        if isinstance(known, Live) and _PERSON.search(type(known.value).__name__):
            return True
        resolver = self._program.resolver
        if any(map(_stands_for_a_person, resolver.memory.abstract_values(known))):
            return True
        avals = list(resolver.memory.abstract_values(operator))
        avals += [one for aval in avals if aval.kind == "instance" for one in resolver.attribute(aval, "__call__")]
        codes = [aval.of for aval in avals if aval.kind in ("function", "method")]
        return any(self.prompts(code.blocks) for code in codes)

    def _is_a_prompt(self, module: Module, name: str) -> bool:
        return asks_a_person(name) or libraries.is_a_prompt(self._name_graph.in_full(module, name))

    def _waits(self, call: Instruction, depth: int, surely: bool) -> bool:
        name, function = name_of(call), self._name_graph.around(call.code)
        if self._is_a_prompt(function.module, name):
            return True
        # In a notebook, the import is in another cell.
        if name.rpartition(".")[2] == "ask" and any(
            map(libraries.is_a_prompt, self._program.calls.targets(call).externals)
        ):
            return True
        for value in handed(call):
            given = name_of(value)
            if given == "input" and type(value.data) is Variable and not self._program.uses.assignments(value.data):
                return True
            if given.endswith(("stdin.readline", "session.prompt", "console.input", "Prompt.ask")):
                return True
        named = self._name_graph.callees(function, name) if depth else ()
        if not any(self._search.reaches(one) and self._asks(one.code, depth - 1, surely) for one in named):
            return False
        codes = [code for code, _ in self._program.calls.targets(call).functions]
        # One provider among many may be a person, and that attends nothing.
        codes = [code for code in codes or decorated(self._name_graph, call.args[0]) if not is_a_stub(code)]
        return bool(codes) and all(self._asks(code, depth - 1, surely) for code in codes)

    def _asks(self, code: Code, depth: int, surely: bool) -> bool:
        key = code, depth, surely
        if key not in self._asking:
            found = self._prompts(code.blocks, depth, surely)
            is_for_that = not surely and bool(found and words(code.name) & _ASKING) and not self._models.within(code)
            self._asking[key] = is_for_that or each_call_meets(code, set(found))
        return self._asking[key]


def _stands_for_a_person(aval: AbstractValue) -> bool:
    if aval.kind == "external":
        return libraries.is_a_prompt(aval.of) or bool(_PERSON.search(aval.of))
    return aval.kind == "instance" and bool(_PERSON.search(aval.of.name))


def handles_a_terminal(blocks: Iterable[Block]) -> bool:
    """Whether there are handlers for both Ctrl-C and Ctrl-D."""
    clauses = [one.node for block in blocks for one in block.instructions if is_prim(one, "matches")]
    types = (
        part for one in clauses if isinstance(one, ast.ExceptHandler) for part in getattr(one.type, "elts", [one.type])
    )
    return {"EOFError", "KeyboardInterrupt"} <= {last_name(part) for part in types if part}

"""The cycles of the call graph, through resolved calls only."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute
from dataflow.analysis.roles.callees import decorated
from dataflow.analysis.roles.components import cycles
from dataflow.analysis.roles.passes import calls_in, name_of, reached
from dataflow.analysis.roles.retries import failures_in
from dataflow.analysis.roles.sketch import RECEIVERS, Function, Sketch, names_in
from dataflow.analysis.roles.spelling import counts_attempts, sleeps
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import Def


class Recursion(NamedTuple):
    """A function, and the strongly connected component that it is in."""

    code: Code
    cycle: frozenset[Code]


def in_order(cycle: frozenset[Code], first: Code) -> list[Code]:
    def place(code: Code) -> tuple[bool, str, int, int]:
        return code is not first, code.module.path if code.module else "", code.node.lineno, code.node.col_offset

    return sorted(cycle, key=place)


def calls_again(code: Code, cycle: frozenset[Code]) -> list[Instruction]:
    """Return a function's calls of the others in its cycle, or of itself."""
    names = {one.name for one in cycle}
    return [call for call in calls_in(code.blocks) if call.code is code and name_of(call).rpartition(".")[2] in names]


class Recursions:
    def __init__(self, program: Program, sketch: Sketch) -> None:
        self._program, self._sketch = program, sketch

    def of(self, module: Module, may_matter: Callable[[list[Function]], bool]) -> Iterator[Recursion]:
        """Yield a file's recursive functions. A cycle of names is looked into only if it may matter."""
        sketch = self._sketch
        roots = [one for name in sketch.index(module).functions for one in sketch.functions(module, name)]
        for group in cycles(roots, self._named_by):
            if any(one.module is module for one in group) and may_matter(group):
                for cycle in self._resolved(group):
                    own = (code for code in cycle if code.module is module and isinstance(code.node, Def))
                    yield from (Recursion(code, frozenset(cycle)) for code in own)

    def _named_by(self, caller: Function) -> list[Function]:
        return [one for name in names_in(caller.calls) for one in self._sketch.plain_callees(caller, name)]

    def _resolved(self, group: list[Function]) -> Iterator[list[Code]]:
        codes = dict.fromkeys(function.code for function in group)
        members = set(group)

        def successors(code: Code) -> list[Code]:
            caller, found = self._sketch.around(code), []
            for call in (one for one in code.instructions if one.op is Op.CALL):
                if call.args[0].op is Op.CLOSURE:  # A comprehension.
                    found += [call.args[0].data] if call.args[0].data.kind == "function" else []
                elif not members.isdisjoint(self._sketch.plain_callees(caller, name_of(call))):
                    found += [other for other in self._callees(call) if other in codes]
            return found

        return cycles(codes, successors)

    def _callees(self, call: Instruction) -> list[Code]:
        callee = call.args[0]
        if is_attribute(callee) and name_of(callee).rpartition(".")[0] not in RECEIVERS:
            # A wrapper that passes a call on to another object of its base class does not call itself.
            owners = self._program.resolver.things(callee.args[0])
            if not all(one.kind in ("module", "class") or (one.kind == "instance" and one.detail) for one in owners):
                return []
        targets = self._program.calls.targets(call)
        found = [] if targets.guessed else [code for code, _ in targets.functions]
        is_super = name_of(callee).startswith("super.")
        return found if is_super else found + [one for one in decorated(self._sketch, callee) if _is_wrapped(one)]

    def may_retry(self, group: list[Function]) -> bool:
        """Whether the rows of a cycle allow that it retries."""
        names = {one.name for one in group}
        for one in group:
            if any(name.rpartition(".")[2] in names for name in names_in(one.handled)):
                return True
            if any(map(sleeps, names_in(one.calls))):
                return True
            index = self._sketch.index(one.module)
            unit = 1 << index.lines.index(max(line for line in index.lines if line <= one.line))
            if any(
                bits & unit and (counts_attempts(word) or word == "status_code")
                for word, bits in index.mentions.items()
            ):
                return True
        return False

    def retries(self, cycle: frozenset[Code]) -> bool:
        """Whether one of a cycle's calls is made only after a failure or a pause, or counts attempts."""
        for code in cycle:
            again = calls_again(code, cycle)
            signs = {call.block for call in calls_in(code.blocks) if sleeps(name_of(call))}
            signs.update(one.block for one in code.instructions if _counts_an_attempt(one))
            signs.update(failures_in(code.blocks, code.node))
            first = code.blocks[0]
            smooth = reached([first], signs, None, raising=True) | ({first} - signs)
            if signs and any(call.block not in smooth and _is_the_same_work(call) for call in again):
                return True
        return False


def _is_wrapped(code: Code) -> bool:
    """Whether a decorator may hide a function from the resolver, and yet calls it."""
    plain = ("staticmethod", "classmethod", "property", "setter", "overload", "abstractmethod", "override")
    return not all(ast.unparse(one).endswith(plain) for one in code.node.decorator_list)


def _counts_an_attempt(one: Instruction) -> bool:
    is_step = one.op is Op.PRIM and one.data in ("add", "sub", "iadd", "isub") and one.args[1].op is Op.CONST
    return is_step and counts_attempts(name_of(one.args[0]))


def _is_the_same_work(call: Instruction) -> bool:
    """Whether a call is no step of a walk through data, as one that a `for` makes for each item is."""
    loop = call.block.loop
    return loop is None or loop.origin == "while"

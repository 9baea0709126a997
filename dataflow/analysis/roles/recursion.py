"""The cycles of the call graph, through resolved calls only."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.ir.chains import is_attribute
from dataflow.analysis.roles.call_graph import RECEIVERS, Function, NameCallGraph, names_in
from dataflow.analysis.roles.callees import decorated
from dataflow.analysis.roles.loop_bodies import calls_in, name_of, reached
from dataflow.analysis.roles.name_hints import counts_attempts, sleeps
from dataflow.analysis.roles.retries import failures_in
from dataflow.analysis.roles.scc import cycles
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import CONSTRUCTORS, Def


class Recursion(NamedTuple):
    """A function, and the strongly connected component that it is in."""

    code: Code
    cycle: frozenset[Code]


def in_order(cycle: frozenset[Code], first: Code | None = None) -> list[Code]:
    """Return a cycle's functions by their places, so that no answer depends on addresses."""

    def place(code: Code) -> tuple[bool, str, int, int]:
        return code is not first, code.module.path if code.module else "", code.node.lineno, code.node.col_offset

    return sorted(cycle, key=place)


def calls_again(code: Code, cycle: frozenset[Code]) -> list[Instruction]:
    """Return a function's calls of the others in its cycle, or of itself."""
    names = {name for one in cycle for name in _names_of(one)}
    return [call for call in calls_in(code.blocks) if call.code is code and name_of(call).rpartition(".")[2] in names]


class Recursions:
    def __init__(self, program: Program, name_graph: NameCallGraph) -> None:
        self._program, self._name_graph = program, name_graph

    def of(self, module: Module, may_matter: Callable[[list[Function]], bool]) -> Iterator[Recursion]:
        """Yield a file's recursive functions. A cycle of names is looked into only if it may matter."""
        name_graph = self._name_graph
        roots = [one for name in name_graph.index(module).functions for one in name_graph.functions(module, name)]
        for group in cycles(roots, self._named_by):
            if any(one.module is module for one in group) and may_matter(group):
                for cycle in self._resolved(group):
                    own = (code for code in cycle if code.module is module and isinstance(code.node, Def))
                    yield from (Recursion(code, frozenset(cycle)) for code in own)

    def _named_by(self, caller: Function) -> list[Function]:
        return [one for name in names_in(caller.calls) for one in self._name_graph.plain_callees(caller, name)]

    def _resolved(self, group: list[Function]) -> Iterator[list[Code]]:
        codes = dict.fromkeys(function.code for function in group)
        members = set(group)

        def successors(code: Code) -> list[Code]:
            caller, found = self._name_graph.around(code), []
            for call in (one for one in code.instructions if one.op is Op.CALL):
                if call.args[0].op is Op.CLOSURE:  # A comprehension.
                    found += [call.args[0].data] if call.args[0].data.kind == "function" else []
                elif not members.isdisjoint(self._name_graph.plain_callees(caller, name_of(call))):
                    found += [other for other in self._callees(call) if other in codes]
            return found

        return cycles(codes, successors)

    def _callees(self, call: Instruction) -> list[Code]:
        callee = call.args[0]
        if type(callee.data) is Variable:  # A `def` under its own name needs no search of other files.
            values = [store.args[0] for store in self._program.uses.assignments(callee.data) if store.args]
            if values and all(value.op is Op.CLOSURE for value in values):
                return [value.data for value in values]
        if is_attribute(callee) and name_of(callee).rpartition(".")[0] not in RECEIVERS:
            # A wrapper that passes a call on to another object of its base class does not call itself.
            owners = self._program.resolver.abstract_values(callee.args[0])
            if not all(one.kind in ("module", "class") or (one.kind == "instance" and one.detail) for one in owners):
                return []
        targets = self._program.calls.targets(call)
        found = [] if targets.guessed else [code for code, _ in targets.functions]
        is_super = name_of(callee).startswith("super.")
        return found if is_super else found + [one for one in decorated(self._name_graph, callee) if _is_wrapped(one)]

    def may_retry(self, group: list[Function]) -> bool:
        """Whether a cycle of names has a call that is made only to try again."""
        names = {one.name for one in group}
        if not any(self._has_signs(one, names) for one in group):
            return False
        codes = frozenset(one.code for one in group)
        return any(len(_calls_without_failure(code, codes)) < len(calls_again(code, codes)) for code in in_order(codes))

    def _has_signs(self, function: Function, names: set[str]) -> bool:
        if any(name.rpartition(".")[2] in names for name in names_in(function.handled)):
            return True
        index = self._name_graph.index(function.module)
        unit = 1 << index.lines.index(max(line for line in index.lines if line <= function.line))
        mentions = (name for name, units in index.mentions.items() if units & unit)
        return any(counts_attempts(name) or sleeps(name) or name == "status_code" for name in mentions)


def is_a_retry(cycle: frozenset[Code]) -> bool:
    """Whether each way round a cycle has a failure, a pause or a count of attempts on it."""

    def successors(code: Code) -> list[Code]:
        names = {name_of(call).rpartition(".")[2] for call in _calls_without_failure(code, cycle)}
        comprehensions = [one for one in cycle if one.parent is code and not isinstance(one.node, Def)]
        return comprehensions + [one for one in cycle if names & _names_of(one)]

    # A call under another name is not seen here, and must not pass for a cycle that is broken.
    is_seen = all(calls_again(code, cycle) or successors(code) for code in cycle)
    return (is_seen and not any(cycles(cycle, successors))) or any(_counts_its_attempts(code, cycle) for code in cycle)


def _counts_its_attempts(code: Code, cycle: frozenset[Code]) -> bool:
    """Whether a function does nothing but try again: it may have left the count out of one of its calls."""
    calls = calls_again(code, cycle)
    is_counted = any(_counts_an_attempt(one) for call in calls for one in call.args[1:])
    return is_counted and len(cycle) == 1 and not any(map(_is_for_each, calls))


def _calls_without_failure(code: Code, cycle: frozenset[Code]) -> list[Instruction]:
    """Return the calls within a cycle that may be made though nothing failed."""
    signs = {call.block for call in calls_in(code.blocks) if sleeps(name_of(call))}
    signs.update(one.block for one in code.instructions if _counts_an_attempt(one))
    signs.update(failures_in(code.blocks, code.node))
    without_failure = reached(code.blocks[:1], signs, None, raising=True) | ({code.blocks[0]} - signs)
    return [call for call in calls_again(code, cycle) if call.block in without_failure or _is_for_each(call)]


def _names_of(code: Code) -> set[str]:
    return {code.name, code.parent.name} if code.name in CONSTRUCTORS and code.parent else {code.name}


def _is_wrapped(code: Code) -> bool:
    """Whether a decorator may hide a function from the resolver, and yet calls it."""
    plain = ("staticmethod", "classmethod", "property", "setter", "overload", "abstractmethod", "override")
    return not all(ast.unparse(one).endswith(plain) for one in code.node.decorator_list)


def _counts_an_attempt(one: Instruction) -> bool:
    is_step = one.op is Op.PRIM and one.data in ("add", "sub", "iadd", "isub") and one.args[1].op is Op.CONST
    return is_step and counts_attempts(name_of(one.args[0]))


def _is_for_each(call: Instruction) -> bool:
    """Whether a call is a step of a walk through data."""
    loop = call.block.loop
    return loop is not None and loop.origin != "while"

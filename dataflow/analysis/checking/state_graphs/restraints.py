"""Guess whether each way round a state graph's cycle meets a test of a count, a clock, a budget or a supply."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from dataflow.analysis.checking.state_graphs.usage import Usage, key_read
from dataflow.analysis.checking.wired_limits import comparisons_in, stepped_in
from dataflow.analysis.facts import library
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import ITEM, Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim, returns
from dataflow.analysis.limiters.exits import limiters_behind
from dataflow.analysis.limiters.slices import Pass
from dataflow.analysis.roles.dependence import place_of
from dataflow.analysis.roles.passes import name_of
from dataflow.analysis.rules.subject import Restraint
from dataflow.graph import Kind, Loop, Node
from dataflow.graph.channels import Builtin, Decide, Update, model_of
from dataflow.syntax.known import Known


class Restraints:
    def __init__(self, usage: Usage, loop: Loop) -> None:
        self._usage, self._graph, self._loop = usage, usage.graph, loop
        self._channels = model_of(usage.graph).channels
        self._nodes = [node for node in usage.graph.nodes.values() if loop.name in usage.graph.enclosing(node.loop)]

    def find(self) -> Restraint:
        held = {node.id: test for node in self._nodes if (test := next(self._limits(node), None))}
        if not self._comes_round(set(held)):
            return Restraint(next(iter(held.values())).text) if held else Restraint()
        is_unseen = any(node.kind is Kind.SWITCH and self._is_unseen(node) for node in self._nodes)
        return Restraint(None if is_unseen else "")

    def _is_unseen(self, node: Node) -> bool:
        is_a_function = isinstance(node.action, Decide) and isinstance(node.action.func, Known)
        return is_a_function and not self._usage.code_of(node)

    def _comes_round(self, held: set[str]) -> bool:
        graph, loop = self._graph, self._loop
        found = [loop.header]
        for name in (name for name in found if name not in held):
            onward = [edge for edge in graph.outgoing[name] if loop.name not in edge.leaves]
            if any(edge.repeats == loop.name for edge in onward):
                return True
            found += [target for target in dict.fromkeys(edge.target for edge in onward) if target not in found]
        return False

    @cached_property
    def _codes(self) -> list[Code]:
        return list(dict.fromkeys(code for node in self._nodes for code in self._usage.code_of(node)))

    @cached_property
    def _counted(self) -> set[object]:
        """The keys, attributes and shared variables that the cycle steps, less those that it also sets back."""
        counting = (Builtin.REMAINING_STEPS, Builtin.IS_LAST_STEP)
        found: set[object] = {place for code in self._codes for place in stepped_in(code)}
        for key, channel in self._channels.items():
            is_a_sum = channel.reducer is not None and channel.kind in ("int", "float")
            found |= {key} if is_a_sum or channel.reducer in counting else set()
        # What an inner cycle counts and the outer one sets back holds only the inner one.
        own = (code for node in self._nodes if node.loop == self._loop.name for code in self._usage.code_of(node))
        has_inner = any(node.loop != self._loop.name for node in self._nodes)
        return found - {key for code in own if has_inner for key in _set_back(code)}

    @cached_property
    def _resized(self) -> set[object]:
        """The lists that a reducer or the cycle's own code adds to or takes from."""
        found: set[object] = {key for key, channel in self._channels.items() if channel.reducer is not None}
        for code in self._codes:
            for step in code.instructions:
                is_a_method = is_attribute(step) and step.data in library.GROWING | library.SHRINKING
                is_a_slice = step.op is Op.LOAD and step.data is ITEM and is_prim(step.args[1], "slice")
                is_an_item = step.op is Op.STORE and step.data is ITEM and step.args[1].op is not Op.CONST
                if is_a_method or is_a_slice or is_an_item or is_prim(step, "add", "iadd"):
                    found |= self._keys_in(step.args[0])
        return found

    def _keys_in(self, value: Instruction) -> set[object]:
        names = (key_read(step) or (step.data if is_attribute(step) else None) for step in data_slice([value]))
        return {name for name in names if name is not None and (name in self._channels or not self._is_closed)}

    @property
    def _is_closed(self) -> bool:
        return model_of(self._graph).closed

    def _limits(self, node: Node) -> Iterator[Instruction]:
        program, is_a_router = self._usage.program, not isinstance(node.action, Update)
        for code in self._usage.code_of(node):
            branches = [block.end.args[0] for block in code.blocks if block.end.op is Op.BRANCH]
            deciding = set(data_slice([*branches, *returns(code)]))
            for test in (test for test in comparisons_in(code) if test in deciding):
                if any(self._is_a_measure(part, test, is_a_router=is_a_router) for part in data_slice([test])):
                    yield test
            for test in (test for test in branches if is_prim(test, "truth")):
                place = place_of(test.args[0])
                is_managed = getattr(self._channels.get(str(place)), "reducer", None) is Builtin.IS_LAST_STEP
                if is_managed or (is_a_router and self._keys_in(test.args[0]) & self._drained):
                    yield test.args[0]
            within = Pass(program, self._usage.roles.sketch, code.blocks)
            for value in branches if is_a_router else ():
                yield from (limiter.test for limiter in limiters_behind(within, value))

    @cached_property
    def _drained(self) -> set[object]:
        """The lists that the cycle takes from."""
        found: set[object] = set()
        for step in (step for code in self._codes for step in code.instructions):
            is_a_slice = step.op is Op.LOAD and step.data is ITEM and is_prim(step.args[1], "slice")
            is_a_tail = is_a_slice and step.args[1].args[0].op is Op.CONST and bool(step.args[1].args[0].data)
            if is_a_tail or (is_attribute(step) and step.data in library.SHRINKING):
                found |= self._keys_in(step.args[0]) - {"messages"}
        return found

    def _is_a_measure(self, part: Instruction, test: Instruction, *, is_a_router: bool) -> bool:
        if part.op is Op.CALL and name_of(part) in ("len", "sum") and part.args[1:]:
            is_of_emptiness = any(side.op is Op.CONST and side.data in (0, 1) for side in test.args)
            keys = self._keys_in(part.args[1])
            if is_of_emptiness:
                return bool(keys & self._drained)
            return bool(keys & self._resized) if is_a_router else bool(keys & self._resized - {"messages"})
        if part.op is Op.CALL and set(self._usage.program.calls.targets(part).externals) & library.CLOCKS:
            return True
        is_first = any(side.op is Op.CONST and side.data == 0 for side in test.args) and not is_a_router
        return (place := place_of(part)) is not None and place in self._counted and not (is_first and test.data == "eq")


def _set_back(code: Code) -> Iterator[object]:
    """Yield the keys that an update gives a constant number."""
    for step in code.instructions:
        if step.op is Op.NEW and step.data == "dict":
            pairs = zip(step.args[::2], step.args[1::2], strict=True)
            yield from (key.data for key, value in pairs if key.op is value.op is Op.CONST and type(value.data) is int)

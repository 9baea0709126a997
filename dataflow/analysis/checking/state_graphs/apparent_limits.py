"""Guess whether each way round a state graph's cycle meets a test of a count, a clock, a budget or a work list."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from dataflow.analysis import limits
from dataflow.analysis.checking.pipeline_limits import comparisons_in
from dataflow.analysis.checking.state_graphs.usage import Usage, key_read
from dataflow.analysis.facts import library
from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import ITEM, Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim, returns, tested
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.exits import limiters_behind
from dataflow.analysis.limiters.slices import Pass
from dataflow.analysis.roles.control_dependence import name_of_place, place_of
from dataflow.analysis.roles.loop_bodies import each_call_meets, name_of
from dataflow.analysis.roles.name_hints import names_a_count, names_a_limit
from dataflow.analysis.rules.subject import ApparentLimit
from dataflow.graph import Graph, Kind, Node
from dataflow.graph.channels import Builtin, Decide, Update, model_of
from dataflow.syntax.known import Known


class ApparentLimits:
    """A router's tests are there to end a cycle. Most of a node's are not, so one of those must look like a cap."""

    def __init__(self, usage: Usage, graph: Graph, loop: str) -> None:
        self._usage, self._graph, self._loop = usage, graph, graph.loops[loop]
        self._channels = model_of(usage.completed).channels
        self._nodes = [node for node in graph.nodes.values() if loop in graph.enclosing(node.loop)]

    def find(self) -> ApparentLimit:
        routers_first = sorted(self._nodes, key=lambda node: isinstance(node.action, Update))
        held = {node.id: test for node in routers_first if (test := next(self._limits(node), None))}
        if not self._comes_round(set(held)):
            return ApparentLimit(next(iter(held.values())).text) if held else ApparentLimit()
        is_hidden = any(map(self._is_an_unseen_router, self._nodes)) or self._may_count_in_a_subgraph()
        return ApparentLimit(None if is_hidden else "")

    def is_set_back(self, limit: str) -> bool:
        """Whether a limit reads a key to which the cycle also gives a constant number."""
        codes = dict.fromkeys(step.code for step in self._steps)
        read = {
            key
            for step in self._steps
            if is_prim(step, *ORDERINGS) and step.text == limit
            for key in self._keys_in(step)
        }
        return any(key in read for code in codes for key in _set_back(code))

    def _may_count_in_a_subgraph(self) -> bool:
        """Whether a router compares a key with a number, and some node runs a graph that is not looked into."""
        avals, routers = self._usage.program.resolver.abstract_values, (n for n in self._nodes if n.kind is Kind.SWITCH)
        callees = (aval for step in self._steps if step.op is Op.CALL for aval in avals(step.args[0]))
        tests = (test for node in routers for code in self._usage.code_of(node) for test in comparisons_in(code))
        is_compared = any(self._keys_in(test) and not _is_of_emptiness(test) for test in tests)
        return is_compared and any(library.runs_a_state_graph(str(aval.of)) for aval in callees)

    def _is_an_unseen_router(self, node: Node) -> bool:
        is_a_function = isinstance(node.action, Decide) and isinstance(node.action.func, Known)
        return node.kind is Kind.SWITCH and is_a_function and not self._usage.code_of(node)

    def _comes_round(self, held: set[str]) -> bool:
        graph, loop = self._graph, self._loop
        found = [loop.header]
        for name in (name for name in found if name not in held):
            onward = [edge for edge in graph.outgoing[name] if loop.name not in edge.leaves]
            if any(edge.repeats == loop.name for edge in onward):
                return True
            found += [target for target in dict.fromkeys(edge.target for edge in onward) if target not in found]
        return False

    def _limits(self, node: Node) -> Iterator[Instruction]:
        is_a_router, codes = not isinstance(node.action, Update), self._usage.code_of(node)
        for code in codes:
            branches = [block.end.args[0] for block in code.blocks if block.end.op is Op.BRANCH]
            deciding = set(data_slice([*branches, *returns(code)]))
            for test in (test for test in comparisons_in(code) if test in deciding):
                if self._is_a_limit(test) if is_a_router else self._looks_like_a_cap(test, is_own=code is codes[0]):
                    yield test
            for value in (test.args[0] for test in branches if is_prim(test, "truth")):
                channel = self._channels.get(str(place_of(value)))
                is_managed = channel is not None and channel.reducer is Builtin.IS_LAST_STEP
                if is_managed or (is_a_router and self._keys_in(value) & self._drained):
                    yield value
            within = Pass(self._usage.program, self._usage.roles.name_graph, code.blocks)
            for value in branches if is_a_router else ():
                yield from (limiter.test for limiter in limiters_behind(within, value))

    def _is_a_limit(self, test: Instruction) -> bool:
        is_of_emptiness = _is_of_emptiness(test)
        for part in islice(data_slice([test]), limits.LIMITER_STEPS):
            is_a_size = part.op is Op.CALL and (name_of(part) in ("len", "sum") or self._usage.calls_a_counter(part))
            if is_a_size and part.args[1:]:
                keys = self._keys_in(part.args[1])
                is_met = bool(keys & (self._drained if is_of_emptiness else self._resized))
                # The state of a `MessageGraph` is itself the list.
                is_met |= not keys and not is_of_emptiness and self._is_the_state(part.args[1])
            elif part.op is Op.CALL and not library.CLOCKS.isdisjoint(
                self._usage.program.calls.targets(part).externals
            ):
                is_met = True
            else:
                is_met = self._is_counted(part)
            if is_met:
                return True
        return False

    def _is_the_state(self, value: Instruction) -> bool:
        parts = list(islice(data_slice([value]), limits.SMALL_FUNCTION))
        is_whole = not any(step.op is Op.CALL or (step.data is ITEM and step.op is Op.LOAD) for step in parts)
        return not model_of(self._graph).closed and is_whole and any(step.op is Op.PARAM for step in parts)

    def _is_counted(self, part: Instruction) -> bool:
        """One whose key is held in a variable goes by that variable's name."""
        place = place_of(part)
        is_a_lookup = (part.op is Op.CALL and name_of(part).endswith(".get")) or (
            part.op is Op.LOAD and part.data is ITEM
        )
        keys = part.args[1:2] if is_a_lookup else ()
        is_by_name = any(names_a_count(name_of_place(place_of(key))) for key in keys if key.op is not Op.CONST)
        return is_by_name or (place is not None and place in self._counted)

    def _looks_like_a_cap(self, test: Instruction, *, is_own: bool) -> bool:
        texts = [side.text for side in test.args if side.op is not Op.CONST]
        is_named = any(names_a_limit(text) or names_a_count(text) for text in texts)
        numbers = [side.data for side in test.args if side.op is Op.CONST]
        if (test.data not in ORDERINGS and not (is_named and numbers != [0])) or not self._is_a_limit(test):
            return False
        is_of_a_length = any(name_of(part) == "len" for part in data_slice([test]) if part.op is Op.CALL)
        is_of_a_count = any(self._keys_in(side) & self._counted for side in test.args)
        # A count that is kept outside the state, and that only some calls test, is of something rare.
        is_regular = is_of_a_count or (is_own and each_call_meets(test.code, {test.block}))
        return _picks_a_route(test) or (is_regular and (is_named or not is_of_a_length or is_of_a_count))

    @cached_property
    def _steps(self) -> list[Instruction]:
        codes = dict.fromkeys(code for node in self._nodes for code in self._usage.code_of(node))
        return [step for code in codes for step in code.instructions]

    @cached_property
    def _counted(self) -> set[object]:
        """What the cycle steps. What an inner cycle counts and this one sets back holds only the inner one."""
        usage, name = self._usage, self._loop.name
        has_inner = any(node.loop != name for node in self._nodes)
        own = [code for node in self._nodes if has_inner and node.loop == name for code in usage.code_of(node)]
        found = usage.counted_by(code for node in self._nodes for code in usage.code_of(node))
        return found - {key for code in own for key in _set_back(code)}

    @cached_property
    def _resized(self) -> set[object]:
        """The lists that a reducer or the cycle's own code adds to or takes from. A dict's keys may repeat."""
        found: set[object] = {key for key, channel in self._channels.items() if channel.reducer is not None}
        for step in self._steps:
            is_a_method = is_attribute(step) and step.data in library.GROWING
            if is_a_method or is_prim(step, "add", "iadd", "extend", "merge"):
                found.update(*map(self._keys_in, step.args[:2]))
        return found | self._drained

    @cached_property
    def _drained(self) -> set[object]:
        """The lists that the cycle takes from."""
        found: set[object] = set()
        for step in self._steps:
            is_a_slice = step.op is Op.LOAD and step.data is ITEM and is_prim(step.args[1], "slice")
            is_a_tail = is_a_slice and step.args[1].args[0].op is Op.CONST and bool(step.args[1].args[0].data)
            if is_a_tail or (is_attribute(step) and step.data in library.SHRINKING):
                found |= self._keys_in(step.args[0]) - {"messages"}
        return found

    def _keys_in(self, value: Instruction) -> set[object]:
        """Return the keys of the state that a value is computed from."""
        near = islice(data_slice([value]), limits.SMALL_FUNCTION)
        names = (key_read(step) or (step.data if is_attribute(step) else None) for step in near)
        return {name for name in names if name in self._channels}


def _is_of_emptiness(test: Instruction) -> bool:
    numbers = [side.data for side in test.args if side.op is Op.CONST]
    return numbers == [0] or (numbers == [1] and test.data in ("lt", "ge"))


def _picks_a_route(test: Instruction) -> bool:
    """Whether each call of a function makes a test, one side of which returns constant names and nothing else."""
    end = test.block.end
    if end.op is not Op.BRANCH or tested(end)[0] is not test or not each_call_meets(test.code, {test.block}):
        return False
    results = (side.end.args[0] for side in test.block.targets if side.end.op is Op.RETURN and side.end.args)
    parts = (one.args if one.op is Op.NEW and one.data == "tuple" else [one] for one in results)
    return any(all(one.op is Op.CONST and isinstance(one.data, str | tuple) for one in some) for some in parts)


def _set_back(code: Code) -> Iterator[object]:
    """Yield the keys that an update gives a constant number."""
    for step in code.instructions:
        if step.op is Op.NEW and step.data == "dict":
            pairs = zip(step.args[::2], step.args[1::2], strict=True)
            yield from (key.data for key, value in pairs if key.op is value.op is Op.CONST and type(value.data) is int)

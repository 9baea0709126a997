"""The code behind a state graph's nodes, and what it shows of how the state is used. These are guesses."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from dataflow.analysis import limits
from dataflow.analysis.checking.pipeline_limits import stepped_in
from dataflow.analysis.facts.calls import Targets
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.summaries import data_slice, is_deliberate
from dataflow.analysis.ir import ITEM, Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim, returns
from dataflow.analysis.roles import Roles
from dataflow.graph import Graph, Node
from dataflow.graph.channels import Builtin, Channel, model_of
from dataflow.syntax.known import Either, Function, Known, Method, Partial


class Usage:
    def __init__(self, program: Program, roles: Roles, graph: Graph) -> None:
        self.program, self.roles, self.graph = program, roles, graph
        self._codes: dict[int, list[Code]] = {}  # By action, which a peeled graph shares.

    def code_of(self, node: Node) -> list[Code]:
        """Return a node's or a router's functions, and then those that they plainly call."""
        if id(node.action) not in self._codes:
            self._codes[id(node.action)] = self._with_helpers(_parts(node.action))
        return self._codes[id(node.action)]

    def _with_helpers(self, parts: Iterable[Known]) -> list[Code]:
        program, targets = self.program, Targets()
        for part in parts:
            program.calls.add(targets, program.resolver.memory.abstract_values(part))
        depths = {code: 0 for code, _ in targets.functions}
        found = list(depths)
        for code in found:
            if depths[code] < limits.SUMMARY_DEPTH and len(found) < limits.GRAPH_HELPERS:
                near = (*code.body.children, *program.summaries.callees(code), *self._objects_called(code))
                new = [one for one in dict.fromkeys(near) if one not in depths]
                depths |= dict.fromkeys(new, depths[code] + 1)
                found += new
        return found

    def _objects_called(self, code: Code) -> list[Code]:
        """Return the `__call__` of each object that a function calls, as a node does that hands over to an agent."""
        targets = (self.program.calls.targets(step) for step in code.instructions if step.op is Op.CALL)
        return [callee for one in targets for callee, _ in one.functions if callee.name == "__call__"]

    @cached_property
    def codes(self) -> list[Code]:
        return list(dict.fromkeys(code for node in self.graph.nodes.values() for code in self.code_of(node)))

    @cached_property
    def counted(self) -> set[object]:
        return self.counted_by(self.codes)

    def counted_by(self, codes: Iterable[Code]) -> set[object]:
        """Return the keys, attributes and shared variables that some code steps, and the keys that LangGraph does."""
        found: set[object] = {"langgraph_step", *(place for code in codes for place in stepped_in(code))}
        for key, channel in model_of(self.graph).channels.items():
            is_a_sum = channel.reducer is not None and channel.kind in ("int", "float")
            if is_a_sum or channel.reducer in (Builtin.REMAINING_STEPS, Builtin.IS_LAST_STEP):
                found.add(key)
            elif channel.kind in ("list", "dict", "set", "str"):
                found.discard(key)
        return found - {"messages"}

    def calls_a_counter(self, step: Instruction) -> bool:
        """Whether a call is of a function that returns how often a loop of its own did something."""
        targets = self.program.calls.targets(step) if step.op is Op.CALL else Targets()
        parts = (part for code, _ in targets.functions for part in data_slice(returns(code)))
        return not targets.guessed and any(is_prim(part, "add", "iadd") and _is_by_one(part) for part in parts)

    def asks_a_person(self, node: Node) -> bool:
        return any(map(self.roles.is_a_person, _parts(node.action)))

    def stops(self) -> set[str]:
        """Return the nodes at which a run may be meant to fail."""
        ends = ((node, b.end) for node in self.graph.nodes.values() for c in self.code_of(node) for b in c.blocks)
        return {node.id for node, end in ends if end.op is Op.RAISE and is_deliberate(end)}

    @cached_property
    def completed(self) -> Graph:
        """The graph with each key's fallbacks, and with the keys that its code reads if its schema cannot be seen."""
        model, channels = model_of(self.graph), dict(model_of(self.graph).channels)
        if not model.closed and not model.is_one_value:
            channels.setdefault("messages", Channel(Builtin.MESSAGES, "list", guessed=True))
        for step in (step for code in self.codes for step in code.instructions):
            key = key_read(step)
            if key is not None and (key in channels or not model.closed):
                channel = channels.setdefault(key, Channel(guessed=True))
                given = [one.data for one in step.args[2:] if one.op is Op.CONST and type(one.data) is int]
                channels[key] = channel._replace(fallbacks=tuple(dict.fromkeys([*channel.fallbacks, *given])))
        return replace(self.graph, context=model._replace(channels=channels))


def key_read(step: Instruction) -> str | None:
    """Return the key of `state["key"]` or `state.get("key")`."""
    is_get = step.op is Op.CALL and is_attribute(step.args[0]) and step.args[0].data == "get" and bool(step.args[1:])
    key = step.args[1] if is_get or (step.op is Op.LOAD and step.data is ITEM) else None
    return key.data if key is not None and key.op is Op.CONST and type(key.data) is str else None


def _is_by_one(total: Instruction) -> bool:
    return total.block.loop is not None and any(side.op is Op.CONST and side.data == 1 for side in total.args)


def _parts(action: object) -> list[Known]:
    """Return a node's callable, and those that it holds, as a decorator's wrapper holds the one that it wraps."""
    func = getattr(action, "func", None)
    if isinstance(func, Graph):
        return [part for node in func.nodes.values() for part in _parts(node.action)]
    found = [one for one in (func, *getattr(action, "tools", ())) if isinstance(one, Known)]
    for known in found:
        held: Iterable[Known] = ()
        if isinstance(known, Function):
            captured = (one for one in known.captured.values() if isinstance(one, Function | Method | Partial))
            held = [*captured, *([replace(known, wrappers=())] if known.wrappers else [])]
        elif isinstance(known, Method | Partial):
            held = [known.func]
        elif isinstance(known, Either):
            held = known.options
        found += [one for one in held if not any(one is other for other in found)]
    return found

"""A state graph's cycle with its verdict, as its recursion limit leaves that."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from dataflow.analysis.checking.checked_loops import EncodedLoop
from dataflow.analysis.checking.deciding import Decision
from dataflow.analysis.checking.human_input import HumanInput
from dataflow.analysis.checking.state_graphs.apparent_limits import ApparentLimits
from dataflow.analysis.checking.state_graphs.usage import Usage
from dataflow.analysis.cost.expressions import named
from dataflow.analysis.facts.uses import OutOfReadingSteps, TooCommon
from dataflow.analysis.lower.supersteps import schedule_of
from dataflow.analysis.rules.subject import ApparentLimit, Cutoff
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Kind, Loop, Node
from dataflow.graph.channels import Update, model_of


class StateCycle(EncodedLoop):
    """Any node counts as an agent."""

    def __init__(self, usage: Usage, loop: Loop, decision: Decision, human_input: HumanInput) -> None:
        super().__init__(loop.name, loop.origin, loop.position, decision)
        self._usage, self._human_input, self._is_faulty = usage, human_input, decision.is_faulty
        self.graph, self.loop = usage.graph, loop
        # A witness that cannot say how it gets round a limit may have taken the count for an outside answer.
        if self.outcome.verdict in ("unbounded", "infinite") and self.cap is None and self._seems_limited:
            why = f"it may be capped by `{self._apparent_limit.limit}`, which could not be followed"
            self.outcome = Outcome("unknown", self.outcome.relation, obstacle=why)
        if self.outcome.verdict not in ("bounded", "conditional", "timed") and not self._is_faulty:
            self._apply_the_recursion_limit()

    @property
    def _seems_limited(self) -> bool:
        limit = self._apparent_limit.limit
        return not self._apparent_limits.is_set_back(limit) if limit else False

    def _apply_the_recursion_limit(self) -> None:
        limit = model_of(self.graph).limit
        if limit is None:
            return
        given = f"`recursion_limit` is {limit.steps}, as at line {limit.position.line}"
        if not limit.binds:
            remark = f"; a run ends in an error if {given}, but other callers may set no limit"
            self.outcome = replace(self.outcome, remark=remark)
            return
        if self.cap is not None:  # It is defeated all the same, and the witness shows how.
            _ = self.witness, self.cycle
        reason = f"only the recursion limit ends it, and with an error: `GraphRecursionError` after {limit.steps} steps"
        most = named(limit.most) if isinstance(limit.most, str) else limit.most
        bound = None if schedule_of(self.graph).overlaps else most
        self.outcome = Outcome("conditional", self.outcome.relation, bound, None, [given], [given], remark=reason)

    @cached_property
    def cycle(self) -> list[str]:
        nodes = (block.end.node for block in self.taken)
        return list(dict.fromkeys(n.id for n in nodes if isinstance(n, Node) and self.graph.nodes.get(n.id) is n))

    @cached_property
    def _nodes(self) -> list[Node]:
        return [node for node in self.graph.nodes.values() if self.loop.name in self.graph.enclosing(node.loop)]

    @cached_property
    def agent(self) -> str | None:
        operators = [node for node in self._nodes if node.kind is Kind.OPERATOR]
        repeated = [node for node in operators if node.id in self.cycle and not self._human_input.is_a_person(node)]
        return next((node.label for node in (*repeated, *operators)), None)

    @cached_property
    def waits_for_input(self) -> bool:
        return self._human_input.of(self.loop)

    @cached_property
    def _apparent_limits(self) -> ApparentLimits:
        return ApparentLimits(self._usage, self.graph, self.loop.name)

    @cached_property
    def _apparent_limit(self) -> ApparentLimit:
        try:
            return self._apparent_limits.find()
        except (TooCommon, OutOfReadingSteps):
            return ApparentLimit()

    @cached_property
    def apparent_limit(self) -> ApparentLimit:
        is_withdrawn = self.outcome.relation is None and bool(model_of(self.graph).gaps)
        is_open = self.outcome.verdict == "unknown" and not self._is_faulty and not is_withdrawn
        return self._apparent_limit if is_open else ApparentLimit()

    @cached_property
    def cutoff(self) -> Cutoff | None:
        limit, bound = model_of(self.graph).limit, self.outcome.bound
        if self.outcome.verdict != "bounded" or not isinstance(bound, int) or self.outcome.proof is None:
            return None
        if limit is None or not limit.binds or limit.resumed or not isinstance(limit.steps, int):
            return None
        steps = self._shortest_pass()
        is_cut_off = (bound - 1) * steps + 1 > limit.steps
        return Cutoff(limit.steps, limit.position, steps, bound) if is_cut_off else None

    def _shortest_pass(self) -> int:
        """Return the fewest supersteps in which the cycle comes round."""
        graph, loop = self.graph, self.loop
        steps, found = {loop.header: 0}, []
        queue = [loop.header]
        for name in queue:
            after = steps[name] + isinstance(graph.nodes[name].action, Update)
            for edge in (edge for edge in graph.outgoing[name] if loop.name not in edge.leaves):
                if edge.repeats == loop.name:
                    found.append(after)
                elif after < steps.get(edge.target, after + 1):
                    steps[edge.target] = after
                    queue.append(edge.target)
        return min(found, default=1)

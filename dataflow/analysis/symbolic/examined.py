"""One loop with its verdict, and what the rules want to know of it."""

from __future__ import annotations

from functools import cached_property

from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.report import Remark
from dataflow.analysis.rules.subject import Cap, Examined
from dataflow.analysis.rules.unreachable_node import reads_a_setting
from dataflow.analysis.symbolic import explaining
from dataflow.analysis.symbolic.caps import find_defeated_cap
from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.loops import as_run
from dataflow.analysis.symbolic.purposes import asks_a_person, is_a_person
from dataflow.analysis.verdicts import Outcome
from dataflow.errors import fault
from dataflow.graph import Graph, Kind, Loop, Node
from dataflow.syntax.known import Known, Partial


class WalkedLoop(Examined):
    def __init__(self, graph: Graph, loop: Loop, outcome: Outcome, effects: Effects) -> None:
        super().__init__(loop.name, loop.origin, loop.position, outcome, has_tests=bool(loop.tests))
        self.graph, self.loop, self.effects = graph, loop, effects
        self._explain()

    def _explain(self) -> None:
        """Work out now all that reads the walk again, as a verdict that cannot be explained is `unknown`."""
        try:
            if self.report.verdict in ("unbounded", "infinite"):
                _ = self.agent, self.is_attended
        except Exception as error:
            self.outcome = Outcome("unknown", obstacle=fault(error))
            for name in ("report", "witness", "cycle", "cap", "nodes"):
                vars(self).pop(name, None)

    @cached_property
    def witness(self) -> list[Remark]:
        return explaining.witness_remarks(self.outcome.witness, self.cap) if self.outcome.witness else []

    @cached_property
    def cycle(self) -> list[str]:
        edges = explaining.taken_edges(self.outcome.witness) if self.outcome.witness else []
        return list(dict.fromkeys(edge.source for edge in edges))

    def obstacle(self, relation: Relation) -> str:
        return explaining.obstacle(as_run(relation))

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes of the cycle that can repeat, with those of the loops inside it."""
        graph = self.graph
        cycle = set(self.cycle)
        inside = (node for node in graph.nodes.values() if self.loop.name in graph.enclosing(node.loop))
        return [node for node in inside if not cycle or node.id in cycle or node.loop != self.loop.name]

    @cached_property
    def agent(self) -> str | None:
        """The name of a model, agent or tool that the loop calls. Any operator of a graph is an agent."""
        return next((node.label for node in self.nodes if node.kind is Kind.OPERATOR), None)

    @cached_property
    def is_attended(self) -> bool:
        """Whether each pass waits for a person."""
        return any(getattr(node.action, "pauses", False) or self._is_a_person(node) for node in self.nodes)

    def _is_a_person(self, node: Node) -> bool:
        func, effects = getattr(node.action, "func", None), self.effects
        return isinstance(func, Known) and (
            is_a_person(func) or any(asks_a_person(effects, scope) for scope in effects.scopes_of(func))
        )

    @cached_property
    def cap(self) -> Cap | None:
        """The cap that the witness gets round, if its author meant it to end the loop."""
        return find_defeated_cap(self.outcome.witness) if self.outcome.witness else None


def guard_reads_a_setting(effects: Effects, node: Node) -> bool:
    func = getattr(node.action, "func", None)
    return isinstance(func, Known) and (any(map(reads_a_setting, effects.scopes_of(func))) or isinstance(func, Partial))

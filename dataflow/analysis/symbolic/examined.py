"""One loop with its verdict, and what the rules want to know of it."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import cached_property

from dataflow.analysis.effects import Effects
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import and_, not_, or_
from dataflow.analysis.proof.system import Theory
from dataflow.analysis.purposes import Purposes, is_failure, is_refusal, moves_on
from dataflow.analysis.report import Remark
from dataflow.analysis.rules.subject import Cap, Examined, Flaw
from dataflow.analysis.rules.unreachable_node import reads_a_setting
from dataflow.analysis.symbolic import explaining
from dataflow.analysis.symbolic.caps import find_defeated_cap
from dataflow.analysis.symbolic.loops import as_run
from dataflow.analysis.verdicts import Outcome
from dataflow.errors import fault
from dataflow.graph import Graph, Kind, Loop, Node, On
from dataflow.graph.channels import StateModel
from dataflow.syntax import steps
from dataflow.syntax.known import Partial
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import dotted


class WalkedLoop(Examined):
    def __init__(self, graph: Graph, loop: Loop, outcome: Outcome, purposes: Purposes) -> None:
        super().__init__(loop.name, loop.origin, loop.position, outcome, has_tests=bool(loop.tests))
        self.graph, self.loop, self.purposes = graph, loop, purposes
        if self.statement is not None:
            self.is_statement, self.test_is_constant = True, isinstance(self.statement[0].test, ast.Constant)
        if isinstance(graph.context, StateModel):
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
    def statement(self) -> tuple[ast.While, Scope] | None:
        """The loop's syntax, if it is a `while` statement."""
        step, scope = self.graph.nodes[self.loop.header].action, self.graph.context
        is_while = isinstance(step, steps.Test) and isinstance(step.statement, ast.While) and isinstance(scope, Scope)
        return (step.statement, scope) if is_while else None  # type: ignore[attr-defined, return-value]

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
        if self.statement is None:
            return next((node.label for node in self.nodes if node.kind is Kind.OPERATOR), None)
        call = self.purposes.model_call(*self.statement)
        return None if call is None else dotted(call)

    @cached_property
    def is_attended(self) -> bool:
        """Whether each pass waits for a person, or for a request to serve."""
        purposes = self.purposes
        if self.statement is not None:
            loop, scope = self.statement
            return purposes.asks_a_person([loop.test, *loop.body], scope) or purposes.serves(loop, scope)
        return any(
            node.kind is Kind.ASK or getattr(node.action, "pauses", False) or self._is_a_person(node)
            for node in self.nodes
        )

    def _is_a_person(self, node: Node) -> bool:
        func, effects = getattr(node.action, "func", None), self.purposes.effects
        if func is None:
            return False
        known = effects.names.live.describe(func)
        return self.purposes.is_a_person(known) or any(
            self.purposes.asks_a_person(scope.body, scope) for scope in effects.scopes_of(known)
        )

    @cached_property
    def retries(self) -> bool:
        """Whether the loop goes on only because something failed."""
        if self.outcome.relation is None or self.statement is None:
            return False
        run = as_run(self.outcome.relation)
        taken = [(guard, self.graph.nodes[edge.source].action) for guard, edge in run.trail if edge.on is On.TRUE]
        caught = [(guard, step.handler) for guard, step in taken if isinstance(step, steps.Catch)]
        failed = or_(
            *(guard for guard, one in caught if is_failure(one) and not moves_on(one, self.statement[0])),
            *(guard for guard, step in taken if isinstance(step, steps.Test) and is_refusal(step.test)),
        )
        with suppress(OutOfWork):
            system = Theory(Solver()).system(run, [failed])
            smooth = and_(system.premise, system.back, not_(system.theory.rewrite(failed)))
            return failed.op != "const" and not system.solver.satisfiable(
                smooth, system.one_pass(dict(system.next)).rename(smooth)
            )
        return False

    @cached_property
    def cap(self) -> Cap | None:
        """The cap that the witness gets round, if its author meant it to end the loop."""
        cap = find_defeated_cap(self.outcome.witness) if self.outcome.witness else None
        if cap is None or self.statement is None:
            return cap.plain() if cap else None
        if cap.in_handler and (cap.flaw is Flaw.RESET or (self.agent and not self.retries)):
            return None  # It counts failures, or failures in a row, and does that properly.
        return cap.plain() if cap.named_as_cap or self.agent or self.retries else None


def guard_reads_a_setting(effects: Effects, node: Node) -> bool:
    known = effects.names.live.describe(getattr(node.action, "func", None))
    return any(map(reads_a_setting, effects.scopes_of(known))) or isinstance(known, Partial)

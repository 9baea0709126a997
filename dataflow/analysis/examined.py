"""One loop with its verdict, and what the rules want to know of it."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from dataflow.analysis import explaining
from dataflow.analysis.caps import DefeatedCap, Flaw, find_defeated_cap
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import and_, not_, or_
from dataflow.analysis.proof.system import Theory
from dataflow.analysis.prover import Outcome
from dataflow.analysis.purposes import Purposes, is_failure, is_refusal, moves_on
from dataflow.analysis.report import Finding, LoopReport, Remark, Severity
from dataflow.graph import Graph, Kind, Loop, Node, On, Position
from dataflow.syntax import steps
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import dotted


@dataclass
class Examined:
    graph: Graph
    loop: Loop
    outcome: Outcome
    purposes: Purposes

    @cached_property
    def report(self) -> LoopReport:
        outcome, position = self.outcome, self.loop.position or Position("", 0)
        witness = outcome.witness
        return LoopReport(
            name=self.loop.name,
            path=position.path,
            line=position.line,
            origin=self.loop.origin,
            verdict=outcome.verdict,
            bound=outcome.bound,
            reason=explaining.reason(outcome, self.cap),
            assumes=outcome.assumes,
            witness=explaining.witness_remarks(witness, self.cap) if witness else [],
            cycle=list(dict.fromkeys(edge.source for edge in explaining.taken_edges(witness))) if witness else [],
        )

    def finding(
        self, rule: str, severity: Severity, message: str, label: str, help: str, related: list[Remark] | None = None
    ) -> Finding:
        path, line, column = self.loop.position or Position("", 0)
        return Finding(rule, severity, path, line, column, message, help, related or [], label)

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
        cycle = set(self.report.cycle)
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
        run = self.outcome.run
        if run is None or self.statement is None:
            return False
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
    def cap(self) -> DefeatedCap | None:
        """The cap that the witness gets round, if its author meant it to end the loop."""
        cap = find_defeated_cap(self.outcome.witness) if self.outcome.witness else None
        if cap is None or self.statement is None:
            return cap
        if cap.in_handler and (cap.flaw is Flaw.RESET or (self.agent and not self.retries)):
            return None  # It counts failures, or failures in a row, and does that properly.
        return cap if cap.named_as_cap or self.agent or self.retries else None

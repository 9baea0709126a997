"""Whether a pipeline's loop can go round and round without a person."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass

from dataflow.analysis.encode.encoding import TooLarge
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import and_, not_
from dataflow.analysis.proof.system import Theory
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Edge, Graph, Loop, Node, On, actions


@dataclass
class HumanInput:
    """`reached` has the nodes that a run can come to, and `outcomes` the verdict on each loop."""

    graph: Graph
    reached: Set[str]
    outcomes: dict[str, Outcome]
    is_a_person: Callable[[Node], bool]

    def of(self, loop: Loop) -> bool:
        """Whether a loop has a person, whom no pass that can repeat gets round."""
        graph = self.graph
        inside = (node for node in graph.nodes.values() if loop.name in graph.enclosing(node.loop))
        if not any(map(self.is_a_person, inside)):
            return False
        return not any(
            edge.repeats == loop.name for edge in self._edges_without_input(loop, loop.header, self._inner(loop))
        )

    def _inner(self, loop: Loop) -> frozenset[str]:
        """Return the loops that begin where a loop does, and so begin anew with each of its passes."""
        alike = (other for other in self.graph.loops.values() if other.header == loop.header and other is not loop)
        return frozenset(other.name for other in alike if loop.name in self.graph.enclosing(other.name))

    def _edges_without_input(
        self, loop: Loop, start: str, fresh: frozenset[str], end: str | None = None
    ) -> Iterator[Edge]:
        """Yield the edges that one pass can take with no person, from a node up to `end`.

        A state is a node, and the inner loops that have been entered and have made no pass yet.
        """
        graph, states = self.graph, [(start, fresh)]
        seen = set(states)
        for name, fresh in states:
            node = graph.nodes[name]
            if name not in self.reached or self.is_a_person(node) or self._has_a_waiting_branch(loop, node):
                continue
            for edge in graph.outgoing[name]:
                if loop.name in edge.leaves or self._skips(edge, fresh) or self._runs_out(loop, node, edge):
                    continue
                yield edge
                entered = _entered(graph, edge) | {one for one in fresh if edge.target in graph.loops[one].tests}
                state = edge.target, entered - {edge.repeats}
                if edge.repeats != loop.name and edge.target != end and state not in seen:
                    seen.add(state)
                    states.append(state)
                if _is_a_map(node) and (state := (self._join(node), frozenset())) not in seen:  # It may have no items.
                    seen.add(state)
                    states.append(state)

    def _has_a_waiting_branch(self, loop: Loop, fork: Node) -> bool:
        """A join waits for every branch."""
        if not isinstance(fork.action, actions.Split) or _is_a_map(fork):
            return False
        join, starts = self._join(fork), self.graph.outgoing[fork.id]
        branches = (self._edges_without_input(loop, edge.target, _entered(self.graph, edge), join) for edge in starts)
        return not all(any(edge.target == join for edge in branch) for branch in branches)

    def _join(self, fork: Node) -> str:
        return next(node.id for node in self.graph.nodes.values() if getattr(node.action, "opener", None) == fork.id)

    def _skips(self, edge: Edge, fresh: frozenset[str]) -> bool:
        """Whether an edge leaves an inner loop before a first pass that the loop is sure to make."""
        left = (name for name in edge.leaves if name in fresh and edge.source in self.graph.loops[name].tests)
        return any(_makes_a_pass(self.outcomes[name]) for name in left)

    def _runs_out(self, loop: Loop, node: Node, edge: Edge) -> bool:
        """Whether an edge passes a topology's limit, which a loop that may go on for ever cannot keep doing."""
        cap = node.action
        if not isinstance(cap, actions.Cap) or edge.on is not On.TRUE or cap.counter in self.graph.loops:
            return False
        resets = (one for one in self.graph.edges if one.counters.get(cap.counter) == "reset")
        is_reset = any(loop.name in self.graph.enclosing(self.graph.nodes[one.source].loop) for one in resets)
        return not is_reset and self.outcomes[loop.name].verdict != "bounded"


def _entered(graph: Graph, edge: Edge) -> frozenset[str]:
    return frozenset(name for name, change in edge.counters.items() if change == "reset" and name in graph.loops)


def _is_a_map(node: Node) -> bool:
    return isinstance(node.action, actions.Split) and node.action.items is not None


def _makes_a_pass(outcome: Outcome) -> bool:
    """Whether a loop's tests are sure to let its first pass through."""
    if (relation := outcome.relation) is None:
        return False
    with suppress(OutOfWork, TooLarge):
        system = Theory(Solver()).system(relation, [relation.exits], deep=True)
        leaves = and_(system.premise, system.theory.rewrite(relation.exits), not_(system.counted))
        return not system.solver.satisfiable(system.one_pass(dict(system.entry)).rename(leaves))
    return False

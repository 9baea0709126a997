"""Walk a graph from its start to its end, merging paths where they meet and summarising each loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataflow.analysis.logic.terms import FALSE, ONE, TRUE, ZERO, Term, add, and_, eq, number, or_
from dataflow.analysis.supersteps import handlers as supersteps
from dataflow.analysis.symbolic import steps  # noqa: F401  (It fills HANDLERS.)
from dataflow.analysis.symbolic.handlers import HANDLERS, follow
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.scalars import amount, project
from dataflow.analysis.symbolic.state import State, merge
from dataflow.analysis.symbolic.statements import RETURNED
from dataflow.analysis.symbolic.values import NONE, Const, Ref, Value, from_number
from dataflow.graph import Edge, Graph, Kind, Loop, Node, On
from dataflow.graph.channels import StateModel
from dataflow.graph.regions import regions_of
from dataflow.syntax.flow import flow_graph

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

Inbox = dict[str, list[State]]
# States that leave a region, each with its edge; with none, an exception that has no handler here.
Leaving = list[tuple[Edge | None, State]]


class Walker:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self.node: Node = machine.graph.nodes[machine.graph.start]  # The root graph's node in hand.
        self.stops: set[str] = set()  # Nodes that a run is seen to enter and perhaps not leave.

    @property
    def label(self) -> str:
        return self.node.label

    def counter(self, name: str | None) -> Value:
        """Return a counter of the graph in hand."""
        return self.m.state.vars.get((self.m.frame, ("counter", name))) or self.m.unknown()

    def walk_root(self) -> None:
        m = self.m
        assert isinstance(m.graph.context, StateModel)
        supersteps.begin(m, m.graph.context)
        self._region(m.graph, None, {m.graph.start: [m.state]})

    def walk_graph(self, graph: Graph) -> list[State]:
        """Walk a graph that is one node of another, and return the states at its end."""
        dead, inbox = self.m.state.where(FALSE), {graph.start: [self.m.state]}
        self._region(graph, None, inbox)
        return inbox.get(graph.end) or [dead]

    def walk_function(self) -> Value:
        """Walk the function whose frame is current, and return its result."""
        m = self.m
        graph, frame, raised, at = flow_graph(m.scope), m.frame, m.raised, m.at
        m.state.vars[frame, RETURNED] = NONE
        dead = m.state.where(FALSE)
        inbox = {graph.start: [m.state]}
        states = [state for _, state in self._region(graph, None, inbox)] + inbox.get(graph.end, [])
        m.raised, m.at = raised, at
        m.state = merge([state for state in states if state.error is None] or [dead])
        failed = [state for state in states if state.error is not None]
        result = m.state.vars.pop((frame, RETURNED), NONE)
        for state in (m.state, *failed) if not frame.captured else ():
            state.vars = {slot: value for slot, value in state.vars.items() if slot[0] is not frame}
        raised += failed
        return result

    def _region(self, graph: Graph, loop: Loop | None, inbox: Inbox) -> Leaving:
        regions = regions_of(graph)
        name = loop.name if loop else None
        leaving: Leaving = []
        for item in regions.order[name]:
            if isinstance(item, Loop):
                arrivals = {node: inbox.pop(node) for node in regions.entries[item.name] if node in inbox}
                outcomes = self._loop(graph, item, arrivals) if arrivals else []
            elif item in inbox and item != graph.end:
                outcomes = self._node(graph, graph.nodes[item], merge(inbox.pop(item)))
            else:
                continue
            for edge, state in outcomes:
                if edge is None or name in edge.leaves or (edge.back and edge.repeats == name):
                    leaving.append((edge, state))
                else:
                    inbox.setdefault(edge.target, []).append(state)
        return leaving

    def _node(self, graph: Graph, node: Node, state: State) -> Leaving:
        m, edges = self.m, graph.outgoing[node.id]
        if m.frame is m.root:
            self.node = node
        trap = next((edge for edge in edges if edge.on is On.RAISE), None)
        catching = m.catching
        m.state, m.raised, m.at = state, [], (graph, node.id)
        raised = m.raised
        if trap is not None and trap.target != graph.end:
            m.catching = True
        m.spend()
        loops = len(m.runs)
        taken = (
            follow(m, edges) if node.kind is Kind.START else HANDLERS[type(node.action)](m, node.action, node, edges)
        )
        m.catching = catching
        if m.frame is m.root and (raised or len(m.runs) > loops):
            self.stops.add(node.id)

        outcomes: Leaving = []
        for edge, after in (*taken, *([(trap, merge(raised))] if raised else [])):
            if not after.dead:
                if edge is not None:
                    self._take(graph, edge, after)
                outcomes.append((edge, after))
        return outcomes

    def _take(self, graph: Graph, edge: Edge, state: State) -> None:
        m = self.m
        run = m.loop if m.loop and m.loop.graph is graph and m.loop.frame is m.frame else None
        if run is not None:
            run.trail.append((state.guard, edge))
            tests = run.loop.tests
            if edge.source in tests and run.loop.name not in edge.leaves and (edge.back or edge.target not in tests):
                run.counted = or_(run.counted, state.guard)
        for name in edge.leaves:
            state.vars.pop((m.frame, ("counter", name)), None)
        for name, change in edge.counters.items():
            slot = (m.frame, ("counter", name))
            state.vars[slot] = (
                Const(0) if change == "reset" else from_number(add(amount(state.vars.get(slot) or m.unknown()), ONE))
            )

    def _loop(self, graph: Graph, loop: Loop, arrivals: Inbox) -> Leaving:
        m, frame = self.m, self.m.frame
        doors, door = regions_of(graph).entries[loop.name], (frame, ("door", loop.name))
        for node, states in arrivals.items() if len(doors) > 1 else ():
            for state in states:
                state.vars[door] = Const(doors.index(node))
        entry = merge([state for states in arrivals.values() for state in states])
        outer, first = m.loop, len(m.runs)
        reach = entry.guard if outer is None else and_(outer.reach, entry.guard)
        counter = (frame, ("counter", loop.name))
        while True:
            del m.runs[first:]
            run = m.loop = LoopRun(m, graph, loop, frame, entry, reach, outer, m.now())
            m.runs.append(run)
            run.memory.slots.setdefault((frame.scope, counter[1]))
            head = run.start()
            run.iterations, run.side_entry = amount(head.vars[counter]), amount(head.vars.get(door, Const(0)))
            run.counted = FALSE if loop.tests else eq(run.side_entry, ZERO)
            inbox = {node: [head.where(eq(run.side_entry, number(index)))] for index, node in enumerate(doors)}
            leaving = self._region(graph, loop, {node: states for node, states in inbox.items() if not states[0].dead})
            if back := [state for edge, state in leaving if edge and edge.repeats == loop.name]:
                m.state = run.after = merge(back)
                run.back = run.after.guard
                if len(doors) > 1:
                    run.after.vars[door] = Const(0)
                # Other tasks and threads get their turn, though the loop calls nothing.
                m.heap.interfere(Site((graph, loop.name), is_a_pause=True))
            run.ended = m.now()
            if run.settle():
                break
        m.loop = outer
        leaving = [(edge, state) for edge, state in leaving if not (edge and edge.repeats == loop.name)]
        run.exits = or_(*(and_(state.guard, _deliberate(state)) for _, state in leaving))
        for edge, state in leaving:
            state.guard = and_(entry.guard, state.guard)
            state.vars.pop(door, None)
            if outer is not None and edge is not None and outer.graph is graph and outer.frame is frame:
                outer.trail.append((state.guard, edge))
        if outer is not None:
            outer.comparisons += run.comparisons
            outer.sites.update((site, entry.guard) for site in run.sites if site not in outer.sites)
        return [(edge, state) for edge, state in leaving if not state.dead]


def _deliberate(state: State) -> Term:
    """Return the condition for leaving by a jump or a `raise`, and not because something failed."""
    return (
        TRUE if state.error is None else project(state.error, lambda error: TRUE if isinstance(error, Ref) else FALSE)
    )

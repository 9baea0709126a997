"""Check one state graph: verdicts, findings and call counts."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from dataflow.analysis.checking.deciding import Decision
from dataflow.analysis.checking.human_input import HumanInput
from dataflow.analysis.checking.state_graphs.calls import count_node_calls
from dataflow.analysis.checking.state_graphs.checked_cycles import StateCycle
from dataflow.analysis.checking.state_graphs.usage import Usage
from dataflow.analysis.checking.state_graphs.verdicts import decide_cycles
from dataflow.analysis.checking.statements import deep_stack
from dataflow.analysis.facts.program import Program
from dataflow.analysis.logic.solver import solving
from dataflow.analysis.report import LoopReport, Report
from dataflow.analysis.roles import Roles
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.verdicts import Outcome
from dataflow.errors import fault
from dataflow.graph import Graph
from dataflow.graph.channels import model_of
from dataflow.graph.gaps import gaps_of
from dataflow.syntax.modules import Project


@deep_stack()
@solving()
def check_state_graph(graph: Graph, project: Project, model_calls: Iterable[str] = ()) -> Report:
    """After a failure, each cycle is `unknown`, with the failure for its reason."""
    program = Program(project)
    usage = Usage(program, Roles(program, model_calls), graph)
    try:
        return _report(graph, usage, decide_cycles(program, usage) if graph.loops else {})
    except Exception as error:
        failed = {name: Decision(Outcome("unknown", obstacle=fault(error)), None, True) for name in graph.loops}
        return _report(graph, usage, failed)


def _report(graph: Graph, usage: Usage, decisions: dict[str, Decision]) -> Report:
    reached = _wired(graph)

    @cache
    def is_a_person(name: str) -> bool:
        action = graph.nodes[name].action
        is_seen = not any(decision.is_faulty for decision in decisions.values())
        return getattr(action, "pauses", False) or (is_seen and usage.asks_a_person(graph.nodes[name]))

    outcomes = {name: decision.outcome for name, decision in decisions.items()}
    human_input = HumanInput(graph, reached, outcomes, lambda node: is_a_person(node.id))
    loops = [StateCycle(usage, loop, decisions[name], human_input) for name, loop in graph.loops.items()]
    subject = Subject(loops, graph, reached)
    findings = [finding for rule in RULES.values() for finding in rule.check(subject)]
    proved = (loop for loop in loops if loop.outcome.verdict == "bounded")
    bounds = {loop.name: loop.outcome.bound for loop in proved if isinstance(loop.outcome.bound, int)}
    gaps = [
        LoopReport(graph.name, *gap.position[:2], "langgraph", "unknown", reason=gap.message) for gap in gaps_of(graph)
    ]
    calls = count_node_calls(graph, bounds, usage.stops() if bounds else set())
    return Report([loop.report for loop in loops] + gaps, sorted(findings, key=lambda f: (f.path, f.line)), [], calls)


def _wired(graph: Graph) -> set[str]:
    """Return the nodes that edges lead to. Which of them run depends on the input, which any caller may choose."""
    if gaps_of(graph) or model_of(graph).is_steered:
        return set(graph.nodes)
    found = [graph.start]
    for node in found:
        found += [target for target in dict.fromkeys(e.target for e in graph.outgoing[node]) if target not in found]
    return set(found)

"""Check one graph: verdicts, findings and call counts."""

from __future__ import annotations

from collections.abc import Iterable, Set
from functools import partial

from dataflow.analysis.cost.counting import count_calls
from dataflow.analysis.effects import Effects
from dataflow.analysis.logic.solver import solving
from dataflow.analysis.purposes import Purposes
from dataflow.analysis.report import Report
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.supersteps.calls import count_node_calls
from dataflow.analysis.supersteps.verdicts import gap_reports, judge
from dataflow.analysis.symbolic.actions import callables
from dataflow.analysis.symbolic.examined import WalkedLoop, guard_reads_a_setting
from dataflow.analysis.symbolic.loops import as_run
from dataflow.analysis.symbolic.prover import Prover
from dataflow.analysis.symbolic.sites import Sites
from dataflow.graph import Graph
from dataflow.graph.channels import StateModel
from dataflow.syntax.live import LiveReader
from dataflow.syntax.names import Names
from dataflow.syntax.scopes import Scope


class Checker:
    """Checks the graphs that were read with `names`; or live graphs, if there are none."""

    def __init__(self, names: Names | None = None, model_calls: Iterable[str] = ()) -> None:
        self._sites = Sites(Effects(names)) if names else None
        self._model_calls = tuple(model_calls)

    @solving()
    def check(self, graph: Graph) -> Report:
        sites = self._sites or Sites(Effects(_names_for(graph)))
        reached: Set[str]
        stops: Set[str] = frozenset()
        if isinstance(graph.context, StateModel):
            outcomes, reached = judge(graph, sites)
            runs = [as_run(outcome.relation) for outcome in outcomes.values() if outcome.relation]
            stops = {node for run in runs for node in run.m.walker.stops}
        else:
            prover = Prover(graph, sites)
            outcomes = prover.outcomes
            reached = prover.machine.walker.reached if prover.machine else graph.nodes.keys()
            stops = prover.machine.walker.stops if prover.machine else stops
        purposes = Purposes(sites.effects, self._model_calls)
        loops = [WalkedLoop(graph, graph.loops[name], outcome, purposes) for name, outcome in outcomes.items()]
        wired = None if isinstance(graph.context, Scope) else graph
        subject = Subject(loops, wired, reached, partial(guard_reads_a_setting, sites.effects))
        findings = [finding for rule in RULES.values() for finding in rule.check(subject)]
        bounds = {
            name: outcome.bound if outcome.verdict == "bounded" and isinstance(outcome.bound, int) else None
            for name, outcome in outcomes.items()
        }
        reports = [loop.report for loop in loops] + gap_reports(graph)
        if isinstance(graph.context, StateModel):
            calls = count_node_calls(graph, bounds, stops)
        else:
            calls = {} if isinstance(graph.context, Scope) else count_calls(graph, bounds, reached, stops)
        return Report(reports, sorted(findings, key=lambda f: (f.path, f.line)), [], calls)


def _names_for(graph: Graph) -> Names:
    if isinstance(graph.context, Scope):
        return Names(graph.context.module.project)
    reader = LiveReader()
    reader.load(callables(graph))
    return Names(reader.project, reader)

"""Check one state graph: verdicts, findings and call counts."""

from __future__ import annotations

from functools import partial

from dataflow.analysis.logic.solver import solving
from dataflow.analysis.report import Report
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.supersteps.calls import count_node_calls
from dataflow.analysis.supersteps.verdicts import gap_reports, judge
from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.examined import WalkedLoop, guard_reads_a_setting
from dataflow.analysis.symbolic.loops import as_run
from dataflow.analysis.symbolic.sites import Sites
from dataflow.graph import Graph
from dataflow.syntax.names import Names


@solving()
def check_state_graph(graph: Graph, names: Names) -> Report:
    if "sites" not in names.shared:
        names.shared["sites"] = Sites(Effects(names))
    sites: Sites = names.shared["sites"]
    outcomes, reached = judge(graph, sites)
    runs = [as_run(outcome.relation) for outcome in outcomes.values() if outcome.relation]
    stops = {node for run in runs for node in run.m.walker.stops}
    loops = [WalkedLoop(graph, graph.loops[name], outcome, sites.effects) for name, outcome in outcomes.items()]
    subject = Subject(loops, graph, reached, partial(guard_reads_a_setting, sites.effects))
    findings = [finding for rule in RULES.values() for finding in rule.check(subject)]
    bounds = {n: o.bound if o.verdict == "bounded" and isinstance(o.bound, int) else None for n, o in outcomes.items()}
    reports = [loop.report for loop in loops] + gap_reports(graph)
    return Report(reports, sorted(findings, key=lambda f: (f.path, f.line)), [], count_node_calls(graph, bounds, stops))

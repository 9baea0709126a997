"""Decide a state graph's cycles: from the starts that its calls give, one by one, or several as one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dataflow.analysis.checking.deciding import Decision, decide_loop
from dataflow.analysis.checking.state_graphs.apparent_limits import ApparentLimits
from dataflow.analysis.checking.state_graphs.initial_values import usual_starts
from dataflow.analysis.checking.state_graphs.peeling import peel
from dataflow.analysis.checking.state_graphs.replaced_methods import replaced_method
from dataflow.analysis.checking.state_graphs.usage import Usage, key_read
from dataflow.analysis.cost.expressions import at_least, plus, reported, show
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir.chains import is_attribute
from dataflow.analysis.logic.terms import FALSE
from dataflow.analysis.lower.state_graphs import Entry, lower_state_graph
from dataflow.analysis.lower.supersteps import schedule_of
from dataflow.analysis.roles.name_hints import names_a_limit
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Graph, Kind
from dataflow.graph.channels import Builtin, Start, model_of, updates


def decide_cycles(program: Program, usage: Usage) -> dict[str, Decision]:
    graph = usage.completed
    prover = _Prover(program, usage)
    found = {name: prover.decide(graph, name) for name in graph.loops}
    for name in () if model_of(graph).gaps else graph.loops:
        if found[name].outcome.verdict == "unknown":
            found |= _by_peeling(prover, graph, name, found)
    return {name: one._replace(outcome=_qualified(program, graph, name, one.outcome)) for name, one in found.items()}


class _Prover:
    def __init__(self, program: Program, usage: Usage) -> None:
        self._program, self._usage = program, usage
        self._lowered: dict[tuple[Graph, Entry | None], Program] = {}

    def decide(self, graph: Graph, name: str) -> Decision:
        entry = Entry(name) if model_of(graph).is_steered else None
        found = self._once(graph, name, entry)
        is_wanting = found.outcome.verdict == "unknown" or _needless_claims(found.outcome)
        for coarser, coarser_entry in _coarser(graph, name, self._usage) if is_wanting and not found.is_faulty else ():
            other = self._once(coarser, name, entry or coarser_entry)
            if _is_better(other.outcome, found.outcome):
                graph, entry, found = coarser, entry or coarser_entry, other
                break
        # That the visible calls never enter a cycle, or fail in its first pass, says nothing of the cycle.
        if model_of(graph).starts and found.outcome.verdict == "bounded" and not _comes_round(found.outcome):
            graph = _with_starts(graph, ())
            found = self._once(graph, name, entry)
        return self._from_usual_starts(graph, name, entry, found)

    def _once(self, graph: Graph, name: str, entry: Entry | None) -> Decision:
        if (graph, entry) not in self._lowered:
            self._lowered[graph, entry] = self._program.with_graph(lower_state_graph(graph, entry))
        program = self._lowered[graph, entry]
        code = program.points_to.graph
        assert code is not None
        loop = next(one for one in code.body.loops if one.name == name)
        return decide_loop(program, code, loop, matters=lambda: True)

    def _from_usual_starts(self, graph: Graph, name: str, entry: Entry | None, general: Decision) -> Decision:
        """Put a bound for the usual start of its counters in the place of one that names them. The proof is for any."""
        outcome, model = general.outcome, model_of(graph)
        if outcome.verdict != "bounded" or outcome.proof is None or isinstance(outcome.bound, int) or model.is_steered:
            return general
        starts, claims = usual_starts(self._usage, model, outcome.proof)
        usual = self._once(_with_starts(graph, starts), name, entry).outcome if starts else None
        if usual is None or usual.verdict != "bounded" or usual.bound is None or not _comes_round(usual):
            return general
        assumes = list(dict.fromkeys([*outcome.assumes, *usual.assumes, *claims]))
        remark = "" if outcome.bound is None else f"; from any start, the bound is `{show(outcome.bound)}`"
        return general._replace(outcome=replace(outcome, bound=usual.bound, assumes=assumes, remark=remark))


def _needless_claims(outcome: Outcome) -> int:
    """Return how many of a proof's assumptions may be about what merely lay in its way."""
    return sum(" starts as " not in claim for claim in outcome.assumes) if outcome.verdict == "bounded" else 0


def _is_better(other: Outcome, outcome: Outcome) -> bool:
    if outcome.verdict == "unknown":
        return other.verdict in ("bounded", "conditional")
    is_the_same = other.verdict == "bounded" and reported(other.bound) == reported(outcome.bound)
    return is_the_same and _needless_claims(other) < _needless_claims(outcome)


def _coarser(graph: Graph, name: str, usage: Usage) -> Iterator[tuple[Graph, Entry]]:
    """Yield the graph with fewer keys followed: its numbers, and those with what the cycle's routers read.

    What has no bearing on a cap can swamp the search for a proof, and so can what comes before the cycle.
    """
    model = model_of(graph)
    counts = {key for key in model.channels if key in usage.counted}
    if not counts or model.is_one_value or not ApparentLimits(usage, graph, name).find().limit:
        return
    numbers = counts | {key for key, channel in model.channels.items() if channel.kind in ("int", "float")}
    numbers |= {key for key, channel in model.channels.items() if channel.guessed and names_a_limit(key)}
    routers = (node for node in graph.nodes.values() if node.kind is Kind.SWITCH and name in graph.enclosing(node.loop))
    steps = (step for node in routers for code in usage.code_of(node) for step in code.instructions)
    tested = {key_read(step) or step.data for step in steps if key_read(step) or is_attribute(step)}
    known = Entry(name, frozenset(numbers))
    for kept, entry in ((numbers, known), (numbers | tested, known), (numbers, Entry(name))):
        opaque = {key: one._replace(reducer=Builtin.OPAQUE) for key, one in model.channels.items() if key not in kept}
        yield replace(graph, context=model._replace(channels={**model.channels, **opaque})), entry


def _with_starts(graph: Graph, starts: tuple[Start, ...]) -> Graph:
    return replace(graph, context=model_of(graph)._replace(starts=starts))


def _comes_round(outcome: Outcome) -> bool:
    return outcome.relation is not None and outcome.relation.back is not FALSE and outcome.bound != 0


def _by_peeling(prover: _Prover, graph: Graph, name: str, found: dict[str, Decision]) -> dict[str, Decision]:
    """Return proofs for a loop and the undecided loops in it, if all their cycles can be proved as one."""
    inner = [other for other in graph.loops if name in graph.enclosing(other)]
    cannot_be_peeled = model_of(graph).is_steered or any(found[other].outcome.witness for other in inner)
    peeled = None if cannot_be_peeled else peel(graph, name)
    if peeled is None:
        return {}
    decision = prover.decide(peeled.graph, peeled.loop)
    outcome = decision.outcome
    if outcome.verdict not in ("bounded", "conditional") or not _comes_round(outcome):
        return {}
    # Any other node runs at most once between two runs of the cutpoint, and once before the first.
    most = None if outcome.bound is None else plus(at_least(0, outcome.bound), 1)
    remark = "" if outcome.conditions else f"; passes are counted at `{graph.nodes[peeled.cutpoint].label}`"
    bounds = {other: outcome.bound if graph.loops[other].header == peeled.cutpoint else most for other in inner}
    return {
        other: decision._replace(outcome=replace(outcome, bound=bound, remark=remark, has_entry_bound=False))
        for other, bound in bounds.items()
        if found[other].outcome.verdict == "unknown"
    }


def _qualified(program: Program, graph: Graph, name: str, outcome: Outcome) -> Outcome:
    """Return a proof with what the reader of the graph assumed, or withdraw it if that left a gap."""
    model, actions = model_of(graph), updates(graph)
    if outcome.verdict not in ("bounded", "conditional", "timed"):
        return outcome
    if model.gaps:
        where = model.gaps[0].position
        return Outcome("unknown", obstacle=f"the wiring at {where} could not be resolved, and may get round its cap")
    if obstacle := replaced_method(program, graph):
        return Outcome("unknown", obstacle=obstacle)
    members = {node for node in actions if name in graph.enclosing(graph.nodes[node].loop)}
    assumes = [*outcome.assumes, *model.assumes]
    assumes += [f"the nodes `{actions[n].name}` have the same settings" for n in sorted(members) if actions[n].many]
    overlap = schedule_of(graph).overlaps.get(graph.loops[name].header)
    # The proof counts the passes of one chain. Others may go round beside it.
    if overlap is not None and not members.isdisjoint(overlap.always | overlap.maybe):
        return replace(outcome, assumes=assumes, bound=None, has_entry_bound=False, remark="")
    return replace(outcome, assumes=assumes)

"""What a graph that was read from a file adds to the prover's verdicts: its gaps, overlaps and recursion limit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import replace

from dataflow.analysis.cost.expressions import at_least, named, plus
from dataflow.analysis.logic.terms import FALSE
from dataflow.analysis.report import LoopReport
from dataflow.analysis.supersteps import starts, usage
from dataflow.analysis.supersteps.agents import code_in, relaying, shows_a_cap
from dataflow.analysis.supersteps.overlaps import schedule_of
from dataflow.analysis.supersteps.peeling import peel
from dataflow.analysis.symbolic.prover import Prover
from dataflow.analysis.symbolic.shares import Share
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.verdicts import Outcome
from dataflow.errors import fault
from dataflow.graph import Graph
from dataflow.graph.channels import Builtin, Start, StateModel, updates
from dataflow.graph.gaps import gaps_of

_PROOFS = ("bounded", "conditional", "timed")


def judge(graph: Graph, sites: Sites) -> tuple[dict[str, Outcome], Set[str]]:
    """Return the outcome of each loop of a state graph, and the nodes that some run may reach.

    After a failure, each loop is `unknown`, with the failure for its reason.
    """
    try:
        outcomes = _judged(graph, sites) if graph.loops else {}
    except Exception as error:
        sites.forget()
        outcomes = {name: Outcome("unknown", obstacle=fault(error)) for name in graph.loops}
    return outcomes, _wired(graph)


def _judged(graph: Graph, sites: Sites) -> dict[str, Outcome]:
    model = graph.context
    assert isinstance(model, StateModel)
    model = usage.with_used_keys(sites, graph, model)
    graph = replace(graph, context=model)
    size = len(graph.nodes)
    outcomes: dict[str, Outcome] = {}

    def settle(variant: StateModel, accept: Callable[[Outcome], bool], among: Iterable[str] = graph.loops) -> None:
        names = [name for name in among if name not in outcomes or outcomes[name].verdict == "unknown"]
        if names:
            share = Share.for_sketch(size) if variant.lenient else Share.for_proof(size)
            found = Prover(replace(graph, context=variant), sites, names, share).outcomes
            outcomes.update((name, outcome) for name, outcome in found.items() if accept(outcome))

    # Following a model's answer through a node is dear, and needless where nothing looks like a cap.
    uncapped = [name for name in graph.loops if not shows_a_cap(sites, graph, name)]
    first, last = model._replace(lenient="first"), model._replace(lenient="last")
    settle(first, lambda outcome: outcome.verdict == "unbounded", uncapped)
    # That the visible calls never enter a cycle, or fail in its first pass, says nothing of the cycle.
    settle(model, lambda outcome: not model.starts or outcome.verdict != "bounded" or _comes_round(outcome))
    _drop_needless_starts(graph, sites, model, outcomes)
    settle(model._replace(starts=()), lambda outcome: True, [name for name in graph.loops if name not in outcomes])
    for name in () if model.gaps else graph.loops:  # A gap would withdraw the proof.
        if outcomes[name].verdict == "unknown":
            outcomes.update(_by_peeling(graph, sites, name, outcomes))
        if outcomes[name].verdict == "unknown":
            foci = usage.foci(sites, graph, name, model)
            outcomes[name] = _first_proof(graph, sites, name, foci, Share.for_sketch(size)) or outcomes[name]
    left = [name for name in graph.loops if outcomes[name].verdict == "unknown"]
    if not set(left) <= set(uncapped) or (left and relaying(sites, graph, first) != relaying(sites, graph, last)):
        settle(last, lambda outcome: outcome.verdict == "unbounded")
    return {name: _adjusted(graph, sites, model, name, outcomes[name]) for name in graph.loops}


def _first_proof(
    graph: Graph, sites: Sites, name: str, foci: Iterable[frozenset[str] | None], share: Share
) -> Outcome | None:
    """Look for a proof from a few keys at a time: what has no bearing on a cap can swamp the search for it."""
    model = graph.context
    assert isinstance(model, StateModel)
    for focus in foci:
        if share.is_spent:
            break
        focused = replace(graph, context=model._replace(focus=focus))
        found = Prover(focused, sites, [name], share, refutes=False).outcomes[name]
        if found.verdict in ("bounded", "conditional") and _comes_round(found):
            return found
    return None


def _by_peeling(graph: Graph, sites: Sites, name: str, outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
    """Return proofs for a loop and the undecided loops in it, if all their cycles can be proved as one."""
    inner = [other for other in graph.loops if name in graph.enclosing(other)]
    peeled = None if any(outcomes[other].witness for other in inner) else peel(graph, name)
    if peeled is None:
        return {}
    assert isinstance(graph.context, StateModel)
    foci = usage.foci(sites, peeled.graph, peeled.loop, graph.context)
    found = _first_proof(peeled.graph, sites, peeled.loop, [*foci[:1], None], Share.for_proof(len(graph.nodes)))
    if found is None:
        return {}
    # Any other node runs at most once between two runs of the hub, and once before the first.
    most = None if found.bound is None else plus(at_least(0, found.bound), 1)
    remark = "" if found.conditions else f"; passes are counted at `{graph.nodes[peeled.hub].label}`"
    return {
        other: replace(found, bound=found.bound if graph.loops[other].header == peeled.hub else most, remark=remark)
        for other in inner
        if outcomes[other].verdict == "unknown"
    }


def _drop_needless_starts(graph: Graph, sites: Sites, model: StateModel, outcomes: dict[str, Outcome]) -> None:
    """Where a proof lists the start of keys that nothing tests, take one that is as good without."""
    if not model.starts:
        return
    tested = usage.tested_keys(sites, graph, model)
    needless = tuple(f"`{key}` starts as" for start in model.starts for key in {*start.values, *start.absent} - tested)
    names = [
        name
        for name, outcome in outcomes.items()
        if outcome.verdict == "bounded" and sum(claim.startswith(needless) for claim in outcome.assumes) > 1
    ]
    if names:
        fewer = tuple(
            Start(start.position, {k: v for k, v in start.values.items() if k in tested}, start.absent & tested)
            for start in model.starts
        )
        plainer = replace(graph, context=model._replace(starts=fewer))
        share = Share.for_proof(len(graph.nodes))
        for name, found in Prover(plainer, sites, names, share, refutes=False).outcomes.items():
            if (found.verdict, found.bound) == ("bounded", outcomes[name].bound):
                outcomes[name] = min(outcomes[name], found, key=lambda outcome: len(outcome.assumes))


def _comes_round(outcome: Outcome) -> bool:
    return outcome.relation is not None and outcome.relation.back is not FALSE


def gap_reports(graph: Graph) -> list[LoopReport]:
    """Return an `unknown` entry for each piece of wiring that could not be resolved."""
    return [
        LoopReport(graph.name, gap.position.path, gap.position.line, "langgraph", "unknown", reason=gap.message)
        for gap in gaps_of(graph)
    ]


def _adjusted(graph: Graph, sites: Sites, model: StateModel, name: str, outcome: Outcome) -> Outcome:
    members = {node for node in updates(graph) if name in graph.enclosing(graph.nodes[node].loop)}
    if outcome.verdict in _PROOFS and model.gaps:
        where = model.gaps[0].position
        outcome = Outcome("unknown", obstacle=f"the wiring at {where} could not be resolved, and may get round its cap")
    elif outcome.verdict in _PROOFS:
        assumes = [*outcome.assumes, *model.assumes]
        actions = updates(graph)
        assumes += [f"the nodes `{actions[n].name}` have the same settings" for n in sorted(members) if actions[n].many]
        overlap = schedule_of(graph).overlaps.get(graph.loops[name].header)
        # The proof counts the passes of one chain. Others may go round beside it.
        crowded = overlap is not None and not members.isdisjoint(overlap.always | overlap.maybe)
        outcome = replace(outcome, assumes=assumes, bound=None if crowded else outcome.bound)
        outcome = starts.from_usual_starts(sites, graph, model, outcome)
    if outcome.verdict == "unbounded" and (key := usage.tally(sites, graph, name, model)):
        outcome = Outcome(
            "unknown", obstacle=f"it may be capped by a count of some items of `{key}`, which is not followed"
        )
    limit = model.limit
    warned = [key for key, channel in model.channels.items() if channel.reducer is Builtin.IS_LAST_STEP]
    warned = [key for key in warned if any(key in scope.text for scope in code_in(sites, graph, name))]
    if warned and outcome.verdict == "infinite":
        outcome = Outcome("unknown", obstacle=f"only `{warned[0]}` may end it, one step before the recursion limit")
    if limit is None or outcome.verdict in _PROOFS:
        return outcome
    given = f"`recursion_limit` is {limit.steps}, as at line {limit.position.line}"
    if not limit.binds:
        return replace(outcome, remark=f"; a run ends in an error if {given}, but other callers may set no limit")
    reason = f"only the recursion limit ends it, and with an error: `GraphRecursionError` after {limit.steps} steps"
    if warned:
        reason = f"only the recursion limit ends it, after {limit.steps} steps: in an error, unless `{warned[0]}` does"
    most = named(limit.most) if isinstance(limit.most, str) else limit.most
    bound = None if schedule_of(graph).overlaps else most
    return Outcome("conditional", outcome.relation, bound, assumes=[given], conditions=[given], remark=reason)


def _wired(graph: Graph) -> Set[str]:
    """Return the nodes that edges lead to. Which of them run depends on the input, which any caller may choose."""
    if gaps_of(graph):
        return graph.nodes.keys()
    found = [graph.start]
    seen = set(found)
    for node in found:
        for edge in graph.outgoing[node]:
            if edge.target not in seen:
                seen.add(edge.target)
                found.append(edge.target)
    return seen

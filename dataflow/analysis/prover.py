"""Give each loop of a graph its verdict, looking only as closely as that takes.

The graph is walked coarsely at first. While a loop is unproved and its system has variables that stand
for an untracked field or a closed call, those are added and the graph is walked again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import FALSE, and_
from dataflow.analysis.proof.bounds import Bound, find_bound
from dataflow.analysis.proof.conditions import find_condition
from dataflow.analysis.proof.system import Theory, everything
from dataflow.analysis.proof.termination import Proof, by_clock, by_ranking, by_unrolling, prove
from dataflow.analysis.proof.unrolling import MAX_PASSES
from dataflow.analysis.proof.witness import Witness, any_pass, find_witness
from dataflow.analysis.report import Verdict
from dataflow.analysis.symbolic.actions import callables
from dataflow.analysis.symbolic.aliases import Aliases
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.machine import Machine, Precision, TooLarge
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.values import Head, Obj, arms
from dataflow.graph import Graph, Kind
from dataflow.graph.channels import StateModel
from dataflow.syntax.known import Known
from dataflow.syntax.scopes import Scope

MAX_ROUNDS = 14
# A proved loop is looked at again for a better bound only while its walks are this cheap.
_CHEAP_WALK = 1_500


@dataclass
class Outcome:
    """A verdict, and the evidence for it. `run` is None if the loop is never entered, or was not walked."""

    verdict: Verdict
    run: LoopRun | None = None
    bound: Bound = None
    proof: Proof | None = None
    assumes: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)  # Those of `assumes` that make it conditional.
    off_by_default: str = ""
    witness: Witness | None = None
    obstacle: str = ""
    remark: str = ""  # The reason, where the prover gave none; or more to say after its own.


class Prover:
    """`outcomes` has the loops of the graph, but for Python's `for` statements. `machine` is the last walk."""

    def __init__(self, graph: Graph, sites: Sites) -> None:
        self.graph, self.sites = graph, sites
        self.precision = Precision(Aliases(sites.effects))
        # Guards are opened from the start: they decide which nodes can be reached, loop or no loop.
        self.precision.opened.update(
            (node.id, "call") for node in graph.nodes.values() if node.kind is not Kind.OPERATOR
        )
        self.machine: Machine | None = None
        self.outcomes: dict[str, Outcome] = {}
        self._own = cache(self._find_own)
        self._decide_all([name for name, loop in graph.loops.items() if loop.origin != "for"])

    def _find_own(self) -> frozenset[Scope]:
        """Return the functions that the graph itself runs."""
        if isinstance(self.graph.context, Scope):
            return frozenset({self.graph.context})
        describe = self.sites.names.live.describe
        known = (func if isinstance(func, Known) else describe(func) for func in callables(self.graph))
        return frozenset(scope for func in known for scope in self.sites.effects.scopes_of(func))

    def _walk(self, precision: Precision) -> Machine:
        work = 0
        while True:
            machine = Machine(self.graph, self.sites, precision, self._own)
            machine.work = work // 4
            if machine.run():
                return machine
            work += machine.work

    def _decide_all(self, names: list[str]) -> None:
        runs: dict[str, LoopRun] = {}
        undecided, obstacle = list(names), ""
        for _ in range(MAX_ROUNDS):
            try:
                self.machine = self._walk(self.precision)
            except (TooLarge, RecursionError):
                obstacle = "the code is too large or too deeply nested to follow"
                break
            runs = {run.loop.name: run for run in self.machine.runs if run.frame is self.machine.root}
            causes: dict[Hashable, None] = {}
            for name in list(undecided):
                found = self._round(name, runs.get(name))
                causes.update(dict.fromkeys(found))
                if not found and name in self.outcomes:
                    undecided.remove(name)
            if not causes:
                break
            for cause in causes:
                self._refine(cause)
            if isinstance(self.graph.context, StateModel):
                self.precision.loops.clear()  # A channel that a closed node wrote seemed to hold any type.
        for name in names:
            if name not in self.outcomes:
                self.outcomes[name] = (
                    self._otherwise(runs[name]) if name in runs else Outcome("unknown", obstacle=obstacle)
                )
        self.outcomes = {name: self.outcomes[name] for name in names}

    def _round(self, name: str, run: LoopRun | None) -> list[Hashable]:
        """Try to prove a loop from this walk. Return what a closer look would have to take in."""
        if run is None:
            self.outcomes[name] = Outcome("bounded", bound=0)
            return []
        with suppress(OutOfWork, RecursionError):
            if proof := prove(Solver(), run, by_ranking):
                outcome, earlier = _proved("bounded", run, proof), self.outcomes.get(name)
                self.outcomes[name] = min(filter(None, (earlier, outcome)), key=_quality)
        best = self.outcomes.get(name)
        if best and (
            best.bound in (0, 1)
            or isinstance(best.bound, str)
            or run.m.work > _CHEAP_WALK + 40 * len(self.graph.nodes) * (run.m.root.scope is None)
        ):
            return []
        return list(self._causes(run))

    def _causes(self, run: LoopRun) -> Iterator[Hashable]:
        precision = self.precision
        found = dict.fromkeys(cause for var in everything(run) for cause in var.origin.causes)
        queue = list(found)
        for cause in queue:
            for arm in arms(cause.next) if isinstance(cause, Head) else ():
                more = (
                    [c for c in ({arm.head} if arm.head else arm.origin.causes) if c not in found]
                    if isinstance(arm, Obj)
                    else []
                )
                found.update(dict.fromkeys(more))
                queue += more
        for cause in precision.pending(frozenset(found)):
            if not isinstance(cause, Site) or cause.key not in precision.opened:
                yield cause
        for site in run.sites:
            if site.openable and site.key not in precision.opened and self.sites.may_cap(site):
                precision.urgent.add(site.key)
                yield site

    def _refine(self, cause: Hashable) -> None:
        precision = self.precision
        if not isinstance(cause, Site):
            precision.tracked.add(cause)
        elif cause.key in precision.urgent or cause.node is None or self.sites.worth_opening(cause):
            precision.opened.add(cause.key)
            precision.declined.discard(cause.key)
        else:
            precision.declined.add(cause.key)

    def _otherwise(self, run: LoopRun) -> Outcome:
        """Decide a loop that has no plain proof. Each way has a solver, and so a share of work, of its own."""
        exhausted = False
        ways: list[Callable[[LoopRun], Outcome | None]] = [_timed, _conditional, self._infinite, _unbounded, _finite]
        for way in ways:
            try:
                if outcome := way(run):
                    return outcome
            except (OutOfWork, TooLarge, RecursionError):
                exhausted = True
        return Outcome("unknown", run, obstacle="the solver used up its share of work" if exhausted else "")

    def _infinite(self, run: LoopRun) -> Outcome | None:
        """Other threads may write to the heap, so only a walk that tracks no field can show that nothing ends a loop."""
        if any(self.sites.may_cap(site) for site in run.sites) or not _never_leaves(run):
            return None
        blind = run
        if self.precision.tracked:
            machine = self._walk(
                Precision(self.precision.aliases, opened=self.precision.opened, declined=self.precision.declined)
            )
            blind = next(other for other in machine.runs if other.frame is machine.root and other.loop is run.loop)
        if blind is not run and not _never_leaves(blind):
            return None
        witness = find_witness(Solver(), run) or (run.back is not FALSE and any_pass(Theory(Solver()).system(run)))
        return Outcome("infinite", run, witness=witness) if witness else None


def _never_leaves(run: LoopRun) -> bool:
    """Whether no pass that begins can be followed by an exit. The first test may still keep the loop from starting."""
    if run.exits is FALSE:
        return True
    system = Theory(Solver()).system(run, [run.exits])
    exits = system.theory.rewrite(run.exits)
    if system.solver.satisfiable(system.initially(and_(system.premise, system.counted, exits))):
        return False
    known = and_(system.premise, system.invariant)
    second = system.one_pass(dict(system.next))
    return not system.solver.satisfiable(known, system.back, second.rename(and_(known, exits)))


def _proved(verdict: Verdict, run: LoopRun, proof: Proof, conditions: list[str] | None = None) -> Outcome:
    bound = find_bound(proof.ranking) if proof.ranking else proof.passes
    return Outcome(verdict, run, bound, proof, [*(conditions or ()), *proof.assumes], conditions or [])


def _quality(outcome: Outcome) -> tuple[int, int, int]:
    bound = outcome.bound
    return (0, bound, len(outcome.assumes)) if isinstance(bound, int) else (1 if bound else 2, 0, len(outcome.assumes))


def _timed(run: LoopRun) -> Outcome | None:
    proof = prove(Solver(), run, by_clock)
    return proof and _proved("timed", run, proof)


def _conditional(run: LoopRun) -> Outcome | None:
    found = find_condition(Solver(), run)
    if found is None:
        return None
    outcome = _proved("conditional", run, found.proof, found.clauses)
    outcome.off_by_default = found.off_by_default
    return outcome


def _unbounded(run: LoopRun) -> Outcome | None:
    witness = find_witness(Solver(), run)
    return witness and Outcome("unbounded", run, witness=witness)


def _finite(run: LoopRun) -> Outcome | None:
    proof = prove(Solver(), run, by_unrolling(MAX_PASSES))
    return proof and _proved("bounded", run, proof)

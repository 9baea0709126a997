"""Give each loop of a graph its verdict, looking only as closely as that takes.

The graph is walked coarsely at first. While a loop is unproved and its system has variables that stand
for an untracked field or a closed call, those are added and the graph is walked again.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from functools import cache, partial

from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.symbolic.aliases import Aliases
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import LoopRun, as_run
from dataflow.analysis.symbolic.machine import Machine, Precision, TooLarge
from dataflow.analysis.symbolic.origins import is_free
from dataflow.analysis.symbolic.scalars import amount
from dataflow.analysis.symbolic.shares import SOLVER_UNITS, Share
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.values import Head, Var, objects
from dataflow.analysis.verdicts import (
    Outcome,
    Way,
    conditional,
    finite,
    first_of,
    infinite,
    prove_bounded,
    timed,
    unbounded,
)
from dataflow.graph import Graph, Kind
from dataflow.syntax.known import Known
from dataflow.syntax.scopes import Scope

MAX_ROUNDS = 14
# In steps of all walks together: a proved loop is looked at again, for a better bound, only while that is cheap.
_CHEAP = 600
_MAX_WORK = 5_000
_SURE_ROUNDS = 3  # Past its share of work, a loop's limits are still looked up, within these.
_TOO_LARGE = "the code is too large or too deeply nested to follow"


class Prover:
    """`outcomes` has the loops that are named. `machine` is the last walk.

    Several provers may draw on one `share`. Without `refutes`, only proofs are looked for.
    """

    def __init__(self, graph: Graph, sites: Sites, names: list[str], share: Share, *, refutes: bool = True) -> None:
        self.graph, self.sites = graph, sites
        self._share, self._refutes = share, refutes
        self._work = self._rounds = 0
        self._own = cache(self._find_own)
        self.precision = Precision(Aliases(sites.effects, self._own))
        # Guards are opened from the start: they decide which nodes can be reached, loop or no loop.
        self.precision.opened.update(
            (node.id, "call") for node in graph.nodes.values() if node.kind is not Kind.OPERATOR
        )
        self.machine: Machine | None = None
        self.outcomes: dict[str, Outcome] = {}
        self._decide_all(names)

    def _find_own(self) -> frozenset[Scope]:
        """Return the functions that the graph itself runs."""
        funcs = (getattr(node.action, "func", None) for node in self.graph.nodes.values())
        known = (func for func in funcs if isinstance(func, Known))
        return frozenset(scope for func in known for scope in self.sites.effects.scopes_of(func))

    def _walk(self, precision: Precision) -> Machine:
        work = 0
        while True:
            machine = Machine(self.graph, self.sites, precision, self._own)
            machine.work = work // 4
            if self.machine:
                machine.most_steps = self._share.for_walk
            try:
                holds = machine.run()
            finally:
                machine.most_steps = math.inf  # Some values are worked out only when a proof reads them.
                self._share.spent += int(machine.steps)
            if holds:
                self._work += machine.work
                return machine
            work += machine.work

    def _decide_all(self, names: list[str]) -> None:
        runs: dict[str, LoopRun] = {}
        undecided, obstacle = list(names), ""
        for _ in range(MAX_ROUNDS):
            self._rounds += 1
            try:
                self.machine = self._walk(self.precision)
            except (TooLarge, RecursionError):
                obstacle = _TOO_LARGE
                break
            runs = {run.loop.name: run for run in self.machine.runs if run.frame is self.machine.root}
            causes: dict[Hashable, None] = {}
            for name in list(undecided):
                found = self._round(name, runs.get(name))
                causes.update(dict.fromkeys(found))
                if not found:
                    undecided.remove(name)
                    if name not in self.outcomes:
                        self.outcomes[name] = self._otherwise(runs[name])
            if not causes:
                break
            if self._share.is_spent:
                obstacle = _TOO_LARGE
                break
            for cause in causes:
                self._refine(cause)
            for memory in self.precision.loops.values():
                memory.forget_types()
        for name in undecided:
            if name not in self.outcomes:
                self.outcomes[name] = self._otherwise(runs[name]) if name in runs else Outcome("unknown")
                self.outcomes[name].obstacle = obstacle or self.outcomes[name].obstacle
        self.outcomes = {name: self.outcomes[name] for name in names}

    def _round(self, name: str, run: LoopRun | None) -> list[Hashable]:
        """Try to prove a loop from this walk. Return what a closer look would have to take in."""
        if run is None:
            self.outcomes[name] = Outcome("bounded", bound=0)
            return []
        if getattr(self.graph.context, "lenient", None):
            return self._seek_witness(name, run)
        solver = Solver()
        if (latest := prove_bounded(run, solver)).verdict == "bounded":
            self.outcomes[name] = min(self.outcomes.get(name, latest), latest, key=_quality)
        self._work += solver.work // SOLVER_UNITS * (name not in self.outcomes)
        self._share.spent += solver.work // SOLVER_UNITS
        found = run.sources()
        # Most of what a graph's nodes read goes into prompts: look first, and after a proof only, at what is compared.
        first = self._compared(run, found)
        if first or (name in self.outcomes and self._work > _CHEAP):
            return first
        if best := self.outcomes.get(name):
            return [] if best.bound in (0, 1) else list(self._causes(found))
        if self._work > _MAX_WORK + 200 * len(self.graph.nodes):
            return self._compared(run, found) if self._rounds <= _SURE_ROUNDS else []
        urgent = self._urge(run)
        return [*self._causes(found), *urgent]

    def _compared(self, run: LoopRun, found: list[Var]) -> list[Hashable]:
        """Return those causes of some variables that flow into compared numbers."""
        sides = [amount(side) for c in run.comparisons if c.may_be_a_cap for side in (c.left, c.right)]
        wanted = set(self._causes(found))
        return [cause for cause in self._causes(run.sources(sides, conditions=False)) if cause in wanted]

    def _seek_witness(self, name: str, run: LoopRun) -> list[Hashable]:
        """A lenient walk of a state graph can only show that a loop is not bounded."""
        urgent = self._urge(run)
        causes = list(self._causes([var for var in run.sources() if not is_free(self.sites, var.origin)]))
        is_ripe = all(isinstance(cause, Site) for cause in causes) or self._work > _CHEAP
        outcome = self._try(run, self._infinite, unbounded) if is_ripe else Outcome("unknown")
        self.outcomes[name] = outcome
        # A closer look only makes larger a search that has run out of work.
        is_over = outcome.verdict != "unknown" or outcome.obstacle or self._work > _MAX_WORK
        return [] if is_over else [*causes, *urgent]

    def _urge(self, run: LoopRun) -> list[Site]:
        """Return the closed calls that may hold a cap, and have them opened however large they are."""
        urgent = [site for site in run.sites if self.sites.may_cap(site) and self._is_closed(site)]
        self.precision.urgent.update(site.key for site in urgent)
        return urgent

    def _is_closed(self, site: Site) -> bool:
        return site.openable and site.key not in self.precision.opened

    def _causes(self, found: list[Var]) -> Iterator[Hashable]:
        """Yield the fields and calls that some variables stand for."""
        causes = dict.fromkeys(cause for var in found for cause in var.origin.causes)
        queue = list(causes)
        for cause in queue:
            for arm in objects((cause.next,)) if isinstance(cause, Head) else ():
                more = [other for other in ((arm.head,) if arm.head else arm.origin.causes) if other not in causes]
                causes.update(dict.fromkeys(more))
                queue += more
        for cause in self.precision.pending(frozenset(causes)):
            if not isinstance(cause, Site) or self._is_closed(cause):
                yield cause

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
        """Decide a loop that has no plain proof."""
        refutations: list[Way] = [self._infinite, unbounded] if self._refutes else []
        return self._try(run, timed, conditional, *refutations, finite)

    def _try(self, run: LoopRun, *ways: Way) -> Outcome:
        # A loop's one strict search for a witness keeps its own share: if it fails, dearer attempts follow.
        exempt = None if getattr(self.graph.context, "lenient", None) else unbounded
        return first_of(run, *(way if way is exempt else partial(_within, self._share, way) for way in ways))

    def _infinite(self, solver: Solver, relation: Relation) -> Outcome | None:
        """Other threads may write to the heap, so it takes a walk that tracks no field to show that nothing ends it."""
        run = as_run(relation)

        def blind() -> LoopRun:
            if not self.precision.tracked:
                return run
            machine = self._walk(
                Precision(self.precision.aliases, opened=self.precision.opened, declined=self.precision.declined)
            )
            return next(other for other in machine.runs if other.frame is machine.root and other.loop is run.loop)

        return None if any(map(self.sites.may_cap, run.sites)) else infinite(solver, run, blind)


def _within(share: Share, way: Way, _: Solver, relation: Relation) -> Outcome | None:
    """Try a way with a solver that draws on a share."""
    solver = Solver(share.for_solver)
    try:
        return way(solver, relation)
    finally:
        share.spent += solver.work // SOLVER_UNITS


def _quality(outcome: Outcome) -> tuple[int, int, int]:
    bound = outcome.bound
    return (0, bound, len(outcome.assumes)) if isinstance(bound, int) else (1 if bound else 2, 0, len(outcome.assumes))

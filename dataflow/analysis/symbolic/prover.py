"""Give each loop of a graph its verdict, looking only as closely as that takes.

The graph is walked coarsely at first. While a loop is unproved and its system has variables that stand
for an untracked field or a closed call, those are added and the graph is walked again.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cache, partial

from dataflow.analysis import limits
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import Sort, cases, sub
from dataflow.analysis.symbolic.actions import callables
from dataflow.analysis.symbolic.aliases import Aliases
from dataflow.analysis.symbolic.limiters import told_the_count
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import Comparison, LoopRun, as_run
from dataflow.analysis.symbolic.machine import Machine, Precision, TooLarge
from dataflow.analysis.symbolic.origins import is_free
from dataflow.analysis.symbolic.scalars import amount
from dataflow.analysis.symbolic.shares import SOLVER_UNITS, Share
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.values import RAISES, Head, Obj, Var, objects, variables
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
from dataflow.analysis.witness.recurrence import repeats_regardless
from dataflow.graph import Graph, Kind
from dataflow.graph.channels import StateModel
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name

MAX_ROUNDS = 14
# In steps of all walks together: a proved loop is looked at again, for a better bound, only while that is cheap.
_CHEAP = 600
_MAX_WORK = 5_000
_WALK_WORK = 1_000  # For a walk through data, with half as much for each loop in its function.
# Past its share of work, a function's limits are still looked up, within these.
_SURE_ROUNDS, _SURE_WORK = 3, 30_000
# A walk of a function may take this many times the steps of the one before, on top of `_MAX_WORK`.
_GROWTH = 4
_TOO_LARGE = "the code is too large or too deeply nested to follow"


class Prover:
    """`outcomes` has the loops of the graph, but for Python's `for` statements. `machine` is the last walk.

    Several provers may draw on one `share`. Without `refutes`, only proofs are looked for.
    """

    def __init__(
        self,
        graph: Graph,
        sites: Sites,
        only: list[str] | None = None,
        share: Share | None = None,
        *,
        refutes: bool = True,
    ) -> None:
        self.graph, self.sites = graph, sites
        self._share, self._refutes = share, refutes
        self._is_function = isinstance(graph.context, Scope)
        self._work = self._rounds = 0
        self._tried: set[LoopRun] = set()  # Those for which neither a clock nor a condition will do.
        self._own = cache(self._find_own)
        self.precision = Precision(Aliases(sites.effects, self._own))
        # Guards are opened from the start: they decide which nodes can be reached, loop or no loop.
        self.precision.opened.update(
            (node.id, "call") for node in graph.nodes.values() if node.kind is not Kind.OPERATOR
        )
        self.machine: Machine | None = None
        self.outcomes: dict[str, Outcome] = {}
        self._decide_all(only or [name for name, loop in graph.loops.items() if loop.origin != "for"])

    def _find_own(self) -> frozenset[Scope]:
        """Return the functions that the graph itself runs."""
        if isinstance(self.graph.context, Scope):
            return frozenset({self.graph.context})
        describe = self.sites.names.live.describe
        known = (describe(func) for func in callables(self.graph))
        return frozenset(scope for func in known for scope in self.sites.effects.scopes_of(func))

    def _walk(self, precision: Precision) -> Machine:
        work = 0
        while True:
            machine = Machine(self.graph, self.sites, precision, self._own)
            machine.work = work // 4
            if self.machine and self._is_function:
                machine.allowance = min(machine.allowance, _GROWTH * self.machine.work + _MAX_WORK)
            if self._share and self.machine:
                machine.most_steps = self._share.for_walk
            try:
                holds = machine.run()
            finally:
                machine.most_steps = math.inf  # Some values are worked out only when a proof reads them.
                self._charge(int(machine.steps))
            if holds:
                self._work += machine.work
                return machine
            work += machine.work

    def _charge(self, steps: int) -> None:
        if self._share:
            self._share.spent += steps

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
            if self._share and self._share.is_spent:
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
        self._charge(solver.work // SOLVER_UNITS)
        is_function = self._is_function
        found = run.sources()
        # Most of what a graph's nodes read goes into prompts: look first, and after a proof only, at what is compared.
        first = self._compared(run, found, run.comparisons) if isinstance(self.graph.context, StateModel) else None
        if first or (first is not None and name in self.outcomes and self._work > _CHEAP):
            return first
        if best := self.outcomes.get(name):
            if best.bound in (0, 1) or (
                is_function and (not isinstance(best.bound, int | None) or self._work > _CHEAP)
            ):
                return []
            return self._compared(run, found, run.comparisons) if is_function else list(self._causes(found))
        if self._work > self._limit(run):
            goes_on = self._rounds <= _SURE_ROUNDS and (self._work < _SURE_WORK or not is_function)
            return self._compared(run, found, run.comparisons) if goes_on else []
        urgent = self._urge(run)
        causes = [*self._causes(found), *urgent]
        return self._choose(name, run, found, urgent) if is_function and causes else causes

    def _limit(self, run: LoopRun) -> int:
        """Return the work after which a loop is looked at no closer."""
        if not self._is_function:
            return _MAX_WORK + 200 * len(self.graph.nodes)
        loops = sum(loop.origin != "for" for loop in self.graph.loops.values())
        return min(_MAX_WORK, _WALK_WORK * (2 + loops) // 2) if _is_a_walk(run) else _MAX_WORK

    def _choose(self, name: str, run: LoopRun, found: list[Var], urgent: list[Site]) -> list[Hashable]:
        """Take first what a loop itself compares with a limit, and the rest only if that settles nothing."""
        own = [c for c in run.comparisons if c.scope is run.frame.scope and c.may_be_a_cap]
        if first := self._compared(run, found, own):
            return first
        with suppress(OutOfWork, RecursionError):
            if not urgent and (witness := repeats_regardless(Solver(limits.BRIEF_WORK), run)):
                self.outcomes[name] = self._first_of(run, self._infinite) or Outcome("unbounded", run, witness=witness)
                return []
        self._tried.add(run)
        # A witness holds whatever the untracked parts do, so a cap that is plainly defeated needs no closer look.
        refutations = [self._infinite, unbounded] if own and not urgent else []
        if outcome := self._first_of(run, timed, conditional, *refutations):
            self.outcomes[name] = outcome
            return []
        if urgent:
            return list(urgent)
        unsure = [var for var in found if not is_free(self.sites, var.origin)]
        return list(self._causes([var for var in unsure if var.data != RAISES])) or list(self._causes(unsure))

    def _compared(self, run: LoopRun, found: list[Var], comparisons: list[Comparison]) -> list[Hashable]:
        """Return those causes of some variables that flow into compared numbers, or into lengths in the loop's test."""
        sides = [amount(side) for c in comparisons if c.may_be_a_cap for side in (c.left, c.right)]
        if self._is_function:
            sides += _lengths_tested(run)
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
        capping = (*filter(self.sites.may_cap, run.sites), *filter(self.sites.is_of_middling_size, told_the_count(run)))
        urgent = list(filter(self._is_closed, capping))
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
        proofs = [] if run in self._tried else [timed, conditional]
        refutations: list[Way] = [self._infinite, unbounded] if self._refutes else []
        return self._try(run, *proofs, *refutations, finite)

    def _try(self, run: LoopRun, *ways: Way) -> Outcome:
        if share := self._share:
            # A loop's one strict search for a witness keeps its own share: if it fails, dearer attempts follow.
            exempt = None if getattr(self.graph.context, "lenient", None) else unbounded
            return first_of(run, *(way if way is exempt else partial(_within, share, way) for way in ways))
        return first_of(run, *ways, brief=self._brief(run))

    def _first_of(self, run: LoopRun, *ways: Way) -> Outcome | None:
        outcome = self._try(run, *ways)
        return None if outcome.verdict == "unknown" else outcome

    def _brief(self, run: LoopRun) -> list[Way]:
        if not self._is_function:
            return []
        return [finite, unbounded] if _is_a_walk(run) else [finite]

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


def _lengths_tested(run: LoopRun) -> list[Var]:
    return [var for var in variables([run.counted]) if var.aspect == "len"]


def _is_a_walk(run: LoopRun) -> bool:
    """Whether a loop goes through a list or a text, or along a chain. Such a loop is decided soon or never."""
    test = getattr(run.graph.nodes[run.loop.header].action, "test", None)
    chained = any(isinstance(head.value, Obj) and head.depth > 2 for head in run.heads)
    return not isinstance(test, ast.Constant) and (chained or bool(_lengths_tested(run))) and not _counts(run)


def _counts(run: LoopRun) -> bool:
    """Whether a loop compares a number that it steps by a constant with anything but a length, as a cap does."""
    for comparison in run.comparisons:
        node = comparison.node
        if comparison.may_be_a_cap and "len" not in map(last_name, (node.left, *node.comparators)):
            for var in variables([amount(comparison.left), amount(comparison.right)]):
                steps = cases(sub(var.next(), var)) if var.loop is run and var.sort is not Sort.BOOL else ()
                if any(step.op == "const" and step.data for step in steps):
                    return True
    return False


def _quality(outcome: Outcome) -> tuple[int, int, int]:
    bound = outcome.bound
    return (0, bound, len(outcome.assumes)) if isinstance(bound, int) else (1 if bound else 2, 0, len(outcome.assumes))

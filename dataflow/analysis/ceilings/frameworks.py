"""The passes of a loop that a library runs, as a cost. Each method gives None for code that starts no such loop."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from dataflow.analysis.ceilings.call_graph import ModelCallGraph
from dataflow.analysis.ceilings.callable_flow import library_names
from dataflow.analysis.ceilings.costs import Blame, Cost, constant, count, endless, greatest
from dataflow.analysis.ceilings.entry_values import EntryValues
from dataflow.analysis.ceilings.formulas import apply, const
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.facts.classes import class_of
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.schema import Library
from dataflow.analysis.ir import Code, Instruction, Loop, Op
from dataflow.analysis.ir.chains import decorations
from dataflow.analysis.roles.libraries import serves_models
from dataflow.analysis.roles.loop_bodies import name_of

if TYPE_CHECKING:
    from dataflow.analysis.frameworks.caps import Passes
    from dataflow.analysis.frameworks.loops import LibraryLoops
    from dataflow.analysis.frameworks.sites import Site

_FAULTS = {
    "none": "has no cap",
    "clock": "is ended only by a clock",
    "budget": "has no cap that is a count",
}


class LibraryCosts:
    def __init__(
        self,
        program: Program,
        libraries: Sequence[Library],
        call_graph: ModelCallGraph,
        values: Values,
        entry_values: EntryValues,
    ) -> None:
        self._program, self._call_graph, self._values, self._entry_values = program, call_graph, values, entry_values
        self._loops: LibraryLoops | None = None
        if libraries:
            from dataflow.analysis.frameworks import loops

            self._loops = loops.LibraryLoops(program, libraries)

    def of_run(self, call: Instruction) -> Cost | None:
        """Return the model calls of a call that runs an agent."""
        sites = self._loops.run_by(call) if self._loops else []
        return greatest(self._model_calls(site, call) for site in sites) if sites else None

    def is_a_runner(self, names: list[str]) -> bool:
        """Whether a callee may be one that the table or the project's settings have a row for."""
        return self._loops is not None and any(map(self._loops.sites.row_for, names))

    def of_decorator(self, decorator: Instruction) -> Cost | None:
        """Return how often the function under a decorator is tried."""
        if self._loops is None:
            return None
        bare = self._loops.sites.at(decorator)
        # The parameters of a function that decorates another are not those of whoever calls the result.
        enclosing = decorator.code if decorator.code.kind != "function" else None
        return self._attempts([bare] if bare else self._loops.makers(decorator.args[0]), enclosing)

    def of_caller(self, call: Instruction) -> Cost | None:
        """Return how often a retrying object tries the function that it is called with."""
        sites = self._loops.makers(call.args[0]) if self._loops else []
        return self._attempts(sites, call.code) if all(site.is_a_class for site in sites) else None

    def of_loop(self, loop: Loop) -> Cost | None:
        """Return the passes of a `for` over attempts."""
        sites = self._loops.walked_by(loop) if self._loops and loop.origin == "for" else []
        return self._attempts(sites, loop.header.code)

    def _attempts(self, sites: list[Site], enclosing: Code | None) -> Cost | None:
        if not sites or any(site.library.origin != "retry" or self._uses(site.row.other_caps) for site in sites):
            return None
        return greatest(self._passes(site, enclosing) for site in sites)

    def _model_calls(self, site: Site, run: Instruction) -> Cost:
        passes, extra = self._passes(site, run.code), site.row.extra_calls
        if passes.endless:
            return passes
        if extra is None or self._uses(site.row.multipliers) or self._has_tools_that_call_models:
            return endless(f"`{name_of(run)}`", run.position, "runs an agent whose own calls cannot be seen")
        return passes + constant(extra)

    def _passes(self, site: Site, enclosing: Code | None) -> Cost:
        assert self._loops is not None
        cap = self._loops.at(site).cap
        blame = Blame(f"`{name_of(site.call)}`", site.call.position)
        # A formula says for itself where its value is `None`.
        told = {f"`{one.expression.text}` is not None" for one in cap.passes if one.expression}
        if not cap.passes or not told.issuperset(cap.conditions):
            return endless(blame.subject, blame.position, _FAULTS.get(cap.kind, "has no proved bound"))
        return greatest(self._count(one, enclosing, blame) for one in cap.passes)

    def _count(self, passes: Passes, enclosing: Code | None, blame: Blame) -> Cost:
        if passes.expression is None:
            return constant(passes.number)
        if passes.expression.code is not enclosing or not passes.counts_zero:
            return endless(blame.subject, blame.position, "has a bound that is not known before the call")
        setting = self._entry_values.discharge(self._values.of(passes.expression))
        # Whatever its cap, a library may make the first pass.
        return count(apply("add", setting, const(passes.number)) if passes.number else setting, blame) | constant(1)

    def _uses(self, names: str) -> bool:
        return any(map(self._program.uses.count, names.split()))

    @cached_property
    def _has_tools_that_call_models(self) -> bool:
        """Whether a framework may be given code that calls a model. Which of its agents gets that is not followed."""
        assert self._loops is not None
        resolver = self._program.resolver
        for code, sites in self._call_graph.sites.items():
            cls = class_of(code)
            names = [str(base.of) for base in resolver.classes.unseen_bases(cls)] if cls else []
            handing = (step for step, site in sites.items() if site.handed and step.op is Op.CALL)
            for step in (*handing, *decorations(code)):
                is_seen = self._program.calls.targets(step).is_certain
                names += library_names(resolver, step.args[0]) or [""] * (not is_seen)
            if any(not name or serves_models(name) or self._loops.sites.is_an_agents(name) for name in names):
                return True
        return False

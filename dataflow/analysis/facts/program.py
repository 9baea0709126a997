"""The facts about one project, as one file's check or one pipeline's asks for them."""

from __future__ import annotations

import copy

from dataflow.analysis.facts.calls import Calls
from dataflow.analysis.facts.interference import Interferences
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.facts.summaries import Summaries
from dataflow.analysis.facts.uses import Uses
from dataflow.analysis.ir import Code
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Module, Project


class Program:
    """It keeps what it works out, so it must not outlive the check: a kept report rests on what was asked for it."""

    def __init__(
        self,
        project: Project,
        reader: LiveReader | None = None,
        graph: Code | None = None,
        checked_module: Module | None = None,
    ) -> None:
        self.uses = Uses(project, checked_module)
        self.resolver = Resolver(self.uses, reader or LiveReader())
        self.classes = self.resolver.classes
        self.calls = Calls(self.resolver)
        self.points_to = PointsTo(self.resolver, self.calls, graph)
        self.fast_points_to = PointsTo(self.resolver, self.calls, graph, fast=True)
        self.summaries = Summaries(self.resolver, self.calls)
        self._interferences: dict[tuple[Code, PointsTo], Interferences] = {}

    def with_graph(self, graph: Code) -> Program:
        """Return the facts for one lowering of a graph. What does not depend on that is shared."""
        made = copy.copy(self)
        made.points_to = PointsTo(self.resolver, self.calls, graph)
        made.fast_points_to = PointsTo(self.resolver, self.calls, graph, fast=True)
        made._interferences = {}
        return made

    def interferences(self, root: Code, points_to: PointsTo) -> Interferences:
        if (root, points_to) not in self._interferences:
            self._interferences[root, points_to] = Interferences(points_to, root)
        return self._interferences[root, points_to]

    def dismantle(self) -> None:
        """Drop all that it keeps, so that freeing that takes no garbage collection."""
        for part in (self.uses, self.resolver, self.calls, self.points_to, self.fast_points_to, self):
            vars(part).clear()

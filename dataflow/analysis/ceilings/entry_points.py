"""Pick the functions whose ceilings are reported, and print each."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from functools import cached_property

from dataflow.analysis.ceilings.call_graph import ModelCallGraph
from dataflow.analysis.ceilings.costs import Atom, Cost, Count, count, endless, of_atom
from dataflow.analysis.ceilings.entry_values import DefaultValues, EntryValues
from dataflow.analysis.ceilings.formulas import show
from dataflow.analysis.ceilings.frameworks import LibraryCosts
from dataflow.analysis.ceilings.loop_bounds import LoopBounds
from dataflow.analysis.ceilings.pipelines import GraphReader, Pipelines
from dataflow.analysis.ceilings.summaries import Summaries
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.checking.statements import deep_stack
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.uses import TooCommon
from dataflow.analysis.frameworks.detection import libraries_in
from dataflow.analysis.frameworks.schema import Runner
from dataflow.analysis.ir import Block, Code, Instruction, Op
from dataflow.analysis.report import Ceiling, LoopReport
from dataflow.analysis.roles import Roles
from dataflow.analysis.roles.scc import cycles
from dataflow.graph import Graph, Position
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Project
from dataflow.syntax.trees import Def

TOP_LEVEL = "<module>"


class Ceilings:
    """The ceilings of one project. `known` are the verdicts that a check has reached already."""

    def __init__(
        self,
        project: Project,
        model_calls: Iterable[str] = (),
        known: Iterable[LoopReport] = (),
        read: GraphReader = lambda module: (),
        reader: LiveReader | None = None,
        runners: Iterable[Runner] = (),
    ) -> None:
        self._modules = sorted(project.modules.values(), key=lambda module: module.path)
        # With no checked module, all reflection in the project would be traced for each method.
        self._program = program = Program(project, reader, checked_module=next(iter(self._modules), None))
        roles, points_to, values = (
            Roles(program, model_calls),
            program.points_to,
            Values(program),
        )
        entry_values, self._defaults = EntryValues(points_to, values), DefaultValues(points_to, values)
        self._call_graph = ModelCallGraph(program, roles.name_graph, roles.models)
        theirs = LibraryCosts(program, libraries_in(project, runners), self._call_graph, values, entry_values)
        self.bounds = LoopBounds(program.resolver, values, entry_values, theirs, known)
        self._summaries = Summaries(points_to, self._call_graph, values, entry_values, self.bounds)
        self._pipelines = Pipelines(points_to, roles.models, self._call_graph, self._summaries, self.bounds, read)
        self._summaries.run_pipeline = self._pipelines.run_by

    @cached_property
    def _model_callers(self) -> set[Code]:
        self._call_graph.find(self._modules)
        return self._call_graph.model_callers

    @deep_stack()
    def of_files(self, paths: Container[str]) -> list[Ceiling]:
        """Return those of each function in some files that no other calls, and of each file's top level."""
        codes = sorted(self._model_callers, key=_place)
        found = {code: self._ceiling(code) for code in codes if _place(code)[0] in paths}
        outside = {caller for code in found for caller in self._call_graph.callers_of(code)} - found.keys()
        for code in filter(outside.__contains__, codes):
            self._ceiling(code)  # For the sake of its calls.
        callers = self._summaries.callers
        beyond: dict[Code, set[Code]] = {}  # For a function in a cycle, the callers of that cycle.
        for group in cycles(codes, lambda one: [*callers.get(one, ())]):
            beyond |= dict.fromkeys(group, {caller for one in group for caller in callers.get(one, ())} - set(group))

        def is_an_entry(code: Code) -> bool:
            others = beyond.get(code, callers.get(code, ()))
            if isinstance(code.node, Def):
                return all(caller.kind == "module" for caller in others)
            return code.kind == "module" or (isinstance(code.node, ast.Lambda) and not others and code not in beyond)

        callees: dict[Code, list[Code]] = {}
        for code in codes:
            for caller in self._call_graph.callers_of(code):
                callees.setdefault(caller, []).append(code)
        entries = ((code, ceiling) for code, ceiling in found.items() if ceiling is not None and is_an_entry(code))
        return [replace(ceiling, reaches=_reached(code, callees)) for code, ceiling in entries]

    @deep_stack()
    def of_function(self, code: Code) -> Ceiling | None:
        """Return that of any function, or None if it reaches no model."""
        return self._ceiling(code) if code in self._model_callers else None

    @deep_stack()
    def of_pipeline(self, graph: Graph) -> Ceiling | None:
        position = graph.position or Position("", 0)
        run = Instruction(
            Op.CALL, (), (), graph.nodes[graph.start], Block(Code(graph.name, "graph", None, None, None)), 0
        )
        _ = self._model_callers
        return self._printed(graph.name, position, lambda: self._summaries.resolved(self._pipelines.cost(graph, run)))

    def _ceiling(self, code: Code) -> Ceiling | None:
        name = TOP_LEVEL if code.kind == "module" else code.qualname
        return self._printed(
            name, Position(*_place(code, self._call_graph)), lambda: self._summaries.from_outside(code)
        )

    def _printed(self, name: str, at: Position, work: Callable[[], Cost]) -> Ceiling | None:
        try:
            cost = work()
            by_default = cost.map(self._by_default)
            switched_off = [one for atom in cost.atoms() if (one := self._by_default(atom).endless) and one.is_off]
        except (TooCommon, RecursionError):
            cost = by_default = endless("it", None, "depends on too much to follow")
            switched_off = []
        if not cost:
            return None
        if blamed := cost.endless:
            return Ceiling(name, at.path, at.line, None, blamed.blame.told_in(at.path))
        for blamed in switched_off:
            return Ceiling(name, at.path, at.line, None, f"{blamed.blame.told_in(at.path)} by default")
        calls = show(cost.formula()) if cost.number is None else cost.number
        return Ceiling(name, at.path, at.line, calls, by_default=by_default.number)

    def _by_default(self, atom: Atom) -> Cost:
        return count(self._defaults.discharge(atom.formula), atom.blame) if isinstance(atom, Count) else of_atom(atom)

    def dismantle(self) -> None:
        self.bounds.dismantle()
        self._program.dismantle()


def _reached(entry: Code, callees: dict[Code, list[Code]]) -> tuple[tuple[str, int], ...]:
    queue, seen = [entry], {entry}
    for code in queue:
        queue += (fresh := [callee for callee in callees.get(code, ()) if callee not in seen])
        seen.update(fresh)
    return tuple((code.module.path, getattr(code.node, "lineno", 0)) for code in queue if code.module)


def _place(code: Code, call_graph: ModelCallGraph | None = None) -> tuple[str, int, int]:
    """A top level is placed at the first statement that leads to a model, where a comment can silence a finding."""
    assert code.module is not None
    if code.kind == "module" and call_graph is not None:
        return code.module.path, min(step.node.lineno for step in call_graph.sites[code]), 1
    return code.module.path, getattr(code.node, "lineno", 1), getattr(code.node, "col_offset", 0) + 1

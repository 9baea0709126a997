"""The model calls of one run of a pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from dataflow.analysis.ceilings import libraries, model_uses
from dataflow.analysis.ceilings.binding import foreign_closure
from dataflow.analysis.ceilings.call_graph import ModelCallGraph
from dataflow.analysis.ceilings.callable_flow import library_names
from dataflow.analysis.ceilings.costs import ONE, ZERO, Cost, constant, endless, greatest
from dataflow.analysis.ceilings.formulas import ANY_ARGUMENTS, UNKNOWN, arguments
from dataflow.analysis.ceilings.loop_bounds import LoopBounds
from dataflow.analysis.ceilings.summaries import Summaries
from dataflow.analysis.checking.pipelines import check_pipeline
from dataflow.analysis.cost.counting import count_charges
from dataflow.analysis.facts import library
from dataflow.analysis.facts.calls import Targets
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_attribute
from dataflow.analysis.lower.pipelines import callables_of
from dataflow.analysis.roles.libraries import calls_a_model
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.models import Models
from dataflow.analysis.roles.name_hints import Callee, callee_named
from dataflow.graph import Graph, Node, Position, actions
from dataflow.graph.channels import StateModel
from dataflow.graph.gaps import gaps_of
from dataflow.syntax import known
from dataflow.syntax.modules import Module

# Gives the graphs that a file builds.
GraphReader = Callable[[Module], Iterable[Graph]]


class Pipelines:
    def __init__(
        self,
        points_to: PointsTo,
        models: Models,
        call_graph: ModelCallGraph,
        summaries: Summaries,
        bounds: LoopBounds,
        read: GraphReader,
    ) -> None:
        self._points_to, self._models, self._call_graph, self._summaries, self._bounds = (
            points_to,
            models,
            call_graph,
            summaries,
            bounds,
        )
        self._read, self._memory = read, points_to.resolver.memory
        self._graphs: dict[Module, list[Graph]] = {}

    def run_by(self, call: Instruction) -> Cost:
        """Return the cost of a call that runs a pipeline which seen code builds."""
        names = library_names(self._points_to.resolver, call.args[0])
        builders: list[Instruction | None] = [call]
        if any(name.endswith("_many") for name in names):
            builders = [None]
        elif not all(name.endswith("pipeline") for name in names):
            is_called = all(name.endswith(("()", "__call__")) for name in names)
            target = call.args[0] if is_called else call.args[1] if call.data[:1] == ("",) else None
            if target and all(
                one.kind in ("function", "method") for one in self._points_to.resolver.abstract_values(target)
            ):
                # A flow, or any other function, is called once. Nothing of it is repeated by a resume.
                others = [one for one in call.args[2:] if one in self._call_graph.holders]
                if not others:
                    return self._summaries.call(call, self._summaries.formula_of(target), ANY_ARGUMENTS)
            builders = self._builders(target)
        graphs = [self._built_by(builder) if builder else [] for builder in builders]
        if not graphs or not all(graphs):
            return endless(f"`{name_of(call)}`", call.position, "runs a pipeline whose runs cannot be counted")
        return greatest(self.cost(graph, call) for found in graphs for graph in found)

    def _builders(self, value: Instruction | None, seen: tuple[Instruction, ...] = ()) -> list[Instruction | None]:
        flow = self._points_to.origins(value) if value else None
        if flow is None or flow.overflowed:
            return [None]
        found: list[Instruction | None] = []
        for origin in (one for one in flow.origins if one.op is not Op.CONST and one not in seen):
            names = library_names(self._points_to.resolver, origin.args[0]) if origin.op is Op.CALL else []
            if not names or not all(map(library.builds_a_pipeline, names)):
                found.append(None)
            elif "()." in names[0] and is_attribute(origin.args[0]):  # As `topology.add` does, it gives its object.
                found += self._builders(origin.args[0].args[0], (*seen, origin))
            else:
                found.append(origin)
        return found

    def _built_by(self, call: Instruction) -> list[Graph]:
        module = call.code.module
        assert module is not None
        if module not in self._graphs:
            self._graphs[module] = [one for one in self._read(module) if not isinstance(one.context, StateModel)]
        return [graph for graph in self._graphs[module] if graph.position == call.position]

    def cost(self, graph: Graph, site: Instruction) -> Cost:
        costs = {node.id: cost for node in graph.nodes.values() if (cost := self._of_node(graph, node, site))}
        if not costs:
            return ZERO
        for gap in gaps_of(graph):
            return endless(f"the pipeline `{graph.name}`", gap.position, "has a part that could not be read")
        bounds = self._loop_bounds(graph)
        numbers = {node: cost.number for node, cost in costs.items() if cost.number}
        parts = [(numbers, ONE), *(({node: 1}, cost) for node, cost in costs.items() if node not in numbers)]
        found = ZERO
        for charges, each in parts:
            most = count_charges(graph, bounds, charges)
            found += each * (_blamed(graph, bounds, charges) if most is None else constant(most))
        return found

    def _loop_bounds(self, graph: Graph) -> dict[str, int | None]:
        places = {name: (*(loop.position or Position("", 0))[:2], name) for name, loop in graph.loops.items()}
        if not all(self._bounds.reported(*place) for place in places.values()):
            self._bounds.learn(check_pipeline(graph, self._points_to.resolver.uses.project, self._memory.reader).loops)
        found: dict[str, int | None] = {}
        for name, place in places.items():
            loops = self._bounds.reported(*place)
            numbers = [loop.bound for loop in loops if loop.verdict == "bounded" and isinstance(loop.bound, int)]
            found[name] = max(numbers) if loops and len(numbers) == len(loops) else None
        return found

    def _of_node(self, graph: Graph, node: Node, site: Instruction) -> Cost:
        action, found = node.action, ZERO
        opener = graph.nodes[action.opener].action if isinstance(action, actions.Conclude) else action
        is_retried = isinstance(opener, actions.Attempt) and opener.retries not in (0, known.Constant(0))
        for func in callables_of(node):
            cost = self._of_callable(self._memory.reader.describe(func), node, site)
            if is_retried or func is getattr(action, "copy", None):
                cost *= endless(f"`{node.label}`", node.position, "calls a model around each attempt or branch")
            found += cost
        return found

    def _of_callable(self, func: known.Known, node: Node, site: Instruction, count: int = 0) -> Cost:
        """`count` arguments are bound already."""
        match func:
            case known.Either(options):
                return greatest(self._of_callable(one, node, site, count) for one in options)
            case known.Method(inner):
                return self._of_callable(inner, node, site, count + 1)
            case known.Partial(inner):
                return self._of_callable(inner, node, site, _ANY)
            case known.Function(scope, wrappers=wrappers) if wrappers:
                cost = self._of_callable(known.Function(scope), node, site, count)
                if all(isinstance(one, known.External) and libraries.is_transparent(one.name) for one in wrappers):
                    return cost
                return cost * endless(
                    f"a decorator of `{node.label}`", node.position, "may call it any number of times"
                )
            case known.Expression():
                values = list(self._memory.instructions(func))
                if any(value in self._call_graph.holders for value in values):
                    return greatest(
                        self._summaries.call(site, self._summaries.formula_of(one), ANY_ARGUMENTS) for one in values
                    )
                if any(model_uses.is_a_model(value, self._models) for value in values):
                    return _unseen(str(func), node)
        targets = Targets()
        self._points_to.calls.add(targets, self._memory.abstract_values(func))
        passed = 2 if not isinstance(node.action, actions.Call) or node.action.counter else 1
        found = ZERO
        for code, bound in targets.functions:
            given = arguments([("", UNKNOWN)] * (passed + count + bound)) if count < _ANY else ANY_ARGUMENTS
            found |= self._summaries.enter(site, foreign_closure(code), given)
        models = (name for name in targets.externals if calls_a_model(name) or callee_named(name) is Callee.MODEL)
        return found | greatest(_unseen(name, node) for name in models)


_ANY = 1_000


def _unseen(name: str, node: Node) -> Cost:
    if libraries.runs_an_agent(name.replace("()", ""), [name]) or libraries.is_a_batch(name):
        return endless(f"`{node.label}`", node.position, "runs an agent whose own calls cannot be seen")
    return ONE


def _blamed(graph: Graph, bounds: dict[str, int | None], nodes: Iterable[str]) -> Cost:
    around = (name for node in nodes for name in graph.enclosing(graph.nodes[node].loop) if bounds[name] is None)
    if (name := next(around, None)) is not None:
        return endless(f"the loop `{name}`", graph.loops[name].position, "has no number as its bound")
    return endless(
        f"the pipeline `{graph.name}`", graph.position, "has branches or retries with no number as their limit"
    )

"""Check a pipeline's graph: its loops, the nodes that a run can reach, and the most calls of each operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from itertools import chain

from dataflow.analysis.checking.checked_loops import EncodedLoop
from dataflow.analysis.checking.deciding import Decision, decide_loop, encoded
from dataflow.analysis.checking.human_input import HumanInput
from dataflow.analysis.checking.pipeline_limits import limit_of
from dataflow.analysis.checking.statements import deep_stack
from dataflow.analysis.cost.counting import count_calls
from dataflow.analysis.encode.encoder import Encoder
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.path_conditions import block_completes, ways_out
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Block, Code, Op
from dataflow.analysis.logic.solver import solving
from dataflow.analysis.logic.terms import FALSE, TRUE
from dataflow.analysis.lower.pipelines import lower_graph
from dataflow.analysis.report import LoopReport, Report
from dataflow.analysis.roles import Roles
from dataflow.analysis.rules import RULES, Subject
from dataflow.analysis.rules.subject import ApparentLimit
from dataflow.analysis.rules.unreachable_node import reads_a_setting
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Graph, Kind, Loop, Node, actions
from dataflow.graph.gaps import gaps_of
from dataflow.graph.regions import between
from dataflow.syntax.known import Function, Method, Partial, options
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Project

_DEEP_COPY = "`__deepcopy__` gives a branch nothing of the original"


class PipelineLoop(EncodedLoop):
    """A loop of a pipeline. Any operator counts as an agent."""

    def __init__(
        self, graph: Graph, loop: Loop, decision: Decision, human_input: HumanInput, limit: Callable[[], str | None]
    ) -> None:
        super().__init__(loop.name, loop.origin, loop.position, decision)
        self.graph, self.loop, self.human_input = graph, loop, human_input
        self.has_tests, self._limit, self._is_faulty = bool(loop.tests), limit, decision.is_faulty

    @cached_property
    def cycle(self) -> list[str]:
        return list(dict.fromkeys(node.id for block in self.taken if isinstance(node := block.end.node, Node)))

    @cached_property
    def nodes(self) -> list[Node]:
        """The nodes of the cycle that can repeat, with those of the loops and parallel branches inside it."""
        graph, cycle = self.graph, set(self.cycle)
        for name in self.cycle:
            if isinstance(join := graph.nodes[name].action, actions.Merge):
                cycle.update(between(graph, join.opener, name))
        inside = (node for node in graph.nodes.values() if self.loop.name in graph.enclosing(node.loop))
        return [node for node in inside if not cycle or node.id in cycle or node.loop != self.loop.name]

    @cached_property
    def agent(self) -> str | None:
        operators = [node for node in self.nodes if node.kind is Kind.OPERATOR]
        working = (node for node in operators if _does_work(node) and not self.human_input.is_a_person(node))
        return next((node.label for node in chain(working, operators)), None)

    @cached_property
    def waits_for_input(self) -> bool:
        return self.human_input.of(self.loop)

    @cached_property
    def apparent_limit(self) -> ApparentLimit:
        return ApparentLimit(self._limit() if self.outcome.verdict == "unknown" and not self._is_faulty else None)


@deep_stack()
@solving()
def check_pipeline(graph: Graph, project: Project, reader: LiveReader, model_calls: Iterable[str] = ()) -> Report:
    code = lower_graph(graph, reader.describe)
    program = Program(project, reader, code)
    roles = Roles(program, model_calls)
    reached, stops = _reached(program, code, graph)
    decisions = {
        loop.name: decide_loop(program, code, loop, matters=lambda: True)
        if graph.loops[loop.name].header in reached or any(graph.nodes[node].loop == loop.name for node in reached)
        else Decision(Outcome("bounded", bound=0))
        for loop in code.body.loops
    }
    is_copied = any(isinstance(node.action, actions.Split) for node in graph.nodes.values())
    for decision in decisions.values() if is_copied and project.units("defines", "__deepcopy__") else ():
        decision.outcome.assumes += [_DEEP_COPY] if decision.outcome.proof else []
    outcomes = {name: decision.outcome for name, decision in decisions.items()}
    people = cache(partial(_is_a_person, roles, reader, graph))
    human_input = HumanInput(graph, reached, outcomes, lambda node: people(node.id))
    limits = {loop.name: partial(limit_of, program, roles, graph, loop) for loop in code.body.loops}
    loops = [
        PipelineLoop(graph, loop, decisions[name], human_input, limits[name]) for name, loop in graph.loops.items()
    ]
    subject = Subject(loops, graph, reached, partial(_guard_reads_a_setting, reader))
    findings = [finding for rule in RULES.values() for finding in rule.check(subject)]
    bounds = {n: o.bound if o.verdict == "bounded" and isinstance(o.bound, int) else None for n, o in outcomes.items()}
    gaps = [
        LoopReport(graph.name, *gap.position[:2], "pipeline", "unknown", reason=gap.message) for gap in gaps_of(graph)
    ]
    reports = [loop.report for loop in loops] + gaps
    return Report(
        reports, sorted(findings, key=lambda f: (f.path, f.line)), [], count_calls(graph, bounds, reached, stops)
    )


def _reached(program: Program, code: Code, graph: Graph) -> tuple[set[str], set[str]]:
    """Return the nodes that a run may reach, and those at which it may be meant to fail."""

    def search(encoder: Encoder) -> tuple[set[str], set[str]]:
        live: set[Block] = {code.blocks[0]}
        reached, stops = {graph.start}, set[str]()
        for block in code.blocks:
            if block not in live:
                continue
            node = block.end.node.id if isinstance(block.end.node, Node) else graph.start
            reached.add(node)
            encoder.refresh()
            completes = block_completes(encoder, Site(encoder.root, block, len(block.instructions)))
            if completes is not TRUE or block.end.op is Op.RAISE:
                stops.add(node)
            condition = encoder.condition(encoder.root, block) if block.end.op is Op.BRANCH else None
            never = zip(ways_out(block), (FALSE, TRUE), strict=False)
            live.update(way.target for way, value in never if condition is not value and completes is not FALSE)
        return reached, stops

    try:
        return encoded(program, code, search)
    except Exception:  # Its loops meet the same trouble, and say so.
        return set(graph.nodes), set(graph.nodes)


def _does_work(node: Node) -> bool:
    return isinstance(node.action, actions.Call) and node.action.func is not actions.placeholder


def _is_a_person(roles: Roles, reader: LiveReader, graph: Graph, name: str) -> bool:
    node = graph.nodes[name]
    func = getattr(node.action, "func", None)
    return node.kind is Kind.ASK or (func is not None and roles.is_a_person(reader.describe(func)))


def _guard_reads_a_setting(reader: LiveReader, node: Node) -> bool:
    known = reader.describe(getattr(node.action, "func", None))
    functions = (one.func if isinstance(one, Method) else one for one in options(known))
    return isinstance(known, Partial) or any(
        isinstance(one, Function) and reads_a_setting(one.scope) for one in functions
    )

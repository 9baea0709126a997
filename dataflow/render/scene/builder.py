"""Decide what a diagram shows: from graphs and their overlays to a scene."""

from collections.abc import Sequence

from dataflow.graph import Graph, On
from dataflow.render.overlays import AnnotatedGraph, Trace
from dataflow.render.scene.labels import MILLISECOND, Labels, duration, heading
from dataflow.render.scene.model import Arrow, Box, Frame, Lines, Role, Scene
from dataflow.render.scene.steps import add_steps
from dataflow.render.scene.witnesses import witnesses_by_edge
from dataflow.render.simplify.flows import is_flow, simplify_flow
from dataflow.render.simplify.functions import Folded, fold, is_function
from dataflow.render.simplify.pipelines import Region, simplify_pipeline
from dataflow.render.simplify.reachability import reachable
from dataflow.syntax.live import LiveReader


def build_scene(graphs: Sequence[AnnotatedGraph], reader: LiveReader, folded: bool = True) -> Scene:
    """Return the scene of one graph, or of several side by side."""
    if len(graphs) == 1:
        return _scene(graphs[0], reader, folded)
    whole = Scene()
    for index, annotated in enumerate(graphs):
        group = f"g{index}"
        part = _scene(annotated, reader, folded, group)
        whole.frames[group] = Frame(group, part.title, "group")
        whole.include(part)
    return whole


def _scene(annotated: AnnotatedGraph, reader: LiveReader, folded: bool, group: str | None = None) -> Scene:
    witnesses = witnesses_by_edge(annotated.graph, annotated.verdicts)
    numbers = {node: f"n{index}" for index, node in enumerate(annotated.graph.nodes)}
    regions: list[Region] = []
    if folded and is_flow(annotated.graph):
        annotated, witnesses = simplify_flow(annotated, witnesses)
    elif folded:
        annotated, witnesses, regions = simplify_pipeline(annotated, witnesses)
    graph, verdicts, trace = annotated.graph, annotated.verdicts, annotated.trace
    if folded and is_function(graph):
        graph, witnesses = fold(graph, witnesses, annotated.listed)
    labels = Labels(graph, reader)
    prefix = group or ""
    # A flow's ids are made of its author's words, which no format takes as they are.
    ids = {node: prefix + (numbers[node] if is_flow(graph) else node) for node in graph.nodes}
    frames: dict[str | None, str | None] = {None: group}
    scene = Scene(heading(annotated), has_ceiling=annotated.ceiling is not None, counters=labels.counters)
    if trace is not None:
        scene.trace = trace._replace(visits=lambda: [(ids.get(one[0], one[0]), *one[1:]) for one in trace.visits()])

    for index, loop in enumerate(graph.loops.values()):
        frame = frames[loop.name] = f"{prefix}loop{index}"
        verdict = verdicts.get(loop.name)
        tone, lines = labels.loop(loop, verdict)
        header = ids[loop.header]
        scene.frames[frame] = Frame(frame, lines, tone, frames[loop.parent], header, loop.name, loop.position, verdict)

    flagged = {name for name, verdict in verdicts.items() if verdict.problems}
    on_flagged_path: set[str] = set()
    reached = _reachable(graph) if trace is None else _visited(graph, trace)
    for index, (edge, taken_by) in enumerate(zip(graph.edges, witnesses, strict=True)):
        count = None if trace is None else trace.edge_counts[index]
        is_counted = count is not None and edge.source in reached
        is_flagged = not flagged.isdisjoint(taken_by)
        if is_flagged:
            on_flagged_path.update((edge.source, edge.target))
        arrow = Arrow(
            ids[edge.source],
            ids[edge.target],
            labels.edge(edge) + ((f"\N{MULTIPLICATION SIGN}{count}",) if is_counted else ()),
            repeats=None if edge.repeats is None else frames[edge.repeats],
            leaves=frames[edge.leaves[-1]] if edge.leaves else None,
            raises=edge.on is On.RAISE or edge.key is On.RAISE,
            witnesses=taken_by and frozenset(str(frames[name]) for name in taken_by),
            flagged=is_flagged,
            unreached=count == 0,
        )
        scene.arrows.append(arrow)

    for node in graph.nodes.values():
        role, label = labels.node(node)
        lines = label
        unreached = node.id not in reached
        stopped = trace is not None and node.id in trace.stopped_at
        if trace is not None:
            lines += _run_lines(trace, node.id, role)
        elif unreached:
            lines += ("(never reached)",)
        nodes = node.action.nodes if isinstance(node.action, Folded) else (node,)
        box = Box(
            ids[node.id], role, lines, frames[node.loop], nodes, node.id in on_flagged_path, unreached, stopped, label
        )
        scene.boxes[box.id] = box
    add_steps(scene, regions, ids, frames)
    return scene


def _reachable(graph: Graph) -> set[str]:
    return reachable([graph.start], lambda node: (edge.target for edge in graph.outgoing[node]))


def _visited(graph: Graph, trace: Trace) -> set[str]:
    taken = (edge.target for edge, count in zip(graph.edges, trace.edge_counts, strict=True) if count)
    return {graph.start, *taken, *trace.stopped_at}


def _run_lines(trace: Trace, node: str, role: Role) -> Lines:
    seconds = trace.node_seconds.get(node, 0)
    # Under a guard's source, "<1 ms" would read as more of the test.
    is_timed = (
        seconds > 0 if role == "operator" else seconds >= MILLISECOND and role not in ("start", "end", "auxiliary")
    )
    lines = (duration(seconds),) if is_timed else ()
    return (*lines, f"■ {trace.status} here") if node in trace.stopped_at else lines

"""Decide what a diagram shows: from graphs and the notes on them to a scene."""

from collections.abc import Sequence

from dataflow.graph import Graph, On
from dataflow.render.captions import MILLISECOND, Captions, duration, heading
from dataflow.render.flows import is_flow, tidy
from dataflow.render.folding import Folded, fold, is_function
from dataflow.render.notes import Subject, Trace
from dataflow.render.pipelines import Region, simplify_pipeline
from dataflow.render.reach import reachable
from dataflow.render.scene import Arrow, Box, Frame, Lines, Role, Scene
from dataflow.render.steps import add_steps
from dataflow.render.witnesses import witnesses_by_edge
from dataflow.syntax.live import LiveReader


def compose(subjects: Sequence[Subject], reader: LiveReader, folded: bool = True) -> Scene:
    """Return the scene of one graph, or of several side by side."""
    if len(subjects) == 1:
        return _scene(subjects[0], reader, folded)
    whole = Scene()
    for index, subject in enumerate(subjects):
        group = f"g{index}"
        part = _scene(subject, reader, folded, group)
        whole.frames[group] = Frame(group, part.title, "group")
        whole.include(part)
    return whole


def _scene(subject: Subject, reader: LiveReader, folded: bool, group: str | None = None) -> Scene:
    witnesses = witnesses_by_edge(subject.graph, subject.verdicts)
    numbers = {node: f"n{index}" for index, node in enumerate(subject.graph.nodes)}
    regions: list[Region] = []
    if folded and is_flow(subject.graph):
        subject, witnesses = tidy(subject, witnesses)
    elif folded:
        subject, witnesses, regions = simplify_pipeline(subject, witnesses)
    graph, verdicts, trace = subject.graph, subject.verdicts, subject.trace
    if folded and is_function(graph):
        graph, witnesses = fold(graph, witnesses, subject.listed)
    captions = Captions(graph, reader)
    prefix = group or ""
    # A flow's ids are made of its author's words, which no format takes as they are.
    ids = {node: prefix + (numbers[node] if is_flow(graph) else node) for node in graph.nodes}
    frames: dict[str | None, str | None] = {None: group}
    scene = Scene(heading(subject), has_ceiling=subject.ceiling is not None, counters=captions.counters)
    if trace is not None:
        scene.trace = trace._replace(visits=lambda: [(ids.get(one[0], one[0]), *one[1:]) for one in trace.visits()])

    for index, loop in enumerate(graph.loops.values()):
        frame = frames[loop.name] = f"{prefix}loop{index}"
        verdict = verdicts.get(loop.name)
        tone, lines = captions.loop(loop, verdict)
        header = ids[loop.header]
        scene.frames[frame] = Frame(frame, lines, tone, frames[loop.parent], header, loop.name, loop.position, verdict)

    alarming = {name for name, verdict in verdicts.items() if verdict.alarms}
    on_alarm: set[str] = set()
    reached = _reachable(graph) if trace is None else _visited(graph, trace)
    for index, (edge, taken_by) in enumerate(zip(graph.edges, witnesses, strict=True)):
        count = None if trace is None else trace.edge_counts[index]
        is_counted = count is not None and edge.source in reached
        is_alarming = not alarming.isdisjoint(taken_by)
        if is_alarming:
            on_alarm.update((edge.source, edge.target))
        arrow = Arrow(
            ids[edge.source],
            ids[edge.target],
            captions.edge(edge) + ((f"\N{MULTIPLICATION SIGN}{count}",) if is_counted else ()),
            repeats=None if edge.repeats is None else frames[edge.repeats],
            leaves=frames[edge.leaves[-1]] if edge.leaves else None,
            raises=edge.on is On.RAISE or edge.key is On.RAISE,
            witnesses=taken_by and frozenset(str(frames[name]) for name in taken_by),
            alarming=is_alarming,
            idle=count == 0,
        )
        scene.arrows.append(arrow)

    for node in graph.nodes.values():
        role, caption = captions.node(node)
        lines = caption
        idle = node.id not in reached
        stopped = trace is not None and node.id in trace.stopped_at
        if trace is not None:
            lines += _run_lines(trace, node.id, role)
        elif idle:
            lines += ("(never reached)",)
        nodes = node.action.nodes if isinstance(node.action, Folded) else (node,)
        box = Box(ids[node.id], role, lines, frames[node.loop], nodes, node.id in on_alarm, idle, stopped, caption)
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
    is_timed = seconds > 0 if role == "operator" else seconds >= MILLISECOND and role not in ("start", "end", "aside")
    lines = (duration(seconds),) if is_timed else ()
    return (*lines, f"■ {trace.status} here") if node in trace.stopped_at else lines

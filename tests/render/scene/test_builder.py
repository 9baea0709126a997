import json
from dataclasses import replace

import pytest

import dataflow as df
from dataflow.render.overlays import AnnotatedGraph, Finding, Verdict
from dataflow.render.scene.builder import build_scene
from dataflow.syntax.live import LiveReader
from tests.render.tools import Agent, refine


def scene_of(pipeline, **options):
    return build_scene(df.draw(pipeline, **options)._graphs, LiveReader())


def texts(scene):
    return ["\n".join(box.lines) for box in scene.boxes.values()]


@pytest.mark.parametrize(
    ("verdict", "tone", "words"),
    [
        (Verdict("bounded", 0), "proved", "at most 0"),
        (Verdict("bounded", "self.tries"), "proved", "at most self.tries"),
        (Verdict("bounded"), "proved", "bounded"),
        (Verdict("conditional", "n"), "caution", "conditional: at most n"),
        (Verdict("timed"), "proved", "timed"),
        (Verdict("unbounded", findings=[Finding("optional-cap", "note", "", "")]), "caution", "unbounded"),
        (Verdict("infinite", findings=[Finding("no-exit", "error", "", "")]), "danger", "infinite ⚠ no-exit"),
        (Verdict("unknown"), "unknown", "unknown"),
    ],
)
def test_a_heading_says_in_words_what_its_colour_says(verdict, tone, words):
    (frame,) = build_scene([AnnotatedGraph(refine().compile(), {"refine": verdict})], LiveReader()).frames.values()
    assert (frame.tone, " ".join(frame.lines)) == (tone, f"refine {words}")


def test_only_the_witness_of_a_finding_stands_out():
    pipeline = df.WhileLoopPipeline(json.loads, lambda i, x: i < 5 or not x["ok"], name="loose")
    scene = scene_of(df.SequentialPipeline([refine(), pipeline]))
    assert [frame.tone for frame in scene.frames.values()] == ["proved", "danger"]
    marked = [(scene.boxes[a.source].lines, scene.boxes[a.target].lines) for a in scene.arrows if a.flagged]
    assert marked == [(('i < 5 or not x["ok"]',), ("loads",)), (("loads",), ('i < 5 or not x["ok"]',))]


def test_a_finding_is_not_laid_on_a_bounded_loop_of_the_same_line():
    pipeline = df.ForLoopPipeline(df.WhileLoopPipeline(Agent("a"), lambda *args: True), 3)
    assert [frame.tone for frame in scene_of(pipeline).frames.values()] == ["proved", "danger"]


def test_a_named_guard_shows_its_name_and_its_source_if_that_is_one_expression():
    def short(x):
        return x > 1

    def long(x):
        x += 1
        return x > 1

    pipeline = df.ForLoopPipeline(df.IfElsePipeline(short, Agent("a")), 3, long)
    assert {"short:\nx > 1", "break if long", "i < 3"} <= set(texts(scene_of(pipeline, check=False)))


def labels(pipeline):
    return {arrow.lines for arrow in scene_of(pipeline, check=False).arrows}


def test_a_counter_is_shown_only_if_a_test_reads_it():
    team = df.Topology()
    team.add("work", df.ForLoopPipeline(Agent("a"), 2, name="inner"))
    team.edge(df.START, "work")
    team.route("work", bool, {True: "work", False: df.END})
    assert ("True", "i := 0") in labels(team)
    team.limit("work", 3)
    assert ("runs of work := 0",) in labels(team)
    assert labels(df.WhileLoopPipeline(Agent("a"), lambda i, x: x["i"] or x.i)) == {(), ("true",), ("false",)}


def test_a_counter_has_the_name_that_its_guard_gives_it():
    pipeline = df.WhileLoopPipeline(Agent("a"), lambda turn, i: turn < i, max_loop=9)
    assert {("turn := 0",), ("turn := turn + 1",)} <= labels(pipeline)
    assert "turn < 9" in texts(scene_of(pipeline, check=False))


def test_a_counter_is_called_pass_where_i_means_something_else():
    pipeline = df.ForLoopPipeline(Agent("a"), 3, lambda i: i > 10)
    assert {("pass := 0",), ("false", "pass := pass + 1")} <= labels(pipeline)
    assert {"pass < 3", "break if i > 10"} <= set(texts(scene_of(pipeline, check=False)))


def test_a_run_shows_counts_times_and_where_it_stopped():
    pipeline = refine()
    scene = scene_of(pipeline, run=df.run(pipeline, {"ok": False}, budget=df.Budget(steps=5)), check=False)
    counts = {(a.source, a.target): a.lines[-1][1:] for a in scene.arrows if not a.unreached}
    assert counts == {("n0", "n1"): "1", ("n1", "n2"): "3", ("n2", "n3"): "3", ("n3", "n1"): "2"}
    assert [box.lines[0] for box in scene.boxes.values() if box.stopped] == ["critic"]
    assert scene.boxes["n3"].lines[-1] == "■ stopped here"
    assert scene.boxes["n2"].lines[1].endswith("ms")
    assert [box.role for box in scene.boxes.values() if box.unreached] == ["end"]


def test_a_guard_shows_its_time_only_if_it_took_some():
    pipeline = refine()
    run = df.run(pipeline, {"ok": False}, budget=df.Budget(steps=1))

    def last_lines(seconds):
        boxes = scene_of(pipeline, run=replace(run, node_seconds={"n1": seconds, "n2": seconds}), check=False).boxes
        return [boxes[node].lines[len(boxes[node].label) :] for node in ("n1", "n2")]

    assert last_lines(0.0001) == [(), ("<1 ms",)]
    assert last_lines(2) == [("2.0 s",), ("2.0 s",)]

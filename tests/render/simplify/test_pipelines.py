"""The picture of a pipeline has its author's operators, and no bookkeeping."""

import itertools
from collections import Counter

import pytest

import dataflow as df
from tests.render.tools import Agent, parse_dot, refine
from tests.runtime.programs import Program

TIMES = "\N{MULTIPLICATION SIGN}"


def labels(scene):
    return [box.label for box in scene.boxes.values()][1:-1]


def flaky():
    calls = itertools.count(1)

    def fetch(x):
        if next(calls) % 3:
            raise OSError
        return x

    return fetch


def test_a_step_of_one_operator_is_one_box():
    async def search(x):
        return x

    steps = [df.Step(search, retries=2, timeout=5), df.Step(Agent("b"), name="web"), df.Step(Agent("c"), input=str)]
    scene = df.draw(df.SequentialPipeline(steps))._scene
    assert labels(scene) == [("search", "retries=2, timeout=5.0"), ("web: b",), ("c",)]
    assert (len(scene.arrows), scene.frames) == (4, {})


def test_a_longer_step_is_a_frame_among_the_loops():
    step = df.Step([Agent("plan"), df.Step(refine(), name="inner")], name="job", retries=1)
    diagram = df.draw(df.ForLoopPipeline([step, Agent("after")], 2, name="rounds"), check=False)
    frames = diagram._scene.frames
    nest = [(frame.lines[-1], frame.parent and frames[frame.parent].lines[0]) for frame in frames.values()]
    assert nest == [("rounds", None), ("retries=1", "rounds"), ("inner", "job"), ("rounds/job/inner/refine", "inner")]
    nodes, clusters, _ = parse_dot(diagram.dot)
    (job,) = (cluster for cluster in clusters.values() if cluster["label"].startswith("job"))
    assert {nodes[name]["label"] for name in job["nodes"]} >= {"plan", "writer", "critic"} and len(job["nodes"]) == 4
    assert diagram._picture.faults == (0, 0)
    assert diagram.mermaid.count("subgraph") == 4


def test_a_step_can_head_a_cycle():
    team = df.Topology()
    team.add("work", df.Step([Agent("a"), Agent("b")], retries=1))
    team.edge(df.START, "work")
    team.route("work", bool, {True: "work", False: df.END})
    diagram = df.draw(team, check=False)
    scene = diagram._scene
    (back,) = (arrow for arrow in scene.arrows if arrow.repeats)
    assert scene.boxes[back.target].label == ("a",) and scene.frames[back.repeats].header == back.target
    assert diagram._picture.faults == (0, 0)


def test_an_empty_arm_is_an_edge():
    scene = df.draw(df.IfElsePipeline(bool, Agent("a")))._scene
    assert labels(scene) == [("bool",), ("a",)]
    assert [scene.boxes[arrow.target].role for arrow in scene.arrows if arrow.lines == ("false",)] == ["end"]
    assert labels(df.draw(df.ForLoopPipeline(df.placeholder, 2), check=False)._scene)[1] == ("placeholder",)


def test_a_run_shows_its_retries_and_counts_each_entry_once():
    pipeline = df.ForLoopPipeline(df.Step(flaky(), retries=2), 2)
    scene = df.draw(pipeline, run=df.run(pipeline, 1), check=False)._scene
    assert labels(scene)[1] == ("fetch", "retries=2", f"retried {TIMES}4")
    assert Counter(arrow.lines[-1] for arrow in scene.arrows) == {f"{TIMES}2": 2, f"{TIMES}1": 2}


def test_a_failure_is_marked_where_it_happened():
    def marked(step):
        (run,) = df.run_many(step, [1])
        scene = df.draw(step, run=run)._scene
        assert [box.role for box in scene.boxes.values() if box.unreached] == ["end"]
        return [box.label for box in scene.boxes.values() if box.stopped]

    assert marked(df.Step(flaky(), retries=1)) == [("fetch", "retries=1", f"retried {TIMES}1")]
    assert marked(df.Step(Agent("a"), input=len)) == [("a",)]
    assert marked(df.Step(Agent("a"), output=lambda x, result: 1 / 0)) == [("end of step",)]


@pytest.mark.parametrize("seed", range(40))
def test_any_pipeline_keeps_its_operators_in_their_loops(seed):
    pipeline = Program(seed, constructs=True, depth=2).pipeline
    whole, scene = (df.draw(pipeline, check=False, fold=fold)._scene for fold in (False, True))

    def loops(scene, frame):
        around = loops(scene, scene.frames[frame].parent) if frame else []
        return [*around, scene.frames[frame].name] if frame and scene.frames[frame].name else around

    assert {name for name, box in whole.boxes.items() if box.role != "auxiliary"} <= set(scene.boxes)
    assert all(loops(scene, box.frame) == loops(whole, whole.boxes[name].frame) for name, box in scene.boxes.items())
    assert all(scene.frames[arrow.repeats].header == arrow.target for arrow in scene.arrows if arrow.repeats)
    assert [box.unreached for box in scene.boxes.values()] == [whole.boxes[name].unreached for name in scene.boxes]
    assert set(parse_dot(df.draw(pipeline, check=False).dot)[0]) == set(scene.boxes)

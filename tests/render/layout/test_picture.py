import re
from itertools import pairwise

import pytest

import dataflow as df
from dataflow.errors import DrawError
from dataflow.render import limits
from dataflow.render.layout.faults import Inspector
from dataflow.render.layout.geometry import Rect, clash, segments
from dataflow.render.layout.picture import _best_plan
from dataflow.render.scene.builder import build_scene
from dataflow.syntax.live import LiveReader
from tests.render.tools import Agent, refine, svg_labels, write
from tests.runtime.programs import Program


def planned(pipeline, direction="TB"):
    scene = build_scene(df.draw(pipeline, check=False)._graphs, LiveReader())
    return scene, *_best_plan(scene, direction)


@pytest.mark.parametrize("direction", ["TB", "LR", "BT", "RL"])
def test_the_main_flow_is_straight_and_the_back_edge_goes_round_it(direction):
    scene, faults, plan = planned(df.SequentialPipeline([Agent("before"), refine(), Agent("after")]), direction)
    assert faults == (0, 0)
    boxes = [plan.boxes[name] for name in scene.boxes]
    assert all(abs(a.centre.real - b.centre.real) < 5 and a.bottom < b.top for a, b in pairwise(boxes))
    (back,) = (route for route, arrow in zip(plan.routes, scene.arrows, strict=True) if arrow.repeats)
    inside = Rect.around(corner for box in scene.boxes.values() if box.frame for corner in plan.boxes[box.id].corners)
    assert back.bounds.left < inside.left or back.bounds.right > inside.right
    assert plan.frames["loop0"].holds(back.bounds)


@pytest.mark.parametrize("seed", range(8))
def test_every_route_joins_its_own_two_boxes(seed):
    scene, _, plan = planned(Program(seed, constructs=True, depth=1).pipeline)
    for arrow, route in zip(scene.arrows, plan.routes, strict=True):
        assert plan.boxes[arrow.source].grown(3).holds(Rect.around(route.curve[:1]))
        assert plan.boxes[arrow.target].grown(3).holds(Rect.around([route.tip]))
        assert (route.label is not None) == bool(arrow.lines)


def test_the_inspector_sees_a_covered_label():
    scene, _, plan = planned(refine())
    plan.routes[0] = plan.routes[0]._replace(label=plan.boxes["n2"])
    assert Inspector(scene, plan).total().overlaps > 0


def test_lines_cross_run_together_or_only_touch():
    level = segments([0, 100])
    assert clash(level, segments([50 - 20j, 50 + 20j]), 3) == (1, False)
    assert clash(level, segments([20 + 2j, 80 + 2j]), 3) == (0, True)
    assert clash(level, segments([50, 50 + 20j]), 3) == (0, False)


def test_a_large_graph_keeps_graphvizs_routes_and_shows_no_guide():
    pipeline = df.SequentialPipeline([refine() for _ in range(limits.ROUTED_EDGES // 4 + 1)])
    diagram = df.draw(pipeline, check=False)
    assert diagram._picture.faults is None
    assert len(svg_labels(diagram.svg, "edge")) == len(pipeline.compile().edges)


@pytest.mark.parametrize(("jump", "words"), [("continue", "back to while x.go()"), ("break", "on to end")])
def test_the_long_edges_of_a_large_loop_end_in_connectors(tmp_path, jump, words):
    branches = "".join(f"        if x.test{n}():\n            x.act{n}()\n            {jump}\n" for n in range(300))
    diagram = df.draw(write(tmp_path, "a.py", f"def f(x):\n    while x.go():\n{branches}"), fold=False, check=False)
    labels = svg_labels(diagram.svg, "node")
    assert {f"if x.test{n}()" for n in range(300)} <= set(labels)
    assert labels.count(words) > 290
    assert len(svg_labels(diagram.svg, "edge")) == len(diagram._scene.arrows)
    assert words not in diagram.dot


def test_a_tangle_is_refused_before_graphviz_starts(monkeypatch):
    monkeypatch.setattr("dataflow.render.layout.picture.run_graphviz", None)
    pipeline = Agent("core")
    for _ in range(80):
        pipeline = df.ForLoopPipeline([pipeline, Agent("after")], 2)
    with pytest.raises(DrawError, match=r"too tangled .* the limit is 5,000"):
        df.draw(pipeline, check=False).render("svg")


@pytest.mark.parametrize("steps", [3, 160])
def test_a_png_is_never_smaller_than_its_svg(monkeypatch, steps):
    diagram = df.draw(df.SequentialPipeline([Agent("a")] * steps))
    points = int(re.search(r'height="(\d+)pt"', diagram.svg)[1])

    def height(limit):
        monkeypatch.setattr(limits, "PNG_SIDE", limit)
        return int.from_bytes(diagram.render("png")[20:24])

    assert height(3 * points) == pytest.approx(points * 2, abs=3)
    assert height(int(1.5 * points)) == pytest.approx(points * 4 / 3, abs=3)
    with pytest.raises(DrawError, match=r"to be readable, this PNG would be .* Save \.svg"):
        height(points)


def test_a_png_of_520_steps_is_refused():
    with pytest.raises(DrawError, match="32,767 a side"):
        df.draw(df.SequentialPipeline([Agent("a")] * 520)).render("png")

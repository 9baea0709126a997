from pathlib import Path

import pytest

import dataflow as df
from dataflow.render import limits
from tests.render.tools import Agent, refine, write

AGENTS = """
    raise SystemExit("this file is never run")

    class Bot:
        def ask(self, client):
            while not client.messages.create():{comment}
                pass

    def count():
        n = 0
        while n < 3:
            n += 1
"""


def test_a_pipeline_and_its_graph_give_one_diagram():
    pipeline = refine()
    assert df.draw(pipeline).dot == df.draw(pipeline.compile()).dot
    assert "at most" not in df.draw(pipeline, check=False).dot


def test_nothing_is_called():
    calls = []
    df.draw(df.WhileLoopPipeline(calls.append, lambda i, x: calls.append(i))).render("html")
    assert calls == []


def test_a_file_gives_all_its_graphs_or_the_one_named(project):
    path = write(project, "agents.py", AGENTS.format(comment=""))
    assert [annotated.graph.name for annotated in df.draw(path)._graphs] == ["Bot.ask", "count"]
    assert df.draw(path).dot.count("subgraph") == 4
    assert "unbounded-loop" in df.draw(path, name="ask").dot
    with pytest.raises(ValueError, match="Did you mean 'count'"):
        df.draw(path, name="cuont")


def test_a_silenced_finding_is_not_drawn(project):
    dot = df.draw(write(project, "agents.py", AGENTS.format(comment="  # dataflow: ignore[unbounded-loop]"))).dot
    assert "unbounded" in dot and "⚠" not in dot


@pytest.mark.parametrize(("text", "message"), [("x = 1", "nothing to draw"), ("while (:", r"a\.py: ")])
def test_a_file_with_no_graph_says_why(project, text, message):
    with pytest.raises(df.DataflowError, match=message):
        df.draw(write(project, "a.py", text))


def test_a_run_must_be_of_this_pipeline():
    with pytest.raises(ValueError, match="another structure"):
        df.draw(refine(), run=df.run(Agent("other")))
    with pytest.raises(TypeError, match="load_run"):
        df.draw(refine(), run="r1")


def test_a_large_graph_gets_verdicts_only_on_request(monkeypatch):
    monkeypatch.setattr(limits, "CHECKED_LOOPS", 1)
    pipeline = df.SequentialPipeline([refine(), refine()])
    assert "at most" not in df.draw(pipeline).dot and "too large to check by default" in df.draw(pipeline).dot
    assert df.draw(pipeline, check=True).dot.count("at most 5") == 2


def test_a_langgraph_router_shows_its_source():
    dot = df.draw(Path(__file__).parents[2] / "diagrams/gallery/langgraph_agent.py").dot
    assert "after_agent:" in dot and "wants_tool" in dot


def test_a_helper_is_drawn_as_it_is_called(project):
    text = """
        from dataflow import ForLoopPipeline, SequentialPipeline

        def logged(body):
            return SequentialPipeline([body, print])

        first = logged(ForLoopPipeline(str, 2))
        second = SequentialPipeline([logged(repr), len])
    """
    graphs = [annotated.graph for annotated in df.draw(write(project, "a.py", text))._graphs]
    operators = [[node.label for node in graph.nodes.values() if node.kind == "operator"] for graph in graphs]
    assert operators == [["str", "print"], ["repr", "print", "len"]]


def test_a_pipeline_that_cannot_be_read_says_so(project):
    text = "from dataflow import SwitchPipeline\nfrom elsewhere import CASES\nroute = SwitchPipeline(str, CASES)\n"
    assert "not read in full: the keys of this mapping are not known" in df.draw(write(project, "a.py", text)).dot


def test_a_list_of_unknown_length_adds_no_operator(project):
    text = """
        from dataflow import ForLoopPipeline, Step

        def team(agents):
            return ForLoopPipeline([Step(agent, retries=1) for agent in agents], 3)
    """
    scene = df.draw(write(project, "a.py", text))._scene
    boxes = [(box.role, box.label[0].partition(" [")[0]) for box in scene.boxes.values()][2:-1]
    assert boxes == [("guard", "each of"), ("operator", "agents")]
    assert [frame.tone for frame in scene.frames.values()] == ["proved"]

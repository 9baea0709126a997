import pytest

from dataflow import END, START, ForLoopPipeline, IfElsePipeline, SequentialPipeline, Topology
from dataflow.errors import PipelineValueError
from dataflow.graph import builder

WRAPPERS = {
    "sequence": lambda body: SequentialPipeline([body]),
    "branch": lambda body: IfElsePipeline(lambda x: True, [body]),
    "loop": lambda body: ForLoopPipeline([body], 1),
    "topology": lambda body: Topology().add("a", body).edge(START, "a").edge("a", END),
}


def nested(wrap, depth):
    pipeline = lambda x: x + 1  # noqa: E731
    for _ in range(depth):
        pipeline = wrap(pipeline)
    return pipeline


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_nesting_up_to_the_limit_runs_and_past_it_is_refused(wrap):
    assert nested(wrap, 250)(0) == 1
    with pytest.raises(PipelineValueError, match=r"test_lowering.py:\d+ is nested more than 250 deep"):
        nested(wrap, 251).compile()


def test_a_pipeline_that_contains_itself_is_refused():
    inner = SequentialPipeline([str])
    outer = ForLoopPipeline(inner, 2, name="outer")
    inner.operators = [str, outer]
    with pytest.raises(PipelineValueError, match=r"'outer' made at .*test_lowering.py:\d+ contains itself"):
        outer(1)


def test_a_pipeline_used_twice_does_not_contain_itself():
    twice = ForLoopPipeline(lambda x: x + 1, 2)
    assert SequentialPipeline([twice, ForLoopPipeline(twice, 2)])(0) == 6


def test_a_graph_that_doubles_at_each_level_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(builder, "MAX_NODES", 1000)
    with pytest.raises(PipelineValueError, match="more than 1,000 nodes"):
        nested(lambda body: SequentialPipeline([body, body]), 60).compile()

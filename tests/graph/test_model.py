import dataclasses
import functools
import os
import subprocess
import sys

import networkx
import pytest

from dataflow import ForLoopPipeline, SequentialPipeline, WhileLoopPipeline


def work(x):
    return x


def edges(graph):
    exported = graph.to_networkx()
    label = dict(exported.nodes(data="label"))
    return [(label[a], label[b], d["label"], d["back"], d["counters"]) for a, b, d in exported.edges(data=True)]


def test_a_while_loop_is_a_condition_a_body_and_a_back_edge():
    def more(i, x):
        return i < 2

    assert edges(WhileLoopPipeline(work, more, name="w").compile()) == [
        ("start", "more", "", False, {"w": "reset"}),
        ("more", "work", "true", False, {}),
        ("more", "end", "false", False, {}),
        ("work", "more", "", True, {"w": "step"}),
    ]


@pytest.mark.parametrize(
    ("arguments", "kinds"),
    [
        ((), ["start", "condition", "operator", "end"]),
        ((bool,), ["start", "condition", "operator", "break", "end"]),
    ],
)
def test_a_for_loop_has_a_break_node_only_with_a_break_func(arguments, kinds):
    exported = ForLoopPipeline(work, 3, *arguments).compile().to_networkx()
    assert [kind for _, kind in exported.nodes(data="kind")] == kinds


def test_the_export_is_a_copy_and_is_acyclic_without_back_edges():
    graph = ForLoopPipeline(ForLoopPipeline(work, 2), 3).compile()
    exported = graph.to_networkx()
    assert isinstance(exported, networkx.MultiDiGraph)
    assert not networkx.is_directed_acyclic_graph(exported)
    exported.remove_edges_from([(a, b, key) for a, b, key, back in exported.edges(keys=True, data="back") if back])
    assert networkx.is_directed_acyclic_graph(exported)
    assert sum(back for *_, back in graph.to_networkx().edges(data="back")) == 2


def test_loops_are_keyed_by_path_and_a_repeat_is_numbered():
    refine = ForLoopPipeline(ForLoopPipeline(work, 1), 2, name="refine")
    graph = SequentialPipeline([refine, refine, WhileLoopPipeline(work)], name="team").compile()
    assert {name: loop.parent for name, loop in graph.loops.items()} == {
        "team/refine": None,
        "team/refine/for": "team/refine",
        "team/refine#2": None,
        "team/refine/for#2": "team/refine#2",
        "team/while": None,
    }


def test_labels_and_an_operator_used_twice():
    class Agent:
        def __call__(self, x):
            return x

    named = Agent()
    named.name = "critic"
    graph = SequentialPipeline([named, work, work, Agent(), functools.partial(work)]).compile()
    labels = [node.label for node in graph.nodes.values()]
    assert labels == ["start", "critic", "work", "work", "Agent", "partial", "end"]


def test_loops_and_nodes_carry_their_position():
    line = sys._getframe().f_lineno + 1
    graph = ForLoopPipeline(work, 1).compile()
    assert {(part.position.path, part.position.line) for part in [*graph.nodes.values(), *graph.loops.values()]} == {
        (__file__, line)
    }


def test_a_graph_is_immutable_data():
    graph = ForLoopPipeline(work, 1).compile()
    with pytest.raises(dataclasses.FrozenInstanceError):
        graph.start = "n1"
    for mapping in (graph.nodes, graph.loops, graph.edges[0].counters):
        with pytest.raises(TypeError):
            mapping["new"] = None
    assert not {"run", "draw", "check"} & set(dir(graph))


def test_ids_are_the_same_in_every_process():
    program = """
from dataflow import END, START, Topology
t = Topology().edge(START, "a")
for name in "abcde":
    t.add(name, str).route(name, str, {frozenset("xyz"): END, **{other: other for other in "abcde"}})
graph = t.compile()
print([(n.id, n.label, n.loop) for n in graph.nodes.values()], [(e.source, e.target, e.label) for e in graph.edges])
"""
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1

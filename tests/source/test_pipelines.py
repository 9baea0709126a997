"""A pipeline that is read from a file has the graph that it has in memory."""

import runpy
import textwrap

import pytest

import dataflow
from dataflow.api.reading import read

HEAD = "import dataflow as df\nfrom dataflow import *\ndef write(x): return x\ndef check(x): return x\n"
PROGRAMS = [
    "p = SequentialPipeline([write, check], name='both')",
    "p = df.IfElsePipeline(check, [write, write])",
    "p = SwitchPipeline(check, {'a': write, 2: [write, check]}, check)",
    "N = 2\np = ForLoopPipeline([write], N + 1, check, on_max_loop=write, name='refine')",
    "p = WhileLoopPipeline(write)",
    "p = df.WhileLoopPipeline[dict[str, int]](Step[dict, dict](write), max_loop=2, stall=Stall[dict](4, check))",
    "Loop = ForLoopPipeline[str]\ndef build(): return Loop(write, 2)\np = build()",
    "def build(): return Topology[str]().add('w', write).edge(START, 'w').edge('w', 'w').limit('w', 3)\np = build()",
    "class Refine(ForLoopPipeline[str]): pass\np = Refine(write, 4)",
    "p = ForLoopPipeline(write, 5, stall=Stall())",
    "p = WhileLoopPipeline(write, stall=df.Stall(4, check, [Ask(check), ForLoopPipeline(write, 2)]))",
    "s = Stall(then=write)\np = Topology().add('w', write).edge(START, 'w').edge('w', 'w').limit('w', 3, stall=s)",
    "def loop(n): return WhileLoopPipeline(write, lambda i, x: i < 2, max_loop=n)\np = SequentialPipeline([loop(3)])",
    "p = Step(ParallelPipeline([write, MapPipeline(write, check), Ask(check)]), retries=2, name='try')",
    """
    p = Topology(name="team")
    for name, body in {"w": write, "c": check}.items():
        p.add(name, body)
    p.edge(START, "w").edge("w", "c").route("c", check, {"again": "w"}, default=END).limit("w", 3)
    """,
    """
    class Refine(ForLoopPipeline):
        def __init__(self, n):
            super().__init__([write, check], n)
    p = Refine(4)
    """,
]


def graphs(tmp_path, source):
    (tmp_path / "app.py").write_text(source)
    return [graph for found in read([tmp_path]).graphs.values() for graph in found]


def outline(graph):
    return [(n.kind, n.label) for n in graph.nodes.values()], graph.edges, list(graph.loops)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_graph_is_that_of_the_live_pipeline(tmp_path, program):
    (graph,) = graphs(tmp_path, HEAD + textwrap.dedent(program))
    assert outline(graph) == outline(runpy.run_path(str(tmp_path / "app.py"))["p"].compile())


def test_agentscope_s_function_forms_under_an_alias(tmp_path):
    source = "from agentscope.pipelines.functional import forlooppipeline as repeat\ndef main(a):\n    repeat([a], 7)"
    graphs(tmp_path, source)
    assert [(loop.line, loop.verdict, loop.bound) for loop in dataflow.check(tmp_path).loops] == [(3, "bounded", 7)]


def test_a_cap_that_is_a_parameter_gives_a_symbolic_bound(tmp_path):
    graphs(tmp_path, HEAD + "def build(tries):\n    return ForLoopPipeline(write, tries)")
    (loop,) = dataflow.check(tmp_path).loops
    assert loop.verdict == "bounded"
    assert "tries" in loop.bound


def test_a_topology_that_cannot_be_resolved_is_reported(tmp_path):
    graphs(
        tmp_path, HEAD + "import unseen\nt = Topology().add('w', write).edge(START, 'w')\nt.edge('w', unseen.next())"
    )
    assert [(loop.line, loop.verdict) for loop in dataflow.check(tmp_path).loops] == [(7, "unknown")]


def test_a_cap_that_a_subclass_works_out_is_not_the_constructors(tmp_path):
    (tmp_path / "app.py").write_text(
        "import dataflow\n"
        "class Patient(dataflow.ForLoopPipeline):\n"
        "    max_loop = property(lambda self: 9, lambda self, value: None)\n"
        "p = Patient(print, 3)\n"
    )
    assert [loop.bound for loop in dataflow.check(tmp_path / "app.py").loops] in ([9], [None])


def test_a_cap_that_an_uncalled_function_raises_is_allowed_for(tmp_path):
    text = "import dataflow\np = dataflow.ForLoopPipeline(print, 3)\ndef relax():\n    p.max_loop = 9\n"
    (tmp_path / "app.py").write_text(text)
    assert [loop.bound for loop in dataflow.check(tmp_path / "app.py").loops] in ([9], [None])

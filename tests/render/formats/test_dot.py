import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import dataflow as df
from dataflow.render.layout.engine import run_graphviz
from tests.render.tools import AWKWARD_NAMES, Agent, graph_edges, named_everywhere, parse_dot, refine, svg_labels
from tests.runtime.programs import Program


@pytest.mark.parametrize("seed", range(25))
def test_graphviz_reads_back_the_graphs_own_nodes_edges_and_loops(seed):
    graph = Program(seed, constructs=True, depth=2).pipeline.compile()
    nodes, clusters, edges = parse_dot(df.draw(graph, check=False, fold=False).dot)
    assert set(nodes) == set(graph.nodes)
    assert Counter((e["tail"], e["head"], e.get("style") == "dashed") for e in edges) == graph_edges(graph)
    assert len(clusters) == len(graph.loops)
    for index, loop in enumerate(graph.loops):
        inside = {node.id for node in graph.nodes.values() if loop in graph.enclosing(node.loop)}
        assert clusters[f"cluster_loop{index}"]["nodes"] == inside


def test_a_loop_shows_its_guard_its_counter_and_its_verdict():
    nodes, clusters, edges = parse_dot(df.draw(refine()).dot)
    assert nodes["n1"]["label"] == 'i < 5 and not x["ok"]'
    assert clusters["cluster_loop0"]["label"] == "refine\\lat most 5\\l"
    labels = {(e["tail"], e["head"]): e.get("label", "").replace("\\l", "").strip() for e in edges}
    assert labels == {
        ("n0", "n1"): "i := 0",
        ("n1", "n2"): "true",
        ("n2", "n3"): "",
        ("n3", "n1"): "i := i + 1",
        ("n1", "n4"): "false",
    }


def test_names_are_text_in_the_dot():
    svg = run_graphviz(df.draw(named_everywhere(AWKWARD_NAMES), check=False).dot, "svg")
    for kind in ("node", "edge"):
        assert set(AWKWARD_NAMES) <= {label.removesuffix("\ni := 0") for label in svg_labels(svg, kind)}
    headings = {"".join(label.split()) for label in svg_labels(svg, "cluster")}
    assert headings == {"".join(name.split()) for name in AWKWARD_NAMES}


def test_operators_of_one_name_stay_apart():
    same = Agent("same")
    nodes, _, _ = parse_dot(df.draw(df.SequentialPipeline([same, same, Agent("same")])).dot)
    assert [node["label"] for node in nodes.values()].count("same") == 3


def test_the_deepest_nest_needs_no_recursion():
    pipeline = Agent("core")
    for _ in range(240):
        pipeline = df.ForLoopPipeline(pipeline, 2)
    diagram = df.draw(pipeline, check=False)
    assert diagram.dot.count("subgraph cluster_") == diagram.mermaid.count("subgraph ") == 240


def test_every_process_writes_the_same_bytes():
    script = """
import hashlib, dataflow
from tests.runtime.programs import Program
whole = hashlib.sha256()
for seed in range(10):
    diagram = dataflow.draw(Program(seed, constructs=True).pipeline, check=False, legend=True)
    whole.update(diagram.render("dot") + diagram.render("mmd"))
whole.update(dataflow.draw("diagrams/gallery/plain_function.py").render("html"))
print(whole.hexdigest())
"""
    root = Path(__file__).parents[3]
    digests = {
        subprocess.check_output([sys.executable, "-c", script], cwd=root, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(digests) == 1

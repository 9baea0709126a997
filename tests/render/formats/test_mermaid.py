from collections import Counter
from pathlib import Path

import dataflow as df
from tests.render.tools import AWKWARD_NAMES, graph_edges, mermaid_edges, named_everywhere, refine
from tests.runtime.programs import Program


def test_edges_are_the_graphs():
    for seed in range(30):
        graph = Program(seed, constructs=True).pipeline.compile()
        assert mermaid_edges(df.draw(graph, check=False, fold=False).mermaid) == graph_edges(graph), seed


def test_mermaid_itself_reads_back_the_edges(mermaid):
    for seed in range(25):
        graph = Program(seed, constructs=True, depth=2).pipeline.compile()
        assert Counter(map(tuple, mermaid(df.draw(graph, check=False, fold=False).mermaid))) == graph_edges(graph), seed


def test_mermaid_shows_names_as_typed(mermaid):
    shown = mermaid(df.draw(named_everywhere(AWKWARD_NAMES), check=False).mermaid, drawn=True)
    assert set(AWKWARD_NAMES) - set(shown["nodes"]) == set()
    assert set(AWKWARD_NAMES) - {label.removesuffix("\ni := 0") for label in shown["edges"]} == set()
    squeezed = {"".join(label.replace("·", "").split()) for label in shown["loops"]}
    assert squeezed == {"".join(name.split()) for name in AWKWARD_NAMES}


def test_mermaid_draws_verdicts_witnesses_runs_and_the_legend(mermaid):
    pipeline = refine()
    run = df.run(pipeline, {"ok": False}, budget=df.Budget(steps=3))
    shown = mermaid(df.draw(pipeline, run=run, legend=True, direction="LR").mermaid, drawn=True)
    assert {"refine · at most 5", "Legend"} <= set(shown["loops"])
    assert any(label.endswith("stopped here") for label in shown["nodes"])
    shown = mermaid(df.draw(Path(__file__).parents[3] / "diagrams/gallery/plain_function.py").mermaid, drawn=True)
    assert any("defeated-cap" in label for label in shown["loops"])

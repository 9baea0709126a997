import random

import networkx
import pytest

from dataflow.errors import PipelineValueError
from dataflow.graph.builder import MAX_DEPTH
from dataflow.graph.cycles import find_cycles


def cycles(vertices, edges):
    return [(c.header, "".join(sorted(c.members)), c.parent) for c in find_cycles(vertices, edges.split(), "s")]


@pytest.mark.parametrize(
    ("vertices", "edges", "expected"),
    [
        pytest.param("sabc", "sa sb ac bc", [], id="a diamond is no loop"),
        pytest.param("sa", "sa aa", [("a", "a", None)], id="self-edge"),
        pytest.param("sab", "sa aa ab bb", [("a", "a", None), ("b", "b", None)], id="one after another"),
        pytest.param("sabc", "sa ab ba ac ca", [("a", "abc", None)], id="two back-edges, one loop"),
        pytest.param("sba", "sa ab ba", [("a", "ab", None)], id="the entry, though added later"),
        pytest.param("sabc", "sa ab bc cc cb ca", [("a", "abc", None), ("b", "bc", "a"), ("c", "c", "b")], id="nested"),
        pytest.param("sab", "sb sa ab ba", [("a", "ab", None)], id="irreducible"),
        pytest.param("sba", "sb sa ab ba", [("b", "ab", None)], id="irreducible, added the other way"),
        pytest.param("sabc", "sa ab ac bc cb ca", [("a", "abc", None), ("b", "bc", "a")], id="irreducible inside"),
        pytest.param("sab", "ab ba", [("a", "ab", None)], id="unreachable"),
        pytest.param("sabu", "sb ua ab ba", [("b", "ab", None)], id="an unreachable entry is none"),
    ],
)
def test_loops(vertices, edges, expected):
    assert cycles(vertices, edges) == expected


@pytest.mark.parametrize("seed", range(60))
def test_back_edges_cut_every_cycle_and_loops_nest(seed):
    rng = random.Random(seed)
    vertices = range(rng.randint(2, 9))
    edges = {(rng.choice(vertices), rng.choice(vertices[1:])) for _ in range(rng.randint(1, 18))}
    found = find_cycles(vertices, edges, 0)
    members = {cycle.header: cycle.members for cycle in found}
    whole = networkx.DiGraph(edges)

    assert networkx.is_directed_acyclic_graph(networkx.DiGraph((u, v) for u, v in edges if u not in members.get(v, ())))
    for cycle in found:
        assert networkx.is_strongly_connected(whole.subgraph(cycle.members))
        assert cycle.parent is None or cycle.members < members[cycle.parent]


def test_nesting_past_the_limit_is_refused():
    vertices = range(MAX_DEPTH + 3)
    edges = [(v, v + 1) for v in vertices[:-1]] + [(vertices[-1], v) for v in vertices[1:]]
    with pytest.raises(PipelineValueError, match=f"more than {MAX_DEPTH} deep"):
        find_cycles(vertices, edges, 0)

from dataclasses import replace

import pytest

from dataflow import ForLoopPipeline, placeholder
from dataflow.errors import GraphError
from dataflow.graph import Edge, Kind, On
from dataflow.graph.invariants import check_invariants, forward_order


@pytest.fixture
def graph():
    return ForLoopPipeline(placeholder, 3, lambda x: x, name="loop").compile()


def of_kind(graph, kind):
    return next(node for node in graph.nodes.values() if node.kind is kind)


def with_edge(graph, fits, **changes):
    """Change the first edge that fits, or with no changes drop it."""
    old = next(edge for edge in graph.edges if fits(edge))
    others = [edge for edge in graph.edges if edge is not old]
    return replace(graph, edges=(*others, *([old._replace(**changes)] if changes else [])))


def test_forward_order_has_every_node_and_only_back_edges_go_back(graph):
    order = forward_order(graph)
    assert sorted(order) == sorted(graph.nodes)
    assert all((order.index(edge.source) >= order.index(edge.target)) == edge.back for edge in graph.edges)


@pytest.mark.parametrize(
    ("fits", "changes", "message"),
    [
        (lambda e: e.back, {"target": "nowhere"}, "has no node at an end"),
        (lambda e: e.back, {"target": "n0"}, "enters the start"),
        (lambda e: e.back, {"counters": {}}, "call for {'loop': 'step'}"),
        (lambda e: e.back, {"counters": {"loop": "reset"}}, "call for {'loop': 'step'}"),
        (lambda e: e.back, {"target": "n2"}, "misses the header of 'loop'"),
        (lambda e: e.back, {"repeats": None, "counters": {}}, "a cycle has no back-edge"),
        (lambda e: e.source == "n0", {"counters": {}}, "call for {'loop': 'reset'}"),
        (lambda e: e.source == "n0", {}, "start node n0 .* has the outcomes"),
        (lambda e: e.leaves, {"leaves": ()}, r"call for {} and \['loop'\]"),
        (lambda e: e.on is On.TRUE, {}, r"condition node .* has the outcomes \['false'\]"),
        (lambda e: e.on is On.FALSE, {"on": On.TRUE}, r"outcomes \['true', 'true'\]"),
        (lambda e: e.source == "n2", {"on": On.CASE}, r"operator node .* \['case'\]"),
    ],
)
def test_a_broken_edge_is_named(graph, fits, changes, message):
    with pytest.raises(GraphError, match=message):
        check_invariants(with_edge(graph, fits, **changes))


def test_nothing_leaves_the_end(graph):
    with pytest.raises(GraphError, match="end node"):
        check_invariants(replace(graph, edges=(*graph.edges, Edge(graph.end, graph.end))))


def test_there_is_one_start(graph):
    node = of_kind(graph, Kind.OPERATOR)
    with pytest.raises(GraphError, match="exactly one start"):
        check_invariants(replace(graph, nodes={**graph.nodes, node.id: node._replace(kind=Kind.START)}))


def test_a_header_is_inside_its_loop(graph):
    with pytest.raises(GraphError, match="header of loop 'loop' is not inside it"):
        check_invariants(replace(graph, loops={"loop": graph.loops["loop"]._replace(header=graph.end)}))

import pytest

import dataflow
from dataflow import END, START, ForLoopPipeline, SequentialPipeline, Topology


def letters(names, name=None):
    """Return a topology of unwired nodes, each of which appends its name."""
    topology = Topology(name=name)
    for letter in names:
        topology.add(letter, lambda x, letter=letter: x + letter)
    return topology


def test_edges_and_routes():
    topology = letters("abc").edge(START, "a").route("a", len, {1: "b", 2: END}, default="c")
    topology.edge("b", END).edge("c", END)
    assert [topology(x) for x in ("", ">", ">>")] == ["ab", ">a", ">>ac"]


def test_start_may_route_or_go_straight_to_the_end():
    assert letters("a").route(START, len, {0: "a"}, default=END).edge("a", END)("") == "a"
    assert Topology().edge(START, END)("x") == "x"


def test_nodes_may_be_added_after_their_wires_and_between_calls():
    topology = Topology().edge(START, "a").edge("a", "a").add("a", [str.upper, lambda x: x + "a"]).limit("a", 2)
    assert topology("") == "Aa"
    topology.add("b", str).edge("b", END)
    assert len(topology.compile().nodes) == 6


def test_a_key_with_no_target_raises_and_lists_the_keys():
    topology = letters("a").edge(START, "a").route("a", lambda x: "dnoe", {"done": END, "again": "a"})
    with pytest.raises(dataflow.DataflowError, match=r"(?s)'dnoe'.*'done'"):
        topology("")


@pytest.mark.parametrize(("cap", "expected"), [(0, "c"), (1, "abc"), (3, "abababc")])
def test_a_limit_diverts_later_arrivals(cap, expected):
    topology = letters("abc").edge(START, "a").edge("a", "b").edge("b", "a").edge("c", END).limit("a", cap, then="c")
    assert topology("") == expected


def test_a_limit_starts_afresh_each_time_the_topology_is_entered():
    topology = letters("a").edge(START, "a").edge("a", "a").limit("a", 2)
    assert ForLoopPipeline([topology, lambda x: x + "|"], 2)("") == "aa|aa|"


def test_a_limit_does_not_start_afresh_with_its_inner_loop():
    topology = letters("ab").edge(START, "a").edge("a", "b").edge("b", "b").limit("b", 2, then="a").limit("a", 3)
    assert topology("") == "abbaa"


def test_end_leaves_only_its_own_topology():
    inner = letters("a").edge(START, "a").edge("a", END)
    outer = letters("b").add("inner", inner).edge(START, "inner").edge("inner", "b").edge("b", END)
    assert SequentialPipeline([outer, str.upper])("") == "AB"


def test_nested_loops_are_named_by_their_headers():
    topology = letters("abc", name="team").edge(START, "a").edge("a", "b").edge("b", "c")
    topology.route("c", len, {3: "b", 5: "a", 8: END})
    assert {name: loop.parent for name, loop in topology.compile().loops.items()} == {
        "team/a": None,
        "team/b": "team/a",
    }
    run = dataflow.run(topology, "")
    assert (run.value, run.loops["team/a"].iterations, run.loops["b"].iterations) == ("abcbcabc", 2, 1)


def test_a_loop_with_two_entries_is_reset_at_both():
    topology = letters("ab").route(START, len, {0: "b", 1: "a"}).edge("a", "b").route("b", len, {1: "a", 3: END})
    graph = topology.compile()
    assert [dict(edge.counters) for edge in graph.edges if edge.counters] == [{"a": "reset"}] * 2 + [{"a": "step"}]
    assert [topology(""), topology(">")] == ["bab", ">ab"]


def test_an_unreachable_cycle_compiles_and_never_runs():
    topology = letters("abc").edge(START, "a").edge("a", END).edge("b", "c").edge("c", "b")
    assert list(topology.compile().loops) == ["b"]
    assert topology("") == "a"


@pytest.mark.parametrize(
    ("wire", "words"),
    [
        (lambda t: t.add("a", str), "node 'a' was added already"),
        (lambda t: t.add(START, str), "a node's name must be a string"),
        (lambda t: t.edge("a", END).edge("a", "b"), "'a' has an edge or route already"),
        (lambda t: t.edge("a", END).route("a", str, {1: END}), "'a' has an edge or route already"),
        (lambda t: t.edge(END, "a"), "an edge cannot leave END"),
        (lambda t: t.edge("a", START), "an edge cannot lead to START"),
        (lambda t: t.route("a", str, {}), "leads nowhere"),
        (lambda t: t.route("a", str, ["b"]), "Give a mapping"),
        (lambda t: t.limit("a", 1.5), "must be an integer, not 1.5"),
        (lambda t: t.limit("a", 1).limit("a", 2), "has a limit already"),
        (lambda t: t.limit("a", 1, then="a"), "divert in a cycle (a -> a)"),
        (lambda t: t.limit("a", 1, then="b").limit("b", 1, then="a"), "divert in a cycle (b -> a -> b)"),
        (lambda t: t.edge(START, "aa").compile(), "unknown node 'aa'. Did you mean 'a'?"),
        (lambda t: t.route("a", str, {1: "z"}).compile(), "unknown node 'z'"),
        (lambda t: t.limit("a", 1, then="z").compile(), "unknown node 'z'"),
        (lambda t: t.edge("a", "END").compile(), "Use the constant dataflow.END"),
        (lambda t: t.edge("a", END).edge("b", END).compile(), "START is not wired"),
        (lambda t: t.edge(START, "a").edge("a", END).compile(), "'b' is not wired to anything. Add .edge('b', END)"),
    ],
)
def test_a_mistake_names_its_place_and_mend(wire, words):
    with pytest.raises(dataflow.DataflowError) as caught:
        wire(letters("ab"))
    assert words in str(caught.value)
    assert __file__ in str(caught.value)

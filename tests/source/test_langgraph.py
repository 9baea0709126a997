"""What is read of a StateGraph's wiring, however the builder is written."""

import textwrap

import pytest

from dataflow.api.reading import read
from dataflow.graph.channels import Update

HEAD = """
import enum, functools
from typing import Literal, TypedDict
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

class State(TypedDict):
    n: int

def a(state): return {}
def b(state): return {}
def c(state): return {}
"""


def graphs(tmp_path, source, **others):
    for name, text in {"app": HEAD + textwrap.dedent(source), **others}.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
    reading = read([tmp_path])
    assert not reading.errors
    return [graph for found in reading.graphs.values() for graph in found]


def wiring(graph):
    """Return the edges between the author's nodes, seen through switches, forks and joins."""
    stops = {n.id: n.label for n in graph.nodes.values() if isinstance(n.action, Update) or n.label == "unresolved"}
    stops |= {graph.start: "^", graph.end: "$"}
    found = set()
    for node, label in stops.items():
        onward = [edge.target for edge in graph.outgoing[node]]
        for target in onward:
            if target in stops:
                found.add(f"{label}>{stops[target]}")
            else:
                onward += [edge.target for edge in graph.outgoing[target]]
    return found


CYCLES = {
    "a map": """
        g = StateGraph(State).add_node(a).add_node("b", b).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", lambda s: s["n"] > 0, {True: "a", False: END})
    """,
    "a list and a sequence": """
        g = StateGraph(State)
        g.add_sequence([a, ("b", b)])
        g.set_entry_point("a")
        g.add_conditional_edges(source="b", path=lambda s: pick(s), path_map=["a", END])
    """,
    "a literal": """
        def route(state) -> Literal["a", "__end__"]: return pick(state)
        g = StateGraph(State).add_sequence([a, b]).add_edge(START, "a").add_conditional_edges("b", route)
    """,
    "no map": """
        def choose(n, onward): return onward if n else END
        g = StateGraph(State).add_sequence([a, b]).add_edge(START, "a")
        g.add_conditional_edges("b", lambda s: choose(s["n"], "a"))
    """,
    "a tested answer": """
        def route(state):
            answer = llm.invoke(state).lower()
            return answer if answer in ("a",) else END
        g = StateGraph(State).add_sequence([a, b]).add_edge(START, "a").add_conditional_edges("b", route)
    """,
    "a key that the node writes": """
        def last(state): return {"next": "a" if llm.invoke(state) else END}
        g = StateGraph(State).add_sequence([a, ("b", last)]).add_edge(START, "a")
        g.add_conditional_edges("b", lambda s: s["next"])
    """,
    "commands": """
        def first(state): return Command(goto="b")
        def last(state): return Command(goto="a" if state["n"] else END, update={"n": 0})
        g = StateGraph(State).add_node("a", first).add_node("b", last).add_edge(START, "a")
    """,
    "enums and loops": """
        class Name(str, enum.Enum):
            A = "a"
            B = "b"
        def build():
            g = StateGraph(State)
            for name, func in zip(Name, (a, b)):
                g.add_node(name.value, func)
            order = [START, *Name]
            for index in range(len(order) - 1):
                g.add_edge(order[index], order[index + 1])
            g.add_conditional_edges(Name.B, pick, {f"to_{n}": n for n in ["a", END]})
            return g.compile()
    """,
    "a base class and helpers": """
        class Base:
            def __init__(self, llm): self.llm = llm
            def build(self):
                self.graph = StateGraph(State)
                self.wire()
                return self.graph.compile()
            def add(self, func): self.graph.add_node(func.__name__.strip("_"), func)
            def wire(self): raise NotImplementedError
        class Agent(Base):
            def _a(self, state): return {}
            def wire(self):
                self.add(self._a)
                self.add(b)
                connect(self.graph)
        def connect(g):
            g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", pick, ["a", END])
    """,
    "a failed import": """
        try:
            from langgraph.graph import StateGraph as Flow
        except ImportError:
            Flow = None
        def build(tools):
            if Flow is None or not tools:
                raise RuntimeError
            g = Flow(State).add_sequence([a, b]).add_edge(START, "a").add_conditional_edges("b", pick, ["a", END])
            return g.compile()
    """,
}


@pytest.mark.parametrize("name", CYCLES)
def test_one_cycle_however_it_is_written(tmp_path, name):
    (graph,) = graphs(tmp_path, CYCLES[name])
    assert wiring(graph) == {"^>a", "a>b", "b>a", "b>$"}
    assert [(loop.name, loop.origin) for loop in graph.loops.values()] == [("a", "langgraph")]
    assert not graph.context.gaps


def test_a_loop_is_placed_at_the_statement_that_closes_it(tmp_path):
    source = """
        g = StateGraph(State).add_node(a).add_node(b).add_edge(START, "a")
        g.add_conditional_edges("a", pick, ["b", END])
        g.add_edge("b", "a")  # here
    """
    (graph,) = graphs(tmp_path, source)
    lines = (tmp_path / "app.py").read_text().splitlines()
    assert lines[graph.loops["a"].position.line - 1].endswith("# here")


def test_wiring_under_a_test_is_a_condition_and_no_fork(tmp_path):
    source = """
        def build(review):
            g = StateGraph(State).add_node(a).add_edge(START, "a")
            if review:
                g.add_node(b).add_edge("a", "b").add_edge("b", END)
            else:
                g.add_edge("a", END)
            return g.compile()
    """
    (graph,) = graphs(tmp_path, source)
    assert wiring(graph) == {"^>a", "a>b", "a>$", "b>$"}
    assert [n.label for n in graph.nodes.values() if n.kind in ("condition", "fork")] == ["built with review"]


def test_forks_joins_and_sends(tmp_path):
    source = """
        g = StateGraph(State).add_node(a).add_node(b).add_node(c).add_node("d", c)
        g.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "c")
        g.add_conditional_edges("c", lambda s: [Send("d", item) for item in s["items"]])
    """
    (graph,) = graphs(tmp_path, source)
    assert wiring(graph) == {"^>a", "^>b", "a>c", "b>c", "c>d", "c>$", "d>$"}
    assert {"fork", "join"} <= {node.kind for node in graph.nodes.values()}


def test_nodes_from_a_list_that_is_not_known_are_one_node(tmp_path):
    source = """
        def build(workers):
            g = StateGraph(State).add_node(a).add_edge(START, "a")
            for worker in workers:
                g.add_node(worker.name, b).add_edge(worker.name, "a")
            return g.add_conditional_edges("a", pick, [w.name for w in workers] + [END]).compile()
    """
    (graph,) = graphs(tmp_path, source)
    assert wiring(graph) == {"^>a", "a>{worker.name}", "{worker.name}>a", "a>$"}


def test_a_template_is_read_from_its_caller_in_another_file(tmp_path):
    source = """
        def template(schema, name, func):
            g = StateGraph(schema).add_node(name, func).add_edge(START, name)
            return g.add_conditional_edges(name, pick, [name, END]).compile()
    """
    (graph,) = graphs(tmp_path, source, use="from app import *\ngraph = template(State, 'work', a)")
    assert wiring(graph) == {"^>work", "work>work", "work>$"}


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ('g.add_conditional_edges("a", unseen.route)', "where the router leads"),
        ('g.add_conditional_edges("a", a, unseen.load())', "where the router leads"),
        ('g.add_edge("a", unseen.name())', "which node"),
        ("unseen.wire(g)", "handed to `unseen.wire`"),
        ("g.add_edge(*unseen.pair())", "arguments of `add_edge`"),
    ],
)
def test_unresolved_wiring_is_a_gap_and_no_edge(tmp_path, statement, cause):
    (graph,) = graphs(tmp_path, f'import unseen\ng = StateGraph(State).add_node(a).add_edge(START, "a")\n{statement}')
    (gap,) = graph.context.gaps
    assert cause in gap.message
    assert (tmp_path / "app.py").read_text().splitlines()[gap.position.line - 1] == statement
    assert not graph.loops


def test_another_library_s_graph_is_not_read(tmp_path):
    assert not graphs(tmp_path, "import networkx\ng = networkx.DiGraph()\ng.add_edge('a', 'b')\ng.add_edge('b', 'a')")


def test_many_tests_before_the_wiring_do_not_hide_it(tmp_path):
    checks = "".join(f"    if o.a{i} and o.b{i} or o.c{i}:\n        raise ValueError\n" for i in range(60))
    (graph,) = graphs(tmp_path, f"def build(o):\n{checks}{textwrap.indent(textwrap.dedent(CYCLES['a map']), '    ')}")
    assert wiring(graph) == {"^>a", "a>b", "b>a", "b>$"}


def test_another_librarys_graph_may_be_wired_to_itself(tmp_path):
    source = """
        def draw(graph, START):
            first, last = graph.add_node("in"), graph.add_node("out")
            graph.add_edge(first, last)
    """
    assert graphs(tmp_path, source) == []

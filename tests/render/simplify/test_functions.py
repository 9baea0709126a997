import random

import networkx
import pytest

import dataflow as df
from dataflow.graph import On
from dataflow.render.scene.builder import build_scene
from dataflow.render.simplify.functions import SCREENFUL, fold
from dataflow.syntax.control_flow import flow_graph
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Module, Project
from dataflow.syntax.steps import Leave
from tests.render.tools import write


def graph_of(source):
    return flow_graph(Module("agent.py", Project(), lambda _: source).scope.around(1))


def folded(graph):
    return fold(graph, [frozenset()] * len(graph.edges))[0]


def picture(tmp_path, source, fold=True, **options):
    scene = build_scene(df.draw(write(tmp_path, "agent.py", source), **options)._graphs, LiveReader(), fold)
    text = {name: " / ".join(box.lines) for name, box in scene.boxes.items()}
    return scene, {(text[arrow.source], " / ".join(arrow.lines), text[arrow.target]) for arrow in scene.arrows}


def random_block(chance, depth, in_loop):
    lines = []
    for _ in range(chance.randint(1, 3)):
        kind = chance.choice(["call", "set", "if", "while", "for", "try", "with", "match"][: 8 if depth else 2])
        n = chance.randrange(100)
        heads = {
            "if": [f"if test{n}():", "else:"][: chance.randint(1, 2)],
            "while": [chance.choice(["while True:", "while n < 5:"]), "else:"][: chance.randint(1, 2)],
            "for": [f"for item in items{n}:", "else:"][: chance.randint(1, 2)],
            "try": ["try:", *chance.choice([["except A:"], ["finally:"], ["except A:", "except:", "finally:"]])],
            "with": [chance.choice(["with lock:", "with suppress(A):"])],
        }.get(kind, [])
        for head in heads:
            inner = random_block(chance, depth - 1, in_loop or head.startswith(("while", "for")))
            lines += [head, *(f"  {line}" for line in inner)]
        if kind == "match":
            lines += ["match n:", "  case 1:", *(f"    {line}" for line in random_block(chance, depth - 1, in_loop))]
        elif not heads:
            lines.append(f"call{n}()" if kind == "call" else chance.choice(["n += 1", "y = 2", "assert y"]))
    if chance.random() < 0.3:
        lines.append(chance.choice(["return n", "raise A", "raise", *(["break", "continue"] * in_loop)]))
    return lines


@pytest.mark.parametrize("batch", range(6))
def test_folding_keeps_every_while_loop_with_its_back_edge_and_its_exits(batch):
    for seed in range(batch * 40, batch * 40 + 40):
        body = random_block(random.Random(seed), 3, False)
        whole = graph_of("\n".join(["def f():", "  while n < 9:", *(f"    {line}" for line in body)]))
        small = folded(whole)  # Building it checks the invariants of a graph.
        normal = [
            e for e in whole.edges if e.on is not On.RAISE and not isinstance(whole.nodes[e.source].action, Leave)
        ]
        plain = networkx.DiGraph((edge.source, edge.target) for edge in normal)
        reached = networkx.descendants(plain, whole.start)
        for name, loop in whole.loops.items():
            if loop.origin == "while" and loop.header in reached:
                edges = [e for e in whole.edges if e.source in reached and e.on is On.NEXT]
                if "finally" not in "".join(body):
                    assert any(e.repeats == name for e in small.edges) >= any(e.repeats == name for e in edges), seed
                    assert any(name in e.leaves for e in small.edges) >= any(name in e.leaves for e in edges), seed
                    assert small.loops[name].position == loop.position, seed
        assert networkx.descendants(small.to_networkx(), small.start) == set(small.nodes) - {small.start}, seed


def test_a_long_agent_loop_fits_a_screen_and_keeps_its_model_call_and_its_counter():
    chores = [
        line
        for n in range(34)
        for line in (f"if flag{n}:", f"  note{n}(x)", "else:", f"  for y in ys{n}:", f"    x = tidy{n}(y)", f"z = {n}")
    ]
    body = [*chores[:102], "reply = llm.complete(x)", "if reply.done:", "  return reply", *chores[102:], "turn += 1"]
    whole = graph_of("\n".join(["def f():", "  while turn < 9:", *(f"    {line}" for line in body)]))
    small = folded(whole)
    assert len(body) > 200 and len(small.nodes) <= SCREENFUL
    labels = "\n".join(node.label for node in small.nodes.values())
    assert all(text in labels for text in ("while turn < 9", "llm.complete", "if reply.done", "turn += 1"))


def test_jumps_and_handlers_are_written_on_edges(tmp_path):
    source = """
        def f(model):
            while True:
                try:
                    reply = model()
                except TimeoutError:
                    wait()
                    continue
                if reply:
                    break
    """
    _, edges = picture(tmp_path, source, check=False)
    assert edges == {
        ("start", "", "while True"),
        ("while True", "true", "reply = model()"),
        ("reply = model()", "except TimeoutError", "wait()"),
        ("wait()", "continue", "while True"),
        ("reply = model()", "", "if reply"),
        ("if reply", "true: break", "end"),
        ("if reply", "false", "while True"),
    }
    assert len(picture(tmp_path, source, check=False, fold=False)[1]) > len(edges)


def test_the_witness_survives_folding(tmp_path):
    source = """
        def f(client):
            attempts = 0
            while attempts < 5:
                reply = client.messages.create()
                if not reply:
                    continue
                attempts += 1
    """
    scene, _ = picture(tmp_path, source)
    assert [arrow.lines for arrow in scene.arrows if arrow.flagged] == [
        ("true",),
        (),
        ("true: continue",),
    ]


def test_an_end_that_is_never_reached_says_so(tmp_path):
    scene, _ = picture(tmp_path, "while True:\n    serve()\nprint('dead')\n", check=False)
    assert [box.lines for box in scene.boxes.values()] == [
        ("start",),
        ("while True",),
        ("serve()",),
        ("end", "(never reached)"),
    ]
